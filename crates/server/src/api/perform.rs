//! Running an operation for a request.

use axum::body::Bytes;
use axum::extract::Path;
use axum::extract::rejection::{BytesRejection, PathRejection};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{MethodRouter, on};
use geostrata_model::Wording;
use geostrata_ops::remote::Transfer;
use geostrata_ops::{Caller, Failure, Limits, Request, Shapes, Spelling, Verb};

use super::route::{JSON, Route};
use crate::stop::StopOnDrop;
use crate::{App, Call, Problem, Reply};

/// How long a page is unless the request says, and how many conflicts an outcome describes.
const PAGE: usize = 100;

/// The values of a path's parameters. A version's root adds one before a route's own.
pub(super) type InPath = Result<Path<Vec<String>>, PathRejection>;

pub(super) fn last_in_path(names: InPath) -> Result<Option<String>, Problem> {
    Ok(names.map_err(|refusal| Problem::bad(refusal.body_text()))?.0.pop())
}

/// Who a report is for.
#[derive(Clone, Copy)]
pub(super) enum Reader {
    /// Any program that speaks HTTP, and reads lists by the page.
    Web,
    /// The command line or Python, which get what a database of their own would give.
    Client(Wording),
}

/// Runs an operation, and has `answer` make the response from its report and its files.
pub(super) async fn perform(
    call: Call,
    request: Box<dyn Request>,
    transfer: Transfer,
    reader: Reader,
    answer: impl FnOnce(String, Transfer) -> Reply + Send + 'static,
) -> Reply {
    let unwanted = StopOnDrop::default();
    let cancel = unwanted.or_when_client_leaves();
    let writes = request.may_write();
    let work = move |call: &Call| {
        let most = &call.app.config.limits;
        let (spelling, wording, usual_page, usual_answer) = match reader {
            Reader::Web => {
                (Spelling::Web(Shapes::GeoJson), Wording::Http, PAGE.min(most.page), most.page)
            }
            Reader::Client(wording) => (Spelling::Plain, wording, usize::MAX, usize::MAX),
        };
        // A read is stopped as a whole when its time is up.
        let sql = geostrata_sql::Limits {
            time: writes.then_some(most.time),
            memory: Some(most.sql_memory),
        };
        let caller = Caller {
            session: call.session.clone(),
            reference: &call.reference,
            transfer: Some(&transfer),
            address: Some(&call.root),
            spelling,
            wording,
            limits: Limits { usual_page, largest_page: most.page, usual_answer, sql },
            progress: &geostrata_load::Silent,
            cancel,
        };
        match request.run_as(&caller) {
            Ok(report) => answer(transfer.with_own_names(report), transfer),
            Err(error) => {
                let failure =
                    matches!(reader, Reader::Client(_)).then(|| Failure::of(&error, wording));
                let problem = Problem::from(error);
                // What only the log is told must not reach a client either.
                let failure = failure.filter(|_| problem.cause.is_none());
                Err(problem.with("error", failure).reworded(|json| transfer.with_own_names(json)))
            }
        }
    };
    if writes { call.write(work).await } else { call.read(work).await }
}

/// A report as the answer.
pub(super) fn report(route: &Route, json: String) -> Reply {
    let status = StatusCode::from_u16(route.status).expect("a route has a standard status");
    // It may hold a secret, and is out of date at the next write.
    Ok((status, [(header::CONTENT_TYPE, JSON), (header::CACHE_CONTROL, "no-store")], json)
        .into_response())
}

pub(super) fn handler(route: &'static Route, verb: Verb) -> MethodRouter<App> {
    let handle = move |call: Call, names: InPath, body: Result<Bytes, BytesRejection>| async move {
        if route.is_for_admins {
            call.require_admin()?;
        }
        let body = body.map_err(|refusal| Problem::new(refusal.status(), refusal.body_text()))?;
        let request = (verb.read)(route.members(&call, last_in_path(names)?.as_deref(), &body)?)?;
        let done =
            perform(call, request, Transfer::default(), Reader::Web, |json, _| report(route, json));
        done.await.map_err(route.explain)
    };
    on(route.method(), handle)
}
