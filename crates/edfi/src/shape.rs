//! How the documents of a table that came from an OpenAPI document differ from its flat rows.

use geostrata_access::Session;
use geostrata_core::{CatalogEntry, Draft};
use geostrata_model::{ColumnId, Result, Table};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

/// The layout of a table's documents, with its columns named by `C`. The default is flat.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Shape<C = ColumnId> {
    /// The namespace, unless it is `ed-fi`.
    pub namespace: Option<String>,
    pub references: Vec<Reference<C>>,
    /// The JSON columns that hold arrays.
    pub collections: Vec<C>,
    /// The most characters that a write may give to each of these columns.
    #[serde(default = "Vec::new", skip_serializing_if = "Vec::is_empty")]
    pub lengths: Vec<(C, u64)>,
}

/// An object in a document that holds the key of another, such as `schoolReference`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Reference<C> {
    /// The property.
    pub name: String,
    /// The name of its schema, such as `edFi_schoolReference`.
    pub schema: String,
    /// Its properties and their columns. References may share a column.
    pub leaves: Vec<(String, C)>,
}

/// What an OpenAPI document said of a table beyond its definition. Only metadata needs it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Notes {
    pub description: Option<String>,
    /// The schemas of properties, by their names.
    pub properties: Map<String, Json>,
    /// The schemas that those refer to.
    pub schemas: Map<String, Json>,
}

impl<C> Default for Shape<C> {
    fn default() -> Self {
        Self {
            namespace: None,
            references: Vec::new(),
            collections: Vec::new(),
            lengths: Vec::new(),
        }
    }
}

impl<C> Shape<C> {
    /// The same with its columns named in another way. A reference that has lost a column is left
    /// out, so its other columns become plain properties.
    pub fn map<D>(&self, column: impl Fn(&C) -> Option<D>) -> Shape<D> {
        let reference = |Reference { name, schema, leaves }: &Reference<C>| {
            let leaves = leaves.iter().map(|(leaf, id)| Some((leaf.clone(), column(id)?)));
            let leaves = leaves.collect::<Option<Vec<_>>>().filter(|all| !all.is_empty())?;
            Some(Reference { name: name.clone(), schema: schema.clone(), leaves })
        };
        Shape {
            namespace: self.namespace.clone(),
            references: self.references.iter().filter_map(reference).collect(),
            collections: self.collections.iter().filter_map(&column).collect(),
            lengths: self
                .lengths
                .iter()
                .filter_map(|(id, most)| Some((column(id)?, *most)))
                .collect(),
        }
    }
}

/// Something that is kept in the catalog beside a table.
pub(crate) trait Kept: CatalogEntry + Default {
    fn load(session: &Session, table: &Table) -> Result<Self> {
        Ok(session.table_note(table)?.unwrap_or_default())
    }

    fn store(&self, draft: &mut Draft, table: &Table) {
        draft.put_entry(&table.key[0].0.to_string(), self);
    }
}

impl<T: CatalogEntry + Default> Kept for T {}

impl CatalogEntry for Shape {
    const KIND: &str = "edfi-shape";
}

impl CatalogEntry for Notes {
    const KIND: &str = "edfi-notes";
}
