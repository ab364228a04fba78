//! Other machines, behind calls that block: PostgreSQL, object storage and web servers. A shared
//! database is kept in the first two.

mod bucket;
pub mod location;
mod place;
pub mod postgres;
mod wait;
pub mod web;

pub use place::Place;
