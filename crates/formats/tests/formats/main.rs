//! Every format, read and written through the public interface.

#![cfg(test)]

mod csv;
mod geojson;
mod gpkg;
mod package;
mod parquet;
mod support;
mod xlsx;
