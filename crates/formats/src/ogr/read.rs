//! Reading through `ogr2ogr`.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use geostrata_model::{Error, Result, Type, hint};
use tempfile::TempDir;

use super::listing::Listed;
use super::run::{Gdal, Said};
use super::survey::Survey;
use super::{Driver, driver_of, dxf, gdb, gml, gpx, kml};
use crate::copied::Copied;
use crate::shapefile::companion;
use crate::staging::names_in;
use crate::{Layer, LayerInfo, Loss, ReadOptions, TableModel};

/// What GDAL knows the file as. Its own name could pass for an option, an address or a recipe.
const STEM: &str = "geostrata_input";
const ROW_NUMBER: &str = "geostrata_fid";
const MOST_NOTICES: usize = 10;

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
    "maximum number of",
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

/// Makes the file and what belongs to it appear in the folder, and returns its path there.
fn stage(path: &Path, folder: &Path) -> io::Result<PathBuf> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let input = folder.join(STEM).with_extension(&extension);
    link(path, &input)?;
    // The updates of an S-57 chart are numbered from 001 on.
    let updates = (1..1000).map(|number| format!("{number:03}"));
    let updates = updates.take_while(|it| extension == "000" && companion(path, it).is_some());
    for extension in COMPANIONS.iter().map(|&it| it.to_owned()).chain(updates) {
        if let Some(companion) = companion(path, &extension).filter(|it| it.is_file()) {
            copy(&companion, &input.with_extension(extension))?;
        }
    }
    Ok(input)
}

/// One file on its way through GDAL.
struct Conversion<'a> {
    gdal: Gdal<'a>,
    driver: &'static Driver,
    input: PathBuf,
    survey: Survey,
}

impl Conversion<'_> {
    /// Surveys the source, and lists its layers as GDAL will read them.
    fn list(&mut self, options: &ReadOptions) -> Result<Vec<Listed>> {
        let Self { gdal, driver, input, survey } = self;
        match driver.extensions[0] {
            "gml" | "xml" => return gml::survey(gdal, input, survey),
            "kml" => kml::survey(input, survey)?,
            "gpx" => gpx::survey(input, survey)?,
            "dxf" => dxf::survey(input, options.framing.encoding, survey)?,
            _ => {}
        }
        let layers = gdal.list(input, survey)?;
        if driver.is("gdb") {
            gdb::survey(gdal, input, &layers, options.layer.is_none(), survey)?;
        }
        Ok(layers)
    }

    /// Has GDAL copy one of the layers, or all, to a file whose name has this number.
    fn convert(
        &self,
        layers: &[Listed],
        only: Option<&str>,
        number: usize,
    ) -> Result<(PathBuf, Said)> {
        let (copy, mut arguments) = match layers.iter().any(Listed::needs_sqlite) {
            true => (format!("copy_{number}.sqlite"), vec!["-f", "SQLite", "-lco", "LAUNDER=NO"]),
            false => {
                (format!("copy_{number}.gpkg"), vec!["-f", "GPKG", "-lco", "SPATIAL_INDEX=NO"])
            }
        };
        // Only a geodatabase's row numbers outlast a save.
        let row_number = format!("FID={ROW_NUMBER}");
        match self.driver.is("gdb") {
            true => arguments.push("-preserve_fid"),
            false => arguments.extend(["-unsetFid", "-lco", &row_number]),
        }
        let input = self.input.file_name().unwrap_or_default().to_string_lossy();
        arguments.extend(self.survey.arguments.iter().map(String::as_str));
        arguments.extend(["-forceNullable", &copy, &input]);
        // A name that could pass for an option is chosen from the copy instead.
        arguments.extend(only.filter(|name| name.starts_with(char::is_alphanumeric)));
        Ok((self.input.with_file_name(&copy), self.gdal.attempt("ogr2ogr", &arguments)?))
    }

    /// The copies of the chosen layer or of all. Where a geodatabase cannot be copied whole, its
    /// tables are copied one by one, and those that fail count as losses.
    fn copies(&mut self, layers: &[Listed], chosen: Option<&str>) -> Result<Vec<(PathBuf, Said)>> {
        let (copy, said) = self.convert(layers, chosen, 0)?;
        if said.error.is_none() || chosen.is_some() || !self.driver.is("gdb") {
            return Ok(vec![(copy, said.succeeded()?)]);
        }
        let mut copies = Vec::new();
        for (index, Listed { name, .. }) in layers.iter().enumerate() {
            let (copy, said) = self.convert(layers, Some(name), index + 1)?;
            match &said.error {
                Some(error) => {
                    self.survey.losses.push(format!("it cannot read the table {name} ({error})"))
                }
                None => copies.push((copy, said)),
            }
        }
        if copies.is_empty() {
            said.succeeded()?;
        }
        Ok(copies)
    }

    /// Opens a copy, and notes what GDAL has warned of and what the copy lacks.
    fn open_copy(
        &mut self,
        copy: &Path,
        said: &Said,
        options: &ReadOptions,
    ) -> Result<Vec<Box<dyn Layer>>> {
        gdb::restore_local_times(copy, &self.survey.local_times)?;
        gdb::early_times::correct(&self.gdal, copy, &self.survey.local_times)?;
        let Survey { tallies, losses, notices, .. } = &mut self.survey;
        for warning in &said.warnings {
            match LOSSES.iter().any(|word| warning.to_lowercase().contains(word)) {
                true => losses.push(warning.clone()),
                false => notices.push(format!("GDAL: {warning}")),
            }
        }
        let layers = crate::gpkg::open(copy, options)?;
        let infos = Vec::from_iter(layers.iter().map(|layer| layer.info()));
        for tally in
            tallies.iter().filter(|it| options.layer.is_none() || it.layer == options.layer)
        {
            losses.extend(tally.shortfall(copy, &infos)?);
        }
        Ok(layers)
    }

    /// Gives a layer of the copy what the source declares and the copy does not.
    fn restore(&self, info: &mut LayerInfo, listed: &Listed) {
        // The rest of the copy's model is GDAL's own, or is read more fully from the source.
        let copied = std::mem::take(&mut info.model).table;
        info.model.table.unique.clone_from(&copied.unique);
        for field in &mut info.fields {
            if let Some(geometry) = &mut field.geometry {
                let system = self.survey.systems.iter().find(|system| {
                    system.layer == listed.name
                        && system.column.as_ref().is_none_or(|name| *name == field.name)
                });
                if let Some(system) = system.filter(|it| it.overrules || geometry.crs.is_none()) {
                    geometry.crs.clone_from(&system.crs);
                }
            }
            let Some(source) = listed.fields.iter().find(|it| field.is_named(&it.name)) else {
                continue;
            };
            match (source.ty.as_str(), field.ty) {
                ("Real(Float32)", Type::Float64) => field.ty = Type::Float32,
                ("Integer(Boolean)", Type::Int64) => field.ty = Type::Boolean,
                _ => {}
            }
            field.provisional |= self.survey.are_types_inferred && source.is_number();
            // GDAL says so of every `gml:id`, which rows that are added later do not have.
            if source.is_not_null && !["gml_id", "fid"].contains(&source.name.as_str()) {
                info.model.column(field).not_null = true;
            }
            if self.driver.is("gdb") {
                let column = info.model.column(field);
                column.length = source.width.filter(|&most| most > 0 && field.ty == Type::Text);
                column.default = copied.column(&field.name).and_then(|it| it.default.clone());
            }
        }
    }
}

pub(crate) fn open(path: &Path, options: &ReadOptions) -> Result<Vec<Box<dyn Layer>>> {
    convert(path, options).map_err(|error| error.in_original(path))
}

fn convert(path: &Path, options: &ReadOptions) -> Result<Vec<Box<dyn Layer>>> {
    let failed = |cause| Error::io("read", path, cause);
    let driver = driver_of(path).ok_or_else(|| Error::invalid("GDAL does not read it"))?;
    if !(path.is_file() || driver.is("gdb") && path.is_dir()) {
        return Err(Error::invalid("it is not a regular file").with_hint("name a file"));
    }
    let folder = Arc::new(TempDir::with_prefix("strata-gdal-").map_err(failed)?);
    let gdal = Gdal::new(folder.path(), driver)?;
    let input = stage(path, folder.path()).map_err(failed)?;
    let mut conversion = Conversion { gdal, driver, input, survey: Survey::default() };
    let listed = conversion.list(options)?;
    kml::excuse_exported_dates(path, &mut conversion.survey)?;
    if listed.is_empty() {
        return Ok(Vec::new());
    }
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let shown = |name: &str| if name == STEM { stem.to_string() } else { name.to_owned() };
    let names = || listed.iter().map(|layer| layer.name.as_str());
    let chosen = options.layer.as_ref().map(|wanted| {
        names().find(|name| shown(name).to_lowercase() == wanted.to_lowercase()).ok_or_else(|| {
            let names = Vec::from_iter(names().map(shown));
            Error::not_found(format!("there is no layer {wanted:?}"))
                .with_hint(format!("the layers are {}", names.join(", ")))
        })
    });
    let chosen = chosen.transpose()?;

    let options = ReadOptions { layer: chosen.map(str::to_owned), ..options.clone() };
    let mut layers = Vec::new();
    for (copy, said) in conversion.copies(&listed, chosen)? {
        layers.extend(conversion.open_copy(&copy, &said, &options)?);
    }
    let Survey { losses, notices, .. } = &conversion.survey;
    if let Some(loss) = losses.first().filter(|_| options.loss == Loss::Refuse) {
        let mut hint = hint!("add " {accept_loss = true} " to take what it reads");
        if driver.is("gdb") {
            hint = hint.then(hint!(", or choose one table with " {layer}));
        }
        return Err(Error::refused(format!("GDAL does not read it whole: {loss}")).with_hint(hint));
    }
    let losses = losses.iter().take(MOST_NOTICES).map(|loss| format!("GDAL: {loss}"));
    let mut notices = Vec::from_iter(losses.chain(notices.iter().take(MOST_NOTICES).cloned()));
    let adopt = |layer| {
        let mut layer = Copied::new(layer, path, &folder);
        layer.hide(ROW_NUMBER);
        if let Some(listed) = listed.iter().find(|listed| listed.name == layer.info.name) {
            conversion.restore(&mut layer.info, listed);
        }
        layer.info.name = shown(&layer.info.name);
        layer.info.notices.append(&mut notices);
        layer
    };
    let mut layers = Vec::from_iter(layers.into_iter().map(adopt));
    let mut infos = Vec::from_iter(layers.iter_mut().map(|layer| &mut layer.info));
    gdb::read_model::read(&conversion.survey.items, &mut infos, chosen.is_none());
    TableModel::keep_only_chosen(infos.into_iter().map(|info| &mut info.model).collect());
    let boxed = |layer: Copied| -> Box<dyn Layer> {
        if driver.is("gdb") { Box::new(gdb::types::Table(layer)) } else { Box::new(layer) }
    };
    Ok(layers.into_iter().map(boxed).collect())
}
