//! Folding changes into base storage.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use geostrata_model::{Result, StateId, TableId};
use jiff::Timestamp;

use super::history::RECENT;
use super::rewrite::{Listed, Stock};
use super::tidy::is_small;
use super::{Holder, MAINTENANCE_LOCK, Pruned};
use crate::stage::overlap_depth;
use crate::store::Store;
use crate::store::segment::{Index, Interval, Segment};
use crate::view::{Grain, KeyRange};
use crate::{Database, VersionId};

/// A large segment is rewritten once other rows in its range come to this share of its own.
const WORTHWHILE: usize = 8;

/// What a compress did.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct Compressed {
    /// How many segments were folded.
    pub segments_folded: usize,
    /// How many were written in their place.
    pub segments_written: usize,
    /// How many row states those held.
    pub rows_folded: u64,
    /// How many of them were superseded, and moved to history.
    pub rows_to_history: u64,
    /// The size of all segments before.
    pub bytes_before: u64,
    /// Their size after.
    pub bytes_after: u64,
    /// How many row states are in history in all.
    pub history_rows: u64,
    /// What holds on to older states, oldest first. None of it slows a read of the present.
    pub held: Vec<Held>,
    /// What was forgotten, if pruning was asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pruned: Option<Pruned>,
}

/// An older state that something still needs.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct Held {
    /// What needs it.
    #[serde(flatten)]
    pub holder: Holder,
    /// The state.
    pub state: StateId,
    /// That state's moment.
    #[schemars(with = "geostrata_model::Moment")]
    pub moment: Timestamp,
}

impl Database {
    /// Folds changes into base storage, after forgetting history before `prune_before` if given.
    /// No version can block it, and readers and writers carry on beside it.
    pub fn compress(&self, prune_before: Option<Timestamp>) -> Result<Compressed> {
        let store = &self.store;
        let _lock = store.lock(MAINTENANCE_LOCK)?;
        let listings = || store.catalog.read(|tx| tx.all_segments());
        let bytes = || store.catalog.read(|tx| tx.stored_bytes());
        let mut report = Compressed { bytes_before: bytes()?, ..Compressed::default() };
        self.release_expired_pins()?;
        report.pruned = prune_before.map(|moment| store.prune(moment)).transpose()?;
        let indexes = store.catalog.read(|tx| tx.wanted_indexes())?;
        for layer in listings()?.chunk_by(|a, b| (a.version, a.table) == (b.version, b.table)) {
            let indexes = indexes.get(&layer[0].table).map_or(&[][..], Vec::as_slice);
            let folded = store.fold(layer[0].version, layer[0].table, indexes)?;
            if layer.len() > RECENT {
                store.merge_history(layer[0].version, layer[0].table)?;
            }
            report.segments_folded += folded.segments_folded;
            report.segments_written += folded.segments_written;
            report.rows_folded += folded.rows_folded;
            report.rows_to_history += folded.rows_to_history;
        }
        store.sweep()?;
        let after = listings()?;
        report.bytes_after = bytes()?;
        report.history_rows = after
            .iter()
            .filter(|listing| listing.until.is_some())
            .map(|listing| listing.rows)
            .sum();
        report.held = store.catalog.read(|tx| tx.held())?;
        Ok(report)
    }
}

impl Store {
    /// Compresses one table of one version, and gives its segments exactly these indexes. The
    /// caller holds the maintenance lock.
    pub(super) fn fold(
        &self,
        version: VersionId,
        table: TableId,
        indexes: &[Index],
    ) -> Result<Compressed> {
        let (floor, listed) =
            (self.floor(version)?, self.layer(version, table, Interval::ALL.upto)?);
        let stays = staying(&listed, floor, indexes)?;
        let old: Vec<&Listed> = listed
            .iter()
            .filter(|(listing, _)| !stays.values().any(|s| s.id == listing.id))
            .collect();
        let segments: Vec<_> = old.iter().map(|(_, segment)| segment.clone()).collect();
        let unclean = segments.iter().any(|segment| is_unclean(segment, floor, indexes));
        let scattered =
            old.iter().filter(|(_, segment)| is_small(segment)).count() > stays.len() + 2;
        if !unclean && !scattered && overlap_depth(&segments) <= 1 {
            return Ok(Compressed::default());
        }
        // Rows that fall among those that stay are kept apart, so that the rest overlap nothing.
        let mut stock = Stock::new(old.iter().copied());
        stock.layout.indexes = indexes.to_vec();
        let keys = stock.view.all_keys();
        let mut groups: BTreeMap<Option<usize>, Vec<KeyRange>> = BTreeMap::new();
        for (gap, range) in cut(keys.ranges(Grain::Scan)?, &stays) {
            groups.entry(gap).or_default().push(range);
        }
        let mut new = Vec::new();
        for ranges in groups.values() {
            let bytes = keys.bytes_in(ranges)?;
            new.extend(stock.merge(self, ranges, bytes, Some(floor))?);
        }
        self.swap(&old, &new)?;
        Ok(Compressed {
            segments_folded: old.len(),
            segments_written: new.len(),
            rows_folded: old.iter().map(|(listing, _)| listing.rows).sum(),
            rows_to_history: new
                .iter()
                .filter(|(_, until)| until.is_some())
                .map(|(segment, _)| segment.rows() as u64)
                .sum(),
            ..Compressed::default()
        })
    }
}

/// Whether a segment has to be written again: it has rows that its own other rows or a post have
/// superseded, it could be much smaller, or it has other indexes than these.
fn is_unclean(segment: &Segment, floor: StateId, indexes: &[Index]) -> bool {
    segment.repeats_keys()
        || segment.span.first <= floor
        || segment.is_shrinkable()
        || indexes.iter().any(|index| segment.lacks(index))
        || segment.indexes().any(|index| !indexes.contains(index))
}

/// The large segments, by first key, that have too little change in their range to be rewritten.
fn staying<'a>(
    listed: &'a [Listed],
    floor: StateId,
    indexes: &[Index],
) -> Result<BTreeMap<&'a [u8], &'a Segment>> {
    let mut large: Vec<&Listed> =
        listed.iter().filter(|(_, it)| !is_small(it) && !is_unclean(it, floor, indexes)).collect();
    large.sort_by_key(|(listing, _)| Reverse(listing.rows));
    let mut stays: BTreeMap<&[u8], &Segment> = BTreeMap::new();
    for (_, segment) in large {
        let (range, mut others) = (range_of(segment), 0);
        for (_, other) in
            listed.iter().filter(|(_, other)| other.id != segment.id && other.overlaps(segment))
        {
            others += range.rows_of(other)?.len();
        }
        if others * WORTHWHILE < segment.rows()
            && !stays.values().any(|other| other.overlaps(segment))
        {
            stays.insert(&segment.first_key, segment);
        }
    }
    Ok(stays)
}

fn range_of(segment: &Segment) -> KeyRange {
    KeyRange { start: segment.first_key.clone(), end: Some([&segment.last_key[..], &[0]].concat()) }
}

/// Cuts ranges at the edges of the segments that stay. Each piece comes with the number of the
/// gap between them that it lies in, or none if it lies within one of them.
fn cut(ranges: Vec<KeyRange>, stays: &BTreeMap<&[u8], &Segment>) -> Vec<(Option<usize>, KeyRange)> {
    let edges: Vec<Vec<u8>> = stays
        .values()
        .map(|segment| range_of(segment))
        .flat_map(|range| [Some(range.start), range.end])
        .flatten()
        .collect();
    let mut starts: Vec<Vec<u8>> =
        ranges.into_iter().map(|range| range.start).chain(edges.iter().cloned()).collect();
    starts.sort_unstable();
    starts.dedup();
    let piece = |(index, start): (usize, &Vec<u8>)| {
        let passed = edges.partition_point(|edge| edge <= start);
        (
            (passed % 2 == 0).then_some(passed),
            KeyRange { start: start.clone(), end: starts.get(index + 1).cloned() },
        )
    };
    starts.iter().enumerate().map(piece).collect()
}
