//! Making GDAL read all of a KML or KMZ file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use geostrata_model::{Result, Type};
use quick_xml::escape::unescape;

use super::survey::{Counted, Survey, Tally};
use super::xml::{Document, Element};
use crate::archive::{Archive, Budget, Limits};
use crate::format::has_extension;

/// The columns that GDAL makes of a placemark's own elements.
const OWN_COLUMNS: &[&str] = &[
    "id",
    "name",
    "description",
    "timestamp",
    "begin",
    "end",
    "altitudeMode",
    "tessellate",
    "extrude",
    "visibility",
    "drawOrder",
    "icon",
    "snippet",
];

pub(super) fn survey(input: &Path, survey: &mut Survey) -> Result<()> {
    let mut placemarks = 0;
    let mut has_track_times = false;
    let mut values = BTreeMap::<String, u64>::new();
    for path in documents(input)? {
        Document::open(&path)?.walk(|ancestors, element| {
            let is_in = |name| ancestors.iter().any(|ancestor| ancestor.name() == name);
            let named = match (ancestors.last(), element.name()) {
                (_, "Placemark") if !is_in("Update") => return placemarks += 1,
                (_, "when") if is_in("Track") => return has_track_times = true,
                (_, "SimpleData") => element,
                (Some(data), "value") if Element::name(data) == "Data" => data,
                _ => return,
            };
            let has_value = is_in("Placemark") && !element.text().is_empty();
            if let Some(name) = named.attribute("name").filter(|_| has_value) {
                let name = unescape(&name).map_or_else(|_| name.clone(), String::from);
                *values.entry(name).or_default() += 1;
            }
        })?;
    }
    survey.configure("LIBKML_LAUNDER_FIELD_NAMES", "NO");
    // An attribute with the name of one of these would overwrite it.
    for own in OWN_COLUMNS {
        if values.keys().any(|name| name.eq_ignore_ascii_case(own)) {
            survey
                .configure(&format!("LIBKML_{}_FIELD", own.to_uppercase()), &format!("kml_{own}"));
        }
    }
    if has_track_times {
        survey.losses.push("it leaves out the time of each point of a gx:Track".into());
    }
    let values = values.into_iter().map(|(name, count)| (Counted::Values(name), count));
    let counts = [(Counted::Features, placemarks)].into_iter().chain(values);
    survey.tallies.extend(counts.map(|(counted, count)| Tally { layer: None, counted, count }));
    Ok(())
}

/// GDAL writes dates and times to KML without declaring them, and so does not read them back. An
/// export has accepted that loss already, and those columns are left alone when it comes back.
pub(super) fn excuse_exported_dates(original: &Path, survey: &mut Survey) -> Result<()> {
    let records = crate::sidecar::read(original)?;
    let is_date = |name: &str| {
        records.iter().flat_map(|record| &record.fields).any(|field| {
            field.is_named(name)
                && matches!(field.ty, Type::Date | Type::Time | Type::Timestamp | Type::Instant)
        })
    };
    survey
        .tallies
        .retain(|tally| !matches!(&tally.counted, Counted::Values(name) if is_date(name)));
    Ok(())
}

/// The file itself, or the KML files of a KMZ, which are unpacked beside it.
fn documents(input: &Path) -> Result<Vec<PathBuf>> {
    if !has_extension(input, &["kmz"]) {
        return Ok(vec![input.to_owned()]);
    }
    let (mut archive, folder) = (Archive::open(input)?, input.with_file_name("unpacked"));
    let is_kml = |path: &Path| has_extension(path, &["kml"]) && !path.starts_with("__MACOSX");
    let entries = archive.entries(&mut Budget::new(Limits::default()), is_kml)?;
    archive.unpack_all(&entries, &folder, input)?;
    Ok(entries.iter().map(|entry| folder.join(&entry.path)).collect())
}
