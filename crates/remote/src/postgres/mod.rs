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
pub use geostrata_model::quoting::sql_name as quoted;
