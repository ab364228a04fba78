//! Routes whose body, or whose answer, is one file.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::PathBuf;

use axum::body::{Body, BodyDataStream};
use axum::http::header;
use axum::response::IntoResponse;
use axum::routing::{MethodRouter, on};
use futures_util::{StreamExt, stream};
use geostrata_access::Role;
use geostrata_model::quoting::is_disruptive;
use geostrata_ops::attachments::GetAttachment;
use geostrata_ops::remote::Transfer;
use geostrata_ops::{Members, Verb};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;

use super::members::{Downloaded, Uploaded, set, take};
use super::perform::{InPath, Reader, last_in_path, perform, report};
use super::route::{OCTETS, Route};
use crate::{App, Call, Problem, Reply};

const CHUNK: u64 = 1 << 20;
const LONGEST_UPLOAD_NAME: usize = 200;
const LONGEST_DOWNLOAD_NAME: usize = 100;

/// Writes a body as it arrives. The server's limits on bodies bound its size and time.
pub(super) async fn receive(
    mut chunks: BodyDataStream,
    to: &mut (impl Write + Send),
) -> Result<(), Problem> {
    while let Some(chunk) = chunks.next().await {
        write(&chunk.map_err(|_| Problem::bad("the upload was broken off"))?, to)?;
    }
    Ok(())
}

pub(super) fn write(bytes: &[u8], to: &mut impl Write) -> Result<(), Problem> {
    tokio::task::block_in_place(|| to.write_all(bytes)).map_err(|cause| match cause.kind() {
        io::ErrorKind::InvalidData | io::ErrorKind::AlreadyExists => {
            Problem::bad("the upload is not as it was listed")
        }
        _ => Transfer::unusable(cause).into(),
    })
}

/// A body of what is read from a transfer's files, which stay until it has been sent.
pub(super) fn send(from: impl Read + Send + 'static, transfer: Transfer) -> Body {
    Body::from_stream(stream::try_unfold((from, transfer), async |(mut from, transfer)| {
        let read = move || {
            let mut chunk = Vec::with_capacity(CHUNK as usize);
            let length = from.by_ref().take(CHUNK).read_to_end(&mut chunk)?;
            io::Result::Ok((length > 0).then_some((chunk, (from, transfer))))
        };
        tokio::task::spawn_blocking(read).await?
    }))
}

fn require_plain_name(name: &str) -> Result<(), Problem> {
    let is_odd = |c: char| c.is_control() || matches!(c, '/' | '\\' | ':');
    if name.is_empty()
        || name.len() > LONGEST_UPLOAD_NAME
        || name.starts_with('.')
        || name.contains(is_odd)
    {
        let problem = Problem::bad("name has to be a file's name, such as delivery.zip");
        return Err(problem
            .with("hint", format!("give at most {LONGEST_UPLOAD_NAME} bytes, and no folder")));
    }
    Ok(())
}

pub(super) fn upload(route: &'static Route, verb: Verb, member: &'static str) -> MethodRouter<App> {
    let handle = move |call: Call, body: Body| async move {
        let mut members = route.members(&call, None, &[])?;
        let Uploaded { name } = take(&mut members, "name")?;
        require_plain_name(&name)?;
        set(&mut members, member, &if member == "files" { json!([name]) } else { json!(name) });
        let request = (verb.read)(members)?;
        call.session.require(Role::Editor)?;
        let transfer = Transfer::new(request.named_files(), Vec::new())?;
        let path = transfer.input(&PathBuf::from(name).into())?;
        receive(body.into_data_stream(), &mut File::create(path).map_err(Transfer::unusable)?)
            .await?;
        perform(call, request, transfer, Reader::Web, |json, _| report(route, json)).await
    };
    on(route.method(), handle)
}

/// A file's name in ASCII, and the header that offers it under its full name.
fn disposition(stem: &str, extension: &str) -> (String, String) {
    let keeping = |is_kept: fn(char) -> bool| {
        let stem =
            stem.chars().take(LONGEST_DOWNLOAD_NAME).map(|c| if is_kept(c) { c } else { '_' });
        let dot = if extension.is_empty() { "" } else { "." };
        format!("{}{dot}{extension}", stem.collect::<String>())
    };
    let full = keeping(|c| !is_disruptive(c) && !r#"/\:*?"<>|."#.contains(c));
    let name = keeping(|c| c.is_ascii_alphanumeric() || c == '-');
    let mut disposition = format!("attachment; filename=\"{name}\"");
    if full != name {
        disposition +=
            &format!("; filename*=UTF-8''{}", utf8_percent_encode(&full, NON_ALPHANUMERIC));
    }
    (name, disposition)
}

/// The table that a request names.
fn subject(members: &Members) -> String {
    let table = members.get("table").and_then(|table| serde_json::from_str(table.get()).ok());
    table.unwrap_or_else(|| "differences".to_owned())
}

pub(super) fn download(route: &'static Route, verb: Verb) -> MethodRouter<App> {
    let handle = move |call: Call, names: InPath| async move {
        let mut members = route.members(&call, last_in_path(names)?.as_deref(), &[])?;
        let Downloaded { format } = take(&mut members, "format")?;
        let stem = subject(&members);
        let (name, _) = disposition(&stem, &format);
        set(&mut members, "out", &json!(name));
        let request = (verb.read)(members)?;
        let transfer = Transfer::new(request.named_files(), Vec::new())?;
        // The file is written whole first, so that a refusal is still a status.
        let answer = move |report: String, transfer: Transfer| {
            let report: serde_json::Value = serde_json::from_str(&report).unwrap_or_default();
            let states = report.get("from").map(|from| format!("-{from}-{}", report["to"]));
            offer(transfer, &name, disposition(&(stem + &states.unwrap_or_default()), &format).1)
        };
        perform(call, request, transfer, Reader::Web, answer).await
    };
    on(route.method(), handle)
}

/// An output as the answer. A browser saves it, and never shows or runs it, whatever it holds.
fn offer(transfer: Transfer, output: &str, disposition: String) -> Reply {
    let path = transfer.output(&PathBuf::from(output).into())?;
    let file = File::open(path).map_err(Transfer::unusable)?;
    let headers = [
        (header::CONTENT_TYPE, OCTETS.to_owned()),
        (header::CONTENT_LENGTH, file.metadata().map_err(Transfer::unusable)?.len().to_string()),
        (header::CONTENT_DISPOSITION, disposition),
        (header::CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'".to_owned()),
    ];
    Ok((headers, send(file, transfer)).into_response())
}

/// The header that offers an attachment. Its stored name may be any text.
fn attachment_disposition(name: Option<&str>) -> String {
    let name = name.filter(|name| !name.is_empty()).unwrap_or("attachment");
    let is_plain = |it: &str| it.len() <= 10 && it.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let parts = name.rsplit_once('.').filter(|(stem, end)| !stem.is_empty() && is_plain(end));
    let (stem, extension) = parts.unwrap_or((name, ""));
    disposition(stem, extension).1
}

pub(super) fn attachment(route: &'static Route) -> MethodRouter<App> {
    const OUTPUT: &str = "content";
    let handle = move |call: Call| async move {
        let mut members = route.members(&call, None, &[])?;
        set(&mut members, "out", &json!(OUTPUT));
        let request = (Verb::of::<GetAttachment>().read)(members)?;
        let transfer = Transfer::new(request.named_files(), Vec::new())?;
        let answer = |report: String, transfer: Transfer| {
            let report: serde_json::Value = serde_json::from_str(&report).unwrap_or_default();
            offer(transfer, OUTPUT, attachment_disposition(report["attachment"]["name"].as_str()))
        };
        perform(call, request, transfer, Reader::Web, answer).await
    };
    on(route.method(), handle)
}
