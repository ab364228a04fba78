//! Days since 1970 in the proleptic Gregorian calendar.
//!
//! Arrow's dates reach far beyond the years that date libraries take, and every stored value
//! must have a text. Years are counted from March, which puts the leap day last.

pub(super) const MICROS_PER_SECOND: i64 = 1_000_000;
pub(super) const MICROS_PER_DAY: i64 = 86_400 * MICROS_PER_SECOND;

const DAYS_PER_400_YEARS: i64 = 146_097;
/// From 0000-03-01 to 1970-01-01.
const DAYS_BEFORE_1970: i64 = 719_468;

/// The number of a day, if the calendar has that day.
pub(super) fn day_number(year: i64, month: i64, day: i64) -> Option<i64> {
    let length = match month {
        2 => 28 + i64::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
        4 | 6 | 9 | 11 => 30,
        1..=12 => 31,
        _ => return None,
    };
    let (year, month) = if month > 2 { (year, month - 3) } else { (year - 1, month + 9) };
    let in_cycle = days_before_year(year.rem_euclid(400)) + days_before_month(month) + day - 1;
    let number = year.div_euclid(400) * DAYS_PER_400_YEARS + in_cycle - DAYS_BEFORE_1970;
    (1..=length).contains(&day).then_some(number)
}

/// The year, month and day of a day's number.
pub(super) fn civil(number: i64) -> (i64, i64, i64) {
    let days = number + DAYS_BEFORE_1970;
    let in_cycle = days.rem_euclid(DAYS_PER_400_YEARS);
    let estimate = in_cycle / 365;
    let year = estimate - i64::from(days_before_year(estimate) > in_cycle);
    let in_year = in_cycle - days_before_year(year);
    let month = (5 * in_year + 2) / 153;
    let day = in_year - days_before_month(month) + 1;
    let year = year + days.div_euclid(DAYS_PER_400_YEARS) * 400;
    if month < 10 { (year, month + 3, day) } else { (year + 1, month - 9, day) }
}

fn days_before_year(year: i64) -> i64 {
    year * 365 + year / 4 - year / 100 + year / 400
}

fn days_before_month(month: i64) -> i64 {
    (153 * month + 2) / 5
}
