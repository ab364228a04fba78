//! Working copies, with every message and every row in the form in which they reach a server.
#![expect(clippy::unwrap_used, reason = "a failure here should fail the test")]

mod accounts;
mod edits;
mod forgeries;
mod interruptions;
mod many;
mod parts;
#[path = "../../../sync/tests/files/site.rs"]
mod poles;
mod recovery;
mod site;
mod wire;
