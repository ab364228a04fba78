//! Small tables in and out of files.

use std::path::PathBuf;

use arrow::array::{ArrayRef, RecordBatch};
use geostrata_formats::{Layer, Loss, Output, ReadOptions, Record, WriteOptions};
use geostrata_model::rows::MemoryRows;
use geostrata_model::{Error, Field, KeyKind, Result, Type, Value};
use rust_xlsxwriter::{Workbook, XlsxError};
use tempfile::TempDir;

/// A file in a folder of its own.
pub struct File {
    pub path: PathBuf,
    _folder: TempDir,
}

impl File {
    pub fn with(name: &str, contents: impl AsRef<[u8]>) -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let path = folder.path().join(name);
        std::fs::write(&path, contents).expect("a writable folder");
        Self { path, _folder: folder }
    }

    /// Writes rows, whose key is the column `id` if there is one.
    pub fn export(name: &str, rows: &MemoryRows, options: &WriteOptions) -> Result<Self> {
        let file = Self::with(name, "");
        let key =
            Vec::from_iter(rows.fields.iter().any(|field| field.name == "id").then_some("id"));
        geostrata_formats::write(&file.path, &[output("things", &key, rows)], options)?;
        Ok(file)
    }

    pub fn text(&self) -> String {
        std::fs::read_to_string(&self.path).expect("a text file")
    }

    pub fn open_with(&self, options: &ReadOptions) -> Result<Box<dyn Layer>> {
        Ok(geostrata_formats::open(&self.path, options)?.remove(0))
    }

    pub fn open(&self) -> Box<dyn Layer> {
        self.open_with(&ReadOptions::default()).expect("a file that opens")
    }

    /// Its columns and rows on one line, or what is wrong with it.
    pub fn show_with(&self, options: &ReadOptions) -> String {
        let shown = self.open_with(options).and_then(|layer| {
            let fields = &layer.info().fields;
            let names: Vec<_> =
                fields.iter().map(|field| format!("{}:{}", field.name, field.ty)).collect();
            Ok(format!("{}{}", names.join(" "), show_rows(&*layer, &types(fields))?))
        });
        shown.unwrap_or_else(|error| self.show_error(&error))
    }

    pub fn show(&self) -> String {
        self.show_with(&ReadOptions::default())
    }

    /// Its first columns as these types, or what is wrong with them.
    pub fn show_as(&self, types: &[Type]) -> String {
        show_rows(&*self.open(), types).unwrap_or_else(|error| self.show_error(&error))
    }

    fn show_error(&self, error: &Error) -> String {
        assert!(error.hint().is_some(), "{error} has no hint");
        let text = error.to_string();
        let rest = text.strip_prefix(&self.path.display().to_string()).expect("the file's name");
        rest[2..].to_owned()
    }
}

pub fn types(fields: &[Field]) -> Vec<Type> {
    fields.iter().map(|field| field.ty).collect()
}

pub fn read(layer: &dyn Layer, types: &[Type]) -> Result<RecordBatch> {
    layer.rows(&Vec::from_iter(types.iter().copied().enumerate()))?.collect()
}

fn show_rows(layer: &dyn Layer, types: &[Type]) -> Result<String> {
    let (batch, mut shown) = (read(layer, types)?, String::new());
    for row in 0..batch.num_rows() {
        shown += " /";
        for (array, &ty) in batch.columns().iter().zip(types) {
            shown += &match Value::at(array, ty, row) {
                Value::Null => " ~".into(),
                value => format!(" <{value}>"),
            };
        }
    }
    Ok(shown)
}

pub fn options(loss: Loss) -> WriteOptions {
    WriteOptions {
        moment: jiff::Timestamp::UNIX_EPOCH,
        overwrite: true,
        loss,
        ..Default::default()
    }
}

pub fn output<'a>(table: &str, key: &[&str], rows: &'a MemoryRows) -> Output<'a> {
    let (fields, key) = (rows.fields.clone(), key.iter().map(|&name| name.into()).collect());
    Output {
        record: Record {
            table: table.into(),
            fields,
            key,
            key_kind: KeyKind::Natural,
            origin: None,
            redefinition: None,
            writing: None,
            operations: Default::default(),
            model: None,
        },
        rows,
    }
}

/// An array parsed from texts, in which `~` is null.
pub fn parsed(ty: Type, texts: &[&str]) -> ArrayRef {
    let value = |&text: &&str| if text == "~" { Value::Null } else { Value::from(text) };
    Value::array(&texts.iter().map(value).collect::<Vec<_>>(), ty).unwrap()
}

/// A table from columns of text, in which `~` is null.
pub fn table(columns: &[(&str, Type, &[&str])]) -> MemoryRows {
    let fields: Vec<Field> = columns.iter().map(|&(name, ty, _)| Field::new(name, ty)).collect();
    let arrays = columns.iter().map(|&(_, ty, texts)| parsed(ty, texts));
    let batch = RecordBatch::try_new(Field::arrow_schema(&fields), arrays.collect());
    MemoryRows { fields, batches: vec![batch.expect("columns of one length")] }
}

/// Awkward values of every type.
pub fn every_type() -> MemoryRows {
    table(&[
        ("id", Type::Int64, &["-9223372036854775808", "0", "9007199254740993", "4"]),
        ("nothing", Type::Empty, &["~", "~", "~", "~"]),
        (
            "shape",
            Type::Geometry,
            &[
                "POINT Z (1 -0 3)",
                "MULTIPOLYGON (((0 0, 1 0, 0.1 1e-9, 0 0)), EMPTY)",
                "POINT EMPTY",
                "~",
            ],
        ),
        ("flag", Type::Boolean, &["true", "false", "~", "~"]),
        ("small", Type::Int16, &["-32768", "1", "~", "~"]),
        ("medium", Type::Int32, &["2147483647", "1", "~", "~"]),
        ("single", Type::Float32, &["0.1", "3.4028235e38", "NaN", "~"]),
        ("double", Type::Float64, &["-0", "-inf", "1.152921504606847e18", "~"]),
        (
            "exact",
            Type::Decimal(38, 4),
            &["1234567890123456789012345678901234.5678", "-0.01", "1", "~"],
        ),
        ("a \"text\", too", Type::Text, &["", "\"é\",\t\\\r\n\u{1e}", " NA ", "~"]),
        ("code", Type::Text, &["2024-01-01", "2024-01-02", "~", "~"]),
        ("bytes", Type::Binary, &["\\x", "\\x00ff", "~", "~"]),
        ("day", Type::Date, &["0001-01-01", "+012345-06-07", "~", "~"]),
        ("time", Type::Time, &["00:00:00", "23:59:59.999999", "~", "~"]),
        ("local", Type::Timestamp, &["1969-12-31T00:00:00", "2024-03-31T02:30:00.5", "~", "~"]),
        ("instant", Type::Instant, &["2024-03-31T02:30:00Z", "~", "~", "~"]),
        ("json", Type::Json, &["{\"a\": [1.0, 1e999]}", "null", " [\n\"a b\"]", "~"]),
        ("route", Type::Geometry, &["CIRCULARSTRING M (0 0 1, 1 1 2, 2 0 3)", "~", "~", "~"]),
    ])
}

/// A zip of these names and contents.
pub fn zip(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, contents) in entries {
        writer.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        std::io::Write::write_all(&mut writer, contents).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

/// A workbook, made without Geostrata.
pub fn workbook(fill: impl FnOnce(&mut Workbook) -> Result<(), XlsxError>) -> Vec<u8> {
    let mut book = Workbook::new();
    fill(&mut book).unwrap();
    book.save_to_buffer().unwrap()
}
