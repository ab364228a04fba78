//! Whether a geometry is valid by the OGC's rules, and repairing it if it is not.

use std::collections::HashSet;

use geo::Validation;
use geostrata_model::Result;
use geostrata_model::geometry::{Body, Kind, Point, Shape, ShapeType};

use super::arrangement::{Arrangement, Ring, Source};
use super::parts::{self, Part, xy};
use super::planar;
use super::relate::guarded;

/// The area that some rings enclose, and what is left over of them.
///
/// A face counts if an odd number of edges, at the least, lie between it and the outside. That is
/// what GEOS calls the linework method.
struct Repair {
    graph: Arrangement,
    polygons: Vec<Vec<Ring>>,
    lines: Vec<Part>,
}

impl Repair {
    fn of(parts: &[Part]) -> Result<Self> {
        let graph = Arrangement::new(parts)?;
        let faces = graph.faces(|_| true);
        let inside = graph.label(&faces, |outside: &bool, _| !outside);
        let polygons = graph.dissolve(&faces, |face| inside[face]);
        let side = |half: usize| inside[faces.left_of[half]];
        let lines = graph.lines(|edge| side(2 * edge) == side(2 * edge + 1));
        Ok(Self { graph, polygons, lines })
    }

    /// Whether it has exactly the rings that it was given, each in its own place.
    fn is_unchanged(&self, parts: &[Part]) -> bool {
        let source = |ring: &Ring| {
            let first = self.graph.edges[ring[0] / 2].sources[0];
            ring.iter().all(|half| self.graph.edges[half / 2].sources == [first]).then_some(first)
        };
        let mut seen = HashSet::new();
        let mut is_whole = |rings: &Vec<Ring>| {
            let Some(Source { part, run: 0 }) = source(&rings[0]) else { return false };
            let mut is_own = |ring| {
                source(ring).is_some_and(|it| it.part == part && seen.insert((part, it.run)))
            };
            rings.len() == parts[part].runs.len() && rings.iter().all(&mut is_own)
        };
        self.lines.is_empty()
            && self.polygons.len() == parts.len()
            && self.polygons.iter().all(&mut is_whole)
    }
}

fn is_collapsed(run: &[Point]) -> bool {
    run.iter().all(|&point| xy(point) == xy(run[0]))
}

pub(super) fn is_valid(shape: &Shape<'_>) -> Result<bool> {
    planar::straight(shape)?;
    if let (Kind::GeometryCollection, Body::Members(mut members)) = (shape.ty().kind, shape.body())
    {
        return members.try_fold(true, |all, member| Ok(all && is_valid(&member)?));
    }
    // Only a coordinate that is not finite, or edges that cross, make either of these fail.
    let Ok(parts) = parts::of(shape) else { return Ok(false) };
    let mut runs = parts.iter().flat_map(|part| &part.runs);
    Ok(match parts.first().map(|part| part.kind) {
        Some(Kind::Polygon) => {
            runs.all(|ring| xy(ring[0]) == xy(ring[ring.len() - 1]))
                && Repair::of(&parts).is_ok_and(|repair| repair.is_unchanged(&parts))
        }
        Some(Kind::LineString) => !runs.any(|line| is_collapsed(line)),
        _ => true,
    })
}

pub(super) fn reason(shape: &Shape<'_>) -> Result<String> {
    if is_valid(shape)? {
        return Ok("Valid Geometry".to_owned());
    }
    Ok(match planar::read(shape) {
        Err(error) => error.to_string(),
        Ok(geometry) => match guarded(|| Ok(geometry.check_validation())) {
            Ok(Err(flaw)) => flaw.to_string(),
            _ => "a ring is open or touches itself, or holes cut the interior apart".to_owned(),
        },
    })
}

/// A valid shape with every vertex of this one. What has collapsed becomes lines and points.
pub(super) fn make_valid(shape: &Shape<'_>) -> Result<Vec<u8>> {
    let ty = shape.ty();
    if is_valid(shape)? {
        let mut wkb = Vec::new();
        planar::copy(shape, ty, &mut wkb);
        return Ok(wkb);
    }
    if let (Kind::GeometryCollection, Body::Members(members)) = (ty.kind, shape.body()) {
        let members = members.map(|member| make_valid(&member)).collect::<Result<Vec<_>>>()?;
        return Ok(parts::collection(&members, ty));
    }
    let mut parts = parts::of(shape)?;
    let collapsed = parts.iter().flat_map(|part| &part.runs).filter(|run| is_collapsed(run));
    let points = Vec::from_iter(collapsed.map(|run| Part::point(run[0])));
    let groups = if matches!(ty.kind, Kind::Polygon | Kind::MultiPolygon) {
        let Repair { graph, polygons, lines } = Repair::of(&parts)?;
        [polygons.iter().map(|rings| graph.polygon(rings)).collect(), lines, points]
    } else {
        parts.retain(|part| !is_collapsed(&part.runs[0]));
        [Vec::new(), parts, points]
    };
    let groups = Vec::from_iter(groups.iter().filter(|group| !group.is_empty()));
    let members =
        groups.iter().map(|group| parts::simplest(group, ty)).collect::<Result<Vec<_>>>()?;
    let was_multi = matches!(ty.kind, Kind::MultiPolygon | Kind::MultiLineString);
    match &members[..] {
        [one] if was_multi && groups[0].len() == 1 => planar::collect(&[one]),
        [one] => Ok(one.clone()),
        _ => Ok(parts::collection(&members, ShapeType { kind: Kind::GeometryCollection, ..ty })),
    }
}
