//! Geometry as its structure and its coordinates, which are delta-coded on a [`Grid`].
//!
//! A shape needs only its chunk's header to be read, and gives back its WKB byte for byte.

use std::ops::Range;

use geostrata_model::Result;
use geostrata_model::geometry::Kind;

use super::bits::{BitReader, BitWriter, unzigzag, width_of, zigzag};
use super::chunk::{Chunk, PADDING};
use super::grid::{Grid, SAMPLES};
use super::strings::{self, Strings};
use super::{Builder, too_large};

/// The most axes that a vertex has.
const AXES: usize = 4;
/// For each axis, the decimals of its grid and the point that each shape starts from.
const HEADER_BYTES: usize = AXES * 9;
/// Collections that nest more deeply are stored plain.
const DEPTH: usize = 32;
/// In the number that starts a run of vertices: that its floats have corrections, that its last
/// vertex repeats its first and is left out, and where its count of vertices starts.
const CORRECTED: u64 = 1;
const CLOSED: u64 = 2;
const COUNT_SHIFT: u32 = 2;

/// What follows the type code of a geometry.
enum Body {
    Vertex,
    Run,
    Rings,
    Members,
}

/// The body and the number of axes that an ISO WKB code stands for.
#[inline]
fn body_of(code: u32) -> Option<(Body, usize)> {
    let body = match Kind::from_code(code % 1000)? {
        Kind::Point => Body::Vertex,
        Kind::LineString | Kind::CircularString => Body::Run,
        Kind::Polygon | Kind::Triangle => Body::Rings,
        _ => Body::Members,
    };
    Some((body, *[2, 3, 3, 4].get(code as usize / 1000)?))
}

/// Takes the parts of a geometry, in the order of its WKB.
trait Parts {
    /// A type code, or a count of rings or members.
    fn number(&mut self, number: u32);
    fn run<const D: usize>(&mut self, vertices: &[[[u8; 8]; D]]);
}

/// Goes through one geometry at the start of `wkb`. Gives nothing unless it is little-endian ISO WKB.
fn split(wkb: &mut &[u8], parts: &mut impl Parts, depth: usize) -> Option<()> {
    let number = |wkb: &mut &[u8]| Some(u32::from_le_bytes(*wkb.split_off(..4)?.first_chunk()?));
    let code = wkb.split_off_first().filter(|&&order| order == 1 && depth < DEPTH);
    let code = code.and_then(|_| number(wkb))?;
    let (body, axes) = body_of(code)?;
    parts.number(code);
    let count = if matches!(body, Body::Rings | Body::Members) { number(wkb)? } else { 1 };
    if matches!(body, Body::Rings | Body::Members) {
        parts.number(count);
    }
    for _ in 0..count {
        let vertices = match body {
            Body::Members => {
                split(wkb, parts, depth + 1)?;
                continue;
            }
            Body::Vertex => 1,
            Body::Run | Body::Rings => number(wkb)? as usize,
        };
        let floats = wkb.split_off(..vertices.checked_mul(axes * 8)?)?.as_chunks::<8>().0;
        match axes {
            2 => parts.run::<2>(floats.as_chunks().0),
            3 => parts.run::<3>(floats.as_chunks().0),
            _ => parts.run::<4>(floats.as_chunks().0),
        }
    }
    Some(())
}

/// Some coordinates of each axis.
#[derive(Default)]
struct Sample([Vec<f64>; AXES]);

impl Parts for Sample {
    fn number(&mut self, _: u32) {}

    fn run<const D: usize>(&mut self, vertices: &[[[u8; 8]; D]]) {
        for (axis, float) in vertices.iter().take(2).flat_map(|vertex| vertex.iter().enumerate()) {
            if self.0[axis].len() < 2 * SAMPLES {
                self.0[axis].push(f64::from_le_bytes(*float));
            }
        }
    }
}

struct Encoder<'a> {
    grids: [Grid; AXES],
    /// The vertex that the next is stored relative to.
    at: [i64; AXES],
    out: BitWriter<'a>,
    /// Room for the numbers of one run.
    steps: Vec<u64>,
    corrections: Vec<u64>,
}

/// The bits that each axis of some rows of numbers needs.
#[inline(always)]
fn widths_of<const D: usize>(rows: &[[u64; D]]) -> [usize; D] {
    std::array::from_fn(|axis| width_of(rows.iter().fold(0, |all, row| all | row[axis])))
}

#[inline(always)]
fn push_rows<const D: usize>(rows: &[[u64; D]], widths: [usize; D], out: &mut BitWriter<'_>) {
    widths.iter().for_each(|&width| out.push_narrow(width as u64, 8));
    for row in rows {
        row.iter().zip(widths).for_each(|(&number, width)| out.push(number, width));
    }
    out.align();
}

impl Parts for Encoder<'_> {
    #[inline]
    fn number(&mut self, number: u32) {
        self.out.push_varint(number.into());
    }

    #[inline]
    fn run<const D: usize>(&mut self, vertices: &[[[u8; 8]; D]]) {
        let is_closed = vertices.len() > 1 && vertices.first() == vertices.last();
        let stored = &vertices[..vertices.len() - usize::from(is_closed)];
        if self.steps.len() < stored.len() * D {
            self.steps.resize(stored.len() * D, 0);
            self.corrections.resize(stored.len() * D, 0);
        }
        let steps = &mut self.steps.as_chunks_mut::<D>().0[..stored.len()];
        let corrections = &mut self.corrections.as_chunks_mut::<D>().0[..stored.len()];
        let (grids, mut at, mut any_correction) = (self.grids, self.at, 0);
        for ((vertex, steps), corrections) in stored.iter().zip(&mut *steps).zip(&mut *corrections)
        {
            for axis in 0..D {
                let float = f64::from_le_bytes(vertex[axis]);
                let point = grids[axis].point(float);
                steps[axis] = zigzag(point.wrapping_sub(at[axis]));
                corrections[axis] = zigzag(grids[axis].correction(float, point));
                any_correction |= corrections[axis];
                at[axis] = point;
            }
        }
        self.at = at;
        let flags = u64::from(is_closed) * CLOSED + u64::from(any_correction != 0) * CORRECTED;
        let mut out = self.out.resumed();
        out.push_varint((vertices.len() as u64) << COUNT_SHIFT | flags);
        if let Some((first, rest)) = steps.split_first() {
            first.iter().for_each(|&step| out.push_varint(step));
            if !rest.is_empty() {
                let mut widths = widths_of(rest);
                // With a bit for each vertex, a damaged count cannot ask for much memory.
                widths[0] = widths[0].max(1);
                push_rows(rest, widths, &mut out);
            }
        }
        if any_correction != 0 {
            push_rows(corrections, widths_of(corrections), &mut out);
        }
        let length = out.align();
        self.out.skip_to(length);
    }
}

/// Appends some shapes, unless one is not in the form that is stored, or they do not shrink. An
/// empty value stands for a null. `room` is kept from one chunk to the next.
pub(super) fn write(shapes: &[&[u8]], room: &mut Vec<u8>, out: &mut Vec<u8>) -> bool {
    let mut sample = Sample::default();
    for mut wkb in shapes.iter().step_by(shapes.len().div_ceil(SAMPLES)).copied() {
        split(&mut wkb, &mut sample, 0);
    }
    let grids = sample.0.each_ref().map(|floats| Grid::fitting(floats));
    let origin: [i64; AXES] =
        std::array::from_fn(|axis| sample.0[axis].first().map_or(0, |&it| grids[axis].point(it)));
    let plain: usize = shapes.iter().map(|wkb| wkb.len()).sum();
    // A coordinate takes at most a varint, a correction and two widths: 20 bytes for its 8.
    room.resize(room.len().max(plain * 3 + 8), 0);
    let (steps, corrections) = Default::default();
    let mut encoder = Encoder { grids, at: origin, out: BitWriter::new(room), steps, corrections };
    let mut offsets = Vec::with_capacity(shapes.len() + 1);
    offsets.push(0);
    for mut wkb in shapes.iter().copied() {
        encoder.at = origin;
        if !wkb.is_empty() && (split(&mut wkb, &mut encoder, 0).is_none() || !wkb.is_empty()) {
            return false;
        }
        offsets.push(encoder.out.align() as i64);
    }
    let length = encoder.out.align();
    if length + HEADER_BYTES >= plain {
        return false;
    }
    for (grid, point) in grids.iter().zip(origin) {
        out.push(grid.decimals);
        out.extend(point.to_le_bytes());
    }
    strings::write(&offsets, &room[..length], out);
    true
}

struct Decoder<'a> {
    grids: [Grid; AXES],
    at: [i64; AXES],
    bits: BitReader<'a>,
    /// The bit at which the shape ends.
    end: usize,
    wkb: &'a mut Vec<u8>,
}

/// The widths that start `count` rows of numbers, if the rows end by the bit `end`.
#[inline(always)]
fn take_widths<const D: usize>(
    bits: &mut BitReader<'_>,
    count: usize,
    end: usize,
) -> Option<[usize; D]> {
    let widths: [usize; D] = std::array::from_fn(|_| bits.take_narrow(8) as usize);
    let fits = bits.bit + count * widths.iter().sum::<usize>() <= end;
    (fits && widths.iter().all(|&width| width <= 64)).then_some(widths)
}

impl Decoder<'_> {
    /// Copies a type code or a count to the WKB.
    #[inline(always)]
    fn number(&mut self) -> Option<u32> {
        let number = u32::try_from(self.bits.take_varint()).ok()?;
        self.wkb.extend_from_slice(&number.to_le_bytes());
        (self.bits.bit <= self.end).then_some(number)
    }

    fn geometry(&mut self, depth: usize) -> Option<()> {
        self.wkb.push(1);
        let (body, axes) = body_of(self.number()?).filter(|_| depth < DEPTH)?;
        let count = if matches!(body, Body::Rings | Body::Members) { self.number()? } else { 1 };
        let is_counted = !matches!(body, Body::Vertex);
        for _ in 0..count {
            match (&body, axes) {
                (Body::Members, _) => self.geometry(depth + 1)?,
                (_, 2) => self.run::<2>(is_counted)?,
                (_, 3) => self.run::<3>(is_counted)?,
                _ => self.run::<4>(is_counted)?,
            }
        }
        Some(())
    }

    #[inline]
    fn run<const D: usize>(&mut self, is_counted: bool) -> Option<()> {
        let (grids, mut at, mut bits) = (self.grids, self.at, self.bits);
        let head = bits.take_varint();
        let count = u32::try_from(head >> COUNT_SHIFT).ok()?;
        if is_counted {
            self.wkb.extend_from_slice(&count.to_le_bytes());
        }
        let is_closed = head & CLOSED != 0;
        let stored = (count as usize).checked_sub(usize::from(is_closed))?;
        if stored > 0 {
            for point in &mut at[..D] {
                *point = point.wrapping_add(unzigzag(bits.take_varint()));
            }
            let widths = match stored {
                1 => [0; D],
                _ => take_widths(&mut bits, stored - 1, self.end).filter(|widths| widths[0] > 0)?,
            };
            let start = self.wkb.len();
            self.wkb.resize(start + count as usize * D * 8, 0);
            let all = self.wkb[start..].as_chunks_mut::<8>().0.as_chunks_mut::<D>().0;
            let vertices = &mut all[..stored];
            vertices[0] = std::array::from_fn(|axis| grids[axis].float(at[axis]).to_le_bytes());
            for vertex in &mut vertices[1..] {
                for axis in 0..D {
                    at[axis] = at[axis].wrapping_add(unzigzag(bits.take(widths[axis])));
                    vertex[axis] = grids[axis].float(at[axis]).to_le_bytes();
                }
            }
            bits.align();
            if head & CORRECTED != 0 {
                let widths: [usize; D] = take_widths(&mut bits, stored, self.end)?;
                for (float, width) in vertices.iter_mut().flat_map(|it| it.iter_mut().zip(widths)) {
                    let correction = unzigzag(bits.take(width));
                    *float = i64::from_le_bytes(*float).wrapping_add(correction).to_le_bytes();
                }
                bits.align();
            }
            if is_closed {
                all[stored] = all[0];
            }
        }
        (self.at, self.bits) = (at, bits);
        (bits.bit <= self.end).then_some(())
    }
}

impl Builder {
    pub(super) fn push_shapes(
        &mut self,
        (chunk, total): (Chunk<'_>, usize),
        stretches: &[Range<usize>],
    ) -> Result<()> {
        let (mut grids, mut origin) = ([Grid::WHOLE; AXES], [0; AXES]);
        let header = chunk.get(0..HEADER_BYTES)?.as_chunks::<9>().0;
        for (axis, &[decimals, ref point @ ..]) in header.iter().enumerate() {
            grids[axis] = Grid::new(decimals).ok_or_else(|| chunk.malformed())?;
            origin[axis] = i64::from_le_bytes(*point);
        }
        let shapes = Strings::parse(chunk.after(HEADER_BYTES)?, total)?;
        let (bytes, ends) = shapes.gather(stretches, &mut self.gathered)?;
        let bits = BitReader::new(bytes, 0);
        let mut decoder = Decoder { grids, at: origin, bits, end: 0, wkb: &mut self.bytes };
        for &end in ends {
            (decoder.at, decoder.end) = (origin, end.min(bytes.len() - PADDING) * 8);
            let is_null = decoder.bits.bit == decoder.end;
            if !is_null && (decoder.geometry(0).is_none() || decoder.bits.bit != decoder.end) {
                return Err(chunk.malformed());
            }
            self.offsets.push(i32::try_from(decoder.wkb.len()).map_err(|_| too_large())?);
        }
        Ok(())
    }
}
