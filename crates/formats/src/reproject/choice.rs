//! Choosing the operations between two datums, by PROJ's rules.

use std::cmp::Ordering;

use super::datum::{Datum, WGS_84, is_geocentric, on_greenwich};
use super::grids::Installed;
use super::operation::{Method, Operation, Step};
use super::register::{Entry, entries_from};

/// The operations between two datums, the best first. A point takes the first that covers it.
#[derive(Default)]
pub(super) struct Choice {
    pub usable: Vec<Operation>,
    /// Those whose grids are not installed.
    pub lacking_grids: Vec<Operation>,
}

pub(super) fn choose(source: &Datum, target: &Datum, installed: &Installed) -> Choice {
    let search = Search { installed };
    let mut choice = Choice::default();
    for tier in search.tiers(source, target) {
        for operation in ranked(tier) {
            // A grid may have holes, so only a formula is sure to cover all of its area.
            let hides = |better: &Operation| {
                better.grids().next().is_none() && better.area.contains(operation.area)
            };
            if !search.has_grids(&operation) {
                choice.lacking_grids.push(operation);
            } else if !choice.usable.iter().any(hides) {
                choice.usable.push(operation);
            }
        }
    }
    choice
}

/// Areas are boxes, and that of an offshore operation takes in the coast. So it yields to every
/// overlapping operation that is wider, as well as to the more accurate ones on land.
fn ranked(operations: Vec<Operation>) -> Vec<Operation> {
    let (mut offshore, mut ranked): (Vec<_>, Vec<_>) =
        operations.into_iter().partition(|operation| operation.is_offshore);
    ranked.sort_by(by_preference);
    offshore.sort_by(|a, b| b.area.size().total_cmp(&a.area.size()).then(by_preference(a, b)));
    for operation in offshore {
        let goes_before = |other: &Operation| {
            let is_wider = other.area.size() >= operation.area.size();
            other.area.intersection(operation.area).is_some()
                && (is_wider || other.uncertainty() <= operation.uncertainty())
        };
        let place = ranked.iter().rposition(goes_before).map_or(0, |last| last + 1);
        ranked.insert(place, operation);
    }
    ranked
}

/// The most accurate, and then the most local. Among equals a formula goes before a grid, and
/// `(4)` before `(3)`.
fn by_preference(a: &Operation, b: &Operation) -> Ordering {
    let effort = |it: &Operation| (it.grids().count(), it.steps.len(), it.name.len());
    (a.uncertainty().total_cmp(&b.uncertainty()))
        .then(a.area.size().total_cmp(&b.area.size()))
        .then(effort(a).cmp(&effort(b)))
        .then(b.name.cmp(&a.name))
}

/// The operation between a datum and itself.
fn identity() -> Operation {
    Operation::everywhere("", Some(0.0), Vec::new())
}

struct Search<'a> {
    installed: &'a Installed,
}

impl Search<'_> {
    fn has_grids(&self, operation: &Operation) -> bool {
        operation.grids().all(|grid| self.installed.find(&grid.file).is_some())
    }

    /// Groups of operations. Any of one group is preferred to all of the next.
    fn tiers(&self, source: &Datum, target: &Datum) -> Vec<Vec<Operation>> {
        if source.is(target) {
            return vec![vec![identity()]];
        }
        if source.declared.is_some() || target.declared.is_some() {
            let from_wgs_84 = self.to_wgs_84(target).into_iter().map(Operation::inverse);
            return vec![chains(&self.to_wgs_84(source), &Vec::from_iter(from_wgs_84))];
        }
        source.code.zip(target.code).map(|(from, to)| self.between(from, to)).unwrap_or_default()
    }

    fn to_wgs_84(&self, datum: &Datum) -> Vec<Operation> {
        let Some(helmert) = datum.declared.clone() else {
            return datum.code.map(|code| self.between(code, WGS_84).concat()).unwrap_or_default();
        };
        let step = Step { method: Method::Helmert(helmert), inverse: false };
        vec![Operation::everywhere("the shift in the system's definition", None, vec![step])]
    }

    /// The direct operations, and then those by way of a third datum.
    fn between(&self, from: u32, to: u32) -> Vec<Vec<Operation>> {
        if from == to {
            return vec![vec![identity()]];
        }
        let leaving = entries_from(from);
        let direct = self.leading_to(&leaving, to);
        let twins = (on_greenwich(from), on_greenwich(to));
        if twins != (from, to) {
            return [vec![direct], self.between(twins.0, twins.1)].concat();
        }
        if direct.iter().any(|it| self.has_grids(it)) {
            return vec![direct];
        }
        let mut pivots = Vec::from_iter(leaving.iter().map(|entry| entry.to));
        pivots.sort_unstable();
        pivots.dedup();
        // Two modern datums are not compared by way of an old, distorted one.
        if is_modern(from) && is_modern(to) {
            pivots.retain(|&pivot| is_modern(pivot));
        }
        let by_way_of = |pivot| {
            let onward = self.leading_to(&entries_from(pivot), to);
            if onward.is_empty() {
                onward
            } else {
                chains(&self.leading_to(&leaving, pivot), &onward)
            }
        };
        vec![direct, pivots.into_iter().flat_map(by_way_of).collect()]
    }

    /// Those of a datum's entries that end at another, less the superseded ones.
    fn leading_to(&self, entries: &[Entry], to: u32) -> Vec<Operation> {
        let entries = entries.iter().filter(|entry| entry.to == to);
        let all =
            Vec::from_iter(entries.filter_map(|it| Some((*it, it.operation(self.installed)?))));
        // The register does not say what supersedes an operation. As in PROJ, a grid does not put
        // a formula out of use.
        let is_replaced = |(old_entry, old): &(Entry, Operation)| {
            all.iter().any(|(entry, new)| {
                (!entry.is_superseded() || entry.code() > old_entry.code())
                    && new.grids().count() == old.grids().count()
                    && (self.has_grids(new) || !self.has_grids(old))
                    && new.area.contains(old.area)
            })
        };
        let current = all.iter().filter(|it| !it.0.is_superseded() || !is_replaced(it));
        current.map(|(_, operation)| operation.clone()).collect()
    }
}

/// Each of `first` followed by each of `second`, where their areas overlap.
fn chains(first: &[Operation], second: &[Operation]) -> Vec<Operation> {
    first.iter().flat_map(|a| second.iter().filter_map(|b| a.then(b))).collect()
}

fn is_modern(datum: u32) -> bool {
    proj_core::lookup_datum_epsg(datum).is_some_and(|datum| is_geocentric(datum.ellipsoid()))
}
