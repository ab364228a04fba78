//! Renderings that several commands share.

pub mod answer;
pub mod conflicts;
pub mod differences;
pub mod load;
pub mod outcome;
pub mod rows;
pub mod violations;
