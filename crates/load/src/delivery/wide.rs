//! Unpivoting a wide sheet: each filled cell under a heading becomes a row of the section.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray, UInt64Array};
use arrow::compute::take;
use geostrata_model::convert::convert_or_null;
use geostrata_model::{Result, Type};

use super::Check;
use super::faults::Faults;
use super::header::Slot;
use super::sheet::Sheet;
use crate::format::{Unpivot, single_spaced};

/// Where the rows of an unpivoted sheet stand in its file, beyond their lines.
pub(super) struct Wide {
    /// The line of the header.
    pub header: Option<u64>,
    /// The headings, from left to right.
    pub headings: Vec<String>,
    /// For each row, which of the headings it stands under.
    pub under: Vec<usize>,
    /// The section's columns whose values come from the heading.
    pub labels: Vec<usize>,
    /// The section's columns that have a cell for each heading, the value's first.
    pub cells: Vec<usize>,
}

/// The file's columns that belong to one heading, as text. Each comes with its column in the section.
type Group = Vec<(usize, StringArray)>;

impl Sheet<'_> {
    /// Gives the section's columns from a file's, which have these names and slots. If the file is
    /// wide, the sheet gets a row for each of its filled cells.
    pub fn arrange(
        &mut self,
        (names, header): (&[&str], Option<u64>),
        columns: Vec<(Slot, (ArrayRef, Type))>,
        faults: &mut Faults,
    ) -> Result<Vec<Option<(ArrayRef, Type)>>> {
        let section = self.section;
        let mut raw = vec![None; section.columns.len()];
        let mut headings = Vec::new();
        let mut groups: Vec<Group> = Vec::new();
        for (place, (slot, (array, ty))) in columns.into_iter().enumerate() {
            // The columns under several headings may each have another type.
            let text = || convert_or_null(&array, ty, Type::Text).as_string::<i32>().clone();
            match slot {
                Slot::Column(index) => raw[index] = Some((array, ty)),
                Slot::Heading(index) => {
                    headings.push(single_spaced(names[place]));
                    groups.push(vec![(index, text())]);
                }
                Slot::Follower(index) => {
                    groups.last_mut().into_iter().for_each(|group| group.push((index, text())));
                }
                Slot::Passed | Slot::Unnamed => {}
            }
        }
        let Some(unpivot) = section.unpivot.as_ref().filter(|_| !groups.is_empty()) else {
            return Ok(raw);
        };
        let (rows, under) = self.filled_cells(&groups, faults);
        let taken = UInt64Array::from_iter_values(rows.iter().map(|&row| row as u64));
        for (array, _) in raw.iter_mut().flatten() {
            *array = take(array, &taken, None)?;
        }
        self.lines = rows.iter().map(|&row| self.lines[row]).collect();
        let labels = unpivot.labels(section);
        let wide = Wide { header, headings, under, labels, cells: unpivot.cells(section) };
        for &index in &wide.labels {
            raw[index] = Some((wide.label(unpivot, &section.columns[index].name), Type::Text));
        }
        for &index in &wide.cells {
            let arrays = Vec::from_iter(groups.iter().map(|group| cells_for(group, index)));
            if arrays.iter().any(Option::is_some) {
                let cell = |(&row, &heading): (&usize, &usize)| {
                    arrays[heading].filter(|it| it.is_valid(row)).map(|it| it.value(row))
                };
                let cells = StringArray::from_iter(rows.iter().zip(&wide.under).map(cell));
                raw[index] = Some((Arc::new(cells), Type::Text));
            }
        }
        self.wide = Some(wide);
        Ok(raw)
    }

    /// The row and the heading of each cell that is filled, or is followed by one that is.
    fn filled_cells(&self, groups: &[Group], faults: &mut Faults) -> (Vec<usize>, Vec<usize>) {
        let (mut rows, mut under) = (Vec::new(), Vec::new());
        for (row, &line) in self.lines.iter().enumerate() {
            let is_filled = |(index, cells): &(usize, StringArray)| {
                cells.is_valid(row) && !self.section.columns[*index].is_null_word(cells.value(row))
            };
            under.extend((0..groups.len()).filter(|&at| groups[at].iter().any(is_filled)));
            // Passing such a row over would lose what it says in the other columns.
            if under.len() == rows.len() {
                let message = "the row has no value under any heading; fill one in, or delete it";
                self.note(faults, (Some(line), Check::Required), ("", ""), message);
            }
            rows.resize(under.len(), row);
        }
        (rows, under)
    }
}

/// The cells that a heading has for a column of the section.
fn cells_for(group: &Group, column: usize) -> Option<&StringArray> {
    group.iter().find(|(index, _)| *index == column).map(|(_, cells)| cells)
}

impl Wide {
    /// What each row's heading stands for in a column.
    fn label(&self, unpivot: &Unpivot, column: &str) -> ArrayRef {
        let labels = Vec::from_iter(self.headings.iter().map(|it| unpivot.label(it, column)));
        Arc::new(StringArray::from_iter(self.under.iter().map(|&heading| labels[heading])))
    }

    /// Whether a column of the section has another value under each heading.
    pub fn is_unpivoted(&self, column: usize) -> bool {
        self.labels.contains(&column) || self.cells.contains(&column)
    }

    /// What the file calls a column of the section in one of the rows.
    pub fn name_of(&self, row: usize, (column, name): (usize, &str)) -> String {
        let heading = &self.headings[self.under[row]];
        match self.cells.iter().position(|&other| other == column) {
            Some(1..) => format!("{name} of {heading}"),
            _ if self.is_unpivoted(column) => heading.clone(),
            _ => name.to_owned(),
        }
    }
}
