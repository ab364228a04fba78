//! Moving geometry into another coordinate system.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::ArrayRef;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::ColumnarValue;
use geostrata_formats::Loss;
use geostrata_formats::reproject::Projection;
use geostrata_model::{Crs, Error, Result, Type, Value};

use super::call::{Call, crs_of};

/// A projection is slow to make, and a query needs it for every batch.
static RECENT: Mutex<Vec<(Crs, Crs, Arc<Projection>)>> = Mutex::new(Vec::new());
const KEPT: usize = 8;

/// A number is an EPSG code.
pub(super) fn crs(named: &ScalarValue) -> Result<Crs> {
    match named.try_as_str().flatten() {
        Some(text) => Crs::parse(text),
        None => Crs::parse(&format!("EPSG:{named}")),
    }
}

pub(super) fn projection(from: Crs, to: Crs) -> Result<Arc<Projection>> {
    let mut recent = RECENT.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((.., known)) = recent.iter().find(|(a, b, _)| (a, b) == (&from, &to)) {
        return Ok(known.clone());
    }
    let made = Arc::new(Projection::new(&from, &to, Loss::Refuse)?);
    recent.insert(0, (from, to, made.clone()));
    recent.truncate(KEPT);
    Ok(made)
}

pub(super) fn transform(call: &Call<'_>) -> Result<ArrayRef> {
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
    let projection = projection(from, to)?;
    call.each(Type::Geometry, &|row| {
        let mut moved = Vec::new();
        // The advice for a curve differs from that of a command that writes a file.
        let moving = projection.apply(row.wkb(0), &mut moved);
        moving.or_else(|error| super::planar::straight(&row.shape(0)?).and(Err(error)))?;
        Ok(Value::Geometry(moved))
    })
}
