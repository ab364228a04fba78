//! Every format, read and written through the public interface.

#![cfg(test)]

mod csv;
mod geojson;
mod gpkg;
mod parquet;
mod support;
