//! Every format, read and written through the public interface.

#![cfg(test)]

mod csv;
mod flatgeobuf;
mod geojson;
mod gpkg;
mod package;
mod parquet;
mod reproject;
mod shapefile;
mod support;
mod xlsx;
