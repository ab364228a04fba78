//! Moving geometry into another coordinate system.

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::ArrayRef;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::ColumnarValue;
use datafusion::sql::sqlparser::ast::{self, Ident, VisitMut};
use geostrata_formats::Loss;
use geostrata_formats::reproject::{Projection, Tolerance};
use geostrata_model::{Crs, Error, ErrorKind, Result, Type, Value};

use super::call::{Call, crs_of};

/// A projection is slow to make, and a query needs it for every batch.
static RECENT: Mutex<Vec<(Request, Arc<Projection>)>> = Mutex::new(Vec::new());
const KEPT: usize = 8;

/// The source, the target, and how rough the change of datum may be.
type Request = (Crs, Crs, Tolerance);

/// The name of `ST_Transform` for coordinates that are to be stored.
pub(super) const PRECISE: &str = "st_precisetransform";

/// Makes each `ST_Transform` in the values of an INSERT or UPDATE one that refuses a rough shift.
pub(crate) fn require_precision(values: &mut impl VisitMut) {
    let _ = ast::visit_expressions_mut(values, |expr| {
        if let ast::Expr::Function(call) = expr
            && let [name] = &call.name.0[..]
            && name.as_ident().is_some_and(|it| it.value.eq_ignore_ascii_case("st_transform"))
        {
            call.name = vec![Ident::new(PRECISE)].into();
        }
        ControlFlow::<()>::Continue(())
    });
}

/// A number is an EPSG code.
pub(super) fn crs(named: &ScalarValue) -> Result<Crs> {
    match named.try_as_str().flatten() {
        Some(text) => Crs::parse(text),
        None => Crs::parse(&format!("EPSG:{named}")),
    }
}

pub(super) fn projection(from: Crs, to: Crs, tolerance: Tolerance) -> Result<Arc<Projection>> {
    let request = (from, to, tolerance);
    let mut recent = RECENT.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, known)) = recent.iter().find(|(earlier, _)| *earlier == request) {
        return Ok(known.clone());
    }
    let made = Arc::new(Projection::within(&request.0, &request.1, tolerance, Loss::Refuse)?);
    recent.insert(0, (request, made.clone()));
    recent.truncate(KEPT);
    Ok(made)
}

pub(super) fn transform(call: &Call<'_>, tolerance: Tolerance) -> Result<ArrayRef> {
    let named = call.given.args.iter().skip(1).filter_map(|value| match value {
        ColumnarValue::Scalar(named) => Some(crs(named)),
        ColumnarValue::Array(_) => None,
    });
    let mut named = named.collect::<Result<Vec<_>>>()?;
    let (to, from) = (named.pop(), named.pop().or_else(|| crs_of(&call.given.arg_fields[0])));
    let (from, to) = from.zip(to).ok_or_else(|| {
        Error::invalid("the geometry's coordinate system is not known")
            .with_hint("name it, as in ST_Transform(geometry, 28992, 4326)")
    })?;
    if from.is_equivalent(&to) {
        return call.each(Type::Geometry, &|row| Ok(Value::Geometry(row.wkb(0).to_vec())));
    }
    let projection = projection(from, to, tolerance)?;
    call.each(Type::Geometry, &|row| {
        let mut moved = Vec::new();
        // The advice for a shift or a curve differs from that of a command that writes a file.
        let moving = projection.apply(row.wkb(0), &mut moved).map_err(|error| match error.kind() {
            ErrorKind::Refused => error.with_hint("write ST_RoughTransform to accept that"),
            _ => error,
        });
        moving.or_else(|error| super::planar::straight(&row.shape(0)?).and(Err(error)))?;
        Ok(Value::Geometry(moved))
    })
}
