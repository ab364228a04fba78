//! Tables as Ed-Fi resources, and a client that follows an Ed-Fi server.
//!
//! [`Api`] answers the requests of the Ed-Fi API for one version.

mod api;
mod changes;
mod definition;
mod document;
mod edits;
mod metadata;
mod order;
mod query;
mod resource;
mod rows;
mod shape;
mod token;

pub use api::{Api, Available, Listing, POSITION_HEADER, Settings};
pub use edits::Written;
pub use metadata::{Component, Metadata, discovery, metadata_index};
pub use resource::Address;
pub use rows::Document;
