//! GeoPackage and SQLite files, checked against SQLite itself.

mod read;
mod support;
mod write;
