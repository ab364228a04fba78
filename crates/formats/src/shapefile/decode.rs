//! From a record of the `.shp` to WKB.

use std::collections::HashSet;
use std::ops::Range;

use geostrata_model::Result;
use geostrata_model::geometry::{Kind, ShapeType};

use super::NO_MEASURE;
use super::rings::{Xy, polygons};
use crate::binary::{damaged, put_count};

pub(super) const POINT: u32 = 1;
pub(super) const LINE: u32 = 3;
pub(super) const POLYGON: u32 = 5;
pub(super) const MULTIPOINT: u32 = 8;
const MULTIPATCH: u32 = 31;

/// The types of a multipatch's parts.
const STRIP: u32 = 0;
const FAN: u32 = 1;
const OUTER_RING: u32 = 2;
const FIRST_RING: u32 = 4;
const LAST_PART_TYPE: u32 = 5;

/// The WKB code to declare for a file of this shape type.
pub(super) fn declared(code: u32, m: bool) -> u32 {
    let kind = match code % 10 {
        POINT if code != MULTIPATCH => Kind::Point,
        LINE => Kind::LineString,
        POLYGON => Kind::Polygon,
        MULTIPOINT => Kind::MultiPoint,
        _ => return 0,
    };
    ShapeType { kind, z: code / 10 == 1, m }.code()
}

/// A record whose lengths have been checked.
#[derive(Default)]
pub(super) struct Record<'a> {
    code: u32,
    starts: &'a [[u8; 4]],
    part_types: &'a [[u8; 4]],
    points: &'a [Xy],
    z: Option<&'a [[u8; 8]]>,
    m: Option<&'a [[u8; 8]]>,
    /// Whether the WKB is to have M.
    is_measured: bool,
}

fn take<'a, const N: usize>(rest: &mut &'a [u8], count: usize) -> Option<&'a [[u8; N]]> {
    Some(rest.split_off(..count.checked_mul(N)?)?.as_chunks().0)
}

fn take_count(rest: &mut &[u8]) -> Option<usize> {
    Some(u32::from_le_bytes(take(rest, 1)?[0]) as usize)
}

impl<'a> Record<'a> {
    pub(super) fn parse(bytes: &'a [u8]) -> Result<Self> {
        Self::take(bytes).ok_or_else(|| damaged("the shape is not well-formed"))
    }

    fn take(mut bytes: &'a [u8]) -> Option<Self> {
        let rest = &mut bytes;
        let code = take_count(rest)? as u32;
        let (is_patch, is_point) = (code == MULTIPATCH, code < 30 && code % 10 == POINT);
        let (mut parts, mut points) = (0, 1);
        match (code / 10, code % 10) {
            (0, 0) => return Some(Self::default()),
            (0..=2, POINT) => {}
            (0..=2, MULTIPOINT) => points = take::<32>(rest, 1).and(take_count(rest))?,
            (0..=2, LINE | POLYGON) | (3, 1) => {
                take::<32>(rest, 1)?;
                (parts, points) = (take_count(rest)?, take_count(rest)?);
            }
            _ => return None,
        }
        let (starts, part_types) =
            (take(rest, parts)?, take(rest, if is_patch { parts } else { 0 })?);
        let mut record =
            Self { code, starts, part_types, points: take(rest, points)?, ..Self::default() };
        let mut numbers =
            || take::<16>(rest, usize::from(!is_point)).and_then(|_| take(rest, points));
        if code / 10 == 1 || is_patch {
            record.z = Some(numbers()?);
        }
        if code > 10 {
            record.m = numbers();
        }
        let is_sound = (0..parts).all(|part| record.part(part).start <= record.part(part).end)
            && (parts == 0 || record.part(0).start == 0);
        is_sound.then_some(record)
    }

    fn part(&self, part: usize) -> Range<usize> {
        let start = |part| self.starts.get(part).map(|&start| u32::from_le_bytes(start) as usize);
        start(part).unwrap_or(0)..start(part + 1).unwrap_or(self.points.len())
    }

    pub(super) fn has_measures(&self) -> bool {
        let is_measure = |&m: &[u8; 8]| !(..NO_MEASURE).contains(&f64::from_le_bytes(m));
        self.m.is_some_and(|measures| measures.iter().any(is_measure))
    }

    /// Appends the WKB, which is nothing for a null shape.
    pub(super) fn write(mut self, is_measured: bool, out: &mut Vec<u8>) -> Result<()> {
        self.is_measured = is_measured;
        let parts = self.starts.len();
        match (self.code, self.code % 10) {
            _ if self.points.is_empty() => {}
            (MULTIPATCH, _) if parts > 0 => self.put_patch(out)?,
            (..MULTIPATCH, POINT) => self.put_point(0, out),
            (_, MULTIPOINT) => {
                self.open(Kind::MultiPoint, self.points.len(), out);
                (0..self.points.len()).for_each(|point| self.put_point(point, out));
            }
            _ if parts == 0 => return Err(damaged("the shape has points and no parts")),
            (_, LINE) => {
                if parts > 1 {
                    self.open(Kind::MultiLineString, parts, out);
                }
                for part in (0..parts).map(|part| self.part(part)) {
                    self.open(Kind::LineString, part.len(), out);
                    self.put_points(part, out);
                }
            }
            _ if parts == 1 => self.put_polygon(&[0], out),
            _ => {
                let polygons = polygons((0..parts).map(|part| &self.points[self.part(part)]));
                if polygons.len() > 1 {
                    self.open(Kind::MultiPolygon, polygons.len(), out);
                }
                polygons.iter().for_each(|rings| self.put_polygon(rings, out));
            }
        }
        Ok(())
    }

    fn ty(&self, kind: Kind) -> ShapeType {
        ShapeType { kind, z: self.z.is_some(), m: self.is_measured }
    }

    fn open(&self, kind: Kind, count: usize, out: &mut Vec<u8>) {
        self.ty(kind).write_header(out);
        put_count(count, out);
    }

    fn put_points(&self, points: Range<usize>, out: &mut Vec<u8>) {
        if self.z.is_none() && !self.is_measured {
            return out.extend_from_slice(self.points[points].as_flattened());
        }
        for point in points {
            out.extend_from_slice(&self.points[point]);
            out.extend(self.z.iter().flat_map(|z| z[point]));
            if self.is_measured {
                out.extend(self.m.map_or(f64::NAN.to_le_bytes(), |m| m[point]));
            }
        }
    }

    fn put_point(&self, point: usize, out: &mut Vec<u8>) {
        self.ty(Kind::Point).write_header(out);
        self.put_points(point..point + 1, out);
    }

    fn put_polygon(&self, rings: &[usize], out: &mut Vec<u8>) {
        self.open(Kind::Polygon, rings.len(), out);
        for ring in rings.iter().map(|&ring| self.part(ring)) {
            let points = &self.points[ring.clone()];
            let is_closed_here = self.code == MULTIPATCH && points.first() != points.last();
            put_count(ring.len() + usize::from(is_closed_here), out);
            self.put_points(ring.clone(), out);
            if is_closed_here {
                self.put_points(ring.start..ring.start + 1, out);
            }
        }
    }

    fn put_tin(&self, triangles: &[[usize; 3]], out: &mut Vec<u8>) {
        self.open(Kind::Tin, triangles.len(), out);
        for &[a, b, c] in triangles {
            self.open(Kind::Triangle, 1, out);
            put_count(4, out);
            [a, b, c, a].into_iter().for_each(|point| self.put_points(point..point + 1, out));
        }
    }

    fn part_type(&self, part: usize) -> u32 {
        u32::from_le_bytes(self.part_types[part])
    }

    /// The triangles, if every part is one and shares an edge with an earlier one.
    fn mesh(&self) -> Option<Vec<[usize; 3]>> {
        let (mut edges, z) = (HashSet::new(), self.z?);
        let place = |point: usize| (self.points[point], z[point]);
        let triangle = |part| {
            let Range { start: a, end } = self.part(part);
            if self.part_type(part) != OUTER_RING || end - a != 4 || place(a) != place(a + 3) {
                return None;
            }
            let edge = |from| (place(from).min(place(from + 1)), place(from).max(place(from + 1)));
            let shared = (a..a + 3).filter(|&from| !edges.insert(edge(from))).count();
            (part == 0 || shared > 0).then_some([a, a + 1, a + 2])
        };
        (0..self.starts.len()).map(triangle).collect::<Option<Vec<_>>>().filter(|all| all.len() > 1)
    }

    /// Each strip or fan is a TIN, and each run of rings a MultiPolygon.
    fn put_patch(&self, out: &mut Vec<u8>) -> Result<()> {
        let parts: Vec<usize> = (0..self.starts.len()).collect();
        if parts.iter().any(|&part| self.part_type(part) > LAST_PART_TYPE) {
            return Err(damaged("the multipatch has a part of an unknown type"));
        }
        if let Some(triangles) = self.mesh() {
            self.put_tin(&triangles, out);
            return Ok(());
        }
        let is_ring = |part| !matches!(self.part_type(part), STRIP | FAN);
        let members: Vec<_> = parts.chunk_by(|&a, &b| is_ring(a) && is_ring(b)).collect();
        if members.len() > 1 {
            self.open(Kind::GeometryCollection, members.len(), out);
        }
        for member in members {
            if is_ring(member[0]) {
                let is_hole = |part| !matches!(self.part_type(part), OUTER_RING | FIRST_RING);
                let polygons: Vec<_> = member.chunk_by(|_, &next| is_hole(next)).collect();
                self.open(Kind::MultiPolygon, polygons.len(), out);
                polygons.into_iter().for_each(|rings| self.put_polygon(rings, out));
            } else {
                let (points, is_fan) = (self.part(member[0]), self.part_type(member[0]) == FAN);
                let triangle =
                    |last| [if is_fan { points.start } else { last - 2 }, last - 1, last];
                self.put_tin(&Vec::from_iter(points.clone().skip(2).map(triangle)), out);
            }
        }
        Ok(())
    }
}
