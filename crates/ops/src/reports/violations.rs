//! The violations of rules.

use std::collections::HashMap;

use geostrata_core::{Snapshot, Violation};
use geostrata_model::rows::MemoryRows;
use geostrata_model::{Error, Field, GeometryInfo, Result, RowKey, Type, Value, hint};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{RowWriter, Shape};
use crate::Caller;
use crate::options::Style;

/// One way in which a rule is broken.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Violation")]
pub struct ViolationInfo {
    /// The rule; null if the account may not know of it.
    pub rule: Option<String>,
    /// What it is accepted by; null if it involves rows that the account does not have.
    pub id: Option<String>,
    /// The rows that break the rule. A gap has none.
    pub rows: Vec<RowKey>,
    /// Its rows, what is wrong with them and roughly where, in words.
    pub text: String,
    /// Where, as WKT in the coordinates of its tables.
    pub place: Option<String>,
    /// Where, in longitude and latitude, if the request asks for that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub map: Option<Shape>,
    /// The reason for which it has been accepted, if it has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exception: Option<String>,
}

impl From<&Violation> for ViolationInfo {
    fn from(violation: &Violation) -> Self {
        let known = |text: &String| (!text.is_empty()).then(|| text.clone());
        Self {
            rule: known(&violation.rule),
            id: known(&violation.id),
            rows: violation.rows.clone(),
            text: violation.to_string(),
            place: violation.place.clone().map(|wkb| Value::Geometry(wkb).to_string()),
            map: None,
            exception: violation.exception.clone(),
        }
    }
}

impl ViolationInfo {
    /// Some violations of a state, placed on the map as their tables are if the style asks for it.
    pub(crate) fn all<'a>(
        violations: impl Iterator<Item = &'a Violation>,
        style: Style,
        at: &Snapshot,
        caller: &Caller<'_>,
    ) -> Result<Vec<Self>> {
        let mut writers = HashMap::new();
        let mut all = Vec::new();
        for violation in violations {
            let mut info = Self::from(violation);
            let mut tables = violation.tables.iter().filter_map(|name| at.schema().find(name));
            let table = tables
                .find(|it| it.geometry().is_some_and(|it| it.crs() == violation.crs.as_ref()));
            if let Some(table) = table.filter(|_| style.map) {
                if let std::collections::hash_map::Entry::Vacant(slot) = writers.entry(table.id) {
                    slot.insert(RowWriter::new(style, table, &[at], caller)?);
                }
                info.map = writers[&table.id].placed(table, violation.place.as_deref());
            }
            all.push(info);
        }
        Ok(all)
    }
}

/// Violations as the rows of a file.
pub(crate) fn violation_rows(violations: &[Violation]) -> Result<MemoryRows> {
    let mut systems = violations
        .iter()
        .filter_map(|it| Some((&it.rule, it.place.as_ref().and(it.crs.as_ref())?)));
    let first = systems.next();
    if let Some((rule, crs)) = first
        && let Some((other_rule, other)) =
            systems.find(|(_, it)| *it != crs && !it.is_equivalent(crs))
    {
        return Err(Error::refused(format!(
            "one file cannot hold the violations of {rule} in {crs} and of {other_rule} in {other}"
        ))
        .with_hint(hint!("write a file for each rule, with " {rule})));
    }
    let texts = ["rule", "id", "table", "key", "other_table", "other_key", "problem", "exception"];
    let mut fields = Vec::from(texts.map(|name| Field::new(name, Type::Text)));
    let geometry =
        GeometryInfo { crs: first.map(|(_, crs)| crs.clone()), ..GeometryInfo::default() };
    fields.push(Field { geometry: Some(geometry), ..Field::new("geometry", Type::Geometry) });
    let row = |it: &Violation| {
        let texts = [
            Some(&it.rule),
            Some(&it.id),
            it.rows.first().map(|row| &row.table),
            it.rows.first().map(|row| &row.key),
            it.rows.get(1).map(|row| &row.table),
            it.rows.get(1).map(|row| &row.key),
            Some(&it.problem),
            it.exception.as_ref(),
        ];
        let texts = texts.map(|text| text.cloned().map_or(Value::Null, Value::Text));
        texts.into_iter().chain([it.place.clone().map_or(Value::Null, Value::Geometry)]).collect()
    };
    MemoryRows::of(fields, &Vec::from_iter(violations.iter().map(row)))
}
