//! Rows on the move: the one shape in which files and the store hand data to each other.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};

use arrow::array::RecordBatch;

use crate::{Field, Result};

/// The batches of one part, in order.
pub type Batches<'a> = Box<dyn Iterator<Item = Result<RecordBatch>> + 'a>;

/// A sequence of rows, cut into parts that can be read on any thread, and more than once.
///
/// Batches have the schema [`Field::arrow_schema`] gives for [`fields`](Self::fields), and are
/// small enough (a few thousand rows, a few megabytes) to stay in a processor's cache.
pub trait Rows: Sync {
    /// The columns of every batch.
    fn fields(&self) -> &[Field];

    /// How many parts there are. A part may turn out to be empty.
    fn parts(&self) -> usize;

    /// Reads one part.
    fn read(&self, part: usize) -> Result<Batches<'_>>;

    /// About how many rows there are, for progress and planning only.
    fn estimated_rows(&self) -> u64;

    /// Exactly how many rows a part has.
    fn count(&self, part: usize) -> Result<usize> {
        self.read(part)?.map(|batch| Ok(batch?.num_rows())).sum()
    }

    /// Reads every part into memory.
    fn collect(&self) -> Result<RecordBatch> {
        let mut batches = Vec::new();
        for part in 0..self.parts() {
            for batch in self.read(part)? {
                batches.push(batch?);
            }
        }
        Ok(arrow::compute::concat_batches(&Field::arrow_schema(self.fields()), &batches)?)
    }
}

/// Rows that are already in memory, one batch a part.
#[derive(Clone, Debug)]
pub struct MemoryRows {
    /// The columns of every batch.
    pub fields: Vec<Field>,
    /// The rows.
    pub batches: Vec<RecordBatch>,
}

impl Rows for MemoryRows {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn parts(&self) -> usize {
        self.batches.len()
    }

    fn read(&self, part: usize) -> Result<Batches<'_>> {
        Ok(Box::new(self.batches.get(part).cloned().map(Ok).into_iter()))
    }

    fn estimated_rows(&self) -> u64 {
        self.batches.iter().map(|batch| batch.num_rows() as u64).sum()
    }
}

/// Runs `produce` for `0..count` on every core and hands the results to `consume` in order, on
/// the calling thread. Only a few results wait at a time, and the first error in order wins.
pub fn in_order<T: Send>(
    count: usize,
    produce: impl Fn(usize) -> Result<T> + Sync,
    mut consume: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    if count <= 1 {
        return (0..count).try_for_each(|index| consume(produce(index)?));
    }
    let workers = cores().min(count);
    // The results that wait, and how many have been taken.
    let waiting = Mutex::new((BTreeMap::new(), 0));
    let (changed, next, stop) = (Condvar::new(), AtomicUsize::new(0), AtomicBool::new(false));
    let lock = || waiting.lock().unwrap_or_else(PoisonError::into_inner);
    let stopped = || stop.load(Ordering::Relaxed);
    let halt = || {
        let _held = lock();
        stop.store(true, Ordering::Relaxed);
        changed.notify_all();
    };
    std::thread::scope(|scope| {
        for _ in 0..workers {
            scope.spawn(|| {
                let _wake_on_panic = OnDrop(|| {
                    if std::thread::panicking() {
                        halt();
                    }
                });
                loop {
                    let index = next.fetch_add(1, Ordering::Relaxed);
                    drop(
                        changed.wait_while(lock(), |(_, taken)| {
                            index > *taken + workers && !stopped()
                        }),
                    );
                    if index >= count || stopped() {
                        return;
                    }
                    let result = produce(index);
                    lock().0.insert(index, result);
                    changed.notify_all();
                }
            });
        }
        let _release_workers = OnDrop(halt);
        for index in 0..count {
            let ready =
                changed.wait_while(lock(), |(done, _)| !done.contains_key(&index) && !stopped());
            let mut ready = ready.unwrap_or_else(PoisonError::into_inner);
            // A missing result means that a worker panicked, which the scope passes on.
            let Some(result) = ready.0.remove(&index) else { break };
            ready.1 = index + 1;
            drop(ready);
            changed.notify_all();
            consume(result?)?;
        }
        Ok(())
    })
}

struct OnDrop<F: Fn()>(F);

impl<F: Fn()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

/// How many cores there are to use.
pub fn cores() -> usize {
    static CORES: std::sync::LazyLock<usize> =
        std::sync::LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}
