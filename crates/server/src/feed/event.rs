//! The feed's events as JSON, a line each.

use std::io::Write;

use geostrata_access::{Position, Step};
use geostrata_core::{Counts, Operation, State, TableDiff, key_text};
use geostrata_model::{Error, ErrorKind, Result, StateId};
use geostrata_ops::differences::DefinitionChange;
use geostrata_ops::reports::ColumnInfo;
use geostrata_ops::{Change, Spelling};
use serde::Serialize;
use serde_json::{Value as Json, json};

use crate::Problem;

/// How much is told of a changed row.
#[derive(Clone, Copy)]
pub(super) enum Detail {
    Keys,
    Values(Spelling),
}

/// Turns the steps of a feed into bytes.
pub(super) trait Encoder: Send {
    /// Adds a step, unless it has to be left to another answer. The first is never left.
    fn step(&mut self, state: &State, position: Position, step: Step<'_>) -> Result<bool>;

    /// Says that all up to a position has been sent, and whether more is waiting.
    fn end(&mut self, position: Position, more: bool) -> Result<()>;

    /// Says why nothing follows, if there is a way to say so.
    fn fail(&mut self, problem: &Problem) -> bool;

    /// The bytes since it was last asked.
    fn take(&mut self) -> Result<Vec<u8>>;
}

/// The members of an event that is not a changed row, and its type. None for any other step.
pub(super) fn details(state: &State, step: &Step<'_>) -> Option<(&'static str, Json)> {
    match step {
        Step::Definition(diff) => {
            let table = diff.table();
            let key = table.key_names();
            let definition = json!({ "key": key, "columns": ColumnInfo::all_of(table) });
            let details = json!({
                "table": table.name,
                "schema_changes": DefinitionChange::all(diff),
                "definition": (!diff.is_dropped()).then_some(definition),
            });
            Some(("schema", details))
        }
        Step::Commit(diffs) => {
            let Counts { inserted, updated, deleted } = diffs.iter().map(TableDiff::counts).sum();
            let details = json!({
                "kind": state.kind,
                "message": state.message,
                "inserted": inserted,
                "updated": updated,
                "deleted": deleted,
            });
            Some(("commit", details))
        }
        Step::Rows(..) | Step::Nothing => None,
    }
}

/// What marks off one event from the next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Framing {
    Newline,
    ServerSent,
}

pub(super) struct Lines {
    framing: Framing,
    detail: Detail,
    bytes: Vec<u8>,
}

#[derive(Serialize)]
struct Event<'a, T> {
    r#type: &'a str,
    position: &'a str,
    #[serde(flatten)]
    state: Option<&'a Made<'a>>,
    #[serde(flatten)]
    rest: T,
}

#[derive(Serialize)]
struct Made<'a> {
    state: StateId,
    moment: String,
    author: &'a str,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Changed<'a> {
    Key {
        table: &'a str,
        operation: Operation,
        key: String,
    },
    Values {
        table: &'a str,
        #[serde(flatten)]
        change: Change<'a>,
    },
}

impl Lines {
    pub fn new(framing: Framing, detail: Detail) -> Self {
        // A comment, so that a client knows at once that it is connected.
        let bytes = if framing == Framing::ServerSent { b":\n\n".to_vec() } else { Vec::new() };
        Self { framing, detail, bytes }
    }

    fn write(&mut self, id: Option<&str>, event: &impl Serialize) -> Result<()> {
        let (out, is_live) = (&mut self.bytes, self.framing == Framing::ServerSent);
        let mut write = || {
            if is_live {
                id.iter().try_for_each(|id| writeln!(out, "id: {id}"))?;
                out.extend(b"data: ");
            }
            serde_json::to_writer(&mut *out, event)?;
            out.write_all(if is_live { b"\n\n" } else { b"\n" })
        };
        write().map_err(|cause| Error::new(ErrorKind::Io, "cannot write an event").because(cause))
    }

    fn event(
        &mut self,
        kind: &str,
        position: Position,
        state: Option<&Made<'_>>,
        rest: impl Serialize,
    ) -> Result<()> {
        let position = &position.to_string();
        self.write(Some(position), &Event { r#type: kind, position, state, rest })
    }
}

impl Encoder for Lines {
    fn step(&mut self, state: &State, position: Position, step: Step<'_>) -> Result<bool> {
        let moment = format!("{:.6}", state.moment);
        let made = Made { state: state.id, moment, author: &state.author };
        if let Some((kind, details)) = details(state, &step) {
            self.event(kind, position, Some(&made), details)?;
        }
        let Step::Rows(diff, changes) = step else { return Ok(true) };
        let table = diff.table().name.as_str();
        for (position, change) in &changes {
            let changed = match self.detail {
                Detail::Keys => {
                    Changed::Key { table, operation: change.operation, key: key_text(&change.key) }
                }
                Detail::Values(spelling) => {
                    Changed::Values { table, change: spelling.change(diff.table(), change) }
                }
            };
            self.event("change", *position, Some(&made), changed)?;
        }
        Ok(true)
    }

    fn end(&mut self, position: Position, more: bool) -> Result<()> {
        self.event("end", position, None, json!({ "more": more }))
    }

    fn fail(&mut self, problem: &Problem) -> bool {
        self.write(None, &json!({ "type": "error", "problem": problem })).is_ok()
    }

    fn take(&mut self) -> Result<Vec<u8>> {
        Ok(std::mem::take(&mut self.bytes))
    }
}
