//! The log of states.

use geostrata_model::{Result, StateId, Table};

use crate::named::placeholder;
use crate::store::catalog::{PastRenumbering, Tx};
use crate::{Renumbering, Snapshot, State, VersionId};

impl Snapshot {
    /// Up to `limit` of the states that led here, newest first, without pruned ones. With a
    /// table, a view or a domain, only those that changed it.
    pub fn log(&self, table: Option<&str>, limit: usize) -> Result<Vec<State>> {
        self.map_log(table, limit, |state| state)
    }

    fn map_log<T>(
        &self,
        table: Option<&str>,
        limit: usize,
        keep: impl Fn(State) -> T,
    ) -> Result<Vec<T>> {
        let find = |name| {
            let rowless = Some(placeholder(name)).filter(|it| self.schema.has(it.id));
            self.schema.table(name).cloned().or_else(|missing| rowless.ok_or(missing))
        };
        let table = table.map(find).transpose()?;
        let table = table.as_ref();
        let wanted = |state: &State| {
            !state.pruned
                && table.is_none_or(|table| state.changes.iter().any(|c| table.answers_to(c.id)))
        };
        self.store.catalog.read(|tx| {
            let (mut log, mut line) = (Vec::new(), tx.line(self.id()));
            while log.len() < limit
                && let Some(state) = line.next().transpose()?
            {
                if wanted(&state) {
                    log.extend(self.seen_of(state)?.filter(wanted).map(&keep));
                }
            }
            Ok(log)
        })
    }

    /// The ids of the whole [`log`](Self::log), each with its version. No state has to be read
    /// for that, unless a table or a sight leaves some out.
    pub fn log_ids(&self, table: Option<&str>) -> Result<Vec<(StateId, VersionId)>> {
        if table.is_some() || !self.sights.is_empty() {
            return self.map_log(table, usize::MAX, |state| (state.id, state.version));
        }
        self.store.catalog.read(|tx| {
            let mut ids = Vec::new();
            for (version, interval) in self.stretches(tx, StateId::EMPTY)? {
                let kept = tx.kept_state_ids(version, interval.upto)?;
                ids.extend(kept.into_iter().map(|id| (id, version)));
            }
            Ok(ids)
        })
    }

    /// The states with some of those ids, as the log has them.
    pub fn logged(&self, ids: impl Iterator<Item = StateId>) -> Result<Vec<State>> {
        let ids: Vec<StateId> = ids.collect();
        let read = |tx: &Tx<'_>| ids.iter().map(|&id| tx.state(id)).collect::<Result<Vec<_>>>();
        let states = self.store.catalog.read(read)?;
        states.into_iter().filter_map(|state| self.seen_of(state).transpose()).collect()
    }

    /// The rows of a table that have been given new keys, oldest first. Each comes with the last
    /// state that had it under its old key, unless only a file did.
    pub fn renumberings(&self, table: &Table) -> Result<Vec<(Renumbering, Option<StateId>)>> {
        self.store.catalog.read(|tx| {
            let with_state = |past: PastRenumbering| {
                let before = past.own.then_some(tx.state(past.state)?.previous);
                Ok((Renumbering { table: table.id, old: past.old, new: past.new }, before))
            };
            tx.renumberings(table)?.into_iter().map(with_state).collect()
        })
    }
}
