//! The feed of changes, as NDJSON, as Arrow, and live as server-sent events.

mod arrow;
mod event;
mod pump;

use std::num::NonZeroUsize;

use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use geostrata_access::FeedStart;
use geostrata_model::StateId;
use geostrata_ops::{Shapes, Spelling, read_members};
use schemars::JsonSchema;
use serde::Deserialize;

use self::arrow::Batches;
use self::event::{Detail, Encoder, Framing, Lines};
use self::pump::{Ending, Pump};
use crate::api::route::Route;
use crate::{Call, Problem, Reply, Visit};

const NDJSON: &str = "application/x-ndjson";
const ARROW: &str = "application/vnd.apache.arrow.stream";
const EVENTS: &str = "text/event-stream";

/// Stream a version's changes, in the order of their states
#[derive(Deserialize, JsonSchema)]
struct Following {
    /// The version, or VERSION@X to end in its past
    at: Option<String>,
    /// The position of the last event handled, or a change version
    after: Option<String>,
    /// Where to start without `after`: with all history, with the present rows, or after them
    start: Option<Start>,
    /// Only these tables
    #[serde(default)]
    table: Vec<String>,
    /// Leave out old and new values
    #[serde(default)]
    keys_only: bool,
    /// How geometry cells are written. With geojson, one with arcs or measures is still WKT
    geometry: Option<Shapes>,
}

/// Stream a version's changes up to its newest state
#[derive(Deserialize, JsonSchema)]
struct Reading {
    #[serde(flatten)]
    following: Following,
    /// End after this many changed rows
    limit: Option<NonZeroUsize>,
    /// If absent, by the Accept header
    format: Option<Format>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
enum Start {
    Beginning,
    Snapshot,
    Now,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
enum Format {
    Ndjson,
    Arrow,
}

pub(crate) const ROUTES: &[Route] = &[
    Route::described::<Reading>("GET /feed", "readFeed")
        .sends(&[NDJSON, ARROW])
        .served_by(|route| get(move |call| answer(route, call, Ending::AtHead))),
    Route::described::<Following>("GET /feed/live", "followFeed")
        .sends(&[EVENTS])
        .served_by(|route| get(move |call| answer(route, call, Ending::Never))),
];

fn start(visit: &Visit, asked: &Following, ending: Ending) -> Result<FeedStart, Problem> {
    // A browser reconnects to the same address, so the header overrules the query.
    let reconnected =
        visit.header("last-event-id").filter(|id| ending == Ending::Never && !id.is_empty());
    Ok(match (reconnected.or(asked.after.as_deref()), asked.start) {
        (Some(after), _) => match after.parse() {
            Ok(id) => FeedStart::ChangeVersion(StateId(id)),
            Err(_) => FeedStart::After(after.parse()?),
        },
        (None, Some(Start::Snapshot)) => FeedStart::Snapshot,
        (None, Some(Start::Now)) => FeedStart::Now,
        (None, _) => FeedStart::ChangeVersion(StateId::EMPTY),
    })
}

async fn answer(route: &'static Route, call: Call, ending: Ending) -> Reply {
    if !call.app.config.change_queries {
        return Err(Problem::new(
            StatusCode::NOT_FOUND,
            "change queries are switched off on this server",
        ));
    }
    let Reading { following: asked, limit, format } =
        read_members(route.members(&call, None, &[])?)?;
    call.run(move |call| {
        let reference = asked.at.as_deref().unwrap_or(&call.reference);
        if ending == Ending::Never && reference.contains('@') {
            return Err(Problem::bad("the past has no new changes")
                .with("hint", "name a version, without @"));
        }
        let tables = Vec::from_iter(asked.table.iter().map(String::as_str));
        let feed = call.session.feed(reference, start(call, &asked, ending)?, &tables)?;
        let spelling = Spelling::Web(asked.geometry.unwrap_or_default());
        let detail = if asked.keys_only { Detail::Keys } else { Detail::Values(spelling) };
        let accepts_arrow =
            call.header(header::ACCEPT).is_some_and(|accept| accept.contains(ARROW));
        let (media, encoder): (_, Box<dyn Encoder>) = match ending {
            Ending::Never => (EVENTS, Box::new(Lines::new(Framing::ServerSent, detail))),
            _ if format.map_or(accepts_arrow, |format| format == Format::Arrow) => {
                (ARROW, Box::new(Batches::new(feed.tables(), detail)))
            }
            _ => (NDJSON, Box::new(Lines::new(Framing::Newline, detail))),
        };
        let limit = limit.map_or(usize::MAX, usize::from);
        let body = Pump::new(call.visit.clone(), feed, encoder, limit, ending).start()?;
        // The last keeps nginx from holding events back.
        let headers =
            [("content-type", media), ("cache-control", "no-store"), ("x-accel-buffering", "no")];
        Ok((headers, body).into_response())
    })
    .await
}
