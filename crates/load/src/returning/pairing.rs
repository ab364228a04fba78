//! Telling a row whose key has changed from one that was deleted and another that was added.
//!
//! A file has no journal, so only a row's other cells can show that it is still the same row.

use std::collections::{HashMap, HashSet};
use std::num::NonZeroU64;

use geostrata_model::{Error, KeyKind, Result, Value, hint};
use twox_hash::XxHash3_128;

use super::Edits;
use crate::Guard;

/// A digest of a row's cells outside the key.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Content {
    /// A hash of each cell; none for a null.
    cells: Vec<Option<NonZeroU64>>,
    /// That of its first geometry.
    shape: Option<NonZeroU64>,
}

/// How many pairs of a deleted row and a new one are compared cell by cell.
const MOST_PAIRS: usize = 10_000_000;

impl Content {
    pub fn of<'v>(values: impl IntoIterator<Item = &'v Value>) -> Self {
        let mut content = Self { cells: Vec::new(), shape: None };
        for value in values {
            let hash = match value {
                Value::Null => None,
                Value::Binary(bytes) | Value::Geometry(bytes) => {
                    Some(XxHash3_128::oneshot(bytes) as u64)
                }
                other => Some(XxHash3_128::oneshot(other.to_string().as_bytes()) as u64),
            };
            let hash = hash.and_then(|hash| NonZeroU64::new(hash | 1));
            content.shape = content.shape.or(hash.filter(|_| matches!(value, Value::Geometry(_))));
            content.cells.push(hash);
        }
        content
    }

    fn filled(&self) -> usize {
        self.cells.iter().flatten().count()
    }

    /// Whether at least half of its values are also the other's.
    fn is_like(&self, other: &Self) -> bool {
        let shared = self
            .cells
            .iter()
            .zip(&other.cells)
            .filter(|(ours, theirs)| ours.is_some() && ours == theirs)
            .count();
        shared > 0 && shared * 2 >= self.filled()
    }
}

/// The contents of a layer's edited and deleted rows.
#[derive(Default)]
pub(super) struct Contents {
    /// For each edited row, as the file has it.
    pub given: Vec<Content>,
    /// For each edited row that is not new, as it went out.
    pub replaced: HashSet<Content>,
    /// For each deleted row.
    pub deleted: Vec<Content>,
}

impl Contents {
    /// Stops a file in which most rows have the cells that went out under another surrogate id.
    pub fn require_ids_kept(&self, edits: &Edits<'_>, rows: usize, guard: Guard) -> Result<()> {
        let deleted = HashSet::<&Content>::from_iter(&self.deleted);
        let was_another_rows = |content: &&Content| {
            content.shape.is_some()
                && (self.replaced.contains(content) || deleted.contains(content))
        };
        let moved = self.given.iter().filter(was_another_rows).count();
        let is_surrogate = edits.table.key_kind == KeyKind::Surrogate;
        if is_surrogate && moved > 1 && moved * 2 > rows && guard == Guard::Stop {
            return Err(Error::refused(format!(
                "{moved} of its {rows} rows went out under another id, so a program has numbered them afresh"
            ))
            .in_column(&edits.table.key_names().join(","))
            .with_hint(hint!(
                "save the file again and keep its ids, as `ogr2ogr -preserve_fid` does; or add "
                {force = true}
            )));
        }
        Ok(())
    }

    /// Makes one row of a deleted row and a new one with equal cells: always if `by_content`, and
    /// else if no other has those cells and they include a geometry.
    ///
    /// Returns the new rows that only may be deleted ones, each as its place among the edited rows
    /// with the deleted one's key.
    pub fn pair(&self, edits: &mut Edits<'_>, by_content: bool) -> Vec<(usize, Vec<Value>)> {
        let deleted = std::mem::take(&mut edits.list.deleted);
        let mut candidates: HashMap<&Content, (Vec<usize>, Vec<usize>)> = HashMap::new();
        for (place, content) in self.deleted.iter().enumerate() {
            candidates.entry(content).or_default().0.push(place);
        }
        let rows = &mut edits.list.rows;
        for (place, content) in
            self.given.iter().enumerate().filter(|(place, _)| rows[*place].origin.is_none())
        {
            candidates.get_mut(content).into_iter().for_each(|(_, new)| new.push(place));
        }
        let width = edits.table.columns.len();
        let mut paired = HashSet::new();
        for (content, (gone, new)) in candidates {
            if by_content || (gone.len(), new.len()) == (1, 1) && content.shape.is_some() {
                for (gone, place) in gone.into_iter().zip(new) {
                    (rows[place].origin, rows[place].id) = (Some(deleted[gone].clone()), None);
                    rows[place].cells.retain(|(index, _)| *index >= width);
                    paired.insert(gone);
                }
            }
        }
        let gone = Vec::from_iter((0..deleted.len()).filter(|place| !paired.contains(place)));
        let new = Vec::from_iter((0..rows.len()).filter(|&place| rows[place].origin.is_none()));
        let doubtful = self.resembling(&gone, &new, edits.table.key_kind);
        edits.list.deleted = gone.iter().map(|&place| deleted[place].clone()).collect();
        doubtful.into_iter().map(|(place, gone)| (place, deleted[gone].clone())).collect()
    }

    /// Pairs of a new row and a deleted one that lie at one place or have equal cells. Without a
    /// geometry, half of the cells are enough where the key is natural, since people retype those.
    fn resembling(&self, gone: &[usize], new: &[usize], key_kind: KeyKind) -> Vec<(usize, usize)> {
        let deleted = || gone.iter().map(|&place| (&self.deleted[place], place));
        let by_shape = HashMap::<_, _>::from_iter(
            deleted().filter_map(|(it, place)| Some((it.shape?, place))),
        );
        let by_cells = HashMap::<_, _>::from_iter(deleted().filter(|(it, _)| it.filled() > 0));
        let compares_cells = key_kind == KeyKind::Natural && gone.len() * new.len() <= MOST_PAIRS;
        let resembled = |content: &Content| match content.shape {
            Some(shape) => by_shape.get(&shape).copied(),
            None if compares_cells => deleted()
                .find(|(it, _)| it.shape.is_none() && it.is_like(content))
                .map(|(_, place)| place),
            None => by_cells.get(content).copied(),
        };
        new.iter().filter_map(|&place| Some((place, resembled(&self.given[place])?))).collect()
    }
}
