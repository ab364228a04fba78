//! The JSON API. One list of routes makes both the router and the OpenAPI document.

pub(crate) mod diff;
mod download;
mod edits;
mod elsewhere;
mod history;
mod merging;
mod openapi;
mod packages;
pub(crate) mod request;
pub(crate) mod route;
pub(crate) mod schema;
mod shapes;
mod tables;
mod versions;
mod views;

use axum::Router;

use self::route::Route;
use crate::App;

/// The routes, under the headings that the OpenAPI document gives them.
const SECTIONS: &[(&str, &[Route])] = &[
    ("Tables", tables::ROUTES),
    ("Edits", edits::ROUTES),
    ("Versions", versions::ROUTES),
    ("History", history::ROUTES),
    ("Differences", diff::ROUTES),
    ("Merging", merging::ROUTES),
    ("Packages", packages::ROUTES),
    ("Accounts", elsewhere::ACCOUNTS),
    ("SQL", crate::sql::ROUTES),
    ("Server", openapi::ROUTES),
];

pub(crate) fn routes() -> Router<App> {
    route::router(SECTIONS.iter().flat_map(|(_, routes)| *routes))
}
