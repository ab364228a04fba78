//! A text as statements, each of a kind that can be run.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::sql::sqlparser::ast::{self, TableFactor, Visit, Visitor};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan};
use geostrata_core::SavedView;
use geostrata_model::{Error, Result, Value, folded, hint};

use crate::syntax::{self, MAX_DEPTH, is_space};

/// How many queries and joins one statement may have. Each is a level of its plan.
pub(crate) const MAX_QUERIES: usize = 256;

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
    /// How many queries and joins it has.
    pub queries: usize,
    /// What a CREATE VIEW defines, as it was written.
    pub view: Option<SavedView>,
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
        Err(_) => !syntax::ends_inside_token(text),
    }
}

/// Whether a text has only queries. One that cannot be read changes nothing either.
pub fn only_reads(text: &str, parameters: &[Value]) -> bool {
    parse(text, parameters).iter().flatten().all(|statement| statement.verb == Verb::Read)
}

pub(crate) fn parse(text: &str, parameters: &[Value]) -> Result<Vec<Statement>> {
    let text = text.trim_start_matches('\u{feff}');
    let mut tokens = syntax::tokens(text)?;
    tokens.retain(|token| !is_space(token));
    let tokens = bind(tokens, parameters)?;
    let each = tokens.split(|token| token.token == Token::SemiColon);
    let each = each.filter(|tokens| !tokens.is_empty());
    syntax::with_room(|| each.map(|tokens| statement(text, tokens)).collect())
}

pub(crate) const NOT_ONE_QUERY: &str = "a view has to be one query";

/// A text that is exactly one SELECT or the like, as a view's is.
pub(crate) fn query(text: &str, parameters: &[Value]) -> Result<Statement> {
    match <[Statement; 1]>::try_from(parse(text, parameters)?) {
        Ok([it]) if it.verb == Verb::Read && matches!(it.tree, ast::Statement::Query(_)) => Ok(it),
        _ => Err(Error::invalid(NOT_ONE_QUERY)),
    }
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

fn statement(text: &str, tokens: &[TokenWithSpan]) -> Result<Statement> {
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
    let unreadable = |error| crate::pivot::misplaced(tokens).unwrap_or(syntax::unreadable(error));
    let mut tree = parser.parse_statement().map_err(unreadable)?;
    syntax::end(&parser, "the end of the statement")?;
    syntax::tidy(&mut tree, MAX_DEPTH)?;
    crate::using::spell_out(&mut tree)?;
    tree.visit(&mut NoSample).break_value().map_or(Ok(()), Err)?;
    let verb = verb(&tree).ok_or_else(|| {
        let first = tokens[0].token.to_string().to_uppercase();
        Error::invalid(format!("this {first} statement is not supported")).with_hint(hint!(
            "there are SELECT, INSERT, UPDATE, DELETE, BEGIN, COMMIT, ROLLBACK, EXPLAIN, "
            "DESCRIBE, SHOW TABLES, CREATE VIEW and DROP VIEW; " {strata table}
            " defines tables, and " {strata import} " reads files"
        ))
    })?;
    let view = matches!(tree, ast::Statement::CreateView(_)).then(|| as_written(text, tokens));
    let line = tokens[0].span.start.line;
    Ok(Statement {
        tree,
        spellings: spellings.into(),
        line,
        queries,
        view: view.transpose()?,
        verb,
    })
}

/// The name and the query in `CREATE VIEW name AS query`, with their case and layout.
fn as_written(text: &str, tokens: &[TokenWithSpan]) -> Result<SavedView> {
    let is_as =
        |it: &TokenWithSpan| matches!(&it.token, Token::Word(it) if it.keyword == Keyword::AS);
    let (head, query) = tokens.split_at(tokens.iter().position(is_as).unwrap_or(0));
    let (Some(Token::Word(name)), [_, first, ..], Some(last)) =
        (head.last().map(|it| &it.token), query, query.last())
    else {
        return Err(Error::invalid("write CREATE [OR REPLACE] VIEW name AS query")
            .with_hint("name the columns in the query, with AS"));
    };
    let offset = |Location { line, column }: Location| {
        let lines = text.split_inclusive('\n').take((line as usize).saturating_sub(1));
        let start: usize = lines.map(str::len).sum();
        let before = text[start..].chars().take((column as usize).saturating_sub(1));
        start + before.map(char::len_utf8).sum::<usize>()
    };
    let query = text[offset(first.span.start)..offset(last.span.end)].to_owned();
    if syntax::tokens(&query)?.iter().any(|it| matches!(it.token, Token::Placeholder(_))) {
        return Err(Error::invalid("a view cannot have parameters"));
    }
    Ok(SavedView { name: name.value.clone(), query })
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
        ShowViews { .. } if tree.to_string() == "SHOW VIEWS" => Verb::Read,
        Explain { statement, .. } if matches!(**statement, Query(_)) => Verb::Read,
        Insert(_) | Update(_) | Delete(_) | CreateView(_) => Verb::Write,
        Drop { object_type: ast::ObjectType::View, cascade: false, .. } => Verb::Write,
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
