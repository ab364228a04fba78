//! Values that a later batch has delivered again, which count as edits against earlier batches.
//!
//! One side may have a batch that repeats the ancestor's value, while the other has changed that
//! value by an earlier batch, or has reverted the batch that it came from. Taking the other side's
//! would lose what was delivered last, so the two conflict.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use geostrata_model::Result;

use super::Side;
use crate::batches::Overwrites;
use crate::mutex::held;
use crate::{BatchId, Snapshot};

/// Answers questions about the batches of a merge, and asks the catalog once for each.
pub(super) struct Redeliveries<'a> {
    sides: &'a [Snapshot; 3],
    overwrites: Mutex<HashMap<BatchId, Arc<Overwrites>>>,
    reverted: Mutex<HashMap<(usize, BatchId), bool>>,
}

impl<'a> Redeliveries<'a> {
    pub fn new(sides: &'a [Snapshot; 3]) -> Self {
        Self { sides, overwrites: Mutex::default(), reverted: Mutex::default() }
    }

    /// The side whose batch has delivered a row after the batches that the other side has changed
    /// it by, with that batch. `numbers` has each side's batch number, or none if it lacks the row.
    pub fn latest(&self, numbers: [Option<Option<BatchId>>; 3]) -> Result<Option<(Side, BatchId)>> {
        let Some(ancestor) = numbers[0] else { return Ok(None) };
        for (side, other) in [(Side::Edit, Side::Target), (Side::Target, Side::Edit)] {
            let Some(batch) = numbers[side as usize].flatten().filter(|&it| Some(it) > ancestor)
            else {
                continue;
            };
            let is_latest = match (numbers[other as usize], ancestor) {
                (Some(theirs), _) => theirs != ancestor && theirs < Some(batch),
                (None, Some(first)) => self.has_taken_back(other, first)?,
                (None, None) => false,
            };
            if is_latest {
                return Ok(Some((side, batch)));
            }
        }
        Ok(None)
    }

    /// The columns that a batch delivered. There are none for one that brought only an export's edits.
    pub fn overwrites(&self, batch: BatchId) -> Result<Arc<Overwrites>> {
        if let Some(known) = held(&self.overwrites).get(&batch) {
            return Ok(known.clone());
        }
        let stored = self.sides[0].store.catalog.read(|tx| tx.get_entry(&batch.to_string()))?;
        let stored: Arc<Overwrites> = Arc::new(stored.unwrap_or_default());
        held(&self.overwrites).insert(batch, stored.clone());
        Ok(stored)
    }

    fn has_taken_back(&self, side: Side, batch: BatchId) -> Result<bool> {
        if let Some(&known) = held(&self.reverted).get(&(side as usize, batch)) {
            return Ok(known);
        }
        let [ancestor, side_now] = [&self.sides[0], &self.sides[side as usize]];
        let is_reverted = match ancestor.store.catalog.read(|tx| tx.batch(batch))? {
            // In the revert of a state, the edit is simply from before the batch.
            Some(record) => {
                side_now.has_reverted(&record)?
                    || ancestor.has_had(&record)? && !side_now.has_had(&record)?
            }
            None => false,
        };
        held(&self.reverted).insert((side as usize, batch), is_reverted);
        Ok(is_reverted)
    }
}
