//! From each of Parquet's types to the [`Type`] that holds its values exactly.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, StringArray};
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{
    DataType, Field, Int64Type, IntervalDayTimeType, IntervalUnit, IntervalYearMonthType, Schema,
    TimeUnit, TimestampMicrosecondType, TimestampNanosecondType,
};
use arrow::error::ArrowError;
use geostrata_model::convert::{Misfit, convert};
use geostrata_model::geometry::{ShapeType, normalize};
use geostrata_model::{Error, Result, Type, hint};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::schema::types::Type as StoredType;

use super::source::damaged;
use super::{native, nested};
use crate::Loss;

const MICROSECONDS_A_DAY: i64 = 86_400_000_000;

/// One column of a file.
pub(super) struct Column {
    /// Its place among the file's top-level columns.
    pub root: usize,
    pub ty: Type,
    /// The type that the decoder is asked for.
    decoded: DataType,
    step: Step,
}

/// What turns decoded values into those of the column's type.
#[derive(Clone, Copy, PartialEq)]
enum Step {
    /// Arrow's cast, which loses nothing between these types.
    Cast,
    /// Bytes that the decoder has not checked are read as text, and then as the column's type.
    Parse,
    Uuid,
    /// A count of ticks is multiplied by the first number and divided by the second.
    Rescale(i64, i64),
    /// The decoder gives INT96 as microseconds, cut short, or as nanoseconds, wrapped around.
    Int96,
    /// The decoder gives an interval's days and time, or its months.
    Interval,
    /// Lists, structs and maps. They are inexact when they hold one of the two types above.
    Nested {
        exact: bool,
    },
    Wkb,
    Native(ShapeType),
}

impl Column {
    /// A column that is not geometry. One that is in memory has no `stored` type.
    pub fn plain(root: usize, field: &Field, stored: Option<&StoredType>) -> Self {
        use DataType as D;
        let mut decoded = simplest(field.data_type());
        let about = stored.map(StoredType::get_basic_info);
        let logical = about.and_then(|about| about.logical_type_ref());
        let converted = about.map_or(ConvertedType::NONE, |about| about.converted_type());
        let is_json =
            converted == ConvertedType::JSON || field.extension_type_name() == Some("arrow.json");
        let is_uuid = logical == Some(&LogicalType::Uuid)
            || field.extension_type_name() == Some("arrow.uuid");
        let moment =
            |zone: &Option<_>| if zone.is_some() { Type::Instant } else { Type::Timestamp };
        let (ty, step) = match &decoded {
            D::Null => (Type::Empty, Step::Cast),
            D::Boolean => (Type::Boolean, Step::Cast),
            D::Int8 | D::UInt8 | D::Int16 => (Type::Int16, Step::Cast),
            D::UInt16 | D::Int32 => (Type::Int32, Step::Cast),
            D::UInt32 | D::Int64 => (Type::Int64, Step::Cast),
            D::UInt64 => (Type::Decimal(20, 0), Step::Cast),
            D::Float16 | D::Float32 => (Type::Float32, Step::Cast),
            D::Float64 => (Type::Float64, Step::Cast),
            &(D::Decimal32(digits, scale)
            | D::Decimal64(digits, scale)
            | D::Decimal128(digits, scale)
            | D::Decimal256(digits, scale)) => {
                let fits = (1..=38).contains(&digits) && (0..=digits as i8).contains(&scale);
                (if fits { Type::Decimal(digits, scale as u8) } else { Type::Text }, Step::Cast)
            }
            D::Utf8 if is_json => (Type::Json, Step::Parse),
            D::Utf8 if converted == ConvertedType::UTF8 => (Type::Text, Step::Cast),
            D::Utf8 => (Type::Text, Step::Parse),
            D::Binary if converted == ConvertedType::ENUM => (Type::Text, Step::Parse),
            D::FixedSizeBinary(16) if is_uuid => (Type::Uuid, Step::Uuid),
            D::Binary | D::FixedSizeBinary(_) => (Type::Binary, Step::Cast),
            D::Date32 => (Type::Date, Step::Cast),
            D::Date64 => (Type::Date, Step::Rescale(1, MICROSECONDS_A_DAY / 1000)),
            D::Time32(unit) | D::Time64(unit) => (Type::Time, to_microseconds(*unit)),
            D::Timestamp(_, zone) if stored.is_some_and(is_int96) => (moment(zone), Step::Int96),
            D::Timestamp(TimeUnit::Microsecond, zone) => (moment(zone), Step::Cast),
            D::Timestamp(unit, zone) => (moment(zone), to_microseconds(*unit)),
            D::Duration(_) => (Type::Text, Step::Cast),
            D::Interval(_) if stored.is_none() => (Type::Text, Step::Cast),
            D::Interval(_) => (Type::Text, Step::Interval),
            _ => (Type::Json, Step::Nested { exact: !stored.is_some_and(needs_two_readings) }),
        };
        match step {
            Step::Int96 => decoded = DataType::Timestamp(TimeUnit::Microsecond, None),
            Step::Interval => decoded = DataType::Interval(IntervalUnit::DayTime),
            _ => {}
        }
        Self { root, ty, decoded, step }
    }

    /// A column of geometry in one of GeoParquet's encodings.
    pub fn geometry(
        root: usize,
        field: &Field,
        stored: Option<&StoredType>,
        encoding: &str,
    ) -> Result<Self> {
        let Self { decoded, .. } = Self::plain(root, field, stored);
        let step = match (encoding, &decoded) {
            (_, DataType::Null) => Some(Step::Cast),
            ("wkb", DataType::Binary) => Some(Step::Wkb),
            ("wkt", DataType::Utf8) => Some(Step::Parse),
            _ => native::shape_type(encoding, &decoded).map(Step::Native),
        };
        let step = step.ok_or_else(|| {
            Error::invalid(format!(
                "the geometry encoding {encoding:?} is not one that a column of this type can have"
            ))
            .with_hint("export the file again with geometry as WKB")
        })?;
        Ok(Self { root, ty: Type::Geometry, decoded, step })
    }

    pub fn is_read_twice(&self) -> bool {
        matches!(self.step, Step::Int96 | Step::Interval)
    }

    pub fn check_readable(&self, loss: Loss) -> Result<()> {
        if self.step == (Step::Nested { exact: false }) && loss == Loss::Refuse {
            return Err(Error::refused(
                "INTERVAL and INT96 values inside a list, struct or map cannot be read exactly",
            )
            .with_hint(hint!(
                "leave the column out with " {ignore} ", or add " {accept_loss = true}
            )));
        }
        Ok(())
    }

    /// Like [`decode`](Self::decode), for an array in whatever layout its maker chose.
    pub fn adopt(&self, array: &ArrayRef, loss: Loss) -> Result<ArrayRef, Misfit> {
        let options = CastOptions { safe: false, ..CastOptions::default() };
        let array = cast_with_options(array, &self.decoded, &options).map_err(unreadable)?;
        self.decode(&array, None, loss)
    }

    /// Turns one batch into the column's type. `again` is its second reading, if it has one.
    pub fn decode(
        &self,
        array: &ArrayRef,
        again: Option<&ArrayRef>,
        loss: Loss,
    ) -> Result<ArrayRef, Misfit> {
        let again = || again.expect("a column that is read twice has a second reading");
        match self.step {
            Step::Cast => self.cast(array),
            Step::Parse => {
                let bytes = cast(array, &DataType::Binary).map_err(unreadable)?;
                convert(&utf8(&bytes)?, Type::Text, self.ty)
            }
            Step::Uuid => {
                let texts = array.as_fixed_size_binary().iter().map(|bytes| bytes.map(uuid));
                Ok(Arc::new(texts.collect::<StringArray>()))
            }
            Step::Rescale(times, over) => self.rescale(array, times, over, loss),
            Step::Int96 => {
                let micro = array.as_primitive::<TimestampMicrosecondType>();
                let mut pairs = micro.iter().zip(again().as_primitive::<TimestampNanosecondType>());
                match pairs
                    .position(|(micro, nano)| micro.map(|micro| micro.wrapping_mul(1000)) != nano)
                {
                    Some(index) if loss == Loss::Refuse => Err(self.too_fine(index)),
                    _ => self.cast(&micro.reinterpret_cast::<Int64Type>()),
                }
            }
            Step::Interval => {
                let months = again().as_primitive::<IntervalYearMonthType>();
                let texts = array.as_primitive::<IntervalDayTimeType>().iter().zip(months).map(
                    |(rest, months)| {
                        let (rest, months) = rest.zip(months)?;
                        Some(format!(
                            "P{months}M{}DT{}S",
                            rest.days,
                            f64::from(rest.milliseconds as u32) / 1000.0
                        ))
                    },
                );
                Ok(Arc::new(texts.collect::<StringArray>()))
            }
            Step::Nested { .. } => {
                let texts: ArrayRef = Arc::new(nested::to_json(array).map_err(unreadable)?);
                convert(&texts, Type::Text, Type::Json)
            }
            Step::Wkb => normalize(array.as_binary()),
            Step::Native(ty) => normalize(&native::to_wkb(array, ty)?),
        }
    }

    fn cast(&self, array: &dyn Array) -> Result<ArrayRef, Misfit> {
        let options = CastOptions { safe: false, ..CastOptions::default() };
        cast_with_options(array, &self.ty.arrow(), &options).map_err(unreadable)
    }

    fn rescale(
        &self,
        array: &ArrayRef,
        times: i64,
        over: i64,
        loss: Loss,
    ) -> Result<ArrayRef, Misfit> {
        let ticks = cast(array, &DataType::Int64).map_err(unreadable)?;
        let range = match self.ty {
            Type::Date => i64::from(i32::MIN)..=i64::from(i32::MAX),
            Type::Time => 0..=MICROSECONDS_A_DAY,
            _ => i64::MIN..=i64::MAX,
        };
        let values = ticks.as_primitive::<Int64Type>().iter().enumerate().map(|(index, ticks)| {
            let Some(ticks) = ticks else { return Ok(None) };
            if ticks % over != 0 && loss == Loss::Refuse {
                return Err(self.too_fine(index));
            }
            let value =
                ticks.div_euclid(over).checked_mul(times).filter(|value| range.contains(value));
            value.map(Some).ok_or_else(|| {
                let error = Error::invalid(format!(
                    "the value is outside the range of the type {}",
                    self.ty
                ));
                Misfit {
                    index,
                    error: error
                        .with_hint(hint!("correct it, or leave the column out with " {ignore})),
                }
            })
        });
        self.cast(&values.collect::<Result<Int64Array, _>>()?)
    }

    fn too_fine(&self, index: usize) -> Misfit {
        let message = match self.ty {
            Type::Date => "the date has a time of day",
            _ => "the value has nanoseconds, and times are kept to the microsecond",
        };
        Misfit {
            index,
            error: Error::refused(message)
                .with_hint(hint!("add " {accept_loss = true} " to round it down")),
        }
    }
}

/// How to decode the file's columns, and how to decode those that are read twice the second time.
pub(super) fn readings(
    footer: &ArrowReaderMetadata,
    columns: &[Column],
) -> Result<[ArrowReaderMetadata; 2]> {
    let reading = |wanted: fn(&Column) -> DataType| {
        let mut fields: Vec<Field> =
            footer.schema().fields().iter().map(|field| Field::clone(field)).collect();
        for column in columns {
            fields[column.root].set_data_type(wanted(column));
        }
        let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
        ArrowReaderMetadata::try_new(footer.metadata().clone(), options).map_err(damaged)
    };
    let second = reading(|column| match column.step {
        Step::Int96 => DataType::Timestamp(TimeUnit::Nanosecond, None),
        Step::Interval => DataType::Interval(IntervalUnit::YearMonth),
        _ => column.decoded.clone(),
    });
    Ok([reading(|column| column.decoded.clone())?, second?])
}

/// The type without the layout in memory that the file's writer happened to use.
fn simplest(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Dictionary(_, values) => simplest(values),
        DataType::RunEndEncoded(_, values) => simplest(values.data_type()),
        DataType::LargeUtf8 | DataType::Utf8View => DataType::Utf8,
        DataType::LargeBinary | DataType::BinaryView => DataType::Binary,
        other => other.clone(),
    }
}

fn to_microseconds(unit: TimeUnit) -> Step {
    match unit {
        TimeUnit::Second => Step::Rescale(1_000_000, 1),
        TimeUnit::Millisecond => Step::Rescale(1000, 1),
        TimeUnit::Microsecond => Step::Rescale(1, 1),
        TimeUnit::Nanosecond => Step::Rescale(1, 1000),
    }
}

fn is_int96(stored: &StoredType) -> bool {
    stored.is_primitive() && stored.get_physical_type() == Physical::INT96
}

fn needs_two_readings(stored: &StoredType) -> bool {
    is_int96(stored)
        || stored.get_basic_info().converted_type() == ConvertedType::INTERVAL
        || (stored.is_group()
            && stored.get_fields().iter().any(|member| needs_two_readings(member)))
}

fn utf8(bytes: &ArrayRef) -> Result<ArrayRef, Misfit> {
    let bytes = bytes.as_binary::<i32>();
    let texts = StringArray::try_from_binary(bytes.clone()).map_err(|_| {
        let index = bytes
            .iter()
            .position(|value| value.is_some_and(|value| str::from_utf8(value).is_err()));
        let error = Error::invalid("the text is not UTF-8").with_hint("export the file again");
        Misfit { index: index.unwrap_or(0), error }
    })?;
    Ok(Arc::new(texts))
}

fn uuid(bytes: &[u8]) -> String {
    let number = bytes.iter().fold(0, |number, &byte| number << 8 | u128::from(byte));
    let hex = format!("{number:032x}");
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

fn unreadable(cause: ArrowError) -> Misfit {
    let error = Error::invalid("a value at or after this row cannot be read").because(cause);
    Misfit { index: 0, error: error.with_hint(hint!("leave the column out with " {ignore})) }
}
