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
#[inline]
pub(super) fn day_number(year: i64, month: i64, day: i64) -> Option<i64> {
    const LENGTHS: [i64; 13] = [0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    let is_leap_day =
        || (month, day) == (2, 29) && year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    if !(1..=*LENGTHS.get(month as usize)?).contains(&day) && !is_leap_day() {
        return None;
    }
    let is_early = i64::from(month < 3);
    let (year, month) = (year - is_early, month - 3 + 12 * is_early);
    let in_cycle = days_before_year(year.rem_euclid(400)) + days_before_month(month) + day - 1;
    Some(year.div_euclid(400) * DAYS_PER_400_YEARS + in_cycle - DAYS_BEFORE_1970)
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
