//! The functions that geodatafusion computes, behind the same checks and types as the others.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray};
use arrow::datatypes::{DataType, Field as ArrowField};
use datafusion::logical_expr::{ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDFImpl};
use geoarrow_array::GeoArrowArray;
use geoarrow_schema::WkbType;
use geodatafusion::udf::geo::processing::{Centroid, ConvexHull, PointOnSurface};
use geostrata_model::geometry::{self, Shape};
use geostrata_model::{Error, Result, Type, Value};

use super::call::{Body, Call, Function};
use super::planar;
use super::relate::guarded;
use crate::error::ours;

pub(super) fn functions() -> Vec<Function> {
    vec![
        borrow::<Centroid>("st_centroid"),
        borrow::<ConvexHull>("st_convexhull"),
        borrow::<PointOnSurface>("st_pointonsurface"),
    ]
}

fn borrow<F: ScalarUDFImpl + Default>(name: &'static str) -> Function {
    let function = F::default();
    Function::new(
        name,
        "g",
        Type::Geometry,
        Body::Batch(Box::new(move |call| run(&function, call))),
    )
}

fn run(function: &dyn ScalarUDFImpl, call: &Call<'_>) -> Result<ArrayRef> {
    let name = function.name();
    // `geo` has no empty point, so empty geometries go in as nulls and get their answers here.
    let is_hull = name == "st_convexhull";
    let for_empty =
        |wkb: &[u8]| if is_hull { Ok(wkb.to_vec()) } else { planar::from_text("POINT EMPTY") };
    let shapes = call.each(Type::Geometry, &|row| {
        let shape: Shape<'_> = row.shape(0)?;
        planar::workable(&shape)?;
        Ok(if shape.is_empty() { Value::Null } else { Value::Geometry(row.wkb(0).to_vec()) })
    })?;
    let empties = call.each(Type::Geometry, &|row| {
        Ok(if row.shape(0)?.is_empty() {
            Value::Geometry(for_empty(row.wkb(0))?)
        } else {
            Value::Null
        })
    })?;
    if shapes.null_count() == shapes.len() {
        return Ok(empties);
    }
    let (mut args, mut arg_fields) = (call.given.args.clone(), call.given.arg_fields.clone());
    let wkb = ArrowField::new("", DataType::Binary, true).with_extension_type(WkbType::default());
    (args[0], arg_fields[0]) = (ColumnarValue::Array(shapes.clone()), Arc::new(wkb));
    let scalar_arguments = &vec![None; args.len()];
    let described = ReturnFieldArgs { arg_fields: &arg_fields, scalar_arguments };
    let field = function.return_field_from_args(described).map_err(ours)?;
    let arguments = ScalarFunctionArgs {
        args,
        arg_fields,
        number_rows: call.rows,
        return_field: field.clone(),
        config_options: call.given.config_options.clone(),
    };
    let result = guarded(|| function.invoke_with_args(arguments).map_err(ours))?;
    let result = result.into_array(call.rows).map_err(ours)?;
    let wkb = geoarrow_array::array::from_arrow_array(&result, &field)
        .and_then(|native| geoarrow_array::cast::to_wkb::<i32>(native.as_ref()))
        .map_err(|error| Error::invalid(error.to_string()))?;
    let result = geometry::normalize(wkb.to_array_ref().as_binary())?;
    let result = if is_hull { collapsed(result.as_binary())? } else { result };
    Ok(arrow::compute::kernels::zip::zip(&arrow::compute::is_null(&shapes)?, &empties, &result)?)
}

/// The hull of points on one line comes as a polygon without area. It becomes that line, or a point.
fn collapsed(hulls: &BinaryArray) -> Result<ArrayRef> {
    let collapse = |wkb: &[u8]| -> Result<Vec<u8>> {
        let mut corners: Vec<[f64; 2]> = Vec::new();
        Shape::parse(wkb)?.for_each_run(&mut |_, ring| corners.extend(ring.xy()));
        corners.sort_by(|a, b| a[0].total_cmp(&b[0]).then(a[1].total_cmp(&b[1])));
        corners.dedup();
        Ok(match corners[..] {
            [only] => planar::write(&geo::Geometry::Point(only.into())),
            [a, b] => planar::write(&geo::Geometry::LineString(vec![a, b].into())),
            _ => wkb.to_vec(),
        })
    };
    let each = hulls.iter().map(|wkb| wkb.map(collapse).transpose());
    Ok(Arc::new(each.collect::<Result<BinaryArray>>()?))
}
