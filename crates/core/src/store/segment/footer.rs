//! The end of a segment, which says where everything else is.

use std::collections::{BTreeMap, BTreeSet};

use geostrata_model::{ColumnId, Type};
use serde::{Deserialize, Serialize};

use super::encoding::TABLE_BYTES;
use super::index::StoredIndex;
use super::large;

const MAGIC_1: &[u8; 4] = b"GSG1";
pub(super) const MAGIC: &[u8; 4] = b"GSG2";
/// Neither a Zstandard frame nor a chunk unpacks to more than this many times its size.
const MOST_RATIO: usize = 1 << 15;

/// The footer. Offsets count from the start of the file.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Footer {
    /// The length of the pages.
    pub body: usize,
    /// A checksum of the page checksums, which makes the footer's own stand for the whole file.
    pub content: u32,
    pub rows: usize,
    pub layout: Vec<(ColumnId, Type)>,
    /// The places in the layout of the columns that have a null.
    pub with_nulls: BTreeSet<usize>,
    /// The size that the cells would have if they were plain.
    pub plain: usize,
    /// The same for each column. Small segments leave it out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sizes: Vec<usize>,
    /// In format 1, whether each chunk is a Zstandard frame.
    #[serde(skip_serializing)]
    pub compressed: bool,
    /// Whether it has much text that the writer did not take the time to compress.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub shrinkable: bool,
    /// The number of zones.
    #[serde(alias = "blocks")]
    pub zones: usize,
    pub directory: usize,
    /// The list of chunks. Format 1 has none.
    pub chunks: Option<usize>,
    /// The symbol tables, by the places of their columns.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub symbols: BTreeMap<usize, usize>,
    pub keys: usize,
    /// The length of every key, unless `key_ends` gives each its own.
    pub key_width: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_ends: Option<usize>,
    /// Whether some key has several rows.
    pub repeats: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tombstones: Option<usize>,
    /// Each row's state, then the rows ordered by state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub states: Option<usize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub indexes: Vec<StoredIndex>,
    pub tree: usize,
    pub leaves: usize,
    /// The section that lists the cells whose values are stored apart, and how many there are.
    #[serde(skip_serializing_if = "is_zero")]
    pub large: usize,
    #[serde(skip_serializing_if = "is_zero")]
    pub large_cells: usize,
    /// What those values add to the size that a row is taken to have.
    #[serde(skip_serializing_if = "is_zero")]
    pub large_weight: usize,
}

fn is_zero(number: &usize) -> bool {
    *number == 0
}

impl Footer {
    /// The length that the end of a file gives for its footer.
    pub fn length(tail: &[u8]) -> Option<usize> {
        let rest = tail.strip_suffix(MAGIC).or_else(|| tail.strip_suffix(MAGIC_1))?;
        Some(u32::from_le_bytes(*rest.last_chunk()?) as usize)
    }

    /// Reads the part of a file from `start` on, if its footer and page checksums are right.
    pub fn read(tail: &[u8], start: usize, checksum: u32) -> Option<Self> {
        let end = tail.len().checked_sub(MAGIC.len() + 4)?;
        let (rest, json) = tail[..end].split_at(end.checked_sub(Self::length(tail)?)?);
        let footer: Self =
            serde_json::from_slice(Some(json).filter(|json| crc32fast::hash(json) == checksum)?)
                .ok()?;
        let checksums = rest.get(footer.body.checked_sub(start)?..)?;
        (footer.fits() && crc32fast::hash(checksums) == footer.content).then_some(footer)
    }

    /// The bytes of an entry of the directory. Format 1 has an offset after the zone's first row.
    pub fn zone_bytes(&self) -> usize {
        if self.chunks.is_some() { 4 } else { 12 }
    }

    /// The bytes of an entry of the list of chunks. A lone zone has no least and greatest value.
    pub fn chunk_bytes(&self) -> usize {
        if self.zones > 1 { 28 } else { 12 }
    }

    /// Whether each section lies within the body, so that no count or offset can overflow.
    fn fits(&self) -> bool {
        let holds = |start: usize, count: usize, width: usize| {
            start.saturating_add(count.saturating_mul(width)) <= self.body
        };
        let chunks = self.zones.saturating_mul(self.layout.len());
        (1..=self.body).contains(&self.rows)
            && (1..=self.rows).contains(&self.zones)
            && self.plain <= self.body.saturating_mul(MOST_RATIO)
            && holds(self.directory, self.zones, self.zone_bytes())
            && self.chunks.is_none_or(|list| holds(list, chunks, self.chunk_bytes()))
            && self.symbols.values().all(|&table| holds(table, 1, TABLE_BYTES))
            && match self.key_ends {
                Some(ends) => self.keys <= ends && holds(ends, self.rows, 4),
                None => holds(self.keys, self.rows, self.key_width),
            }
            && self.tombstones.is_none_or(|bits| holds(bits, self.rows.div_ceil(8), 1))
            && self.states.is_none_or(|states| holds(states, self.rows, 12))
            && self.indexes.iter().all(|it| it.index.is_sound() && holds(it.at, it.entries, 8))
            && holds(self.tree, self.leaves, 20)
            && holds(self.large, self.large_cells, large::ENTRY_BYTES)
            && u32::try_from(self.large_weight).is_ok()
    }
}
