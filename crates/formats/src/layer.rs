//! What every format's reader offers and every writer is given.

use std::collections::BTreeMap;

use geostrata_model::{Error, Field, KeyKind, Origin, Position, Result, Rows, Type, hint};
use serde::{Deserialize, Serialize};

use crate::spelling::DateOrder;
use crate::{Doubt, Formulas, Framing, TableModel};

/// Whether values may be changed to fit. Front ends offer `Accept` as `--accept-loss`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Loss {
    /// A value that does not fit is an error that names its column.
    #[default]
    Refuse,
    /// The nearest value that fits is used.
    Accept,
}

impl Loss {
    /// The meaning of `--accept-loss` being given, or not.
    pub fn accepted_if(is_accepted: bool) -> Self {
        if is_accepted { Self::Accept } else { Self::Refuse }
    }
}

/// How to read a file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReadOptions {
    /// The only layer to open.
    pub layer: Option<String>,
    /// The two columns of a text file or sheet that make a point.
    pub xy: Option<(String, String)>,
    /// How dates like `03/04/2020` are meant. Without it, each column must settle that itself.
    pub date_order: Option<DateOrder>,
    /// Whether values that Geostrata cannot hold may be changed to fit.
    pub loss: Loss,
    /// The encoding, and where the table stands in a text file or sheet.
    pub framing: Framing,
}

impl ReadOptions {
    /// The same, with the two columns of points that a record names unless the user has named two.
    pub(crate) fn or_as_written(&self, record: Option<&Record>) -> Self {
        let written = record.and_then(|record| record.writing.as_ref()?.xy.clone());
        Self { xy: self.xy.clone().or(written), ..self.clone() }
    }
}

/// What Geostrata notes in a file it writes, as one JSON object, where the format has room.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// The table's name.
    pub table: String,
    /// The exact columns. Readers prefer them to the format's coarser types, for each column
    /// that is still there and whose values still fit.
    pub fields: Vec<Field>,
    /// The key's columns; none when the rows have no key.
    pub key: Vec<String>,
    /// What the key means.
    pub key_kind: KeyKind,
    /// Where the rows came from, when they are a table at one state.
    pub origin: Option<Origin>,
    /// What became of the table's definition, when the rows are differences and that changed too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub redefinition: Option<Redefinition>,
    /// How the rows were written, when they have an origin. Exports of format 1 do not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub writing: Option<Writing>,
    /// The changes of datum for each column that was reprojected. A point went through the first
    /// one that covers it. Exports of the first release do not say.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub operations: BTreeMap<String, Vec<crate::reproject::Operation>>,
    /// The table's model, in the formats that carry one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<Box<TableModel>>,
}

/// How an export was written: enough to write the same cells again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Writing {
    /// The extension of its format, in lower case. In a zip, that of the file inside.
    pub extension: String,
    /// Whether values may have been changed to fit the format.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lossy: bool,
    /// Whether formulas were made into text.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub escapes_formulas: bool,
    /// The two columns that points were written as.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub xy: Option<(String, String)>,
    /// The file's name for the table, in a format that can have several and no record among them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub layer: Option<String>,
    /// The file's name for each column that it could not give the table's.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub names: BTreeMap<String, String>,
    /// In a sidecar, the records of the table's earlier exports under the same name, newest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<Record>,
}

impl Record {
    /// The record of rows that are neither a table at one state nor a change to its definition.
    pub fn new(table: &str, fields: Vec<Field>, key: Vec<String>, key_kind: KeyKind) -> Self {
        let table = table.to_owned();
        Self {
            table,
            fields,
            key,
            key_kind,
            origin: None,
            redefinition: None,
            writing: None,
            operations: BTreeMap::new(),
            model: None,
        }
    }
}

/// What differences do to a table that its rows cannot say.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Redefinition {
    /// The table is dropped.
    Dropped,
    /// The table is renamed, or its columns are renamed, widened or dropped.
    Altered {
        /// The table's earlier name.
        table: String,
        /// Each earlier column's name, and what it becomes unless it is dropped.
        columns: Vec<(String, Option<Field>)>,
    },
}

/// The error for a file whose record cannot be parsed. Without it, a part of a table would pass
/// for the whole.
pub(crate) fn unreadable_record(cause: serde_json::Error) -> Error {
    Error::invalid("Geostrata's record of the export is damaged")
        .because(cause)
        .with_hint("get the file again, or save its rows to a new file that has no record")
}

/// Fails for coordinates that are given with an epoch, unless loss is accepted. Positions in a
/// dynamic system drift by centimetres a year, and a column has no room for the year.
pub(crate) fn drop_epoch(epoch: impl std::fmt::Display, loss: Loss) -> Result<()> {
    match loss {
        Loss::Accept => Ok(()),
        Loss::Refuse => Err(Error::refused(format!(
            "the coordinate epoch, {epoch}, cannot be kept"
        ))
        .with_hint(hint!("add " {accept_loss = true} " to take the coordinates without it"))),
    }
}

/// Whether GIS tools give this name to a column that only numbers the rows.
pub fn names_row_number(name: &str) -> bool {
    ["fid", "objectid", "ogc_fid"].iter().any(|usual| usual.eq_ignore_ascii_case(name))
}

/// What a file says of one of its tables.
#[derive(Clone, Debug, Default)]
pub struct LayerInfo {
    /// The layer's name, else the record's table name, else the file's name without extension.
    pub name: String,
    /// The columns in file order, except that the primary geometry comes before any other.
    pub fields: Vec<Field>,
    /// The column that holds the file's own row number, such as a GeoPackage's `fid`.
    pub row_number: Option<String>,
    /// The primary key that the file declares, when that is not the row number.
    pub key: Vec<String>,
    /// Its constraints, domains, aliases and the like.
    pub model: TableModel,
    /// Whether the CRS is only the format's default, which the user may overrule.
    pub crs_assumed: bool,
    /// What Geostrata noted when it wrote the file.
    pub record: Option<Record>,
    /// The columns of a sheet that share a name, so that only their place tells them apart.
    pub repeated: Vec<String>,
    /// What may stop the layer, depending on the table that it goes to.
    pub doubts: Vec<Doubt>,
    /// Things that the user should be told about how the file was read.
    pub notices: Vec<String>,
}

impl LayerInfo {
    /// The fields of the batches that [`Layer::rows`] gives for these columns.
    pub fn requested(&self, columns: &[(usize, Type)]) -> Result<Vec<Field>> {
        let field = |&(index, ty): &(usize, Type)| match self.fields.get(index) {
            Some(field) if field.ty == ty => Ok(field.clone()),
            Some(field) => Ok(Field::new(&field.name, ty)),
            None => Err(Error::not_found(format!("there is no column number {}", index + 1))),
        };
        columns.iter().map(field).collect()
    }
}

/// One table of an open file.
pub trait Layer: Send + Sync {
    /// Its name, columns and keys.
    fn info(&self) -> &LayerInfo;

    /// The rows in file order, with the given columns: an index into [`LayerInfo::fields`], and
    /// the type to deliver. Text files are parsed straight to that type, so that `1.50` read as
    /// text keeps its zero. Geometry is normalized. A misfit names the file, row and column.
    fn rows(&self, columns: &[(usize, Type)]) -> Result<Box<dyn Rows + '_>>;

    /// Where the row with this zero-based index stands in the file. It may be slow.
    fn position(&self, row: u64) -> Position;

    /// Where each of the first `rows` rows stands, found in one pass.
    fn positions(&self, rows: u64) -> Vec<Position> {
        (0..rows).map(|row| self.position(row)).collect()
    }
}

/// How to write a file.
#[derive(Clone, Debug, Default)]
pub struct WriteOptions {
    /// The time to stamp on files that carry one.
    pub moment: jiff::Timestamp,
    /// Whether a file that exists is replaced.
    pub overwrite: bool,
    /// Whether values that the format cannot hold may be changed to fit.
    pub loss: Loss,
    /// Write points as these two columns of a text file or sheet, instead of WKT.
    pub xy: Option<(String, String)>,
    /// What becomes of text in a CSV file that a spreadsheet would run.
    pub formulas: Formulas,
    /// Whether the file has to reach the disk.
    pub fate: Fate,
}

/// What becomes of a file once it is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fate {
    /// It stays, so it is synced.
    #[default]
    Kept,
    /// This process reads it and deletes it, as a server does with a download. It need not be synced.
    Temporary,
}
