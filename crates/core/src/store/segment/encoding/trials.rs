//! What the fuzzer and the tests do with a chunk. Each function panics if it finds a fault.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::Scalar;
use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, StringArray, UInt32Array, make_array};
use arrow::compute::kernels::cmp;
use arrow::compute::{cast, take};
use geostrata_model::{Result, Type};

use super::chunk::PADDING;
use super::{Builder, Cells, Chunk, Encoder, Sieve, TABLE_BYTES, ValueSpan, set_bits};
use crate::store::segment::Bytes;
use crate::store::segment::pages::{PAGE, Pages};
use crate::view::cells::canonical;

pub(super) const TYPES: [Type; 10] = {
    use Type::*;
    [Boolean, Int16, Int32, Int64, Float32, Float64, Decimal(38, 2), Text, Binary, Geometry]
};

/// A chunk under right checksums. Its first bytes also serve as its symbol table, unless it has one.
pub(super) struct Stored {
    pages: Pages,
    chunk: Range<usize>,
    ty: Type,
    rows: usize,
}

impl Stored {
    pub fn new(ty: Type, rows: usize, table: Option<Vec<u8>>, chunk: &[u8]) -> Self {
        let filler = || chunk.iter().copied().cycle().take(TABLE_BYTES).collect();
        let mut bytes = table.unwrap_or_else(filler);
        let start = bytes.len();
        bytes.extend(chunk);
        let body = bytes.len();
        bytes.extend(Vec::from_iter(
            bytes.chunks(PAGE).flat_map(|it| crc32fast::hash(it).to_le_bytes()),
        ));
        bytes.extend([0xa5; PADDING]);
        let pages = Pages::new(Bytes::Inline(bytes), body, "trial".into()).expect("it is whole");
        Self { pages, chunk: start..body, ty, rows }
    }

    fn cells(&self, wanted: usize) -> Result<Cells<'_>> {
        let chunk = Chunk::stored(&self.pages, self.chunk.clone(), wanted)?;
        Cells::parse(chunk, self.rows, (&self.pages, Some(0)))
    }

    pub fn read(&self, stretches: &[Range<usize>]) -> Result<ArrayRef> {
        let count = stretches.iter().map(ExactSizeIterator::len).sum();
        let mut builder = Builder::new(self.ty, count, 0);
        builder.push(&self.cells(count)?, stretches, count)?;
        builder.finish()
    }

    /// Reads through a dictionary array.
    pub fn read_coded(&self, stretches: &[Range<usize>]) -> Result<ArrayRef> {
        let count = stretches.iter().map(ExactSizeIterator::len).sum();
        let mut builder = Builder::of_dictionary(self.ty, count);
        builder.push(&self.cells(count)?, stretches, count)?;
        let coded = builder.finish()?;
        Ok(take(coded.as_any_dictionary().values(), coded.as_any_dictionary().keys(), None)?)
    }

    /// The rows that are left by sifting for a span, and whether those are exactly the rows in it.
    pub fn sift(&self, span: &ValueSpan) -> Result<(Vec<usize>, bool)> {
        let mut keep = vec![u8::MAX; self.rows.div_ceil(8)];
        let is_exact = Sieve::new(span).sift(&self.cells(self.rows)?, &mut keep)?;
        Ok((set_bits(&keep, self.rows).collect(), is_exact))
    }
}

/// All the rows, the last alone, and every third of them backwards.
fn readings(rows: usize) -> [Vec<Range<usize>>; 3] {
    let only = |rows| Vec::from_iter([rows]);
    [only(0..rows), only(rows - 1..rows), (0..rows).rev().step_by(3).map(|it| it..it + 1).collect()]
}

/// Takes a byte for the type, two for the number of rows, and the rest as a chunk. Decoding it may
/// fail, but must not panic or take memory without bound.
pub fn decode(input: &[u8]) {
    let [ty, low, high, chunk @ ..] = input else { return };
    let ty = TYPES[usize::from(*ty) % TYPES.len()];
    let rows = usize::from(u16::from_le_bytes([*low, *high])) % 1024 + 1;
    let stored = Stored::new(ty, rows, None, chunk);
    for stretches in readings(rows) {
        for cells in [stored.read(&stretches), stored.read_coded(&stretches)].into_iter().flatten()
        {
            assert_eq!(cells.len(), stretches.iter().map(ExactSizeIterator::len).sum::<usize>());
        }
    }
    let one: ArrayRef = Arc::new(StringArray::from(vec!["1"]));
    let span = cast(&one, &ty.arrow()).ok().and_then(|one| ValueSpan::of(&one));
    span.inspect(|span| drop(stored.sift(span)));
}

/// Takes a byte for the type, and cuts the rest into cells. See [`assert_comes_back`].
pub fn round_trip(input: &[u8]) {
    let [ty, bytes @ ..] = input else { return };
    let ty = TYPES[1 + usize::from(*ty) % (TYPES.len() - 1)];
    let cells: ArrayRef = match ty.arrow().primitive_width() {
        Some(width) => {
            let data = arrow::array::ArrayData::builder(ty.arrow()).len(bytes.len() / width);
            let data = data.add_buffer(bytes.into()).align_buffers(true).build();
            make_array(data.expect("any bytes are numbers"))
        }
        None if ty == Type::Text => {
            Arc::new(StringArray::from(Vec::from_iter(String::from_utf8_lossy(bytes).split(','))))
        }
        None => {
            let parts = Vec::from_iter(bytes.split(|&byte| byte == 0xfe));
            Arc::new(BinaryArray::from_iter_values(parts))
        }
    };
    if !cells.is_empty() {
        assert_comes_back(&mut Encoder::new(ty, true), ty, &cells.slice(0, cells.len().min(1024)));
    }
}

/// Requires that each way of reading some encoded cells gives every bit back, and that sifting
/// agrees with Arrow's comparisons. Returns the chunk.
pub(super) fn assert_comes_back(encoder: &mut Encoder, ty: Type, cells: &ArrayRef) -> Vec<u8> {
    let (mut chunk, rows) = (Vec::new(), cells.len());
    let written = encoder.write(&cells.to_data(), 0..rows, &mut chunk);
    if written.nulls == rows {
        return chunk;
    }
    let stored = Stored::new(ty, rows, encoder.symbol_table(), &chunk);
    for stretches in readings(rows) {
        let places = stretches.iter().cloned().flatten().map(|row| row as u32);
        let expected = take(cells, &UInt32Array::from_iter_values(places), None);
        // Arrow compares the bits of floats.
        let expected = expected.expect("the rows exist").to_data();
        for read in [stored.read(&stretches), stored.read_coded(&stretches)] {
            assert_eq!(read.expect("it has been written").to_data(), expected);
        }
    }
    // Floats compare as in SQL, with one zero and one NaN.
    let comparable = canonical(cells, ty);
    for row in (0..rows).step_by(rows.div_ceil(4)).filter(|_| ty != Type::Geometry) {
        let Some(span) = ValueSpan::of(&cells.slice(row, 1)) else { continue };
        assert!(span.meets(written.ordinals));
        let value = Scalar::new(comparable.slice(row, 1));
        for (span, expected) in [
            (span.above(), cmp::gt(&comparable, &value)),
            (span.below(), cmp::lt(&comparable, &value)),
            (Some(span.clone().and_above()), cmp::gt_eq(&comparable, &value)),
            (Some(span.clone().and_below()), cmp::lt_eq(&comparable, &value)),
            (Some(span), cmp::eq(&comparable, &value)),
        ] {
            let (Some(span), Ok(expected)) = (span, expected) else { continue };
            let expected =
                Vec::from_iter((0..rows).filter(|&at| expected.is_valid(at) && expected.value(at)));
            let (left, is_exact) = stored.sift(&span).expect("it has been written");
            assert!(expected.iter().all(|row| left.binary_search(row).is_ok()));
            assert!(!is_exact || left == expected);
        }
    }
    chunk
}
