//! Turning batches into SQLite records, which any core can do.

use std::collections::BTreeSet;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, RecordBatch, StringArray};
use arrow::datatypes::{Float64Type, Int64Type};
use geostrata_model::convert::{Formatter, Misfit, convert};
use geostrata_model::geometry::{Body, Kind, Shape, ShapeType};
use geostrata_model::{Error, Extent, Result, Type, hint};

use super::plan::Plan;
use super::row::Row;
use crate::Loss;
use crate::gpkg::blob::{self, Envelope};
use crate::gpkg::types::sql_name;

/// The longest record that SQLite reads, as it is usually built.
const MOST_ROW_BYTES: usize = 1_000_000_000;

/// What the primary geometry column turned out to hold.
#[derive(Default)]
pub(crate) struct Census {
    pub(crate) extent: Option<Extent>,
    pub(crate) types: BTreeSet<ShapeType>,
    /// The kinds that collections hold, at any depth.
    pub(crate) nested: BTreeSet<Kind>,
}

impl Census {
    pub(crate) fn merge(&mut self, mut other: Self) {
        self.cover(other.extent);
        self.types.append(&mut other.types);
        self.nested.append(&mut other.nested);
    }

    fn cover(&mut self, extent: Option<Extent>) {
        self.extent = self.extent.zip(extent).map(|(a, b)| a.union(&b)).or(self.extent).or(extent);
    }

    fn add_members(&mut self, shape: &Shape<'_>) {
        if let (Kind::GeometryCollection, Body::Members(members)) = (shape.ty().kind, shape.body())
        {
            for member in members {
                self.nested.insert(member.ty().kind);
                self.add_members(&member);
            }
        }
    }
}

/// The rows of one batch.
#[derive(Default)]
pub(crate) struct Chunk {
    pub(crate) records: Vec<u8>,
    /// Where each record ends.
    pub(crate) ends: Vec<usize>,
    /// The rowids, when the key gives them.
    pub(crate) rowids: Option<Vec<i64>>,
    /// The bounds of each geometry that has any, with the index of its row.
    pub(crate) boxes: Vec<(usize, [f32; 4])>,
    pub(crate) census: Census,
}

/// A column as the kind of value that SQLite stores.
enum Stored<'a> {
    Rowid,
    Integer(&'a [i64]),
    Boolean(&'a arrow::array::BooleanArray),
    Real(&'a [f64]),
    Text(&'a StringArray),
    Formatted(Formatter<'a>),
    Moment(Formatter<'a>),
    Blob(&'a BinaryArray),
    Geometry(&'a BinaryArray, i32),
}

pub(crate) fn encode(plan: &Plan<'_>, batch: &RecordBatch, loss: Loss) -> Result<Chunk> {
    let locate = |error: Error, row: usize, column: usize| {
        plan.output.name_row(error.in_column(&plan.fields[column].name), batch, row)
    };
    let widen = |(column, array): (usize, &ArrayRef)| {
        widened(array, plan.fields[column].ty)
            .map_err(|misfit| locate(misfit.error, misfit.index, column))
    };
    let arrays = batch.columns().iter().enumerate().map(widen).collect::<Result<Vec<_>>>()?;
    let columns: Vec<_> = arrays
        .iter()
        .enumerate()
        .map(|(column, (array, ty))| (stored(plan, column, array, *ty), array.nulls()))
        .collect();

    let mut chunk = Chunk { ends: Vec::with_capacity(batch.num_rows()), ..Chunk::default() };
    if let Some(key) = plan.rowid_column() {
        let keys = arrays[key].0.as_primitive::<Int64Type>();
        if keys.null_count() > 0 {
            return Err(Error::invalid("the key is null").in_column(&plan.fields[key].name));
        }
        chunk.rowids = Some(keys.values().to_vec());
    }
    let bytes: usize =
        arrays.iter().map(|(array, _)| array.to_data().get_slice_memory_size().unwrap_or(0)).sum();
    chunk.records.reserve(bytes + 48 * batch.num_rows());
    let (mut row, mut text) = (Row::default(), String::new());
    for index in 0..batch.num_rows() {
        if plan.added_rowid.is_some() {
            row.null();
        }
        for (column, (values, nulls)) in columns.iter().enumerate() {
            match values {
                _ if nulls.is_some_and(|nulls| nulls.is_null(index)) => row.null(),
                Stored::Rowid => row.null(),
                Stored::Integer(values) => row.integer(values[index]),
                Stored::Boolean(values) => row.integer(values.value(index).into()),
                Stored::Real(values) if !values[index].is_nan() => row.real(values[index]),
                Stored::Real(_) if loss == Loss::Accept => row.null(),
                Stored::Real(_) => {
                    let error = Error::refused("SQLite cannot hold NaN").with_hint(hint!(
                        "add " {accept_loss = true} " to write null instead, "
                        "or write a .parquet"
                    ));
                    return Err(locate(error, index, column));
                }
                Stored::Text(values) => row.text(values.value(index)),
                Stored::Formatted(formatter) | Stored::Moment(formatter) => {
                    text.clear();
                    formatter.write(index, &mut text);
                    if matches!(values, Stored::Moment(_)) {
                        pad_to_milliseconds(&mut text);
                    }
                    row.text(&text);
                }
                Stored::Blob(values) => row.blob(|out| out.extend_from_slice(values.value(index))),
                Stored::Geometry(values, srs_id) => {
                    let wkb = values.value(index);
                    let envelope =
                        chunk.measure(wkb, index).map_err(|error| locate(error, index, column))?;
                    row.blob(|out| {
                        blob::write_header(*srs_id, envelope, out);
                        out.extend_from_slice(wkb);
                    });
                }
            }
        }
        let start = chunk.records.len();
        row.finish(&mut chunk.records);
        if chunk.records.len() - start > MOST_ROW_BYTES {
            return Err(Error::refused("SQLite cannot hold a row of more than 1 GB")
                .with_hint("write a .parquet"));
        }
        chunk.ends.push(chunk.records.len());
    }
    Ok(chunk)
}

impl Chunk {
    fn measure(&mut self, wkb: &[u8], index: usize) -> Result<Envelope> {
        let shape = Shape::parse(wkb)?;
        self.census.types.insert(shape.ty());
        self.census.add_members(&shape);
        let Some(extent) = shape.extent() else { return Ok(Envelope::Empty) };
        self.census.cover(Some(extent));
        self.boxes.push((index, extent.outward_f32()));
        Ok(if shape.ty().kind == Kind::Point { Envelope::Omitted } else { Envelope::Given(extent) })
    }
}

/// Makes numbers 64 bits wide, and returns the type that the array then has.
fn widened(array: &ArrayRef, ty: Type) -> Result<(ArrayRef, Type), Misfit> {
    let wide = match sql_name(ty) {
        "SMALLINT" | "MEDIUMINT" | "INTEGER" => Type::Int64,
        "FLOAT" | "REAL" => Type::Float64,
        _ => ty,
    };
    Ok((convert(array, ty, wide)?, wide))
}

fn stored<'a>(plan: &Plan<'_>, column: usize, array: &'a ArrayRef, ty: Type) -> Stored<'a> {
    match (ty, &plan.spatial) {
        _ if plan.rowid_column() == Some(column) => Stored::Rowid,
        (_, Some(spatial)) if spatial.column == column => {
            Stored::Geometry(array.as_binary(), spatial.srs_id)
        }
        (Type::Int64, _) => Stored::Integer(array.as_primitive::<Int64Type>().values()),
        (Type::Float64, _) => Stored::Real(array.as_primitive::<Float64Type>().values()),
        (Type::Boolean, _) => Stored::Boolean(array.as_boolean()),
        (Type::Empty | Type::Text | Type::Json | Type::Uuid, _) => Stored::Text(array.as_string()),
        (Type::Binary | Type::Geometry, _) => Stored::Blob(array.as_binary()),
        (Type::Timestamp | Type::Instant, _) => Stored::Moment(Formatter::new(array, ty)),
        _ => Stored::Formatted(Formatter::new(array, ty)),
    }
}

/// GeoPackage asks for three digits after the seconds. More are kept.
fn pad_to_milliseconds(moment: &mut String) {
    let end = moment.trim_end_matches('Z').len();
    let written = moment.rfind('.').map_or(0, |point| end - point);
    moment.insert_str(end, ".000".get(written..).unwrap_or_default());
}
