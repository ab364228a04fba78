//! Bringing tables in line with their definitions.

use geostrata_core::{Alteration, Draft, NewTable, Rule};
use geostrata_model::convert::quote;
use geostrata_model::{Error, Field, OnDelete, Result, Table, Type};

use crate::definition::Definition;
use crate::shape::{Kept, Shape};

pub(crate) fn is_selected(definition: &Definition, only: &[String]) -> bool {
    let table = definition.address.table().to_lowercase();
    only.is_empty() || only.iter().any(|name| name.to_lowercase() == table)
}

/// Fails if one of the names is not that of a definition's table.
pub(crate) fn require_known(all: &[Definition], names: &[String]) -> Result<()> {
    let known = |name: &&String| all.iter().any(|one| is_selected(one, std::slice::from_ref(name)));
    names.iter().find(|name| !known(name)).map_or(Ok(()), |name| {
        Err(Error::not_found(format!("there is no resource {}", quote(name))).with_hint(
            "name a resource as in its path, such as students, or tpdm_candidates outside ed-fi",
        ))
    })
}

impl Definition {
    pub fn rules(&self) -> impl Iterator<Item = Rule> {
        let references = self.foreign_keys.iter().cloned();
        (self.required.iter().cloned().map(Rule::NotNull)).chain(
            references.map(|(ours, parent)| Rule::References(ours, parent, OnDelete::Refuse)),
        )
    }

    /// The layout of its documents, on the columns of `table`.
    pub fn shape_on(&self, table: &Table) -> Shape {
        self.shape.map(|name| table.column(name).ok().map(|column| column.id))
    }
}

/// Creates the tables that are missing, and adds what the others lack. Returns notices.
pub(crate) fn conform(draft: &mut Draft, all: &[&Definition]) -> Result<Vec<String>> {
    for definition in all {
        let name = definition.address.table();
        columns(draft, &name, definition).map_err(|error| error.in_table(&name))?;
    }
    let mut absent = Vec::new();
    for definition in all {
        let name = definition.address.table();
        for rule in definition.rules() {
            match &rule {
                Rule::References(_, parent, _) if draft.schema().find(parent).is_none() => {
                    absent.push(parent.clone());
                }
                _ => drop(draft.alter_table(&name, Alteration::Constrain(rule))?),
            }
        }
        let table = draft.schema().table(&name)?.clone();
        definition.shape_on(&table).store(draft, &table);
        definition.notes.store(draft, &table);
    }
    absent.sort();
    absent.dedup();
    let notice =
        || format!("references to {} are not checked without those tables", absent.join(", "));
    Ok(Vec::from_iter((!absent.is_empty()).then(notice)))
}

fn columns(draft: &mut Draft, name: &str, definition: &Definition) -> Result<()> {
    let Definition { key, key_kind, .. } = definition;
    // The document is not trusted to keep a geometry's description to geometry.
    let sound = |field: &Field| Field {
        geometry: (field.ty == Type::Geometry).then(|| field.geometry.clone().unwrap_or_default()),
        ..field.clone()
    };
    let fields: Vec<Field> = definition.fields.iter().map(sound).collect();
    let Some(table) = draft.schema().find(name).cloned() else {
        let new = NewTable { name: name.to_owned(), fields, key: key.clone(), key_kind: *key_kind };
        return draft.create_table(new).map(drop);
    };
    let ours = table.key_columns();
    if ours.len() != key.len() || !ours.iter().zip(key).all(|(ours, name)| ours.is_named(name)) {
        return Err(Error::refused(format!("its key is not the resource's, {}", key.join(",")))
            .with_hint("rename or drop the table first"));
    }
    for field in fields {
        let alteration = match (table.column(&field.name), field.crs()) {
            (Err(_), _) => Alteration::AddColumn(field),
            (Ok(ours), _) if !field.ty.widens_to(ours.ty) => Alteration::Widen(field),
            (Ok(ours), Some(crs)) if ours.crs().is_none() => {
                Alteration::SetCrs(field.name.clone(), crs.clone())
            }
            (Ok(ours), Some(crs)) if ours.crs() != Some(crs) => {
                return Err(Error::refused(format!("its CRS is not the resource's, {crs}"))
                    .in_column(&field.name)
                    .with_hint("rename or drop the column first"));
            }
            _ => continue,
        };
        draft.alter_table(name, alteration)?;
    }
    Ok(())
}
