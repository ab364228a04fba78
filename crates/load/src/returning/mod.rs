//! Files that come back: the one place that decides what a returning row is.
//!
//! Import, load and checkin each find a file's [`Edits`], which are the cells that differ from what
//! went out. [`Returned`] then gives new rows their ids, and merges the edits three-way against the
//! state that went out. `docs/returning-files.md` has the rules.

mod changes;
mod columns;
mod doubts;
mod earlier;
mod edits;
mod find;
mod format_1;
mod keys;
mod kinship;
mod maintained;
mod pairing;
mod reading;
mod receipts;
mod references;
mod respelling;
mod rivals;
mod rounding;
mod source;
mod written;

use std::collections::{BTreeMap, HashMap, HashSet};

use geostrata_core::{
    BatchId, Conflict, ConflictKind, Database, Draft, MergeOptions, Outcome, Renumbering,
    TableCounts, Workspace, key_text,
};
use geostrata_model::{Error, ErrorKind, KeyKind, Result, Value};

pub use self::changes::Changes;
pub use self::columns::{Columns, Lacking};
pub use self::earlier::WhichCopy;
pub use self::edits::{EditedRow, Edits, confirm_deletes};
pub(crate) use self::find::Finder;
use self::keys::Keys;
pub use self::receipts::Place;
pub use self::rounding::Rounding;
pub(crate) use self::source::{Source, open_returning, origin_of, table_name};
use crate::Guard;

/// How many bad rows an error lists.
const LISTED_PROBLEMS: usize = 1000;

/// How edits are merged.
pub struct Terms<'a> {
    /// The database.
    pub db: &'a Database,
    /// How conflicts with later work are found and settled.
    pub merge: MergeOptions,
    /// Where the file came from. A file from the same place is likely to be the same copy.
    pub place: Place,
    /// Whether the file is a working copy that is being checked in.
    pub is_checkin: bool,
    /// Whether to stop at a reference that may mean another file's new row.
    pub guard: Guard,
    /// What the user says of a file that shares edits with one that came back before.
    pub copy: Option<WhichCopy>,
    /// Whether edits that an earlier return has brought count again.
    pub repeats_edits: bool,
    /// Whether the result will be thrown away, so that no ids are used up for it.
    pub dry_run: bool,
    /// The batch that the edited rows belong to, in a load.
    pub batch: Option<BatchId>,
}

/// The edits of all the layers of a file.
pub struct Returned<'a> {
    /// Parents come before the tables that refer to them.
    edits: Vec<Edits<'a>>,
    keys: Keys,
    /// What the user should know.
    pub notices: Vec<String>,
}

impl<'a> Returned<'a> {
    /// Fails if two of the layers are of one table.
    pub fn new(mut edits: Vec<Edits<'a>>) -> Result<Self> {
        let mut tables = HashSet::new();
        if let Some(second) = edits.iter().find(|edits| !tables.insert(edits.table.id)) {
            return Err(Error::invalid("two files or layers have come from this table")
                .in_table(&second.table.name)
                .with_hint("take them in one at a time"));
        }
        edits.sort_by_cached_key(|edits| edits.base.schema().depth(&edits.table));
        Ok(Self { edits, keys: Keys::default(), notices: Vec::new() })
    }

    /// The edits of each layer.
    pub fn edits(&self) -> &[Edits<'a>] {
        &self.edits
    }

    /// The places in [`edits`](Self::edits) of the layers of each export.
    fn exports(&self) -> Vec<Vec<usize>> {
        let mut exports: Vec<Vec<usize>> = Vec::new();
        for (index, edits) in self.edits.iter().enumerate() {
            let is_its = |layers: &&mut Vec<usize>| {
                let first = &self.edits[layers[0]];
                (first.base.id(), first.export) == (edits.base.id(), edits.export)
            };
            match exports.iter_mut().find(is_its) {
                Some(layers) => layers.push(index),
                None => exports.push(vec![index]),
            }
        }
        exports
    }

    /// The edits of some layers, in the database's keys.
    fn changes_of(&self, layers: &[usize]) -> Changes {
        self.keys.translate(layers.iter().map(|&index| &self.edits[index]))
    }

    /// All the edits in the database's keys, once they have been merged.
    pub fn changes(&self) -> Changes {
        self.keys.translate(self.edits.iter())
    }

    /// Merges the edits into a draft, and returns the open conflicts.
    ///
    /// `taken` is what a working copy's own receipts say that the version has had of it. Where that
    /// is nothing, the receipts of imports and loads are asked.
    pub fn merge(
        &mut self,
        draft: &mut Draft,
        terms: &Terms<'_>,
        mut taken: Changes,
    ) -> Result<Vec<Conflict>> {
        for edits in &mut self.edits {
            edits.check_keys()?;
            if let Some(now) = draft.schema().across_widening(&edits.table) {
                edits.name.clone_from(&now.name);
            }
            self.notices.extend(edits.set_maintained_aside(terms.guard));
        }
        let has_problems = self.edits.iter().any(|edits| !edits.problems.is_empty());
        let mut merges = Vec::new();
        for layers in self.exports() {
            if taken.is_empty() && !has_problems {
                taken = self.recall(draft, &layers, terms)?;
            }
            merges.push((layers, std::mem::take(&mut taken)));
        }
        self.draw_ids(draft, terms.dry_run || has_problems)?;
        self.keys = Keys::new(&self.edits);
        if has_problems {
            Error::if_any(self.bad_rows(terms.db)?)?;
        }
        if terms.guard == Guard::Stop && !terms.is_checkin {
            self.require_clear_references(draft)?;
        }
        for edits in &self.edits {
            self.notices.extend(edits.alterations(draft.schema()));
        }
        for (layers, taken) in merges {
            let merged = self.merge_export(draft, &layers, taken, terms);
            let mut conflicts = merged.map_err(|error| self.located([error]).remove(0))?;
            if !conflicts.is_empty() {
                self.show_file_keys(&mut conflicts);
                return Ok(conflicts);
            }
        }
        Ok(Vec::new())
    }

    /// Gives an id from the counter to each new row that has none.
    fn draw_ids(&mut self, draft: &Draft, only_looks: bool) -> Result<()> {
        for Edits { base, table, list, .. } in &mut self.edits {
            let given = HashSet::<i64>::from_iter(list.rows.iter().filter_map(|row| row.id));
            let is_due = |row: &&mut EditedRow| row.origin.is_none() && row.id.is_none();
            let mut due = Vec::from_iter(list.rows.iter_mut().filter(is_due));
            if due.is_empty() || table.key_kind != KeyKind::Surrogate {
                continue;
            }
            // In the order of the file's ids, so that they stay where the counter is at the same.
            due.sort_by_key(|row| row.id_in_file().unwrap_or(i64::MAX));
            let counter = match draft.schema().counterpart(table) {
                Some(now) => (Workspace::new(draft.snapshot().clone()), now.name.as_str()),
                None => (Workspace::new(base.clone()), table.name.as_str()),
            };
            let reserve = |count| counter.0.reserve_keys(counter.1, count);
            let mut first = reserve(0)?;
            if !only_looks {
                first = reserve(due.len() + given.iter().filter(|&&id| id >= first).count())?;
            }
            for (row, new) in due.into_iter().zip((first..).filter(|id| !given.contains(id))) {
                row.id = Some(new);
            }
        }
        Ok(())
    }

    fn merge_export(
        &self,
        draft: &mut Draft,
        layers: &[usize],
        mut taken: Changes,
        terms: &Terms<'_>,
    ) -> Result<Vec<Conflict>> {
        let base = self.edits[layers[0]].base.clone();
        let mut changes = self.changes_of(layers);
        if changes.is_empty() && taken.is_empty() {
            return Ok(Vec::new());
        }
        changes.share_columns(&mut taken, base.schema(), draft.schema());
        let edited = changes.apply(&base, terms.batch)?;
        if taken.is_empty() && draft.base().id() == base.id() && draft.is_untouched() {
            **draft = edited;
            return Ok(Vec::new());
        }
        let earlier = || taken.apply(&base, None);
        let unfavored = MergeOptions { favor: None, ..terms.merge };
        let conflicts = draft.merge_since(earlier()?, edited, unfavored)?;
        // A row that breaks a constraint by itself is an error, which no side's favor may settle.
        if conflicts.iter().any(|conflict| conflict.kind == ConflictKind::Constraint) {
            Error::if_any(self.bad_rows(terms.db)?)?;
        }
        if conflicts.is_empty() || terms.merge.favor.is_none() {
            return Ok(conflicts);
        }
        draft.merge_since(earlier()?, changes.apply(&base, terms.batch)?, terms.merge)
    }

    /// An error for each row that has a bad value or key, or breaks a constraint.
    fn bad_rows(&self, db: &Database) -> Result<Vec<Error>> {
        let mut found =
            Vec::from_iter(self.edits.iter().flat_map(|edits| &edits.problems).map(Error::copy));
        let spot = |error: &Error| {
            let place = error.place();
            (place.table.clone(), place.position.map(|it| it.number()), place.column.clone())
        };
        // A value that could not be read is null, and is not reported as missing too.
        let reported = HashSet::<_>::from_iter(found.iter().map(spot));
        // The rows of one export may refer to new rows of another, so each lies over all the rest.
        let mut by_base: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for (index, edits) in self.edits.iter().enumerate() {
            by_base.entry(edits.base.id()).or_default().push(index);
        }
        for layers in by_base.into_values() {
            let applied = self.changes_of(&layers).apply(&self.edits[layers[0]].base, None);
            let broken = applied.and_then(|workspace| db.violations(workspace, LISTED_PROBLEMS));
            let broken = self.located(broken.unwrap_or_else(|error| vec![error]));
            found.extend(broken.into_iter().filter(|error| !reported.contains(&spot(error))));
        }
        found.sort_by_cached_key(spot);
        found.truncate(LISTED_PROBLEMS);
        Ok(found)
    }

    /// Adds to what a commit did the new rows that have another id than in the file.
    pub fn with_renumbered(&self, mut outcome: Outcome) -> Outcome {
        for edits in &self.edits {
            let has_gained = |it: &&TableCounts| it.table == edits.name && it.counts.inserted > 0;
            let Some(table) = outcome.changes.iter().find(has_gained).map(|it| it.id) else {
                continue;
            };
            let ids = edits.rows().iter().filter_map(|row| row.id_in_file().zip(row.id));
            let moved = ids.filter(|(old, new)| old != new);
            outcome.renumbered.extend(moved.map(|(old, new)| Renumbering { table, old, new }));
        }
        outcome
    }

    /// Turns the error of a commit into one that names every bad row as the file has it.
    pub fn explain(&self, db: &Database, error: Error) -> Error {
        if error.kind() == ErrorKind::Constraint
            && let Ok(Err(all)) = self.bad_rows(db).map(Error::if_any)
        {
            return all;
        }
        self.located([error]).remove(0)
    }

    /// The edited rows, by their table's name and the text of their key in the database.
    fn rows_by_key(&self) -> HashMap<(&str, String), (&Edits<'a>, &EditedRow)> {
        let mut by_key = HashMap::new();
        for edits in &self.edits {
            for row in &edits.list.rows {
                let key = key_text(&self.keys.of(&edits.table, row));
                by_key.insert((edits.name.as_str(), key.clone()), (edits, row));
                by_key.insert((edits.table.name.as_str(), key), (edits, row));
            }
        }
        by_key
    }

    /// Adds the file's row and key to errors that name a row by its key in the database.
    fn located(&self, errors: impl IntoIterator<Item = Error>) -> Vec<Error> {
        let rows = self.rows_by_key();
        let locate = |error: Error| {
            let place = error.place();
            let named = place.table.as_deref().zip(place.key.clone());
            let found = named.filter(|_| place.position.is_none()).and_then(|it| rows.get(&it));
            match found.copied() {
                Some((edits, row)) => edits.locate(error, row).at_original_key(key_text(&row.key)),
                None => error,
            }
        };
        errors.into_iter().map(locate).collect()
    }

    /// Names new rows in conflicts by the keys that they have in the file.
    fn show_file_keys(&self, conflicts: &mut [Conflict]) {
        let rows = self.rows_by_key();
        for conflict in conflicts {
            let key = conflict.key.as_deref().map(key_text).unwrap_or_default();
            let row = rows.get(&(conflict.table.name.as_str(), key)).map(|(_, row)| *row);
            if let Some(row) =
                row.filter(|row| row.origin.is_none() && !row.key.contains(&Value::Null))
            {
                conflict.key = Some(row.key.clone());
            }
        }
    }
}
