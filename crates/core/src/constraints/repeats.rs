//! Finding the rows that repeat a unique value.

use std::collections::HashSet;

use arrow::array::{Array, ArrayRef};
use geostrata_model::Result;

use super::{Check, Offence, RowRef};
use crate::parallel;
use crate::view::cells;

impl Check<'_> {
    /// The hash of each row's values in the columns, unless one of them is null.
    fn digests(&self, arrays: &[ArrayRef]) -> Result<Vec<Option<u128>>> {
        let typed: Vec<_> =
            arrays.iter().cloned().zip(self.columns.iter().map(|column| column.ty)).collect();
        let digests = cells::digests(&typed, arrays[0].len())?.into_iter().enumerate();
        Ok(digests
            .map(|(row, digest)| arrays.iter().all(|array| array.is_valid(row)).then_some(digest))
            .collect())
    }

    pub(super) fn repeats(&self) -> Result<Vec<Offence>> {
        let view = self.after.view(self.table)?;
        let (mut written, mut near) = (None, None);
        if self.held_before() {
            let values = self.suspects(&self.columns, |view, rows| {
                Ok(vec![view.arrays(&rows, &self.columns)?])
            })?;
            let digests = parallel::map(&values, |arrays| self.digests(arrays))?;
            let digests = HashSet::<u128>::from_iter(digests.into_iter().flatten().flatten());
            if digests.is_empty() {
                return Ok(Vec::new());
            }
            (written, near) = (Some(digests), view.with_values(&self.columns, &values)?);
        }
        let parts = view.map_among(near, |rows| {
            let digests = self
                .digests(&view.arrays(&rows, &self.columns)?)?
                .into_iter()
                .enumerate()
                .filter_map(|(row, d)| Some((row, d?)));
            let wanted = digests.filter(|(_, digest)| {
                written.as_ref().is_none_or(|written| written.contains(digest))
            });
            let (rows_kept, digests): (Vec<usize>, Vec<u128>) = wanted.unzip();
            Ok((rows.keys.take(&rows_kept), digests))
        })?;
        let mut order: Vec<(u32, u32)> = Vec::new();
        for (part, (keys, _)) in parts.iter().enumerate() {
            order.extend((0..keys.len() as u32).map(|row| (part as u32, row)));
        }
        let digest = |&(part, row): &(u32, u32)| parts[part as usize].1[row as usize];
        let row = |&(part, row): &(u32, u32)| {
            RowRef::new(self.table, parts[part as usize].0.get(row as usize))
        };
        order.sort_by_cached_key(|place| digest(place));
        let mut repeats: Vec<_> =
            order.windows(2).filter(|two| digest(&two[0]) == digest(&two[1])).collect();
        repeats.sort_unstable_by_key(|two| two[1]);
        Ok(repeats.iter().take(self.limit).map(|two| (row(&two[1]), Some(row(&two[0])))).collect())
    }
}
