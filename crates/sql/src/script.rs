//! Statements one after another, and the states that they make.

use geostrata_core::{Counts, Draft, Outcome};
use geostrata_model::{Error, Result, StateId};

use crate::statement::{Statement, Verb};
use crate::{Answer, Sql};

/// What a statement, or the end of a text, comes to.
pub enum Reply {
    /// A query's rows.
    Rows(Answer),
    /// How many rows an INSERT, UPDATE or DELETE was about. They are not committed yet.
    Changed(Counts),
    /// The changes so far have been committed.
    Committed(Outcome),
    /// The changes so far have been dropped.
    RolledBack,
    /// There is nothing to report.
    Nothing,
}

/// What a text of statements came to.
#[derive(Default)]
pub struct Executed {
    /// The rows of the last statement, if that was a query.
    pub answer: Option<Answer>,
    /// One for each commit. Without BEGIN and COMMIT there is at most one.
    pub outcomes: Vec<Outcome>,
}

impl Executed {
    pub(crate) fn note(&mut self, reply: Reply) {
        match reply {
            Reply::Rows(answer) => self.answer = Some(answer),
            Reply::Committed(outcome) => self.outcomes.push(outcome),
            _ => self.answer = None,
        }
    }

    /// The newest state that was made.
    pub fn state(&self) -> Option<StateId> {
        self.outcomes.iter().rev().find_map(|outcome| outcome.state)
    }

    /// The rows that changed, over all commits.
    pub fn counts(&self) -> Counts {
        self.outcomes.iter().flat_map(|outcome| &outcome.changes).map(|table| table.counts).sum()
    }
}

/// Runs texts of statements. The changes of one text make one state, or none if a statement
/// fails, unless BEGIN and COMMIT group them otherwise. Dropping it drops what is not committed.
pub struct Script {
    sql: Sql,
    message: String,
    draft: Option<Draft>,
    begun: bool,
    is_dry: bool,
}

impl Script {
    /// `message` is given to each state.
    pub fn new(sql: Sql, message: &str) -> Self {
        Self { sql, message: message.to_owned(), draft: None, begun: false, is_dry: false }
    }

    /// Makes it check and report the changes of a text, but commit none.
    pub fn dry_run(self) -> Self {
        Self { is_dry: true, ..self }
    }

    /// Sets the message of the states to come.
    pub fn set_message(&mut self, message: &str) {
        message.clone_into(&mut self.message);
    }

    /// Whether a BEGIN waits for its COMMIT. Other writers of the version wait with it.
    pub fn is_open(&self) -> bool {
        self.begun
    }

    /// Runs a text, and hands each reply to `each`. A BEGIN may be ended by a later text, and
    /// outlasts a statement that is refused. Between texts its draft is [paused](Draft::pause).
    pub fn run(&mut self, text: &str, each: &mut dyn FnMut(Reply) -> Result<()>) -> Result<()> {
        let result = self.sql.statements(text).and_then(|all| self.run_all(all, each));
        self.draft.iter_mut().for_each(Draft::pause);
        result
    }

    /// Like [`run`](Self::run), for a text that has to end whatever it begins.
    pub fn run_whole(
        &mut self,
        text: &str,
        each: &mut dyn FnMut(Reply) -> Result<()>,
    ) -> Result<()> {
        let statements = self.sql.statements(text)?;
        let mut verbs = statements.iter().map(Statement::verb);
        if verbs.rfind(|verb| !matches!(verb, Verb::Read | Verb::Write)) == Some(Verb::Begin) {
            return Err(Error::invalid("BEGIN has no COMMIT, so nothing was run")
                .with_hint("end with COMMIT or ROLLBACK"));
        }
        self.run_all(statements, each)
    }

    fn run_all(
        &mut self,
        statements: Vec<Statement>,
        each: &mut dyn FnMut(Reply) -> Result<()>,
    ) -> Result<()> {
        let inner = statements.get(1..statements.len().saturating_sub(1)).unwrap_or_default();
        if self.is_dry && inner.iter().any(|it| matches!(it.verb(), Verb::Begin | Verb::Commit)) {
            return Err(Error::invalid("a dry run can only try out one state")
                .with_hint("leave out BEGIN and COMMIT"));
        }
        let several = statements.len() > 1;
        for statement in statements {
            let line = statement.line;
            let result = self.step(statement, each);
            let Err(error) = result else { continue };
            if !self.begun {
                self.draft = None;
            }
            return Err(if several {
                error.at(geostrata_model::Position::Line(line))
            } else {
                error
            });
        }
        if self.begun { Ok(()) } else { self.commit(each) }
    }

    fn step(
        &mut self,
        statement: Statement,
        each: &mut dyn FnMut(Reply) -> Result<()>,
    ) -> Result<()> {
        if statement.verb() != Verb::Rollback {
            self.draft.iter_mut().try_for_each(Draft::resume)?;
        }
        match statement.verb() {
            Verb::Read => {
                let draft = self.draft.as_ref().map(|draft| draft.snapshot());
                each(Reply::Rows(self.sql.read(statement, draft)?))
            }
            Verb::Write => each(self.sql.clone().write(statement, self.draft()?)?),
            Verb::Begin if self.begun => Err(Error::invalid("there has been a BEGIN already")),
            Verb::Begin => {
                self.commit(each)?;
                self.draft()?;
                self.begun = true;
                each(Reply::Nothing)
            }
            Verb::Commit => self.commit(each),
            Verb::Rollback => {
                (self.draft, self.begun) = (None, false);
                each(Reply::RolledBack)
            }
        }
    }

    fn draft(&mut self) -> Result<&mut Draft> {
        let Sql { session, at, .. } = &self.sql;
        let draft = self.draft.take().map_or_else(|| session.editor(at)?.edit(at), Ok)?;
        Ok(self.draft.insert(draft))
    }

    fn commit(&mut self, each: &mut dyn FnMut(Reply) -> Result<()>) -> Result<()> {
        self.begun = false;
        let Some(draft) = self.draft.take() else { return Ok(()) };
        self.sql.cancel.check()?;
        each(Reply::Committed(if self.is_dry {
            draft.dry_run()
        } else {
            draft.commit(&self.message)
        }?))
    }
}
