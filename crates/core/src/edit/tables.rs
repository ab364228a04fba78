//! Creating, altering and dropping tables.

use std::sync::Arc;

use geostrata_model::convert::convert;
use geostrata_model::{
    About, Column, ColumnId, Constraint, Crs, Error, Field, Fill, KeyKind, Result, Table, TableId,
    Type,
};

use super::rules::{Rule, column_ids};
use super::{Expect, Workspace};
use crate::key::{self, can_be_key};
use crate::{Filter, wider_key};

const MOST_COLUMNS: usize = 2000;
const MOST_DESCRIBED: usize = 65_536;

/// A table to create.
#[derive(Clone, Debug)]
pub struct NewTable {
    /// Its name.
    pub name: String,
    /// Its columns.
    pub fields: Vec<Field>,
    /// The names of the key's columns.
    pub key: Vec<String>,
    /// What the key means.
    pub key_kind: KeyKind,
}

impl NewTable {
    /// A table whose key is some of its fields.
    pub fn natural(name: &str, fields: Vec<Field>, key: &[impl AsRef<str>]) -> Self {
        let key = key.iter().map(|name| name.as_ref().to_owned()).collect();
        Self { name: name.to_owned(), fields, key, key_kind: KeyKind::Natural }
    }

    /// A table whose key is the integer field `key`, or else a new first column: `fid`, if that is free.
    pub fn surrogate(name: &str, mut fields: Vec<Field>, key: Option<&str>) -> Self {
        let key = key.map_or_else(|| Field::free_name("fid", fields.iter()), str::to_owned);
        match fields.iter_mut().find(|field| field.is_named(&key)) {
            Some(field) if field.ty.widens_to(Type::Int64) => {
                *field = Field::new(&field.name, Type::Int64)
            }
            Some(_) => {}
            None => fields.insert(0, Field::new(&key, Type::Int64)),
        }
        Self { name: name.to_owned(), fields, key: vec![key], key_kind: KeyKind::Surrogate }
    }
}

/// A change to a table's definition.
#[derive(Clone, Debug, PartialEq)]
pub enum Alteration {
    /// Gives the table another name.
    Rename(String),
    /// Adds a column. The rows get the default that it has at the commit, or null.
    AddColumn(Field),
    /// Drops a column and its constraints. Earlier states still have its values.
    DropColumn(String),
    /// Gives the first column the second name.
    RenameColumn(String, String),
    /// Gives the column with this field's name the field's type, which must hold every value.
    Widen(Field),
    /// Says what the coordinates of a geometry column have meant all along. None is changed.
    SetCrs(String, Crs),
    /// Adds a constraint, in place of one of the same kind on the same columns.
    Constrain(Rule),
    /// Drops the constraint of this kind on these columns; the rest of the rule is not looked at.
    Unconstrain(Rule),
    /// Sets the columns of files that imports leave out.
    Ignore(Vec<String>),
    /// Sets the alias and description of the column with this name, or else of the table.
    Describe(Option<String>, About),
    /// Makes these columns the key. The rows are stored anew, under another id.
    SetKey(Vec<String>, KeyKind),
}

pub(crate) fn check_name(what: &str, name: &str) -> Result<()> {
    if name.trim().is_empty() || name.contains('\0') || name.len() > 1000 {
        return Err(Error::invalid(format!(
            "a {what} needs a name of 1 to 1,000 bytes, without NUL"
        )));
    }
    Ok(())
}

fn require_free_column(table: &Table, name: &str, owner: Option<ColumnId>) -> Result<()> {
    check_name("column", name)?;
    match table.columns.iter().find(|column| column.is_named(name) && Some(column.id) != owner) {
        Some(other) => Err(Error::invalid(format!("there is a column {:?} already", other.name))
            .with_hint("names must differ by more than case")),
        None => Ok(()),
    }
}

fn column_mut<'a>(table: &'a mut Table, name: &str) -> Result<&'a mut Column> {
    let index = table.index_of(table.column(name)?.id);
    Ok(&mut table.columns[index])
}

fn set_key(table: &mut Table, names: &[String], kind: KeyKind) -> Result<()> {
    (table.key, table.key_kind) = (column_ids(table, names)?, kind);
    for name in names {
        if table.fill_of(table.column(name)?).is_some_and(|fill| *fill != Fill::GlobalId) {
            return Err(
                Error::invalid("a column that is filled in cannot be in the key").in_column(name)
            );
        }
        let field = &mut column_mut(table, name)?.field;
        if field.ty == Type::Empty {
            // The narrowest guess, which a later file can still widen to anything likely.
            field.ty = Type::Int64;
        }
        let fits = match kind {
            KeyKind::Surrogate => field.ty == Type::Int64 && names.len() == 1,
            KeyKind::Natural => can_be_key(field.ty),
        };
        if !fits {
            let message = format!("a column of type {} cannot be this key", field.ty);
            return Err(Error::invalid(message).in_column(name));
        }
    }
    Ok(())
}

impl Workspace {
    /// Creates an empty table.
    pub fn create_table(&mut self, new: NewTable) -> Result<Arc<Table>> {
        let name = new.name.clone();
        self.require_free_table(&name, None)?;
        let table = Arc::new(self.new_table(new).map_err(|error| error.in_table(&name))?);
        self.work.schema_mut().put(table.clone());
        Ok(table)
    }

    fn new_table(&self, NewTable { name, fields, key, key_kind }: NewTable) -> Result<Table> {
        let mut table = Table::new(TableId(self.work.store.random_id() as u64), name, key_kind);
        fields.into_iter().try_for_each(|field| self.add_column(&mut table, field))?;
        set_key(&mut table, &key, key_kind)?;
        Ok(table)
    }

    /// Drops a table. Earlier states still have it.
    pub fn drop_table(&mut self, name: &str) -> Result<()> {
        let table = self.schema().table(name)?.clone();
        if let Some((child, ..)) =
            self.schema().links_to(&table).find(|(child, ..)| !child.is(&table))
        {
            return Err(Error::refused(format!("table {} refers to it", child.name))
                .in_table(&table.name)
                .with_hint("drop that table, or its reference, first"));
        }
        self.work.schema_mut().tables.retain(|other| !other.is(&table));
        Ok(())
    }

    /// Changes a table's definition, and returns the new one.
    pub fn alter_table(&mut self, name: &str, alteration: Alteration) -> Result<Arc<Table>> {
        let old = self.schema().table(name)?.clone();
        let mut table = (*old).clone();
        self.alter(&mut table, alteration).map_err(|error| error.in_table(&old.name))?;
        if table == *old {
            return Ok(old);
        }
        let sorts_alike = |(a, b)| wider_key::sorts_alike(a, b);
        if table.key != old.key {
            return self.rekey_table(&old, table);
        }
        if !key::key_types(&old).into_iter().zip(key::key_types(&table)).all(sorts_alike) {
            return self.rebuild(&old, table);
        }
        let table = Arc::new(table);
        let earlier = (table.name != old.name).then(|| self.work.schema.clone());
        self.work.schema_mut().put(table.clone());
        if let Some(earlier) = earlier {
            self.work.schema_mut().follow_renames(&earlier);
        }
        Ok(table)
    }

    /// Adds a column that the table has in another state, so that a merge takes the two for one.
    pub fn adopt_column(&mut self, table: &str, column: &Column) -> Result<()> {
        let mut table = (**self.schema().table(table)?).clone();
        self.add_column(&mut table, column.field.clone())?;
        table.columns.pop();
        table.columns.push(column.clone());
        self.work.schema_mut().put(Arc::new(table));
        Ok(())
    }

    fn alter(&self, table: &mut Table, alteration: Alteration) -> Result<()> {
        match alteration {
            Alteration::Rename(name) => {
                self.require_free_table(&name, Some(table.id))?;
                table.name = name;
            }
            Alteration::AddColumn(field) => self.add_column(table, field)?,
            Alteration::DropColumn(name) => {
                let id = table.column(&name)?.id;
                if table.key.contains(&id) {
                    return Err(Error::refused("it is part of the key, so it cannot be dropped")
                        .in_column(&name));
                }
                self.require_unreferenced(table, |to| to.contains(&id))
                    .map_err(|error| error.in_column(&name))?;
                let reads = |(_, _, ids): &(_, &Fill, &[ColumnId])| ids[1..].contains(&id);
                if let Some((computed, ..)) = table.fills().find(reads) {
                    return Err(Error::refused(format!("{} is computed from it", computed.name))
                        .in_column(&name)
                        .with_hint("drop that column, or its formula, first"));
                }
                table.columns.retain(|column| column.id != id);
                table.constraints.retain(|constraint| !constraint.columns().contains(&id));
            }
            Alteration::RenameColumn(old, new) => {
                require_free_column(table, &new, Some(table.column(&old)?.id))?;
                column_mut(table, &old)?.field.name = new;
            }
            Alteration::Widen(field) => {
                self.widen(table, &field).map_err(|error| error.in_column(&field.name))?
            }
            Alteration::SetCrs(name, crs) => match &mut column_mut(table, &name)?.field.geometry {
                Some(geometry) => geometry.crs = Some(crs),
                None => return Err(Error::invalid("it holds no geometry").in_column(&name)),
            },
            Alteration::Constrain(rule) => self.constrain(table, rule)?,
            Alteration::Unconstrain(rule) => self.unconstrain(table, &rule)?,
            Alteration::Describe(column, mut about) => {
                for text in [&mut about.alias, &mut about.description] {
                    text.take_if(|text| text.trim().is_empty());
                    if text
                        .as_ref()
                        .is_some_and(|text| text.len() > MOST_DESCRIBED || text.contains('\0'))
                    {
                        return Err(Error::invalid(format!(
                            "an alias or a description has at most {MOST_DESCRIBED} bytes, without NUL"
                        )));
                    }
                }
                match column {
                    Some(name) => column_mut(table, &name)?.about = about,
                    None => table.about = about,
                }
            }
            Alteration::SetKey(names, _) if column_ids(table, &names)? == table.key => {}
            Alteration::SetKey(names, kind) => set_key(table, &names, kind)?,
            Alteration::Ignore(columns) => table.ignored = columns,
        }
        Ok(())
    }

    fn require_free_table(&self, name: &str, owner: Option<TableId>) -> Result<()> {
        check_name("table", name)?;
        if let Some(view) = self.schema().find_view(name) {
            return Err(Error::refused(format!("there is a view {:?} already", view.name))
                .with_hint("a view takes no rows; choose another name for the table"));
        }
        match self.schema().find(name).filter(|other| Some(other.id) != owner) {
            Some(other) => {
                Err(Error::refused(format!("there is a table {:?} already", other.name)))
            }
            None => Ok(()),
        }
    }

    fn add_column(&self, table: &mut Table, mut field: Field) -> Result<()> {
        if table.columns.len() >= MOST_COLUMNS {
            return Err(Error::invalid(format!("a table can have at most {MOST_COLUMNS} columns")));
        }
        require_free_column(table, &field.name, None)?;
        field.geometry = (field.ty == Type::Geometry).then(|| field.geometry.unwrap_or_default());
        table.columns.push(Column::new(ColumnId(self.work.store.random_id() as u64), field));
        Ok(())
    }

    fn widen(&self, table: &mut Table, wider: &Field) -> Result<()> {
        let column = table.column(&wider.name)?.clone();
        let in_key = table.key.contains(&column.id);
        let fixed = in_key
            && (!can_be_key(wider.ty)
                || table.key_kind == KeyKind::Surrogate && wider.ty != column.ty);
        if fixed || !column.ty.widens_to(wider.ty) {
            return Err(Error::refused(format!(
                "its type cannot change from {} to {}",
                column.ty, wider.ty
            ))
            .with_hint("add a column of the new type, fill it, and drop this one"));
        }
        if (column.ty, wider.ty) == (Type::Int64, Type::Float64) {
            self.work.table(&table.name)?.require_convertible(&column, wider.ty)?;
        }
        let geometry = (wider.ty == Type::Geometry)
            .then(|| column.geometry.clone().or(wider.geometry.clone()).unwrap_or_default());
        column_mut(table, &wider.name)?.field =
            Field { name: column.name.clone(), geometry, ..wider.clone() };
        Ok(())
    }

    /// Stores a table under its new key. What referred to the old key goes on referring to those
    /// columns, which stay unique.
    fn rekey_table(&mut self, old: &Arc<Table>, mut table: Table) -> Result<Arc<Table>> {
        let unique = Constraint::Unique { columns: old.key.clone() };
        if self.schema().links_to(old).any(|(_, link)| link.is_to_key())
            && !table.constraints.contains(&unique)
        {
            table.constraints.push(unique);
        }
        self.atomically(|workspace| {
            // The new key may be a GlobalID that has only just been declared.
            let base = workspace.base.clone();
            workspace.work.fill(&base, crate::fill::Occasion::Copy)?;
            let table = workspace.rebuild(old, table).map_err(|error| error.in_table(&old.name))?;
            for child in &mut workspace.work.schema_mut().tables {
                let mut constraints = child.constraints.clone();
                for constraint in &mut constraints {
                    match constraint {
                        Constraint::References { table: id, to, .. } if *id == table.id => {
                            if to.is_empty() {
                                to.clone_from(&old.key);
                            } else if *to == table.key {
                                to.clear();
                            }
                        }
                        _ => {}
                    }
                }
                if constraints != child.constraints {
                    Arc::make_mut(child).constraints = constraints;
                }
            }
            workspace.schema().table(&table.name).cloned()
        })
    }

    /// Rows are stored in key order, so a key that sorts differently means a new table.
    fn rebuild(&mut self, old: &Arc<Table>, table: Table) -> Result<Arc<Table>> {
        let stored = self.work.view(old)?.whole();
        let rows = stored.scan(&Filter::default())?;
        let (name, id) = (table.name.clone(), TableId(self.work.store.random_id() as u64));
        let mut rebuilt = Self::new(self.work.clone());
        rebuilt.work.schema_mut().supersede(old, &Table { id, aliases: Vec::new(), ..table });
        let view = rebuilt.work.table(&name)?;
        rebuilt.write_to(
            &if stored.has_batches() { view.with_batch() } else { view },
            &rows,
            Expect::Any,
        )?;
        self.work = rebuilt.work;
        self.schema().table(&name).cloned()
    }
}

impl crate::TableView {
    /// Fails unless every value of the column is also a value of `ty`.
    pub(crate) fn require_convertible(&self, column: &Column, ty: Type) -> Result<()> {
        let check = |rows: crate::view::Selection| {
            let converted = convert(&self.arrays(&rows, &[column])?[0], column.ty, ty);
            converted.map(drop).map_err(|misfit| {
                misfit.error.at_key(key::show(&self.table, rows.keys.get(misfit.index)))
            })
        };
        self.map_all(check).map(drop)
    }
}
