//! Replicas in files.
#![expect(clippy::unwrap_used, reason = "a failure here should fail the test")]

mod replicas;
mod site;
