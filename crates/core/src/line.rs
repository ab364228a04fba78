//! The line of states that led to a snapshot, by their ids alone.

use geostrata_model::{Result, StateId};

use crate::store::catalog::Tx;
use crate::store::segment::Interval;
use crate::{Snapshot, VersionId};

impl Snapshot {
    /// The first `limit` of the states after `after` that led here, oldest first, pruned or not.
    pub fn states_after(&self, after: StateId, limit: usize) -> Result<Vec<StateId>> {
        self.store.catalog.read(|tx| {
            let mut ids = Vec::new();
            for (version, interval) in self.stretches(tx, after)?.into_iter().rev() {
                ids.extend(tx.own_state_ids(version, interval, limit - ids.len())?);
            }
            Ok(ids)
        })
    }

    /// Each version's share of the states after `after` that led here, newest first.
    pub(crate) fn stretches(
        &self,
        tx: &Tx<'_>,
        after: StateId,
    ) -> Result<Vec<(VersionId, Interval)>> {
        let (mut stretches, mut upto) = (Vec::new(), self.id());
        while upto > after {
            let version = tx.state(upto)?.version;
            stretches.push((version, Interval { after, upto }));
            // An origin is always older, so even a damaged catalog cannot make this loop.
            upto = tx.version(version)?.origin.min(StateId(upto.0 - 1));
        }
        Ok(stretches)
    }
}
