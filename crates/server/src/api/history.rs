//! The log of states, and the history of a row.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use geostrata_access::Session;
use geostrata_core::{RowEvent, State, VersionId, parse_key};
use geostrata_load::json::{self, merged};
use geostrata_model::Result;
use serde_json::{Value as Json, json};

use super::request::{AT, GEOMETRY, KEY, LIMIT, OFFSET, Request, TABLE, ok};
use super::route::Route;
use super::schema::Schema::{All, Count, List, Object};
use super::schema::{CHANGE, STATE, TEXTS};
use super::shapes::{MAP, Style};
use crate::Reply;

pub(super) const ROUTES: &[Route] = &[
    Route::new(
        "GET /api/log",
        "listStates",
        "List the states that led to a reference, newest first",
    )
    .query(&[AT, TABLE, OFFSET, LIMIT])
    .answers(Object(&[
        ("total", Count),
        ("states", List(&All(&[STATE, Object(&[("markers", TEXTS)])]))),
    ]))
    .by(log),
    Route::new(
        "GET /api/tables/{table}/history",
        "listRowChanges",
        "List a row's changes, newest first",
    )
    .query(&[KEY.required(), AT, OFFSET, LIMIT, GEOMETRY, MAP])
    .answers(Object(&[("total", Count), ("states", List(&All(&[STATE, CHANGE])))]))
    .by(row_history),
];

/// Describes states, and looks the name of each version up once.
struct States<'a>(&'a Session, HashMap<VersionId, String>);

impl States<'_> {
    fn json(&mut self, state: &State) -> Result<Json> {
        let name = match self.1.entry(state.version) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => slot
                .insert(self.0.version_by_id(state.version)?.map(|it| it.name).unwrap_or_default()),
        };
        Ok(json::state(state, name))
    }
}

fn log(request: &Request) -> Reply {
    let (session, at, table) = (&request.session, request.at()?.snapshot, request.text(TABLE.name));
    let ((offset, limit), (horizon, _)) = (request.page()?, session.change_versions()?);
    let all = session.remember(format!("log {} {horizon} {table:?}", at.id()), || {
        let all = at.log_ids(table)?;
        let weight = size_of_val(&all[..]) as u64;
        Ok((all, weight))
    })?;
    // Who sees a version can change while the states stay the same.
    let seen = session.among_seen(all.to_vec(), |&(_, version)| version)?;
    let mut markers: HashMap<_, Vec<String>> = HashMap::new();
    for marker in session.markers()? {
        markers.entry(marker.state).or_default().push(marker.name);
    }
    let mut states = States(session, HashMap::new());
    let entry = |state: &State| {
        let markers = markers.remove(&state.id).unwrap_or_default();
        Ok(merged(states.json(state)?, json!({ "markers": markers })))
    };
    let page = at.logged(seen.iter().skip(offset).take(limit).map(|&(id, _)| id))?;
    let page = page.iter().map(entry).collect::<Result<Json>>()?;
    ok(json!({ "total": seen.len(), "states": page }))
}

fn row_history(request: &Request) -> Reply {
    let (session, at, (offset, limit)) =
        (&request.session, request.at()?.snapshot, request.page()?);
    let table = at.schema().table(&request.name)?;
    let key = parse_key(table, request.text(KEY.name).unwrap_or_default())?;
    let events = session.row_history(&at, &table.name, &key)?;
    let (style, mut states) = (Style::of(request, table, &[&at])?, States(session, HashMap::new()));
    let entry = |RowEvent { state, table, change }: &RowEvent| {
        Ok(merged(states.json(state)?, style.change(table, change)))
    };
    let page = events.iter().skip(offset).take(limit).map(entry).collect::<Result<Json>>()?;
    ok(json!({ "total": events.len(), "states": page }))
}
