//! The route by which the command line and Python run any operation, with its files.

use axum::Router;
use axum::body::{Body, BodyDataStream, Bytes};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::post;
use futures_util::StreamExt;
use geostrata_access::Role;
use geostrata_ops::Verb;
use geostrata_ops::remote::Transfer;
use geostrata_ops::remote::bundle::{self, Answered, Asked, MEDIA_TYPE};
use serde_json::value::RawValue;

use super::files::{receive, send, write};
use super::perform::{InPath, Reader, last_in_path, perform};
use crate::{App, Call, Problem, Reply};

pub(super) fn routes() -> Router<App> {
    Router::new().route("/api/operations/{name}", post(run))
}

/// The first line of a body, and what came with it of the rest.
async fn first_line(chunks: &mut BodyDataStream, most: usize) -> Result<(Vec<u8>, Bytes), Problem> {
    let mut line = Vec::new();
    while let Some(Ok(mut chunk)) = chunks.next().await {
        let end = chunk.iter().position(|&byte| byte == b'\n');
        line.extend(chunk.split_to(end.map_or(chunk.len(), |end| end + 1)));
        if line.len() > most {
            let detail =
                format!("the request, without its files, is larger than the limit of {most} bytes");
            return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail));
        }
        if end.is_some() {
            return Ok((line, chunk));
        }
    }
    Err(Problem::bad("the upload was broken off"))
}

async fn run(call: Call, names: InPath, body: Body) -> Reply {
    if call.header(header::CONTENT_TYPE) != Some(MEDIA_TYPE) {
        let detail = format!("the body has to be sent as {MEDIA_TYPE}");
        return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail));
    }
    let verb = Verb::named(&last_in_path(names)?.unwrap_or_default())?;
    let mut chunks = body.into_data_stream();
    let (line, start) = first_line(&mut chunks, call.app.config.limits.body).await?;
    let Asked { request, wording, places, files } = bundle::head(&line)?;
    let request = (verb.read)(request)?;
    if !files.is_empty()
        && let Err(refusal) = call.session.require(Role::Editor)
    {
        // A client that is still sending would not hear the answer.
        receive(chunks, &mut std::io::sink()).await?;
        return Err(refusal.into());
    }
    let transfer = Transfer::new(request.named_files(), places)?;
    let mut incoming = transfer.receive(files)?;
    write(&start, &mut incoming)?;
    receive(chunks, &mut incoming).await?;
    incoming.finish()?;
    let answer = |report: String, transfer: Transfer| {
        let report =
            RawValue::from_string(report).map_err(|cause| Problem::failed(cause.to_string()))?;
        let (length, bytes) = transfer.written()?.bundle(|files| Answered { report, files })?;
        let headers = [
            (header::CONTENT_TYPE, MEDIA_TYPE.to_owned()),
            (header::CONTENT_LENGTH, length.to_string()),
            (header::CACHE_CONTROL, "no-store".to_owned()),
        ];
        Ok((headers, send(bytes, transfer)).into_response())
    };
    perform(call, request, transfer, Reader::Client(wording), answer).await
}
