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
mod history;
mod identity;
mod integrity;
mod keys;
mod large;
mod large_values;
mod limits;
mod locks;
mod model;
mod pages;
mod processes;
mod support;
mod table_numbers;
mod values;
mod versions;
