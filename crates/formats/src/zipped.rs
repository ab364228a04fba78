//! Shapefiles and other map files in a zip.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use geostrata_model::convert::quote;
use geostrata_model::{Error, Result, hint};
use tempfile::TempDir;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::archive::{Archive, Budget, Limits};
use crate::copied::Copied;
use crate::format::has_extension;
use crate::staging::names_in;
use crate::{Format, Layer, Output, ReadOptions, WriteOptions};

/// The extensions of the files that are read from a zip.
const READ: [&str; 5] = ["shp", "gpkg", "fgb", "gml", "dbf"];

/// Unpacks a zip, and returns the path of each file inside it.
fn unpack(path: &Path, folder: &Path) -> Result<Vec<PathBuf>> {
    let is_wanted = |path: &Path| {
        !path.iter().any(|name| name == "__MACOSX" || name.as_encoded_bytes().starts_with(b"._"))
    };
    let mut archive = Archive::open(path)?;
    let entries = archive.entries(&mut Budget::new(Limits::default()), is_wanted)?;
    archive.unpack_all(&entries, folder, path)?;
    Ok(entries.into_iter().map(|entry| entry.path).collect())
}

/// The file or folder to open for an entry, if any.
fn source_of(entry: &Path, folder: &Path) -> Option<PathBuf> {
    if let Some(geodatabase) = entry.ancestors().skip(1).find(|path| has_extension(path, &["gdb"]))
    {
        return Some(geodatabase.to_owned());
    }
    let is_companion = has_extension(entry, &["dbf"])
        && crate::shapefile::companion(&folder.join(entry), "shp").is_some();
    let is_export = crate::sidecar::path_of(&folder.join(entry)).is_file();
    (is_export || has_extension(entry, &READ) && !is_companion).then(|| entry.to_owned())
}

pub(crate) fn open(path: &Path, options: &ReadOptions) -> Result<Vec<Box<dyn Layer>>> {
    let folder = TempDir::with_prefix("strata-zip-").map_err(|e| Error::io("unpack", path, e))?;
    let folder = Arc::new(folder);
    let entries = unpack(path, folder.path())?;
    let sources: BTreeSet<_> =
        entries.iter().filter_map(|entry| source_of(entry, folder.path())).collect();
    if sources.is_empty() {
        return Err(Error::invalid(format!("it holds no .gdb, .{}", READ.join(", ."))).with_hint(
            hint!(
                "unzip it, or use " {strata load} " for a package of text files or sheets"
            ),
        ));
    }
    let (mut layers, every) =
        (Vec::<Copied>::new(), ReadOptions { layer: None, ..options.clone() });
    let (mut names, wanted) = (Vec::new(), options.layer.as_ref().map(|name| name.to_lowercase()));
    let is_wanted =
        |name: &str| wanted.as_ref().is_none_or(|wanted| *wanted == name.to_lowercase());
    for source in &sources {
        let (shown, stem) = (path.join(source), source.file_stem().unwrap_or_default());
        if has_extension(source, &["shp"]) && !is_wanted(&stem.to_string_lossy()) {
            names.push(stem.to_string_lossy().into_owned());
            continue;
        }
        let opened = crate::open(&folder.path().join(source), &every);
        for layer in opened.map_err(|error| error.in_original(&shown))? {
            let name = layer.info().name.clone();
            if layers.iter().any(|other| other.info.name.to_lowercase() == name.to_lowercase()) {
                return Err(Error::invalid(format!("two of its layers are named {name}"))
                    .with_hint(hint!("unzip it, and import them one by one with " {table})));
            }
            layers.extend(is_wanted(&name).then(|| Copied::new(layer, &shown, &folder)));
            names.push(name);
        }
    }
    let is_unread = |entry: &&PathBuf| {
        !has_extension(entry, &["dbf", "txt", "xml"])
            && source_of(entry, folder.path()).is_none()
            && Format::of(entry).is_ok()
    };
    let unread = entries.iter().filter(is_unread);
    // A `.json` file beside a map file is more often its metadata than a table.
    let table = unread.clone().find(|entry| !has_extension(entry, &["json"]));
    if let Some(entry) = table.filter(|_| options.layer.is_none()) {
        let problem = format!("it also holds {}, which is not read from a zip", entry.display());
        return Err(Error::refused(problem).with_hint(hint!(
            "unzip it and import each file; or to leave that one out, name what to take with " {layer}
        )));
    }
    let notice =
        |entry| format!("{} was not read; unzip it to import it", path.join(entry).display());
    match (layers.first_mut(), &options.layer) {
        (Some(first), None) => first.info.notices.extend(unread.map(notice)),
        (None, Some(name)) => {
            return Err(Error::not_found(format!("there is no layer {name:?}"))
                .with_hint(format!("the layers are {}", names.join(", "))));
        }
        _ => {}
    }
    Ok(layers.into_iter().map(|layer| Box::new(layer) as _).collect())
}

/// Writes the zip `partial`, which will be called `name`: the file that `roads.gpkg.zip` names,
/// or else a Shapefile for each table.
pub(crate) fn write(
    partial: &Path,
    name: &Path,
    outputs: &[Output<'_>],
    options: &WriteOptions,
) -> Result<u64> {
    let failed = |cause| Error::io("write", name, cause);
    let folder = TempDir::with_prefix_in(".strata-", partial.parent().unwrap_or(Path::new(".")));
    let folder = folder.map_err(failed)?;
    let inner = Path::new(name.file_stem().unwrap_or_default());
    let write = |file: &Path, outputs| {
        crate::write(&folder.path().join(file), outputs, options)
            .map_err(|error| error.in_original(&name.join(file)))
    };
    let mut rows = 0;
    if Format::of(inner).is_ok_and(|format| !matches!(format, Format::Shapefile | Format::Zip)) {
        rows = write(inner, outputs)?;
    } else {
        for output in outputs {
            let table = &output.record.table;
            if table.contains(|c: char| c.is_control() || "/\\:*?\"<>|".contains(c)) {
                return Err(Error::refused(format!("a file cannot be named {}", quote(table)))
                    .with_hint("rename the table, or write a .shp"));
            }
            rows += write(Path::new(&format!("{table}.shp")), std::slice::from_ref(output))?;
        }
    }
    let pack = || {
        let mut zip = ZipWriter::new(BufWriter::new(File::options().write(true).open(partial)?));
        add(&mut zip, folder.path(), "")?;
        zip.finish()?.flush()
    };
    pack().map_err(failed).map(|()| rows)
}

fn add(zip: &mut ZipWriter<BufWriter<File>>, folder: &Path, prefix: &str) -> io::Result<()> {
    for name in names_in(folder)? {
        let (path, name) = (folder.join(&name), format!("{prefix}{}", name.display()));
        if path.is_dir() {
            add(zip, &path, &format!("{name}/"))?;
        } else {
            let is_large = path.metadata()?.len() >= 1 << 31;
            zip.start_file(name, SimpleFileOptions::default().large_file(is_large))?;
            io::copy(&mut File::open(path)?, zip)?;
        }
    }
    Ok(())
}
