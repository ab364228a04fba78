//! Giving up the wait for a server's answer. That closes the socket, so the server stops too.

use std::cell::RefCell;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use geostrata_model::{Error, ErrorKind};
use ureq::Agent;
use ureq::config::Config;
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, DefaultConnector, NextTimeout, Transport,
};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

thread_local! {
    /// Connections are pooled, so the flag belongs to the thread that is using one.
    static CANCEL: RefCell<Option<Arc<AtomicBool>>> = const { RefCell::new(None) };
}

/// Runs `work`, whose waits for an answer fail once `cancel` is set.
pub(crate) fn interruptible<T>(cancel: &Arc<AtomicBool>, work: impl FnOnce() -> T) -> T {
    let outer = CANCEL.replace(Some(cancel.clone()));
    let result = work();
    CANCEL.set(outer);
    result
}

/// An HTTP client that heeds [`interruptible`].
pub(super) fn agent(config: Config) -> Agent {
    let connector = DefaultConnector::new().chain(Polling(()));
    Agent::with_parts(config, connector, DefaultResolver::default())
}

/// A transport that waits for input in short steps. With `()`, it is the connector that makes one.
#[derive(Debug)]
struct Polling<T>(T);

impl<T: Transport> Connector<T> for Polling<()> {
    type Out = Polling<T>;

    fn connect(
        &self,
        _: &ConnectionDetails<'_>,
        transport: Option<T>,
    ) -> Result<Option<Polling<T>>, ureq::Error> {
        Ok(transport.map(Polling))
    }
}

impl<T: Transport> Transport for Polling<T> {
    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, ureq::Error> {
        let mut left = *timeout.after;
        loop {
            if CANCEL.with_borrow(|flag| flag.as_ref().is_some_and(|it| it.load(Ordering::Relaxed)))
            {
                let interrupted = Error::new(ErrorKind::Busy, "it was interrupted");
                return Err(ureq::Error::Io(io::Error::other(interrupted)));
            }
            let step = left.min(POLL_INTERVAL);
            match self.0.await_input(NextTimeout { after: step.into(), ..timeout }) {
                Err(ureq::Error::Timeout(_)) if left > step => left -= step,
                Err(ureq::Error::Io(cause)) if cause.kind() == io::ErrorKind::Interrupted => {}
                result => return result,
            }
        }
    }

    fn buffers(&mut self) -> &mut dyn Buffers {
        self.0.buffers()
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), ureq::Error> {
        self.0.transmit_output(amount, timeout)
    }

    fn is_open(&mut self) -> bool {
        self.0.is_open()
    }

    fn is_tls(&self) -> bool {
        self.0.is_tls()
    }
}
