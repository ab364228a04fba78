//! What the database side of a working copy needs of a session.

use std::sync::Arc;

use geostrata_core::{
    Conflict, Database, Draft, Outcome, Pin, Sight, Snapshot, Version, no_version,
};
use geostrata_model::{Error, ErrorKind, Result, StateId, Table, Token};

use crate::grant::Granted;
use crate::session::forbidden;
use crate::{Grant, Role, Session};

/// How the kinds of the entries start that hold the changes of an unfinished checkin.
pub const CHECKIN_CHANGES: &str = "checkin-changes-";

impl Grant {
    /// What some grants give to read.
    pub fn sight(grants: Vec<Self>) -> Arc<dyn Sight> {
        Arc::new(Granted { grants, writing: false })
    }
}

impl Session {
    /// What tells the database from all others.
    pub fn database_token(&self) -> Result<Token> {
        self.db().token()
    }

    /// The state that a copy has recorded. It is not found if the account does not see its version.
    pub fn follower_position(&self, state: StateId, token: Token) -> Result<Snapshot> {
        self.in_sight(self.db().follower_position(state, token)?)
    }

    /// The state that was a version's newest when the version was looked up.
    pub fn head_of(&self, version: &Version) -> Result<Snapshot> {
        if !self.sees_version(version.id)? {
            return Err(no_version(&version.name));
        }
        self.in_sight(self.db().snapshot_of(version.head)?)
    }

    /// The grants that decide which rows of a table the account reads; none if it reads them all.
    pub fn grants_limiting(&self, at: &Snapshot, table: &Table) -> Result<Vec<Grant>> {
        let mut limiting = Vec::new();
        if self.sees(at, table)?.is_everything() {
            return Ok(limiting);
        }
        let owners = at.schema().owners_of(table);
        let deciding = Vec::from_iter(owners.iter().map(|owner| &***owner).chain([table]));
        for grant in self.grants().unwrap_or_default() {
            let mut grant = grant.clone();
            grant.read_only = false;
            let alone = Granted { grants: vec![grant.clone()], writing: false };
            if deciding.iter().any(|table| alone.grant_of(table).is_some()) {
                limiting.push(grant);
            }
        }
        Ok(limiting)
    }

    /// The database, for merging a file's edits into a version that the account may write to.
    ///
    /// A merge has to read every row, and commits are checked against the grants as always. The
    /// caller takes the edits only from rows that the account sees, and reports conflicts through
    /// [`stopped_by`](Self::stopped_by).
    pub fn merging_editor(&self, version: &Version) -> Result<&Database> {
        self.require_writable(version).map(|()| self.db())
    }

    /// Starts changing a version. It may have been protected or replaced during the wait for its lock.
    pub fn begin_edit(&self, version: &Version) -> Result<Draft> {
        self.require_writable(version)?;
        let draft = self.db().edit(&version.name)?;
        if draft.version().id != version.id {
            return Err(no_version(&version.name));
        }
        self.require_writable(draft.version()).map(|()| draft)
    }

    /// The outcome of merging edits of the state `base` into `target`, when there are open
    /// conflicts. It has only what the account sees of them.
    pub fn stopped_by(
        &self,
        conflicts: Vec<Conflict>,
        base: StateId,
        target: StateId,
    ) -> Result<Outcome> {
        self.told(Outcome { conflicts, ..Outcome::default() }, [base, base, target])
    }

    fn pin_named(&self, name: &str) -> Result<Option<Pin>> {
        Ok(self.db().pins()?.into_iter().find(|pin| pin.name == name))
    }

    fn owns_pin(&self, pin: &Pin) -> bool {
        self.role() == Role::Admin || pin.account.as_deref() == Some(self.name())
    }

    /// Stores a pin of the account's, unless it is there already.
    pub fn hold_pin(&self, pin: &Pin) -> Result<()> {
        self.require(Role::Editor)?;
        if let Some(version) = pin.version {
            self.version_by_id(version)?
                .ok_or_else(|| Error::not_found("there is no such version"))?;
        }
        let present = self.pin_named(&pin.name)?;
        if present.iter().chain([pin]).any(|pin| !self.owns_pin(pin)) {
            return Err(forbidden(format!("pin {} is another account's", pin.name)));
        }
        if present.is_some_and(|present| Pin { updated: pin.updated, ..present } == *pin) {
            return Ok(());
        }
        self.db().put_pin(pin)
    }

    /// Releases a pin, if the account has one of that name.
    pub fn release_own_pin(&self, name: &str) -> Result<()> {
        if !self.pin_named(name)?.is_some_and(|pin| self.owns_pin(&pin)) {
            return Ok(());
        }
        match self.db().release_pin(name) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            other => other,
        }
    }

    /// Deletes the changes of finished checkins, by the kind and name of their entries. A name
    /// holds a random token of the file's journal, so only someone with the file can know it.
    pub fn discard_checkin_changes(&self, entries: &[(String, String)]) -> Result<()> {
        for (kind, name) in entries.iter().filter(|(kind, _)| kind.starts_with(CHECKIN_CHANGES)) {
            if self.db().entry(kind, name)?.is_some() {
                self.db().set_entry(kind, name, None)?;
            }
        }
        Ok(())
    }
}
