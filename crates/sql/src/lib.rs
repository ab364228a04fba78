//! SQL over a Geostrata database, and the expressions that filter rows everywhere else.

mod error;
mod expression;
mod fields;
mod language;
mod narrow;
mod predicate;
mod spatial;
mod syntax;

pub use expression::{Expression, MapGeometry};
