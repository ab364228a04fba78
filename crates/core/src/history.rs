//! The log of states, and the history of one row.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use geostrata_model::{ErrorKind, KeyKind, Result, StateId, Table, Value};

use crate::key::{Key, Keys};
use crate::store::catalog::{PastRenumbering, Tx};
use crate::store::segment::{Interval, Segment};
use crate::view::{Pair, Source};
use crate::{Renumbering, RowChange, Snapshot, State, TableView, VersionId};

/// One change in a row's life.
#[derive(Clone, Debug)]
pub struct RowEvent {
    /// The state that made it, in whichever version.
    pub state: State,
    /// The table as it was then.
    pub table: Arc<Table>,
    /// What changed.
    pub change: RowChange,
}

impl Snapshot {
    /// Up to `limit` of the states that led here, newest first, without pruned ones. With a
    /// table or a view, only those that changed it.
    pub fn log(&self, table: Option<&str>, limit: usize) -> Result<Vec<State>> {
        let find = |name| match self.schema.find_view(name) {
            Some(view) => Ok(view.placeholder()),
            None => self.schema.table(name).cloned(),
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
                    log.extend(self.seen_of(state)?.filter(wanted));
                }
            }
            Ok(log)
        })
    }

    /// The ids of the whole [`log`](Self::log), each with its version. No state has to be read
    /// for that, unless a table or a sight leaves some out.
    pub fn log_ids(&self, table: Option<&str>) -> Result<Vec<(StateId, VersionId)>> {
        if table.is_some() || !self.sights.is_empty() {
            return Ok(self.log(table, usize::MAX)?.iter().map(|it| (it.id, it.version)).collect());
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

    /// The changes to one row, newest first. A post is followed by the edits that it brought,
    /// so that their authors show.
    pub fn row_history(&self, table: &str, key: &[Value]) -> Result<Vec<RowEvent>> {
        let table = self.schema.table(table)?;
        let key = Keys::of_values(table, key)?.bytes;
        let mut renumberings = self.store.catalog.read(|tx| tx.renumberings(table))?;
        renumberings.retain(|past| past.own && table.key_kind == KeyKind::Surrogate);
        let mut lines: Vec<_> = self
            .layers
            .iter()
            .map(|layer| (layer.version, layer.visible.upto, key.clone()))
            .collect();
        let (mut followed, mut events) = (HashSet::new(), BTreeMap::new());
        while let Some((version, upto, key)) = lines.pop() {
            if !followed.insert((version, upto, key.clone())) {
                continue;
            }
            let mut after = StateId::EMPTY;
            for past in
                renumberings.iter().filter(|past| past.version == version && past.state <= upto)
            {
                if past.old == Key(&key).integer() {
                    // Until then the key stood for another row.
                    after = past.state;
                } else if past.new == Key(&key).integer() {
                    lines.push((
                        version,
                        StateId(past.state.0 - 1),
                        Key::of_integer(past.old).to_vec(),
                    ));
                }
            }
            for (id, segment) in self.writes(table, version, Interval { after, upto }, Key(&key))? {
                if events.contains_key(&id) {
                    continue;
                }
                let (mut state, source) = self.store.catalog.read(|tx| {
                    let state = tx.state(id)?;
                    Ok((state.clone(), state.source.map(|source| tx.state(source)).transpose()?))
                })?;
                lines.extend(source.map(|source| (source.version, source.id, key.clone())));
                if !self.sights.is_empty() {
                    state.withhold_quoted_rows();
                }
                events.insert(id, self.event(table, state, segment, Key(&key))?);
            }
        }
        Ok(events.into_values().rev().flatten().collect())
    }

    /// The states of a version that stored a row for `key`, with the segment that has it.
    fn writes(
        &self,
        table: &Table,
        version: VersionId,
        interval: Interval,
        key: Key<'_>,
    ) -> Result<Vec<(StateId, Arc<Segment>)>> {
        let mut writes = Vec::new();
        for segment in self.store.written(version, table, interval)? {
            for row in segment.seek(0, key)?..segment.rows() {
                if segment.key(row)? != key {
                    break;
                }
                writes.extend(
                    Some((segment.state(row)?, segment.clone()))
                        .filter(|(state, _)| interval.contains(*state)),
                );
            }
        }
        Ok(writes)
    }

    fn event(
        &self,
        table: &Arc<Table>,
        state: State,
        segment: Arc<Segment>,
        key: Key<'_>,
    ) -> Result<Option<RowEvent>> {
        let schema = self.store.catalog.read(|tx| tx.schema(state.schema))?;
        let table = schema.counterpart(table).unwrap_or(table);
        let visible = Interval { after: StateId(state.id.0 - 1), upto: state.id };
        let new = TableView::new(table.clone(), vec![Source { segment, rank: 0, visible }]);
        let old = match self.at(state.previous).and_then(|previous| previous.counterpart(table)) {
            Err(error) if error.kind() == ErrorKind::Pruned => TableView::of_segments(table, &[]),
            other => other?,
        };
        let (old, new) = (self.in_sight(old)?, self.in_sight(new)?);
        let pair = Pair { old: &old, new: &new };
        let change = pair.row_changes(&pair.changed(Keys::from_iter([key]))?)?.pop();
        Ok(change.map(|change| RowEvent { state, table: table.clone(), change }))
    }
}
