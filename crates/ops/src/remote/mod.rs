//! Operations through a server: `POST /api/operations/NAME`, with a [bundle](bundle) each way.

pub mod bundle;
mod client;
mod credentials;
mod interrupt;
mod transfer;

pub use self::client::Server;
pub use self::credentials::{Credentials, Logins};
pub(crate) use self::interrupt::interruptible;
pub use self::transfer::Transfer;
