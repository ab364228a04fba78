//! Listing a version's conflicts, and deciding them.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use geostrata_core::{By, Conflict, ConflictFilter, Side, parse_key};
use geostrata_load::write_conflicts;
use geostrata_model::{Error, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::differences::TableDifference;
use super::export::FileWritten;
use super::versions::parent_of;
use crate::options::{Paging, Previewing, Style, Writing};
use crate::reports::{Cells, ConflictSummary, Layout, RowWriter, Shape, shape_of};
use crate::values::word;
use crate::{Caller, FileName, Files, Operation};

/// How many of each table's rows show the effect of a decision.
const EFFECT_ROWS: usize = 20;

/// Show where a version and its parent clash: ancestor, edit and target
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct ListConflicts {
    /// The version
    pub version: String,
    /// What conflicts [default: as in the last reconcile that stopped]
    #[arg(long, value_parser = word::<By>())]
    pub by: Option<By>,
    /// Only those of this table
    #[arg(skip)]
    pub table: Option<String>,
    /// Only the open ones, or only the resolved
    #[arg(skip)]
    pub open: Option<bool>,
    /// List the open ones first. Otherwise resolving one does not move it
    #[arg(skip = true)]
    #[serde(default)]
    pub open_first: bool,
    /// Which of them.
    #[command(flatten)]
    #[serde(flatten)]
    pub paging: Paging,
    /// How their rows are written.
    #[arg(skip)]
    #[serde(flatten)]
    pub style: Style,
    /// Write the rows of each side to a file
    #[arg(long, value_name = "FILE")]
    pub out: Option<FileName>,
    /// How.
    #[command(flatten)]
    #[serde(flatten)]
    pub writing: Writing,
}

/// A version's conflicts.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Conflicts {
    /// The version.
    pub version: String,
    /// How many are open.
    pub conflicts: usize,
    /// How many have been resolved.
    pub resolved: usize,
    /// How many pass the filters.
    pub total: usize,
    /// The token with which a decision covers only these, and is refused if they have changed.
    pub seen: String,
    /// The page.
    pub conflict_details: Vec<ConflictInfo>,
    /// The file, if one was written.
    #[serde(flatten)]
    pub written: Option<FileWritten>,
}

/// A conflict with its three rows, and what has been decided.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Conflict")]
pub struct ConflictInfo {
    /// What clashes.
    #[serde(flatten)]
    pub summary: ConflictSummary,
    /// Whether something is still to be decided.
    pub open: bool,
    /// What there is to decide.
    pub decisions: Vec<Decision>,
    /// The row that both started from.
    pub ancestor: Option<Cells>,
    /// The version's row.
    pub edit: Option<Cells>,
    /// The parent's row.
    pub target: Option<Cells>,
    /// With `map`, the ancestor's shape.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ancestor_map: Option<Shape>,
    /// With `map`, the version's shape.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub edit_map: Option<Shape>,
    /// With `map`, the parent's shape.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target_map: Option<Shape>,
    /// With `layout`, the table's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub layout: Option<Layout>,
}

/// One thing to decide about a conflict.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Decision {
    /// The column whose cell it decides; null when it decides the conflict as a whole.
    pub column: Option<String>,
    /// The side that was kept, once that has been said.
    pub kept: Option<Side>,
}

impl Decision {
    fn all(conflict: &Conflict) -> Vec<Self> {
        conflict
            .decisions
            .iter()
            .map(|it| Self { column: it.column.clone(), kept: it.kept })
            .collect()
    }
}

impl ConflictInfo {
    fn of(conflict: &Conflict, writer: &RowWriter) -> Self {
        let table = &conflict.table;
        let sides = [&conflict.ancestor, &conflict.edit, &conflict.target].map(Option::as_deref);
        let [ancestor, edit, target] = sides.map(|row| writer.row(table, row));
        let [ancestor_map, edit_map, target_map] =
            sides.map(|row| writer.placed(table, shape_of(table, row)));
        Self {
            summary: conflict.into(),
            open: conflict.is_open(),
            decisions: Decision::all(conflict),
            ancestor,
            edit,
            target,
            ancestor_map,
            edit_map,
            target_map,
            layout: writer.layout(table),
        }
    }
}

impl Operation for ListConflicts {
    type Report = Conflicts;
    const NAME: &str = "listConflicts";
    const READS_ONLY: bool = true;

    fn files(&self) -> Files {
        Files::writing(&self.out, self.writing.overwrite)
    }

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let session = &caller.session;
        let (offset, limit) = caller.page(self.paging)?;
        let version = session.version(&self.version)?;
        let (all, seen) = &*session.remembered_conflicts(&version.name, self.by)?;
        let mut wanted = Vec::from_iter(all.iter().filter(|conflict| {
            self.table.as_ref().is_none_or(|name| conflict.table.is_named(name))
                && self.open.is_none_or(|open| open == conflict.is_open())
        }));
        wanted.sort_by_key(|conflict| self.open_first && !conflict.is_open());
        let parent = parent_of(session, &version)?.unwrap_or_else(|| version.clone());
        let heads = [&session.snapshot(&version.name)?, &session.snapshot(&parent.name)?];
        let mut writers = HashMap::new();
        let mut conflict_details = Vec::new();
        for conflict in wanted.iter().skip(offset).take(limit) {
            let writer = match writers.entry(conflict.table.id) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(slot) => {
                    slot.insert(RowWriter::new(self.style, &conflict.table, &heads, caller)?)
                }
            };
            conflict_details.push(ConflictInfo::of(conflict, writer));
        }
        let write = |out: FileName| {
            let conflicts = Vec::from_iter(wanted.iter().copied().cloned());
            let rows = write_conflicts(&conflicts, &self.writing.to(&out, caller)?, session.now())?;
            Result::<_>::Ok(FileWritten { file: out.to_string(), rows })
        };
        let open = all.iter().filter(|conflict| conflict.is_open()).count();
        Ok(Conflicts {
            version: version.name,
            conflicts: open,
            resolved: all.len() - open,
            total: wanted.len(),
            seen: seen.clone(),
            conflict_details,
            written: self.out.map(write).transpose()?,
        })
    }
}

/// Decide conflicts; cells that merged cleanly stay merged
#[derive(Clone, Debug, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Resolve {
    /// The version that has the conflicts
    pub version: String,
    /// The side to keep: the version's (edit), its parent's (target), or what both started from
    #[arg(long, value_name = "SIDE", value_parser = word::<Side>())]
    pub keep: Side,
    /// Only the conflicts of this table
    #[arg(long, value_name = "T")]
    pub table: Option<String>,
    /// Only those of this row
    #[arg(long, value_name = "K", requires = "table", allow_hyphen_values = true)]
    pub key: Option<String>,
    /// Only those of this column
    #[arg(long, value_name = "C", requires = "table")]
    pub column: Option<String>,
    /// Only the definition of the column, or else of the table, and no row
    #[arg(long, requires = "table", conflicts_with = "key")]
    #[serde(default)]
    pub schema: bool,
    /// What conflicts [default: as in the last reconcile that stopped]
    #[arg(long, value_parser = word::<By>())]
    pub by: Option<By>,
    /// A dry run, or its token.
    #[command(flatten)]
    #[serde(flatten)]
    pub preview: Previewing,
}

/// A conflict that is still open.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct OpenConflict {
    /// What clashes.
    #[serde(flatten)]
    pub summary: ConflictSummary,
    /// What has been decided about it, and what has not.
    pub decisions: Vec<Decision>,
}

/// What resolving did.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Resolved {
    /// How many conflicts something was decided about.
    pub resolved: usize,
    /// How many are still open.
    pub conflicts: usize,
    /// The first page of those.
    pub conflict_details: Vec<OpenConflict>,
    /// True for a dry run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
    /// After a dry run, the token for `expect`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen: Option<String>,
    /// After a dry run, how the merge differs from one that keeps the target, or the edit if the
    /// target is kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub effect: Option<Vec<TableDifference>>,
}

impl Operation for Resolve {
    type Report = Resolved;
    const NAME: &str = "resolve";

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let Self { version, keep, table, key, column, schema, by, preview } = self;
        let session = preview.session(caller);
        let version = session.writable(&version)?.name;
        let key = match (&table, key) {
            (Some(table), Some(key)) => {
                Some(parse_key(&*session.table_of_either_side(&version, table)?, &key)?)
            }
            (None, key) if key.is_some() || column.is_some() || schema => {
                return Err(Error::invalid("a key, a column or schema needs its table"));
            }
            _ => None,
        };
        let done =
            session.resolve(&version, &ConflictFilter { table, key, column, schema }, keep, by)?;
        let effect = done.effect.map(|[otherwise, merged]| {
            let rows = (EFFECT_ROWS, Style { layout: true, ..Style::default() });
            TableDifference::all(&otherwise.diff(&merged)?, rows, [&merged, &otherwise], caller)
        });
        let describe =
            |it: &Conflict| OpenConflict { summary: it.into(), decisions: Decision::all(it) };
        Ok(Resolved {
            resolved: done.resolved,
            conflicts: done.open.len(),
            conflict_details: done
                .open
                .iter()
                .take(caller.limits.usual_page)
                .map(describe)
                .collect(),
            dry_run: preview.dry_run,
            seen: done.seen,
            effect: effect.transpose()?,
        })
    }
}
