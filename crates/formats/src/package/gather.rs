//! Finding the files of a package in its folders and zips, and the parts in those files.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use geostrata_model::{Error, Result};
use tempfile::TempDir;

use super::part::{Holder, Part};
use crate::archive::{Archive, Budget, Limits};
use crate::format::has_extension;
use crate::shapefile::companion;
use crate::staging::names_in;
use crate::xlsx::Workbook;
use crate::{Format, ReadOptions, sidecar};

/// How deep zips may lie inside zips.
const MAX_NESTING: usize = 3;

/// A file or folder.
#[derive(Clone)]
pub(super) struct Found {
    /// Where it can be read.
    pub(super) path: PathBuf,
    /// Where the user would look for it, with a zip taken as a folder.
    pub(super) shown: PathBuf,
    /// Its path inside the package.
    pub(super) name: String,
}

pub(super) struct Gathered {
    pub(super) files: Vec<Found>,
    pub(super) parts: Vec<Part>,
    pub(super) hidden: Vec<Part>,
    pub(super) unread: Vec<PathBuf>,
    pub(super) unpacked: Option<TempDir>,
    /// How many entries have been unpacked. Each gets a folder with its number.
    copies: usize,
    budget: Budget,
    options: ReadOptions,
    /// The package's only path, if it has just one.
    sole: Option<PathBuf>,
}

pub(super) fn gather<'a>(
    paths: impl Iterator<Item = &'a Path> + Clone,
    limits: Limits,
    options: &ReadOptions,
) -> Result<Gathered> {
    let mut all = Gathered {
        files: Vec::new(),
        parts: Vec::new(),
        hidden: Vec::new(),
        unread: Vec::new(),
        unpacked: None,
        copies: 0,
        budget: Budget::new(limits),
        options: ReadOptions { layer: None, ..options.clone() },
        sole: paths.clone().next().filter(|_| paths.clone().count() == 1).map(Path::to_owned),
    };
    for path in paths.clone() {
        let kind = fs::metadata(path)
            .map_err(|cause| Error::io("open", path, cause).with_hint("check the file's name"))?;
        let mut found =
            Found { path: path.to_owned(), shown: path.to_owned(), name: String::new() };
        if kind.is_dir() {
            all.add_folder(&found, 0)?;
        } else if !kind.is_file() {
            return Err(not_a_file(path));
        } else if is_zip(path) {
            all.add_zip(&found, 1)?;
        } else if !is_passed_over(path) {
            found.name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            all.add_file(found, 0)?;
        }
    }
    let files = &all.files;
    all.unread.retain(|path| !files.iter().any(|file| file.shown == *path));
    if all.parts.is_empty() {
        let first = paths.take(1).collect::<PathBuf>();
        if all.unread.contains(&first) {
            Format::of(&first)?;
        }
        return Err(Error::invalid("the package holds no table")
            .in_file(&first)
            .with_hint("put its tables in .csv or .txt files, or in the sheets of an .xlsx"));
    }
    let mut seen = HashMap::new();
    for part in &all.parts {
        if let Some(first) = seen.insert(part.name().to_lowercase(), part) {
            return Err(Error::invalid(format!(
                "two parts are named {}: {first} and {part}",
                part.name()
            ))
            .with_hint("remove or rename one, or load them as separate packages"));
        }
    }
    Ok(all)
}

impl Found {
    /// The other files of a Shapefile or the like: those inside it, or those of its name beside it.
    fn companions(&self) -> std::io::Result<Vec<Self>> {
        if self.path.is_dir() {
            let inside = |name: OsString| self.child(name.as_ref(), self.path.join(&name));
            return Ok(names_in(&self.path)?
                .into_iter()
                .map(inside)
                .filter(|it| it.path.is_file())
                .collect());
        }
        let folder =
            self.path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        let beside = |name: OsString| {
            let name = Path::new(&name);
            let extension =
                name.extension().filter(|_| name.file_stem() == self.path.file_stem())?;
            let is_table = Format::of(name).is_ok() && !has_extension(name, &["dbf"]);
            let in_package = Path::new(&self.name).with_extension(extension);
            (!is_table && !is_passed_over(name) && Some(extension) != self.path.extension()).then(
                || Self {
                    path: self.path.with_extension(extension),
                    shown: self.shown.with_extension(extension),
                    name: in_package.to_string_lossy().into_owned(),
                },
            )
        };
        Ok(names_in(folder)?
            .into_iter()
            .filter_map(beside)
            .filter(|it| it.path.is_file())
            .collect())
    }

    fn child(&self, relative: &Path, path: PathBuf) -> Self {
        let own = Some(self.name.as_str().into()).filter(|_| !self.name.is_empty());
        let names = own.into_iter().chain(relative.iter().map(|name| name.to_string_lossy()));
        Self { path, shown: self.shown.join(relative), name: Vec::from_iter(names).join("/") }
    }
}

impl Gathered {
    fn add_folder(&mut self, folder: &Found, nesting: usize) -> Result<()> {
        if has_extension(&folder.path, &["gdb"]) {
            return self.add_file(folder.clone(), nesting);
        }
        let failed = |cause| Error::io("read", &folder.shown, cause);
        let mut entries = Vec::new();
        for entry in fs::read_dir(&folder.path).map_err(failed)? {
            self.budget.spend(1, 0).map_err(|error| error.in_file(&folder.shown))?;
            let entry = entry.map_err(failed)?;
            entries.push((PathBuf::from(entry.file_name()), entry.file_type().map_err(failed)?));
        }
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        for (name, kind) in entries.into_iter().filter(|(name, _)| !is_clutter(name)) {
            let found = folder.child(&name, folder.path.join(&name));
            if kind.is_dir() {
                self.add_folder(&found, nesting)?;
            } else if kind.is_file() {
                self.add_file(found, nesting)?;
            } else {
                return Err(not_a_file(&found.shown));
            }
        }
        Ok(())
    }

    fn add_zip(&mut self, zip: &Found, nesting: usize) -> Result<()> {
        let in_zip = |error: Error| error.in_file(&zip.shown);
        if nesting > MAX_NESTING {
            let error = Error::invalid(format!(
                "zips lie more than {MAX_NESTING} deep, which is the limit"
            ));
            return Err(in_zip(error.with_hint("put the files in one zip")));
        }
        let mut archive = Archive::open(&zip.path).map_err(in_zip)?;
        let mut entries =
            archive.entries(&mut self.budget, |path| !is_clutter(path)).map_err(in_zip)?;
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        // An export needs its sidecar beside it, and a Shapefile and the like are several files.
        let needs_others = |path: &Path| {
            sidecar::is_sidecar(path)
                || path.ancestors().any(|part| has_extension(part, &["gdb"]))
                || !has_extension(path, &["xml"])
                    && matches!(Format::of(path), Ok(Format::Shapefile | Format::Gdal))
        };
        if entries.iter().any(|entry| needs_others(&entry.path)) {
            let path = self.new_folder().map_err(|cause| Error::io("unpack", &zip.shown, cause))?;
            archive.unpack_all(&entries, &path, &zip.shown)?;
            return self.add_folder(&Found { path, ..zip.clone() }, nesting);
        }
        for entry in entries {
            let mut found = zip.child(&entry.path, PathBuf::new());
            if Format::of(&entry.path).is_ok_and(Format::is_one_file) || is_zip(&entry.path) {
                let failed = |cause| Error::io("unpack", &found.shown, cause);
                found.path = self.new_folder().map_err(failed)?;
                found.path.push(entry.path.file_name().unwrap_or_default());
                let mut copy = File::create_new(&found.path).map_err(failed)?;
                archive
                    .unpack(&entry, &mut copy, failed)
                    .map_err(|error| error.in_file(&found.shown))?;
            }
            self.add_file(found, nesting)?;
        }
        Ok(())
    }

    fn new_folder(&mut self) -> std::io::Result<PathBuf> {
        let root = match &mut self.unpacked {
            Some(root) => root,
            none => none.insert(TempDir::with_prefix("strata-package-")?),
        };
        self.copies += 1;
        let folder = root.path().join(self.copies.to_string());
        fs::create_dir(&folder).map(|()| folder)
    }

    fn add_file(&mut self, file: Found, nesting: usize) -> Result<()> {
        if is_zip(&file.shown) {
            return self.add_zip(&file, nesting + 1);
        }
        // Among other files, these belong to a Shapefile or describe the delivery.
        let is_accessory = self.sole.as_ref() != Some(&file.shown)
            && (has_extension(&file.shown, &["xml"])
                || has_extension(&file.shown, &["dbf"]) && companion(&file.path, "shp").is_some());
        let Some(format) = Format::of(&file.shown).ok().filter(|_| !is_accessory) else {
            self.unread.extend((!sidecar::is_sidecar(&file.shown)).then_some(file.shown));
            return Ok(());
        };
        self.add_parts(&file, format).map_err(|error| error.in_original(&file.shown))?;
        if !format.is_one_file() {
            self.files
                .extend(file.companions().map_err(|cause| Error::io("read", &file.shown, cause))?);
        }
        self.files.extend(file.path.is_file().then_some(file));
        Ok(())
    }

    fn add_parts(&mut self, file: &Found, format: Format) -> Result<()> {
        let is_gdal_export = format == Format::Gdal && sidecar::path_of(&file.path).is_file();
        let mut add = |name: &str, holder| self.parts.push(Part::new(name, file, holder));
        if format == Format::Xlsx {
            let workbook = Arc::new(Workbook::open(&file.path, &mut self.budget)?);
            for tab in &workbook.tabs {
                match tab.is_hidden {
                    true => {
                        let sheet = Holder::Sheet(Arc::clone(&workbook));
                        self.hidden.push(Part::new(&tab.name, file, sheet));
                        self.unread.push(file.shown.join(&tab.name));
                    }
                    false => add(&tab.name, Holder::Sheet(Arc::clone(&workbook))),
                }
            }
        } else if format.has_layers() && !is_gdal_export {
            let options = if format == Format::Gdal { &self.options } else { &Default::default() };
            for layer in crate::open(&file.path, options)? {
                let name = layer.info().name.clone();
                add(&name, Holder::Layer(format, layer.into(), Box::new(options.clone())));
            }
        } else {
            add(
                &file.shown.file_stem().unwrap_or_default().to_string_lossy(),
                Holder::File(format),
            );
        }
        Ok(())
    }
}

fn is_zip(path: &Path) -> bool {
    matches!(Format::of(path), Ok(Format::Zip))
}

fn not_a_file(path: &Path) -> Error {
    Error::invalid("it is a link, pipe or device, not a regular file")
        .in_file(path)
        .with_hint("put the file itself in the package")
}

/// Whether a file is a checker's summary, or holds a submitter's password.
pub fn is_passed_over(path: &Path) -> bool {
    has_extension(path, &["htm", "html", "usr"])
}

/// Whether a path inside a zip or folder is passed over, or was left by a system or an editor.
fn is_clutter(path: &Path) -> bool {
    let is_left = |name: &str| {
        name.starts_with("~$")
            || (name.starts_with('.') && name != ".")
            || ["__MACOSX", "Thumbs.db", "desktop.ini"]
                .iter()
                .any(|other| name.eq_ignore_ascii_case(other))
    };
    is_passed_over(path) || path.iter().any(|name| is_left(&name.to_string_lossy()))
}
