//! The Ed-Fi API.

mod data;
mod metadata;
mod problems;
mod spelling;
mod token;

use axum::Router;
use axum::routing::{get, post};
use geostrata_edfi::Settings;

pub(crate) use self::metadata::discovery;
pub(crate) use self::spelling::respell;
use crate::{App, Visit};

pub(crate) fn routes() -> Router<App> {
    let resource = |end: &str| format!("/data/v3/{{namespace}}/{{resource}}{end}");
    Router::new()
        .route("/metadata", get(metadata::index))
        .route("/metadata/data/v3/dependencies", get(metadata::dependencies))
        .route("/metadata/data/v3/{component}/swagger.json", get(metadata::openapi))
        .route("/changeQueries/v1/availableChangeVersions", get(data::available))
        .route(&resource(""), get(data::documents).post(data::post))
        .route(&resource("/deletes"), get(data::deletes))
        .route(&resource("/keyChanges"), get(data::key_changes))
        .route(&resource("/partitions"), get(data::partitions))
        .route(&resource("/{id}"), get(data::document).put(data::put).delete(data::delete))
        .route("/oauth/token", post(token::issue))
        .layer(axum::middleware::map_response(problems::in_edfi_terms))
}

fn settings(visit: &Visit) -> Settings {
    let config = &visit.app.config;
    Settings { page: config.limits.edfi_page, change_queries: config.change_queries }
}
