//! The feed of changes, as NDJSON, as Arrow, and live as server-sent events.

mod arrow;
mod event;
mod pump;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use geostrata_access::FeedStart;
use geostrata_model::StateId;

use self::arrow::Batches;
use self::event::{Detail, Encoder, Framing, Lines};
use self::pump::{Ending, Pump};
use crate::api::request::{GEOMETRY, flag, spelling};
use crate::api::route::{Parameter, Route, router};
use crate::api::schema::Schema::{Flag, Positive, Text, Words};
use crate::api::schema::TEXTS;
use crate::{App, Call, Problem, Reply, Visit};

const NDJSON: &str = "application/x-ndjson";
const ARROW: &str = "application/vnd.apache.arrow.stream";
const EVENTS: &str = "text/event-stream";

const AT: Parameter = Parameter::new("at", Text, "The version, or VERSION@X to end in its past");
const AFTER: Parameter =
    Parameter::new("after", Text, "The position of the last event handled, or a change version");
const START: Parameter = Parameter::new(
    "start",
    Words(&["beginning", "snapshot", "now"]),
    "Where to start without `after`: with all history, with the present rows, or after them",
);
const TABLE: Parameter = Parameter::new("table", TEXTS, "Only these tables");
const KEYS_ONLY: Parameter = Parameter::new("keys_only", Flag, "Leave out old and new values");
const LIMIT: Parameter = Parameter::new("limit", Positive, "End after this many changed rows");
const FORMAT: Parameter =
    Parameter::new("format", Words(&["ndjson", "arrow"]), "If absent, by the Accept header");

pub(crate) const ROUTES: &[Route] = &[
    Route::new("GET /feed", "readFeed", "Stream a version's changes, in the order of their states")
        .query(&[AT, AFTER, START, TABLE, KEYS_ONLY, GEOMETRY, LIMIT, FORMAT])
        .sends(&[NDJSON, ARROW])
        .streamed(|route| get(move |call| answer(route, call, Ending::AtHead))),
    Route::new("GET /feed/live", "followFeed", "Stream the changes, and then each new one")
        .query(&[AT, AFTER, START, TABLE, KEYS_ONLY, GEOMETRY])
        .sends(&[EVENTS])
        .streamed(|route| get(move |call| answer(route, call, Ending::Never))),
];

pub(crate) fn routes() -> Router<App> {
    router(ROUTES)
}

fn start(visit: &Visit, ending: Ending) -> Result<FeedStart, Problem> {
    // A browser reconnects to the same address, so the header overrules the query.
    let reconnected =
        visit.header("last-event-id").filter(|id| ending == Ending::Never && !id.is_empty());
    Ok(match (reconnected.or(visit.text(AFTER.name)), visit.text(START.name)) {
        (Some(after), _) => match after.parse() {
            Ok(id) => FeedStart::ChangeVersion(StateId(id)),
            Err(_) => FeedStart::After(after.parse()?),
        },
        (None, Some("snapshot")) => FeedStart::Snapshot,
        (None, Some("now")) => FeedStart::Now,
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
    route.check(&call)?;
    call.run(move |call| {
        let reference = call.text(AT.name).unwrap_or(&call.reference);
        if ending == Ending::Never && reference.contains('@') {
            return Err(Problem::bad("the past has no new changes")
                .with("hint", "name a version, without @"));
        }
        let tables = call.query.iter().filter(|(name, _)| name == TABLE.name);
        let tables: Vec<&str> = tables.map(|(_, table)| table.as_str()).collect();
        let feed = call.session.feed(reference, start(call, ending)?, &tables)?;
        let detail =
            if flag(call, KEYS_ONLY.name) { Detail::Keys } else { Detail::Values(spelling(call)) };
        let accepts_arrow =
            call.header(header::ACCEPT).is_some_and(|accept| accept.contains(ARROW));
        let (media, encoder): (_, Box<dyn Encoder>) = match ending {
            Ending::Never => (EVENTS, Box::new(Lines::new(Framing::ServerSent, detail))),
            _ if call.text(FORMAT.name).map_or(accepts_arrow, |format| format == "arrow") => {
                (ARROW, Box::new(Batches::new(feed.tables(), detail)))
            }
            _ => (NDJSON, Box::new(Lines::new(Framing::Newline, detail))),
        };
        let limit =
            call.parsed::<std::num::NonZeroUsize>(LIMIT.name)?.map_or(usize::MAX, usize::from);
        let body = Pump::new(call.visit.clone(), feed, encoder, limit, ending).start()?;
        // The last keeps nginx from holding events back.
        let headers =
            [("content-type", media), ("cache-control", "no-store"), ("x-accel-buffering", "no")];
        Ok((headers, body).into_response())
    })
    .await
}
