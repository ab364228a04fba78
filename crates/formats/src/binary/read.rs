//! A layer of numbered records.

use std::ops::Range;
use std::path::PathBuf;

use arrow::array::RecordBatch;
use geostrata_model::convert::{Builder, convert};
use geostrata_model::rows::Batches;
use geostrata_model::{Error, Field, Position, Result, Rows, Type};
use rayon::prelude::*;

use crate::text::Fault;
use crate::{Layer, LayerInfo};

const BATCH_ROWS: usize = 4096;
const BATCH_BYTES: usize = 4 << 20;
const PART_BATCHES: usize = 8;

/// The rows of a file, by their index.
pub(crate) trait Records: Send + Sync {
    /// Adds the cells of some rows to builders, each of which has the index of a field.
    fn fill(
        &self,
        rows: Range<usize>,
        fields: &[Field],
        columns: &mut [(usize, Builder)],
    ) -> Result<(), Fault>;

    /// The number that the file's users know a row by.
    fn number(&self, row: usize) -> u64 {
        row as u64 + 1
    }
}

/// Cuts rows of these sizes into batches.
pub(crate) fn batches(sizes: impl Iterator<Item = usize>) -> Vec<Range<usize>> {
    let (mut batches, mut bytes) = (Vec::<Range<usize>>::new(), 0);
    for (row, size) in sizes.enumerate() {
        match batches.last_mut() {
            Some(last) if last.len() < BATCH_ROWS && bytes < BATCH_BYTES => {
                (last.end, bytes) = (row + 1, bytes + size);
            }
            _ => {
                batches.push(row..row + 1);
                bytes = size;
            }
        }
    }
    batches
}

pub(crate) struct Table {
    pub(crate) path: PathBuf,
    pub(crate) info: LayerInfo,
    pub(crate) records: Box<dyn Records>,
    pub(crate) batches: Vec<Range<usize>>,
}

impl Table {
    /// Gives a column the first of these types that all its values fit, if there is one.
    pub(crate) fn prefer(&mut self, index: usize, types: &[Type]) {
        let fits = |&ty: &Type| {
            self.batches.par_iter().all(|rows| {
                let mut column = [(index, Builder::new(ty, rows.len()))];
                self.records.fill(rows.clone(), &self.info.fields, &mut column).is_ok()
            })
        };
        if let Some(ty) = types.iter().copied().find(fits) {
            self.info.fields[index].ty = ty;
        }
    }

    fn locate(&self, (row, error): Fault) -> Error {
        error.at(self.position(row as u64)).in_file(&self.path)
    }
}

impl Layer for Table {
    fn info(&self) -> &LayerInfo {
        &self.info
    }

    fn rows(&self, columns: &[(usize, Type)]) -> Result<Box<dyn Rows + '_>> {
        let fields = self.info.requested(columns)?;
        Ok(Box::new(Selection { table: self, columns: columns.to_vec(), fields }))
    }

    fn position(&self, row: u64) -> Position {
        Position::Feature(self.records.number(row as usize))
    }
}

struct Selection<'a> {
    table: &'a Table,
    columns: Vec<(usize, Type)>,
    fields: Vec<Field>,
}

impl Selection<'_> {
    fn part(&self, part: usize) -> &[Range<usize>] {
        self.table.batches.chunks(PART_BATCHES).nth(part).unwrap_or_default()
    }

    fn batch(&self, rows: &Range<usize>) -> Result<RecordBatch> {
        let Table { info, records, .. } = self.table;
        // Text is made from the typed value, so that a number's padding does not show in it.
        let builder = |&(index, ty): &(usize, Type)| {
            let first = if ty == Type::Text { info.fields[index].ty } else { ty };
            (index, Builder::new(first, rows.len()))
        };
        let mut columns: Vec<_> = self.columns.iter().map(builder).collect();
        records
            .fill(rows.clone(), &info.fields, &mut columns)
            .map_err(|fault| self.table.locate(fault))?;
        let finish = |((_, builder), field): (&mut (usize, Builder), &Field)| {
            convert(&builder.finish(), builder.ty(), field.ty).map_err(|misfit| {
                self.table.locate((rows.start + misfit.index, misfit.error.in_column(&field.name)))
            })
        };
        let arrays = columns.iter_mut().zip(&self.fields).map(finish).collect::<Result<_>>()?;
        Field::batch(&self.fields, arrays, rows.len())
    }
}

impl Rows for Selection<'_> {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn parts(&self) -> usize {
        self.table.batches.len().div_ceil(PART_BATCHES)
    }

    fn read(&self, part: usize) -> Result<Batches<'_>> {
        Ok(Box::new(self.part(part).iter().map(|rows| self.batch(rows))))
    }

    fn estimated_rows(&self) -> u64 {
        self.table.batches.last().map_or(0, |last| last.end as u64)
    }

    fn count(&self, part: usize) -> Result<usize> {
        Ok(self.part(part).iter().map(Range::len).sum())
    }
}
