//! `strata import`

use std::path::PathBuf;

use geostrata_core::parse_moment;
use geostrata_load::{
    Base, Constraints, Guard, ImportOptions, ImportedHistory, import, import_archive,
};
use geostrata_model::{Error, Extent, KeyKind, Result};
use geostrata_sync::{Address, import_postgres};
use jiff::tz::TimeZone;
use serde_json::json;

use crate::args::{self, Destination, Merging, Previewing, Reading, Returning, list, parsed};
use crate::context::Context;
use crate::progress::Meter;
use crate::report::Report;
use crate::show::outcome::{merge_report, preview_report, write_report};
use crate::text::count;

/// Make a table equal to a file: create it, or store only what differs
#[derive(clap::Args, Debug)]
#[command(
    after_help = "A file that `strata export` wrote gives only the edits that were made in it, merged with what has changed since."
)]
pub struct Args {
    /// A .gpkg, .parquet, .geojson, .geojsonl, .csv, .tsv, .xlsx, .sqlite, .fgb, .shp or .zip file, or a postgresql:// URL; with GDAL, also .gml, .gdb and others
    file: PathBuf,
    /// More archive classes, to be interleaved with the first
    #[arg(value_name = "FILE", requires = "archive")]
    more: Vec<PathBuf>,
    /// Replay exported Esri archive classes, with a state for each edit moment
    #[arg(long, conflicts_with_all = ["moment", "base", "whole", "bbox", "condition", "copy", "dry_run", "expect"])]
    archive: bool,
    /// The zone of an archive's local times, such as America/Chicago
    #[arg(long, value_name = "ZONE", requires = "archive", value_parser = TimeZone::get)]
    time_zone: Option<TimeZone>,
    /// The table [default: the layer's name]
    #[arg(long, value_name = "T")]
    table: Option<String>,
    /// The only layer to take [default: all]
    #[arg(long, value_name = "L")]
    layer: Option<String>,
    /// The columns that identify a row; the table remembers them
    #[arg(long, value_name = "COLS", value_parser = args::key)]
    key: Option<String>,
    /// Columns to leave out; the table remembers them
    #[arg(long, value_name = "COLS")]
    ignore: Option<String>,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    to: Destination,
    /// Date the state in the past, but after the newest state
    #[arg(long, value_name = "M")]
    moment: Option<String>,
    /// Go ahead even if that drops a column or deletes most of a table, or an edit is in doubt
    #[arg(long)]
    force: bool,
    /// Leave out the constraints that the file declares
    #[arg(long)]
    no_constraints: bool,
    /// The state that the file was made from; changes since then are kept
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Take the file as the whole truth, whatever state it records
    #[arg(long, conflicts_with = "base")]
    whole: bool,
    /// The extent, in the table's CRS, that a file with no record stands for
    #[arg(long, value_name = "X0,Y0,X1,Y1", allow_hyphen_values = true, value_parser = parsed::<Extent>)]
    bbox: Option<Extent>,
    /// The SQL condition that a file with no record stands for; other rows are left alone
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
    condition: Option<String>,
    #[command(flatten)]
    merging: Merging,
    #[command(flatten)]
    returning: Returning,
    #[command(flatten)]
    preview: Previewing,
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    let db = context.open()?;
    let version = db.version(&args.to.version)?.name;
    let options = ImportOptions {
        version: Some(version.clone()),
        table: args.table,
        layer: args.layer,
        key: args.key.as_deref().map(list),
        ignore: args.ignore.as_deref().map(list),
        crs: args.reading.crs()?,
        loss: args.reading.loss.loss(),
        date_order: args.reading.date_order(),
        framing: args.reading.framing()?,
        xy: args.reading.xy,
        base: args.base.map_or(if args.whole { Base::Whole } else { Base::Recorded }, Base::At),
        extent: args.bbox,
        condition: args.condition.map(|text| (text, geostrata_sql::sight as _)),
        copy: args.returning.copy,
        preview: args.preview.into(),
        merge: args.merging.options(),
        moment: args.moment.as_deref().map(parse_moment).transpose()?,
        time_zone: args.time_zone,
        message: args.to.message.message,
        guard: if args.force { Guard::Confirmed } else { Guard::Stop },
        constraints: if args.no_constraints { Constraints::Leave } else { Constraints::Take },
    };
    let text = args.file.to_string_lossy();
    let server = Address::is_meant(&text).then(|| Address::parse(&text)).transpose()?;
    if args.archive && server.is_some() {
        return Err(Error::invalid("--archive reads files, not PostgreSQL"));
    }
    if args.archive {
        let files = [vec![args.file], args.more].concat();
        return Ok(history_report(
            &version,
            import_archive(&db, &files, &options, &Meter::new("Sorting"))?,
        ));
    }
    let (before, progress) = (db.snapshot(&version)?, Meter::new("Importing"));
    let imported = match server {
        Some(address) => import_postgres(&db, &address, &options, &progress)?,
        None => import(&db, &args.file, &options, &progress)?,
    };
    let next = "add --favor edit to keep the file's side, or --favor target to keep the database's";
    if let Some(seen) = &imported.seen {
        return Ok(
            preview_report(&version, &imported.outcome, (seen, next)).notices(imported.notices)
        );
    }
    let report = merge_report(&version, &imported.outcome, next).notices(imported.notices);
    // A table's key cannot be changed later, and a forgotten --key would go unnoticed until then.
    let after = db.snapshot(&version)?;
    let tables = imported.outcome.changes.iter().filter_map(|it| after.schema().by_id(it.id));
    let keyless = tables.filter(|it| it.key_kind == KeyKind::Surrogate && options.key.is_none());
    let keyless = keyless.filter(|it| before.schema().by_id(it.id).is_none());
    let names = Vec::from_iter(keyless.map(|it| it.name.as_str())).join(", ");
    Ok(match names.is_empty() {
        true => report,
        false => report.hint(format!(
            "rows of {names} are known by a number; if a column identifies them, drop the table \
             and import it with --key"
        )),
    })
}

fn history_report(version: &str, imported: ImportedHistory) -> Report {
    let ImportedHistory { outcome, states, known, notices } = imported;
    let mut report =
        write_report(version, &outcome).with(json!({ "states": states, "known_moments": known }));
    if let Some(last) = outcome.state {
        report.lines[0] =
            format!("Made {} in {version}, up to state {last}", count(states, "state")).into();
    }
    let known = (known > 0)
        .then(|| format!("passed over {} that the database has already", count(known, "moment")));
    report.notices(notices).notices(known)
}
