//! Arrow batches to and from other libraries. Their types are read as those of a Parquet file are.

use std::collections::HashMap;

use arrow::array::{
    Array, ArrayRef, AsArray, FixedSizeBinaryArray, RecordBatch, RecordBatchOptions,
};
use arrow::datatypes::{Field as ArrowField, Schema, SchemaRef};
use geostrata_model::convert::{Misfit, convert};
use geostrata_model::rows::Batches;
use geostrata_model::{Crs, Error, Field, GeometryInfo, Position, Result, Rows, Type};
use serde_json::{Map, Value as Json};

use super::column::Column;
use super::geo::Geo;
use super::{BATCH_ROWS, describe};
use crate::{Layer, LayerInfo, Loss};

/// Batches in memory, of any Arrow types, as a layer. Geometry is in any of GeoArrow's encodings.
///
/// A column that is already laid out as its [`Type`] wants is not copied.
pub struct ArrowLayer {
    info: LayerInfo,
    columns: Vec<Column>,
    /// Each with the index of its first row.
    parts: Vec<(u64, RecordBatch)>,
    loss: Loss,
}

impl ArrowLayer {
    /// A layer with this name, from batches that all have `schema`.
    pub fn new(name: &str, schema: &Schema, batches: &[RecordBatch], loss: Loss) -> Result<Self> {
        let mut info = LayerInfo { name: name.to_owned(), ..LayerInfo::default() };
        let mut columns = Vec::new();
        for (root, arrow) in schema.fields().iter().enumerate() {
            describe::require_new(arrow.name(), info.fields.iter())?;
            let (field, column, _) =
                describe::column(&Geo::default(), root, (arrow, None), loss, &mut info.notices)?;
            info.fields.push(field);
            columns.push(column);
        }
        if columns.is_empty() {
            return Err(Error::invalid("the data has no columns"));
        }
        let (mut parts, mut first) = (Vec::new(), 0);
        for batch in batches {
            if batch.schema_ref().fields() != schema.fields() {
                return Err(Error::invalid("the batches do not all have the same columns"));
            }
            for start in (0..batch.num_rows()).step_by(BATCH_ROWS) {
                let rows = BATCH_ROWS.min(batch.num_rows() - start);
                parts.push((first, batch.slice(start, rows)));
                first += rows as u64;
            }
        }
        Ok(Self { info, columns, parts, loss })
    }
}

impl Layer for ArrowLayer {
    fn info(&self) -> &LayerInfo {
        &self.info
    }

    fn rows(&self, columns: &[(usize, Type)]) -> Result<Box<dyn Rows + '_>> {
        let fields = self.info.requested(columns)?;
        let columns = columns.iter().map(|&(index, _)| &self.columns[index]).collect();
        Ok(Box::new(Chosen { layer: self, schema: Field::arrow_schema(&fields), fields, columns }))
    }

    fn position(&self, row: u64) -> Position {
        Position::Row(row + 1)
    }
}

/// Some of the columns, in the types that were asked for.
struct Chosen<'a> {
    layer: &'a ArrowLayer,
    fields: Vec<Field>,
    schema: SchemaRef,
    columns: Vec<&'a Column>,
}

impl Rows for Chosen<'_> {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn parts(&self) -> usize {
        self.layer.parts.len()
    }

    fn read(&self, part: usize) -> Result<Batches<'_>> {
        let (first, batch) = &self.layer.parts[part];
        let arrays = self.columns.iter().zip(&self.fields).map(|(column, field)| {
            column
                .adopt(batch.column(column.root), self.layer.loss)
                .and_then(|array| convert(&array, column.ty, field.ty))
                .map_err(|Misfit { index, error }| {
                    error.in_column(&field.name).at(self.layer.position(first + index as u64))
                })
        });
        let (arrays, schema) = (arrays.collect::<Result<_>>()?, self.schema.clone());
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        let batch = RecordBatch::try_new_with_options(schema, arrays, &options)?;
        Ok(Box::new(std::iter::once(Ok(batch))))
    }

    fn estimated_rows(&self) -> u64 {
        self.layer.parts.last().map_or(0, |(first, batch)| first + batch.num_rows() as u64)
    }

    fn count(&self, part: usize) -> Result<usize> {
        Ok(self.layer.parts[part].1.num_rows())
    }
}

/// A field as other libraries know it: geometry is GeoArrow's WKB, with its coordinate system.
pub fn arrow_field(field: &Field) -> ArrowField {
    let ty = if field.ty == Type::Uuid {
        arrow::datatypes::DataType::FixedSizeBinary(16)
    } else {
        field.ty.arrow()
    };
    let plain = ArrowField::new(&field.name, ty, true);
    let (name, about) = match &field.geometry {
        Some(geometry) => ("geoarrow.wkb", geoarrow_metadata(geometry).to_string()),
        None if field.ty == Type::Json => ("arrow.json", String::new()),
        None if field.ty == Type::Uuid => ("arrow.uuid", String::new()),
        None => return plain,
    };
    plain.with_metadata(HashMap::from([
        ("ARROW:extension:name".to_owned(), name.to_owned()),
        ("ARROW:extension:metadata".to_owned(), about),
    ]))
}

/// The values of a field in the type of its [`arrow_field`], in which a UUID is 16 bytes.
pub fn arrow_array(field: &Field, array: &ArrayRef) -> ArrayRef {
    let Some(texts) = array.as_string_opt::<i32>().filter(|_| field.ty == Type::Uuid) else {
        return array.clone();
    };
    let bytes = texts.iter().flat_map(|text| {
        let digits = text.unwrap_or_default().chars().filter_map(|digit| digit.to_digit(16));
        digits.fold(0, |sum: u128, digit| sum << 4 | u128::from(digit)).to_be_bytes()
    });
    std::sync::Arc::new(FixedSizeBinaryArray::new(16, bytes.collect(), array.logical_nulls()))
}

fn geoarrow_metadata(geometry: &GeometryInfo) -> Json {
    let mut about = Map::new();
    if let Some(crs) = &geometry.crs {
        let as_text = |crs: &Crs| crs.wkt().unwrap_or_else(|| crs.to_string()).into();
        about.insert("crs".to_owned(), crs.projjson().unwrap_or_else(|| as_text(crs)));
        if about["crs"].is_object() {
            about.insert("crs_type".to_owned(), "projjson".into());
        }
    }
    about.extend(geometry.edges.as_deref().map(|edges| ("edges".to_owned(), edges.into())));
    about.into()
}
