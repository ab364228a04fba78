//! Reading rows from PostgreSQL's binary COPY format.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float32Array, Float64Array,
    Int16Array, Int32Array, Int64Array, StringArray, Time64MicrosecondArray,
    TimestampMicrosecondArray,
};
use geostrata_model::convert::Misfit;
use geostrata_model::{Error, Result, Type, geometry};

use super::encode::{DAYS, MICROSECONDS};
use super::{EPOCH_DAYS, EPOCH_MICROSECONDS};

const DAY_MICROSECONDS: i64 = 86_400_000_000;

/// The cells of one column.
pub(super) type Cells<'a> = Vec<Option<&'a [u8]>>;

/// Cuts whole rows into the cells of each of their `width` columns.
pub(super) fn columns(mut rows: &[u8], width: usize) -> Result<Vec<Cells<'_>>> {
    let mut columns = vec![Vec::new(); width];
    let mut split = || {
        while !rows.is_empty() {
            rows = rows.strip_prefix(&(width as i16).to_be_bytes())?;
            for column in &mut columns {
                let (length, rest) = rows.split_first_chunk()?;
                let length = usize::try_from(i32::from_be_bytes(*length)).ok();
                let (cell, rest) = rest.split_at_checked(length.unwrap_or(0))?;
                column.push(length.map(|_| cell));
                rows = rest;
            }
        }
        Some(())
    };
    split().ok_or_else(|| Error::invalid("PostgreSQL sent a malformed row"))?;
    Ok(columns)
}

/// The unscaled value of a numeric; none for NaN, infinities, and digits beyond the scale.
fn numeric(cell: &[u8], scale: u8) -> Option<i128> {
    let mut words = cell.as_chunks().0.iter().map(|word| i32::from(i16::from_be_bytes(*word)));
    let (weight, sign, _shown_scale) = (words.nth(1)?, words.next()?, words.next()?);
    let mut value = 0i128;
    for (digit, place) in words.zip(0..).filter(|(digit, _)| *digit != 0) {
        let exponent = (weight - place) * 4 + i32::from(scale);
        let (digit, power) = (i128::from(digit), 10i128.checked_pow(exponent.unsigned_abs())?);
        let part = match exponent < 0 {
            true => (digit % power == 0).then_some(digit / power),
            false => digit.checked_mul(power),
        };
        value = value.checked_add(part?)?;
    }
    match sign {
        0 => Some(value),
        0x4000 => Some(-value),
        _ => None,
    }
}

fn each<'a, T, A: FromIterator<Option<T>>>(
    cells: &Cells<'a>,
    ty: Type,
    value: impl Fn(&'a [u8]) -> Option<T>,
) -> Result<A, Misfit> {
    let misfit = |index| {
        let error = Error::invalid(format!("the type {ty} has no such value"))
            .with_hint("infinite dates, the time 24:00 and a numeric NaN cannot be read");
        Misfit { index, error }
    };
    let read = |(index, cell): (usize, &Option<&'a [u8]>)| {
        cell.map(|cell| value(cell).ok_or_else(|| misfit(index))).transpose()
    };
    cells.iter().enumerate().map(read).collect()
}

/// The values of a column of the SQL type that [`sql_type`](super::encode::sql_type) gives.
pub(super) fn array(cells: &Cells<'_>, ty: Type) -> Result<ArrayRef, Misfit> {
    macro_rules! numbers {
        ($array:ty, $number:ty, $convert:expr) => {{
            let value = |cell: &[u8]| $convert(<$number>::from_be_bytes(cell.try_into().ok()?));
            each::<_, $array>(cells, ty, value)?.with_data_type(ty.arrow())
        }};
    }
    let date = |days| DAYS.contains(&days).then(|| days + EPOCH_DAYS);
    let time = |time| (0..DAY_MICROSECONDS).contains(&time).then_some(time);
    let moment =
        |time| EPOCH_MICROSECONDS.checked_add(time).filter(|_| MICROSECONDS.contains(&time));
    let bytes = || cells.iter().collect::<BinaryArray>();
    Ok(match ty {
        Type::Int16 => Arc::new(numbers!(Int16Array, i16, Some)),
        Type::Int32 => Arc::new(numbers!(Int32Array, i32, Some)),
        Type::Int64 => Arc::new(numbers!(Int64Array, i64, Some)),
        Type::Float32 => Arc::new(numbers!(Float32Array, f32, Some)),
        Type::Float64 => Arc::new(numbers!(Float64Array, f64, Some)),
        Type::Date => Arc::new(numbers!(Date32Array, i32, date)),
        Type::Time => Arc::new(numbers!(Time64MicrosecondArray, i64, time)),
        Type::Timestamp | Type::Instant => {
            Arc::new(numbers!(TimestampMicrosecondArray, i64, moment))
        }
        Type::Boolean => Arc::new(each::<_, BooleanArray>(cells, ty, |cell| Some(cell != [0]))?),
        Type::Decimal(_, scale) => {
            let values: Decimal128Array = each(cells, ty, |cell| numeric(cell, scale))?;
            Arc::new(values.with_data_type(ty.arrow()))
        }
        Type::Empty | Type::Text | Type::Json => {
            Arc::new(each::<_, StringArray>(cells, ty, |cell| str::from_utf8(cell).ok())?)
        }
        Type::Uuid => {
            let text = |cell: &[u8]| Some(uuid::Uuid::from_slice(cell).ok()?.to_string());
            Arc::new(each::<_, StringArray>(cells, ty, text)?)
        }
        Type::Binary => Arc::new(bytes()),
        Type::Geometry => geometry::normalize(&bytes())?,
    })
}
