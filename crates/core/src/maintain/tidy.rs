//! The merges that happen by themselves after a commit.

use std::collections::BTreeMap;

use geostrata_model::{Result, Table};

use super::MAINTENANCE_LOCK;
use super::rewrite::{Listed, Stock};
use crate::State;
use crate::snapshot::Run;
use crate::stage::overlap_depth;
use crate::store::Store;
use crate::store::catalog::Listing;
use crate::store::segment::{Index, Interval, Segment};

/// This many segments of about one size are merged into one.
const FAN_IN: usize = 8;
/// Larger segments are left to compress.
pub(super) const SMALL_BYTES: u64 = 16 << 20;
/// A smaller merge keeps superseded rows with the others, rather than make a tiny history segment.
const SPLIT_BYTES: u64 = 1 << 20;

/// Whether a segment is small enough to be merged after a commit. What that costs follows the size
/// of its rows when they are decoded, which may be many times that of its file.
pub(super) fn is_small(segment: &Segment) -> bool {
    (segment.bytes().len() as u64) < SMALL_BYTES
        && ((segment.rows() * segment.stored_row_bytes()) as u64) < SMALL_BYTES
}

/// The sizes of a tier lie within a factor of [`FAN_IN`], so each row is rewritten once a tier.
fn tier(listing: &Listing) -> Option<u32> {
    (listing.bytes < SMALL_BYTES).then(|| (listing.bytes / 512).max(1).ilog(FAN_IN as u64))
}

/// The ids of the smallest segments that there are enough of to merge.
fn crowded<'a>(listings: impl Iterator<Item = &'a Listing>) -> Option<Vec<i64>> {
    let mut tiers: BTreeMap<u32, Vec<i64>> = BTreeMap::new();
    listings
        .filter_map(|listing| Some((tier(listing)?, listing.id)))
        .for_each(|(tier, id)| tiers.entry(tier).or_default().push(id));
    tiers.into_values().find(|ids| ids.len() >= FAN_IN)
}

impl Store {
    /// Keeps the number of segments that a read of the present has to look at small.
    pub(crate) fn tidy(&self, state: &State, table: &Table, written: &Run) -> Result<()> {
        let (version, own) = (state.version, state.own());
        let wrote_large = written.iter().any(|segment| !is_small(segment));
        let live = |tx: &crate::store::catalog::Tx<'_>| {
            tx.segments(
                version,
                table.id,
                Interval { upto: Interval::ALL.upto, ..own },
                Interval::ALL.upto,
            )
        };
        let crowded_among = |listed: &[Listed]| {
            crowded(listed.iter().filter(|(_, segment)| is_small(segment)).map(|(it, _)| it))
        };
        // The catalog alone tells that there is nothing to do, after most commits.
        if !wrote_large
            && (crowded(self.catalog.read(live)?.iter()).is_none()
                || crowded_among(&self.segments(live)?).is_none())
        {
            return Ok(());
        }
        let Some(_lock) = self.try_lock(MAINTENANCE_LOCK)? else { return Ok(()) };
        let indexes = Index::all_of(table);
        loop {
            let listed = self.segments(live)?;
            let Some(ids) = crowded_among(&listed) else {
                let mut large = Vec::from_iter(listed.iter().map(|(_, segment)| segment.clone()));
                large.retain(|segment| !is_small(segment));
                if overlap_depth(&large) > FAN_IN {
                    let all = Stock::new(&listed).with_indexes(&indexes).layout.indexes;
                    self.fold(version, table.id, &all)?;
                }
                return Ok(());
            };
            let old: Vec<&Listed> =
                listed.iter().filter(|(listing, _)| ids.contains(&listing.id)).collect();
            let split = old.iter().map(|(listing, _)| listing.bytes).sum::<u64>() >= SPLIT_BYTES;
            let stock = Stock::new(old.iter().copied()).with_indexes(&indexes);
            let new = stock.merge_all(self, split.then_some(own.after))?;
            self.swap(&old, &new)?;
            if new.len() >= old.len() {
                return Ok(());
            }
        }
    }
}
