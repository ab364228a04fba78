//! The checks of single cells: type, date, length, valid value and range.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Datum, Scalar, StringArray};
use arrow::compute::kernels::cmp;
use arrow::compute::nullif;
use geostrata_formats::DateOrder;
use geostrata_formats::spelling::{Habits, Reading, Survey};
use geostrata_model::convert::{Builder, convert, convert_or_null, infer, quote};
use geostrata_model::{Error, ErrorKind, Hint, Result, Type, Value};
use rayon::prelude::*;

use super::faults::Faults;
use super::sheet::{Cells, Sheet, Tuples};
use super::{Check, words};
use crate::format::{SectionColumn, pattern};

/// How many valid values a message lists.
const NAMED_VALUES: usize = 10;

/// A column of a file, before its values are read.
struct Given {
    /// Its place in the section.
    index: usize,
    raw: (ArrayRef, Type),
    /// The part of each cell that has to be a value.
    readable: (ArrayRef, Type),
    flags: Option<StringArray>,
}

/// How the text of one column becomes values.
struct Reader<'a> {
    column: &'a SectionColumn,
    /// For the cells that the column's patterns say nothing of.
    reading: Reading,
}

/// A text column without the spaces around its cells, and with nulls for the blank ones.
pub(super) fn trimmed(array: &ArrayRef) -> ArrayRef {
    let cells = array.as_string::<i32>().iter();
    Arc::new(StringArray::from_iter(
        cells.map(|cell| cell.map(str::trim).filter(|c| !c.is_empty())),
    ))
}

fn survey(column: &SectionColumn, (raw, ty): &(ArrayRef, Type)) -> Survey {
    let mut survey = Survey::default();
    if *ty == Type::Text && column.ty != Type::Text {
        let cells = raw.as_string::<i32>().iter().flatten();
        let open = cells.filter(|text| pattern::order(&column.date_patterns, text).is_none());
        open.for_each(|text| survey.add(text));
    }
    survey
}

impl Reader<'_> {
    fn push(&self, text: &str, builder: &mut Builder, scratch: &mut [String; 2]) -> Result<()> {
        let SectionColumn { ty, date_patterns: patterns, .. } = self.column;
        if let Some(plain) = patterns.iter().find_map(|p| pattern::read(p, text, *ty)) {
            return builder.push_text(&plain);
        }
        let reading = pattern::order(patterns, text).map_or(self.reading, Reading::Stated);
        builder.push_text(reading.plain(text, scratch)?)
    }

    fn values(&self, (raw, from): &(ArrayRef, Type)) -> ArrayRef {
        let to = self.column.ty;
        if *from != Type::Text || to == Type::Text {
            return convert_or_null(raw, *from, to);
        }
        let (mut builder, mut scratch) = (Builder::new(to, raw.len()), Default::default());
        for cell in raw.as_string::<i32>() {
            if cell.is_none_or(|text| self.push(text, &mut builder, &mut scratch).is_err()) {
                builder.push_null();
            }
        }
        builder.finish()
    }

    /// Why a cell could not be read. If an option would settle that, the error's hint names it.
    fn complaint(&self, (raw, from): &(ArrayRef, Type), row: usize, text: &str) -> Error {
        let to = self.column.ty;
        let error = match from {
            Type::Text => {
                let readable = raw.as_string::<i32>().value(row);
                self.push(readable, &mut Builder::new(to, 1), &mut Default::default()).err()
            }
            _ => convert(&raw.slice(row, 1), *from, to).err().map(Error::from),
        };
        let example = self.column.date_patterns.first().and_then(|first| pattern::example(first));
        // Then the parser's message says what is amiss, such as a zone.
        let is_moment = matches!(infer(Type::Empty, text), Type::Timestamp | Type::Instant);
        Error::invalid(match (error, example) {
            (Some(error), None) if error.kind() == ErrorKind::Refused => {
                // Whoever sent the package reads the message, and can follow only a plain hint.
                match error.advice().map_or(Some("correct it".to_owned()), Hint::as_plain) {
                    Some(remedy) => format!("{}; {remedy}", error.message()),
                    None => return error,
                }
            }
            (_, Some(example)) => format!("{} is not a date like {example}", quote(text)),
            (Some(error), None) if !self.column.is_temporal() || is_moment => {
                error.message().to_owned()
            }
            _ => format!("{} is not a valid {to}", quote(text)),
        })
    }
}

impl Sheet<'_> {
    /// Takes a file's columns, one for each of the section's, and checks each cell by itself.
    pub fn fill(
        &mut self,
        raw: Vec<Option<(ArrayRef, Type)>>,
        (separator, order): (Option<u8>, Option<DateOrder>),
        faults: &mut Faults,
    ) -> Result<()> {
        let columns = &self.section.columns;
        let split = |(index, raw): (usize, Option<_>)| {
            let raw = words::without_null_words(&columns[index], raw?);
            let (readable, flags) = words::split(&columns[index], &raw);
            Some(Given { index, raw, readable, flags })
        };
        let given: Vec<_> = raw.into_par_iter().enumerate().filter_map(split).collect();
        let surveys: Vec<Survey> =
            given.par_iter().map(|it| survey(&columns[it.index], &it.readable)).collect();
        let habits = Habits::of(&surveys, separator, order);
        let read = |(mut given, survey): (Given, Survey)| {
            let column = &columns[given.index];
            let reader = Reader { column, reading: survey.reading(column.ty, habits) };
            let mut values = match &column.values {
                Some(valid) if self.is_of_format && column.ty == Type::Text => {
                    respelled(&reader.values(&given.readable), valid)
                }
                _ => reader.values(&given.readable),
            };
            if let Some(nulls) = words::null_values(column, &values)? {
                for cells in [&mut values, &mut given.raw.0, &mut given.readable.0] {
                    *cells = nullif(cells, &nulls)?;
                }
            }
            Ok((given, values, reader))
        };
        let read: Vec<_> = given.into_par_iter().zip(surveys).map(read).collect::<Result<_>>()?;
        self.columns = columns.iter().map(|_| None).collect();
        for (Given { index, raw: whole, readable: raw, flags }, values, reader) in read {
            self.columns[index] = Some(Cells { raw: whole, values: values.clone(), flags });
            let check = if reader.column.is_temporal() { Check::Date } else { Check::Type };
            for row in (0..self.len()).filter(|&row| values.is_null(row) && raw.0.is_valid(row)) {
                let mut advice = None;
                self.fault(faults, (Some(row), &[index]), check, |text| {
                    let complaint = reader.complaint(&raw, row, text);
                    advice = complaint.advice().cloned();
                    complaint.message().to_owned()
                });
                if let Some(advice) = advice {
                    faults.advise(advice);
                }
            }
            if self.is_of_format || raw.1 == Type::Text {
                self.check_finite(index, &values, faults);
            }
            self.check_length(index, &values, faults);
            self.check_list(index, &values, faults)?;
            self.check_range(index, &values, faults)?;
        }
        Ok(())
    }

    /// NaN and the infinities are floats, but no measurement has such a value.
    fn check_finite(&self, index: usize, values: &ArrayRef, faults: &mut Faults) {
        let ty = self.section.columns[index].ty;
        let rows = if matches!(ty, Type::Float32 | Type::Float64) { self.len() } else { 0 };
        let is_no_number = |&row: &usize| matches!(Value::at(values, ty, row), Value::Float(it) if !it.is_finite());
        for row in (0..rows).filter(is_no_number) {
            self.fault(faults, (Some(row), &[index]), Check::Type, |text| {
                format!("{} is not a number", quote(text))
            });
        }
    }

    fn check_length(&self, index: usize, values: &ArrayRef, faults: &mut Faults) {
        let Some(most) = self.section.columns[index].length else { return };
        for (row, text) in values.as_string::<i32>().iter().enumerate() {
            let length =
                text.filter(|text| text.len() > most).map_or(0, |text| text.chars().count());
            if length > most {
                self.fault(faults, (Some(row), &[index]), Check::Length, |text| {
                    format!(
                        "{} has {length} characters, and at most {most} are allowed",
                        quote(text)
                    )
                });
            }
        }
    }

    fn check_list(&self, index: usize, values: &ArrayRef, faults: &mut Faults) -> Result<()> {
        let column = &self.section.columns[index];
        let Some(listed) = &column.values else { return Ok(()) };
        let (valid, given) =
            (Tuples::new(vec![parse(listed, column.ty)?])?, Tuples::new(vec![values.clone()])?);
        let valid: HashSet<_> = valid.iter().map(|(_, value)| value).collect();
        for (row, _) in given.iter().filter(|(_, value)| !valid.contains(value)) {
            self.fault(faults, (Some(row), &[index]), Check::ValidValue, |text| {
                let named = listed[..listed.len().min(NAMED_VALUES)].join(", ");
                let more = if listed.len() > NAMED_VALUES { ", …" } else { "" };
                format!("{} is not one of {named}{more}", quote(text))
            });
        }
        Ok(())
    }

    fn check_range(&self, index: usize, values: &ArrayRef, faults: &mut Faults) -> Result<()> {
        let column = &self.section.columns[index];
        let sides = [
            (&column.min, cmp::lt as fn(&dyn Datum, &dyn Datum) -> _, "below the minimum"),
            (&column.max, cmp::gt, "above the maximum"),
        ];
        for (bound, is_beyond, side) in sides {
            let Some(bound) = bound else { continue };
            let limit = parse(std::slice::from_ref(bound), column.ty)?;
            let beyond = is_beyond(values, &Scalar::new(&limit))?;
            // Arrow puts -0.0 below 0.0.
            let differs =
                |row| Value::at(values, column.ty, row) != Value::at(&limit, column.ty, 0);
            for row in (0..self.len())
                .filter(|&row| beyond.is_valid(row) && beyond.value(row) && differs(row))
            {
                self.fault(faults, (Some(row), &[index]), Check::Range, |text| {
                    format!("{text} is {side} of {bound}")
                });
            }
        }
        Ok(())
    }
}

/// Gives each text that differs from a valid value only by case that value's spelling.
fn respelled(values: &ArrayRef, valid: &[String]) -> ArrayRef {
    let spellings: HashMap<_, _> =
        valid.iter().map(|value| (value.to_lowercase(), value.as_str())).collect();
    let cells = values.as_string::<i32>().iter();
    let respelled = cells
        .map(|cell| cell.map(|text| spellings.get(&text.to_lowercase()).copied().unwrap_or(text)));
    Arc::new(StringArray::from_iter(respelled))
}

fn parse(texts: &[String], ty: Type) -> Result<ArrayRef> {
    Value::array(&texts.iter().map(|text| text.as_str().into()).collect::<Vec<_>>(), ty)
}
