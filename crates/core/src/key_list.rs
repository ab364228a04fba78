//! The keys of some rows as text, by which a partial export says which rows it has.
//!
//! The text is [packed](crate::packed). Inside, the encoded keys follow each other in order, each
//! after its length as a little-endian `u32`.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;
use geostrata_model::{Error, Result};

use crate::key::{Key, Keys};
use crate::packed::{pack, unpack};
use crate::{Condition, Scan, TableView, parallel};

/// The most that a list holds: about 22 million integer keys.
const MOST_BYTES: usize = 256 << 20;

/// The condition that a row's key is in a list.
struct Listed {
    columns: Vec<String>,
    keys: Keys,
}

impl Condition for Listed {
    fn columns(&self) -> &[String] {
        &self.columns
    }

    fn test(&self, cells: &[ArrayRef], _rows: usize) -> Result<BooleanBuffer> {
        Ok(Keys::encode(cells)?.iter().map(|key| self.keys.contains(key)).collect())
    }
}

impl Scan {
    /// The keys of its rows, for [`TableView::among`]; none if there are too many to list.
    pub fn key_list(&self) -> Result<Option<String>> {
        let parts = parallel::map(&self.ranges, |range| Ok(self.select(range)?.keys))?;
        let bytes: usize = parts.iter().map(|keys| keys.bytes.len() + 4 * keys.len()).sum();
        Ok((bytes <= MOST_BYTES).then(|| pack_keys(parts.iter().flat_map(Keys::iter))))
    }
}

impl TableView {
    /// The same table with only the rows of a [list of keys](Scan::key_list).
    pub fn among(self, list: &str) -> Result<Self> {
        let keys = unpack_keys(list, MOST_BYTES).ok_or_else(|| {
            Error::invalid("the file's list of the rows that went out is damaged")
        })?;
        let columns = self.table.key_names();
        Ok(self.only(Arc::new(Listed { columns, keys })))
    }
}

pub(crate) fn pack_keys<'a>(keys: impl Iterator<Item = Key<'a>>) -> String {
    let mut bytes = Vec::new();
    for key in keys {
        bytes.extend((key.0.len() as u32).to_le_bytes());
        bytes.extend(key.0);
    }
    pack(&bytes)
}

/// Gives nothing if the list is damaged, or takes more than `limit` bytes.
pub(crate) fn unpack_keys(list: &str, limit: usize) -> Option<Keys> {
    let bytes = unpack(list, limit)?;
    let mut rest = &bytes[..];
    let mut keys = Keys::default();
    while let Some((length, after)) = rest.split_first_chunk() {
        let (key, after) = after.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        keys.push(Key(key));
        rest = after;
    }
    (rest.is_empty() && keys.iter().is_sorted()).then_some(keys)
}
