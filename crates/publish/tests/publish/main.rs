//! Tests of `geostrata-publish`.
#![expect(clippy::unwrap_used, reason = "a failure here should fail the test")]

mod columns;
mod damage;
mod histories;
mod interruptions;
mod large;
mod privacy;
mod refusals;
mod site;
