//! The options that several requests share.

use std::sync::Arc;

use geostrata_access::Session;
use geostrata_core::{By, MergeOptions, Preview, Scope, Side, parse_key};
use geostrata_formats::Fate;
use geostrata_load::{
    CellRange, DateOrder, Destination, Formulas, Framing, Loss, WhichCopy, encoding_named,
};
use geostrata_model::{Crs, Error, Extent, Result, Table};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::values::{Names, Spelled, parsed, word};
use crate::{Caller, FileName, Shapes, Spelling};

/// Where a read looks.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct At {
    /// The state to read: NAME, or NAME@X for a state id, marker or moment [default: default]
    #[arg(long, value_name = "REF")]
    pub at: Option<String>,
    /// The version to read, as it is now
    #[arg(long, value_name = "V", conflicts_with = "at")]
    pub version: Option<String>,
}

impl At {
    /// The reference, if there is one.
    pub fn named(&self) -> Option<&str> {
        self.at.as_deref().or(self.version.as_deref())
    }
}

/// Why a change is made.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Message {
    /// Why, for the log
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    pub message: Option<String>,
}

impl Message {
    pub(crate) fn or(self, otherwise: String) -> String {
        self.message.unwrap_or(otherwise)
    }
}

/// Where a change goes.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    /// The version to change [default: default]
    #[arg(long, value_name = "V")]
    pub version: Option<String>,
    /// Why.
    #[command(flatten)]
    #[serde(flatten)]
    pub message: Message,
}

impl Change {
    /// The version's own name, if the account may write to it.
    pub(crate) fn version(&self, caller: &Caller<'_>) -> Result<String> {
        Ok(caller.session.writable(caller.or_usual(self.version.as_deref()))?.name)
    }
}

/// Whether a decision is only shown, or bound to what was shown.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Previewing {
    /// Show what it would do, and write nothing
    #[arg(long)]
    #[serde(default)]
    pub dry_run: bool,
    /// Do exactly what the dry run that gave this token showed, or else nothing
    #[arg(long, value_name = "SEEN")]
    pub expect: Option<String>,
}

impl Previewing {
    /// The caller's session, with its decisions previewed in this way.
    pub(crate) fn session(&self, caller: &Caller<'_>) -> Session {
        caller.session.previewing(self.preview())
    }

    pub(crate) fn preview(&self) -> Preview {
        Preview { dry_run: self.dry_run, expect: self.expect.clone() }
    }
}

/// The side that wins a conflict which nobody has resolved.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Favor {
    /// The version's, or the file's.
    Edit,
    /// The parent's, or the database's.
    Target,
}

impl From<Favor> for Side {
    fn from(favor: Favor) -> Self {
        match favor {
            Favor::Edit => Self::Edit,
            Favor::Target => Self::Target,
        }
    }
}

/// How two sides are merged.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Merging {
    /// What conflicts: different edits of one cell, or of one row [default: attribute]
    #[arg(long, value_parser = word::<By>())]
    pub by: Option<By>,
    /// The side to keep in conflicts that have not been resolved
    #[arg(long, value_name = "SIDE", value_parser = word::<Favor>())]
    pub favor: Option<Favor>,
}

impl Merging {
    /// As the library takes them.
    pub fn options(&self) -> MergeOptions {
        MergeOptions { by: self.by.unwrap_or_default(), favor: self.favor.map(Side::from) }
    }
}

/// A table, or some of its rows.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Selected {
    /// The table.
    pub table: String,
    /// Only the rows with these keys.
    pub keys: Option<Vec<String>>,
}

/// No selection is everything. An empty one is refused, since it could be meant either way.
pub(crate) fn scope(
    session: &Session,
    selection: Option<Vec<Selected>>,
    find_table: impl Fn(&str) -> Result<Arc<Table>>,
) -> Result<Scope> {
    let Some(selection) = selection else { return Ok(Scope::All) };
    if selection.is_empty()
        || selection.iter().any(|it| it.keys.as_ref().is_some_and(Vec::is_empty))
    {
        let error = Error::invalid("a selection, and a list of keys in it, cannot be empty");
        return Err(error.with_hint("leave it out to take everything"));
    }
    let part = |Selected { table: name, keys }| {
        let Some(keys) = keys else {
            // The name may be a view's, or that of a table which only the past has.
            session.grants().map(|_| find_table(&name)).transpose()?;
            return Ok(Scope::Tables(vec![name]));
        };
        let table = find_table(&name)?;
        Ok(Scope::Rows(name, keys.iter().map(|key| parse_key(&table, key)).collect::<Result<_>>()?))
    };
    selection.into_iter().map(part).collect::<Result<_>>().map(Scope::Several)
}

/// Which part of a list to give.
#[derive(Clone, Copy, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Paging {
    /// How many to skip
    #[arg(skip)]
    pub offset: Option<usize>,
    /// The most to list
    #[arg(short = 'n', long, value_name = "N")]
    pub limit: Option<usize>,
}

/// How rows are written in a report.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Style {
    /// How geometry cells are written. With geojson, one with arcs or measures is still WKT
    pub geometry: Option<Shapes>,
    /// Add each shape in longitude and latitude, as the tiles place it
    pub map: bool,
    /// Add the key's columns and each column's type
    pub layout: bool,
}

impl Style {
    pub(crate) fn spelling(&self, caller: &Caller<'_>) -> Spelling {
        self.geometry.map_or(caller.spelling, Spelling::Web)
    }
}

/// Which rows of a table are meant.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Within {
    /// Only rows that touch this extent, in the table's CRS
    #[arg(long, value_name = "X0,Y0,X1,Y1", allow_hyphen_values = true)]
    pub bbox: Option<Spelled<Extent>>,
    /// Like bbox, in the longitude and latitude of the tiles
    #[arg(skip)]
    pub map_bbox: Option<Spelled<Extent>>,
    /// Only rows that meet this SQL condition, such as "height > 9"
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
    #[serde(rename = "where")]
    pub condition: Option<String>,
    /// Only rows with these values. In a query, each is a parameter `eq.COLUMN`
    #[arg(skip)]
    #[serde(default)]
    pub eq: std::collections::BTreeMap<String, String>,
}

/// Whether values may be changed to fit.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct AcceptLoss {
    /// Change values that do not fit, instead of refusing them
    #[arg(long)]
    #[serde(default)]
    pub accept_loss: bool,
}

impl AcceptLoss {
    /// As the library takes it.
    pub fn loss(&self) -> Loss {
        Loss::accepted_if(self.accept_loss)
    }
}

/// What becomes of text that looks like a formula.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct FormulaChoice {
    /// In CSV, `keep` text that a spreadsheet would run as a formula, or make it `text`
    #[arg(long, value_name = "HOW", value_parser = parsed::<Formulas>)]
    pub formulas: Option<Formulas>,
}

/// How an output file is written.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Writing {
    /// Replace the file if it exists
    #[arg(long)]
    #[serde(default)]
    pub overwrite: bool,
    /// In CSV and XLSX, write points as these two columns
    #[arg(long, value_name = "X,Y", value_parser = Names::parse_pair)]
    pub xy: Option<Names>,
    /// Values that do not fit.
    #[command(flatten)]
    #[serde(flatten)]
    pub loss: AcceptLoss,
    /// Formulas.
    #[command(flatten)]
    #[serde(flatten)]
    pub formulas: FormulaChoice,
}

impl Writing {
    /// As the library takes it, for a path on this machine.
    pub fn to_path(&self, path: std::path::PathBuf) -> Result<Destination> {
        Ok(Destination {
            path,
            overwrite: self.overwrite,
            loss: self.loss.loss(),
            xy: self.xy.clone().map(Names::pair).transpose()?,
            formulas: self.formulas.formulas.unwrap_or_default(),
            fate: Fate::Kept,
        })
    }

    pub(crate) fn to(&self, name: &FileName, caller: &Caller<'_>) -> Result<Destination> {
        // A server only sends the file on, and the client syncs its own copy.
        let fate = if caller.transfer.is_some() { Fate::Temporary } else { Fate::Kept };
        Ok(Destination { fate, ..self.to_path(caller.output(name)?)? })
    }
}

/// How an input file is read.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Reading {
    /// What the coordinates are in, such as EPSG:28992; import and apply reproject a file that says otherwise
    #[arg(long, value_name = "C")]
    pub crs: Option<String>,
    /// In CSV and XLSX, the two columns that make a point
    #[arg(long, value_name = "X,Y", value_parser = Names::parse_pair)]
    pub xy: Option<Names>,
    /// In CSV and XLSX, whether a date like 03/04/2020 has the day or the month first
    #[arg(long, value_name = "ORDER", value_parser = word::<DateOrder>())]
    pub date_order: Option<DateOrder>,
    /// The encoding of a text file, such as windows-1252 [default: UTF-8]
    #[arg(long, value_name = "NAME")]
    pub encoding: Option<String>,
    /// In CSV and XLSX, the line or row that names the columns
    #[arg(long, value_name = "N")]
    pub header_row: Option<u64>,
    /// In XLSX, the cells that hold the table with its header, such as A3:H90
    #[arg(long, value_name = "CELLS")]
    pub range: Option<Spelled<CellRange>>,
    /// In CSV and XLSX, how many of the last rows are not data
    #[arg(long, value_name = "N")]
    pub footer: Option<usize>,
    /// Values that do not fit.
    #[command(flatten)]
    #[serde(flatten)]
    pub loss: AcceptLoss,
}

impl Reading {
    pub(crate) fn framing(&self) -> Result<Framing> {
        Ok(Framing {
            encoding: self.encoding.as_deref().map(encoding_named).transpose()?,
            header_row: self.header_row,
            range: self.range.as_deref().cloned(),
            footer: self.footer,
        })
    }

    pub(crate) fn crs(&self) -> Result<Option<Crs>> {
        self.crs.as_deref().map(Crs::parse).transpose()
    }

    pub(crate) fn xy(&self) -> Result<Option<(String, String)>> {
        self.xy.clone().map(Names::pair).transpose()
    }
}

/// Which copy of an export a file is.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Returning {
    /// If the export came back before: `same` file, edited further, or some `other` copy
    #[arg(long, value_name = "WHICH", value_parser = parsed::<WhichCopy>)]
    pub copy: Option<WhichCopy>,
}
