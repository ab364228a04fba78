//! Operations through a server: `POST /api/operations/NAME`, with a [bundle](bundle) each way.

pub mod bundle;
mod client;
mod credentials;
mod transfer;

pub use self::client::Server;
pub use self::credentials::{Credentials, Logins};
pub use self::transfer::Transfer;
