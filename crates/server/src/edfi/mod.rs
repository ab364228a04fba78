//! The Ed-Fi API.

use axum::Router;

use crate::App;

pub(crate) fn routes() -> Router<App> {
    Router::new()
}

pub(crate) fn discovery(_: crate::Visit) -> crate::Reply {
    Err(crate::Problem::new(axum::http::StatusCode::NOT_FOUND, "there is no discovery document"))
}
