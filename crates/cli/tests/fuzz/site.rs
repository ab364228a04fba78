//! A database with every type and some history, from which the writers make the samples.

use std::io::{Cursor, Read, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use geostrata::files::{Destination, ExportOptions, Loss, Silent, export};
use geostrata::{
    Crs, Database, Environment, Field, GeometryInfo, NewTable, Timestamp, Type, Value,
};

/// Each column, with its values in three rows.
pub const COLUMNS: [(&str, Type, [&str; 3]); 16] = [
    ("tag", Type::Text, ["P1", "é, \"2\"", "P3"]),
    ("n", Type::Int64, ["1", "-9007199254740", "3"]),
    ("flag", Type::Boolean, ["true", "false", ""]),
    ("small", Type::Int16, ["-32768", "", "7"]),
    ("medium", Type::Int32, ["2147483647", "0", ""]),
    ("single", Type::Float32, ["0.5", "", "-1e10"]),
    ("height", Type::Float64, ["9.25", "1e-7", ""]),
    ("exact", Type::Decimal(12, 3), ["123456.789", "-0.01", ""]),
    ("note", Type::Text, ["two\nlines", "", "007"]),
    ("bytes", Type::Binary, ["\\x00ff", "", "\\x01"]),
    ("day", Type::Date, ["2024-02-29", "", "1999-12-31"]),
    ("clock", Type::Time, ["23:59:59.999", "00:00:00", ""]),
    ("local", Type::Timestamp, ["2024-03-31T02:30:00.5", "", "1969-12-31T00:00:00"]),
    ("instant", Type::Instant, ["2024-03-31T02:30:00+01:00", "", ""]),
    ("extra", Type::Json, ["{\"a\":[1,null]}", "", "\"b\""]),
    (
        "geom",
        Type::Geometry,
        [
            "POLYGON Z ((0 0 1, 9 0 1, 9 9 1, 0 0 1), (5 1 2, 8 4 2, 8 1 2, 5 1 2))",
            "MULTIPOLYGON Z (((0 0 1, 1 0 1, 1 1 1, 0 0 1)), ((3 3 0, 4 3 0, 4 4 0, 3 3 0)))",
            "",
        ],
    ),
];

/// A clock and ids that are the same in every run, so that a seed gives the same case.
struct Steady(AtomicU64);

impl Environment for Steady {
    fn now(&self) -> Timestamp {
        Timestamp::from_second(1_700_000_000).unwrap()
    }

    fn random(&self) -> u64 {
        self.0.fetch_add(1, Ordering::Relaxed).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }

    fn author(&self) -> String {
        "survey".into()
    }
}

pub struct Site {
    pub db: Database,
    folder: tempfile::TempDir,
}

impl Site {
    /// The table `things`: three rows in state 1, of which states 2 and 3 change and delete one.
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let db = Database::create_with(&folder.path().join("db"), Arc::new(Steady(1.into())));
        let site = Self { db: db.unwrap(), folder };
        let mut fields = COLUMNS.map(|(name, ty, _)| Field::new(name, ty));
        let crs = Some(Crs::parse("EPSG:28992").unwrap());
        fields[15].geometry = Some(GeometryInfo { crs, ..GeometryInfo::default() });
        let mut draft = site.db.edit("default").unwrap();
        draft.create_table(NewTable::natural("things", fields.into(), &["tag", "n"])).unwrap();
        for row in 0..3 {
            let cells = COLUMNS.map(|(name, _, values)| (name, values[row].into()));
            draft.insert("things", &cells).unwrap();
        }
        draft.commit("Survey").unwrap();
        let mut draft = site.db.edit("default").unwrap();
        draft.update("things", &first_key(), &[("height", 12.0.into())]).unwrap();
        draft.commit("Measure").unwrap();
        let mut draft = site.db.edit("default").unwrap();
        draft.delete("things", &["P3".into(), 3.into()]).unwrap();
        draft.commit("Remove").unwrap();
        site
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Makes a file anew: one that is cut to nothing and refilled is flushed to the disk.
    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let _ = std::fs::remove_file(self.path(name));
        std::fs::write(self.path(name), bytes).unwrap();
        self.path(name)
    }

    pub fn to(&self, name: &str) -> Destination {
        Destination {
            path: self.path(name),
            overwrite: true,
            loss: Loss::Accept,
            ..Default::default()
        }
    }

    /// The table as a file of this name.
    pub fn export(&self, name: &str) -> Vec<u8> {
        export(&self.db, "things", &self.to(name), &ExportOptions::default(), &Silent).unwrap();
        std::fs::read(self.path(name)).unwrap()
    }
}

pub fn first_key() -> [Value; 2] {
    ["P1".into(), 1.into()]
}

/// The names and contents of some files.
pub type Members = Vec<(String, Vec<u8>)>;

pub fn unzip(bytes: &[u8]) -> Members {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).unwrap();
    let member = |index| {
        let (mut entry, mut contents) = (archive.by_index(index).unwrap(), Vec::new());
        entry.read_to_end(&mut contents).unwrap();
        (String::from_utf8_lossy(entry.name_raw()).into_owned(), contents)
    };
    let count = zip::ZipArchive::new(Cursor::new(bytes)).unwrap().len();
    (0..count).map(member).collect()
}

pub fn zip(members: &Members, method: zip::CompressionMethod) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, contents) in members {
        let options = zip::write::SimpleFileOptions::default().compression_method(method);
        writer.start_file(name.as_str(), options).unwrap();
        writer.write_all(contents).unwrap();
    }
    writer.finish().unwrap().into_inner()
}
