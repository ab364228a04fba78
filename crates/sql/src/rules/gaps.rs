//! Choosing where to look for gaps: in the whole table, or in windows around some changes.

use geo::Coord;
use geostrata_core::{Snapshot, Violation, map_in_parallel};
use geostrata_model::{Extent, Result, RuleDefinition};

use super::layer::Layer;
use super::topology::{BATCH, tree_of, violation};
use crate::spatial::topology::{self, Boundary, Verdict};

/// With more changed shapes than this, gaps are looked for in the whole table at once.
const MOST_WINDOWS: usize = 4096;

/// The boundary of all polygons of a table, or of those near a window.
fn boundary(layer: &Layer, window: Option<Extent>, tolerance: f64) -> Result<Boundary> {
    let mut slots = match window {
        Some(window) => {
            let near = layer.near(&tree_of([&window], 4.0 * tolerance))?;
            near.into_iter().map(|(_, slot)| slot).collect()
        }
        None => layer.slots()?,
    };
    slots.sort_unstable();
    let parts = map_in_parallel(&Vec::from_iter(slots.chunks(BATCH)), |slots| {
        Boundary::of(layer.read(slots.to_vec())?.features()?.iter().flatten())
    })?;
    Ok(Boundary::sum(parts).snapped(tolerance))
}

/// Joins the windows that meet, until none do.
fn apart(mut windows: Vec<Extent>) -> Vec<Extent> {
    let mut done: Vec<Extent> = Vec::new();
    while let Some(window) = windows.pop() {
        match done.iter().position(|other| other.intersects(&window)) {
            Some(place) => windows.push(done.swap_remove(place).union(&window)),
            None => done.push(window),
        }
    }
    done
}

/// Whether a straight way leads from a point out of the table, past the bounds of all its shapes.
fn is_outside(layer: &Layer, Coord { x, y }: Coord, tolerance: f64) -> Result<bool> {
    let start = Extent { x0: x, y0: y, x1: x, y1: y };
    let Some(reach) = layer.reach.map(|reach| reach.union(&start)) else { return Ok(true) };
    let rays = [
        Extent { x0: reach.x0, ..start },
        Extent { x1: reach.x1, ..start },
        Extent { y0: reach.y0, ..start },
        Extent { y1: reach.y1, ..start },
    ];
    let hits = layer.near(&tree_of(&rays, tolerance))?;
    Ok((0..4).any(|ray| hits.iter().all(|(hit, _)| *hit != ray)))
}

/// The gaps in `after`, but for those that `before` has too and that have not grown.
///
/// Around changes it looks at windows. Where an uncovered area runs out of a window, and the
/// changes have enlarged it or altered what it connects with, the window is widened until that is settled.
pub(super) fn gaps(
    rule: &RuleDefinition,
    before: Option<&Snapshot>,
    after: &Snapshot,
    around: Option<&[Extent]>,
) -> Result<Vec<Violation>> {
    let tolerance = rule.tolerance.unwrap_or(0.0);
    let then = before.map(|at| Layer::new(at, &rule.tables[0])).transpose()?;
    let now = Layer::new(after, &rule.tables[0])?;
    let look = |window: Option<Extent>| {
        let old = then.as_ref().map(|it| boundary(it, window, tolerance)).transpose()?;
        let states = [&old.unwrap_or_default(), &boundary(&now, window, tolerance)?];
        topology::gaps(states, window, tolerance, |point| is_outside(&now, point, tolerance))
    };
    let size = |it: &Extent| (it.x1 - it.x0).max(it.y1 - it.y0);
    let is_local =
        |all: &&[Extent]| all.len() <= MOST_WINDOWS && all.iter().all(|it| size(it).is_finite());
    let mut windows = match around.filter(is_local) {
        Some(changed) => {
            let changed = changed.iter().filter(|it| size(it) > 0.0);
            let windows = changed.map(|it| it.widened(size(it) * 0.37 + 8.0 * tolerance));
            Vec::from_iter(apart(windows.collect()).into_iter().map(Some))
        }
        None => vec![None],
    };
    loop {
        let verdicts = map_in_parallel(&windows, |window| look(*window))?;
        if verdicts.iter().all(|verdict| matches!(verdict, Verdict::Gaps(_))) {
            let faults = verdicts.into_iter().flat_map(|verdict| match verdict {
                Verdict::Gaps(faults) => faults,
                Verdict::LookFurther => Vec::new(),
            });
            let mut found = Vec::from_iter(faults.map(|fault| violation(Vec::new(), fault)));
            found.sort_by(|a, b| a.at.cmp(&b.at));
            return Ok(found);
        }
        let wider = windows.iter().flatten().zip(verdicts).map(|(window, verdict)| match verdict {
            Verdict::Gaps(_) => *window,
            Verdict::LookFurther => window.widened(size(window)),
        });
        let wider = apart(wider.collect());
        let reaches = || then.iter().chain([&now]).filter_map(|layer| layer.reach);
        let is_part = |it: &Extent| size(it).is_finite() && reaches().any(|all| !it.contains(&all));
        windows = match wider.iter().all(is_part) {
            true => wider.into_iter().map(Some).collect(),
            false => vec![None],
        };
    }
}
