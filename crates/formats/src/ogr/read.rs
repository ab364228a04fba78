//! Reading through `ogr2ogr`.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use geostrata_model::{Error, Result};
use tempfile::TempDir;

use super::run::Gdal;
use super::{NAMESPACE, driver_of};
use crate::copied::Copied;
use crate::staging::names_in;
use crate::{Layer, Loss, ReadOptions};

/// What GDAL knows the file as. Its own name could pass for an option, an address or a recipe.
const STEM: &str = "geostrata_input";
const ROW_NUMBER: &str = "geostrata_fid";

/// The extensions of what may belong to a file.
const COMPANIONS: &[&str] = &["xsd", "gfs", "mid", "prj", "rsc"];

/// Words in those warnings of GDAL's that say that a value did not arrive as it was.
const LOSSES: &[&str] = &[
    "truncat",
    "overflow",
    "incompletely",
    "lossy",
    "loss",
    "ignor",
    "skipped",
    "invalid",
    "discard",
    "cannot parse",
];

/// Makes a file or a flat folder appear at `to`, so that GDAL writes nothing beside the original.
fn link(from: &Path, to: &Path) -> io::Result<()> {
    if from.is_dir() {
        fs::create_dir(to)?;
        let mut files = names_in(from)?.into_iter().filter(|name| from.join(name).is_file());
        return files.try_for_each(|name| link(&from.join(&name), &to.join(&name)));
    }
    #[cfg(unix)]
    return std::os::unix::fs::symlink(from.canonicalize()?, to);
    #[cfg(not(unix))]
    copy(from, to)
}

/// Keeps the file's date, by which GDAL sees that a `.gfs` is out of date, and then rewrites it.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let (mut original, mut copy) = (File::open(from)?, File::create_new(to)?);
    io::copy(&mut original, &mut copy)?;
    copy.set_modified(original.metadata()?.modified()?)
}

fn has_made_up_ids(path: &Path) -> io::Result<bool> {
    let mut head = Vec::new();
    File::open(path)?.take(2048).read_to_end(&mut head)?;
    Ok(memchr::memmem::find(&head, NAMESPACE.as_bytes()).is_some())
}

pub(crate) fn open(path: &Path, options: &ReadOptions) -> Result<Vec<Box<dyn Layer>>> {
    let failed = |cause| Error::io("read", path, cause);
    let driver = driver_of(path).ok_or_else(|| Error::invalid("GDAL does not read it"))?;
    if !(path.is_file() || driver.is("gdb") && path.is_dir()) {
        return Err(Error::invalid("it is not a regular file").with_hint("name a file"));
    }
    let folder = Arc::new(TempDir::with_prefix("strata-gdal-").map_err(failed)?);
    let gdal = Gdal::new(folder.path(), driver)?;
    let input = format!("{STEM}.{}", path.extension().unwrap_or_default().display()).to_lowercase();
    link(path, &folder.path().join(&input)).map_err(failed)?;
    for extension in COMPANIONS {
        if let Some(companion) =
            crate::shapefile::companion(path, extension).filter(|it| it.is_file())
        {
            copy(&companion, &folder.path().join(format!("{STEM}.{extension}"))).map_err(failed)?;
        }
    }
    let mut opening = Vec::new();
    if driver.is("gml") && has_made_up_ids(path).map_err(failed)? {
        opening.extend(["-oo", "EXPOSE_GML_ID=NO"]);
    }
    let listing = gdal.run(
        "ogrinfo",
        &[&["-ro", "-so", "-al", "-nocount", "-noextent", &input], &opening[..]].concat(),
    )?;
    let names =
        Vec::from_iter(listing.output.lines().filter_map(|it| it.strip_prefix("Layer name: ")));
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let shown = |name: &str| if name == STEM { stem.to_string() } else { name.to_owned() };
    let chosen = options.layer.as_ref().map(|wanted| {
        names.iter().find(|name| shown(name).to_lowercase() == wanted.to_lowercase()).ok_or_else(
            || {
                let names = Vec::from_iter(names.iter().map(|name| shown(name)));
                Error::not_found(format!("there is no layer {wanted:?}"))
                    .with_hint(format!("the layers are {}", names.join(", ")))
            },
        )
    });
    let chosen = chosen.transpose()?.copied();

    // A GeoPackage would keep only the first of a layer's geometry columns, and older GDAL puts
    // lists in it as text that cannot be taken apart again.
    let is_rich = ["\nGeometry Column 2", "List ("].iter().any(|it| listing.output.contains(it));
    let (copy, mut arguments) = match is_rich {
        true => ("copy.sqlite", vec!["-f", "SQLite", "-lco", "LAUNDER=NO"]),
        false => ("copy.gpkg", vec!["-f", "GPKG", "-lco", "SPATIAL_INDEX=NO"]),
    };
    // Only a geodatabase's row numbers outlast a save.
    let number = format!("FID={ROW_NUMBER}");
    match driver.is("gdb") {
        true => arguments.push("-preserve_fid"),
        false => arguments.extend(["-unsetFid", "-lco", &number]),
    }
    arguments.extend(opening.into_iter().chain(["-forceNullable", copy, &input]));
    // A name that could pass for an option is chosen from the copy instead.
    arguments.extend(chosen.filter(|name| name.starts_with(char::is_alphanumeric)));
    let warnings = gdal.run("ogr2ogr", &arguments)?.warnings;
    let is_loss =
        |warning: &&String| LOSSES.iter().any(|word| warning.to_lowercase().contains(word));
    if let Some(warning) = warnings.iter().find(is_loss).filter(|_| options.loss == Loss::Refuse) {
        return Err(Error::refused(format!("GDAL does not read it whole: {warning}"))
            .with_hint("add --accept-loss to take what it reads"));
    }

    let options = ReadOptions { layer: chosen.map(str::to_owned), ..options.clone() };
    let layers = crate::gpkg::open(&folder.path().join(copy), &options);
    let mut notices = Vec::from_iter(warnings.iter().take(10).map(|it| format!("GDAL: {it}")));
    let adopt = |layer| {
        let mut layer = Copied::new(layer, path, &folder);
        layer.hide(ROW_NUMBER);
        layer.info.name = shown(&layer.info.name);
        layer.info.notices.append(&mut notices);
        Box::new(layer) as Box<dyn Layer>
    };
    Ok(layers.map_err(|error| error.in_original(path))?.into_iter().map(adopt).collect())
}
