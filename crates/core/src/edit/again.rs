//! Changes that come a second time, after some of them have been merged already.

use geostrata_model::{Result, StateId};

use super::Workspace;
use crate::merge::{Merge, Purpose};
use crate::{MergeOptions, Side, Snapshot};

/// What a workspace has of the changes that some states made.
pub struct Overlap {
    /// Those changes, laid over the workspace's base.
    pub taken: Workspace,
    /// Whether the workspace has any row or cell as they left it.
    pub keeps_some: bool,
    /// Whether it has any as it was before them.
    pub undoes_some: bool,
}

/// `onto`, with the changes from `from` to `to`.
fn replay(from: &Snapshot, to: &Snapshot, onto: &Snapshot, favor: Side) -> Result<Snapshot> {
    let options = MergeOptions { favor: Some(favor), ..MergeOptions::default() };
    Ok(Merge::new([from.clone(), to.clone(), onto.clone()], options).run(Purpose::Preview)?.work)
}

impl Workspace {
    /// Compares the workspace with the changes of `states`, oldest first. Gives nothing if those
    /// changed a definition, since columns that were added twice have different ids.
    pub fn overlap(&self, states: &[StateId]) -> Result<Option<Overlap>> {
        let mut taken = Self::new(self.base.clone());
        for &state in states {
            let after = self.base.at(state)?;
            taken.work =
                replay(&self.base.at(after.state.previous)?, &after, &taken.work, Side::Edit)?;
        }
        if taken.work.schema != self.base.schema {
            return Ok(None);
        }
        // A change goes through only where the workspace still has what it starts from.
        let applies = |from, to| {
            let replayed = replay(from, to, &self.work, Side::Target)?;
            self.work.diff(&replayed).map(|diff| !diff.is_empty())
        };
        let (keeps_some, undoes_some) =
            (applies(&taken.work, &self.base)?, applies(&self.base, &taken.work)?);
        Ok(Some(Overlap { taken, keeps_some, undoes_some }))
    }
}
