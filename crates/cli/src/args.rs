//! Options and value syntax that several commands share.

use std::convert::Infallible;
use std::ffi::OsString;
use std::path::PathBuf;

use geostrata_access::Session;
use geostrata_core::{By, Database, Draft, MergeOptions, Scope, Side, Version, parse_key};
use geostrata_load::{
    CellRange, DateOrder, Formulas, Framing, Loss, Preview, WhichCopy, encoding_named,
};
use geostrata_model::{Crs, Error, Extent, Result};

/// No real argument can hold it.
const SHIELD: &str = "\0";

/// Marks values of `--key` such as `-1,2`, which the parser would take for options.
pub fn shield_negative_keys(words: &[OsString]) -> impl Iterator<Item = OsString> {
    words.iter().scan(false, |in_keys, word| {
        match word.to_str().and_then(|word| word.strip_prefix('-')) {
            Some(rest) if *in_keys && rest.starts_with(|c: char| c.is_ascii_digit()) => {
                return Some(format!("{SHIELD}-{rest}").into());
            }
            Some(rest) => *in_keys = rest == "-key",
            None => {}
        }
        Some(word.clone())
    })
}

/// The parser of every `--key`.
pub fn key(text: &str) -> Result<String, Infallible> {
    Ok(text.trim_start_matches(SHIELD).to_owned())
}

/// Reads a value whose syntax the library knows, keeping its hint in the usage error.
pub fn parsed<T: std::str::FromStr<Err = Error>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|error: Error| match error.hint() {
        Some(hint) => format!("{error}; {hint}"),
        None => error.to_string(),
    })
}

/// Splits a value in two at the first `SEPARATOR`.
pub fn pair<const SEPARATOR: char>(text: &str) -> Result<(String, String), String> {
    let (left, right) = text.split_once(SEPARATOR).ok_or(format!("it needs a '{SEPARATOR}'"))?;
    Ok((left.to_owned(), right.to_owned()))
}

#[derive(clap::Args, Debug)]
pub struct Message {
    /// Why, for the log
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    pub message: Option<String>,
}

impl Message {
    pub fn or(self, otherwise: String) -> String {
        self.message.unwrap_or(otherwise)
    }
}

/// Where a change goes.
#[derive(clap::Args, Debug)]
pub struct Destination {
    /// The version to change
    #[arg(long, value_name = "V", default_value = "default")]
    pub version: String,
    #[command(flatten)]
    pub message: Message,
}

/// Where a read looks.
#[derive(clap::Args, Debug)]
pub struct At {
    /// The state to read: NAME, or NAME@X for a state id, marker or moment [default: default]
    #[arg(long, value_name = "REF")]
    at: Option<String>,
    /// The version to read, as it is now
    #[arg(long, value_name = "V", conflicts_with = "at")]
    version: Option<String>,
}

impl At {
    pub fn reference(&self) -> &str {
        self.at.as_deref().or(self.version.as_deref()).unwrap_or("default")
    }
}

#[derive(clap::Args, Debug)]
pub struct Bbox {
    /// Only rows that touch this extent, in the table's CRS
    #[arg(long, value_name = "X0,Y0,X1,Y1", allow_hyphen_values = true, value_parser = parsed::<Extent>)]
    pub bbox: Option<Extent>,
}

#[derive(clap::Args, Debug)]
pub struct Where {
    /// Only rows that meet this SQL condition, such as "height > 9"
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
    pub condition: Option<String>,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
pub enum ByArg {
    Attribute,
    Object,
}

impl ByArg {
    pub fn name(self) -> &'static str {
        ["attribute", "object"][self as usize]
    }
}

impl From<ByArg> for By {
    fn from(by: ByArg) -> Self {
        match by {
            ByArg::Attribute => Self::Attribute,
            ByArg::Object => Self::Object,
        }
    }
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
pub enum Favor {
    Edit,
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

#[derive(clap::Args, Debug)]
pub struct Returning {
    /// If the export came back before: `same` file, edited further, or some `other` copy
    #[arg(long, value_name = "WHICH", value_parser = parsed::<WhichCopy>)]
    pub copy: Option<WhichCopy>,
}

#[derive(clap::Args, Debug)]
pub struct Previewing {
    /// Show what it would do, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Do exactly what the dry run that gave this token showed, or else nothing
    #[arg(long, value_name = "SEEN")]
    expect: Option<String>,
}

impl From<Previewing> for Preview {
    fn from(Previewing { dry_run, expect }: Previewing) -> Self {
        Self { dry_run, expect }
    }
}

#[derive(clap::Args, Debug)]
pub struct Merging {
    /// What conflicts: different edits of one cell, or of one row
    #[arg(long, default_value = "attribute")]
    by: ByArg,
    /// The side to keep in conflicts that have not been resolved
    #[arg(long, value_name = "SIDE")]
    favor: Option<Favor>,
}

impl Merging {
    pub fn options(&self) -> MergeOptions {
        MergeOptions { by: self.by.into(), favor: self.favor.map(Side::from) }
    }
}

/// A part of a version.
#[derive(clap::Args, Debug)]
pub struct Selection {
    /// Only this table; may be repeated
    #[arg(long, value_name = "T")]
    table: Vec<String>,
    /// Only the rows with these keys
    #[arg(long, value_name = "K", num_args = 1.., requires = "table", value_parser = key)]
    key: Vec<String>,
}

impl Selection {
    pub fn scope(self, db: &Database, version: &str) -> Result<Scope> {
        match (&self.table[..], &self.key[..]) {
            ([], _) => Ok(Scope::All),
            (_, []) => Ok(Scope::Tables(self.table)),
            ([name], keys) => {
                let table = Session::local(db).table_of_either_side(version, name)?;
                let keys = keys.iter().map(|key| parse_key(&table, key)).collect::<Result<_>>()?;
                Ok(Scope::Rows(name.clone(), keys))
            }
            _ => {
                Err(Error::invalid("--key goes with one --table")
                    .with_hint("take one table at a time"))
            }
        }
    }
}

/// Starts a draft of the version that was named, or else of the one that a state belongs to.
pub fn edit_named_or(db: &Database, named: Option<&str>, owner: &Version) -> Result<Draft> {
    let name = geostrata_access::named_or(named, owner);
    db.edit(name.map_err(|error| error.with_hint("name the version to change with --version"))?)
}

#[derive(clap::Args, Debug)]
pub struct AcceptLoss {
    /// Change values that do not fit, instead of refusing them
    #[arg(long)]
    accept_loss: bool,
}

impl AcceptLoss {
    pub fn loss(&self) -> Loss {
        Loss::accepted_if(self.accept_loss)
    }
}

/// How an output file is written.
#[derive(clap::Args, Debug)]
pub struct Writing {
    /// Replace the file if it exists
    #[arg(long)]
    overwrite: bool,
    /// In CSV and XLSX, write points as these two columns
    #[arg(long, value_name = "X,Y", value_parser = pair::<','>)]
    xy: Option<(String, String)>,
    #[command(flatten)]
    loss: AcceptLoss,
    #[command(flatten)]
    formulas: FormulasArg,
}

#[derive(clap::Args, Debug)]
pub struct FormulasArg {
    /// In CSV, `keep` text that a spreadsheet would run as a formula, or make it `text`
    #[arg(long, value_name = "HOW", value_parser = parsed::<Formulas>)]
    pub formulas: Option<Formulas>,
}

impl Writing {
    pub fn to(self, path: PathBuf) -> geostrata_load::Destination {
        geostrata_load::Destination {
            path,
            overwrite: self.overwrite,
            loss: self.loss.loss(),
            xy: self.xy,
            formulas: self.formulas.formulas.unwrap_or_default(),
        }
    }
}

/// How an input file is read.
#[derive(clap::Args, Debug)]
pub struct Reading {
    /// What the coordinates are in, such as EPSG:28992; import and apply reproject a file that says otherwise
    #[arg(long, value_name = "C")]
    crs: Option<String>,
    /// In CSV and XLSX, the two columns that make a point
    #[arg(long, value_name = "X,Y", value_parser = pair::<','>)]
    pub xy: Option<(String, String)>,
    /// In CSV and XLSX, whether a date like 03/04/2020 has the day or the month first
    #[arg(long, value_name = "ORDER")]
    date_order: Option<DateOrderArg>,
    /// The encoding of a text file, such as windows-1252 [default: UTF-8]
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// In CSV and XLSX, the line or row that names the columns
    #[arg(long, value_name = "N")]
    header_row: Option<u64>,
    /// In XLSX, the cells that hold the table with its header, such as A3:H90
    #[arg(long, value_name = "CELLS", value_parser = parsed::<CellRange>)]
    range: Option<CellRange>,
    /// In CSV and XLSX, how many of the last rows are not data
    #[arg(long, value_name = "N")]
    footer: Option<usize>,
    #[command(flatten)]
    pub loss: AcceptLoss,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum DateOrderArg {
    Dmy,
    Mdy,
}

impl Reading {
    pub fn framing(&self) -> Result<Framing> {
        let encoding = self.encoding.as_deref().map(encoding_named).transpose()?;
        Ok(Framing {
            encoding,
            header_row: self.header_row,
            range: self.range.clone(),
            footer: self.footer,
        })
    }

    pub fn date_order(&self) -> Option<DateOrder> {
        self.date_order.map(|order| match order {
            DateOrderArg::Dmy => DateOrder::DayFirst,
            DateOrderArg::Mdy => DateOrder::MonthFirst,
        })
    }

    pub fn crs(&self) -> Result<Option<Crs>> {
        self.crs.as_deref().map(Crs::parse).transpose()
    }
}

/// Reads a comma-separated list, of which an empty text is the empty one.
pub fn list(text: &str) -> Vec<String> {
    text.split(',').filter(|_| !text.is_empty()).map(str::to_owned).collect()
}
