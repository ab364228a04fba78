//! Merging the small history segments that each compress leaves, so that years of them stay few.

use geostrata_model::{Result, StateId, TableId};

use super::rewrite::{Listed, Stock};
use super::tidy::{SMALL_BYTES, is_small};
use crate::VersionId;
use crate::store::Store;
use crate::store::catalog::Listing;
use crate::store::segment::Interval;

/// The newest are left alone, so that a read of the recent past opens only recent history.
pub(super) const RECENT: usize = 4;
/// Fewer than this are not worth merging.
const LEAST: usize = 4;

/// The ids of the history segments to merge. They ended one after another, and the oldest has no
/// more rows than the others together, so a row is rewritten only as its segment doubles.
fn due(mut listings: Vec<Listing>) -> Vec<i64> {
    listings.sort_by_key(|listing| std::cmp::Reverse(listing.until));
    let older = listings.get(RECENT..).unwrap_or_default();
    let (mut newer_rows, mut count) = (0, 0);
    for (index, listing) in older.iter().enumerate() {
        if listing.rows <= newer_rows && index + 1 >= LEAST {
            count = index + 1;
        }
        newer_rows += listing.rows;
    }
    older[..count].iter().map(|listing| listing.id).collect()
}

impl Store {
    /// Merges the older history of one table of one version, if there is enough of it. The caller
    /// holds the maintenance lock.
    pub(super) fn merge_history(&self, version: VersionId, table: TableId) -> Result<()> {
        let mut listed = self.segments(|tx| {
            let mut listings = tx.segments(version, table, Interval::ALL, StateId::EMPTY)?;
            listings.retain(|listing| listing.until.is_some() && listing.bytes < SMALL_BYTES);
            Ok(listings)
        })?;
        listed.retain(|(_, segment)| is_small(segment));
        let ids = due(listed.iter().map(|(listing, _)| listing.clone()).collect());
        listed.retain(|(listing, _)| ids.contains(&listing.id));
        let old: Vec<&Listed> = listed.iter().collect();
        let Some(until) = old.iter().filter_map(|(listing, _)| listing.until).max() else {
            return Ok(());
        };
        self.swap(&old, &Stock::new(&listed).rewrite(self, &[], Some(until))?)
    }
}
