//! Columns of types that a File Geodatabase lacks, on their way in and out. Its integers have 32
//! bits, and it has one type for dates and moments.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{Date32Type, TimestampMicrosecondType};
use geostrata_model::convert::convert;
use geostrata_model::rows::Batches;
use geostrata_model::{Error, Field, Result, Rows, Type, Value};

use crate::{Layer, LayerInfo, Record};

const MICROSECONDS_IN_DAY: i64 = 86_400_000_000;

/// Rows with other types for some of their columns.
pub(in crate::ogr) struct Retyped<'a> {
    rows: Source<'a>,
    fields: Vec<Field>,
}

enum Source<'a> {
    Borrowed(&'a dyn Rows),
    Owned(Box<dyn Rows + 'a>),
}

impl<'a> Retyped<'a> {
    /// The rows as GDAL has to get them. `narrow` has the lower-case names of the 64-bit columns
    /// that become Integer fields. A local time passes for UTC, as only that makes a Date field.
    pub(in crate::ogr) fn for_copy(rows: &'a dyn Rows, narrow: &HashSet<String>) -> Self {
        let field = |field: &Field| match field.ty {
            Type::Int64 if narrow.contains(&field.name.to_lowercase()) => {
                Field::new(&field.name, Type::Int32)
            }
            Type::Timestamp => Field::new(&field.name, Type::Instant),
            _ => field.clone(),
        };
        Self { fields: rows.fields().iter().map(field).collect(), rows: Source::Borrowed(rows) }
    }

    /// A layer's rows, in which a Date field can be read as dates.
    pub(in crate::ogr) fn of_layer(
        layer: &'a dyn Layer,
        columns: &[(usize, Type)],
    ) -> Result<Self> {
        let fields = layer.info().requested(columns)?;
        let read_as = |&(index, ty): &(usize, Type)| match (layer.info().fields[index].ty, ty) {
            (Type::Timestamp, Type::Date) => (index, Type::Timestamp),
            _ => (index, ty),
        };
        let rows = layer.rows(&Vec::from_iter(columns.iter().map(read_as)))?;
        Ok(Self { rows: Source::Owned(rows), fields })
    }

    fn inner(&self) -> &dyn Rows {
        match &self.rows {
            Source::Borrowed(rows) => *rows,
            Source::Owned(rows) => rows.as_ref(),
        }
    }
}

fn retype(array: &ArrayRef, from: Type, to: Type) -> Result<ArrayRef> {
    let moments = || array.as_primitive::<TimestampMicrosecondType>();
    Ok(match (from, to) {
        (Type::Timestamp, Type::Instant) => Arc::new(moments().clone().with_data_type(to.arrow())),
        (Type::Timestamp, Type::Date) => {
            let has_time = |it: Option<i64>| it.is_some_and(|it| it % MICROSECONDS_IN_DAY != 0);
            if let Some(row) = moments().iter().position(has_time) {
                let value = Value::at(array, from, row);
                return Err(Error::invalid(format!("{value} is not a date, as it has a time"))
                    .with_hint("set its time to 00:00:00, or make the column a timestamp"));
            }
            Arc::new(moments().unary::<_, Date32Type>(|it| (it / MICROSECONDS_IN_DAY) as i32))
        }
        _ => convert(array, from, to)?,
    })
}

impl Rows for Retyped<'_> {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn parts(&self) -> usize {
        self.inner().parts()
    }

    fn read(&self, part: usize) -> Result<Batches<'_>> {
        Ok(Box::new(self.inner().read(part)?.map(|batch| {
            let batch = batch?;
            let columns = batch.columns().iter().zip(self.inner().fields()).zip(&self.fields);
            let arrays = columns.map(|((array, from), to)| match from.ty == to.ty {
                true => Ok(Arc::clone(array)),
                false => retype(array, from.ty, to.ty).map_err(|error| error.in_column(&to.name)),
            });
            Field::batch(&self.fields, arrays.collect::<Result<_>>()?, batch.num_rows())
        })))
    }

    fn estimated_rows(&self) -> u64 {
        self.inner().estimated_rows()
    }

    fn count(&self, part: usize) -> Result<usize> {
        self.inner().count(part)
    }
}

/// A table of a geodatabase.
pub(in crate::ogr) struct Table<L>(pub(in crate::ogr) L);

impl<L: Layer> Layer for Table<L> {
    fn info(&self) -> &LayerInfo {
        self.0.info()
    }

    fn rows(&self, columns: &[(usize, Type)]) -> Result<Box<dyn Rows + '_>> {
        Ok(Box::new(Retyped::of_layer(&self.0, columns)?))
    }

    fn position(&self, row: u64) -> geostrata_model::Position {
        self.0.position(row)
    }
}

/// Whether a column of the type `ours` goes out as a field that is read as `theirs`.
fn is_written_as(ours: Type, theirs: Type) -> bool {
    use Type::*;
    matches!(
        (ours, theirs),
        (Boolean, Int16 | Int32)
            | (Int16 | Int32, Int64)
            | (Int64, Int32 | Float64)
            | (Decimal(..), Float64 | Text)
            | (Date | Timestamp | Instant, Timestamp | Instant)
            | (Empty | Json | Time | Uuid, Text)
            | (Geometry, Binary)
    )
}

/// Gives the fields in `info` the types that the record of their export has, where every value of
/// the layer still fits.
pub(crate) fn restore(layer: &dyn Layer, record: &Record, info: &mut LayerInfo) {
    let fits = |index: usize, ty: Type| {
        let rows = layer.rows(&[(index, ty)])?;
        (0..rows.parts()).try_for_each(|part| rows.read(part)?.try_for_each(|it| it.map(drop)))
    };
    for (index, field) in info.fields.iter_mut().enumerate() {
        let Some(ours) = record.fields.iter().find(|it| it.is_named(&field.name)) else { continue };
        if ours.ty == field.ty {
            field.provisional |= ours.provisional;
        } else if is_written_as(ours.ty, field.ty) && fits(index, ours.ty).is_ok() {
            *field = Field { name: field.name.clone(), ..ours.clone() };
        } else {
            continue;
        }
        // The record has settled what the times mean.
        let doubt = format!("column {} has no time zones", field.name);
        info.notices.retain(|notice| !notice.starts_with(&doubt));
    }
}
