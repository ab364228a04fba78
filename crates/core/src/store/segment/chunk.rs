//! One column of one block: a byte of flags, a validity bitmap, end offsets, and the values.

use std::ops::Range;

use arrow::array::{Array, ArrayData, ArrayRef, BooleanArray, BooleanBufferBuilder, make_array};
use arrow::buffer::{BooleanBuffer, MutableBuffer, NullBuffer};
use arrow::util::bit_util::get_bit;
use geostrata_model::{Error, ErrorKind, Result, Type};

use super::pages::Pages;

const HAS_NULLS: u8 = 1;
const WIDE_OFFSETS: u8 = 2;

/// The bytes that one stored value takes; none for text and binary.
fn width(ty: &arrow::datatypes::DataType) -> Option<usize> {
    if *ty == arrow::datatypes::DataType::Boolean { Some(1) } else { ty.primitive_width() }
}

/// The bytes that the values of `rows` take.
pub(super) fn size(data: &ArrayData, rows: Range<usize>) -> usize {
    match width(data.data_type()) {
        Some(width) => width * rows.len(),
        None => {
            (data.buffer::<i32>(0)[rows.end] - data.buffer::<i32>(0)[rows.start]) as usize
                + rows.len() * 2
        }
    }
}

/// Appends the chunk for `rows`, and returns how many are null. If all are, it takes no bytes.
pub(super) fn write(data: &ArrayData, rows: Range<usize>, out: &mut Vec<u8>) -> usize {
    let nulls = data
        .nulls()
        .map(|nulls| nulls.slice(rows.start, rows.len()))
        .filter(|n| n.null_count() > 0);
    let null_count = nulls.as_ref().map_or(0, NullBuffer::null_count);
    if null_count == rows.len() {
        return null_count;
    }
    let flags = out.len();
    out.push(if nulls.is_some() { HAS_NULLS } else { 0 });
    if let Some(nulls) = nulls {
        out.extend_from_slice(&nulls.inner().sliced()[..rows.len().div_ceil(8)]);
    }
    let (start, end) = (data.offset() + rows.start, data.offset() + rows.end);
    match width(data.data_type()) {
        Some(1) => {
            let bits = BooleanBuffer::new(data.buffers()[0].clone(), start, rows.len());
            out.extend(bits.iter().map(u8::from));
        }
        Some(width) => out.extend_from_slice(&data.buffers()[0][start * width..end * width]),
        None => {
            let offsets = data.buffer::<i32>(0);
            let (first, last) = (offsets[rows.start], offsets[rows.end]);
            let ends = offsets[rows.start + 1..=rows.end].iter().map(|end| end - first);
            if last - first > i32::from(u16::MAX) {
                out[flags] |= WIDE_OFFSETS;
                out.extend(ends.flat_map(i32::to_le_bytes));
            } else {
                out.extend(ends.flat_map(|end| (end as u16).to_le_bytes()));
            }
            out.extend_from_slice(&data.buffers()[1][first as usize..last as usize]);
        }
    }
    null_count
}

/// Where the offsets, or else the values, of a chunk of `total` rows start.
fn start(flags: u8, total: usize) -> usize {
    if flags & HAS_NULLS == 0 { 1 } else { 1 + total.div_ceil(8) }
}

#[inline]
fn offset<const N: usize>(end: &[u8; N]) -> usize {
    let mut bytes = [0; 4];
    bytes[..N].copy_from_slice(end);
    u32::from_le_bytes(bytes) as usize
}

/// Where some rows' values lie among all of a chunk's.
#[inline]
fn bytes_of<const N: usize>(ends: &[[u8; N]], rows: &Range<usize>) -> Range<usize> {
    rows.start.checked_sub(1).map_or(0, |before| offset(&ends[before]))..offset(&ends[rows.end - 1])
}

#[inline]
fn byte(bytes: &[u8], at: usize) -> u8 {
    bytes.get(at).copied().unwrap_or(0)
}

/// Where a chunk's bytes are.
#[derive(Clone, Copy)]
pub(super) enum Chunk<'a> {
    /// In a segment, at this offset, with its pages still to be checked.
    Stored(&'a Pages, usize),
    /// Checked already, or decompressed.
    Ready(&'a Pages, &'a [u8]),
}

impl<'a> Chunk<'a> {
    #[inline(always)]
    fn get(self, range: Range<usize>) -> Result<&'a [u8]> {
        match self {
            Self::Stored(pages, at) => pages.get(at + range.start..at + range.end),
            Self::Ready(pages, bytes) => {
                bytes.get(range).ok_or_else(|| pages.damaged("a block is too short"))
            }
        }
    }
}

/// Builds an array from pieces of chunks.
pub(super) struct Builder {
    ty: Type,
    width: Option<usize>,
    validity: BooleanBufferBuilder,
    offsets: Vec<i32>,
    values: MutableBuffer,
}

impl Builder {
    pub fn new(ty: Type, rows: usize, bytes: usize) -> Self {
        let width = width(&ty.arrow());
        let mut offsets = Vec::with_capacity(if width.is_none() { rows + 1 } else { 1 });
        offsets.push(0);
        let values = MutableBuffer::new(width.map_or(bytes, |width| width * rows));
        Self { ty, width, validity: BooleanBufferBuilder::new(rows), offsets, values }
    }

    #[inline]
    pub fn push_nulls(&mut self, count: usize) {
        self.validity.append_n(count, false);
        match self.width {
            Some(width) => self.values.extend_zeros(width * count),
            None => self.offsets.resize(self.offsets.len() + count, self.values.len() as i32),
        }
    }

    /// Appends some stretches of the rows of a chunk that holds `total`.
    pub fn push(
        &mut self,
        chunk: Chunk<'_>,
        total: usize,
        stretches: &[Range<usize>],
    ) -> Result<()> {
        let flags = chunk.get(0..1)?[0];
        let at = start(flags, total);
        if flags & HAS_NULLS == 0 {
            self.validity.append_n(stretches.iter().map(ExactSizeIterator::len).sum(), true);
        } else {
            let bits = chunk.get(1..at)?;
            for rows in stretches {
                match rows.len() {
                    1 => self.validity.append(get_bit(bits, rows.start)),
                    _ => self.validity.append_packed_range(rows.clone(), bits),
                }
            }
        }
        match self.width {
            Some(width) => stretches.iter().try_for_each(|rows| {
                let values = chunk.get(at + rows.start * width..at + rows.end * width)?;
                // Copies of a known size need no call.
                match values.len() {
                    4 => self.values.extend_from_slice(&values[..4]),
                    8 => self.values.extend_from_slice(&values[..8]),
                    _ => self.values.extend_from_slice(values),
                }
                Ok(())
            }),
            None if flags & WIDE_OFFSETS == 0 => self.push_bytes::<2>(chunk, at, total, stretches),
            None => self.push_bytes::<4>(chunk, at, total, stretches),
        }
    }

    fn push_bytes<const N: usize>(
        &mut self,
        chunk: Chunk<'_>,
        at: usize,
        total: usize,
        stretches: &[Range<usize>],
    ) -> Result<()> {
        let (ends, values) = (chunk.get(at..at + total * N)?.as_chunks::<N>().0, at + total * N);
        for rows in stretches {
            let bytes = bytes_of(ends, rows);
            let shift = self.values.len().wrapping_sub(bytes.start);
            self.offsets.extend(
                ends[rows.clone()].iter().map(|end| offset(end).wrapping_add(shift) as i32),
            );
            self.values.extend_from_slice(chunk.get(values + bytes.start..values + bytes.end)?);
        }
        Ok(())
    }

    /// Reads a byte of each cache line that [`push`](Self::push) will look at first.
    ///
    /// Scattered rows miss the cache at every cell. The processor overlaps the misses of a loop
    /// that does nothing else, so warming many chunks and then copying is several times faster.
    /// Nothing that is read here is used, which is why the bytes need not have been checked.
    #[inline]
    pub fn warm_front(&self, chunk: &[u8], stretches: &[Range<usize>]) -> u8 {
        let width = self.width.unwrap_or(2);
        stretches.iter().fold(byte(chunk, 0), |sum, rows| sum ^ byte(chunk, rows.end * width))
    }

    /// The same for the values of text and binary, once the front is warm.
    #[inline]
    pub fn warm_values(&self, chunk: &[u8], total: usize, stretches: &[Range<usize>]) -> u8 {
        let (flags, mut sum) = (byte(chunk, 0), 0);
        let at = start(flags, total);
        let ends = chunk
            .get(at..at + total * 2)
            .filter(|_| self.width.is_none() && flags & WIDE_OFFSETS == 0);
        let Some(ends) = ends.map(|ends| ends.as_chunks::<2>().0) else { return 0 };
        for Range { start, end } in stretches.iter().map(|rows| bytes_of(ends, rows)) {
            let line = |line: usize| byte(chunk, at + total * 2 + end.min(start + line * 64));
            sum ^= if end < start + 64 { line(0) } else { line(0) ^ line(1) ^ line(2) ^ line(3) };
        }
        sum
    }

    pub fn finish(mut self) -> Result<ArrayRef> {
        let rows = self.validity.len();
        let nulls =
            Some(NullBuffer::new(self.validity.finish())).filter(|nulls| nulls.null_count() > 0);
        if self.ty == Type::Boolean {
            let values = self.values.iter().map(|&byte| byte != 0).collect();
            return Ok(make_array(BooleanArray::new(values, nulls).slice(0, rows).into_data()));
        }
        if i32::try_from(self.values.len()).is_err() {
            return Err(Error::invalid("one batch of a column holds more than 2 GB"));
        }
        let damaged =
            |cause| Error::new(ErrorKind::Damaged, "stored values cannot be read").because(cause);
        let mut data = ArrayData::builder(self.ty.arrow()).len(rows).nulls(nulls);
        if self.width.is_none() {
            data = data.add_buffer(self.offsets.into());
        }
        data.add_buffer(self.values.into()).build().map(make_array).map_err(damaged)
    }
}
