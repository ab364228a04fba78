//! The HTTP server of Geostrata. Handlers parse, call a [`Session`](geostrata_access::Session),
//! and render.

mod api;
mod app;
mod call;
mod config;
mod edfi;
mod feed;
mod listen;
mod mount;
mod ogc;
mod problem;
mod sql;
mod tiles;
mod web;

pub(crate) use app::App;
pub(crate) use call::{Call, Visit};
pub use config::{Config, Limits};
pub use listen::{Server, sign_in_link};
pub(crate) use problem::{Problem, Reply};
