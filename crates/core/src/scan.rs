//! Reading a table as Arrow batches.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use geostrata_model::rows::Batches;
use geostrata_model::{Column, Error, Extent, Field, Result, Rows, Value, geometry};

use crate::key::Keys;
use crate::store::segment::Pick;
use crate::view::{Grain, KeyRange, KeySet, Selection, Source, TableView};
use crate::{Condition, OneOf};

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
    /// Whether rows with a null geometry pass `extent` too.
    pub or_shapeless: bool,
    /// Only rows with these keys.
    pub keys: Option<Vec<Vec<Value>>>,
    /// Only rows in which each of these columns has its value.
    pub equal: Vec<(String, Value)>,
    /// Only rows in which the key's first column is at least this.
    pub key_from: Option<Value>,
    /// Only rows in which the key's first column is at most this.
    pub key_upto: Option<Value>,
}

/// The rows of a table, in key order unless [grouped by place](Self::by_place).
pub struct Scan {
    pub(crate) view: TableView,
    columns: Vec<Column>,
    fields: Vec<Field>,
    /// A key is worth looking up only if it is in all of these. The smallest comes first.
    candidates: Vec<Arc<KeySet>>,
    extent: Option<Extent>,
    or_shapeless: bool,
    pub(crate) ranges: Vec<KeyRange>,
    /// The rows of each part, when they have been grouped by place.
    tiles: Option<Vec<Vec<Pick>>>,
}

impl TableView {
    /// Reads the rows that pass `filter`.
    pub fn scan(&self, filter: &Filter) -> Result<Scan> {
        self.scan_among(None, filter)
    }

    /// The keys of at least the rows that touch an extent.
    fn near(&self, extent: Extent, or_shapeless: bool) -> Result<KeySet> {
        let search = |source: &Source| {
            let mut rows = Vec::new();
            for side in extent.sides() {
                rows.extend(source.segment.near(side.outward_f32())?);
            }
            rows.sort_unstable();
            rows.dedup();
            Ok(rows)
        };
        let mut keys = KeySet::default();
        for (source, rows) in self.sources.iter().zip(crate::parallel::map(&self.sources, search)?)
        {
            keys.add(&source.segment, Some(rows));
            if let Some(column) = self.table.geometry().filter(|_| or_shapeless) {
                keys.add(&source.segment, source.segment.shapeless(column)?.map(<[u32]>::to_vec));
            }
        }
        Ok(keys)
    }

    /// The keys whose leading columns lie between some values, both included.
    fn key_range(&self, from: &[Value], upto: &[Value]) -> Result<KeyRange> {
        let end = match Keys::prefix(&self.table, upto)? {
            _ if upto.is_empty() => None,
            whole if upto.len() == self.table.key.len() => Some([&whole[..], &[0]].concat()),
            prefix => prefix
                .iter()
                .rposition(|&byte| byte < u8::MAX)
                .map(|last| [&prefix[..last], &[prefix[last] + 1]].concat()),
        };
        Ok(KeyRange { start: Keys::prefix(&self.table, from)?, end })
    }

    /// The view and the keys that are left by a filter's `equal`, and its range of keys.
    fn narrowed(&self, filter: &Filter) -> Result<(Self, Option<KeySet>, Option<KeyRange>)> {
        let (mut view, mut keys) = (self.clone(), None);
        let value_of = |column: &Column| {
            let given = filter.equal.iter().find(|(name, _)| column.is_named(name));
            given.map(|(_, value)| value.clone()).filter(|value| *value != Value::Null)
        };
        let leading: Vec<Value> =
            self.table.key_columns().into_iter().map_while(value_of).collect();
        if leading.len() == self.table.key.len() {
            keys = Some(self.key_set(std::slice::from_ref(&leading))?);
        }
        let is_keyed = !leading.is_empty() || filter.keys.is_some();
        for (name, value) in &filter.equal {
            let column = self.table.column(name)?;
            let condition = OneOf::new(column, std::slice::from_ref(value))?;
            let values = condition.bounds().iter().find_map(|bounds| bounds.values());
            // Whoever filters on a column again and again gets an index of it in memory.
            if let Some(values) = values.filter(|_| !is_keyed) {
                let found = self.with_values(&[column], &[vec![values.clone()]])?;
                keys = keys.into_iter().chain(found).min_by_key(KeySet::rows);
            }
            view = view.only(Arc::new(condition));
        }
        if !is_keyed {
            keys = keys.into_iter().chain(view.within_bounds()?).min_by_key(KeySet::rows);
        }
        let bounds = self.key_range(filter.key_from.as_slice(), filter.key_upto.as_slice())?;
        Ok((view, keys, bounds.meet(&self.key_range(&leading, &leading)?)))
    }

    pub(crate) fn key_set(&self, keys: &[Vec<Value>]) -> Result<KeySet> {
        let encoded =
            keys.iter().map(|key| Keys::of_values(&self.table, key)).collect::<Result<Vec<_>>>()?;
        let mut set = KeySet::default();
        set.add_keys(Keys::sorted(encoded.iter().flat_map(Keys::iter)), self.row_bytes());
        Ok(set)
    }

    /// Like [`scan`](Self::scan), for only some keys if those are given.
    pub(crate) fn scan_among(&self, keys: Option<Arc<KeySet>>, filter: &Filter) -> Result<Scan> {
        let table = &self.table;
        if filter.extent.is_some() && table.geometry().is_none() {
            return Err(
                Error::invalid("an extent needs geometry, and there is none").in_table(&table.name)
            );
        }
        if let Some((extent, column)) = filter.extent.zip(table.geometry()) {
            extent.require_fits(column.crs()).map_err(|error| error.in_table(&table.name))?;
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
        let (view, equal, bounds) = self.narrowed(filter)?;
        let listed = filter.keys.as_ref().map(|keys| self.key_set(keys)).transpose()?;
        let Filter { extent, or_shapeless, .. } = *filter;
        let near = extent.filter(|_| listed.is_none()).map(|it| self.near(it, or_shapeless));
        let found = [listed, equal, near.transpose()?].into_iter().flatten().map(Arc::new);
        let mut candidates: Vec<Arc<KeySet>> = found.chain(keys).collect();
        candidates.sort_by_key(|keys| keys.rows());
        let ranges = match candidates.first() {
            Some(keys) => keys.ranges(Grain::Probe)?,
            None => self.all_keys().ranges(Grain::Scan)?,
        };
        let ranges = ranges.iter().filter_map(|range| range.meet(bounds.as_ref()?)).collect();
        let fields = columns.iter().map(|column| column.field.clone()).collect();
        Ok(Scan { view, columns, fields, candidates, extent, or_shapeless, ranges, tiles: None })
    }
}

impl Scan {
    pub(crate) fn select(&self, range: &KeyRange) -> Result<Selection> {
        crate::parallel::Interrupt::of_this_thread().check()?;
        let [first, others @ ..] = &self.candidates[..] else { return self.view.select(range) };
        let keys = others.iter().try_fold(first.keys(range)?, |keys, other| other.among(&keys))?;
        // The index also finds rows that have since moved or gone, so the newest row is tested.
        let selection = self.view.lookup(keys)?.present();
        let Some((extent, column)) = self.extent.zip(self.view.table.geometry()) else {
            return Ok(selection);
        };
        let shapes = self.view.reader(&selection.picks)?.cells(column, column.ty)?;
        let mut inside = Vec::new();
        for row in 0..shapes.len() {
            let shape = shapes.is_valid(row).then(|| shapes.as_binary::<i32>().value(row));
            if shape.map_or(Ok(self.or_shapeless), |wkb| geometry::intersects(wkb, &extent))? {
                inside.push(row);
            }
        }
        Ok(selection.take(&inside))
    }

    /// The rows that [`select`](Self::select) gives, without their keys.
    fn picks(&self, range: &KeyRange) -> Result<Vec<Pick>> {
        if !self.candidates.is_empty() {
            return Ok(self.select(range)?.picks);
        }
        crate::parallel::Interrupt::of_this_thread().check()?;
        self.view.picks(range)
    }

    /// Some of its rows, in its columns.
    pub(crate) fn batch(&self, rows: &Selection) -> Result<RecordBatch> {
        let columns: Vec<&Column> = self.columns.iter().collect();
        Field::batch(&self.fields, self.view.arrays(rows, &columns)?, rows.picks.len())
    }

    /// Whether the column at a place has so few distinct values that it is stored with a dictionary.
    pub fn has_dictionary(&self, place: usize) -> Result<bool> {
        let segments = self.view.sources.iter().map(|source| &source.segment);
        let largest = segments.max_by_key(|segment| segment.rows());
        largest.map_or(Ok(false), |segment| segment.has_dictionary(&self.columns[place]))
    }

    /// The columns of each batch of a part, with the one at `place` as a dictionary array, so that
    /// its cells need not be decoded. That column must be outside the key. The array's keys are
    /// `u32` and never null; its values may repeat, may be null, and need not all be used.
    pub fn read_with_dictionary(
        &self,
        part: usize,
        place: usize,
    ) -> Result<impl Iterator<Item = Result<Vec<ArrayRef>>>> {
        let (all, columns) = (self.picks_of(part)?, Vec::from_iter(&self.columns));
        Ok(self.view.batches(all.len()).map(move |rows| {
            let rows = self.view.for_columns(&all[rows], &columns)?;
            let reader = self.view.reader(&rows.picks)?;
            let read = |(at, column): (usize, &&Column)| match at == place {
                true => reader.dictionary(column),
                false => reader.column(column, &rows.keys),
            };
            columns.iter().enumerate().map(read).collect()
        }))
    }

    fn picks_of(&self, part: usize) -> Result<Vec<Pick>> {
        match &self.tiles {
            Some(tiles) => Ok(tiles[part].clone()),
            None => self.picks(&self.ranges[part]),
        }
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
        let picks = crate::parallel::map(&self.ranges, |range| self.picks(range))?;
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
        let all = self.picks_of(part)?;
        let (batches, columns) = (self.view.batches(all.len()), Vec::from_iter(&self.columns));
        Ok(Box::new(
            batches.map(move |rows| self.batch(&self.view.for_columns(&all[rows], &columns)?)),
        ))
    }

    fn count(&self, part: usize) -> Result<usize> {
        match &self.tiles {
            Some(tiles) => Ok(tiles[part].len()),
            None => Ok(self.picks(&self.ranges[part])?.len()),
        }
    }

    fn estimated_rows(&self) -> u64 {
        self.candidates.first().map_or_else(|| self.view.all_keys().rows(), |keys| keys.rows())
            as u64
    }
}
