//! Undoing, always as a new state.

use std::collections::HashSet;
use std::sync::Arc;

use geostrata_model::{Error, Result, StateId, Table, TableId, Value};

use super::move_back::MovedBack;
use super::{Draft, Workspace};
use crate::constraints::RowRef;
use crate::key::{Key, Keys};
use crate::receipts::Undoing;
use crate::{Conflict, MergeOptions, Snapshot, key_text};

/// How much of a version an operation covers.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Scope {
    /// Every table.
    #[default]
    All,
    /// These tables, with their definitions.
    Tables(Vec<String>),
    /// The rows of one table that have these keys.
    Rows(String, Vec<Vec<Value>>),
    /// All that any of these covers.
    Several(Vec<Scope>),
}

impl Scope {
    /// The scopes that it is made of, none of which is [`Several`](Self::Several).
    pub fn parts(&self) -> Vec<&Self> {
        match self {
            Self::Several(scopes) => scopes.iter().flat_map(Self::parts).collect(),
            single => vec![single],
        }
    }
}

impl Draft {
    /// Takes one state's changes back out, keeping what has been done since. Returns the open
    /// conflicts with that later work; if there are any, the draft is unchanged.
    pub fn revert(&mut self, state: StateId, options: MergeOptions) -> Result<Vec<Conflict>> {
        let mut after = self.base.at(state)?;
        let before = self.base.at(after.state.previous)?;
        self.db.spare_merged_rows(&mut after, &before, options.favor)?;
        self.note_undoing(&Undoing { first: state, last: state, table: None });
        self.merge_states(after, before, options)
    }

    /// Makes everything in `scope` as it is in `source`. A row that is named and has been deleted
    /// comes back with the rows that its delete cascaded to. One that has had another key since
    /// moves back, and its references follow.
    pub fn restore(&mut self, source: &Snapshot, scope: &Scope) -> Result<()> {
        self.read.push(source.id());
        self.is_undoing = true;
        let mut restored = Restored::default();
        self.atomically(|workspace| {
            restored.moved = workspace.work.move_back(source, scope)?;
            let before = workspace.work.clone();
            workspace.restore_part(source, scope, &mut restored)?;
            workspace.work.note_revived_since(&before, source)?;
            let schema = workspace.work.schema.clone();
            let mut returned = Vec::new();
            for row in restored.rows.iter().filter(|row| schema.has_cascades(&row.table)) {
                if !before.has_row(row)? {
                    returned.push(row.clone());
                }
            }
            let mut cascades = Vec::new();
            for (deletion, rows) in before.deletions(source, &schema, &returned)? {
                cascades.extend(deletion.cascades(&rows)?);
            }
            // A row that was named is as the source has it, even if that is not at all.
            workspace.work.undo_cascades(&cascades, |row| !restored.covers(row))
        })?;
        let first = StateId(source.id().0 + 1);
        for table in restored.tables {
            self.note_undoing(&Undoing { first, last: self.base.id(), table });
        }
        Ok(())
    }
}

impl Snapshot {
    /// The table that takes the rows which are restored from `source`. The name is the one that it
    /// had there, or else the one that it has now.
    pub fn table_to_restore(&self, source: &Self, name: &str) -> Result<&Arc<Table>> {
        let Some(then) = source.schema.find(name) else { return self.schema.table(name) };
        self.schema.counterpart(then).ok_or_else(|| {
            Error::refused("it has since been dropped, or given another key")
                .in_table(&then.name)
                .with_hint("restore the whole table")
        })
    }
}

/// What a restore has covered.
#[derive(Default)]
struct Restored {
    /// Whole tables. `None` stands for all of them.
    tables: Vec<Option<TableId>>,
    rows: HashSet<RowRef>,
    moved: MovedBack,
}

impl Restored {
    fn covers(&self, row: &RowRef) -> bool {
        self.rows.contains(row)
            || self.tables.iter().any(|table| table.is_none_or(|id| row.table.answers_to(id)))
    }
}

impl Workspace {
    fn restore_part(
        &mut self,
        source: &Snapshot,
        scope: &Scope,
        restored: &mut Restored,
    ) -> Result<()> {
        match scope {
            Scope::All => {
                let touched = self.work.tables_touched(source)?;
                for table in &source.schema.tables {
                    if !self.work.schema.tables.contains(table)
                        || table.ids().any(|id| touched.contains(&id))
                    {
                        self.work.stage_table(&source.view(table)?)?;
                    }
                }
                self.work.schema = source.schema.clone();
                restored.tables.push(None);
            }
            Scope::Tables(names) => {
                for name in names {
                    if let Some(view) = source.schema.find_view(name) {
                        self.save_view(view.clone())?;
                        continue;
                    }
                    if self.work.schema_mut().take_labelled(&source.schema, name) {
                        continue;
                    }
                    let renamed =
                        self.schema().find(name).and_then(|table| source.schema.counterpart(table));
                    let table = source.schema.table(name).or_else(|error| renamed.ok_or(error))?;
                    restored.tables.push(Some(table.id));
                    if self.schema().find(&table.name).is_some_and(|other| !other.is(table)) {
                        return Err(Error::refused(format!(
                            "another table is now called {}",
                            table.name
                        ))
                        .with_hint("rename or drop that one first"));
                    }
                    let earlier = self.work.schema.clone();
                    self.work.stage_table(&source.view(table)?)?;
                    self.work.schema_mut().follow_renames(&earlier);
                    self.work.schema_mut().take_missing_domains(&source.schema);
                }
            }
            Scope::Rows(name, keys) => {
                for key in keys {
                    let table = self.work.table_to_restore(source, name)?;
                    let named = RowRef::new(table, Keys::of_values(table, key)?.get(0));
                    // A row that was named by its later key has left that by now.
                    let earlier = match restored.moved.get(&named) {
                        Some(earlier) if !source.has_row(&named)? => {
                            Keys::from_iter([Key(earlier)]).values(table)?.pop()
                        }
                        _ => None,
                    };
                    let key = earlier.as_ref().unwrap_or(key);
                    restored.rows.insert(self.restore_row(source, name, key)?);
                }
            }
            Scope::Several(scopes) => {
                scopes.iter().try_for_each(|scope| self.restore_part(source, scope, restored))?
            }
        }
        Ok(())
    }

    /// Columns that the source lacks keep their values, or in a row that comes back get their default.
    fn restore_row(&mut self, source: &Snapshot, name: &str, key: &[Value]) -> Result<RowRef> {
        let now = self.work.view(self.work.table_to_restore(source, name)?)?;
        let (table, then) = (now.table(), source.counterpart(now.table())?);
        let encoded = Keys::of_values(table, key)?;
        let restored = RowRef::new(table, encoded.get(0));
        let row = match (then.get(key)?, now.get(key)?) {
            (None, None) => {
                return Err(Error::not_found("neither state has this row")
                    .in_table(&table.name)
                    .at_key(key_text(key)));
            }
            (None, Some(_)) => None,
            (Some(old), current) => {
                let default = |column| match then.table().counterpart(column) {
                    Some(_) => Ok(Value::Null),
                    None => self.plain_default(table, column),
                };
                let mut row =
                    current.map_or_else(|| table.columns.iter().map(default).collect(), Ok)?;
                then.overlay(old, table, &mut row);
                Some(row)
            }
        };
        self.work.put_row(table, encoded, row.as_deref(), &then).map(|()| restored)
    }
}
