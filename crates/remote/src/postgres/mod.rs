//! Connecting to PostgreSQL, and keeping a catalog there.

mod address;
mod catalog;
mod cells;
mod connect;
mod pool;
mod tls;

pub use address::Address;
pub(crate) use catalog::Catalog;
pub use connect::{connect, failure};

/// A name as SQL takes it literally.
pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
