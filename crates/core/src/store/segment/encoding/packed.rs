//! A list of integers, bit-packed against a frame of reference. Any one of them can be read alone.
//!
//! The frame is a straight line, so ids that count up and the offsets of strings take few bits too.
//! The layout is horizontal, because the transposed one of the `fastlanes` crate has no safe way to
//! choose a width at run time, and pads every list to 1,024 values.

use std::ops::Range;

use geostrata_model::Result;

use super::bits::{BitReader, BitWriter, WORD_BITS, mask, width_of};
use super::chunk::Chunk;
use super::sieve::retain_by;
use crate::store::segment::zones::ZONE_ROWS;

/// The width, the line's start and its slope.
const HEADER_BYTES: usize = 17;
/// The slope is in fixed point, with this many bits after the point.
const SLOPE_BITS: u32 = 10;
/// A list has a number for each row of a zone, and perhaps one more. This counts them in eights.
const MOST_GROUPS: usize = ZONE_ROWS / 8 + 1;
/// With fewer than one number in this many wanted, each is read by itself.
const SPARSE: usize = 6;

/// The line that numbers are stored above, and the bits that the distances take.
#[derive(Clone, Copy)]
pub(super) struct Frame {
    base: i64,
    slope: i64,
    pub width: usize,
}

impl Frame {
    /// The narrowest frame for some numbers; none if they are spread too widely to be packed.
    pub fn of(numbers: &[i64]) -> Option<Self> {
        let level = Self::sloping(numbers, 0);
        let (first, last) = (*numbers.first()?, *numbers.last()?);
        let middle = numbers[numbers.len() / 2];
        // Three numbers on a line suggest that the others are near it too.
        let is_straight = level.width < 48
            && numbers.len() > 2
            && middle.abs_diff(first.midpoint(last)) < first.abs_diff(last) / 8;
        let sloping = is_straight.then(|| {
            Self::sloping(numbers, ((last - first) << SLOPE_BITS) / (numbers.len() as i64 - 1))
        });
        let best = sloping.filter(|it| it.width < level.width).unwrap_or(level);
        (best.width <= WORD_BITS).then_some(best)
    }

    #[inline(always)]
    fn sloping(numbers: &[i64], slope: i64) -> Self {
        let line = Self { base: 0, slope, width: 0 };
        let (mut low, mut high) = (i64::MAX, i64::MIN);
        for (index, number) in numbers.iter().enumerate() {
            let above = number.wrapping_sub(line.at(index));
            (low, high) = (low.min(above), high.max(above));
        }
        Self { base: low, slope, width: width_of(high.abs_diff(low)) }
    }

    #[inline(always)]
    fn at(self, index: usize) -> i64 {
        self.base.wrapping_add(self.slope.wrapping_mul(index as i64) >> SLOPE_BITS)
    }

    /// Appends the frame, and the numbers that it was made for.
    pub fn write(self, numbers: &[i64], out: &mut Vec<u8>) {
        out.push(self.width as u8);
        out.extend([self.base, self.slope].map(i64::to_le_bytes).as_flattened());
        let start = out.len();
        out.resize(start + (numbers.len() * self.width).div_ceil(8) + 8, 0);
        let mut bits = BitWriter::new(&mut out[start..]);
        for (index, number) in numbers.iter().enumerate() {
            bits.push_narrow(number.wrapping_sub(self.at(index)) as u64, self.width);
        }
        let length = bits.align();
        out.truncate(start + length);
    }
}

/// Appends numbers that are known to lie close together, such as offsets or codes.
pub(super) fn write_small(numbers: &[i64], out: &mut Vec<u8>) {
    Frame::of(numbers).expect("offsets and codes have at most 32 bits").write(numbers, out);
}

/// A stored list.
#[derive(Clone, Copy)]
pub(super) struct Packed<'a> {
    frame: Frame,
    count: usize,
    bits: Chunk<'a>,
}

impl<'a> Packed<'a> {
    /// The list of `count` numbers that `chunk` starts with, and what follows it.
    #[inline]
    pub fn parse(chunk: Chunk<'a>, count: usize) -> Result<(Self, Chunk<'a>)> {
        let header = chunk.get(0..HEADER_BYTES)?;
        let line = header[1..].as_chunks().0;
        let frame = Frame {
            base: i64::from_le_bytes(line[0]),
            slope: i64::from_le_bytes(line[1]),
            width: usize::from(header[0]),
        };
        if frame.width > WORD_BITS {
            return Err(chunk.malformed());
        }
        let bits = chunk.after(HEADER_BYTES)?;
        Ok((Self { frame, count, bits }, bits.after((count * frame.width).div_ceil(8))?))
    }

    /// Whether every number is zero.
    pub fn is_zero(&self) -> bool {
        matches!(self.frame, Frame { base: 0, slope: 0, width: 0 })
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> Result<i64> {
        let Frame { width, .. } = self.frame;
        let bit = index * width;
        let bytes = self.bits.padded(bit / 8..(bit + width).div_ceil(8))?;
        let above = BitReader::new(bytes, bit % 8).take_narrow(width);
        Ok(self.frame.at(index).wrapping_add(above as i64))
    }

    /// Has `put` store each number of some stretches in its slot of `out`, which has one for each.
    #[inline]
    pub fn read<T>(
        &self,
        stretches: &[Range<usize>],
        mut out: &mut [T],
        put: impl Fn(&mut T, i64),
    ) -> Result<()> {
        let hull = stretches.iter().cloned().reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        let Some(hull) = hull.filter(|hull| out.len() >= 16.max(hull.len() / SPARSE)) else {
            let mut slots = stretches.iter().cloned().flatten().zip(out);
            return slots.try_for_each(|(index, slot)| self.get(index).map(|it| put(slot, it)));
        };
        let mut room = [[0; 8]; MOST_GROUPS];
        let numbers = self.unpack(hull, &mut room)?;
        for rows in stretches {
            let slots;
            (slots, out) = out.split_at_mut(rows.len());
            slots.iter_mut().zip(&numbers[rows.clone()]).for_each(|(slot, &it)| put(slot, it));
        }
        Ok(())
    }

    /// Clears, in a bitmap of the list from `first` on, the bits of the numbers that fail a test.
    #[inline]
    pub fn retain_from(
        &self,
        first: usize,
        keep: &mut [u8],
        test: impl Fn(i64) -> bool,
    ) -> Result<()> {
        let mut room = [[0; 8]; MOST_GROUPS];
        let numbers = &self.unpack(first..self.count, &mut room)?[first..self.count];
        retain_by(keep, numbers, |&number| test(number));
        Ok(())
    }

    /// Unpacks at least some of the numbers, each into its own place of the list that it returns.
    fn unpack<'r>(
        &self,
        wanted: Range<usize>,
        room: &'r mut [[i64; 8]; MOST_GROUPS],
    ) -> Result<&'r [i64]> {
        let Frame { width, base, slope } = self.frame;
        let groups = wanted.start / 8..wanted.end.div_ceil(8);
        let bytes = self.bits.padded(groups.start * width..(wanted.end * width).div_ceil(8))?;
        UNPACKERS[width](bytes, base, &mut room[groups]);
        let numbers = room.as_flattened_mut();
        if slope != 0 {
            let mut rise = slope.wrapping_mul(wanted.start as i64);
            for number in &mut numbers[wanted] {
                *number = number.wrapping_add(rise >> SLOPE_BITS);
                rise = rise.wrapping_add(slope);
            }
        }
        Ok(numbers)
    }
}

/// Unpacks groups of eight numbers of `W` bits, and adds `base` to each. A group takes `W` bytes,
/// so with a constant width all its offsets and shifts are constants too.
fn unpack<const W: usize>(bytes: &[u8], base: i64, groups: &mut [[i64; 8]]) {
    for (index, group) in groups.iter_mut().enumerate() {
        let window = &bytes[index * W..][..W + 8];
        for (place, slot) in group.iter_mut().enumerate() {
            let word = window[place * W / 8..].first_chunk().copied().unwrap_or_default();
            *slot =
                base.wrapping_add(((u64::from_le_bytes(word) >> (place * W % 8)) & mask(W)) as i64);
        }
    }
}

type Unpacker = fn(&[u8], i64, &mut [[i64; 8]]);

macro_rules! unpackers {
    ($($width:literal)*) => { [$(unpack::<$width>),*] };
}

/// One for each width.
static UNPACKERS: [Unpacker; WORD_BITS + 1] = unpackers![
    0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32 33 34 35
    36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53 54 55 56
];
