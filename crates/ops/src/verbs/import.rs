//! Making tables equal to a file, and applying a file of differences.

use geostrata_core::{Database, Outcome, Snapshot, parse_moment};
use geostrata_formats::ArrowLayer;
use geostrata_load::{
    ApplyOptions, Base, Constraints, Guard, ImportOptions, apply, import, import_archive,
    import_layers,
};
use geostrata_model::{Error, Extent, KeyKind, Result};
use geostrata_sync::{Address, import_postgres};
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arrow::DATA;
use crate::options::{Change, Merging, Previewing, Reading, Returning};
use crate::reports::Written;
use crate::values::{Names, Spelled};
use crate::{Caller, FileName, Files, Operation};

/// Make a table equal to a file: create it, or store only what differs
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Import {
    /// A .gpkg, .parquet, .geojson, .geojsonl, .csv, .tsv, .xlsx, .sqlite, .fgb, .shp or .zip file, or a postgresql:// URL; with GDAL, also .gml, .gdb and others
    pub file: FileName,
    /// More archive classes, to be interleaved with the first
    #[arg(value_name = "FILE", requires = "archive")]
    #[serde(default)]
    pub more: Vec<FileName>,
    /// Replay exported Esri archive classes, with a state for each edit moment
    #[arg(long, conflicts_with_all = ["moment", "base", "whole", "bbox", "condition", "copy", "dry_run", "expect"])]
    #[serde(default)]
    pub archive: bool,
    /// The zone of an archive's local times, such as America/Chicago
    #[arg(long, value_name = "ZONE", requires = "archive", value_parser = zone_name)]
    pub time_zone: Option<String>,
    /// The table [default: the layer's name]
    #[arg(long, value_name = "T")]
    pub table: Option<String>,
    /// The only layer to take [default: all]
    #[arg(long, value_name = "L")]
    pub layer: Option<String>,
    /// The columns that identify a row; the table remembers them
    #[arg(long, value_name = "COLS", allow_negative_numbers = true)]
    pub key: Option<Names>,
    /// Columns to leave out; the table remembers them
    #[arg(long, value_name = "COLS")]
    pub ignore: Option<Names>,
    /// How the file is read.
    #[command(flatten)]
    #[serde(flatten)]
    pub reading: Reading,
    /// Where it goes, and why.
    #[command(flatten)]
    #[serde(flatten)]
    pub to: Change,
    /// Date the state in the past, but after the newest state
    #[arg(long, value_name = "M")]
    pub moment: Option<String>,
    /// Go ahead even if that drops a column or deletes most of a table, or an edit is in doubt
    #[arg(long)]
    #[serde(default)]
    pub force: bool,
    /// Leave out the constraints that the file declares
    #[arg(long)]
    #[serde(default)]
    pub no_constraints: bool,
    /// The state that the file was made from; changes since then are kept
    #[arg(long, value_name = "REF")]
    pub base: Option<String>,
    /// Take the file as the whole truth, whatever state it records
    #[arg(long, conflicts_with = "base")]
    #[serde(default)]
    pub whole: bool,
    /// The extent, in the table's CRS, that a file with no record stands for
    #[arg(long, value_name = "X0,Y0,X1,Y1", allow_hyphen_values = true)]
    pub bbox: Option<Spelled<Extent>>,
    /// The SQL condition that a file with no record stands for; other rows are left alone
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
    #[serde(rename = "where")]
    pub condition: Option<String>,
    /// How its edits meet later work.
    #[command(flatten)]
    #[serde(flatten)]
    pub merging: Merging,
    /// Which copy of an export it is.
    #[command(flatten)]
    #[serde(flatten)]
    pub returning: Returning,
    /// A dry run, or its token.
    #[command(flatten)]
    #[serde(flatten)]
    pub preview: Previewing,
}

/// What an import did.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Imported {
    /// The outcome.
    #[serde(flatten)]
    pub written: Written,
    /// For an archive, how many states it made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub states: Option<u64>,
    /// For an archive, how many of its moments the database had already.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub known_moments: Option<u64>,
    /// The new tables whose rows are known only by a number, since no key was named.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keyless: Vec<String>,
}

fn zone(name: &str) -> Result<TimeZone> {
    TimeZone::get(name).map_err(|cause| Error::invalid("there is no such time zone").because(cause))
}

fn zone_name(name: &str) -> Result<String, jiff::Error> {
    TimeZone::get(name).map(|_| name.to_owned())
}

/// The tables with a surrogate key that an outcome has created.
fn created_keyless(db: &Database, before: &Snapshot, outcome: &Outcome) -> Result<Vec<String>> {
    let Some(state) = outcome.state else { return Ok(Vec::new()) };
    let after = db.snapshot_of(state)?;
    let tables = outcome.changes.iter().filter_map(|it| after.schema().by_id(it.id));
    let keyless = tables
        .filter(|it| it.key_kind == KeyKind::Surrogate && before.schema().by_id(it.id).is_none());
    Ok(keyless.map(|it| it.name.clone()).collect())
}

impl Import {
    fn options(&self, version: &str, caller: &Caller<'_>) -> Result<ImportOptions> {
        // The account must be able to see the state that it names.
        self.base.as_deref().map(|base| caller.session.reference(base)).transpose()?;
        let otherwise = if self.whole { Base::Whole } else { Base::Recorded };
        Ok(ImportOptions {
            version: Some(version.to_owned()),
            table: self.table.clone(),
            layer: self.layer.clone(),
            key: self.key.clone().map(Into::into),
            ignore: self.ignore.clone().map(Into::into),
            crs: self.reading.crs()?,
            loss: self.reading.loss.loss(),
            date_order: self.reading.date_order,
            framing: self.reading.framing()?,
            xy: self.reading.xy()?,
            base: self.base.clone().map_or(otherwise, Base::At),
            extent: self.bbox.as_deref().copied(),
            condition: self.condition.clone().map(|text| (text, geostrata_sql::sight as _)),
            copy: self.returning.copy,
            place: caller.place_of(&self.file),
            preview: self.preview.preview(),
            merge: self.merging.options(),
            moment: self.moment.as_deref().map(parse_moment).transpose()?,
            time_zone: self.time_zone.as_deref().map(zone).transpose()?,
            message: self.to.message.message.clone(),
            guard: if self.force { Guard::Confirmed } else { Guard::Stop },
            constraints: if self.no_constraints { Constraints::Leave } else { Constraints::Take },
        })
    }

    fn replay(
        &self,
        version: &str,
        options: &ImportOptions,
        caller: &Caller<'_>,
    ) -> Result<Imported> {
        if self.preview.preview().is_set() {
            return Err(Error::invalid("an archive makes many states, so it has no dry run"));
        }
        let files = self
            .files()
            .inputs
            .iter()
            .map(|name| caller.input(name))
            .collect::<Result<Vec<_>>>()?;
        // Its states bear the names and the dates that the archive gives.
        let done = import_archive(caller.session.admin()?, &files, options, caller.progress)?;
        Ok(Imported {
            written: Written::of(version, &done.outcome, caller).noting(done.notices),
            states: Some(done.states as u64),
            known_moments: Some(done.known as u64),
            keyless: Vec::new(),
        })
    }
}

impl Operation for Import {
    type Report = Imported;
    const NAME: &str = "import";

    fn files(&self) -> Files {
        Files::reading([&self.file].into_iter().chain(&self.more))
    }

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        self.run_with(None, caller)
    }
}

impl Import {
    /// Imports `data` if there is any, and otherwise the file.
    pub(super) fn run_with(
        self,
        data: Option<ArrowLayer>,
        caller: &Caller<'_>,
    ) -> Result<Imported> {
        let version = self.to.version(caller)?;
        let db = caller.session.editor(&version)?;
        let options = self.options(&version, caller)?;
        let source = self.file.to_string();
        let server = Address::is_meant(&source).then(|| Address::parse(&source)).transpose()?;
        let before = db.snapshot(&version)?;
        let done = match (server, self.archive) {
            (Some(_), true) => {
                return Err(Error::invalid("an archive is read from files, not from PostgreSQL"));
            }
            (None, true) => return self.replay(&version, &options, caller),
            _ if !self.more.is_empty() => {
                return Err(Error::invalid("only an archive has several files"));
            }
            (Some(address), false) => {
                import_postgres(caller.own_database()?, &address, &options, caller.progress)?
            }
            (None, false) => match data {
                Some(data) => {
                    let options = ImportOptions { place: None, ..options };
                    import_layers(db, DATA.as_ref(), &[Box::new(data)], &options, caller.progress)?
                }
                None => import(db, &caller.input(&self.file)?, &options, caller.progress)?,
            },
        };
        let outcome = Outcome { seen: done.seen, ..done.outcome };
        Ok(Imported {
            written: Written::of(&version, &outcome, caller).noting(done.notices),
            states: None,
            known_moments: None,
            keyless: if self.key.is_some() {
                Vec::new()
            } else {
                created_keyless(db, &before, &outcome)?
            },
        })
    }
}

/// Apply rows marked INSERT, UPDATE or DELETE in the column fme_db_operation
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Apply {
    /// A file of differences, such as a diff writes
    pub file: FileName,
    /// The table to change [default: each layer's name]
    #[arg(long, value_name = "T")]
    pub table: Option<String>,
    /// How the file is read.
    #[command(flatten)]
    #[serde(flatten)]
    pub reading: Reading,
    /// Where it goes, and why.
    #[command(flatten)]
    #[serde(flatten)]
    pub to: Change,
    /// A dry run, or its token.
    #[command(flatten)]
    #[serde(flatten)]
    pub preview: Previewing,
}

impl Operation for Apply {
    type Report = Written;
    const NAME: &str = "apply";

    fn files(&self) -> Files {
        Files::reading([&self.file])
    }

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let version = self.to.version(caller)?;
        let options = ApplyOptions {
            version: Some(version.clone()),
            table: self.table,
            crs: self.reading.crs()?,
            loss: self.reading.loss.loss(),
            date_order: self.reading.date_order,
            framing: self.reading.framing()?,
            xy: self.reading.xy()?,
            message: self.to.message.message,
        };
        let session = self.preview.session(caller);
        let db = session.unlimited_editor(&version)?;
        let done = apply(db, &caller.input(&self.file)?, &options, caller.progress)?;
        Ok(Written::of(&version, &done.outcome, caller).noting(done.notices))
    }
}
