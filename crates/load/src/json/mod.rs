//! The JSON that the command line prints and the server answers, so that the two agree.

mod rows;

use geostrata_core::{
    Batch, Conflict, Outcome, Resolved, SavedView, Schema, State, TableCounts, Version,
    VersionStatus, key_text,
};
use geostrata_model::{Column, ColumnId, Error, Field, KeyKind, Position, Table, Wording};
use serde_json::{Value as Json, json};

pub use self::rows::{Change, Shapes, Spelling, Values, as_typed};
use crate::LoadReport;

/// The members of two JSON objects.
pub fn merged(mut first: Json, second: Json) -> Json {
    if let (Json::Object(first), Json::Object(second)) = (&mut first, second) {
        first.extend(second);
    }
    first
}

/// A table in brief, given its number of rows.
pub fn table_summary(table: &Table, rows: u64) -> Json {
    let key = table.key_names();
    let crs = table.geometry().and_then(|column| column.crs()).map(ToString::to_string);
    json!({ "name": table.name, "rows": rows, "key": key, "key_kind": table.key_kind, "crs": crs })
}

/// A table's columns.
pub fn columns(table: &Table) -> Json {
    described(&table.columns)
}

/// Fields that are of no table, such as a query's, as columns.
pub fn loose_columns(fields: &[Field]) -> Vec<Column> {
    let column = |field| Column { id: ColumnId::default(), aliases: Vec::new(), field };
    fields.iter().cloned().map(column).collect()
}

/// Some columns, with their types.
pub fn described(columns: &[Column]) -> Json {
    let column = |column: &Column| {
        let (name, crs) = (&column.name, column.crs().map(ToString::to_string));
        json!({ "name": name, "type": column.ty, "provisional": column.provisional, "crs": crs })
    };
    columns.iter().map(column).collect()
}

/// A table with its whole definition.
pub fn table(schema: &Schema, table: &Table, rows: u64) -> Json {
    let rules = Json::from_iter(table.constraints.iter().map(|rule| schema.describe(table, rule)));
    let rest = json!({ "columns": columns(table), "constraints": rules, "ignored": table.ignored });
    merged(table_summary(table, rows), rest)
}

/// A saved view, with the members that a table has and with its query.
pub fn saved_view(view: &SavedView, fields: &[Field], rows: u64) -> Json {
    json!({
        "name": view.name,
        "query": view.query,
        "rows": rows,
        "key": [],
        "key_kind": KeyKind::Natural,
        "crs": fields.iter().find_map(Field::crs).map(ToString::to_string),
        "columns": described(&loose_columns(fields)),
        "constraints": [],
        "ignored": [],
    })
}

/// A version, given the name of its parent.
pub fn version(version: &Version, parent: Option<&str>) -> Json {
    json!({
        "name": version.name,
        "parent": parent,
        "head": version.head,
        "base": version.parent.map(|_| version.base),
        "created": version.created,
        "owner": version.owner,
        "description": version.description,
        "visibility": version.visibility,
    })
}

/// Where a version stands against its parent.
pub fn standing(status: &VersionStatus) -> Json {
    let changes = |counts, schema| merged(json!(counts), json!({ "schema_changes": schema }));
    json!({
        "ahead": changes(status.ahead, status.ahead_schema),
        "behind": changes(status.behind, status.behind_schema),
        "conflicts": status.conflicts,
    })
}

/// The totals of each table.
pub fn tables(changes: &[TableCounts]) -> Json {
    let table =
        |change: &TableCounts| merged(json!({ "table": change.table }), json!(change.counts));
    changes.iter().map(table).collect()
}

/// A state, given the name of its version.
pub fn state(state: &State, version: &str) -> Json {
    let object = json!({
        "id": state.id,
        "moment": format!("{:.6}", state.moment),
        "author": state.author,
        "message": state.message,
        "version": version,
        "kind": state.kind,
        "tables": tables(&state.changes),
    });
    merged(object, json!(state.counts()))
}

/// What a write to `version` did: the totals, `state` if one was made, and the number of open
/// conflicts, of which the first `listed` are described.
pub fn outcome(version: &str, outcome: &Outcome, listed: usize, spelling: Spelling) -> Json {
    let (conflicts, tables) = (outcome.conflicts.len(), tables(&outcome.changes));
    let rest = json!({ "conflicts": conflicts, "version": version, "tables": tables });
    let mut object = merged(json!(outcome.counts()), rest);
    if let Some(state) = outcome.state {
        object["state"] = json!(state);
    }
    if conflicts > 0 {
        object["conflict_details"] =
            outcome.conflicts.iter().take(listed).map(conflict_summary).collect();
    }
    if !outcome.renumbered.is_empty() {
        let table =
            |id| outcome.changes.iter().find(|change| change.id == id).map(|change| &change.table);
        let moves = outcome.renumbered.iter().map(|row| {
            let [old, new] = [row.old, row.new].map(|key| spelling.integer(key));
            json!({ "table": table(row.table), "old": old, "new": new })
        });
        object["renumbered"] = moves.collect();
    }
    object
}

/// A conflict without its rows.
pub fn conflict_summary(conflict: &Conflict) -> Json {
    json!({
        "kind": conflict.kind,
        "table": conflict.table.name,
        "key": conflict.key.as_deref().map(key_text),
        "columns": conflict.columns,
        "detail": conflict.detail,
    })
}

/// A conflict with its three rows, and what has been decided.
pub fn conflict(conflict: &Conflict, spelling: Spelling) -> Json {
    let decisions = conflict.decisions.iter();
    let decisions = decisions.map(|made| json!({ "column": made.column, "kept": made.kept }));
    let rest = json!({
        "open": conflict.is_open(),
        "decisions": Json::from_iter(decisions),
        "ancestor": spelling.row(&conflict.table, conflict.ancestor.as_deref()),
        "edit": spelling.row(&conflict.table, conflict.edit.as_deref()),
        "target": spelling.row(&conflict.table, conflict.target.as_deref()),
    });
    merged(conflict_summary(conflict), rest)
}

/// A load's report, and what the batch's record adds to it.
pub fn batch(batch: &Batch, report: &LoadReport) -> Json {
    let record = json!({
        "batch": batch.id,
        "outcome": batch.outcome,
        "status": batch.status,
        "commit_type": batch.commit_type,
        "format": batch.format,
        "facility": batch.facility,
        "version": batch.version,
        "submitter": batch.submitter,
        "arrival": batch.arrival,
        "started": batch.started,
        "rows": batch.rows,
        "files": batch.files,
        "reverted_by": batch.reverted_by,
    });
    let mut object = merged(record, json!(LoadReport { advice: None, ..report.clone() }));
    object["unchanged"] = json!(report.tables.iter().map(|it| it.unchanged).sum::<u64>());
    if let Some(state) = batch.state {
        object["state"] = json!(state);
    }
    object
}

/// What resolving did, with at most `listed` of the conflicts that are still open.
pub fn resolved(done: &Resolved, listed: usize) -> Json {
    let details = Json::from_iter(done.open.iter().take(listed).map(conflict_summary));
    json!({ "resolved": done.resolved, "conflicts": done.open.len(), "conflict_details": details })
}

/// An error with its place, told in the words of `message`. What is not known is null. Further
/// errors in the same input are in `others`.
pub fn error(error: &Error, message: &str, wording: Wording) -> Json {
    let mut object = one_error(error, message, wording);
    if !error.others().is_empty() {
        object["others"] =
            error.others().iter().map(|other| one_error(other, other.message(), wording)).collect();
    }
    object
}

fn one_error(error: &Error, message: &str, wording: Wording) -> Json {
    let place = error.place();
    let (row, line) = match place.position {
        Some(Position::Row(row) | Position::Feature(row)) => (Some(row), None),
        Some(Position::Line(line)) => (None, Some(line)),
        None => (None, None),
    };
    let hint = error.advice().map(|hint| hint.worded(wording));
    json!({
        "kind": error.kind(), "message": message, "hint": hint,
        "file": place.file.as_ref().map(|file| file.to_string_lossy()), "table": place.table,
        "row": row, "line": line, "key": place.key, "column": place.column,
    })
}
