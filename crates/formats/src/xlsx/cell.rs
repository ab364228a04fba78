//! The text of a cell, from its value and its number format.

use std::fmt::Write;

use calamine::DataRef;
use geostrata_model::convert::write_float;
use jiff::SignedDuration;
use jiff::civil::DateTime;

use super::look::{Look, NumberFormat};
use super::{EPOCH, MILLIS_PER_DAY, SERIAL_DAYS};

/// From day 0 of the 1900 date system to that of the 1904 system.
const DAYS_TO_1904: i64 = 1462;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Text,
    Number,
    /// A time of day.
    Time,
    /// A date or timestamp.
    Date,
    /// A date that is shown without its year or its day.
    PartialDate,
    /// A boolean or duration.
    Other,
    Error,
}

/// Appends the text of a cell and returns its kind, unless it is empty.
pub(super) fn write(
    value: &DataRef<'_>,
    format: &NumberFormat,
    is_1904: bool,
    out: &mut String,
) -> Option<Kind> {
    let start = out.len();
    let mut push = |text: &str, kind| {
        out.push_str(text);
        kind
    };
    let kind = match value {
        DataRef::Empty => return None,
        DataRef::String(text) => write_text(text, format, out),
        DataRef::SharedString(text) => write_text(text, format, out),
        DataRef::Bool(value) => push(if *value { "true" } else { "false" }, Kind::Other),
        DataRef::DateTimeIso(text) => push(text, Kind::Date),
        DataRef::DurationIso(text) => push(text, Kind::Other),
        DataRef::Error(error) => push(&error.to_string(), Kind::Error),
        DataRef::Int(value) => write_shown(*value as f64, format, out),
        DataRef::Float(value) => write_shown(*value, format, out),
        DataRef::DateTime(moment) => {
            let (serial, is_duration) = (moment.as_f64(), moment.is_duration());
            write_moment(serial, is_duration, format.look(serial).0, is_1904, out).unwrap_or_else(
                || {
                    let _ = write!(out, "#DATE({serial})");
                    Kind::Error
                },
            )
        }
    };
    (out.len() > start).then_some(kind)
}

/// A text, with any qualifier that its format adds if it is a number.
fn write_text(text: &str, format: &NumberFormat, out: &mut String) -> Kind {
    match format.text.as_ref().filter(|_| text.starts_with(|it: char| it.is_ascii_digit())) {
        Some(added) => out.extend([added.before.trim_start(), text, added.after.trim_end()]),
        None => out.push_str(text),
    }
    Kind::Text
}

/// A number that is shown with a qualifier, as `<0.005` is, does not mean that number. It is text.
fn write_shown(value: f64, format: &NumberFormat, out: &mut String) -> Kind {
    let (look, shown) = format.look(value);
    let Some(qualifier) = &look.qualifier else { return write_number(value, look, out) };
    out.push_str(qualifier.before.trim_start());
    if qualifier.has_number {
        write_number(shown, look, out);
    }
    out.push_str(qualifier.after.trim_end());
    Kind::Text
}

/// Every digit of the value, with any zeros that the format adds. It is never rounded.
fn write_number(value: f64, look: &Look, out: &mut String) -> Kind {
    let start = out.len();
    if (look.decimals == 0 && look.digits < 2) || !(0.0..1e15).contains(&value.abs()) {
        write_float(value, out);
        return Kind::Number;
    }
    let _ = write!(out, "{value}");
    let first_digit = start + usize::from(value.is_sign_negative());
    let (whole, fraction) = out[first_digit..].split_once('.').unwrap_or((&out[first_digit..], ""));
    let (digits, decimals) = (whole.len(), fraction.len());
    out.extend((decimals == 0 && look.decimals > 0).then_some('.'));
    out.extend((decimals..look.decimals).map(|_| '0'));
    // Zeros in front make a code of a whole number, such as a postal code.
    if decimals == 0 && look.decimals == 0 && value >= 0.0 {
        (digits..look.digits).for_each(|_| out.insert(first_digit, '0'));
    }
    Kind::Number
}

/// Writes nothing for a day that the calendar does not have.
fn write_moment(
    serial: f64,
    is_duration: bool,
    look: &Look,
    is_1904: bool,
    out: &mut String,
) -> Option<Kind> {
    let millis = (serial.abs() < 1e7).then(|| (serial * MILLIS_PER_DAY as f64).round() as i64)?;
    let (day, in_day) = (millis.div_euclid(MILLIS_PER_DAY), millis.rem_euclid(MILLIS_PER_DAY));
    if is_duration || (day == 0 && !look.has_date) {
        out.extend((millis < 0).then_some('-'));
        write_clock(millis.abs(), out);
        return Some(if day == 0 { Kind::Time } else { Kind::Other });
    }
    let day = match day {
        _ if is_1904 => Some(day + DAYS_TO_1904).filter(|day| SERIAL_DAYS.contains(day))?,
        1..60 => day + 1,
        _ => SERIAL_DAYS.contains(&day).then_some(day)?,
    };
    let since_1970 = SignedDuration::from_hours(24 * (day + EPOCH));
    let date = DateTime::constant(1970, 1, 1, 0, 0, 0, 0).checked_add(since_1970).ok()?.date();
    let _ = write!(out, "{date}");
    if look.has_time || in_day != 0 {
        out.push('T');
        write_clock(in_day, out);
    }
    Some(if look.is_partial_date { Kind::PartialDate } else { Kind::Date })
}

fn write_clock(millis: i64, out: &mut String) {
    let seconds = millis / 1000;
    let _ = write!(out, "{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    if millis % 1000 != 0 {
        let _ = write!(out, ".{:03}", millis % 1000);
    }
}
