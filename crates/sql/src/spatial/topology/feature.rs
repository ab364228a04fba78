//! A shape, with what the rules work out about it once they need it.

use std::borrow::Cow;
use std::cell::OnceCell;

use geo::{Coord, Line};
use geostrata_model::geometry::{self, Kind, Measures, Shape, ShapeType};
use geostrata_model::{Extent, Result};

use super::outline::Outline;
use crate::spatial::edges::{Edges, bounds, distance_to};
use crate::spatial::parts::{self, Part};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Dimension {
    Point,
    Line,
    Area,
}

impl Dimension {
    fn of(kind: Kind) -> Self {
        match kind {
            Kind::Point | Kind::MultiPoint => Self::Point,
            Kind::Polygon | Kind::MultiPolygon => Self::Area,
            _ => Self::Line,
        }
    }
}

pub(super) const FLAT: ShapeType = ShapeType { kind: Kind::Polygon, z: false, m: false };

/// A shape that is not empty. Its arcs are straightened, and of a collection only the members of
/// the highest dimension count.
pub(crate) struct Feature<'a> {
    pub(super) wkb: Cow<'a, [u8]>,
    /// The extent of the shape as it is stored.
    pub stored_extent: Extent,
    pub(super) dimension: Dimension,
    /// If not, nothing else can be worked out.
    pub(super) is_finite: bool,
    edges: OnceCell<Box<Edges>>,
    outline: OnceCell<Outline>,
}

impl<'a> Feature<'a> {
    pub fn new(wkb: &'a [u8]) -> Result<Option<Self>> {
        let shape = Shape::parse(wkb)?;
        let Some(stored_extent) = shape.extent() else { return Ok(None) };
        let mut is_finite = true;
        shape.for_each_run(&mut |_, run| {
            is_finite &= run.xy().fold(true, |all, [x, y]| all & x.is_finite() & y.is_finite());
        });
        let mut dimension = Dimension::of(shape.ty().kind.flattened());
        let mut wkb = Cow::Borrowed(wkb);
        if is_finite && !shape.is_simple() {
            let mut straight = Vec::new();
            geometry::flatten(&wkb, Measures::Drop, &mut straight)?;
            wkb = Cow::Owned(straight);
        }
        if is_finite && shape.ty().kind == Kind::GeometryCollection {
            let mut all = parts::of(&Shape::parse(&wkb)?)?;
            dimension = all.iter().map(|it| Dimension::of(it.kind)).max().unwrap_or(dimension);
            all.retain(|it| Dimension::of(it.kind) == dimension);
            wkb = Cow::Owned(parts::simplest(&all, FLAT)?);
        }
        let (edges, outline) = Default::default();
        Ok(Some(Self { wkb, stored_extent, dimension, is_finite, edges, outline }))
    }

    pub(super) fn edges(&self) -> Result<&Edges> {
        if let Some(edges) = self.edges.get() {
            return Ok(edges);
        }
        let edges = Box::new(Edges::new(&Shape::parse(&self.wkb)?)?);
        Ok(self.edges.get_or_init(|| edges))
    }

    pub(super) fn outline(&self) -> Result<&Outline> {
        if let Some(outline) = self.outline.get() {
            return Ok(outline);
        }
        let outline = Outline::new(&Shape::parse(&self.wkb)?);
        Ok(self.outline.get_or_init(|| outline))
    }

    pub(super) fn parts(&self) -> Result<Vec<Part>> {
        parts::of(&Shape::parse(&self.wkb)?)
    }

    /// The vertices of each point, line or ring.
    pub(super) fn runs(&self) -> Result<Vec<Vec<Coord>>> {
        let mut runs: Vec<Vec<Coord>> = Vec::new();
        Shape::parse(&self.wkb)?
            .for_each_run(&mut |_, run| runs.push(run.xy().map(Coord::from).collect()));
        runs.retain(|run| !run.is_empty());
        Ok(runs)
    }

    /// The first and last vertex of each of its lines. Other shapes have no ends.
    pub(super) fn ends(&self) -> Result<Vec<Coord>> {
        let runs = if self.dimension == Dimension::Line { self.runs()? } else { Vec::new() };
        Ok(runs.iter().flat_map(|run| [run[0], run[run.len() - 1]]).collect())
    }

    /// Whether one of its points, lines or rings passes within `reach` of a point.
    pub(super) fn passes(&self, point: Coord, reach: f64) -> Result<bool> {
        let window = bounds(&Line::new(point, point)).widened(reach);
        if !self.stored_extent.intersects(&window) {
            return Ok(false);
        }
        let edges = self.edges()?;
        Ok(edges.any(&window, |edge| distance_to(point, edges.lines[edge]) <= reach))
    }

    /// The tolerance, or the rounding error of its coordinates if that is greater.
    pub(super) fn reach(&self, tolerance: f64) -> f64 {
        let Extent { x0, y0, x1, y1 } = self.stored_extent;
        let magnitude = [x0, y0, x1, y1].into_iter().map(f64::abs).fold(0.0, f64::max);
        tolerance.max(magnitude * 4.0 * f64::EPSILON)
    }
}
