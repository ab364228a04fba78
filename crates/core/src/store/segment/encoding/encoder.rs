//! Choosing an encoding for each chunk of a column.

use std::ops::Range;

use arrow::array::ArrayData;
use arrow::datatypes::DataType;
use fsst::Compressor;
use geostrata_model::Type;

use super::span::{EVERYTHING, text_ordinals};
use super::{Encoding, HAS_NULLS, dictionary, numbers, plain, shapes, size, symbols, width};

/// A chunk of fewer bytes is stored plain, since an encoding's header would outweigh what it saves.
const LEAST_BYTES: usize = 128;
/// Training a symbol table takes milliseconds, so it waits until a column has this much text.
const TRAINING_BYTES: usize = 32 << 10;

/// What a segment notes of a chunk.
#[derive(Clone, Copy)]
pub(in crate::store::segment) struct Written {
    pub nulls: usize,
    /// The least and the greatest value, as ordinals.
    pub ordinals: [i64; 2],
}

/// Writes the chunks of one column of one segment.
pub(in crate::store::segment) struct Encoder {
    ty: Type,
    /// Whether to use FSST, which takes as long as all the other encodings together.
    compresses_text: bool,
    text_bytes: usize,
    compressor: Option<Compressor>,
    room: Vec<u8>,
}

impl Encoder {
    pub fn new(ty: Type, compresses_text: bool) -> Self {
        Self { ty, compresses_text, text_bytes: 0, compressor: None, room: Vec::new() }
    }

    /// Whether it has left enough text plain to be worth compressing later.
    pub fn has_left_text(&self) -> bool {
        !self.compresses_text && self.text_bytes >= 4 * TRAINING_BYTES
    }

    /// The symbol table that its chunks need, if any.
    pub fn symbol_table(&self) -> Option<Vec<u8>> {
        self.compressor.as_ref().map(symbols::table_of)
    }

    /// Appends the chunk for `rows`. If all are null, it takes no bytes.
    pub fn write(&mut self, data: &ArrayData, rows: Range<usize>, out: &mut Vec<u8>) -> Written {
        let nulls = data.nulls().map(|nulls| nulls.slice(rows.start, rows.len()));
        let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
        let null_count = nulls.as_ref().map_or(0, |nulls| nulls.null_count());
        let mut written = Written { nulls: null_count, ordinals: EVERYTHING };
        if null_count == rows.len() {
            return written;
        }
        let flags = out.len();
        out.push(if nulls.is_some() { HAS_NULLS } else { 0 });
        if let Some(nulls) = nulls {
            out.extend_from_slice(&nulls.inner().sliced()[..rows.len().div_ceil(8)]);
        }
        let encoding = match width(data.data_type()) {
            _ if size(data, rows.clone()) < LEAST_BYTES => None,
            Some(width) => numbers::integers(data, rows.clone()).and_then(|numbers| {
                written.ordinals = numbers::ordinals(data.data_type(), &numbers);
                if *data.data_type() == DataType::Float64 {
                    return numbers::write_floats(&numbers, out).then_some(Encoding::Floats);
                }
                numbers::write_integers(&numbers, width, out).then_some(Encoding::Integers)
            }),
            None => self.write_strings(strings_of(data, rows.clone()), &mut written, out),
        };
        let encoding = encoding.unwrap_or_else(|| plain::write(data, rows, out));
        out[flags] |= (encoding as u8) << 1;
        written
    }

    fn write_strings(
        &mut self,
        values: Vec<&[u8]>,
        written: &mut Written,
        out: &mut Vec<u8>,
    ) -> Option<Encoding> {
        if self.ty == Type::Geometry {
            return shapes::write(&values, &mut self.room, out).then_some(Encoding::Shapes);
        }
        // An empty value is left out of the span if it only stands for nulls.
        let has_empty = values.iter().filter(|value| value.is_empty()).count() > written.nulls;
        let counts = |value: &&[u8]| has_empty || !value.is_empty();
        if let Some((entries, codes)) = dictionary::build(&values) {
            written.ordinals = text_ordinals(entries.iter().copied().filter(counts));
            dictionary::write(&entries, &codes, out);
            return Some(Encoding::Dictionary);
        }
        written.ordinals = text_ordinals(values.iter().copied().filter(counts));
        if self.ty != Type::Binary {
            self.text_bytes += values.iter().map(|value| value.len()).sum::<usize>();
        }
        if !self.compresses_text || self.text_bytes < TRAINING_BYTES {
            return None;
        }
        let compressor = self.compressor.get_or_insert_with(|| Compressor::train(&values));
        symbols::write(compressor, &values, out).then_some(Encoding::Symbols)
    }
}

/// The bytes of each row of a text or binary array; none for a null.
pub(super) fn strings_of(data: &ArrayData, rows: Range<usize>) -> Vec<&[u8]> {
    let offsets = &data.buffer::<i32>(0)[rows.start..=rows.end];
    let bytes = data.buffers()[1].as_slice();
    let mut values =
        Vec::from_iter(offsets.windows(2).map(|two| &bytes[two[0] as usize..two[1] as usize]));
    if let Some(nulls) = data.nulls() {
        (!&nulls.inner().slice(rows.start, rows.len()))
            .set_indices()
            .for_each(|row| values[row] = &[]);
    }
    values
}
