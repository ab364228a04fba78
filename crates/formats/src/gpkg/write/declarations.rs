//! The part of a table's model that stands in its `CREATE TABLE`.

use geostrata_model::definition::ColumnDefinition;
use geostrata_model::quoting::sql_text;
use geostrata_model::{OnDelete, Type, Value, constant_of};

use super::global_ids::NEW_UUID;
use crate::Record;
use crate::gpkg::{quoted, quoted_list};

/// The default that the file gives new rows. Any other is left to the database, which fills it in
/// when the row comes back.
fn default_of(column: &ColumnDefinition) -> Option<String> {
    if column.is_global_id() {
        return Some(format!("({NEW_UUID})"));
    }
    let is_fixed = column.cases.iter().all(|case| case.default.is_none());
    let constant = constant_of(column.default.as_deref().filter(|_| is_fixed)?)?;
    Some(match Value::at(&Value::array(&[constant], column.ty).ok()?, column.ty, 0) {
        Value::Boolean(is_true) => u8::from(is_true).to_string(),
        Value::Integer(number) => number.to_string(),
        Value::Float(number) if column.ty == Type::Float32 && number.is_finite() => {
            (number as f32).to_string()
        }
        Value::Float(number) if number.is_finite() => number.to_string(),
        Value::Text(text) if !text.contains('\0') => sql_text(&text),
        _ => return None,
    })
}

impl Record {
    /// What follows the type of a column in a GeoPackage: its length, `NOT NULL` and its default.
    pub(crate) fn column_clauses(&self, name: &str) -> String {
        let Some(column) = self.model.as_ref().and_then(|model| model.table.column(name)) else {
            return String::new();
        };
        let default = default_of(column);
        let is_filled_later = column.tracks.is_some()
            || column.computed.is_some()
            || column.cases.iter().any(|case| case.default.is_some())
            || (column.default.is_some() && default.is_none());
        let mut clauses = column.length.map(|most| format!("({most})")).unwrap_or_default();
        if column.not_null && !is_filled_later {
            clauses += " NOT NULL";
        }
        clauses + &default.map(|sql| format!(" DEFAULT {sql}")).unwrap_or_default()
    }

    /// The foreign keys, by which GDAL and QGIS find relationships. QGIS enforces them, so they are
    /// deferred, and follow a change of key as the database does.
    pub(crate) fn foreign_keys(&self) -> Vec<String> {
        let references = self.model.iter().flat_map(|model| &model.table.references);
        let clauses = references.map(|reference| {
            let is_uuid = |name: &String| self.fields.iter().any(|it| it.is_named(name) && it.ty == Type::Uuid);
            // A trigger moves a GlobalID aside for a moment when its row is copied.
            let on_update = if reference.columns.iter().any(is_uuid) { "" } else { " ON UPDATE CASCADE" };
            let on_delete = if reference.on_delete == OnDelete::Cascade { " ON DELETE CASCADE" } else { "" };
            format!(
                "FOREIGN KEY ({}) REFERENCES {} ({}){on_delete}{on_update} DEFERRABLE INITIALLY DEFERRED",
                quoted_list(&reference.columns),
                quoted(&reference.table),
                quoted_list(&reference.to)
            )
        });
        clauses.collect()
    }

    /// The names of the GlobalID columns.
    pub(crate) fn global_ids(&self) -> Vec<String> {
        let columns = self.model.iter().flat_map(|model| &model.table.columns);
        let ids = columns.filter(|it| it.is_global_id());
        ids.map(|column| column.name.clone()).collect()
    }

    /// The sets of columns besides the key that a GeoPackage keeps unique: GlobalIDs, those that
    /// a foreign key refers to, and in an export the table's others.
    pub fn unique_sets(&self) -> Vec<Vec<String>> {
        let referred = self.model.iter().flat_map(|model| model.referred.clone());
        let indexed = self.model.iter().flat_map(|model| model.indexed.clone());
        let global_ids = self.global_ids().into_iter().map(|name| vec![name]);
        let mut sets = Vec::from_iter(global_ids.chain(referred).chain(indexed));
        sets.retain(|columns| *columns != self.key);
        sets.sort();
        sets.dedup();
        sets
    }

    /// All that the model adds to the SQL of the table in a GeoPackage. SQLite cannot alter any of
    /// it, so a table has to be written again when this changes.
    pub fn sql_declarations(&self) -> Vec<String> {
        let clauses = self.fields.iter().map(|it| (&it.name, self.column_clauses(&it.name)));
        let columns =
            clauses.filter(|(_, sql)| !sql.is_empty()).map(|(name, sql)| quoted(name) + &sql);
        columns
            .chain(self.foreign_keys())
            .chain(self.unique_sets().iter().map(quoted_list))
            .collect()
    }
}
