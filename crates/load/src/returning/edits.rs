//! What has been done to one table in a file, in the file's own keys.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use geostrata_core::{Digest, Filter, Schema, Snapshot, key_text};
use geostrata_model::{
    Error, ErrorKind, Field, Fill, KeyKind, Position, Result, Table, Token, Type, Value, hint,
};
use serde::{Deserialize, Serialize};

use super::earlier::Succession;
use super::{Columns, LISTED_PROBLEMS, Rounding};
use crate::Guard;

/// A row of the file that is new, or differs from the one that went out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EditedRow {
    /// Its place in the file, in the terms of [`Edits::new`]'s `position`.
    #[serde(skip)]
    pub number: u64,
    /// In a working copy, what tells it from the new rows of other copies.
    #[serde(skip)]
    pub token: i64,
    /// The key that it went out with; none for a new row.
    pub origin: Option<Vec<Value>>,
    /// Its key in the file. A surrogate one may be null.
    pub key: Vec<Value>,
    /// For a new row with a surrogate key, its id in the database once that is known.
    pub id: Option<i64>,
    /// The edited cells outside the key. Each has its index among the table's columns, which the
    /// added ones follow. For a new row they are the cells that are not null.
    pub cells: Vec<(usize, Value)>,
}

impl EditedRow {
    pub(super) fn id_in_file(&self) -> Option<i64> {
        let [Value::Integer(id)] = self.key[..] else { return None };
        Some(id)
    }

    /// Whether it is new, or has another key than it went out with.
    pub(super) fn has_new_key(&self) -> bool {
        self.origin.as_ref().is_none_or(|origin| *origin != self.key)
    }
}

/// The edits of a table, in the form that a receipt keeps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct EditList {
    pub added: Vec<Field>,
    /// Columns whose inferred type has to be wider for the edited cells.
    pub widened: Vec<Field>,
    pub dropped: Vec<String>,
    /// The columns that have a default, and that the file lacks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub absent: Vec<String>,
    pub deleted: Vec<Vec<Value>>,
    pub rows: Vec<EditedRow>,
}

impl EditList {
    pub fn is_empty(&self) -> bool {
        self.rows.len() + self.deleted.len() + self.added.len() + self.dropped.len() == 0
    }
}

/// The edits of one layer of a file.
pub struct Edits<'a> {
    /// The state that the layer went out from, and its table there.
    pub(crate) base: Snapshot,
    pub(crate) table: Arc<Table>,
    /// The table's name in the version that the edits go to.
    pub(crate) name: String,
    /// The export that it is a copy of; none for a file that has no record of this table.
    pub(super) export: Option<Token>,
    /// Whether it is an export of only some rows.
    pub(super) is_partial: bool,
    pub(crate) list: EditList,
    pub(crate) file: PathBuf,
    position: Box<dyn Fn(u64) -> Position + Sync + 'a>,
    /// The rows that cannot be taken.
    pub(super) problems: Vec<Error>,
    pub(super) succession: Succession,
}

/// Stops a file that lacks most of the rows that went out, until that is confirmed.
pub fn confirm_deletes(deleted: usize, expected: usize, guard: Guard) -> Result<()> {
    if deleted > 1 && deleted * 2 > expected && guard == Guard::Stop {
        return Err(Error::refused(format!("the file would delete {deleted} of {expected} rows"))
            .with_hint(hint!("if that is meant, add " {force = true})));
    }
    Ok(())
}

impl<'a> Edits<'a> {
    /// No edited rows yet, for a layer of `file` that went out from `table` at `base`. `position`
    /// says where the row with a [number](EditedRow::number) stands in the file.
    pub fn new(
        (base, table): (&Snapshot, &Arc<Table>),
        (file, export): (PathBuf, Option<Token>),
        columns: &Columns,
        position: impl Fn(u64) -> Position + Sync + 'a,
    ) -> Self {
        let absent = table.columns.iter().zip(&columns.in_file).filter(|(column, field)| {
            field.is_none() && matches!(table.fill_of(column), Some(Fill::Default(_)))
        });
        let list = EditList {
            absent: absent.map(|(column, _)| column.name.clone()).collect(),
            added: columns.added.clone(),
            dropped: columns.dropped.clone(),
            ..EditList::default()
        };
        Self {
            base: base.clone(),
            table: table.clone(),
            name: table.name.clone(),
            export,
            is_partial: false,
            list,
            file,
            position: Box::new(position),
            problems: Vec::new(),
            succession: Succession::default(),
        }
    }

    /// The table that they are edits of, as it went out.
    pub fn table(&self) -> &Arc<Table> {
        &self.table
    }

    /// Whether nothing has been edited.
    pub fn is_empty(&self) -> bool {
        self.list.is_empty() && self.problems.is_empty()
    }

    /// The new and edited rows.
    pub fn rows(&self) -> &[EditedRow] {
        &self.list.rows
    }

    /// What they do to the columns that the table has in `version`, in words.
    pub(super) fn alterations(&self, version: &Schema) -> Vec<String> {
        let name = &self.name;
        let type_now = |column: &str| Some(version.find(name)?.column(column).ok()?.ty);
        let mut notices = Vec::new();
        for field in self.list.added.iter().chain(&self.list.widened) {
            let (column, ty) = (&field.name, field.ty);
            match type_now(column) {
                None => notices.push(format!("{name}: added column {column} ({ty})")),
                Some(old) if old == ty => {}
                Some(old) => {
                    notices.push(format!("{name}: widened column {column} from {old} to {ty}"))
                }
            }
        }
        let dropped = self.list.dropped.iter().filter(|column| type_now(column).is_some());
        notices.extend(dropped.map(|column| format!("{name}: dropped column {column}")));
        notices
    }

    /// Adds them to what a dry run has seen.
    pub fn add_to(&self, digest: Digest) -> Digest {
        let EditList { added, dropped, deleted, rows, .. } = &self.list;
        let digest = digest.with((self.base.token(), self.table.id, added, dropped));
        let digest = deleted.iter().fold(digest, Digest::with);
        rows.iter().fold(digest, |digest, row| digest.with((&row.origin, &row.key, &row.cells)))
    }

    /// Compares a row of the file with the one that went out, and gives nothing if it is unedited.
    ///
    /// `given` has a value for each of the table's columns, and then for each added one. `written`
    /// may stop short of the added ones.
    pub fn compare(
        &self,
        number: u64,
        mut given: Vec<Value>,
        written: Option<&[Value]>,
        rounding: Rounding,
    ) -> Option<EditedRow> {
        let table = &self.table;
        let mut is_edited = Vec::with_capacity(given.len());
        for (index, value) in given.iter_mut().enumerate() {
            let old = written.and_then(|written| written.get(index)).unwrap_or(&Value::Null);
            let ty = table.columns.get(index).map_or(Type::Text, |column| column.ty);
            let is_kept = rounding.keeps(old, value, ty);
            if is_kept && old != value {
                value.clone_from(old);
            }
            is_edited.push(!is_kept);
        }
        if written.is_some() && !is_edited.contains(&true) {
            return None;
        }
        // A reference of several columns is edited as a whole, so that it can be followed.
        for (_, columns) in self.base.schema().references_from(table) {
            if columns.iter().any(|&index| is_edited[index]) {
                columns.iter().for_each(|&index| is_edited[index] |= given[index] != Value::Null);
            }
        }
        table.key.iter().for_each(|&id| is_edited[table.index_of(id)] = false);
        // Sized exactly, since a file may have millions of edited rows.
        let mut cells =
            Vec::with_capacity(is_edited.iter().filter(|&&is_edited| is_edited).count());
        let key = table.key_of(&given);
        cells.extend(given.into_iter().enumerate().filter(|(index, _)| is_edited[*index]));
        Some(EditedRow {
            number,
            origin: written.map(|written| table.key_of(written)),
            key,
            cells,
            ..EditedRow::default()
        })
    }

    /// Adds a row that [`compare`](Self::compare) gave.
    pub fn add(&mut self, row: EditedRow) {
        self.list.rows.push(row);
    }

    /// Gives new rows the surrogate ids that `ids` has for their [tokens](EditedRow::token).
    pub fn restore_ids(&mut self, ids: &HashMap<i64, i64>) {
        let is_surrogate = self.table.key_kind == KeyKind::Surrogate;
        for row in self.list.rows.iter_mut().filter(|row| is_surrogate && row.origin.is_none()) {
            row.id = ids.get(&row.token).copied();
        }
    }

    /// Notes the keys of rows that went out, and that the file no longer has.
    pub fn delete(&mut self, keys: impl IntoIterator<Item = Vec<Value>>) {
        self.list.deleted.extend(keys);
    }

    /// Notes that a row cannot be taken. All such rows are reported together.
    pub fn refuse(&mut self, error: Error, number: Option<u64>) {
        if self.problems.len() < LISTED_PROBLEMS {
            let error = error.in_file(&self.file).in_table(&self.table.name);
            self.problems.push(number.map(&self.position).into_iter().fold(error, Error::at));
        }
    }

    pub(crate) fn position(&self, row: &EditedRow) -> Position {
        (self.position)(row.number)
    }

    pub(super) fn locate(&self, error: Error, row: &EditedRow) -> Error {
        error.in_file(&self.file).at(self.position(row))
    }

    /// Refuses the rows whose natural key is null, or is another row's.
    pub(super) fn check_keys(&mut self) -> Result<()> {
        if self.table.key_kind == KeyKind::Surrogate {
            return Ok(());
        }
        let moved = || self.list.rows.iter().filter(|row| row.has_new_key());
        let complete = moved().map(|row| row.key.clone()).filter(|key| !key.contains(&Value::Null));
        let filter = Filter {
            keys: Some(complete.collect()),
            columns: Some(self.table.key_names()),
            ..Filter::default()
        };
        let stored = self.base.table(&self.table.name)?.scan(&filter)?.values()?;
        let mut taken = HashSet::<String>::from_iter(stored.iter().map(|key| key_text(key)));
        for given_up in moved().filter_map(|row| row.origin.as_ref()).chain(&self.list.deleted) {
            taken.remove(&key_text(given_up));
        }
        let names = self.table.key_names();
        let mut new = HashSet::new();
        for row in std::mem::take(&mut self.list.rows) {
            if !row.has_new_key() {
                self.add(row);
                continue;
            }
            let text = key_text(&row.key);
            let duplicate = |problem| Error::new(ErrorKind::DuplicateKey, problem).at_key(&text);
            let error = match row.key.iter().position(|value| *value == Value::Null) {
                Some(null) => Error::new(ErrorKind::Constraint, "the key has no value")
                    .in_column(&names[null])
                    .with_hint("fill it in"),
                None if taken.contains(&text) => {
                    duplicate("another row of the table has this key, though the file may not have been given it")
                        .with_hint("give the row another key")
                }
                None if !new.insert(text.clone()) => {
                    duplicate("two rows have this key").with_hint("change one of them")
                }
                None => {
                    self.add(row);
                    continue;
                }
            };
            self.refuse(error, Some(row.number));
        }
        Ok(())
    }
}
