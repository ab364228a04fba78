//! Undoing, always as a new state.

use geostrata_model::{Error, Result, StateId, Value};

use super::{Draft, Workspace};
use crate::constraints::RowRef;
use crate::key::Keys;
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
        let after = self.base.at(state)?;
        let before = self.base.at(after.state.previous)?;
        self.note_undoing(&Undoing { first: state, last: state, table: None });
        self.merge_states(after, before, options)
    }

    /// Makes everything in `scope` as it is in `source`. A row that is named and has been deleted
    /// comes back with the rows that its delete cascaded to.
    pub fn restore(&mut self, source: &Snapshot, scope: &Scope) -> Result<()> {
        self.read.push(source.id());
        self.atomically(|workspace| {
            let before = workspace.work.clone();
            let mut returned = Vec::new();
            for part in scope.parts() {
                workspace.restore_part(source, part, &mut returned)?;
            }
            workspace.work.note_revived_since(&before, source)?;
            let schema = workspace.work.schema.clone();
            returned.retain(|row| schema.has_cascades(&row.table));
            let mut cascades = Vec::new();
            for (deletion, rows) in before.deletions(source, &schema, &returned)? {
                cascades.extend(deletion.cascades(&rows)?);
            }
            // A row that was named is as the source has it, even if that is not at all.
            let named = workspace.named_rows(scope)?;
            workspace.work.undo_cascades(&cascades, |row| !named(row))
        })?;
        let since =
            Undoing { first: StateId(source.id().0 + 1), last: self.base.id(), table: None };
        for part in scope.parts() {
            match part {
                Scope::All => self.note_undoing(&since),
                Scope::Tables(names) => {
                    for name in names {
                        let table =
                            source.schema.find(name).or(self.schema().find(name)).map(|it| it.id);
                        self.note_undoing(&Undoing { table, ..since });
                    }
                }
                Scope::Rows(..) | Scope::Several(_) => {}
            }
        }
        Ok(())
    }
}

impl Workspace {
    /// Tells whether a row is among those that a scope names by key or by table.
    fn named_rows(&self, scope: &Scope) -> Result<impl Fn(&RowRef) -> bool + use<>> {
        let mut tables = Vec::new();
        let mut rows = std::collections::HashSet::new();
        for part in scope.parts() {
            match part {
                Scope::Tables(names) => tables.extend(names.iter().cloned()),
                Scope::Rows(name, keys) => {
                    let Some(table) = self.schema().find(name) else { continue };
                    for key in keys {
                        rows.insert(RowRef::new(table, Keys::of_values(table, key)?.get(0)));
                    }
                }
                Scope::All | Scope::Several(_) => {}
            }
        }
        Ok(move |row: &RowRef| rows.contains(row) || tables.iter().any(|it| row.table.is_named(it)))
    }

    /// Adds the deleted rows that it brings back by their keys to `returned`.
    fn restore_part(
        &mut self,
        source: &Snapshot,
        scope: &Scope,
        returned: &mut Vec<RowRef>,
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
            }
            Scope::Tables(names) => {
                for name in names {
                    let renamed =
                        self.schema().find(name).and_then(|table| source.schema.counterpart(table));
                    let table = source.schema.table(name).or_else(|error| renamed.ok_or(error))?;
                    if self.schema().find(&table.name).is_some_and(|other| !other.is(table)) {
                        return Err(Error::refused(format!(
                            "another table is now called {}",
                            table.name
                        ))
                        .with_hint("rename or drop that one first"));
                    }
                    self.work.stage_table(&source.view(table)?)?;
                }
            }
            Scope::Rows(name, keys) => {
                for key in keys {
                    returned.extend(self.restore_row(source, name, key)?);
                }
            }
            Scope::Several(scopes) => {
                scopes.iter().try_for_each(|scope| self.restore_part(source, scope, returned))?
            }
        }
        Ok(())
    }

    /// Columns that the source lacks keep their values. Returns the row if it had been deleted.
    fn restore_row(
        &mut self,
        source: &Snapshot,
        name: &str,
        key: &[Value],
    ) -> Result<Option<RowRef>> {
        let now = self.work.table(name)?;
        let (table, then) = (now.table(), source.counterpart(now.table())?);
        let (current, encoded) = (now.get(key)?, Keys::of_values(table, key)?);
        let returned = current.is_none().then(|| RowRef::new(table, encoded.get(0)));
        let row = match (then.get(key)?, current) {
            (None, None) => {
                return Err(Error::not_found("neither state has this row")
                    .in_table(&table.name)
                    .at_key(key_text(key)));
            }
            (None, Some(_)) => None,
            (Some(old), current) => {
                let mut row = current.unwrap_or_else(|| vec![Value::Null; table.columns.len()]);
                then.overlay(old, table, &mut row);
                Some(row)
            }
        };
        self.work.put_row(table, encoded, row.as_deref(), &then).map(|()| returned)
    }
}
