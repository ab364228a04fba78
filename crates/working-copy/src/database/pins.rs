//! The pin that keeps a working copy's base from being pruned.

use geostrata_access::{Role, Session};
use geostrata_core::{Keeps, Pin};
use geostrata_model::{Result, StateId, Token};
use jiff::{SignedDuration, Timestamp};

use super::base;
use crate::messages::{Hold, Release};
use crate::position::{Location, Position};
use crate::{Message, RowSets};

/// By location, so that each copy of a file has its own. Only an admin has names that are not
/// marked with the account's, as whoever opens the database's files is one.
fn name(session: &Session, location: &Location, export: Option<Token>) -> String {
    let Location { path, machine } = location;
    if machine.is_none() && session.role() == Role::Admin {
        return format!("checkout:{path}");
    }
    // The export tells apart two checkouts on computers that are clones of each other.
    let copy = machine.unwrap_or_default().0 ^ export.unwrap_or_default().0;
    format!("checkout:{}:{:08x}:{path}", session.name(), copy >> 32)
}

/// Puts the pin of a position on a state, and returns its name. A reader gets none: it has no
/// edits to lose, and must not be able to stop pruning.
pub(super) fn hold(
    session: &Session,
    position: &Position,
    state: StateId,
    keeps: Keeps,
) -> Result<Option<String>> {
    if session.role() < Role::Editor {
        return Ok(None);
    }
    let now = session.now();
    let expires = position.expires.map(|lifetime| {
        let lifetime = SignedDuration::try_from(lifetime).unwrap_or(SignedDuration::MAX);
        now.checked_add(lifetime).unwrap_or(Timestamp::MAX)
    });
    let pin = Pin {
        name: name(session, &position.location, position.export),
        holder: format!("working copy {} of {}", position.location.path, session.name()),
        state,
        keeps,
        updated: now,
        version: Some(position.version),
        account: Some(session.name().to_owned()),
        expires,
    };
    session.hold_pin(&pin).map(|()| Some(pin.name))
}

impl Message for Hold {
    type Reply = Option<String>;

    fn answer(self, session: &Session, _: RowSets) -> Result<(Self::Reply, RowSets)> {
        let position = self.position;
        let state = base::snapshot(session, &position)?.id();
        let name = hold(session, &position, state, Keeps::State)?;
        session.discard_checkin_changes(&position.spent)?;
        Ok((name, RowSets::default()))
    }
}

impl Message for Release {
    type Reply = ();

    fn answer(self, session: &Session, _: RowSets) -> Result<((), RowSets)> {
        session.release_own_pin(&name(session, &self.location, self.export))?;
        Ok(((), RowSets::default()))
    }
}
