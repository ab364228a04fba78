//! The database side: all that reads and writes the database, as the session's account.
//!
//! A message may have been made up. Rows are therefore read only through the session, and a
//! position can only narrow what that shows.

mod base;
mod checkin;
mod checkout;
mod edits;
mod pins;
mod receipts;
mod refresh;
mod selection;

use geostrata_model::{Error, StateId};

/// Says that the edits are safe, if they have made a state.
pub(crate) fn after_commit(error: Error, state: Option<StateId>) -> Error {
    let Some(state) = state else { return error };
    error
        .and_hint(format!("the edits are in state {state}, and checking in again finishes the job"))
}
