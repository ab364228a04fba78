//! Edits of rows in any tables, as one state.

use std::collections::BTreeMap;

use geostrata_core::{Action, Outcome, RowEdit, Which, key_text, parse_key};
use geostrata_formats::json::read_value;
use geostrata_load::json::merged;
use geostrata_model::{Error, Result, StateId, Table, Type, Value};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::request::{Request, ok, outcome};
use super::route::Route;
use super::schema::Schema::{All, Closed, Count, List, Named, Object, Text, Words};
use super::schema::{OUTCOME, Schema, TEXTS, VALUES};
use crate::{Problem, Reply};

const EDIT: Schema = Named(
    "Edit",
    &Closed(&[
        ("operation", Words(&["insert", "update", "upsert", "delete"])),
        ("table", Text),
        ("key?", Text),
        ("values?", VALUES),
        ("stamp?", Count),
    ]),
);

pub(super) const ROUTES: &[Route] =
    &[Route::new("POST /api/edits", "editRows", "Edit rows of any tables, all or none of them")
        .body(Closed(&[("version?", Text), ("message?", Text), ("edits", List(&EDIT))]))
        .answers(All(&[OUTCOME, Object(&[("keys", TEXTS)])]))
        .by(edit)];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Edits {
    version: Option<String>,
    message: Option<String>,
    edits: Vec<Edit>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Edit {
    operation: Verb,
    table: String,
    key: Option<String>,
    /// As they were sent, since a number's digits may not survive being read as a float.
    values: Option<BTreeMap<String, Box<RawValue>>>,
    stamp: Option<StateId>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verb {
    Insert,
    Update,
    Upsert,
    Delete,
}

impl Edit {
    fn read(&self, table: &Table) -> Result<RowEdit> {
        let cell = |(name, json): (&String, &RawValue)| {
            let ty = table.column(name)?.ty;
            let value = match serde_json::from_str::<String>(json.get()) {
                // A JSON document is read as its text, and so it can be written back.
                Ok(text) if ty == Type::Json => Value::Text(text),
                _ => read_value(json, ty).map_err(|error| error.in_column(name))?,
            };
            Ok((name.clone(), value))
        };
        let cells = self.values.as_ref().map(|values| {
            values.iter().map(|(name, json)| cell((name, json))).collect::<Result<Vec<_>>>()
        });
        let key = self.key.as_ref().map(|key| parse_key(table, key).map(Which::Key));
        let action = match (self.operation, key.transpose()?, cells.transpose()?) {
            (Verb::Insert, None, Some(cells)) => Ok(Action::Insert(cells)),
            (Verb::Upsert, None, Some(cells)) => Ok(Action::Upsert(cells)),
            (Verb::Update, Some(key), Some(cells)) => Ok(Action::Update(key, cells)),
            (Verb::Delete, Some(key), None) => Ok(Action::Delete(key)),
            (Verb::Insert | Verb::Upsert, ..) => Err("this takes values, with the key among them"),
            (Verb::Update, ..) => Err("an update takes a key and values"),
            (Verb::Delete, ..) => Err("a delete takes a key and no values"),
        };
        Ok(RowEdit {
            expect: self.stamp,
            ..RowEdit::new(&table.name, action.map_err(Error::invalid)?)
        })
    }
}

fn edit(request: &Request) -> Reply {
    let (body, session) = (request.json::<Edits>()?, &request.session);
    let version = session.writable(body.version.as_ref().unwrap_or(&request.reference))?.name;
    let head = session.snapshot(&version)?;
    let read = |(index, edit): (usize, &Edit)| {
        let read = head.schema().table(&edit.table).and_then(|table| edit.read(table));
        read.map_err(|error| Problem::from(error.in_table(&edit.table)).with("edit", index))
    };
    let edits = body.edits.iter().enumerate().map(read).collect::<Result<_, Problem>>()?;
    let applied =
        session.edit_rows(&version, edits, body.message.as_deref().unwrap_or("Edit rows"))?;
    let keys: Vec<String> = applied.rows.iter().map(|row| key_text(&row.key)).collect();
    let done = Outcome { state: applied.state, changes: applied.changes, ..Outcome::default() };
    ok(merged(outcome(&version, &done), json!({ "keys": keys })))
}
