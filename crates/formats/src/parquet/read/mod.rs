//! Reading a Parquet file as one layer.

mod claims;
mod column;
mod describe;
mod geo;
mod memory;
mod native;
mod nested;
mod ranged;
mod source;

use std::ops::Range;
use std::path::{Path, PathBuf};

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use geostrata_model::convert::{Misfit, convert};
use geostrata_model::rows::Batches;
use geostrata_model::{Error, Field, Position, Result, Rows, Type};
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::file::metadata::RowGroupMetaData;

use crate::{Layer, LayerInfo, Loss, ReadOptions};
use column::Column;
pub use memory::{ArrowLayer, arrow_array, arrow_field};
pub use ranged::RangedParquet;
pub use source::Ranges;
use source::{Part, Source};

/// The size of a part, beyond which a row group is split.
const PART_ROWS: usize = 1 << 17;
const PART_BYTES: usize = 64 << 20;

/// The size of a batch.
const BATCH_ROWS: usize = 4096;
const BATCH_BYTES: usize = 2 << 20;

pub(crate) fn open(path: &Path, options: &ReadOptions) -> Result<Vec<Box<dyn Layer>>> {
    Ok(vec![Box::new(ParquetLayer::new(path, Source::open(path)?, options.loss)?)])
}

struct ParquetLayer {
    path: PathBuf,
    source: Source,
    /// How columns are decoded, and how those that take two readings are decoded again.
    first: ArrowReaderMetadata,
    second: ArrowReaderMetadata,
    info: LayerInfo,
    /// One for each of the info's fields.
    columns: Vec<Column>,
    parts: Vec<Part>,
    loss: Loss,
}

impl ParquetLayer {
    fn new(path: &Path, source: Source, loss: Loss) -> Result<Self> {
        let footer = source.footer()?;
        let (info, columns) = describe::describe(path, &source, &footer, loss)?;
        let [first, second] = column::readings(&footer, &columns)?;
        let parts = split(footer.metadata().row_groups());
        Ok(Self { path: path.to_owned(), source, first, second, info, columns, parts, loss })
    }

    fn project(&self, columns: &[(usize, Type)]) -> Result<Projection<'_>> {
        let fields = self.info.requested(columns)?;
        for (&(index, _), field) in columns.iter().zip(&fields) {
            let readable = self.columns[index].check_readable(self.loss);
            readable.map_err(|error| error.in_column(&field.name).in_file(&self.path))?;
        }
        let columns: Vec<&Column> =
            columns.iter().map(|&(index, _)| &self.columns[index]).collect();
        let roots = |wanted: fn(&Column) -> bool| {
            let mut roots: Vec<usize> =
                columns.iter().filter(|column| wanted(column)).map(|column| column.root).collect();
            roots.sort_unstable();
            roots.dedup();
            roots
        };
        let (roots, twice) = (roots(|_| true), roots(Column::is_read_twice));
        let schema = Field::arrow_schema(&fields);
        Ok(Projection { layer: self, fields, schema, columns, roots, twice })
    }
}

impl Layer for ParquetLayer {
    fn info(&self) -> &LayerInfo {
        &self.info
    }

    fn rows(&self, columns: &[(usize, Type)]) -> Result<Box<dyn Rows + '_>> {
        Ok(Box::new(self.project(columns)?))
    }

    fn position(&self, row: u64) -> Position {
        Position::Row(row + 1)
    }
}

/// Cuts row groups into parts, and sizes their batches by the average row.
fn split(groups: &[RowGroupMetaData]) -> Vec<Part> {
    let (mut parts, mut first_row) = (Vec::new(), 0);
    for (index, group) in groups.iter().enumerate() {
        let rows = group.num_rows() as usize;
        let sizes = group.columns().iter().map(|chunk| {
            chunk
                .uncompressed_size()
                .max(chunk.unencoded_byte_array_data_bytes().unwrap_or(0))
                .max(0) as usize
        });
        let bytes = sizes.fold(1, usize::saturating_add);
        // Each part skips the rows before it: by page headers, but in lists by decoding them.
        let has_lists =
            group.columns().iter().any(|chunk| chunk.column_descr().max_rep_level() > 0);
        let count = rows.div_ceil(PART_ROWS).max(bytes.div_ceil(PART_BYTES)).min(if has_lists {
            8
        } else {
            256
        });
        let step = rows.div_ceil(count).max(1);
        let batch_rows = (BATCH_BYTES / bytes.div_ceil(rows.max(1))).clamp(1, BATCH_ROWS);
        for start in (0..rows).step_by(step) {
            let rows: Range<usize> = start..rows.min(start + step);
            parts.push(Part { group: index, first_row, rows: rows.clone(), batch_rows });
            first_row += rows.len() as u64;
        }
    }
    parts
}

/// Some of a layer's columns, in the types that were asked for.
struct Projection<'a> {
    layer: &'a ParquetLayer,
    fields: Vec<Field>,
    schema: SchemaRef,
    columns: Vec<&'a Column>,
    /// The file's columns that are needed, in file order, and those of them that are read twice.
    roots: Vec<usize>,
    twice: Vec<usize>,
}

impl Projection<'_> {
    fn decode(&self, source: &Source, part: &Part) -> Result<Batches<'_>> {
        let ParquetLayer { path, first, second, .. } = self.layer;
        let in_file = |error: Error| error.in_file(path);
        let batches = source.read(first, &self.roots, part).map_err(in_file)?;
        let again = (!self.twice.is_empty()).then(|| source.read(second, &self.twice, part));
        let (mut again, mut row) = (again.transpose().map_err(in_file)?, part.first_row);
        let delivered = batches.map(move |batch| {
            let (batch, again) = (batch?, again.as_mut().and_then(Iterator::next).transpose()?);
            let delivered = self.deliver(&batch, again.as_ref(), row);
            row += batch.num_rows() as u64;
            delivered
        });
        Ok(Box::new(delivered.map(move |batch| batch.map_err(in_file))))
    }

    fn deliver(
        &self,
        first: &RecordBatch,
        second: Option<&RecordBatch>,
        first_row: u64,
    ) -> Result<RecordBatch> {
        let arrays = self.columns.iter().zip(&self.fields).map(|(column, field)| {
            let array = first.column(self.roots.partition_point(|&root| root < column.root));
            let again = second.zip(self.twice.binary_search(&column.root).ok());
            column
                .decode(array, again.map(|(batch, index)| batch.column(index)), self.layer.loss)
                .and_then(|array| convert(&array, column.ty, field.ty))
                .map_err(|Misfit { index, error }| {
                    error.in_column(&field.name).at(self.layer.position(first_row + index as u64))
                })
        });
        let arrays = arrays.collect::<Result<Vec<ArrayRef>>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(first.num_rows()));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)?)
    }
}

impl Rows for Projection<'_> {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn parts(&self) -> usize {
        self.layer.parts.len()
    }

    fn read(&self, part: usize) -> Result<Batches<'_>> {
        self.decode(&self.layer.source, &self.layer.parts[part])
    }

    fn estimated_rows(&self) -> u64 {
        self.layer.parts.last().map_or(0, |last| last.first_row + last.rows.len() as u64)
    }

    fn count(&self, part: usize) -> Result<usize> {
        Ok(self.layer.parts[part].rows.len())
    }
}
