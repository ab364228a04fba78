//! The verbs, by subject.

pub mod accounts;
pub mod arrow;
pub mod batches;
pub mod conflicts;
pub mod constraints;
pub mod definitions;
pub mod deliveries;
pub mod differences;
pub mod edits;
pub mod export;
pub mod formats;
pub mod history;
pub mod import;
pub mod markers;
pub mod merging;
pub mod publications;
pub mod pull;
pub mod queries;
pub mod replicas;
pub mod rows;
mod selection;
pub mod tables;
pub mod undoing;
pub mod upkeep;
pub mod versions;
pub mod working_copies;
