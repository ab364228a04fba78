//! Keeping surrogate keys apart when two sides gave the same one to different rows.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use geostrata_model::{KeyKind, Result, StateId, Table, TableId};

use super::schema::TablePlan;
use crate::edit::keys_after;
use crate::key::{Key, Keys};
use crate::store::catalog::PastRenumbering;
use crate::{Renumbering, Snapshot, TableView};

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
        if from.is_empty() { Ok(()) } else { self.rekey(view.table(), &from, &to) }
    }
}

impl Renumberer {
    /// Applies the renumberings that the target has been through and the ancestor has not.
    pub fn new(sides: [Snapshot; 3]) -> Result<Self> {
        let schema = sides[ANCESTOR].schema.clone();
        let mut this = Self { sides, tables: BTreeMap::new() };
        for table in schema.tables.iter().filter(|table| table.key_kind == KeyKind::Surrogate) {
            let Some(table) = this.sides[TARGET].schema.counterpart(table).cloned() else {
                continue;
            };
            let mut past = this.sides[TARGET].store.catalog.read(|tx| tx.renumberings(&table))?;
            past.retain(|past| past.own);
            for together in past.chunk_by(|a, b| a.state == b.state) {
                this.inherit(&table, together)?;
            }
        }
        Ok(this)
    }

    fn inherit(&mut self, table: &Arc<Table>, together: &[PastRenumbering]) -> Result<()> {
        let PastRenumbering { state, version, .. } = together[0];
        let reached =
            |side: &Snapshot| side.visible(version).map_or(StateId::EMPTY, |own| own.upto) >= state;
        let [ancestor, _, target] = &self.sides;
        // Anywhere else, the old key stands for the other row.
        if reached(ancestor)
            || !target.store.catalog.read(|tx| tx.descends(ancestor.state.version, version))?
        {
            return Ok(());
        }
        let [then, ours, theirs] =
            [ANCESTOR, EDIT, TARGET].map(|side| self.sides[side].counterpart(table));
        let (then, ours, theirs) = (then?, ours?, theirs?);
        let (mut moves, mut in_the_way) = (BTreeMap::new(), Vec::new());
        for past in together {
            if then.has_key(past.old)?
                && !then.has_key(past.new)?
                && (reached(target) || theirs.has_key(past.new)?)
            {
                moves.insert(past.old, past.new);
                in_the_way.extend(ours.has_key(past.new)?.then_some(past.new));
            }
        }
        self.move_aside(table, &in_the_way)?;
        self.sides[ANCESTOR].renumber(table, &moves)?;
        self.sides[EDIT].renumber(table, &moves)
    }

    /// Gives the edit's rows other keys where they collide with the target's.
    pub fn separate(&mut self, plan: &TablePlan, collisions: &[i64]) -> Result<()> {
        self.move_aside(&plan.table, collisions)
    }

    fn move_aside(&mut self, table: &Arc<Table>, keys: &[i64]) -> Result<()> {
        if keys.is_empty() {
            return Ok(());
        }
        let (ours, theirs) =
            (self.sides[EDIT].counterpart(table)?, self.sides[TARGET].counterpart(table)?);
        let then = self.sides[ANCESTOR].counterpart(table)?;
        let moves = match self.tables.entry(table.id) {
            std::collections::btree_map::Entry::Occupied(moves) => moves.into_mut(),
            std::collections::btree_map::Entry::Vacant(slot) => {
                let (counter, past) = self.sides[TARGET]
                    .store
                    .catalog
                    .read(|tx| Ok((tx.last_surrogate(table)?, tx.renumberings(table)?)))?;
                let mut earlier: HashMap<i64, Vec<i64>> = HashMap::new();
                past.iter().for_each(|past| earlier.entry(past.old).or_default().push(past.new));
                let last = counter.max(ours.highest_key()).max(theirs.highest_key());
                slot.insert(Moves {
                    table: table.clone(),
                    counter,
                    last,
                    origins: BTreeMap::new(),
                    earlier,
                })
            }
        };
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
