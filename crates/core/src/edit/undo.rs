//! Undoing, always as a new state.

use geostrata_model::{Error, Result, StateId, Value};

use super::Draft;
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

    /// Like [`revert`](Self::revert), but the tables that the state created stay, less its rows.
    pub(crate) fn revert_keeping_tables(
        &mut self,
        state: StateId,
        options: MergeOptions,
    ) -> Result<Vec<Conflict>> {
        let after = self.base.at(state)?;
        let mut before = self.base.at(after.state.previous)?;
        self.note_undoing(&Undoing { first: state, last: state, table: None });
        for table in &after.schema.tables {
            if before.schema.across_widening(table).is_none() {
                before.schema_mut().put(table.clone());
            }
        }
        self.merge_states(after, before, options)
    }

    /// Makes everything in `scope` as it is in `source`.
    pub fn restore(&mut self, source: &Snapshot, scope: &Scope) -> Result<()> {
        self.read.push(source.id());
        let since =
            Undoing { first: StateId(source.id().0 + 1), last: self.base.id(), table: None };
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
                self.note_undoing(&since);
            }
            Scope::Tables(names) => {
                for name in names {
                    if let Some(view) = source.schema.find_view(name) {
                        self.save_view(view.clone())?;
                        continue;
                    }
                    let renamed =
                        self.schema().find(name).and_then(|table| source.schema.counterpart(table));
                    let table = source.schema.table(name).or_else(|error| renamed.ok_or(error))?;
                    self.note_undoing(&Undoing { table: Some(table.id), ..since });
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
                keys.iter().try_for_each(|key| self.restore_row(source, name, key))?
            }
            Scope::Several(scopes) => {
                scopes.iter().try_for_each(|scope| self.restore(source, scope))?
            }
        }
        Ok(())
    }

    /// Columns that the source lacks keep their values.
    fn restore_row(&mut self, source: &Snapshot, name: &str, key: &[Value]) -> Result<()> {
        let now = self.work.table(name)?;
        let (table, then) = (now.table(), source.counterpart(now.table())?);
        let row = match (then.get(key)?, now.get(key)?) {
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
        self.work.put_row(table, Keys::of_values(table, key)?, row.as_deref(), &then)
    }
}
