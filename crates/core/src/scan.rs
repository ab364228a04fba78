//! Reading a table as Arrow batches.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use geostrata_model::rows::Batches;
use geostrata_model::{Column, Error, Extent, Field, Result, Rows, Value, geometry};

use crate::key::Keys;
use crate::store::segment::Pick;
use crate::view::{Grain, KeyRange, KeySet, Selection, TableView};

/// The most that a part grouped by place is meant to hold.
const TILE_ROWS: usize = 120_000;
const TILE_BYTES: usize = 32 << 20;

/// Which rows and columns to read. The default is all of them.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Only these columns, in this order.
    pub columns: Option<Vec<String>>,
    /// Only rows whose geometry touches this extent, in the table's CRS.
    pub extent: Option<Extent>,
    /// Only rows with these keys.
    pub keys: Option<Vec<Vec<Value>>>,
}

/// The rows of a table, in key order unless [grouped by place](Self::by_place).
pub struct Scan {
    view: TableView,
    columns: Vec<Column>,
    fields: Vec<Field>,
    /// The keys worth looking up, when that is not all of them.
    candidates: Option<KeySet>,
    extent: Option<Extent>,
    pub(crate) ranges: Vec<KeyRange>,
    /// The rows of each part, when they have been grouped by place.
    tiles: Option<Vec<Vec<Pick>>>,
}

pub(crate) fn batch_of(
    fields: &[Field],
    arrays: Vec<ArrayRef>,
    rows: usize,
) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Field::arrow_schema(fields), arrays, &options)?)
}

impl TableView {
    /// Reads the rows that pass `filter`.
    pub fn scan(&self, filter: &Filter) -> Result<Scan> {
        let candidates = match (&filter.keys, filter.extent) {
            (Some(keys), _) => Some(self.key_set(keys)?),
            (None, Some(extent)) => {
                let near = crate::parallel::map(&self.sources, |source| {
                    source.segment.near(extent.outward_f32())
                })?;
                let mut keys = KeySet::default();
                self.sources
                    .iter()
                    .zip(near)
                    .for_each(|(source, rows)| keys.add(&source.segment, Some(rows)));
                Some(keys)
            }
            (None, None) => None,
        };
        self.scan_keys(candidates, filter)
    }

    pub(crate) fn key_set(&self, keys: &[Vec<Value>]) -> Result<KeySet> {
        let encoded =
            keys.iter().map(|key| Keys::of_values(&self.table, key)).collect::<Result<Vec<_>>>()?;
        let mut set = KeySet::default();
        set.add_keys(Keys::sorted(encoded.iter().flat_map(Keys::iter)), self.row_bytes());
        Ok(set)
    }

    pub(crate) fn scan_keys(&self, candidates: Option<KeySet>, filter: &Filter) -> Result<Scan> {
        let table = &self.table;
        if filter.extent.is_some() && table.geometry().is_none() {
            return Err(
                Error::invalid("an extent needs geometry, and there is none").in_table(&table.name)
            );
        }
        let columns: Vec<Column> = match &filter.columns {
            Some(names) => {
                names.iter().map(|name| table.column(name).cloned()).collect::<Result<_>>()?
            }
            None => table.columns.clone(),
        };
        if let Some(index) =
            (1..columns.len()).find(|&index| columns[..index].contains(&columns[index]))
        {
            return Err(Error::invalid("it is named twice").in_column(&columns[index].name));
        }
        let ranges = match &candidates {
            Some(keys) => keys.ranges(Grain::Probe)?,
            None => self.all_keys().ranges(Grain::Scan)?,
        };
        let fields = columns.iter().map(|column| column.field.clone()).collect();
        Ok(Scan {
            view: self.clone(),
            columns,
            fields,
            candidates,
            extent: filter.extent,
            ranges,
            tiles: None,
        })
    }
}

impl Scan {
    pub(crate) fn select(&self, range: &KeyRange) -> Result<Selection> {
        let Some(candidates) = &self.candidates else { return self.view.select(range) };
        // The index also finds rows that have since moved or gone, so the newest row is tested.
        let selection = self.view.lookup(candidates.keys(range)?)?.present();
        let Some((extent, column)) = self.extent.zip(self.view.table.geometry()) else {
            return Ok(selection);
        };
        let shapes = self.view.reader(&selection.picks)?.cells(column, column.ty)?;
        let mut inside = Vec::new();
        for row in (0..shapes.len()).filter(|&row| shapes.is_valid(row)) {
            if geometry::intersects(shapes.as_binary::<i32>().value(row), &extent)? {
                inside.push(row);
            }
        }
        Ok(selection.take(&inside))
    }

    /// Makes each part a compact area, with its rows in key order. That lets readers of a file
    /// skip most of it. Without geometry, or with few rows, nothing changes.
    pub fn by_place(self) -> Result<Self> {
        let size = (TILE_BYTES / self.view.row_bytes()).clamp(1, TILE_ROWS);
        if !self.fields.iter().any(|field| field.geometry.is_some())
            || self.estimated_rows() <= size as u64 / 8
        {
            return Ok(self);
        }
        let picks = crate::parallel::map(&self.ranges, |range| Ok(self.select(range)?.picks))?;
        Ok(Self { tiles: Some(self.view.tiles(picks, size)?), ..self })
    }

    /// Reads everything into memory, as a value for each column of each row.
    pub fn values(&self) -> Result<Vec<Vec<Value>>> {
        self.first(usize::MAX)
    }

    /// Like [`values`](Self::values), but stops reading after `limit` rows.
    pub fn first(&self, limit: usize) -> Result<Vec<Vec<Value>>> {
        let cell = |row, (array, field): (&ArrayRef, &Field)| Value::at(array, field.ty, row);
        let mut rows = Vec::new();
        for part in 0..self.parts() {
            for batch in self.read(part)? {
                let batch = batch?;
                let columns = || batch.columns().iter().zip(&self.fields);
                let row = |row| columns().map(|column| cell(row, column)).collect();
                rows.extend((0..batch.num_rows()).take(limit - rows.len()).map(row));
                if rows.len() == limit {
                    return Ok(rows);
                }
            }
        }
        Ok(rows)
    }
}

impl Rows for Scan {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn parts(&self) -> usize {
        self.tiles.as_ref().map_or(self.ranges.len(), Vec::len)
    }

    fn read(&self, part: usize) -> Result<Batches<'_>> {
        let all = match &self.tiles {
            Some(tiles) => {
                let keys =
                    tiles[part].iter().map(|&pick| self.view.segment(pick).key(pick.row as usize));
                Selection { keys: keys.collect::<Result<_>>()?, picks: tiles[part].clone() }
            }
            None => self.select(&self.ranges[part])?,
        };
        let columns: Vec<&Column> = self.columns.iter().collect();
        Ok(Box::new(self.view.batches(all.picks.len()).map(move |rows| {
            let selection = all.slice(rows);
            batch_of(&self.fields, self.view.arrays(&selection, &columns)?, selection.picks.len())
        })))
    }

    fn estimated_rows(&self) -> u64 {
        self.candidates.as_ref().map_or_else(|| self.view.all_keys().rows(), KeySet::rows) as u64
    }
}
