//! Applying a file of rows marked INSERT, UPDATE or DELETE.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use geostrata_core::{Database, Expect, OPERATION_COLUMN, Operation, Workspace};
use geostrata_formats::{DateOrder, Framing, Layer, Loss, ReadOptions, Redefinition, Stamp};
use geostrata_model::rows::Batches;
use geostrata_model::{Crs, Error, Field, Result, Rows, Table, Type, hint};

use crate::import::describe;
use crate::input::{Input, InputRows};
use crate::mapping::{Key, Mapping};
use crate::progress::Metered;
use crate::reproject::{Reprojection, or_own};
use crate::{Guard, Imported, Progress, redefinition};

const OPERATIONS: [Operation; 3] = [Operation::Delete, Operation::Insert, Operation::Update];

/// How to apply a file of differences.
#[derive(Clone, Debug, Default)]
pub struct ApplyOptions {
    /// The version to write to, if not `default`.
    pub version: Option<String>,
    /// The table to change. Without one, each layer changes the table of its name.
    pub table: Option<String>,
    /// What the coordinates are in if the file does not say, and else what to reproject them into.
    pub crs: Option<Crs>,
    /// The two columns of a text file that make a point.
    pub xy: Option<(String, String)>,
    /// How dates like `03/04/2020` are meant.
    pub date_order: Option<DateOrder>,
    /// The encoding, and where the table stands in a text file or sheet.
    pub framing: Framing,
    /// The state's message, if not the file's name.
    pub message: Option<String>,
    /// Whether values that Geostrata cannot hold may be changed to fit.
    pub loss: Loss,
}

/// Applies rows marked in `fme_db_operation`, as one state. Applying them twice changes nothing more.
pub fn apply(
    db: &Database,
    path: &Path,
    options: &ApplyOptions,
    progress: &dyn Progress,
) -> Result<Imported> {
    let mut draft = db.edit(options.version.as_deref().unwrap_or("default"))?;
    let stamp = Stamp::of(path);
    let mut layers = geostrata_formats::open(
        path,
        &ReadOptions {
            layer: None,
            xy: options.xy.clone(),
            date_order: options.date_order,
            loss: options.loss,
            framing: options.framing.clone(),
        },
    )?;
    if let Some(table) = options.table.as_ref().filter(|_| layers.len() > 1) {
        layers.retain(|layer| layer.info().name.eq_ignore_ascii_case(table));
        if layers.is_empty() {
            return Err(Error::not_found(format!(
                "the file has several layers, and none is called {table}"
            ))
            .in_file(path));
        }
    }
    let (table, crs) = (options.table.as_deref(), options.crs.as_ref());
    let reprojection =
        Reprojection { db, head: draft.base(), base: None, table, crs, loss: options.loss };
    let layers: Vec<&dyn Layer> = layers.iter().map(AsRef::as_ref).collect();
    let moved = reprojection.apply(&layers).map_err(|error| error.in_file(path))?;
    let layers = or_own(&moved, layers);
    let (mut imported, mut inputs) = (Imported::default(), Vec::new());
    let mut dropped = Vec::new();
    for layer in &layers {
        let name = options.table.as_ref().unwrap_or(&layer.info().name);
        imported.notices.extend(layer.info().notices.iter().cloned());
        let record = layer.info().record.as_ref();
        if record.is_some_and(|record| record.redefinition == Some(Redefinition::Dropped)) {
            if draft.schema().find(name).is_none() {
                imported.notices.push(format!("{name}: there is no such table to drop"));
                continue;
            }
            dropped.push(name.clone());
        }
        let mut apply = || {
            if let Some(record) = record {
                redefinition::alter(&mut draft, record, name, &mut imported.notices)?;
            }
            let Some((table, input, marks)) =
                map(&mut draft, *layer, name, options, &mut imported.notices)?
            else {
                return Ok(None);
            };
            let written = write(&mut draft, &table, &input, &marks, progress);
            written
                .map_err(|error| input.locate(error, &table, path))
                .map(|()| Some((table, input)))
        };
        inputs.extend(apply().map_err(|error: Error| error.in_file(path).in_table(name))?);
    }
    redefinition::drop_emptied(&mut draft, dropped, &mut imported.notices)?;
    imported.tables = inputs.iter().map(|(table, _)| table.name.clone()).collect();
    stamp.require_unchanged()?;
    let committed =
        draft.commit(&options.message.clone().unwrap_or_else(|| describe("Apply", path)));
    imported.outcome = committed.map_err(|error| {
        inputs.iter().fold(error, |error, (table, input)| input.locate(error, table, path))
    })?;
    Ok(imported)
}

/// The column of marks, and which operations it has.
struct Marks {
    index: usize,
    present: Vec<Operation>,
}

fn operation(mark: Option<&str>) -> Option<Operation> {
    OPERATIONS.into_iter().find(|operation| {
        mark.is_some_and(|mark| mark.trim().eq_ignore_ascii_case(operation.name()))
    })
}

fn marks(layer: &dyn Layer) -> Result<Marks> {
    let index =
        layer.info().fields.iter().position(|field| field.is_named(OPERATION_COLUMN)).ok_or_else(
            || {
                Error::invalid("the file has no such column").in_column(OPERATION_COLUMN).with_hint(
                    hint!(
                        "mark each row INSERT, UPDATE or DELETE there, or use " {strata import}
                        " for a whole table"
                    ),
                )
            },
        )?;
    let mut present = Vec::new();
    Input { layer, columns: vec![(index, Field::new(OPERATION_COLUMN, Type::Text))] }.visit(
        |first, batch| {
            for (row, mark) in batch.column(0).as_string::<i32>().iter().enumerate() {
                let unknown = || {
                    let error = Error::invalid(format!(
                        "{:?} is not INSERT, UPDATE or DELETE",
                        mark.unwrap_or_default()
                    ));
                    error.at(layer.position(first + row as u64)).in_column(OPERATION_COLUMN)
                };
                present.extend(
                    Some(operation(mark).ok_or_else(unknown)?)
                        .filter(|operation| !present.contains(operation)),
                );
            }
            Ok(ControlFlow::Continue(()))
        },
    )?;
    Ok(Marks { index, present })
}

/// Gives nothing for a file that says only that there are no differences.
fn map<'a>(
    workspace: &mut Workspace,
    layer: &'a dyn Layer,
    name: &str,
    options: &ApplyOptions,
    notices: &mut Vec<String>,
) -> Result<Option<(Arc<Table>, Input<'a>, Marks)>> {
    let (info, marks, existing) =
        (layer.info(), marks(layer)?, workspace.schema().table(name).cloned());
    if marks.present.is_empty()
        && info
            .fields
            .iter()
            .all(|f| f.is_named(OPERATION_COLUMN) || Some(&f.name) == info.row_number.as_ref())
    {
        return Ok(None);
    }
    let is_old_value = |name: &&String| {
        let of_a_column =
            name.strip_prefix("before_").is_some_and(|rest| crate::mapping::has_field(info, rest));
        of_a_column && !existing.as_ref().is_ok_and(|table| table.column(name).is_ok())
    };
    let mut ignored: Vec<String> =
        info.fields.iter().map(|field| &field.name).filter(is_old_value).cloned().collect();
    ignored.push(OPERATION_COLUMN.to_owned());
    ignored.extend(existing.iter().flat_map(|table| table.ignored.clone()));
    let mut mapping = Mapping {
        layer,
        ignored: &ignored,
        crs: options.crs.as_ref(),
        guard: Guard::Stop,
        notices,
    };
    // Only our own files say enough to create the table, and only inserts can fill it.
    let recorded = info.record.as_ref().filter(|record| {
        record.table == name && marks.present.iter().all(|op| *op == Operation::Insert)
    });
    let (table, input) = match (existing, recorded.and(Key::declared(info))) {
        (Ok(table), _) => mapping.extend(workspace, table)?,
        (Err(_), Some(key)) => mapping.create(workspace, name, &key)?,
        (Err(missing), None) => return Err(missing),
    };
    Ok(Some((table, input, marks)))
}

fn write(
    workspace: &mut Workspace,
    table: &Table,
    input: &Input<'_>,
    marks: &Marks,
    progress: &dyn Progress,
) -> Result<()> {
    let keys = input.key(table);
    if let Some(keys) = keys.as_ref().filter(|_| marks.present.len() > 1) {
        // With one row a key, the order of the file does not matter.
        let has_key = |batch: &RecordBatch| {
            (0..batch.num_rows())
                .map(|row| batch.columns().iter().all(|a| a.is_valid(row)))
                .collect()
        };
        workspace.require_distinct(
            &table.name,
            &Picked::new(keys.rows()?, keys.columns.len(), has_key),
        )?;
    }
    for wanted in OPERATIONS.into_iter().filter(|operation| marks.present.contains(operation)) {
        let no_key = || {
            Error::invalid(format!("{} needs the key, and the file lacks it", wanted.name()))
                .in_column(&Key::of(table).columns.join(","))
        };
        let mut source = match wanted {
            Operation::Insert => input,
            Operation::Update => keys.as_ref().map(|_| input).ok_or_else(no_key)?,
            Operation::Delete => keys.as_ref().ok_or_else(no_key)?,
        }
        .clone();
        let width = source.columns.len();
        source.columns.push((marks.index, Field::new(OPERATION_COLUMN, Type::Text)));
        let marked = move |batch: &RecordBatch| {
            batch
                .column(width)
                .as_string::<i32>()
                .iter()
                .map(|mark| operation(mark) == Some(wanted))
                .collect()
        };
        let rows = Picked::new(source.rows()?, width, marked);
        let rows = Metered::start(&table.name, &rows, progress);
        match wanted {
            Operation::Delete => workspace.delete_rows(&table.name, &rows)?,
            Operation::Insert => workspace.write(&table.name, &rows, Expect::Absent)?,
            Operation::Update => workspace.write(&table.name, &rows, Expect::Present)?,
        }
    }
    Ok(())
}

/// The first columns of the rows that a test picks.
struct Picked<'a, F> {
    rows: InputRows<'a>,
    columns: Vec<usize>,
    picks: F,
}

impl<'a, F: Fn(&RecordBatch) -> Vec<bool> + Sync> Picked<'a, F> {
    fn new(rows: InputRows<'a>, columns: usize, picks: F) -> Self {
        Self { rows, columns: (0..columns).collect(), picks }
    }
}

impl<F: Fn(&RecordBatch) -> Vec<bool> + Sync> Rows for Picked<'_, F> {
    fn fields(&self) -> &[Field] {
        &self.rows.fields()[..self.columns.len()]
    }

    fn parts(&self) -> usize {
        self.rows.parts()
    }

    fn read(&self, part: usize) -> Result<Batches<'_>> {
        Ok(Box::new(self.rows.read(part)?.map(|batch| {
            let batch = batch?;
            Ok(filter_record_batch(
                &batch.project(&self.columns)?,
                &BooleanArray::from((self.picks)(&batch)),
            )?)
        })))
    }

    fn estimated_rows(&self) -> u64 {
        self.rows.estimated_rows()
    }
}
