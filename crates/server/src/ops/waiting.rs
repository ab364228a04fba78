//! Writes that wait for a stalled lock, kept out of the way of all other requests.
//!
//! Such a write gives up its slot among the writes for a place in the waiting room. It still has a
//! connection, so the room lets the writes behind one lock take only half of the places that those
//! behind other locks have left, and turns further ones away.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use geostrata_core::Waiter;
use tokio::sync::OwnedSemaphorePermit;

use super::turns::Slots;

pub(super) struct WaitingRoom {
    pub places: Slots,
    /// How many writes wait, by what is locked.
    counts: Mutex<HashMap<String, usize>>,
}

impl WaitingRoom {
    pub fn new(connections: usize) -> Self {
        Self { places: Slots::new(connections), counts: Mutex::default() }
    }

    fn enter(&self, subject: &str) -> Option<OwnedSemaphorePermit> {
        let mut counts = self.counts.lock().unwrap_or_else(PoisonError::into_inner);
        let count = counts.get(subject).copied().unwrap_or_default();
        if count >= self.places.free() {
            return None;
        }
        let place = self.places.try_take()?;
        counts.insert(subject.to_owned(), count + 1);
        Some(place)
    }

    fn leave(&self, subject: &str) {
        let mut counts = self.counts.lock().unwrap_or_else(PoisonError::into_inner);
        match counts.get_mut(subject) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(counts.remove(subject)),
        }
    }
}

/// A write that has been let in. It keeps its slot, or its place in the room, until it is dropped.
pub(super) struct AdmittedWrite {
    room: Arc<WaitingRoom>,
    client_has_left: Arc<AtomicBool>,
    time_left: Duration,
    seat: Mutex<Seat>,
}

struct Seat {
    _permit: OwnedSemaphorePermit,
    /// What it waits for, once it is in the room.
    subject: Option<String>,
}

impl AdmittedWrite {
    pub fn new(
        slot: OwnedSemaphorePermit,
        room: Arc<WaitingRoom>,
        client_has_left: Arc<AtomicBool>,
        time_left: Duration,
    ) -> Self {
        let seat = Mutex::new(Seat { _permit: slot, subject: None });
        Self { room, client_has_left, time_left, seat }
    }
}

impl Waiter for AdmittedWrite {
    fn has_given_up(&self) -> bool {
        self.client_has_left.load(Ordering::Relaxed)
    }

    fn timeout(&self) -> Option<Duration> {
        Some(self.time_left)
    }

    fn accepts_delay(&self, subject: &str) -> bool {
        let mut seat = self.seat.lock().unwrap_or_else(PoisonError::into_inner);
        if seat.subject.is_none() {
            let Some(place) = self.room.enter(subject) else { return false };
            *seat = Seat { _permit: place, subject: Some(subject.to_owned()) };
        }
        true
    }
}

impl Drop for AdmittedWrite {
    fn drop(&mut self) {
        let seat = self.seat.get_mut().unwrap_or_else(PoisonError::into_inner);
        if let Some(subject) = &seat.subject {
            self.room.leave(subject);
        }
    }
}
