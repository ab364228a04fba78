//! The `datetime` parameter.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Date32Type, TimestampMicrosecondType};
use geostrata_core::{Condition, TableView, parse_moment};
use geostrata_model::convert::quote;
use geostrata_model::{Column, Error, Result, Table, Type};

const DAY: i64 = 86_400_000_000;

/// The column that gives a feature its time: the first with dates.
pub(super) fn time_column(table: &Table) -> Option<&Column> {
    table.columns.iter().find(|it| matches!(it.ty, Type::Date | Type::Timestamp | Type::Instant))
}

/// The test that a row's time, if it has one, lies between two microseconds, both included.
struct During {
    column: [String; 1],
    from: i64,
    upto: i64,
}

/// Keeps the rows that have no time, or one within an instant, a day or an interval.
pub(super) fn apply(text: &str, view: TableView) -> Result<TableView> {
    let wrong = || {
        Error::invalid(format!("{} is not a datetime", quote(text))).with_hint(
            "write 2024-05-31T14:00:00Z, 2024-05-31, or an interval such as 2024-05-31/..",
        )
    };
    let span = |text: &str| {
        if matches!(text, "" | "..") {
            return Ok(None);
        }
        // A plus sign that was not escaped arrives as a space.
        let last = parse_moment(&text.replace(' ', "+")).map_err(|_| wrong())?.as_microsecond();
        Ok::<_, Error>(Some((if text.contains(':') { last } else { last + 1 - DAY }, last)))
    };
    let (start, end) = text.split_once('/').unwrap_or((text, text));
    let (start, end) = (span(start)?, span(end)?);
    let (from, upto) = (start.map_or(i64::MIN, |it| it.0), end.map_or(i64::MAX, |it| it.1));
    if from > upto || start.or(end).is_none() {
        return Err(wrong());
    }
    let Some(column) = time_column(view.table()) else { return Ok(view) };
    let column = [column.name.clone()];
    Ok(view.only(Arc::new(During { column, from, upto })))
}

impl Condition for During {
    fn columns(&self) -> &[String] {
        &self.column
    }

    fn test(&self, cells: &[ArrayRef], _: usize) -> Result<BooleanBuffer> {
        if let Some(dates) = cells[0].as_primitive_opt::<Date32Type>() {
            let days = self.from.div_euclid(DAY)..=self.upto.div_euclid(DAY);
            return Ok(dates
                .iter()
                .map(|it| it.is_none_or(|it| days.contains(&it.into())))
                .collect());
        }
        let times = cells[0].as_primitive::<TimestampMicrosecondType>().iter();
        Ok(times.map(|it| it.is_none_or(|it| (self.from..=self.upto).contains(&it))).collect())
    }
}
