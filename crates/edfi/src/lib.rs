//! Tables as Ed-Fi resources, and a client that follows an Ed-Fi server.
//!
//! [`Api`] answers the requests of the Ed-Fi API for one version. [`import_openapi`] creates the
//! tables of an Ed-Fi OpenAPI document, and [`pull()`] keeps tables in step with a server.

mod api;
mod changes;
mod definition;
mod document;
mod edits;
mod import;
mod metadata;
mod order;
mod pull;
mod query;
mod resource;
mod rows;
mod shape;
mod token;

pub use api::{Api, Available, Listing, POSITION_HEADER, Settings};
pub use edits::Written;
pub use import::import_openapi;
pub use metadata::{Component, Metadata, discovery, metadata_index};
pub use pull::{Credentials, PullOptions, Pulled, pull};
pub use resource::Address;
pub use rows::Document;
