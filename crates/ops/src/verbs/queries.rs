//! SQL: queries, and statements that change a version.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use geostrata_core::Counts;
use geostrata_model::rows::MemoryRows;
use geostrata_model::{Error, ErrorKind, Result, Value};
use geostrata_sql::{Script, Sheet, Sql};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::export::FileWritten;
use crate::options::{At, Message, Previewing, Style, Writing};
use crate::reports::{Cells, ColumnInfo, Written};
use crate::spelling::loose_columns;
use crate::{Caller, Connection, Failure, FileName, Files, Operation, Spelling};

/// On a server, a longer text would take long to plan, and planning cannot be stopped.
const LONGEST_TEXT: usize = 256 << 10;
/// A state's message, unless the user gives one. The statements would show rows to all who read it.
const USUAL_MESSAGE: &str = "Edit with SQL";

/// Run a query that only reads
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Query {
    /// The SQL
    pub query: String,
    /// The values of $1, $2 and so on
    #[serde(default)]
    pub parameters: Vec<Json>,
    /// The state to read, or the version to change.
    #[serde(flatten)]
    pub at: At,
    /// The most rows to give
    pub limit: Option<usize>,
    /// How geometry cells are written
    pub geometry: Option<crate::Shapes>,
    /// Rows that the SQL reads as tables, by name. They do not travel to a server.
    #[serde(skip)]
    pub tables: Vec<(String, Arc<MemoryRows>)>,
}

/// The rows of a query.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Answer {
    /// The columns.
    pub columns: Vec<ColumnInfo>,
    /// The rows, up to the limit.
    pub rows: Vec<Cells>,
    /// Whether there are more.
    pub truncated: bool,
}

impl Answer {
    /// Reads up to `limit` rows.
    pub fn of(answer: geostrata_sql::Answer, limit: usize, spelling: Spelling) -> Result<Self> {
        let described = answer.fields().iter().map(ColumnInfo::from).collect();
        let columns = loose_columns(answer.fields());
        let (rows, truncated) = answer.first(limit)?;
        let rows = rows.into_iter().map(|row| Cells::of(&columns, &row, spelling)).collect();
        Ok(Self { columns: described, rows, truncated })
    }
}

/// A parameter or a key's cell. What JSON cannot hold exactly is `{"float": "NaN"}` or
/// `{"bytes": BASE64}`.
pub(crate) fn parameter(json: &Json) -> Result<Value> {
    let value = match json {
        Json::Null => Some(Value::Null),
        Json::Bool(value) => Some((*value).into()),
        Json::String(text) => Some(text.as_str().into()),
        Json::Number(number) if number.is_f64() => number.as_f64().map(Value::Float),
        Json::Number(number) => number.as_i64().map(Value::Integer),
        _ => match (json["float"].as_str(), json["bytes"].as_str()) {
            (Some(text), None) => text.parse().ok().map(Value::Float),
            (None, Some(text)) => STANDARD.decode(text).ok().map(Value::Binary),
            _ => None,
        },
    };
    value.ok_or_else(|| Error::invalid("a parameter is text, a number, true, false or null"))
}

impl Query {
    fn values(&self) -> Result<Vec<Value>> {
        self.parameters.iter().map(parameter).collect()
    }

    /// SQL with its state, parameters and tables.
    pub fn prepare(&self, caller: &Caller<'_>) -> Result<Sql> {
        if caller.transfer.is_some() && self.query.len() > LONGEST_TEXT {
            return Err(Error::invalid(format!("a query may have at most {LONGEST_TEXT} bytes")));
        }
        let sql = caller.sql().at(caller.or_usual(self.at.named())).parameters(self.values()?);
        Ok(self.tables.iter().fold(sql, |sql, (name, rows)| sql.with_table(name, rows.clone())))
    }

    fn answer(&self, answer: geostrata_sql::Answer, caller: &Caller<'_>) -> Result<Answer> {
        let limit = caller.limit(self.limit)?.unwrap_or(caller.limits.usual_answer);
        Answer::of(
            answer,
            limit,
            Style { geometry: self.geometry, ..Style::default() }.spelling(caller),
        )
    }
}

impl Operation for Query {
    type Report = Answer;
    const NAME: &str = "query";
    const READS_ONLY: bool = true;

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let answer =
            self.prepare(caller)?.query(&self.query).and_then(|it| self.answer(it, caller));
        // Nothing is written, so a refusal is about the query, and not about the data's state.
        answer.map_err(|error| match error.kind() {
            ErrorKind::Refused => error.of_kind(ErrorKind::Invalid),
            _ => error,
        })
    }
}

/// Write the rows of one or more queries to a file, each as a sheet or a layer
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ExportQuery {
    /// The queries.
    #[serde(flatten)]
    pub query: Query,
    /// The file
    pub out: FileName,
    /// How it is written.
    #[serde(flatten)]
    pub writing: Writing,
}

impl Operation for ExportQuery {
    type Report = FileWritten;
    const NAME: &str = "exportQuery";
    const READS_ONLY: bool = true;

    fn files(&self) -> Files {
        Files::writing([&self.out], self.writing.overwrite)
    }

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let out = self.writing.to(&self.out, caller)?;
        let stem = out.path.file_stem().unwrap_or_default().to_string_lossy();
        let mut spooled = Vec::new();
        for Sheet { name, answer } in self.query.prepare(caller)?.sheets(&self.query.query)? {
            spooled.push((
                name.unwrap_or_else(|| stem.to_string()),
                answer.spool(&out.path.with_file_name("."))?,
            ));
        }
        let sheets = Vec::from_iter(spooled.iter().map(|(name, rows)| (name.as_str(), rows as _)));
        Ok(FileWritten {
            file: self.out.to_string(),
            rows: out.write_sheets(&sheets, caller.session.now())?,
        })
    }
}

/// Run queries, and statements whose changes make one state
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Execute {
    /// The statements.
    #[serde(flatten)]
    pub query: Query,
    /// Why.
    #[serde(flatten)]
    pub message: Message,
    /// A dry run, or its token.
    #[serde(flatten)]
    pub preview: Previewing,
}

/// What some statements came to.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Executed {
    /// The rows that changed, over all commits.
    #[serde(flatten)]
    pub counts: Counts,
    /// What each query, commit and rollback gave, in order.
    pub replies: Vec<Reply>,
    /// What stopped the statements, after an earlier COMMIT had made a state.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
}

/// What one statement came to.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "reply", rename_all = "kebab-case")]
pub enum Reply {
    /// A query's rows.
    Rows(Answer),
    /// The changes so far have been committed.
    Committed(Written),
    /// The changes so far have been dropped.
    RolledBack,
}

impl Execute {
    fn script_for(&self, caller: &Caller<'_>) -> Result<Script> {
        let caller = Caller {
            session: self.preview.session(caller),
            cancel: caller.cancel.clone(),
            ..*caller
        };
        let message = self.message.message.as_deref().unwrap_or(USUAL_MESSAGE);
        let script = Script::new(self.query.prepare(&caller)?, message);
        Ok(if self.preview.dry_run { script.dry_run() } else { script })
    }

    /// A script with these options, in which a transaction can span several texts. A server has none.
    pub fn script(&self, connection: &Connection) -> Result<Option<Script>> {
        connection
            .local_caller(&geostrata_load::Silent)
            .map(|caller| self.script_for(&caller))
            .transpose()
    }
}

impl Operation for Execute {
    type Report = Executed;
    const NAME: &str = "execute";

    fn writes(&self) -> bool {
        let Query { query, .. } = &self.query;
        let parameters = self.query.values().unwrap_or_default();
        query.len() > LONGEST_TEXT || !geostrata_sql::only_reads(query, &parameters)
    }

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let version = caller.or_usual(self.query.at.named());
        let mut script = self.script_for(caller)?;
        let mut done = Executed::default();
        let mut has_made_state = false;
        let result = script.run_whole(&self.query.query, &mut |reply| {
            done.replies.push(match reply {
                geostrata_sql::Reply::Rows(answer) => {
                    Reply::Rows(self.query.answer(answer, caller)?)
                }
                geostrata_sql::Reply::Committed(outcome) => {
                    done.counts = done.counts + outcome.counts();
                    has_made_state |= outcome.state.is_some();
                    // The state has been made, even if the version is renamed at this moment.
                    let name = caller.session.version(version).map(|it| it.name);
                    let name = name.as_deref().unwrap_or(version);
                    Reply::Committed(Written::of(name, &outcome, caller))
                }
                geostrata_sql::Reply::RolledBack => Reply::RolledBack,
                _ => return Ok(()),
            });
            Ok(())
        });
        match result {
            Err(error) if has_made_state => {
                Ok(Executed { error: Some(caller.failure(&error)), ..done })
            }
            result => result.map(|()| done),
        }
    }
}
