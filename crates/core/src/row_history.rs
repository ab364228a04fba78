//! The history of one row.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use geostrata_model::{ErrorKind, KeyKind, Result, StateId, Table, Value};

use crate::key::{Key, Keys, gallop};
use crate::store::catalog::Tx;
use crate::store::segment::{Interval, Segment};
use crate::view::{Pair, Source};
use crate::{RowChange, Snapshot, State, TableView, VersionId};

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

/// The changes to one row that led to a snapshot.
#[derive(Clone, Debug)]
pub struct RowHistory {
    /// Newest first. A post is followed by the edits that it brought, so that their authors show.
    pub events: Vec<RowEvent>,
    /// Whether earlier changes are left out, since the states that they started from are pruned.
    pub pruned: bool,
    at: Snapshot,
    key: Vec<Value>,
    /// The posts that wrote the row, by id, each with the child's state that records it.
    posts: BTreeMap<StateId, State>,
}

impl Snapshot {
    /// The [`events`](RowHistory::events) of the row's [history](Self::history_of).
    pub fn row_history(&self, table: &str, key: &[Value]) -> Result<Vec<RowEvent>> {
        Ok(self.history_of(self.schema.table(table)?, key)?.events)
    }

    /// The history of one row. The table may be one that only earlier states have.
    pub fn history_of(&self, table: &Arc<Table>, values: &[Value]) -> Result<RowHistory> {
        let key = Keys::of_values(table, values)?.bytes;
        let mut renumberings = self.store.catalog.read(|tx| tx.renumberings(table))?;
        renumberings.retain(|past| past.own && table.key_kind == KeyKind::Surrogate);
        let mut lines: Vec<_> = self
            .layers
            .iter()
            .map(|layer| (layer.version, layer.visible.upto, key.clone()))
            .collect();
        let (mut followed, mut events) = (HashSet::new(), BTreeMap::new());
        let (mut posts, mut pruned) = (BTreeMap::new(), false);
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
                let is_pruned_post = state.pruned && source.is_some();
                if let Some(source) = source {
                    lines.push((source.version, source.id, key.clone()));
                    posts.insert(id, source);
                }
                if !self.sights.is_empty() {
                    state.withhold_quoted_rows();
                }
                let before = match self.at(state.previous) {
                    Err(error) if error.kind() == ErrorKind::Pruned => None,
                    before => Some(before?),
                };
                let event = self.event(table, before.as_ref(), state, segment, Key(&key))?;
                // Under a sight, nothing may tell of a row that is not seen.
                let is_seen = event.is_some() || self.sights.is_empty();
                pruned |= is_seen && (before.is_none() || is_pruned_post);
                // Without the row as it was before, any change would pass for an insert.
                events.insert(id, before.and(event));
            }
        }
        let events = events.into_values().rev().flatten().collect();
        Ok(RowHistory { events, pruned, at: self.clone(), key: values.to_vec(), posts })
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
        before: Option<&Self>,
        state: State,
        segment: Arc<Segment>,
        key: Key<'_>,
    ) -> Result<Option<RowEvent>> {
        let schema = self.store.catalog.read(|tx| tx.schema(state.schema))?;
        let table = schema.counterpart(table).unwrap_or(table);
        let visible = Interval { after: StateId(state.id.0 - 1), upto: state.id };
        let new = TableView::new(table.clone(), vec![Source { segment, rank: 0, visible }]);
        let old = match before {
            Some(before) => before.counterpart(table)?,
            None => TableView::of_segments(table, &[]),
        };
        // Who sees an attachment depends on its owner as it was then.
        let then = before.unwrap_or(self);
        let after = match (!self.sights.is_empty()).then(|| self.at(state.id)) {
            Some(Err(error)) if error.kind() == ErrorKind::Pruned => None,
            after => after.transpose()?,
        };
        let old = self.in_sight(then, old)?;
        let new = self.in_sight(after.as_ref().unwrap_or(then), new)?;
        let pair = Pair { old: &old, new: &new };
        let change = pair.row_changes(&pair.changed(Keys::from_iter([key]))?)?.pop();
        Ok(change.map(|change| RowEvent { state, table: table.clone(), change }))
    }
}

impl RowHistory {
    /// For each of some events, the first of the states that led to the snapshot which shows its
    /// values: its own, or the post or reconcile that brought it. There is none if a later change
    /// came at the same time, or if that state has been pruned.
    pub fn first_shown(&self, events: &[RowEvent]) -> Result<Vec<Option<Snapshot>>> {
        let Some(oldest) = events.iter().map(|event| event.state.id).min() else {
            return Ok(Vec::new());
        };
        let line = self.at.states_after(StateId(oldest.0 - 1), i64::MAX as usize)?;
        events.iter().map(|event| self.showing(event, &line)).collect()
    }

    fn showing(&self, event: &RowEvent, line: &[StateId]) -> Result<Option<Snapshot>> {
        let arrival = self.at.store.catalog.read(|tx| self.arrival(tx, event.state.id, line))?;
        let then = match arrival.map(|id| self.at.sibling(id)) {
            None => return Ok(None),
            Some(Err(error)) if error.kind() == ErrorKind::Pruned => return Ok(None),
            Some(then) => then?,
        };
        // The row may have had another key in the event's version.
        let view = then.counterpart(&event.table)?;
        let is_shown = match (&event.change.new, view.get(&self.key)?) {
            _ if then.id() == event.state.id && event.change.key == self.key => true,
            (Some(values), Some(row)) => {
                let mut expected = row.clone();
                let written = TableView::of_segments(&event.table, &[]);
                written.overlay(values.clone(), view.table(), &mut expected);
                let mut columns = view.table().value_columns();
                columns.all(|column| {
                    let index = view.table().index_of(column.id);
                    expected[index] == row[index]
                })
            }
            (values, row) => values.is_none() && row.is_none(),
        };
        Ok(is_shown.then_some(then))
    }

    /// The state of `line` with which a write to the row came.
    fn arrival(&self, tx: &Tx<'_>, write: StateId, line: &[StateId]) -> Result<Option<StateId>> {
        let mut write = tx.state(write)?;
        while line.binary_search(&write.id).is_err() {
            if lies_over(tx, self.at.id(), &write)? {
                let is_before = |index: usize| lies_over(tx, line[index], &write).map(|it| !it);
                return Ok(line.get(gallop(0..line.len(), is_before)?).copied());
            }
            let mut later = self.posts.range(StateId(write.id.0 + 1)..);
            match later.find(|(_, source)| source.version == write.version) {
                Some((&post, _)) => write = tx.state(post)?,
                None => return Ok(None),
            }
        }
        Ok(Some(write.id))
    }
}

/// Whether a state, or one of its bases, is in the version of `write` and not older than it.
fn lies_over(tx: &Tx<'_>, mut id: StateId, write: &State) -> Result<bool> {
    while id >= write.id {
        let state = tx.state(id)?;
        if state.version == write.version {
            return Ok(true);
        }
        // A base is always older, so even a damaged catalog cannot make this loop.
        id = state.base.min(StateId(id.0 - 1));
    }
    Ok(false)
}
