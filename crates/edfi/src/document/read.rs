//! Reading documents as rows.

use std::borrow::Cow;
use std::fmt;

use geostrata_formats::json::read_value;
use geostrata_model::{Error, KeyKind, Result, Value, hint};
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::resource::{Resource, SERVER_PROPERTIES};
use crate::shape::Reference;

/// The members of a JSON object as they are written, so that numbers keep every digit.
pub(crate) struct Members<'a>(Vec<(Cow<'a, str>, &'a RawValue)>);

#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de: 'a, 'a> Deserialize<'de> for Members<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::new()))
    }
}

impl<'de: 'a, 'a> Visitor<'de> for Members<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some((Name(name), value)) = map.next_entry()? {
            self.0.push((name, value));
        }
        Ok(self)
    }
}

impl<'a> Members<'a> {
    pub fn parse(json: &'a [u8]) -> Result<Self> {
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        serde_json::from_slice(json)
            .map_err(|cause| Error::invalid(format!("this is not a JSON object: {cause}")))
    }

    /// Those that are not null.
    fn given(&self) -> impl Iterator<Item = (&str, &'a RawValue)> {
        self.0.iter().map(|(name, json)| (&**name, *json)).filter(|(_, json)| json.get() != "null")
    }

    pub fn get(&self, wanted: &str) -> Option<&'a RawValue> {
        self.given().find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, json)| json)
    }
}

/// The JSON that a document gives for each column.
pub(crate) type Slots<'a> = Vec<Option<&'a RawValue>>;

fn unknown(path: &str) -> Error {
    Error::invalid("the resource has no such property")
        .in_column(path)
        .with_hint(hint!("leave it out, or add the column with " {strata table alter}))
}

impl Resource {
    /// Sorts a document's values into columns. Nothing is passed over but what a server adds.
    pub fn slots<'a>(&self, document: &Members<'a>) -> Result<Slots<'a>> {
        let (mut slots, mut next) = (vec![None; self.names.len()], 0);
        for (name, json) in document.given() {
            // Properties mostly come in the order of the columns.
            let mut columns = (next..self.names.len()).chain(0..next);
            let exact = columns.find(|&column| self.names[column] == name);
            if exact.is_none() {
                let mut references = self.shape.references.iter();
                if let Some(reference) = references.find(|r| r.name.eq_ignore_ascii_case(name)) {
                    self.fill_reference(reference, json, &mut slots)?;
                    continue;
                }
                if SERVER_PROPERTIES.iter().any(|word| word.eq_ignore_ascii_case(name)) {
                    continue;
                }
            }
            let column = exact.or_else(|| self.column(name)).ok_or_else(|| unknown(name))?;
            if self.shape.collections.contains(&column) && !json.get().starts_with('[') {
                return Err(Error::invalid("it has to be an array").in_column(name));
            }
            self.fill(column, json, &mut slots).map_err(|error| error.in_column(name))?;
            next = column + 1;
        }
        Ok(slots)
    }

    fn fill_reference<'a>(
        &self,
        Reference { name, leaves, .. }: &Reference<usize>,
        json: &'a RawValue,
        slots: &mut Slots<'a>,
    ) -> Result<()> {
        let members = Members::parse(json.get().as_bytes()).map_err(|e| e.in_column(name))?;
        let known = |given: &str| {
            given == "link" || leaves.iter().any(|(leaf, _)| leaf.eq_ignore_ascii_case(given))
        };
        if let Some((stray, _)) = members.given().find(|(given, _)| !known(given)) {
            return Err(unknown(&format!("{name}.{stray}")));
        }
        leaves.iter().try_for_each(|(leaf, column)| {
            let json = members.get(leaf).ok_or_else(required);
            let filled = json.and_then(|json| self.fill(*column, json, slots));
            filled.map_err(|error| error.in_column(&format!("{name}.{leaf}")))
        })
    }

    fn fill<'a>(&self, column: usize, json: &'a RawValue, slots: &mut Slots<'a>) -> Result<()> {
        let ty = self.table.columns[column].ty;
        match slots[column].replace(json) {
            Some(other) if read_value(other, ty)? != read_value(json, ty)? => {
                let name = &self.names[column];
                Err(Error::invalid(format!("the document gives {name} two different values")))
            }
            _ => Ok(()),
        }
    }

    pub fn value(&self, column: usize, json: Option<&RawValue>) -> Result<Value> {
        let read = |json| read_value(json, self.table.columns[column].ty);
        let value = json.map_or(Ok(Value::Null), read).and_then(|value| match value {
            Value::Null if self.is_required(column) => Err(required()),
            value => Ok(value),
        });
        value.map_err(|error| error.in_column(&self.path_of(column)))
    }

    /// The key that a flat object gives.
    pub fn flat_key(&self, values: &Members<'_>) -> Result<Vec<Value>> {
        let by_alias = |column| values.given().find(|(name, _)| self.column(name) == Some(column));
        let json =
            |column: usize| values.get(&self.names[column]).or_else(|| Some(by_alias(column)?.1));
        self.key().map(|column| self.value(column, json(column))).collect()
    }

    /// Where a column's value stands in a document.
    fn path_of(&self, column: usize) -> String {
        let inside = |reference: &Reference<usize>| {
            let (leaf, _) = reference.leaves.iter().find(|(_, leaf)| *leaf == column)?;
            Some(format!("{}.{leaf}", reference.name))
        };
        let references = self.shape.references.iter();
        let whole = |r: &&Reference<usize>| r.leaves.iter().all(|(_, at)| self.is_required(*at));
        let mut best_first = references.clone().filter(whole).chain(references);
        best_first.find_map(inside).unwrap_or_else(|| self.names[column].clone())
    }

    /// A document as a whole row: what it leaves out is null. Only a surrogate key is left alone.
    pub fn cells(&self, document: &Members<'_>) -> Result<geostrata_core::Cells> {
        let mut cells = Vec::new();
        for (column, json) in self.slots(document)?.into_iter().enumerate() {
            if json.is_some() || !self.is_key(column) || self.table.key_kind == KeyKind::Natural {
                cells.push((self.table.columns[column].name.clone(), self.value(column, json)?));
            }
        }
        for &(column, most) in &self.shape.lengths {
            let cell = cells.iter().find(|(name, _)| *name == self.table.columns[column].name);
            if matches!(cell, Some((_, Value::Text(text))) if text.chars().count() as u64 > most) {
                let error = Error::invalid(format!("it may have at most {most} characters"));
                return Err(error.in_column(&self.path_of(column)));
            }
        }
        Ok(cells)
    }
}

fn required() -> Error {
    Error::invalid("a value is required")
}
