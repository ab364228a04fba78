//! Every violation that some changes hold, for a caller that knows where their rows came from.

use geostrata_model::{Constraint, Error, Result, Table};

use super::{Violation, violations};
use crate::fill::Occasion;
use crate::{Database, Diff, Snapshot, Workspace};

/// The violations in some changes. Each is put into words only on request, since that reads its row.
pub struct Findings {
    db: Database,
    before: Snapshot,
    at: Snapshot,
    diff: Diff,
    found: Vec<Violation>,
}

/// One row that breaks one constraint.
pub struct Finding<'a> {
    all: &'a Findings,
    violation: Violation,
}

impl Database {
    /// Fills some changes in as a commit would, and finds up to about `limit` ways in which they
    /// break a constraint on their own.
    pub fn findings(&self, changes: Workspace, limit: usize) -> Result<Findings> {
        let Workspace { base, mut work } = changes;
        work.cascade(&base)?;
        work.fill(&base, Occasion::Edit((&self.author(), self.now())))?;
        let diff = base.diff(&work)?;
        let found = violations(&base, &work, &diff, limit)?;
        Ok(Findings { db: self.clone(), before: base, at: work, diff, found })
    }
}

impl Findings {
    /// Each of them, by table and constraint.
    pub fn iter(&self) -> impl Iterator<Item = Finding<'_>> {
        self.found.iter().map(|violation| Finding { all: self, violation: violation.clone() })
    }

    /// The violations of rules that the changes would add, as far as the actor may be told of them.
    pub fn broken_rules(&self) -> Result<Vec<crate::Violation>> {
        self.db.broken_rules(&self.before, &self.at, &self.diff)
    }
}

impl Finding<'_> {
    /// The constraint, which is one of the row's table.
    pub fn constraint(&self) -> &Constraint {
        &self.violation.constraint
    }

    /// The row's table, and its [key](crate::key_text).
    pub fn row(&self) -> (&Table, String) {
        (&self.violation.row.table, self.violation.row.show())
    }

    /// The row with the same unique value, or the one that no longer has what this row refers to.
    pub fn other_row(&self) -> Option<(&Table, String)> {
        self.violation.other.as_ref().map(|other| (&*other.table, other.show()))
    }

    /// Makes a repeated unique value the fault of the other row that has it.
    pub fn blame_other_row(&mut self) {
        if let Violation { row, constraint: Constraint::Unique { .. }, other: Some(other) } =
            &mut self.violation
        {
            std::mem::swap(row, other);
        }
    }

    /// What is wrong. It names no row that is beyond the actor's limit.
    pub fn error(&self) -> Result<Error> {
        self.all.db.violation_error(&self.violation, &self.all.at)
    }
}
