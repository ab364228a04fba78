//! Making GDAL read all of a GPX file.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use geostrata_model::Result;

use super::survey::{Survey, is_plain_number};
use super::xml::Document;

/// The elements that become rows.
const FEATURES: [&str; 5] = ["wpt", "rte", "rtept", "trk", "trkpt"];

/// How many links GDAL reads of each row by default, and at most.
const USUAL_LINKS: usize = 2;
const MOST_LINKS: usize = 100;

pub(super) fn survey(input: &Path, survey: &mut Survey) -> Result<()> {
    let document = Document::open(input)?;
    let mut has_extensions = false;
    let mut first_child = None;
    let mut most_links = 0;
    // The start of the last row that had links, and their number.
    let mut links = (0, 0);
    let mut in_this_row = HashSet::new();
    let mut texts = HashSet::new();
    let mut losses = BTreeSet::new();
    let mut edits = Vec::new();
    document.walk(|ancestors, element| match ancestors {
        [.., row] if element.name() == "link" && FEATURES.contains(&row.name()) => {
            links = (row.span.start, if links.0 == row.span.start { links.1 + 1 } else { 1 });
            most_links = most_links.max(links.1);
        }
        [.., row, holder] if holder.name() == "extensions" && FEATURES.contains(&row.name()) => {
            has_extensions = true;
            let (name, text) = (element.qualified_name(), element.text());
            if !in_this_row.insert(name.to_owned()) {
                losses.insert(format!("it keeps only the last {name} of a {}", row.name()));
            }
            // GDAL infers a column's type from every element, and keeps a row's last value. So a
            // word before the value makes the column text, where GDAL would spoil the value.
            let is_long = text.parse::<i64>().is_ok() && text.parse::<i32>().is_err();
            let is_code = text.parse::<f64>().is_ok() && (is_long || !is_plain_number(text));
            if (is_code || element.has_children)
                && texts.insert((row.name().to_owned(), name.to_owned()))
            {
                let start = element.span.start;
                edits.push((start..start, format!("<{name}>text</{name}>")));
            }
        }
        _ if element.name() == "extensions" => in_this_row.clear(),
        [_root] => first_child = first_child.or(Some(element.span.start)),
        _ => {}
    })?;
    // GDAL reads extensions only if it meets some, two levels deep, near the start of the file.
    if let Some(start) = first_child.filter(|_| has_extensions) {
        edits.push((start..start, "<marker><extensions/></marker>".to_owned()));
    }
    survey.configure("GPX_N_MAX_LINKS", &most_links.clamp(USUAL_LINKS, MOST_LINKS).to_string());
    if most_links > MOST_LINKS {
        losses.insert(format!("it reads {MOST_LINKS} of a row's {most_links} links"));
    }
    survey.losses.extend(losses);
    document.replace(edits)
}
