//! Tests of SQL and of expressions.
#![expect(clippy::unwrap_used, reason = "a failure here should fail the test")]

mod access;
mod expressions;
mod joins;
mod limits;
mod merged_model;
mod merged_rules;
mod merged_topology;
mod model;
mod numbers;
mod postgresql;
mod queries;
mod reports;
mod rules;
mod scans;
mod site;
mod spatial;
mod views;
mod writes;
