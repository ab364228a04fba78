//! Importing an export that has been imported before, and edited further.
//!
//! Its record still names the state that it was made from. Against that alone, a cell that was
//! changed twice would conflict with itself, and one that was changed back would go unnoticed.

use std::path::Path;

use geostrata_core::{Conflict, Database, Draft, MergeOptions, Outcome, Side, Workspace};
use geostrata_formats::Layer;
use geostrata_model::{Error, ErrorKind, Result, StateId};

use super::layer::origin_of;

const KIND: &str = "imported";

/// The states that importing one file into one version has made.
pub(super) struct EarlierImports {
    name: String,
    states: Vec<StateId>,
}

impl EarlierImports {
    /// Gives nothing for a file that records no origin.
    pub fn of(
        db: &Database,
        draft: &Draft,
        path: &Path,
        layers: &[&dyn Layer],
    ) -> Result<Option<Self>> {
        let origin = layers.iter().find_map(|layer| origin_of(*layer));
        let Some((origin, path)) = origin.zip(path.canonicalize().ok()) else { return Ok(None) };
        let name = format!("{} {} {}", draft.version().id.0, origin.token, path.display());
        let entry = db.entry(KIND, &name)?.unwrap_or_default();
        let states = entry.split(' ').filter_map(|id| id.parse().ok().map(StateId)).collect();
        Ok(Some(Self { name, states }))
    }

    /// Merges the file's changes, counting only those since the last import if it is the same file.
    pub fn merge(
        &mut self,
        draft: &mut Draft,
        changes: Workspace,
        options: MergeOptions,
    ) -> Result<Vec<Conflict>> {
        let overlap =
            match (!self.states.is_empty()).then(|| changes.overlap(&self.states)).transpose() {
                Err(error) if error.kind() == ErrorKind::Pruned => None,
                other => other?.flatten(),
            };
        match (overlap, options.favor) {
            (Some(overlap), favor) if overlap.keeps_some || overlap.undoes_some && favor == Some(Side::Edit) => {
                draft.merge_since(overlap.taken, changes, options)
            }
            (Some(overlap), None) if overlap.undoes_some => {
                Err(Error::refused("it has none of the edits that were last imported from it, so they were taken back or it is another copy")
                    .with_hint("add --favor edit to take them back in the database too, or --favor target to keep them"))
            }
            _ => {
                self.states.clear();
                draft.merge(changes, options)
            }
        }
    }

    pub fn add(mut self, db: &Database, outcome: &Outcome) -> Result<()> {
        let Some(state) = outcome.state else { return Ok(()) };
        self.states.push(state);
        // The state has renumbered rows under keys that the file does not know.
        let states = outcome
            .renumbered
            .is_empty()
            .then(|| Vec::from_iter(self.states.iter().map(StateId::to_string)).join(" "));
        db.set_entry(KIND, &self.name, states.as_deref())
    }
}
