//! Columns of a fixed width: integers of every kind as a packed list, and floats on a grid.

use std::ops::Range;

use arrow::array::ArrayData;
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{ArrowNativeType, DataType};
use geostrata_model::Result;

use super::Builder;
use super::chunk::Chunk;
use super::grid::{Grid, SAMPLES};
use super::packed::{Frame, Packed};

/// The cells of some rows as integers, with a float as its bits. A null has the value of a cell
/// near it, so that it widens no range. Gives nothing if a decimal has more than 64 bits.
pub(super) fn integers(data: &ArrayData, rows: Range<usize>) -> Option<Vec<i64>> {
    fn widened<T: ArrowNativeType + Into<i64>>(cells: &[T]) -> Vec<i64> {
        cells.iter().map(|&cell| cell.into()).collect()
    }
    let mut numbers = match data.data_type().primitive_width() {
        Some(2) => widened(&data.buffer::<i16>(0)[rows.clone()]),
        Some(4) => widened(&data.buffer::<i32>(0)[rows.clone()]),
        Some(8) => data.buffer::<i64>(0)[rows.clone()].to_vec(),
        Some(16) => {
            let narrow = |&cell: &i128| i64::try_from(cell).ok();
            data.buffer::<i128>(0)[rows.clone()].iter().map(narrow).collect::<Option<_>>()?
        }
        None if *data.data_type() == DataType::Boolean => {
            let start = data.offset() + rows.start;
            let bits = BooleanBuffer::new(data.buffers()[0].clone(), start, rows.len());
            bits.iter().map(i64::from).collect()
        }
        _ => return None,
    };
    if let Some(nulls) = data.nulls().map(|nulls| nulls.inner().slice(rows.start, rows.len())) {
        let first = numbers[nulls.set_indices().next()?];
        for row in (!&nulls).set_indices() {
            numbers[row] = if row == 0 { first } else { numbers[row - 1] };
        }
    }
    Some(numbers)
}

/// An integer that sorts as a float does in SQL, where -0 equals 0 and NaN is the greatest.
#[inline]
pub(super) fn float_ordinal(float: f64) -> i64 {
    let bits = if float.is_nan() { i64::MAX } else { (float + 0.0).to_bits() as i64 };
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

/// The least and the greatest of some cells that [`integers`] gave, as integers that sort alike.
pub(super) fn ordinals(ty: &DataType, numbers: &[i64]) -> [i64; 2] {
    let widen = |[low, high]: [i64; 2], number: i64| [low.min(number), high.max(number)];
    let (numbers, none) = (numbers.iter().copied(), [i64::MAX, i64::MIN]);
    match ty {
        DataType::Float64 => {
            numbers.map(|bits| float_ordinal(f64::from_bits(bits as u64))).fold(none, widen)
        }
        DataType::Float32 => {
            numbers.map(|bits| float_ordinal(f32::from_bits(bits as u32).into())).fold(none, widen)
        }
        _ => numbers.fold(none, widen),
    }
}

/// Appends cells that are `width` bytes each, unless packing them saves nothing.
pub(super) fn write_integers(numbers: &[i64], width: usize, out: &mut Vec<u8>) -> bool {
    let frame = Frame::of(numbers).filter(|frame| frame.width < width * 8);
    frame.map(|frame| frame.write(numbers, out)).is_some()
}

/// Appends floats, given as their bits, unless that saves too little to be worth decoding.
pub(super) fn write_floats(bits: &[i64], out: &mut Vec<u8>) -> bool {
    let floats = || bits.iter().map(|&bits| f64::from_bits(bits as u64));
    let grid = Grid::fitting(&Vec::from_iter(floats().step_by(bits.len().div_ceil(SAMPLES))));
    let points = Vec::from_iter(floats().map(|float| grid.point(float)));
    let corrections = floats().zip(&points).map(|(float, &point)| grid.correction(float, point));
    let corrections = Vec::from_iter(corrections);
    let frames = Frame::of(&points).zip(Frame::of(&corrections));
    let Some((of_points, of_corrections)) = frames.filter(|(a, b)| a.width + b.width <= 48) else {
        return false;
    };
    out.push(grid.decimals);
    of_points.write(&points, out);
    of_corrections.write(&corrections, out);
    true
}

/// A stored list of floats.
pub(super) struct Floats<'a> {
    grid: Grid,
    points: Packed<'a>,
    corrections: Packed<'a>,
}

impl<'a> Floats<'a> {
    pub fn parse(chunk: Chunk<'a>, count: usize) -> Result<Self> {
        let grid = Grid::new(chunk.get(0..1)?[0]).ok_or_else(|| chunk.malformed())?;
        let (points, rest) = Packed::parse(chunk.after(1)?, count)?;
        Ok(Self { grid, points, corrections: Packed::parse(rest, count)?.0 })
    }

    pub fn read(&self, stretches: &[Range<usize>], out: &mut [f64]) -> Result<()> {
        self.points.read(stretches, out, |slot, point| *slot = self.grid.float(point))?;
        if self.corrections.is_zero() {
            return Ok(());
        }
        self.corrections.read(stretches, out, |slot, correction| {
            *slot = f64::from_bits(slot.to_bits().wrapping_add(correction as u64));
        })
    }
}

impl Builder {
    /// Appends `count` integers, from some stretches of a list, in the column's width.
    pub(super) fn push_integers(
        &mut self,
        list: &Packed<'_>,
        stretches: &[Range<usize>],
        count: usize,
    ) -> Result<()> {
        match self.width {
            Some(1) => list.read(stretches, self.slots(count), |slot, it| *slot = it as u8),
            Some(2) => list.read(stretches, self.slots(count), |slot, it| *slot = it as i16),
            Some(4) => list.read(stretches, self.slots(count), |slot, it| *slot = it as i32),
            Some(8) => list.read(stretches, self.slots::<i64>(count), |slot, it| *slot = it),
            _ => list.read(stretches, self.slots::<i128>(count), |slot, it| *slot = it.into()),
        }
    }
}
