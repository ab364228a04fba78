//! What the store asks of the code that checks rules. It knows no SQL and no geometry itself.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use geostrata_model::{Extent, Result, RuleDefinition};

use super::Violation;
use crate::parallel::Interrupt;
use crate::{Database, Preview, Snapshot};

/// A state whose rules are being checked. It need not be committed.
pub struct Examined<'a> {
    /// The database, with no limits.
    pub db: Database,
    /// The state.
    pub at: &'a Snapshot,
    /// Is set once nobody waits for the answer.
    pub stop: Arc<AtomicBool>,
}

/// What a rule's query reads.
#[derive(Default)]
pub struct Reads {
    /// The names of the tables, through views too.
    pub tables: Vec<String>,
    /// The columns that its subqueries take from the queries around them.
    pub outer_columns: std::collections::BTreeSet<String>,
}

/// Finds the violations of rules.
pub trait RuleEngine: Send + Sync {
    /// What a query reads. Fails unless it can serve as a rule.
    fn reads(&self, sql: &str, state: &Examined<'_>) -> Result<Reads>;

    /// The query that means the same once tables have the names that `renamed` gives them.
    fn with_tables_renamed(
        &self,
        sql: &str,
        renamed: &dyn Fn(&str) -> Option<String>,
    ) -> Result<String>;

    /// A rule's violations, always in the same order.
    ///
    /// `around` has, for each of a topology rule's tables, the old and new extents of the shapes
    /// that differ between two states. Then it may leave out violations that both states have, as
    /// long as it leaves out the same ones for either state.
    fn violations(
        &self,
        rule: &RuleDefinition,
        state: &Examined<'_>,
        around: Option<&[Vec<Extent>]>,
    ) -> Result<Vec<Violation>>;

    /// The gaps in `after` that are new, or have grown over ground that was no gap in `before`. A gap
    /// is known by no row, so only its shape can tell.
    fn new_gaps(
        &self,
        rule: &RuleDefinition,
        before: &Snapshot,
        after: &Snapshot,
        around: Option<&[Extent]>,
    ) -> Result<Vec<Violation>>;
}

pub(super) fn rule_engine() -> Result<&'static dyn RuleEngine> {
    Ok(crate::engine::engine()?.rules())
}

impl Snapshot {
    pub(super) fn examined(&self) -> Examined<'_> {
        let db = Database { store: self.store.clone(), actor: None, preview: Preview::default() };
        Examined { db, at: self, stop: Interrupt::of_this_thread().flag() }
    }
}
