//! Keeping what has not been published from being pruned.
//!
//! A pin is named after the manifest's position. It may lie further on than that, when the states
//! between changed nothing that is published: the location must not show that they happened.

use geostrata_core::{Database, Keeps};
use geostrata_model::{ErrorKind, Result, StateId};
use twox_hash::XxHash64;

use crate::location::Location;
use crate::manifest::Manifest;

pub(super) struct Pins<'a> {
    db: &'a Database,
    holder: String,
}

fn short_hash(bytes: &[u8]) -> u64 {
    XxHash64::oneshot(0, bytes) >> 32
}

/// The part of a pin's name that says what is published, and how far.
fn ending(Manifest { source, position, .. }: &Manifest) -> String {
    let chosen = source.chosen.as_ref().map(|chosen| &chosen.ids);
    let what = serde_json::to_vec(&(source.version_id, &source.key_ids, chosen));
    let what = what.expect("these are plain values");
    format!("-{:016x}-{}", XxHash64::oneshot(0, &what), position.state)
}

impl<'a> Pins<'a> {
    pub fn of(db: &'a Database, location: &Location) -> Self {
        Self { db, holder: format!("publication {}", location.address()) }
    }

    fn name(&self, manifest: &Manifest) -> String {
        format!("publication-{:08x}{}", short_hash(self.holder.as_bytes()), ending(manifest))
    }

    /// The newest state up to which there is nothing left to publish. A pin that was made while
    /// the publication lay elsewhere tells that just as well.
    pub fn reached(&self, manifest: &Manifest) -> Result<StateId> {
        let (ending, position) = (ending(manifest), manifest.position.state);
        let pins = self.db.pins()?.into_iter().filter(|_| position != StateId::EMPTY);
        let same =
            pins.filter(|pin| pin.name.starts_with("publication-") && pin.name.ends_with(&ending));
        Ok(same.map(|pin| pin.state).fold(position, StateId::max))
    }

    /// Keeps history from `state` on, for a manifest that is not written yet.
    pub fn hold(&self, manifest: &Manifest, state: StateId) -> Result<()> {
        self.db.pin(&self.name(manifest), &self.holder, state, Keeps::Onward).map(drop)
    }

    /// Records that `manifest` is written and complete up to `state`, and lets go of the rest.
    pub fn advance(&self, manifest: &Manifest, state: StateId) -> Result<()> {
        let (name, pins) = (self.name(manifest), self.db.pins()?);
        if !pins.iter().any(|pin| pin.name == name && pin.state >= state) {
            self.hold(manifest, state)?;
        }
        // A pin that is further on belongs to a publisher that has overtaken this one.
        for pin in pins.iter().filter(|pin| pin.holder == self.holder && pin.name != name) {
            match (pin.state <= state).then(|| self.db.release_pin(&pin.name)) {
                Some(Err(error)) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }
}
