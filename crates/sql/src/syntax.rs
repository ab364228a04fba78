//! From text to a syntax tree whose depth is safe to work with.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList,
    FunctionArguments, Ident, ObjectName, Select, VisitMut, VisitorMut,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};
use geostrata_model::{Error, ErrorKind, Result, folded};

/// How deep an expression may be. A chain of ANDs or ORs counts as a balanced tree.
pub(crate) const MAX_DEPTH: usize = 100;
/// How many tokens may follow each other with no comma. The parser makes a level of every two.
const MAX_RUN: usize = 10_000;
/// How many levels there may be, in all, of the kinds that the parser does not count.
const MAX_UNCOUNTED: usize = 16;
/// The parser takes tens of kilobytes of stack for each statement inside another.
const STACK_BYTES: usize = 64 << 20;

/// PostGIS's operator for `ST_Distance`.
const DISTANCE: &str = "<->";

/// Parses on a thread that has stack enough, whatever the caller's has.
pub(crate) fn with_room<T: Send>(parse: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, parse);
        let thread = thread
            .map_err(|cause| Error::new(ErrorKind::Io, "cannot start a thread").because(cause))?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

pub(crate) fn tokens(text: &str) -> Result<Vec<TokenWithSpan>> {
    let tokens = Tokenizer::new(&GenericDialect, text).tokenize_with_location();
    let mut tokens = tokens.map_err(|error| unreadable(error.into()))?;
    // The generic dialect reads `<->` as two tokens.
    tokens.dedup_by(|next, first| {
        let is_distance = first.token == Token::Lt && next.token == Token::Arrow;
        if is_distance {
            first.token = Token::CustomBinaryOperator(DISTANCE.to_owned());
            first.span.end = next.span.end;
        }
        is_distance
    });
    Ok(tokens)
}

/// Whether a text ends inside a quote or a comment. The tokenizer says so only in its message.
pub(crate) fn ends_inside_token(text: &str) -> bool {
    let failure = Tokenizer::new(&GenericDialect, text).tokenize().err();
    failure.is_some_and(|it| ["Unterminated", "EOF"].iter().any(|open| it.message.contains(open)))
}

pub(crate) fn is_space(token: &TokenWithSpan) -> bool {
    matches!(token.token, Token::Whitespace(_))
}

fn too_deep(limit: usize) -> Error {
    Error::invalid(format!("it is nested too deeply: the limit is {limit} levels"))
}

pub(crate) fn unreadable(error: ParserError) -> Error {
    match error {
        ParserError::RecursionLimitExceeded => Error::invalid("it is nested too deeply"),
        ParserError::TokenizerError(text) | ParserError::ParserError(text) => {
            let text = text.replace("Expected:", "expected").replace("found:", "found");
            let text = text.replace("at Line:", "at line").replace("Column:", "column");
            Error::invalid(format!("syntax error: {}", text.replace("found EOF", "found the end")))
        }
    }
}

/// Refuses nesting without brackets, such as `ARRAY<ARRAY<…`, which the parser follows without end.
fn check_uncounted(tokens: &[TokenWithSpan]) -> Result<()> {
    use Keyword::{ARRAY, INTERVAL, MAP, MATCH_RECOGNIZE, PIVOT, STRUCT, UNPIVOT};
    let keyword = |token: &Token| match token {
        Token::Word(word) => word.keyword,
        _ => Keyword::NoKeyword,
    };
    let all = tokens.iter().filter(|token| !is_space(token)).map(|token| &token.token);
    let mut levels = 0;
    for (token, next) in all.clone().zip(all.skip(1)) {
        levels += usize::from(match (keyword(token), next) {
            (MATCH_RECOGNIZE, Token::LParen) => {
                return Err(Error::invalid("MATCH_RECOGNIZE is not supported"));
            }
            (ARRAY | MAP | STRUCT, Token::Lt) | (PIVOT | UNPIVOT, Token::LParen) => true,
            (UNPIVOT, _) => matches!(keyword(next), Keyword::INCLUDE | Keyword::EXCLUDE),
            (INTERVAL, _) => keyword(next) == INTERVAL,
            _ => *token == Token::RBracket && *next == Token::LBracket,
        });
    }
    if levels > MAX_UNCOUNTED { Err(too_deep(MAX_UNCOUNTED)) } else { Ok(()) }
}

/// A parser of the tokens, with every name in lower case.
pub(crate) fn parser(mut tokens: Vec<TokenWithSpan>, depth: usize) -> Result<Parser<'static>> {
    check_uncounted(&tokens)?;
    // For each open bracket: the tokens since the last comma, and the longest such run before.
    let mut runs = vec![(0, 0)];
    for token in tokens.iter_mut().filter(|token| !is_space(token)) {
        let mut length = 1;
        match &mut token.token {
            Token::Word(word) => word.value = folded(&word.value),
            Token::LParen | Token::LBracket => runs.push((0, 0)),
            Token::RParen | Token::RBracket if runs.len() > 1 => {
                length += runs.pop().map_or(0, |(run, longest)| usize::max(run, longest));
            }
            _ => {}
        }
        if runs.len() > depth + 1 {
            return Err(too_deep(depth));
        }
        let Some((run, longest)) = runs.last_mut() else { continue };
        *run += length;
        if *run > MAX_RUN {
            return Err(Error::invalid(format!(
                "an expression has over {MAX_RUN} words and signs"
            ))
            .with_hint("write a long list of choices as IN (a, b, c)"));
        }
        if token.token == Token::Comma {
            (*run, *longest) = (0, usize::max(*run, *longest));
        }
    }
    let dialect = crate::dialect::for_tokens(tokens.len());
    let parser = Parser::new(dialect).with_recursion_limit(2 * depth + 8);
    Ok(parser.with_tokens_with_locations(tokens))
}

/// Fails unless the parser has used all its tokens.
pub(crate) fn end(parser: &Parser<'_>, expected: &str) -> Result<()> {
    match parser.peek_token() {
        next if next.token == Token::EOF => Ok(()),
        next => parser.expected(expected, next).map_err(unreadable),
    }
}

/// Bytes as a literal.
pub(crate) fn bytes(bytes: &[u8]) -> Token {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    Token::HexStringLiteral(digits.filter_map(|digit| char::from_digit(digit.into(), 16)).collect())
}

/// A call of a function.
pub(crate) fn call(name: &str, arguments: Vec<Expr>) -> Expr {
    let args = arguments.into_iter().map(|it| FunctionArg::Unnamed(FunctionArgExpr::Expr(it)));
    let list =
        FunctionArgumentList { duplicate_treatment: None, args: args.collect(), clauses: vec![] };
    Expr::Function(Function {
        name: ObjectName::from(vec![Ident::new(name)]),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(list),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

/// The operands of a chain of one operator, such as `a OR b OR c`.
pub(crate) fn operands(expr: Expr, of: &BinaryOperator) -> Vec<Expr> {
    let (mut waiting, mut found) = (vec![expr], Vec::new());
    while let Some(expr) = waiting.pop() {
        match expr {
            Expr::BinaryOp { left, op, right } if op == *of => waiting.extend([*right, *left]),
            other => found.push(other),
        }
    }
    found
}

/// Joins operands, in order, as a balanced tree.
pub(crate) fn chain(mut operands: Vec<Expr>, op: &BinaryOperator) -> Option<Expr> {
    if operands.len() < 2 {
        return operands.pop();
    }
    let right = Box::new(chain(operands.split_off(operands.len() / 2), op)?);
    Some(Expr::BinaryOp { left: Box::new(chain(operands, op)?), op: op.clone(), right })
}

/// Balances long chains, tells aggregates from functions of the same name, and checks the depth.
pub(crate) fn tidy(tree: &mut impl VisitMut, depth: usize) -> Result<()> {
    tree.visit(&mut Tidy { left: depth }).continue_value().ok_or_else(|| too_deep(depth))
}

struct Tidy {
    left: usize,
}

impl VisitorMut for Tidy {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        match expr {
            Expr::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => {
                let op = op.clone();
                let whole = std::mem::replace(expr, Expr::Tuple(Vec::new()));
                *expr = chain(operands(whole, &op), &op).expect("a chain has operands");
            }
            Expr::Function(call) => {
                if matches!(&call.args, FunctionArguments::List(list) if list.args.len() == 1)
                    && let name @ ("st_union" | "st_collect") = call.name.to_string().as_str()
                {
                    call.name = ObjectName::from(vec![Ident::new(format!("{name}_agg"))]);
                }
            }
            _ => {}
        }
        let Some(left) = self.left.checked_sub(1) else { return ControlFlow::Break(()) };
        self.left = left;
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        select.projection.iter_mut().for_each(crate::spatial::name_dump_field);
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        crate::spatial::spell_out_dump(expr);
        if let Expr::BinaryOp { left, op: BinaryOperator::Custom(op), right } = expr
            && op == DISTANCE
        {
            *expr = call("st_distance", vec![*left.clone(), *right.clone()]);
        }
        self.left += 1;
        ControlFlow::Continue(())
    }
}
