//! Accounts, and what each may see and do in a Geostrata database.
//!
//! A server holds a [`Gate`], and turns each request's token into a [`Session`]. Every snapshot
//! that a session gives out shows only what its account may see, and every write is checked as it
//! commits, so code that works through a session needs no checks of its own.

mod account;
mod copies;
mod feed;
mod gate;
mod grant;
mod memory;
mod merging;
mod notes;
mod once;
mod secret;
mod session;
mod undoing;
mod versions;

pub use account::{Account, AccountEdit, Accounts, Credentials, Role};
pub use copies::CHECKIN_CHANGES;
pub use feed::{Feed, FeedStart, Position, Step};
pub use gate::{Gate, Issued};
pub use grant::{Grant, RowLimit};
pub use once::{FirstRequest, Repetition};
pub use secret::Secret;
pub use session::Session;
pub use versions::SNAPSHOT_MARKER;
