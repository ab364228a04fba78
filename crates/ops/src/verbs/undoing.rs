//! Undoing a state, and going back to one.

use geostrata_access::{Role, Session};
use geostrata_core::{Draft, Version};
use geostrata_model::{Error, Result, hint};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::options::{Merging, Message, Previewing, Selected, scope};
use crate::reports::Written;
use crate::values::TextOrState;
use crate::{Caller, Operation};

/// Starts a draft of the version that was named, or else of the one that a state belongs to.
fn edit_named_or(session: &Session, named: Option<&str>, owner: &Version) -> Result<Draft> {
    if named.is_none() && owner.deleted {
        let message =
            format!("that state was made in version {}, which has been deleted", owner.name);
        return Err(
            Error::invalid(message).with_hint(hint!("name the version to change with " {version}))
        );
    }
    let name = named.unwrap_or(&owner.name);
    session.unlimited_editor(name)?.edit(name)
}

/// Undo one state's changes, as a new state, keeping what was done since
#[derive(Clone, Debug, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Revert {
    /// The state's id, or a reference to it
    pub state: TextOrState,
    /// The version to change [default: the one that made the state]
    #[arg(long, value_name = "V")]
    pub version: Option<String>,
    /// How to merge.
    #[command(flatten)]
    #[serde(flatten)]
    pub merging: Merging,
    /// Why.
    #[command(flatten)]
    #[serde(flatten)]
    pub message: Message,
    /// A dry run, or its token.
    #[command(flatten)]
    #[serde(flatten)]
    pub preview: Previewing,
}

impl Operation for Revert {
    type Report = Written;
    const NAME: &str = "revert";

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let session = self.preview.session(caller);
        session.require(Role::Editor)?;
        let found = session.reference(&match self.state {
            TextOrState::State(id) => format!("@{id}"),
            TextOrState::Text(id) if id.parse::<u64>().is_ok() => format!("@{id}"),
            TextOrState::Text(reference) => reference,
        })?;
        let state = found.snapshot.id();
        let mut draft = edit_named_or(&session, self.version.as_deref(), &found.version)?;
        let conflicts = draft.revert(state, self.merging.options())?;
        if conflicts.is_empty() {
            return Written::commit(
                draft,
                &self.message.or(format!("Revert state {state}")),
                caller,
            );
        }
        Ok(Written::of(
            &draft.version().name,
            &self.preview.preview().stopped_by(conflicts)?,
            caller,
        ))
    }
}

/// Make a version, or some tables or rows, as they were at a reference, as a new state
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Restore {
    /// What to go back to, such as default@2024-05-31
    #[arg(value_name = "REF")]
    pub at: String,
    /// Only these tables and rows. A table has the name that it had at the reference
    #[arg(skip)]
    pub selection: Option<Vec<Selected>>,
    /// The version to change [default: that of REF]
    #[arg(long, value_name = "V")]
    pub version: Option<String>,
    /// Why.
    #[command(flatten)]
    #[serde(flatten)]
    pub message: Message,
    /// A dry run, or its token.
    #[command(flatten)]
    #[serde(flatten)]
    pub preview: Previewing,
}

impl Operation for Restore {
    type Report = Written;
    const NAME: &str = "restore";

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let session = self.preview.session(caller);
        session.require(Role::Editor)?;
        let source = session.reference(&self.at)?;
        let mut draft = edit_named_or(&session, self.version.as_deref(), &source.version)?;
        let now = session.snapshot(&draft.version().name)?;
        let find_table = |name: &str| now.table_to_restore(&source.snapshot, name).cloned();
        let scope = scope(&session, self.selection, find_table)?;
        draft.restore(&source.snapshot, &scope)?;
        Written::commit(draft, &self.message.or(format!("Restore {}", self.at)), caller)
    }
}
