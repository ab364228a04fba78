//! The operations of Geostrata. Each verb is one typed request and one typed report.
//!
//! An [`Operation`] runs as a [`Caller`]: an account's session, and the files that the request may
//! name. A [`Connection`] runs it on a database, or sends it to a server that does. The command
//! line's options, the JSON of HTTP and Python, and the OpenAPI document are all derived from the
//! request and the report, so front ends only parse and render.
//!
//! ```
//! use geostrata_load::Silent;
//! use geostrata_model::Wording;
//! use geostrata_ops::{Connection, versions};
//!
//! # let folder = tempfile::tempdir()?;
//! let db = geostrata_core::Database::create(folder.path())?;
//! let connection = Connection::local(db, Wording::CommandLine);
//! let request = versions::CreateVersion { name: "repairs".into(), ..Default::default() };
//! let created = connection.run(request, &Silent)?;
//! assert_eq!(created.version.parent.as_deref(), Some("default"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! To add a verb, implement [`Operation`] and list it in `registry.rs`. It then works through a
//! server too.

mod caller;
mod connection;
mod failure;
mod files;
mod operation;
pub mod options;
mod registry;
pub mod remote;
pub mod reports;
mod spelling;
pub mod values;
mod verbs;

pub use caller::{Caller, Limits};
pub use connection::Connection;
pub use failure::{Failure, Offer};
pub use files::{FileName, Files};
pub use operation::{Members, Operation, Request, Verb, read_members, wrong_request};
pub use registry::VERBS;
pub use spelling::{Change, Shapes, Spelling, Values};
pub use verbs::*;
