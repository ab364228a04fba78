//! Writing rows as segments that no state lists yet.

use std::sync::Arc;

use arrow::array::new_null_array;
use geostrata_model::{Error, ErrorKind, Result, Table};

use crate::key::{self, Key, Keys};
use crate::snapshot::Run;
use crate::store::Store;
use crate::store::segment::{Block, Fate, Layout, Pick, SEGMENT_BYTES, Segment, Writer, layout_of};
use crate::view::{Grain, KeySet, TableView};
use crate::{Snapshot, parallel};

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
            let mut writer = Writer::new(store, layout, Fate::Kept);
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
    let nulls = |(_, ty): &(_, geostrata_model::Type)| new_null_array(&ty.arrow(), keys.len());
    let columns = layout.columns.iter().map(nulls).collect();
    writer.push(&Block { columns, tombstones: vec![true; keys.len()], keys, states: Vec::new() })
}

impl Snapshot {
    /// Lays rows over the table, unless a key is past a limit or a geometry is malformed. Every
    /// row enters a database here.
    pub(crate) fn stage(&mut self, table: &Arc<Table>, run: Run) -> Result<()> {
        self.check_keys(table, &run)?;
        self.check_shapes(table, &run)?;
        self.stage_copies(table, run)
    }

    /// Like [`stage`](Self::stage), for copies of rows that a state or a workspace has already.
    pub(crate) fn stage_copies(&mut self, table: &Arc<Table>, run: Run) -> Result<()> {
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
        let layout = Layout::default();
        let run = write_parts(&self.store, &layout, (parts, 0), |keys, writer| {
            write_tombstones(keys.clone(), &layout, writer)
        })?;
        self.stage_copies(table, run)
    }

    /// Makes a table the same as `wanted`, in definition and rows.
    pub(crate) fn stage_table(&mut self, wanted: &TableView) -> Result<()> {
        self.schema_mut().put(wanted.table.clone());
        let stored = self.view(&wanted.table)?;
        let keys = crate::view::Pair { old: &stored, new: wanted }.candidates()?;
        self.stage_copies(&wanted.table, wanted.copy_keys(&self.store, &keys)?)
    }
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
