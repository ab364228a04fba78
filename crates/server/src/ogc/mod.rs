//! OGC API Features.

use axum::Router;
use axum::body::Bytes;
use axum::extract::Path;
use axum::http::{HeaderName, Method, StatusCode, header};
use axum::middleware::map_response;
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use geostrata_features::ogc::{
    Change, Client, Edit, Features, GEOJSON, JSON, MERGE_PATCH, OPENAPI, SCHEMA, Service, Written,
    require_plain,
};
use geostrata_model::Result;
use serde_json::Value as Json;

use crate::{App, Call, Problem, Reply};

const CONTENT_CRS: HeaderName = HeaderName::from_static("content-crs");

pub(crate) fn routes() -> Router<App> {
    let one = get(item).put(change).patch(change).delete(change).options(item_options);
    Router::new()
        .route("/ogc", of_service(JSON, Service::landing))
        .route("/ogc/", of_service(JSON, Service::landing))
        .route("/ogc/api", of_service(OPENAPI, Service::openapi))
        .route("/ogc/conformance", of_service(JSON, Service::conformance))
        .route("/ogc/collections", of_service(JSON, Service::collections))
        .route("/ogc/collections/{table}", of_table(JSON, Service::collection))
        .route("/ogc/collections/{table}/schema", of_table(SCHEMA, Service::schema))
        .route("/ogc/collections/{table}/queryables", of_table(SCHEMA, Service::queryables))
        .route("/ogc/collections/{table}/items", get(items).post(create).options(items_options))
        // Some clients leave the slashes of an id unescaped.
        .route("/ogc/collections/{table}/items/{*id}", one)
        .route_layer(map_response(vary_by_client))
}

/// Tells caches that QGIS gets other answers than other clients.
async fn vary_by_client(response: Response) -> impl IntoResponse {
    (AppendHeaders([(header::VARY, "user-agent")]), response)
}

fn service(call: &Call) -> Service {
    let limits = &call.app.config.limits;
    Service {
        session: call.session.clone(),
        client: Client::from_user_agent(call.header(header::USER_AGENT).unwrap_or_default()),
        reference: call.reference.clone(),
        root: format!("{}/ogc", call.base),
        page: limits.page,
        filter_depth: limits.filter_depth,
    }
}

fn document(call: &Call, media_type: &str, make: impl FnOnce(&Service) -> Result<Json>) -> Reply {
    require_plain(&call.query)?;
    Ok(([(header::CONTENT_TYPE, media_type)], make(&service(call))?.to_string()).into_response())
}

fn of_service(media_type: &'static str, make: fn(&Service) -> Result<Json>) -> MethodRouter<App> {
    get(move |call: Call| call.run(move |call| document(call, media_type, make)))
}

fn of_table(
    media_type: &'static str,
    make: fn(&Service, &str) -> Result<Json>,
) -> MethodRouter<App> {
    get(move |call: Call, Path(table): Path<String>| {
        call.run(move |call| document(call, media_type, |service| make(service, &table)))
    })
}

fn features(Features { json, crs, etag }: Features) -> Reply {
    let headers = [(header::CONTENT_TYPE, GEOJSON.to_owned()), (CONTENT_CRS, format!("<{crs}>"))];
    Ok((headers, AppendHeaders(etag.map(|etag| (header::ETAG, etag))), json).into_response())
}

async fn items(call: Call, Path(table): Path<String>) -> Reply {
    call.run(move |call| features(service(call).items(&table, &call.query)?)).await
}

async fn item(call: Call, Path((table, id)): Path<(String, String)>) -> Reply {
    call.run(move |call| features(service(call).item(&table, &id, &call.query)?)).await
}

fn allowed(call: &Call, table: &str, edits: &str) -> Reply {
    let edits = if service(call).may_edit(table)? { edits } else { "" };
    Ok([(header::ALLOW, format!("GET, HEAD, OPTIONS{edits}"))].into_response())
}

async fn items_options(call: Call, Path(table): Path<String>) -> Reply {
    call.run(move |call| allowed(call, &table, ", POST")).await
}

/// The feature need not exist: for an empty layer, QGIS makes up an id to ask about.
async fn item_options(call: Call, Path((table, _)): Path<(String, String)>) -> Reply {
    call.run(move |call| allowed(call, &table, ", PUT, PATCH, DELETE")).await
}

/// The request as an edit, if its body is JSON or of this media type.
fn edit<'a>(call: &'a Call, body: &'a [u8], media_type: Option<&str>) -> Result<Edit<'a>, Problem> {
    let given = call.header(header::CONTENT_TYPE).and_then(|given| given.split(';').next());
    let is = |wanted: &str| given.is_some_and(|given| given.trim().eq_ignore_ascii_case(wanted));
    if let Some(wanted) = media_type.filter(|wanted| !is(wanted) && !is(JSON)) {
        let detail = format!("the Content-Type has to be {wanted}");
        return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail));
    }
    // A header that is not text must not count as absent.
    let text = |name| {
        let text = call.headers.get(&name).map(|value| value.to_str()).transpose();
        text.map_err(|_| Problem::bad(format!("the {name} header is not text")))
    };
    Ok(Edit {
        query: &call.query,
        body,
        crs: text(CONTENT_CRS)?,
        if_match: text(header::IF_MATCH)?,
    })
}

fn written(status: StatusCode, Written { location, etag }: Written) -> Reply {
    let headers = etag.map(|etag| [(header::LOCATION, location), (header::ETAG, etag)]);
    Ok((status, headers, ()).into_response())
}

async fn create(call: Call, Path(table): Path<String>, body: Bytes) -> Reply {
    call.run(move |call| {
        let edit = edit(call, &body, Some(GEOJSON))?;
        written(StatusCode::CREATED, service(call).create(&table, edit)?)
    })
    .await
}

async fn change(call: Call, Path((table, id)): Path<(String, String)>, body: Bytes) -> Reply {
    let (change, media_type) = match call.method {
        Method::PUT => (Change::Replace, Some(GEOJSON)),
        Method::PATCH => (Change::Update, Some(MERGE_PATCH)),
        _ => (Change::Delete, None),
    };
    call.run(move |call| {
        let edit = edit(call, &body, media_type)?;
        written(StatusCode::NO_CONTENT, service(call).change(&table, &id, change, edit)?)
    })
    .await
}
