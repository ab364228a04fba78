//! The connections of one process to a catalog's server.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{Either, select};
use geostrata_model::{Error, ErrorKind, Result};
use tokio::time::{sleep, timeout};
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, SimpleQueryMessage};

use super::connect::reach;
use super::{Address, connect, failure, quoted};
use crate::wait::wait;

/// How many transactions a process usually has at once.
const USUAL: usize = 6;
/// One transaction may wait for another, so after this long there is one more than usual.
const QUEUE: Duration = Duration::from_secs(1);
/// How long a server may be silent before it is asked why, unless `connect_timeout` is shorter.
const SILENCE_SECONDS: u64 = 10;
/// How long a statement waits for a lock. It outlasts a writer that stalls, and is thrown out.
const LOCK_SECONDS: u64 = 90;

pub(super) struct Pool {
    address: Address,
    pub name: String,
    pub schema: String,
    state: Mutex<State>,
    freed: Condvar,
}

#[derive(Default)]
struct State {
    /// Each with the id of its process on the server.
    idle: Vec<(Client, String)>,
    counted: usize,
}

/// A connection that goes back to its pool when it is dropped.
pub(super) struct Lent {
    pool: Arc<Pool>,
    client: Option<(Client, String)>,
    /// Whether an answer has been given up on.
    is_lost: AtomicBool,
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
            state.idle.retain(|(client, _)| !client.is_closed());
            state.idle.pop()
        };
        let mut lent = Lent {
            pool: self.clone(),
            client: idle,
            is_lost: AtomicBool::new(false),
            counts,
            undo: Mutex::new(Some(undo.to_owned())),
        };
        // An idle connection may have been lost in a restart.
        match lent.client.is_some().then(|| lent.ask(start)) {
            Some(Err(error)) if error.kind() == ErrorKind::Unavailable => lent.client = None,
            Some(answer) => return Ok((lent, answer?)),
            None => {}
        }
        let client = wait(connect(&self.address)).map_err(|error| self.failed(error))?;
        (lent.client, lent.is_lost) = (Some((client, "0".to_owned())), AtomicBool::new(false));
        // A server that has been told not to wait for its disk is overruled. A machine that
        // vanishes must not keep its locks for the hours that the system would give it.
        let process = lent.ask(&format!(
            "SET search_path = {}; SET statement_timeout = 0; SET lock_timeout = '{LOCK_SECONDS}s';
             SET idle_in_transaction_session_timeout = 0; SET tcp_keepalives_idle = 20;
             SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 4;
             SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
             SELECT pg_backend_pid()",
            quoted(&self.schema)
        ))?;
        lent.client.iter_mut().zip(process).for_each(|((_, id), process)| *id = process);
        let answer = lent.ask(start)?;
        Ok((lent, answer))
    }

    fn silence(&self) -> Duration {
        let given = self.address.get("connect_timeout").and_then(|text| text.parse().ok());
        let given = given.filter(|seconds| (1..SILENCE_SECONDS).contains(seconds));
        Duration::from_secs(given.unwrap_or(SILENCE_SECONDS))
    }

    /// Asks, on a new connection, whether one of the server's processes is at work.
    async fn is_working(&self, process: &str) -> bool {
        let mut answered = false;
        // A server that is full or shutting down still finishes what it has begun.
        let Ok(client) = reach(&self.address, &mut answered).await else { return answered };
        let ask = format!(
            "SELECT 1 FROM pg_stat_activity WHERE pid = {process} AND coalesce(state, '') NOT LIKE 'idle%'"
        );
        let answer = timeout(self.silence(), client.simple_query(&ask)).await;
        answer.is_ok_and(|answer| answer.is_ok_and(|messages| last_value(&messages).is_some()))
    }
}

fn last_value(messages: &[SimpleQueryMessage]) -> Option<String> {
    messages.iter().rev().find_map(|message| match message {
        SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
        _ => None,
    })
}

impl Lent {
    fn connection(&self) -> &(Client, String) {
        self.client.as_ref().expect("it is there until it is dropped")
    }

    pub fn client(&self) -> &Client {
        &self.connection().0
    }

    pub fn failed(&self, cause: tokio_postgres::Error) -> Error {
        if cause.code() == Some(&SqlState::LOCK_NOT_AVAILABLE) {
            let message = format!(
                "the catalog is locked by another PostgreSQL session; gave up after {LOCK_SECONDS}s"
            );
            let error = Error::new(ErrorKind::Busy, message).in_file(self.pool.name.as_ref());
            return error.with_hint("pg_stat_activity shows that session; try again once it ends");
        }
        self.pool.failed(failure(cause))
    }

    /// Waits for an answer for as long as the server says that it is working on it, since a
    /// commit may take any time.
    pub fn wait<T>(
        &self,
        answer: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T> {
        wait(async {
            let mut answer = pin!(answer);
            let doubt = pin!(async {
                while !self.is_lost.load(Ordering::Relaxed) {
                    sleep(self.pool.silence()).await;
                    if !self.pool.is_working(&self.connection().1).await {
                        // It may just have finished.
                        sleep(QUEUE).await;
                        self.is_lost.store(true, Ordering::Relaxed);
                    }
                }
            });
            match select(&mut answer, doubt).await {
                Either::Left((answer, _)) => answer.map_err(|cause| self.failed(cause)),
                Either::Right(_) => {
                    held(&self.pool.state).idle.clear();
                    let silent = Error::new(ErrorKind::Io, "PostgreSQL does not answer");
                    Err(self.pool.failed(silent.with_hint("check that the server runs")))
                }
            }
        })
    }

    /// Runs statements in one round trip, and returns the last value that they gave.
    pub fn ask(&self, script: &str) -> Result<Option<String>> {
        Ok(last_value(&self.wait(self.client().simple_query(script))?))
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        // The server takes requests in order, so nobody needs to wait for the answer.
        let undo = held(&self.undo).take().filter(|undo| !undo.is_empty());
        if let Some(((client, _), undo)) = self.client.as_ref().zip(undo) {
            client.batch_execute(&undo).now_or_never();
        }
        let mut state = held(&self.pool.state);
        state.counted -= usize::from(self.counts);
        if state.idle.len() < USUAL + 2 && !*self.is_lost.get_mut() {
            state.idle.extend(self.client.take());
        }
        self.pool.freed.notify_one();
    }
}
