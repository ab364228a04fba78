//! The types that every part of Geostrata shares: schemas, values, geometry and errors.

mod constraint;
pub mod convert;
mod crs;
pub mod definition;
pub mod disk;
mod domain;
mod error;
pub mod geometry;
mod hint;
mod origin;
pub mod quoting;
pub mod rows;
mod rule;
mod schema;
mod typed;
mod types;
mod value;

pub use constraint::{
    Case, Constraint, Fill, Formula, GLOBAL_ID, OnDelete, Relationship, Tracking, constant_of,
};
pub use crs::Crs;
pub use domain::{Code, Domain, MergePolicy, SplitPolicy};
pub use error::{Error, ErrorKind, Place, Position, Result};
pub use geometry::Extent;
pub use hint::{Hint, Wording};
pub use origin::{Moment, Origin, StateId, Token};
pub use rows::Rows;
pub use rule::{Exception, RowKey, RuleDefinition, RuleKind};
pub use schema::{
    About, Column, ColumnId, Field, KeyKind, Table, TableId, folded, require_distinct, same_name,
};
pub use types::{GeometryInfo, Type};
pub use value::Value;
