//! Finding the type of a column from its texts.

use super::FLOAT_INTEGERS;
use super::calendar::MICROS_PER_DAY;
use super::parse::{self, Moment};
use crate::Type;

const BLANK: u16 = 1;
const INTEGER: u16 = 1 << 1;
/// An integer that a float cannot be trusted with.
const LONG_INTEGER: u16 = 1 << 2;
const FLOAT: u16 = 1 << 3;
const BOOLEAN: u16 = 1 << 4;
const DATE: u16 = 1 << 5;
const TIMESTAMP: u16 = 1 << 6;
const INSTANT: u16 = 1 << 7;
const TEXT: u16 = 1 << 8;

/// Each type with the kinds of text that it holds, narrowest first.
const HOLDS: [(Type, u16); 6] = [
    (Type::Int64, INTEGER | LONG_INTEGER),
    (Type::Float64, INTEGER | FLOAT),
    (Type::Boolean, BOOLEAN),
    (Type::Date, DATE),
    (Type::Timestamp, DATE | TIMESTAMP),
    (Type::Instant, INSTANT),
];

/// The kinds of text seen in one column. The order in which they came does not matter.
///
/// ```
/// use geostrata_model::{Type, convert::Inference};
///
/// let mut seen = Inference::default();
/// seen.add("42");
/// assert_eq!(seen.ty(), Type::Int64);
/// seen.add("0042");
/// assert_eq!(seen.ty(), Type::Text);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Inference(u16);

impl Inference {
    /// A column that is known to be text.
    pub const TEXT: Self = Self(TEXT);
    /// A column of numbers that are not written as integers.
    pub const FLOAT: Self = Self(FLOAT);

    /// Takes in one non-null text. A blank one is text, but null among numbers or dates.
    #[inline]
    pub fn add(&mut self, text: &str) {
        if !self.is_text() {
            self.0 |= kind(text.trim_ascii());
        }
    }

    /// Takes in what was seen in another part of the column.
    pub fn merge(&mut self, other: Self) {
        self.0 |= other.0;
    }

    /// Whether a text has been seen that no other type holds, so that more cannot change anything.
    #[inline]
    pub fn is_text(self) -> bool {
        self.0 & TEXT != 0
    }

    /// Whether every text so far, if any, was blank.
    #[inline]
    pub fn is_blank(self) -> bool {
        self.0 & !BLANK == 0
    }

    /// The narrowest type that holds every text without harming it.
    pub fn ty(self) -> Type {
        match self.0 {
            0 => Type::Empty,
            BLANK => Type::Text,
            seen => {
                let holder = HOLDS.iter().find(|(_, kinds)| seen & !(kinds | BLANK) == 0);
                holder.map_or(Type::Text, |(ty, _)| *ty)
            }
        }
    }
}

/// The narrowest type that holds both `seen` and this non-null text without harming it.
/// Start from [`Type::Empty`].
///
/// A type cannot tell whether earlier integers were beyond 2^53; an [`Inference`] remembers.
pub fn infer(seen: Type, text: &str) -> Type {
    let mut inference = Inference(match seen {
        Type::Empty => 0,
        Type::Int64 => INTEGER,
        _ => HOLDS.iter().find(|(ty, _)| *ty == seen).map_or(TEXT, |(_, kinds)| *kinds),
    });
    inference.add(text);
    inference.ty()
}

fn kind(text: &str) -> u16 {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let digits = unsigned.bytes().take_while(u8::is_ascii_digit).count();
    let is_code = digits > 1 && unsigned.starts_with('0');
    let float = |fits: bool| if fits { FLOAT } else { TEXT };
    match unsigned.as_bytes()[digits..] {
        [] if text.is_empty() => BLANK,
        [b'-' | b'+', ..] => match Moment::of(text) {
            Some(Moment::Date(days)) if days.checked_mul(MICROS_PER_DAY).is_some() => DATE,
            Some(Moment::Timestamp(_)) => TIMESTAMP,
            Some(Moment::Instant(_)) => INSTANT,
            _ => TEXT,
        },
        _ if is_code => TEXT,
        [] if text == "-0" => FLOAT,
        [] if (1..=15).contains(&digits) => INTEGER,
        [] => match text.parse::<i64>() {
            Ok(value) if value.unsigned_abs() <= FLOAT_INTEGERS => INTEGER,
            Ok(_) => LONG_INTEGER,
            Err(_) => TEXT,
        },
        [b'.', ref fraction @ ..]
            if unsigned.len() <= 16 && fraction.iter().all(u8::is_ascii_digit) =>
        {
            float(!fraction.is_empty())
        }
        [b'.' | b'e' | b'E', ..] => float(parse::float64(text).is_some()),
        _ if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") => BOOLEAN,
        _ => float(matches!(text, "NaN" | "nan") || matches!(unsigned, "inf" | "Inf" | "Infinity")),
    }
}
