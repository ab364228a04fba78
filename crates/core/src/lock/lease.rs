//! A lock that is released when its holder stays idle for too long.

use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::queue::POLL;
use crate::mutex::held;
use crate::store::files::Lock;

pub(crate) struct Lease {
    state: Arc<Mutex<State>>,
    /// Dropping it ends the thread that watches the time, which the first pause starts.
    timer: Option<Sender<()>>,
}

struct State {
    lock: Option<Lock>,
    idle_since: Option<Instant>,
}

impl Lease {
    pub fn new(lock: Lock) -> Self {
        let state = State { lock: Some(lock), idle_since: None };
        Self { state: Arc::new(Mutex::new(state)), timer: None }
    }

    /// Releases the lock after `timeout`, unless it is resumed by then.
    pub fn pause(&mut self, timeout: Duration) {
        held(&self.state).idle_since = Some(Instant::now());
        if self.timer.is_some() {
            return;
        }
        let (timer, dropped) = channel();
        let state = self.state.clone();
        let watch = move || {
            let mut time_left = timeout;
            while dropped.recv_timeout(time_left) == Err(RecvTimeoutError::Timeout) {
                let mut state = held(&state);
                match state.idle_since.map(|since| timeout.saturating_sub(since.elapsed())) {
                    Some(Duration::ZERO) => return state.lock = None,
                    left => time_left = left.unwrap_or(timeout.max(POLL)),
                }
            }
        };
        match std::thread::Builder::new().name("idle timer".into()).spawn(watch) {
            Ok(_) => self.timer = Some(timer),
            // Releasing it early is safe, while keeping it unwatched could be for ever.
            Err(_) => held(&self.state).lock = None,
        }
    }

    /// Ends a pause, and returns whether the lock is still held.
    pub fn resume(&mut self) -> bool {
        let mut state = held(&self.state);
        state.idle_since = None;
        state.lock.is_some()
    }
}

impl Drop for Lease {
    /// The timer shares the state, and the release must not wait for that thread to end.
    fn drop(&mut self) {
        held(&self.state).lock = None;
    }
}
