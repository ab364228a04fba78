//! Reconciling, conflicts, posting and undoing.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use geostrata_access::Session;
use geostrata_core::{
    By, Conflict, ConflictFilter, Counts, MergeOptions, Posting, Scope, Side, parse_key,
};
use geostrata_load::json::{self, merged};
use geostrata_model::{Error, Result, StateId};
use serde::Deserialize;
use serde_json::json;

use super::request::{GEOMETRY, LIMIT, OFFSET, PAGE, Request, TABLE, ok, outcome};
use super::route::{Parameter, Route};
use super::schema::Schema::{
    All, Closed, Count, Either, Flag, List, Maybe, Named, Object, Text, Words,
};
use super::schema::{
    CONFLICT_SUMMARY, COUNTS, MAYBE_TEXT, Member, OUTCOME, PROBLEM, SHAPE, SIDE, Schema, TEXTS,
    VALUES,
};
use super::shapes::{MAP, Style, shape_of};
use super::versions::parent_of;
use crate::{Problem, Reply};

pub(super) const BY: Member = ("by?", Words(&["attribute", "object"]));
pub(super) const FAVOR: Member = ("favor?", Words(&["edit", "target"]));
const SELECTION: Member = ("selection?", List(&Closed(&[("table", Text), ("keys?", TEXTS)])));

const COMPARED: Parameter =
    Parameter::new("by", BY.1, "What conflicts; if absent, as in the last reconcile that stopped");
const OPEN: Parameter = Parameter::new("open", Flag, "Only the open ones, or only the resolved");

const SIDES: Schema = Object(&[
    ("open", Flag),
    ("decisions", List(&Object(&[("column", MAYBE_TEXT), ("kept", Maybe(&SIDE))]))),
    ("ancestor", Maybe(&VALUES)),
    ("edit", Maybe(&VALUES)),
    ("target", Maybe(&VALUES)),
    ("ancestor_map?", SHAPE),
    ("edit_map?", SHAPE),
    ("target_map?", SHAPE),
]);
const CONFLICTS: Schema = Object(&[
    ("version", Text),
    ("conflicts", Count),
    ("resolved", Count),
    ("total", Count),
    ("conflict_details", List(&Named("Conflict", &All(&[CONFLICT_SUMMARY, SIDES])))),
]);
const RECONCILED: Schema = Object(&[
    ("conflicts", Count),
    ("conflicted", TEXTS),
    ("versions", List(&Either(&[OUTCOME, Object(&[("version", Text), ("error", PROBLEM)])]))),
]);

pub(super) const ROUTES: &[Route] = &[
    Route::new("POST /api/versions/{name}/reconcile", "reconcile", "Bring the parent's changes in")
        .body(Closed(&[BY, FAVOR]))
        .answers(OUTCOME)
        .by(reconcile),
    Route::new(
        "POST /api/reconcile",
        "reconcileAll",
        "Reconcile every version that you may write to",
    )
    .body(Closed(&[BY, FAVOR]))
    .answers(All(&[COUNTS, RECONCILED]))
    .by(reconcile_all),
    Route::new(
        "GET /api/versions/{name}/conflicts",
        "listConflicts",
        "List the clashes with the parent",
    )
    .query(&[COMPARED, TABLE, OPEN, OFFSET, LIMIT, GEOMETRY, MAP])
    .answers(CONFLICTS)
    .by(conflicts),
    Route::new(
        "POST /api/versions/{name}/resolve",
        "resolve",
        "Decide a cell, a row, a table or all",
    )
    .body(Closed(&[
        ("keep", SIDE),
        ("table?", Text),
        ("key?", Text),
        ("column?", Text),
        ("schema?", Flag),
        BY,
    ]))
    .answers(Object(&[
        ("resolved", Count),
        ("conflicts", Count),
        ("conflict_details", List(&CONFLICT_SUMMARY)),
    ]))
    .by(resolve),
    Route::new(
        "POST /api/versions/{name}/post",
        "post",
        "Write changes to the parent, as one state",
    )
    .body(Closed(&[BY, FAVOR, SELECTION, ("message?", Text), ("expect?", Count)]))
    .answers(OUTCOME)
    .by(post),
    Route::new("POST /api/revert", "revert", "Undo one state, as a new state")
        .body(Closed(&[("state", Count), ("version?", Text), BY, FAVOR, ("message?", Text)]))
        .answers(OUTCOME)
        .by(revert),
    Route::new("POST /api/restore", "restore", "Go back to a reference, as a new state")
        .body(Closed(&[("at", Text), ("version?", Text), SELECTION, ("message?", Text)]))
        .answers(OUTCOME)
        .by(restore),
];

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Favor {
    Edit,
    Target,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Merging {
    by: Option<By>,
    favor: Option<Favor>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Selected {
    table: String,
    keys: Option<Vec<String>>,
}

pub(super) fn options(by: Option<By>, favor: Option<Favor>) -> MergeOptions {
    let side = |favor| match favor {
        Favor::Edit => Side::Edit,
        Favor::Target => Side::Target,
    };
    MergeOptions { by: by.unwrap_or_default(), favor: favor.map(side) }
}

/// No selection is everything. An empty one is refused, since it could be meant either way.
fn scope(session: &Session, version: &str, selection: Option<Vec<Selected>>) -> Result<Scope> {
    let Some(selection) = selection else { return Ok(Scope::All) };
    if selection.is_empty()
        || selection.iter().any(|it| it.keys.as_ref().is_some_and(Vec::is_empty))
    {
        let error = Error::invalid("a selection, and a list of keys in it, cannot be empty");
        return Err(error.with_hint("leave it out to take everything"));
    }
    let part = |Selected { table: name, keys }| {
        let table = session.table_of_either_side(version, &name)?;
        let Some(keys) = keys else { return Ok(Scope::Tables(vec![name])) };
        Ok(Scope::Rows(name, keys.iter().map(|key| parse_key(&table, key)).collect::<Result<_>>()?))
    };
    selection.into_iter().map(part).collect::<Result<_>>().map(Scope::Several)
}

fn reconcile(request: &Request) -> Reply {
    let Merging { by, favor } = request.json()?;
    let version = request.session.version(&request.name)?.name;
    ok(outcome(&version, &request.session.reconcile(&version, options(by, favor))?))
}

fn reconcile_all(request: &Request) -> Reply {
    let Merging { by, favor } = request.json()?;
    let (mut totals, mut conflicts) = (Counts::default(), 0);
    let (mut conflicted, mut versions) = (Vec::new(), Vec::new());
    for (version, result) in request.session.reconcile_all(options(by, favor))? {
        versions.push(match result {
            Ok(done) => {
                (totals, conflicts) = (totals + done.counts(), conflicts + done.conflicts.len());
                conflicted.extend((!done.conflicts.is_empty()).then(|| version.name.clone()));
                outcome(&version.name, &done)
            }
            Err(error) => json!({ "version": version.name, "error": Problem::from(error) }),
        });
    }
    let rest = json!({ "conflicts": conflicts, "conflicted": conflicted, "versions": versions });
    ok(merged(json!(totals), rest))
}

fn conflicts(request: &Request) -> Reply {
    let (session, (offset, limit)) = (&request.session, request.page()?);
    let version = session.version(&request.name)?;
    let by = request
        .text(COMPARED.name)
        .map(|by| if by == "object" { By::Object } else { By::Attribute });
    let all = session.remembered_conflicts(&version.name, by)?;
    let (table, open) = (request.text(TABLE.name), request.parsed::<bool>(OPEN.name)?);
    let wanted = |conflict: &&Conflict| {
        table.is_none_or(|name| conflict.table.is_named(name))
            && open.is_none_or(|open| open == conflict.is_open())
    };
    let parent = parent_of(session, &version)?.unwrap_or_else(|| version.clone());
    let heads = [&session.snapshot(&version.name)?, &session.snapshot(&parent.name)?];
    let (mut styles, mut details) = (HashMap::new(), Vec::new());
    for conflict in all.iter().filter(wanted).skip(offset).take(limit) {
        let Conflict { table, ancestor, edit, target, .. } = conflict;
        let style = match styles.entry(table.id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => slot.insert(Style::of(request, table, &heads)?),
        };
        let mut object = json::conflict(conflict, style.spelling);
        for (member, row) in
            [("ancestor_map", ancestor), ("edit_map", edit), ("target_map", target)]
        {
            style.place(&mut object, member, table, shape_of(table, row.as_deref()));
        }
        details.push(object);
    }
    let open = all.iter().filter(|conflict| conflict.is_open()).count();
    ok(json!({
        "version": version.name,
        "conflicts": open,
        "resolved": all.len() - open,
        "total": all.iter().filter(wanted).count(),
        "conflict_details": details,
    }))
}

fn resolve(request: &Request) -> Reply {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Body {
        keep: Side,
        table: Option<String>,
        key: Option<String>,
        column: Option<String>,
        #[serde(default)]
        schema: bool,
        by: Option<By>,
    }
    let (Body { keep, table, key, column, schema, by }, session) =
        (request.json()?, &request.session);
    let version = session.writable(&request.name)?.name;
    let key = match (&table, key) {
        (Some(table), Some(key)) => {
            Some(parse_key(&*session.table_of_either_side(&version, table)?, &key)?)
        }
        (None, key) if key.is_some() || column.is_some() || schema => {
            return Err(Problem::bad("a key, a column or schema needs its table"));
        }
        _ => None,
    };
    let filter = ConflictFilter { table, key, column, schema };
    let done = session.resolve(&version, &filter, keep, by)?;
    ok(json::resolved(&done, PAGE))
}

fn post(request: &Request) -> Reply {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Body {
        by: Option<By>,
        favor: Option<Favor>,
        selection: Option<Vec<Selected>>,
        message: Option<String>,
        expect: Option<StateId>,
    }
    let (Body { by, favor, selection, message, expect }, session) =
        (request.json()?, &request.session);
    let version = session.writable(&request.name)?;
    let scope = scope(session, &version.name, selection)?;
    let posting = Posting { message: message.as_deref(), expect };
    let done = session.post(&version.name, &scope, options(by, favor), posting)?;
    ok(outcome(&parent_of(session, &version)?.unwrap_or(version).name, &done))
}

fn revert(request: &Request) -> Reply {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Body {
        state: StateId,
        version: Option<String>,
        by: Option<By>,
        favor: Option<Favor>,
        message: Option<String>,
    }
    let Body { state, version, by, favor, message } = request.json()?;
    let message = message.unwrap_or_else(|| format!("Revert state {state}"));
    let (version, done) =
        request.session.revert(state, version.as_deref(), options(by, favor), &message)?;
    ok(outcome(&version.name, &done))
}

fn restore(request: &Request) -> Reply {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Body {
        at: String,
        version: Option<String>,
        selection: Option<Vec<Selected>>,
        message: Option<String>,
    }
    let (Body { at, version, selection, message }, session) = (request.json()?, &request.session);
    let message = message.unwrap_or_else(|| format!("Restore {at}"));
    let scope = |version: &str| scope(session, version, selection);
    let (version, done) = session.restore(&at, version.as_deref(), scope, &message)?;
    ok(outcome(&version.name, &done))
}
