//! Tests of SQL and of expressions.
#![expect(clippy::unwrap_used, reason = "a failure here should fail the test")]

mod access;
mod expressions;
mod limits;
mod numbers;
mod postgresql;
mod queries;
mod site;
mod spatial;
mod writes;
