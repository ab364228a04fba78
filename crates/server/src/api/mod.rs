//! The JSON API. One list of routes makes both the router and the OpenAPI document.

mod bundles;
mod files;
mod members;
mod openapi;
mod perform;
pub(crate) mod route;
mod routes;

use axum::Router;

use self::route::{Route, Work};
use crate::App;

pub(crate) fn routes() -> Router<App> {
    let listed = routes::SECTIONS.iter().flat_map(|(_, routes)| *routes);
    router(listed).merge(bundles::routes())
}

pub(crate) fn router(routes: impl IntoIterator<Item = &'static Route>) -> Router<App> {
    routes.into_iter().fold(Router::new(), |router, route| {
        let handler = match route.work {
            Work::Plain(verb) => perform::handler(route, verb),
            Work::Upload(verb, member) => files::upload(route, verb, member),
            Work::Download(verb) => files::download(route, verb),
            Work::Own(handler) => handler(route),
            Work::Elsewhere => return router,
        };
        router.route(route.method_and_path().1, handler)
    })
}
