//! The counter that all versions of a table draw their surrogate keys from.

use geostrata_model::{Error, Result, Table};

use crate::TableView;
use crate::key::Key;
use crate::limits::HIGHEST_CHOSEN;
use crate::store::Store;
use crate::store::segment::Segment;

/// The counter's last key. A database from before there was a limit can hold higher keys. They
/// stay valid, and the counter takes no notice of them.
const HIGHEST_DRAWN: i64 = HIGHEST_CHOSEN + HIGHEST_CHOSEN / 2;

/// The last of `count` keys that follow `last`.
pub(crate) fn keys_after(last: i64, count: usize) -> Result<i64> {
    let end = i64::try_from(count).ok().and_then(|count| last.checked_add(count));
    end.filter(|&end| end <= HIGHEST_DRAWN)
        .ok_or_else(|| Error::refused("the surrogate keys have run out"))
}

impl Segment {
    /// The highest of its surrogate keys that the counter has to stay above, or else 0.
    pub(crate) fn highest_counted(&self) -> Result<i64> {
        let mut highest = Key(&self.last_key).integer();
        if highest > HIGHEST_DRAWN {
            let rows = self.seek(0, Key(&Key::of_integer(HIGHEST_DRAWN + 1)))?;
            highest = if rows == 0 { 0 } else { self.key(rows - 1)?.integer() };
        }
        Ok(highest.max(0))
    }
}

/// The highest key of some segments that the counter has to stay above, or else 0.
pub(crate) fn highest_counted<'a>(segments: impl IntoIterator<Item = &'a Segment>) -> Result<i64> {
    segments.into_iter().try_fold(0, |highest, segment| Ok(segment.highest_counted()?.max(highest)))
}

impl Store {
    /// The highest key that any version of a table has used or reserved.
    pub(crate) fn surrogate_counter(&self, table: &Table) -> Result<i64> {
        let last = self.catalog.read(|tx| tx.last_surrogate(table))?;
        if last <= HIGHEST_DRAWN {
            return Ok(last);
        }
        // One row has pushed the counter to its end, so it goes back to the highest of the others.
        let stored = self.segments(|tx| {
            let mut listings = tx.all_segments()?;
            listings.retain(|listing| table.answers_to(listing.table));
            Ok(listings)
        })?;
        let highest = highest_counted(stored.iter().map(|(_, segment)| &**segment))?;
        self.catalog.write(|tx| {
            tx.lower_surrogate(table, HIGHEST_DRAWN, highest)?;
            tx.last_surrogate(table)
        })
    }
}

impl TableView {
    /// The highest surrogate key that any stored row has had.
    pub fn highest_key(&self) -> i64 {
        self.sources.iter().map(|source| Key(&source.segment.last_key).integer()).fold(0, i64::max)
    }

    /// The highest key, staged or stored, that the counter has to stay above.
    pub(crate) fn highest_counted(&self) -> Result<i64> {
        highest_counted(self.sources.iter().map(|source| &*source.segment))
    }

    /// Takes `count` keys from the counter, and returns the first. They are above the `chosen` keys
    /// of rows that have not been staged yet.
    pub(crate) fn reserve_keys(
        &self,
        store: &Store,
        chosen: impl IntoIterator<Item = i64>,
        count: usize,
    ) -> Result<i64> {
        // A key past the limit is about to be refused, and must not move the counter first.
        let chosen = chosen.into_iter().filter(|&key| key <= HIGHEST_CHOSEN);
        let highest = chosen.fold(self.highest_counted()?, i64::max);
        let above = store.surrogate_counter(&self.table)?.max(highest);
        if count == 0 {
            return Ok(above + 1);
        }
        store.catalog.write_lazily(|tx| {
            let last = tx.last_surrogate(&self.table)?.max(above);
            tx.raise_surrogate(&self.table, keys_after(last, count)?)?;
            Ok(last + 1)
        })
    }
}
