//! PostgreSQL and object storage behind calls that block, and a database that is kept in them.

mod bucket;
pub mod location;
mod place;
pub mod postgres;
mod wait;

pub use place::Place;
