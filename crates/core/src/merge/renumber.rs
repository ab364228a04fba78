//! Keeping surrogate keys apart when two sides gave the same one to different rows.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use geostrata_model::{KeyKind, Result, StateId, Table, TableId};

use crate::counter::keys_after;
use crate::key::{Key, Keys};
use crate::store::catalog::{PastRenumbering, Tx};
use crate::store::segment::Interval;
use crate::{Renumbering, Snapshot, TableView, VersionId};

const ANCESTOR: usize = 0;
const EDIT: usize = 1;
const TARGET: usize = 2;

/// The sides of a merge, with the keys of ancestor and edit moved to fit the target.
pub(super) struct Renumberer {
    pub sides: [Snapshot; 3],
    tables: BTreeMap<TableId, Moves>,
}

/// What has been done to the keys of one table.
struct Moves {
    table: Arc<Table>,
    /// The counter when the merge began, and the last key taken since.
    counter: i64,
    last: i64,
    /// The edit's own key for each row that has moved, by its key now.
    origins: BTreeMap<i64, i64>,
    /// Keys that earlier merges gave to rows with the same number, and that are still to be tried.
    earlier: HashMap<i64, Vec<i64>>,
}

impl TableView {
    pub(crate) fn has_key(&self, key: i64) -> Result<bool> {
        Ok(self.find(&Keys::from_iter([Key(&Key::of_integer(key))]))?[0].is_some())
    }
}

impl Snapshot {
    /// Moves those of the rows that exist, and the references to them.
    fn renumber(&mut self, table: &Arc<Table>, moves: &BTreeMap<i64, i64>) -> Result<()> {
        let view = self.counterpart(table)?;
        let (mut from, mut to) = (Keys::default(), Keys::default());
        for (&old, &new) in moves {
            if view.has_key(old)? {
                from.push(Key(&Key::of_integer(old)));
                to.push(Key(&Key::of_integer(new)));
            }
        }
        if self.schema.rules.iter().any(|rule| !rule.exceptions.is_empty()) {
            self.schema_mut().renumber_exceptions(view.table(), moves);
        }
        if from.is_empty() { Ok(()) } else { self.rekey(view.table(), &from, &to) }
    }
}

/// The states, version by version, that lead from `ancestor` to what `target` shows of its rows.
///
/// Every state records all the keys that it moved, inherited moves too, so these tell the whole
/// story. Where the target does not lie over a version, that version's rows reached it by a post.
fn route(
    tx: &Tx<'_>,
    ancestor: &Snapshot,
    target: &Snapshot,
) -> Result<Vec<(VersionId, Interval)>> {
    let (mut route, mut after) = (Vec::new(), ancestor.id());
    while after != StateId::EMPTY {
        let version = tx.version(tx.state(after)?.version)?;
        let seen = target.visible(version.id);
        route.push((
            version.id,
            Interval { after, upto: seen.map_or(version.head, |own| own.upto) },
        ));
        // A base belongs to an older version, so even a damaged catalog cannot make this loop.
        if seen.is_some() || tx.state(version.base)?.version >= version.id {
            break;
        }
        after = version.base;
    }
    Ok(route)
}

impl Renumberer {
    /// Applies the renumberings that the ancestor's rows have been through on their way to the target.
    pub fn new(sides: [Snapshot; 3]) -> Result<Self> {
        let [ancestor, _, target] = sides.clone();
        let mut this = Self { sides, tables: BTreeMap::new() };
        for table in ancestor.schema.tables.iter().filter(|t| t.key_kind == KeyKind::Surrogate) {
            let Some(table) = target.schema.counterpart(table) else { continue };
            let (past, route) = target.store.catalog.read(|tx| {
                let past = tx.renumberings(table)?;
                let route =
                    if past.is_empty() { Vec::new() } else { route(tx, &ancestor, &target)? };
                Ok((past, route))
            })?;
            for (version, states) in route {
                for together in past.chunk_by(|a, b| a.state == b.state) {
                    let first = together[0];
                    if first.own && first.version == version && states.contains(first.state) {
                        this.inherit(table, together)?;
                    }
                }
            }
        }
        Ok(this)
    }

    fn inherit(&mut self, table: &Arc<Table>, together: &[PastRenumbering]) -> Result<()> {
        let (then, ours) =
            (self.sides[ANCESTOR].counterpart(table)?, self.sides[EDIT].counterpart(table)?);
        let leaves = |key: i64| together.binary_search_by_key(&key, |past| past.old).is_ok();
        let (mut moves, mut in_the_way) = (BTreeMap::new(), Vec::new());
        for past in together {
            if !then.has_key(past.old)? {
                continue;
            }
            if !then.has_key(past.new)? {
                in_the_way.extend(ours.has_key(past.new)?.then_some(past.new));
            } else if !leaves(past.new) {
                continue;
            }
            moves.insert(past.old, past.new);
        }
        if moves.is_empty() {
            return Ok(());
        }
        self.move_aside(table, &in_the_way)?;
        let origins = &mut self.moves(table)?.origins;
        let moved: Vec<_> =
            moves.iter().map(|(old, &new)| (new, origins.remove(old).unwrap_or(*old))).collect();
        origins.extend(moved);
        self.sides[ANCESTOR].renumber(table, &moves)?;
        self.sides[EDIT].renumber(table, &moves)
    }

    fn moves(&mut self, table: &Arc<Table>) -> Result<&mut Moves> {
        let slot = match self.tables.entry(table.id) {
            Entry::Occupied(moves) => return Ok(moves.into_mut()),
            Entry::Vacant(slot) => slot,
        };
        let [_, edit, target] = &self.sides;
        let counter = target.store.surrogate_counter(table)?;
        let past = target.store.catalog.read(|tx| tx.renumberings(table))?;
        let mut earlier: HashMap<i64, Vec<i64>> = HashMap::new();
        past.iter().for_each(|past| earlier.entry(past.old).or_default().push(past.new));
        let highest = |side: &Snapshot| side.counterpart(table)?.highest_counted();
        let last = counter.max(highest(edit)?).max(highest(target)?);
        Ok(slot.insert(Moves {
            table: table.clone(),
            counter,
            last,
            origins: BTreeMap::new(),
            earlier,
        }))
    }

    /// Gives the edit's rows other keys where they collide with the target's.
    pub fn move_aside(&mut self, table: &Arc<Table>, keys: &[i64]) -> Result<()> {
        if keys.is_empty() {
            return Ok(());
        }
        let (ours, theirs) =
            (self.sides[EDIT].counterpart(table)?, self.sides[TARGET].counterpart(table)?);
        let then = self.sides[ANCESTOR].counterpart(table)?;
        let moves = self.moves(table)?;
        let (mut now, mut taken) = (BTreeMap::new(), HashSet::new());
        for &key in keys {
            let origin = moves.origins.remove(&key).unwrap_or(key);
            // The same file may have brought this row before. If the target has it unchanged under
            // the key that it got then, the two agree; if not, they collide again.
            let mut new = None;
            while let Some(tried) =
                moves.earlier.get_mut(&origin).filter(|_| new.is_none()).and_then(Vec::pop)
            {
                let free = theirs.has_key(tried)?
                    && !ours.has_key(tried)?
                    && !then.has_key(tried)?
                    && taken.insert(tried);
                new = free.then_some(tried);
            }
            if new.is_none() {
                moves.last = keys_after(moves.last, 1)?;
            }
            now.insert(key, new.unwrap_or(moves.last));
            moves.origins.insert(new.unwrap_or(moves.last), origin);
        }
        self.sides[EDIT].renumber(table, &now)
    }

    pub fn renumbered(&self) -> Vec<Renumbering> {
        let moves = self.tables.iter().flat_map(|(&table, moves)| {
            moves.origins.iter().map(move |(&new, &old)| Renumbering { table, old, new })
        });
        moves.collect()
    }

    pub fn by_new_key(&self) -> HashMap<(TableId, i64), Renumbering> {
        self.renumbered().into_iter().map(|moved| ((moved.table, moved.new), moved)).collect()
    }

    /// Takes the new keys from the counters. Returns false if someone else has drawn meanwhile.
    pub fn reserve(&self) -> Result<bool> {
        if self.tables.is_empty() {
            return Ok(true);
        }
        self.sides[TARGET].store.catalog.write_lazily(|tx| {
            for moves in self.tables.values() {
                if tx.last_surrogate(&moves.table)? != moves.counter {
                    return Ok(false);
                }
                tx.raise_surrogate(&moves.table, moves.last)?;
            }
            Ok(true)
        })
    }
}
