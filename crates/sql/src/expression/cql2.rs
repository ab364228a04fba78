//! CQL2 text is nearly SQL. This respells the rest, token by token, so that one parser reads both.

use std::fmt::Write;

use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use geostrata_model::geometry::Kind;
use geostrata_model::{Error, Extent, Result};

use super::MapGeometry;
use crate::{spatial, syntax};

const KEYWORDS: [&str; 10] =
    ["AND", "OR", "NOT", "LIKE", "BETWEEN", "IN", "IS", "NULL", "TRUE", "FALSE"];
const RELATIONS: [&str; 8] =
    ["INTERSECTS", "EQUALS", "DISJOINT", "TOUCHES", "WITHIN", "OVERLAPS", "CROSSES", "CONTAINS"];

pub(super) fn respell(text: &str, map: MapGeometry<'_>) -> Result<Vec<TokenWithSpan>> {
    let mut tokens = syntax::tokens(text)?;
    tokens.retain(|token| !syntax::is_space(token));
    let (mut rest, mut out) = (&tokens[..], Vec::new());
    while let Some(first) = rest.first() {
        let (taken, respelled) = next(rest, map)?;
        out.extend(respelled.into_iter().map(|token| TokenWithSpan::new(token, first.span)));
        rest = &rest[taken..];
    }
    Ok(out)
}

/// How many of the tokens belong together, and what they are in SQL.
fn next(tokens: &[TokenWithSpan], map: MapGeometry<'_>) -> Result<(usize, Vec<Token>)> {
    use Token::*;
    let at = |index: usize| tokens.get(index).map_or(&EOF, |token| &token.token);
    let bare = |index| match at(index) {
        Word(word) if word.quote_style.is_none() => word.value.to_ascii_uppercase(),
        _ => String::new(),
    };
    let (name, is_call) = (bare(0), *at(1) == LParen);
    let word = match at(0) {
        Word(word) if !KEYWORDS.contains(&name.as_str()) => word,
        same @ (Word(_)
        | Number(..)
        | SingleQuotedString(_)
        | Comma
        | LParen
        | RParen
        | Eq
        | Neq
        | Lt
        | Gt
        | LtEq
        | GtEq
        | Plus
        | Minus
        | Mul
        | Div
        | Mod) => {
            return Ok((1, vec![same.clone()]));
        }
        other => return Err(Error::invalid(format!("syntax error: CQL2 has no {other} here"))),
    };
    let opens = is_call || ["Z", "M", "ZM", "EMPTY"].contains(&bare(1).as_str());
    if opens && (name == "BBOX" || Kind::from_name(&name).is_some()) {
        let (taken, text) = literal(tokens);
        let wkb = if name == "BBOX" { bbox(&text)? } else { spatial::from_text(&text)? };
        return Ok((taken, vec![syntax::bytes(&map(&wkb)?)]));
    }
    if !is_call {
        // A property may have a name that SQL reserves, and colons or dots in it.
        let (mut taken, mut whole) = (1, word.value.clone());
        while let (sign @ (Colon | Period), Word(more)) = (at(taken), at(taken + 1)) {
            (taken, whole) = (taken + 2, format!("{whole}{sign}{}", more.value));
        }
        return Ok((taken, vec![Token::make_word(&whole, Some('"'))]));
    }
    match (name.as_str(), at(2), at(3)) {
        ("DATE", text @ SingleQuotedString(_), RParen) => {
            Ok((4, vec![Token::make_keyword("DATE"), text.clone()]))
        }
        ("TIMESTAMP", text @ SingleQuotedString(_), RParen) => {
            Ok((4, vec![Token::make_keyword("TIMESTAMPTZ"), text.clone()]))
        }
        ("CASEI", ..) => Ok((1, vec![Token::make_word("lower", None)])),
        _ => match name.strip_prefix("S_").filter(|relation| RELATIONS.contains(relation)) {
            Some(relation) => Ok((1, vec![Token::make_word(&format!("ST_{relation}"), None)])),
            None => Err(Error::invalid(format!("{}(…) is not supported here", word.value))
                .with_hint(format!(
                    "there are CASEI, DATE('…'), TIMESTAMP('…'), BBOX and S_{}",
                    RELATIONS.join(", S_")
                ))),
        },
    }
}

/// The text of the geometry that the tokens start with, and how many of them it takes.
fn literal(tokens: &[TokenWithSpan]) -> (usize, String) {
    let (mut text, mut open) = (String::new(), 0);
    for (index, TokenWithSpan { token, .. }) in tokens.iter().enumerate() {
        let gap = if matches!(token, Token::Minus | Token::Plus) { "" } else { " " };
        let _ = write!(text, "{token}{gap}");
        open += i32::from(*token == Token::LParen) - i32::from(*token == Token::RParen);
        let is_empty = matches!(token, Token::Word(it) if it.value.eq_ignore_ascii_case("empty"));
        if open <= 0 && (*token == Token::RParen || is_empty) {
            return (index + 1, text);
        }
    }
    (tokens.len(), text)
}

fn bbox(text: &str) -> Result<Vec<u8>> {
    let inside = text.split_once('(').and_then(|(_, rest)| rest.trim_end().strip_suffix(')'));
    let number = |text: &str| text.trim().parse().ok().filter(|n: &f64| n.is_finite());
    let numbers: Option<Vec<f64>> = inside.and_then(|it| it.split(',').map(number).collect());
    match numbers.as_deref() {
        Some(&([x0, y0, x1, y1] | [x0, y0, _, x1, y1, _])) if y0 <= y1 && x0 <= x1 => {
            Ok(spatial::rectangle(Extent { x0, y0, x1, y1 }))
        }
        // It crosses the antimeridian.
        Some(&([x0, y0, x1, y1] | [x0, y0, _, x1, y1, _]))
            if y0 <= y1 && x0 <= 180.0 && x1 >= -180.0 =>
        {
            let half = |x0, x1| spatial::rectangle(Extent { x0, y0, x1, y1 });
            spatial::collect(&[&half(x0, 180.0), &half(-180.0, x1)])
        }
        _ => Err(Error::invalid("a BBOX is four numbers (west, south, east, north), or six")),
    }
}
