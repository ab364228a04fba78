//! Dates that are written to a format's pattern.

use geostrata_formats::DateOrder;
use geostrata_model::{Error, Result, Type};
use jiff::civil::{Time, date};
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::TimeZone;

/// The ISO 8601 spelling of a text that follows the pattern, for a column of type `ty`.
pub(crate) fn read(pattern: &str, text: &str, ty: Type) -> Option<String> {
    let parts = BrokenDownTime::parse(pattern, text).ok()?;
    if ty == Type::Time {
        return Some(parts.to_time().ok()?.to_string());
    }
    // `%Y` takes 03/04/20 for the year 20.
    let moment = parts.to_datetime().ok().filter(|moment| moment.year() >= 1000)?;
    Some(match parts.offset() {
        Some(_) => parts.to_timestamp().ok()?.to_string(),
        None if ty == Type::Date && moment.time() == Time::midnight() => moment.date().to_string(),
        None => moment.to_string(),
    })
}

/// The order of day and month in a pattern that starts as this text does, such as with `3/`.
pub(crate) fn order(patterns: &[String], text: &str) -> Option<DateOrder> {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let mark = rest.chars().next().filter(|_| (1..=2).contains(&(text.len() - rest.len())))?;
    patterns.iter().find_map(|pattern| {
        let starts =
            |directive| pattern.strip_prefix(directive).is_some_and(|p| p.starts_with(mark));
        let orders = [("%d", DateOrder::DayFirst), ("%m", DateOrder::MonthFirst)];
        orders.into_iter().find(|(directive, _)| starts(*directive)).map(|(_, order)| order)
    })
}

/// A moment as the pattern writes it, to show people what is expected.
pub(crate) fn example(pattern: &str) -> Option<String> {
    strtime::format(
        pattern,
        &date(2024, 12, 31).at(15, 30, 0, 0).to_zoned_datetime(TimeZone::UTC).ok()?,
    )
    .ok()
}

/// Fails unless the pattern can read a whole value of `ty`.
pub(super) fn verify(pattern: &str, ty: Type) -> Result<()> {
    let whole = if ty == Type::Time { "time" } else { "date" };
    example(pattern).and_then(|text| read(pattern, &text, ty)).map(drop).ok_or_else(|| {
        Error::invalid(format!("{pattern:?} is not a pattern for a {whole}, as %m/%d/%Y %H:%M is"))
    })
}
