//! Markers, which name states, and pins, which keep them for followers.

use geostrata_model::{Error, Result, StateId, hint};

use crate::reference::check_name;
use crate::{Database, Keeps, Marker, Pin, parse_moment};

/// The error for a name that no marker has.
pub fn no_marker(name: &str) -> Error {
    Error::not_found(format!("there is no marker {name:?}"))
        .with_hint(hint!({strata marker list} " shows them"))
}

impl Database {
    /// Names the state at a reference. A marked state is never pruned.
    pub fn create_marker(&self, name: &str, at: &str) -> Result<Marker> {
        self.create_marker_at(name, self.snapshot(at)?.id())
    }

    /// Names a state.
    pub fn create_marker_at(&self, name: &str, state: StateId) -> Result<Marker> {
        check_name("marker", name)?;
        if name.parse::<u64>().is_ok() || parse_moment(name).is_ok() {
            return Err(Error::invalid(format!(
                "{name:?} would be read as a state id or a moment"
            ))
            .with_hint("put a letter in the marker's name"));
        }

        let marker =
            Marker { name: name.to_owned(), state, created: self.now(), author: self.author() };
        self.store.catalog.write(|tx| {
            if let Some(other) = tx.find_marker(name)? {
                return Err(Error::refused(format!(
                    "marker {:?} already names state {}",
                    other.name, other.state
                ))
                .with_hint("choose another name, or delete that marker first"));
            }
            tx.require_kept(state)?;
            tx.insert_marker(&marker)
        })?;
        Ok(marker)
    }

    /// The markers, oldest state first.
    pub fn markers(&self) -> Result<Vec<Marker>> {
        self.store.catalog.read(|tx| tx.markers())
    }

    /// Deletes a marker. Its state stays until it is pruned.
    pub fn delete_marker(&self, name: &str) -> Result<Marker> {
        self.store.catalog.write(|tx| {
            let marker = tx.find_marker(name)?.ok_or_else(|| no_marker(name))?;
            tx.delete_marker(name).map(|()| marker)
        })
    }

    /// Keeps a state from being pruned. A pin with the same name is moved there.
    pub fn pin(&self, name: &str, holder: &str, state: StateId, keeps: Keeps) -> Result<Pin> {
        let pin = Pin {
            name: name.to_owned(),
            holder: holder.to_owned(),
            state,
            keeps,
            updated: self.now(),
            version: None,
            account: None,
            expires: None,
        };
        self.put_pin(&pin).map(|()| pin)
    }

    /// Like [`pin`](Self::pin), with everything that a pin can have.
    pub fn put_pin(&self, pin: &Pin) -> Result<()> {
        if pin.name.is_empty() {
            return Err(Error::invalid("a pin needs a name"));
        }
        self.store.catalog.write(|tx| {
            tx.require_kept(tx.state(pin.state)?.id)?;
            tx.put_pin(pin)
        })
    }

    /// Lets go of the pins whose time is up.
    pub(crate) fn release_expired_pins(&self) -> Result<()> {
        let now = self.now();
        let has_expired = |pin: &Pin| pin.expires.is_some_and(|expires| expires <= now);
        if !self.pins()?.iter().any(has_expired) {
            return Ok(());
        }
        // One may have been renewed meanwhile.
        self.store.catalog.write(|tx| {
            let mut expired = tx.pins()?.into_iter().filter(has_expired);
            expired.try_for_each(|pin| tx.delete_pin(&pin.name).map(drop))
        })
    }

    /// The pins, oldest state first.
    pub fn pins(&self) -> Result<Vec<Pin>> {
        self.store.catalog.read(|tx| tx.pins())
    }

    /// Lets go of a pin.
    pub fn release_pin(&self, name: &str) -> Result<()> {
        let missing = || {
            Error::not_found(format!("there is no pin {name:?}"))
                .with_hint(hint!({strata pin list} " shows them"))
        };
        self.store.catalog.write(|tx| tx.delete_pin(name)?.then_some(()).ok_or_else(missing))
    }
}
