//! From WKB to a record of the `.shp`.

use std::convert::identity;

use geostrata_model::Result;
use geostrata_model::geometry::{
    Body, Kind, Measures, Point, Points, Shape, ShapeType, canonical, flatten, signed_area,
};

use super::NO_MEASURE;
use super::decode::{LINE, MULTIPOINT, POINT, POLYGON, Record};
use crate::Loss;
use crate::binary::{lose, put_count};

/// The one kind of shape, and the dimensions, that all records of a file have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Layout {
    family: u32,
    z: bool,
    m: bool,
}

impl Layout {
    pub(super) const POINTS: Self = Self { family: POINT, z: false, m: false };

    /// The layout that holds a type; none for a collection.
    pub(super) fn of(ty: ShapeType) -> Option<Self> {
        let family = match ty.kind.flattened() {
            Kind::Point => POINT,
            Kind::MultiPoint => MULTIPOINT,
            Kind::LineString | Kind::MultiLineString => LINE,
            Kind::Polygon | Kind::MultiPolygon => POLYGON,
            _ => return None,
        };
        Some(Self { family, z: ty.z, m: ty.m })
    }

    /// This one, widened as far as it can be to hold the other's shapes too.
    pub(super) fn join(self, other: Self) -> Self {
        match (self.family, other.family) {
            (POINT, MULTIPOINT) | (MULTIPOINT, POINT) => {
                Self { family: MULTIPOINT, z: self.z | other.z, m: self.m | other.m }
            }
            (family, theirs) if family == theirs => {
                Self { family, z: self.z | other.z, m: self.m | other.m }
            }
            _ => self,
        }
    }

    pub(super) fn code(self) -> u32 {
        self.family + if self.z { 10 } else { 20 * u32::from(self.m) }
    }
}

/// The least and greatest x, y, z and m.
#[derive(Clone, Copy)]
pub(super) struct Ranges([[f64; 2]; 4]);

impl Ranges {
    pub(super) const NOTHING: Self = Self([[f64::INFINITY, f64::NEG_INFINITY]; 4]);

    pub(super) fn add(&mut self, other: [[f64; 2]; 4]) {
        for (own, other) in self.0.iter_mut().zip(other) {
            *own = [own[0].min(other[0]), own[1].max(other[1])];
        }
    }

    pub(super) fn get(self) -> [[f64; 2]; 4] {
        self.0
    }

    /// In the order of a file's header, with zeros for what has no values.
    pub(super) fn numbers(self) -> [f64; 8] {
        let [x, y, z, m] = self.0.map(|range| if range[0] <= range[1] { range } else { [0.0; 2] });
        [x[0], y[0], x[1], y[1], z[0], z[1], m[0], m[1]]
    }
}

pub(super) struct Encoder {
    layout: Layout,
    loss: Loss,
    pub(super) ranges: Ranges,
    points: Vec<Point>,
    starts: Vec<usize>,
    read_back: Vec<u8>,
}

impl Encoder {
    pub(super) fn new(layout: Layout, loss: Loss) -> Self {
        let (points, starts, read_back) = Default::default();
        Self { layout, loss, ranges: Ranges::NOTHING, points, starts, read_back }
    }

    /// Appends a record's contents.
    pub(super) fn encode(&mut self, wkb: Option<&[u8]>, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        match wkb {
            Some(wkb) if self.gather(wkb)? => self.put(out),
            _ => {
                put_count(0, out);
                return Ok(());
            }
        }
        if self.loss == Loss::Accept {
            return Ok(());
        }
        self.read_back.clear();
        let record = Record::parse(&out[start..])?;
        let has_measures = record.has_measures();
        record.write(has_measures, &mut self.read_back)?;
        let Some(wkb) = wkb.filter(|&wkb| wkb != self.read_back) else { return Ok(()) };
        // The direction of rings, and one part as a multi geometry, are only spelling.
        if canonical(wkb, &identity)? == canonical(&self.read_back, &identity)? {
            return Ok(());
        }
        let (given, found) = (Shape::parse(wkb)?.ty(), Shape::parse(&self.read_back)?.ty());
        if (given.z, given.m) != (found.z, found.m) {
            let problem = format!("in this Shapefile the {given} would come back as a {found}");
            lose(self.loss, problem, "write it so")
        } else {
            let problem =
                format!("in a Shapefile the {given} would not keep its parts as they are");
            lose(self.loss, problem, "write it anyway")
        }
    }

    /// Collects the points and parts. Returns whether there is anything to write.
    fn gather(&mut self, wkb: &[u8]) -> Result<bool> {
        let (mut shape, mut flat) = (Shape::parse(wkb)?, Vec::new());
        let ty = shape.ty();
        if shape.is_empty() {
            lose(self.loss, "a Shapefile cannot hold an empty geometry", "write it as null")?;
            return Ok(false);
        }
        if Layout::of(ty).is_none_or(|own| own.join(self.layout).family != self.layout.family) {
            let problem = format!(
                "a Shapefile holds only points, only lines or only polygons, so not this {ty}"
            );
            lose(self.loss, problem, "write such geometries as null")?;
            return Ok(false);
        }
        if !shape.is_simple() {
            let problem = format!("a Shapefile cannot hold a {ty}");
            lose(self.loss, problem, "write it as plain lines or polygons")?;
            flatten(wkb, Measures::Keep, &mut flat)?;
            shape = Shape::parse(&flat)?;
        }
        self.points.clear();
        self.starts.clear();
        self.add(&shape);
        Ok(!self.points.is_empty())
    }

    fn add(&mut self, shape: &Shape<'_>) {
        match shape.body() {
            Body::Points(points) => self.add_run(points),
            Body::Members(members) => members.for_each(|member| self.add(&member)),
            Body::Rings(rings) => {
                for (index, ring) in rings.enumerate() {
                    let (start, area) = (self.points.len(), signed_area(ring.xy()));
                    self.add_run(ring);
                    if if index == 0 { area > 0.0 } else { area < 0.0 } {
                        self.points[start..].reverse();
                    }
                }
            }
        }
    }

    fn add_run(&mut self, points: Points<'_>) {
        self.starts.extend((points.len() > 0).then_some(self.points.len()));
        self.points.extend(points);
    }

    fn put(&mut self, out: &mut Vec<u8>) {
        let (Layout { family, z, m }, mut ranges) = (self.layout, Ranges::NOTHING);
        for point in &self.points {
            let numbers = [point.x, point.y, point.z.unwrap_or(0.0), point.m.unwrap_or(f64::NAN)];
            ranges.add(numbers.map(|number| [number; 2]));
        }
        self.ranges.add(ranges.0);
        let limits = ranges.numbers().map(f64::to_le_bytes);
        put_count(self.layout.code() as usize, out);
        if family != POINT {
            out.extend_from_slice(limits[..4].as_flattened());
            let starts = if family == MULTIPOINT { &[][..] } else { &self.starts };
            if !starts.is_empty() {
                put_count(starts.len(), out);
            }
            put_count(self.points.len(), out);
            starts.iter().for_each(|&start| put_count(start, out));
        }
        for point in &self.points {
            out.extend_from_slice([point.x, point.y].map(f64::to_le_bytes).as_flattened());
        }
        let mut put_numbers = |range: &[[u8; 8]], number: &dyn Fn(&Point) -> f64| {
            out.extend_from_slice(if family == POINT { &[] } else { range.as_flattened() });
            self.points
                .iter()
                .for_each(|point| out.extend_from_slice(&number(point).to_le_bytes()));
        };
        if z {
            put_numbers(&limits[4..6], &|point| point.z.unwrap_or(0.0));
        }
        // M is optional, except in a point with Z.
        if m || z && family == POINT {
            put_numbers(&limits[6..], &|point| point.m.unwrap_or(NO_MEASURE * 10.0));
        }
    }
}
