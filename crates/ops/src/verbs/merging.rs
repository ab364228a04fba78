//! Reconciling and posting.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use geostrata_core::{Counts, Digest, MergeOptions, Outcome, Posting, Preview, Version};
use geostrata_model::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::versions::parent_of;
use crate::options::{Merging, Message, Previewing, Selected, scope};
use crate::reports::Written;
use crate::values::TextOrState;
use crate::{Caller, Failure, Operation};

/// Bring the parent's changes into a version
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Reconcile {
    /// The version to bring up to date
    pub version: String,
    /// How to merge.
    #[serde(flatten)]
    pub merging: Merging,
    /// A dry run, or its token.
    #[serde(flatten)]
    pub preview: Previewing,
}

impl Operation for Reconcile {
    type Report = Written;
    const NAME: &str = "reconcile";

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let session = self.preview.session(caller);
        let version = session.version(&self.version)?.name;
        Ok(Written::of(&version, &session.reconcile(&version, self.merging.options())?, caller))
    }
}

/// Reconcile every version that you may write to, parents first, carrying on past conflicts
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct ReconcileAll {
    /// How to merge.
    #[command(flatten)]
    #[serde(flatten)]
    pub merging: Merging,
    /// A dry run, or its token.
    #[command(flatten)]
    #[serde(flatten)]
    pub preview: Previewing,
}

/// What reconciling every version did.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Reconciled {
    /// The rows that changed, over all versions.
    #[serde(flatten)]
    pub counts: Counts,
    /// The open conflicts of all versions.
    pub conflicts: usize,
    /// The versions that conflicts stopped.
    pub conflicted: Vec<String>,
    /// Each version's result.
    pub versions: Vec<VersionResult>,
    /// True for a dry run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
    /// After a dry run, the token for `expect`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen: Option<String>,
}

/// What reconciling one of several versions came to.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum VersionResult {
    /// It was reconciled, or conflicts stopped it.
    Done(Written),
    /// It could not be reconciled.
    Failed {
        /// The version.
        version: String,
        /// Why not.
        error: Failure,
    },
}

type Results = Vec<(Version, Result<Outcome>)>;

impl ReconcileAll {
    /// Reconciles each version as its own dry run has shown. That could not foresee what the
    /// parent gains in this run, so in a version whose parent has just moved no side is favored.
    fn as_shown(&self, shown: Results, caller: &Caller<'_>) -> Result<Results> {
        let tokens: HashMap<_, _> = shown
            .into_iter()
            .filter_map(|(version, done)| Some((version.id, done.ok()?.seen?)))
            .collect();
        let moved = RefCell::new(HashSet::new());
        caller.session.each_reconcilable(|version| {
            let is_foreseen = version.parent.is_none_or(|parent| !moved.borrow().contains(&parent));
            let expect = tokens.get(&version.id).filter(|_| is_foreseen).cloned();
            let options = self.merging.options();
            let options =
                MergeOptions { favor: options.favor.filter(|_| expect.is_some()), ..options };
            let session = caller.session.previewing(Preview { dry_run: false, expect });
            let outcome = session.reconcile(&version.name, options)?;
            moved.borrow_mut().extend(outcome.state.map(|_| version.id));
            Ok(outcome)
        })
    }
}

impl Operation for ReconcileAll {
    type Report = Reconciled;
    const NAME: &str = "reconcileAll";

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let preview = self.preview.preview();
        let session =
            caller.session.previewing(Preview { dry_run: preview.is_set(), expect: None });
        let mut results = session.each_reconcilable(|version| {
            session.reconcile(&version.name, self.merging.options())
        })?;
        let seen = preview.decide(|| {
            let tokens = results.iter().map(|(_, done)| done.as_ref().ok().map(|it| &it.seen));
            Ok(tokens.fold(Digest::of("reconcile all"), Digest::with))
        })?;
        if preview.is_set() && !preview.dry_run {
            results = self.as_shown(results, caller)?;
        }
        let mut all = Reconciled { dry_run: preview.dry_run, seen, ..Reconciled::default() };
        for (Version { name, .. }, result) in results {
            all.versions.push(match result {
                Ok(outcome) => {
                    all.counts = all.counts + outcome.counts();
                    all.conflicts += outcome.conflicts.len();
                    all.conflicted.extend((!outcome.conflicts.is_empty()).then(|| name.clone()));
                    VersionResult::Done(Written::of(&name, &outcome, caller))
                }
                Err(error) => {
                    VersionResult::Failed { version: name, error: caller.failure(&error) }
                }
            });
        }
        Ok(all)
    }
}

/// Reconcile a version, then write its changes to its parent as one state
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Post {
    /// The version whose changes to post
    pub version: String,
    /// Only these tables and rows
    #[arg(skip)]
    pub selection: Option<Vec<Selected>>,
    /// How to merge.
    #[command(flatten)]
    #[serde(flatten)]
    pub merging: Merging,
    /// Why.
    #[command(flatten)]
    #[serde(flatten)]
    pub message: Message,
    /// Show what it would do, and write nothing
    #[arg(long)]
    #[serde(default)]
    pub dry_run: bool,
    /// Do exactly what the dry run or review that gave this token showed, or else nothing
    #[arg(long, value_name = "SEEN")]
    pub expect: Option<TextOrState>,
}

impl Operation for Post {
    type Report = Written;
    const NAME: &str = "post";

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let (expect, state) = match self.expect {
            Some(TextOrState::Text(seen)) => (Some(seen), None),
            Some(TextOrState::State(state)) => (None, Some(state)),
            None => (None, None),
        };
        let session = caller.session.previewing(Preview { dry_run: self.dry_run, expect });
        let version = session.writable(&self.version)?;
        let find_table = |name: &str| session.table_of_either_side(&version.name, name);
        let scope = scope(&session, self.selection, find_table)?;
        let posting = Posting { message: self.message.message.as_deref(), expect: state };
        let outcome = session.post(&version.name, &scope, self.merging.options(), posting)?;
        Ok(Written::of(&parent_of(&session, &version)?.unwrap_or(version).name, &outcome, caller))
    }
}
