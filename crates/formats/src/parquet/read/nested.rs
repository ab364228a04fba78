//! From lists, structs and maps to JSON. Arrow's own JSON writer would turn NaN into null, and
//! takes neither named time zones nor maps whose keys are not text.

use std::ops::Range;

use arrow::array::{Array, AsArray, StringArray, StringBuilder};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use serde_json::Value;

/// The array that holds the items of a list, and where those of one list are.
pub(super) fn items(array: &dyn Array, index: usize) -> Option<(&dyn Array, Range<usize>)> {
    let (values, start, length) = match array.data_type() {
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            (list.values(), list.offsets()[index] as usize, list.value_length(index) as usize)
        }
        DataType::LargeList(_) => {
            let list = array.as_list::<i64>();
            (list.values(), list.offsets()[index] as usize, list.value_length(index) as usize)
        }
        DataType::FixedSizeList(..) => {
            let list = array.as_fixed_size_list();
            (list.values(), list.value_offset(index) as usize, list.value_length() as usize)
        }
        _ => return None,
    };
    Some((values.as_ref(), start..start + length))
}

/// Each value as JSON. Nulls stay null.
pub(super) fn to_json(array: &dyn Array) -> Result<StringArray, ArrowError> {
    match array.data_type() {
        _ if array.is_empty() => Ok(StringArray::new_null(0)),
        DataType::Dictionary(_, values) => to_json(&cast(array, values)?),
        DataType::ListView(item) | DataType::LargeListView(item) => {
            to_json(&cast(array, &DataType::LargeList(item.clone()))?)
        }
        DataType::Timestamp(unit, Some(zone)) if **zone != *"+00:00" => {
            to_json(&cast(array, &DataType::Timestamp(*unit, Some("+00:00".into())))?)
        }
        DataType::Struct(fields) => {
            let keys: Vec<String> = fields.iter().map(|field| quoted(field.name())).collect();
            let members = array.as_struct().columns().iter().map(|member| to_json(member));
            let members = members.collect::<Result<Vec<_>, _>>()?;
            each(array, |row, out| {
                let pairs =
                    keys.iter().zip(&members).map(|(key, member)| [key, ":", cell(member, row)]);
                join(['{', '}'], pairs, out);
                Ok(())
            })
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let (keys, values) = (to_json(map.keys())?, to_json(map.values())?);
            let as_key =
                |key: &str| if key.starts_with('"') { key.to_owned() } else { quoted(key) };
            let keys: Vec<String> =
                (0..keys.len()).map(|index| as_key(cell(&keys, index))).collect();
            each(array, |row, out| {
                let entries = map.offsets()[row] as usize..map.offsets()[row + 1] as usize;
                join(
                    ['{', '}'],
                    entries.map(|index| [&keys[index], ":", cell(&values, index)]),
                    out,
                );
                Ok(())
            })
        }
        data_type => match items(array, 0) {
            Some((values, _)) => {
                let values = to_json(values)?;
                each(array, |row, out| {
                    let range = items(array, row).map_or(0..0, |(_, range)| range);
                    join(['[', ']'], range.map(|index| [cell(&values, index)]), out);
                    Ok(())
                })
            }
            None => {
                let formatter = ArrayFormatter::try_new(
                    array,
                    &FormatOptions::new().with_display_error(false),
                )?;
                each(array, |row, out| {
                    formatter.value(row).write(out)?;
                    let is_number =
                        data_type.is_numeric() && out.ends_with(|c: char| c.is_ascii_digit());
                    if !is_number && data_type != &DataType::Boolean {
                        *out = quoted(out);
                    }
                    Ok(())
                })
            }
        },
    }
}

fn each(
    array: &dyn Array,
    mut write: impl FnMut(usize, &mut String) -> Result<(), ArrowError>,
) -> Result<StringArray, ArrowError> {
    let (mut builder, mut text, nulls) =
        (StringBuilder::new(), String::new(), array.logical_nulls());
    for row in 0..array.len() {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            builder.append_null();
            continue;
        }
        text.clear();
        write(row, &mut text)?;
        let length = builder.values_slice().len() + text.len();
        i32::try_from(length).map_err(|_| ArrowError::OffsetOverflowError(length))?;
        builder.append_value(&text);
    }
    Ok(builder.finish())
}

fn join<'a, const N: usize>(
    [open, close]: [char; 2],
    items: impl Iterator<Item = [&'a str; N]>,
    out: &mut String,
) {
    out.push(open);
    for (index, pieces) in items.enumerate() {
        if index > 0 {
            out.push(',');
        }
        out.extend(pieces);
    }
    out.push(close);
}

fn cell(texts: &StringArray, index: usize) -> &str {
    if texts.is_null(index) { "null" } else { texts.value(index) }
}

fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}
