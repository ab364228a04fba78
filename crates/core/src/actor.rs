//! Who is writing, and how much they may change.

use std::sync::Arc;

use geostrata_model::{Constraint, Error, ErrorKind, Result, Table};

use crate::constraints::{Violation, violations};
use crate::store::segment::Pick;
use crate::{Database, Diff, SchemaChange, Seen, Sight, Snapshot, TableDiff, VersionId, parallel};

/// Someone other than the owner of the process, such as a server's user.
#[derive(Clone)]
pub struct Actor {
    /// The name recorded on their states, versions, markers and batches.
    pub name: String,
    /// The tables and rows that they may change, if not all. Then they may change no definition.
    pub limit: Option<Arc<dyn Sight>>,
    /// Whether they see the private versions of others.
    pub is_admin: bool,
}

impl Actor {
    /// An admin who goes by this name.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), limit: None, is_admin: true }
    }
}

impl Database {
    /// The same database, on which every edit and post is made by `actor`. Reading is not limited.
    pub fn acting_as(&self, actor: Actor) -> Self {
        Self { actor: Some(Arc::new(actor)), ..self.clone() }
    }

    /// The name that is recorded on what this handle writes.
    pub fn author(&self) -> String {
        let own = || self.store.environment.author();
        self.actor.as_ref().map_or_else(own, |actor| actor.name.clone())
    }

    /// Whether the actor has the rights of this owner.
    pub fn acts_for(&self, owner: &str) -> bool {
        let is_owner = |actor: &Actor| actor.name.to_lowercase() == owner.to_lowercase();
        self.actor.as_ref().is_none_or(|actor| actor.is_admin || is_owner(actor))
    }

    /// Whether the actor sees a version. What lies below a private version shows its rows, and so
    /// is as private.
    pub fn sees_version(&self, id: VersionId) -> Result<bool> {
        if self.actor.as_ref().is_none_or(|actor| actor.is_admin) {
            return Ok(true);
        }
        Ok(self.private_to(id)?.iter().all(|owner| self.acts_for(owner)))
    }

    pub(crate) fn limit(&self) -> Option<&Arc<dyn Sight>> {
        self.actor.as_ref()?.limit.as_ref()
    }

    /// How much of a table the actor may change at a state.
    pub fn changeable(&self, at: &Snapshot, table: &Table) -> Result<Seen> {
        self.limit().map_or(Ok(Seen::Rows(Vec::new())), |limit| at.seen_by(&**limit, table))
    }

    /// Fails unless the actor may change every row of a table, for work that reads all of it. An
    /// actor with a limit is not told whether the table exists.
    pub fn require_whole(&self, at: &Snapshot, table: &str) -> Result<()> {
        if self.limit().is_none() {
            return Ok(());
        }
        match at.schema.find(table).map(|table| self.changeable(at, table)).transpose()? {
            Some(seen) if seen.is_everything() => Ok(()),
            _ => Err(forbidden(format!("this needs an editor who has every row of {table}"))),
        }
    }

    /// Fails unless the actor may make every change of `diff`, which leads from `before` to `after`.
    pub fn require_allowed(&self, before: &Snapshot, after: &Snapshot, diff: &Diff) -> Result<()> {
        if self.limit().is_none() {
            return Ok(());
        }
        let refuse = |what| Err(forbidden(format!("{} may not change {what}", self.author())));
        for table in diff.tables.iter().filter(|table| !table.schema_changes().is_empty()) {
            // Whoever may change a row may give it its table's first attachment.
            let comes_with_attachment = table.schema_changes() == [SchemaChange::CreateTable]
                && table.counts().inserted > 0
                && after.schema.is_usual_attachment_table(table.table());
            if !comes_with_attachment {
                return refuse("the definitions of tables");
            }
        }
        if !diff.views.is_empty() && !after.has_only_lapses(before, diff)? {
            return refuse("the definitions of views, domains and rules");
        }
        for table in &diff.tables {
            let files = after.schema.linked_files(table.table());
            if !self.may_change(before, after, table)?
                || self.changes_shared_files(before, table)?
                || files.map(|files| self.gains_files(before, after, diff, files)).transpose()?
                    == Some(true)
            {
                return refuse("some of the rows that this would change");
            }
        }
        Ok(())
    }

    /// Whether each row that differs is the actor's to change, both as it was and as it is now.
    fn may_change(&self, before: &Snapshot, after: &Snapshot, diff: &TableDiff) -> Result<bool> {
        let then = self.changeable(before, diff.table_before())?;
        let now = self.changeable(after, diff.table())?;
        if then.is_everything() && now.is_everything() {
            return Ok(true);
        }
        let old = diff.old.clone().seen(then);
        let new = diff.new.clone().seen(now);
        let rows = |picks: &[Pick]| picks.iter().filter(|pick| pick.is_some()).count();
        let allowed = parallel::map(diff.changed()?, |changed| {
            Ok(rows(&old.find(&changed.keys)?) == rows(&changed.old)
                && rows(&new.find(&changed.keys)?) == rows(&changed.new))
        })?;
        Ok(!allowed.contains(&false))
    }

    /// Whether a difference changes a file that is also linked to a row which is not the actor's.
    fn changes_shared_files(&self, before: &Snapshot, diff: &TableDiff) -> Result<bool> {
        for (links, link) in before.schema.links_to_files(diff.table_before()) {
            let all = before.view(links)?;
            let own = all.clone().seen(self.changeable(before, links)?);
            for changed in diff.changed()? {
                let files = changed.old_rows().present();
                if link.children(&diff.old, &files, &all)?
                    != link.children(&diff.old, &files, &own)?
                {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Whether the actor comes by a stored attachment of someone else's, by linking a row to it.
    fn gains_files(
        &self,
        before: &Snapshot,
        after: &Snapshot,
        diff: &Diff,
        files: &Arc<Table>,
    ) -> Result<bool> {
        let own = |at: &Snapshot| {
            let view = at.counterpart(files)?;
            self.changeable(at, view.table()).map(|seen| view.seen(seen))
        };
        let gained = TableDiff::new(own(before)?, own(after)?, Vec::new())?.counts().inserted;
        Ok(gained > diff.of(files).map_or(0, |diff| diff.counts().inserted))
    }

    /// Fails unless the actor may make every change that a merge leaves over its target. Keeping
    /// one's own side of a constraint undoes the change to another row, which may be anyone's.
    pub(crate) fn require_own_result(&self, target: &Snapshot, merged: &Snapshot) -> Result<()> {
        match self.limit() {
            Some(_) => self.require_allowed(target, merged, &target.diff(merged)?),
            None => Ok(()),
        }
    }

    /// Fails on the first broken constraint, naming no row that is beyond the actor's limit.
    pub(crate) fn enforce(&self, before: &Snapshot, after: &Snapshot, diff: &Diff) -> Result<()> {
        let Some(violation) = violations(before, after, diff, 1)?.into_iter().next() else {
            return Ok(());
        };
        Err(self.violation_error(&violation, after)?)
    }

    /// A violation as the actor is told of it.
    pub(crate) fn violation_error(&self, violation: &Violation, at: &Snapshot) -> Result<Error> {
        let concealed = self.limit().map(|_| self.concealed(violation, at)).transpose()?;
        concealed.flatten().map_or_else(|| violation.error(at), Ok)
    }

    fn concealed(&self, violation: &Violation, at: &Snapshot) -> Result<Option<Error>> {
        for row in std::iter::once(&violation.row).chain(&violation.other) {
            let (view, key) = (at.view(&row.table)?, row.keys());
            if view.find(&key)?[0].is_some()
                && !view.seen(self.changeable(at, &row.table)?).find(&key)?[0].is_some()
            {
                let message = "it breaks a constraint together with a row that is not yours";
                let error =
                    Error::new(ErrorKind::Constraint, message).breaking(&violation.constraint);
                // Of two rows with one unique value, the other one may be the actor's own.
                for own in std::iter::once(&violation.row).chain(&violation.other) {
                    if at
                        .view(&own.table)?
                        .seen(self.changeable(at, &own.table)?)
                        .find(&own.keys())?[0]
                        .is_some()
                    {
                        return Ok(Some(error.in_table(&own.table.name).at_key(own.show())));
                    }
                }
                return Ok(Some(error));
            }
        }
        if let Constraint::References { table, .. } = &violation.constraint
            && let Some(parent) = at.schema.by_id(*table)
            && matches!(self.changeable(at, parent)?, Seen::Nothing)
        {
            let message = "it refers to a row that does not exist, in a table that is not yours";
            let error = Error::new(ErrorKind::Constraint, message);
            return Ok(Some(error.breaking(&violation.constraint)));
        }
        Ok(None)
    }
}

pub(crate) fn forbidden(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Forbidden, message).with_hint("an admin can widen the account's grants")
}
