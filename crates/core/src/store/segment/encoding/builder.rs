//! Building an Arrow array from rows of chunks.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    ArrayData, ArrayRef, BooleanArray, BooleanBufferBuilder, UInt32DictionaryArray, make_array,
};
use arrow::buffer::{MutableBuffer, NullBuffer};
use arrow::datatypes::ArrowNativeType;
use arrow::util::bit_util::get_bit;
use geostrata_model::{Error, ErrorKind, Result, Type};

use super::dictionary::Dictionary;
use super::numbers::Floats;
use super::packed::Packed;
use super::strings::Gathered;
use super::{Cells, Encoding, too_large, width};

pub(in crate::store::segment) struct Builder {
    ty: Type,
    /// The bytes of each value; none for text, binary and geometry.
    pub(super) width: Option<usize>,
    validity: BooleanBufferBuilder,
    /// The values, if they have a width.
    pub(super) fixed: MutableBuffer,
    /// The values, if they do not.
    pub(super) offsets: Vec<i32>,
    pub(super) bytes: Vec<u8>,
    /// If the rows are wanted as a dictionary: the place of each among the values.
    codes: Option<Vec<u32>>,
    /// Room for decoding.
    pub(super) gathered: Gathered,
    pub(super) text: Vec<u8>,
    pub(super) positions: Vec<u32>,
}

impl Builder {
    /// For `rows` rows, whose strings take about `bytes`.
    pub fn new(ty: Type, rows: usize, bytes: usize) -> Self {
        let width = width(&ty.arrow());
        let mut offsets = Vec::with_capacity(if width.is_none() { rows + 1 } else { 1 });
        offsets.push(0);
        Self {
            ty,
            width,
            validity: BooleanBufferBuilder::new(rows),
            fixed: MutableBuffer::new(width.unwrap_or(0) * rows),
            offsets,
            bytes: Vec::with_capacity(if width.is_none() { bytes } else { 0 }),
            codes: None,
            gathered: Gathered::default(),
            text: Vec::new(),
            positions: Vec::new(),
        }
    }

    /// For `rows` rows of a dictionary array, which takes over the dictionaries of chunks. Its
    /// values may repeat, may be null, and need not all be used.
    pub fn of_dictionary(ty: Type, rows: usize) -> Self {
        Self { codes: Some(Vec::with_capacity(rows)), ..Self::new(ty, 0, 0) }
    }

    /// Gives the next `count` rows a value each.
    #[inline]
    fn push_own_codes(&mut self, count: usize) {
        let first = self.validity.len() as u32;
        self.codes.iter_mut().for_each(|codes| codes.extend(first..first + count as u32));
    }

    /// Appends the entries of a chunk's dictionary and a null, and the codes of some of its rows.
    fn push_codes(
        &mut self,
        cells: &Cells<'_>,
        stretches: &[Range<usize>],
        count: usize,
    ) -> Result<()> {
        let dictionary = Dictionary::parse(cells.values, cells.rows)?;
        let first = self.validity.len() as u32;
        for entry in dictionary.entries() {
            self.bytes.extend_from_slice(entry?);
            self.offsets.push(i32::try_from(self.bytes.len()).map_err(|_| too_large())?);
            self.validity.append(true);
        }
        let null = self.validity.len() as u32;
        self.validity.append(false);
        self.offsets.push(self.bytes.len() as i32);
        let codes = self.codes.get_or_insert_default();
        let start = codes.len();
        codes.resize(start + count, 0);
        let codes = &mut codes[start..];
        dictionary
            .codes
            .read(stretches, codes, |slot, code| *slot = first + u32::from(code as u8))?;
        if codes.iter().fold(false, |any, &code| any | (code >= null)) {
            return Err(cells.values.malformed());
        }
        if let Some(bits) = cells.validity {
            for (code, row) in codes.iter_mut().zip(stretches.iter().cloned().flatten()) {
                *code = if get_bit(bits, row) { *code } else { null };
            }
        }
        Ok(())
    }

    #[inline]
    pub fn push_nulls(&mut self, count: usize) {
        self.push_own_codes(count);
        self.validity.append_n(count, false);
        match self.width {
            Some(width) => self.fixed.extend_zeros(width * count),
            None => self.offsets.resize(self.offsets.len() + count, self.bytes.len() as i32),
        }
    }

    /// Appends `count` values of the column's width, to be filled in.
    #[inline]
    pub(super) fn slots<T: ArrowNativeType>(&mut self, count: usize) -> &mut [T] {
        self.fixed.extend_zeros(count * size_of::<T>());
        let all = self.fixed.typed_data_mut();
        let start = all.len() - count;
        &mut all[start..]
    }

    /// Appends some stretches of a chunk's rows, which are `count` in all.
    pub fn push(
        &mut self,
        cells: &Cells<'_>,
        stretches: &[Range<usize>],
        count: usize,
    ) -> Result<()> {
        if self.codes.is_some() && cells.is_dictionary() && self.width.is_none() {
            return self.push_codes(cells, stretches, count);
        }
        self.push_own_codes(count);
        match cells.validity {
            None => self.validity.append_n(count, true),
            Some(bits) => stretches.iter().for_each(|rows| match rows.len() {
                1 => self.validity.append(get_bit(bits, rows.start)),
                _ => self.validity.append_packed_range(rows.clone(), bits),
            }),
        }
        let Cells { values, rows, .. } = *cells;
        match (cells.encoding, self.width) {
            (Encoding::Plain, Some(width)) => self.push_fixed(values, width, stretches),
            (Encoding::Plain, None) => self.push_plain_strings::<2>(values, rows, stretches),
            (Encoding::PlainWide, None) => self.push_plain_strings::<4>(values, rows, stretches),
            (Encoding::Integers, Some(_)) => {
                self.push_integers(&Packed::parse(values, rows)?.0, stretches, count)
            }
            (Encoding::Floats, Some(8)) => {
                Floats::parse(values, rows)?.read(stretches, self.slots(count))
            }
            (Encoding::Dictionary, None) => {
                self.push_entries(&Dictionary::parse(values, rows)?, stretches, count)
            }
            (Encoding::Symbols, None) => {
                self.push_symbols((values, rows), cells.symbols()?, stretches)
            }
            (Encoding::Shapes, None) => self.push_shapes((values, rows), stretches),
            _ => Err(values.malformed()),
        }
    }

    pub fn finish(mut self) -> Result<ArrayRef> {
        if let Some(codes) = self.codes.take() {
            return Ok(Arc::new(UInt32DictionaryArray::try_new(codes.into(), self.finish()?)?));
        }
        let rows = self.validity.len();
        let nulls =
            Some(NullBuffer::new(self.validity.finish())).filter(|nulls| nulls.null_count() > 0);
        if self.ty == Type::Boolean {
            let values = self.fixed.iter().map(|&byte| byte != 0).collect();
            return Ok(Arc::new(BooleanArray::new(values, nulls)));
        }
        if i32::try_from(self.bytes.len()).is_err() {
            return Err(too_large());
        }
        let damaged =
            |cause| Error::new(ErrorKind::Damaged, "stored values cannot be read").because(cause);
        let buffers = match self.width {
            Some(_) => vec![self.fixed.into()],
            None => vec![self.offsets.into(), self.bytes.into()],
        };
        let data = ArrayData::builder(self.ty.arrow()).len(rows).nulls(nulls).buffers(buffers);
        data.build().map(make_array).map_err(damaged)
    }
}
