//! One part of a package in memory, under its section's columns.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringArray, new_null_array};
use arrow::row::{RowConverter, Rows as KeyRows, SortField};
use geostrata_core::key_text;
use geostrata_formats::package::Part;
use geostrata_model::{Result, Type, Value};
use rayon::prelude::*;

use super::faults::{Faults, Spot};
use super::wide::Wide;
use super::{Check, Fault};
use crate::format::Section;

/// One column of a part.
pub(super) struct Cells {
    /// What the file has, and its type.
    pub raw: (ArrayRef, Type),
    /// The values in the column's type. One that could not be read is null.
    pub values: ArrayRef,
    /// The flag of each cell that is censored, so that its value is a limit.
    pub flags: Option<StringArray>,
}

pub(super) struct Sheet<'a> {
    /// Its place among the package's parts.
    pub order: usize,
    pub file: String,
    pub section: &'a Section,
    /// Whether the section is a format's, and not made from a table's constraints. Then valid
    /// values match in any case, and numbers are finite even where the file stores them as floats.
    pub is_of_format: bool,
    /// The line of each row.
    pub lines: Vec<u64>,
    /// One for each column of the section; none where the file lacks it.
    pub columns: Vec<Option<Cells>>,
    /// Where the rows stand in the file, if it has been unpivoted.
    pub wide: Option<Wide>,
}

/// What faults call a part: its file's name, and its own where the file has several.
pub(super) fn label(part: &Part) -> String {
    let file = part.file().file_name().unwrap_or_default().display();
    if part.format().has_layers() { format!("{file}/{}", part.name()) } else { file.to_string() }
}

impl<'a> Sheet<'a> {
    /// A sheet with no rows yet.
    pub fn new(order: usize, part: &Part, section: &'a Section) -> Self {
        let (lines, columns) = Default::default();
        Self { order, file: label(part), section, is_of_format: false, lines, columns, wide: None }
    }

    pub fn len(&self) -> usize {
        self.lines.len()
    }

    /// The values of some columns. One that the file lacks is all nulls.
    pub fn values(&self, columns: &[usize]) -> Vec<ArrayRef> {
        let values = |&index: &usize| match &self.columns[index] {
            Some(cells) => cells.values.clone(),
            None => new_null_array(&self.section.columns[index].ty.arrow(), self.len()),
        };
        columns.iter().map(values).collect()
    }

    /// A column with the same text in every row.
    pub fn constant(&self, text: &str) -> ArrayRef {
        Arc::new(StringArray::from_iter_values(std::iter::repeat_n(text, self.len())))
    }

    /// Whether the file has nothing in a cell, as opposed to something that cannot be read.
    pub fn is_blank(&self, row: usize, column: usize) -> bool {
        self.columns[column].as_ref().is_none_or(|cells| cells.raw.0.is_null(row))
    }

    /// What the file has in some columns of a row.
    pub fn text(&self, row: usize, columns: &[usize]) -> String {
        let cell = |&index: &usize| match &self.columns[index] {
            Some(Cells { raw: (array, ty), .. }) => Value::at(array, *ty, row),
            None => Value::Null,
        };
        key_text(&columns.iter().map(cell).collect::<Vec<_>>())
    }

    /// Notes a fault in the shape of the file, under a name that may be no column of the section.
    pub fn misshapen(
        &self,
        faults: &mut Faults,
        line: Option<u64>,
        cell: (&str, &str),
        message: &str,
    ) {
        self.note(faults, (line, Check::Layout), cell, message);
    }

    /// Notes a fault of a line that need not be a row of the sheet.
    pub fn note(
        &self,
        faults: &mut Faults,
        (line, check): (Option<u64>, Check),
        (column, value): (&str, &str),
        message: &str,
    ) {
        faults.add((self.order, line.unwrap_or(0), 0), || Fault {
            section: self.section.name.clone(),
            file: self.file.clone(),
            line,
            column: column.to_owned(),
            value: value.to_owned(),
            check,
            message: message.to_owned(),
        });
    }

    /// Where a fault in some columns of a row is listed, and the line that it has.
    fn spot(&self, row: Option<usize>, columns: &[usize]) -> (Spot, Option<u64>) {
        let mut line = row.map(|row| self.lines[row]);
        let mut place = columns.first().copied().unwrap_or(0);
        if let Some((wide, row)) = self.wide.as_ref().zip(row)
            && columns.iter().any(|&column| wide.is_unpivoted(column))
        {
            place = self.section.columns.len() + wide.under[row];
            if self.section.indices(&self.section.key) != columns
                && columns.iter().all(|column| wide.labels.contains(column))
            {
                line = wide.header;
            }
        }
        ((self.order, line.unwrap_or(0), place), line)
    }

    /// Whether a cell, or its whole column, has a fault.
    pub fn has_fault(&self, faults: &Faults, row: usize, column: usize) -> bool {
        let is_lacking = self.columns[column].is_none();
        faults.has(self.spot(Some(row), &[column]).0)
            || is_lacking && faults.has(self.spot(None, &[column]).0)
    }

    /// Notes a fault in some columns of a row, or with no row in the file as a whole. `message`
    /// is given what the file has there.
    pub fn fault(
        &self,
        faults: &mut Faults,
        (row, columns): (Option<usize>, &[usize]),
        check: Check,
        message: impl FnOnce(&str) -> String,
    ) {
        let (spot, line) = self.spot(row, columns);
        let describe = || {
            let value = row.map(|row| self.text(row, columns)).unwrap_or_default();
            let mut names = Vec::new();
            for &index in columns {
                let name = &self.section.columns[index].name;
                let wide = self.wide.as_ref().zip(row);
                let name =
                    wide.map_or(name.clone(), |(wide, row)| wide.name_of(row, (index, name)));
                names.extend((!names.contains(&name)).then_some(name));
            }
            let (section, file) = (self.section.name.clone(), self.file.clone());
            let column = names.join(",");
            Fault { section, file, line, column, message: message(&value), value, check }
        };
        match self.wide {
            // A heading, and a cell beside the unpivoted ones, are part of many rows.
            Some(_) => faults.add_once(spot, describe()),
            None => faults.add(spot, describe),
        }
    }
}

/// Rows of values, in a form that can be compared and hashed.
pub(super) struct Tuples {
    arrays: Vec<ArrayRef>,
    encoded: KeyRows,
}

impl Tuples {
    pub fn new(arrays: Vec<ArrayRef>) -> Result<Self> {
        let fields = arrays.iter().map(|array| SortField::new(array.data_type().clone()));
        let encoded = RowConverter::new(fields.collect())?.convert_columns(&arrays)?;
        Ok(Self { arrays, encoded })
    }

    pub fn arrays(&self) -> &[ArrayRef] {
        &self.arrays
    }

    /// A row's values, unless one of them is null.
    pub fn get(&self, row: usize) -> Option<&[u8]> {
        self.arrays.iter().all(|array| array.is_valid(row)).then(|| self.encoded.row(row).data())
    }

    /// Each row that has no null, with its values.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &[u8])> {
        (0..self.encoded.num_rows()).filter_map(|row| Some((row, self.get(row)?)))
    }

    /// For each row, the first that has the same values. A row with a null is like no other.
    pub fn firsts(&self) -> Vec<usize> {
        let mut firsts: Vec<usize> = (0..self.encoded.num_rows()).collect();
        for alike in by_value(self.iter()).chunk_by(|a, b| a.1 == b.1) {
            alike.iter().for_each(|&(row, _)| firsts[row] = alike[0].0);
        }
        firsts
    }
}

/// Sorts tuples, and keeps equal ones in their order. That is far quicker than hashing them for the
/// many files that come in key order, and no slower for others.
pub(super) fn by_value<'a, T: Send>(
    tuples: impl Iterator<Item = (T, &'a [u8])>,
) -> Vec<(T, &'a [u8])> {
    let mut sorted: Vec<_> = tuples.collect();
    sorted.par_sort_by_key(|&(_, tuple)| tuple);
    sorted
}
