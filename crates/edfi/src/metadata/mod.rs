//! What a server says of itself: discovery, dependency order and OpenAPI documents.

mod paths;
mod schemas;

use geostrata_access::Session;
use geostrata_core::Snapshot;
use geostrata_model::Result;
use quick_xml::escape::escape;
use serde_json::{Map, Value as Json, json};

pub(crate) use self::schemas::IDENTITY;
use crate::Settings;
use crate::order::{Edge, levels};
use crate::resource::Resource;
use crate::shape::{Kept, Notes};

/// The release of the Ed-Fi API that is served. From 7.3 on, clients page by token.
const API_VERSION: &str = "7.3";
const DATA_STANDARD: &str = "5.2.0";

/// One of the two OpenAPI documents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Component {
    /// The tables whose names end in `Descriptors`.
    Descriptors,
    /// All other tables.
    Resources,
}

/// The definitions of a version's tables. It has no way to their rows.
pub struct Metadata {
    session: Session,
    at: Snapshot,
    resources: Vec<Resource>,
}

/// The discovery document of the API at `base`, an address without a slash at its end.
pub fn discovery(base: &str, settings: Settings) -> Json {
    let mut urls = json!({
        "oauth": format!("{base}/oauth/token"),
        "dataManagementApi": format!("{base}/data/v3/"),
        "dependencies": format!("{base}/metadata/data/v3/dependencies"),
        "openApiMetadata": format!("{base}/metadata/"),
    });
    if settings.change_queries {
        urls["changeQueries"] = json!(format!("{base}/changeQueries/v1/"));
    }
    json!({
        "version": API_VERSION,
        "informationalVersion": API_VERSION,
        "suite": "3",
        "applicationName": "Geostrata",
        "build": env!("CARGO_PKG_VERSION"),
        "dataModels": [{ "name": "Ed-Fi", "version": DATA_STANDARD }],
        "urls": urls,
    })
}

/// The list of OpenAPI documents.
pub fn metadata_index(base: &str) -> Json {
    let entry = |name: &str| {
        let uri = format!("{base}/metadata/data/v3/{}/swagger.json", name.to_lowercase());
        json!({ "name": name, "endpointUri": uri, "prefix": "" })
    };
    json!([entry("Descriptors"), entry("Resources")])
}

impl Metadata {
    /// The tables that a session sees at a reference.
    pub fn new(session: Session, reference: &str) -> Result<Self> {
        let at = session.snapshot(reference)?;
        let resources = at.schema().tables.iter().map(|table| Resource::load(&session, table));
        Ok(Self { resources: resources.collect::<Result<_>>()?, session, at })
    }

    /// Each resource's place in the order, and the references that keep to that order.
    fn graph(&self) -> (Vec<usize>, Vec<Edge>) {
        let (schema, mut edges) = (self.at.schema(), Vec::new());
        for (child, resource) in self.resources.iter().enumerate() {
            for (parent, columns) in resource.foreign_keys(schema) {
                let required = columns.iter().all(|&column| resource.is_required(column));
                let parent = schema.tables.iter().take_while(|other| other.id != parent.id).count();
                edges.push(Edge { parent, child, required });
            }
        }
        let mut levels = levels(self.resources.len(), &edges);
        // Documents name descriptors in text, which no foreign key follows.
        let is_first = |index: usize| self.resources[index].address().is_descriptor();
        let first: Vec<bool> =
            (0..levels.len()).map(|at| is_first(at) && levels[at] == 1).collect();
        if first.contains(&true) {
            levels.iter_mut().zip(first).for_each(|(level, first)| *level += usize::from(!first));
        }
        edges.retain(|edge| levels[edge.parent] < levels[edge.child]);
        edges.sort_by_key(|edge| (edge.child, edge.parent));
        edges.dedup_by_key(|edge| (edge.child, edge.parent));
        (levels, edges)
    }

    /// The resources, parents first.
    pub fn dependencies(&self) -> Json {
        let paths = self.resources.iter().map(|resource| resource.address().to_string());
        let mut all: Vec<_> = self.graph().0.into_iter().zip(paths).collect();
        all.sort();
        let both = ["Create", "Update"];
        let entry = |(order, path)| json!({ "resource": path, "order": order, "operations": both });
        all.into_iter().map(entry).collect()
    }

    /// The resources and their references as GraphML, without cycles.
    pub fn graphml(&self) -> String {
        let id = |index: usize| escape(self.resources[index].address().to_string()).into_owned();
        let nodes =
            (0..self.resources.len()).map(|node| format!("    <node id=\"{}\"/>\n", id(node)));
        let edges = self.graph().1.into_iter().map(|Edge { parent, child, .. }| {
            format!("    <edge source=\"{}\" target=\"{}\"/>\n", id(parent), id(child))
        });
        format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n\
             <graphml xmlns=\"http://graphml.graphdrawing.org/xmlns\">\n  \
             <graph id=\"EdFi Dependencies\" edgedefault=\"directed\">\n{}  </graph>\n</graphml>\n",
            nodes.chain(edges).collect::<String>()
        )
    }

    /// An OpenAPI 3 document for the API at `base`.
    pub fn openapi(&self, component: Component, base: &str, settings: Settings) -> Result<Json> {
        let (mut paths, mut schemas, mut tags) = (Map::new(), schemas::shared(), Vec::new());
        for resource in &self.resources {
            let address = resource.address();
            if address.is_descriptor() != (component == Component::Descriptors) {
                continue;
            }
            let mut notes = Notes::load(&self.session, &resource.table)?;
            let about = notes.description.take();
            let about = about.unwrap_or_else(|| format!("The rows of {}.", resource.table.name));
            tags.push(json!({ "name": address.resource, "description": about }));
            let schema = schemas::add(resource, notes, self.at.schema(), &mut schemas);
            paths.extend(paths::of(resource, &schema, settings));
        }
        let flow = json!({ "tokenUrl": format!("{base}/oauth/token"), "scopes": {} });
        Ok(json!({
            "openapi": "3.0.3",
            "info": { "title": format!("Ed-Fi {component:?} API"), "version": "3" },
            "servers": [{ "url": format!("{base}/data/v3") }],
            "security": [{ "oauth2_client_credentials": [] }],
            "tags": tags,
            "paths": paths,
            "components": {
                "schemas": schemas,
                "parameters": paths::parameters(settings),
                "responses": { "Problem": paths::problem() },
                "securitySchemes": {
                    "oauth2_client_credentials":
                        { "type": "oauth2", "flows": { "clientCredentials": flow } },
                },
            },
        }))
    }
}
