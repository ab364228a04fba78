//! The limits on keys. [`Snapshot::stage`] holds every write to them.

use std::sync::Arc;

use geostrata_model::convert::quote;
use geostrata_model::{Error, KeyKind, Result, Table, Type};

use crate::key::{self, Key, Keys};
use crate::store::segment::Segment;
use crate::{Snapshot, parallel};

/// The most bytes in an encoded key.
const LONGEST_KEY: usize = 8 << 10;

/// The highest surrogate key that a writer may choose. The counter moves past every chosen key, so
/// the keys above this one are kept for it to give out.
pub(crate) const HIGHEST_CHOSEN: i64 = 1 << 62;

impl Snapshot {
    /// Fails if a row that is about to be staged has a new key that is past a limit.
    pub(crate) fn check_keys(&self, table: &Arc<Table>, run: &[Arc<Segment>]) -> Result<()> {
        let is_surrogate = table.key_kind == KeyKind::Surrogate;
        let suspects = parallel::map(run, |segment| {
            if is_surrogate { high_keys(segment) } else { long_keys(table, segment) }
        })?;
        let suspects = Keys::sorted(suspects.iter().flat_map(Keys::iter));
        if suspects.is_empty() {
            return Ok(());
        }
        let drawn = if is_surrogate { self.store.surrogate_counter(table)? } else { 0 };
        // A row that is stored already can be edited, whatever its key.
        for (key, stored) in suspects.iter().zip(self.view(table)?.find(&suspects)?) {
            if stored.is_some() || is_surrogate && key.integer() <= drawn {
                continue;
            }
            let error = if is_surrogate { too_high(table, key) } else { too_long(table, key) };
            return Err(error.in_table(&table.name));
        }
        Ok(())
    }
}

fn long_keys(table: &Table, segment: &Segment) -> Result<Keys> {
    let can_be_long =
        key::key_types(table).iter().any(|ty| matches!(ty, Type::Text | Type::Uuid | Type::Binary));
    let mut found = Keys::default();
    for row in 0..if can_be_long { segment.rows() } else { 0 } {
        let key = segment.key(row)?;
        if key.0.len() > LONGEST_KEY && !segment.is_tombstone(row)? {
            found.push(key);
        }
    }
    Ok(found)
}

fn high_keys(segment: &Segment) -> Result<Keys> {
    let mut found = Keys::default();
    for row in segment.seek(0, Key(&Key::of_integer(HIGHEST_CHOSEN + 1)))?..segment.rows() {
        if !segment.is_tombstone(row)? {
            found.push(segment.key(row)?);
        }
    }
    Ok(found)
}

fn too_long(table: &Table, key: Key<'_>) -> Error {
    let start = quote(&key::show(table, key));
    Error::invalid(format!("a key is longer than {LONGEST_KEY} bytes: {start}"))
        .with_hint("choose another key")
}

fn too_high(table: &Table, key: Key<'_>) -> Error {
    Error::invalid(format!("a surrogate key can be at most {HIGHEST_CHOSEN}"))
        .at_key(key::show(table, key))
        .with_hint("leave it out to get the next one, or use a table with a natural key")
}
