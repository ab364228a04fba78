//! PostgreSQL and PostGIS, as a place for replicas and as a source of tables.

mod catalog;
mod columns;
mod decode;
mod encode;
mod form;
mod layer;
mod rules;
mod session;
mod spatial;
mod target;

pub use geostrata_remote::postgres::Address;
use geostrata_remote::postgres::quoted;
pub use layer::import_postgres;
pub use target::Postgres;

/// PostgreSQL counts from the year 2000.
const EPOCH_DAYS: i32 = 10_957;
const EPOCH_MICROSECONDS: i64 = EPOCH_DAYS as i64 * 86_400_000_000;

/// What starts binary COPY data: a signature, no flags and no extension.
const COPY_HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const COPY_TRAILER: &[u8] = b"\xff\xff";

/// Quoted names, separated by commas.
fn listed<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    names.into_iter().map(|name| quoted(name)).collect::<Vec<_>>().join(", ")
}

/// A text as a literal, whatever the server's `standard_conforming_strings`.
fn literal(text: &str) -> String {
    format!("E{}", geostrata_model::quoting::sql_text(&text.replace('\\', "\\\\")))
}
