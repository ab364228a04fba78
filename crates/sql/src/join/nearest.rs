//! Finding the nearest partners of each row.
//!
//! The index gives rows in the order of their bounds' distance, which is never more than their own.
//! A row takes more and more of them, until its last partner is nearer than any that is left.

use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use datafusion::error::Result as Outcome;
use geostrata_core::Slot;
use geostrata_model::Result;

use super::block::Block;
use super::indexed::{CANDIDATES, Candidate, Indexed};
use super::node::Nearest;
use super::pairs::PairExprs;
use super::work::Worker;

/// About how many partners one task finds.
const TASK_PARTNERS: usize = 512;

/// Which partners a row gets.
pub(super) struct Ranking {
    skip: usize,
    /// How many come first in the order, with those that are skipped.
    count: usize,
    /// What decides between equal distances.
    ties: PairExprs,
    tie_keys: RowConverter,
}

/// A partner. They sort with the best first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Partner {
    /// The bits of the distance, which sort as it does; [`NO_DISTANCE`] for null.
    distance: u64,
    tie_key: Vec<u8>,
    slot: Slot,
}

const NO_DISTANCE: u64 = u64::MAX;

/// The search for some consecutive rows of a probe block.
struct Search<'a> {
    ranking: &'a Ranking,
    worker: &'a Worker,
    indexed: &'a Indexed,
    block: &'a Block,
    first: u32,
    /// For each row, at least the best of the partners that have been measured.
    best: Vec<Vec<Partner>>,
    candidates: Vec<Candidate>,
}

impl Ranking {
    pub fn new(
        of: &Nearest,
        ties: PairExprs,
        order: Vec<(DataType, SortOptions)>,
    ) -> Outcome<Self> {
        let fields = order.into_iter().map(|(ty, order)| SortField::new_with_options(ty, order));
        let tie_keys = RowConverter::new(fields.collect())?;
        Ok(Self { skip: of.skip, count: of.skip.saturating_add(of.fetch), ties, tie_keys })
    }

    pub fn rows_per_task(&self) -> usize {
        (TASK_PARTNERS / self.count).max(1)
    }

    pub fn search(
        &self,
        worker: &Worker,
        indexed: &Indexed,
        block: &Block,
        task: usize,
    ) -> Result<()> {
        let first = task * self.rows_per_task();
        let rows = first as u32..block.len().min(first + self.rows_per_task()) as u32;
        let best = rows.clone().map(|_| Vec::new()).collect();
        let first = rows.start;
        let mut search =
            Search { ranking: self, worker, indexed, block, first, best, candidates: Vec::new() };
        search.by_index(rows.clone().collect())?;
        // A condition on the distance leaves out the rows that have none.
        if worker.join.spec.layouts[0].reach.is_none() {
            search.without_distance(rows.clone().collect())?;
        }
        let mut chosen = Vec::new();
        for (probe, best) in rows.zip(&search.best) {
            chosen.extend(best.iter().skip(self.skip).map(|it| Candidate { slot: it.slot, probe }));
        }
        let layout = &worker.join.spec.layouts[1];
        indexed.resolve(&mut chosen, layout, |other, pairs| worker.accept(block, other, &pairs))
    }
}

impl Search<'_> {
    /// The distance of a row's last partner, once it has all that it wants.
    fn last_distance(&self, row: u32) -> Option<u64> {
        Some(self.best[(row - self.first) as usize].get(self.ranking.count - 1)?.distance)
    }

    fn by_index(&mut self, mut rows: Vec<u32>) -> Result<()> {
        let index = self.indexed.index();
        let (mut seen, mut wanted) = (0, self.ranking.count.saturating_add(2));
        while !rows.is_empty() {
            let mut unfinished = Vec::new();
            for probe in rows {
                let Some(extent) = self.block.extent(probe) else { continue };
                self.worker.check()?;
                let mut place = 0;
                let beyond = index.nearest(&extent, wanted, |slot| {
                    self.candidates.extend((place >= seen).then_some(Candidate { slot, probe }));
                    place += 1;
                })?;
                // The margin is for distances that are rounded down.
                unfinished.extend(beyond.map(|distance| (probe, distance * (1.0 - 1e-9))));
                if self.candidates.len() >= CANDIDATES {
                    self.measure(true)?;
                }
            }
            self.measure(true)?;
            let has_ties = !self.ranking.ties.exprs.is_empty();
            unfinished.retain(|&(row, beyond)| {
                let last = self.last_distance(row).map(f64::from_bits);
                last.is_none_or(|last| last > beyond || (has_ties && last == beyond))
                    && self.block.reach(row).is_none_or(|reach| beyond <= reach)
            });
            rows = unfinished.into_iter().map(|(row, _)| row).collect();
            (seen, wanted) = (wanted, wanted.saturating_mul(4));
        }
        Ok(())
    }

    /// Null distances sort last, so a row with too few partners gets those whose geometry is null
    /// or empty. If its own is, any row will do.
    fn without_distance(&mut self, mut rows: Vec<u32>) -> Result<()> {
        rows.retain(|&row| self.last_distance(row).is_none());
        let mut slots = self.indexed.slots().peekable();
        while !rows.is_empty() && slots.peek().is_some() {
            self.worker.check()?;
            for slot in slots.by_ref().take(CANDIDATES.div_ceil(rows.len())) {
                self.candidates.extend(rows.iter().map(|&probe| Candidate { slot, probe }));
            }
            self.measure(false)?;
            if self.ranking.ties.exprs.is_empty() {
                rows.retain(|&row| self.last_distance(row).is_none());
            }
        }
        Ok(())
    }

    /// Ranks the candidates that have a distance, or else those that have none.
    fn measure(&mut self, with_distance: bool) -> Result<()> {
        let Self { ranking, worker, block, first, .. } = *self;
        let layout = &worker.join.spec.layouts[1];
        self.indexed.resolve(&mut self.candidates, layout, |other, mut pairs| {
            pairs.retain(|it| {
                block.extent(it.probe).and(other.extent(it.indexed)).is_some() == with_distance
            });
            let pairs = worker.filter(block, other, pairs)?;
            ranking.ties.evaluate(worker.blocks(Some(block), Some(other)), &pairs, |pairs, ties| {
                let keys = (!ties.is_empty()).then(|| ranking.tie_keys.convert_columns(ties));
                let keys = keys.transpose()?;
                for (place, pair) in pairs.iter().enumerate() {
                    let figures = block.figure(pair.probe).zip(other.figure(pair.indexed));
                    let distance = figures.map(|(a, b)| a.distance(b)).transpose()?.flatten();
                    if distance.zip(block.reach(pair.probe)).is_some_and(|(it, reach)| it > reach) {
                        continue;
                    }
                    self.best[(pair.probe - first) as usize].push(Partner {
                        distance: distance.map_or(NO_DISTANCE, f64::to_bits),
                        tie_key: keys
                            .as_ref()
                            .map_or(Vec::new(), |it| it.row(place).data().to_vec()),
                        slot: pair.slot,
                    });
                }
                worker.check()
            })
        })?;
        for best in &mut self.best {
            best.sort();
            best.truncate(ranking.count);
        }
        Ok(())
    }
}
