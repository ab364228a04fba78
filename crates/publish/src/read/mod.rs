//! Reading a publication. It takes no database.

mod archive;
mod differences;
mod file;
mod moments;
mod select;
mod sort;
mod states;

use geostrata_core::{Counts, Environment, System};
use geostrata_formats::reproject::ReprojectedRows;
use geostrata_formats::{Format, Loss, Output, Record};
use geostrata_load::{Destination, Metered, Progress, Silent};
use geostrata_model::rows::MemoryRows;
use geostrata_model::{Crs, Error, ErrorKind, Extent, Field, Result, Rows, Type, Value};
use jiff::Timestamp;

use self::archive::{Archive, Target};
pub(crate) use self::file::File;
pub use self::moments::EditMoment;
use self::select::{Selection, Wanted};
use self::sort::Picked;

/// Up to this many rows go into GeoParquet in key order, since grouping them by place gains little.
const FEW_ROWS: u64 = 16 << 10;

/// How often a reader starts again because files have been replaced under it.
const ATTEMPTS: usize = 3;

/// What to read.
#[derive(Clone, Debug)]
pub struct ExtractOptions {
    /// The moment, if not the newest.
    pub at: Option<Timestamp>,
    /// Only what has changed since this moment.
    pub from: Option<Timestamp>,
    /// Only rows that touch this extent, in the table's CRS.
    pub extent: Option<Extent>,
    /// The only columns to write, in this order.
    pub columns: Option<Vec<String>>,
    /// The coordinate system to reproject into.
    pub crs: Option<Crs>,
    /// For archive files without a manifest: what identifies a feature, if not `OBJECTID`.
    pub key: Option<Vec<String>>,
    /// For such files: whether values that Geostrata cannot hold may be changed to fit.
    pub loss: Loss,
    /// Send a bucket no credentials, even if the environment has some.
    pub anonymous: bool,
    /// Rows of more bytes than this are sorted on disk.
    pub memory: usize,
}

impl Default for ExtractOptions {
    fn default() -> Self {
        Self {
            at: None,
            from: None,
            extent: None,
            columns: None,
            crs: None,
            key: None,
            loss: Loss::Refuse,
            anonymous: false,
            memory: 1 << 30,
        }
    }
}

/// What an extract wrote.
#[derive(Clone, Debug, PartialEq)]
pub struct Extracted {
    /// The table's name.
    pub table: String,
    /// How many rows.
    pub rows: u64,
    /// What happened to them, when they are differences.
    pub counts: Option<Counts>,
    /// How many bytes of the data files were read.
    pub bytes_read: u64,
    /// How many bytes those files have.
    pub bytes_published: u64,
    /// What the user should know.
    pub notices: Vec<String>,
}

/// Writes the rows of a publication at a moment, or their differences since another.
///
/// `url` is a folder, `s3://BUCKET/PATH` or a web address. It may end in a file's name or in a
/// pattern with `*`. The call blocks, so an asynchronous caller needs a thread that may.
pub fn extract(url: &str, to: &Destination, options: &ExtractOptions) -> Result<Extracted> {
    extract_with_progress(url, to, options, &Silent)
}

/// Like [`extract`], and reports the rows as they are written.
pub fn extract_with_progress(
    url: &str,
    to: &Destination,
    options: &ExtractOptions,
    progress: &dyn Progress,
) -> Result<Extracted> {
    let format = Format::of(&to.path)?;
    with_archive(url, options, |archive| {
        let at = options.at.unwrap_or(Timestamp::MAX);
        let (table, layout) = (&archive.columns.at(at).table, Layout::new(archive, at, options)?);
        let (mut counts, mut _scratch) = (None, None);
        let rows: Box<dyn Rows + '_> = if let Some(from) = options.from {
            let (rows, found) = differences::between(archive, (from, at), options.extent, &layout)?;
            counts = Some(found);
            Box::new(rows)
        } else {
            let window = archive.window(options.extent, at)?;
            let fields: Vec<Field> =
                layout.columns[..layout.shown].iter().map(|it| it.1.clone()).collect();
            let groups =
                archive.groups.iter().filter(|group| archive.touches(group, window.as_ref()));
            let by_place = format == Format::Parquet
                && fields.iter().any(|field| field.ty == Type::Geometry)
                && groups.map(|group| group.rows as u64).sum::<u64>() > FEW_ROWS;
            let columns = if by_place { &layout.columns[..layout.shown] } else { &layout.columns };
            let selection = Selection::new(archive, at, window, None, columns)?;
            if by_place {
                Box::new(selection)
            } else if selection.bytes() <= options.memory {
                let batches = selection.batches()?;
                let picks = sort::order(&batches, &layout.key)?;
                Box::new(Picked::new(fields, batches, picks))
            } else {
                let (scan, folder) =
                    sort::on_disk(&selection, &layout.key, layout.shown, &to.path)?;
                _scratch = Some(folder);
                Box::new(scan)
            }
        };
        let key = layout.key_names();
        let mut operations = Default::default();
        let rows: Box<dyn Rows + '_> = match &options.crs {
            Some(crs) => {
                let rows = ReprojectedRows::new(rows, &key, crs, to.loss);
                let rows = rows.map_err(|error| error.in_table(table))?;
                operations = rows.operations()?;
                Box::new(rows)
            }
            None => rows,
        };
        let record = Record::new(table, rows.fields().to_vec(), key, archive.key_kind);
        let record = Record { operations, ..record };
        let output = Output { record, rows: &Metered::start(table, &*rows, progress) };
        let rows = to.write_at(System::default().now(), &[output])?;
        Ok(Extracted {
            table: table.clone(),
            rows,
            counts,
            bytes_read: archive.location.fetched(),
            bytes_published: archive.bytes,
            notices: archive.notices.clone(),
        })
    })
}

/// The moments at which rows of a publication changed, oldest first: after `from`, up to `at`, and
/// within `extent`.
pub fn moments(url: &str, options: &ExtractOptions) -> Result<Vec<EditMoment>> {
    // Nothing is wrong with a list that starts before the history does.
    let opening = ExtractOptions { from: None, ..options.clone() };
    with_archive(url, &opening, |archive| moments::list(archive, options))
}

/// Writes edit moments as a table.
pub fn write_moments(moments: &[EditMoment], to: &Destination) -> Result<u64> {
    let row = |EditMoment { moment, counts }: &EditMoment| {
        let counts = [counts.inserted, counts.updated, counts.deleted]
            .map(|rows| Value::Integer(rows as i64));
        [format!("{moment:.6}").into()].into_iter().chain(counts).collect()
    };
    let counts = ["inserted", "updated", "deleted"].map(|name| Field::new(name, Type::Int64));
    let fields: Vec<Field> =
        [Field::new("moment", Type::Instant)].into_iter().chain(counts).collect();
    let rows = MemoryRows::of(fields, &Vec::from_iter(moments.iter().map(row)))?;
    to.write_rows("moments", &rows, System::default().now())
}

/// Runs `work`, and again if a file has gone because a roll-up replaced it.
fn with_archive<T>(
    url: &str,
    options: &ExtractOptions,
    work: impl Fn(&Archive) -> Result<T>,
) -> Result<T> {
    let target = Target::new(url, options)?;
    let upto = options.at.map_or(Timestamp::MAX, |at| options.from.map_or(at, |from| at.max(from)));
    let (mut manifest, mut attempts) = (target.manifest()?, 1..ATTEMPTS);
    loop {
        match Archive::open(&target, manifest.as_ref(), options, upto).and_then(|it| work(&it)) {
            Err(error) if error.kind() == ErrorKind::Damaged && attempts.next().is_some() => {
                match target.manifest() {
                    Ok(Some(newer)) if Some(&newer) != manifest.as_ref() => manifest = Some(newer),
                    _ => return Err(error),
                }
            }
            outcome => return outcome,
        }
    }
}

/// The columns to read.
struct Layout {
    columns: Vec<Wanted>,
    /// How many are written. Any after those are there to sort by.
    shown: usize,
    /// The places of the key's.
    key: Vec<usize>,
}

impl Layout {
    fn new(archive: &Archive, at: Timestamp, options: &ExtractOptions) -> Result<Self> {
        let definition = archive.columns.at(at);
        let all =
            || definition.columns.iter().map(|column| (Some(column.stored), column.field.clone()));
        let mut columns: Vec<Wanted> =
            if options.columns.is_some() { Vec::new() } else { all().collect() };
        for name in options.columns.iter().flatten() {
            let column = all().find(|(_, field)| field.is_named(name)).ok_or_else(|| {
                let names: Vec<String> = all().map(|(_, field)| field.name).collect();
                Error::not_found(format!("there is no column {name:?}"))
                    .in_table(&definition.table)
                    .with_hint(format!("its columns are {}", names.join(", ")))
            })?;
            if columns.contains(&column) {
                return Err(Error::invalid("it is named twice").in_column(name));
            }
            columns.push(column);
        }
        if columns.is_empty() {
            return Err(Error::invalid("name one or more columns"));
        }
        let (shown, mut key) = (columns.len(), Vec::new());
        for name in &archive.columns.key {
            let is_it = |(place, _): &Wanted| {
                place.is_some_and(|at| archive.columns.stored[at].field.name == *name)
            };
            key.push(columns.iter().position(is_it).unwrap_or(columns.len()));
            if !columns.iter().any(is_it) {
                columns.extend(all().find(is_it));
            }
        }
        Ok(Self { columns, shown, key })
    }

    /// The key, if it is written whole.
    fn key_names(&self) -> Vec<String> {
        let name = |&at: &usize| (at < self.shown).then(|| self.columns[at].1.name.clone());
        self.key.iter().map(name).collect::<Option<_>>().unwrap_or_default()
    }
}
