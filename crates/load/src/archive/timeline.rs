//! An archive class's rows as events in order of time. The store does the sorting, in bounded memory.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, StringArray};
use arrow::compute::{cast, filter_record_batch};
use arrow::datatypes::{DataType, Int64Type};
use geostrata_core::{Expect, Filter, NewTable, Scan, Workspace, key_text};
use geostrata_model::rows::{Batches, MemoryRows};
use geostrata_model::{Error, Field, Result, Rows, Type, Value};
use jiff::Timestamp;

use super::check::check;
use super::class::{Class, Columns};
use super::clock::Clock;
use super::columns::NO_END;
use crate::Progress;
use crate::input::InputRows;
use crate::progress::Metered;

/// The most rows of one moment that are held in memory at a time.
const EDIT_BYTES: usize = 128 << 20;

// The columns that an event has after the row's own. Of the events of one moment and key, the
// one of the lowest rank holds.
const MOMENT: usize = 0;
const RANK: usize = 1;
const SERIAL: usize = 2;
const DELETES: usize = 3;
const EDITOR: usize = 4;

pub(super) struct Timeline<'a> {
    class: &'a Class<'a>,
    /// The row's own columns, and which of them are the key.
    fields: Vec<Field>,
    key: Vec<usize>,
    events: Scan,
}

/// Some of what one moment did to one table.
pub(super) struct Edit {
    pub written: MemoryRows,
    pub deleted: MemoryRows,
    /// Whom the archive names for it.
    pub editors: BTreeSet<String>,
}

pub(super) fn numbers(batch: &RecordBatch, column: usize) -> Result<Int64Array> {
    Ok(cast(batch.column(column), &DataType::Int64)?.as_primitive::<Int64Type>().clone())
}

impl<'a> Timeline<'a> {
    pub fn sort(
        class: &'a Class<'a>,
        rehearsal: &mut Workspace,
        now: Timestamp,
        progress: &dyn Progress,
        notices: &mut Vec<String>,
    ) -> Result<Self> {
        let (table, mut input) = class.prepare(rehearsal, &mut Vec::new())?;
        let fields: Vec<Field> = input.columns.iter().map(|(_, field)| field.clone()).collect();
        let key: Vec<usize> = table
            .key_columns()
            .iter()
            .filter_map(|key| fields.iter().position(|field| field.name == key.name))
            .collect();
        let mut sort = || {
            let clock = check(
                class,
                key.iter().map(|&index| input.columns[index].clone()).collect(),
                now,
                notices,
            )?;
            let columns = class.bookkeeping(&mut input);
            let own = |(name, ty)| Field::new(Field::free_name(name, fields.iter()), ty);
            let own = [
                ("moment", Type::Int64),
                ("rank", Type::Int64),
                ("serial", Type::Int64),
                ("deletes", Type::Boolean),
                ("editor", Type::Text),
            ]
            .map(own);
            let order = [&own[MOMENT]]
                .into_iter()
                .chain(key.iter().map(|&index| &fields[index]))
                .chain([&own[RANK], &own[SERIAL]]);
            let order: Vec<&str> = order.map(|field| field.name.as_str()).collect();
            let events = Events {
                rows: input.rows()?,
                fields: [&fields[..], &own].concat(),
                columns,
                clock,
            };
            let mut scratch = Workspace::new(rehearsal.base().clone());
            let name = format!("\u{1}{}", table.name);
            scratch.create_table(NewTable::natural(&name, events.fields.clone(), &order))?;
            scratch.write(&name, &Metered::start(&table.name, &events, progress), Expect::Any)?;
            scratch.snapshot().table(&name)?.scan(&Filter::default())
        };
        let events =
            sort().map_err(|error: Error| error.in_file(class.path).in_table(&table.name))?;
        let timeline = Self { class, fields, key, events };
        timeline.require_unambiguous()?;
        Ok(timeline)
    }

    fn batches(&self) -> impl Iterator<Item = Result<RecordBatch>> {
        let part = |part| {
            self.events.read(part).unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
        };
        (0..self.events.parts()).flat_map(part)
    }

    fn cells(
        &self,
        batch: &RecordBatch,
        row: usize,
        columns: impl Iterator<Item = usize>,
    ) -> Vec<Value> {
        columns
            .map(|column| Value::at(batch.column(column), self.events.fields()[column].ty, row))
            .collect()
    }

    /// The moment and key of an event, and then the given one of its own columns.
    fn place(&self, batch: &RecordBatch, row: usize, own: usize) -> Vec<Value> {
        let width = self.fields.len();
        self.cells(
            batch,
            row,
            [width + MOMENT].into_iter().chain(self.key.iter().copied()).chain([width + own]),
        )
    }

    /// Fails if nothing says which of two different rows of one moment and key came last.
    fn require_unambiguous(&self) -> Result<()> {
        let (width, mut previous) = (self.fields.len(), None::<(Vec<Value>, RecordBatch, usize)>);
        let content = |batch: &RecordBatch, row| {
            format!("{:?}", self.cells(batch, row, (0..width).chain([width + DELETES])))
        };
        for batch in self.batches() {
            let batch = batch?;
            for row in 0..batch.num_rows() {
                let place = self.place(&batch, row, RANK);
                let is_end = place.last() == Some(&Value::Integer(i64::MAX));
                if previous.as_ref().is_some_and(|(other, theirs, at)| {
                    *other == place && !is_end && content(theirs, *at) != content(&batch, row)
                }) {
                    let moment =
                        Timestamp::from_microsecond(numbers(&batch, width + MOMENT)?.value(row))
                            .unwrap_or_default();
                    let error = Error::invalid(format!("two different rows begin at {moment}"))
                        .in_file(self.class.path)
                        .in_table(&self.class.table);
                    return Err(error
                        .at_key(key_text(&place[1..place.len() - 1]))
                        .with_hint("export GDB_ARCHIVE_OID too, which says which came last"));
                }
                match &mut previous {
                    Some((other, _, at)) if row > 0 => (*other, *at) = (place, row),
                    other => *other = Some((place, batch.clone(), row)),
                }
            }
        }
        Ok(())
    }

    pub fn cursor(&self) -> Result<Cursor<'_>> {
        let mut cursor = Cursor {
            timeline: self,
            batches: Box::new(self.batches()),
            rest: None,
            previous: Vec::new(),
        };
        cursor.refill().map(|()| cursor)
    }
}

/// The file's rows as events: each row's beginning, and in a traditional archive its end.
struct Events<'a> {
    rows: InputRows<'a>,
    fields: Vec<Field>,
    columns: Columns,
    clock: Clock,
}

impl Events<'_> {
    /// `first` is a number for the first row that no other batch uses.
    fn of(&self, batch: &RecordBatch, first: i64) -> Result<Vec<RecordBatch>> {
        let Columns { from, to, is_delete, branch, archive_id, editor, deleted_by } = self.columns;
        let optional = |column: Option<usize>| {
            column.map_or_else(
                || Ok(Int64Array::new_null(batch.num_rows())),
                |column| numbers(batch, column),
            )
        };
        let (from, to, deletes, branch, ids) = (
            self.clock.instants(&numbers(batch, from)?)?,
            self.clock.instants(&optional(to)?)?,
            optional(is_delete)?,
            optional(branch)?,
            optional(archive_id)?,
        );
        let value = |array: &Int64Array, row| array.is_valid(row).then(|| array.value(row));
        // A row that ended as it began was never seen.
        let counts =
            |row| value(&branch, row).unwrap_or(0) == 0 && value(&to, row) != value(&from, row);
        // The editor of a deleted row is the one who last wrote it, and not the one who deleted it.
        let name = |row: usize, deletes: bool| {
            let names = batch.column(if deletes { deleted_by } else { editor }?).as_string::<i32>();
            names.is_valid(row).then(|| names.value(row).trim()).filter(|name| !name.is_empty())
        };
        let events =
            |moments: &Int64Array, rank: &dyn Fn(usize) -> i64, deletes: &dyn Fn(usize) -> bool| {
                let rows = || 0..batch.num_rows();
                let own: [ArrayRef; 5] = [
                    Arc::new(moments.clone()),
                    Arc::new(rows().map(rank).collect::<Int64Array>()),
                    Arc::new(rows().map(|row| first + row as i64).collect::<Int64Array>()),
                    Arc::new(rows().map(deletes).collect::<BooleanArray>()),
                    Arc::new(rows().map(|row| name(row, deletes(row))).collect::<StringArray>()),
                ];
                let all = RecordBatch::try_new(
                    Field::arrow_schema(&self.fields),
                    [&batch.columns()[..self.fields.len() - own.len()], &own].concat(),
                )?;
                let happened =
                    |row| counts(row) && value(moments, row).is_some_and(|moment| moment < NO_END);
                filter_record_batch(&all, &rows().map(happened).collect())
            };
        let beginnings = events(&from, &|row| !value(&ids, row).unwrap_or(0), &|row| {
            value(&deletes, row) == Some(1)
        })?;
        Ok(vec![beginnings, events(&to, &|_| i64::MAX, &|_| true)?])
    }
}

impl Rows for Events<'_> {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn parts(&self) -> usize {
        self.rows.parts()
    }

    fn read(&self, part: usize) -> Result<Batches<'_>> {
        let mut next = (part as i64) << 32;
        Ok(Box::new(self.rows.read(part)?.flat_map(move |batch| {
            let events = batch.and_then(|batch| {
                next += batch.num_rows() as i64;
                self.of(&batch, next - batch.num_rows() as i64)
            });
            events.map_or_else(
                |error| vec![Err(error)],
                |batches| batches.into_iter().map(Ok).collect(),
            )
        })))
    }

    fn estimated_rows(&self) -> u64 {
        self.rows.estimated_rows()
    }
}

/// A place in a timeline.
pub(super) struct Cursor<'a> {
    timeline: &'a Timeline<'a>,
    batches: Batches<'a>,
    /// The events of the present batch that are still to come, with their moments.
    rest: Option<(RecordBatch, Int64Array)>,
    /// The moment and key of the last event.
    previous: Vec<Value>,
}

impl Cursor<'_> {
    fn refill(&mut self) -> Result<()> {
        let batch = self
            .batches
            .find(|batch| !batch.as_ref().is_ok_and(|batch| batch.num_rows() == 0))
            .transpose()?;
        self.rest = batch
            .map(|batch| {
                numbers(&batch, self.timeline.fields.len() + MOMENT).map(|moments| (batch, moments))
            })
            .transpose()?;
        Ok(())
    }

    /// The moment of the next event.
    pub fn moment(&self) -> Option<Timestamp> {
        self.rest.as_ref().map(|(_, moments)| {
            Timestamp::from_microsecond(moments.value(0)).unwrap_or(Timestamp::MIN)
        })
    }

    /// The next of the events of `moment`; none once they are through.
    pub fn next_edit(&mut self, moment: Timestamp) -> Result<Option<Edit>> {
        let (timeline, width) = (self.timeline, self.timeline.fields.len());
        let rows = || MemoryRows { fields: timeline.fields.clone(), batches: Vec::new() };
        let (mut edit, mut bytes) = (None, 0);
        while let Some((batch, moments)) =
            self.rest.clone().filter(|_| self.moment() == Some(moment) && bytes < EDIT_BYTES)
        {
            let count = moments.values().partition_point(|&other| other == moments.value(0));
            let mut holds = |row| {
                let place = timeline.place(&batch, row, MOMENT);
                std::mem::replace(&mut self.previous, place) != self.previous
            };
            let holds: Vec<bool> = (0..count).map(&mut holds).collect();
            let (own, deletes) = (
                batch.slice(0, count).project(&Vec::from_iter(0..width))?,
                batch.column(width + DELETES).as_boolean(),
            );
            let Edit { written, deleted, editors } = edit.get_or_insert_with(|| Edit {
                written: rows(),
                deleted: rows(),
                editors: BTreeSet::new(),
            });
            let names = batch.column(width + EDITOR).as_string::<i32>().iter().zip(&holds);
            let names =
                BTreeSet::from_iter(names.filter_map(|(name, holds)| name.filter(|_| *holds)));
            editors.extend(names.into_iter().map(str::to_owned));
            for (rows, wanted) in [(written, false), (deleted, true)] {
                let picked = filter_record_batch(
                    &own,
                    &(0..count).map(|row| holds[row] && deletes.value(row) == wanted).collect(),
                )?;
                bytes += picked.get_array_memory_size();
                rows.batches.extend((picked.num_rows() > 0).then_some(picked));
            }
            match batch.num_rows() - count {
                0 => self.refill()?,
                left => self.rest = Some((batch.slice(count, left), moments.slice(count, left))),
            }
        }
        Ok(edit)
    }
}
