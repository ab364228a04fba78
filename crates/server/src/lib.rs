//! The HTTP server of Geostrata. Handlers parse, call a [`Session`](geostrata_access::Session),
//! and render.

mod accounts;
mod api;
mod app;
mod call;
mod config;
mod edfi;
mod feed;
mod jobs;
mod listen;
mod mount;
mod ogc;
mod ops;
mod problem;
mod stop;
mod tiles;
mod web;

pub(crate) use app::App;
pub(crate) use call::{Call, Visit};
pub use config::{Audience, Config, Gzip, Limits, parse_listen};
pub use geostrata_ops::accounts::sign_in_link;
pub use jobs::{Job, Task};
pub use listen::Server;
pub use ops::{Log, LogFormat, LogLevel, Logging};
pub(crate) use problem::{Problem, Reply};
