//! Values as text, regular expressions and SIMILAR TO, as PostgreSQL has them.

use std::cmp::Reverse;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use datafusion::common::DFSchema;
use datafusion::error::Result as Outcome;
use datafusion::logical_expr::{Expr, ExprSchemable, Like, Operator, binary_expr, lit};
use geostrata_model::Error;
use regex_syntax::ast::{self, Ast};

use super::kernel::function;
use super::same::Same;
use crate::error::theirs;

/// Turns a float or a time into text. Arrow would write `1.0` and `2020-01-01T00:00:00.500Z`,
/// where PostgreSQL writes `1` and `2020-01-01 00:00:00.5+00`.
pub(super) fn spell(value: &mut Expr, schema: &DFSchema) -> Outcome<()> {
    let ty = value.get_type(schema)?;
    if ty.is_floating() || matches!(ty, DataType::Timestamp(..) | DataType::Time64(_)) {
        let convert = function("to_text", &[ty], DataType::Utf8, |of| spelled(&of[0]));
        *value = convert.call(vec![std::mem::take(value)]);
    }
    Ok(())
}

fn spelled(values: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let respell = |text: &str| match values.data_type() {
        DataType::Float64 => float(text, 15),
        DataType::Float32 => float(text, 6),
        _ => time(text),
    };
    let texts = cast(values, &DataType::Utf8)?;
    let texts = texts.as_string::<i32>().iter().map(|text| text.map(respell));
    Ok(Arc::new(texts.collect::<StringArray>()))
}

/// A float has an exponent if it is below 0.0001, or has more whole digits than `digits`.
fn float(text: &str, digits: i32) -> String {
    let Ok(float) = text.parse::<f64>() else { return text.to_owned() };
    let scientific = format!("{float:e}");
    let parts = scientific.split_once('e').and_then(|(a, b)| Some((a, b.parse::<i32>().ok()?)));
    match parts {
        Some((_, exponent)) if (-4..digits).contains(&exponent) => float.to_string(),
        Some((mantissa, exponent)) => format!("{mantissa}e{exponent:+03}"),
        None => scientific.replace("inf", "Infinity"),
    }
}

fn time(text: &str) -> String {
    let (local, zone) = text.strip_suffix('Z').map_or((text, ""), |local| (local, "+00"));
    let has_fraction = local.rsplit(':').next().is_some_and(|seconds| seconds.contains('.'));
    let local = if has_fraction { local.trim_end_matches('0') } else { local };
    format!("{}{zone}", local.replace('T', " "))
}

pub(super) fn is_regex_match(op: Operator) -> bool {
    use Operator::{RegexIMatch, RegexMatch, RegexNotIMatch, RegexNotMatch};
    matches!(op, RegexMatch | RegexIMatch | RegexNotMatch | RegexNotIMatch)
}

pub(super) fn literal(value: &Expr) -> Option<&str> {
    value.as_literal()?.try_as_str()?
}

/// Text that is no longer a literal, and so is not respelled again when a plan is used in another.
fn settled(text: String) -> Expr {
    Same::plain(lit(text))
}

/// Replaces each backslash and the letter after it, if `respell` has something for that letter.
fn with_escapes(text: &str, respell: fn(char) -> Option<&'static str>) -> String {
    let mut result = String::new();
    let mut letters = text.chars();
    while let Some(letter) = letters.next() {
        let escaped = if letter == '\\' { letters.next() } else { None };
        match escaped.and_then(respell) {
            Some(other) => result.push_str(other),
            None => result.extend([letter].into_iter().chain(escaped)),
        }
    }
    result
}

/// Puts longer alternatives first, since PostgreSQL takes the longest that matches and the `regex`
/// crate the first. Returns whether the pattern has a group or a flag, which has to keep its place.
fn longest_first(pattern: &mut Ast) -> bool {
    let each = |parts: &mut [Ast]| parts.iter_mut().map(longest_first).filter(|it| *it).count() > 0;
    match pattern {
        Ast::Group(group) => longest_first(&mut group.ast) || group.is_capturing(),
        Ast::Repetition(repeated) => longest_first(&mut repeated.ast),
        Ast::Concat(parts) => each(&mut parts.asts),
        Ast::Alternation(options) => {
            let is_fixed = each(&mut options.asts);
            let length =
                |it: &Ast| regex_syntax::parse(&it.to_string()).ok()?.properties().minimum_len();
            if !is_fixed {
                options.asts.sort_by_cached_key(|option| Reverse(length(option)));
            }
            is_fixed
        }
        // These hold for all that follows them.
        Ast::Flags(_) => true,
        _ => false,
    }
}

/// Respells a constant pattern for the `regex` crate. In PostgreSQL a dot matches a line break too,
/// `\y` is the edge of a word, and `\b` is a backspace.
pub(super) fn respell_regex(pattern: &mut Expr) {
    let Some(text) = literal(pattern) else { return };
    let mut respelled = with_escapes(text, |letter| match letter {
        'b' => Some(r"\x08"),
        'B' => Some(r"\\"),
        'y' => Some(r"\b"),
        'Y' => Some(r"\B"),
        'm' => Some(r"\b{start}"),
        'M' => Some(r"\b{end}"),
        'Z' => Some(r"\z"),
        _ => None,
    });
    if text.contains('|')
        && let Ok(mut parsed) = ast::parse::Parser::new().parse(&respelled)
    {
        longest_first(&mut parsed);
        respelled = parsed.to_string();
    }
    if text.contains(['.', '\\', '|']) {
        *pattern = settled(format!("(?s){respelled}"));
    }
}

/// Respells a constant replacement, in which `$` is a dollar sign and `\&` is the whole match.
pub(super) fn respell_replacement(replacement: &mut Expr) {
    if let Some(text) = literal(replacement) {
        *replacement = settled(with_escapes(&text.replace('$', "$$"), |letter| match letter {
            '&' => Some("${0}"),
            // A group that does not exist is empty, and keeps the backslash from a digit after it.
            '\\' => Some(r"\${none}"),
            _ => None,
        }));
    }
}

/// SIMILAR TO as a regular expression. DataFusion would take the pattern itself for one.
pub(super) fn similar_to(like: &Like) -> Outcome<Expr> {
    let Some(pattern) = literal(&like.pattern) else {
        let error = Error::invalid("the pattern of SIMILAR TO has to be text in quotes");
        return Err(theirs(error.with_hint("~ matches a regular expression from any source")));
    };
    let escape = like.escape_char.unwrap_or('\\');
    let mut regex = String::from("(?s)^(?:");
    let mut letters = pattern.chars();
    let mut in_class = false;
    while let Some(letter) = letters.next() {
        match letter {
            _ if letter == escape => {
                regex.extend(letters.next().into_iter().flat_map(|it| ['\\', it]))
            }
            '\\' => regex.push_str(r"\\"),
            '[' | ']' => {
                in_class = letter == '[';
                regex.push(letter);
            }
            _ if in_class => regex.push(letter),
            '%' => regex.push_str(".*"),
            '_' => regex.push('.'),
            '(' => regex.push_str("(?:"),
            '.' | '^' | '$' => regex.extend(['\\', letter]),
            _ => regex.push(letter),
        }
    }
    let op = if like.negated { Operator::RegexNotMatch } else { Operator::RegexMatch };
    Ok(binary_expr((*like.expr).clone(), op, settled(regex + ")$")))
}
