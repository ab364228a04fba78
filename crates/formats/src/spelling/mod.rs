//! Numbers and dates as spreadsheets write them.
//!
//! Each has two rival conventions: a decimal point or comma, and the day or the month first.
//! A column follows one of them, and often has a cell that rules out the other.
//!
//! ```
//! use geostrata_formats::spelling::{Habits, Survey};
//! use geostrata_model::Type;
//!
//! let mut column = Survey::default();
//! ["03/04/2020", "25/12/2020"].into_iter().for_each(|cell| column.add(cell));
//! let habits = Habits::of([&column], Some(b','), None);
//! let reading = column.reading(Type::Date, habits);
//! assert_eq!(reading.plain("03/04/2020", &mut Default::default())?, "2020-04-03");
//! # Ok::<(), geostrata_model::Error>(())
//! ```

mod rivals;
mod survey;

use geostrata_model::convert::{Inference, infer, quote};
use geostrata_model::{Error, Result, Type, hint};

pub use survey::{Habits, Survey};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// Which comes first in a date like `03/04/2020`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize, schemars::JsonSchema,
)]
pub enum DateOrder {
    /// The day: the third of April.
    #[serde(rename = "dmy")]
    DayFirst,
    /// The month: the fourth of March.
    #[serde(rename = "mdy")]
    MonthFirst,
}

/// A way to write numbers or dates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Convention {
    /// `1,234.5`
    DecimalPoint,
    /// `1.234,5`
    DecimalComma,
    /// `31/12/2024`
    DayFirst,
    /// `12/31/2024`
    MonthFirst,
}

impl From<DateOrder> for Convention {
    fn from(order: DateOrder) -> Self {
        match order {
            DateOrder::DayFirst => Self::DayFirst,
            DateOrder::MonthFirst => Self::MonthFirst,
        }
    }
}

/// The rival ways to write numbers.
pub const NUMBERS: [Convention; 2] = [Convention::DecimalPoint, Convention::DecimalComma];
/// The rival ways to write dates. Both take in `2024/12/31` and `31 Dec 2024`.
pub const DATES: [Convention; 2] = [Convention::DayFirst, Convention::MonthFirst];

impl Convention {
    /// Puts the plain spelling of `text` in `out`, if `text` has the shape of this convention.
    fn respell(self, text: &str, out: &mut String) -> Option<()> {
        out.clear();
        match self {
            Self::DecimalPoint => respell_number(text.trim_ascii(), '.', ',', out),
            Self::DecimalComma => respell_number(text.trim_ascii(), ',', '.', out),
            Self::DayFirst => respell_date(text.trim_ascii(), |_| true, Years::Full, out),
            // No country writes the month first with dots.
            Self::MonthFirst => {
                respell_date(text.trim_ascii(), |mark| mark == ".", Years::Full, out)
            }
        }
    }

    /// Like `respell`, with the kind of value that came of it.
    fn read(self, text: &str, out: &mut String) -> Inference {
        let mut kind = Inference::default();
        match self.respell(text, out) {
            Some(()) => kind.add(out),
            None => kind = Inference::TEXT,
        }
        kind
    }
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether a float is more likely a code, such as the map sheet `12E3`. Programs write an exponent
/// with a sign or a decimal point, or else as in `1e21`.
#[cold]
fn is_exponent_code(text: &str) -> bool {
    text.trim_ascii().split_once(['e', 'E']).is_some_and(|(mantissa, exponent)| {
        is_digits(mantissa) && is_digits(exponent) && (mantissa.len() > 1 || text.contains('E'))
    })
}

/// Whether a text would be a decimal number but for a letter in place of a digit, as in `1O.5`,
/// or a doubled point.
fn is_mistyped_number(text: &str) -> bool {
    let meant = text.trim_ascii().replace(['O', 'o', 'l', 'I'], "0").replace("..", ".");
    let (whole, fraction) = meant.split_once('.').unwrap_or_default();
    meant != text.trim_ascii()
        && is_digits(whole.trim_start_matches('-'))
        && is_digits(fraction)
        && text.contains(|it: char| it.is_ascii_digit())
}

fn respell_number(text: &str, point: char, grouper: char, out: &mut String) -> Option<()> {
    let unsigned = text.strip_prefix(['-', '\u{2212}']).unwrap_or(text);
    out.extend((unsigned.len() < text.len()).then_some('-'));
    let (whole, fraction) =
        unsigned.split_once(point).map_or((unsigned, None), |(w, f)| (w, Some(f)));
    let mut groups = whole.split([grouper, ' ', '\u{a0}', '\u{202f}']);
    let first = groups.next().filter(|first| is_digits(first))?;
    out.push_str(first);
    for group in groups {
        (first.len() <= 3 && !first.starts_with('0') && group.len() == 3 && is_digits(group))
            .then_some(())?;
        out.push_str(group);
    }
    if let Some(fraction) = fraction {
        out.push('.');
        out.push_str(fraction);
    }
    Some(())
}

/// Whether a year may have two digits, as it may once the user has said how dates are written.
#[derive(Clone, Copy)]
enum Years {
    Full,
    /// Two digits are of this century up to the given year, and else of the last.
    Short(u8),
}

/// Excel takes two digits for the years from 1930 to 2029, and C for those from 1969 to 2068.
const EXCEL_YEARS: Years = Years::Short(29);
const C_YEARS: Years = Years::Short(68);

/// The kind of date that a cell is in either order, if its year may have two digits.
fn short_date(text: &str, out: &mut String) -> Inference {
    for is_day_first in [true, false] {
        let mut kind = Inference::default();
        out.clear();
        if respell_date(text.trim_ascii(), |_| is_day_first, C_YEARS, out).is_some() {
            kind.add(out);
            if !kind.is_text() {
                return kind;
            }
        }
    }
    Inference::TEXT
}

/// `is_day_first` is given the mark between the numbers.
fn respell_date(
    text: &str,
    is_day_first: impl Fn(&str) -> bool,
    years: Years,
    out: &mut String,
) -> Option<()> {
    let mut rest = text;
    let mut word = || {
        let end = rest.bytes().take_while(u8::is_ascii_alphanumeric).count();
        let (word, tail) = rest.split_at(end);
        rest = tail.trim_start_matches(['/', '-', '.', ',', ' ']);
        (word, &tail[..tail.len() - rest.len()])
    };
    let [(a, mark), (b, second_mark), (c, gap)] = [word(), word(), word()];
    let named = |word: &str| {
        let is_it =
            |name: &&str| word.eq_ignore_ascii_case(name) || word.eq_ignore_ascii_case(&name[..3]);
        MONTHS.iter().position(is_it).map(|index| index as u8 + 1)
    };
    let number = |word: &str| word.parse::<u8>().ok().filter(|_| word.len() <= 2);
    let (year, month, day) = if !is_digits(a) {
        (c, named(a)?, number(b)?)
    } else if !is_digits(b) {
        (c, named(b)?, number(a)?)
    } else if mark != second_mark || !["/", "-", "."].contains(&mark) {
        return None;
    } else if a.len() == 4 {
        // A CAS number, such as `7440-09-7`, ends in one check digit.
        let is_cas_number = mark == "-" && b.len() == 2 && c.len() == 1;
        if is_cas_number && (b.starts_with('0') || !("1800".."2200").contains(&a)) {
            return None;
        }
        (a, number(b)?, number(c)?)
    } else if is_day_first(mark) {
        (c, number(b)?, number(a)?)
    } else {
        (c, number(a)?, number(b)?)
    };
    (is_digits(year) && gap.trim_matches([' ', ',']).is_empty()).then_some(())?;
    // `1.2.10` is the number of a chapter or a release.
    let is_like_a_date = mark != "." || a.len() + b.len() >= 4;
    match (year.len(), years) {
        (4, _) => {}
        (2, Years::Short(last)) if is_like_a_date => {
            out.push_str(if number(year)? <= last { "20" } else { "19" })
        }
        _ => return None,
    }
    out.push_str(year);
    push_pair('-', month, out);
    push_pair('-', day, out);
    if rest.is_empty() { Some(()) } else { respell_time(rest, out) }
}

fn respell_time(text: &str, out: &mut String) -> Option<()> {
    let (hour, rest) = text.split_once(':').filter(|(hour, _)| is_digits(hour))?;
    let hour: u8 = hour.parse().ok()?;
    let before = |ends: [&str; 2]| ends.iter().find_map(|end| rest.strip_suffix(end));
    let (hour, rest) = match (before(["AM", "am"]), before(["PM", "pm"])) {
        (None, None) => (hour, rest),
        _ if !(1..=12).contains(&hour) => return None,
        (Some(rest), _) => (hour % 12, rest),
        (_, Some(rest)) => (hour % 12 + 12, rest),
    };
    push_pair('T', hour, out);
    out.push(':');
    out.push_str(rest.trim_end());
    Some(())
}

fn push_pair(before: char, number: u8, out: &mut String) {
    out.extend([before, char::from(b'0' + number / 10), char::from(b'0' + number % 10)]);
}

/// How one column's cells are turned into plain spelling when a number or date is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    /// They are plain already.
    Plain,
    /// The column follows this convention.
    Settled(Convention),
    /// The user has said how dates are written, and one in the other order is an error.
    Stated(DateOrder),
    /// The column could follow either, so each cell must speak for itself.
    Open([Convention; 2]),
    /// Some cells follow one convention, and some the other.
    Mixed([Convention; 2]),
}

impl Reading {
    /// The plain spelling of a cell. One that follows no convention is left for the parser to judge,
    /// and one that could mean two things is an error of kind `Refused`.
    #[inline]
    pub fn plain<'a>(self, text: &'a str, scratch: &'a mut [String; 2]) -> Result<&'a str> {
        let [first, second] = scratch;
        let rivals = match self {
            Self::Plain => return Ok(text),
            Self::Settled(convention) => {
                return Ok(convention.respell(text, first).map_or(text, |()| first));
            }
            Self::Stated(order) => return stated_date(text, order, first),
            Self::Open(rivals) | Self::Mixed(rivals) => rivals,
        };
        let fits =
            [!rivals[0].read(text, first).is_text(), !rivals[1].read(text, second).is_text()];
        let hint = || {
            match rivals {
            NUMBERS => {
                "write numbers with a decimal point and no grouping, in a file separated by commas; in a workbook, store them as numbers".into()
            }
            _ if self == Self::Mixed(rivals) => "write dates like 2024-12-31".into(),
            _ => hint!(
                "add " {date_order = "dmy"} " or " {date_order = "mdy"}
                ", or write dates like 2024-12-31"
            ),
        }
        };
        match fits {
            [false, false] => Ok(text),
            [true, true] if first == second => Ok(first),
            [true, true] => Err(Error::refused(doubt(text, rivals)).with_hint(hint())),
            _ if self == Self::Mixed(rivals) => {
                let mixed = match rivals {
                    NUMBERS => "decimal points with decimal commas",
                    _ => "day-first with month-first dates",
                };
                Err(Error::refused(format!("{} is in a column that mixes {mixed}", quote(text)))
                    .with_hint(hint()))
            }
            [true, false] => Ok(first),
            [false, true] => Ok(second),
        }
    }
}

fn stated_date<'a>(text: &'a str, order: DateOrder, out: &'a mut String) -> Result<&'a str> {
    let is_day_first = order == DateOrder::DayFirst;
    let fits = |is_day_first: bool, years, out: &mut String| {
        out.clear();
        respell_date(text.trim_ascii(), |_| is_day_first, years, out)
            .is_some_and(|()| infer(Type::Empty, out) != Type::Text)
    };
    if fits(is_day_first, Years::Full, out) {
        return Ok(out);
    }
    let mut other = String::new();
    if fits(is_day_first, C_YEARS, out) {
        if fits(is_day_first, EXCEL_YEARS, &mut other) && other != *out {
            let message = format!("{} is ambiguous: it could be {other} or {out}", quote(text));
            return Err(Error::refused(message).with_hint("write its year with four digits"));
        }
        return Ok(out);
    }
    if !fits(!is_day_first, C_YEARS, &mut other) {
        return Ok(text);
    }
    let first = if is_day_first { "day" } else { "month" };
    Err(Error::refused(format!("{} is not a date with the {first} first", quote(text)))
        .with_hint(hint!("correct it, or check " {date_order})))
}

/// Says what two things a cell could mean.
fn doubt(text: &str, rivals: [Convention; 2]) -> String {
    let [first, second] = rivals.map(|convention| {
        let mut plain = String::new();
        convention.respell(text, &mut plain);
        plain
    });
    format!("{} is ambiguous: it could be {first} or {second}", quote(text))
}

/// Whether a reader could take this text for a value of another type, were it not quoted.
pub(crate) fn looks_typed(text: &str, scratch: &mut String) -> bool {
    let mut plain = Inference::default();
    plain.add(text);
    // Every spelling of a date has a year of exactly four digits, first or after two short words.
    let mut words =
        text.as_bytes().split(|byte| !byte.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let is_year =
        |word: Option<&[u8]>| word.is_some_and(|word| word.len() == 4 && word[0].is_ascii_digit());
    let could_be_date = match words.next() {
        first if is_year(first) => words.next().is_some_and(|month| month.len() <= 2),
        Some([b'0'..=b'9'] | [b'0'..=b'9', _]) => is_year(words.nth(1)),
        _ => words.next().is_some_and(|day| day.len() <= 2) && is_year(words.next()),
    };
    let could_be_number =
        text.ends_with(|last: char| last.is_ascii_digit()) && text.contains([',', ' ', '\u{2212}']);
    plain.ty() != Type::Text
        || plain.is_blank()
        || (could_be_number && NUMBERS.iter().any(|mark| !mark.read(text, scratch).is_text()))
        || (could_be_date && DATES.iter().any(|order| !order.read(text, scratch).is_text()))
}
