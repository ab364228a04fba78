//! Writing a table to a file.

use std::path::PathBuf;

use geostrata_core::{Database, Filter, Snapshot, TableView};
use geostrata_formats::reproject::ReprojectedRows;
use geostrata_formats::{Fate, Format, Formulas, Loss, Output, Record, WriteOptions};
use geostrata_model::{
    Constraint, Crs, Error, Field, KeyKind, Origin, Result, Rows, StateId, Table, Type, hint,
    same_name,
};
use jiff::Timestamp;

use crate::Progress;
use crate::carried::model_of;
use crate::progress::Metered;

/// A file to write. Its extension gives the format.
#[derive(Clone, Debug, Default)]
pub struct Destination {
    /// Where it goes.
    pub path: PathBuf,
    /// Whether a file that exists is replaced, once the new one is complete.
    pub overwrite: bool,
    /// Whether values that the format cannot hold may be changed to fit.
    pub loss: Loss,
    /// Write points as these two columns of a text file, instead of WKT.
    pub xy: Option<(String, String)>,
    /// What becomes of text in a CSV file that a spreadsheet would run.
    pub formulas: Formulas,
    /// Whether the file has to reach the disk.
    pub fate: Fate,
}

impl Destination {
    /// Writes rows that are of no table, such as a query's, to a file dated `now`. Returns how
    /// many that was.
    pub fn write_rows(&self, name: &str, rows: &dyn Rows, now: Timestamp) -> Result<u64> {
        self.write_at(now, &[keyless_output(name, rows)])
    }

    /// Like [`write_rows`](Self::write_rows), for several sheets or layers, each under its name.
    pub fn write_sheets(&self, sheets: &[(&str, &dyn Rows)], now: Timestamp) -> Result<u64> {
        if sheets.len() > 1 && !Format::of(&self.path)?.has_layers() {
            let message = format!("this format holds the rows of one query, not {}", sheets.len());
            return Err(Error::invalid(message)
                .in_file(&self.path)
                .with_hint("write a .xlsx or a .gpkg"));
        }
        let outputs = sheets.iter().map(|(name, rows)| keyless_output(name, *rows));
        self.write_at(now, &Vec::from_iter(outputs))
    }

    /// Writes tables, and returns how many rows that was.
    pub(crate) fn write(&self, db: &Database, outputs: &[Output<'_>]) -> Result<u64> {
        self.write_at(db.now(), outputs)
    }

    /// Writes the outputs, stamping the file with `moment` where the format has room for one.
    pub fn write_at(&self, moment: Timestamp, outputs: &[Output<'_>]) -> Result<u64> {
        let options = WriteOptions {
            moment,
            overwrite: self.overwrite,
            loss: self.loss,
            xy: self.xy.clone(),
            formulas: self.formulas,
            fate: self.fate,
        };
        geostrata_formats::write(&self.path, outputs, &options)
    }
}

/// What a file notes about some columns of a table. It has the key only if they include it.
pub(crate) fn record(table: &Table, fields: &[Field], origin: Option<Origin>) -> Record {
    let mut key = table.key_names();
    if !key.iter().all(|name| fields.iter().any(|field| field.name == *name)) {
        key.clear();
    }
    Record { origin, ..Record::new(&table.name, fields.to_vec(), key, table.key_kind) }
}

/// What to export.
#[derive(Clone, Debug, Default)]
pub struct ExportOptions {
    /// The reference to read at, if not `default`.
    pub at: Option<String>,
    /// The only columns to write, in this order. The key's follow, if they are not among them.
    pub columns: Option<Vec<String>>,
    /// Write only rows that touch this extent, in the table's CRS.
    pub extent: Option<geostrata_model::Extent>,
    /// Whether to add a last column, `ebatch`, with the batch that each row came from.
    pub with_batch: bool,
    /// The coordinate system to reproject into.
    pub crs: Option<Crs>,
}

/// What an export wrote.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exported {
    /// How many rows.
    pub rows: u64,
    /// The state that they are from.
    pub at: StateId,
}

/// Some rows of a table.
pub struct Selection {
    /// The table, which may hide rows.
    pub view: TableView,
    /// What the rows must pass besides.
    pub filter: Filter,
    /// The condition that the two stand for, as the user typed it.
    pub condition: Option<String>,
}

/// Writes a table as of a reference, with its key and a record of what went out.
pub fn export(
    db: &Database,
    table: &str,
    to: &Destination,
    options: &ExportOptions,
    progress: &dyn Progress,
) -> Result<Exported> {
    let snapshot = db.snapshot(options.at.as_deref().unwrap_or("default"))?;
    let rows =
        Selection { view: snapshot.table(table)?, filter: Filter::default(), condition: None };
    export_view(&snapshot, rows, to, options, db.now(), progress)
}

/// Like [`export`], for some rows of a table of `snapshot`. The options'
/// reference is not looked at, and `now` dates the file.
pub fn export_view(
    snapshot: &Snapshot,
    rows: Selection,
    to: &Destination,
    options: &ExportOptions,
    now: Timestamp,
    progress: &dyn Progress,
) -> Result<Exported> {
    export_like(None, snapshot, rows, to, options, now, progress)
}

/// Like [`export_view`]. If there is an `earlier` export, coordinates move just as they did in it.
pub(crate) fn export_like(
    earlier: Option<&Record>,
    snapshot: &Snapshot,
    Selection { mut view, filter, condition }: Selection,
    to: &Destination,
    options: &ExportOptions,
    now: Timestamp,
    progress: &dyn Progress,
) -> Result<Exported> {
    let mut columns = options.columns.clone();
    // Without its key, a row that comes back could not be told from the others.
    if let Some(names) = &mut columns {
        let is_named = |key: &String| names.iter().any(|name| same_name(name, key));
        names.extend(Vec::from_iter(
            view.table().key_names().into_iter().filter(|key| !is_named(key)),
        ));
    }
    if options.with_batch {
        view = view.with_batch();
        if let Some((names, batch)) = columns.as_mut().zip(view.table().columns.last()) {
            names.retain(|name| !batch.is_named(name));
            names.push(batch.name.clone());
        }
    }
    let Filter { keys, equal, key_from, key_upto, extent, .. } = &filter;
    let partial = view.is_limited()
        || keys.is_some()
        || !equal.is_empty()
        || key_from.as_ref().or(key_upto.as_ref()).is_some();
    let extent = options.extent.or(*extent);
    let mut scan = view.scan(&Filter { columns, extent, ..filter })?;
    let keys = if partial { scan.key_list()? } else { None };
    if Format::of(&to.path)? == Format::Parquet {
        scan = scan.by_place()?;
    }
    let columns = options
        .columns
        .as_ref()
        .map(|_| scan.fields().iter().map(|field| field.name.clone()).collect());
    let mut systems = scan.fields().iter().filter_map(Field::crs);
    let reprojected =
        options.crs.as_ref().is_some_and(|to| systems.any(|crs| !crs.is_equivalent(to)));
    let whole = snapshot.origin(view.table())?;
    let origin = Origin { extent, columns, partial, condition, keys, reprojected, ..whole };
    let mut operations = Default::default();
    let scan: Box<dyn Rows> = match &options.crs {
        Some(crs) => {
            let key = record(view.table(), scan.fields(), None).key;
            let rows = match earlier {
                Some(earlier) => ReprojectedRows::as_exported(Box::new(scan), crs, earlier),
                None => ReprojectedRows::new(Box::new(scan), &key, crs, to.loss),
            };
            let rows = rows.map_err(|error| error.in_table(&view.table().name))?;
            if earlier.is_none() {
                operations = rows.operations()?;
            }
            Box::new(rows)
        }
        None => Box::new(scan),
    };
    let rows = Metered::start(&view.table().name, scan.as_ref(), progress);
    let model = carries_model(&to.path).then(|| {
        let table = as_exported(view.table(), scan.fields(), reprojected);
        let is_whole = origin.is_whole();
        Box::new(model_of(snapshot.schema(), &table, |child, _, parent| {
            is_whole && child.is(&table) && parent.is(&table)
        }))
    });
    let mut record =
        Record { operations, model, ..record(view.table(), scan.fields(), Some(origin)) };
    allow_lost_values(&mut record, to.loss);
    index_unique_columns(&mut record);
    let output = Output { record, rows: &rows };
    Ok(Exported { rows: to.write_at(now, &[output])?, at: snapshot.id() })
}

/// Whether a file is a GeoPackage or a File Geodatabase.
fn carries_model(path: &std::path::Path) -> bool {
    path.extension()
        .is_some_and(|it| it.eq_ignore_ascii_case("gpkg") || it.eq_ignore_ascii_case("gdb"))
}

/// A table with only the columns that go out, and the constraints that still hold for those.
fn as_exported(table: &Table, fields: &[Field], is_reprojected: bool) -> Table {
    let mut exported = table.clone();
    exported.columns.retain(|column| fields.iter().any(|field| field.name == column.name));
    let holds = |rule: &&Constraint| {
        let columns = exported.columns_by_id(rule.columns());
        let measures = matches!(rule, Constraint::Check { .. } | Constraint::Filled { .. })
            && columns.iter().any(|column| column.ty == Type::Geometry);
        columns.len() == rule.columns().len() && !(measures && is_reprojected)
    };
    let (mut kept, gone): (Vec<&Constraint>, Vec<_>) = table.constraints.iter().partition(holds);
    // A column's own domain holds only for the rows that its cases leave.
    let has_lost_cases = |id| {
        gone.iter().any(|it| matches!(it, Constraint::Depends { columns, .. } if columns[0] == id))
    };
    kept.retain(
        |rule| !matches!(rule, Constraint::Domain { column, .. } if has_lost_cases(*column)),
    );
    exported.constraints = kept.into_iter().cloned().collect();
    exported
}

/// A NaN is written as null where loss is accepted, so the file cannot require a number.
fn allow_lost_values(record: &mut Record, loss: Loss) {
    for column in record.model.iter_mut().flat_map(|model| &mut model.table.columns) {
        column.not_null &=
            loss == Loss::Refuse || !matches!(column.ty, Type::Float32 | Type::Float64);
    }
}

/// Has the file keep unique columns unique. Floats and shapes are left out, since two that differ
/// here may be equal there, as 0 and -0 are in SQLite.
fn index_unique_columns(record: &mut Record) {
    let Some(model) = &mut record.model else { return };
    let is_exact = |name: &String| {
        let column = model.table.column(name);
        column.is_some_and(|it| !matches!(it.ty, Type::Float32 | Type::Float64 | Type::Geometry))
    };
    let sets = model.table.unique.iter().filter(|names| names.iter().all(is_exact));
    model.indexed = sets.cloned().collect();
}

/// Writes every table of a state to one GeoPackage or File Geodatabase, with the model.
pub fn export_all(
    snapshot: &Snapshot,
    to: &Destination,
    now: Timestamp,
    progress: &dyn Progress,
) -> Result<Exported> {
    if !carries_model(&to.path) {
        return Err(Error::invalid(
            "only a GeoPackage or a File Geodatabase holds all tables with their model",
        )
        .in_file(&to.path)
        .with_hint("end its name in .gpkg or .gdb"));
    }
    let schema = snapshot.schema();
    if schema.tables.is_empty() {
        return Err(Error::not_found("there are no tables")
            .with_hint(hint!({strata import("FILE")} " creates one")));
    }
    // The layers are one export, so that new rows of one can refer to new rows of another.
    let export = Some(snapshot.export_token());
    let mut records = Vec::new();
    let mut scans = Vec::new();
    for table in &schema.tables {
        let view = snapshot.table(&table.name)?;
        let scan = view.scan(&Filter::default())?;
        let partial = view.is_limited();
        let keys = if partial { scan.key_list()? } else { None };
        let origin = Origin { partial, keys, export, ..snapshot.origin(table)? };
        let is_whole =
            |parent: &Table| snapshot.table(&parent.name).is_ok_and(|it| !it.is_limited());
        let mut model = model_of(schema, table, |_, _, parent| is_whole(parent));
        if records.is_empty() {
            let unused =
                schema.domains.iter().filter(|it| schema.domain_users(&it.name).is_empty());
            model.domains.extend(unused.cloned());
            model.views.clone_from(&schema.views);
            model.rules.clone_from(&schema.rules);
        }
        let mut record =
            Record { model: Some(Box::new(model)), ..record(table, scan.fields(), Some(origin)) };
        allow_lost_values(&mut record, to.loss);
        index_unique_columns(&mut record);
        records.push(record);
        scans.push(scan);
    }
    let rows = records
        .iter()
        .zip(&scans)
        .map(|(record, scan)| Metered::start(&record.table, scan, progress));
    let rows = Vec::from_iter(rows);
    let outputs =
        records.iter().zip(&rows).map(|(record, rows)| Output { record: record.clone(), rows });
    Ok(Exported { rows: to.write_at(now, &Vec::from_iter(outputs))?, at: snapshot.id() })
}

/// Writes the rows of a saved view, reprojected into `crs` if there is one. The file has no key
/// and no record of an export, since a view's rows cannot come back.
pub fn export_saved_view(
    name: &str,
    rows: impl Rows,
    to: &Destination,
    crs: Option<&Crs>,
    now: Timestamp,
    progress: &dyn Progress,
) -> Result<u64> {
    let rows: Box<dyn Rows + '_> = match crs {
        Some(crs) => Box::new(ReprojectedRows::new(Box::new(rows), &[], crs, to.loss)?),
        None => Box::new(rows),
    };
    to.write_rows(name, &Metered::start(name, rows.as_ref(), progress), now)
}

/// Rows that have no key, as a table of a file.
pub(crate) fn keyless_output<'a>(name: &str, rows: &'a dyn Rows) -> Output<'a> {
    let record = Record::new(name, rows.fields().to_vec(), Vec::new(), KeyKind::Natural);
    Output { record, rows }
}
