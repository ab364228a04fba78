//! Values as text, and SIMILAR TO, as PostgreSQL has them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use datafusion::common::DFSchema;
use datafusion::error::Result as Outcome;
use datafusion::logical_expr::{Expr, ExprSchemable, Like, Operator, binary_expr, lit};
use geostrata_model::Error;

use super::numbers::function;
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

/// SIMILAR TO as a regular expression. DataFusion would take the pattern itself for one.
pub(super) fn similar_to(like: &Like) -> Outcome<Expr> {
    let Some(pattern) = like.pattern.as_literal().and_then(|it| it.try_as_str()?) else {
        let error = Error::invalid("the pattern of SIMILAR TO has to be text in quotes");
        return Err(theirs(error.with_hint("~ matches a regular expression from any source")));
    };
    let escape = like.escape_char.unwrap_or('\\');
    let mut regex = String::from("(?s)^(?:");
    let mut letters = pattern.chars();
    let mut in_class = false;
    while let Some(letter) = letters.next() {
        match letter {
            _ if letter == escape => regex.extend(letters.next().into_iter().flat_map(|it| ['\\', it])),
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
    Ok(binary_expr((*like.expr).clone(), op, lit(regex + ")$")))
}
