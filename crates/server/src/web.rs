//! The web page.

use axum::Router;

use crate::App;

pub(crate) fn routes() -> Router<App> {
    Router::new()
}

pub(crate) fn page(_: &App) -> crate::Reply {
    Err(crate::Problem::new(axum::http::StatusCode::NOT_FOUND, "there is no page"))
}
