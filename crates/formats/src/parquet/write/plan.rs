//! The columns of the file, and how each is encoded.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, NullArray, RecordBatch};
use arrow::datatypes::{DataType, Field as ArrowField, Schema, SchemaRef};
use geostrata_model::convert::Misfit;
use geostrata_model::{Error, ErrorKind, Field, Result, Type};
use parquet::arrow::ArrowSchemaConverter;
use parquet::basic::{Compression, Encoding, LogicalType, Repetition, Type as Physical};
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::{ColumnPath, Type as StoredType, TypePtr};

use super::geo::{self, GeometryColumn, Summary};
use crate::Loss;

/// How many values are looked at to choose an encoding.
const SAMPLE: usize = 1024;

pub(super) struct Plan<'a> {
    pub fields: &'a [Field],
    /// The geometry columns, the primary one first.
    pub geometries: Vec<GeometryColumn>,
    /// The name of the column after the fields, which holds the bounds of the primary geometry.
    pub covering: Option<String>,
    pub arrow: SchemaRef,
    pub stored: TypePtr,
    loss: Loss,
}

impl<'a> Plan<'a> {
    pub fn new(fields: &'a [Field], loss: Loss) -> Result<Self> {
        if fields.is_empty() {
            return Err(Error::invalid("a Parquet file needs at least one column"));
        }
        let geometries = fields.iter().enumerate().filter(|(_, field)| field.ty == Type::Geometry);
        let geometries = geometries
            .map(|(index, field)| {
                GeometryColumn::new(index, field, loss)
                    .map_err(|error| error.in_column(&field.name))
            })
            .collect::<Result<Vec<_>>>()?;
        let covering = geometries.first().and_then(|primary| {
            let others = (1..)
                .map(|count| format!("{}{}bbox", fields[primary.index].name, "_".repeat(count)));
            ["bbox".to_owned()]
                .into_iter()
                .chain(others)
                .find(|name| !fields.iter().any(|field| field.is_named(name)))
        });
        let columns = fields.iter().map(|field| {
            let ty = match field.ty {
                Type::Empty => DataType::Null,
                Type::Uuid => DataType::FixedSizeBinary(16),
                other => other.arrow(),
            };
            ArrowField::new(&field.name, ty, true)
        });
        let bounds = covering.iter().map(|name| ArrowField::new_struct(name, geo::corners(), true));
        let arrow = Arc::new(Schema::new(columns.chain(bounds).collect::<Vec<_>>()));
        let stored = stored_schema(fields, &arrow).map_err(failed)?;
        Ok(Self { fields, geometries, covering, arrow, stored, loss })
    }

    /// An empty summary for each geometry column.
    pub fn summaries(&self) -> Vec<Summary> {
        self.geometries.iter().map(|_| Summary::default()).collect()
    }

    /// The file's columns for one batch, whose geometry is added to the summaries.
    pub fn prepare(
        &self,
        batch: &RecordBatch,
        summaries: &mut [Summary],
    ) -> Result<Vec<ArrayRef>, Misfit> {
        let mut arrays = batch.columns().to_vec();
        for (array, field) in arrays.iter_mut().zip(self.fields) {
            match field.ty {
                Type::Empty => *array = Arc::new(NullArray::new(array.len())),
                Type::Uuid => *array = crate::arrow_array(field, array),
                _ => {}
            }
        }
        for (rank, (column, summary)) in self.geometries.iter().zip(summaries).enumerate() {
            let index = column.index;
            let (shapes, bounds) =
                geo::prepare(column, &arrays[index], summary, self.loss).map_err(|misfit| {
                    Misfit { error: misfit.error.in_column(&self.fields[index].name), ..misfit }
                })?;
            arrays[index] = shapes;
            arrays.extend((rank == 0).then_some(bounds));
        }
        Ok(arrays)
    }

    /// The settings for a row group that starts with these columns.
    pub fn properties(&self, first: &[ArrayRef]) -> Arc<WriterProperties> {
        let mut builder = WriterProperties::builder()
            .set_created_by(concat!("geostrata version ", env!("CARGO_PKG_VERSION")).to_owned())
            // As small as Snappy, and faster both ways.
            .set_compression(Compression::LZ4_RAW)
            .set_dictionary_enabled(false)
            .set_statistics_enabled(EnabledStatistics::Chunk);
        for (field, array) in self.fields.iter().zip(first) {
            let path = ColumnPath::new(vec![field.name.clone()]);
            let is_count = field.ty.is_integer()
                || matches!(field.ty, Type::Date | Type::Time | Type::Timestamp | Type::Instant);
            if matches!(field.ty, Type::Geometry | Type::Binary | Type::Json) {
                builder =
                    builder.set_column_statistics_enabled(path.clone(), EnabledStatistics::None);
            }
            if field.ty != Type::Geometry && repeats(array) {
                builder = builder.set_column_dictionary_enabled(path, true);
            } else if is_count {
                builder = builder.set_column_encoding(path, Encoding::DELTA_BINARY_PACKED);
            }
        }
        Arc::new(builder.build())
    }
}

/// Arrow's mapping of the types, with JSON and UUIDs marked as such.
fn stored_schema(fields: &[Field], arrow: &Schema) -> parquet::errors::Result<TypePtr> {
    let mut columns =
        ArrowSchemaConverter::new().convert(arrow)?.root_schema().get_fields().to_vec();
    for (column, field) in columns.iter_mut().zip(fields) {
        let of = |physical| StoredType::primitive_type_builder(&field.name, physical);
        let marked = match field.ty {
            Type::Json => of(Physical::BYTE_ARRAY).with_logical_type(Some(LogicalType::Json)),
            Type::Uuid => of(Physical::FIXED_LEN_BYTE_ARRAY)
                .with_length(16)
                .with_logical_type(Some(LogicalType::Uuid)),
            _ => continue,
        };
        *column = Arc::new(marked.with_repetition(Repetition::OPTIONAL).build()?);
    }
    Ok(Arc::new(StoredType::group_type_builder("schema").with_fields(columns).build()?))
}

/// Whether the first values repeat enough to pay for a dictionary.
fn repeats(array: &ArrayRef) -> bool {
    let data = array.to_data();
    let rows = (0..array.len()).filter(|&row| array.is_valid(row)).take(SAMPLE);
    let values: Vec<&[u8]> = match (array.data_type(), array.data_type().primitive_width()) {
        (DataType::Utf8, _) => {
            rows.map(|row| array.as_string::<i32>().value(row).as_bytes()).collect()
        }
        (DataType::Binary, _) => rows.map(|row| array.as_binary::<i32>().value(row)).collect(),
        (_, Some(width)) => {
            rows.map(|row| &data.buffers()[0][(data.offset() + row) * width..][..width]).collect()
        }
        _ => return false,
    };
    values.iter().collect::<HashSet<_>>().len() * 4 <= values.len() * 3
}

/// The file is left for the caller to name, which knows what it will be called.
pub(super) fn failed(cause: ParquetError) -> Error {
    let error = Error::new(ErrorKind::Io, "cannot write it");
    match cause {
        ParquetError::External(cause) => error.because(cause),
        cause => error.because(cause),
    }
}
