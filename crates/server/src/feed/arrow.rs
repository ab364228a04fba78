//! The feed's events as an Arrow IPC stream, a row each.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StructArray, TimestampMicrosecondArray};
use arrow::buffer::NullBuffer;
use arrow::ipc::writer::StreamWriter;
use geostrata_access::{Position, Step};
use geostrata_core::{State, TableDiff, key_text};
use geostrata_formats::{arrow_array, arrow_field};
use geostrata_model::convert::Builder;
use geostrata_model::{Column, Field, Result, Table, Type, Value};
use serde_json::json;

use super::event::{Detail, Encoder, details};
use crate::Problem;

pub(super) struct Batches {
    detail: Detail,
    /// The one table of the feed. With more, rows have no common type, and are JSON text.
    table: Option<Arc<Table>>,
    /// The columns of its rows. A stream has one schema, so it ends where they change.
    fields: Option<Vec<Field>>,
    events: Vec<Event>,
    writer: Option<StreamWriter<Vec<u8>>>,
    has_ended: bool,
}

struct Event {
    /// A cell for each of [`HEAD`].
    head: [Value; HEAD.len()],
    /// In microseconds.
    moment: Option<i64>,
    /// The old and the new row: their cells, or their JSON as one cell.
    rows: [Option<Vec<Value>>; 2],
}

const HEAD: [(&str, Type); 8] = [
    ("type", Type::Text),
    ("position", Type::Text),
    ("state", Type::Int64),
    ("author", Type::Text),
    ("table", Type::Text),
    ("operation", Type::Text),
    ("key", Type::Text),
    ("details", Type::Json),
];

/// The columns that hold both the old and the new values of a table.
fn fields_of(diff: &TableDiff) -> Vec<Field> {
    let before = diff.table_before();
    let widest = |now: &Column| {
        let then = before.counterpart(now).or(before.column(&now.name).ok());
        let ty = then.and_then(|then| then.ty.common(now.ty)).unwrap_or(now.ty);
        Field { ty, provisional: false, ..now.field.clone() }
    };
    diff.table().columns.iter().map(widest).collect()
}

fn array<'a>(ty: Type, mut cells: impl ExactSizeIterator<Item = &'a Value>) -> Result<ArrayRef> {
    let mut builder = Builder::new(ty, cells.len());
    cells.try_for_each(|cell| builder.push(cell))?;
    Ok(builder.finish())
}

impl Batches {
    pub fn new(tables: &[Arc<Table>], detail: Detail) -> Self {
        let table = match (tables, detail) {
            ([only], Detail::Values(_)) => Some(only.clone()),
            _ => None,
        };
        Self { detail, table, fields: None, events: Vec::new(), writer: None, has_ended: false }
    }

    fn side(&mut self, side: usize) -> Result<ArrayRef> {
        let cells = |at: usize| {
            self.events
                .iter()
                .map(move |event| event.rows[side].as_ref().map_or(&Value::Null, |row| &row[at]))
        };
        let Some(table) = &self.table else { return array(Type::Text, cells(0)) };
        let fields = self.fields.get_or_insert_with(|| table.fields());
        let arrays = fields
            .iter()
            .enumerate()
            .map(|(at, field)| Ok(arrow_array(field, &array(field.ty, cells(at))?)));
        let present: NullBuffer =
            self.events.iter().map(|event| event.rows[side].is_some()).collect();
        let (arrays, fields) =
            (arrays.collect::<Result<_>>()?, fields.iter().map(arrow_field).collect());
        Ok(Arc::new(StructArray::try_new(fields, arrays, Some(present))?))
    }

    fn batch(&mut self) -> Result<RecordBatch> {
        let mut columns = Vec::new();
        for (at, (name, ty)) in HEAD.into_iter().enumerate() {
            columns.push((name, array(ty, self.events.iter().map(|event| &event.head[at]))?));
        }
        let moments: TimestampMicrosecondArray =
            self.events.iter().map(|event| event.moment).collect();
        columns.insert(3, ("moment", Arc::new(moments.with_timezone("UTC"))));
        if matches!(self.detail, Detail::Values(_)) {
            columns.extend([("old", self.side(0)?), ("new", self.side(1)?)]);
        }
        self.events.clear();
        let columns = columns.into_iter().map(|(name, array)| (name, array, true));
        Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
    }
}

impl Encoder for Batches {
    fn step(&mut self, state: &State, position: Position, step: Step<'_>) -> Result<bool> {
        let diff = match &step {
            Step::Definition(diff) | Step::Rows(diff, _) => Some(*diff),
            Step::Commit(_) | Step::Nothing => None,
        };
        if let Some(fields) = diff.filter(|_| self.table.is_some()).map(fields_of)
            && *self.fields.get_or_insert_with(|| fields.clone()) != fields
        {
            return Ok(false);
        }
        let table = diff.map_or(Value::Null, |diff| diff.table().name.as_str().into());
        let event =
            |kind: &str, position: Position, [operation, key, details]: [Value; 3], rows| {
                let (id, author) =
                    (Value::Integer(state.id.0 as i64), state.author.as_str().into());
                let head = [
                    kind.into(),
                    position.to_string().into(),
                    id,
                    author,
                    table.clone(),
                    operation,
                    key,
                    details,
                ];
                Event { head, moment: Some(state.moment.as_microsecond()), rows }
            };
        if let Some((kind, details)) = details(state, &step) {
            let cells = [Value::Null, Value::Null, details.to_string().into()];
            self.events.push(event(kind, position, cells, [None, None]));
        }
        let Step::Rows(diff, changes) = step else { return Ok(true) };
        for (position, change) in changes {
            let cells = [change.operation.name().into(), key_text(&change.key).into(), Value::Null];
            let rows = [change.old, change.new].map(|row| match self.detail {
                Detail::Keys => None,
                Detail::Values(_) if self.table.is_some() => row,
                Detail::Values(spelling) => {
                    let row = spelling.row(diff.table(), row.as_deref())?;
                    Some(vec![json!(row).to_string().into()])
                }
            });
            self.events.push(event("change", position, cells, rows));
        }
        Ok(true)
    }

    fn end(&mut self, position: Position, more: bool) -> Result<()> {
        let mut head = [const { Value::Null }; HEAD.len()];
        let [kind, place, .., details] = &mut head;
        (*kind, *place) = ("end".into(), position.to_string().into());
        *details = json!({ "more": more }).to_string().into();
        self.events.push(Event { head, moment: None, rows: [None, None] });
        self.has_ended = true;
        Ok(())
    }

    fn fail(&mut self, _: &Problem) -> bool {
        false
    }

    fn take(&mut self) -> Result<Vec<u8>> {
        if self.events.is_empty() {
            return Ok(Vec::new());
        }
        let batch = self.batch()?;
        let writer = match &mut self.writer {
            Some(writer) => writer,
            unopened => unopened.insert(StreamWriter::try_new(Vec::new(), &batch.schema())?),
        };
        writer.write(&batch)?;
        if self.has_ended {
            writer.finish()?;
        }
        Ok(std::mem::take(writer.get_mut()))
    }
}
