//! What a database that several machines share needs from the services that hold it.
//!
//! The catalog is the same SQL as in a folder, run on a server. Segment files lie in a bucket, and
//! are read through a local cache.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use geostrata_model::Result;
/// A parameter of a statement, or a cell of its answer.
pub use rusqlite::types::Value as Cell;

/// What a transaction is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Reading one moment of the catalog, without waiting for writers.
    Read,
    /// Writing durably. Writers take turns, so each sees all that the earlier ones did.
    Write,
    /// Writing what may be lost in a crash, until a later write makes it durable too.
    WriteLazily,
    /// Writing a catalog that does not exist yet, in the place for one.
    Create,
}

/// The moment at which a request came in. Of two, the later one is the greater.
///
/// A request has to see every commit that was acknowledged before it, and need see no later one.
/// So one look at a shared catalog serves all the reads of all the requests that came before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Arrival(u64);

thread_local! {
    static SERVED: std::cell::Cell<Option<Arrival>> = const { std::cell::Cell::new(None) };
}

impl Arrival {
    /// The present.
    pub fn now() -> Self {
        static LAST: AtomicU64 = AtomicU64::new(0);
        Self(LAST.fetch_add(1, Ordering::SeqCst) + 1)
    }

    /// Runs reads on this thread that may miss what others have committed since. They never go
    /// back behind what this process has seen, and must not wait for anything to change.
    pub fn serve<T>(self, read: impl FnOnce() -> T) -> T {
        struct Restore(Option<Arrival>);
        impl Drop for Restore {
            fn drop(&mut self) {
                SERVED.set(self.0);
            }
        }
        let _outer = Restore(SERVED.replace(Some(self)));
        read()
    }

    /// That of the request which this thread serves.
    pub(crate) fn served() -> Option<Self> {
        SERVED.get()
    }

    /// Makes this thread's further reads see all that has been committed by now.
    pub(crate) fn renew() {
        SERVED.set(SERVED.get().map(|_| Self::now()));
    }
}

/// A PostgreSQL server with a catalog on it.
pub trait Server: Send + Sync {
    /// Where it is, without secrets.
    fn address(&self) -> &str;

    /// Whether there is a catalog.
    fn exists(&self) -> Result<bool>;

    /// Begins a transaction. Dropping it rolls it back.
    fn begin(&self, purpose: Purpose) -> Result<Box<dyn Transaction + '_>>;

    /// Begins a read, of a moment after `arrival`, that is answered from memory. Its commit fails
    /// if it was asked something that is not remembered.
    fn recall(&self, arrival: Arrival) -> Result<Box<dyn Transaction + '_>>;

    /// Takes a lock, unless it stays held for all of `wait`. It ends when it is dropped, and may
    /// end sooner if the server restarts, so nothing may depend on it for being right.
    fn lock(&self, name: &str, wait: Duration) -> Result<Option<Box<dyn Send + Sync>>>;
}

/// A transaction on a [`Server`]. Parameters are written `?`, or `?1`, `?2` and so on.
pub trait Transaction {
    /// Runs a statement, and returns how many rows it changed.
    fn run(&self, sql: &str, parameters: &[Cell]) -> Result<usize>;

    /// Runs a query, and hands on its rows.
    fn each(
        &self,
        sql: &str,
        parameters: &[Cell],
        row: &mut dyn FnMut(&[Cell]) -> Result<()>,
    ) -> Result<()>;

    /// Commits. If the answer is lost, it finds out what became of the transaction.
    fn commit(&self) -> Result<()>;
}

/// Immutable files under names.
pub trait Bucket: Send + Sync {
    /// Where it is, without secrets.
    fn address(&self) -> &str;

    /// Stores a file durably.
    fn put(&self, name: &str, bytes: &[u8]) -> Result<()>;

    /// Some ranges of a file that has `size` bytes, fetched at once; none if it is missing.
    fn get(&self, name: &str, size: u64, ranges: &[Range<u64>]) -> Result<Option<Vec<Vec<u8>>>>;

    /// Deletes those of the files that exist.
    fn delete(&self, names: &[String]) -> Result<()>;
}

/// The way to a shared database from this machine.
#[derive(Clone)]
pub struct Shared {
    /// The catalog's server.
    pub server: Arc<dyn Server>,
    /// Opens the bucket at an address.
    pub bucket: fn(&str) -> Result<Arc<dyn Bucket>>,
    /// The folder below which segments are cached, and written before they are uploaded.
    pub cache: PathBuf,
    /// How much of this database the cache may hold.
    pub cache_bytes: u64,
}
