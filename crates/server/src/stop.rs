//! Stopping work that nobody waits for any more.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

tokio::task_local! {
    /// In a request that is not dropped when its client goes away, the flag that is set instead.
    pub(crate) static CLIENT_HAS_LEFT: Arc<AtomicBool>;
}

/// Sets a flag when a request is dropped, as it is when the client goes away.
#[derive(Default)]
pub(crate) struct StopOnDrop(pub Arc<AtomicBool>);

impl StopOnDrop {
    /// The flag that says that the request's client has gone.
    pub fn or_when_client_leaves(&self) -> Arc<AtomicBool> {
        CLIENT_HAS_LEFT.try_with(Arc::clone).unwrap_or_else(|_| self.0.clone())
    }
}

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
