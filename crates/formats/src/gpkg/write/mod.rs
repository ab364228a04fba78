//! Writing tables into a new GeoPackage or SQLite file.
//!
//! SQLite creates the empty tables, their rows and R-trees are appended as finished pages, and
//! SQLite then adds what depends on the rows.

mod btree;
mod declarations;
pub(super) mod encode;
pub(super) mod extension;
pub(super) mod geopackage;
pub(super) mod global_ids;
pub(super) mod model;
pub(super) mod plan;
pub(super) mod row;
pub(super) mod rtree;
mod style;
pub(super) mod systems;
pub(super) mod triggers;

use std::collections::HashMap;
use std::path::Path;

use geostrata_model::rows::in_order;
use geostrata_model::{Error, ErrorKind, Result};
use rusqlite::{Connection, ErrorCode, OpenFlags, params};

use self::btree::{Pages, Tree};
use self::encode::{Chunk, encode};
pub(super) use self::geopackage::{Filled, add_record, put_record};
use self::plan::Plan;
use self::systems::Systems;
use self::triggers::Trigger;
use super::{RECORD_TABLE, quoted};
use crate::{Fate, Format, Loss, Output, WriteOptions};

/// Larger pages waste less and scan faster, but every table and index takes at least one.
const SMALL_PAGE: usize = 4096;
const LARGE_PAGE: usize = 16_384;
const ROWS_FOR_LARGE_PAGES: u64 = 100_000;

/// Beyond this, an index on a GeoPackage's key takes longer to build than the rest of the file.
pub(super) const MOST_ROWS_WITH_KEY_INDEX: i64 = 1_000_000;

/// Writes into the empty file at `path`, and returns the number of rows.
pub(crate) fn write(
    path: &Path,
    format: Format,
    outputs: &[Output<'_>],
    options: &WriteOptions,
) -> Result<u64> {
    let mut systems = (format == Format::GeoPackage).then(Systems::default);
    let plan = |output| {
        Plan::new(output, systems.as_mut(), options.loss)
            .map_err(|error| error.in_table(&output.record.table))
    };
    let plans = outputs.iter().map(plan).collect::<Result<Vec<_>>>()?;
    let estimate: u64 = plans.iter().map(|plan| plan.output.rows.estimated_rows()).sum();
    let page_size = page_size_for(estimate);
    // SQLite would take a relative path that starts with "file:" for a URI.
    let path = &std::path::absolute(path).map_err(unwritten)?;

    let roots =
        transact(path, page_size, |connection| create(connection, &plans, systems.as_ref()))?;
    let mut pages = Pages::open(path, page_size, options.fate).map_err(unwritten)?;
    let fill = |plan| {
        fill(&mut pages, plan, &roots, options.loss).map_err(|error| error.in_table(plan.name))
    };
    let filled = plans.iter().map(fill).collect::<Result<Vec<_>>>()?;
    pages.finish().map_err(unwritten)?;
    transact(path, page_size, |connection| {
        let mut triggers = Vec::new();
        for (plan, filled) in plans.iter().zip(&filled) {
            let own = complete(connection, plan, filled, options)
                .and_then(|own| add_record(connection, plan, options.moment).map(|()| own));
            triggers.extend(own.map_err(|cause| refused(cause).in_table(plan.name))?);
        }
        triggers::add(connection, &triggers).map_err(refused)?;
        let described = plans.iter().filter(|plan| plan.is_geopackage);
        model::describe(connection, &Vec::from_iter(described.map(|plan| &plan.output.record)))
            .map_err(refused)
    })?;
    Ok(filled.iter().map(|filled| filled.rows as u64).sum())
}

fn page_size_for(rows: u64) -> usize {
    if rows < ROWS_FOR_LARGE_PAGES { SMALL_PAGE } else { LARGE_PAGE }
}

/// Makes the empty file at `path` one with no tables, which is to hold about this many rows.
pub(super) fn start(path: &Path, format: Format, rows: u64) -> Result<()> {
    transact(path, page_size_for(rows), |connection| {
        match format {
            Format::GeoPackage => geopackage::create_catalog(connection, &Systems::default(), &[]),
            // Any write settles the size of pages.
            _ => connection.pragma_update(None, "user_version", 0),
        }
        .map_err(refused)
    })
}

/// Fills a table that has just been created, in a file that is thrown away if this fails. The
/// connection must not be in a transaction.
pub(super) fn append(
    connection: &Connection,
    path: &Path,
    plan: &Plan<'_>,
    loss: Loss,
) -> Result<Filled> {
    let page_size =
        connection.pragma_query_value(None, "page_size", |row| row.get(0)).map_err(refused)?;
    let rtree = plan.rtree_name().map(|name| rtree::TABLES.map(|suffix| format!("{name}{suffix}")));
    let root = |name: String| {
        // The newest rows come first, so that the tables before this one are not gone through.
        let sql = "SELECT rootpage FROM sqlite_schema WHERE type = 'table' AND name = ? ORDER BY rowid DESC";
        let page = connection.query_row(sql, [&name], |row| row.get(0));
        page.map(|page| (name, page)).map_err(refused)
    };
    let names = rtree.into_iter().flatten().chain([plan.name.to_owned()]);
    let roots = names.map(root).collect::<Result<_>>()?;
    let mut pages = Pages::open(path, page_size, Fate::Kept).map_err(unwritten)?;
    let filled = fill(&mut pages, plan, &roots, loss)?;
    pages.finish().map_err(unwritten).map(|()| filled)
}

/// Runs one transaction, with no journal and no sync: a file that fails is thrown away.
fn transact<T>(
    path: &Path,
    page_size: usize,
    run: impl FnOnce(&Connection) -> Result<T>,
) -> Result<T> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags).map_err(refused)?;
    let begin = format!(
        "PRAGMA page_size = {page_size}; PRAGMA auto_vacuum = NONE; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
        PRAGMA foreign_keys = OFF; PRAGMA cache_size = -65536; BEGIN"
    );
    connection.execute_batch(&begin).map_err(refused)?;
    let result = run(&connection)?;
    connection.execute_batch("COMMIT").map_err(refused)?;
    connection.close().map_err(|(_, cause)| refused(cause))?;
    Ok(result)
}

/// Creates the empty tables, and returns the root page of each by name.
fn create(
    connection: &Connection,
    plans: &[Plan<'_>],
    systems: Option<&Systems>,
) -> Result<HashMap<String, u32>> {
    if let Some(systems) = systems {
        geopackage::create_catalog(connection, systems, plans).map_err(refused)?;
    }
    for plan in plans {
        for sql in plan.create() {
            connection.execute(&sql, []).map_err(|cause| refused(cause).in_table(plan.name))?;
        }
    }
    if systems.is_none() {
        // It comes last, as other programs open the first table by default.
        create_record_table(connection).map_err(refused)?;
    }
    roots(connection)
}

fn roots(connection: &Connection) -> Result<HashMap<String, u32>> {
    let mut roots = connection
        .prepare("SELECT name, rootpage FROM sqlite_schema WHERE type = 'table'")
        .map_err(refused)?;
    roots
        .query_map([], |row| row.try_into())
        .and_then(Iterator::collect::<rusqlite::Result<Vec<(_, _)>>>)
        .map(HashMap::from_iter)
        .map_err(refused)
}

fn fill(
    pages: &mut Pages,
    plan: &Plan<'_>,
    roots: &HashMap<String, u32>,
    loss: Loss,
) -> Result<Filled> {
    let (mut tree, mut entries, mut filled) =
        (Tree::new(pages, roots[plan.name]), rtree::Entries::default(), Filled::default());
    let encode_part =
        |part| plan.output.rows.read(part)?.map(|batch| encode(plan, &batch?, loss)).collect();
    in_order(plan.output.rows.parts(), encode_part, |chunks: Vec<Chunk>| {
        for Chunk { records, ends, rowids, boxes, census } in chunks {
            let rowids = rowids.unwrap_or_else(|| (filled.rows + 1..).take(ends.len()).collect());
            let mut start = 0;
            for (&rowid, end) in rowids.iter().zip(ends) {
                if let Some(last) = filled.last_rowid.replace(rowid).filter(|&last| last >= rowid) {
                    let kind =
                        if last == rowid { ErrorKind::DuplicateKey } else { ErrorKind::Invalid };
                    return Err(Error::new(
                        kind,
                        format!("the keys must rise, but {rowid} follows {last}"),
                    ));
                }
                tree.push(rowid, &records[start..end]).map_err(unwritten)?;
                start = end;
            }
            entries.ids.extend(boxes.iter().map(|&(row, _)| rowids[row]));
            entries.boxes.extend(boxes.iter().map(|&(_, bounds)| bounds));
            filled.rows += rowids.len() as i64;
            filled.census.merge(census);
        }
        Ok(())
    })?;
    tree.finish().map_err(unwritten)?;
    if let Some(name) = plan.rtree_name().filter(|_| !entries.ids.is_empty()) {
        entries
            .write(pages, rtree::TABLES.map(|suffix| roots[&format!("{name}{suffix}")]))
            .map_err(unwritten)?;
    }
    Ok(filled)
}

/// Adds what inserting the rows would have kept up, and the table's description. The caller adds the
/// table's record, and the triggers that this returns.
pub(super) fn complete(
    connection: &Connection,
    plan: &Plan<'_>,
    filled: &Filled,
    options: &WriteOptions,
) -> rusqlite::Result<Vec<Trigger>> {
    if let Some(last) =
        filled.last_rowid.filter(|_| plan.added_rowid.is_some() || plan.rowid_column().is_some())
    {
        connection.execute(
            "INSERT INTO sqlite_sequence VALUES (?, ?)",
            params![plan.name, last.max(0)],
        )?;
    }
    if plan.is_geopackage {
        // SQLite wants an index on whatever a foreign key refers to.
        let is_referred =
            plan.output.record.model.as_ref().is_some_and(|it| !it.referred.is_empty());
        if let Some(key) =
            plan.indexed_key().filter(|_| is_referred || filled.rows <= MOST_ROWS_WITH_KEY_INDEX)
        {
            connection.execute(&plan.index_key(&key), [])?;
        }
        return geopackage::register_table(connection, plan, filled, options.moment);
    }
    // With the schema named, a table called "binary" is not taken for the collation.
    connection.execute(&format!("REINDEX main.{}", quoted(plan.name)), []).map(|_| Vec::new())
}

pub(super) fn create_record_table(connection: &Connection) -> rusqlite::Result<()> {
    let columns = "table_name TEXT PRIMARY KEY, record TEXT NOT NULL";
    connection.execute_batch(&format!("CREATE TABLE IF NOT EXISTS {RECORD_TABLE} ({columns})"))
}

/// The caller names the file, as the one written here is temporary.
fn unwritten(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    Error::new(ErrorKind::Io, "cannot write it").because(cause)
}

fn refused(cause: rusqlite::Error) -> Error {
    match cause.sqlite_error_code() {
        Some(ErrorCode::ConstraintViolation) => {
            Error::new(ErrorKind::DuplicateKey, "two rows have one key").because(cause)
        }
        Some(
            ErrorCode::DiskFull
            | ErrorCode::SystemIoFailure
            | ErrorCode::CannotOpen
            | ErrorCode::ReadOnly,
        ) => unwritten(cause),
        _ => super::turned_down("SQLite cannot hold the table", cause),
    }
}
