//! The rows of a sheet as those of one of its section's tables.

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use arrow::compute::take;
use geostrata_model::rows::MemoryRows;
use geostrata_model::{Field, Result, Type};

use super::check::givers;
use super::sheet::{Sheet, Tuples};
use crate::format::Target;

const BATCH_ROWS: usize = 4096;

/// What a sheet gives one table.
pub(super) struct TableRows {
    /// For each row, the sheet's first row that has its key.
    pub heads: Vec<usize>,
    pub columns: Vec<(Field, ArrayRef)>,
    /// The sets of columns that come from one cell, and so are written together or not at all.
    pub compounds: Vec<Vec<String>>,
}

pub(super) fn in_memory(columns: Vec<(Field, ArrayRef)>) -> Result<MemoryRows> {
    let (fields, arrays): (Vec<_>, _) = columns.into_iter().unzip();
    let all = RecordBatch::try_new(Field::arrow_schema(&fields), arrays)?;
    let starts = (0..all.num_rows()).step_by(BATCH_ROWS);
    let batches = starts.map(|start| all.slice(start, BATCH_ROWS.min(all.num_rows() - start)));
    Ok(MemoryRows { batches: batches.collect(), fields })
}

impl TableRows {
    /// Makes one row of those that share the table's key. `facility` is its column and its code.
    pub fn new(sheet: &Sheet<'_>, target: &Target, facility: Option<(&str, &str)>) -> Result<Self> {
        let section = sheet.section;
        let firsts = Tuples::new(sheet.values(&section.indices(&target.key)))?.firsts();
        let heads = Vec::from_iter((0..sheet.len()).filter(|&row| firsts[row] == row));
        let mut columns = Vec::from_iter(
            facility.map(|(name, code)| (Field::new(name, Type::Text), sheet.constant(code))),
        );
        let mut compounds = Vec::new();
        for index in section.indices(&target.columns) {
            let (column, Some(cells)) = (&section.columns[index], &sheet.columns[index]) else {
                continue;
            };
            let fields = column.fields()?;
            if column.is_compound() {
                compounds.push(fields.iter().map(|field| field.name.clone()).collect());
            }
            columns.extend(fields.into_iter().zip(cells.stored(column)?));
        }
        if heads.len() < sheet.len() {
            for (_, array) in &mut columns {
                let givers = givers(&firsts, array);
                let rows = heads.iter().map(|&row| givers[row] as u64);
                *array = take(array, &UInt64Array::from_iter_values(rows), None)?;
            }
        }
        Ok(Self { heads, columns, compounds })
    }

    /// The field and the cells of the column with this name.
    pub fn column(&self, name: &str) -> Option<&(Field, ArrayRef)> {
        self.columns.iter().find(|(field, _)| field.is_named(name))
    }
}
