//! Writing rows as segments that no state lists yet.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, new_null_array};
use arrow::compute::interleave;
use geostrata_model::{Error, ErrorKind, Result, Table};

use crate::key::{self, Key, Keys};
use crate::snapshot::Run;
use crate::store::Store;
use crate::store::segment::{Block, Fate, Layout, Pick, SEGMENT_BYTES, Segment, Writer, layout_of};
use crate::view::{Grain, KeySet, Selection, TableView};
use crate::{Snapshot, parallel};

/// How much is sorted in memory at a time on each core, and how deeply the sorted runs may overlap
/// before they are merged. Rows that are only read once are not worth the memory or the merging.
fn sorting(fate: Fate) -> (usize, usize) {
    if fate == Fate::Scratch { (24 << 20, 16) } else { (96 << 20, 4) }
}

/// Beyond this many runs of one table, the later ones are folded into one.
const MOST_RUNS: usize = 16;

/// Has `produce` write the rows of each of `parts`, which follow each other in key order and
/// hold about `bytes` in all.
pub(crate) fn write_parts<P: Sync>(
    store: &Store,
    layout: &Layout,
    (parts, bytes): (&[P], usize),
    produce: impl Fn(&P, &mut Writer<'_>) -> Result<()> + Sync + Send,
) -> Result<Run> {
    let runs =
        parallel::map(&parallel::stretches_of(parts.len(), bytes, SEGMENT_BYTES), |stretch| {
            let mut writer = Writer::new(store, layout, Fate::Current);
            parts[stretch.clone()].iter().try_for_each(|part| produce(part, &mut writer))?;
            writer.finish()
        })?;
    Ok(runs.concat())
}

/// Has `produce` write rows for the keys of a set, a range at a time.
pub(crate) fn write_keys(
    store: &Store,
    table: &Table,
    keys: &KeySet,
    produce: impl Fn(Keys, &mut Writer<'_>) -> Result<()> + Sync + Send,
) -> Result<Run> {
    let ranges = keys.ranges(Grain::Probe)?;
    write_parts(store, &layout_of(table), (&ranges, keys.bytes()), |range, writer| {
        produce(keys.keys(range)?, writer)
    })
}

impl TableView {
    /// Writes the picked rows, and a tombstone for each key that has none.
    pub(crate) fn copy(&self, keys: &Keys, picks: &[Pick], writer: &mut Writer<'_>) -> Result<()> {
        self.batches(picks.len())
            .try_for_each(|rows| writer.push(&self.block(keys.slice(rows.clone()), &picks[rows])?))
    }

    /// Writes what the view shows for each key of a set.
    pub(crate) fn copy_keys(&self, store: &Store, keys: &KeySet) -> Result<Run> {
        let view = self.whole();
        write_keys(store, &view.table, keys, |keys, writer| {
            view.copy(&keys, &view.find(&keys)?, writer)
        })
    }
}

/// Writes a tombstone for each of some sorted keys.
pub(crate) fn write_tombstones(keys: Keys, layout: &Layout, writer: &mut Writer<'_>) -> Result<()> {
    let columns = layout.iter().map(|(_, ty)| new_null_array(&ty.arrow(), keys.len())).collect();
    writer.push(&Block { columns, tombstones: vec![true; keys.len()], keys, states: Vec::new() })
}

impl Snapshot {
    /// Lays rows over the table.
    pub(crate) fn stage(&mut self, table: &Arc<Table>, run: Run) -> Result<()> {
        if run.is_empty() {
            return Ok(());
        }
        self.staged.push((table.id, run));
        let own: Vec<usize> = self.unsettled(table).map(|(index, _)| index).collect();
        if own.len() > MOST_RUNS {
            // The first run is often a bulk load, which is left alone.
            let keys: KeySet = own[1..].iter().flat_map(|&index| &self.staged[index].1).collect();
            let folded = self.view(table)?.copy_keys(&self.store, &keys)?;
            own[1..].iter().rev().for_each(|&index| drop(self.staged.remove(index)));
            self.staged.push((table.id, folded));
        }
        Ok(())
    }

    /// Deletes the rows with some sorted keys.
    pub(crate) fn stage_tombstones(&mut self, table: &Arc<Table>, parts: &[Keys]) -> Result<()> {
        let layout = Layout::new();
        let run = write_parts(&self.store, &layout, (parts, 0), |keys, writer| {
            write_tombstones(keys.clone(), &layout, writer)
        })?;
        self.stage(table, run)
    }

    /// Makes a table the same as `wanted`, in definition and rows.
    pub(crate) fn stage_table(&mut self, wanted: &TableView) -> Result<()> {
        self.schema_mut().put(wanted.table.clone());
        let stored = self.view(&wanted.table)?;
        let keys = crate::view::Pair { old: &stored, new: wanted }.candidates()?;
        self.stage(&wanted.table, wanted.copy_keys(&self.store, &keys)?)
    }
}

/// Takes rows in any order and writes them as sorted runs.
pub(crate) struct Sorter<'a> {
    store: &'a Store,
    table: &'a Table,
    layout: &'a Layout,
    /// Takes rows for as long as they come in order.
    direct: Writer<'a>,
    waiting: Vec<Block>,
    waiting_bytes: usize,
    most_bytes: usize,
    done: Vec<Arc<Segment>>,
}

impl<'a> Sorter<'a> {
    pub fn new(store: &'a Store, table: &'a Table, layout: &'a Layout, fate: Fate) -> Self {
        let direct = Writer::new(store, layout, fate);
        Self {
            store,
            table,
            layout,
            direct,
            waiting: Vec::new(),
            waiting_bytes: 0,
            most_bytes: sorting(fate).0,
            done: Vec::new(),
        }
    }

    pub fn push(&mut self, block: Block) -> Result<()> {
        if block.keys.is_empty() {
            return Ok(());
        }
        if self.waiting.is_empty()
            && self.direct.accepts(block.keys.get(0))
            && block.keys.iter().is_sorted_by(|a, b| a < b)
        {
            return self.direct.push(&block);
        }
        let bytes = block.columns.iter().map(|column| column.get_array_memory_size());
        self.waiting_bytes += bytes.sum::<usize>() + block.keys.bytes.len() + block.keys.len() * 32;
        self.waiting.push(block);
        if self.waiting_bytes >= self.most_bytes { self.sort() } else { Ok(()) }
    }

    fn sort(&mut self) -> Result<()> {
        let (blocks, bytes) =
            (std::mem::take(&mut self.waiting), std::mem::take(&mut self.waiting_bytes));
        let mut order: Vec<(Key<'_>, u32, u32)> = Vec::new();
        for (index, block) in blocks.iter().enumerate() {
            order.extend(
                block.keys.iter().enumerate().map(|(row, key)| (key, index as u32, row as u32)),
            );
        }
        order.sort_unstable_by_key(|(key, ..)| *key);
        if let Some(pair) = order.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(duplicate(self.table, pair[0].0));
        }
        let mut writer = Writer::new(self.store, self.layout, Fate::Scratch);
        for rows in order.chunks(((4 << 20) * order.len() / bytes.max(1)).clamp(1, 4096)) {
            let indices: Vec<(usize, usize)> =
                rows.iter().map(|&(_, block, row)| (block as usize, row as usize)).collect();
            let column = |column: usize| {
                let arrays: Vec<&dyn Array> =
                    blocks.iter().map(|block| block.columns[column].as_ref()).collect();
                interleave(&arrays, &indices)
            };
            let columns =
                (0..self.layout.len()).map(column).collect::<Result<Vec<ArrayRef>, _>>()?;
            writer.push(&Block {
                keys: rows.iter().map(|(key, ..)| *key).collect(),
                columns,
                ..Block::default()
            })?;
        }
        self.done.extend(writer.finish()?);
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<Arc<Segment>>> {
        self.sort()?;
        self.done.extend(self.direct.finish()?);
        Ok(self.done)
    }
}

/// Joins sorted segments into one run, refusing a key that two of them have.
pub(crate) fn join(
    store: &Store,
    table: &Arc<Table>,
    segments: Vec<Arc<Segment>>,
    fate: Fate,
) -> Result<Run> {
    let (depth, deepest) = (overlap_depth(&segments), sorting(fate).1);
    if depth <= 1 {
        return Ok(segments);
    }
    let view = TableView::of_segments(table, &segments);
    let keys = view.all_keys();
    let ranges = keys.ranges(Grain::Scan)?;
    let merged =
        write_parts(store, &layout_of(table), (&ranges, keys.bytes()), |range, writer| {
            let entries = view.entries(range)?;
            if let Some(pair) = entries.windows(2).find(|pair| pair[0].key == pair[1].key) {
                return Err(duplicate(table, pair[0].key));
            }
            if depth <= deepest {
                return Ok(());
            }
            let rows = Selection {
                keys: entries.iter().map(|e| e.key).collect(),
                picks: entries.iter().map(|e| e.pick).collect(),
            };
            view.copy(&rows.keys, &rows.picks, writer)
        })?;
    Ok(if depth <= deepest { segments } else { merged })
}

/// The most segments whose key ranges share one key.
pub(crate) fn overlap_depth(segments: &[Arc<Segment>]) -> usize {
    let mut edges: Vec<(&[u8], bool)> = Vec::new();
    edges.extend(
        segments
            .iter()
            .flat_map(|segment| [(&segment.first_key[..], false), (&segment.last_key[..], true)]),
    );
    edges.sort_unstable();
    let depths = edges.iter().scan(0, |depth, &(_, ends)| {
        *depth = if ends { *depth - 1 } else { *depth + 1 };
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}

pub(crate) fn duplicate(table: &Table, key: Key<'_>) -> Error {
    Error::new(ErrorKind::DuplicateKey, "two rows have this key")
        .in_table(&table.name)
        .at_key(key::show(table, key))
}
