//! Replicas in files, and working copies.
#![expect(clippy::unwrap_used, reason = "a failure here should fail the test")]

mod interruptions;
mod recovery;
mod replicas;
mod site;
mod working_copies;
