//! Who sees and who changes versions and markers.

use geostrata_core::{
    Deletion, Marker, State, Unposted, Version, VersionEdit, VersionId, VersionStatus, Visibility,
    no_version,
};
use geostrata_model::{Error, ErrorKind, Result, StateId};

use crate::session::forbidden;
use crate::{Accounts, Role, Session};

/// The marker that Ed-Fi's clients read when they ask for a snapshot. It decides what every one of
/// them gets, so only admins set it.
pub const SNAPSHOT_MARKER: &str = "edfi-snapshot";

impl Session {
    fn owns(&self, owner: &str) -> bool {
        self.db().acts_for(owner)
    }

    /// Whether the account sees a version.
    pub fn sees_version(&self, id: VersionId) -> Result<bool> {
        self.db().sees_version(id)
    }

    /// The version with this name.
    pub fn version(&self, name: &str) -> Result<Version> {
        let version = self.db().version(name)?;
        if self.sees_version(version.id)? { Ok(version) } else { Err(no_version(name)) }
    }

    /// The version with this id, deleted or not; none if the account does not see it.
    pub fn version_by_id(&self, id: VersionId) -> Result<Option<Version>> {
        self.sees_version(id)?.then(|| self.db().version_by_id(id)).transpose()
    }

    /// The version with this name, if the account may write to it.
    pub fn writable(&self, name: &str) -> Result<Version> {
        if name.contains('@') {
            let error = Error::invalid("the past cannot be changed");
            return Err(error.with_hint("name a version, without @"));
        }
        let version = self.version(name)?;
        self.require_writable(&version).map(|()| version)
    }

    pub(crate) fn require_writable(&self, version: &Version) -> Result<()> {
        self.require(Role::Editor)?;
        if version.visibility == Visibility::Public || self.owns(&version.owner) {
            return Ok(());
        }
        let (name, owner) = (&version.name, &version.owner);
        Err(forbidden(format!(
            "version {name} is protected: only its owner ({owner}) and admins write to it"
        ))
        .with_hint("create a version from it, and edit that"))
    }

    /// Whether the account may alter or delete a version.
    pub fn may_alter(&self, version: &Version) -> bool {
        self.role() >= Role::Editor && self.owns(&version.owner)
    }

    /// Whether the account may write to a version.
    pub fn may_write(&self, version: &Version) -> bool {
        self.require_writable(version).is_ok()
    }

    fn owned(&self, name: &str) -> Result<Version> {
        let version = self.version(name)?;
        self.require(Role::Editor)?;
        let refusal = || forbidden(format!("only {} and admins may do that", version.owner));
        if self.owns(&version.owner) { Ok(version) } else { Err(refusal()) }
    }

    /// The versions as a tree: each is followed by its descendants, with their depths.
    pub fn versions(&self) -> Result<Vec<(Version, usize)>> {
        self.among_seen(self.db().versions()?, |(version, _)| version.id)
    }

    /// The tree of versions, with changes ahead and behind, and conflicts.
    pub fn version_statuses(&self) -> Result<Vec<VersionStatus>> {
        let mut statuses = self.among_seen(self.db().version_statuses()?, |s| s.version.id)?;
        for status in statuses.iter_mut().filter(|_| self.grants().is_some()) {
            let Some(parent) = status.version.parent else { continue };
            let base = self.in_sight(self.db().snapshot_of(status.version.base)?)?;
            let measure = |to: StateId| {
                let diff = base.compare(&base.sibling(to)?, None)?;
                let definitions = diff.tables.iter().map(|table| table.schema_changes().len());
                Ok::<_, Error>((diff.counts(), definitions.sum()))
            };
            (status.ahead, status.ahead_schema) = measure(status.version.head)?;
            (status.behind, status.behind_schema) = measure(self.db().version_by_id(parent)?.head)?;
            if status.conflicts > 0 {
                let conflicts = self.conflicts(&status.version.name, None)?;
                status.conflicts = conflicts.iter().filter(|conflict| conflict.is_open()).count();
            }
        }
        Ok(statuses)
    }

    /// Creates a version that the account owns.
    pub fn create_version(
        &self,
        name: &str,
        from: &str,
        description: &str,
        visibility: Visibility,
    ) -> Result<Version> {
        self.require(Role::Editor)?;
        self.db().create_version_at(name, &self.reference(from)?, description, visibility)
    }

    /// Changes a version that the account owns.
    pub fn alter_version(&self, name: &str, edit: VersionEdit) -> Result<Version> {
        self.db().alter_version(&self.owned(name)?.name, edit)
    }

    /// Fails unless a version that the account owns would still have an owner who can sign in. An
    /// owner that it has already may be the login name of a command's user, and can stay.
    pub fn check_new_owner(&self, version: &str, owner: &str) -> Result<()> {
        if self.owned(version)?.owner.to_lowercase() == owner.to_lowercase() {
            return Ok(());
        }
        match Accounts(self.db()).get(owner) {
            Err(error) if error.kind() == ErrorKind::NotFound => Err(Error::invalid(format!(
                "{owner:?} has no account, and so cannot own a version"
            ))),
            found => found.map(drop),
        }
    }

    /// Deletes a version that the account owns. Its children move up to its parent.
    pub fn delete_version(&self, name: &str, unposted: Unposted) -> Result<Deletion> {
        let version = self.owned(name)?;
        self.require_own_changes(&version)?;
        let below = self.db().versions()?.into_iter().map(|(version, _)| version);
        let below: Vec<Version> = below.filter(|child| child.parent == Some(version.id)).collect();
        if below.len() > self.among_seen(below, |child| child.id)?.len() {
            return Err(forbidden(
                "a private version builds on it, so only an admin may delete it",
            ));
        }
        // Someone may create a private child while the deletion waits for its lock.
        let deletion = self.db().remove_version(&version.name, unposted)?;
        Ok(Deletion { children: self.among_seen(deletion.children, |child| child.id)?, ..deletion })
    }

    /// Fails unless the account could itself have made all of a version's changes.
    pub(crate) fn require_own_changes(&self, version: &Version) -> Result<()> {
        if self.grants().is_none() || version.parent.is_none() {
            return Ok(());
        }
        let (base, head) =
            (self.db().snapshot_of(version.base)?, self.db().snapshot_of(version.head)?);
        self.db().require_allowed(&base, &head, &base.diff(&head)?)
    }

    /// The markers, oldest state first.
    pub fn markers(&self) -> Result<Vec<Marker>> {
        Ok(self.placed_markers()?.into_iter().map(|(marker, _)| marker).collect())
    }

    /// The same, each with its state.
    pub fn placed_markers(&self) -> Result<Vec<(Marker, State)>> {
        let placed = |marker: Marker| self.db().state(marker.state).map(|state| (marker, state));
        let placed = self.db().markers()?.into_iter().map(placed).collect::<Result<_>>()?;
        self.among_seen(placed, |(_, state)| state.version)
    }

    /// Fails if the account could not create a version with this name.
    pub fn check_version_name(&self, name: &str) -> Result<()> {
        self.require(Role::Editor).and_then(|()| self.db().check_version_name(name))
    }

    /// Names the state at a reference.
    pub fn create_marker(&self, name: &str, at: &str) -> Result<Marker> {
        let is_shared = name.to_lowercase() == SNAPSHOT_MARKER;
        self.require(if is_shared { Role::Admin } else { Role::Editor })?;
        self.db().create_marker_at(name, self.snapshot(at)?.id())
    }

    /// Deletes a marker that the account made.
    pub fn delete_marker(&self, name: &str) -> Result<Marker> {
        self.require(Role::Editor)?;
        let named = |marker: &Marker| marker.name.to_lowercase() == name.to_lowercase();
        match self.markers()?.into_iter().find(named) {
            None => Err(geostrata_core::no_marker(name)),
            Some(marker) if self.owns(&marker.author) => self.db().delete_marker(name),
            Some(marker) => {
                Err(forbidden(format!("only {} and admins may do that", marker.author)))
            }
        }
    }
}
