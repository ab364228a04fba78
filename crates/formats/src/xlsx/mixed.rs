//! Columns of a sheet whose cells do not agree with each other, which shows that some of them do
//! not mean what they hold.

use geostrata_model::Error;
use geostrata_model::convert::quote;

use super::cell::Kind;
use super::sheet::Sheet;

pub(super) const PERCENT: &str = "%";

/// For each column, whether its numbers are shown in different units. A plain 98 beside 95%
/// counts too, since the second is stored as 0.95.
pub(super) fn units(sheet: &Sheet) -> Vec<bool> {
    let mut first = vec![""; sheet.width];
    let mut is_mixed = vec![false; sheet.width];
    let cells = || sheet.rows.iter().flat_map(|row| sheet.cells(row));
    for cell in cells().filter(|cell| cell.unit > 0) {
        let column = usize::from(cell.column);
        if first[column].is_empty() {
            first[column] = sheet.unit(cell);
        }
        is_mixed[column] |= first[column] != sheet.unit(cell);
    }
    // The first row may name the columns by years.
    let below_first = sheet.rows.iter().skip(1).flat_map(|row| sheet.cells(row));
    for cell in below_first.filter(|cell| cell.kind == Kind::Number && cell.unit == 0) {
        let column = usize::from(cell.column);
        is_mixed[column] |= first[column] == PERCENT
            && sheet.text(cell).parse().is_ok_and(|value: f64| value.abs() > 1.0);
    }
    is_mixed
}

/// A number as it is shown with its unit.
pub(super) fn with_unit(number: &str, unit: &str) -> String {
    if unit != PERCENT {
        return format!("{number} {unit}");
    }
    // Moving the point in the text adds no rounding error, as multiplying would.
    let (digits, exponent) = number.split_once('e').unwrap_or((number, "0"));
    let shifted = format!("{digits}e{}", exponent.parse().unwrap_or(0) + 2);
    format!("{}%", shifted.parse().unwrap_or(f64::NAN))
}

/// What a column has of dates.
#[derive(Clone, Default)]
struct Dates<'a> {
    /// The row and text of the first date cell that would be another with day and month swapped.
    swappable: Option<(u32, &'a str)>,
    /// A text that is a date in one order only.
    text: Option<&'a str>,
    /// Whether a date shows that the column has another history.
    is_cleared: bool,
}

/// The numbers before the year in a text such as `25/04/2024`.
fn day_and_month(text: &str) -> Option<[u8; 2]> {
    let mut parts = text.trim_ascii().splitn(3, ['/', '-', '.']);
    let numbers: [u8; 2] = [parts.next()?.parse().ok()?, parts.next()?.parse().ok()?];
    let year = parts.next()?.bytes().take_while(u8::is_ascii_digit).count();
    let [low, high] = [numbers[0].min(numbers[1]), numbers[0].max(numbers[1])];
    ([2, 4].contains(&year) && (1..=12).contains(&low) && high <= 31).then_some(numbers)
}

/// Finds a date whose day and month Excel has probably swapped.
///
/// Given dates in the other order than its own, Excel misreads those up to the 12th of a month and
/// leaves the rest as text. So it is a column with both, in which none is on the wrong side.
pub(super) fn half_converted_dates(sheet: &Sheet) -> Option<((u32, u32), Error)> {
    let mut columns = vec![Dates::default(); sheet.width];
    for row in &sheet.rows {
        for cell in sheet.cells(row) {
            let dates = &mut columns[usize::from(cell.column)];
            let text = sheet.text(cell);
            match cell.kind {
                _ if dates.is_cleared => {}
                Kind::Date => {
                    let Some((month, day)) = text.get(5..7).zip(text.get(8..10)) else { continue };
                    dates.is_cleared = day > "12";
                    if day != month {
                        dates.swappable.get_or_insert(((row.number - 1) as u32, text));
                    }
                }
                Kind::Text if text.starts_with(|it: char| it.is_ascii_digit()) => {
                    let Some(numbers) = day_and_month(text) else { continue };
                    dates.is_cleared = numbers.iter().all(|&number| number <= 12);
                    dates.text.get_or_insert(text);
                }
                _ => {}
            }
        }
    }
    columns.iter().zip(0..).filter(|(dates, _)| !dates.is_cleared).find_map(|(dates, column)| {
        let ((row, date), text) = dates.swappable.zip(dates.text)?;
        let error = Error::refused(format!(
            "the date {date} may have its day and month swapped, since {} in its column was left as text",
            quote(text)
        ));
        let hint = "check the dates against their source, and make them all date cells or all text";
        Some(((row, column), error.with_hint(hint)))
    })
}
