//! How large one value may be.

use arrow::array::{Array, AsArray};

use super::Misfit;
use crate::Error;

/// The most bytes in one text, binary value or geometry. That is 16 million vertices.
pub const MAX_VALUE_BYTES: usize = 256 << 20;
/// The longest row of CSV or feature of GeoJSON. Text takes up to three times a value's bytes.
pub const MAX_RECORD_BYTES: usize = 3 * MAX_VALUE_BYTES;

/// Says that a value is past [`MAX_VALUE_BYTES`].
#[cold]
pub fn too_large() -> Error {
    let limit = MAX_VALUE_BYTES >> 20;
    Error::invalid(format!("a value is larger than {limit} MiB, which is the limit"))
        .with_hint("split it, or keep it in a file and store that file's name")
}

/// Finds a value that is too large. It looks at none unless they are so together.
pub(crate) fn check(array: &dyn Array) -> Result<(), Misfit> {
    let text = array.as_string_opt::<i32>().map(|array| array.value_offsets());
    let ends = text.or_else(|| Some(array.as_binary_opt::<i32>()?.value_offsets()));
    let is_large = |ends: &[i32]| (ends[ends.len() - 1] - ends[0]) as usize > MAX_VALUE_BYTES;
    let index =
        ends.filter(|ends| is_large(ends)).and_then(|ends| ends.windows(2).position(is_large));
    index.map_or(Ok(()), |index| Err(Misfit { index, error: too_large() }))
}
