//! The rows that a query gives.

use std::time::Duration;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::memory::MemoryStream;
use futures_util::StreamExt;
use geostrata_model::rows::MemoryRows;
use geostrata_model::{Field, Result, Type, Value};

use super::{columns, engine};
use crate::error::{caught, ours, out_of_memory};
use crate::tables::listing;
use crate::watch::{Cancel, Watch};

/// How often a thread that waits for rows looks at the watch.
const GLANCE: Duration = Duration::from_millis(20);

/// The rows of a query, worked out as they are read. Dropping it stops the query.
///
/// No batch is empty, and each has the schema that [`Field::arrow_schema`] gives for its fields.
pub struct Answer {
    fields: Vec<Field>,
    schema: SchemaRef,
    /// None after the last batch, or an error.
    stream: Option<SendableRecordBatchStream>,
    watch: Watch,
    pub(super) memory: usize,
}

impl Answer {
    pub(super) fn new(fields: Vec<Field>, stream: SendableRecordBatchStream, watch: Watch) -> Self {
        Self {
            schema: Field::arrow_schema(&fields),
            fields,
            stream: Some(stream),
            watch,
            memory: usize::MAX,
        }
    }

    /// A row for each field.
    pub(super) fn describing(fields: &[Field]) -> Result<Self> {
        let columns = [("name", Type::Text), ("type", Type::Text), ("crs", Type::Text)];
        let row = |field: &Field| {
            let crs = field.crs().map_or(Value::Null, |crs| crs.to_string().into());
            vec![field.name.as_str().into(), field.ty.to_string().into(), crs]
        };
        let MemoryRows { fields, batches } = listing(&columns, fields.iter().map(row).collect())?;
        let stream = MemoryStream::try_new(batches, Field::arrow_schema(&fields), None);
        Ok(Self::new(
            fields,
            Box::pin(stream.map_err(ours)?),
            Watch::start(&Cancel::default(), None),
        ))
    }

    /// The columns. Their names differ, and a geometry has its coordinate system if that is known.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// Reads the rest into memory.
    pub fn into_rows(self) -> Result<MemoryRows> {
        Ok(MemoryRows { fields: self.fields.clone(), batches: self.collect::<Result<_>>()? })
    }

    /// Reads the rest into memory, as a value for each column of each row.
    pub fn values(self) -> Result<Vec<Vec<Value>>> {
        self.first(usize::MAX).map(|(rows, _)| rows)
    }

    /// Like [`values`](Self::values) for up to `limit` rows, and whether there are more. The rows
    /// count towards the memory limit.
    pub fn first(self, limit: usize) -> Result<(Vec<Vec<Value>>, bool)> {
        let (fields, mut left, mut rows) = (self.fields.clone(), self.memory, Vec::new());
        let weight = |value: &Value| match value {
            Value::Text(text) => size_of::<Value>() + text.len(),
            Value::Binary(bytes) | Value::Geometry(bytes) => size_of::<Value>() + bytes.len(),
            _ => size_of::<Value>(),
        };
        for batch in self {
            let batch = batch?;
            for row in 0..batch.num_rows() {
                if rows.len() == limit {
                    return Ok((rows, true));
                }
                let row = Value::row(&batch, &fields, row);
                left = left.checked_sub(row.iter().map(weight).sum()).ok_or_else(out_of_memory)?;
                rows.push(row);
            }
        }
        Ok((rows, false))
    }

    fn pull(&mut self) -> Result<Option<RecordBatch>> {
        let Some(stream) = &mut self.stream else { return Ok(None) };
        let batch = loop {
            self.watch.check()?;
            let next = async { tokio::time::timeout(GLANCE, stream.next()).await };
            match engine::runtime()?.block_on(next) {
                Ok(None) => return Ok(None),
                Ok(Some(Err(error))) => return Err(ours(error)),
                Ok(Some(Ok(batch))) if batch.num_rows() > 0 => break batch,
                Ok(Some(Ok(_))) | Err(_) => {}
            }
        };
        let stored = batch.columns().iter().zip(&self.fields).map(|(array, field)| {
            columns::stored(array, field.ty).map_err(|error| error.in_column(&field.name))
        });
        let (arrays, schema) = (stored.collect::<Result<_>>()?, self.schema.clone());
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(Some(RecordBatch::try_new_with_options(schema, arrays, &options)?))
    }

    fn stop(&mut self) {
        self.watch.abandoned.cancel();
        self.stream = None;
    }
}

impl Iterator for Answer {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = caught(|| self.pull()).transpose();
        if !matches!(next, Some(Ok(_))) {
            self.stop();
        }
        next
    }
}

impl Drop for Answer {
    fn drop(&mut self) {
        self.stop();
    }
}

impl std::fmt::Debug for Answer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Answer").field("fields", &self.fields).finish_non_exhaustive()
    }
}
