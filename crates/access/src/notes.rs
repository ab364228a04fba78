//! What features keep in the catalog about a table.

use geostrata_core::CatalogEntry;
use geostrata_model::{Result, Table};

use crate::Session;

impl Session {
    /// The entry of a type that is named by the id of a table's
    /// first key column, which outlasts every change to the table. None if the table is out of sight.
    pub fn table_note<T: CatalogEntry>(&self, table: &Table) -> Result<Option<T>> {
        if !self.is_granted(table) {
            return Ok(None);
        }
        let mut ids = table.key_columns().into_iter().take(1).flat_map(|column| column.ids());
        ids.find_map(|id| self.db().entries_of().get(&id.0.to_string()).transpose()).transpose()
    }
}
