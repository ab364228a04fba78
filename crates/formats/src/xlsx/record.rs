//! Keeping each sheet's [`Record`] in the workbook's custom properties.
//!
//! Spreadsheet programs keep those when they save, and other readers do not take them for a
//! table, as they would a hidden sheet. One JSON object is cut up over as many as it needs.

use std::collections::{BTreeMap, HashMap};

use crate::Record;

/// A property holds 255 UTF-16 units.
const PIECE_BYTES: usize = 255;

/// The records by the names of their sheets.
pub(super) type Records = BTreeMap<String, Record>;

fn name(index: usize) -> String {
    format!("geostrata.{}", index + 1)
}

/// The names and values of the properties.
pub(super) fn write(records: &Records) -> serde_json::Result<Vec<(String, String)>> {
    // Excel takes `_x0041_` for an escape of its own.
    let json = serde_json::to_string(records)?.replace("_x", "\\u005fx");
    let (mut rest, mut properties) = (json.as_str(), Vec::new());
    while !rest.is_empty() {
        let (piece, later) = rest.split_at(rest.floor_char_boundary(PIECE_BYTES));
        properties.push((name(properties.len()), piece.to_owned()));
        rest = later;
    }
    Ok(properties)
}

pub(super) fn read(properties: &HashMap<String, String>) -> serde_json::Result<Records> {
    let json: String = (0..).map_while(|index| properties.get(&name(index)).cloned()).collect();
    if json.is_empty() { Ok(Records::new()) } else { serde_json::from_str(&json) }
}
