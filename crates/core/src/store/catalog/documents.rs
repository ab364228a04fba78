//! Schemas and table definitions, stored once each as JSON under their hash.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use geostrata_model::Result;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash64;

use super::{Documents, Tx, to_json};
use crate::Schema;
use crate::mutex::held;
use crate::store::format::FORMAT_WITH_VIEWS;

/// The hash that stands for a schema with no tables.
pub(super) const NO_TABLES: i64 = 0;

/// A schema, as the hashes of its parts.
#[derive(Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
enum StoredSchema {
    Tables(Vec<i64>),
    /// A program of format 1 cannot parse this, so it cannot write the schema back without its
    /// views, even if it had the database open before the format was raised.
    WithViews {
        tables: Vec<i64>,
        views: Vec<i64>,
    },
}

fn hash(json: &str) -> i64 {
    XxHash64::oneshot(0, json.as_bytes()) as i64
}

fn cached<T>(
    cache: &Mutex<HashMap<i64, Arc<T>>>,
    hash: i64,
    load: impl FnOnce() -> Result<T>,
) -> Result<Arc<T>> {
    if let Some(found) = held(cache).get(&hash) {
        return Ok(found.clone());
    }
    let loaded = Arc::new(load()?);
    Ok(held(cache).entry(hash).or_insert(loaded).clone())
}

impl Tx<'_> {
    fn document<T: serde::de::DeserializeOwned>(&self, wanted: i64) -> Result<T> {
        let json: String = self.value("SELECT json FROM documents WHERE hash = ?", [wanted])?;
        let document = (hash(&json) == wanted).then(|| serde_json::from_str(&json).ok()).flatten();
        document.ok_or_else(|| self.damaged("a table definition does not match its checksum"))
    }

    fn put_document(&self, document: &impl serde::Serialize) -> Result<i64> {
        let json = to_json(document)?;
        let sql = "INSERT INTO documents VALUES (?, ?) ON CONFLICT DO NOTHING";
        self.run(sql, (hash(&json), &json))?;
        Ok(hash(&json))
    }

    pub fn schema(&self, hash: i64) -> Result<Arc<Schema>> {
        let Documents { schemas, tables } = &self.catalog.documents;
        cached(schemas, hash, || {
            if hash == NO_TABLES {
                return Ok(Schema::default());
            }
            let (hashes, views) = match self.document(hash)? {
                StoredSchema::Tables(tables) => (tables, Vec::new()),
                StoredSchema::WithViews { tables, views } => (tables, views),
            };
            let table = |hash| cached(tables, hash, || self.document(hash));
            Ok(Schema {
                tables: hashes.into_iter().map(table).collect::<Result<_>>()?,
                views: views.into_iter().map(|hash| self.document(hash)).collect::<Result<_>>()?,
            })
        })
    }

    /// Stores a schema and returns its hash.
    pub fn put_schema(&self, schema: &Schema) -> Result<i64> {
        if *schema == Schema::default() {
            return Ok(NO_TABLES);
        }
        let tables = schema
            .tables
            .iter()
            .map(|table| self.put_document(table))
            .collect::<Result<Vec<_>>>()?;
        if schema.views.is_empty() {
            return self.put_document(&StoredSchema::Tables(tables));
        }
        self.raise_format(FORMAT_WITH_VIEWS)?;
        let views = schema.views.iter().map(|view| self.put_document(view));
        self.put_document(&StoredSchema::WithViews { tables, views: views.collect::<Result<_>>()? })
    }
}
