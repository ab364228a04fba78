//! Loading a package under a commit type: check, create, commit.

mod cancel;
mod cells;
mod check;
mod commit_type;
mod exports;
mod faults;
mod finite;
mod formatted;
mod header;
mod listing;
mod options;
mod plain;
mod preview;
mod read;
mod recognize;
mod record;
mod report;
mod rules;
mod sheet;
mod table_rows;
mod trial;
mod wide;
mod words;

use std::path::PathBuf;
use std::sync::Arc;

use geostrata_core::{
    Batch, BatchOutcome, Coverage, Database, Draft, OnExisting, OnNew, OpenBatch, Workspace,
};
use geostrata_formats::package::{Limits, Package, Part};
use geostrata_formats::{Format, Layer, ReadOptions};
use geostrata_model::convert::quote;
use geostrata_model::rows::MemoryRows;
use geostrata_model::{Column, Error, ErrorKind, Position, Result, Rows, hint, same_name};

use self::cancel::Cancel;
pub use self::commit_type::CommitType;
use self::exports::Export;
use self::faults::Faults;
pub use self::faults::{LISTED_FAULTS, write_faults};
pub use self::options::{LoadOptions, Loaded};
pub use self::preview::{Previews, preview};
pub use self::report::{Check, Fault, LoadReport, Overwritten, RECORDED_FAULTS, TableLoad};
use crate::mapping::layers_for;
use crate::progress::Metered;
use crate::returning::open_returning;
use crate::{PackageFormat, Progress};

/// One attempt to load a package.
struct Job<'a> {
    db: &'a Database,
    paths: &'a [PathBuf],
    options: &'a LoadOptions,
    progress: &'a dyn Progress,
    cancel: Cancel<'a>,
    /// Set once the batch has been cancelled in the catalog.
    cancelled: &'a Arc<std::sync::atomic::AtomicBool>,
    /// The record so far.
    batch: Batch,
    report: LoadReport,
    /// What the batch ends as if the step under way finds something wrong.
    blame: BatchOutcome,
    faults: Faults,
    rejected: Faults,
    /// The rejected rows of each part, if they are to be written.
    rejected_parts: Vec<(String, MemoryRows)>,
    /// Notices of changes to tables, which hold only if the load commits.
    alterations: Vec<String>,
    seen: Option<String>,
    /// Whether the format says that keys are spelled exactly.
    has_exact_keys: bool,
    /// Whether it writes to `default`. Any other version may break a rule until it is posted.
    enforces_rules: bool,
    /// What has been delivered to each table.
    coverage: Vec<Coverage>,
    /// The tables that get new ids for all of a file's rows, since it has none.
    numbered: Vec<String>,
}

/// Checks a package, and commits its rows to their tables as one state.
///
/// Every attempt but a dry run leaves a batch, and is `Ok` however it ended: see
/// [`Loaded::failure`]. An error means that not even the batch could be recorded.
///
/// ```
/// use geostrata_load::{CommitType, LoadOptions, PackageFormat, Silent, load};
///
/// # let folder = tempfile::tempdir()?;
/// let db = geostrata_core::Database::create(&folder.path().join("db"))?;
/// PackageFormat::find(&db, "wells")?.add(&db, "default")?;
/// let package = [folder.path().join("wells.csv")];
/// std::fs::write(&package[0], "sys_loc_code,total_depth\nMW-01,30\n")?;
///
/// let options = LoadOptions { commit_type: Some(CommitType::InsertOnly), ..Default::default() };
/// assert_eq!(load(&db, &package, &options, &Silent)?.report.counts.inserted, 1);
/// assert_eq!(load(&db, &package, &options, &Silent)?.report.rejected, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn load(
    db: &Database,
    paths: &[PathBuf],
    options: &LoadOptions,
    progress: &dyn Progress,
) -> Result<Loaded> {
    let cancelled = Arc::default();
    let (mut job, mut open) = Job::begin(db, paths, options, progress, &cancelled)?;
    let batch = open.as_ref().map(|open| open.id);
    let failure = cancel::watching(db, batch, &cancelled, || {
        match Package::open_with(paths, Limits::default(), &job.read_options()) {
            Ok(package) => {
                let failure = job.run(&package, open.as_mut()).err();
                if failure.is_some() {
                    // A file that cannot be hashed has already given the better error.
                    let _ = job.identify(&package);
                }
                failure
            }
            Err(error) => {
                job.identify_unopened(&error);
                Some(error)
            }
        }
    });
    job.end(open, failure)
}

/// The line, row or feature number of each of a layer's first rows.
fn line_numbers(layer: &dyn Layer, rows: usize) -> Vec<u64> {
    layer.positions(rows as u64).into_iter().map(Position::number).collect()
}

/// Why Insert Only rejects a row.
fn exists(table: &str, key: &str) -> String {
    format!("{table} already has the key {}", quote(key))
}

impl Job<'_> {
    fn run(&mut self, package: &Package, open: Option<&mut OpenBatch>) -> Result<()> {
        let (db, options) = (self.db, self.options);
        for to in options.errors_to.iter().chain(&options.rejected_to) {
            Format::of(&to.path)?;
            if !to.overwrite && to.path.exists() {
                return Err(geostrata_formats::already_exists(&to.path));
            }
        }
        let unread = package.unread().iter().map(|path| format!("{} was not read", path.display()));
        self.report
            .notices
            .extend(unread.map(|text| record::without_folders(db, self.paths, &text)));
        let mut draft =
            Database::interruptible(self.cancelled.clone(), || db.edit(&self.batch.version))?;
        draft.count_overwritten();
        self.batch.version = draft.version().name.clone();
        self.enforces_rules = draft.version().parent.is_none();
        let format = self.format(package, &draft)?;
        let ty = self.commit_type(format.as_ref())?;
        self.require_no_hidden_data(package, format.as_ref(), &draft)?;
        let Some(format) = format else { return self.run_plain(package, draft, ty, open) };
        self.has_exact_keys = format.exact_keys;
        let facility = self.facility(&format)?;
        let is_added = PackageFormat::added(db, &format.name)?.is_some();
        if is_added {
            format.require_tables(draft.schema()).map_err(|error| {
                let add = hint!({strata format add(format.name) {version = &*self.batch.version}});
                error.with_hint(add.then(" creates what is missing"))
            })?;
        } else {
            format.install(&mut draft, None)?;
            self.alterations.push(format!("added the built-in format {}", format.name));
        }
        let read = self.read_options();
        let recorded = package.parts().iter().filter(|part| part.may_have_record());
        // What cannot be read as a table is left to the format's checks, which say why.
        let layers =
            Vec::from_iter(recorded.filter_map(|part| Some((part, part.layer(&read).ok()?))));
        let layers = Vec::from_iter(layers.iter().map(|(part, layer)| (*part, layer.as_ref())));
        let stored = draft.snapshot().clone();
        let (planned, returned) = self.formatted(
            &mut draft,
            (package.parts(), &layers),
            (&format, facility.as_deref()),
            ty,
        )?;
        let facility = facility.as_deref().map(|code| (&format, code));
        if !self.enforces_rules && !format.rules.is_empty() {
            self.warn_of_rules(&stored, facility, &planned);
        }
        if let Err(error) = self.commit(package, (draft, &returned), open) {
            let is_about_a_row =
                error.kind() == ErrorKind::Constraint || error.place().key.is_some();
            if is_about_a_row && self.faults.count() == 0 {
                // What stops the listing would only hide the first error.
                let _ = self.list_violations(&stored, facility, &planned);
                self.require_no_faults()?;
            }
            return Err(error);
        }
        if !is_added && !options.dry_run {
            // The rows are in, and the next load that names the format tries this again.
            self.report.notices.extend(format.keep(db).err().map(|error| error.to_string()));
        }
        Ok(())
    }

    /// Fails if a hidden sheet has rows, and the name of a section or a table that they would go to.
    fn require_no_hidden_data(
        &mut self,
        package: &Package,
        format: Option<&PackageFormat>,
        workspace: &Workspace,
    ) -> Result<()> {
        let is_expected = |sheet: &&Part| match (format, &self.options.table) {
            (_, Some(table)) => same_name(table, sheet.name()),
            (Some(format), None) => recognize::section_named(format, sheet.name()).is_some(),
            (None, None) => workspace.schema().find(sheet.name()).is_some(),
        };
        let mut expected = package.hidden().iter().filter(is_expected);
        let Some(sheet) = expected.find(|sheet| recognize::has_rows(sheet)) else { return Ok(()) };
        self.blame = BatchOutcome::Rejected;
        let problem = format!("the sheet {} has rows, but is hidden", sheet.name());
        Err(Error::refused(problem)
            .in_file(sheet.file())
            .with_hint("unhide it to load them, or delete it"))
    }

    fn run_plain(
        &mut self,
        package: &Package,
        mut draft: Draft,
        ty: CommitType,
        open: Option<&mut OpenBatch>,
    ) -> Result<()> {
        let needs_format = |what: &str| {
            Error::invalid(format!("{what} needs a format, and these are plain files"))
                .with_hint(hint!("name one with " {format}))
        };
        let actions = ty.actions().ok_or_else(|| needs_format(ty.name()))?;
        if self.options.facility.is_some() {
            return Err(needs_format("a facility"));
        }
        let mut parts = Vec::new();
        for of_file in package.parts().chunk_by(|a, b| a.file() == b.file()) {
            let (table, all) = (self.options.table.as_deref(), Vec::from_iter(of_file));
            parts.extend(layers_for(table, all, |part| part.name()).map_err(|error| {
                let hint = hint!(
                    "name one of them, or leave " {table} " out to load each into its own"
                );
                error.in_file(of_file[0].file()).with_hint(hint)
            })?);
        }
        self.blame = BatchOutcome::Rejected;
        let read = self.read_options();
        let mut layers = Vec::new();
        for &part in &parts {
            let is_export = |layer: &dyn Layer| {
                let source = self.source(&draft, (part, layer), self.options.table.as_deref());
                source.is_ok_and(|source| source.is_some())
            };
            let open = |read: &ReadOptions| part.layer(read);
            let layer = read.framing.open_one_of(parts.len(), |framing| {
                let read = ReadOptions { framing: framing.clone(), ..read.clone() };
                open_returning(&read, open, |layer| is_export(layer.as_ref()))
            })?;
            layers.push((part, layer));
        }
        let mut plain = Vec::new();
        let mut exports = Vec::new();
        for (part, layer) in &layers {
            let (part, layer) = (*part, layer.as_ref());
            match self.source(&draft, (part, layer), self.options.table.as_deref())? {
                Some(source) => exports.push(Export { part, layer, source, commit: (ty, actions) }),
                None => plain.push((part, layer)),
            }
        }
        let returned = self.exports(&mut draft, &exports)?;
        let plan = self.plan(&mut draft, &plain, (ty, actions))?;
        let written = self
            .plain(&mut draft, &plan)
            .and_then(|()| self.commit(package, (draft, &returned), open));
        written.map_err(|error| self.explain(error, &plan))
    }

    fn read_options(&self) -> ReadOptions {
        let LoadOptions { xy, date_order, loss, framing, .. } = self.options;
        ReadOptions {
            layer: None,
            xy: xy.clone(),
            date_order: *date_order,
            loss: *loss,
            framing: framing.clone(),
        }
    }

    /// Each facility and format that the package's name may give, the likeliest first.
    fn name_parts(&self) -> Vec<(&str, &str)> {
        match self.paths {
            [only] => recognize::name_parts(only),
            _ => Vec::new(),
        }
    }

    fn format(
        &mut self,
        package: &Package,
        workspace: &Workspace,
    ) -> Result<Option<PackageFormat>> {
        let (db, options) = (self.db, self.options);
        let named = || {
            let mut found =
                self.name_parts().into_iter().map(|(_, name)| PackageFormat::find(db, name));
            let is_missing = |error: &Error| error.kind() == ErrorKind::NotFound;
            found.find(|it| !it.as_ref().is_err_and(is_missing)).transpose()
        };
        let format = match &options.format {
            Some(name) => Some(PackageFormat::find(db, name)?),
            None if options.table.is_some() || options.key.is_some() => None,
            None => match named()? {
                None => recognize::by_sections(db, package.parts(), workspace.schema())?,
                named => named,
            },
        };
        if format.is_some() && (options.crs.is_some() || options.xy.is_some()) {
            let message = "a CRS or coordinate columns are given only for plain files, and this package has a format";
            return Err(
                Error::invalid(message).with_hint(hint!("leave " {crs} " and " {xy} " out"))
            );
        }
        self.batch.format = format.as_ref().map(|format| format.name.clone());
        Ok(format)
    }

    fn commit_type(&mut self, format: Option<&PackageFormat>) -> Result<CommitType> {
        let chosen = self.options.commit_type.or(format.and_then(|format| format.commit.default));
        let ty = chosen.map_or_else(|| CommitType::database_default(self.db), Ok)?;
        self.batch.commit_type = ty.name().to_owned();
        let Some(format) = format.filter(|format| !format.allows(ty)) else { return Ok(ty) };
        let allowed = CommitType::ALL.into_iter().filter(|&ty| format.allows(ty)).map(|ty| {
            match format.display_name(ty) {
                name if name == ty.name() => name.to_owned(),
                name => format!("{ty} ({name})"),
            }
        });
        let allowed = Vec::from_iter(allowed).join(", ");
        Err(Error::refused(format!("format {} does not allow {ty}", format.name))
            .with_hint(hint!("give " {commit_type} " one of {allowed}")))
    }

    fn facility(&mut self, format: &PackageFormat) -> Result<Option<String>> {
        let given = self.options.facility.as_deref();
        let Some(facility) = &format.facility else {
            let refusal = || {
                Error::invalid(format!("format {} has no facilities", format.name))
                    .with_hint(hint!("leave " {facility} " out"))
            };
            return given.map_or(Ok(None), |_| Err(refusal()));
        };
        let parts = self.name_parts();
        let certain = parts.iter().find(|(_, word)| recognize::stands_for(word, format));
        let named = certain.or(parts.first()).map(|&(code, _)| (code, certain.is_some()));
        let name = &format.name;
        let name_a_facility = || hint!("add " {facility} ", or name it ID.FACILITY.{name}.zip");
        let doubt = match (named, given) {
            (Some((code, true)), Some(given)) if !same_name(code.trim(), given.trim()) => Some(
                Error::invalid(format!(
                    "the package's name says facility {code}, and it was to be loaded for {given}"
                ))
                .with_hint("if it is the right package, correct its name"),
            ),
            (Some((code, false)), None) => Some(
                Error::invalid(format!(
                    "the package's name may say facility {code}, but does not end in {}",
                    format.name
                ))
                .with_hint(name_a_facility()),
            ),
            _ => None,
        };
        if let Some(doubt) = doubt {
            self.blame = BatchOutcome::Rejected;
            return Err(doubt);
        }
        let code = given.or(named.map(|(code, _)| code)).or(facility.default.as_deref());
        self.batch.facility =
            code.map(str::trim).filter(|code| !code.is_empty()).map(str::to_owned);
        if self.batch.facility.is_none() {
            self.blame = BatchOutcome::Rejected;
            return Err(
                Error::invalid("the package names no facility").with_hint(name_a_facility())
            );
        }
        Ok(self.batch.facility.clone())
    }

    /// Any check error rejects the whole package.
    fn require_no_faults(&mut self) -> Result<()> {
        let count = self.faults.count();
        if count == 0 {
            return Ok(());
        }
        self.blame = BatchOutcome::Rejected;
        let plural = if count == 1 { "" } else { "s" };
        Err(Error::invalid(format!("the package has {count} check error{plural}"))
            .with_hint(self.faults.hint()))
    }

    /// Writes rows to a table, and adds what became of them to the report.
    fn deliver(
        &mut self,
        workspace: &mut Workspace,
        table: &str,
        (rows, compounds): (&dyn Rows, &[Vec<String>]),
        (commit_type, actions): (CommitType, (OnExisting, OnNew)),
    ) -> Result<TableLoad> {
        let stored = workspace.schema().table(table)?;
        let has_key = |key: &&Column| rows.fields().iter().any(|field| key.is_named(&field.name));
        if !stored.key_columns().iter().all(has_key) {
            self.numbered.push(table.to_owned());
        }
        let metered = Metered::start(table, rows, self.progress);
        let watched = self.cancel.watch(&metered);
        let delivered = workspace.deliver(table, (&watched, compounds), actions, self.batch.id)?;
        let load = TableLoad {
            table: table.to_owned(),
            commit_type,
            rows: delivered.taken,
            skipped: delivered.skipped,
            rejected: delivered.rejected.len() as u64,
            ..TableLoad::default()
        };
        self.report.add(&load);
        self.coverage.push(delivered.coverage);
        Ok(load)
    }
}
