//! `strata version`

use std::collections::HashMap;

use geostrata_core::{Counts, Database, Unposted, Version, VersionEdit, VersionStatus};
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
    },
    /// Draw the tree of versions, with changes ahead of and behind each parent
    #[command(after_help = "Changes are rows inserted (+), updated (~) and deleted (-).")]
    List,
    /// Change a version's name, description or owner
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
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    let db = context.open()?;
    match args {
        Args::Create { name, from, description } => {
            created(&db, &db.create_version(&name, &from, &description.unwrap_or_default())?)
        }
        Args::List => list(&db),
        Args::Alter { name, changes: Changes { rename, description, owner } } => {
            let version = db.alter_version(
                &name,
                VersionEdit { name: rename, description, owner, visibility: None },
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
    json!({
        "name": version.name,
        "parent": parent.map(|parent| &parent.name),
        "head": version.head,
        "base": parent.map(|_| version.base),
        "created": version.created,
        "owner": version.owner,
        "description": version.description,
    })
}

fn list(db: &Database) -> Result<Report> {
    let _progress = Meter::new("Comparing versions");
    let (statuses, now) = (db.version_statuses()?, db.now());
    let by_id: HashMap<_, _> =
        statuses.iter().map(|status| (status.version.id, &status.version)).collect();
    let objects = statuses.iter().map(|status| {
        let parent = status.version.parent.and_then(|parent| by_id.get(&parent).copied());
        let changes = |counts, schema| merged(json!(counts), json!({ "schema_changes": schema }));
        let standing = json!({
            "ahead": changes(status.ahead, status.ahead_schema),
            "behind": changes(status.behind, status.behind_schema),
            "conflicts": status.conflicts,
        });
        merged(version_json(&status.version, parent), standing)
    });
    let rows = statuses.iter().zip(branches(&statuses)).map(|(status, branch)| {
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
            version.owner.as_str().into(),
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
