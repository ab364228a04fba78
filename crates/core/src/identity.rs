//! Ids that stay with a row when its key changes.
//!
//! A row's id is a hash of its *origin*: the key that it first had. Only rows that have changed
//! their key have one stored. A row that takes an origin swaps with the key that held it, so no two
//! keys ever have one id.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use geostrata_model::{Error, Result, StateId, Table, TableId, Value};
use twox_hash::{XxHash3_128, XxHash64};

use crate::key::{Key, Keys};
use crate::mutex::held;
use crate::store::segment::{Interval, Pick, Segment};
use crate::view::{IndexOf, Pair};
use crate::{Diff, Snapshot, TableView, VersionId};

/// A row's identity, written as 32 hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RowId(pub u128);

impl fmt::Display for RowId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

/// Also reads a GUID with its dashes.
impl std::str::FromStr for RowId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let digits = text.replace('-', "");
        let whole = digits.len() == 32 && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
        let id = u128::from_str_radix(&digits, 16).ok().filter(|_| whole);
        id.map(Self).ok_or_else(|| Error::invalid("an id has 32 hexadecimal digits"))
    }
}

/// A row that took a new key.
#[derive(Clone, Debug)]
pub(crate) struct Move {
    pub table: TableId,
    pub key: Vec<u8>,
    pub origin: Vec<u8>,
}

/// The keys that do not hold their own origin.
#[derive(Clone, Default)]
struct Moved {
    origins: HashMap<Vec<u8>, Vec<u8>>,
    holders: HashMap<Vec<u8>, Vec<u8>>,
    /// The origins again, by their ids.
    by_id: HashMap<RowId, Vec<u8>>,
    /// The origins that are where they are only because another row has taken their key. No row
    /// went along, so one that has such an origin has been added since.
    displaced: HashSet<Vec<u8>>,
}

/// Where another state has a row whose key has another id there.
pub(crate) struct Elsewhere {
    /// The key that has the row's id there.
    pub key: Vec<u8>,
    /// Whether a row has that key.
    pub is_held: bool,
    /// Whether that is this very row, and no later one in the place of a deleted one.
    pub is_same: bool,
    /// Whether another row has the key that this one has here.
    pub has_successor: bool,
}

/// Rows that are elsewhere in another state, by their keys in this one.
pub(crate) type Whereabouts = BTreeMap<Vec<u8>, Elsewhere>;

/// The last ids worked out for each table, with the states whose moves they follow from.
#[derive(Default)]
pub(crate) struct KnownIds(Mutex<HashMap<TableId, (Vec<StateId>, RowIds)>>);

/// The ids of one table's rows at one state.
#[derive(Clone)]
pub struct RowIds {
    table: TableId,
    moved: Arc<Moved>,
}

impl RowIds {
    pub(crate) fn origin<'a>(&'a self, key: Key<'a>) -> Key<'a> {
        self.moved.origins.get(key.0).map_or(key, |origin| Key(origin))
    }

    pub(crate) fn holder<'a>(&'a self, origin: Key<'a>) -> Key<'a> {
        self.moved.holders.get(origin.0).map_or(origin, |key| Key(key))
    }

    /// The keys, in order, that have another id in `other`.
    pub(crate) fn differences(&self, other: &Self) -> Keys {
        if Arc::ptr_eq(&self.moved, &other.moved) {
            return Keys::default();
        }
        let moved = self.moved.origins.keys().chain(other.moved.origins.keys()).map(|key| Key(key));
        Keys::sorted(moved.filter(|&key| self.origin(key) != other.origin(key)))
    }

    fn apply(&mut self, Move { key, origin, .. }: &Move) {
        let displaced = (self.holder(Key(origin)).0.to_vec(), self.origin(Key(key)).0.to_vec());
        let marked = &mut Arc::make_mut(&mut self.moved).displaced;
        marked.insert(displaced.1.clone());
        marked.remove(origin);
        for (key, origin) in [displaced, (key.clone(), origin.clone())] {
            let (id, moved) = (self.of_origin(Key(&origin)), Arc::make_mut(&mut self.moved));
            moved.by_id.insert(id, origin.clone());
            moved.holders.insert(origin.clone(), key.clone());
            moved.origins.insert(key, origin);
        }
    }

    /// The id of an eight-byte key, the usual kind, can be turned back into it without a search.
    pub(crate) fn of_origin(&self, origin: Key<'_>) -> RowId {
        let hash = XxHash3_128::oneshot_with_seed(self.table.0, origin.0);
        let Ok(short) = <[u8; 8]>::try_from(origin.0) else { return RowId(hash) };
        RowId(hash >> 64 << 64 | u128::from(u64::from_be_bytes(short) ^ mask(hash)))
    }

    pub(crate) fn of_key(&self, key: Key<'_>) -> RowId {
        self.of_origin(self.origin(key))
    }

    /// The id of the row with this key, whether or not there is one.
    pub fn of(&self, table: &Table, key: &[Value]) -> Result<RowId> {
        Ok(self.of_key(Keys::of_values(table, key)?.get(0)))
    }

    /// The key of the row of `view` that has this id.
    pub fn find(&self, view: &TableView, id: RowId) -> Result<Option<Vec<Value>>> {
        let short = (id.0 as u64 ^ mask(id.0)).to_be_bytes();
        let known = self.moved.by_id.get(&id).map(|origin| Key(origin));
        let found = match known.or(Some(Key(&short)).filter(|&key| self.of_origin(key) == id)) {
            Some(origin) => view.lookup(Keys::from_iter([self.holder(origin)]))?.present().keys,
            None => self.search(view, id)?,
        };
        Ok(found.values(&view.table)?.pop())
    }

    fn search(&self, view: &TableView, id: RowId) -> Result<Keys> {
        if matches!(view.table.key_columns()[..], [only] if only.ty.arrow().is_integer()) {
            return Ok(Keys::default());
        }
        let entries = |segment: &Segment, rows: Range<usize>| {
            let entry = |row| Ok((self.of_origin(segment.key(row)?).0 as u64) << 32 | row as u64);
            rows.map(entry).collect()
        };
        let near = view.indexed(&IndexOf::RowIds(self.table), vec![id.0 as u32], entries)?;
        let found: Vec<Keys> = view.map_among(near, |rows| {
            Ok(rows.keys.iter().filter(|&key| self.of_key(key) == id).collect())
        })?;
        Ok(found.iter().flat_map(Keys::iter).collect())
    }
}

fn mask(id: u128) -> u64 {
    XxHash64::oneshot(0, &((id >> 64) as u64).to_be_bytes())
}

impl Snapshot {
    /// The ids of a table's rows.
    pub fn row_ids(&self, table: &Table) -> Result<RowIds> {
        let known = &self.store.ids.0;
        let mut ids = self.store.catalog.recall(|tx| {
            let mut states = Vec::new();
            for layer in self.layers.iter().rev() {
                states.extend(tx.states_with_moves(table, layer.version, layer.visible)?);
            }
            let earlier = held(known).get(&table.id).cloned();
            let (done, mut ids) = match earlier.filter(|(done, _)| states.starts_with(done)) {
                Some((done, ids)) if done.len() == states.len() => return Ok(ids),
                Some((done, ids)) => (done.len(), ids),
                None => (0, RowIds { table: table.id, moved: Arc::default() }),
            };
            for &state in &states[done..] {
                tx.moves(table, state)?.iter().for_each(|moved| ids.apply(moved));
            }
            held(known).insert(table.id, (states, ids.clone()));
            Ok(ids)
        })?;
        self.moves.iter().filter(|moved| table.answers_to(moved.table)).for_each(|m| ids.apply(m));
        Ok(ids)
    }

    /// The rows of a table that `other` does not have under the same key, as far as changes of
    /// keys are the reason.
    pub(crate) fn whereabouts(&self, table: &Arc<Table>, other: &Self) -> Result<Whereabouts> {
        let Some(theirs) = other.schema.counterpart(table) else { return Ok(Whereabouts::new()) };
        // Where two tables have since become one, their rows were matched by key. What had moved in
        // the second says nothing about the rows of the first, unless GlobalIDs bear it out.
        let has_global_ids = table.global_id().is_some() && theirs.global_id().is_some();
        let known_as = match theirs.ids().count().cmp(&table.ids().count()) {
            Ordering::Greater if !has_global_ids => [table, table],
            Ordering::Less if !has_global_ids => [theirs, theirs],
            _ => [table, theirs],
        };
        let (here, there) = (self.row_ids(known_as[0])?, other.row_ids(known_as[1])?);
        let keys = here.differences(&there);
        if keys.is_empty() {
            return Ok(Whereabouts::new());
        }
        let (old, new) = (self.view(table)?, other.view(theirs)?);
        let (our_ids, their_ids) = (old.global_ids(&keys)?, new.global_ids(&keys)?);
        let held = new.lookup(keys.clone())?.present().keys;
        // Where both have GlobalIDs, those have the last word.
        let agree = |ours: Key<'_>, theirs: Key<'_>| {
            our_ids.get(ours.0).zip(their_ids.get(theirs.0)).map(|(ours, theirs)| ours == theirs)
        };
        let mut found = Whereabouts::new();
        // Ids pass between keys in cycles. In one where no row differs, nothing has really moved.
        let changed = Pair { old: &old, new: &new }.changed(keys)?.keys;
        let mut cycles = HashSet::new();
        for mut key in changed.iter() {
            while cycles.insert(key) {
                key = there.holder(here.origin(key));
            }
        }
        let rows = old.lookup(Keys::sorted(cycles))?.present().keys;
        for key in rows.iter().filter(|&key| agree(key, key) != Some(true)) {
            let origin = here.origin(key);
            let holder = there.holder(origin);
            let is_held = held.contains(holder);
            // Looking back in time, it is this state that has the later of two rows.
            let later = if other.id() < self.id() { &here } else { &there };
            let went_along = !later.moved.displaced.contains(origin.0);
            let is_same = is_held && agree(key, holder).unwrap_or(went_along);
            let has_successor = held.contains(key);
            let row = Elsewhere { key: holder.0.to_vec(), is_held, is_same, has_successor };
            found.insert(key.0.to_vec(), row);
        }
        Ok(found)
    }

    /// The stored moves of a table's rows that one version made in an interval, oldest first.
    pub(crate) fn moves_in(
        &self,
        table: &Table,
        version: VersionId,
        interval: Interval,
    ) -> Result<Vec<Move>> {
        self.store.catalog.recall(|tx| {
            let states = tx.states_with_moves(table, version, interval)?;
            let moves = states.into_iter().map(|state| tx.moves(table, state));
            Ok(moves.collect::<Result<Vec<_>>>()?.concat())
        })
    }

    /// The keys of a table that have changed hands since `before`, whose rows `old` has. Each comes
    /// with the row of `old` that has taken it, or with none if a row has only left it.
    pub(crate) fn rows_before_moves(
        &self,
        before: &Self,
        old: &TableView,
    ) -> Result<HashMap<Vec<u8>, Pick>> {
        let moves = self.moves.iter().skip(before.moves.len());
        let taken = moves.filter(|it| old.table.answers_to(it.table)).map(|it| Key(&it.key));
        let taken = Keys::sorted(taken);
        if taken.is_empty() {
            return Ok(HashMap::new());
        }
        let then = before.row_ids(&old.table)?;
        let now = self.row_ids(&old.table)?;
        let mut rows = HashMap::from_iter(
            now.differences(&then).iter().map(|key| (key.0.to_vec(), Pick::NONE)),
        );
        let earlier = Vec::from_iter(taken.iter().map(|key| then.holder(now.origin(key))));
        let found = old.lookup(Keys::sorted(earlier.iter().copied()))?;
        for (key, earlier) in taken.iter().zip(earlier).filter(|(key, earlier)| key != earlier) {
            rows.insert(key.0.to_vec(), found.picks[found.keys.seek(0, earlier)]);
        }
        Ok(rows)
    }

    /// Notes that rows have taken new keys, all at once.
    pub(crate) fn note_moves<'a>(
        &mut self,
        table: &Table,
        moves: impl Iterator<Item = (Key<'a>, Key<'a>)>,
    ) -> Result<()> {
        let ids = self.row_ids(table)?;
        self.moves.extend(moves.map(|(old, new)| Move {
            table: table.id,
            key: new.0.to_vec(),
            origin: ids.origin(old).0.to_vec(),
        }));
        Ok(())
    }

    /// The moves that a version needs when it is reconciled with `target`. Its own moves come after
    /// its parent's, so one that it has taken back since `ancestor` would undo the parent's too.
    pub(crate) fn reconciling_moves(
        &self,
        [ancestor, target]: [&Self; 2],
        (version, own): (VersionId, Interval),
    ) -> Result<Vec<Move>> {
        let mut needed = Vec::new();
        for table in &self.schema.tables {
            let moves = self.moves_in(table, version, own)?;
            if moves.is_empty() {
                continue;
            }
            let (then, ours) = (ancestor.row_ids(table)?, self.row_ids(table)?);
            let theirs = target.row_ids(table)?;
            let mut result = target.under_layer(version, own).row_ids(table)?;
            let keys = result.differences(&theirs);
            let moved_here = ours.differences(&then);
            for key in keys.iter().filter(|&key| !moved_here.contains(key)) {
                let origin = theirs.origin(key);
                if ours.holder(origin) == then.holder(origin) && result.origin(key) != origin {
                    let (key, origin) = (key.0.to_vec(), origin.0.to_vec());
                    let correction = Move { table: table.id, key, origin };
                    result.apply(&correction);
                    needed.push(correction);
                }
            }
        }
        Ok(needed)
    }

    /// Of the moves that a version made in `own`, those that `diff` takes along to its parent. A row
    /// that is back where `ancestor` has it has not moved.
    pub(crate) fn posted_moves(
        &self,
        ancestor: &Self,
        (version, own): (VersionId, Interval),
        diff: &Diff,
    ) -> Result<Vec<Move>> {
        let mut posted = Vec::new();
        for diff in &diff.tables {
            let table = diff.table();
            let Some(ours) = self.schema.counterpart(table) else { continue };
            let moves = self.moves_in(ours, version, own)?;
            if moves.is_empty() {
                continue;
            }
            let ids = self.row_ids(ours)?;
            let origins = Keys::sorted(moves.iter().map(|moved| Key(&moved.origin)));
            let then = ancestor.row_ids(ours)?;
            let origins = origins.iter().filter(|&it| ids.holder(it) != then.holder(it));
            let keys = Keys::sorted(origins.map(|origin| ids.holder(origin)));
            let changed = diff.pair().changed(keys)?.new_rows().present();
            posted.extend(changed.keys.iter().map(|key| Move {
                table: table.id,
                key: key.0.to_vec(),
                origin: ids.origin(key).0.to_vec(),
            }));
        }
        Ok(posted)
    }
}
