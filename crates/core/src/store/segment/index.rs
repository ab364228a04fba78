//! Indexes, which find a segment's rows by the values of some columns.
//!
//! An index is a sorted list of *entries*: the hash of a row's values in the high half of 64 bits,
//! and the row in the low half. A row with a null in one of the columns has none.

use arrow::array::{Array, ArrayRef, new_null_array};
use arrow::buffer::NullBuffer;
use arrow::compute::is_not_null;
use arrow::compute::kernels::zip::zip;
use geostrata_model::convert::convert_or_null;
use geostrata_model::{Column, ColumnId, Result, Table, Type};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash64;

use super::{Pick, Plan, Segment};
use crate::key::{Keys, can_be_key, gallop, key_types};
use crate::store::large_values::LARGE_BYTES;

/// A segment with fewer rows stores no index, since reading its column costs no more.
pub(super) const LEAST_ROWS: usize = 256;

/// What an index is of. It holds for any definition of the table that gives the same.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Index(Vec<Part>);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Part {
    /// The cells that are stored under any of these ids, as this type.
    Cells(Vec<ColumnId>, Type),
    /// The column at this place of a key that has these types.
    Key(usize, Vec<Type>),
}

/// An index that a segment stores.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct StoredIndex {
    #[serde(rename = "of")]
    pub index: Index,
    pub at: usize,
    pub entries: usize,
}

/// One column from the ways in which its cells are stored, of which each row has at most one.
pub(crate) fn as_one_column(
    stored: impl Iterator<Item = Result<(ArrayRef, Type)>>,
    ty: Type,
    rows: usize,
) -> Result<ArrayRef> {
    let mut cells: Option<ArrayRef> = None;
    for part in stored {
        let part = part.map(|(part, from)| convert_or_null(&part, from, ty))?;
        cells = Some(match cells {
            Some(others) => zip(&is_not_null(&part)?, &part, &others)?,
            None => part,
        });
    }
    Ok(cells.unwrap_or_else(|| new_null_array(&ty.arrow(), rows)))
}

/// The hash of each row of some columns, unless it has a null. Values hash as they would be encoded
/// in a key, so equal ones hash alike.
fn hashes(columns: &[ArrayRef]) -> Result<(Keys, Vec<Option<u32>>)> {
    let keys = Keys::encode(columns)?;
    let given = columns.iter().fold(None, |all, it| NullBuffer::union(all.as_ref(), it.nulls()));
    let hash = |(row, key): (usize, crate::key::Key<'_>)| {
        let is_given = given.as_ref().is_none_or(|given| given.is_valid(row));
        is_given.then(|| XxHash64::oneshot(0, key.0) as u32)
    };
    let hashes = keys.iter().enumerate().map(hash).collect();
    Ok((keys, hashes))
}

impl Index {
    /// The index of some columns of a table; none if one has a type that cannot be indexed.
    pub fn of(table: &Table, columns: &[&Column]) -> Option<Self> {
        let part = |column: &&Column| {
            can_be_key(column.ty).then(|| match table.key.iter().position(|&id| id == column.id) {
                Some(place) => Part::Key(place, key_types(table)),
                None => Part::Cells(column.ids().collect(), column.ty),
            })
        };
        columns.iter().map(part).collect::<Option<_>>().map(Self).filter(Self::is_sound)
    }

    /// The indexes that a table's segments should store.
    pub fn all_of(table: &Table) -> Vec<Self> {
        table.indexed_columns().iter().filter_map(|columns| Self::of(table, columns)).collect()
    }

    pub(super) fn is_sound(&self) -> bool {
        let is_sound = |part: &Part| match part {
            Part::Cells(_, ty) => can_be_key(*ty),
            Part::Key(place, types) => {
                *place < types.len() && types.iter().all(|&it| can_be_key(it))
            }
        };
        !self.0.is_empty() && self.0.iter().all(is_sound)
    }

    /// Whether it reads cells that are stored under an id.
    pub fn reads(&self, id: ColumnId) -> bool {
        self.0.iter().any(|part| matches!(part, Part::Cells(ids, _) if ids.contains(&id)))
    }

    /// The hashes to look for, to find the rows with some values. There is an array for each of
    /// the index's columns, in its type. Gives nothing if a value is so large that it may be stored
    /// apart, since the index does not know those.
    pub fn wanted(values: &[ArrayRef]) -> Result<Option<Vec<u32>>> {
        let (keys, hashes) = hashes(values)?;
        let is_small = keys.iter().all(|key| key.0.len() < LARGE_BYTES);
        Ok(is_small.then(|| hashes.into_iter().flatten().collect()))
    }

    /// The entries of some rows that follow each other from `first_row` on. `cells` gives them in
    /// the column at a place of `layout`.
    pub(super) fn entries(
        &self,
        (first_row, keys): (usize, &Keys),
        layout: &[(ColumnId, Type)],
        cells: impl Fn(usize) -> Result<ArrayRef>,
    ) -> Result<Vec<u64>> {
        let column = |part: &Part| match part {
            Part::Key(place, types) => keys.decode(types, *place),
            Part::Cells(ids, ty) => {
                let stored = layout.iter().enumerate();
                let stored = stored.filter(|(_, (id, ty))| ids.contains(id) && *ty != Type::Empty);
                let stored = stored.map(|(place, &(_, from))| Ok((cells(place)?, from)));
                as_one_column(stored, *ty, keys.len())
            }
        };
        let (_, hashes) = hashes(&self.0.iter().map(column).collect::<Result<Vec<_>>>()?)?;
        let entry = |(hash, row): (Option<u32>, u64)| Some(u64::from(hash?) << 32 | row);
        Ok(hashes.into_iter().zip(first_row as u64..).filter_map(entry).collect())
    }
}

/// Adds to `rows` those of the `count` sorted entries that have one of some hashes. Stops and
/// returns false once there are more than `most`.
pub(crate) fn search_entries(
    (count, entry): (usize, impl Fn(usize) -> Result<u64>),
    (wanted, most): (&[u32], usize),
    rows: &mut Vec<u32>,
) -> Result<bool> {
    for &hash in wanted {
        let below = |at| entry(at).map(|entry| entry < u64::from(hash) << 32);
        // Hashes are evenly spread, so their place can be guessed to within a page or so.
        let guess = ((u64::from(hash) * count as u64) >> 32) as usize;
        let back = gallop(0..guess, |back| below(guess - 1 - back).map(|below| !below))?;
        let first = if back > 0 { guess - back } else { gallop(guess..count, below)? };
        for at in first..count {
            let entry = entry(at)?;
            if entry >> 32 != u64::from(hash) {
                break;
            }
            if rows.len() == most {
                return Ok(false);
            }
            rows.push(entry as u32);
        }
    }
    Ok(true)
}

impl Segment {
    fn stored_index(&self, index: &Index) -> Option<&StoredIndex> {
        self.footer.indexes.iter().find(|stored| stored.index == *index)
    }

    /// The indexes that it stores.
    pub fn indexes(&self) -> impl Iterator<Item = &Index> {
        self.footer.indexes.iter().map(|stored| &stored.index)
    }

    /// Whether it is large enough to store an index, and does not.
    pub fn lacks(&self, index: &Index) -> bool {
        self.rows() >= LEAST_ROWS && self.stored_index(index).is_none()
    }

    /// Like [`search_entries`], in a stored index. Gives nothing if there is no such index.
    pub fn search_index(
        &self,
        index: &Index,
        wanted: (&[u32], usize),
        rows: &mut Vec<u32>,
    ) -> Option<Result<bool>> {
        let &StoredIndex { at, entries, .. } = self.stored_index(index)?;
        let entry = |place: usize| match self.pages.u64(at + place * 8)? {
            entry if (entry as u32 as usize) < self.rows() => Ok(entry),
            _ => Err(self.pages.damaged("its index names a row that it lacks")),
        };
        Some(search_entries((entries, entry), wanted, rows))
    }

    /// The entries that some of its rows have in an index, stored or not, in the order of the rows.
    pub fn entries_for(&self, index: &Index, rows: std::ops::Range<usize>) -> Result<Vec<u64>> {
        let keys = rows.clone().map(|row| self.key(row)).collect::<Result<Keys>>()?;
        let plan = Plan::new(|_| self, &Vec::from_iter(rows.clone().map(|row| Pick::new(0, row))))?;
        let cells = |place: usize| plan.gather_stored(self.layout()[place]);
        index.entries((rows.start, &keys), self.layout(), cells)
    }

    /// Checks that each stored index has exactly the entries of the rows.
    pub(super) fn check_indexes(&self) -> Result<()> {
        for StoredIndex { index, at, entries } in &self.footer.indexes {
            let mut expected = Vec::new();
            for start in (0..self.rows()).step_by(self.batch_rows()) {
                let rows = start..self.rows().min(start + self.batch_rows());
                expected.extend(self.entries_for(index, rows)?);
            }
            expected.sort_unstable();
            let stored = self.pages.get(*at..at + entries * 8)?.as_chunks().0;
            if !stored.iter().map(|entry| u64::from_le_bytes(*entry)).eq(expected) {
                return Err(self.pages.damaged("an index does not match its rows"));
            }
        }
        Ok(())
    }
}
