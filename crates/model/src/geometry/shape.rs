//! Reading WKB in place, without allocating.

use super::{Kind, ShapeType};
use crate::{Error, Result};

/// How many levels of members a geometry may have below itself.
pub const MAX_DEPTH: usize = 32;

const EWKB_Z: u32 = 1 << 31;
const EWKB_M: u32 = 1 << 30;
const EWKB_SRID: u32 = 1 << 29;

/// A WKB value whose structure has been checked, so that walking it cannot fail.
#[derive(Clone, Copy, Debug)]
pub struct Shape<'a> {
    ty: ShapeType,
    big_endian: bool,
    /// Whether every header is little-endian ISO, and every member has the same dimensions.
    pub(super) plain: bool,
    srid: u32,
    /// How many points, rings or members `bytes` holds.
    count: u32,
    bytes: &'a [u8],
}

/// What a shape is made of.
#[derive(Clone, Debug)]
pub enum Body<'a> {
    /// The points of a Point (none when it is empty), LineString or CircularString.
    Points(Points<'a>),
    /// The rings of a Polygon or Triangle, the outer one first.
    Rings(Rings<'a>),
    /// The members of any other kind.
    Members(Members<'a>),
}

#[derive(Clone, Copy)]
pub(super) enum Flaw {
    Short,
    Trailing,
    ByteOrder(u8),
    Code(u32),
    Member(ShapeType, ShapeType),
    Deep,
}

impl From<Flaw> for Error {
    #[cold]
    fn from(flaw: Flaw) -> Self {
        Error::invalid(match flaw {
            Flaw::Short => "the geometry's WKB ends too soon".into(),
            Flaw::Trailing => "the geometry's WKB has bytes after its end".into(),
            Flaw::ByteOrder(byte) => {
                format!("the geometry is not WKB: its byte order is {byte}, not 0 or 1")
            }
            Flaw::Code(code) => format!("the geometry has the unknown WKB type {code}"),
            Flaw::Member(outer, inner) => format!("a {outer} cannot hold a {inner}"),
            Flaw::Deep => format!("the geometry is nested more than {MAX_DEPTH} deep"),
        })
        .with_hint("repair or remove this geometry in the source")
    }
}

#[inline]
fn take_u32(input: &mut &[u8], big_endian: bool) -> Result<u32, Flaw> {
    let (head, rest) = input.split_first_chunk().ok_or(Flaw::Short)?;
    *input = rest;
    Ok(if big_endian { u32::from_be_bytes(*head) } else { u32::from_le_bytes(*head) })
}

#[inline]
fn take_points<'a>(input: &mut &'a [u8], count: u32, ty: ShapeType) -> Result<&'a [u8], Flaw> {
    let length = (count as usize).checked_mul(8 * ty.dimensions()).ok_or(Flaw::Short)?;
    input.split_off(..length).ok_or(Flaw::Short)
}

impl<'a> Shape<'a> {
    /// Checks the structure of ISO WKB or EWKB in either byte order. It does not look at coordinates.
    #[inline]
    pub fn parse(mut wkb: &'a [u8]) -> Result<Self> {
        let shape = Self::take(&mut wkb, 0)?;
        if wkb.is_empty() { Ok(shape) } else { Err(Flaw::Trailing.into()) }
    }

    #[inline(always)]
    fn take(input: &mut &'a [u8], depth: usize) -> Result<Self, Flaw> {
        let big_endian = match *input.split_off_first().ok_or(Flaw::Short)? {
            0 => true,
            1 => false,
            other => return Err(Flaw::ByteOrder(other)),
        };
        let code = take_u32(input, big_endian)?;
        let flags = code & (EWKB_Z | EWKB_M | EWKB_SRID);
        let mut ty = ShapeType::from_code(code ^ flags).ok_or(Flaw::Code(code))?;
        ty.z |= flags & EWKB_Z != 0;
        ty.m |= flags & EWKB_M != 0;
        let srid = if flags & EWKB_SRID == 0 { 0 } else { take_u32(input, big_endian)? };
        let count = if ty.kind == Kind::Point { 1 } else { take_u32(input, big_endian)? };
        let (start, mut plain) = (*input, !big_endian && flags == 0);
        match ty.kind {
            Kind::Point | Kind::LineString | Kind::CircularString => {
                take_points(input, count, ty)?;
            }
            Kind::Polygon | Kind::Triangle => {
                for _ in 0..count {
                    let points = take_u32(input, big_endian)?;
                    take_points(input, points, ty)?;
                }
            }
            _ => plain &= Self::skip_members(input, ty, count, depth + 1)?,
        }
        Ok(Self { ty, big_endian, plain, srid, count, bytes: &start[..start.len() - input.len()] })
    }

    /// Returns whether all of them are plain.
    fn skip_members(
        input: &mut &'a [u8],
        outer: ShapeType,
        count: u32,
        depth: usize,
    ) -> Result<bool, Flaw> {
        if depth > MAX_DEPTH && count > 0 {
            return Err(Flaw::Deep);
        }
        let mut plain = true;
        for _ in 0..count {
            let member = Self::take(input, depth)?;
            // Some writers give an empty member two dimensions, whatever its siblings have.
            let alike = (member.ty.z, member.ty.m) == (outer.z, outer.m);
            if !outer.kind.members().contains(&member.ty.kind) || !(alike || member.is_empty()) {
                return Err(Flaw::Member(outer, member.ty));
            }
            plain &= member.plain && alike;
        }
        Ok(plain)
    }

    /// Its kind and dimensions. Members that have points have the same dimensions.
    #[inline]
    pub fn ty(&self) -> ShapeType {
        self.ty
    }

    /// The coordinate system that EWKB names. Normalized WKB names none.
    pub fn srid(&self) -> Option<u32> {
        (self.srid as i32 > 0).then_some(self.srid)
    }

    /// Its points, rings or members.
    #[inline(always)]
    pub fn body(&self) -> Body<'a> {
        let points = Points { ty: self.ty, big_endian: self.big_endian, bytes: self.bytes };
        match self.ty.kind {
            // WKB has no count for a point, and spells an empty one with NaN.
            Kind::Point if points.numbers().all(f64::is_nan) => {
                Body::Points(Points { bytes: &[], ..points })
            }
            Kind::Point | Kind::LineString | Kind::CircularString => Body::Points(points),
            Kind::Polygon | Kind::Triangle => Body::Rings(Rings { left: self.count, rest: points }),
            _ => Body::Members(Members { left: self.count, bytes: self.bytes }),
        }
    }

    /// Calls `visit` with each run of points (a point, line or ring) and the kind that owns it.
    #[inline(always)]
    pub fn for_each_run(&self, visit: &mut impl FnMut(Kind, Points<'a>)) {
        match self.body() {
            Body::Points(points) => visit(self.ty.kind, points),
            Body::Rings(rings) => rings.for_each(|ring| visit(self.ty.kind, ring)),
            Body::Members(members) => members.for_each_run(visit),
        }
    }

    /// How many points it has in all.
    pub fn vertices(&self) -> usize {
        let mut total = 0;
        self.for_each_run(&mut |_, points| total += points.len());
        total
    }

    /// Whether it has no points, though it may have empty members.
    pub fn is_empty(&self) -> bool {
        self.vertices() == 0
    }

    /// Whether it or a member at any depth has a kind that passes `test`, such as [`Kind::is_curved`].
    pub fn has_kind(&self, test: impl Fn(Kind) -> bool + Copy) -> bool {
        test(self.ty.kind)
            || matches!(self.body(), Body::Members(members) if members.clone().any(|member| member.has_kind(test)))
    }

    /// Whether it is made only of the seven kinds that GeoJSON and GeoParquet hold.
    pub fn is_simple(&self) -> bool {
        match self.ty.kind {
            Kind::GeometryCollection => !self.has_kind(|kind| !kind.is_simple()),
            kind => kind.is_simple(),
        }
    }
}

/// One position.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    /// The easting or longitude.
    pub x: f64,
    /// The northing or latitude.
    pub y: f64,
    /// The height.
    pub z: Option<f64>,
    /// The measure.
    pub m: Option<f64>,
}

impl Point {
    /// Its numbers, in the order of WKB.
    pub fn numbers(self) -> impl Iterator<Item = f64> {
        [self.x, self.y].into_iter().chain(self.z).chain(self.m)
    }
}

/// The points of a line or ring.
#[derive(Clone, Debug)]
pub struct Points<'a> {
    ty: ShapeType,
    big_endian: bool,
    bytes: &'a [u8],
}

#[inline]
fn number(bytes: [u8; 8], big_endian: bool) -> f64 {
    if big_endian { f64::from_be_bytes(bytes) } else { f64::from_le_bytes(bytes) }
}

impl<'a> Points<'a> {
    /// Every number of every point, in order.
    #[inline]
    pub fn numbers(&self) -> impl Iterator<Item = f64> + use<'a> {
        let big_endian = self.big_endian;
        self.bytes.as_chunks().0.iter().map(move |&bytes| number(bytes, big_endian))
    }

    /// The x and y of the first point and of the last.
    #[inline]
    pub(super) fn ends(&self) -> Option<([f64; 2], [f64; 2])> {
        let last = self.bytes.len().checked_sub(8 * self.ty.dimensions())?;
        self.xy().next().zip(Self { bytes: &self.bytes[last..], ..*self }.xy().next())
    }

    /// The x and y of every point.
    #[inline]
    pub fn xy(&self) -> impl Iterator<Item = [f64; 2]> + use<'a> {
        let (big_endian, step) = (self.big_endian, self.ty.dimensions());
        let mut rest: &[[u8; 8]] = self.bytes.as_chunks().0;
        std::iter::from_fn(move || {
            rest.split_off(..step).map(|p| [number(p[0], big_endian), number(p[1], big_endian)])
        })
    }
}

impl Iterator for Points<'_> {
    type Item = Point;

    #[inline]
    fn next(&mut self) -> Option<Point> {
        let bytes = take_points(&mut self.bytes, 1, self.ty).ok()?;
        let mut numbers = Self { bytes, ..*self }.numbers();
        let (x, y) = (numbers.next()?, numbers.next()?);
        let z = if self.ty.z { numbers.next() } else { None };
        Some(Point { x, y, z, m: numbers.next() })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let left = self.bytes.len() / (8 * self.ty.dimensions());
        (left, Some(left))
    }
}

impl ExactSizeIterator for Points<'_> {}

/// The rings of a polygon.
#[derive(Clone, Debug)]
pub struct Rings<'a> {
    left: u32,
    rest: Points<'a>,
}

impl<'a> Iterator for Rings<'a> {
    type Item = Points<'a>;

    #[inline]
    fn next(&mut self) -> Option<Points<'a>> {
        self.left = self.left.checked_sub(1)?;
        let count = take_u32(&mut self.rest.bytes, self.rest.big_endian).ok()?;
        let bytes = take_points(&mut self.rest.bytes, count, self.rest.ty).ok()?;
        Some(Points { bytes, ..self.rest })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left as usize, Some(self.left as usize))
    }
}

impl ExactSizeIterator for Rings<'_> {}

/// The members of a collection, a compound curve or a curve polygon.
#[derive(Clone, Debug)]
pub struct Members<'a> {
    left: u32,
    bytes: &'a [u8],
}

impl<'a> Members<'a> {
    /// The recursive step of [`Shape::for_each_run`], kept apart so that the rest can be inlined.
    fn for_each_run(self, visit: &mut impl FnMut(Kind, Points<'a>)) {
        for member in self {
            member.for_each_run(visit);
        }
    }
}

impl<'a> Iterator for Members<'a> {
    type Item = Shape<'a>;

    #[inline]
    fn next(&mut self) -> Option<Shape<'a>> {
        self.left = self.left.checked_sub(1)?;
        Shape::take(&mut self.bytes, 0).ok()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left as usize, Some(self.left as usize))
    }
}

impl ExactSizeIterator for Members<'_> {}
