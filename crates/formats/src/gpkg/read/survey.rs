//! A first pass over the columns whose type only their values can settle.

use std::ops::ControlFlow;

use geostrata_model::rows::in_order;
use geostrata_model::{Field, Result, Type};
use rusqlite::types::ValueRef;

use super::cells::{Cells, Encoding, has_zone};
use super::scan::Scan;
use super::source::{Source, unreadable};
use crate::gpkg::types::Expectation;

// What has been seen in a column, as bits.
const INTEGER: u8 = 1;
/// An integer that a float may not hold.
const LONG_INTEGER: u8 = 1 << 1;
const REAL: u8 = 1 << 2;
const TEXT: u8 = 1 << 3;
const BLOB: u8 = 1 << 4;
const ZONED: u8 = 1 << 5;
const ZONELESS: u8 = 1 << 6;
/// A value that does not fit the type hoped for.
const MISFIT: u8 = 1 << 7;

/// A column whose type is still open.
pub(super) struct Question<'a> {
    pub(super) field: &'a mut Field,
    pub(super) expected: Expectation,
    /// Whether the type hoped for is that of Geostrata's record.
    pub(super) recorded: bool,
}

/// Gives each field its type, and returns what the user should know about the choices.
pub(super) fn settle(
    source: &Source,
    scan: &Scan,
    questions: Vec<Question<'_>>,
) -> Result<Vec<String>> {
    if questions.is_empty() {
        return Ok(Vec::new());
    }
    let select = scan.select(questions.iter().map(|question| question.field.name.as_str()));
    let survey = |part: usize| {
        let mut witnesses: Vec<_> =
            questions.iter().map(|question| Witness::new(question.expected.hoped)).collect();
        source.read(|connection| {
            scan.walk(connection, &select, scan.parts[part], |_, row| {
                for (column, witness) in witnesses.iter_mut().enumerate() {
                    witness.see(row.get_ref(column).map_err(unreadable)?);
                }
                Ok(ControlFlow::Continue(()))
            })
        })?;
        Ok(witnesses.into_iter().map(Witness::finish).collect::<Vec<u8>>())
    };
    let mut seen = vec![0; questions.len()];
    in_order(scan.parts.len(), survey, |in_part| {
        seen.iter_mut().zip(in_part).for_each(|(seen, in_part)| *seen |= in_part);
        Ok(())
    })?;
    Ok(questions
        .into_iter()
        .zip(seen)
        .filter_map(|(question, seen)| question.answer(seen))
        .collect())
}

struct Witness {
    seen: u8,
    /// The type hoped for, and a trial of it that lasts until a value does not fit.
    trial: Option<(Type, Cells)>,
}

impl Witness {
    fn new(hoped: Option<Type>) -> Self {
        Self { seen: 0, trial: hoped.map(|ty| (ty, Cells::new(ty, ty, Encoding::Plain, 0))) }
    }

    fn see(&mut self, value: ValueRef<'_>) {
        self.seen |= match value {
            ValueRef::Null => return,
            ValueRef::Integer(integer) if integer.unsigned_abs() > 1 << f64::MANTISSA_DIGITS => {
                INTEGER | LONG_INTEGER
            }
            ValueRef::Integer(_) => INTEGER,
            ValueRef::Real(_) => REAL,
            ValueRef::Text(_) => TEXT,
            ValueRef::Blob(_) => BLOB,
        };
        let Some((ty, cells)) = &mut self.trial else { return };
        if let (Type::Timestamp | Type::Instant, ValueRef::Text(text @ [_, ..])) = (*ty, value) {
            self.seen |= if has_zone(text) { ZONED } else { ZONELESS };
        }
        if cells.push(value).is_err() {
            self.seen |= MISFIT;
            self.trial = None;
        }
    }

    fn finish(self) -> u8 {
        let fits = self.trial.is_none_or(|(_, cells)| cells.finish().is_ok());
        self.seen | if fits { 0 } else { MISFIT }
    }
}

impl Question<'_> {
    fn answer(self, seen: u8) -> Option<String> {
        let Self { field, expected, recorded } = self;
        let name = field.name.clone();
        let Some(hoped) = expected.hoped.filter(|_| seen & MISFIT == 0) else {
            *field = Field::new(&name, expected.binding.unwrap_or(inferred(seen)));
            field.provisional = expected.binding.is_none() || expected.hoped == Some(Type::Empty);
            let hoped = expected.hoped.filter(|&hoped| hoped != Type::Empty)?;
            return Some(format!(
                "column {name} is read as {}, as not all its values fit {hoped}",
                field.ty
            ));
        };
        let (ty, notice) = match (seen & ZONED != 0, seen & ZONELESS != 0) {
            _ if recorded && hoped == Type::Timestamp => (hoped, None),
            (false, false) => (hoped, None),
            (true, false) => (Type::Instant, None),
            (false, true) if !recorded => (
                Type::Timestamp,
                Some(format!(
                    "column {name} has no time zones: its times are local, or UTC if the table holds instants"
                )),
            ),
            // Nothing says that the times without a zone are in UTC.
            (true, true) if !recorded => {
                field.provisional = true;
                (
                    Type::Text,
                    Some(format!(
                        "column {name} is read as text, as only some of its times have a zone"
                    )),
                )
            }
            (_, true) => (
                Type::Instant,
                Some(format!("column {name} has times without a zone, which are taken as UTC")),
            ),
        };
        field.ty = ty;
        notice
    }
}

/// The narrowest type that holds what was seen.
fn inferred(seen: u8) -> Type {
    let has = |bits: u8| seen & bits != 0;
    match () {
        () if has(BLOB) => Type::Binary,
        () if has(TEXT) || (has(REAL) && has(LONG_INTEGER)) => Type::Text,
        () if has(REAL) => Type::Float64,
        () if has(INTEGER) => Type::Int64,
        () => Type::Empty,
    }
}
