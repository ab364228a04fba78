//! Moving one geometry from one coordinate system to another.

use geostrata_model::geometry::{Body, Kind, Measures, Points, Shape, flatten};
use geostrata_model::{Crs, Error, Field, Result, hint};

use super::first_release::FirstRelease;
use super::route::Route;
use super::{Operation, Point, Tolerance};
use crate::binary::put_count;
use crate::{Loss, Record};

/// What an export's record says about how it reprojected a column.
#[derive(Clone, Copy)]
pub struct Recorded<'a>(Option<&'a [Operation]>);

impl<'a> Recorded<'a> {
    /// An export of the first release names no operations.
    pub(super) const FIRST_RELEASE: Self = Self(None);

    /// What `record` says about a column that it has in another system than the table did.
    pub fn of(record: &'a Record, column: &Field) -> Self {
        let found = record.operations.iter().find(|(name, _)| column.is_named(name));
        Self(found.map(|(_, operations)| &operations[..]))
    }
}

enum Engine {
    Current(Box<Route>),
    FirstRelease(Box<FirstRelease>),
}

/// The way from one coordinate system to another. It is slow to make, so keep it.
pub struct Projection {
    engine: Engine,
    target: String,
    /// Whether an arc may become straight segments.
    loss: Loss,
}

impl Projection {
    /// The way for coordinates that go into a table. With [`Loss::Accept`], arcs become straight
    /// segments and a change of datum may be as rough as it has to be. Otherwise both are refused.
    pub fn new(source: &Crs, target: &Crs, loss: Loss) -> Result<Self> {
        Self::within(source, target, Tolerance::Metre.or_any(loss), loss)
    }

    /// Like [`new`](Self::new), but `loss` only decides about arcs.
    pub fn within(source: &Crs, target: &Crs, tolerance: Tolerance, loss: Loss) -> Result<Self> {
        let engine = Engine::Current(Box::new(Route::new(source, target, tolerance)?));
        Ok(Self { engine, target: target.to_string(), loss })
    }

    /// The way that an export took, whichever grids have been installed since.
    pub fn as_exported(stored: &Crs, written: &Crs, recorded: Recorded<'_>) -> Result<Self> {
        let engine = match recorded.0 {
            Some(operations) => {
                Engine::Current(Box::new(Route::recorded(stored, written, operations)?))
            }
            None => Engine::FirstRelease(Box::new(FirstRelease::new(stored, written)?)),
        };
        Ok(Self { engine, target: written.to_string(), loss: Loss::Accept })
    }

    /// The way back from an export. It undoes what the export did, however rough that was.
    pub fn undoing_export(stored: &Crs, written: &Crs, recorded: Recorded<'_>) -> Result<Self> {
        let engine = match recorded.0 {
            Some(operations) => {
                Engine::Current(Box::new(Route::undoing(stored, written, operations)?))
            }
            None => Engine::FirstRelease(Box::new(FirstRelease::new(written, stored)?)),
        };
        Ok(Self { engine, target: stored.to_string(), loss: Loss::Accept })
    }

    /// The operations for an export to record.
    pub(super) fn operations(&self) -> Result<Option<Vec<Operation>>> {
        match &self.engine {
            Engine::Current(route) => route.operations().map(Some),
            Engine::FirstRelease(_) => Ok(None),
        }
    }

    /// Moves one point; none if it lies outside the projection's domain, or its shift is refused.
    pub fn point(&self, point: Point) -> Option<Point> {
        self.try_point(point).ok()?
    }

    /// Like [`point`](Self::point), with an error that says why a shift is refused.
    pub fn try_point(&self, point: Point) -> Result<Option<Point>> {
        match &self.engine {
            Engine::Current(route) => route.point(point),
            Engine::FirstRelease(way) => Ok(way.point(point)),
        }
    }

    /// Appends the moved geometry. Z and M stay as they are.
    pub fn apply(&self, wkb: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let shape = Shape::parse(wkb)?;
        if shape.is_empty() || !shape.has_kind(|kind| kind == Kind::CircularString) {
            return self.put(&shape, out);
        }
        if self.loss == Loss::Refuse {
            return Err(Error::refused(format!("an arc would not be an arc in {}", self.target))
                .with_hint(hint!("add " {accept_loss = true} " to reproject it as short straight segments")));
        }
        let mut flat = Vec::new();
        flatten(wkb, Measures::Keep, &mut flat)?;
        self.put(&Shape::parse(&flat)?, out)
    }

    fn put(&self, shape: &Shape<'_>, out: &mut Vec<u8>) -> Result<()> {
        let place = |(x, y)| {
            self.try_point((x, y))?.ok_or_else(|| {
                Error::invalid(format!("the point ({x} {y}) has no place in {}", self.target))
                    .with_hint("check its coordinate system, or choose one that covers it")
            })
        };
        move_points(shape, &place, out)
    }
}

/// Appends a shape with each x and y replaced by what `place` makes of them.
pub fn move_points(
    shape: &Shape<'_>,
    place: &impl Fn((f64, f64)) -> Result<(f64, f64)>,
    out: &mut Vec<u8>,
) -> Result<()> {
    let put_points = |points: Points<'_>, out: &mut Vec<u8>| {
        for mut point in points {
            (point.x, point.y) = place((point.x, point.y))?;
            point.numbers().for_each(|number| out.extend_from_slice(&number.to_le_bytes()));
        }
        Ok(())
    };
    let put_run = |points: Points<'_>, out: &mut Vec<u8>| {
        put_count(points.len(), out);
        put_points(points, out)
    };
    let ty = shape.ty();
    ty.write_header(out);
    match shape.body() {
        Body::Points(points) if ty.kind == Kind::Point => {
            if points.len() == 0 {
                out.extend(f64::NAN.to_le_bytes().repeat(ty.dimensions()));
            }
            put_points(points, out)
        }
        Body::Points(points) => put_run(points, out),
        Body::Rings(mut rings) => {
            put_count(rings.len(), out);
            rings.try_for_each(|ring| put_run(ring, out))
        }
        Body::Members(mut members) => {
            put_count(members.len(), out);
            members.try_for_each(|member| move_points(&member, place, out))
        }
    }
}
