//! A database of poles and lamps, and files beside it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use geostrata_core::{
    Alteration, Database, Draft, Environment, Filter, MergeOptions, NewTable, Rule, Side, Step,
    System, key_text,
};
use geostrata_formats::{Editor, Loss, ReadOptions, WriteOptions};
use geostrata_load::Silent;
use geostrata_model::{Crs, Extent, Field, OnDelete, Result, Type, Value};
use geostrata_sync::{CheckedIn, CheckinOptions, CheckoutOptions, checkin, checkout};
use rusqlite::Connection;

/// Fails one durable write, after letting a number of them pass.
#[derive(Default)]
pub struct Faults {
    system: System,
    /// Counts down to the write that fails, at 1.
    pub countdown: AtomicI64,
}

impl Environment for Faults {
    fn now(&self) -> jiff::Timestamp {
        self.system.now()
    }

    fn random(&self) -> u64 {
        self.system.random()
    }

    fn author(&self) -> String {
        "editor".into()
    }

    fn before(&self, _step: Step) -> std::io::Result<()> {
        match self.countdown.fetch_sub(1, Ordering::Relaxed) {
            1 => Err(std::io::Error::other("injected")),
            _ => Ok(()),
        }
    }
}

pub struct Site {
    pub db: Database,
    pub faults: Arc<Faults>,
    folder: tempfile::TempDir,
}

/// A query for how the column `seen` is declared.
pub const SEEN_TYPE: &str = "SELECT type FROM pragma_table_info('poles') WHERE name = 'seen'";

/// A GeoPackage point, in SQL.
pub fn point(x: f64) -> String {
    let hex: String = x.to_le_bytes().iter().map(|byte| format!("{byte:02x}")).collect();
    format!("x'4750000140710000_0101000000{hex}0000000000000000'").replace('_', "")
}

pub fn extent(x0: f64, x1: f64) -> Option<Extent> {
    Some(Extent { x0, y0: -1.0, x1, y1: 1.0 })
}

pub fn favor(side: Side) -> CheckinOptions {
    let merge = MergeOptions { favor: Some(side), ..MergeOptions::default() };
    CheckinOptions { merge, ..CheckinOptions::default() }
}

impl Site {
    /// Poles 1 to 4 stand at x = 10 to 40. Lamp 1 is on pole 1 and line A, and lamp 2 on 4 and B.
    pub fn new() -> Self {
        let (folder, faults) = (tempfile::tempdir().unwrap(), Arc::new(Faults::default()));
        let db = Database::create_with(&folder.path().join("db"), faults.clone()).unwrap();
        let site = Self { db, faults, folder };
        site.edit("default", |draft| {
            let [text, integer] =
                [Type::Text, Type::Int64].map(|ty| move |name| Field::new(name, ty));
            let shape = Field::new("shape", Type::Geometry);
            draft.create_table(NewTable::surrogate(
                "poles",
                vec![text("owner"), integer("height"), shape],
                None,
            ))?;
            draft.alter_table(
                "poles",
                Alteration::SetCrs("shape".into(), Crs::parse("EPSG:28992")?),
            )?;
            draft.create_table(NewTable::natural(
                "lines",
                vec![text("code"), integer("volts")],
                &["code"],
            ))?;
            draft.create_table(NewTable::surrogate(
                "lamps",
                vec![integer("pole"), text("line")],
                None,
            ))?;
            for (column, parent) in [("pole", "poles"), ("line", "lines")] {
                let rule = Rule::References(vec![column.into()], parent.into(), OnDelete::Refuse);
                draft.alter_table("lamps", Alteration::Constrain(rule))?;
            }
            for n in 1..=4 {
                let shape = format!("POINT ({n}0 0)").into();
                draft.insert(
                    "poles",
                    &[("owner", "city".into()), ("height", 9.into()), ("shape", shape)],
                )?;
            }
            for (code, volts, pole) in [("A", 230, 1), ("B", 400, 4)] {
                draft.insert("lines", &[("code", code.into()), ("volts", volts.into())])?;
                draft.insert("lamps", &[("pole", pole.into()), ("line", code.into())])?;
            }
            Ok(())
        });
        site
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn edit<T>(&self, version: &str, edit: impl FnOnce(&mut Draft) -> Result<T>) {
        let mut draft = self.db.edit(version).unwrap();
        edit(&mut draft).unwrap();
        draft.commit("edit").unwrap();
    }

    pub fn set(&self, pole: i64, column: &str, value: impl Into<Value>) {
        self.edit("default", |draft| {
            draft.update("poles", &[pole.into()], &[(column, value.into())])
        });
    }

    pub fn alter(&self, table: &str, alteration: Alteration) {
        self.edit("default", |draft| draft.alter_table(table, alteration));
    }

    pub fn checkout(&self, options: &CheckoutOptions) -> PathBuf {
        let path = self.path("copy.gpkg");
        checkout(&self.db, &path, options, &Silent).unwrap();
        path
    }

    /// Declares the `TEXT` column `seen` as `DATETIME`, as release 0.1 declared local times.
    pub fn declare_seen_as_datetime(&self, path: &Path) {
        self.sql(
            path,
            r#"PRAGMA writable_schema = ON;
            UPDATE sqlite_schema SET sql = replace(sql, '"seen" TEXT', '"seen" DATETIME')"#,
        );
        assert_eq!(query(path, SEEN_TYPE), ["DATETIME"]);
    }

    pub fn checkout_all(&self) -> PathBuf {
        self.checkout(&CheckoutOptions::default())
    }

    pub fn try_checkin(&self, path: &Path, options: &CheckinOptions) -> Result<CheckedIn> {
        checkin(&self.db, path, options, &Silent)
    }

    pub fn checkin(&self, path: &Path) -> CheckedIn {
        let done = self.try_checkin(path, &CheckinOptions::default()).unwrap();
        assert_eq!(done.outcome.conflicts, []);
        done
    }

    pub fn sql(&self, path: &Path, sql: &str) {
        let options = WriteOptions {
            moment: self.db.now(),
            overwrite: false,
            loss: Loss::Refuse,
            ..Default::default()
        };
        let editor = Editor::open(path, &options).unwrap();
        editor.connection().execute_batch(sql).unwrap();
        editor.commit().unwrap();
    }

    /// A table of `default`, a line for each row.
    pub fn rows(&self, table: &str) -> Vec<String> {
        let view = self.db.snapshot("default").unwrap().table(table).unwrap();
        let rows = view.scan(&Filter::default()).unwrap().values().unwrap();
        rows.iter().map(|row| key_text(row)).collect()
    }

    /// Checks that a file has exactly the rows and tables of a version, and is sound.
    pub fn assert_shows(&self, path: &Path, version: &str, extent: Option<Extent>) {
        let head = self.db.snapshot(version).unwrap();
        let layers = geostrata_formats::open(path, &ReadOptions::default()).unwrap();
        assert_eq!(layers.len(), head.schema().tables.len());
        for layer in layers {
            let (info, view) = (layer.info(), head.table(&layer.info().name).unwrap());
            let index =
                |name: &str| info.fields.iter().position(|field| field.name == name).unwrap();
            let columns =
                Vec::from_iter(view.table().columns.iter().map(|it| (index(&it.name), it.ty)));
            assert!(columns.iter().all(|&(index, ty)| info.fields[index].ty == ty));
            let is_data = |field: &&Field| Some(&field.name) != info.row_number.as_ref();
            assert!(
                info.fields
                    .iter()
                    .filter(is_data)
                    .all(|field| view.table().column(&field.name).is_ok())
            );
            let batch = layer.rows(&columns).unwrap().collect().unwrap();
            let cells = |row| {
                batch
                    .columns()
                    .iter()
                    .zip(&columns)
                    .map(move |(array, (_, ty))| Value::at(array, *ty, row))
            };
            let mut actual = Vec::from_iter(
                (0..batch.num_rows()).map(|row| key_text(&Vec::from_iter(cells(row)))),
            );
            let extent = extent.filter(|_| view.table().geometry().is_some());
            let rows =
                view.scan(&Filter { extent, ..Filter::default() }).unwrap().values().unwrap();
            let mut expected = Vec::from_iter(rows.iter().map(|row| key_text(row)));
            actual.sort();
            expected.sort();
            assert_eq!(actual, expected, "{}", info.name);
            if path.extension().is_some_and(|it| it == "gpkg") {
                let sql = format!(
                    "SELECT feature_count FROM gpkg_ogr_contents WHERE table_name = '{}'",
                    info.name.replace('\'', "''")
                );
                assert_eq!(query(path, &sql), [rows.len().to_string()]);
            }
        }
        assert_eq!(query(path, "PRAGMA integrity_check"), ["ok"]);
    }
}

/// The first column of a query's rows, as text.
pub fn query(path: &Path, sql: &str) -> Vec<String> {
    let connection = Connection::open(path).unwrap();
    let mut statement = connection.prepare(sql).unwrap();
    let text = |row: &rusqlite::Row<'_>| {
        Ok(row.get::<_, i64>(0).map_or_else(|_| row.get(0).unwrap(), |number| number.to_string()))
    };
    statement.query_map([], text).unwrap().map(Result::unwrap).collect()
}

pub fn counts(done: &CheckedIn) -> [u64; 3] {
    let counts = done.outcome.counts();
    [counts.inserted, counts.updated, counts.deleted]
}
