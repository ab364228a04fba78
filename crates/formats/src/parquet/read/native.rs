//! From GeoArrow's nested lists of coordinates to WKB.

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BinaryBuilder, Float64Array};
use arrow::datatypes::DataType;
use geostrata_model::Error;
use geostrata_model::convert::Misfit;
use geostrata_model::geometry::{Kind, ShapeType};

/// The type of the shapes in a column with this encoding, if the column is laid out that way.
pub(super) fn shape_type(encoding: &str, mut data_type: &DataType) -> Option<ShapeType> {
    let kind = Kind::from_name(encoding)?;
    let depth = match kind {
        Kind::Point => 0,
        Kind::LineString | Kind::MultiPoint => 1,
        Kind::Polygon | Kind::MultiLineString => 2,
        Kind::MultiPolygon => 3,
        _ => return None,
    };
    for _ in 0..depth {
        let (DataType::List(item) | DataType::LargeList(item)) = data_type else { return None };
        data_type = item.data_type();
    }
    let dimensions: String = match data_type {
        DataType::Struct(members)
            if members.iter().all(|member| member.data_type() == &DataType::Float64) =>
        {
            members.iter().map(|member| member.name().as_str()).collect()
        }
        DataType::FixedSizeList(item, 3)
            if item.name() == "xym" && item.data_type() == &DataType::Float64 =>
        {
            "xym".into()
        }
        DataType::FixedSizeList(item, size) if item.data_type() == &DataType::Float64 => {
            "xyzm".get(..*size as usize)?.into()
        }
        _ => return None,
    };
    let known = ["xy", "xyz", "xym", "xyzm"].contains(&dimensions.as_str());
    known.then(|| ShapeType { kind, z: dimensions.contains('z'), m: dimensions.contains('m') })
}

/// Writes the values of an array for which [`shape_type`] gave `ty`.
pub(super) fn to_wkb(array: &ArrayRef, ty: ShapeType) -> Result<BinaryArray, Misfit> {
    let (mut builder, mut wkb) = (BinaryBuilder::with_capacity(array.len(), 0), Vec::new());
    for index in 0..array.len() {
        if array.is_null(index) {
            builder.append_null();
            continue;
        }
        wkb.clear();
        write_shape(array, index, ty, &mut wkb).ok_or_else(|| {
            let error = Error::invalid("a part or a coordinate of the geometry is null");
            Misfit { index, error: error.with_hint("repair or remove the row") }
        })?;
        builder.append_value(&wkb);
    }
    Ok(builder.finish())
}

fn write_shape(array: &dyn Array, index: usize, ty: ShapeType, out: &mut Vec<u8>) -> Option<()> {
    ty.write_header(out);
    let kind = match ty.kind {
        Kind::Point => return write_points(array, index..index + 1, out),
        Kind::LineString => return write_line(array, index, out),
        Kind::Polygon => {
            let (rings, mut range) = write_count(array, index, out)?;
            return range.try_for_each(|ring| write_line(rings, ring, out));
        }
        Kind::MultiPoint => Kind::Point,
        Kind::MultiLineString => Kind::LineString,
        _ => Kind::Polygon,
    };
    let (members, mut range) = write_count(array, index, out)?;
    range.try_for_each(|member| write_shape(members, member, ShapeType { kind, ..ty }, out))
}

fn write_line(array: &dyn Array, index: usize, out: &mut Vec<u8>) -> Option<()> {
    let (points, range) = write_count(array, index, out)?;
    write_points(points, range, out)
}

/// Writes the length of one list, and returns where its items are.
fn write_count<'a>(
    array: &'a dyn Array,
    index: usize,
    out: &mut Vec<u8>,
) -> Option<(&'a dyn Array, std::ops::Range<usize>)> {
    let (items, range) = super::nested::items(array, index).filter(|_| array.is_valid(index))?;
    out.extend_from_slice(&u32::try_from(range.len()).ok()?.to_le_bytes());
    Some((items, range))
}

fn write_points(array: &dyn Array, range: std::ops::Range<usize>, out: &mut Vec<u8>) -> Option<()> {
    let mut write = |numbers: &Float64Array, index: usize| {
        numbers.is_valid(index).then(|| out.extend_from_slice(&numbers.value(index).to_le_bytes()))
    };
    if array.nulls().is_some_and(|nulls| range.clone().any(|point| nulls.is_null(point))) {
        return None;
    }
    if let Some(separated) = array.as_struct_opt() {
        let axes: Vec<&Float64Array> =
            separated.columns().iter().map(AsArray::as_primitive).collect();
        return range
            .into_iter()
            .try_for_each(|point| axes.iter().try_for_each(|axis| write(axis, point)));
    }
    let interleaved = array.as_fixed_size_list();
    let (numbers, size) =
        (interleaved.values().as_primitive(), interleaved.value_length() as usize);
    (range.start * size..range.end * size).try_for_each(|index| write(numbers, index))
}
