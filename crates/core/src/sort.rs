//! Turning rows that come in any order into segments.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::compute::interleave;
use geostrata_model::{Result, Table};

use crate::key::{Key, Keys, prefix_of};
use crate::parallel;
use crate::snapshot::Run;
use crate::stage::{duplicate, overlap_depth, write_parts, write_tombstones};
use crate::store::Store;
use crate::store::segment::{Block, Fate, Layout, Segment, Writer, layout_of};
use crate::view::{Grain, TableView};

const BLOCK_ROWS: usize = 4096;
const BLOCK_BYTES: usize = 4 << 20;

/// Writes what is to be stored for some rows in key order, and returns the keys that it left out.
pub(crate) type Emit<'a> = dyn Fn(Block, &mut Writer<'_>) -> Result<Keys> + Sync + 'a;

/// Stores rows as they are.
pub(crate) fn unchanged(block: Block, writer: &mut Writer<'_>) -> Result<Keys> {
    writer.push(&block).map(|()| Keys::default())
}

/// How the rows of one write are sorted, by any number of [`Sorter`]s.
pub(crate) struct Sorting<'a> {
    pub store: &'a Store,
    /// The table as `emit` writes it.
    table: &'a Arc<Table>,
    layout: Layout,
    fate: Fate,
    emit: &'a Emit<'a>,
}

/// Takes rows in any order and writes them as sorted runs.
pub(crate) struct Sorter<'a> {
    sorting: &'a Sorting<'a>,
    /// Takes rows for as long as they come in order.
    direct: Output<'a>,
    waiting: Vec<Block>,
    waiting_bytes: usize,
    done: Run,
}

/// One sorted run.
struct Output<'a> {
    sorting: &'a Sorting<'a>,
    rows: Writer<'a>,
    /// Tombstones for the keys that were left out. They only serve to notice a repeated key.
    left_out: Option<Writer<'a>>,
}

impl<'a> Sorting<'a> {
    pub fn new(store: &'a Store, table: &'a Arc<Table>, fate: Fate, emit: &'a Emit<'a>) -> Self {
        Self { store, table, layout: layout_of(table), fate, emit }
    }

    pub fn sorter(&self) -> Sorter<'_> {
        let direct = self.output(self.fate);
        Sorter { sorting: self, direct, waiting: Vec::new(), waiting_bytes: 0, done: Run::new() }
    }

    fn output(&self, fate: Fate) -> Output<'_> {
        Output { sorting: self, rows: Writer::new(self.store, &self.layout, fate), left_out: None }
    }

    /// How much is sorted in memory at a time on each core, and how deeply the sorted runs may
    /// overlap before they are merged. Rows that are only read once are not worth either.
    fn limits(&self) -> (usize, usize) {
        if self.fate == Fate::Scratch { (24 << 20, 16) } else { (96 << 20, 4) }
    }

    /// Joins what the sorters gave into one run, refusing a key that came twice.
    pub fn join(&self, segments: Run) -> Result<Run> {
        let is_kept = |segment: &Arc<Segment>| !segment.has_tombstones();
        let kept: Run = segments.iter().filter(|segment| is_kept(segment)).cloned().collect();
        if overlap_depth(&segments) <= 1 {
            return Ok(kept);
        }
        let merges = overlap_depth(&kept) > self.limits().1;
        let view = TableView::of_segments(self.table, &segments);
        let keys = view.all_keys();
        let parts = (&keys.ranges(Grain::Scan)?[..], keys.bytes());
        let merged = write_parts(self.store, &self.layout, parts, |range, writer| {
            let mut entries = view.entries(range)?;
            if let Some(pair) = entries.windows(2).find(|pair| pair[0].key == pair[1].key) {
                return Err(duplicate(self.table, pair[0].key));
            }
            entries.retain(|entry| merges && is_kept(view.segment(entry.pick)));
            let picks = Vec::from_iter(entries.iter().map(|entry| entry.pick));
            view.copy(&entries.iter().map(|entry| entry.key).collect(), &picks, writer)
        })?;
        Ok(if merges { merged } else { kept })
    }
}

impl Output<'_> {
    fn accepts(&self, key: Key<'_>) -> bool {
        self.left_out.iter().chain([&self.rows]).all(|writer| writer.accepts(key))
    }

    fn push(&mut self, block: Block) -> Result<()> {
        static NO_COLUMNS: Layout = Layout { columns: Vec::new(), indexes: Vec::new() };
        let keys = (self.sorting.emit)(block, &mut self.rows)?;
        if keys.is_empty() {
            return Ok(());
        }
        let new = || Writer::new(self.sorting.store, &NO_COLUMNS, Fate::Scratch);
        write_tombstones(keys, &NO_COLUMNS, self.left_out.get_or_insert_with(new))
    }

    fn finish(self) -> Result<Run> {
        let left_out = self.left_out.map(Writer::finish).transpose()?;
        Ok([self.rows.finish()?, left_out.unwrap_or_default()].concat())
    }
}

/// Each row's key, block and place in that block, in the order of the keys.
fn in_key_order(blocks: &[Block]) -> Vec<(Key<'_>, u32, u32)> {
    let keys = || blocks.iter().flat_map(|block| block.keys.iter());
    let first = keys().next().map_or(&[][..], |key| key.0);
    let shared = keys().fold(first.len(), |shared, key| {
        first[..shared].iter().zip(key.0).take_while(|(a, b)| a == b).count()
    });
    // Most keys are told apart by the eight bytes after those that all share. Sorting by these
    // does not have to go back to the keys, which would miss the cache at each comparison.
    let mut order: Vec<(u64, u32, u32)> = Vec::new();
    for (index, block) in (0..).zip(blocks) {
        order.extend(
            (0..)
                .zip(block.keys.iter())
                .map(|(row, key)| (prefix_of(&key.0[shared..]), index, row)),
        );
    }
    order.sort_unstable_by_key(|(prefix, ..)| *prefix);
    let key = |&(_, block, row): &(u64, u32, u32)| blocks[block as usize].keys.get(row as usize);
    order.chunk_by_mut(|a, b| a.0 == b.0).for_each(|tied| tied.sort_unstable_by_key(key));
    order.iter().map(|place| (key(place), place.1, place.2)).collect()
}

impl Sorter<'_> {
    pub fn push(&mut self, block: Block) -> Result<()> {
        if block.keys.is_empty() {
            return Ok(());
        }
        if self.waiting.is_empty()
            && self.direct.accepts(block.keys.get(0))
            && block.keys.iter().is_sorted_by(|a, b| a < b)
        {
            return self.direct.push(block);
        }
        let bytes = block.columns.iter().map(|column| column.get_array_memory_size());
        self.waiting_bytes += bytes.sum::<usize>() + block.keys.bytes.len() + block.keys.len() * 32;
        self.waiting.push(block);
        if self.waiting_bytes >= self.sorting.limits().0 { self.sort(1) } else { Ok(()) }
    }

    /// Writes the waiting rows as one run, in up to `pieces` pieces at once.
    fn sort(&mut self, pieces: usize) -> Result<()> {
        let (blocks, bytes) =
            (std::mem::take(&mut self.waiting), std::mem::take(&mut self.waiting_bytes));
        let order = in_key_order(&blocks);
        if let Some(pair) = order.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(duplicate(self.sorting.table, pair[0].0));
        }
        let block = |rows: &[(Key<'_>, u32, u32)]| -> Result<Block> {
            let indices: Vec<(usize, usize)> =
                rows.iter().map(|&(_, block, row)| (block as usize, row as usize)).collect();
            let column = |column: usize| {
                let arrays: Vec<&dyn Array> =
                    blocks.iter().map(|block| block.columns[column].as_ref()).collect();
                interleave(&arrays, &indices)
            };
            let columns = (0..blocks[0].columns.len()).map(column);
            let columns = columns.collect::<Result<Vec<ArrayRef>, _>>()?;
            Ok(Block {
                keys: rows.iter().map(|(key, ..)| *key).collect(),
                columns,
                ..Block::default()
            })
        };
        // A second run makes it likely that they will be merged.
        let fate = if self.done.is_empty() { self.sorting.fate } else { Fate::Scratch };
        let step = (BLOCK_BYTES * order.len() / bytes.max(1)).clamp(1, BLOCK_ROWS);
        let pieces = Vec::from_iter(order.chunks(order.len().div_ceil(pieces).max(step)));
        let sorting = self.sorting;
        let runs = parallel::map(&pieces, |piece| {
            let mut output = sorting.output(fate);
            piece.chunks(step).try_for_each(|rows| output.push(block(rows)?))?;
            output.finish()
        })?;
        self.done.extend(runs.concat());
        Ok(())
    }

    /// Writes the last rows, on up to `cores` cores. [`Sorting::join`] makes a run of the result.
    pub fn finish(mut self, cores: usize) -> Result<Run> {
        self.sort(cores)?;
        self.done.extend(self.direct.finish()?);
        Ok(self.done)
    }
}
