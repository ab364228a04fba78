//! Checking working copies out and in.
//!
//! The GeoPackage never travels. [`Checkout`] and [`Checkin`] run where it is, and reach a server
//! by one [`Exchange`] for each message of `geostrata_working_copy`.

use std::fs::File;
use std::io::BufWriter;
use std::path::Path;

use geostrata_core::{Counts, Environment, Outcome, System};
use geostrata_inbox::parse_duration;
use geostrata_load::{Guard, Progress, Silent};
use geostrata_model::{Error, Extent, Result, StateId, hint};
use geostrata_working_copy::messages::Any;
use geostrata_working_copy::{
    Area, CheckinOptions, CheckoutOptions, Peer, RowSets, Search, checkin, checkout,
};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::options::{AcceptLoss, Merging, Message, Previewing, Returning};
use crate::remote::Transfer;
use crate::reports::Written;
use crate::values::Spelled;
use crate::{Caller, Connection, FileName, Files, Operation};

/// Write a GeoPackage of a version to edit in QGIS or ArcGIS Pro
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Checkout {
    /// A new .gpkg file
    pub file: FileName,
    /// The version to edit [default: default]
    #[arg(long, value_name = "V")]
    pub version: Option<String>,
    /// Only these tables [default: all]
    #[arg(long = "table", value_name = "T", num_args = 1..)]
    #[serde(default)]
    pub tables: Vec<String>,
    /// Only rows that touch this extent, in the table's CRS
    #[arg(long, value_name = "X0,Y0,X1,Y1", allow_hyphen_values = true)]
    pub bbox: Option<Spelled<Extent>>,
    /// Only rows that touch this polygon, or the polygons in this file
    #[arg(long, value_name = "WKT|FILE")]
    pub within: Option<String>,
    /// Only rows that meet this SQL condition, such as "height > 9"
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
    #[serde(rename = "where")]
    pub condition: Option<String>,
    /// Stop keeping its state from pruning this long after the last checkin, such as 30d
    #[arg(long, value_name = "TIME")]
    pub expires: Option<String>,
    /// Values that do not fit.
    #[command(flatten)]
    #[serde(flatten)]
    pub loss: AcceptLoss,
    /// Replace the file if it exists, and lose the edits that are not checked in
    #[arg(long)]
    #[serde(default)]
    pub overwrite: bool,
}

/// What a checkout wrote.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CheckedOut {
    /// The file.
    pub file: String,
    /// The version that checkins go to.
    pub version: String,
    /// The state that the file shows.
    pub at: StateId,
    /// How many rows it has, over all tables.
    pub rows: u64,
    /// Its tables.
    pub tables: Vec<TableRows>,
    /// The pin that keeps that state; null for a reader, who gets none.
    pub pin: Option<String>,
    /// What the user should know.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
}

/// A table of a new working copy.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TableRows {
    /// Its name.
    pub table: String,
    /// How many of its rows the file has.
    pub rows: u64,
}

impl Checkout {
    fn with(self, peer: &impl Peer, progress: &dyn Progress) -> Result<CheckedOut> {
        let options = CheckoutOptions {
            version: self.version,
            tables: self.tables,
            extent: self.bbox.as_deref().copied(),
            within: self.within.as_deref().map(Area::from_wkt_or_file).transpose()?,
            condition: self.condition,
            expires: self.expires.as_deref().map(parse_duration).transpose()?,
            loss: self.loss.loss(),
            overwrite: self.overwrite,
        };
        let done = checkout(peer, self.file.on_this_machine(), &options, progress)?;
        let tables = done.tables.into_iter();
        let tables = Vec::from_iter(
            tables.map(|it| TableRows { table: it.table, rows: it.counts.inserted }),
        );
        Ok(CheckedOut {
            file: self.file.to_string(),
            version: done.version,
            at: done.at,
            rows: tables.iter().map(|table| table.rows).sum(),
            tables,
            pin: done.pin,
            notices: done.notices,
        })
    }
}

impl Operation for Checkout {
    type Report = CheckedOut;
    const NAME: &str = "checkout";

    fn run(self, caller: &Caller<'_>) -> Result<CheckedOut> {
        require_own_machine(caller)?;
        self.with(&caller.session, caller.progress)
    }

    fn perform(self, connection: &Connection, progress: &dyn Progress) -> Result<CheckedOut> {
        match connection.local_caller(progress) {
            Some(caller) => self.run(&caller),
            None => self.with(&Remote(connection), progress),
        }
    }
}

/// Commit the edits made in a working copy, and refresh it
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Checkin {
    /// A file that a checkout wrote
    pub file: FileName,
    /// Why.
    #[command(flatten)]
    #[serde(flatten)]
    pub message: Message,
    /// How its edits meet later work.
    #[command(flatten)]
    #[serde(flatten)]
    pub merging: Merging,
    /// Take the edits to this version, which the file then follows [default: its own]
    #[arg(long, value_name = "V")]
    pub version: Option<String>,
    /// The state that the edits were made over, if the database lacks the file's own
    #[arg(long, value_name = "REF")]
    pub base: Option<String>,
    /// With a base, take only the rows that the file has recorded as edited
    #[arg(long, requires = "base", conflicts_with = "compare_all")]
    #[serde(default)]
    pub edited_only: bool,
    /// Compare every row, instead of trusting the file's record of its edits
    #[arg(long)]
    #[serde(default)]
    pub compare_all: bool,
    /// Go ahead even if the file has lost a layer, a column or most of a layer's rows
    #[arg(long)]
    #[serde(default)]
    pub force: bool,
    /// Values that do not fit.
    #[command(flatten)]
    #[serde(flatten)]
    pub loss: AcceptLoss,
    /// Which copy it is, if it has also been imported.
    #[command(flatten)]
    #[serde(flatten)]
    pub returning: Returning,
    /// A dry run, or its token.
    #[command(flatten)]
    #[serde(flatten)]
    pub preview: Previewing,
}

/// What a checkin did.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CheckedIn {
    /// The outcome of its edits.
    #[serde(flatten)]
    pub written: Written,
    /// The file.
    pub file: String,
    /// The state that the file showed.
    pub from: StateId,
    /// The state that it shows.
    pub at: StateId,
    /// What differs between the two in the file's layers, its own edits included.
    pub refreshed: Vec<Refreshed>,
}

/// What a refresh did to one layer.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Refreshed {
    /// Its name.
    pub table: String,
    /// `created`, `dropped`, `reloaded` or `altered`, if more than its rows changed.
    pub definition: Option<String>,
    /// Its rows.
    #[serde(flatten)]
    pub counts: Counts,
}

impl Checkin {
    fn with(self, peer: &impl Peer, progress: &dyn Progress) -> Result<CheckedIn> {
        let search = match (self.compare_all, self.edited_only) {
            (false, false) => Search::Recorded,
            (true, false) => Search::Everything,
            (false, true) => Search::EditedOnly,
            (true, true) => {
                return Err(Error::invalid("the edits cannot be found in both ways").with_hint(
                    hint!("leave out " {compare_all = true} " or " {edited_only = true}),
                ));
            }
        };
        let options = CheckinOptions {
            version: self.version,
            base: self.base,
            merge: self.merging.options(),
            message: self.message.message,
            guard: if self.force { Guard::Confirmed } else { Guard::Stop },
            search,
            loss: self.loss.loss(),
            copy: self.returning.copy,
            preview: self.preview.preview(),
        };
        let done = checkin(peer, self.file.on_this_machine(), &options, progress)?;
        let outcome = Outcome { seen: done.seen, ..done.outcome };
        let refreshed = done.refreshed.into_iter().map(|layer| Refreshed {
            table: layer.table,
            definition: layer.definition.map(|definition| definition.name().to_owned()),
            counts: layer.counts,
        });
        Ok(CheckedIn {
            written: Written::whole(&done.version, &outcome).noting(done.notices),
            file: self.file.to_string(),
            from: done.from,
            at: done.to,
            refreshed: refreshed.collect(),
        })
    }
}

impl Operation for Checkin {
    type Report = CheckedIn;
    const NAME: &str = "checkin";

    fn run(self, caller: &Caller<'_>) -> Result<CheckedIn> {
        require_own_machine(caller)?;
        self.with(&caller.session, caller.progress)
    }

    fn perform(self, connection: &Connection, progress: &dyn Progress) -> Result<CheckedIn> {
        match connection.local_caller(progress) {
            Some(caller) => self.run(&caller),
            None => self.with(&Remote(connection), progress),
        }
    }
}

/// A server would otherwise open its own files under the names in the request.
fn require_own_machine(caller: &Caller<'_>) -> Result<()> {
    if caller.transfer.is_none() {
        return Ok(());
    }
    Err(Error::refused("a working copy is written and read where it lies, and not by a server")
        .with_hint("use the command line or Python, with the server's address"))
}

/// One message of a checkout or a checkin, from the machine that has the working copy
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Exchange {
    /// The message. Its form may change between releases.
    #[schemars(with = "Json")]
    message: Any,
    /// The rows that go with it, if it has any.
    rows: Option<FileName>,
    /// Where the rows of the reply go.
    out: FileName,
}

impl Operation for Exchange {
    type Report = Json;
    const NAME: &str = "exchangeWithWorkingCopy";
    const IS_IDEMPOTENT: bool = true;

    fn files(&self) -> Files {
        let inputs = Vec::from_iter(self.rows.clone());
        Files { inputs, ..Files::writing([&self.out], false) }
    }

    fn run(self, caller: &Caller<'_>) -> Result<Json> {
        let sent = self.rows.map(|name| read_rows(&caller.input(&name)?)).transpose()?;
        let out = caller.output(&self.out)?;
        let (reply, rows) = self.message.answer(&caller.session, sent.unwrap_or_default())?;
        write_rows(&rows, &out).map(|()| reply)
    }
}

fn read_rows(path: &Path) -> Result<RowSets> {
    RowSets::read_from(File::open(path).map_err(Transfer::unusable)?)
}

fn write_rows(rows: &RowSets, path: &Path) -> Result<()> {
    rows.write_to(BufWriter::new(File::create_new(path).map_err(Transfer::unusable)?))
}

/// The database side of a working copy, behind a server.
struct Remote<'a>(&'a Connection);

impl Peer for Remote<'_> {
    fn send<M: geostrata_working_copy::Message>(
        &self,
        message: M,
        rows: RowSets,
    ) -> Result<(M::Reply, RowSets)> {
        let folder = tempfile::tempdir().map_err(Transfer::unusable)?;
        let sent = rows.has_rows()?.then(|| folder.path().join("sent.rows"));
        sent.iter().try_for_each(|path| write_rows(&rows, path))?;
        let received = folder.path().join("received.rows");
        let request = Exchange {
            message: message.into(),
            rows: sent.map(FileName::from),
            out: received.clone().into(),
        };
        let reply = self.0.send(request, &Silent)?;
        let reply = serde_json::from_value(reply).map_err(|cause| {
            Error::invalid("the server's answer is not one that this release knows")
                .because(cause)
                .with_hint("use the same release as the server")
        })?;
        // The open file outlives its folder.
        Ok((reply, read_rows(&received)?))
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn now(&self) -> Timestamp {
        System::default().now()
    }
}
