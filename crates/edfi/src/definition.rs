//! A resource's table, described by names alone.

use geostrata_core::Schema;
use geostrata_model::{Field, KeyKind, TableId};
use serde::{Deserialize, Serialize};

use crate::Address;
use crate::resource::Resource;
use crate::shape::{Notes, Shape};

/// The member of a resource's schema in which our own metadata has its [`Definition`]. It says
/// what OpenAPI cannot, such as a decimal's digits and a geometry's CRS.
pub(crate) const EXTENSION: &str = "x-geostrata-table";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Definition {
    pub address: Address,
    /// The table's id in the database that it comes from.
    pub source: Option<TableId>,
    pub fields: Vec<Field>,
    pub key: Vec<String>,
    pub key_kind: KeyKind,
    /// The other columns that always have a value.
    pub required: Vec<String>,
    /// Columns that hold the key of a table, and that table.
    pub foreign_keys: Vec<(Vec<String>, String)>,
    pub shape: Shape<String>,
    #[serde(skip)]
    pub notes: Notes,
}

impl Definition {
    pub fn of(resource: &Resource, schema: &Schema) -> Self {
        let table = &resource.table;
        let name = |column: usize| table.columns[column].name.clone();
        let required = (0..table.columns.len())
            .filter(|&column| resource.is_required(column) && !resource.is_key(column));
        let foreign_keys = resource.foreign_keys(schema).map(|(parent, columns)| {
            (columns.into_iter().map(name).collect(), parent.name.clone())
        });
        Self {
            address: resource.address(),
            source: Some(table.id),
            fields: table.fields(),
            key: resource.key().map(name).collect(),
            key_kind: table.key_kind,
            required: required.map(name).collect(),
            foreign_keys: foreign_keys.collect(),
            shape: resource.shape.map(|&column| Some(name(column))),
            notes: Notes::default(),
        }
    }
}
