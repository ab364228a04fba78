//! A database with one table, and a folder to publish it to.

use std::fs;
use std::path::{Path, PathBuf};

use geostrata_core::{Alteration, Database, Draft, NewTable};
use geostrata_formats::{Layer, ReadOptions};
use geostrata_load::{Destination, ExportOptions, Silent, export};
use geostrata_model::{Extent, Field, Result, Type, Value};
use geostrata_publish::{ExtractOptions, PublishOptions, Published, extract, publish};
use jiff::Timestamp;
use tempfile::TempDir;

pub const TABLE: &str = "lots";

pub struct Site {
    pub folder: TempDir,
    pub db: Database,
    pub public: PathBuf,
}

pub fn point(x: i64, y: i64) -> Value {
    format!("POINT ({x} {y})").as_str().into()
}

pub fn extent(text: &str) -> Option<Extent> {
    Some(text.parse().unwrap())
}

pub fn at(moment: Timestamp) -> ExtractOptions {
    ExtractOptions { at: Some(moment), ..ExtractOptions::default() }
}

pub fn only(columns: &[&str]) -> PublishOptions {
    let columns = Some(columns.iter().map(|&name| name.to_owned()).collect());
    PublishOptions { columns, ..PublishOptions::default() }
}

pub fn rolling_up() -> PublishOptions {
    PublishOptions { roll_up: true, grace: std::time::Duration::ZERO, ..PublishOptions::default() }
}

pub fn layer(path: &Path) -> Box<dyn Layer> {
    geostrata_formats::open(path, &ReadOptions::default()).unwrap().remove(0)
}

impl Site {
    pub fn empty() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let db = Database::create(&folder.path().join("db")).unwrap();
        Self { public: folder.path().join("public"), folder, db }
    }

    /// Lots 1, 2 and 3, in a row.
    pub fn new() -> Self {
        let site = Self::empty();
        site.edit(|draft| {
            let fields = [
                ("id", Type::Int64),
                ("owner", Type::Text),
                ("area", Type::Int32),
                ("shape", Type::Geometry),
            ];
            let fields = fields.map(|(name, ty)| Field::new(name, ty)).to_vec();
            draft.create_table(NewTable::natural(TABLE, fields, &["id"]))?;
            for (id, owner) in (1..).zip(["Ash", "Birch", "Cedar"]) {
                let cells = [
                    ("id", id.into()),
                    ("owner", owner.into()),
                    ("area", (id * 10).into()),
                    ("shape", point(id, 0)),
                ];
                draft.insert(TABLE, &cells)?;
            }
            Ok(())
        });
        site
    }

    /// Commits to `default`, and returns the moment of its head.
    pub fn edit(&self, work: impl FnOnce(&mut Draft) -> Result<()>) -> Timestamp {
        let mut draft = self.db.edit("default").unwrap();
        work(&mut draft).unwrap();
        draft.commit("").unwrap();
        self.now()
    }

    pub fn now(&self) -> Timestamp {
        self.db.snapshot("default").unwrap().state().moment
    }

    pub fn set(&self, id: i64, column: &str, value: impl Into<Value>) -> Timestamp {
        self.edit(|draft| draft.update(TABLE, &[id.into()], &[(column, value.into())]))
    }

    pub fn alter(&self, alteration: Alteration) -> Timestamp {
        self.edit(|draft| draft.alter_table(TABLE, alteration).map(drop))
    }

    pub fn url(&self) -> &str {
        self.public.to_str().unwrap()
    }

    pub fn try_publish(&self, options: &PublishOptions) -> Result<Published> {
        publish(&self.db, TABLE, self.url(), options)
    }

    pub fn publish(&self) -> Published {
        self.try_publish(&PublishOptions::default()).unwrap()
    }

    pub fn out(&self, name: &str) -> Destination {
        Destination {
            path: self.folder.path().join(name),
            overwrite: true,
            ..Destination::default()
        }
    }

    /// The extract as CSV.
    pub fn extract(&self, options: &ExtractOptions) -> Result<String> {
        let to = self.out("extract.csv");
        extract(self.url(), &to, options).map(|_| fs::read_to_string(&to.path).unwrap())
    }

    pub fn export(&self, reference: &str, extent: Option<Extent>) -> Result<String> {
        let (to, at) = (self.out("export.csv"), Some(reference.to_owned()));
        export(
            &self.db,
            TABLE,
            &to,
            &ExportOptions { at, extent, ..ExportOptions::default() },
            &Silent,
        )?;
        Ok(fs::read_to_string(&to.path).unwrap())
    }

    /// Compares the extract with the export at each state of `default`.
    pub fn assert_agrees(&self) {
        for state in self.db.snapshot("default").unwrap().log(None, usize::MAX).unwrap() {
            let exported = self.export(&format!("default@{}", state.id), None).unwrap();
            assert_eq!(self.extract(&at(state.moment)).unwrap(), exported, "state {}", state.id);
        }
    }

    /// Every file of the location, with its bytes.
    pub fn contents(&self) -> Vec<(PathBuf, Vec<u8>)> {
        let paths =
            fs::read_dir(&self.public).into_iter().flatten().map(|entry| entry.unwrap().path());
        let mut all: Vec<_> = paths
            .filter(|path| path.is_file())
            .map(|path| (path.clone(), fs::read(path).unwrap()))
            .collect();
        all.sort();
        all
    }

    /// What a reader of the glob finds.
    pub fn files(&self) -> Vec<PathBuf> {
        let paths = self.contents().into_iter().map(|(path, _)| path);
        paths.filter(|path| path.extension().is_some_and(|it| it == "parquet")).collect()
    }

    /// The rows of those files as text, sorted.
    pub fn stored_rows(&self) -> Vec<String> {
        let mut rows = Vec::new();
        for layer in self.files().iter().map(|path| layer(path)) {
            let columns: Vec<_> =
                layer.info().fields.iter().map(|field| field.ty).enumerate().collect();
            let batch = layer.rows(&columns).unwrap().collect().unwrap();
            for row in 0..batch.num_rows() {
                let cell =
                    |&(at, ty): &(usize, Type)| Value::at(batch.column(at), ty, row).to_string();
                rows.push(columns.iter().map(cell).collect::<Vec<_>>().join(","));
            }
        }
        rows.sort();
        rows
    }
}
