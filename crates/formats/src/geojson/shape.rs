//! Geometry objects to and from WKB.

use std::fmt;

use geostrata_model::convert::{quote, write_float};
use geostrata_model::geometry::{Body, Kind, Measures, Points, Shape, ShapeType, flatten};
use geostrata_model::{Error, Result, hint};
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, SeqAccess, Visitor};

use super::object::Object;
use crate::Loss;

/// Nested arrays of numbers, flat and in order, because the type may come after them.
#[derive(Default)]
pub(super) struct Coordinates(Vec<Node>);

#[derive(Clone, Copy)]
enum Node {
    /// An array with this many items, which follow.
    Array(usize),
    Number(f64),
}

impl<'a> Deserialize<'a> for Coordinates {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        let mut coordinates = Self(Vec::with_capacity(64));
        DeserializeSeed::deserialize(&mut coordinates, deserializer)?;
        Ok(coordinates)
    }
}

impl<'a> DeserializeSeed<'a> for &mut Coordinates {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'a> Visitor<'a> for &mut Coordinates {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("coordinates as arrays of numbers")
    }

    fn visit_f64<E>(self, number: f64) -> Result<(), E> {
        self.0.push(Node::Number(number));
        Ok(())
    }

    fn visit_i64<E: serde::de::Error>(self, number: i64) -> Result<(), E> {
        self.visit_f64(number as f64)
    }

    fn visit_u64<E: serde::de::Error>(self, number: u64) -> Result<(), E> {
        self.visit_f64(number as f64)
    }

    fn visit_seq<S: SeqAccess<'a>>(self, mut items: S) -> Result<(), S::Error> {
        let (place, mut count) = (self.0.len(), 0);
        self.0.push(Node::Array(0));
        while items.next_element_seed(&mut *self)?.is_some() {
            count += 1;
        }
        self.0[place] = Node::Array(count);
        Ok(())
    }
}

/// The kind of a geometry object.
pub(super) fn kind<C>(object: &Object<'_, C>) -> Result<Kind> {
    Kind::from_name(&object.ty).filter(|kind| kind.is_simple()).ok_or_else(|| {
        Error::invalid(format!(
            "{} is not a type that GeoJSON has in this place",
            quote(&object.ty)
        ))
        .with_hint("a file holds features, each with a Point, LineString, Polygon or collection")
    })
}

/// Appends a geometry object as WKB.
pub(super) fn read(object: &Object<'_, Coordinates>, loss: Loss, out: &mut Vec<u8>) -> Result<()> {
    WkbWriter { dimensions: longest_position(object).clamp(2, 4), loss, out }.object(object)
}

fn longest_position(object: &Object<'_, Coordinates>) -> usize {
    let nodes = object.coordinates.iter().flat_map(|coordinates| coordinates.0.windows(2));
    let own =
        nodes.map(|pair| if let [Node::Array(count), Node::Number(_)] = pair { *count } else { 0 });
    own.chain(object.geometries.iter().flatten().map(longest_position)).max().unwrap_or(0)
}

struct WkbWriter<'a> {
    dimensions: usize,
    loss: Loss,
    out: &'a mut Vec<u8>,
}

fn misshapen() -> Error {
    Error::invalid("the coordinates do not suit the geometry's type").with_hint(
        "check how deep the arrays are nested, and that each position has 2 to 4 numbers",
    )
}

impl WkbWriter<'_> {
    fn object(&mut self, object: &Object<'_, Coordinates>) -> Result<()> {
        match (kind(object)?, &object.geometries, &object.coordinates) {
            (Kind::GeometryCollection, Some(members), _) => {
                self.header(Kind::GeometryCollection);
                self.count(members.len());
                members.iter().try_for_each(|member| self.object(member))
            }
            (kind, _, Some(coordinates)) => self.shape(kind, &mut &coordinates.0[..]),
            (kind, ..) => Err(Error::invalid(format!("the {kind} has no coordinates"))
                .with_hint("write null for a feature with no geometry")),
        }
    }

    fn header(&mut self, kind: Kind) {
        ShapeType { kind, z: self.dimensions > 2, m: self.dimensions > 3 }.write_header(self.out);
    }

    fn count(&mut self, count: usize) {
        self.out.extend_from_slice(&(count as u32).to_le_bytes());
    }

    fn shape(&mut self, kind: Kind, nodes: &mut &[Node]) -> Result<()> {
        self.header(kind);
        let member = match kind {
            Kind::Point if matches!(nodes, [Node::Array(0), ..]) => {
                *nodes = &nodes[1..];
                self.out.extend(f64::NAN.to_le_bytes().repeat(self.dimensions));
                return Ok(());
            }
            Kind::Point => return self.position(nodes),
            Kind::LineString => return self.each(nodes, Self::position),
            Kind::Polygon => return self.each(nodes, |wkb, ring| wkb.each(ring, Self::position)),
            Kind::MultiPoint => Kind::Point,
            Kind::MultiLineString => Kind::LineString,
            Kind::MultiPolygon => Kind::Polygon,
            _ => return Err(misshapen()),
        };
        self.each(nodes, |wkb, nodes| wkb.shape(member, nodes))
    }

    fn each(
        &mut self,
        nodes: &mut &[Node],
        item: impl Fn(&mut Self, &mut &[Node]) -> Result<()>,
    ) -> Result<()> {
        let Some(&Node::Array(count)) = nodes.split_off_first() else { return Err(misshapen()) };
        self.count(count);
        (0..count).try_for_each(|_| item(self, nodes))
    }

    fn position(&mut self, nodes: &mut &[Node]) -> Result<()> {
        let Some(&Node::Array(count @ 2..=4)) = nodes.split_off_first() else {
            return Err(misshapen());
        };
        for node in nodes.split_off(..count).ok_or_else(misshapen)? {
            let Node::Number(number) = node else { return Err(misshapen()) };
            self.out.extend_from_slice(&number.to_le_bytes());
        }
        if count < self.dimensions {
            if self.loss == Loss::Refuse {
                return Err(Error::refused(
                    "some positions of the geometry have more numbers than others",
                )
                .with_hint(hint!(
                    "correct it, or add " {accept_loss = true} " to take 0 for the missing heights"
                )));
            }
            self.out.resize(self.out.len() + 8 * (self.dimensions - count), 0);
        }
        Ok(())
    }
}

/// Appends WKB as a geometry object.
pub(super) fn write(wkb: &[u8], loss: Loss, out: &mut String) -> Result<()> {
    let shape = Shape::parse(wkb)?;
    let mut is_finite = true;
    shape.for_each_run(&mut |_, points| is_finite &= points.numbers().all(f64::is_finite));
    let (lost, instead) = match () {
        () if !is_finite => ("a coordinate that is NaN or infinite", "write no geometry"),
        () if !shape.is_simple() => ("curves or surfaces", "write lines and polygons"),
        () if shape.ty().m => ("M values", "drop them"),
        () if shape.ty().z && shape.is_empty() => ("the Z of an empty geometry", "drop it"),
        () if has_empty_point(&shape) => ("an empty point in a MultiPoint", "drop it"),
        () => {
            write_object(&shape, out);
            return Ok(());
        }
    };
    if loss == Loss::Refuse {
        return Err(Error::refused(format!("GeoJSON cannot hold {lost}"))
            .with_hint(hint!("write a .gpkg, or add " {accept_loss = true} " to {instead}")));
    }
    if is_finite {
        let mut flat = Vec::new();
        flatten(wkb, Measures::Drop, &mut flat)?;
        write_object(&Shape::parse(&flat)?, out);
    } else {
        out.push_str("null");
    }
    Ok(())
}

fn has_empty_point(shape: &Shape<'_>) -> bool {
    match (shape.ty().kind, shape.body()) {
        (Kind::MultiPoint, Body::Members(mut points)) => points.any(|point| point.is_empty()),
        (Kind::GeometryCollection, Body::Members(mut members)) => {
            members.any(|m| has_empty_point(&m))
        }
        _ => false,
    }
}

fn write_object(shape: &Shape<'_>, out: &mut String) {
    out.extend(["{\"type\":\"", shape.ty().kind.name()]);
    match shape.body() {
        Body::Members(members) if shape.ty().kind == Kind::GeometryCollection => {
            out.push_str("\",\"geometries\":");
            write_array(members, out, |member, out| write_object(&member, out));
        }
        _ => {
            out.push_str("\",\"coordinates\":");
            write_coordinates(shape, out);
        }
    }
    out.push('}');
}

fn write_coordinates(shape: &Shape<'_>, out: &mut String) {
    match shape.body() {
        Body::Points(point) if shape.ty().kind == Kind::Point => {
            write_array(point.numbers(), out, write_number)
        }
        Body::Points(points) => write_line(points, out),
        Body::Rings(rings) => write_array(rings, out, write_line),
        Body::Members(members) => {
            let kept =
                members.filter(|member| member.ty().kind != Kind::Point || !member.is_empty());
            write_array(kept, out, |member, out| write_coordinates(&member, out));
        }
    }
}

fn write_line(points: Points<'_>, out: &mut String) {
    write_array(points, out, |point, out| write_array(point.numbers(), out, write_number));
}

fn write_number(number: f64, out: &mut String) {
    // Readers take `-0` for the integer zero.
    if number == 0.0 && number.is_sign_negative() {
        out.push_str("-0.0")
    } else {
        write_float(number, out)
    }
}

fn write_array<T>(
    items: impl Iterator<Item = T>,
    out: &mut String,
    write: impl Fn(T, &mut String),
) {
    out.push('[');
    for (index, item) in items.enumerate() {
        if index > 0 {
            out.push(',');
        }
        write(item, out);
    }
    out.push(']');
}
