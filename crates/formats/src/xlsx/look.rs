//! What a number format says of how a value is shown.

use super::EMPTY_TEXT_FORMAT;

/// What laboratories put beside a number that is a limit or an estimate, and not a measurement.
const SIGNS: [char; 5] = ['<', '>', '≤', '≥', '~'];
const QUALIFIERS: [&str; 5] = ["BDL", "LOD", "LOQ", "MDL", "EMPC"];
/// One or two of these after a number are flags, such as `U`, `UJ` or `J+`, and no unit.
const FLAGS: &str = "BDEHJNPQRUX*+-";
/// Words before a number that leave it a number. Any other makes a code or a limit of it.
const CURRENCIES: [&str; 16] = [
    "USD", "EUR", "GBP", "CHF", "CAD", "AUD", "NZD", "SEK", "NOK", "DKK", "JPY", "INR", "kr", "Fr",
    "Rs", "R",
];

/// A number format. It has up to three sections for numbers, and one for text.
#[derive(Clone, Default)]
pub(super) struct NumberFormat {
    sections: Vec<Look>,
    /// What it puts around a text, where that changes the meaning.
    pub(super) text: Option<Qualifier>,
    pub(super) is_empty_text: bool,
}

/// One section of a number format.
#[derive(Clone, Default)]
pub(super) struct Look {
    /// The digits that are always shown before the point.
    pub(super) digits: usize,
    /// And after it.
    pub(super) decimals: usize,
    pub(super) has_date: bool,
    pub(super) has_time: bool,
    /// Whether it shows a date without its year or its day, as Excel does for a typed `1-2`.
    pub(super) is_partial_date: bool,
    /// The unit after the number, or `%` for a percentage. It may be empty.
    pub(super) unit: String,
    /// Whether it is the section for text.
    is_for_text: bool,
    /// What stands before and after the number, where that changes its meaning: `<`, say.
    pub(super) qualifier: Option<Qualifier>,
    /// The comparison in brackets that a number must pass, as in `[<0.005]`.
    condition: Option<(String, f64)>,
}

#[derive(Clone, Default)]
pub(super) struct Qualifier {
    pub(super) before: String,
    pub(super) after: String,
    /// Whether the number is shown at all.
    pub(super) has_number: bool,
}

impl Qualifier {
    /// Whether these words make something else of a number than an amount.
    fn changes_meaning(&self) -> bool {
        let words = |text: &'_ str| {
            let words = text.split([' ', '(', ')', ',']).filter(|word| !word.is_empty());
            Vec::from_iter(words.map(str::to_owned))
        };
        let is_flag = |word: &String| {
            QUALIFIERS.contains(&word.as_str())
                || word.len() <= 2
                    && word.chars().all(|it| FLAGS.contains(it))
                    && !word.starts_with(['+', '-'])
        };
        let is_label = |word: &String| {
            let is_currency =
                CURRENCIES.contains(&word.trim_end_matches('.')) || word.contains('$');
            word.contains(char::is_alphabetic) && !(is_currency && self.has_number)
        };
        self.before.contains(SIGNS)
            || self.after.contains(SIGNS)
            || words(&self.before).iter().any(|word| is_label(word) || word == "*")
            || words(&self.after).iter().any(is_flag)
    }
}

impl NumberFormat {
    pub(super) fn of(code: &str) -> Self {
        let mut characters = code.chars();
        let mut sections = vec![Look::read(&mut characters)];
        while !characters.as_str().is_empty() && sections.len() < 4 {
            sections.push(Look::read(&mut characters));
        }
        let text = sections.last().filter(|look| look.is_for_text);
        let text = text.and_then(|look| look.qualifier.clone());
        if sections.len() == 4 || sections.len() > 1 && sections.iter().any(|it| it.is_for_text) {
            sections.pop();
        }
        Self { sections, text, is_empty_text: code == EMPTY_TEXT_FORMAT }
    }

    /// Whether it shows some number with a qualifier.
    pub(super) fn has_qualifier(&self) -> bool {
        self.sections.iter().any(|look| look.qualifier.is_some())
    }

    /// The section for a value, and the value that it shows. A section for negative numbers
    /// that has a qualifier shows it in place of the sign.
    pub(super) fn look(&self, value: f64) -> (&Look, f64) {
        static GENERAL: Look = Look {
            digits: 0,
            decimals: 0,
            has_date: true,
            has_time: false,
            is_partial_date: false,
            unit: String::new(),
            is_for_text: false,
            qualifier: None,
            condition: None,
        };
        let (look, shown) = match &self.sections[..] {
            all if all.iter().any(|look| look.condition.is_some()) => {
                (all.iter().find(|look| look.admits(value)), value)
            }
            [_, negative, ..] if value < 0.0 => (Some(negative), -value),
            [_, _, zero] if value == 0.0 => (Some(zero), value),
            all => (all.first(), value),
        };
        let look = look.unwrap_or(&GENERAL);
        (look, if look.qualifier.is_some() { shown } else { value })
    }
}

impl Look {
    /// Reads up to the next semicolon.
    fn read(characters: &mut std::str::Chars<'_>) -> Self {
        let mut bare = String::new();
        let mut words = Qualifier::default();
        let mut condition = None;
        while let Some(character) = characters.next() {
            let mut until =
                |end: char| String::from_iter(characters.by_ref().take_while(|&next| next != end));
            let literal = match character {
                ';' => break,
                '"' => until('"'),
                '[' => {
                    let inside = until(']');
                    let number = inside.trim_start_matches(['<', '>', '=']);
                    let comparison = inside[..inside.len() - number.len()].to_owned();
                    condition =
                        condition.or(number.trim().parse().ok().map(|limit| (comparison, limit)));
                    continue;
                }
                '\\' => String::from_iter(characters.next()),
                '_' | '*' => {
                    characters.next();
                    continue;
                }
                _ if SIGNS.contains(&character) || character == ' ' => character.to_string(),
                _ => {
                    words.has_number |= "0#?Gg@".contains(character);
                    bare.push(character.to_ascii_lowercase());
                    continue;
                }
            };
            if words.has_number { words.after += &literal } else { words.before += &literal }
        }
        // Percentages, exponents, fractions and thousands show another number than is stored.
        let is_plain = !bare.contains(['%', 'e', '/']) && !bare.ends_with(',');
        let (whole, fraction) = bare.split_once('.').unwrap_or((&bare, ""));
        let zeros = |digits: &str| if is_plain { digits.matches('0').count().min(30) } else { 0 };
        let has_time = bare.contains(['h', 's']);
        let has_unit = is_plain && words.after.contains(char::is_alphabetic);
        let unit = match bare.contains('%') {
            true => "%",
            false if has_unit => words.after.trim(),
            false => "",
        };
        Self {
            digits: zeros(whole),
            decimals: zeros(fraction),
            has_date: bare.contains(['d', 'y']) || !has_time,
            has_time,
            is_partial_date: !has_time
                && bare.contains('m')
                && bare.contains('d') != bare.contains('y'),
            unit: unit.to_owned(),
            is_for_text: bare.contains('@'),
            qualifier: Some(words).filter(Qualifier::changes_meaning),
            condition,
        }
    }

    fn admits(&self, value: f64) -> bool {
        self.condition.as_ref().is_none_or(|(comparison, limit)| match value.partial_cmp(limit) {
            Some(std::cmp::Ordering::Less) => comparison.contains('<'),
            Some(std::cmp::Ordering::Greater) => comparison.contains('>'),
            _ => comparison.contains('='),
        })
    }
}
