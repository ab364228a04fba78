//! The cells that say something other than a value: words for null, and censored results.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, StringArray, StringBuilder};
use arrow::compute::{is_not_null, is_null, nullif};
use geostrata_model::convert::convert_or_null;
use geostrata_model::{Result, Type};

use super::sheet::{Cells, Tuples};
use crate::format::SectionColumn;

/// A file's column with nulls in place of the words that stand for null.
pub(super) fn without_null_words(
    column: &SectionColumn,
    (raw, ty): (ArrayRef, Type),
) -> (ArrayRef, Type) {
    if ty != Type::Text || column.null_words().is_empty() {
        return (raw, ty);
    }
    let cells = raw.as_string::<i32>().iter();
    let kept = cells.map(|cell| cell.filter(|text| !column.is_null_word(text)));
    (Arc::new(StringArray::from_iter(kept)), ty)
}

/// Which values are a word for null in another spelling, as `-999.0` is for `-999`.
pub(super) fn null_values(
    column: &SectionColumn,
    values: &ArrayRef,
) -> Result<Option<BooleanArray>> {
    if column.null_words().is_empty() || matches!(column.ty, Type::Boolean | Type::Geometry) {
        return Ok(None);
    }
    let words: ArrayRef = Arc::new(StringArray::from_iter_values(column.null_words()));
    let words = Tuples::new(vec![convert_or_null(&words, Type::Text, column.ty)])?;
    let words: HashSet<&[u8]> = words.iter().map(|(_, word)| word).collect();
    if words.is_empty() {
        return Ok(None);
    }
    let given = Tuples::new(vec![values.clone()])?;
    let is_word = |row| given.get(row).is_some_and(|value| words.contains(value));
    Ok(Some(Vec::from_iter((0..values.len()).map(is_word)).into()))
}

/// The part of each cell that has to be a value of the column's type, and the flags of the cells
/// that have a mark before it. A word that the column allows has no such part.
pub(super) fn split(
    column: &SectionColumn,
    raw: &(ArrayRef, Type),
) -> ((ArrayRef, Type), Option<StringArray>) {
    if raw.1 != Type::Text || !column.is_compound() {
        return (raw.clone(), None);
    }
    let mut numbers = StringBuilder::new();
    let mut flags = StringBuilder::new();
    for cell in raw.0.as_string::<i32>() {
        let marked = column.censored.as_ref().zip(cell).and_then(|(it, cell)| it.split(cell));
        let is_word = |cell: &&str| column.allow_words && cell.starts_with(char::is_alphabetic);
        flags.append_option(marked.map(|(flag, _)| flag));
        numbers.append_option(match marked {
            Some((_, limit)) => limit,
            None => cell.filter(|cell| !is_word(cell)),
        });
    }
    ((Arc::new(numbers.finish()), Type::Text), Some(flags.finish()))
}

impl Cells {
    /// What goes into each of the column's [fields](SectionColumn::fields).
    pub fn stored(&self, column: &SectionColumn) -> Result<Vec<ArrayRef>> {
        let mut arrays = vec![self.values.clone()];
        if column.as_reported.is_some() {
            arrays.push(convert_or_null(&self.raw.0, self.raw.1, Type::Text));
        }
        let Some(censored) = &column.censored else { return Ok(arrays) };
        let marks = self.flags.clone().unwrap_or_else(|| StringArray::new_null(self.values.len()));
        let otherwise = |row| censored.otherwise.as_deref().filter(|_| self.values.is_valid(row));
        let flags = marks.iter().enumerate().map(|(row, flag)| flag.or_else(|| otherwise(row)));
        arrays[0] = nullif(&self.values, &is_not_null(&marks)?)?;
        arrays.push(Arc::new(StringArray::from_iter(flags)));
        arrays.push(nullif(&self.values, &is_null(&marks)?)?);
        Ok(arrays)
    }
}
