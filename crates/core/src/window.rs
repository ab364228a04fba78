//! Change windows: every key written between two change versions.

use std::sync::{Arc, OnceLock};

use geostrata_model::{Column, Error, ErrorKind, Result, StateId, Value};

use crate::attachments::shifted_keys;
use crate::key::{Key, Keys};
use crate::store::segment::{Interval, Pick};
use crate::view::{Changed, Grain, KeySet, Pair, Source};
use crate::{Filter, RowId, RowIds, Scan, Snapshot, State, StateKind, TableView, parallel};

/// The keys of one table that were written in a window, as they stand at its end.
///
/// Unlike a difference, it has a key that was changed and changed back, so a follower whose
/// windows overlap still ends up right.
pub struct Window {
    end: Snapshot,
    view: TableView,
    after: StateId,
    written: OnceLock<Written>,
}

/// A written key that has no row at the window's end.
#[derive(Clone, Debug, PartialEq)]
pub struct Deleted {
    /// The id that the row had.
    pub id: RowId,
    /// Its key.
    pub key: Vec<Value>,
    /// The last state that wrote it.
    pub state: StateId,
}

/// A row that has another key at the window's end than at its start.
#[derive(Clone, Debug, PartialEq)]
pub struct KeyChange {
    /// The id that it has kept.
    pub id: RowId,
    /// Its key at the start, or else its first.
    pub old: Vec<Value>,
    /// Its key at the end.
    pub new: Vec<Value>,
    /// The last state that wrote its old key.
    pub state: StateId,
}

/// What the window's states wrote, in sight or not.
struct Written {
    /// The state shown just before the window.
    start: Snapshot,
    /// What was in sight of the table then.
    before: TableView,
    /// The ids at the start and at the end.
    ids: [RowIds; 2],
    keys: Arc<KeySet>,
    /// The rows that the states stored.
    stored: Vec<Source>,
    /// The keys that came from the parent or with a table: by which state, and what it showed.
    brought: Vec<(StateId, Keys, TableView)>,
}

impl Snapshot {
    /// What was written to a table after change version `after`, on the way to this state.
    /// From zero, its rows are the whole table, which works after any prune.
    pub fn window(&self, table: &str, after: StateId) -> Result<Window> {
        let view = self.table(table)?;
        let window = Window { end: self.clone(), view, after, written: OnceLock::new() };
        if after != StateId::EMPTY {
            window.written()?;
        }
        Ok(window)
    }

    /// The states after `after` that led here, version by version, each newest first.
    fn line_after(&self, after: StateId) -> Result<Vec<Vec<State>>> {
        self.store.catalog.read(|tx| {
            let (mut line, mut next) = (Vec::new(), self.id());
            while next > after {
                let interval = Interval { after, upto: next };
                let own = tx.own_states(tx.state(next)?.version, interval, usize::MAX)?;
                next = own.last().map_or(StateId::EMPTY, State::before);
                line.push(own);
            }
            Ok(line)
        })
    }
}

impl Window {
    /// The table at the end.
    pub fn view(&self) -> &TableView {
        &self.view
    }

    /// The written rows that exist at the end and pass `filter`.
    pub fn rows(&self, filter: &Filter) -> Result<Scan> {
        let written = (self.after != StateId::EMPTY).then(|| self.written()).transpose()?;
        self.view.scan_among(written.map(|written| written.keys.clone()), filter)
    }

    /// The deleted rows, in the order of their states. A row that only changed its key is not
    /// among them. From zero, these are all that history still has.
    ///
    /// Where a key is in use again under another id, the old id comes with the free key that has
    /// it now, or is left out if that key was never in sight.
    pub fn deleted(&self) -> Result<Vec<Deleted>> {
        let Written { keys, before, ids: [then, now], .. } = self.written()?;
        let (table, moved) = (&self.view.table, self.moved()?);
        let lives =
            |key: Key<'_>| Ok::<_, Error>(self.view.find(&Keys::from_iter([key]))?[0].is_some());
        let mut deleted = parallel::map(&keys.ranges(Grain::Probe)?, |range| {
            let found = self.view.lookup(keys.keys(range)?)?;
            let suspect = |&index: &usize| {
                let key = found.keys.get(index);
                !found.picks[index].is_some() || then.origin(key) != now.origin(key)
            };
            let found = found.take(&Vec::from_iter((0..found.picks.len()).filter(suspect)));
            let (had, writes) = (before.find(&found.keys)?, self.writes(&found.keys)?);
            let (mut named, mut gone) = (Keys::default(), Vec::new());
            for (index, key) in found.keys.iter().enumerate() {
                let ((state, seen), had) = (writes[index], had[index].is_some());
                let (heir, is_free) = (now.holder(then.origin(key)), !found.picks[index].is_some());
                let vacated = moved.binary_search_by_key(&key, |(old, _)| Key(old)).is_ok();
                // Followers go by the key or by the id, so neither may be that of a row that lives.
                let entry = match had && heir != key && !lives(heir)? {
                    true if is_free => Some((then.of_key(key), key)),
                    true => self.was_seen(heir)?.then(|| (then.of_key(key), heir)),
                    false => (is_free && !vacated && (had || seen)).then(|| (now.of_key(key), key)),
                };
                if let Some((id, key)) = entry {
                    named.push(key);
                    gone.push((id, self.dated(state)));
                }
            }
            let entry = |(key, (id, state))| Deleted { id, key, state };
            Ok(Vec::from_iter(named.values(table)?.into_iter().zip(gone).map(entry)))
        })?
        .concat();
        deleted.sort_by_key(|deleted| deleted.state);
        Ok(deleted)
    }

    /// An id can pass from key to key without any row being written.
    fn dated(&self, written: StateId) -> StateId {
        if written == StateId::EMPTY { self.end.id() } else { written }
    }

    /// Whether naming a key tells nothing that is out of sight.
    fn was_seen(&self, key: Key<'_>) -> Result<bool> {
        let key = Keys::from_iter([key]);
        Ok(self.view.conditions.is_empty()
            || self.written()?.before.find(&key)?[0].is_some()
            || self.writes(&key)?[0].1)
    }

    /// The rows that changed their key, in the order of their states.
    pub fn key_changes(&self) -> Result<Vec<KeyChange>> {
        let (table, moved) = (&self.view.table, self.moved()?);
        let [_, ids] = &self.written()?.ids;
        let old: Keys = moved.iter().map(|(old, _)| Key(old)).collect();
        let new: Keys = moved.iter().map(|(_, new)| Key(new)).collect();
        let values = old.values(table)?.into_iter().zip(new.values(table)?);
        let mut changes: Vec<KeyChange> = (values.zip(self.writes(&old)?).zip(new.iter()))
            .map(|(((old, new), (state, _)), at)| KeyChange {
                id: ids.of_key(at),
                old,
                new,
                state: self.dated(state),
            })
            .collect();
        changes.sort_by_key(|change| change.state);
        Ok(changes)
    }

    /// The old and new keys of the rows that moved and are in sight at both ends, by old key.
    fn moved(&self) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
        let (table, Written { start, ids: [then, now], .. }) = (&self.view.table, self.written()?);
        let mut moves = Vec::new();
        for layer in self.end.layers.iter() {
            for interval in layer.visible.without(start.visible(layer.version)) {
                moves.extend(self.end.moves_in(table, layer.version, interval)?);
            }
        }
        let mut moved = Vec::new();
        for origin in Keys::sorted(moves.iter().map(|moved| Key(&moved.origin))).iter() {
            let (old, new) = (then.holder(origin), now.holder(origin));

            if old != new
                && self.view.find(&Keys::from_iter([new]))?[0].is_some()
                && self.was_seen(old)?
            {
                moved.push((old.0.to_vec(), new.0.to_vec()));
            }
        }
        moved.sort();
        Ok(moved)
    }

    /// For each of some sorted keys, the last state that wrote it, and whether any state of the
    /// window wrote a row for it that is in sight.
    fn writes(&self, keys: &Keys) -> Result<Vec<(StateId, bool)>> {
        let mut found = vec![(StateId::EMPTY, false); keys.len()];
        let Written { stored, brought, .. } = self.written()?;
        for source @ Source { segment, visible, .. } in stored {
            let (mut owners, mut picks, mut row) = (Vec::new(), Vec::new(), 0);
            for (index, key) in keys.iter().enumerate() {
                row = segment.seek(row, key)?;
                while row < segment.rows() && segment.key(row)? == key {
                    if visible.contains(segment.state(row)?) {
                        found[index].0 = found[index].0.max(segment.state(row)?);
                        if !segment.is_tombstone(row)? {
                            owners.push(index);
                            picks.push(Pick::new(0, row));
                        }
                    }
                    row += 1;
                }
            }
            let view = TableView { sources: vec![source.clone()], ..self.view.clone() };
            view.admit(&keys.take(&owners), &mut picks)?;
            owners.iter().zip(picks).for_each(|(&index, pick)| found[index].1 |= pick.is_some());
        }
        for (state, changed, view) in brought {
            let has = |key| {
                let at = changed.seek(0, key);
                at < changed.len() && changed.get(at) == key
            };
            let owners: Vec<usize> = (0..keys.len()).filter(|&at| has(keys.get(at))).collect();
            for (&index, pick) in owners.iter().zip(view.find(&keys.take(&owners))?) {
                found[index] = (found[index].0.max(*state), found[index].1 || pick.is_some());
            }
        }
        Ok(found)
    }

    fn written(&self) -> Result<&Written> {
        if let Some(written) = self.written.get() {
            return Ok(written);
        }
        let horizon = || self.end.store.catalog.recall(|tx| tx.horizon());
        let after = if self.after == StateId::EMPTY { horizon()? } else { self.after };
        let written = self.gather(after);
        // Last, so that a prune which ran meanwhile is noticed.
        let horizon = horizon()?;
        if after < horizon {
            let message = format!("changes up to change version {horizon} have been pruned");
            return Err(Error::new(ErrorKind::Pruned, message).with_hint("start again from zero"));
        }
        let written = written?;
        Ok(self.written.get_or_init(|| written))
    }

    fn gather(&self, after: StateId) -> Result<Written> {
        let (end, view, line) = (&self.end, &self.view, self.end.line_after(after)?);
        let (mut keys, mut stored, mut brought) = (KeySet::default(), Vec::new(), Vec::new());
        // Gathers every id that the table has had, since a restore can take one away.
        let mut table = (*view.table).clone();
        for own in &line {
            let mut plain: Vec<Interval> = Vec::new();
            for (index, state) in own.iter().enumerate() {
                let previous = match own.get(index + 1) {
                    Some(previous) => previous.schema,
                    None => end.store.catalog.read(|tx| tx.state(state.previous))?.schema,
                };
                if matches!(state.kind, StateKind::Edit | StateKind::Post)
                    && state.schema == previous
                {
                    match plain.last_mut().filter(|newer| newer.after == state.id) {
                        Some(newer) => newer.after = state.previous,
                        None => plain.push(Interval { after: state.previous, upto: state.id }),
                    }
                    continue;
                }
                // Rows that came from the parent, or with a table, were written by this state too.
                let at = end.at(state.id)?;
                let old = end.at(state.previous)?.counterpart(&view.table)?;
                let new = at.counterpart(&view.table)?;
                let lost: Vec<_> = old.table.ids().filter(|&id| !table.answers_to(id)).collect();
                table.aliases.extend(lost);
                // A column that goes and comes back may be empty where a follower still has a value.
                let returns = |column: &Column| {
                    new.table.counterpart(column).is_none()
                        && view.table.counterpart(column).is_some()
                };
                let back =
                    old.table.columns.iter().any(returns).then_some(Pair { old: &new, new: &old });
                for pair in std::iter::once(Pair { old: &old, new: &new }).chain(back) {
                    for Changed { keys: changed, .. } in pair.map(Ok)? {
                        keys.add_keys(changed.clone(), view.row_bytes());
                        brought.push((state.id, changed, end.in_sight(&at, new.clone())?));
                    }
                }
            }
            for visible in plain {
                for segment in end.store.written(own[0].version, &table, visible)? {
                    keys.add(&segment, segment.written_in(visible)?);
                    stored.push(Source { segment, rank: 0, visible });
                }
            }
        }
        let start = line.last().and_then(|own| own.last()).map_or(end.id(), State::before);
        let start = end.at(start)?;
        let before = end.in_sight(&start, start.counterpart(&view.table)?)?;
        keys.extend(shifted_keys(Pair { old: &before, new: view })?);
        let ids = [start.row_ids(&view.table)?, end.row_ids(&view.table)?];
        keys.add_keys(ids[0].differences(&ids[1]), view.row_bytes());
        Ok(Written { start, before, ids, keys: Arc::new(keys), stored, brought })
    }
}
