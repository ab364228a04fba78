//! Writing sorted rows as a series of segments.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, BooleanBufferBuilder, make_array};
use geostrata_model::geometry::Shape;
use geostrata_model::{Error, Result, StateId, Type};

use super::columns::ColumnWriter;
use super::footer::MAGIC;
use super::index::{self, StoredIndex};
use super::large::{self, LargeCell};
use super::pages::PAGE;
use super::rtree::{self, Rect};
use super::zones::ZONE_ROWS;
use super::{Bytes, Footer, Layout, Segment, Span, encoding};
use crate::key::{Key, Keys};
use crate::store::Store;
use crate::store::files::{NewFile, SEGMENT_EXTENSION};
use crate::store::large_values::{StagedValue, is_stored_apart};

/// A segment up to this size stays in memory, and is committed into the catalog.
const INLINE_BYTES: usize = 256 << 10;
/// A segment is ended once its rows would take this much if they were plain.
pub(crate) const SEGMENT_BYTES: usize = 128 << 20;
const SEGMENT_ROWS: usize = 1 << 20;
/// The most that a zone, and one column of it, take when they are plain. A bucket is asked for whole
/// chunks, so this bounds what one scattered row costs.
const ZONE_BYTES: usize = 1 << 20;
const CHUNK_BYTES: usize = 256 << 10;
/// Files grow by the size of a huge page, so that the kernel can cache and map them as such.
const FLUSH_BYTES: usize = 2 << 20;
const WRITEBACK_BYTES: usize = 4 << 20;

/// What will become of the segments, which decides how they are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    /// Probably read once and dropped, so the disk need never see them.
    Scratch,
    /// Probably committed.
    Kept,
    /// Written by maintenance, which has the time to compress text too.
    Compressed,
}

/// Rows to store, in order.
#[derive(Default)]
pub(crate) struct Block {
    pub keys: Keys,
    /// One array for each column of the layout. A tombstone's cells are null.
    pub columns: Vec<ArrayRef>,
    /// Which rows are tombstones; empty when none is.
    pub tombstones: Vec<bool>,
    /// Each row's state; empty when the commit will give them all one.
    pub states: Vec<StateId>,
}

/// Writes rows that come in key order, starting a new segment whenever one is full.
pub(crate) struct Writer<'a> {
    store: &'a Store,
    layout: &'a Layout,
    fate: Fate,
    open: Open,
    done: Vec<Arc<Segment>>,
}

/// The segment being written.
struct Open {
    id: i64,
    file: Option<NewFile>,
    /// Bytes that have not gone to the file, and how many have.
    pending: Vec<u8>,
    flushed: usize,
    checksums: Vec<u8>,
    directory: Vec<u8>,
    columns: Vec<ColumnWriter>,
    /// The entries of each index of the layout.
    entries: Vec<Vec<u64>>,
    keys: Keys,
    tombstones: BooleanBufferBuilder,
    states: Vec<StateId>,
    is_well_formed: bool,
    rects: Vec<Rect>,
    rect_rows: Vec<u32>,
    large: Vec<LargeCell>,
    staged_values: Vec<Arc<StagedValue>>,
}

impl Open {
    fn new(store: &Store, layout: &Layout, fate: Fate) -> Self {
        let column = |&(_, ty): &(_, Type)| ColumnWriter::new(ty, fate == Fate::Compressed);
        Self {
            id: store.random_id(),
            file: None,
            pending: Vec::new(),
            flushed: 0,
            checksums: Vec::new(),
            directory: Vec::new(),
            columns: layout.columns.iter().map(column).collect(),
            entries: vec![Vec::new(); layout.indexes.len()],
            keys: Keys::default(),
            tombstones: BooleanBufferBuilder::new(0),
            states: Vec::new(),
            is_well_formed: true,
            rects: Vec::new(),
            rect_rows: Vec::new(),
            large: Vec::new(),
            staged_values: Vec::new(),
        }
    }

    fn position(&self) -> usize {
        self.flushed + self.pending.len()
    }

    fn plain(&self) -> usize {
        self.columns.iter().map(|column| column.plain).sum()
    }

    /// Appends the stripes that are full, or all of them.
    fn place_stripes(&mut self, all: bool) {
        for column in self.columns.iter_mut().filter(|column| all || column.has_full_stripe()) {
            column.place_stripe(self.flushed + self.pending.len(), &mut self.pending);
        }
    }

    /// Appends a section and returns its offset.
    fn section(&mut self, bytes: &[u8]) -> usize {
        self.pending.extend_from_slice(bytes);
        self.position() - bytes.len()
    }

    /// Appends the last chunks, the directory of zones, the list of chunks and the symbol tables.
    fn end_columns(&mut self, footer: &mut Footer) {
        self.place_stripes(true);
        footer.plain = self.plain();
        footer.zones = self.directory.len() / 4;
        footer.directory = self.position();
        self.pending.append(&mut self.directory);
        footer.chunks = Some(self.position());
        let columns = std::mem::take(&mut self.columns);
        columns
            .iter()
            .for_each(|column| column.write_list(footer.chunk_bytes(), &mut self.pending));
        for (place, column) in columns.iter().enumerate() {
            footer.shrinkable |= column.encoder.has_left_text();
            footer.with_nulls.extend(column.has_nulls.then_some(place));
            footer.sizes.extend((footer.zones > 1).then_some(column.plain));
            footer
                .symbols
                .extend(column.encoder.symbol_table().map(|it| (place, self.section(&it))));
        }
    }

    fn checksum(&mut self, length: usize) {
        let pages = self.pending[..length].chunks(PAGE);
        self.checksums.extend(pages.flat_map(|page| crc32fast::hash(page).to_le_bytes()));
    }

    fn flush(&mut self, store: &Store, length: usize) -> Result<&NewFile> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(store.files.create(self.id, SEGMENT_EXTENSION)?),
        };
        file.append(&self.pending[..length])?;
        self.pending.drain(..length);
        self.flushed += length;
        Ok(file)
    }
}

fn is_too_large(data: &[ArrayData], rows: &Range<usize>) -> bool {
    let mut sizes = data.iter().map(|data| encoding::size(data, rows.clone()));
    sizes.clone().sum::<usize>() > ZONE_BYTES || sizes.any(|size| size > CHUNK_BYTES)
}

impl<'a> Writer<'a> {
    pub fn new(store: &'a Store, layout: &'a Layout, fate: Fate) -> Self {
        Self { store, layout, fate, open: Open::new(store, layout, fate), done: Vec::new() }
    }

    /// Whether `key` may come next.
    pub fn accepts(&self, key: Key<'_>) -> bool {
        match self.open.keys.len() {
            0 => self.done.last().is_none_or(|segment| Key(&segment.last_key) < key),
            rows => self.open.keys.get(rows - 1) < key,
        }
    }

    pub fn push(&mut self, block: &Block) -> Result<()> {
        self.push_stored(block, Vec::new())
    }

    /// Like [`push`](Self::push), for rows that are copied as they are stored: the cells in `large`
    /// are empty, and stand for the values that they refer to.
    pub fn push_stored(&mut self, block: &Block, large: Vec<LargeCell>) -> Result<()> {
        let mut large = Vec::from_iter(large.into_iter().map(|cell| (cell, None)));
        let columns = block.columns.iter().enumerate();
        let data = columns.map(|(column, array)| self.set_apart(column, array, &mut large));
        let data: Vec<ArrayData> = data.collect::<Result<_>>()?;
        large.sort_unstable_by_key(|(cell, _)| *cell);
        let mut large = large.into_iter().peekable();
        let mut start = 0;
        while start < block.keys.len() {
            let mut rows = start..block.keys.len().min(start + ZONE_ROWS);
            while rows.len() > 1 && is_too_large(&data, &rows) {
                rows.end = start + rows.len() / 2;
            }
            let open = &self.open;
            let full = open.plain() + open.keys.bytes.len() >= SEGMENT_BYTES
                || open.keys.len() >= SEGMENT_ROWS;
            if full && self.accepts(block.keys.get(start)) {
                self.end_segment()?;
            }
            while let Some((cell, staged)) = large.next_if(|(cell, _)| cell.row < rows.end) {
                let row = self.open.keys.len() + cell.row - start;
                self.open.large.push(LargeCell { row, ..cell });
                self.open.staged_values.extend(staged);
            }
            self.index_values(&block.keys, &data, rows.clone())?;
            self.note_rows(block, rows.clone())?;
            self.write_zone(&data, rows.clone())?;
            start = rows.end;
        }
        Ok(())
    }

    /// Stores the large values of a column apart, adds their cells to `cells`, and returns the
    /// column with empty values in their places.
    fn set_apart(
        &self,
        column: usize,
        array: &ArrayRef,
        cells: &mut Vec<(LargeCell, Option<Arc<StagedValue>>)>,
    ) -> Result<ArrayData> {
        let may_have = self.layout.columns.get(column).is_some_and(|&(_, ty)| is_stored_apart(ty));
        let found = if may_have { large::find(array) } else { Vec::new() };
        if found.is_empty() {
            return Ok(array.to_data());
        }
        for (row, content) in &found {
            let (value, staged) = self.store.large_values.put(self.store.random_id(), content)?;
            cells.push((LargeCell { row: *row, column, value }, staged));
        }
        Ok(large::replace(array, found.iter().map(|(row, _)| (*row, Ok(Vec::new()))))?.to_data())
    }

    /// Adds the rows of the next zone to the indexes.
    fn index_values(&mut self, keys: &Keys, data: &[ArrayData], rows: Range<usize>) -> Result<()> {
        let Layout { columns, indexes } = self.layout;
        let cells = |place: usize| Ok(make_array(data[place].slice(rows.start, rows.len())));
        for (index, entries) in indexes.iter().zip(&mut self.open.entries) {
            let keys = keys.slice(rows.clone());
            entries.extend(index.entries((self.open.keys.len(), &keys), columns, cells)?);
        }
        Ok(())
    }

    /// Notes the keys, states and bounds of the rows of the next zone.
    fn note_rows(&mut self, block: &Block, rows: Range<usize>) -> Result<()> {
        let open = &mut self.open;
        open.directory.extend((open.keys.len() as u32).to_le_bytes());
        let shapes = self
            .layout
            .columns
            .iter()
            .zip(&block.columns)
            .filter(|((_, ty), _)| *ty == Type::Geometry);
        let shapes: Vec<_> = shapes.map(|(_, array)| array.as_binary::<i32>()).collect();
        for row in rows.clone() {
            let mut bounds = None;
            for shapes in shapes.iter().filter(|shapes| shapes.is_valid(row)) {
                let shape = Shape::parse(shapes.value(row))?;
                open.is_well_formed &= shape.is_well_formed();
                if let Some(rect) = shape.extent().map(|extent| extent.outward_f32()) {
                    bounds = Some(bounds.map_or(rect, |bounds| rtree::union(bounds, rect)));
                }
            }
            if let Some(bounds) = bounds {
                open.rects.push(bounds);
                open.rect_rows.push(open.keys.len() as u32);
            }
            open.keys.push(block.keys.get(row));
        }
        match block.tombstones.get(rows.clone()) {
            Some(tombstones) => open.tombstones.append_slice(tombstones),
            None => open.tombstones.append_n(rows.len(), false),
        }
        open.states.extend(block.states.get(rows).unwrap_or_default());
        Ok(())
    }

    fn write_zone(&mut self, data: &[ArrayData], rows: Range<usize>) -> Result<()> {
        let open = &mut self.open;
        for (column, data) in open.columns.iter_mut().zip(data) {
            column.push(data, rows.clone())?;
        }
        open.place_stripes(false);
        if open.pending.len() >= FLUSH_BYTES {
            let length = open.pending.len() / FLUSH_BYTES * FLUSH_BYTES;
            let due = (open.flushed + length) / WRITEBACK_BYTES > open.flushed / WRITEBACK_BYTES;
            open.checksum(length);
            let file = open.flush(self.store, length)?;
            if due && self.fate != Fate::Scratch {
                file.start_writeback();
            }
        }
        Ok(())
    }

    /// Ends the open segment, if it has any rows.
    pub fn end_segment(&mut self) -> Result<()> {
        if self.open.keys.is_empty() {
            return Ok(());
        }
        let mut open =
            std::mem::replace(&mut self.open, Open::new(self.store, self.layout, self.fate));
        let keys = std::mem::take(&mut open.keys);
        let mut footer = Footer {
            rows: keys.len(),
            layout: self.layout.columns.clone(),
            key_width: keys.get(0).0.len(),
            repeats: (1..keys.len()).any(|row| keys.get(row - 1) == keys.get(row)),
            leaves: open.rects.len(),
            ..Footer::default()
        };
        open.end_columns(&mut footer);
        footer.keys = open.section(&keys.bytes);
        if keys.iter().any(|key| key.0.len() != footer.key_width) {
            footer.key_ends = Some(open.position());
            open.pending.extend(keys.ends.iter().flat_map(|end| end.to_le_bytes()));
        }
        let tombstones = open.tombstones.finish();
        footer.tombstones =
            (tombstones.count_set_bits() > 0).then(|| open.section(tombstones.values()));
        let bounds = open.states.iter().min().zip(open.states.iter().max());
        let span = bounds.map_or(Span::of(StateId(1)), |(&first, &last)| Span { first, last });
        if span.first != span.last {
            footer.states = Some(open.position());
            let mut by_state: Vec<u32> = (0..keys.len() as u32).collect();
            by_state.sort_by_key(|&row| open.states[row as usize]);
            open.pending.extend(open.states.iter().flat_map(|state| state.0.to_le_bytes()));
            open.pending.extend(by_state.iter().flat_map(|row| row.to_le_bytes()));
        }
        if !open.large.is_empty() {
            footer.large = open.position();
            footer.large_cells = open.large.len();
            footer.large_weight = large::weight(&open.large, keys.len());
            open.large.iter().for_each(|cell| cell.write(&mut open.pending));
        }
        let indexes = self.layout.indexes.iter().filter(|_| keys.len() >= index::LEAST_ROWS);
        for (index, mut entries) in indexes.cloned().zip(std::mem::take(&mut open.entries)) {
            footer.indexes.push(StoredIndex { index, at: open.position(), entries: entries.len() });
            entries.sort_unstable();
            open.pending.extend(entries.into_iter().flat_map(u64::to_le_bytes));
        }
        footer.tree = open.position();
        rtree::write(&open.rects, &open.rect_rows, &mut open.pending);
        self.seal(open, footer, span)
    }

    /// Appends the checksums and the footer, and opens the result.
    fn seal(&mut self, mut open: Open, mut footer: Footer, span: Span) -> Result<()> {
        footer.body = open.position();
        open.checksum(open.pending.len());
        footer.content = crc32fast::hash(&open.checksums);
        let footer = serde_json::to_vec(&footer)
            .map_err(|e| Error::invalid("cannot encode a footer").because(e))?;
        for bytes in [&open.checksums[..], &footer, &(footer.len() as u32).to_le_bytes(), MAGIC] {
            open.pending.extend_from_slice(bytes);
        }
        if open.position() > INLINE_BYTES {
            let file = open.flush(self.store, open.pending.len())?;
            if self.fate != Fate::Scratch {
                file.start_writeback();
            }
        }
        let claim = open.file.map(|file| file.claim);
        let name = claim.as_ref().map(|claim| claim.name.clone());
        let bytes = match &name {
            Some(name) => Bytes::Mapped(self.store.files.map(name)?),
            None => Bytes::Inline(open.pending),
        };
        let path = self.store.path_of(name.as_deref());
        let checksum = crc32fast::hash(&footer);
        let mut segment =
            Segment::open(open.id, name, span, checksum, bytes, path, &self.store.large_values)?;
        segment.staged_values = open.staged_values;
        segment.claim = claim;
        segment.is_known_well_formed = open.is_well_formed;
        self.done.push(Arc::new(segment));
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<Arc<Segment>>> {
        self.end_segment()?;
        Ok(self.done)
    }
}
