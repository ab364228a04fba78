//! Saved views: defining them, planning the queries that name them, and reading one like a table.
//!
//! A view is planned anew for each statement, at the state that it is read at and with the reader's
//! own session. So it shows no more than the reader could get by typing its query.

mod define;
mod plan;
mod reader;

pub(crate) use self::define::{create, drop};
pub(crate) use self::plan::{ViewSource, inline};
pub use self::reader::ViewReader;
