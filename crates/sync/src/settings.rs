//! Which tables, columns and rows a replica has, and under what names.

use std::sync::Arc;

use geostrata_core::{Schema, Seen, Sight, Snapshot};
use geostrata_load::ExpressionReader;
use geostrata_model::{Column, ColumnId, Error, Extent, Result, Table, hint};
use serde::{Deserialize, Serialize};

use crate::model::{mark_referenced, rules_of};
use crate::{Layout, Method, Rule, TableName};

/// What a replica is to hold. It remembers each choice, so none means "as before".
#[derive(Clone, Debug, Default)]
pub struct Choices {
    /// Whether to forget the tables, columns, extent, condition and qualifiers that were chosen before.
    pub reset: bool,
    /// The reference to follow. Without one that is `default`, or for a repair the replica's last.
    pub version: Option<String>,
    /// The only tables.
    pub tables: Option<Vec<String>>,
    /// The only columns. Each table has its key, and those of these that it has.
    pub columns: Option<Vec<String>>,
    /// The extent that rows must touch. Tables without geometry are copied whole.
    pub extent: Option<Extent>,
    /// The SQL expression that rows must meet.
    pub condition: Option<String>,
    /// Qualifiers such as `DBO`, each with the schema that replaces it, or none to strip it.
    pub qualifiers: Option<Vec<(String, Option<String>)>>,
}

/// A table or column that was chosen by name, and is followed through renames by its ids.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Chosen {
    name: String,
    ids: Vec<u64>,
}

impl Chosen {
    fn all(names: &[String]) -> Vec<Self> {
        names.iter().map(|name| Self { name: name.clone(), ids: Vec::new() }).collect()
    }

    /// Finds it among tables or columns. The name counts only where no id does, so that what
    /// later takes the name is not copied by accident.
    fn find<'a, T>(
        &mut self,
        among: &'a [T],
        ids: impl Fn(&T) -> Vec<u64>,
        is_named: impl Fn(&T, &str) -> bool,
    ) -> Option<&'a T> {
        let known = among.iter().find(|item| ids(item).iter().any(|id| self.ids.contains(id)));
        let found = known.or_else(|| among.iter().find(|item| is_named(item, &self.name)))?;
        let new: Vec<u64> = ids(found).into_iter().filter(|id| !self.ids.contains(id)).collect();
        self.ids.extend(new);
        Some(found)
    }
}

/// The rows that a replica's condition leaves.
pub(crate) struct Limit(Option<Arc<dyn Sight>>);

impl Limit {
    pub fn on(&self, snapshot: &Snapshot) -> Result<Snapshot> {
        self.0.clone().map_or_else(|| Ok(snapshot.clone()), |sight| snapshot.through(sight))
    }

    /// The columns that decide on a table's rows; none if it is copied whole.
    fn columns(&self, table: &Table) -> Result<Option<Vec<Column>>> {
        let Some(Seen::Rows(conditions)) = self.0.as_ref().map(|it| it.of(table)).transpose()?
        else {
            return Ok(None);
        };
        let names = conditions.iter().flat_map(|condition| condition.columns());
        let columns = names.map(|name| table.column(name).cloned()).collect::<Result<_>>()?;
        Ok((!conditions.is_empty()).then_some(columns))
    }
}

/// The choices in force.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Settings {
    version: Option<String>,
    tables: Option<Vec<Chosen>>,
    columns: Option<Vec<Chosen>>,
    extent: Option<Extent>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    condition: Option<String>,
    qualifiers: Vec<(String, Option<String>)>,
}

impl Settings {
    pub fn with(self, choices: &Choices, method: Method) -> Self {
        let last = self.version.clone().filter(|_| method == Method::Compare);
        let kept = if choices.reset { Self::default() } else { self };
        Self {
            version: choices.version.clone().or(last),
            tables: choices.tables.as_deref().map(Chosen::all).or(kept.tables),
            columns: choices.columns.as_deref().map(Chosen::all).or(kept.columns),
            extent: choices.extent.or(kept.extent),
            condition: choices.condition.clone().or(kept.condition),
            qualifiers: choices.qualifiers.clone().unwrap_or(kept.qualifiers),
        }
    }

    pub fn version(&self) -> &str {
        self.version.as_deref().unwrap_or("default")
    }

    pub fn has_condition(&self) -> bool {
        self.condition.is_some()
    }

    /// What the condition leaves of the chosen tables, as a schema defines them.
    pub fn sight(&mut self, schema: &Schema, read: Option<ExpressionReader>) -> Result<Limit> {
        let Some(text) = self.condition.clone() else { return Ok(Limit(None)) };
        let read = read.ok_or_else(|| {
            Error::refused("the replica has a condition, and nothing was given to read it")
        })?;
        let sight = read(&text, &self.chosen_tables(schema)?).map_err(|error| {
            error.and_hint(hint!(
                "the replica's condition is `{text}`, and " {where} " changes it"
            ))
        });
        Ok(Limit(Some(sight?)))
    }

    /// The replica's tables for a schema, parents first.
    pub fn layouts(&mut self, schema: &Schema, limit: &Limit) -> Result<Vec<Layout>> {
        let tables = self.chosen_tables(schema)?;
        self.check_extent(&tables)?;
        let mut layouts: Vec<Layout> = tables.iter().map(|table| self.layout(table)).collect();
        for (layout, table) in layouts.iter_mut().zip(&tables) {
            layout.condition = self.condition.clone().zip(limit.columns(table)?);
        }
        if let Some(unknown) = self.columns.iter().flatten().find(|chosen| chosen.ids.is_empty()) {
            return Err(Error::not_found("no table has such a column").in_column(&unknown.name));
        }
        let mut named = std::collections::HashMap::new();
        for (index, table) in tables.iter().enumerate() {
            layouts[index].rules = rules_of(table, &layouts[index], schema, &layouts);
            let name = &layouts[index].name;
            if let Some(other) = named.insert(name.to_string().to_lowercase(), index) {
                let (a, b) = (&tables[other].name, &table.name);
                return Err(Error::invalid(format!("{a} and {b} would both be called {name}"))
                    .with_hint("map their qualifiers to different schemas, or leave one out"));
            }
        }
        mark_referenced(&mut layouts);
        Ok(parents_first(layouts))
    }

    fn chosen_tables<'a>(&mut self, schema: &'a Schema) -> Result<Vec<&'a Table>> {
        let mut tables: Vec<&Table> = schema.tables.iter().map(AsRef::as_ref).collect();
        if let Some(chosen) = &mut self.tables {
            let mut ids = Vec::new();
            for chosen in chosen {
                let ids_of = |table: &&Table| table.ids().map(|id| id.0).collect();
                match chosen.find(&tables, ids_of, |table, name| table.is_named(name)) {
                    Some(table) => ids.push(table.id),
                    None if chosen.ids.is_empty() => ids.push(schema.table(&chosen.name)?.id),
                    None => {}
                }
            }
            tables.retain(|table| ids.contains(&table.id));
        }
        Ok(tables)
    }

    fn check_extent(&self, tables: &[&Table]) -> Result<()> {
        let known = tables.iter().filter_map(|table| Some((&table.name, table.geometry()?.crs()?)));
        let mut known = known.filter(|_| self.extent.is_some());
        let Some((first, crs)) = known.next() else { return Ok(()) };
        match known.find(|(_, other)| !other.is_equivalent(crs)) {
            Some((second, other)) => Err(Error::invalid(format!(
                "one extent cannot fit both {first} ({crs}) and {second} ({other})"
            ))
            .with_hint(hint!("choose tables with one CRS, with " {table}))),
            None => Ok(()),
        }
    }

    fn layout(&mut self, table: &Table) -> Layout {
        let mut columns = table.columns.clone();
        if let Some(chosen) = &mut self.columns {
            let ids_of = |column: &Column| column.ids().map(|id| id.0).collect();
            let found = chosen.iter_mut().filter_map(|chosen| {
                chosen.find(&table.columns, ids_of, |column, name| column.is_named(name))
            });
            let ids: Vec<ColumnId> = found.map(|column| column.id).collect();
            columns.retain(|column| ids.contains(&column.id) || table.key.contains(&column.id));
        }
        Layout {
            id: table.id,
            name: self.name_of(&table.name),
            columns,
            key: table.key.clone(),
            key_kind: table.key_kind,
            rules: Vec::new(),
            condition: None,
            extent: self.extent.zip(table.geometry().map(|column| column.id)),
        }
    }

    fn name_of(&self, name: &str) -> TableName {
        let mapped = self.qualifiers.iter().find_map(|(qualifier, schema)| {
            let (head, rest) = name.split_at_checked(qualifier.len())?;
            let rest = rest.strip_prefix('.').filter(|rest| !rest.is_empty())?;
            (head.to_lowercase() == qualifier.to_lowercase())
                .then(|| TableName { schema: schema.clone(), name: rest.to_owned() })
        });
        mapped.unwrap_or_else(|| TableName { schema: None, name: name.to_owned() })
    }
}

/// Orders tables so that each follows those that it refers to, as far as cycles allow.
fn parents_first(mut waiting: Vec<Layout>) -> Vec<Layout> {
    let mut ordered = Vec::with_capacity(waiting.len());
    while !waiting.is_empty() {
        let waits = |table: &Layout| {
            table.rules.iter().any(|rule| {
                matches!(rule, Rule::References { parent, .. }
                    if *parent != table.name && waiting.iter().any(|other| other.name == *parent))
            })
        };
        let next = waiting.iter().position(|table| !waits(table)).unwrap_or(0);
        ordered.push(waiting.remove(next));
    }
    ordered
}
