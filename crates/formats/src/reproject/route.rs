//! Moving one point between two coordinate systems, through the datum shift that holds where it is.

use geostrata_model::{Crs, Error, Result, hint};

use super::Point;
use super::choice::{Choice, choose};
use super::grids::Installed;
use super::operation::{Method, Operation};
use super::shift::{Shift, read_grid};
use super::system::{System, distance};
use crate::Loss;

/// The worst stated accuracy, in metres, of a shift whose results may be stored unasked.
const STORABLE: f64 = 1.0;

/// How rough a change of datum may be, from the strictest to the loosest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tolerance {
    /// For a table: a shift that is accurate to a metre.
    Metre,
    /// For a file: also a null shift, such as NAD83 to WGS 84, which changes no coordinate.
    MetreOrNull,
    /// For an answer: any shift that is published for the place.
    Published,
    /// Any shift that is published for the place, and else none at all.
    Any,
}

impl Tolerance {
    pub(super) fn or_any(self, loss: Loss) -> Self {
        if loss == Loss::Accept { Self::Any } else { self }
    }

    fn allows(self, operation: &Operation) -> bool {
        let is_accurate = operation.accuracy.is_some_and(|metres| metres <= STORABLE);
        match self {
            Self::Metre => is_accurate,
            Self::MetreOrNull => is_accurate || operation.steps.is_empty(),
            Self::Published | Self::Any => true,
        }
    }
}

pub(super) struct Route {
    source: System,
    target: System,
    /// The best first.
    shifts: Vec<Shift>,
    lacking_grids: Vec<Operation>,
    tolerance: Tolerance,
    /// Whether the shifts lead from `target` to `source`, and are undone.
    is_undoing: bool,
    /// Whether a shift's area has to cover a point after it has moved, rather than before. Areas
    /// are given on WGS 84, and an older datum can put a place a kilometre from there.
    tests_result: bool,
    /// Whether x and y stay as they are where there is no shift.
    keeps_coordinates: bool,
    /// "from A to B", for messages.
    ends: String,
}

impl Route {
    /// The route through the best operations whose grids are installed.
    pub fn new(source: &Crs, target: &Crs, tolerance: Tolerance) -> Result<Self> {
        Self::with(source, target, tolerance, |from, to| {
            choose(&from.datum, &to.datum, &Installed::default())
        })
    }

    /// The route through the operations that an export recorded.
    pub fn recorded(source: &Crs, target: &Crs, operations: &[Operation]) -> Result<Self> {
        let choice = Choice { usable: operations.to_vec(), ..Choice::default() };
        Self::with(source, target, Tolerance::Any, |_, _| choice)
    }

    /// The route back from `target` to `source`, for points that took the recorded one.
    pub fn undoing(source: &Crs, target: &Crs, operations: &[Operation]) -> Result<Self> {
        let forth = Self::recorded(source, target, operations)?;
        Ok(Self {
            source: forth.target,
            target: forth.source,
            is_undoing: true,
            tests_result: !forth.tests_result,
            ..forth
        })
    }

    fn with(
        source: &Crs,
        target: &Crs,
        tolerance: Tolerance,
        choose: impl FnOnce(&System, &System) -> Choice,
    ) -> Result<Self> {
        let from = System::of(source)?;
        let to = System::of(target)?;
        if !from.has_heights_of(&to) {
            let message = format!("{source} and {target} measure heights differently");
            let hint = "name a two-dimensional system, which leaves Z as it is";
            return Err(Error::invalid(message).with_hint(hint));
        }
        let Choice { usable, lacking_grids } = choose(&from, &to);
        let shift = |operation| Shift::new(operation, tolerance == Tolerance::Any);
        Ok(Self {
            keeps_coordinates: from.has_coordinates_of(&to),
            tests_result: to.datum.is_geocentric() && !from.datum.is_geocentric(),
            source: from,
            target: to,
            shifts: usable.into_iter().map(shift).collect(),
            lacking_grids,
            tolerance,
            is_undoing: false,
            ends: format!("from {source} to {target}"),
        })
    }

    /// The operations for an export to record, with the digests of their grids.
    pub fn operations(&self) -> Result<Vec<Operation>> {
        let mut operations = Vec::from_iter(self.shifts.iter().map(|it| it.operation.clone()));
        for step in operations.iter_mut().flat_map(|operation| &mut operation.steps) {
            if let Method::Grid(grid) = &mut step.method
                && grid.digest.is_none()
            {
                grid.digest = Some(read_grid(grid)?.digest());
            }
        }
        Ok(operations)
    }

    /// Gives nothing for a point outside the domain of either system.
    pub fn point(&self, point: Point) -> Result<Option<Point>> {
        let Some(place) = self.source.locate(point) else { return Ok(None) };
        let shifted = self.shift(place)?;
        if self.keeps_coordinates && shifted == place {
            return Ok(Some(point));
        }
        Ok(self.target.project(shifted))
    }

    fn shift(&self, place: Point) -> Result<Point> {
        for (rank, shift) in self.shifts.iter().enumerate() {
            let Some(moved) = self.through(shift, place)? else { continue };
            let operation = &shift.operation;
            if !self.tolerance.allows(operation) {
                return Err(self.too_rough(place, Some(operation)));
            }
            if operation.is_offshore && self.tolerance < Tolerance::Published {
                self.require_agreement(&self.shifts[rank..], place, moved)?;
            }
            return Ok(moved);
        }
        // PROJ calls this a ballpark transformation: the two datums are taken to be one.
        if self.tolerance == Tolerance::Any { Ok(place) } else { Err(self.too_rough(place, None)) }
    }

    /// Where a shift takes a place, if that lies in its area.
    fn through(&self, shift: &Shift, place: Point) -> Result<Option<Point>> {
        let area = shift.operation.area;
        if !(if self.tests_result { area.widened() } else { area }).covers(place) {
            return Ok(None);
        }
        let moved = if self.is_undoing { shift.undo(place)? } else { shift.apply(place)? };
        Ok(moved.filter(|&moved| !self.tests_result || area.covers(moved)))
    }

    /// The boxes of neighbouring offshore shifts overlap widely, and do not tell which one is meant
    /// for a place. Fails if one is as accurate as the first of `shifts` and gives another result.
    fn require_agreement(&self, shifts: &[Shift], place: Point, moved: Point) -> Result<()> {
        let chosen = &shifts[0].operation;
        let is_rival = |it: &&Shift| {
            it.operation.is_offshore && it.operation.uncertainty() <= chosen.uncertainty()
        };
        for rival in shifts[1..].iter().filter(is_rival) {
            let Some(other) = self.through(rival, place)? else { continue };
            let metres = distance(moved, other);
            if metres > STORABLE {
                let message = format!(
                    "two shifts {} may hold there, {} and {}, and they are {metres:.1} m apart",
                    self.ends, chosen.name, rival.operation.name
                );
                return Err(Error::refused(message)
                    .with_hint(hint!("add " {accept_loss = true} " to use the first")));
            }
        }
        Ok(())
    }

    /// The error for a place whose best operation is not good enough, or that has none.
    fn too_rough(&self, place: Point, best: Option<&Operation>) -> Error {
        let ends = &self.ends;
        let (mut message, accept) = match best {
            Some(Operation { name, accuracy: Some(metres), .. }) => (
                format!("the best shift {ends}, {name}, is accurate only to {metres} m"),
                "to use that shift",
            ),
            Some(Operation { name, .. }) => (
                format!("the best shift {ends}, {name}, is of unknown accuracy"),
                "to use that shift",
            ),
            None => (
                format!("no shift {ends} covers longitude {:.4}, latitude {:.4}", place.0, place.1),
                "to do without a shift, which is metres off between modern datums and can be hundreds with an old one",
            ),
        };
        let mut hint = hint!("add " {accept_loss = true} " {accept}");
        let is_better = |it: &&Operation| {
            it.area.covers(place) && best.is_none_or(|best| it.uncertainty() < best.uncertainty())
        };
        if let Some(better) = self.lacking_grids.iter().find(is_better) {
            let files = Vec::from_iter(better.grids().map(|grid| grid.file.as_str())).join(" and ");
            let gain = better.accuracy.map_or("one".to_owned(), |metres| format!("{metres} m"));
            message += &format!("; the grid {files} would give {gain}");
            hint =
                hint!("put {files} into one of PROJ's folders, as `projsync` does; or " {..hint});
        }
        Error::refused(message).with_hint(hint)
    }
}
