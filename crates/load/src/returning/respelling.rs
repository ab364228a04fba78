//! What a spreadsheet does to cells that nobody has edited, and that a person could have meant too.

use geostrata_model::convert::quote;
use geostrata_model::{Error, Type, Value, hint};

use super::Rounding;
use super::rounding::{DIGITS, is_close, microseconds, significant_digits};

/// A text file gets a number as its cell shows it, which is in at most 11 characters.
const SHOWN_CHARACTERS: usize = 11;

const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

impl Rounding {
    /// The error for a cell of type `ty` that looks as if saving the file had changed it.
    pub(crate) fn respelling(self, old: &Value, new: &Value, ty: Type) -> Option<Error> {
        if self != Self::Spreadsheet || self.keeps(old, new, ty) {
            return None;
        }
        let cause = match (ty, old, new) {
            (_, Value::Null, _) | (_, _, Value::Null) => return None,
            (Type::Text, Value::Text(old), Value::Text(new)) => respelled_text(old, new)?,
            (Type::Timestamp | Type::Instant | Type::Time, ..) => {
                let (old, new) = microseconds(old, ty).zip(microseconds(new, ty))?;
                let is_cut_to = |unit: i64| old - old.rem_euclid(unit) == new;
                (is_cut_to(60_000_000) || is_cut_to(1_000_000)).then_some("cut its seconds")?
            }
            (Type::Int64 | Type::Float64 | Type::Decimal(..), ..) => {
                is_cut_short(&old.to_string(), &new.to_string())
                    .then_some("saved only the digits that it showed")?
            }
            _ => return None,
        };
        let [old, new] = [old, new].map(|value| quote(&value.to_string()));
        let error =
            Error::refused(format!("{old} has become {new}, as if a spreadsheet had {cause}"));
        Some(error.with_hint(hint!(
            "open the file with that column as text, or edit an export to .xlsx; "
            "or if it is meant, import it with " {force = true}
        )))
    }
}

/// What a spreadsheet would have done to make one text of the other.
fn respelled_text(old: &str, new: &str) -> Option<&'static str> {
    let numbers = old.parse::<f64>().ok().zip(new.parse::<f64>().ok());
    let is_same_number = numbers.is_some_and(|(before, after)| match new.split_once("E+") {
        // A long number is shown, and saved as text, with six digits and an exponent.
        Some(_) => (before - after).abs() <= before.abs() * 1e-5,
        None => significant_digits(new) <= DIGITS && is_close(before, after),
    });
    let is_formula = old.starts_with(['=', '+', '-', '@']);
    if is_same_number || is_cut_short(old, new) {
        Some("taken it for a number")
    } else if is_same_date(old, new) {
        Some("taken it for a date")
    } else if matches!(new, "TRUE" | "FALSE") && old.eq_ignore_ascii_case(new) {
        Some("taken it for a truth value")
    } else if is_formula && new == "#NAME?" {
        Some("taken it for a formula")
    } else if is_formula && new.strip_prefix('\'') == Some(old) {
        Some("been kept from running it, by an export whose record is gone")
    } else if has_lost_letters(old, new) {
        Some("used another encoding")
    } else {
        None
    }
}

/// Whether a long number has been rounded to what a cell of the usual width shows.
fn is_cut_short(old: &str, new: &str) -> bool {
    let Some((before, after)) = old.parse::<f64>().ok().zip(new.parse::<f64>().ok()) else {
        return false;
    };
    let [old, new] = [before, after].map(|number| number.abs().to_string());
    let size = before.abs();
    // With an exponent, there is room for six digits.
    let has_exponent = !(1e-4..1e11).contains(&size) && significant_digits(&new) <= 6;
    let error = if has_exponent { size * 5e-6 } else { size.max(1.0) * 5e-10 };
    old.len() > SHOWN_CHARACTERS
        && significant_digits(&new) < significant_digits(&old)
        && after != 0.0
        && (before - after).abs() <= error
}

/// The sorted numbers in a text that may pass for a date, with months by number and years by their
/// last two digits; and whether it names a month.
fn date_parts(text: &str) -> Option<(Vec<usize>, bool)> {
    let mut parts = Vec::new();
    let mut names_month = false;
    for word in text.split(['-', '/', '.', ' ']) {
        let runs = word.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        for run in runs.map(String::from_utf8_lossy) {
            let name = run.to_lowercase();
            let month = MONTHS.iter().position(|month| name.starts_with(month)).map(|it| it + 1);
            names_month |= month.is_some();
            parts.push(month.or(run.parse().ok().filter(|_| run.len() <= 4))? % 100);
        }
    }
    parts.sort_unstable();
    (2..=3).contains(&parts.len()).then_some((parts, names_month))
}

/// Whether `new` is `old` as a spreadsheet writes a date, such as `2-Jan` for `1-2`.
fn is_same_date(old: &str, new: &str) -> bool {
    let Some(((before, _), (after, names_month))) = date_parts(old).zip(date_parts(new)) else {
        return false;
    };
    let separator = |text: &str| text.chars().find(|letter| "-/.".contains(*letter));
    // Under one separator, a person has more likely put the numbers in another order.
    before == after && (names_month || after.len() == 3 && separator(old) != separator(new))
}

/// Whether letters outside ASCII have become question marks, or one character for each of their bytes.
fn has_lost_letters(old: &str, new: &str) -> bool {
    let ascii = |text: &str| String::from_iter(text.chars().filter(char::is_ascii));
    let length = new.chars().count();
    let changed = || old.chars().zip(new.chars()).filter(|(old, new)| old != new);
    let is_replaced = length == old.chars().count()
        && changed().all(|(old, _)| !old.is_ascii())
        && changed().any(|(_, new)| matches!(new, '?' | char::REPLACEMENT_CHARACTER));
    let is_garbled = length == old.len() && new.contains(['Â', 'Ã', 'Ä', 'Å', 'â']);
    !old.is_ascii() && (is_replaced || is_garbled && ascii(old) == ascii(new))
}
