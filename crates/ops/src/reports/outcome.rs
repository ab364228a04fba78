//! What a write did.

use geostrata_core::{Conflict, ConflictKind, Counts, Draft, Outcome, TableCounts, key_text};
use geostrata_model::{Result, StateId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::{Caller, Spelling};

/// What a write did, or in a dry run would do.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Outcome")]
pub struct Written {
    /// The rows that changed, over all tables.
    #[serde(flatten)]
    pub counts: Counts,
    /// How many open conflicts stopped it. If there are any, nothing has changed.
    pub conflicts: usize,
    /// The version that was written to.
    pub version: String,
    /// The tables that changed.
    pub tables: Vec<TableChange>,
    /// The state that it made, if it changed anything.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<StateId>,
    /// The open conflicts, or the first page of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conflict_details: Vec<ConflictSummary>,
    /// In the dry run of a post, how many violations of rules would stop it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub violations: Option<usize>,
    /// Those violations, or the first page of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub violation_details: Vec<super::ViolationInfo>,
    /// The rows that got new surrogate keys.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub renumbered: Vec<Renumbered>,
    /// How many conflicts the favored side won, so that the other side's edit is lost.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub favored: Option<usize>,
    /// True for a dry run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
    /// After a dry run, the token for `expect`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen: Option<String>,
    /// What the user should know about how it went.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
}

/// What changed in one table.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "TableCounts")]
pub struct TableChange {
    /// The table.
    pub table: String,
    /// Its rows.
    #[serde(flatten)]
    pub counts: Counts,
    /// `created` or `dropped`, where a statement or a command did that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub definition: Option<String>,
}

/// A conflict without its rows.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ConflictSummary {
    /// How the changes clash.
    pub kind: ConflictKind,
    /// The table.
    pub table: String,
    /// The row's key; null for a conflict in the definition.
    pub key: Option<String>,
    /// The columns that clash.
    pub columns: Vec<String>,
    /// What happened, in words.
    pub detail: String,
}

/// A new row whose surrogate key was taken.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Renumbered {
    /// Its table.
    pub table: Option<String>,
    /// The key that it had.
    pub old: Json,
    /// The key that it has.
    pub new: Json,
}

impl From<&TableCounts> for TableChange {
    fn from(change: &TableCounts) -> Self {
        Self { table: change.table.clone(), counts: change.counts, definition: None }
    }
}

impl From<&Conflict> for ConflictSummary {
    fn from(conflict: &Conflict) -> Self {
        Self {
            kind: conflict.kind,
            table: conflict.table.name.clone(),
            key: conflict.key.as_deref().map(key_text),
            columns: conflict.columns.clone(),
            detail: conflict.detail.clone(),
        }
    }
}

impl Written {
    /// The outcome of a write to `version`.
    pub fn of(version: &str, outcome: &Outcome, caller: &Caller<'_>) -> Self {
        Self::spelled(version, outcome, caller.spelling, caller.limits.usual_page)
    }

    /// The same with every conflict, for a write on a database of the user's own.
    pub fn whole(version: &str, outcome: &Outcome) -> Self {
        Self::spelled(version, outcome, Spelling::Plain, usize::MAX)
    }

    fn spelled(version: &str, outcome: &Outcome, spelling: Spelling, listed: usize) -> Self {
        let renumbered = outcome.renumbered.iter().map(|row| {
            let change = outcome.changes.iter().find(|change| change.id == row.table);
            let [old, new] = [row.old, row.new].map(|key| spelling.integer(key));
            Renumbered { table: change.map(|change| change.table.clone()), old, new }
        });
        let table = |change: &TableCounts| TableChange {
            definition: outcome.dropped.contains(&change.id).then(|| "dropped".to_owned()),
            ..change.into()
        };
        Self {
            counts: outcome.counts(),
            conflicts: outcome.conflicts.len(),
            version: version.to_owned(),
            tables: outcome.changes.iter().map(table).collect(),
            state: outcome.state,
            conflict_details: outcome.conflicts.iter().take(listed).map(Into::into).collect(),
            violations: Some(outcome.violations.len()).filter(|found| *found > 0),
            violation_details: outcome.violations.iter().take(listed).map(Into::into).collect(),
            renumbered: renumbered.collect(),
            favored: Some(outcome.favored).filter(|favored| *favored > 0),
            dry_run: outcome.seen.is_some(),
            seen: outcome.seen.clone(),
            notices: outcome.renumbering_notice(version).into_iter().collect(),
        }
    }

    /// Commits a draft, and says which tables that created or dropped.
    pub(crate) fn commit(draft: Draft, message: &str, caller: &Caller<'_>) -> Result<Self> {
        let version = draft.version().name.clone();
        let before = draft.base().schema().clone();
        let after = draft.schema().clone();
        let outcome = draft.commit(message)?;
        let mut written = Self::of(&version, &outcome, caller);
        for (table, TableCounts { id, .. }) in written.tables.iter_mut().zip(&outcome.changes) {
            table.definition = match (before.has(*id), after.has(*id)) {
                (false, _) => Some("created".to_owned()),
                (_, false) => Some("dropped".to_owned()),
                _ => None,
            };
        }
        Ok(written)
    }

    /// Adds notices.
    pub fn noting(mut self, notices: impl IntoIterator<Item = String>) -> Self {
        self.notices.extend(notices);
        self
    }
}
