//! GeoJSON documents, and sequences of features.
//!
//! Opening a file surveys all of it, to find its properties, their types and where the parts
//! start. Reading a part then parses its features straight to the types that were asked for.

mod cell;
mod crs;
mod document;
pub mod json;
mod layer;
mod object;
mod read;
mod shape;
mod size;
mod survey;
mod write;

pub(crate) use layer::open;
pub(crate) use write::write;
