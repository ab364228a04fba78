//! The differences between two references.

use std::sync::Arc;

use geostrata_core::{Before, Diff, Operation, Snapshot, TableDiff, parse_key};
use geostrata_load::json::{self, merged};
use geostrata_load::{Silent, write_differences};
use geostrata_model::{Error, Result};
use serde_json::{Value as Json, json};

use super::download::{FORMAT, FORMULAS, download};
use super::request::{ACCEPT_LOSS, GEOMETRY, KEY, LIMIT, OFFSET, Request, TABLE, flag, ok};
use super::route::{OCTETS, Parameter, Route};
use super::schema::Schema::{All, Bytes, Count, Flag, List, Object, Text};
use super::schema::{self, CHANGE, COLUMNS, COUNTS, SCHEMA_CHANGES, Schema, TABLE_COUNTS};
use super::shapes::{MAP, Style};
use crate::Reply;

const FROM: Parameter = Parameter::new("from", Text, "The older reference").required();
const TO: Parameter = Parameter::new("to", Text, "The newer reference");
const ANCESTOR: Parameter =
    Parameter::new("common_ancestor", Flag, "Only the changes of `to` since the common ancestor");
const OPERATION: Parameter =
    Parameter::new("operation", schema::OPERATION, "Only the rows that this happened to");
const BEFORE: Parameter = Parameter::new("before", Flag, "Add the old values of updated rows");

const DIFFERENCES: Schema = Object(&[
    ("from", Count),
    ("to", Count),
    ("from_ref", Text),
    ("to_ref", Text),
    ("tables", List(&All(&[TABLE_COUNTS, Object(&[("schema_changes", SCHEMA_CHANGES)])]))),
]);

pub(super) const ROUTES: &[Route] = &[
    Route::new("GET /api/diff", "getDifferences", "Count the differences between two references")
        .query(&[FROM, TO, ANCESTOR, TABLE])
        .answers(All(&[COUNTS, DIFFERENCES]))
        .by(totals),
    Route::new(
        "GET /api/diff/{table}/rows",
        "listDifferences",
        "Read a page of changed rows, in key order",
    )
    .query(&[FROM, TO, ANCESTOR, OPERATION, KEY, OFFSET, LIMIT, GEOMETRY, MAP])
    .answers(Object(&[("total", Count), ("columns", COLUMNS), ("rows", List(&CHANGE))]))
    .by(rows),
    Route::new("GET /api/diff/export", "exportDifferences", "Download the changed rows as a file")
        .query(&[FORMAT, FORMULAS, FROM, TO, ANCESTOR, TABLE, BEFORE, ACCEPT_LOSS])
        .answers(Bytes)
        .sends(&[OCTETS])
        .by(export),
];

/// The two states that a request compares, and references that will always name them.
struct Sides {
    from: Snapshot,
    to: Snapshot,
    pinned: [String; 2],
}

impl Sides {
    fn of(request: &Request) -> Result<Self> {
        let find =
            |name| request.session.reference(request.text(name).unwrap_or(&request.reference));
        let (mut from, to) = (find(FROM.name)?, find(TO.name)?);
        if flag(request, ANCESTOR.name) {
            let ancestor = from.snapshot.common_ancestor(&to.snapshot)?.id();
            from = request.session.reference(&format!("@{ancestor}"))?;
        }
        let pinned = [&from, &to].map(|side| {
            let name = if side.version.deleted { "" } else { &side.version.name };
            format!("{name}@{}", side.snapshot.id())
        });
        Ok(Self { from: from.snapshot, to: to.snapshot, pinned })
    }

    fn compare(&self, request: &Request, table: Option<&str>) -> Result<Arc<Diff>> {
        let name = format!("diff {} {} {table:?}", self.from.id(), self.to.id());
        request.session.remember(name, || {
            let diff = self.from.compare(&self.to, table)?;
            let weight = diff.tables.iter().map(TableDiff::weight).sum();
            Ok((diff, weight))
        })
    }
}

/// How a table's definition differs, in members and in words.
pub(crate) fn schema_changes(diff: &TableDiff) -> Json {
    let changes = diff.schema_changes().iter();
    changes.map(|change| merged(json!(change), json!({ "text": change.to_string() }))).collect()
}

fn totals(request: &Request) -> Reply {
    let sides = Sides::of(request)?;
    let diff = sides.compare(request, request.text(TABLE.name))?;
    let table = |diff: &TableDiff| {
        let rest = json!({ "table": diff.table().name, "schema_changes": schema_changes(diff) });
        merged(json!(diff.counts()), rest)
    };
    let rest = json!({
        "from": sides.from.id(),
        "to": sides.to.id(),
        "from_ref": sides.pinned[0],
        "to_ref": sides.pinned[1],
        "tables": Json::from_iter(diff.tables_and_views().map(table)),
    });
    ok(merged(json!(diff.counts()), rest))
}

fn rows(request: &Request) -> Reply {
    let (sides, (offset, limit)) = (Sides::of(request)?, request.page()?);
    let diff = sides.compare(request, Some(&request.name))?;
    // Where a table has been replaced by one with another key, the new one comes last.
    let diff = diff
        .tables
        .last()
        .or(diff.views.last())
        .ok_or_else(|| Error::not_found("there is no such table"))?;
    let (table, counts) = (diff.table(), diff.counts());
    let kinds = [
        (Operation::Insert, counts.inserted),
        (Operation::Update, counts.updated),
        (Operation::Delete, counts.deleted),
    ];
    let only =
        kinds.into_iter().find(|(kind, _)| Some(kind.name()) == request.text(OPERATION.name));
    let (total, changes) = match (request.text(KEY.name), only) {
        (Some(key), _) => {
            let change = diff.row_change(&parse_key(table, key)?)?;
            let change = change.filter(|it| only.is_none_or(|(kind, _)| kind == it.operation));
            (u64::from(change.is_some()), change.into_iter().skip(offset).take(limit).collect())
        }
        (None, Some((kind, total))) => (total, diff.row_changes_of(kind, offset, limit)?),
        (None, None) => (counts.total(), diff.row_changes_from(offset, limit)?),
    };
    let style = Style::of(request, table, &[&sides.to, &sides.from])?;
    let mut answer = json!({ "total": total, "columns": json::columns(table) });
    answer["rows"] = changes.iter().map(|change| style.change(table, change)).collect();
    ok(answer)
}

fn export(request: &Request) -> Reply {
    let (sides, table) = (Sides::of(request)?, request.text(TABLE.name));
    let diff = sides.compare(request, table)?;
    let before = if flag(request, BEFORE.name) { Before::Include } else { Before::Omit };
    let name = format!("{}-{}-{}", table.unwrap_or("differences"), sides.from.id(), sides.to.id());
    download(request, &name, |to| {
        write_differences(&diff, to, before, request.session.now(), &Silent).map(drop)
    })
}
