//! Checking a file's position, and finding the rows that the file stands for.

use std::sync::Arc;

use geostrata_access::{Grant, Session};
use geostrata_core::{Snapshot, TableView, Version};
use geostrata_load::Guard;
use geostrata_load::returning::Lacking;
use geostrata_model::{Error, ErrorKind, Extent, Hint, Result, Table, hint};

use super::selection::{Selection, through};
use crate::layer::Layer;
use crate::messages::{Describe, Described, LayerForm};
use crate::position::{Position, Tracked};
use crate::{Message, RowSets};

fn name_a_base() -> Hint {
    hint!(
        "name the state that the file's edits were made over, as with " {base = "default"}
        "; all that differs from it then counts as an edit"
    )
}

fn take_edited_rows(version: &str) -> Hint {
    hint!(
        "the edits are still in the file: " {base = version} " with " {edited_only = true}
        " takes the rows that were edited, as the file has them, and " {dry_run = true}
        " shows that first"
    )
}

/// The state that a file shows where it has not been edited.
pub(super) struct Base<'a> {
    pub session: &'a Session,
    pub position: &'a Position,
    /// As the account sees it.
    pub snapshot: Snapshot,
    pub selection: Selection,
}

/// The rows of the base that a layer stands for: those that it was given, and that the account
/// still sees. No other row is compared, changed or deleted for it.
pub(super) struct Given {
    /// The extent is still to be applied.
    pub view: TableView,
    pub extent: Option<Extent>,
    /// Whether the account's grants on the table are not those that the layer was written under.
    pub has_other_grants: bool,
}

/// The state of a position, as the account sees it.
pub(super) fn snapshot(session: &Session, position: &Position) -> Result<Snapshot> {
    if position.database != session.database_token()? {
        return Err(Error::refused("the file was checked out of another database")
            .with_hint(hint!("check it in to that one; or " {..name_a_base()})));
    }
    session.follower_position(position.state, position.token).map_err(|error| {
        let own = version(session, position, None);
        let own = own.as_ref().map_or("default", |version| &version.name);
        let (problem, hint) = match error.kind() {
            ErrorKind::Refused => {
                ("which this database does not have, as when a backup is restored", name_a_base())
            }
            ErrorKind::Pruned => ("which has been pruned", take_edited_rows(own)),
            ErrorKind::NotFound => {
                ("whose version the account does not see", take_edited_rows(own))
            }
            _ => return error,
        };
        Error::new(error.kind(), format!("the file is at state {}, {problem}", position.state))
            .with_hint(hint)
    })
}

/// The version that a file's edits go to: the one that is named, or else its own.
pub(super) fn version(
    session: &Session,
    position: &Position,
    named: Option<&str>,
) -> Result<Version> {
    if let Some(name) = named {
        return session.version(name);
    }
    let message = match session.version_by_id(position.version)? {
        Some(version) if !version.deleted => return Ok(version),
        Some(version) => format!("the file's version, {}, has been deleted", version.name),
        None => "the account does not see the file's version".to_owned(),
    };
    Err(Error::not_found(message)
        .with_hint(hint!("name another version for its edits with " {version})))
}

/// Records that the file follows `version`, and shows `at`.
pub(super) fn move_to(
    session: &Session,
    position: &mut Position,
    version: &Version,
    at: &Snapshot,
) -> Result<()> {
    position.database = session.database_token()?;
    position.version = version.id;
    position.state = at.id();
    position.token = at.token();
    Ok(())
}

impl<'a> Base<'a> {
    pub fn of(session: &'a Session, position: &'a Position) -> Result<Self> {
        let snapshot = snapshot(session, position)?;
        Ok(Self { session, position, snapshot, selection: Selection::of(position)? })
    }

    /// A layer's table, unless the account does not see it.
    pub fn table(&self, tracked: &Tracked) -> Option<&Arc<Table>> {
        self.snapshot.schema().by_id(tracked.table)
    }

    fn lacking(&self, tracked: &Tracked, table: &Table, guard: Guard) -> Result<Lacking> {
        if self.position.is_stale {
            return Ok(Lacking::Leave);
        }
        let has_every_row = self.position.window(table).is_none()
            && tracked.grants.is_empty()
            && self.session.sees(&self.snapshot, table)?.is_everything()
            && !self.selection.follows_owners(self.snapshot.schema(), table)
            && self.selection.has_every_row(table)?;
        Ok(Lacking::under(guard, has_every_row))
    }

    /// Matches a layer of the file to its table.
    pub fn layer(&self, form: &LayerForm, guard: Guard) -> Result<(Layer, Given)> {
        let tracked = self.position.layers.get(form.number);
        let (tracked, table) =
            tracked.zip(tracked.and_then(|it| self.table(it))).ok_or_else(|| {
                Error::not_found("the file has a layer whose table the account does not have")
            })?;
        let layer =
            Layer::new(form, &tracked.name, table.clone(), self.lacking(tracked, table, guard)?);
        let mut sights = self.selection.sights(table)?;
        let has_other_grants =
            self.session.grants_limiting(&self.snapshot, table)? != tracked.grants;
        if has_other_grants && !tracked.grants.is_empty() {
            sights.insert(0, Grant::sight(tracked.grants.clone()));
        }
        let view = through(&self.snapshot, &sights)?.table(&table.name)?;
        let given = Given { view, extent: self.position.window(table), has_other_grants };
        Ok((layer.map_err(|error| error.in_table(&tracked.name))?, given))
    }
}

impl Message for Describe {
    type Reply = Described;

    fn answer(self, session: &Session, _: RowSets) -> Result<(Described, RowSets)> {
        let Self { mut position, version: named, base, guard } = self;
        if let Some((reference, is_stale)) = base {
            let reference = session.reference(&reference)?;
            let schema = reference.snapshot.schema();
            for layer in &mut position.layers {
                let known = schema.by_id(layer.table);
                layer.table = known.map_or_else(|| schema.table(&layer.name), Ok)?.id;
            }
            let version = named.as_ref().map_or(Ok(reference.version), |it| session.version(it))?;
            move_to(session, &mut position, &version, &reference.snapshot)?;
            position.is_stale = is_stale;
        }
        let base = Base::of(session, &position)?;
        version(session, &position, named.as_deref())?;
        let mut tables = Vec::new();
        for tracked in &position.layers {
            tables.push(match base.table(tracked) {
                Some(table) => Some((Table::clone(table), base.lacking(tracked, table, guard)?)),
                None => None,
            });
        }
        Ok((Described { position, tables }, RowSets::default()))
    }
}
