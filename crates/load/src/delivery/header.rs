//! Matching the names in a header to a section's columns.

use geostrata_core::BATCH_COLUMN;
use geostrata_model::same_name;

use super::faults::Faults;
use super::sheet::Sheet;
use crate::format::{Section, Unpivot, single_spaced};

const NAMED_TWICE: &str = "the header names this column twice";

/// What a place in a file's rows is for. The numbers are those of the section's columns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Slot {
    Column(usize),
    /// In a wide sheet, the values under one heading.
    Heading(usize),
    /// In a wide sheet, cells that belong to the last heading before them.
    Follower(usize),
    /// It has been reported already, or is no data.
    Passed,
    Unnamed,
}

impl Slot {
    /// The section's column that its cells go to.
    pub fn column(self) -> Option<usize> {
        match self {
            Self::Column(index) | Self::Heading(index) | Self::Follower(index) => Some(index),
            Self::Passed | Self::Unnamed => None,
        }
    }
}

/// The column that a cell of a header names, also as words: `Total Depth` for `total_depth`.
fn column_named(section: &Section, cell: &str) -> Option<usize> {
    section.index_of(cell).or_else(|| section.index_of(&cell.replace([' ', '-'], "_")))
}

/// Whether a name is that of one of the section's columns, or a heading that it lists.
pub(super) fn is_known(section: &Section, name: &str) -> bool {
    column_named(section, name).is_some() || section.unpivot.iter().any(|it| it.lists(name))
}

/// Whether some names have the section's key, but for the part that headings give.
pub(super) fn has_key(section: &Section, names: &[&str]) -> bool {
    let mut named = Vec::from_iter(names.iter().filter_map(|name| column_named(section, name)));
    if let Some(unpivot) = section.unpivot.as_ref().filter(|_| !named.is_empty()) {
        named.extend(unpivot.labels(section));
    }
    section.indices(&section.key).iter().all(|key| named.contains(key))
}

/// How a file with this header is unpivoted. One that names the value's column is long already.
fn unpivot_of<'a>(section: &'a Section, names: &[&str]) -> Option<(&'a Unpivot, usize)> {
    let unpivot = section.unpivot.as_ref()?;
    let value = section.index_of(&unpivot.value)?;
    let is_long = names.iter().any(|name| column_named(section, name) == Some(value));
    (!is_long).then_some((unpivot, value))
}

/// The slot of a name that follows those with the slots `before`, or what is wrong with it.
fn slot_of(
    section: &Section,
    wide: Option<(&Unpivot, usize)>,
    name: &str,
    before: &[Slot],
) -> Result<Slot, &'static str> {
    let index = match (column_named(section, name), wide) {
        _ if name.is_empty() => return Ok(Slot::Unnamed),
        (_, Some((unpivot, value))) if unpivot.lists(name) => return Ok(Slot::Heading(value)),
        (Some(index), _) => index,
        _ if same_name(name, BATCH_COLUMN) => return Ok(Slot::Passed),
        (None, Some((unpivot, value))) if unpivot.heading.is_some() => {
            return Ok(Slot::Heading(value));
        }
        (None, Some(_)) => return Err("the section has no such column or heading"),
        (None, None) => return Err("the section has no such column"),
    };
    match wide {
        // An export has it, and the database works it out again.
        _ if section.columns[index].computed.is_some() => Ok(Slot::Passed),
        Some((unpivot, _)) if unpivot.labels(section).contains(&index) => {
            Err("in a wide sheet, the headings give this column")
        }
        Some((unpivot, _)) if unpivot.cells(section).contains(&index) => {
            let is_other = |slot: &&Slot| matches!(slot, Slot::Follower(it) if *it != index);
            match before.iter().rfind(|slot| !is_other(slot)) {
                Some(Slot::Heading(_) | Slot::Passed) => Ok(Slot::Follower(index)),
                _ => Err("this column has to follow the heading that it belongs to, once"),
            }
        }
        _ if before.contains(&Slot::Column(index)) => Err(NAMED_TWICE),
        _ => Ok(Slot::Column(index)),
    }
}

impl Sheet<'_> {
    /// Matches the names of a header to the section's columns.
    pub fn slots(&self, names: &[&str], line: Option<u64>, faults: &mut Faults) -> Vec<Slot> {
        let wide = unpivot_of(self.section, names);
        let mut headings = std::collections::HashSet::new();
        let mut slots = Vec::new();
        for name in names {
            let slot = slot_of(self.section, wide, name, &slots).and_then(|slot| match slot {
                Slot::Heading(_) if !headings.insert(single_spaced(name)) => Err(NAMED_TWICE),
                slot => Ok(slot),
            });
            slots.push(slot.unwrap_or_else(|problem| {
                self.misshapen(faults, line, (name, ""), problem);
                Slot::Passed
            }));
        }
        slots
    }
}
