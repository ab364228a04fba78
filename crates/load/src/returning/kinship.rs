//! Comparing a file's edits with those of an earlier return of the same export.
//!
//! An export can be copied. So the file is either that very copy, edited further, or another one.
//! Only what the two have in common can tell which.

use std::collections::{HashMap, HashSet};

use geostrata_core::key_text;
use geostrata_model::{KeyKind, Table, Value};

use super::edits::{EditList, EditedRow};
use super::receipts::Nearness;

/// What shows that a new row of the file is one that came back before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Clue {
    /// Its key in the file, and all its cells.
    Everything,
    /// All its cells.
    Cells,
    /// Its geometry.
    Shape,
    /// All its cells but its geometry, as when it has been moved.
    Attributes,
    /// Only its key in the file. Every copy gives its first new row the same surrogate id.
    Key,
}

/// Whether the file is the copy that came back before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Same,
    Other,
    Unknown,
}

/// How the edits of a file relate to earlier ones.
#[derive(Default)]
pub(super) struct Kinship {
    /// The new rows that both have: their index among the file's rows and among the earlier ones.
    pub new_rows: Vec<(usize, usize, Clue)>,
    /// How many of the earlier edits the file has too.
    pub kept: usize,
    /// How many it has in another form, such as another value for the same cell.
    pub revised: usize,
    /// How many it lacks.
    pub missing: usize,
    /// How many of the revised ones are new rows that have at least half of their cells still.
    alike: usize,
    /// How many of those have their id, no geometry, and only one cell that differs.
    nearly_equal: usize,
}

/// A value as a receipt spells it, which is all that can be compared with one from a receipt.
pub(super) fn spelled(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("values have no keys that JSON cannot spell")
}

/// Whether a row has this value in a cell.
pub(super) fn has_cell(row: &EditedRow, (index, value): &(usize, Value)) -> bool {
    row.cells.iter().any(|(other, given)| {
        other == index && (given == value || spelled(given) == spelled(value))
    })
}

/// The rows that are not new, by the text of the key that they went out with.
pub(super) fn by_origin(list: &EditList) -> HashMap<String, &EditedRow> {
    list.rows.iter().filter_map(|row| Some((key_text(row.origin.as_ref()?), row))).collect()
}

fn shape<'r>(table: &Table, row: &'r EditedRow) -> Option<&'r Value> {
    let column = table.index_of(table.geometry()?.id);
    row.cells.iter().find(|(index, _)| *index == column).map(|(_, value)| value)
}

impl Clue {
    /// Whether two people are unlikely to have made such rows apart.
    pub fn is_firm(self) -> bool {
        !matches!(self, Self::Attributes | Self::Key)
    }

    /// What two rows must have in common; none if the row has nothing of the kind.
    fn of(self, table: &Table, row: &EditedRow) -> Option<String> {
        let own =
            Vec::from_iter(row.cells.iter().filter(|(index, _)| *index < table.columns.len()));
        // A natural key is part of what the row is.
        let natural = Some(&row.key).filter(|_| table.key_kind == KeyKind::Natural);
        Some(match self {
            Self::Everything => spelled(&(&row.key, own)),
            Self::Cells => spelled(&(natural, own)),
            Self::Shape => spelled(&(natural, shape(table, row)?)),
            Self::Attributes => {
                let shape = shape(table, row)?;
                let others = Vec::from_iter(own.iter().filter(|(_, value)| value != shape));
                spelled(&(&row.key, Some(others).filter(|others| !others.is_empty())?))
            }
            // With no id and another geometry, nothing is left to know a row by.
            Self::Key if row.key == [Value::Null] && shape(table, row).is_some() => return None,
            Self::Key => spelled(&row.key),
        })
    }
}

impl Kinship {
    /// The cells of both lists have the same indices.
    pub fn of(table: &Table, now: &EditList, earlier: &EditList) -> Self {
        let mut kinship = Self::default();
        kinship.count_changed_rows(now, earlier);
        kinship.match_new_rows(table, now, earlier);
        kinship
    }

    fn count_changed_rows(&mut self, now: &EditList, earlier: &EditList) {
        let edited = by_origin(now);
        let deleted = HashSet::<String>::from_iter(now.deleted.iter().map(|key| key_text(key)));
        for key in &earlier.deleted {
            *if deleted.contains(&key_text(key)) { &mut self.kept } else { &mut self.missing } += 1;
        }
        for (key, then) in by_origin(earlier) {
            let row = edited.get(&key);
            if deleted.contains(&key) {
                self.revised += 1;
                continue;
            }
            if then.origin.as_ref() != Some(&then.key) {
                *match row {
                    Some(row) if key_text(&row.key) == key_text(&then.key) => &mut self.kept,
                    Some(row) if row.has_new_key() => &mut self.revised,
                    _ => &mut self.missing,
                } += 1;
            }
            for cell in &then.cells {
                *match row {
                    Some(row) if has_cell(row, cell) => &mut self.kept,
                    Some(row) if row.cells.iter().any(|(index, _)| *index == cell.0) => {
                        &mut self.revised
                    }
                    _ => &mut self.missing,
                } += 1;
            }
        }
    }

    fn match_new_rows(&mut self, table: &Table, now: &EditList, earlier: &EditList) {
        let new = |list: &EditList| {
            Vec::from_iter((0..list.rows.len()).filter(|&at| list.rows[at].origin.is_none()))
        };
        let mut ours = new(now);
        let mut theirs = new(earlier);
        for clue in [Clue::Everything, Clue::Cells, Clue::Shape, Clue::Attributes, Clue::Key] {
            let mut waiting: HashMap<String, Vec<usize>> = HashMap::new();
            for &at in theirs.iter().rev() {
                if let Some(sign) = clue.of(table, &earlier.rows[at]) {
                    waiting.entry(sign).or_default().push(at);
                }
            }
            let mut matched = HashSet::new();
            ours.retain(|&at| {
                let found =
                    clue.of(table, &now.rows[at]).and_then(|sign| waiting.get_mut(&sign)?.pop());
                self.new_rows.extend(found.map(|other| (at, other, clue)));
                matched.extend(found);
                found.is_none()
            });
            theirs.retain(|at| !matched.contains(at));
        }
        self.missing += theirs.len();
        for (at, other, clue) in std::mem::take(&mut self.new_rows) {
            let (row, then) = (&now.rows[at], &earlier.rows[other]);
            let has_shape = shape(table, then).is_some();
            let shared = then.cells.iter().filter(|cell| has_cell(row, cell)).count();
            let is_alike = shared * 2 >= then.cells.len() - usize::from(has_shape);
            let has_id = row.key != [Value::Null];
            // Elsewhere and with other values, it is another row that has got a deleted one's id.
            let is_another =
                !is_alike && (has_shape || !has_id) && table.key_kind == KeyKind::Surrogate;
            if clue == Clue::Key && is_another {
                self.missing += 1;
                continue;
            }
            self.new_rows.push((at, other, clue));
            self.kept += usize::from(clue.is_firm());
            self.revised += usize::from(!matches!(clue, Clue::Everything | Clue::Cells));
            self.alike += usize::from(!clue.is_firm() && is_alike);
            let differing = then.cells.len().max(row.cells.len()) - shared;
            self.nearly_equal += usize::from(
                clue == Clue::Key && has_id && !has_shape && shared > 0 && differing == 1,
            );
        }
    }

    /// `nearness` says how near the file's place is to the earlier one's.
    pub fn verdict(&self, nearness: Nearness) -> Verdict {
        let Self { kept, revised, missing, alike, nearly_equal, .. } = *self;
        let signs = kept + if nearness == Nearness::SameFile { nearly_equal } else { 0 };
        match nearness {
            _ if kept > 0 && revised + missing == 0 => Verdict::Same,
            Nearness::Elsewhere if kept + nearly_equal > 0 => Verdict::Unknown,
            // Where the two have changed one cell, the merge reports a conflict.
            Nearness::Elsewhere => Verdict::Other,
            _ if signs > 0 && kept + revised >= missing => Verdict::Same,
            _ if alike + missing > 0 => Verdict::Unknown,
            _ => Verdict::Other,
        }
    }
}
