//! Runs the real `strata` binary, and compares what users see.

mod bad_input;
mod deliveries;
mod docs;
mod files;
mod general;
mod history;
mod merging;
mod sandbox;
mod tables;
mod upkeep;
mod write_paths;
