//! What the database remembers of checkins, so that none is taken twice.
//!
//! The database and the file cannot commit together, and the database goes first. In the same
//! transaction as the state it stores two entries, named by the journal's last mark and the
//! version:
//!
//! - The changes. If the file still has that mark, its own commit never happened, and they are
//!   what its edits are merged against. They are deleted once the file has committed.
//! - The ids of the new rows. They stay, since a copy of the file may bring those rows again.

use std::collections::HashSet;

use geostrata_core::{Database, Draft, Snapshot, Version};
use geostrata_formats::Editor;
use geostrata_model::{Error, ErrorKind, KeyKind, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::changes::{Cell, Change, Changes, TableChanges};
use super::edits::Edits;
use super::journal::{self, Mark};
use super::keys::Ids;

/// The receipts of the checkins from one base.
pub(super) struct Receipts {
    version: u64,
    changes_kind: String,
    ids_kind: String,
    /// The ids that new rows have been given.
    pub ids: Ids,
    /// The changes of the file's last checkin, if that was interrupted.
    taken: Option<Changes>,
    /// The kind and name of the entries to delete once the file has committed.
    pub spent: Vec<(String, String)>,
}

fn parse<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|cause| {
        Error::new(ErrorKind::Damaged, "the record of an earlier checkin cannot be read")
            .because(cause)
    })
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("receipts have only keys that JSON can spell")
}

impl Receipts {
    /// Reads them. The version must be locked, so that none is added meanwhile.
    pub fn find(
        db: &Database,
        editor: &Editor,
        base: &Snapshot,
        version: &Version,
    ) -> Result<Self> {
        let version = version.id.0;
        let [changes_kind, ids_kind] =
            ["changes", "ids"].map(|what| format!("checkin-{what}-{}", base.token()));
        let (mut ids, mut spent, mut last) = (Ids::new(), Vec::new(), None);
        for (_, json) in db.entries(&ids_kind)? {
            ids.extend(parse::<Ids>(&json)?);
        }
        for (name, json) in db.entries(&changes_kind)? {
            let (mark, written): (Mark, u64) = parse(&name)?;
            if journal::has_mark(editor, mark)? {
                // Changes that went to another version are still news to this one.
                last = last.max((written == version).then_some((mark, json)));
                spent.push((changes_kind.clone(), name));
            }
        }
        let taken = last.map(|(_, json)| parse(&json)).transpose()?;
        Ok(Self { version, changes_kind, ids_kind, ids, taken, spent })
    }

    /// Whether an earlier checkin of this file reached the database, and not the file.
    pub fn resumes(&self) -> bool {
        self.taken.is_some()
    }

    /// The part of the file's edits that the database has had before.
    pub fn take_earlier(&mut self, edits: &[Edits]) -> Changes {
        let mut taken = self.taken.take().unwrap_or_default();
        for Edits { layer, rows, .. } in edits {
            let table = &layer.table;
            let at = taken.0.iter().position(|changes| changes.table == table.name).unwrap_or_else(
                || {
                    taken.0.push(TableChanges::new(table));
                    taken.0.len() - 1
                },
            );
            let sent = &mut taken.0[at].rows;
            let tokens = HashSet::<i64>::from_iter(sent.iter().map(|row| row.token));
            // Another copy brought this row. Starting from nulls, cells agree or else conflict.
            for row in
                rows.iter().filter(|row| row.before.is_none() && !tokens.contains(&row.token))
            {
                let id = self.ids.get(&row.token).filter(|_| table.key_kind == KeyKind::Surrogate);
                sent.extend(id.map(|&id| Change {
                    origin: None,
                    token: row.token,
                    cells: vec![(table.index_of(table.key[0]), Cell(id.into()))],
                }));
            }
        }
        taken
    }

    /// Has a draft store the receipt of a checkin.
    pub fn issue(&mut self, draft: &mut Draft, mark: Mark, changes: &Changes, drawn: &Ids) {
        let name = to_json(&(mark, self.version));
        draft.set_entry(&self.changes_kind, &name, &to_json(changes));
        if !drawn.is_empty() {
            draft.set_entry(&self.ids_kind, &name, &to_json(drawn));
        }
        self.spent.push((self.changes_kind.clone(), name));
    }
}

/// Deletes those of the entries that are still there.
pub(super) fn discard(db: &Database, spent: &[(String, String)]) -> Result<()> {
    for (kind, name) in spent {
        if db.entry(kind, name)?.is_some() {
            db.set_entry(kind, name, None)?;
        }
    }
    Ok(())
}
