//! Applying an operation to longitudes and latitudes.

use std::sync::OnceLock;

use geostrata_model::{Error, Result};
use proj_core::{Ellipsoid, GridHandle, GridShiftDirection, HelmertParams, ellipsoid};

use super::grids::{GridFile, Installed};
use super::helmert::Geocentric;
use super::operation::{Grid, Helmert, Method, Operation, Step};
use super::system::wrap;
use super::{Point, register};

/// A step that is ready to run.
enum Prepared {
    Formula(Geocentric),
    Grid(GridHandle),
    /// A grid whose file is there but cannot be decoded.
    Damaged(Error),
}

/// An operation, whose grids are read when the first point needs them.
pub(super) struct Shift {
    pub operation: Operation,
    /// Whether an operation whose grid is damaged is passed over.
    skips_damaged: bool,
    steps: OnceLock<Result<Vec<Prepared>>>,
}

impl Shift {
    pub fn new(operation: Operation, skips_damaged: bool) -> Self {
        Self { operation, skips_damaged, steps: OnceLock::new() }
    }

    /// Gives nothing for a place that a grid does not cover.
    pub fn apply(&self, place: Point) -> Result<Option<Point>> {
        self.run(self.prepared()?, place, false)
    }

    /// The place that [`Self::apply`] takes to this one.
    pub fn undo(&self, place: Point) -> Result<Option<Point>> {
        let Some(near) = self.run(self.prepared()?.rev(), place, true)? else { return Ok(None) };
        // Running the steps backwards misses by millimetres or more, so that is measured and taken off.
        let Some(again) = self.apply(near)? else { return Ok(Some(near)) };
        Ok(Some((near.0 - wrap(again.0 - place.0), near.1 - (again.1 - place.1))))
    }

    fn prepared(&self) -> Result<impl DoubleEndedIterator<Item = (&Step, &Prepared)>> {
        let steps = &self.operation.steps;
        let prepared = self.steps.get_or_init(|| steps.iter().map(prepare).collect());
        Ok(steps.iter().zip(prepared.as_ref().map_err(Error::copy)?))
    }

    fn run<'a>(
        &self,
        steps: impl Iterator<Item = (&'a Step, &'a Prepared)>,
        mut place: Point,
        is_backwards: bool,
    ) -> Result<Option<Point>> {
        for (step, prepared) in steps {
            let is_inverse = step.inverse != is_backwards;
            place = match prepared {
                Prepared::Formula(formula) if is_inverse => formula.inverse(place),
                Prepared::Formula(formula) => formula.forward(place),
                Prepared::Grid(grid) => {
                    let direction = match is_inverse {
                        true => GridShiftDirection::Reverse,
                        false => GridShiftDirection::Forward,
                    };
                    match grid.apply(place.0.to_radians(), place.1.to_radians(), direction) {
                        Ok((east, north)) => (east.to_degrees(), north.to_degrees()),
                        Err(_) => return Ok(None),
                    }
                }
                Prepared::Damaged(_) if self.skips_damaged => return Ok(None),
                Prepared::Damaged(error) => return Err(error.copy()),
            };
        }
        Ok(Some(place))
    }
}

fn prepare(step: &Step) -> Result<Prepared> {
    let formula = match &step.method {
        Method::Epsg(code) => register::formula(*code),
        Method::Helmert(helmert) => to_wgs_84(helmert),
        Method::Grid(grid) => {
            return Ok(read_grid(grid)?.decode().map_or_else(Prepared::Damaged, Prepared::Grid));
        }
    };
    let unknown = || Error::invalid(format!("Geostrata cannot apply the shift {:?}", step.method));
    formula.map(Prepared::Formula).ok_or_else(unknown)
}

/// Reads a grid, which has to be the very file that an export recorded, if one did.
pub(super) fn read_grid(grid: &Grid) -> Result<GridFile> {
    let lacking = |problem: &str| {
        Error::refused(format!(
            "the coordinates go through the grid {}, which {problem}",
            grid.file
        ))
        .with_hint("put the grid that the export used into one of PROJ's folders")
    };
    let installed = Installed::default();
    let file =
        GridFile::read(installed.find(&grid.file).ok_or_else(|| lacking("is not installed"))?)?;
    match grid.digest.as_ref().is_none_or(|digest| *digest == file.digest()) {
        true => Ok(file),
        false => Err(lacking("has changed since the export")),
    }
}

fn to_wgs_84(helmert: &Helmert) -> Option<Geocentric> {
    let Helmert { translation: [dx, dy, dz], rotation: [rx, ry, rz], scale, ellipsoid } = *helmert;
    let params = HelmertParams::new(dx, dy, dz, rx, ry, rz, scale).ok()?;
    let own = Ellipsoid::from_a_f(ellipsoid[0], ellipsoid[1]).ok()?;
    Some(Geocentric::helmert(params, [own, ellipsoid::WGS84]))
}
