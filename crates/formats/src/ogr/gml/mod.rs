//! Making GDAL read all of a GML file.
//!
//! GDAL reads what a schema lists, and silently passes over the rest. Without a schema it guesses
//! one, which takes codes for numbers and has room for one geometry a feature. So the file is
//! surveyed first. A schema that falls short of the survey is set aside, and a guess is corrected.

mod coordinates;
mod features;
mod gfs;

use std::fs;
use std::path::Path;

use geostrata_model::{Crs, Error, Result};

use self::features::{Class, Classes};
use super::NAMESPACE;
use super::listing::Listed;
use super::run::Gdal;
use super::survey::{Counted, Survey, System, Tally};
use super::xml::Document;

const EMPTY_REGISTRY: &str = "registry.txt";

pub(super) fn survey(gdal: &Gdal<'_>, input: &Path, survey: &mut Survey) -> Result<Vec<Listed>> {
    let document = Document::open(input)?;
    let text = document.text()?;
    if text[..text.floor_char_boundary(2048)].contains(NAMESPACE) {
        survey.open_with("EXPOSE_GML_ID=NO");
    }
    survey.open_with("GML_ATTRIBUTES_TO_OGR_FIELDS=YES");
    let (classes, edits) = features::survey(&document)?;
    document.replace(edits)?;

    let (gfs, xsd) = (input.with_extension("gfs"), input.with_extension("xsd"));
    let given = fs::read(&gfs).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let mut layers = gdal.list(input, survey)?;
    // GDAL notes the number of features in its own guesses. Any other `.gfs` is somebody's choice.
    if given.as_ref().is_some_and(|gfs| !gfs.contains("<FeatureCount>")) {
        return Ok(layers);
    }
    let mut is_guessed = given.is_none() && gfs.exists();
    if !is_guessed && let Some(gap) = gap(&classes, &layers, given.as_deref()) {
        survey.notices.push(format!("the columns were inferred, since the schema {gap}"));
        let set_aside = || {
            [&gfs, &xsd].into_iter().filter(|it| it.exists()).try_for_each(fs::remove_file)?;
            // GDAL has schemas of its own for some national formats.
            fs::write(input.with_file_name(EMPTY_REGISTRY), "<gml_registry/>")
        };
        set_aside().map_err(|cause| Error::io("write", &gfs, cause))?;
        survey.open_with(&format!("REGISTRY={EMPTY_REGISTRY}"));
        layers = gdal.list(input, survey)?;
        is_guessed = gfs.exists();
    }
    if is_guessed {
        gfs::correct(&gfs, input, &classes)?;
        survey.are_types_inferred = true;
        layers = gdal.list(input, survey)?;
    }
    for (name, class) in &classes {
        expect(name, class, survey);
    }
    Ok(layers)
}

/// What the schema that GDAL has used lacks, if anything. `gfs` is its text if it is a `.gfs`.
fn gap(classes: &Classes, layers: &[Listed], gfs: Option<&str>) -> Option<String> {
    classes.iter().find_map(|(name, class)| {
        let Some(layer) = layers.iter().find(|layer| layer.name == *name) else {
            return Some(format!("lacks {name}"));
        };
        if layer.geometry_columns < class.geometries.len() {
            return Some(format!("lacks a geometry of {name}"));
        }
        class.properties.iter().find_map(|(path, property)| {
            let last = path.rsplit(['|', '@']).next()?;
            let is_named = |own: &str| own == last || own.ends_with(&format!("_{last}"));
            let field = layer.fields.iter().find(|field| is_named(&field.name));
            match (field, gfs) {
                (Some(field), Some(_)) if field.is_number() && !property.is_number => {
                    Some(format!("takes {path} of {name} for a number"))
                }
                (Some(field), _) if property.is_repeated && !field.ty.contains("List") => {
                    Some(format!("has room for only one {path} of {name}"))
                }
                (Some(_), _) => None,
                (None, Some(gfs)) if gfs.contains(&format!(">{path}</ElementPath>")) => None,
                (None, _) => Some(format!("lacks {path} of {name}")),
            }
        })
    })
}

/// Notes what GDAL has to hand over for a class of features.
fn expect(name: &str, class: &Class, survey: &mut Survey) {
    let geometries = class.geometries.iter().map(|geometry| geometry.count).sum();
    for (counted, count) in [(Counted::Features, class.count), (Counted::Geometries, geometries)] {
        survey.tallies.push(Tally { layer: Some(name.to_owned()), counted, count });
    }
    for path in &class.restatements {
        survey
            .notices
            .push(format!("left out {path} of {name}, which only refers to its other geometries"));
    }
    for path in &class.unresolved {
        survey.losses.push(format!("it does not follow the xlink:href inside {path} of {name}"));
    }
    let has_several = class.geometries.len() > 1;
    for (geometry, column) in class.geometry_columns() {
        let crs = match &geometry.systems[..] {
            [] => continue,
            [only] => match Crs::parse(only) {
                Ok(crs) => Some(crs),
                Err(_) => continue,
            },
            [first, second, ..] => {
                survey.losses.push(format!(
                    "the column {column} of {name} has two coordinate systems, {first} and {second}"
                ));
                None
            }
        };
        // GDAL finds one system for a whole layer, from the first geometry that it meets.
        let overrules =
            crs.is_none() || class.geometries.iter().any(|it| it.differs_from(geometry));
        let column = has_several.then_some(column);
        survey.systems.push(System { layer: name.to_owned(), column, crs, overrules });
    }
}
