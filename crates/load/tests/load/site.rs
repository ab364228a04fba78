//! A database in a temporary folder, and files beside it.

#![expect(clippy::unwrap_used, reason = "a failure here is a failed test")]

use std::path::PathBuf;

use geostrata_core::{Counts, Database, Filter, Outcome};
use geostrata_load::{Destination, ExportOptions, ImportOptions, Imported, Silent};
// It evaluates the checks of formats.
use geostrata_model::{Result, Value};
use geostrata_sql as _;

pub struct Site {
    pub db: Database,
    folder: tempfile::TempDir,
}

impl Site {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { db: Database::create(&folder.path().join(".strata")).unwrap(), folder }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn file(&self, name: &str, text: &str) -> PathBuf {
        std::fs::write(self.path(name), text).unwrap();
        self.path(name)
    }

    pub fn import(&self, name: &str, options: &ImportOptions) -> Result<Imported> {
        geostrata_load::import(&self.db, &self.path(name), options, &Silent)
    }

    /// Imports CSV text as the table `t`.
    pub fn csv(&self, text: &str, options: &ImportOptions) -> Result<Imported> {
        self.file("t.csv", text);
        self.import("t.csv", options)
    }

    pub fn to(&self, name: &str) -> Destination {
        Destination { path: self.path(name), overwrite: true, ..Destination::default() }
    }

    pub fn export(&self, name: &str, options: &ExportOptions) {
        geostrata_load::export(&self.db, "t", &self.to(name), options, &Silent).unwrap();
    }

    /// Runs SQL on a GeoPackage or SQLite file, as a desktop program would.
    pub fn sql(&self, name: &str, sql: &str) {
        rusqlite::Connection::open(self.path(name)).unwrap().execute_batch(sql).unwrap();
    }

    /// A table's rows, each as its cells joined by `|`.
    pub fn rows(&self, at: &str, table: &str) -> Vec<String> {
        let view = self.db.snapshot(at).unwrap().table(table).unwrap();
        let rows = view.scan(&Filter::default()).unwrap().values().unwrap();
        rows.iter()
            .map(|row| row.iter().map(Value::to_string).collect::<Vec<_>>().join("|"))
            .collect()
    }

    /// The columns of `t`, each as `name:type`.
    pub fn columns(&self) -> Vec<String> {
        let view = self.db.snapshot("default").unwrap().table("t").unwrap();
        view.table().columns.iter().map(|column| format!("{}:{}", column.name, column.ty)).collect()
    }

    pub fn set(&self, version: &str, key: i64, column: &str, value: &str) {
        let mut draft = self.db.edit(version).unwrap();
        draft.update("t", &[key.into()], &[(column, value.into())]).unwrap();
        draft.commit("Edit").unwrap();
    }
}

pub fn keyed(key: &str) -> ImportOptions {
    ImportOptions {
        key: Some(key.split(',').map(str::to_owned).collect()),
        ..ImportOptions::default()
    }
}

pub fn in_version(version: &str) -> ImportOptions {
    ImportOptions { version: Some(version.to_owned()), ..ImportOptions::default() }
}

/// Inserted, updated and deleted.
pub fn totals(outcome: &Outcome) -> [u64; 3] {
    let Counts { inserted, updated, deleted } = outcome.counts();
    [inserted, updated, deleted]
}
