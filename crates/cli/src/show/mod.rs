//! Renderings that several commands share.

pub mod conflicts;
pub mod load;
pub mod outcome;
pub mod rows;
