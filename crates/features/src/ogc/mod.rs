//! OGC API Features, parts 1 to 5: each table is a collection, and each row a feature.
//!
//! ```
//! use geostrata_access::Session;
//! use geostrata_core::{Database, NewTable};
//! use geostrata_features::ogc::{Client, Service};
//! use geostrata_model::{Field, Type};
//!
//! # let folder = tempfile::tempdir()?;
//! let db = Database::create(folder.path())?;
//! let mut draft = db.edit("default")?;
//! draft.create_table(NewTable::natural("poles", vec![Field::new("tag", Type::Text)], &["tag"]))?;
//! draft.insert("poles", &[("tag", "P1".into())])?;
//! draft.commit("Survey the first pole")?;
//!
//! let service = Service {
//!     session: Session::local(&db),
//!     client: Client::Standard,
//!     reference: "default".into(),
//!     root: "http://localhost/ogc".into(),
//!     page: 500,
//!     filter_depth: 8,
//! };
//! assert!(service.items("poles", &[])?.json.contains(r#""id":"P1""#));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod bbox;
mod client;
mod collection;
mod datetime;
mod draft;
mod edit;
mod encode;
mod feature;
mod items;
mod openapi;
mod parameters;
mod schema;
mod system;

use geostrata_access::Session;
use geostrata_model::Result;
use serde_json::{Value as Json, json};

pub use self::client::Client;
pub use self::edit::{Change, Edit, Written};
pub use self::items::Features;
pub use self::parameters::{Query, require_plain};

/// The media type of documents that have no other.
pub const JSON: &str = "application/json";
/// The media type of features.
pub const GEOJSON: &str = "application/geo+json";
/// The media type of a change to a part of a feature.
pub const MERGE_PATCH: &str = "application/merge-patch+json";
/// The media type of schemas and queryables.
pub const SCHEMA: &str = "application/schema+json";
/// The media type of the API document.
pub const OPENAPI: &str = "application/vnd.oai.openapi+json;version=3.0";

const CLASSES: &[(&str, &[&str])] = &[
    ("ogcapi-features-1", &["core", "geojson", "oas30"]),
    ("ogcapi-features-2", &["crs"]),
    (
        "ogcapi-features-3",
        &["queryables", "queryables-query-parameters", "filter", "features-filter"],
    ),
    ("ogcapi-features-4", &["create-replace-delete", "update", "features"]),
    ("ogcapi-features-5", &["schemas", "core-roles-features", "returnables-and-receivables"]),
    (
        "cql2",
        &[
            "cql2-text",
            "basic-cql2",
            "advanced-comparison-operators",
            "case-insensitive-comparison",
            "basic-spatial-functions",
        ],
    ),
];

/// The API of one version, as one account finds it.
pub struct Service {
    /// Who asks.
    pub session: Session,
    /// The program that they ask with.
    pub client: Client,
    /// The version, or a reference to its past, which cannot be edited.
    pub reference: String,
    /// The absolute address of the landing page, without a slash at the end.
    pub root: String,
    /// The most features in a page.
    pub page: usize,
    /// How deeply a filter may nest.
    pub filter_depth: usize,
}

fn link(rel: &str, media_type: &str, href: &str) -> Json {
    json!({ "rel": rel, "type": media_type, "href": href })
}

impl Service {
    /// The landing page.
    pub fn landing(&self) -> Result<Json> {
        let (root, state) = (&self.root, self.session.snapshot(&self.reference)?.id());
        Ok(json!({
            "title": self.title(),
            "description": format!("The tables of {}, at state {state}", self.reference),
            "links": [
                link("self", JSON, root),
                link("service-desc", OPENAPI, &format!("{root}/api")),
                link("conformance", JSON, &format!("{root}/conformance")),
                link("data", JSON, &format!("{root}/collections")),
            ],
        }))
    }

    fn title(&self) -> String {
        format!("Geostrata: {}", self.reference)
    }

    /// The conformance classes that hold.
    pub fn conformance(&self) -> Result<Json> {
        self.session.reference(&self.reference)?;
        let classes = CLASSES.iter().flat_map(|(part, classes)| {
            let uri = move |class| format!("http://www.opengis.net/spec/{part}/1.0/conf/{class}");
            classes.iter().map(uri)
        });
        Ok(json!({ "conformsTo": classes.collect::<Vec<_>>() }))
    }
}
