//! Where statements are run from.

use std::sync::Arc;
use std::time::Duration;

use datafusion::sql::sqlparser::ast;
use geostrata_access::Session;
use geostrata_core::{Draft, Snapshot, Workspace};
use geostrata_model::{Error, Result, Rows, Value};

use crate::query::Run;
use crate::statement::{self, Statement, Verb};
use crate::{Answer, Cancel, Executed, Reply, Script, views, write};

/// How much a statement may take. The default is no limit.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    /// The time from its start until its last row has been read.
    pub time: Option<Duration>,
    /// The bytes that it holds to sort, join and group, and those that its functions build for a
    /// batch of rows. With this limit it writes no temporary files.
    pub memory: Option<usize>,
}

/// Runs SQL with what a session may see and do. It is cheap to make and to clone.
///
/// Every call blocks, so an async caller makes it on a thread that may.
#[derive(Clone)]
pub struct Sql {
    pub(crate) session: Session,
    pub(crate) at: String,
    pub(crate) limits: Limits,
    pub(crate) cancel: Cancel,
    pub(crate) parameters: Vec<Value>,
    pub(crate) given: Vec<(String, Arc<dyn Rows + Send>)>,
    /// Whether it reads only the tables and views of the draft that it is given, as a rule does.
    pub(crate) is_sealed: bool,
}

impl Sql {
    /// Reads and writes `default`.
    pub fn new(session: Session) -> Self {
        let (at, limits, cancel) = ("default".to_owned(), Limits::default(), Cancel::default());
        Self {
            session,
            at,
            limits,
            cancel,
            parameters: Vec::new(),
            given: Vec::new(),
            is_sealed: false,
        }
    }

    /// The reference that a plain table name is read at. To write, it has to be a version.
    pub fn at(self, reference: &str) -> Self {
        Self { at: reference.to_owned(), ..self }
    }

    /// Limits each statement.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Lets another thread stop its statements.
    pub fn cancel_with(self, cancel: Cancel) -> Self {
        Self { cancel, ..self }
    }

    /// The values of `$1`, `$2` and so on, or of each `?` in turn.
    pub fn parameters(self, parameters: Vec<Value>) -> Self {
        Self { parameters, ..self }
    }

    /// Makes some rows a table that statements can read. It hides a stored table of that name.
    pub fn with_table(mut self, name: &str, rows: Arc<dyn Rows + Send>) -> Self {
        self.given.insert(0, (name.to_owned(), rows));
        self
    }

    /// Starts one query. Anything that would write is refused.
    pub fn query(&self, text: &str) -> Result<Answer> {
        self.only_query(text, None)
    }

    /// Like [`query`](Self::query), where plain table names show a draft's changes.
    pub fn query_in(&self, draft: &Draft, text: &str) -> Result<Answer> {
        self.clone().at(&draft.version().name).only_query(text, Some(draft.snapshot()))
    }

    fn only_query(&self, text: &str, draft: Option<&Snapshot>) -> Result<Answer> {
        match <[Statement; 1]>::try_from(self.statements(text)?) {
            Ok([statement]) if statement.verb() == Verb::Read => self.read(statement, draft),
            Ok(_) => Err(Error::invalid("only a query can be run here, and this would write")),
            Err(all) => Err(Error::invalid(format!("give one query, not {}", all.len()))),
        }
    }

    /// Runs statements as a [`Script`] does, and keeps the answer of the last if it is a query.
    pub fn execute(&self, text: &str, message: &str) -> Result<Executed> {
        let (mut script, mut executed) = (Script::new(self.clone(), message), Executed::default());
        script.run_whole(text, &mut |reply| {
            executed.note(reply);
            Ok(())
        })?;
        Ok(executed)
    }

    /// Runs statements in a draft that the caller commits, and gives the reply to the last. Plain
    /// table names show the draft's changes. If one of them fails, none changes anything.
    pub fn execute_in(&self, draft: &mut Draft, text: &str) -> Result<Reply> {
        let (sql, statements) = (self.clone().at(&draft.version().name), self.statements(text)?);
        let controls =
            |statement: &Statement| !matches!(statement.verb(), Verb::Read | Verb::Write);
        if statements.iter().any(controls) {
            return Err(Error::invalid("BEGIN, COMMIT and ROLLBACK have no place inside a draft"));
        }
        draft.atomically(|draft| {
            statements.into_iter().try_fold(Reply::Nothing, |_, statement| match statement.verb() {
                Verb::Read => sql.read(statement, Some(draft.snapshot())).map(Reply::Rows),
                _ => sql.write(statement, draft),
            })
        })
    }

    pub(crate) fn statements(&self, text: &str) -> Result<Vec<Statement>> {
        statement::parse(text, &self.parameters)
    }

    pub(crate) fn read(&self, statement: Statement, draft: Option<&Snapshot>) -> Result<Answer> {
        Run::new(self, draft, statement.spellings).answer(statement.tree)
    }

    pub(crate) fn write(&self, statement: Statement, draft: &mut Workspace) -> Result<Reply> {
        if matches!(statement.tree, ast::Statement::CreateView(_) | ast::Statement::Drop { .. })
            && self.session.grants().is_some()
        {
            self.session.unlimited_editor(&self.at)?;
        }
        draft.atomically(|draft| match (statement.tree, statement.view) {
            (ast::Statement::CreateView(tree), Some(view)) => {
                views::create(self, &tree, view, draft).map(|()| Reply::Nothing)
            }
            (ast::Statement::Drop { names, if_exists, .. }, _) => {
                views::drop(&names, if_exists, draft).map(|()| Reply::Nothing)
            }
            (tree, _) => {
                let run = Run::new(self, Some(draft.snapshot()), statement.spellings);
                write::apply(&run, tree, draft).map(Reply::Changed)
            }
        })
    }
}
