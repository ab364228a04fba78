//! The types that every part of Geostrata shares: schemas, values, geometry and errors.

pub mod convert;
mod crs;
pub mod disk;
mod error;
pub mod geometry;
mod hint;
mod origin;
pub mod quoting;
pub mod rows;
mod schema;
mod types;
mod value;

pub use crs::Crs;
pub use error::{Error, ErrorKind, Place, Position, Result};
pub use geometry::Extent;
pub use hint::{Hint, Wording};
pub use origin::{Moment, Origin, StateId, Token};
pub use rows::Rows;
pub use schema::{Column, ColumnId, Constraint, Field, KeyKind, OnDelete, Table, TableId};
pub use types::{GeometryInfo, Type};
pub use value::Value;
