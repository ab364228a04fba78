//! The tables of a GeoPackage or SQLite file, as layers.

mod bounds;
pub(super) mod catalog;
pub(super) mod cells;
mod checks;
mod model;
mod scan;
pub(super) mod source;
mod survey;
mod table;

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use geostrata_model::rows::Batches;
use geostrata_model::{Error, Field, Position, Result, Rows, Type};
use rusqlite::Connection;
use rusqlite::types::ValueRef;

use self::catalog::Catalog;
use self::cells::{Cells, Encoding};
use self::scan::{Part, Scan};
use self::source::{Source, unreadable};
use crate::{Layer, LayerInfo, ReadOptions, TableModel};

const BATCH_ROWS: usize = 4096;
const BATCH_BYTES: usize = 4 << 20;

/// Opens every table, or the one layer that is named.
pub(crate) fn open(path: &Path, options: &ReadOptions) -> Result<Vec<Box<dyn Layer>>> {
    let source = Arc::new(Source::open(path)?);
    source.read(|connection| {
        let catalog = Catalog::read(connection)?;
        let (entries, mut notices) = catalog.layers(options.layer.as_deref())?;
        let layer = |entry| {
            let described = table::describe(&source, &catalog, entry, options.loss);
            let mut table = described.map_err(|error| error.in_table(&entry.name))?;
            table.info.notices.append(&mut notices);
            Ok(table)
        };
        let mut tables = entries.into_iter().map(layer).collect::<Result<Vec<Table>>>()?;
        TableModel::keep_only_chosen(tables.iter_mut().map(|it| &mut it.info.model).collect());
        for LayerInfo { model, record, .. } in tables.iter_mut().map(|it| &mut it.info) {
            record.iter().flat_map(|it| &it.model).for_each(|it| model.complete_from(it));
        }
        if let Some(first) = tables.first_mut().filter(|_| options.layer.is_some()) {
            // These are about the whole file.
            first.info.model.views.clear();
            first.info.model.rules.clear();
        } else if let Some(first) = tables.first_mut() {
            let is_ours = first.info.record.as_ref().is_some_and(|it| it.model.is_some());
            if !is_ours {
                model::read_unused_domains(&catalog, &mut first.info.model)?;
            }
        }
        Ok(tables.into_iter().map(|table| Box::new(table) as Box<dyn Layer>).collect())
    })
}

struct Table {
    source: Arc<Source>,
    info: LayerInfo,
    /// One for each field.
    encodings: Vec<Encoding>,
    scan: Scan,
}

impl Layer for Table {
    fn info(&self) -> &LayerInfo {
        &self.info
    }

    fn rows(&self, columns: &[(usize, Type)]) -> Result<Box<dyn Rows + '_>> {
        let fields = self.info.requested(columns)?;
        let select = self.scan.select(fields.iter().map(|field| field.name.as_str()));
        let schema = Field::arrow_schema(&fields);
        Ok(Box::new(Selection { table: self, columns: columns.to_vec(), fields, schema, select }))
    }

    fn position(&self, row: u64) -> Position {
        Position::Row(row + 1)
    }
}

/// Some columns of a table.
struct Selection<'a> {
    table: &'a Table,
    columns: Vec<(usize, Type)>,
    fields: Vec<Field>,
    schema: SchemaRef,
    select: String,
}

/// A batch in the making.
struct Draft {
    cells: Vec<Cells>,
    ids: Vec<i64>,
    bytes: usize,
}

impl Selection<'_> {
    fn draft(&self) -> Draft {
        let Table { info, encodings, scan, .. } = self.table;
        let rows = scan.estimated_rows.min(BATCH_ROWS as u64) as usize;
        let cells = |&(index, ty): &(usize, Type)| {
            Cells::new(info.fields[index].ty, ty, encodings[index], rows)
        };
        Draft {
            cells: self.columns.iter().map(cells).collect(),
            ids: Vec::with_capacity(rows),
            bytes: 0,
        }
    }

    /// Reads one batch if the scan can resume after it, else the whole part. Returns what is left.
    fn fetch(
        &self,
        connection: &Connection,
        part: Part,
        batches: &mut VecDeque<RecordBatch>,
    ) -> Result<Option<Part>> {
        let (scan, mut draft) = (&self.table.scan, self.draft());
        let rest = scan.walk(connection, &self.select, part, |id, row| {
            for (column, cells) in draft.cells.iter_mut().enumerate() {
                let value = row.get_ref(column).map_err(unreadable)?;
                if let ValueRef::Text(bytes) | ValueRef::Blob(bytes) = value {
                    draft.bytes += bytes.len();
                }
                cells.push(value).map_err(|error| self.locate(connection, error, id, column))?;
            }
            draft.ids.push(id);
            if draft.ids.len() == BATCH_ROWS || draft.bytes >= BATCH_BYTES {
                if scan.can_resume() {
                    return Ok(ControlFlow::Break(()));
                }
                batches.push_back(
                    self.finish(connection, std::mem::replace(&mut draft, self.draft()))?,
                );
            }
            Ok(ControlFlow::Continue(()))
        })?;
        if !draft.ids.is_empty() {
            batches.push_back(self.finish(connection, draft)?);
        }
        Ok(rest)
    }

    fn finish(
        &self,
        connection: &Connection,
        Draft { cells, ids, .. }: Draft,
    ) -> Result<RecordBatch> {
        let array = |(column, cells): (usize, Cells)| {
            cells
                .finish()
                .map_err(|misfit| self.locate(connection, misfit.error, ids[misfit.index], column))
        };
        let arrays = cells.into_iter().enumerate().map(array).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(ids.len()));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)?)
    }

    #[cold]
    fn locate(&self, connection: &Connection, mut error: Error, id: i64, column: usize) -> Error {
        if let Some(row) = self.table.scan.row_number(connection, id) {
            error = error.at(Position::Row(row));
        }
        if self.table.info.row_number.is_some() {
            error = error.at_key(id.to_string());
        }
        error.in_column(&self.fields[column].name)
    }
}

impl Rows for Selection<'_> {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn parts(&self) -> usize {
        self.table.scan.parts.len()
    }

    fn read(&self, part: usize) -> Result<Batches<'_>> {
        let (mut rest, mut ready) = (self.table.scan.parts.get(part).copied(), VecDeque::new());
        Ok(Box::new(std::iter::from_fn(move || {
            if let Some(part) = rest.take() {
                match self.table.source.read(|connection| self.fetch(connection, part, &mut ready))
                {
                    Ok(left) => rest = left,
                    Err(error) => {
                        ready.clear();
                        return Some(Err(error.in_table(&self.table.info.name)));
                    }
                }
            }
            ready.pop_front().map(Ok)
        })))
    }

    fn estimated_rows(&self) -> u64 {
        self.table.scan.estimated_rows
    }
}
