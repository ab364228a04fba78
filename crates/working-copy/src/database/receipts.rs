//! What the database remembers of checkins, so that none is taken twice.
//!
//! The database and the file cannot commit together, and the database goes first. In the same
//! transaction as the state it stores two entries, named by the journal's last mark and the
//! version:
//!
//! - The changes. If the file still has that mark, its own commit never happened, and they are
//!   what its edits are merged against. They are deleted once the file has committed.
//! - The ids of the new rows. They stay, since a copy of the file may bring those rows again.

use std::collections::{BTreeSet, HashMap};

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use geostrata_access::CHECKIN_CHANGES;
use geostrata_core::packed::{pack_json, unpack};
use geostrata_core::{Database, Draft, Snapshot, Version};
use geostrata_load::returning::{Changes, Edits, Returned};
use geostrata_model::{Error, ErrorKind, Result, Rows};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::row_sets::each_batch;

/// One event's number and random token. Copies of a file share the marks from before they parted.
type Mark = (i64, i64);

/// The marks of all the events of a journal. They all come with a checkin, since an earlier one
/// whose connection was cut may still commit while this one is on its way.
pub(super) struct Marks(BTreeSet<Mark>);

impl Marks {
    pub fn read(rows: &dyn Rows) -> Result<Self> {
        let mut marks = Vec::new();
        each_batch(rows, |batch| {
            let column = |index| batch.column(index).as_primitive::<Int64Type>().values().iter();
            marks.extend(column(0).copied().zip(column(1).copied()));
            Ok(())
        })?;
        Ok(Self(BTreeSet::from_iter(marks)))
    }

    /// That of the newest event, if there is any.
    pub fn last(&self) -> Option<Mark> {
        self.0.last().copied()
    }
}

/// The id of each new row of a table with a surrogate key, by its token.
type Ids = HashMap<i64, i64>;

/// The receipts of the checkins from one base.
pub(super) struct Receipts {
    version: u64,
    changes_kind: String,
    ids_kind: String,
    /// The ids that new rows have been given.
    ids: Ids,
    /// The changes of the file's last checkin, if that was interrupted.
    taken: Option<Changes>,
    /// The kind and name of the entries to delete once the file has committed.
    pub spent: Vec<(String, String)>,
}

/// Reads JSON, packed or not. The first release packed none.
fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    let unpacked = unpack(text, usize::MAX);
    serde_json::from_slice(unpacked.as_deref().unwrap_or(text.as_bytes())).map_err(|cause| {
        Error::new(ErrorKind::Damaged, "the record of an earlier checkin cannot be read")
            .because(cause)
    })
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("receipts have only keys that JSON can spell")
}

impl Receipts {
    /// Reads them. The version must be locked, so that none is added meanwhile.
    pub fn find(db: &Database, marks: &Marks, base: &Snapshot, version: &Version) -> Result<Self> {
        let version = version.id.0;
        let changes_kind = format!("{CHECKIN_CHANGES}{}", base.token());
        let ids_kind = format!("checkin-ids-{}", base.token());
        let (mut ids, mut spent, mut last) = (Ids::new(), Vec::new(), None);
        for (_, json) in db.entries(&ids_kind)? {
            ids.extend(parse::<Ids>(&json)?);
        }
        for (name, json) in db.entries(&changes_kind)? {
            let (mark, written): (Mark, u64) = parse(&name)?;
            if marks.0.contains(&mark) {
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

    /// The part of the file's edits that the database has had before. The new rows among them get
    /// their ids back.
    pub fn take_earlier(&mut self, edits: &mut [Edits<'_>]) -> Changes {
        let mut taken = self.taken.take().unwrap_or_default();
        for edits in edits {
            edits.restore_ids(&self.ids);
            taken.add_rows_of_other_copies(edits);
        }
        taken
    }

    /// Has a draft store the receipt of a checkin.
    pub fn issue(&mut self, draft: &mut Draft, mark: Mark, returned: &Returned<'_>) {
        let name = to_json(&(mark, self.version));
        draft.set_entry(&self.changes_kind, &name, &pack_json(&returned.changes()));
        let rows = returned.edits().iter().flat_map(Edits::rows);
        let ids = Ids::from_iter(rows.filter_map(|row| Some((row.token, row.id?))));
        if !ids.is_empty() {
            draft.set_entry(&self.ids_kind, &name, &to_json(&ids));
        }
        self.spent.push((self.changes_kind.clone(), name));
    }
}
