//! Keeps replicas of a Geostrata database up to date.
//!
//! [`sync`] decides what a replica needs, and a [`Target`] carries it out in one transaction.

mod drift;
mod engine;
mod file;
mod follow;
mod layout;
mod model;
mod pins;
mod plan;
mod postgres;
mod record;
mod settings;
mod target;

pub use drift::{Drift, Verified, verify};
pub use engine::{Dropping, Foreign, Method, SyncOptions, Synced, TableSynced, sync};
pub use file::FileTarget;
pub use follow::{Event, follow};
pub use layout::{Alter, FormField, Layout, Rule, TableName};
pub use postgres::{Address, Postgres, import_postgres};
pub use settings::Choices;
pub use target::{Access, Presence, Target, is_server, open_target};
