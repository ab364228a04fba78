//! What a receipt holds, and what it says of where a file came from.

use std::path::Path;
use std::time::SystemTime;

use geostrata_core::{CatalogEntry, Database, Draft, Receipt, Snapshot};
use geostrata_model::{Error, ErrorKind, Result, Table, TableId, Token};
use serde::{Deserialize, Serialize};

use super::edits::EditList;

/// Marks a place that a partial export of a table has come back from. Its text is empty.
#[derive(Default, Serialize, Deserialize)]
struct PartialExport(String);

impl CatalogEntry for PartialExport {
    const KIND: &str = "partial-export-from";
    const IS_TEXT: bool = true;
}

/// Where a file has come from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// Its path, or the name of its package and who sent that.
    pub(super) name: String,
    /// When the file at that path was created. Editing it in place does not change that.
    created: Option<SystemTime>,
}

/// How much two places have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Nearness {
    Elsewhere,
    /// The name is the same, but another file may have been saved under it.
    SameName,
    SameFile,
}

impl Place {
    /// That of a file on this computer.
    pub fn of_file(path: &Path) -> Self {
        let name = path.canonicalize().as_deref().unwrap_or(path).display().to_string();
        Self { name, created: path.metadata().and_then(|about| about.created()).ok() }
    }

    pub(crate) fn of_package(name: &str, submitter: &str) -> Self {
        Self { name: format!("{name} from {submitter}"), created: None }
    }

    pub(super) fn nearness(&self, other: &Self) -> Nearness {
        match self.name == other.name {
            true if self.created.is_some() && self.created == other.created => Nearness::SameFile,
            true => Nearness::SameName,
            false => Nearness::Elsewhere,
        }
    }

    fn entry_name(&self, table: &Table) -> String {
        format!("{} {}", table.id.0, self.name)
    }

    pub(super) fn note_partial_export(&self, draft: &mut Draft, table: &Table) {
        draft.put_entry(&self.entry_name(table), &PartialExport::default());
    }

    /// Fails for a file with no record, if a partial export of the table has come from here. It is
    /// likely to be that export, corrected and without its record.
    pub(crate) fn require_no_partial_export(&self, db: &Database, table: &Table) -> Result<()> {
        if db.entries_of::<PartialExport>().get(&self.entry_name(table))?.is_none() {
            return Ok(());
        }
        Err(Error::refused("a partial export has come back under this name before, and this file has no record of one")
            .in_table(&table.name)
            .with_hint("send it together with its .strata file; or if it is no export, give it another name"))
    }
}

/// What a receipt holds for one layer.
#[derive(Serialize, Deserialize)]
pub(super) struct Content<L> {
    /// Counts the receipts of this layer of the export.
    pub number: usize,
    /// The receipt of the same copy that this one takes the place of.
    pub continues: Option<usize>,
    pub place: Place,
    /// Whether it is of a checkin, and so has only the new rows.
    pub is_checkin: bool,
    pub edits: L,
}

/// The receipts for a table of one export of `base`, or of all of them; oldest first.
pub(super) fn read(
    draft: &Draft,
    base: &Snapshot,
    subject: (Option<Token>, TableId),
) -> Result<Vec<(Content<EditList>, Receipt)>> {
    let parse = |mut receipt: Receipt| {
        let content =
            serde_json::from_slice(&std::mem::take(&mut receipt.content)).map_err(|cause| {
                Error::new(ErrorKind::Damaged, "the receipt of a file cannot be read")
                    .because(cause)
            })?;
        Ok((content, receipt))
    };
    draft.receipts(base.id(), subject)?.into_iter().map(parse).collect()
}
