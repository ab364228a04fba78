//! Tables from an Ed-Fi OpenAPI document.

mod openapi;
mod tables;
mod yaml;

use std::path::Path;

use geostrata_core::Draft;
use geostrata_model::{Error, Result};

pub(crate) use self::openapi::definitions;
pub(crate) use self::tables::{conform, is_selected, require_known};

/// Creates the tables that an OpenAPI document in JSON or YAML describes: those named in `only`,
/// or else all. A table that exists gets the columns and constraints that it lacks.
///
/// Identity properties become the key, references become foreign keys, and nested collections
/// and objects are kept as JSON. Returns notices of what could not be carried over.
pub fn import_openapi(draft: &mut Draft, path: &Path, only: &[String]) -> Result<Vec<String>> {
    let text = std::fs::read_to_string(path).map_err(|cause| Error::io("read", path, cause))?;
    let wrong = |form, cause: String| Error::invalid(format!("this is not valid {form}: {cause}"));
    let document = match path.extension().is_some_and(|it| it.eq_ignore_ascii_case("json")) {
        true => serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|e| wrong("JSON", e.to_string())),
        false => yaml::read(&text).map_err(|e| wrong("YAML", e.to_string())),
    };
    let mut notices = Vec::new();
    let all = document.and_then(|document| definitions(&document, &mut notices));
    let mut all = all.map_err(|error| error.in_file(path))?;
    if all.is_empty() {
        return Err(Error::invalid("it describes no Ed-Fi resource")
            .in_file(path)
            .with_hint("an Ed-Fi server has one at /metadata/data/v3/resources/swagger.json"));
    }
    require_known(&all, only)?;
    all.retain(|definition| is_selected(definition, only));
    notices.extend(conform(draft, &all.iter().collect::<Vec<_>>())?);
    Ok(notices)
}
