//! `ST_Dump`, which makes a row of each point, line and polygon in a geometry.
//!
//! The function gives a list of records. [`spell_out`] has the query engine unnest that list, and
//! turns the fields of `(ST_Dump(geom)).geom` and `(…).path` into calls.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, Int32Array, ListArray, StringArray, StructArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field as ArrowField, FieldRef, Fields, Int64Type};
use datafusion::error::Result as Outcome;
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use datafusion::sql::sqlparser::ast::{self, AccessExpr, Subscript};
use geostrata_model::convert::convert;
use geostrata_model::geometry::{Body, Kind, Shape};
use geostrata_model::{Error, Field, GeometryInfo, Result, Type};

use super::call::crs_of;
use super::planar;
use crate::error::theirs;
use crate::{fields, syntax};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Gives {
    Records,
    Geometry,
    /// The whole path as PostgreSQL writes an array, or one step of it.
    Path,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Dump {
    gives: Gives,
    signature: Signature,
}

pub(super) fn functions() -> [ScalarUDF; 3] {
    let signature = || Signature::variadic_any(Volatility::Immutable);
    [Gives::Records, Gives::Geometry, Gives::Path]
        .map(|gives| Dump { gives, signature: signature() }.into())
}

/// Rewrites an expression whose own parts have been rewritten.
pub(crate) fn spell_out(expr: &mut ast::Expr) {
    *expr = match &*expr {
        ast::Expr::Function(call) if call.name.to_string() == "st_dump" => {
            syntax::call("unnest", vec![expr.clone()])
        }
        ast::Expr::CompoundFieldAccess { root, access_chain }
            if matches!(**root, ast::Expr::Nested(_)) =>
        {
            let [AccessExpr::Dot(ast::Expr::Identifier(field)), rest @ ..] = &access_chain[..]
            else {
                return;
            };
            match (field.value.as_str(), rest) {
                ("geom", []) => syntax::call("st_dump_geom", vec![*root.clone()]),
                ("path", []) => syntax::call("st_dump_path", vec![*root.clone()]),
                ("path", [AccessExpr::Subscript(Subscript::Index { index })]) => {
                    syntax::call("st_dump_path", vec![*root.clone(), index.clone()])
                }
                _ => return,
            }
        }
        _ => return,
    };
}

/// Names a selected field after itself, as PostgreSQL does.
pub(crate) fn name_field(item: &mut ast::SelectItem) {
    if let ast::SelectItem::UnnamedExpr(expr @ ast::Expr::Function(call)) = &*item
        && let Some(field) = call.name.to_string().strip_prefix("st_dump_")
    {
        *item =
            ast::SelectItem::ExprWithAlias { expr: expr.clone(), alias: ast::Ident::new(field) };
    }
}

fn add_members(shape: &Shape<'_>, path: &mut Vec<String>, records: &mut Vec<(String, Vec<u8>)>) {
    match (shape.ty().kind, shape.body()) {
        (kind, Body::Members(members))
            if !matches!(kind, Kind::CompoundCurve | Kind::CurvePolygon) =>
        {
            for (member, place) in members.zip(1..) {
                path.push(u32::to_string(&place));
                add_members(&member, path, records);
                path.pop();
            }
        }
        _ => {
            let mut wkb = Vec::new();
            planar::copy(shape, shape.ty(), &mut wkb);
            records.push((format!("{{{}}}", path.join(",")), wkb));
        }
    }
}

fn records(shapes: &ArrayRef, item: &FieldRef, fields: &Fields) -> Result<ArrayRef> {
    let shapes = match shapes.data_type().is_string() {
        true => {
            convert(&arrow::compute::cast(shapes, &DataType::Utf8)?, Type::Text, Type::Geometry)?
        }
        false => arrow::compute::cast(shapes, &DataType::Binary)?,
    };
    let (mut records, mut counts) = (Vec::new(), Vec::new());
    for wkb in shapes.as_binary::<i32>() {
        let before = records.len();
        if let Some(shape) = wkb.map(Shape::parse).transpose()?.filter(|it| !it.is_empty()) {
            add_members(&shape, &mut Vec::new(), &mut records);
        }
        counts.push(records.len() - before);
    }
    let paths = Arc::new(StringArray::from_iter_values(records.iter().map(|it| &it.0)));
    let members = Arc::new(BinaryArray::from_iter_values(records.iter().map(|it| &it.1)));
    let records = Arc::new(StructArray::try_new(fields.clone(), vec![paths, members], None)?);
    Ok(Arc::new(ListArray::try_new(
        item.clone(),
        OffsetBuffer::from_lengths(counts),
        records,
        None,
    )?))
}

fn steps(paths: &ArrayRef, places: &ArrayRef) -> Result<ArrayRef> {
    let places = arrow::compute::cast(places, &DataType::Int64)?;
    let step = |(path, place): (Option<&str>, Option<i64>)| {
        let place = usize::try_from(place?).ok()?.checked_sub(1)?;
        path?.trim_matches(['{', '}']).split(',').nth(place)?.parse().ok()
    };
    let both = paths.as_string::<i32>().iter().zip(places.as_primitive::<Int64Type>());
    Ok(Arc::new(Int32Array::from_iter(both.map(step))))
}

impl Dump {
    fn result(&self, given: &[FieldRef]) -> Option<ArrowField> {
        let types = Vec::from_iter(given.iter().map(|field| field.data_type()));
        let is_record = |fields: &Fields| fields.iter().map(|it| it.name()).eq(["path", "geom"]);
        let plain = |ty| ArrowField::new(self.name(), ty, true);
        Some(match (self.gives, &types[..]) {
            (Gives::Records, [ty]) if ty.is_binary() || ty.is_string() || ty.is_null() => {
                let geometry =
                    Some(GeometryInfo { crs: crs_of(&given[0]), ..GeometryInfo::default() });
                let member =
                    fields::to_arrow(&Field { geometry, ..Field::new("geom", Type::Geometry) });
                let record = DataType::Struct(
                    vec![ArrowField::new("path", DataType::Utf8, true), member].into(),
                );
                plain(DataType::new_list(record, true))
            }
            (Gives::Geometry, [DataType::Struct(it)]) if is_record(it) => (*it[1]).clone(),
            (Gives::Path, [DataType::Struct(it)]) if is_record(it) => plain(DataType::Utf8),
            (Gives::Path, [DataType::Struct(it), place]) if is_record(it) && place.is_integer() => {
                plain(DataType::Int32)
            }
            _ => return None,
        })
    }

    fn run(&self, given: &[ArrayRef], gives: &DataType) -> Result<ArrayRef> {
        if let DataType::List(item) = gives
            && let DataType::Struct(fields) = item.data_type()
        {
            return records(&given[0], item, fields);
        }
        let field = given[0].as_struct().column(usize::from(self.gives == Gives::Geometry));
        let field = arrow::compute::nullif(field, &arrow::compute::is_null(&given[0])?)?;
        given.get(1).map_or(Ok(field.clone()), |places| steps(&field, places))
    }
}

impl ScalarUDFImpl for Dump {
    fn name(&self) -> &str {
        match self.gives {
            Gives::Records => "st_dump",
            Gives::Geometry => "st_dump_geom",
            Gives::Path => "st_dump_path",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Outcome<DataType> {
        Ok(DataType::Null)
    }

    fn return_field_from_args(&self, given: ReturnFieldArgs) -> Outcome<FieldRef> {
        let usage = || Error::invalid("st_dump: it takes a geometry").with_hint(USAGE);
        Ok(self.result(given.arg_fields).ok_or_else(usage).map_err(theirs)?.into())
    }

    fn invoke_with_args(&self, given: ScalarFunctionArgs) -> Outcome<ColumnarValue> {
        let arrays = given.args.iter().map(|value| value.to_array(given.number_rows));
        let arrays = arrays.collect::<Outcome<Vec<_>>>()?;
        self.run(&arrays, given.return_type()).map(ColumnarValue::Array).map_err(theirs)
    }
}

pub(crate) const USAGE: &str =
    "write (ST_Dump(geometry)).geom, .path or .path[1] in the list after SELECT";
