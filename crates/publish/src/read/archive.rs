//! Opening a publication, or a bare glob of archive files.

use std::path::Path;

use geostrata_load::archive_columns::BOOKKEEPING;
use geostrata_model::{Error, ErrorKind, Extent, Field, Hint, KeyKind, Result, hint};
use jiff::Timestamp;

use super::{ExtractOptions, File};
use crate::columns::{Columns, Definition, FROM_DATE, IS_DELETE, Shown, Stored, TO_DATE};
use crate::location::{Access, Location};
use crate::manifest::{MANIFEST, Manifest, sequence_of};

const EVERY_FILE: &str = "*.parquet";
const OBJECT_ID: &str = "OBJECTID";

/// Files of row states, of which only the footers have been read.
pub(super) struct Archive {
    pub location: Location,
    pub files: Vec<File>,
    pub groups: Vec<Group>,
    pub columns: Columns,
    pub key_kind: KeyKind,
    /// Whether a manifest vouches that no row state is there twice, or in another branch.
    pub is_listed: bool,
    /// The size of all the data files, opened or not.
    pub bytes: u64,
    pub notices: Vec<String>,
}

/// A row group.
#[derive(Clone, Copy)]
pub(super) struct Group {
    /// Its place among all of them.
    pub id: u32,
    pub file: usize,
    pub index: usize,
    pub rows: usize,
    pub bytes: usize,
    /// No row's moment lies outside these, in microseconds.
    pub first: i64,
    pub last: i64,
}

/// What a URL names.
pub(super) struct Target {
    pub location: Location,
    /// A file's name, in which `*` stands for anything.
    pattern: Option<String>,
}

impl Target {
    pub fn new(url: &str, options: &ExtractOptions) -> Result<Self> {
        let (folder, last) = url.rsplit_once(std::path::is_separator).unwrap_or((".", url));
        let is_file = last.contains('*') || last.ends_with(".parquet") || last == MANIFEST;
        let is_file = is_file && !folder.ends_with(":/") && !Path::new(url).is_dir();
        let folder = if is_file { &format!("{folder}/") } else { url };
        let access = if options.anonymous { Access::Anonymous } else { Access::Either };
        let pattern = (is_file && last != MANIFEST).then(|| last.to_owned());
        Ok(Self { location: Location::open(folder, access)?, pattern })
    }

    pub fn manifest(&self) -> Result<Option<Manifest>> {
        if self.pattern.as_ref().is_some_and(|pattern| pattern != EVERY_FILE) {
            return Ok(None);
        }
        Ok(Manifest::read(&self.location)?.map(|current| current.manifest))
    }

    /// The files that match, with their sizes, in order of name.
    fn matches(&self) -> Result<Vec<(String, u64)>> {
        let (location, pattern) = (&self.location, self.pattern.as_deref().unwrap_or(EVERY_FILE));
        let no_manifest =
            || Error::not_found("the file is missing").in_file(&location.path(MANIFEST));
        let mut files = match pattern.contains('*') {
            false => Vec::from_iter(location.size(pattern)?.map(|size| (pattern.to_owned(), size))),
            true => location.list()?.ok_or_else(|| {
                no_manifest()
                    .with_hint("a web server cannot be listed; name a publication, or one file")
            })?,
        };
        files.retain(|(name, _)| {
            name == pattern || !name.starts_with(['.', '_']) && fits(pattern, name)
        });
        files.sort();
        if self.pattern.is_none() && files.iter().any(|(name, _)| sequence_of(name).is_some()) {
            return Err(no_manifest()
                .with_hint(format!("to read the files unchecked, add /{EVERY_FILE} to the URL")));
        }
        if files.is_empty() {
            return Err(Error::not_found("there is no publication here, and no such file")
                .in_file(&location.path(pattern))
                .with_hint(hint!("give the folder or URL that " {strata publish} " was given")));
        }
        Ok(files)
    }
}

fn fits(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = name.strip_prefix(start).and_then(|name| name.strip_suffix(end));
    inner
        .and_then(|inner| {
            middle.split('*').try_fold(inner, |rest, word| Some(rest.split_once(word)?.1))
        })
        .is_some()
}

impl Manifest {
    /// Fails if the rows at a moment are not all here.
    fn require_moment(&self, moment: Timestamp) -> Result<()> {
        let pruned = |message: String, next: Timestamp| {
            Err(Error::new(ErrorKind::Pruned, message)
                .with_hint(format!("ask for {next:.6} or later")))
        };
        if let Some(since) = self.source.since.filter(|&since| moment < since) {
            return pruned(format!("history before {since:.6} is not published"), since);
        }
        match self.gaps.iter().find(|gap| gap.contains(&moment)) {
            Some(gap) => pruned(
                format!("the rows of {moment:.6} were pruned before they were published"),
                gap.end,
            ),
            None => Ok(()),
        }
    }
}

impl Archive {
    /// Opens the files that have rows up to `upto`.
    pub fn open(
        target: &Target,
        manifest: Option<&Manifest>,
        options: &ExtractOptions,
        upto: Timestamp,
    ) -> Result<Self> {
        let (location, mut notices) = (target.location.clone(), Vec::new());
        let (files, bytes, columns, key_kind) = match manifest {
            Some(manifest) => {
                let here = |error: Error| error.in_file(location.address().as_ref());
                if manifest.files.is_empty() {
                    let error = Error::not_found("its first file has not been published yet");
                    return Err(here(error.with_hint("try again later")));
                }
                if options.key.is_some() {
                    return Err(here(
                        Error::invalid("a publication names its own key")
                            .with_hint(hint!("leave " {key} " out")),
                    ));
                }
                options
                    .at
                    .iter()
                    .chain(&options.from)
                    .try_for_each(|&at| manifest.require_moment(at))
                    .map_err(here)?;
                let start = manifest.columns.at(Timestamp::MIN).from;
                if upto < start {
                    notices.push(format!("the table did not exist until {start:.6}"));
                }
                let mut files = manifest.files.clone();
                files.retain(|file| file.moments.is_some_and(|(first, _)| first <= upto));
                let files = location.map(&files, |file| File::listed(&location, file))?;
                let bytes = manifest.files.iter().map(|file| file.seal.bytes).sum();
                (files, bytes, manifest.columns.clone(), manifest.source.key_kind)
            }
            None => {
                let open = |(name, size): &(String, u64)| {
                    File::open(&location, name, *size, None, options.loss)
                };
                let names = target.matches()?;
                let files = location.map(&names, open)?;
                notices.push(
                    "without a manifest, a file that is missing cannot be noticed".to_owned(),
                );
                let (columns, key_kind) = survey(&files, &location, options)?;
                (files, names.iter().map(|(_, size)| size).sum(), columns, key_kind)
            }
        };
        let mut groups = Vec::new();
        for (at, file) in files.iter().enumerate() {
            let from = file.column(FROM_DATE).map(|(column, _)| column);
            for index in 0..file.groups() {
                let (rows, bytes) = file.parquet.size(index);
                let times = from.and_then(|column| file.parquet.times(index, column));
                let (first, last) = times.unwrap_or((i64::MIN, i64::MAX));
                groups.push(Group {
                    id: groups.len() as u32,
                    file: at,
                    index,
                    rows,
                    bytes,
                    first,
                    last,
                });
            }
        }
        Ok(Self {
            location,
            files,
            groups,
            columns,
            key_kind,
            is_listed: manifest.is_some(),
            bytes,
            notices,
        })
    }

    pub fn key_fields(&self) -> Vec<Field> {
        let stored =
            |name: &String| self.columns.stored.iter().find(|column| column.field.name == *name);
        self.columns.key.iter().filter_map(stored).map(|column| column.field.clone()).collect()
    }

    /// Whether rows end at a date of their own, as in a traditional archive.
    pub fn has_ends(&self) -> bool {
        self.files.iter().any(|file| file.column(TO_DATE).is_some())
    }

    /// The window of an extent at a moment.
    pub fn window(&self, extent: Option<Extent>, at: Timestamp) -> Result<Option<Window>> {
        let definition = self.columns.at(at);
        let window = |extent: Extent| {
            let missing = || {
                Error::invalid("an extent needs geometry, and there is none")
                    .in_table(&definition.table)
            };
            let stored = definition.geometry().ok_or_else(missing)?.stored;
            let geometry = self.columns.stored[stored].field.clone();
            extent.require_fits(geometry.crs())?;
            Ok(Window { extent, geometry })
        };
        extent.map(window).transpose()
    }

    /// Whether a group may have a row in the window.
    pub fn touches(&self, group: &Group, window: Option<&Window>) -> bool {
        self.is_within(group, window, 0.0)
    }

    /// Whether a group may have a row in the window, or the next state of such a row.
    pub fn is_near(&self, group: &Group, window: Option<&Window>) -> bool {
        // Drift is measured on whichever geometry column came first at the time.
        self.columns.geometries().count() > 1
            || self.is_within(group, window, self.files[group.file].drift(group.index))
    }

    fn is_within(&self, group: &Group, window: Option<&Window>, margin: f64) -> bool {
        let Some(Window { extent, geometry }) = window.filter(|_| margin.is_finite()) else {
            return true;
        };
        self.files[group.file]
            .parquet
            .extent(group.index, &geometry.name)
            .is_none_or(|it| extent.sides().any(|side| side.intersects(&it.widened(margin))))
    }
}

/// An extent, and the stored column that it applies to.
pub(super) struct Window {
    pub extent: Extent,
    pub geometry: Field,
}

/// The columns of files that have no manifest.
fn survey(
    files: &[File],
    location: &Location,
    options: &ExtractOptions,
) -> Result<(Columns, KeyKind)> {
    let record = files.last().and_then(|file| file.parquet.info().record.as_ref());
    let (key, key_kind) = match (&options.key, record.filter(|record| !record.key.is_empty())) {
        (Some(key), _) if key.is_empty() => return Err(Error::invalid("the key names no column")),
        (Some(key), _) => (key.clone(), KeyKind::Natural),
        (None, Some(record)) => (record.key.clone(), record.key_kind),
        (None, None) => (vec![OBJECT_ID.to_owned()], KeyKind::Surrogate),
    };
    let mut fields: Vec<Field> = Vec::new();
    for file in files {
        let fault = |message: String, hint: Hint| {
            Error::invalid(message).in_file(&file.path).with_hint(hint)
        };
        let has = |name: &str| file.column(name).is_some();
        if !has(FROM_DATE) || !(has(IS_DELETE) || has(TO_DATE)) {
            let message =
                format!("an archive file needs {FROM_DATE}, and {IS_DELETE} or {TO_DATE}");
            return Err(fault(message, "name only the archive's files".into()));
        }
        if let Some(name) = key.iter().find(|name| !has(name)) {
            let hint = hint!(
                "name the column that identifies a feature, such as GlobalID, with " {key}
            );
            return Err(fault(format!("it has no column {name}"), hint));
        }
        for field in &file.parquet.info().fields {
            if BOOKKEEPING.iter().any(|name| field.is_named(name)) {
                continue;
            }
            let Some(known) = fields.iter_mut().find(|known| known.is_named(&field.name)) else {
                fields.push(field.clone());
                continue;
            };
            let same_crs = known.crs().zip(field.crs()).is_none_or(|(a, b)| a.is_equivalent(b));
            known.ty = known.ty.common(field.ty).filter(|_| same_crs).ok_or_else(|| {
                let message =
                    "its type or coordinate system differs from an earlier file's".to_owned();
                fault(message, "extract from those files separately".into()).in_column(&field.name)
            })?;
            if known.crs().is_none() {
                known.geometry = field.geometry.clone().or(known.geometry.take());
            }
        }
    }
    let own_name = |name: &String| {
        let found =
            fields.iter().find(|field| field.is_named(name)).map(|field| field.name.clone());
        found.ok_or_else(|| Error::invalid("it cannot be the key").in_column(name))
    };
    let key = key.iter().map(own_name).collect::<Result<_>>()?;
    let folder = location.address().rsplit(std::path::is_separator).next().unwrap_or_default();
    let table = record.map_or(folder, |record| &record.table).to_owned();
    let shown = fields.iter().cloned().enumerate().map(|(stored, field)| Shown { field, stored });
    let definitions = vec![Definition { from: Timestamp::MIN, table, columns: shown.collect() }];
    let stored = fields.into_iter().map(|field| Stored { field, ids: Vec::new() }).collect();
    Ok((Columns { key, stored, definitions, retyped: 0 }, key_kind))
}
