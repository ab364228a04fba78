//! The chunks of one column while its segment is being written.

use std::ops::Range;

use arrow::array::ArrayData;
use geostrata_model::{Error, Result, Type};

use super::encoding::{self, Encoder};

/// A column's chunks are held back until they make a stripe of this size, so that they lie together
/// in the file.
const STRIPE_BYTES: usize = 1 << 20;

/// An entry of the list of chunks.
struct Listed {
    offset: usize,
    length: u32,
    ordinals: [i64; 2],
}

pub(super) struct ColumnWriter {
    pub encoder: Encoder,
    stripe: Vec<u8>,
    chunks: Vec<Listed>,
    /// How many of the chunks are in the file. The offsets of the others are within the stripe.
    placed: usize,
    /// The size that its cells would have if they were plain.
    pub plain: usize,
    pub has_nulls: bool,
}

impl ColumnWriter {
    pub fn new(ty: Type, compresses_text: bool) -> Self {
        let encoder = Encoder::new(ty, compresses_text);
        Self {
            encoder,
            stripe: Vec::new(),
            chunks: Vec::new(),
            placed: 0,
            plain: 0,
            has_nulls: false,
        }
    }

    /// Adds the chunk of the next zone.
    pub fn push(&mut self, data: &ArrayData, rows: Range<usize>) -> Result<()> {
        let offset = self.stripe.len();
        let written = self.encoder.write(data, rows.clone(), &mut self.stripe);
        let length = u32::try_from(self.stripe.len() - offset);
        let length = length.map_err(|_| Error::invalid("a row is larger than 4 GB"))?;
        self.chunks.push(Listed { offset, length, ordinals: written.ordinals });
        self.has_nulls |= written.nulls > 0;
        self.plain += if length == 0 { 0 } else { encoding::size(data, rows) };
        Ok(())
    }

    pub fn has_full_stripe(&self) -> bool {
        self.stripe.len() >= STRIPE_BYTES
    }

    /// Appends the chunks that were held back to `out`, whose end is at `position` in the file.
    pub fn place_stripe(&mut self, position: usize, out: &mut Vec<u8>) {
        self.chunks[self.placed..].iter_mut().for_each(|chunk| chunk.offset += position);
        self.placed = self.chunks.len();
        out.append(&mut self.stripe);
    }

    /// Appends its part of the list of chunks, with the first `entry_bytes` of each entry.
    pub fn write_list(&self, entry_bytes: usize, out: &mut Vec<u8>) {
        for Listed { offset, length, ordinals } in &self.chunks {
            let end = out.len() + entry_bytes;
            out.extend((*offset as u64).to_le_bytes());
            out.extend(length.to_le_bytes());
            out.extend(ordinals.map(i64::to_le_bytes).as_flattened());
            out.truncate(end);
        }
    }
}
