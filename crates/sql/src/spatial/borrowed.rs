//! The functions that geodatafusion computes, behind the same checks and types as the others.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray};
use arrow::datatypes::{DataType, Field as ArrowField};
use datafusion::logical_expr::{ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDFImpl};
use geoarrow_array::GeoArrowArray;
use geoarrow_schema::WkbType;
use geodatafusion::udf::geo::{processing, validation};
use geodatafusion::udf::native::accessors;
use geostrata_model::geometry::{self, Shape};
use geostrata_model::{Error, Result, Type, Value};

use super::call::{Body, Call, Function};
use super::planar;
use super::relate::guarded;
use crate::error::ours;

pub(super) fn functions() -> Vec<Function> {
    use Type::{Boolean, Geometry, Int32, Text};
    use processing::*;
    vec![
        borrow::<Centroid>("st_centroid", "g", Geometry),
        borrow::<ConvexHull>("st_convexhull", "g", Geometry),
        borrow::<OrientedEnvelope>("st_orientedenvelope", "g", Geometry),
        borrow::<PointOnSurface>("st_pointonsurface", "g", Geometry),
        borrow::<Simplify>("st_simplify", "gn", Geometry),
        borrow::<SimplifyVW>("st_simplifyvw", "gn", Geometry),
        borrow::<SimplifyPreserveTopology>("st_simplifypreservetopology", "gn", Geometry),
        borrow::<accessors::StartPoint>("st_startpoint", "g", Geometry),
        borrow::<accessors::EndPoint>("st_endpoint", "g", Geometry),
        borrow::<accessors::IsClosed>("st_isclosed", "g", Boolean),
        borrow::<accessors::NumInteriorRings>("st_numinteriorrings", "g", Int32),
        borrow::<validation::IsValid>("st_isvalid", "g", Boolean),
        borrow::<validation::IsValidReason>("st_isvalidreason", "g", Text),
    ]
}

fn borrow<F: ScalarUDFImpl + Default>(
    name: &'static str,
    takes: &'static str,
    ty: Type,
) -> Function {
    let function = F::default();
    Function::new(name, takes, ty, Body::Batch(Box::new(move |call| run(&function, call, ty))))
}

fn run(function: &dyn ScalarUDFImpl, call: &Call<'_>, gives: Type) -> Result<ArrayRef> {
    let name = function.name();
    // `geo` has no empty point, so empty geometries go in as nulls and get their answers here.
    let for_empty = |wkb: &[u8]| match name {
        "st_isvalid" => Value::Boolean(true),
        "st_isvalidreason" => "Valid Geometry".into(),
        "st_startpoint" | "st_endpoint" => Value::Null,
        _ if gives == Type::Geometry => Value::Geometry(wkb.to_vec()),
        _ => Value::Null,
    };
    let shapes = call.each(Type::Geometry, &|row| {
        let shape: Shape<'_> = row.shape(0)?;
        if name.starts_with("st_isvalid") {
            planar::straight(&shape)
        } else {
            planar::workable(&shape)
        }?;
        if row.count() > 1 {
            row.number(1).and(planar::flat(&shape))?;
        }
        Ok(if shape.is_empty() { Value::Null } else { Value::Geometry(row.wkb(0).to_vec()) })
    })?;
    let empties = call.each(gives, &|row| {
        Ok(if row.shape(0)?.is_empty() { for_empty(row.wkb(0)) } else { Value::Null })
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
    let result = if gives == Type::Geometry {
        let wkb = geoarrow_array::array::from_arrow_array(&result, &field)
            .and_then(|native| geoarrow_array::cast::to_wkb::<i32>(native.as_ref()))
            .map_err(|error| Error::invalid(error.to_string()))?;
        let shapes = geometry::normalize(wkb.to_array_ref().as_binary())?;
        let is_hull = matches!(name, "st_convexhull" | "st_orientedenvelope");
        if is_hull { collapsed(shapes.as_binary())? } else { shapes }
    } else {
        arrow::compute::cast(&result, &gives.arrow())?
    };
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
