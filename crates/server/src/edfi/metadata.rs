//! Discovery and metadata, which Ed-Fi's clients fetch before they have a token.

use axum::Json;
use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use geostrata_access::Role;
use geostrata_core::backend::Arrival;
use geostrata_edfi::{Component, Metadata};

use super::settings;
use crate::{Call, Problem, Reply, Visit};

/// It is the same whether or not the version exists, so it gives no private one away.
pub(crate) fn discovery(visit: Visit) -> Reply {
    Ok(Json(geostrata_edfi::discovery(&visit.base, settings(&visit))).into_response())
}

pub(super) async fn index(visit: Visit) -> Reply {
    Ok(Json(geostrata_edfi::metadata_index(&visit.base)).into_response())
}

/// Without a token, open metadata has the definitions that any reader sees.
async fn describe(
    visit: Visit,
    answer: impl FnOnce(&Visit, Metadata) -> Reply + Send + 'static,
) -> Reply {
    let session = match visit.session()? {
        Some(session) => session,
        None if visit.app.config.has_open_metadata() => {
            visit.app.gate.anonymous(Role::Reader, None)?
        }
        None => {
            let hint = "a client that sends no token here needs open_metadata = true on the server";
            return Err(Problem::stranger().with("hint", hint));
        }
    };
    let call = Call { session, visit, arrival: Arrival::now() };
    call.run(|call| answer(call, Metadata::new(call.session.clone(), &call.reference)?)).await
}

pub(super) async fn dependencies(visit: Visit) -> Reply {
    const GRAPHML: &str = "application/graphml";
    describe(visit, |visit, metadata| {
        Ok(match visit.header(header::ACCEPT).is_some_and(|accept| accept.contains(GRAPHML)) {
            true => ([(header::CONTENT_TYPE, GRAPHML)], metadata.graphml()).into_response(),
            false => Json(metadata.dependencies()).into_response(),
        })
    })
    .await
}

pub(super) async fn openapi(visit: Visit, Path(component): Path<String>) -> Reply {
    let component = match &*component {
        "resources" => Component::Resources,
        "descriptors" => Component::Descriptors,
        _ => return Err(Problem::new(StatusCode::NOT_FOUND, "/metadata lists the documents")),
    };
    describe(visit, move |visit, metadata| {
        Ok(Json(metadata.openapi(component, &visit.base, settings(visit))?).into_response())
    })
    .await
}
