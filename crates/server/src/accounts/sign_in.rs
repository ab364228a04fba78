//! Signing a browser in and out. Its token lives in a cookie that pages cannot read.

use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Json, Router};
use cookie::{Cookie, SameSite};
use geostrata_access::{Issued, Session};
use geostrata_ops::accounts::{Identity, WhoAmI};
use jiff::SignedDuration;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{unknown, wrong_secret};
use crate::api::route::Route;
use crate::{App, Problem, Reply, Visit};

/// Sign a browser in, with a cookie
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SignIn {
    key: String,
    secret: String,
}

/// End the cookie's or the request's token
#[derive(JsonSchema)]
struct SignOut {}

/// Who is calling.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Session")]
struct Visitor {
    #[serde(flatten)]
    identity: Identity,
    /// The address of the page's base map.
    base_map: Option<String>,
}

pub(crate) const ROUTES: &[Route] = &[
    Route::described::<WhoAmI>("GET /api/session", "getSession").answers::<Visitor>(),
    Route::described::<SignIn>("POST /api/session", "signIn").public().answers::<Visitor>(),
    Route::described::<SignOut>("DELETE /api/session", "signOut").public().answers_nothing(),
];

pub(crate) fn routes() -> Router<App> {
    Router::new()
        .route("/sign-in", get(follow_link))
        .route("/api/session", get(current).post(sign_in).delete(sign_out))
}

/// The token in a request's cookie.
pub(super) fn cookie(visit: &Visit) -> Option<String> {
    // Other applications on the host have cookies too, which need not be ASCII.
    let lines = visit.headers.get_all(header::COOKIE).iter();
    let lines = lines.map(|line| String::from_utf8_lossy(line.as_bytes()));
    let ours = lines.flat_map(Cookie::split_parse).flatten().find(|c| c.name() == visit.app.cookie);
    ours.map(|cookie| cookie.value().to_owned())
}

/// The path of the web page.
fn home(app: &App) -> String {
    format!("{}/", app.config.public().map_or("", |(_, path)| path))
}

fn life(app: &App) -> SignedDuration {
    app.config.sign_in_time.try_into().unwrap_or(SignedDuration::MAX)
}

/// Sets the cookie, or without a token removes it.
fn with_cookie(app: &App, issued: Option<&Issued>, answer: impl IntoResponse) -> Reply {
    let (token, seconds) = issued.map_or(("", 0), |it| (it.token.reveal(), life(app).as_secs()));
    let cookie = Cookie::build((app.cookie.as_str(), token))
        .path(home(app))
        .http_only(true)
        .same_site(SameSite::Lax)
        .secure(app.config.public().is_some_and(|(origin, _)| origin.starts_with("https:")))
        .max_age(cookie::time::Duration::seconds(seconds));
    let cookie = HeaderValue::try_from(cookie.to_string());
    let cookie = cookie.map_err(|error| Problem::failed(error.to_string()))?;
    let never_kept = (header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    Ok(([(header::SET_COOKIE, cookie), never_kept], answer).into_response())
}

fn describe(app: &App, session: &Session) -> Response {
    Json(Visitor { identity: Identity::of(session), base_map: app.config.base_map.clone() })
        .into_response()
}

async fn follow_link(visit: Visit) -> Reply {
    let (app, onward) = (visit.app.clone(), Redirect::to(&home(&visit.app)));
    // Whatever previews a link must not use it up.
    if visit.method == Method::HEAD {
        return Ok(onward.into_response());
    }
    let redeem = move || {
        let (app, code) = (&visit.app, visit.text("code").unwrap_or_default());
        if let Some(issued) = app.gate.redeem(code, life(app))? {
            return with_cookie(app, Some(&issued), onward);
        }
        if visit.session()?.is_some_and(|session| !session.is_anonymous()) {
            return Ok(onward.into_response());
        }
        if visit.header(header::ACCEPT).is_some_and(|kinds| kinds.contains("text/html")) {
            return Ok(Redirect::to(&format!("{}#/sign-in?link=used", home(app))).into_response());
        }
        Err(unknown("this link has been used, or is more than a day old")
            .with("hint", "ask the administrator for a new one"))
    };
    app.turns.sign_in(redeem).await
}

async fn current(visit: Visit) -> Reply {
    let session = visit.session()?.ok_or_else(Problem::stranger)?;
    let answer = describe(&visit.app, &session);
    if session.is_anonymous() && cookie(&visit).is_some() {
        return with_cookie(&visit.app, None, answer);
    }
    Ok(answer)
}

async fn sign_in(visit: Visit, Json(given): Json<SignIn>) -> Reply {
    let app = visit.app.clone();
    let work = move || {
        let (app, gate) = (&visit.app, &visit.app.gate);
        let issued = gate.issue(given.key.trim(), given.secret.trim(), life(app))?;
        let issued = issued.ok_or_else(wrong_secret)?;
        let session = gate.session(issued.token.reveal())?.ok_or_else(wrong_secret)?;
        cookie(&visit).map(|earlier| gate.sign_out(&earlier)).transpose()?;
        with_cookie(app, Some(&issued), describe(app, &session))
    };
    app.turns.sign_in(work).await
}

async fn sign_out(visit: Visit) -> Reply {
    let app = visit.app.clone();
    let work = move || {
        let sent = visit.header(header::AUTHORIZATION).and_then(|value| value.split_once(' '));
        for token in cookie(&visit).as_deref().into_iter().chain(sent.map(|(_, token)| token)) {
            visit.app.gate.sign_out(token.trim())?;
        }
        with_cookie(&visit.app, None, StatusCode::NO_CONTENT)
    };
    app.turns.sign_in(work).await
}
