//! Publishing a table's history, and reading a publication.
//!
//! [`Extract`] needs no database, so it runs by itself and not on a connection.

use geostrata_core::{Counts, parse_moment};
use geostrata_formats::ReadOptions;
use geostrata_inbox::parse_duration;
use geostrata_load::Progress;
use geostrata_model::rows::MemoryRows;
use geostrata_model::{Crs, Error, Extent, Result};
use geostrata_publish::{
    EditMoment, ExtractOptions, PublishOptions, Published, extract_with_progress, moments,
    publish_with_progress, write_moments,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arrow::{in_memory, whole};
use crate::options::{AcceptLoss, Writing};
use crate::remote::Transfer;
use crate::values::{Names, Spelled};
use crate::{Caller, FileName, Operation};

/// Publish a table with its history, as GeoParquet in a folder or bucket
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Publish {
    /// The table
    pub table: String,
    /// A folder, or s3://BUCKET/PATH
    pub url: String,
    /// The version to publish [default: default]
    #[arg(long, value_name = "V")]
    pub version: Option<String>,
    /// Only these columns, and the key
    #[arg(long, value_name = "COLS")]
    pub columns: Option<Names>,
    /// Also release the earlier values of columns that have been dropped
    #[arg(long, conflicts_with = "columns")]
    #[serde(default)]
    pub with_dropped: bool,
    /// Start with the rows as they were at this moment, and leave earlier history out
    #[arg(long, value_name = "MOMENT")]
    pub since: Option<String>,
    /// Write nothing, and say what would be released
    #[arg(long, conflicts_with = "roll_up")]
    #[serde(default)]
    pub dry_run: bool,
    /// Merge the small files now, however few they are
    #[arg(long)]
    #[serde(default)]
    pub roll_up: bool,
    /// How long a file that has been replaced stays, for readers that are still at it
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = duration_text)]
    pub grace: Option<String>,
    /// Values that do not fit.
    #[command(flatten)]
    #[serde(flatten)]
    pub loss: AcceptLoss,
}

fn duration_text(text: &str) -> Result<String> {
    parse_duration(text).map(|_| text.to_owned())
}

/// What was published, or in a dry run would be.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Publication {
    /// In detail.
    #[serde(flatten)]
    pub published: Published,
    /// How many row states that is.
    pub rows: u64,
}

impl Publish {
    /// The options, for publishing once or for following.
    pub fn options(&self) -> Result<PublishOptions> {
        let grace = self.grace.as_deref().map(parse_duration).transpose()?;
        Ok(PublishOptions {
            version: self.version.clone(),
            columns: self.columns.clone().map(Into::into),
            with_dropped: self.with_dropped,
            since: self.since.as_deref().map(parse_moment).transpose()?,
            loss: self.loss.loss(),
            roll_up: self.roll_up,
            grace: grace.unwrap_or(PublishOptions::default().grace),
            dry_run: self.dry_run,
        })
    }
}

impl Operation for Publish {
    type Report = Publication;
    const NAME: &str = "publish";
    const LOCAL_ONLY: bool = true;

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let db = caller.own_database()?;
        let published =
            publish_with_progress(db, &self.table, &self.url, &self.options()?, caller.progress)?;
        Ok(Publication { rows: published.counts.total(), published })
    }
}

/// Write a published table to a file, as it is or as it was; needs no database
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Extract {
    /// A folder, s3://BUCKET/PATH or https://...; for Esri archive files, also with a name such as parcels_*.parquet
    pub url: String,
    /// A file of any format that `strata export` writes
    #[arg(required_unless_present = "moments")]
    pub out: Option<FileName>,
    /// The moment to read: RFC 3339, or a date for the end of that day in UTC [default: the newest]
    #[arg(long, value_name = "MOMENT")]
    pub at: Option<String>,
    /// Write only the differences since this moment, marked in fme_db_operation
    #[arg(long, value_name = "MOMENT")]
    pub from: Option<String>,
    /// Only rows that touch this extent, in the table's CRS
    #[arg(long, value_name = "X0,Y0,X1,Y1", allow_hyphen_values = true)]
    pub bbox: Option<Spelled<Extent>>,
    /// Only these columns, in this order
    #[arg(long, value_name = "COLS")]
    pub columns: Option<Names>,
    /// Reproject into this coordinate system, such as EPSG:4326
    #[arg(long, value_name = "C")]
    pub crs: Option<String>,
    /// In Esri archive files, what identifies a feature [default: OBJECTID]
    #[arg(long, value_name = "COLS")]
    pub key: Option<Names>,
    /// Send a bucket no credentials
    #[arg(long)]
    #[serde(default)]
    pub anonymous: bool,
    /// How the file is written.
    #[command(flatten)]
    #[serde(flatten)]
    pub writing: Writing,
}

/// What an extract wrote.
#[derive(Clone, Debug, Serialize)]
pub struct Extracted {
    /// The published table.
    pub table: String,
    /// The file.
    pub file: String,
    /// How many rows it has.
    pub rows: u64,
    /// How much of the publication was read.
    pub bytes_read: u64,
    /// The publication's size.
    pub bytes_published: u64,
    /// If the rows are differences, how many there are of each kind.
    #[serde(flatten)]
    pub counts: Option<Counts>,
    /// What the user should know.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
}

/// The moments at which a publication's rows changed.
#[derive(Clone, Debug, Serialize)]
pub struct Moments {
    /// Oldest first.
    pub moments: Vec<EditMoment>,
    /// The file that they were written to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
}

impl Extract {
    fn options(&self) -> Result<ExtractOptions> {
        Ok(ExtractOptions {
            at: self.at.as_deref().map(parse_moment).transpose()?,
            from: self.from.as_deref().map(parse_moment).transpose()?,
            extent: self.bbox.as_deref().copied(),
            columns: self.columns.clone().map(Into::into),
            crs: self.crs.as_deref().map(Crs::parse).transpose()?,
            key: self.key.clone().map(Into::into),
            loss: self.writing.loss.loss(),
            anonymous: self.anonymous,
            ..ExtractOptions::default()
        })
    }

    /// Writes the rows to the file.
    pub fn write(&self, progress: &dyn Progress) -> Result<Extracted> {
        let out = self.out.as_ref().ok_or_else(|| Error::invalid("an extract needs a file"))?;
        let to = self.writing.to_path(out.on_this_machine().into())?;
        let done = extract_with_progress(&self.url, &to, &self.options()?, progress)?;
        Ok(Extracted {
            table: done.table,
            file: out.to_string(),
            rows: done.rows,
            bytes_read: done.bytes_read,
            bytes_published: done.bytes_published,
            counts: done.counts,
            notices: done.notices,
        })
    }

    /// The rows in memory, and the notices. They go by way of a file, so they are exactly what a
    /// file would have.
    pub fn rows(self, progress: &dyn Progress) -> Result<(MemoryRows, Vec<String>)> {
        let folder = tempfile::tempdir().map_err(Transfer::unusable)?;
        let path = folder.path().join("extract.parquet");
        let done = Self { out: Some(path.clone().into()), ..self }.write(progress)?;
        let layers = geostrata_formats::open(&path, &ReadOptions::default())?;
        let layer = layers.first().expect("a Parquet file is one layer");
        Ok((in_memory(&*whole(&**layer)?, progress)?, done.notices))
    }

    /// Lists the edit moments, and writes them to the file if there is one.
    pub fn moments(&self) -> Result<Moments> {
        let moments = moments(&self.url, &self.options()?)?;
        if let Some(out) = &self.out {
            write_moments(&moments, &self.writing.to_path(out.on_this_machine().into())?)?;
        }
        Ok(Moments { moments, file: self.out.as_ref().map(FileName::to_string) })
    }
}
