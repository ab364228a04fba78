//! Ed-Fi's paths ignore case and spare slashes, and routes do not.

use axum::http::Uri;

/// The fixed words of the paths, for each segment. Other segments are names.
const PATHS: [&[&[&str]]; 4] = [
    &[&["data"], &["v3"], &[], &[], &["deletes", "keyChanges", "partitions"]],
    &[&["changeQueries"], &["v1"], &["availableChangeVersions"]],
    &[
        &["metadata"],
        &["data"],
        &["v3"],
        &["dependencies", "resources", "descriptors"],
        &["swagger.json"],
    ],
    &[&["oauth"], &["token"]],
];

/// An address of the Ed-Fi API as its route spells it; none for the addresses of other APIs.
pub(crate) fn respell(uri: &Uri) -> Option<Uri> {
    let segments = uri.path().split('/').filter(|segment| !segment.is_empty());
    let first = segments.clone().next()?;
    let words = PATHS.iter().find(|words| words[0][0].eq_ignore_ascii_case(first))?;
    let mut spelled = String::new();
    for (index, segment) in segments.enumerate() {
        let mut known = words.get(index).copied().unwrap_or_default().iter().copied();
        spelled.extend(["/", known.find(|w| w.eq_ignore_ascii_case(segment)).unwrap_or(segment)]);
    }
    spelled.extend(uri.query().into_iter().flat_map(|query| ["?", query]));
    spelled.parse().ok()
}
