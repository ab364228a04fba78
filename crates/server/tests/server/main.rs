//! The server, on loopback, as a client finds it.

mod api;
mod edfi;
mod feed;
mod ogc;
mod operations;
mod permissions;
mod site;
mod sql;
mod tiles;
