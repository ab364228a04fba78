//! The merges that happen by themselves after a commit.

use std::collections::BTreeMap;

use geostrata_model::{Result, TableId};

use super::MAINTENANCE_LOCK;
use super::rewrite::{Listed, Stock};
use crate::State;
use crate::snapshot::Run;
use crate::stage::overlap_depth;
use crate::store::Store;
use crate::store::catalog::Listing;
use crate::store::segment::Interval;

/// This many segments of about one size are merged into one.
const FAN_IN: usize = 8;
/// Larger segments are left to compress.
pub(super) const SMALL_BYTES: u64 = 16 << 20;
/// A smaller merge keeps superseded rows with the others, rather than make a tiny history segment.
const SPLIT_BYTES: u64 = 1 << 20;

/// The sizes of a tier lie within a factor of [`FAN_IN`], so each row is rewritten once a tier.
fn tier(listing: &Listing) -> Option<u32> {
    (listing.bytes < SMALL_BYTES).then(|| (listing.bytes / 512).max(1).ilog(FAN_IN as u64))
}

/// The ids of the smallest segments that there are enough of to merge.
fn crowded(listings: &[Listing]) -> Option<Vec<i64>> {
    let mut tiers: BTreeMap<u32, Vec<i64>> = BTreeMap::new();
    listings
        .iter()
        .filter_map(|listing| Some((tier(listing)?, listing.id)))
        .for_each(|(tier, id)| tiers.entry(tier).or_default().push(id));
    tiers.into_values().find(|ids| ids.len() >= FAN_IN)
}

impl Store {
    /// Keeps the number of segments that a read of the present has to look at small.
    pub(crate) fn tidy(&self, state: &State, table: TableId, written: &Run) -> Result<()> {
        let (version, own) = (state.version, state.own());
        let wrote_large = written.iter().any(|segment| segment.bytes().len() as u64 >= SMALL_BYTES);
        let live = |tx: &crate::store::catalog::Tx<'_>| {
            tx.segments(
                version,
                table,
                Interval { upto: Interval::ALL.upto, ..own },
                Interval::ALL.upto,
            )
        };
        if !wrote_large && crowded(&self.catalog.read(live)?).is_none() {
            return Ok(());
        }
        let Some(_lock) = self.try_lock(MAINTENANCE_LOCK)? else { return Ok(()) };
        loop {
            let listed = self.segments(live)?;
            let Some(ids) =
                crowded(&listed.iter().map(|(listing, _)| listing.clone()).collect::<Vec<_>>())
            else {
                let large: Vec<_> = listed
                    .into_iter()
                    .filter(|(listing, _)| tier(listing).is_none())
                    .map(|(_, s)| s)
                    .collect();
                return if overlap_depth(&large) > FAN_IN {
                    self.fold(version, table).map(drop)
                } else {
                    Ok(())
                };
            };
            let old: Vec<&Listed> =
                listed.iter().filter(|(listing, _)| ids.contains(&listing.id)).collect();
            let split = old.iter().map(|(listing, _)| listing.bytes).sum::<u64>() >= SPLIT_BYTES;
            let new =
                Stock::new(old.iter().copied()).merge_all(self, split.then_some(own.after))?;
            self.swap(&old, &new)?;
            if new.len() >= old.len() {
                return Ok(());
            }
        }
    }
}
