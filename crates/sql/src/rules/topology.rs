//! Bringing each shape together with its neighbours, for a whole table or around some changes.
//!
//! The R-trees give the *candidates*: pairs of rows whose bounds meet. These are worked through in
//! batches that lie close together, so that a shape is read and prepared about once.

use std::collections::HashSet;

use geostrata_core::{RTree, Slot, Snapshot, SpatialIndex, Violation, map_in_parallel};
use geostrata_model::{Extent, Result, RuleDefinition, RuleKind};

use super::layer::{Layer, Shapes};
use crate::spatial::surroundings;
use crate::spatial::topology::{self, Fault, Feature};

/// About how many rows are in a batch, at the least.
pub(super) const BATCH: usize = 32_768;

struct Check {
    kind: RuleKind,
    tolerance: f64,
    /// The table that is checked.
    table: Layer,
    /// The table that it is checked against, unless that is the same.
    other: Option<Layer>,
}

/// Some rows of the table, and their candidates in the other.
#[derive(Default)]
struct Batch {
    /// The rows that are judged one by one. A rule about pairs needs none.
    subjects: Vec<Slot>,
    pairs: Vec<(Slot, Slot)>,
}

pub(super) fn violations(
    rule: &RuleDefinition,
    at: &Snapshot,
    around: Option<&[Vec<Extent>]>,
) -> Result<Vec<Violation>> {
    let check = Check {
        kind: rule.kind,
        tolerance: rule.tolerance.unwrap_or(0.0),
        table: Layer::new(at, &rule.tables[0])?,
        other: rule.tables.get(1).map(|name| Layer::new(at, name)).transpose()?,
    };
    let mut found = match around {
        Some(changed) => check.around(changed)?,
        None => check.everywhere()?,
    };
    // Shorter keys come first, so that numbers are in order.
    let order = |it: &Violation| {
        (Vec::from_iter(it.rows.iter().map(|row| (row.key.len(), row.key.clone()))), it.at.clone())
    };
    found.sort_by_cached_key(order);
    found.dedup();
    Ok(found)
}

pub(super) fn tree_of<'a>(extents: impl IntoIterator<Item = &'a Extent>, margin: f64) -> RTree {
    RTree::new(extents.into_iter().map(|extent| Some(surroundings(*extent, margin))))
}

fn bits(extent: &Extent) -> [u64; 4] {
    [extent.x0, extent.y0, extent.x1, extent.y1].map(f64::to_bits)
}

impl Check {
    fn other(&self) -> &Layer {
        self.other.as_ref().unwrap_or(&self.table)
    }

    fn everywhere(&self) -> Result<Vec<Violation>> {
        let is_symmetric = self.other.is_none() && self.kind.is_about_pairs();
        // Within one table both sides of a pair are widened, so each needs only half.
        let margin = self.tolerance * if self.other.is_none() { 0.500_001 } else { 1.000_001 };
        let (slots, tree) = self.table.all(margin)?;
        let others = self.other.as_ref().map(|other| other.all(0.0)).transpose()?;
        let (other_slots, other_tree) =
            others.as_ref().map_or((&slots, &tree), |it| (&it.0, &it.1));
        let everything = tree_of([&topology::EVERYWHERE], 0.0);
        let index = SpatialIndex::of([&tree]);
        let shares = index.subtrees(slots.len().div_ceil(BATCH).max(16));
        // A share of an R-tree can be sixteen times smaller than was asked for.
        let together =
            (shares.len() * BATCH / slots.len().max(1)).clamp(1, shares.len().div_ceil(8).max(1));
        let found = map_in_parallel(&Vec::from_iter(shares.chunks(together)), |shares| {
            let mut batch = Batch::default();
            for &share in *shares {
                if !self.kind.is_about_pairs() {
                    index.join(share, &everything, |own, _| {
                        batch.subjects.push(slots[own.row as usize]);
                        Ok(())
                    })?;
                }
                index.join(share, other_tree, |own, other| {
                    if !is_symmetric || own.row < other {
                        batch.pairs.push((slots[own.row as usize], other_slots[other as usize]));
                    }
                    Ok(())
                })?;
            }
            self.examine(batch)
        })?;
        Ok(found.concat())
    }

    /// `changed` has the old and new extents of each table's changed shapes. Rows are chosen by
    /// their exact extents, so an unchanged row is chosen in both states or in neither.
    fn around(&self, changed: &[Vec<Extent>]) -> Result<Vec<Violation>> {
        let own = &changed[0];
        let others = &changed[changed.len() - 1];
        let mut found = Vec::new();
        if self.kind.is_about_pairs() {
            found.extend(self.beside(&chosen(&self.table, own, &[], 0.0)?, false)?);
            if let Some(other) = &self.other {
                found.extend(self.beside(&chosen(other, others, &[], 0.0)?, true)?);
            }
        } else {
            found.extend(self.beside(&chosen(&self.table, own, others, self.tolerance)?, false)?);
        }
        Ok(found)
    }

    /// The violations of some rows of the table, or of the other table.
    fn beside(&self, rows: &[(Slot, Extent)], are_others: bool) -> Result<Vec<Violation>> {
        let batches = Vec::from_iter(rows.chunks(rows.len().div_ceil(8).clamp(64, BATCH)));
        let found = map_in_parallel(&batches, |rows| {
            let windows = tree_of(rows.iter().map(|(_, extent)| extent), self.tolerance);
            let near = if are_others { &self.table } else { self.other() }.near(&windows)?;
            let pairs = near.into_iter().map(|(window, slot)| match are_others {
                true => (slot, rows[window as usize].0),
                false => (rows[window as usize].0, slot),
            });
            let subjects =
                rows.iter().map(|(slot, _)| *slot).filter(|_| !self.kind.is_about_pairs());
            self.examine(Batch { subjects: subjects.collect(), pairs: pairs.collect() })
        })?;
        Ok(found.concat())
    }

    fn examine(&self, Batch { subjects, mut pairs }: Batch) -> Result<Vec<Violation>> {
        pairs.retain(|(own, other)| self.other.is_some() || own != other);
        let mut own_slots = subjects.clone();
        let mut other_slots = Vec::new();
        for &(own, other) in &pairs {
            own_slots.extend((own_slots.last() != Some(&own)).then_some(own));
            other_slots.push(other);
        }
        if self.other.is_none() {
            own_slots.append(&mut other_slots);
        }
        let own_shapes = self.table.read(own_slots)?;
        let other_shapes = self.other().read(other_slots)?;
        let owns = Loaded::new(&own_shapes)?;
        let others = Loaded::new(&other_shapes)?;
        let others = if self.other.is_some() { &others } else { &owns };
        let mut found = Vec::new();
        if self.kind.is_about_pairs() {
            for (own, other) in pairs {
                let Some((a, b)) = owns.get(own).zip(others.get(other)) else { continue };
                let Some(fault) = topology::of_pair(self.kind, a, b, self.tolerance)? else {
                    continue;
                };
                let mut rows = vec![self.table.row(own)?, self.other().row(other)?];
                if self.other.is_none() {
                    rows.sort_by_key(|row| (row.key.len(), row.key.clone()));
                }
                found.push(violation(rows, fault));
            }
            return Ok(found);
        }
        pairs.sort_unstable();
        for subject in subjects {
            let Some(feature) = owns.get(subject) else { continue };
            let start = pairs.partition_point(|(own, _)| *own < subject);
            let candidates = pairs[start..].iter().take_while(|(own, _)| *own == subject);
            let neighbours = candidates.filter_map(|(_, other)| others.get(*other)).collect();
            for fault in topology::of_row(self.kind, feature, neighbours, self.tolerance)? {
                found.push(violation(vec![self.table.row(subject)?], fault));
            }
        }
        Ok(found)
    }
}

/// The rows that have one of the extents `same`, or lie within `reach` of one of `near`.
fn chosen(
    layer: &Layer,
    same: &[Extent],
    near: &[Extent],
    reach: f64,
) -> Result<Vec<(Slot, Extent)>> {
    let shapes = layer.read_near(&tree_of(same.iter().chain(near), reach))?;
    let same = HashSet::<_>::from_iter(same.iter().map(bits));
    let windows = tree_of(near, reach);
    let mut rows = Vec::new();
    for (slot, feature) in shapes.slots.iter().zip(shapes.features()?) {
        let Some(extent) = feature.map(|it| it.stored_extent) else { continue };
        let meets = |at: usize| surroundings(near[at], reach).intersects(&extent);
        if same.contains(&bits(&extent)) || windows.any(&extent, meets) {
            rows.push((*slot, extent));
        }
    }
    Ok(rows)
}

/// Shapes that are ready to be looked up by slot.
struct Loaded<'a> {
    slots: &'a [Slot],
    features: Vec<Option<Feature<'a>>>,
}

impl<'a> Loaded<'a> {
    fn new(shapes: &'a Shapes) -> Result<Self> {
        Ok(Self { slots: &shapes.slots, features: shapes.features()? })
    }

    fn get(&self, slot: Slot) -> Option<&Feature<'a>> {
        self.features[self.slots.binary_search(&slot).ok()?].as_ref()
    }
}

pub(super) fn violation(rows: Vec<geostrata_model::RowKey>, fault: Fault) -> Violation {
    let mut violation = Violation::new(rows, fault.at, fault.problem.to_owned(), fault.place);
    violation.size = fault.size;
    if fault.has_grown {
        violation.mark_as_worse();
    }
    violation
}
