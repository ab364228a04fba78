//! Writing many rows at once.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use geostrata_model::convert::convert;
use geostrata_model::rows::cores;
use geostrata_model::{
    Column, Error, ErrorKind, Extent, Field, Fill, KeyKind, Result, Rows, Table, Type, geometry,
};

use super::Workspace;
use super::delivery::first_not_null;
use super::surrogates::Numbering;
use crate::fill::{give_defaults, global_ids, omits_default};
use crate::global_ids::KeyChanges;
use crate::key::{self, Keys};
use crate::snapshot::Run;
use crate::sort::{Sorting, unchanged};
use crate::stage::write_keys;
use crate::store::Store;
use crate::store::segment::{Block, Fate};
use crate::view::{Grain, Pair};
use crate::{Filter, TableView, parallel};

/// About how many incoming rows one core takes on at a time.
const TASK_ROWS: u64 = 400_000;

/// What a write expects of the keys that it is given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Expect {
    /// Nothing: new keys are inserted, and others updated.
    #[default]
    Any,
    /// They are new. One that exists is an error, unless its values are the same.
    Absent,
    /// They exist. One that does not is an error.
    Present,
}

/// What replacing a table's rows did to those that were there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Replaced {
    /// How many there were.
    pub existing: u64,
    /// How many of them are gone.
    pub deleted: u64,
}

/// Incoming rows, matched to a table's columns.
pub(super) struct Incoming<'a> {
    pub rows: &'a dyn Rows,
    /// The table, less the columns outside the key that the rows lack.
    pub table: Arc<Table>,
}

impl<'a> Incoming<'a> {
    pub fn new(table: &Table, rows: &'a dyn Rows) -> Result<Self> {
        for (index, field) in rows.fields().iter().enumerate() {
            if rows.fields()[..index].iter().any(|other| other.is_named(&field.name)) {
                return Err(Error::invalid("it is given twice").in_column(&field.name));
            }
            check_crs(field, table.column(&field.name)?)?;
        }
        let given = |column: &Column| gives(rows, column);
        let is_needed = |column: &Column| {
            table.key_kind == KeyKind::Natural && table.fill_of(column) != Some(&Fill::GlobalId)
        };
        if let Some(missing) = table.key_columns().iter().find(|c| !given(c) && is_needed(c)) {
            return Err(Error::invalid("it is part of the key, and the rows lack it")
                .in_column(&missing.name));
        }
        let mut table = table.clone();
        table.columns.retain(|column| given(column) || table.key.contains(&column.id));
        Ok(Self { rows, table: Arc::new(table) })
    }

    /// A batch's values for a column, in the column's type; none if the rows lack it.
    pub fn cells(&self, batch: &RecordBatch, column: &Column) -> Result<Option<ArrayRef>> {
        let fields = self.rows.fields();
        let Some(index) = fields.iter().position(|field| field.is_named(&column.name)) else {
            return Ok(None);
        };
        let from = fields[index].ty;
        let array = batch.columns().get(index).filter(|array| *array.data_type() == from.arrow());
        let array = array.ok_or_else(|| {
            Error::invalid(format!("its values are not {from}")).in_column(&column.name)
        })?;
        let converted = match (from, column.ty) {
            (Type::Geometry, Type::Geometry) => geometry::normalize(array.as_binary()),
            (from, to) => convert(array, from, to),
        };
        converted.map(Some).map_err(|misfit| misfit.error.in_column(&column.name))
    }

    /// The keys of a batch; none if a surrogate key is missing. With a store to draw them from,
    /// missing GlobalIDs are generated.
    fn keys(&self, batch: &RecordBatch, store: Option<&Store>) -> Result<Option<Keys>> {
        let mut arrays = Vec::new();
        for column in self.table.key_columns() {
            let mut cells = self.cells(batch, column)?;
            if let Some(store) =
                store.filter(|_| self.table.fill_of(column) == Some(&Fill::GlobalId))
            {
                let generate = || Ok(global_ids(store, batch.num_rows()));
                cells = Some(cells.map_or_else(generate, |given| first_not_null(given, generate))?);
            }
            match cells.filter(|array| array.null_count() == 0) {
                Some(array) => arrays.push(array),
                None if self.table.key_kind == KeyKind::Surrogate => return Ok(None),
                None => return Err(null_key(&column.name)),
            }
        }
        Keys::encode(&arrays).map(Some)
    }

    /// Gives nothing if a surrogate key is missing and there is no numbering to supply it.
    pub fn sort(
        &self,
        numbering: Option<&Numbering>,
        sorting: &Sorting<'_>,
    ) -> Result<Option<Run>> {
        let least = self.rows.estimated_rows().div_ceil(TASK_ROWS) as usize;
        let tasks = parallel::stretches(self.rows.parts(), least);
        let runs = parallel::map(&tasks, |parts| {
            let mut sorter = sorting.sorter();
            for part in parts.clone() {
                let mut done = 0;
                for batch in self.rows.read(part)? {
                    let batch = batch?;
                    let keys = match numbering {
                        Some(numbering) => {
                            Some(numbering.keys(part, done..done + batch.num_rows())?)
                        }
                        None => self.keys(&batch, Some(sorting.store))?,
                    };
                    let Some(keys) = keys else { return Ok(None) };
                    let cells = |column| self.cells(&batch, column).transpose();
                    let columns =
                        self.table.value_columns().filter_map(cells).collect::<Result<_>>()?;
                    sorter.push(Block { keys, columns, ..Block::default() })?;
                    done += batch.num_rows();
                }
            }
            sorter.finish(cores().div_ceil(tasks.len())).map(Some)
        })?;
        let runs: Option<Vec<Run>> = runs.into_iter().collect();
        runs.map(|runs| sorting.join(runs.concat())).transpose()
    }
}

pub(super) fn gives(rows: &dyn Rows, column: &Column) -> bool {
    rows.fields().iter().any(|field| field.is_named(&column.name))
}

fn null_key(column: &str) -> Error {
    Error::new(ErrorKind::Constraint, "the key has no value")
        .in_column(column)
        .with_hint("fill it in, or choose another key")
}

fn check_crs(field: &Field, column: &Column) -> Result<()> {
    match (field.crs(), column.crs()) {
        (Some(given), Some(stored)) if !given.is_equivalent(stored) => {
            Err(Error::invalid(format!("the rows are in {given}, and the table is in {stored}"))
                .in_column(&field.name)
                .with_hint(format!("reproject them to {stored} first")))
        }
        _ => Ok(()),
    }
}

impl Workspace {
    /// Inserts and updates rows, which may come in any order. Fields are matched to columns by
    /// name. Columns that the rows lack are left alone, and missing surrogate keys are drawn.
    pub fn write(&mut self, table: &str, rows: &dyn Rows, expect: Expect) -> Result<()> {
        self.write_to(&self.work.table(table)?, rows, expect)
    }

    /// Makes a table of rows that are only compared and never committed. They may be copies of
    /// stored rows, so they are not held to the limits on keys and geometry.
    pub fn into_scratch_table(mut self, table: &str, rows: &dyn Rows) -> Result<TableView> {
        let view = self.work.table(table)?;
        let run = self.run_of(&view, rows, Expect::Any)?;
        self.work.stage_copies(&view.table, run)?;
        self.work.table(table)
    }

    pub(super) fn write_to(
        &mut self,
        view: &TableView,
        rows: &dyn Rows,
        expect: Expect,
    ) -> Result<()> {
        let run = self.run_of(view, rows, expect)?;
        self.work.stage(&view.table, run)
    }

    fn run_of(&self, view: &TableView, rows: &dyn Rows, expect: Expect) -> Result<Run> {
        let run = || {
            let given = self.sorted(view, Incoming::new(&view.table, rows)?, None, Fate::Kept)?;
            check_expectation(view, &given, expect)?;
            self.completed(view, &given)
        };
        run().map_err(|error| error.in_table(&view.table.name))
    }

    /// Like [`write`](Self::write), and deletes the rows that are not given: all of them, or those
    /// that touch `within`. Rows without their surrogate key take that of an equal stored row.
    /// A row that has a stored row's GlobalID under another key is that row, and its key changes.
    pub fn replace(
        &mut self,
        table: &str,
        rows: &dyn Rows,
        within: Option<Extent>,
    ) -> Result<Replaced> {
        let view = self.work.table(table)?;
        let filter = Filter { extent: within, ..Filter::default() };
        let existing = view.scan(&filter)?;
        // Where there are rows already, most of the new ones will turn out to be the same.
        let fate = if view.sources.is_empty() { Fate::Kept } else { Fate::Scratch };
        let given = Incoming::new(&view.table, rows)
            .and_then(|rows| self.sorted(&view, rows, Some(&existing), fate))
            .map_err(|error| error.in_table(&view.table.name))?;
        let changes = KeyChanges::of_replacing(&view, &existing, &given)?;
        self.atomically(|workspace| {
            if changes.old.is_empty() {
                return workspace.replace_with(&view, &existing, &given);
            }
            workspace.work.move_over(&view.table, &changes)?;
            let view = workspace.work.table(table)?;
            workspace.replace_with(&view, &view.scan(&filter)?, &given)
        })
    }

    /// Writes the `given` rows, and deletes the `existing` ones that are not among them.
    fn replace_with(
        &mut self,
        view: &TableView,
        existing: &crate::Scan,
        given: &TableView,
    ) -> Result<Replaced> {
        let parts = parallel::map(&existing.ranges, |range| {
            let rows = existing.select(range)?;
            let found = given.find(&rows.keys)?;
            let missing: Keys = rows
                .keys
                .iter()
                .zip(found)
                .filter(|(_, pick)| !pick.is_some())
                .map(|(key, _)| key)
                .collect();
            Ok((rows.picks.len() as u64, missing))
        })?;
        let (counts, missing): (Vec<u64>, Vec<Keys>) = parts.into_iter().unzip();
        let run = self.completed(view, given)?;
        self.work.stage_tombstones(&view.table, &missing)?;
        self.work.stage(&view.table, run)?;
        Ok(Replaced {
            existing: counts.iter().sum(),
            deleted: missing.iter().map(|keys| keys.len() as u64).sum(),
        })
    }

    /// Deletes the rows whose keys `rows` give. Keys that have no row are passed over.
    pub fn delete_rows(&mut self, table: &str, rows: &dyn Rows) -> Result<()> {
        let table = self.schema().table(table)?.clone();
        let incoming = Incoming::new(&table, rows).map_err(|error| error.in_table(&table.name))?;
        let parts = parallel::map(&(0..rows.parts()).collect::<Vec<_>>(), |&part| {
            let keys = |batch: Result<RecordBatch>| {
                incoming.keys(&batch?, None)?.ok_or_else(|| null_key(&table.key_columns()[0].name))
            };
            rows.read(part)?
                .filter(|batch| !batch.as_ref().is_ok_and(|batch| batch.num_rows() == 0))
                .map(keys)
                .collect()
        });
        let parts: Vec<Vec<Keys>> = parts.map_err(|error| error.in_table(&table.name))?;
        self.work
            .stage_tombstones(&table, &[Keys::sorted(parts.iter().flatten().flat_map(Keys::iter))])
    }

    /// Fails if two of the rows have one key. Nothing is written.
    pub fn require_distinct(&self, table: &str, rows: &dyn Rows) -> Result<()> {
        let table = self.schema().table(table)?;
        let sort = |rows: Incoming<'_>| {
            rows.sort(None, &Sorting::new(&self.work.store, &rows.table, Fate::Scratch, &unchanged))
        };
        Incoming::new(table, rows)
            .and_then(sort)
            .map(drop)
            .map_err(|error| error.in_table(&table.name))
    }

    /// The rows in key order, as a view with only the columns that they give.
    pub(super) fn sorted(
        &self,
        view: &TableView,
        incoming: Incoming<'_>,
        matched: Option<&crate::Scan>,
        fate: Fate,
    ) -> Result<TableView> {
        let sorting = Sorting::new(&self.work.store, &incoming.table, fate, &unchanged);
        let sort = |numbering: Option<&Numbering>| incoming.sort(numbering, &sorting);
        Ok(TableView::of_segments(&incoming.table, &self.numbered(view, &incoming, matched, sort)?))
    }

    /// Runs `attempt`, which gives nothing if it meets a row without its surrogate key. It is then
    /// run with a numbering that supplies them.
    pub(super) fn numbered<T>(
        &self,
        view: &TableView,
        incoming: &Incoming<'_>,
        matched: Option<&crate::Scan>,
        attempt: impl Fn(Option<&Numbering>) -> Result<Option<T>>,
    ) -> Result<T> {
        let has_keys = incoming.table.key_columns().iter().all(|key| gives(incoming.rows, key));
        if (has_keys || incoming.table.key_kind == KeyKind::Natural)
            && let Some(done) = attempt(None)?
        {
            return Ok(done);
        }
        attempt(Some(&Numbering::new(self, view, incoming, matched)?))?
            .ok_or_else(changed_meanwhile)
    }

    /// The given rows, with their stored values or the defaults in the columns that they lack.
    fn completed(&self, stored: &TableView, given: &TableView) -> Result<Run> {
        let stored = &stored.whole();
        let is_given = |column: &Column| given.table.column_by_id(column.id).is_some();
        if stored.sources.is_empty() && !omits_default(&stored.table, is_given)
            || given.table.columns.len() == stored.table.columns.len()
        {
            return Ok(given.segments());
        }
        write_keys(&self.work.store, &stored.table, &given.all_keys(), |keys, writer| {
            let (old, new) = (stored.find(&keys)?, given.find(&keys)?);
            (Pair { old: stored, new: given }).larger().batches(keys.len()).try_for_each(|rows| {
                let picks = &old[rows.clone()];
                let (old, new) = (stored.reader(picks)?, given.reader(&new[rows.clone()])?);
                let cells = |c: &Column| if is_given(c) { &new } else { &old }.cells(c, c.ty);
                let columns = stored.table.value_columns().map(cells).collect::<Result<_>>()?;
                let mut block = Block { keys: keys.slice(rows), columns, ..Block::default() };
                give_defaults(&self.work.store, &stored.table, &mut block, picks, is_given)?;
                writer.push(&block)
            })
        })
    }
}

pub(super) fn changed_meanwhile() -> Error {
    Error::invalid("the rows changed while they were being read")
        .with_hint("try again once the file is complete")
}

fn check_expectation(stored: &TableView, given: &TableView, expect: Expect) -> Result<()> {
    if expect == Expect::Any {
        return Ok(());
    }
    let keys = given.all_keys();
    let check = |range: &_| {
        let changed = Pair { old: stored, new: given }.changed(keys.keys(range)?)?;
        let Some(row) =
            changed.old.iter().position(|old| old.is_some() == (expect == Expect::Absent))
        else {
            return Ok(());
        };
        let error = match expect {
            Expect::Absent => Error::new(
                ErrorKind::Constraint,
                "the row to insert exists already, with other values",
            )
            .with_hint("to change that row, update it; otherwise give the new one another key"),
            _ => Error::not_found("the row to update does not exist")
                .with_hint("check the key and the version, or insert the row"),
        };
        Err(error.at_key(key::show(&stored.table, changed.keys.get(row))))
    };
    parallel::map(&keys.ranges(Grain::Probe)?, check).map(drop)
}
