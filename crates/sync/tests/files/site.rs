//! A database of poles and lamps, and files beside it. The tests of working copies use it too.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use geostrata_core::{Alteration, Database, Draft, Environment, Filter, NewTable, Rule, key_text};
use geostrata_formats::{Editor, Loss, ReadOptions, WriteOptions};
use geostrata_model::{Crs, Extent, Field, OnDelete, Result, Type, Value};
use rusqlite::Connection;

pub struct Site {
    pub db: Database,
    folder: tempfile::TempDir,
}

/// A query for how the column `seen` is declared.
pub const SEEN_TYPE: &str = "SELECT type FROM pragma_table_info('poles') WHERE name = 'seen'";

impl Site {
    /// Poles 1 to 4 stand at x = 10 to 40. Lamp 1 is on pole 1 and line A, and lamp 2 on 4 and B.
    pub fn new(environment: Arc<dyn Environment>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let db = Database::create_with(&folder.path().join("db"), environment).unwrap();
        let site = Self { db, folder };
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

    /// Declares the `TEXT` column `seen` as `DATETIME`, as release 0.1 declared local times.
    pub fn declare_seen_as_datetime(&self, path: &Path) {
        self.sql(
            path,
            r#"PRAGMA writable_schema = ON;
            UPDATE sqlite_schema SET sql = replace(sql, '"seen" TEXT', '"seen" DATETIME')"#,
        );
        assert_eq!(query(path, SEEN_TYPE), ["DATETIME"]);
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
