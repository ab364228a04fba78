//! Converting whole arrays.

use arrow::array::{Array, ArrayRef, AsArray, new_null_array};

use super::{Builder, Formatter, Misfit};
use crate::{Result, Type, Value, geometry};

/// Converts between any two types, exactly or not at all: text is parsed, 3.0 becomes the integer
/// 3, and 3.5 or 2^53 + 1 as a float is a misfit. Equal types cost nothing.
///
/// Stored cells are read through this after their column is widened, so for widening steps the
/// path must not matter: integer 1 and float 1.0 both become the text `1`, a decimal loses its
/// trailing zeros, and a 32-bit float becomes the text of the 64-bit float that equals it.
/// Text from any type converts back to the same value.
pub fn convert(array: &ArrayRef, from: Type, to: Type) -> Result<ArrayRef, Misfit> {
    if (from, to) == (Type::Binary, Type::Geometry) {
        return geometry::normalize(array.as_binary());
    }
    super::size::check(array)?;
    if let Some(converted) = at_once(array, from, to) {
        return Ok(converted);
    }
    let (mut builder, mut push) = (Builder::new(to, array.len()), pusher(array, from));
    for index in 0..array.len() {
        push(index, &mut builder).map_err(|error| Misfit { index, error })?;
    }
    Ok(builder.finish())
}

/// Like [`convert`], but misfits become null.
pub fn convert_or_null(array: &ArrayRef, from: Type, to: Type) -> ArrayRef {
    at_once(array, from, to).unwrap_or_else(|| {
        let (mut builder, mut push) = (Builder::new(to, array.len()), pusher(array, from));
        for index in 0..array.len() {
            if push(index, &mut builder).is_err() {
                builder.push_null();
            }
        }
        builder.finish()
    })
}

/// The conversions that need no look at single cells.
fn at_once(array: &ArrayRef, from: Type, to: Type) -> Option<ArrayRef> {
    use Type::*;
    match (from, to) {
        _ if from == to => Some(array.clone()),
        _ if array.null_count() == array.len() => Some(new_null_array(&to.arrow(), array.len())),
        (Json | Uuid, Text) | (Geometry, Binary) => Some(array.clone()),
        (Int16 | Int32 | Int64, Int16 | Int32 | Int64) | (Int16 | Int32 | Float32, Float64) => {
            // Arrow makes null of what is out of range.
            let cast = arrow::compute::cast(array, &to.arrow()).ok()?;
            (cast.null_count() == array.null_count()).then_some(cast)
        }
        _ => None,
    }
}

/// A function that hands the cell at an index to a builder.
fn pusher(array: &dyn Array, from: Type) -> impl FnMut(usize, &mut Builder) -> Result<()> {
    use Type::*;
    let (formatter, mut text) = (Formatter::new(array, from), String::new());
    move |index, builder| match from {
        _ if array.is_null(index) => builder.push(&Value::Null),
        Boolean | Int16 | Int32 | Int64 | Float32 | Float64 | Binary => {
            builder.push(&Value::at(array, from, index))
        }
        _ => {
            text.clear();
            formatter.write(index, &mut text);
            builder.push_text(&text)
        }
    }
}
