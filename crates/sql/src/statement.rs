//! A text as statements, each of a kind that can be run.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::sql::sqlparser::ast::{self, TableFactor, Visit, Visitor};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use geostrata_model::{Error, Result, Value};

use crate::fields::folded;
use crate::syntax::{self, MAX_DEPTH, is_space};

/// How many queries and joins one statement may have. Each is a level of its plan.
const MAX_QUERIES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verb {
    Read,
    Write,
    Begin,
    Commit,
    Rollback,
}

/// How a statement spelled its words, by their lower case.
#[derive(Default)]
pub(crate) struct Spellings {
    /// Those after AS.
    pub aliases: HashMap<String, String>,
    /// The rest, where they are not in lower case.
    pub others: HashMap<String, String>,
}

pub(crate) struct Statement {
    pub tree: ast::Statement,
    pub spellings: Arc<Spellings>,
    pub line: u64,
    verb: Verb,
}

impl Statement {
    pub fn verb(&self) -> Verb {
        self.verb
    }
}

/// Whether a text ends with the semicolon of a statement, or has nothing in it to run.
pub fn is_complete(text: &str) -> bool {
    match syntax::tokens(text) {
        Ok(all) => {
            all.iter().rfind(|it| !is_space(it)).is_none_or(|it| it.token == Token::SemiColon)
        }
        Err(error) => !["Unterminated", "EOF"].iter().any(|open| error.message().contains(open)),
    }
}

pub(crate) fn parse(text: &str, parameters: &[Value]) -> Result<Vec<Statement>> {
    let mut tokens = syntax::tokens(text.trim_start_matches('\u{feff}'))?;
    tokens.retain(|token| !is_space(token));
    let tokens = bind(tokens, parameters)?;
    let each = tokens.split(|token| token.token == Token::SemiColon);
    syntax::with_room(|| each.filter(|tokens| !tokens.is_empty()).map(statement).collect())
}

/// Puts each parameter in as a literal token, so that no value is ever read as SQL.
fn bind(tokens: Vec<TokenWithSpan>, parameters: &[Value]) -> Result<Vec<TokenWithSpan>> {
    let (mut next, mut most, mut bound) = (0, 0, Vec::with_capacity(tokens.len()));
    for given in tokens {
        let Token::Placeholder(name) = &given.token else {
            bound.push(given);
            continue;
        };
        next += usize::from(name == "?");
        let number = if name == "?" { next } else { name[1..].parse().unwrap_or(0) };
        most = number.max(most);
        let missing = || Error::invalid(format!("there is no value for the parameter {name}"));
        let mut token = match parameters.get(number.wrapping_sub(1)).ok_or_else(missing)? {
            Value::Null => Token::make_keyword("NULL"),
            Value::Boolean(value) => Token::make_keyword(if *value { "TRUE" } else { "FALSE" }),
            Value::Integer(value) => Token::Number(value.to_string(), false),
            Value::Float(value) => Token::Number(format!("{value:?}"), false),
            Value::Text(text) => Token::SingleQuotedString(text.clone()),
            Value::Binary(bytes) | Value::Geometry(bytes) => syntax::bytes(bytes),
        };
        if let Token::Number(digits, _) = &mut token
            && digits.starts_with('-')
        {
            digits.remove(0);
            bound.push(TokenWithSpan::new(Token::Minus, given.span));
        }
        bound.push(TokenWithSpan::new(token, given.span));
    }
    let given = parameters.len();
    let spare = || Error::invalid(format!("{given} parameters are given, and {most} are used"));
    (most == given).then_some(bound).ok_or_else(spare)
}

fn statement(tokens: &[TokenWithSpan]) -> Result<Statement> {
    use Keyword::{ALL, AS, EXCEPT, INTERSECT, JOIN, SELECT, UNION};
    let (mut spellings, mut queries, mut before) = (Spellings::default(), 0, Keyword::NoKeyword);
    for (index, token) in tokens.iter().enumerate() {
        let Token::Word(word) = &token.token else { continue };
        let key = folded(&word.value);
        // In a CAST, what follows AS is a type.
        let may_be_type = tokens.get(index + 1).is_some_and(|next| next.token == Token::RParen);
        if before == AS && !may_be_type {
            spellings.aliases.entry(key).or_insert_with(|| word.value.clone());
        } else if key != word.value {
            spellings.others.entry(key).or_insert_with(|| word.value.clone());
        }
        // DataFusion takes these, and then ignores how often a row is there.
        if matches!(before, EXCEPT | INTERSECT) && word.keyword == ALL {
            return Err(Error::invalid("EXCEPT ALL and INTERSECT ALL are not supported")
                .with_hint("leave out ALL, or number equal rows with row_number()"));
        }
        before = word.keyword;
        queries += usize::from(matches!(before, SELECT | JOIN | UNION | EXCEPT | INTERSECT));
    }
    if queries > MAX_QUERIES {
        let text = format!("a statement may have at most {MAX_QUERIES} SELECTs, JOINs and UNIONs");
        return Err(Error::invalid(text));
    }
    let mut parser = syntax::parser(tokens.to_vec(), MAX_DEPTH)?;
    let mut tree = parser.parse_statement().map_err(syntax::unreadable)?;
    syntax::end(&parser, "the end of the statement")?;
    syntax::tidy(&mut tree, MAX_DEPTH)?;
    crate::using::spell_out(&mut tree)?;
    tree.visit(&mut NoSample).break_value().map_or(Ok(()), Err)?;
    let verb = verb(&tree).ok_or_else(|| {
        let first = tokens[0].token.to_string().to_uppercase();
        Error::invalid(format!("this {first} statement is not supported")).with_hint(
            "there are SELECT, INSERT, UPDATE, DELETE, BEGIN, COMMIT, ROLLBACK, EXPLAIN, DESCRIBE \
             and SHOW TABLES; `strata table` defines tables, and `strata import` reads files",
        )
    })?;
    Ok(Statement { tree, spellings: spellings.into(), line: tokens[0].span.start.line, verb })
}

/// Refuses TABLESAMPLE, which DataFusion would ignore.
struct NoSample;

impl Visitor for NoSample {
    type Break = Error;

    fn pre_visit_table_factor(&mut self, table: &TableFactor) -> ControlFlow<Error> {
        match table {
            TableFactor::Table { sample: Some(_), .. }
            | TableFactor::Derived { sample: Some(_), .. } => ControlFlow::Break(
                Error::invalid("TABLESAMPLE is not supported")
                    .with_hint("WHERE random() < 0.1 keeps about a tenth of the rows"),
            ),
            _ => ControlFlow::Continue(()),
        }
    }
}

fn verb(tree: &ast::Statement) -> Option<Verb> {
    use ast::Statement::*;
    Some(match tree {
        Query(query)
            if !matches!(
                *query.body,
                ast::SetExpr::Insert(_) | ast::SetExpr::Update(_) | ast::SetExpr::Delete(_)
            ) =>
        {
            Verb::Read
        }
        ExplainTable { .. } => Verb::Read,
        ShowTables { .. } if tree.to_string() == "SHOW TABLES" => Verb::Read,
        Explain { statement, .. } if matches!(**statement, Query(_)) => Verb::Read,
        Insert(_) | Update(_) | Delete(_) => Verb::Write,
        StartTransaction { modes, statements, .. } if modes.is_empty() && statements.is_empty() => {
            Verb::Begin
        }
        Commit { chain: false, .. } => Verb::Commit,
        Rollback { chain: false, savepoint: None } => Verb::Rollback,
        _ => return None,
    })
}

/// A query of ours, to be filled in with parts of the user's.
pub(crate) fn template(text: &str) -> Result<Box<ast::Query>> {
    syntax::parser(syntax::tokens(text)?, MAX_DEPTH)?.parse_query().map_err(syntax::unreadable)
}
