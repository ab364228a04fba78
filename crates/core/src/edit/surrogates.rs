//! Giving surrogate keys to rows that come without one.

use std::ops::Range;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use geostrata_model::{Column, Result};

use super::Workspace;
use super::bulk::{Incoming, changed_meanwhile, gives};
use crate::key::{Key, Keys};
use crate::view::cells;
use crate::{Scan, TableView, parallel};

impl Workspace {
    /// Takes `count` surrogate keys for new rows of a table, and returns the first. With a count of
    /// 0 it writes nothing, and returns the key that is next.
    pub fn reserve_keys(&self, table: &str, count: usize) -> Result<i64> {
        self.work.table(table)?.reserve_keys(&self.work.store, [], count)
    }
}

/// The key of each incoming row, by part.
pub(super) struct Numbering(Vec<Vec<i64>>);

/// What a first reading tells of one part.
#[derive(Default)]
struct Part {
    keys: Vec<Option<i64>>,
    /// A hash of each row, if rows are to be matched by content.
    digests: Vec<u128>,
}

impl Numbering {
    /// Rows without a key take that of an equal row of `matched`, or else a new one, in their order.
    pub fn new(
        workspace: &Workspace,
        view: &TableView,
        incoming: &Incoming<'_>,
        matched: Option<&Scan>,
    ) -> Result<Self> {
        let matched = matched.filter(|scan| !scan.ranges.is_empty());
        // A column that has only just been added cannot tell which stored row is meant.
        let before = workspace.base.schema.counterpart(&view.table);
        let old =
            |column: &&Column| before.is_none_or(|before| before.counterpart(column).is_some());
        let columns: Vec<&Column> = incoming.table.value_columns().filter(old).collect();
        let all: Vec<usize> = (0..incoming.rows.parts()).collect();
        let mut parts =
            parallel::map(&all, |&part| survey(incoming, part, matched.map(|_| &columns[..])))?;
        if let Some(scan) = matched {
            adopt(&mut parts, stored_digests(view, scan, &columns)?);
        }
        let keys = || parts.iter().flat_map(|part| &part.keys);
        let missing = keys().filter(|key| key.is_none()).count();
        let mut last = match missing {
            0 => 0,
            _ => view.reserve_keys(&workspace.work.store, keys().flatten().copied(), missing)? - 1,
        };
        let mut number = |key: Option<i64>| {
            last += i64::from(key.is_none());
            key.unwrap_or(last)
        };
        Ok(Self(
            parts
                .into_iter()
                .map(|part| part.keys.into_iter().map(&mut number).collect())
                .collect(),
        ))
    }

    pub fn keys(&self, part: usize, rows: Range<usize>) -> Result<Keys> {
        let mut keys = Keys::default();
        self.0[part]
            .get(rows)
            .ok_or_else(changed_meanwhile)?
            .iter()
            .for_each(|&id| keys.push(Key(&Key::of_integer(id))));
        Ok(keys)
    }
}

fn survey(incoming: &Incoming<'_>, part: usize, hashed: Option<&[&Column]>) -> Result<Part> {
    let key = incoming.table.key_columns()[0];
    if hashed.is_none() && !gives(incoming.rows, key) {
        return Ok(Part { keys: vec![None; incoming.rows.count(part)?], digests: Vec::new() });
    }
    let mut found = Part::default();
    for batch in incoming.rows.read(part)? {
        let batch = batch?;
        match incoming.cells(&batch, key)? {
            Some(keys) => found.keys.extend(keys.as_primitive::<Int64Type>()),
            None => found.keys.resize(found.keys.len() + batch.num_rows(), None),
        }
        if let Some(columns) = hashed {
            let typed = |column: &&Column| {
                Some(incoming.cells(&batch, column).transpose()?.map(|array| (array, column.ty)))
            };
            found.digests.extend(cells::digests(
                &columns.iter().filter_map(typed).collect::<Result<Vec<_>>>()?,
                batch.num_rows(),
            )?);
        }
    }
    Ok(found)
}

/// The hash and key of each stored row.
fn stored_digests(
    view: &TableView,
    scan: &Scan,
    columns: &[&Column],
) -> Result<Vec<([u64; 2], i64)>> {
    let parts = parallel::map(&scan.ranges, |range| {
        let (all, mut found) = (scan.select(range)?, Vec::new());
        for rows in view.batches(all.picks.len()) {
            let rows = all.slice(rows);
            let typed: Vec<_> = view
                .arrays(&rows, columns)?
                .into_iter()
                .zip(columns.iter().map(|c| c.ty))
                .collect();
            let digests = cells::digests(&typed, rows.picks.len())?;
            found.extend(digests.into_iter().map(halves).zip(rows.keys.iter().map(Key::integer)));
        }
        Ok(found)
    })?;
    Ok(parts.into_iter().flatten().collect())
}

/// A `u128` would make its pair a third larger, through alignment.
fn halves(digest: u128) -> [u64; 2] {
    [(digest >> 64) as u64, digest as u64]
}

/// Gives rows without a key the keys of equal stored rows that no other row has claimed.
fn adopt(parts: &mut [Part], mut stored: Vec<([u64; 2], i64)>) {
    use rayon::slice::ParallelSliceMut;
    let claimed: std::collections::HashSet<i64> =
        parts.iter().flat_map(|part| part.keys.iter().flatten().copied()).collect();
    stored.retain(|(_, key)| !claimed.contains(key));
    stored.par_sort_unstable();
    // For the first of each group of equal rows, how many of the group have been given out.
    let mut given = vec![0_u32; stored.len() + 1];
    for Part { keys, digests } in parts {
        for (key, digest) in keys
            .iter_mut()
            .zip(digests.iter().copied().map(halves))
            .filter(|(key, _)| key.is_none())
        {
            let first = stored.partition_point(|(other, _)| *other < digest);
            if let Some(&(_, found)) =
                stored.get(first + given[first] as usize).filter(|(other, _)| *other == digest)
            {
                *key = Some(found);
                given[first] += 1;
            }
        }
    }
}
