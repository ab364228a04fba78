//! Between FlatGeobuf's geometry tables and WKB. Their codes for the kinds are the same.

use std::ops::Range;

use flatbuffers::{FlatBufferBuilder, Vector, WIPOffset};
use flatgeobuf::{Geometry, GeometryArgs, GeometryType};
use geostrata_model::Result;
use geostrata_model::geometry::{Body, Kind, Points, Shape, ShapeType};

use crate::binary::{damaged, put_count};

/// Appends a geometry as WKB. `code` is its kind, unless it names its own.
pub(super) fn decode(
    geometry: &Geometry<'_>,
    code: u8,
    [z, m]: [bool; 2],
    out: &mut Vec<u8>,
) -> Result<()> {
    let code = Some(geometry.type_().0).filter(|&own| own != 0).unwrap_or(code);
    let kind =
        Kind::from_code(code.into()).ok_or_else(|| damaged("the geometry has no known type"))?;
    let ty = ShapeType { kind, z, m };
    let ill_formed = || damaged("the geometry is not well-formed");
    let Some(member) = member_code(kind) else {
        return Runs::of(geometry, ty).and_then(|runs| runs.write(out)).ok_or_else(ill_formed);
    };
    let parts = geometry.parts().unwrap_or_default();
    if parts.is_empty() && geometry.xy().is_some_and(|xy| !xy.is_empty()) {
        return Err(ill_formed());
    }
    ty.write_header(out);
    put_count(parts.len(), out);
    parts.iter().try_for_each(|part| decode(&part, member, [z, m], out))
}

/// For kinds whose members are tables of their own, the code that those may leave out.
fn member_code(kind: Kind) -> Option<u8> {
    use Kind::*;
    match kind {
        MultiPolygon | PolyhedralSurface => Some(Polygon as u8),
        GeometryCollection | CompoundCurve | CurvePolygon | MultiCurve | MultiSurface => Some(0),
        _ => None,
    }
}

/// The coordinates of one table.
struct Runs<'a> {
    ty: ShapeType,
    xy: &'a [[u8; 16]],
    /// Z and M, as far as the type has them.
    others: [Option<&'a [[u8; 8]]>; 2],
    ends: Vector<'a, u32>,
}

impl<'a> Runs<'a> {
    fn of(geometry: &Geometry<'a>, ty: ShapeType) -> Option<Self> {
        let bytes = |numbers: Option<Vector<'a, f64>>| numbers.map_or(&[][..], |it| it.bytes());
        let (xy, []) = bytes(geometry.xy()).as_chunks() else { return None };
        let others = [(ty.z, geometry.z()), (ty.m, geometry.m())]
            .map(|(is_there, numbers)| is_there.then(|| bytes(numbers).as_chunks().0));
        let is_whole = others.iter().flatten().all(|numbers| numbers.len() == xy.len());
        is_whole.then(|| Self { ty, xy, others, ends: geometry.ends().unwrap_or_default() })
    }

    fn put(&self, points: Range<usize>, out: &mut Vec<u8>) {
        if self.ty.dimensions() == 2 {
            return out.extend_from_slice(self.xy[points].as_flattened());
        }
        for point in points {
            out.extend_from_slice(&self.xy[point]);
            self.others.iter().flatten().for_each(|numbers| out.extend_from_slice(&numbers[point]));
        }
    }

    fn write(&self, out: &mut Vec<u8>) -> Option<()> {
        let (count, kind) = (self.xy.len(), self.ty.kind);
        self.ty.write_header(out);
        match (kind, count) {
            (Kind::Point, 0) => out.extend(f64::NAN.to_le_bytes().repeat(self.ty.dimensions())),
            (Kind::Point, 1) => self.put(0..1, out),
            (Kind::Point, _) => return None,
            (Kind::LineString | Kind::CircularString, _) => {
                put_count(count, out);
                self.put(0..count, out);
            }
            (Kind::MultiPoint, _) => {
                put_count(count, out);
                for point in 0..count {
                    ShapeType { kind: Kind::Point, ..self.ty }.write_header(out);
                    self.put(point..point + 1, out);
                }
            }
            _ => return self.write_runs(out),
        }
        Some(())
    }

    fn write_runs(&self, out: &mut Vec<u8>) -> Option<()> {
        let count = self.xy.len();
        // A lone run needs no end, and readers pass over one that is given.
        let runs = self.ends.len().max(usize::from(count > 0));
        let mut start = 0;
        put_count(runs, out);
        for run in 0..runs {
            let end = if runs == 1 { count } else { self.ends.get(run) as usize };
            let points = (start..=count).contains(&end).then_some(start..end)?;
            start = end;
            match self.ty.kind {
                Kind::MultiLineString => {
                    ShapeType { kind: Kind::LineString, ..self.ty }.write_header(out)
                }
                Kind::Tin => {
                    ShapeType { kind: Kind::Triangle, ..self.ty }.write_header(out);
                    put_count(usize::from(!points.is_empty()), out);
                    if points.is_empty() {
                        continue;
                    }
                }
                _ => {}
            }
            put_count(points.len(), out);
            self.put(points, out);
        }
        (start == count).then_some(())
    }
}

/// Buffers for making geometry tables.
#[derive(Default)]
pub(super) struct Encoder {
    xy: Vec<f64>,
    z: Vec<f64>,
    m: Vec<f64>,
    ends: Vec<u32>,
}

impl Encoder {
    /// Makes a table with these dimensions. A Z that the shape lacks is 0, and an M is NaN.
    pub(super) fn encode<'a>(
        &mut self,
        shape: &Shape<'_>,
        [z, m]: [bool; 2],
        builder: &mut FlatBufferBuilder<'a>,
    ) -> WIPOffset<Geometry<'a>> {
        let kind = shape.ty().kind;
        let mut table = GeometryArgs { type_: GeometryType(kind as u8), ..GeometryArgs::default() };
        if let (Some(_), Body::Members(members)) = (member_code(kind), shape.body()) {
            let parts: Vec<_> =
                members.map(|member| self.encode(&member, [z, m], builder)).collect();
            table.parts = Some(builder.create_vector(&parts));
            return Geometry::create(builder, &table);
        }
        [&mut self.xy, &mut self.z, &mut self.m].into_iter().for_each(Vec::clear);
        self.ends.clear();
        shape.for_each_run(&mut |owner, points| self.add(owner, points, z || m));
        let has_runs = !matches!(
            kind,
            Kind::Point | Kind::MultiPoint | Kind::LineString | Kind::CircularString
        );
        // Older GDAL wants the ends of a MultiLineString, however few.
        if kind == Kind::MultiLineString || has_runs && (self.ends.len() > 1 || self.ends == [0]) {
            table.ends = Some(builder.create_vector(&self.ends));
        }
        table.xy = Some(builder.create_vector(&self.xy));
        table.z = z.then(|| builder.create_vector(&self.z));
        table.m = m.then(|| builder.create_vector(&self.m));
        Geometry::create(builder, &table)
    }

    fn add(&mut self, owner: Kind, points: Points<'_>, has_others: bool) {
        if owner == Kind::Point && points.len() == 0 {
            self.xy.extend([f64::NAN; 2]);
            self.z.push(f64::NAN);
            self.m.push(f64::NAN);
        }
        self.xy.extend(points.xy().flatten());
        for point in points.take(if has_others { usize::MAX } else { 0 }) {
            self.z.push(point.z.unwrap_or(0.0));
            self.m.push(point.m.unwrap_or(f64::NAN));
        }
        self.ends.push((self.xy.len() / 2) as u32);
    }
}
