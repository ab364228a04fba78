//! Several queries, for the sheets of one workbook or the layers of one file.

use datafusion::sql::sqlparser::tokenizer::{Token, Whitespace};
use geostrata_model::{Error, Position, Result, folded};

use crate::query::Run;
use crate::statement::Verb;
use crate::{Answer, Sql, syntax};

/// One query's share of a file.
#[derive(Debug)]
pub struct Sheet {
    /// What a comment `-- sheet: NAME` before the query calls it. Without one, the second query is
    /// `query_2`, and a text's only query has no name.
    pub name: Option<String>,
    /// The rows.
    pub answer: Answer,
}

impl Sql {
    /// Starts each query of a text. They look each reference up once between them, so all show the
    /// same state whatever is written meanwhile.
    pub fn sheets(&self, text: &str) -> Result<Vec<Sheet>> {
        let statements = self.statements(text)?;
        if statements.is_empty() {
            return Err(Error::invalid("give at least one query"));
        }
        if statements.iter().any(|statement| statement.verb() != Verb::Read) {
            return Err(Error::invalid("only a query can be run here, and this would write"));
        }
        let several = statements.len() > 1;
        let shared = Run::new(self, None, Default::default()).catalog;
        let mut sheets: Vec<Sheet> = Vec::new();
        for (statement, name) in statements.into_iter().zip(names(text)?) {
            let name = name.or_else(|| several.then(|| format!("query_{}", sheets.len() + 1)));
            if let Some(name) = &name
                && sheets.iter().flat_map(|it| &it.name).any(|it| folded(it) == folded(name))
            {
                return Err(Error::invalid(format!("two sheets are called {name}")));
            }
            let line = Position::Line(statement.line);
            let answer = Run::of(shared.for_next(statement.spellings)).answer(statement.tree);
            let answer = answer.map_err(|error| if several { error.at(line) } else { error })?;
            sheets.push(Sheet { name, answer });
        }
        Ok(sheets)
    }
}

/// The name that a comment gives each statement.
fn names(text: &str) -> Result<Vec<Option<String>>> {
    let tokens = syntax::tokens(text.trim_start_matches('\u{feff}'))?;
    let statements = tokens.split(|token| token.token == Token::SemiColon);
    let name = |token: &Token| {
        let Token::Whitespace(Whitespace::SingleLineComment { comment, .. }) = token else {
            return None;
        };
        let (word, name) = comment.split_once(':')?;
        let is_name = word.trim().eq_ignore_ascii_case("sheet") && !name.trim().is_empty();
        is_name.then(|| name.trim().to_owned())
    };
    Ok(statements
        .filter(|tokens| !tokens.iter().all(syntax::is_space))
        .map(|tokens| tokens.iter().find_map(|token| name(&token.token)))
        .collect())
}
