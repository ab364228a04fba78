//! How two geometries lie to each other. Functions and joins both ask here.

use std::cell::RefCell;

use geo::coordinate_position::CoordPos;
use geo::relate::IntersectionMatrix as Matrix;
use geo::{Geometry, PreparedGeometry, Relate};
use geostrata_model::{Error, Extent, Result, Type, Value};

use super::call::{Body, Function, Row};
use super::figure::Figure;

/// A relation that holds only between geometries with a point in common, or two empty ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Relation {
    Intersects,
    Contains,
    ContainsProperly,
    Covers,
    Within,
    CoveredBy,
    Equals,
    Touches,
    Crosses,
    Overlaps,
}

const RELATIONS: [(&str, Relation); 10] = [
    ("st_intersects", Relation::Intersects),
    ("st_contains", Relation::Contains),
    ("st_containsproperly", Relation::ContainsProperly),
    ("st_covers", Relation::Covers),
    ("st_within", Relation::Within),
    ("st_coveredby", Relation::CoveredBy),
    ("st_equals", Relation::Equals),
    ("st_touches", Relation::Touches),
    ("st_crosses", Relation::Crosses),
    ("st_overlaps", Relation::Overlaps),
];

pub(super) fn functions() -> Vec<Function> {
    let test = |name, relation: Relation, wanted: bool| {
        let run = move |call: &super::call::Call<'_>| {
            let graphs = RefCell::default();
            call.each(Type::Boolean, &|row| {
                let holds = row.pair(|a, b| relation.holds(a, b, &mut graphs.borrow_mut()))?;
                Ok((holds == wanted).into())
            })
        };
        Function::new(name, "gg", Type::Boolean, Body::Batch(Box::new(run)))
    };
    let mut all = Vec::from(RELATIONS.map(|(name, relation)| test(name, relation, true)));
    all.extend([
        test("st_disjoint", Relation::Intersects, false),
        Function::by_row("st_relate", "ggt", Type::Boolean, |row| {
            let bad = |_| Error::invalid("a pattern is nine of T, F, *, 0, 1 and 2");
            let matrix = guarded(|| Ok(row.planar(0)?.relate(&row.planar(1)?)))?;
            Ok(matrix.matches(row.text(2)).map_err(bad)?.into())
        }),
        Function::by_row("st_distance", "gg", Type::Float64, |row| {
            Ok(row.pair(|a, b| a.distance(b))?.map_or(Value::Null, Value::Float))
        }),
        Function::by_row("st_dwithin", "ggn", Type::Boolean, |row: &Row<'_>| {
            let reach = reach(row.number(2)?)?;
            Ok(row.pair(|a, b| are_within(a, b, reach))?.into())
        }),
    ]);
    all
}

/// Checks the distance of `ST_DWithin`.
pub(crate) fn reach(distance: f64) -> Result<f64> {
    let fits = distance >= 0.0 && distance.is_finite();
    fits.then_some(distance).ok_or_else(|| Error::invalid("a distance is negative or not finite"))
}

/// An extent that meets all that is within `reach` of `extent`, however distances are rounded.
#[inline]
pub(crate) fn surroundings(extent: Extent, reach: f64) -> Extent {
    extent.widened(reach * (1.0 + 1e-9))
}

#[inline]
pub(crate) fn are_within(a: Figure<'_>, b: Figure<'_>, reach: f64) -> Result<bool> {
    let extents = a.facts.extent.zip(b.facts.extent);
    Ok(extents.is_some_and(|(a, b)| surroundings(a, reach).intersects(&b))
        && a.distance(b)?.is_some_and(|distance| distance <= reach))
}

impl Relation {
    pub fn named(function: &str) -> Option<Self> {
        RELATIONS.iter().find(|(name, _)| *name == function).map(|(_, relation)| *relation)
    }

    pub fn holds(self, a: Figure<'_>, b: Figure<'_>, graphs: &mut Graphs) -> Result<bool> {
        use Relation::*;
        let (Some(first), Some(second)) = (a.facts.extent, b.facts.extent) else {
            return Ok(self == Equals && a.facts.extent == b.facts.extent);
        };
        let is_possible = match self {
            Within => return Contains.holds(b, a, graphs),
            CoveredBy => return Covers.holds(b, a, graphs),
            Contains | ContainsProperly | Covers => first.contains(&second),
            Equals => first == second,
            Intersects | Touches | Crosses | Overlaps => first.intersects(&second),
        };
        if !is_possible {
            return Ok(false);
        }
        let place = match (a.point(), b.point()) {
            (Some(_), Some(_)) => return Ok(!matches!(self, Touches | Crosses | Overlaps)),
            (_, Some(point)) if a.is_polygonal() => a.locate(point)?,
            (Some(point), _) if b.is_polygonal() && matches!(self, Intersects | Touches) => {
                b.locate(point)?
            }
            _ if self == Intersects => return a.intersects(b, [first, second]),
            _ => return self.holds_between_edges(a, b, graphs),
        };
        Ok(match self {
            Intersects | Covers => place != CoordPos::Outside,
            Contains | ContainsProperly => place == CoordPos::Inside,
            Touches => place == CoordPos::OnBoundary,
            _ => false,
        })
    }

    /// Most pairs are settled by their edges not meeting. The rest need the whole DE-9IM matrix.
    fn holds_between_edges(
        self,
        a: Figure<'_>,
        b: Figure<'_>,
        graphs: &mut Graphs,
    ) -> Result<bool> {
        use Relation::*;
        let (outer, inner) = (a.edges()?, b.edges()?);
        if !outer.meet(inner) {
            match self {
                Contains | ContainsProperly | Covers if a.is_polygonal() => {
                    let is_inside = |&start| outer.locate(start) == CoordPos::Inside;
                    return Ok(
                        inner.starts.iter().all(is_inside) && inner.start_inside(outer).is_none()
                    );
                }
                Touches | Equals => return Ok(false),
                _ if outer.start_inside(inner).or(inner.start_inside(outer)).is_none() => {
                    return Ok(false);
                }
                _ => {}
            }
        }
        let matrix = guarded(|| graphs.matrix(a, b))?;
        Ok(match self {
            Intersects => matrix.is_intersects(),
            Contains => matrix.is_contains(),
            ContainsProperly => matrix.is_contains_properly(),
            Covers => matrix.is_covers(),
            Within => matrix.is_within(),
            CoveredBy => matrix.is_coveredby(),
            Equals => matrix.is_equal_topo(),
            Touches => matrix.is_touches(),
            Crosses => matrix.is_crosses(),
            Overlaps => matrix.is_overlaps(),
        })
    }
}

/// The topology graphs of the large geometries that were related last, each under its WKB.
/// They cannot leave their thread.
#[derive(Default)]
pub(crate) struct Graphs(Vec<(Vec<u8>, PreparedGeometry<'static, Geometry>)>);

impl Graphs {
    const KEPT: usize = 8;

    fn matrix(&mut self, a: Figure<'_>, b: Figure<'_>) -> Result<Matrix> {
        Ok(if a.is_small() && b.is_small() {
            a.planar()?.relate(&b.planar()?)
        } else if a.wkb.len() >= b.wkb.len() {
            self.of(a)?.relate(&b.planar()?)
        } else {
            a.planar()?.relate(self.of(b)?)
        })
    }

    fn of(&mut self, figure: Figure<'_>) -> Result<&PreparedGeometry<'static, Geometry>> {
        let entry = match self.0.iter().position(|(wkb, _)| wkb == figure.wkb) {
            Some(place) => self.0.remove(place),
            None => (figure.wkb.to_vec(), figure.planar()?.into()),
        };
        self.0.truncate(Self::KEPT - 1);
        self.0.insert(0, entry);
        Ok(&self.0[0].1)
    }
}

/// `geo` asserts that shapes are valid, and stored ones need not be.
pub(super) fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|_| {
        Err(Error::invalid("a geometry is not valid").with_hint("find it with ST_IsValidReason"))
    })
}
