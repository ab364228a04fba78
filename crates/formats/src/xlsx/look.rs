//! What a number format says of how a value is shown.

use super::EMPTY_TEXT_FORMAT;

/// What laboratories put beside a number that is a limit or an estimate, and not a measurement.
const SIGNS: [char; 5] = ['<', '>', '≤', '≥', '~'];
const QUALIFIERS: [&str; 8] = ["U", "UJ", "J", "J+", "J-", "ND", "BDL", "LOD"];

/// A number format. It has up to three sections, each for some numbers.
#[derive(Clone, Default)]
pub(super) struct NumberFormat {
    sections: Vec<Look>,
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

impl NumberFormat {
    pub(super) fn of(code: &str) -> Self {
        let mut characters = code.chars();
        let mut sections = vec![Look::read(&mut characters)];
        while !characters.as_str().is_empty() && sections.len() < 3 {
            sections.push(Look::read(&mut characters));
        }
        Self { sections, is_empty_text: code == EMPTY_TEXT_FORMAT }
    }

    /// Whether it shows some number as more than its value: with a qualifier, or as a code.
    pub(super) fn adds_meaning(&self) -> bool {
        self.sections.iter().any(|look| {
            look.qualifier.is_some() || look.digits > 1 && look.decimals == 0 && !look.has_time
        })
    }

    /// The section for a value, and the value that it shows. A section for negative numbers
    /// that has a qualifier shows it in place of the sign.
    pub(super) fn look(&self, value: f64) -> (&Look, f64) {
        static GENERAL: Look = Look {
            digits: 0,
            decimals: 0,
            has_date: true,
            has_time: false,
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
                    words.has_number |= "0#?Gg".contains(character);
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
        let qualifies = |text: &str| {
            text.contains(SIGNS)
                || text.split([' ', '(', ')']).any(|word| QUALIFIERS.contains(&word))
        };
        Self {
            digits: zeros(whole),
            decimals: zeros(fraction),
            has_date: bare.contains(['d', 'y']) || !has_time,
            has_time,
            qualifier: Some(words)
                .filter(|words| qualifies(&words.before) || qualifies(&words.after)),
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
