//! When two cells hold the same value, however it is spelled.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::cmp;
use arrow::datatypes::{Float32Type, Float64Type};
use arrow::row::{RowConverter, SortField};
use geostrata_model::{Result, Type};
use serde_json::value::RawValue;
use twox_hash::XxHash3_128;

/// Deeper JSON is compared as it is written.
const JSON_DEPTH: usize = 64;

/// Which cells differ. Null equals null, NaN equals NaN, and -0 equals 0.
pub(crate) fn distinct(a: &ArrayRef, b: &ArrayRef, ty: Type) -> Result<BooleanBuffer> {
    let differ = cmp::distinct(a, b)?.into_parts().0;
    if matches!(ty, Type::Float32 | Type::Float64 | Type::Json) && differ.count_set_bits() > 0 {
        return Ok(cmp::distinct(&canonical(a, ty), &canonical(b, ty))?.into_parts().0);
    }
    Ok(differ)
}

/// A hash of each row, wide enough that equal hashes mean equal values.
pub(crate) fn digests(columns: &[(ArrayRef, Type)], rows: usize) -> Result<Vec<u128>> {
    if columns.is_empty() {
        return Ok(vec![0; rows]);
    }
    let arrays: Vec<ArrayRef> = columns.iter().map(|(array, ty)| canonical(array, *ty)).collect();
    let converter = RowConverter::new(
        arrays.iter().map(|array| SortField::new(array.data_type().clone())).collect(),
    )?;
    Ok(converter
        .convert_columns(&arrays)?
        .iter()
        .map(|row| XxHash3_128::oneshot(row.as_ref()))
        .collect())
}

/// Gives equal values one spelling.
pub(crate) fn canonical(array: &ArrayRef, ty: Type) -> ArrayRef {
    match ty {
        Type::Float32 => {
            let one = |value: f32| if value.is_nan() { f32::NAN } else { value + 0.0 };
            Arc::new(array.as_primitive::<Float32Type>().unary::<_, Float32Type>(one))
        }
        Type::Float64 => {
            let one = |value: f64| if value.is_nan() { f64::NAN } else { value + 0.0 };
            Arc::new(array.as_primitive::<Float64Type>().unary::<_, Float64Type>(one))
        }
        Type::Json => {
            let documents =
                array.as_string::<i32>().iter().map(|json| Some(canonical_json(json?.trim(), 0)));
            Arc::new(documents.collect::<StringArray>())
        }
        _ => array.clone(),
    }
}

/// Sorts members and drops spacing and escapes. Numbers stay as typed, since a float would
/// make long ones equal that are not.
fn canonical_json(json: &str, depth: usize) -> String {
    let inner = |value: &RawValue| canonical_json(value.get(), depth + 1);
    let spelled = match json.as_bytes().first().filter(|_| depth < JSON_DEPTH) {
        Some(b'{') => serde_json::from_str::<BTreeMap<String, &RawValue>>(json).map(|members| {
            let members: Vec<String> =
                members.iter().map(|(name, value)| format!("{name:?}:{}", inner(value))).collect();
            format!("{{{}}}", members.join(","))
        }),
        Some(b'[') => serde_json::from_str::<Vec<&RawValue>>(json).map(|items| {
            format!("[{}]", items.into_iter().map(inner).collect::<Vec<_>>().join(","))
        }),
        Some(b'"') => serde_json::from_str::<String>(json).map(|text| format!("{text:?}")),
        _ => return json.to_owned(),
    };
    spelled.unwrap_or_else(|_| json.to_owned())
}
