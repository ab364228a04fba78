//! What the database remembers of the exports that have come back, so that a file which comes back
//! again does not bring the same edits twice.
//!
//! A receipt is a catalog entry that is stored in the same transaction as the state that took the
//! edits. It is deleted when the state that was exported is pruned.

use geostrata_model::{Error, ErrorKind, Result, StateId, TableId, Token};
use serde::{Deserialize, Serialize};

use crate::packed::{pack, unpack};
use crate::store::catalog::Tx;
use crate::{Draft, Snapshot};

/// The kind of the entries that hold an [`Undoing`].
const UNDONE: &str = "undone";

/// The record of one return of an export.
#[derive(Clone, Debug)]
pub struct Receipt {
    /// The state that took its edits, or that had them already.
    pub state: StateId,
    /// Whether the version has that state's changes. It has not if they went to another version
    /// and have not been posted, or if a revert or a restore has taken them back.
    pub in_effect: bool,
    /// The other version that has those changes, and has yet to post them.
    pub waits_in: Option<String>,
    /// What was stored.
    pub content: Vec<u8>,
}

/// The states that a revert or a restore takes back, and with them their receipts.
#[derive(Serialize, Deserialize)]
pub(crate) struct Undoing {
    pub first: StateId,
    pub last: StateId,
    /// The only table that it concerns.
    pub table: Option<TableId>,
}

/// The kind of the entries that hold the receipts for the exports of one state.
pub(crate) fn kind(exported: StateId) -> String {
    format!("receipts-{exported}")
}

/// The state whose id ends an entry's name.
fn state_in(name: &str) -> Option<StateId> {
    name.rsplit(' ').next()?.parse().ok().map(StateId)
}

impl Draft {
    /// Has the commit store a receipt for a table of an export of the state `exported`.
    pub fn add_receipt(
        &mut self,
        exported: StateId,
        (export, table): (Token, TableId),
        content: &[u8],
    ) {
        // Several receipts can name one state, when their edits changed nothing.
        let name = format!("{export} {} {}", table.0, Token(self.base.store.environment.random()));
        self.set_entry_of_state(&kind(exported), &name, &pack(content));
    }

    /// Has the commit note which states it takes back.
    pub(crate) fn note_undoing(&mut self, undoing: &Undoing) {
        self.is_undoing = true;
        let json = serde_json::json!(undoing).to_string();
        self.set_entry_of_state(UNDONE, &json, "");
    }

    /// The receipts for a table of one export, or of all exports, of the state `exported`; oldest first.
    pub fn receipts(
        &self,
        exported: StateId,
        (export, table): (Option<Token>, TableId),
    ) -> Result<Vec<Receipt>> {
        let damaged = || Error::new(ErrorKind::Damaged, "the receipt of a file cannot be read");
        let is_wanted = |name: &str| {
            let mut words = name.split(' ').map(str::to_owned);
            words.next().is_some_and(|own| export.is_none_or(|export| export.to_string() == own))
                && words.next() == Some(table.0.to_string())
        };
        let mut entries = self.base.store.catalog.read(|tx| tx.entries(&kind(exported)))?;
        entries.retain(|(name, _)| is_wanted(name));
        let mut receipts = Vec::new();
        for (name, packed) in entries {
            let state = state_in(&name).ok_or_else(damaged)?;
            let catalog = &self.base.store.catalog;
            let has_it = |at: &Snapshot| {
                catalog.read(|tx| at.has_changes_of(tx, state, &undoings(tx, Some(table))?))
            };
            let in_effect = has_it(&self.base)?;
            let other = catalog.read(|tx| tx.highest_reached(state))?;
            let may_wait = !in_effect
                && !other.deleted
                && other.parent.is_some()
                && other.id != self.version().id;
            let waits_in = (may_wait && has_it(&self.base.at(other.head)?)?).then_some(other.name);
            let content = unpack(&packed, usize::MAX).ok_or_else(damaged)?;
            receipts.push(Receipt { state, in_effect, waits_in, content });
        }
        receipts.sort_by_key(|receipt| receipt.state);
        Ok(receipts)
    }
}

/// The states that have taken back changes to all tables or to `table`, each with what it took back.
pub(crate) fn undoings(tx: &Tx<'_>, table: Option<TableId>) -> Result<Vec<(StateId, Undoing)>> {
    let parse = |(name, _): (String, String)| {
        let undoing: Undoing = serde_json::from_str(name.rsplit_once(' ')?.0).ok()?;
        state_in(&name)
            .filter(|_| undoing.table.is_none_or(|only| Some(only) == table))
            .zip(Some(undoing))
    };
    Ok(tx.entries(UNDONE)?.into_iter().filter_map(parse).collect())
}

impl Snapshot {
    /// Whether a state's changes have reached this one, directly or by posts, and have not been
    /// taken back.
    pub(crate) fn has_changes_of(
        &self,
        tx: &Tx<'_>,
        state: StateId,
        undoings: &[(StateId, Undoing)],
    ) -> Result<bool> {
        let mut reached = false;
        for carrier in tx.with_posts(state)? {
            let shown = self.visible(tx.state(carrier)?.version);
            reached |= shown.is_some_and(|own| carrier <= own.upto);
            for (by, Undoing { first, last, .. }) in undoings {
                let covers_it = (*first..=*last).contains(&carrier) && *by > *last;
                if covers_it && self.has_changes_of(tx, *by, undoings)? {
                    return Ok(false);
                }
            }
        }
        Ok(reached)
    }
}
