//! Creating, listing, changing and deleting versions.

use std::collections::HashMap;

use geostrata_access::Session;
use geostrata_core::{Counts, Unposted, Version, VersionEdit, VersionStatus, Visibility};
use geostrata_model::{Moment, Result, StateId};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::options::Previewing;
use crate::reports::TableChange;
use crate::values::word;
use crate::{Caller, Operation};

/// A version.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Version")]
pub struct VersionInfo {
    /// Its name.
    pub name: String,
    /// Its parent; null for `default`.
    pub parent: Option<String>,
    /// Its newest state.
    pub head: StateId,
    /// The parent's state that it was created from or last reconciled with.
    pub base: Option<StateId>,
    /// When it was created.
    #[schemars(with = "Moment")]
    pub created: Timestamp,
    /// Who may alter and delete it.
    pub owner: String,
    /// What it is for.
    pub description: String,
    /// What others may do with it.
    pub visibility: Visibility,
}

/// One version.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct OneVersion {
    /// The version.
    pub version: VersionInfo,
}

/// A version's parent; none for `default`.
pub(crate) fn parent_of(session: &Session, version: &Version) -> Result<Option<Version>> {
    version.parent.map_or(Ok(None), |parent| session.version_by_id(parent))
}

impl VersionInfo {
    fn of(version: &Version, parent: Option<&Version>) -> Self {
        Self {
            name: version.name.clone(),
            parent: parent.map(|parent| parent.name.clone()),
            head: version.head,
            base: version.parent.map(|_| version.base),
            created: version.created,
            owner: version.owner.clone(),
            description: version.description.clone(),
            visibility: version.visibility,
        }
    }
}

impl OneVersion {
    fn of(session: &Session, version: &Version) -> Result<Self> {
        Ok(Self { version: VersionInfo::of(version, parent_of(session, version)?.as_ref()) })
    }
}

/// List the versions, each before its children, with changes ahead of and behind each parent
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct ListVersions {
    /// Only the versions with this visibility
    #[arg(long, value_parser = word::<Visibility>())]
    pub visibility: Option<Visibility>,
    /// False leaves out ahead, behind and conflicts, which take time
    #[arg(skip)]
    pub status: Option<bool>,
}

/// The tree of versions.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Versions {
    /// Each is followed by its descendants.
    pub versions: Vec<ListedVersion>,
}

/// A version, where it stands, and what the account may do with it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ListedVersion {
    /// The version.
    #[serde(flatten)]
    pub version: VersionInfo,
    /// What it has changed since its base.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ahead: Option<Divergence>,
    /// What its parent has changed since its base.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub behind: Option<Divergence>,
    /// The open conflicts between the two.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conflicts: Option<usize>,
    /// How many ancestors it has.
    pub depth: usize,
    /// Whether the account may write to it.
    pub may_edit: bool,
    /// Whether it may also write to the parent.
    pub may_post: bool,
    /// Whether it may alter and delete it.
    pub may_alter: bool,
}

/// What one side has changed since the base.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Divergence {
    /// The rows.
    #[serde(flatten)]
    pub counts: Counts,
    /// How many changes to definitions.
    pub schema_changes: usize,
}

impl Operation for ListVersions {
    type Report = Versions;
    const NAME: &str = "listVersions";
    const READS_ONLY: bool = true;

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let session = &caller.session;
        let tree: Vec<(Version, usize, Option<VersionStatus>)> = if self.status == Some(false) {
            session.versions()?.into_iter().map(|(version, depth)| (version, depth, None)).collect()
        } else {
            let statuses = session.version_statuses()?.into_iter();
            statuses.map(|status| (status.version.clone(), status.depth, Some(status))).collect()
        };
        let by_id: HashMap<_, _> = tree.iter().map(|(version, ..)| (version.id, version)).collect();
        let wanted =
            tree.iter().filter(|(it, ..)| self.visibility.is_none_or(|only| it.visibility == only));
        let listed = wanted.map(|(version, depth, status)| {
            let parent = version.parent.and_then(|parent| by_id.get(&parent).copied());
            let status = status.as_ref();
            let may_edit = session.may_write(version);
            ListedVersion {
                version: VersionInfo::of(version, parent),
                ahead: status
                    .map(|it| Divergence { counts: it.ahead, schema_changes: it.ahead_schema }),
                behind: status
                    .map(|it| Divergence { counts: it.behind, schema_changes: it.behind_schema }),
                conflicts: status.map(|it| it.conflicts),
                depth: *depth,
                may_edit,
                may_post: may_edit && parent.is_some_and(|parent| session.may_write(parent)),
                may_alter: session.may_alter(version),
            }
        });
        Ok(Versions { versions: listed.collect() })
    }
}

/// Show a version
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct GetVersion {
    /// The version
    pub name: String,
}

impl Operation for GetVersion {
    type Report = OneVersion;
    const NAME: &str = "getVersion";
    const READS_ONLY: bool = true;

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        OneVersion::of(&caller.session, &caller.session.version(&self.name)?)
    }
}

/// Create a version to edit in isolation
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct CreateVersion {
    /// Its name, which ignores case and may hold /
    pub name: String,
    /// Where it starts; that version becomes its parent [default: default]
    #[arg(long, value_name = "REF")]
    pub from: Option<String>,
    /// What it is for
    #[arg(long, value_name = "TEXT")]
    pub description: Option<String>,
    /// What a server lets others than its owner and the admins do [default: public]
    #[arg(long, value_parser = word::<Visibility>())]
    pub visibility: Option<Visibility>,
}

impl Operation for CreateVersion {
    type Report = OneVersion;
    const NAME: &str = "createVersion";

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let version = caller.session.create_version(
            &self.name,
            caller.or_usual(self.from.as_deref()),
            &self.description.unwrap_or_default(),
            self.visibility.unwrap_or_default(),
        )?;
        OneVersion::of(&caller.session, &version)
    }
}

/// Change a version's name, description, owner or visibility
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
#[command(group = clap::ArgGroup::new("change").required(true).multiple(true)
    .args(["name", "description", "owner", "visibility"]))]
pub struct AlterVersion {
    /// The version
    #[arg(value_name = "NAME")]
    pub version: String,
    /// A new name
    #[arg(long = "rename", value_name = "NAME")]
    pub name: Option<String>,
    /// A new description
    #[arg(long, value_name = "TEXT")]
    pub description: Option<String>,
    /// A new owner; through a server, one who has an account
    #[arg(long, value_name = "NAME")]
    pub owner: Option<String>,
    /// What a server lets others than its owner and the admins do from now on
    #[arg(long, value_parser = word::<Visibility>())]
    pub visibility: Option<Visibility>,
}

impl Operation for AlterVersion {
    type Report = OneVersion;
    const NAME: &str = "alterVersion";

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let Self { version, name, description, owner, visibility } = self;
        // On a database of one's own, owners are login names, which need no account.
        if let Some(owner) = owner.as_ref().filter(|_| caller.transfer.is_some()) {
            caller.session.check_new_owner(&version, owner)?;
        }
        let edit = VersionEdit { name, description, owner, visibility };
        OneVersion::of(&caller.session, &caller.session.alter_version(&version, edit)?)
    }
}

/// Delete a version; its children move up to its parent
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct DeleteVersion {
    /// The version
    pub name: String,
    /// Give up the changes that it has not posted
    #[arg(long)]
    #[serde(default)]
    pub force: bool,
    /// A dry run, or its token.
    #[command(flatten)]
    #[serde(flatten)]
    pub preview: Previewing,
}

/// A version that has been deleted, or in a dry run would be.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct DeletedVersion {
    /// Its name.
    pub deleted_version: String,
    /// Its children, which move up to its parent.
    pub moved_up: Vec<String>,
    /// Its owner.
    pub owner: String,
    /// The unposted changes that are given up.
    pub tables: Vec<TableChange>,
    /// True for a dry run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
    /// After a dry run, the token for `expect`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen: Option<String>,
}

impl Operation for DeleteVersion {
    type Report = DeletedVersion;
    const NAME: &str = "deleteVersion";

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let session = self.preview.session(caller);
        let owner = session.version(&self.name)?.owner;
        let unposted = if self.force { Unposted::Discard } else { Unposted::Refuse };
        let deletion = session.delete_version(&self.name, unposted)?;
        Ok(DeletedVersion {
            deleted_version: self.name,
            moved_up: deletion.children.into_iter().map(|child| child.name).collect(),
            owner,
            tables: deletion.changes.iter().map(TableChange::from).collect(),
            dry_run: self.preview.dry_run,
            seen: deletion.seen,
        })
    }
}
