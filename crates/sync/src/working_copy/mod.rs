//! Working copies: GeoPackages that record their edits. `docs/working-copies.md` has the rules.
//!
//! A working copy shows one state, its *base*, in every row that its journal does not name.

mod checkin;
mod edits;
mod journal;
mod layer;
mod position;
mod receipts;
mod refresh;

use std::path::Path;

use geostrata_core::{Database, Keeps};
use geostrata_formats::{Editor, Format, Loss, WriteOptions};
use geostrata_load::Progress;
use geostrata_model::{Error, Extent, Result, StateId};

pub use self::checkin::{CheckedIn, CheckinOptions, Search, checkin};
use self::position::{Position, pin_name};
use self::refresh::Refresh;
use crate::TableSynced;
use crate::file::write_options;

/// What to check out.
#[derive(Clone, Debug, Default)]
pub struct CheckoutOptions {
    /// The version, if not `default`.
    pub version: Option<String>,
    /// The tables. With none, it is all of them, and those that are created later.
    pub tables: Vec<String>,
    /// Only rows that touch this extent, in each table's CRS. Tables without geometry stay whole.
    pub extent: Option<Extent>,
    /// Whether values that a GeoPackage cannot hold may be changed to fit.
    pub loss: Loss,
    /// Whether a file that exists is replaced, with any edits in it, once the new one is complete.
    pub overwrite: bool,
}

/// What a checkout wrote.
#[derive(Clone, Debug)]
pub struct CheckedOut {
    /// The version that checkins go to.
    pub version: String,
    /// The state that the file shows.
    pub at: StateId,
    /// The tables, with their rows as inserts.
    pub tables: Vec<TableSynced>,
    /// The pin that keeps that state.
    pub pin: String,
}

/// Writes a new GeoPackage of a version, which records the edits made in it for [`checkin`].
pub fn checkout(
    db: &Database,
    path: &Path,
    options: &CheckoutOptions,
    progress: &dyn Progress,
) -> Result<CheckedOut> {
    if Format::of(path).ok() != Some(Format::GeoPackage) {
        return Err(Error::invalid("a working copy is a GeoPackage")
            .in_file(path)
            .with_hint("end its name in .gpkg"));
    }
    if path.exists() && !options.overwrite {
        return Err(Error::refused("the file exists, and may hold edits")
            .in_file(path)
            .with_hint("refresh it with `strata checkin`, or add --overwrite to replace it"));
    }
    let version = db.version(options.version.as_deref().unwrap_or("default"))?;
    let head = db.snapshot_of(version.head)?;
    let mut tables = Vec::new();
    for name in &options.tables {
        let table = head.schema().table(name)?;
        tables.extend((!tables.contains(table)).then(|| table.clone()));
    }
    if options.tables.is_empty() {
        tables.clone_from(&head.schema().tables);
    }
    if tables.is_empty() {
        return Err(Error::not_found(format!("version {} has no tables", version.name))
            .with_hint("`strata import FILE` creates one"));
    }
    if options.extent.is_some() && tables.iter().all(|table| table.geometry().is_none()) {
        return Err(Error::invalid("an extent needs geometry, and no table has any"));
    }
    let mut position = Position::new(db, &version, &head, options, path)?;
    let pin = pin_name(&position.path);
    let was_pinned = db.pins()?.into_iter().find(|other| other.name == pin);
    position::hold(db, &pin, head.id(), Keeps::State)?;
    let mut write = || {
        let mut rows = 0;
        for table in &tables {
            rows += refresh::estimated_rows(&head.table(&table.name)?, options.extent)?;
        }
        let writing =
            WriteOptions { overwrite: options.overwrite, ..write_options(db, options.loss) };
        let mut editor = Editor::create(path, rows, &writing)?;
        let mut refresh = Refresh::new(&mut editor, &head, &position, progress);
        tables.iter().try_for_each(|table| refresh.load(table, "created"))?;
        let tables = refresh.finish(&mut position)?;
        editor.commit().map(|()| tables)
    };
    let tables = write().inspect_err(|_| {
        // The first error is the one to report, and a pin that is left does no harm.
        let _ = match was_pinned {
            Some(before) => position::hold(db, &pin, before.state, before.keeps),
            None => db.release_pin(&pin),
        };
    });
    let tables = tables.map_err(|error: Error| error.in_file(path))?;
    Ok(CheckedOut { version: version.name, at: head.id(), tables, pin })
}
