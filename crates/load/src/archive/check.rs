//! The faults of an archive class that have a row to name, found while the rows are in file order.

use std::ops::ControlFlow;

use arrow::array::{Array, Int64Array, RecordBatch};
use geostrata_model::{Error, Field, Result, Value};
use jiff::Timestamp;

use super::class::Class;
use super::clock::Clock;
use super::columns::NO_END;
use super::timeline::numbers;
use crate::input::Input;

/// Checks a class with the given `key` columns, and returns the clock that its times are by.
pub(super) fn check(
    class: &Class<'_>,
    key: Vec<(usize, Field)>,
    now: Timestamp,
    notices: &mut Vec<String>,
) -> Result<Clock> {
    let (width, mut input) = (key.len(), Input { layer: class.layer, columns: key });
    let columns = class.bookkeeping(&mut input);
    let mut clock = Clock::new(class.time_zone(input.columns[columns.from].1.ty)?);
    let times = |batch: &RecordBatch| -> Result<(Int64Array, Option<Int64Array>)> {
        Ok((numbers(batch, columns.from)?, columns.to.map(|to| numbers(batch, to)).transpose()?))
    };
    if columns.to.is_some() {
        input.visit(|_, batch| {
            let (from, to) = times(batch)?;
            let spans = from.iter().zip(to.iter().flatten()).filter_map(|(from, to)| from.zip(to));
            spans.for_each(|(from, to)| clock.observe(from, to));
            Ok(ControlFlow::Continue(()))
        })?;
        clock.settle();
    }
    let (mut unposted, mut repeated) = (0, 0);
    input.visit(|first, batch| {
        let (from, to) = times(batch)?;
        let branches = columns.branch.map(|branch| numbers(batch, branch)).transpose()?;
        for row in 0..batch.num_rows() {
            let placed = |error: Error, column: usize| {
                error
                    .at(class.layer.position(first + row as u64))
                    .in_column(&input.columns[column].1.name)
            };
            let fault = |column, message: &str| Err(placed(Error::invalid(message), column));
            if branches.as_ref().is_some_and(|all| all.is_valid(row) && all.value(row) != 0) {
                unposted += 1;
                continue;
            }
            let mut required = (0..width).chain([columns.from]);
            if let Some(column) = required.find(|&column| batch.column(column).is_null(row)) {
                return fault(column, "a value is required");
            }
            let ending = to.as_ref().filter(|to| to.is_valid(row) && to.value(row) < NO_END);
            let beginning = (from.value(row), columns.from);
            let last = ending.map(|to| to.value(row)).zip(columns.to).unwrap_or(beginning);
            repeated += usize::from(clock.repeats(beginning.0) || clock.repeats(last.0));
            let instant = |(local, column)| clock.instant(local).map_err(|it| placed(it, column));
            if instant(last)? < instant(beginning)? {
                let [begins, ends] = [beginning, last].map(|(_, column)| {
                    Value::at(batch.column(column), input.columns[column].1.ty, row)
                });
                let message = format!("the row ends before it begins: from {begins} to {ends}");
                return fault(columns.from, &message);
            } else if instant(last)? > now.as_microsecond() {
                return fault(last.1, "the moment is in the future");
            }
        }
        Ok(ControlFlow::Continue(()))
    })?;
    let table = &class.table;
    if repeated > 0 {
        notices.push(format!(
            "{table}: {repeated} rows have a time that the clocks showed twice; it was taken for the first, unless a row would then end before it begins"
        ));
    }
    if unposted > 0 {
        notices.push(format!("{table}: left out {unposted} rows of branches other than default"));
    }
    Ok(clock)
}
