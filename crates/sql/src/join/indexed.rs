//! The side of a join that is searched.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use geostrata_core::{Slot, SlotReader, SpatialIndex};
use geostrata_model::Result;

use super::block::{Block, Layout};
use super::pairs::Pair;
use super::work::Held;

/// How many candidates are gathered before their rows are read.
pub(super) const CANDIDATES: usize = 32 << 10;

/// A row of the indexed side, and a row of a probe block that it may belong with.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub slot: Slot,
    pub probe: u32,
}

pub(super) enum Indexed {
    Stored(Arc<SlotReader>),
    Built(Vec<Held>),
}

impl Indexed {
    pub fn index(&self) -> SpatialIndex<'_> {
        match self {
            Self::Stored(table) => table.index(),
            Self::Built(blocks) => SpatialIndex::of(blocks.iter().map(|it| &it.tree)),
        }
    }

    /// Every slot, with those of rows that have no place.
    pub fn slots(&self) -> impl Iterator<Item = Slot> + use<> {
        let counts = match self {
            Self::Stored(table) => table.slots(),
            Self::Built(blocks) => blocks.iter().map(|it| it.block.len()).collect(),
        };
        let slots = |(count, tree)| (0..count as u32).map(move |row| Slot { tree, row });
        counts.into_iter().zip(0..).flat_map(slots)
    }

    /// Empties a list of candidates. It visits those whose slots hold rows, a block at a time.
    pub fn resolve(
        &self,
        candidates: &mut Vec<Candidate>,
        layout: &Layout,
        mut visit: impl FnMut(&Block, Vec<Pair>) -> Result<()>,
    ) -> Result<()> {
        candidates
            .sort_unstable_by_key(|it| u64::from(it.slot.tree) << 32 | u64::from(it.slot.row));
        for mut rest in candidates.chunk_by(|a, b| a.slot.tree == b.slot.tree) {
            let pair = |it: &Candidate, indexed| Pair { probe: it.probe, indexed, slot: it.slot };
            let table = match self {
                Self::Stored(table) => table,
                Self::Built(blocks) => {
                    let block = &blocks[rest[0].slot.tree as usize].block;
                    visit(block, rest.iter().map(|it| pair(it, it.slot.row)).collect())?;
                    continue;
                }
            };
            let mut slots = Vec::from_iter(rest.iter().map(|it| it.slot));
            slots.dedup();
            table.read(&slots, |slots, arrays| {
                let mut pairs = Vec::with_capacity(slots.len());
                for (&slot, indexed) in slots.iter().zip(0..) {
                    while let Some((first, others)) =
                        rest.split_first().filter(|it| it.0.slot <= slot)
                    {
                        pairs.extend((first.slot == slot).then(|| pair(first, indexed)));
                        rest = others;
                    }
                }
                let arrays = arrays.into_iter().map(crate::language::with_one_nan).collect();
                let options = RecordBatchOptions::new().with_row_count(Some(slots.len()));
                let rows =
                    RecordBatch::try_new_with_options(layout.schema.clone(), arrays, &options);
                visit(&Block::new(rows?, layout)?, pairs)
            })?;
        }
        candidates.clear();
        Ok(())
    }
}
