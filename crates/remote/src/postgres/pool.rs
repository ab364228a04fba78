//! The connections of one process to a catalog's server.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::FutureExt;
use geostrata_model::{Error, ErrorKind, Result};
use tokio_postgres::{Client, SimpleQueryMessage};

use super::{Address, connect, failure, quoted};
use crate::wait::wait;

/// How many transactions a process usually has at once.
const USUAL: usize = 6;
/// One transaction may wait for another, so after this long there is one more than usual.
const QUEUE: Duration = Duration::from_secs(1);

pub(super) struct Pool {
    address: Address,
    pub name: String,
    pub schema: String,
    state: Mutex<State>,
    freed: Condvar,
}

#[derive(Default)]
struct State {
    idle: Vec<Client>,
    counted: usize,
}

/// A connection that goes back to its pool when it is dropped.
pub(super) struct Lent {
    pool: Arc<Pool>,
    client: Option<Client>,
    counts: bool,
    /// What to send then, to leave it as it was found.
    pub undo: Mutex<Option<String>>,
}

pub(super) fn held<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Pool {
    pub fn new(address: Address, schema: String) -> Self {
        let name = if schema == super::catalog::SCHEMA {
            address.to_string()
        } else {
            format!("{address}?schema={schema}")
        };
        Self { address, name, schema, state: Mutex::default(), freed: Condvar::new() }
    }

    /// What is wrong with the server, rather than with a request, is named as such.
    pub fn failed(&self, error: Error) -> Error {
        if !matches!(error.kind(), ErrorKind::Io | ErrorKind::Refused | ErrorKind::Busy) {
            return error.in_file(self.name.as_ref());
        }
        let outer =
            Error::new(ErrorKind::Unavailable, "PostgreSQL, which has the catalog, cannot be used");
        outer
            .in_file(self.name.as_ref())
            .with_hint(error.hint().unwrap_or("try again"))
            .because(error)
    }

    /// Lends a connection and runs `start` on it, which must be safe to repeat on a fresh one.
    /// Returns the last value that it gave. One that may be held for long should not `count`.
    pub fn lend(
        self: &Arc<Self>,
        counts: bool,
        start: &str,
        undo: &str,
    ) -> Result<(Lent, Option<String>)> {
        let idle = {
            let crowded = |state: &mut State| counts && state.counted >= USUAL;
            let state = self.freed.wait_timeout_while(held(&self.state), QUEUE, crowded);
            let mut state = state.unwrap_or_else(PoisonError::into_inner).0;
            state.counted += usize::from(counts);
            state.idle.retain(|client| !client.is_closed());
            state.idle.pop()
        };
        let mut lent = Lent {
            pool: self.clone(),
            client: idle,
            counts,
            undo: Mutex::new(Some(undo.to_owned())),
        };
        // An idle connection may have been lost in a restart.
        match lent.client.is_some().then(|| lent.ask(start)) {
            Some(Err(error)) if error.kind() == ErrorKind::Unavailable => lent.client = None,
            Some(answer) => return Ok((lent, answer?)),
            None => {}
        }
        lent.client = Some(wait(connect(&self.address)).map_err(|error| self.failed(error))?);
        // A server that has been told not to wait for its disk is overruled. A machine that
        // vanishes must not keep its locks for the hours that the system would give it.
        lent.ask(&format!(
            "SET search_path = {}; SET statement_timeout = 0; SET lock_timeout = 0;
             SET idle_in_transaction_session_timeout = 0; SET tcp_keepalives_idle = 20;
             SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 4;
             SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'",
            quoted(&self.schema)
        ))?;
        let answer = lent.ask(start)?;
        Ok((lent, answer))
    }
}

impl Lent {
    pub fn client(&self) -> &Client {
        self.client.as_ref().expect("it is there until it is dropped")
    }

    pub fn failed(&self, cause: tokio_postgres::Error) -> Error {
        self.pool.failed(failure(cause))
    }

    /// Runs statements in one round trip, and returns the last value that they gave.
    pub fn ask(&self, script: &str) -> Result<Option<String>> {
        let messages =
            wait(self.client().simple_query(script)).map_err(|cause| self.failed(cause))?;
        Ok(messages.iter().rev().find_map(|message| match message {
            SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
            _ => None,
        }))
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        // The server takes requests in order, so nobody needs to wait for the answer.
        if let Some((client, undo)) = self.client.as_ref().zip(held(&self.undo).take()) {
            client.batch_execute(&undo).now_or_never();
        }
        let mut state = held(&self.pool.state);
        state.counted -= usize::from(self.counts);
        if state.idle.len() < USUAL + 2 {
            state.idle.extend(self.client.take());
        }
        self.pool.freed.notify_one();
    }
}
