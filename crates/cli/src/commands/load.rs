//! `strata load`

use std::path::PathBuf;

use geostrata_load::{CommitType, Constraints, LoadOptions, Loaded, RECORDED_FAULTS, load};
use geostrata_model::{Error, Result};
use serde_json::json;

use crate::args::{self, Destination, Favor, FormulasArg, Reading, Returning, list, parsed};
use crate::context::Context;
use crate::progress::Meter;
use crate::report::{Report, Status};
use crate::running::cancel_on_interrupt;
use crate::show::load::{load_json, load_lines};

const COMMIT_TYPES: &str = "\
Commit types:
  insert-only         Insert new keys; reject each row whose key exists (exit status 4)
  merge-only          Fill the nulls of rows that exist; skip new keys
  update-only         Overwrite rows that exist with every value that is not null; skip new keys
  replace-only        Overwrite rows that exist, with nulls too; skip new keys
  insert-and-merge    Merge, and insert new keys
  insert-and-update   Update, and insert new keys
  insert-and-replace  Replace, and insert new keys
  format-specific     Take each table's type from the format";

/// Check a package or plain files, and commit their rows as one batch
#[derive(clap::Args, Debug)]
#[command(after_help = COMMIT_TYPES)]
pub struct Args {
    /// A zip, a folder, a workbook, or loose files
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// How rows meet those that exist [default: the format's, else the database's]
    #[arg(long, value_name = "TYPE", value_parser = parsed::<CommitType>)]
    commit_type: Option<CommitType>,
    /// The table for plain files [default: the one of each file's name]
    #[arg(long, value_name = "T")]
    table: Option<String>,
    /// The package's format [default: the one that its name or its files match]
    #[arg(long, value_name = "F")]
    format: Option<String>,
    /// The facility [default: the one in the package's name, else the format's]
    #[arg(long, value_name = "CODE")]
    facility: Option<String>,
    /// The key of the table to create, when a plain file has none to go to
    #[arg(long, value_name = "COLS", value_parser = args::key, conflicts_with = "format")]
    key: Option<String>,
    /// Leave out the constraints that the file declares for such a table
    #[arg(long, conflicts_with = "format")]
    no_constraints: bool,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    to: Destination,
    /// Who delivered the package [default: the author]
    #[arg(long, value_name = "NAME")]
    submitter: Option<String>,
    /// The side to keep where the edits in an export conflict with later work
    #[arg(long, value_name = "SIDE")]
    favor: Option<Favor>,
    #[command(flatten)]
    returning: Returning,
    /// Take keys that differ from stored ones only in case or spacing for other rows
    #[arg(long)]
    exact_keys: bool,
    /// Show what the commit would do, and leave no batch
    #[arg(long)]
    dry_run: bool,
    /// Write the check errors to a .csv or .xlsx file
    #[arg(long, value_name = "FILE")]
    errors: Option<PathBuf>,
    /// Write the rejected rows to a file, for repair
    #[arg(long, value_name = "FILE")]
    rejected: Option<PathBuf>,
    /// Replace those files if they exist
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    formulas: FormulasArg,
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    // A failed batch would keep the URL in its record, password and all.
    if args.files.iter().any(|file| file.to_string_lossy().contains("://")) {
        return Err(Error::invalid("load takes files, not URLs")
            .with_hint("`strata import` reads a postgresql:// URL, and --db names the database"));
    }
    let (db, loss) = (context.open()?, args.reading.loss.loss());
    let formulas = args.formulas.formulas.unwrap_or_default();
    let to = |path| geostrata_load::Destination {
        path,
        overwrite: args.overwrite,
        loss,
        xy: None,
        formulas,
    };
    let options = LoadOptions {
        commit_type: args.commit_type,
        table: args.table,
        format: args.format,
        facility: args.facility,
        version: Some(args.to.version),
        dry_run: args.dry_run,
        submitter: args.submitter,
        arrival: None,
        cancel: cancel_on_interrupt()?,
        key: args.key.as_deref().map(list),
        constraints: if args.no_constraints { Constraints::Leave } else { Constraints::Take },
        crs: args.reading.crs()?,
        date_order: args.reading.date_order(),
        framing: args.reading.framing()?,
        xy: args.reading.xy,
        loss,
        favor: args.favor.map(Into::into),
        exact_keys: args.exact_keys,
        copy: args.returning.copy,
        message: args.to.message.message,
        errors_to: args.errors.map(to),
        rejected_to: args.rejected.map(to),
    };
    let Loaded { batch, report, failure } =
        load(&db, &args.files, &options, &Meter::new("Loading"))?;
    let mut found = report.with_earlier_loads(|id| db.batch(id).map(Some))?;
    let (id, version, ty) = (batch.id, &batch.version, &batch.commit_type);
    let headline = match (options.dry_run, &failure, batch.state) {
        (true, None, _) => format!("Dry run of {ty} in {version}; nothing was written"),
        (true, Some(_), _) => format!("Dry run: the batch would end as {}", batch.outcome),
        (false, None, Some(state)) => {
            format!("Batch {id} made state {state} in {version}, with {ty}")
        }
        (false, None, None) => format!("Batch {id} changed nothing in {version}, with {ty}"),
        (false, Some(_), _) => format!("Batch {id} {}; nothing changed", batch.outcome),
    };
    let notices = std::mem::take(&mut found.notices);
    let mut report = Report::new(load_json(&batch, &found))
        .with(json!({ "dry_run": options.dry_run }))
        .line(headline)
        .lines(load_lines(&found))
        .notices(notices);
    if options.dry_run {
        report.json.shift_remove("batch");
    }
    if found.error_count > RECORDED_FAULTS as u64 && options.errors_to.is_none() {
        report = report.hint("add --errors FILE to get the whole list as .csv or .xlsx");
    }
    if found.rejected > 0 && options.rejected_to.is_none() {
        report = report.hint("--rejected FILE writes the rejected rows out for repair");
    }
    Ok(match failure {
        Some(error) => report.failed(&error),
        None if found.rejected > 0 => report.status(Status::RowsRejected),
        None => report,
    })
}
