//! The one stored spelling of a geometry.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BinaryArray, BinaryBuilder};

use super::{Body, Kind, Points, Shape, ShapeType};
use crate::convert::Misfit;
use crate::{Error, Result};

/// The bits of the only NaN in normalized WKB.
const NAN: u64 = 0x7ff8 << 48;

/// Checks every value and gives it its one stored spelling: little-endian ISO WKB (EWKB is read
/// too) with one NaN. An array that is already so is returned without a copy.
///
/// The CRS belongs to the column, so the SRID of EWKB is left out: take it from [`Shape::srid`]
/// first. Values that name different SRIDs are misfits.
pub fn normalize(array: &BinaryArray) -> Result<ArrayRef, Misfit> {
    crate::convert::size::check(array)?;
    if array.iter().flatten().all(|wkb| Shape::parse(wkb).is_ok_and(|shape| is_normal(&shape))) {
        return Ok(Arc::new(array.clone()));
    }
    let mut builder = BinaryBuilder::with_capacity(array.len(), 0);
    let (mut rewritten, mut first_srid) = (Vec::new(), None);
    for (index, wkb) in array.iter().enumerate() {
        let Some(wkb) = wkb else {
            builder.append_null();
            continue;
        };
        rewritten.clear();
        let srid =
            normalize_into(wkb, &mut rewritten).map_err(|error| Misfit { index, error })?.srid();
        first_srid = first_srid.or(srid);
        if let Some((srid, first)) = srid.zip(first_srid).filter(|(srid, first)| srid != first) {
            let error =
                Error::invalid(format!("the geometry has SRID {srid}, and an earlier one {first}"))
                    .with_hint("transform the whole column to one coordinate system");
            return Err(Misfit { index, error });
        }
        builder.append_value(&rewritten);
    }
    Ok(Arc::new(builder.finish()))
}

/// Appends one value as [`normalize`] spells it, and returns the shape as it was given.
#[inline]
pub fn normalize_into<'a>(wkb: &'a [u8], out: &mut Vec<u8>) -> Result<Shape<'a>> {
    let shape = Shape::parse(wkb)?;
    if is_normal(&shape) {
        out.extend_from_slice(wkb);
    } else {
        rewrite(&shape, shape.ty(), out);
    }
    Ok(shape)
}

/// A shape with any NaN, an empty point included, counts as not normal: those are rare, and
/// rewriting one does no harm.
#[inline]
fn is_normal(shape: &Shape<'_>) -> bool {
    let mut nan = false;
    shape.for_each_run(&mut |kind, points| {
        nan |= points.numbers().fold(false, |nan, number| nan | number.is_nan());
        nan |= kind == Kind::Point && points.len() == 0;
    });
    shape.plain && !nan
}

fn rewrite(shape: &Shape<'_>, outer: ShapeType, out: &mut Vec<u8>) {
    let ty = ShapeType { kind: shape.ty().kind, ..outer };
    let put_run = |points: Points<'_>, out: &mut Vec<u8>| {
        put_count(points.len(), out);
        points.numbers().for_each(|number| put_number(number, out));
    };
    ty.write_header(out);
    match shape.body() {
        Body::Points(points) if ty.kind == Kind::Point => put_point(points.numbers(), ty, out),
        Body::Points(points) => put_run(points, out),
        Body::Rings(rings) => {
            put_count(rings.len(), out);
            rings.for_each(|ring| put_run(ring, out));
        }
        Body::Members(members) => {
            put_count(members.len(), out);
            members.for_each(|member| rewrite(&member, ty, out));
        }
    }
}

/// Appends the body of a Point, which is empty if there are no numbers.
pub(super) fn put_point(numbers: impl Iterator<Item = f64>, ty: ShapeType, out: &mut Vec<u8>) {
    numbers
        .chain(std::iter::repeat(f64::NAN))
        .take(ty.dimensions())
        .for_each(|number| put_number(number, out));
}

pub(super) fn put_number(number: f64, out: &mut Vec<u8>) {
    let bits = if number.is_nan() { NAN } else { number.to_bits() };
    out.extend_from_slice(&bits.to_le_bytes());
}

pub(super) fn put_count(count: usize, out: &mut Vec<u8>) {
    out.extend_from_slice(&(count as u32).to_le_bytes());
}
