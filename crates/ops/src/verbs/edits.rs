//! Edits of rows in any tables, as one state.

use geostrata_core::{Action, Outcome, RowEdit, Which, key_text, parse_key};
use geostrata_formats::json::read_value;
use geostrata_model::{Error, Position, Result, StateId, Table, Type, Value};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::options::{Change, Message};
use crate::reports::{Cells, Written};
use crate::{Caller, Members, Operation};

/// Edit rows of any tables, all or none of them
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct EditRows {
    /// The version to change
    pub version: Option<String>,
    /// Why, for the log
    pub message: Option<String>,
    /// The edits. An error's `row` says which is wrong, from 1
    pub edits: Vec<Edit>,
}

/// An edit of one row.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Edit {
    /// What to do.
    pub operation: EditKind,
    /// The table.
    pub table: String,
    /// For an update or a delete, the row's key, as one CSV record.
    pub key: Option<String>,
    /// Except for a delete, the cells to write.
    #[schemars(with = "Option<Cells>")]
    pub values: Option<Members>,
    /// Go ahead only if the row still has this stamp.
    pub stamp: Option<StateId>,
}

/// What an edit does.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum EditKind {
    /// Adds a row. Columns that are left out are null.
    Insert,
    /// Changes cells. References follow a changed key.
    Update,
    /// Adds a row, or changes its cells if the key exists.
    Upsert,
    /// Deletes a row.
    Delete,
}

/// What editing rows did.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Edited {
    /// The outcome.
    #[serde(flatten)]
    pub written: Written,
    /// The key of each edited row, with the surrogate keys that were drawn.
    pub keys: Vec<String>,
}

/// A text is read by its column's type, as a cell of a CSV file is.
fn cell(json: &RawValue, ty: Type) -> Result<Value> {
    match serde_json::from_str::<String>(json.get()) {
        Ok(text) => Ok(Value::at(&Value::array(&[Value::Text(text)], ty)?, ty, 0)),
        Err(_) => read_value(json, ty),
    }
}

impl Edit {
    /// The row's key as it was given, for a message.
    fn given_key(&self, table: &Table) -> Option<String> {
        let part =
            |name: &String| serde_json::from_str(self.values.as_ref()?.get(name)?.get()).ok();
        let parts = || table.key_names().iter().map(part).collect::<Option<Vec<Value>>>();
        self.key.clone().or_else(|| Some(key_text(&parts()?)))
    }

    fn read(&self, table: &Table) -> Result<RowEdit> {
        let cells = self.values.as_ref().map(|values| {
            let read = |(name, json): (&String, &RawValue)| {
                Ok((
                    name.clone(),
                    cell(json, table.column(name)?.ty).map_err(|error| error.in_column(name))?,
                ))
            };
            values.iter().map(|(name, json)| read((name, json))).collect::<Result<Vec<_>>>()
        });
        let cells = cells
            .transpose()
            .map_err(|error| self.given_key(table).into_iter().fold(error, Error::at_key));
        let key = self.key.as_ref().map(|key| parse_key(table, key).map(Which::Key));
        let action = match (self.operation, key.transpose()?, cells?) {
            (EditKind::Insert, None, Some(cells)) => Ok(Action::Insert(cells)),
            (EditKind::Upsert, None, Some(cells)) => Ok(Action::Upsert(cells)),
            (EditKind::Update, Some(key), Some(cells)) => Ok(Action::Update(key, cells)),
            (EditKind::Delete, Some(key), None) => Ok(Action::Delete(key)),
            (EditKind::Insert | EditKind::Upsert, ..) => {
                Err("this takes values, with the key among them")
            }
            (EditKind::Update, ..) => Err("an update takes a key and values"),
            (EditKind::Delete, ..) => Err("a delete takes a key and no values"),
        };
        Ok(RowEdit {
            expect: self.stamp,
            ..RowEdit::new(&table.name, action.map_err(Error::invalid)?)
        })
    }
}

impl Operation for EditRows {
    type Report = Edited;
    const NAME: &str = "editRows";

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let version =
            Change { version: self.version, message: Message::default() }.version(caller)?;
        let head = caller.session.snapshot(&version)?;
        let read = |(edit, number): (&Edit, u64)| {
            let read = head.schema().table(&edit.table).and_then(|table| edit.read(table));
            read.map_err(|error| error.in_table(&edit.table).at(Position::Row(number)))
        };
        let edits = self.edits.iter().zip(1..).map(read).collect::<Result<_>>()?;
        let message = self.message.as_deref().unwrap_or("Edit rows");
        let applied = caller.session.edit_rows(&version, edits, message)?;
        let keys = applied.rows.iter().map(|row| key_text(&row.key)).collect();
        let outcome =
            Outcome { state: applied.state, changes: applied.changes, ..Outcome::default() };
        Ok(Edited { written: Written::of(&version, &outcome, caller), keys })
    }
}
