//! How two geometries lie to each other.

use geo::relate::IntersectionMatrix as Matrix;
use geo::{Distance, Euclidean, Intersects, Relate};
use geostrata_model::{Error, Result, Type, Value, geometry};

use super::call::{Function, Row};

/// The predicates that can only hold if their two geometries have a point in common.
pub(crate) const NEED_CONTACT: [&str; 10] = [
    "st_intersects",
    "st_contains",
    "st_containsproperly",
    "st_covers",
    "st_within",
    "st_coveredby",
    "st_equals",
    "st_touches",
    "st_crosses",
    "st_overlaps",
];

pub(super) fn functions() -> Vec<Function> {
    let test = |name, run| Function::by_row(name, "gg", Type::Boolean, run);
    vec![
        test("st_intersects", |row| Ok(intersects(row)?.into())),
        test("st_disjoint", |row| Ok((!intersects(row)?).into())),
        test("st_contains", |row| holds(row, Matrix::is_contains)),
        test("st_containsproperly", |row| holds(row, Matrix::is_contains_properly)),
        test("st_covers", |row| holds(row, Matrix::is_covers)),
        test("st_within", |row| holds(row, Matrix::is_within)),
        test("st_coveredby", |row| holds(row, Matrix::is_coveredby)),
        test("st_touches", |row| holds(row, Matrix::is_touches)),
        test("st_crosses", |row| holds(row, Matrix::is_crosses)),
        test("st_overlaps", |row| holds(row, Matrix::is_overlaps)),
        test("st_equals", |row| match (row.shape(0)?.is_empty(), row.shape(1)?.is_empty()) {
            (true, true) => Ok(true.into()),
            _ => holds(row, Matrix::is_equal_topo),
        }),
        Function::by_row("st_relate", "ggt", Type::Boolean, |row| {
            let bad = |_| Error::invalid("a pattern is nine of T, F, *, 0, 1 and 2");
            Ok(matrix(row)?.matches(row.text(2)).map_err(bad)?.into())
        }),
        Function::by_row("st_distance", "gg", Type::Float64, |row| {
            Ok(distance(row)?.map_or(Value::Null, Value::Float))
        }),
        Function::by_row("st_dwithin", "ggn", Type::Boolean, |row| {
            let reach = row.number(2)?;
            Ok((are_near(row, reach)? && distance(row)?.is_some_and(|far| far <= reach)).into())
        }),
    ]
}

fn are_near(row: &Row<'_>, reach: f64) -> Result<bool> {
    let extents = row.figure(0)?.extent.zip(row.figure(1)?.extent);
    Ok(extents.is_some_and(|(a, b)| a.widened(reach).intersects(&b)))
}

fn distance(row: &Row<'_>) -> Result<Option<f64>> {
    if row.shape(0)?.is_empty() || row.shape(1)?.is_empty() {
        return Ok(None);
    }
    Ok(Some(Euclidean.distance(&row.planar(0)?, &row.planar(1)?)))
}

fn intersects(row: &Row<'_>) -> Result<bool> {
    let (a, b) = (row.figure(0)?, row.figure(1)?);
    match a.extent.zip(b.extent).filter(|(a, b)| a.intersects(b)) {
        None => Ok(false),
        // This is exact for arcs, too.
        Some((_, window)) if b.is_rectangle => geometry::intersects(row.wkb(0), &window),
        Some((window, _)) if a.is_rectangle => geometry::intersects(row.wkb(1), &window),
        Some(_) => Ok(match (row.prepared(0, &a)?, row.prepared(1, &b)?) {
            (_, Some(b)) => b.geometry().intersects(&row.planar(0)?),
            (Some(a), _) => a.geometry().intersects(&row.planar(1)?),
            _ => row.planar(0)?.intersects(&row.planar(1)?),
        }),
    }
}

fn holds(row: &Row<'_>, test: fn(&Matrix) -> bool) -> Result<Value> {
    let (a, b) = (row.figure(0)?, row.figure(1)?);
    if !a.extent.zip(b.extent).is_some_and(|(a, b)| a.intersects(&b)) {
        return Ok(false.into());
    }
    Ok(Value::Boolean(test(&match (row.prepared(0, &a)?, row.prepared(1, &b)?) {
        (_, Some(b)) => guarded(|| Ok(row.planar(0)?.relate(b)))?,
        (Some(a), _) => guarded(|| Ok(a.relate(&row.planar(1)?)))?,
        _ => matrix(row)?,
    })))
}

fn matrix(row: &Row<'_>) -> Result<Matrix> {
    guarded(|| Ok(row.planar(0)?.relate(&row.planar(1)?)))
}

/// `geo` asserts that shapes are valid, and stored ones need not be.
pub(super) fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|_| {
        Err(Error::invalid("a geometry is not valid").with_hint("find it with ST_IsValidReason"))
    })
}
