//! Feeds every parser mutations of valid input, and keeps the input that once broke one.
//!
//! `docs/limits.md` says how to run it for longer, and how to replay a case.

#![cfg(test)]

mod files;
mod limits;
mod memory;
mod mutator;
mod requests;
mod runner;
mod segments;
mod site;
mod values;
