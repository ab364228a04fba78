//! Reading one value from trimmed text, exactly or not at all.

use super::calendar::{MICROS_PER_DAY, MICROS_PER_SECOND, day_number};

pub(super) fn boolean(text: &str) -> Option<bool> {
    let among = |words: [&str; 5]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    if among(["true", "1", "t", "yes", "y"]) {
        return Some(true);
    }
    among(["false", "0", "f", "no", "n"]).then_some(false)
}

/// An integer, which may be spelled `3.0` or `1e3`.
#[inline]
pub(super) fn integer<T: TryFrom<i64>>(text: &str) -> Option<T> {
    let value = text.parse().ok().or_else(|| i64::try_from(decimal(text, 19, 0)?).ok())?;
    T::try_from(value).ok()
}

/// A number in units of `10^-scale`.
pub(super) fn decimal(text: &str, precision: u8, scale: u8) -> Option<i128> {
    let numeral = Numeral::of(text)?;
    let (count, exponent) = numeral.significant();
    if count == 0 {
        return Some(0);
    }
    let zeros = u32::try_from(exponent + i64::from(scale)).ok()?;
    if count + zeros as usize > usize::from(precision.min(38)) {
        return None;
    }
    let digits = numeral.digits().take(count).fold(0, |n, digit| n * 10 + i128::from(digit - b'0'));
    Some(digits * 10_i128.pow(zeros) * if text.starts_with('-') { -1 } else { 1 })
}

/// The float that has these digits.
#[inline]
pub(super) fn float64(text: &str) -> Option<f64> {
    let value: f64 = text.parse().ok()?;
    // Any 15 digits survive in a normal float.
    let fits = (text.len() <= 15 && value.is_normal())
        || keeps_digits(text, value, zmij::Buffer::new().format(value));
    fits.then_some(value)
}

/// The 32-bit float that has these digits, on its own or as a 64-bit float.
pub(super) fn float32(text: &str) -> Option<f32> {
    let value: f32 = text.parse().ok()?;
    let fits = keeps_digits(text, value.into(), zmij::Buffer::new().format(value))
        || float64(text) == Some(value.into());
    fits.then_some(value)
}

/// Whether `value`, the float nearest to `text`, prints as the same digits: at its shortest, or
/// to as many places as `text` has, as C's `%.17g` prints it.
fn keeps_digits(text: &str, value: f64, shortest: &str) -> bool {
    if text == shortest {
        return true;
    }
    // What reads as a float without being a numeral is NaN or infinity by name.
    let Some(numeral) = Numeral::of(text) else { return true };
    let (count, exponent) = numeral.significant();
    let same = |other: &str| {
        Numeral::of(other).is_some_and(|other| {
            other.significant() == (count, exponent)
                && other.digits().take(count).eq(numeral.digits().take(count))
        })
    };
    // No float has as many as 800 digits.
    count == 0 || same(shortest) || (count < 800 && same(&format!("{value:.*e}", count - 1)))
}

/// A number as it is written, without its sign.
struct Numeral<'a> {
    whole: &'a [u8],
    fraction: &'a [u8],
    exponent: i32,
}

impl<'a> Numeral<'a> {
    fn of(text: &'a str) -> Option<Self> {
        let mut rest = Cursor(text.as_bytes());
        rest.sign();
        let whole = rest.digits();
        let fraction = if rest.eat(b'.') { rest.digits() } else { &[] };
        let exponent = match rest.0 {
            [] => 0,
            [b'e' | b'E', tail @ ..] => {
                // An exponent too long to read is out of every range.
                text[text.len() - tail.len()..].parse().ok().or_else(|| {
                    let mut tail = Cursor(tail);
                    tail.sign();
                    (!tail.digits().is_empty() && tail.0.is_empty()).then_some(i32::MAX)
                })?
            }
            _ => return None,
        };
        (whole.len() + fraction.len() > 0).then_some(Self { whole, fraction, exponent })
    }

    /// The digits from the first that is not zero.
    fn digits(&self) -> impl Iterator<Item = u8> {
        self.whole.iter().chain(self.fraction).copied().skip_while(|&digit| digit == b'0')
    }

    /// How many digits lie between the outer zeros, and the power of ten of the last of them.
    fn significant(&self) -> (usize, i64) {
        let backwards = self.whole.iter().chain(self.fraction).rev();
        let zeros = backwards.take_while(|&&digit| digit == b'0').count();
        let exponent = i64::from(self.exponent) + zeros as i64 - self.fraction.len() as i64;
        (self.digits().count().saturating_sub(zeros), exponent)
    }
}

/// A date, perhaps with a time, perhaps with a zone.
#[derive(Clone, Copy)]
pub(super) enum Moment {
    /// Days since 1970.
    Date(i64),
    /// Microseconds since 1970 on the wall clock.
    Timestamp(i64),
    /// Microseconds since 1970 in UTC.
    Instant(i64),
}

impl Moment {
    pub(super) fn of(text: &str) -> Option<Self> {
        let mut rest = Cursor(text.as_bytes());
        let days = rest.date()?;
        if rest.0.is_empty() {
            return Some(Self::Date(days));
        }
        (rest.eat(b'T') || rest.eat(b' ') || rest.eat(b't')).then_some(())?;
        let local = i128::from(days) * i128::from(MICROS_PER_DAY) + i128::from(rest.time()?);
        if rest.0.is_empty() {
            return local.try_into().ok().map(Self::Timestamp);
        }
        (local - i128::from(rest.offset()?)).try_into().ok().map(Self::Instant)
    }
}

/// A date, or a timestamp at midnight.
pub(super) fn date(text: &str) -> Option<i32> {
    match Moment::of(text)? {
        Moment::Date(days) => days.try_into().ok(),
        Moment::Timestamp(at) if at % MICROS_PER_DAY == 0 => (at / MICROS_PER_DAY).try_into().ok(),
        _ => None,
    }
}

/// A timestamp, or a date as its midnight.
pub(super) fn timestamp(text: &str) -> Option<i64> {
    match Moment::of(text)? {
        Moment::Date(days) => days.checked_mul(MICROS_PER_DAY),
        Moment::Timestamp(micros) => Some(micros),
        Moment::Instant(_) => None,
    }
}

pub(super) fn instant(text: &str) -> Option<i64> {
    match Moment::of(text)? {
        Moment::Instant(micros) => Some(micros),
        _ => None,
    }
}

/// A date and time without its offset from UTC, which leaves the local time as it was typed.
///
/// Editors add their own offset to every time that they save. Any other text is only trimmed,
/// and so is a time marked as UTC: it has been converted, and what was typed is unknown.
///
/// ```
/// use geostrata_model::convert::without_offset;
///
/// assert_eq!(without_offset("2026-08-25T16:30:00+02:00"), "2026-08-25T16:30:00");
/// assert_eq!(without_offset("2026-08-25T14:30:00Z"), "2026-08-25T14:30:00Z");
/// ```
pub fn without_offset(text: &str) -> &str {
    let text = text.trim_ascii();
    // The signs of a date come before the first colon, and that of an offset after it.
    match text.rsplit_once(['+', '-']) {
        Some((local, _)) if local.contains(':') && instant(text).is_some() => local.trim_ascii(),
        _ => text,
    }
}

pub(super) fn time(text: &str) -> Option<i64> {
    let mut rest = Cursor(text.as_bytes());
    rest.time().filter(|_| rest.0.is_empty())
}

/// The bytes that pairs of hexadecimal digits stand for.
pub(super) fn hex(text: &str) -> Option<Vec<u8>> {
    let (pairs, []) = text.as_bytes().as_chunks::<2>() else { return None };
    let mut bytes = Vec::with_capacity(pairs.len());
    for &[high, low] in pairs {
        bytes.push((char::from(high).to_digit(16)? << 4 | char::from(low).to_digit(16)?) as u8);
    }
    Some(bytes)
}

/// The text that is still to be read.
struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn eat(&mut self, byte: u8) -> bool {
        let found = self.0.first() == Some(&byte);
        self.0 = &self.0[usize::from(found)..];
        found
    }

    fn sign(&mut self) -> Option<i64> {
        if self.eat(b'-') { Some(-1) } else { self.eat(b'+').then_some(1) }
    }

    fn digits(&mut self) -> &'a [u8] {
        let digits;
        (digits, self.0) =
            self.0.split_at(self.0.iter().take_while(|b| b.is_ascii_digit()).count());
        digits
    }

    /// A number of exactly two digits.
    fn pair(&mut self) -> Option<i64> {
        let [tens @ b'0'..=b'9', ones @ b'0'..=b'9', rest @ ..] = self.0 else { return None };
        self.0 = rest;
        Some(i64::from((tens - b'0') * 10 + (ones - b'0')))
    }

    fn pair_after(&mut self, byte: u8) -> Option<i64> {
        self.eat(byte).then(|| self.pair())?
    }

    fn date(&mut self) -> Option<i64> {
        let year = match self.sign() {
            Some(sign) => sign * value(Some(self.digits()).filter(|d| (6..=7).contains(&d.len()))?),
            None => self.pair()? * 100 + self.pair()?,
        };
        day_number(year, self.pair_after(b'-')?, self.pair_after(b'-')?)
    }

    fn time(&mut self) -> Option<i64> {
        let (hour, minute) = (self.pair()?, self.pair_after(b':')?);
        let (mut second, mut micros) = (0, 0);
        if self.eat(b':') {
            second = self.pair()?;
            if self.eat(b'.') {
                let digits = self.digits();
                let (kept, finer) = digits.split_at(digits.len().min(6));
                (!kept.is_empty() && finer.iter().all(|&digit| digit == b'0')).then_some(())?;
                micros = value(kept) * 10_i64.pow(6 - kept.len() as u32);
            }
        }
        let total = ((hour * 60 + minute) * 60 + second) * MICROS_PER_SECOND + micros;
        (minute < 60 && second < 60 && total <= MICROS_PER_DAY).then_some(total)
    }

    /// The zone that ends the text, in microseconds ahead of UTC.
    fn offset(&mut self) -> Option<i64> {
        self.eat(b' ');
        if matches!(self.0, b"Z" | b"z" | b"UTC") {
            return Some(0);
        }
        let (sign, hours) = (self.sign()?, self.pair().filter(|&hours| hours < 24)?);
        let mut sixtieths = || {
            if self.0.is_empty() {
                return Some(0);
            }
            self.eat(b':');
            self.pair().filter(|&n| n < 60)
        };
        let seconds = (hours * 60 + sixtieths()?) * 60 + sixtieths()?;
        self.0.is_empty().then_some(sign * seconds * MICROS_PER_SECOND)
    }
}

fn value(digits: &[u8]) -> i64 {
    digits.iter().fold(0, |n, digit| n * 10 + i64::from(digit - b'0'))
}
