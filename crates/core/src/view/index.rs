//! Finding rows by something other than their key.
//!
//! An index is a sorted list of hashes for one segment. It is kept in memory with the open segment,
//! and built only once the same question has been asked a few times, as in a server. A command
//! that asks once is quicker with a scan.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex};

use geostrata_model::{Column, Result};
use rayon::slice::ParallelSliceMut;

use super::{Grain, KeySet, Selection, TableView};
use crate::mutex::held;
use crate::parallel;
use crate::store::segment::{Pick, Segment};

/// How often a large segment is scanned before it gets an index.
const SCANS: u32 = 2;
const LARGE_ROWS: usize = 4096;
/// With more values to look for, a scan is as quick.
const MOST_WANTED: usize = 4096;
/// Each takes eight bytes a row.
const MOST_INDEXES: usize = 8;

/// The indexes of one segment, by what they are of.
#[derive(Default)]
pub(crate) struct Indexes(Mutex<HashMap<u64, Slot>>);

#[derive(Default)]
struct Slot {
    asked: u32,
    /// A hash in the high half of each, and its row in the low half.
    entries: Option<Arc<[u64]>>,
}

/// Tells one index of a segment from another.
pub(crate) fn index_name(purpose: impl Hash, columns: &[&Column]) -> u64 {
    let mut hasher = twox_hash::XxHash64::default();
    purpose.hash(&mut hasher);
    for column in columns {
        (column.id, &column.aliases, column.ty.to_string()).hash(&mut hasher);
    }
    hasher.finish()
}

impl TableView {
    /// The keys of at least those rows whose hash is `wanted`; none if a scan should find them.
    pub(crate) fn indexed(
        &self,
        name: u64,
        wanted: &[u32],
        hashes: impl Fn(&Self, &Selection) -> Result<Vec<u32>> + Sync,
    ) -> Result<Option<KeySet>> {
        let largest = self.sources.iter().map(|source| &source.segment).max_by_key(|s| s.rows());
        let too_soon = largest.filter(|largest| largest.rows() > LARGE_ROWS).is_some_and(|large| {
            let mut slots = held(&large.indexes.0);
            let slot = slots.entry(name).or_default();
            slot.asked = slot.asked.saturating_add(1);
            slot.asked <= SCANS
        });
        if too_soon || wanted.len() > MOST_WANTED {
            return Ok(None);
        }
        let mut keys = KeySet::default();
        for segment in self.sources.iter().map(|source| &source.segment) {
            let entries = self.index(segment, name, &hashes)?;
            let mut rows = Vec::new();
            for &hash in wanted {
                let first = entries.partition_point(|&entry| entry < u64::from(hash) << 32);
                let found =
                    entries[first..].iter().take_while(|&&entry| (entry >> 32) as u32 == hash);
                rows.extend(found.map(|&entry| entry as u32));
            }
            rows.sort_unstable();
            rows.dedup();
            keys.add(segment, Some(rows));
        }
        Ok(Some(keys))
    }

    fn index(
        &self,
        segment: &Arc<Segment>,
        name: u64,
        hashes: &(impl Fn(&Self, &Selection) -> Result<Vec<u32>> + Sync),
    ) -> Result<Arc<[u64]>> {
        if let Some(entries) = held(&segment.indexes.0).get(&name).and_then(|s| s.entries.clone()) {
            return Ok(entries);
        }
        let view = Self::of_segments(&self.table, std::slice::from_ref(segment));
        let parts = parallel::map(&Vec::from_iter(view.batches(segment.rows())), |rows| {
            let selection = Selection {
                keys: rows.clone().map(|row| segment.key(row)).collect::<Result<_>>()?,
                picks: rows.clone().map(|row| Pick::new(0, row)).collect(),
            };
            let entry = |(hash, row): (u32, usize)| u64::from(hash) << 32 | row as u64;
            Ok(Vec::from_iter(hashes(&view, &selection)?.into_iter().zip(rows.clone()).map(entry)))
        })?;
        let mut entries = parts.concat();
        entries.par_sort_unstable();
        let (entries, mut slots) = (Arc::<[u64]>::from(entries), held(&segment.indexes.0));
        if slots.values().filter(|slot| slot.entries.is_some()).count() >= MOST_INDEXES {
            slots.clear();
        }
        slots.entry(name).or_default().entries = Some(entries.clone());
        Ok(entries)
    }

    /// The keys of at least those rows whose values in `columns` have one of some digests.
    pub(crate) fn with_digests(
        &self,
        columns: &[&Column],
        digests: impl Iterator<Item = u128>,
    ) -> Result<Option<KeySet>> {
        let wanted: Vec<u32> = digests.map(|digest| digest as u32).collect();
        self.indexed(index_name("values", columns), &wanted, |view, rows| {
            let types = columns.iter().map(|column| column.ty);
            let typed: Vec<_> = view.arrays(rows, columns)?.into_iter().zip(types).collect();
            let digests = super::cells::digests(&typed, rows.picks.len())?;
            Ok(digests.into_iter().map(|digest| digest as u32).collect())
        })
    }

    /// Like [`map_all`](Self::map_all), but only on the rows with some keys if those are given.
    pub(crate) fn map_among<T: Send>(
        &self,
        keys: Option<KeySet>,
        work: impl Fn(Selection) -> Result<T> + Sync + Send,
    ) -> Result<Vec<T>> {
        let Some(keys) = keys else { return self.map_all(work) };
        parallel::map(&keys.ranges(Grain::Probe)?, |range| {
            work(self.lookup(keys.keys(range)?)?.present())
        })
    }
}
