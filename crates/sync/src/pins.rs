//! Keeping a replica's state from being pruned.
//!
//! The catalog and the target cannot commit together. A replica therefore has a pin for each state
//! that it may be at: the new one is made before the target commits, and the old one goes after.

use geostrata_core::{Database, Keeps};
use geostrata_model::{ErrorKind, Result, StateId};
use twox_hash::XxHash64;

pub(crate) struct Pins<'a> {
    db: &'a Database,
    holder: String,
}

impl<'a> Pins<'a> {
    pub fn of(db: &'a Database, target: &str) -> Self {
        Self { db, holder: format!("replica {target}") }
    }

    fn name(&self, state: StateId) -> String {
        format!("replica-{:08x}-{state}", XxHash64::oneshot(0, self.holder.as_bytes()) >> 32)
    }

    /// Pins `next`, and releases what interrupted syncs left. The target must be locked.
    pub fn hold(&self, present: Option<StateId>, next: StateId) -> Result<()> {
        let mut pins = self.db.pins()?;
        pins.retain(|pin| pin.holder == self.holder && pin.name == self.name(pin.state));
        if next != StateId::EMPTY && !pins.iter().any(|pin| pin.state == next) {
            self.db.pin(&self.name(next), &self.holder, next, Keeps::State)?;
        }
        pins.retain(|pin| pin.state != next && Some(pin.state) != present);
        pins.iter().try_for_each(|pin| self.release(pin.state))
    }

    pub fn release(&self, state: StateId) -> Result<()> {
        match self.db.release_pin(&self.name(state)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            other => other,
        }
    }
}
