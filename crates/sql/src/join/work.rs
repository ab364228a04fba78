//! The threads of a spatial join, and the tasks that they share.
//!
//! Each probe block makes many tasks, so that all cores work even when the probe side is a handful
//! of large polygons. The threads are the join's own: they wait for input, and for room for their
//! output, which those of the query engine must not do.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::compute::concat_batches;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures_util::TryStreamExt;
use futures_util::future::{Either, select};
use geostrata_core::{RTree, Subtree};
use geostrata_model::{Error, ErrorKind, Result};
use tokio::runtime::Handle;
use tokio::sync::mpsc::{Receiver, Sender, channel};

use super::block::Block;
use super::exec::{Goal, Keep, SpatialJoinExec};
use super::indexed::Indexed;
use super::pairs::{Blocks, Pair};
use super::relation;
use crate::error::{caught, ours};
use crate::query::STACK_BYTES;
use crate::watch::Watch;

/// The most that a block holds. Each block takes one pass over the index, so large ones are quicker.
const BLOCK_ROWS: usize = 256 << 10;
const BLOCK_BYTES: usize = 16 << 20;
const TASKS_PER_THREAD: usize = 16;
/// How many batches a thread may be ahead of their reader.
const WAITING_BATCHES: usize = 4;

/// A block with its R-tree, counted against the query's memory for as long as it lives.
pub(super) struct Held {
    pub block: Block,
    pub tree: RTree,
    _memory: MemoryReservation,
}

struct Probe {
    rows: Held,
    tasks: usize,
    unfinished: AtomicUsize,
}

/// What the threads of one run of a join share. The first of them to come sets it up.
#[derive(Default)]
pub(super) struct Shared(Mutex<Option<Queue>>);

struct Queue {
    indexed: Arc<Indexed>,
    subtrees: Arc<[Subtree]>,
    /// None once it has ended or failed.
    input: Option<SendableRecordBatchStream>,
    /// The newest probe block, and how many of its tasks have been given out.
    current: Option<(Arc<Probe>, usize)>,
    /// How many tasks are under way.
    running: usize,
    is_closed: bool,
}

enum Task {
    /// One of the tasks of a probe block, by its number.
    Search(Arc<Probe>, usize, Arc<[Subtree]>),
    /// Gives the rows of the indexed side that no search has matched.
    Leftovers,
}

pub(super) struct Worker {
    pub join: SpatialJoinExec,
    context: Arc<TaskContext>,
    watch: Option<Arc<Watch>>,
    output: Sender<Result<RecordBatch>>,
}

impl Worker {
    /// Starts a thread, which ends early if its output is dropped.
    pub fn start(
        join: SpatialJoinExec,
        context: Arc<TaskContext>,
    ) -> Result<Receiver<Result<RecordBatch>>> {
        let (output, batches) = channel(WAITING_BATCHES);
        let watch = context.session_config().get_extension::<Watch>();
        let runtime = Handle::current();
        let thread = std::thread::Builder::new().name("sql-join".into()).stack_size(STACK_BYTES);
        let started = thread.spawn(move || {
            let _entered = runtime.enter();
            let worker = Self { join, context, watch, output };
            if let Err(error) = caught(|| worker.run()) {
                // Nobody is left to tell if this fails.
                let _ = worker.output.blocking_send(Err(error));
            }
        });
        started
            .map_err(|cause| Error::new(ErrorKind::Io, "cannot start a thread").because(cause))?;
        Ok(batches)
    }

    fn run(&self) -> Result<()> {
        let mut finished = 0;
        while let Some((task, indexed)) = self.next_task(finished)? {
            match (task, &*indexed) {
                (Task::Search(probe, number, subtrees), _) => {
                    let block = &probe.rows.block;
                    match &self.join.spec.goal {
                        Goal::Related(test) => {
                            let share = subtrees.get(number).copied();
                            relation::search(self, &indexed, &probe.rows, share, *test)?;
                        }
                        Goal::Nearest(ranking) => ranking.search(self, &indexed, block, number)?,
                    }
                    if probe.unfinished.fetch_sub(1, Ordering::AcqRel) == 1 {
                        self.finish(block)?;
                    }
                    finished = 1;
                }
                (Task::Leftovers, Indexed::Built(blocks)) => {
                    return blocks.iter().try_for_each(|Held { block, .. }| {
                        let rows = (0..block.len() as u32).filter(|&row| !block.is_matched(row));
                        self.emit(None, Some(block), &Vec::from_iter(rows.map(Pair::alone)))
                    });
                }
                (Task::Leftovers, Indexed::Stored(_)) => {
                    unreachable!("a full join builds its index")
                }
            }
        }
        Ok(())
    }

    /// Notes that `finished` tasks are done, and takes another if one is left.
    fn next_task(&self, finished: usize) -> Result<Option<(Task, Arc<Indexed>)>> {
        // A thread that fails or panics reports that itself, and the others just stop.
        let Ok(mut guard) = self.join.shared.0.lock() else { return Ok(None) };
        let is_first = guard.is_none();
        let queue = guard.get_or_insert_with(Queue::closed);
        if is_first {
            *queue = self.open()?;
        }
        queue.running -= finished;
        let task = self.take(queue).inspect_err(|_| queue.is_closed = true)?;
        Ok(task.map(|task| (task, queue.indexed.clone())))
    }

    fn open(&self) -> Result<Queue> {
        let start = |side: usize| {
            execute_stream(self.join.inputs[side].clone(), self.context.clone()).map_err(ours)
        };
        let indexed = match &self.join.spec.table {
            Some(table) => Indexed::Stored(table.clone()),
            None => {
                let mut input = Some(start(1)?);
                let blocks = std::iter::from_fn(|| self.read(&mut input, 1).transpose());
                Indexed::Built(blocks.collect::<Result<_>>()?)
            }
        };
        let subtrees = indexed.index().subtrees(self.join.spec.threads * TASKS_PER_THREAD).into();
        let (indexed, input) = (Arc::new(indexed), Some(start(0)?));
        Ok(Queue { indexed, subtrees, input, is_closed: false, ..Queue::closed() })
    }

    fn take(&self, queue: &mut Queue) -> Result<Option<Task>> {
        while !queue.is_closed {
            if let Some((probe, given)) = queue.current.as_mut().filter(|it| it.1 < it.0.tasks) {
                let task = Task::Search(probe.clone(), *given, queue.subtrees.clone());
                *given += 1;
                queue.running += 1;
                return Ok(Some(task));
            }
            queue.current = None;
            let Some(rows) = self.read(&mut queue.input, 0)? else {
                queue.is_closed = queue.running == 0;
                let is_due = queue.is_closed && self.join.spec.keep == Keep::Everything;
                return Ok(is_due.then_some(Task::Leftovers));
            };
            let tasks = match &self.join.spec.goal {
                // The last is for the rows that have no place in a tree.
                Goal::Related(_) => queue.subtrees.len() + 1,
                Goal::Nearest(ranking) => rows.block.len().div_ceil(ranking.rows_per_task()),
            };
            queue.current = Some((Arc::new(Probe { rows, tasks, unfinished: tasks.into() }), 0));
        }
        Ok(None)
    }

    /// The next block of the probe side (0) or the indexed side (1).
    fn read(
        &self,
        input: &mut Option<SendableRecordBatchStream>,
        side: usize,
    ) -> Result<Option<Held>> {
        let pool = self.context.memory_pool();
        let (most_rows, most_bytes) = match pool.memory_limit() {
            MemoryLimit::Finite(bytes) => {
                (BLOCK_ROWS.min(bytes / 1024), BLOCK_BYTES.min(bytes / 32))
            }
            _ => (BLOCK_ROWS, BLOCK_BYTES),
        };
        let (mut batches, mut rows, mut bytes) = (Vec::new(), 0, 0);
        while let Some(stream) = input
            && (rows == 0 || (rows < most_rows && bytes < most_bytes))
        {
            self.check()?;
            match self.next_batch(stream)? {
                Some(batch) => {
                    rows += batch.num_rows();
                    for column in batch.columns() {
                        bytes += column.to_data().get_slice_memory_size()?;
                    }
                    batches.push(batch);
                }
                None => *input = None,
            }
        }
        if rows == 0 {
            return Ok(None);
        }
        let block = concat_batches(batches[0].schema_ref(), &batches)?;
        drop(batches);
        let block = Block::new(block, &self.join.spec.layouts[side])?;
        let memory = MemoryConsumer::new("spatial join").register(pool);
        block.charge(&memory)?;
        Ok(Some(Held { tree: block.tree(), block, _memory: memory }))
    }

    /// Waits for input, which may never come, for as long as the output is wanted.
    fn next_batch(&self, input: &mut SendableRecordBatchStream) -> Result<Option<RecordBatch>> {
        let unwanted = std::pin::pin!(self.output.closed());
        match Handle::current().block_on(select(input.try_next(), unwanted)) {
            Either::Left((batch, _)) => batch.map_err(ours),
            Either::Right(_) => Err(unread()),
        }
    }

    /// Gives the rows of a probe block that could not be judged before all its tasks were done.
    fn finish(&self, block: &Block) -> Result<()> {
        let keep = self.join.spec.keep;
        let is_due = |&row: &u32| match keep {
            Keep::Pairs => false,
            Keep::Matched => block.is_matched(row),
            Keep::PairsAndUnmatched | Keep::Everything | Keep::Unmatched => !block.is_matched(row),
            Keep::Marked => true,
        };
        let rows = (0..block.len() as u32).filter(is_due).map(Pair::alone);
        self.emit(Some(block), None, &Vec::from_iter(rows))
    }

    /// Fails once the statement is cancelled or out of time, or nobody reads the output.
    pub fn check(&self) -> Result<()> {
        self.watch.as_deref().map_or(Ok(()), Watch::check)?;
        if self.output.is_closed() { Err(unread()) } else { Ok(()) }
    }

    pub fn blocks<'a>(&self, probe: Option<&'a Block>, indexed: Option<&'a Block>) -> Blocks<'a> {
        Blocks { probe, indexed, batch_rows: self.context.session_config().batch_size() }
    }

    /// The pairs that meet the rest of the join's condition.
    pub fn filter(&self, probe: &Block, indexed: &Block, pairs: Vec<Pair>) -> Result<Vec<Pair>> {
        let Some(filter) = &self.join.spec.filter else { return Ok(pairs) };
        let mut passed = Vec::new();
        filter.evaluate(self.blocks(Some(probe), Some(indexed)), &pairs, |pairs, values| {
            let verdicts = values[0].as_boolean_opt().into_iter().flatten();
            passed
                .extend(pairs.iter().zip(verdicts).filter(|it| it.1 == Some(true)).map(|it| it.0));
            self.check()
        })?;
        Ok(passed)
    }

    /// Notes pairs that meet the whole condition, and gives them if the join does.
    pub fn accept(&self, probe: &Block, indexed: &Block, pairs: &[Pair]) -> Result<()> {
        let spec = &self.join.spec;
        if spec.keep != Keep::Pairs || matches!(spec.goal, Goal::Nearest(_)) {
            pairs.iter().for_each(|pair| probe.set_matched(pair.probe));
        }
        if spec.keep == Keep::Everything {
            pairs.iter().for_each(|pair| indexed.set_matched(pair.indexed));
        }
        if spec.keep.has_pairs() { self.emit(Some(probe), Some(indexed), pairs) } else { Ok(()) }
    }

    fn emit(&self, probe: Option<&Block>, indexed: Option<&Block>, pairs: &[Pair]) -> Result<()> {
        let columns = (&self.join.columns[..], &self.join.schema());
        self.blocks(probe, indexed).each_batch(pairs, columns, |_, batch| {
            self.output.blocking_send(Ok(batch)).map_err(|_| unread())
        })
    }
}

impl Queue {
    fn closed() -> Self {
        let (indexed, subtrees) = (Arc::new(Indexed::Built(Vec::new())), Arc::default());
        Self { indexed, subtrees, input: None, current: None, running: 0, is_closed: true }
    }
}

fn unread() -> Error {
    Error::refused("the rest of the join is not wanted")
}
