//! Telling a row whose key has changed from one that was deleted and another that was added.
//!
//! A file has no journal, so only a row's other cells can show that it is still the same row.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use geostrata_core::key_text;
use geostrata_model::{Error, KeyKind, Result, Value};

use super::Edits;
use crate::Guard;

/// A digest of a row's cells outside the key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Content {
    hash: u64,
    has_shape: bool,
    has_values: bool,
}

impl Content {
    pub fn of<'v>(cells: impl IntoIterator<Item = &'v Value>) -> Self {
        let mut hasher = DefaultHasher::new();
        let mut has_shape = false;
        let mut has_values = false;
        for cell in cells {
            has_shape |= matches!(cell, Value::Geometry(_));
            has_values |= *cell != Value::Null;
            match cell {
                Value::Null => 0_u8.hash(&mut hasher),
                Value::Binary(bytes) | Value::Geometry(bytes) => (1_u8, bytes).hash(&mut hasher),
                other => (2_u8, other.to_string()).hash(&mut hasher),
            }
        }
        Self { hash: hasher.finish(), has_shape, has_values }
    }
}

/// The contents of a layer's edited and deleted rows.
#[derive(Default)]
pub(super) struct Contents {
    /// For each edited row, as the file has it.
    pub given: Vec<Content>,
    /// For each edited row that is not new, as it went out.
    pub replaced: HashSet<Content>,
    /// For each deleted row.
    pub deleted: Vec<Content>,
}

impl Contents {
    /// Stops a file in which most rows have the cells that went out under another surrogate id.
    pub fn require_ids_kept(&self, edits: &Edits<'_>, rows: usize, guard: Guard) -> Result<()> {
        let deleted = HashSet::<&Content>::from_iter(&self.deleted);
        let was_another_rows = |content: &&Content| {
            content.has_shape && (self.replaced.contains(content) || deleted.contains(content))
        };
        let moved = self.given.iter().filter(was_another_rows).count();
        let is_surrogate = edits.table.key_kind == KeyKind::Surrogate;
        if is_surrogate && moved > 1 && moved * 2 > rows && guard == Guard::Stop {
            return Err(Error::refused(format!(
                "{moved} of its {rows} rows went out under another id, so a program has numbered them afresh"
            ))
            .in_column(&edits.table.key_names().join(","))
            .with_hint("save the file again and keep its ids, as `ogr2ogr -preserve_fid` does; or add --force"));
        }
        Ok(())
    }

    /// Makes one row of a deleted row and a new one with equal cells, where `is_one_row` says so.
    /// Returns the places among the edited rows of those that it does not say so of.
    pub fn pair(
        &self,
        edits: &mut Edits<'_>,
        is_one_row: impl Fn(Evidence) -> bool,
    ) -> Vec<(usize, Vec<Value>)> {
        let mut candidates: HashMap<Content, (Vec<&Vec<Value>>, Vec<usize>)> = HashMap::new();
        for (content, key) in self.deleted.iter().zip(&edits.list.deleted) {
            candidates.entry(*content).or_default().0.push(key);
        }
        for (place, (content, row)) in self.given.iter().zip(&edits.list.rows).enumerate() {
            if let Some((_, new)) = candidates.get_mut(content).filter(|_| row.origin.is_none()) {
                new.push(place);
            }
        }
        let width = edits.table.columns.len();
        let mut paired = HashSet::new();
        let mut doubtful = Vec::new();
        for (content, (gone, new)) in candidates {
            let evidence = match (gone.len(), new.len()) {
                (1, 1) if content.has_shape => Evidence::Place,
                (1, 1) if content.has_values => Evidence::Values,
                _ => Evidence::Weak,
            };
            for (key, place) in gone.into_iter().zip(new) {
                if is_one_row(evidence) {
                    let row = &mut edits.list.rows[place];
                    (row.origin, row.id) = (Some(key.clone()), None);
                    row.cells.retain(|(index, _)| *index >= width);
                    paired.insert(key_text(key));
                } else if evidence == Evidence::Values {
                    doubtful.push((place, key.clone()));
                }
            }
        }
        edits.list.deleted.retain(|key| !paired.contains(&key_text(key)));
        doubtful
    }
}

/// How strongly equal cells suggest that a deleted row and a new one are the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Evidence {
    /// No other deleted or new row has those cells, and they include a geometry.
    Place,
    /// No other deleted or new row has those cells.
    Values,
    /// Several rows have them, or they are all null.
    Weak,
}
