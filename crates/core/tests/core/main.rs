//! The store against its rules: a model, named examples, and faults.
//!
//! `STRATA_SEEDS=100..2000` runs the seeded tests over other seeds than their usual few.
//! `STRATA_TEST_CATALOG=postgresql://...` runs all of them on shared databases.
#![cfg(test)]

mod cascades;
mod catalog;
mod conflicts;
mod deliveries;
mod entries;
mod faults;
mod followers;
mod format;
mod groups;
mod growth;
mod history;
mod identity;
mod indexes;
mod integrity;
mod keys;
mod large;
mod large_values;
mod limits;
mod locks;
mod model;
mod moved_rows;
mod object_ids;
mod pages;
#[cfg(target_os = "linux")]
mod power_cut;
mod processes;
mod support;
mod table_numbers;
mod values;
mod versions;
