//! `strata version`

use std::collections::HashMap;

use geostrata_core::{Counts, Database, Unposted, Version, VersionEdit, VersionStatus, Visibility};
use geostrata_load::json;
use geostrata_model::Result;
use serde_json::{Value as Json, json};

use crate::context::Context;
use crate::progress::Meter;
use crate::report::{Report, merged};
use crate::show::outcome::counts_cell;
use crate::text::{FAINT, Line, PLAIN, RED, age, columns};

/// Create, list, change and delete versions
#[derive(clap::Subcommand, Debug)]
pub enum Args {
    /// Create a version to edit in isolation
    Create {
        /// Its name, which ignores case and may hold /
        name: String,
        /// Where it starts; that version becomes its parent
        #[arg(long, value_name = "REF", default_value = "default")]
        from: String,
        /// What it is for
        #[arg(long, value_name = "TEXT")]
        description: Option<String>,
        /// What a server lets others than its owner and the admins do
        #[arg(long, default_value = "public")]
        visibility: VisibilityArg,
    },
    /// Draw the tree of versions, with changes ahead of and behind each parent
    #[command(after_help = "Changes are rows inserted (+), updated (~) and deleted (-).")]
    List {
        /// Only the versions with this visibility
        #[arg(long)]
        visibility: Option<VisibilityArg>,
    },
    /// Change a version's name, description, owner or visibility
    Alter {
        /// The version
        name: String,
        #[command(flatten)]
        changes: Changes,
    },
    /// Delete a version; its children move up to its parent
    Delete {
        /// The version
        name: String,
        /// Give up the changes that it has not posted
        #[arg(long)]
        force: bool,
    },
}

#[derive(clap::Args, Debug)]
#[group(required = true, multiple = true)]
pub struct Changes {
    /// A new name
    #[arg(long, value_name = "NAME")]
    rename: Option<String>,
    /// A new description
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// A new owner
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,
    /// What a server lets others than its owner and the admins do from now on
    #[arg(long)]
    visibility: Option<VisibilityArg>,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
pub enum VisibilityArg {
    Public,
    Protected,
    Private,
}

impl From<VisibilityArg> for Visibility {
    fn from(visibility: VisibilityArg) -> Self {
        match visibility {
            VisibilityArg::Public => Self::Public,
            VisibilityArg::Protected => Self::Protected,
            VisibilityArg::Private => Self::Private,
        }
    }
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    let db = context.open()?;
    match args {
        Args::Create { name, from, description, visibility } => {
            let (from, description) = (db.reference(&from)?, description.unwrap_or_default());
            created(&db, &db.create_version_at(&name, &from, &description, visibility.into())?)
        }
        Args::List { visibility } => list(&db, visibility.map(Into::into)),
        Args::Alter { name, changes: Changes { rename, description, owner, visibility } } => {
            let visibility = visibility.map(Into::into);
            let version = db.alter_version(
                &name,
                VersionEdit { name: rename, description, owner, visibility },
            )?;
            let parent = version.parent.map(|parent| db.version_by_id(parent)).transpose()?;
            let report = Report::new(json!({ "version": version_json(&version, parent.as_ref()) }));
            Ok(report.line(format!("Altered version {}", version.name)))
        }
        Args::Delete { name, force } => {
            let moved =
                db.delete_version(&name, if force { Unposted::Discard } else { Unposted::Refuse })?;
            let moved: Vec<_> = moved.into_iter().map(|child| child.name).collect();
            let lines =
                moved.iter().map(|child| format!("  {child} moved up to its parent").into());
            let report = Report::new(json!({ "deleted_version": name, "moved_up": moved }));
            Ok(report.line(format!("Deleted version {name}")).lines(lines))
        }
    }
}

/// Reports a new version.
pub fn created(db: &Database, version: &Version) -> Result<Report> {
    let parent = version.parent.map(|parent| db.version_by_id(parent)).transpose()?;
    let from = parent.as_ref().map_or("", |parent| &parent.name);
    let line = format!("Created version {} from {from} at state {}", version.name, version.base);
    Ok(Report::new(json!({ "version": version_json(version, parent.as_ref()) })).line(line))
}

fn version_json(version: &Version, parent: Option<&Version>) -> Json {
    json::version(version, parent.map(|parent| parent.name.as_str()))
}

fn list(db: &Database, only: Option<Visibility>) -> Result<Report> {
    let _progress = Meter::new("Comparing versions");
    let (statuses, now) = (db.version_statuses()?, db.now());
    let by_id: HashMap<_, _> =
        statuses.iter().map(|status| (status.version.id, &status.version)).collect();
    let wanted = |status: &VersionStatus| only.is_none_or(|only| status.version.visibility == only);
    let objects = statuses.iter().filter(|status| wanted(status)).map(|status| {
        let parent = status.version.parent.and_then(|parent| by_id.get(&parent).copied());
        merged(version_json(&status.version, parent), json::standing(status))
    });
    let drawn = statuses.iter().zip(branches(&statuses)).filter(|(status, _)| wanted(status));
    let rows = drawn.map(|(status, branch)| {
        let branch = if only.is_none() { branch } else { String::new() };
        let version = &status.version;
        let standing = [
            changes_cell(status.ahead, status.ahead_schema),
            changes_cell(status.behind, status.behind_schema),
            Line::styled(if status.conflicts > 0 { RED } else { PLAIN }, status.conflicts),
        ];
        let mut row = vec![
            Line::styled(FAINT, branch).add(PLAIN, &version.name),
            version.head.to_string().into(),
            age(version.created, now).into(),
            Line::from(version.owner.as_str()).add(
                FAINT,
                match version.visibility {
                    Visibility::Public => "",
                    Visibility::Protected => " (protected)",
                    Visibility::Private => " (private)",
                },
            ),
        ];
        row.extend(if version.parent.is_some() { standing } else { Default::default() });
        row.push(version.description.as_str().into());
        row
    });
    let mut headings = vec!["VERSION", "STATE", "AGE", "OWNER", "AHEAD", "BEHIND", "CONFLICTS"];
    headings.extend(
        by_id.values().any(|version| !version.description.is_empty()).then_some("DESCRIPTION"),
    );
    Ok(Report::new(json!({ "versions": Json::from_iter(objects) })).lines(columns(&headings, rows)))
}

fn changes_cell(rows: Counts, schema_changes: usize) -> Line {
    match (rows.total(), schema_changes) {
        (_, 0) => counts_cell(rows),
        (0, _) => "schema".into(),
        _ => counts_cell(rows).then(" schema"),
    }
}

/// What is drawn before each name.
fn branches(tree: &[VersionStatus]) -> Vec<String> {
    // Going up from the last line: whether a later sibling hangs at each depth.
    let mut continues: Vec<bool> = Vec::new();
    let draw = |status: &VersionStatus| {
        continues.resize(status.depth, false);
        let Some((own, above)) = continues.split_last_mut() else { return String::new() };
        let stems = above.iter().map(|&on| if on { "│  " } else { "   " });
        stems.chain([if std::mem::replace(own, true) { "├─ " } else { "└─ " }]).collect()
    };
    let mut lines: Vec<String> = tree.iter().rev().map(draw).collect();
    lines.reverse();
    lines
}
