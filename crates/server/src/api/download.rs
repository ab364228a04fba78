//! Answering with a file, which is written whole first so that a refusal is still a status.

use std::fs::File;
use std::io::{self, Read};

use axum::body::Body;
use axum::http::header;
use axum::response::IntoResponse;
use futures_util::stream;
use geostrata_load::Destination;
use geostrata_model::quoting::is_disruptive;
use geostrata_model::{Error, ErrorKind, Result};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::request::{Request, loss};
use super::route::{OCTETS, Parameter};
use super::schema::Schema::Words;
use crate::Reply;

const CHUNK: u64 = 256 << 10;
const LONGEST_NAME: usize = 100;

pub(super) const FORMAT: Parameter = Parameter::new(
    "format",
    Words(&[
        "gpkg", "parquet", "geojson", "geojsonl", "csv", "tsv", "xlsx", "sqlite", "fgb", "zip", "csv.zip",
    ]),
    "The file's extension; zip holds Shapefiles, and csv.zip a CSV file with the record that it needs to come back",
)
.required();

pub(super) const FORMULAS: Parameter = Parameter::new(
    "formulas",
    Words(&["keep", "text"]),
    "In CSV, whether text that a spreadsheet would run is kept, or made text by an apostrophe",
);

pub(super) fn temporary(cause: io::Error) -> Error {
    Error::new(ErrorKind::Io, "cannot use a temporary file").because(cause)
}

/// Answers with what `write` puts into a file, whose name is like `name`.
pub(super) fn download(
    request: &Request,
    name: &str,
    write: impl FnOnce(&Destination) -> Result<()>,
) -> Reply {
    let extension = request.text(FORMAT.name).unwrap_or_default();
    let keeping = |is_kept: fn(char) -> bool| {
        let stem = name.chars().take(LONGEST_NAME).map(|c| if is_kept(c) { c } else { '_' });
        format!("{}.{extension}", stem.collect::<String>())
    };
    let full = keeping(|c| !is_disruptive(c) && !r#"/\:*?"<>|."#.contains(c));
    let name = keeping(|c| c.is_ascii_alphanumeric() || c == '-');
    let mut disposition = format!("attachment; filename=\"{name}\"");
    if full != name {
        disposition +=
            &format!("; filename*=UTF-8''{}", utf8_percent_encode(&full, NON_ALPHANUMERIC));
    }
    let folder = tempfile::tempdir().map_err(temporary)?;
    let path = folder.path().join(&name);
    let formulas = request.text(FORMULAS.name).map(str::parse).transpose()?.unwrap_or_default();
    write(&Destination {
        path: path.clone(),
        loss: loss(request),
        formulas,
        ..Destination::default()
    })?;
    let file = File::open(path).map_err(temporary)?;
    let headers = [
        (header::CONTENT_TYPE, OCTETS.to_owned()),
        (header::CONTENT_LENGTH, file.metadata().map_err(temporary)?.len().to_string()),
        (header::CONTENT_DISPOSITION, disposition),
    ];
    let chunks = stream::try_unfold((file, folder), async |(file, folder)| {
        let read = move || {
            let mut chunk = Vec::with_capacity(CHUNK as usize);
            let length = (&file).take(CHUNK).read_to_end(&mut chunk)?;
            io::Result::Ok((length > 0).then_some((chunk, (file, folder))))
        };
        tokio::task::spawn_blocking(read).await?
    });
    Ok((headers, Body::from_stream(chunks)).into_response())
}
