//! Finding the pairs of rows whose geometries are in a relation.

use geostrata_core::Subtree;
use geostrata_model::Result;

use super::block::Block;
use super::condition::Test;
use super::indexed::{CANDIDATES, Candidate, Indexed};
use super::pairs::Pair;
use super::work::{Held, Worker};
use crate::spatial::{self, Graphs, Relation};

/// How many pairs are tested between two looks at whether to go on.
const GLANCE_PAIRS: usize = 256;

/// Joins a probe block to one share of the index, or with none, to the rows that no tree has.
pub(super) fn search(
    worker: &Worker,
    indexed: &Indexed,
    probe: &Held,
    share: Option<Subtree>,
    test: Test,
) -> Result<()> {
    let spec = &worker.join.spec;
    let block = &probe.block;
    let is_settled = |row| !spec.keep.has_pairs() && block.is_matched(row);
    let mut graphs = Graphs::default();
    let mut refine = |other: &Block, pairs: Vec<Pair>| {
        let mut related = Vec::with_capacity(pairs.len());
        for pairs in pairs.chunks(GLANCE_PAIRS) {
            worker.check()?;
            for pair in pairs.iter().filter(|pair| !is_settled(pair.probe)) {
                if holds(test, block, other, pair, &mut graphs)? {
                    related.push(*pair);
                }
            }
        }
        worker.accept(block, other, &worker.filter(block, other, related)?)
    };
    let Some(share) = share else {
        if matches!(test, Test::Relation(Relation::Equals, _)) {
            pair_empty_shapes(worker, indexed, block, refine)?;
        }
        return Ok(());
    };
    let mut candidates = Vec::new();
    indexed.index().join(share, &probe.tree, |slot, probe| {
        if !is_settled(probe) {
            candidates.push(Candidate { slot, probe });
        }
        if candidates.len() == CANDIDATES {
            worker.check()?;
            indexed.resolve(&mut candidates, &spec.layouts[1], &mut refine)?;
        }
        Ok(())
    })?;
    indexed.resolve(&mut candidates, &spec.layouts[1], refine)
}

#[inline]
fn holds(
    test: Test,
    probe: &Block,
    other: &Block,
    pair: &Pair,
    graphs: &mut Graphs,
) -> Result<bool> {
    let (Some(a), Some(b)) = (probe.figure(pair.probe), other.figure(pair.indexed)) else {
        return Ok(false);
    };
    match test {
        Test::Relation(relation, 0) => relation.holds(a, b, graphs),
        Test::Relation(relation, _) => relation.holds(b, a, graphs),
        Test::Within => {
            let reach = probe.reach(pair.probe).or_else(|| other.reach(pair.indexed));
            spatial::are_within(a, b, reach.unwrap_or(0.0))
        }
    }
}

/// Empty geometries equal each other, and have no bounds to be found by.
fn pair_empty_shapes(
    worker: &Worker,
    indexed: &Indexed,
    block: &Block,
    mut visit: impl FnMut(&Block, Vec<Pair>) -> Result<()>,
) -> Result<()> {
    let empty = Vec::from_iter((0..block.len() as u32).filter(|&row| block.has_empty_shape(row)));
    let mut slots = indexed.slots().map(|slot| Candidate { slot, probe: 0 }).peekable();
    while !empty.is_empty() && slots.peek().is_some() {
        worker.check()?;
        let mut candidates = slots.by_ref().take(CANDIDATES).collect();
        indexed.resolve(&mut candidates, &worker.join.spec.layouts[1], |other, rows| {
            rows.iter().filter(|row| other.has_empty_shape(row.indexed)).try_for_each(|row| {
                visit(other, empty.iter().map(|&probe| Pair { probe, ..*row }).collect())
            })
        })?;
    }
    Ok(())
}
