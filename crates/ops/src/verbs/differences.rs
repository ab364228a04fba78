//! The differences between two references, or those that a post would make.

use std::sync::Arc;

use geostrata_access::Session;
use geostrata_core::{
    Before, By, Counts, Diff, Preview, Review, SchemaChange, Snapshot, TableDiff, parse_key,
};
use geostrata_load::{DiffOptions, Progress, compare};
use geostrata_model::{Error, Result, StateId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::versions::CreateVersion;
use crate::options::{Paging, Style, Writing};
use crate::reports::{ColumnInfo, RowChange, RowWriter, ViolationInfo};
use crate::{Caller, Connection, FileName, Files, Operation};

/// What is compared.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Compared {
    /// The older side: NAME, or NAME@X for a state id, marker or moment
    #[arg(required = true)]
    pub from: Option<String>,
    /// The newer side
    #[arg(required = true)]
    pub to: Option<String>,
    /// Only the newer side's own changes since the common ancestor
    #[arg(long)]
    #[serde(default)]
    pub common_ancestor: bool,
    /// In place of `from`: compare the parent of the version `to` with what a post would make of it
    #[arg(skip)]
    #[serde(default)]
    pub as_posted: bool,
    /// With `as_posted`, what conflicts
    #[arg(skip)]
    pub by: Option<By>,
    /// With `as_posted`, answer only if the review still has this token
    #[arg(skip)]
    pub expect: Option<String>,
}

/// The two states, and references that will always name them.
pub struct Sides {
    /// The older state.
    pub from: Snapshot,
    /// The newer state. In a review it holds rows that no state has yet.
    pub to: Snapshot,
    pinned: [String; 2],
    review: Option<Arc<Review>>,
}

impl Compared {
    /// Finds the two sides. `usual` is the newer one unless the request names another.
    pub fn sides(&self, session: &Session, usual: &str) -> Result<Sides> {
        let named = self.to.as_deref().unwrap_or(usual);
        let to = session.reference(named)?;
        let pinned = |version: &geostrata_core::Version, at: &Snapshot| {
            format!("{}@{}", if version.deleted { "" } else { &version.name }, at.id())
        };
        let newer = pinned(&to.version, &to.snapshot);
        match (&self.from, self.as_posted) {
            (Some(from), false) => {
                let mut from = session.reference(from)?;
                if self.common_ancestor {
                    from = session.reference(&format!(
                        "@{}",
                        from.snapshot.common_ancestor(&to.snapshot)?.id()
                    ))?;
                }
                let pinned = [pinned(&from.version, &from.snapshot), newer];
                Ok(Sides { from: from.snapshot, to: to.snapshot, pinned, review: None })
            }
            (None, true) => {
                let review = session.review(named, self.by.unwrap_or_default())?;
                Preview { dry_run: false, expect: self.expect.clone() }.require(&review.seen)?;
                let pinned = [pinned(&review.parent, &review.before), newer];
                Ok(Sides {
                    from: review.before.clone(),
                    to: review.after.clone(),
                    pinned,
                    review: Some(review),
                })
            }
            _ => Err(Error::invalid("either from or as_posted is needed, and not both")),
        }
    }
}

impl Sides {
    /// What tells these two from any others, in any copy of the database. A review's changes with
    /// its resolutions.
    pub fn token(&self) -> String {
        let seen = self.review.as_ref().map_or("", |review| &review.seen);
        format!("{:x}-{:x}-{seen}", self.from.token().0, self.to.token().0)
    }

    /// The differences, worked out once for all the pages that are asked of them.
    fn remembered(&self, table: Option<&str>, caller: &Caller<'_>) -> Result<Arc<Diff>> {
        caller.session.remember(format!("diff {} {table:?}", self.token()), || {
            let diff = self.from.compare(&self.to, table)?;
            let weight = diff.tables.iter().map(TableDiff::weight).sum();
            Ok((diff, weight))
        })
    }
}

/// Show or write the exact differences between two references
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct GetDifferences {
    /// The two sides.
    #[command(flatten)]
    #[serde(flatten)]
    pub compared: Compared,
    /// Only this table
    #[arg(long, value_name = "T")]
    pub table: Option<String>,
    /// Only rows that meet this SQL condition, such as "height > 9"
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
    #[serde(rename = "where")]
    pub condition: Option<String>,
    /// How many rows of each table to show
    #[arg(short = 'n', long, value_name = "N")]
    pub limit: Option<usize>,
    /// How those are written.
    #[arg(skip)]
    #[serde(flatten)]
    pub style: Style,
    /// Write the changed rows to a file, marked in the column fme_db_operation
    #[arg(long, value_name = "FILE")]
    pub out: Option<FileName>,
    /// Add the old values of updated rows to the file
    #[arg(long)]
    #[serde(default)]
    pub before: bool,
    /// Once the file is complete, create this version at exactly the newer state
    #[arg(long, value_name = "NAME")]
    pub child_version: Option<String>,
    /// How the file is written.
    #[command(flatten)]
    #[serde(flatten)]
    pub writing: Writing,
}

/// The differences between two states.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Differences {
    /// The rows that differ, over all tables.
    #[serde(flatten)]
    pub counts: Counts,
    /// The older state.
    pub from: StateId,
    /// The newer state. With `as_posted`, it is the parent's, which the post builds on.
    pub to: StateId,
    /// A reference that always names the older side.
    pub from_ref: String,
    /// A reference that always names the newer side.
    pub to_ref: String,
    /// The tables and views that differ.
    pub tables: Vec<TableDifference>,
    /// With `as_posted`, the version that a post writes to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    /// With `as_posted`, how many open conflicts would stop it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conflicts: Option<usize>,
    /// With `as_posted`, how many violations of rules would stop it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub violations: Option<usize>,
    /// Those violations, or the first page of them, each with its place on the map.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub violation_details: Vec<ViolationInfo>,
    /// With `as_posted`, the token that a post takes as `expect`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen: Option<String>,
    /// The file that was written.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// The version that was created.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub child_version: Option<String>,
    /// What the user should know about the file.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
}

/// The differences in one table.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TableDifference {
    /// The table.
    pub table: String,
    /// What tells it from another of its name.
    pub id: String,
    /// The rows that differ.
    #[serde(flatten)]
    pub counts: Counts,
    /// How its definition differs.
    pub schema_changes: Vec<DefinitionChange>,
    /// The first of those rows, if any were asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rows: Option<Vec<RowChange>>,
}

/// A change to a definition.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct DefinitionChange {
    /// In members.
    #[serde(flatten)]
    pub change: SchemaChange,
    /// In words.
    pub text: String,
}

impl DefinitionChange {
    /// Those of one table.
    pub fn all(diff: &TableDiff) -> Vec<Self> {
        let changes = diff.schema_changes().iter();
        changes.map(|change| Self { change: change.clone(), text: change.to_string() }).collect()
    }
}

fn id_of(diff: &TableDiff) -> String {
    format!("{:x}", diff.table().id.0)
}

impl TableDifference {
    pub(crate) fn all(
        diff: &Diff,
        (limit, style): (usize, Style),
        states: [&Snapshot; 2],
        caller: &Caller<'_>,
    ) -> Result<Vec<Self>> {
        let describe = |diff: &TableDiff| {
            let table = diff.table();
            let rows = || {
                let writer = RowWriter::new(style, table, &states, caller)?;
                Result::<_>::Ok(
                    diff.row_changes(limit)?.iter().map(|it| writer.change(table, it)).collect(),
                )
            };
            Ok(Self {
                table: table.name.clone(),
                id: id_of(diff),
                counts: diff.counts(),
                schema_changes: DefinitionChange::all(diff),
                rows: (limit > 0).then(rows).transpose()?,
            })
        };
        diff.tables_and_views().map(describe).collect()
    }
}

impl Operation for GetDifferences {
    type Report = Differences;
    const NAME: &str = "getDifferences";
    const READS_ONLY: bool = true;

    fn files(&self) -> Files {
        Files::writing(&self.out, self.writing.overwrite)
    }

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let sides = self.compared.sides(&caller.session, caller.reference)?;
        let limit = caller.limit(self.limit)?.unwrap_or(0);
        self.child_version.map(|name| caller.session.check_version_name(&name)).transpose()?;
        let (diff, notices) = if self.out.is_none() && self.condition.is_none() {
            (sides.remembered(self.table.as_deref(), caller)?, Vec::new())
        } else {
            let options = DiffOptions {
                table: self.table,
                condition: self.condition.map(|text| (text, geostrata_sql::sight as _)),
                out: self.out.as_ref().map(|out| self.writing.to(out, caller)).transpose()?,
                before: if self.before { Before::Include } else { Before::Omit },
                ..DiffOptions::default()
            };
            let (diff, notices) =
                compare(&sides.from, &sides.to, &options, caller.session.now(), caller.progress)?;
            (Arc::new(diff), notices)
        };
        let Sides { from, to, pinned: [from_ref, to_ref], review } = sides;
        let violations = review.iter().flat_map(|it| &it.violations).take(caller.limits.usual_page);
        let on_map = Style { map: true, ..self.style };
        Ok(Differences {
            violations: review.as_ref().map(|it| it.violations.len()),
            violation_details: ViolationInfo::all(violations, on_map, &to, caller)?,
            counts: diff.counts(),
            from: from.id(),
            to: to.id(),
            from_ref,
            to_ref,
            tables: TableDifference::all(&diff, (limit, self.style), [&to, &from], caller)?,
            parent: review.as_ref().map(|it| it.parent.name.clone()),
            conflicts: review.as_ref().map(|it| it.conflicts.len()),
            seen: review.map(|it| it.seen.clone()),
            file: self.out.map(|out| out.to_string()),
            child_version: None,
            notices,
        })
    }

    /// The child version is where the next extract starts, so it must not exist before the user
    /// has the file.
    fn perform(self, connection: &Connection, progress: &dyn Progress) -> Result<Differences> {
        let child = self.child_version.clone();
        let mut done = connection.send(self, progress)?;
        if let Some(name) = child {
            let request =
                CreateVersion { name, from: Some(done.to_ref.clone()), ..Default::default() };
            done.child_version = Some(connection.run(request, progress)?.version.name);
        }
        Ok(done)
    }
}

/// Read a page of one table's changed rows, in key order
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ListDifferences {
    /// The table
    pub table: String,
    /// Which table of that name, where one has replaced another. If absent, the newer
    pub id: Option<String>,
    /// The two sides.
    #[serde(flatten)]
    pub compared: Compared,
    /// Only the rows that this happened to
    pub operation: Option<geostrata_core::Operation>,
    /// Only the row with this key
    pub key: Option<String>,
    /// Which of them.
    #[serde(flatten)]
    pub paging: Paging,
    /// How they are written.
    #[serde(flatten)]
    pub style: Style,
}

/// A page of changed rows.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ChangedRows {
    /// How many there are.
    pub total: u64,
    /// The table's columns.
    pub columns: Vec<ColumnInfo>,
    /// The page.
    pub rows: Vec<RowChange>,
}

impl Operation for ListDifferences {
    type Report = ChangedRows;
    const NAME: &str = "listDifferences";
    const READS_ONLY: bool = true;

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        use geostrata_core::Operation::{Delete, Insert, Update};
        let sides = self.compared.sides(&caller.session, caller.reference)?;
        let (offset, limit) = caller.page(self.paging)?;
        let limit = limit.min(caller.limits.largest_page);
        let all = sides.remembered(Some(&self.table), caller)?;
        let is_meant = |diff: &&TableDiff| self.id.as_ref().is_none_or(|id| *id == id_of(diff));
        let diff = all.views.iter().chain(&all.tables).rfind(is_meant);
        let diff = diff.ok_or_else(|| Error::not_found("there is no such table"))?;
        let table = diff.table();
        let counts = diff.counts();
        let (total, changes) = match (&self.key, self.operation) {
            (Some(key), only) => {
                let change = diff.row_change(&parse_key(table, key)?)?;
                let change = change.filter(|it| only.is_none_or(|only| only == it.operation));
                (u64::from(change.is_some()), change.into_iter().skip(offset).take(limit).collect())
            }
            (None, Some(only)) => {
                let total = match only {
                    Insert => counts.inserted,
                    Update => counts.updated,
                    Delete => counts.deleted,
                };
                (total, diff.row_changes_of(only, offset, limit)?)
            }
            (None, None) => (counts.total(), diff.row_changes_from(offset, limit)?),
        };
        let writer = RowWriter::new(self.style, table, &[&sides.to, &sides.from], caller)?;
        let rows = changes.iter().map(|change| writer.change(table, change)).collect();
        Ok(ChangedRows { total, columns: ColumnInfo::all_of(table), rows })
    }
}
