//! Correcting the schema that GDAL has guessed for a GML file, and has written to a `.gfs`.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;

use geostrata_model::{Error, Result};

use super::features::{Class, Classes};
use crate::ogr::xml::{Document, Element};

/// Makes text of each property that is not wholly numbers or booleans, and gives each geometry
/// property a column.
pub(super) fn correct(gfs: &Path, gml: &Path, classes: &Classes) -> Result<()> {
    let (document, mut edits) = (Document::open(gfs)?, Vec::new());
    let mut class: Option<&Class> = None;
    let mut property = HashMap::<String, String>::new();
    document.walk(|ancestors, element| {
        let has_several = class.is_some_and(|class| class.geometries.len() > 1);
        match (ancestors.last().map_or("", Element::name), element.name()) {
            ("GMLFeatureClass", "ElementPath") => {
                class = classes.get(element.text());
                let end = element.span.end;
                edits.extend(class.and_then(geometry_definitions).map(|xml| (end..end, xml)));
            }
            (
                "GMLFeatureClass",
                "GeometryName" | "GeometryElementPath" | "GeometryType" | "GeomPropertyDefn",
            ) if has_several => edits.push((element.span.clone(), String::new())),
            ("PropertyDefn", name) => {
                property.insert(name.to_owned(), element.text().to_owned());
            }
            (_, "PropertyDefn") => {
                // GDAL takes the declaration of a default namespace for an attribute.
                let is_namespace =
                    property.get("ElementPath").is_some_and(|it| it.ends_with("@xmlns"));
                let corrected =
                    if is_namespace { Some(String::new()) } else { as_text(&property, class) };
                edits.extend(corrected.map(|xml| (element.span.clone(), xml)));
                property.clear();
            }
            _ => {}
        }
    })?;
    document.replace(edits)?;
    // GDAL ignores a `.gfs` that is older than its file, whose date may lie in the future.
    let date = || File::options().write(true).open(gfs)?.set_modified(gml.metadata()?.modified()?);
    date().map_err(|cause| Error::io("write", gfs, cause))
}

fn geometry_definitions(class: &Class) -> Option<String> {
    let definitions = class.geometry_columns().into_iter().map(|(geometry, name)| {
        let path = &geometry.path;
        format!("<GeomPropertyDefn><Name>{name}</Name><ElementPath>{path}</ElementPath></GeomPropertyDefn>")
    });
    (class.geometries.len() > 1).then(|| definitions.collect())
}

/// The definition of a property as text, unless the guessed one holds its values exactly.
fn as_text(guess: &HashMap<String, String>, class: Option<&Class>) -> Option<String> {
    let (name, path, ty) = (guess.get("Name")?, guess.get("ElementPath")?, guess.get("Type")?);
    let found = class.and_then(|class| class.properties.get(path));
    let is_number = ty.starts_with("Integer") || ty.starts_with("Real");
    // Only newer GDAL guesses dates and times, and it cuts them to milliseconds.
    let is_time = ty.starts_with("Date") || ty.starts_with("Time");
    let is_exact = !is_time && (!is_number || found.is_some_and(|found| found.is_number));
    let ty = if ty.ends_with("List") { "StringList" } else { "String" };
    (!is_exact).then(|| {
        format!("<PropertyDefn><Name>{name}</Name><ElementPath>{path}</ElementPath><Type>{ty}</Type></PropertyDefn>")
    })
}
