//! Tables in which a replica or a working copy keeps its own records.

use geostrata_model::Result;

use super::Editor;

impl Editor {
    /// The text that a table of one row holds, if the file has that table.
    pub fn note(&self, table: &str) -> Result<Option<String>> {
        let sql = format!("SELECT record FROM {table}");
        let load = || self.connection.query_row(&sql, [], |row| row.get(0));
        self.has_table(table)?.then(load).transpose().map_err(Self::failure)
    }

    /// Stores a text as the one row of a table.
    pub fn set_note(&self, table: &str, text: &str) -> Result<()> {
        self.create_own_table(table, "id INTEGER PRIMARY KEY, record TEXT NOT NULL")?;
        let sql = format!("INSERT OR REPLACE INTO {table} VALUES (1, ?)");
        self.connection.execute(&sql, [text]).map(drop).map_err(Self::failure)
    }

    /// Creates a table that is no layer, unless it is there.
    ///
    /// In a GeoPackage, GDAL lists no table whose name starts with `gpkg`, and other programs list
    /// only those in `gpkg_contents`.
    pub fn create_own_table(&self, table: &str, columns: &str) -> Result<()> {
        let mut sql = format!("CREATE TABLE IF NOT EXISTS {table} ({columns});");
        if self.is_geopackage && self.has_table("gpkg_extensions")? {
            sql += &format!(
                "INSERT INTO gpkg_extensions (table_name, extension_name, definition, scope)
                SELECT '{table}', 'geostrata_sync', 'urn:geostrata:sync:1', 'write-only'
                WHERE NOT EXISTS (SELECT 1 FROM gpkg_extensions WHERE table_name = '{table}')"
            );
        }
        self.connection.execute_batch(&sql).map_err(Self::failure)
    }
}
