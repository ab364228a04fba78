//! One column of one block: a byte of flags, a validity bitmap, end offsets, and the values.

use std::ops::Range;

use arrow::array::{Array, ArrayData, ArrayRef, BooleanArray, BooleanBufferBuilder, make_array};
use arrow::buffer::{BooleanBuffer, MutableBuffer, NullBuffer};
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

/// Appends the chunk for `rows`. One that is all null takes no bytes.
pub(super) fn write(data: &ArrayData, rows: Range<usize>, out: &mut Vec<u8>) {
    let nulls = data
        .nulls()
        .map(|nulls| nulls.slice(rows.start, rows.len()))
        .filter(|n| n.null_count() > 0);
    if nulls.as_ref().is_some_and(|nulls| nulls.null_count() == rows.len()) {
        return;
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
}

/// Where a chunk's bytes are.
#[derive(Clone, Copy)]
pub(super) enum Chunk<'a> {
    /// In a segment, at this offset.
    Stored(&'a Pages, usize),
    /// In memory, after decompression.
    Unpacked(&'a Pages, &'a [u8]),
}

impl<'a> Chunk<'a> {
    #[inline]
    fn get(self, range: Range<usize>) -> Result<&'a [u8]> {
        match self {
            Self::Stored(pages, at) => pages.get(at + range.start..at + range.end),
            Self::Unpacked(pages, bytes) => {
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

    /// Appends `rows` of a chunk that holds `total`.
    #[inline]
    pub fn push(&mut self, chunk: Chunk<'_>, total: usize, rows: Range<usize>) -> Result<()> {
        let flags = chunk.get(0..1)?[0];
        let mut at = 1;
        if flags & HAS_NULLS == 0 {
            self.validity.append_n(rows.len(), true);
        } else {
            at += total.div_ceil(8);
            self.validity.append_packed_range(rows.clone(), chunk.get(1..at)?);
        }
        match self.width {
            Some(width) => self
                .values
                .extend_from_slice(chunk.get(at + rows.start * width..at + rows.end * width)?),
            None if flags & WIDE_OFFSETS == 0 => {
                self.push_bytes(chunk, at, total, rows, |b| u16::from_le_bytes(b).into())?
            }
            None => self.push_bytes(chunk, at, total, rows, u32::from_le_bytes)?,
        }
        Ok(())
    }

    #[inline]
    fn push_bytes<const N: usize>(
        &mut self,
        chunk: Chunk<'_>,
        at: usize,
        total: usize,
        rows: Range<usize>,
        read: impl Fn([u8; N]) -> u32,
    ) -> Result<()> {
        let ends =
            chunk.get(at + rows.start.saturating_sub(1) * N..at + rows.end * N)?.as_chunks::<N>().0;
        let (first, ends) = if rows.start == 0 { (0, ends) } else { (read(ends[0]), &ends[1..]) };
        let last = ends.last().map_or(first, |&end| read(end));
        let shift = (self.values.len() as u32).wrapping_sub(first);
        self.offsets.extend(ends.iter().map(|&end| read(end).wrapping_add(shift) as i32));
        let values = at + total * N;
        self.values.extend_from_slice(chunk.get(values + first as usize..values + last as usize)?);
        Ok(())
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
