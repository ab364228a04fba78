//! Schemas and table definitions, stored once each as JSON under their hash.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use geostrata_model::Result;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash64;

use super::sql::Documents;
use super::{Tx, to_json};
use crate::Schema;
use crate::mutex::held;

/// The hash that stands for a schema with no tables.
pub(super) const NO_TABLES: i64 = 0;

/// A schema, as the hashes of its parts.
#[derive(Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
enum StoredSchema {
    Tables(Vec<i64>),
    /// A program of format 1 cannot parse this, so it cannot write the schema back without the
    /// parts that it does not know, even if it had the database open before the format was raised.
    WithModel {
        tables: Vec<i64>,
        views: Vec<i64>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        domains: Vec<i64>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        rules: Vec<i64>,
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

    fn documents<T: serde::de::DeserializeOwned>(&self, hashes: &[i64]) -> Result<Vec<T>> {
        hashes.iter().map(|&hash| self.document(hash)).collect()
    }

    fn put_documents(&self, documents: &[impl serde::Serialize]) -> Result<Vec<i64>> {
        documents.iter().map(|document| self.put_document(document)).collect()
    }

    pub fn schema(&self, hash: i64) -> Result<Arc<Schema>> {
        let Documents { schemas, tables } = &self.catalog.documents;
        cached(schemas, hash, || {
            if hash == NO_TABLES {
                return Ok(Schema::default());
            }
            let (hashes, views, domains, rules) = match self.document(hash)? {
                StoredSchema::Tables(tables) => (tables, Vec::new(), Vec::new(), Vec::new()),
                StoredSchema::WithModel { tables, views, domains, rules } => {
                    (tables, views, domains, rules)
                }
            };
            let table = |hash| cached(tables, hash, || self.document(hash));
            Ok(Schema {
                tables: hashes.into_iter().map(table).collect::<Result<_>>()?,
                views: self.documents(&views)?,
                domains: self.documents(&domains)?,
                rules: self.documents(&rules)?,
            })
        })
    }

    /// Stores a schema and returns its hash.
    pub fn put_schema(&self, schema: &Schema) -> Result<i64> {
        if *schema == Schema::default() {
            return Ok(NO_TABLES);
        }
        self.upgrade_format()?;
        let tables = self.put_documents(&schema.tables)?;
        let only_tables = Schema { tables: schema.tables.clone(), ..Schema::default() };
        if *schema == only_tables {
            return self.put_document(&StoredSchema::Tables(tables));
        }
        self.put_document(&StoredSchema::WithModel {
            tables,
            views: self.put_documents(&schema.views)?,
            domains: self.put_documents(&schema.domains)?,
            rules: self.put_documents(&schema.rules)?,
        })
    }
}
