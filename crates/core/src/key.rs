//! Keys as bytes that sort in the order of their values.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, Decimal128Array, Float64Array, Int64Array,
};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use geostrata_model::{Error, ErrorKind, Result, Table, Type, Value};

const SIGN: u64 = 1 << 63;

/// One encoded key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key<'a>(pub &'a [u8]);

impl Ord for Key<'_> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        // Integer keys are the usual ones, and a call to `memcmp` would cost more than they do.
        match (<[u8; 8]>::try_from(self.0), <[u8; 8]>::try_from(other.0)) {
            (Ok(a), Ok(b)) => u64::from_be_bytes(a).cmp(&u64::from_be_bytes(b)),
            _ => self.0.cmp(other.0),
        }
    }
}

impl PartialOrd for Key<'_> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Key<'_> {
    /// The encoding of a key that is one integer.
    pub fn of_integer(value: i64) -> [u8; 8] {
        (value as u64 ^ SIGN).to_be_bytes()
    }

    /// The value of a key that is one integer.
    pub fn integer(self) -> i64 {
        self.0.first_chunk().map_or(0, |bytes| (u64::from_be_bytes(*bytes) ^ SIGN) as i64)
    }
}

/// The first eight bytes, padded with zeros, as a number that sorts as they do.
#[inline]
pub(crate) fn prefix_of(bytes: &[u8]) -> u64 {
    let short = || (0..8).fold(0, |word, at| word << 8 | u64::from(*bytes.get(at).unwrap_or(&0)));
    bytes.first_chunk().map_or_else(short, |bytes| u64::from_be_bytes(*bytes))
}

/// A list of encoded keys.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Keys {
    pub bytes: Vec<u8>,
    pub ends: Vec<u32>,
}

impl<'a> FromIterator<Key<'a>> for Keys {
    fn from_iter<I: IntoIterator<Item = Key<'a>>>(keys: I) -> Self {
        let mut list = Self::default();
        keys.into_iter().for_each(|key| list.push(key));
        list
    }
}

/// Whether a column of this type can be part of a key.
pub(crate) fn can_be_key(ty: Type) -> bool {
    !matches!(ty, Type::Empty | Type::Json | Type::Geometry)
}

impl Keys {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    #[inline]
    pub fn get(&self, index: usize) -> Key<'_> {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        Key(&self.bytes[start as usize..self.ends[index] as usize])
    }

    #[inline]
    pub fn push(&mut self, key: Key<'_>) {
        self.bytes.extend_from_slice(key.0);
        self.ends.push(self.bytes.len() as u32);
    }

    pub fn iter(&self) -> impl Iterator<Item = Key<'_>> {
        (0..self.len()).map(|index| self.get(index))
    }

    pub fn slice(&self, range: Range<usize>) -> Self {
        range.map(|index| self.get(index)).collect()
    }

    pub fn take(&self, indices: &[usize]) -> Self {
        indices.iter().map(|&index| self.get(index)).collect()
    }

    /// The same keys in order, each once.
    pub fn sorted<'a>(keys: impl IntoIterator<Item = Key<'a>>) -> Self {
        let mut keys: Vec<Key<'a>> = keys.into_iter().collect();
        keys.sort();
        keys.dedup();
        keys.into_iter().collect()
    }

    /// In a sorted list, the index of the first key from `start` on that is not below `key`.
    pub fn seek(&self, start: usize, key: Key<'_>) -> usize {
        let below = |index| Ok::<_, std::convert::Infallible>(self.get(index) < key);
        let Ok(index) = gallop(start..self.len(), below);
        index
    }

    /// Whether a sorted list has the key.
    pub fn contains(&self, key: Key<'_>) -> bool {
        let index = self.seek(0, key);
        index < self.len() && self.get(index) == key
    }

    /// Encodes rows of values. What a null encodes to is unspecified.
    pub fn encode(columns: &[ArrayRef]) -> Result<Self> {
        let parts = columns.iter().map(Part::of).collect::<Result<Vec<_>>>()?;
        let rows = columns.first().map_or(0, |column| column.len());
        let mut keys = Self { bytes: Vec::with_capacity(rows * 8), ends: Vec::with_capacity(rows) };
        for row in 0..rows {
            for (index, part) in parts.iter().enumerate() {
                part.write(row, index + 1 == parts.len(), &mut keys.bytes);
            }
            keys.ends.push(keys.bytes.len() as u32);
        }
        Ok(keys)
    }

    /// Encodes one key of `table` from its values.
    pub fn of_values(table: &Table, values: &[Value]) -> Result<Self> {
        let columns = table.key_columns();
        if values.len() != columns.len() || values.contains(&Value::Null) {
            let names: Vec<&str> = columns.iter().map(|column| column.name.as_str()).collect();
            let message = format!("a key needs one value for each of {}", names.join(", "));
            return Err(Error::invalid(message).in_table(&table.name));
        }
        let bytes = Self::prefix(table, values)?;
        Ok(Self { ends: vec![bytes.len() as u32], bytes })
    }

    /// What the keys of `table` start with whose first columns have these values.
    pub fn prefix(table: &Table, values: &[Value]) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for (index, (column, value)) in table.key_columns().into_iter().zip(values).enumerate() {
            let array = Value::array(std::slice::from_ref(value), column.ty)
                .map_err(|error| error.in_table(&table.name).in_column(&column.name))?;
            Part::of(&array)?.write(0, index + 1 == table.key.len(), &mut bytes);
        }
        Ok(bytes)
    }

    /// The values of one of the key's columns, whose types are `types`.
    pub fn decode(&self, types: &[Type], index: usize) -> Result<ArrayRef> {
        let (ty, last) = (types[index], index + 1 == types.len());
        let cells =
            self.iter().map(|key| types[..index].iter().fold(key.0, |rest, &ty| split(rest, ty).1));
        let array: ArrayRef = match ty {
            Type::Text | Type::Uuid | Type::Binary if last => {
                Arc::new(BinaryArray::from_iter_values(cells.collect::<Vec<_>>()))
            }
            Type::Text | Type::Uuid | Type::Binary => {
                let cells: Vec<Vec<u8>> = cells.map(|cell| unescape(split(cell, ty).0)).collect();
                Arc::new(BinaryArray::from_iter_values(cells))
            }
            Type::Decimal(..) => {
                let value = |cell: &[u8]| {
                    cell.first_chunk().map_or(0, |b| i128::from_be_bytes(*b) ^ i128::MIN)
                };
                Arc::new(
                    Decimal128Array::from_iter_values(cells.map(value)).with_data_type(ty.arrow()),
                )
            }
            Type::Float32 | Type::Float64 => {
                let value = |cell| f64::from_bits(flip_negative(Key(cell).integer()) as u64);
                Arc::new(Float64Array::from_iter_values(cells.map(value)))
            }
            _ => Arc::new(Int64Array::from_iter_values(cells.map(|cell| Key(cell).integer()))),
        };
        let damaged =
            |cause| Error::new(ErrorKind::Damaged, "a stored key cannot be read").because(cause);
        if ty == Type::Instant {
            // A cast would look the zone up, and the numbers need no change.
            let data = array.to_data().into_builder().data_type(ty.arrow()).build();
            return data.map(arrow::array::make_array).map_err(damaged);
        }
        cast(&array, &ty.arrow()).map_err(damaged)
    }

    /// The values of each key of `table`.
    pub fn values(&self, table: &Table) -> Result<Vec<Vec<Value>>> {
        let types = key_types(table);
        let columns =
            (0..types.len()).map(|index| self.decode(&types, index)).collect::<Result<Vec<_>>>()?;
        let row = |row| {
            columns.iter().zip(&types).map(|(array, &ty)| Value::at(array, ty, row)).collect()
        };
        Ok((0..self.len()).map(row).collect())
    }
}

pub(crate) fn key_types(table: &Table) -> Vec<Type> {
    table.key_columns().iter().map(|column| column.ty).collect()
}

/// A key as people type it.
pub(crate) fn show(table: &Table, key: Key<'_>) -> String {
    let values = Keys::from_iter([key]).values(table).unwrap_or_default();
    values.first().map(|values| key_text(values)).unwrap_or_default()
}

/// A key as people type it: its value, or for several columns one CSV record.
pub fn key_text(values: &[Value]) -> String {
    if let [value] = values {
        return value.to_string();
    }
    let mut record = csv::Writer::from_writer(Vec::new());
    // Writing to memory cannot fail.
    let _ = record.write_record(values.iter().map(Value::to_string));
    let record = record.into_inner().unwrap_or_default();
    String::from_utf8_lossy(record.strip_suffix(b"\n").unwrap_or(&record)).into_owned()
}

/// Reads a key of `table` as [`key_text`] writes it.
pub fn parse_key(table: &Table, text: &str) -> Result<Vec<Value>> {
    let mut values = vec![Value::Text(text.to_owned())];
    if table.key.len() > 1 {
        let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(text.as_bytes());
        let record = reader.records().next().and_then(Result::ok).unwrap_or_default();
        values = record.iter().map(Value::from).collect();
    }
    Ok(Keys::of_values(table, &values)?.values(table)?.remove(0))
}

/// The first index of `range` at which `below` is false, found in time logarithmic in the distance.
#[inline]
pub(crate) fn gallop<E>(
    range: Range<usize>,
    mut below: impl FnMut(usize) -> Result<bool, E>,
) -> Result<usize, E> {
    let (mut low, mut high, mut step) = (range.start, range.end, 1);
    while low + step <= high {
        if !below(low + step - 1)? {
            high = low + step - 1;
            break;
        }
        low += step;
        step *= 4;
    }
    while low < high {
        let middle = low + (high - low) / 2;
        if below(middle)? { low = middle + 1 } else { high = middle }
    }
    Ok(low)
}

/// One column of a key, widened to the form it is encoded from.
enum Part {
    Integer(Int64Array),
    Float(Float64Array),
    Decimal(Decimal128Array),
    Bytes(BinaryArray),
}

impl Part {
    fn of(array: &ArrayRef) -> Result<Self> {
        Ok(match array.data_type() {
            DataType::Utf8 | DataType::Binary => {
                Self::Bytes(cast(array, &DataType::Binary)?.as_binary().clone())
            }
            DataType::Decimal128(..) => {
                Self::Decimal(array.as_primitive::<Decimal128Type>().clone())
            }
            DataType::Float32 | DataType::Float64 => {
                Self::Float(cast(array, &DataType::Float64)?.as_primitive::<Float64Type>().clone())
            }
            _ => Self::Integer(cast(array, &DataType::Int64)?.as_primitive::<Int64Type>().clone()),
        })
    }

    #[inline]
    fn write(&self, row: usize, last: bool, out: &mut Vec<u8>) {
        match self {
            Self::Integer(values) => out.extend(Key::of_integer(values.value(row))),
            Self::Decimal(values) => out.extend((values.value(row) ^ i128::MIN).to_be_bytes()),
            Self::Float(values) => {
                // Adding zero turns -0 into 0.
                let value =
                    if values.value(row).is_nan() { f64::NAN } else { values.value(row) + 0.0 };
                out.extend(Key::of_integer(flip_negative(value.to_bits() as i64)));
            }
            Self::Bytes(values) if last => out.extend_from_slice(values.value(row)),
            Self::Bytes(values) => {
                // Bytes 0 and 1 are escaped, so that a zero can end the value and sort first.
                for &byte in values.value(row) {
                    if byte <= 1 { out.extend([1, byte + 1]) } else { out.push(byte) }
                }
                out.push(0);
            }
        }
    }
}

/// Makes the bits of floats sort as integers. It is its own inverse.
fn flip_negative(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

/// Cuts a value of `ty` that is not the key's last off the front of `key`.
fn split(key: &[u8], ty: Type) -> (&[u8], &[u8]) {
    let (length, terminator) = match ty {
        Type::Text | Type::Uuid | Type::Binary => {
            (key.iter().position(|&byte| byte == 0).unwrap_or(key.len()), 1)
        }
        Type::Decimal(..) => (16, 0),
        _ => (8, 0),
    };
    (key.get(..length).unwrap_or(key), key.get(length + terminator..).unwrap_or_default())
}

fn unescape(escaped: &[u8]) -> Vec<u8> {
    let mut bytes = escaped.iter().copied();
    let next = || {
        bytes.next().map(|byte| if byte == 1 { u8::from(bytes.next() == Some(2)) } else { byte })
    };
    std::iter::from_fn(next).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn composite_keys_sort_by_value_and_decode() {
        let types =
            [Type::Text, Type::Float64, Type::Decimal(9, 2), Type::Date, Type::Instant, Type::Text];
        let rows = [
            ["", "5", "0", "2020-01-01", "2020-01-01T00:00:00Z", "z"],
            ["a", "-2.5", "7", "2020-01-01", "2020-01-01T00:00:00Z", ""],
            ["a", "-1", "-3.25", "2020-01-01", "2020-01-01T00:00:00Z", "x"],
            ["a", "-1", "0.01", "1900-01-01", "2020-01-01T00:00:00Z", "x"],
            ["a", "-1", "0.01", "2020-01-01", "1960-01-01T00:00:00Z", "x"],
            ["a\0", "-9", "0", "2020-01-01", "2020-01-01T00:00:00Z", "\0"],
            ["a\u{1}", "-9", "0", "2020-01-01", "2020-01-01T00:00:00Z", "x"],
            ["ab", "-9", "0", "2020-01-01", "2020-01-01T00:00:00Z", "x"],
        ];
        let column = |(index, &ty): (usize, &Type)| {
            Value::array(&rows.map(|row| row[index].into()), ty).unwrap()
        };
        let columns: Vec<ArrayRef> = types.iter().enumerate().map(column).collect();
        let keys = Keys::encode(&columns).unwrap();
        assert!(keys.iter().is_sorted_by(|a, b| a < b));
        for (index, column) in columns.iter().enumerate() {
            assert_eq!(&keys.decode(&types, index).unwrap(), column);
        }
    }
}
