//! A table on its way to a file.

use arrow::array::RecordBatch;
use geostrata_model::{Error, Rows, Value};

use crate::Record;

/// One table to write.
pub struct Output<'a> {
    /// Its name, key and origin. The fields are those of `rows`.
    pub record: Record,
    /// Its rows, in key order when it has a key.
    pub rows: &'a dyn Rows,
}

impl Output<'_> {
    /// The record as a file keeps it, with the fields of the rows.
    pub(crate) fn full_record(&self) -> Record {
        Record { fields: self.rows.fields().to_vec(), ..self.record.clone() }
    }

    /// Adds the row's key to an error, when the key is among the columns.
    pub(crate) fn name_row(&self, error: Error, batch: &RecordBatch, row: usize) -> Error {
        let fields = self.rows.fields();
        let cell = |name: &String| {
            let index = fields.iter().position(|field| field.is_named(name))?;
            let text = Value::at(batch.column(index), fields[index].ty, row).to_string();
            let is_plain = !text.contains([',', '"', '\n', '\r']);
            Some(if is_plain { text } else { format!("\"{}\"", text.replace('"', "\"\"")) })
        };
        match self.record.key.iter().map(cell).collect::<Option<Vec<_>>>() {
            Some(cells) if !cells.is_empty() => error.at_key(cells.join(",")),
            _ => error,
        }
    }
}
