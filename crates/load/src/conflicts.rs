//! Writing conflicts to a file, to be looked at on a map or in a spreadsheet.

use geostrata_core::{Conflict, Side, key_text};
use geostrata_formats::Format;
use geostrata_model::rows::MemoryRows;
use geostrata_model::{Field, Result, Type, Value};
use jiff::Timestamp;

use crate::Destination;
use crate::export::keyless_output;

const OWN_COLUMNS: [&str; 8] = [
    "conflict",
    "conflict_table",
    "conflict_key",
    "conflict_kind",
    "conflict_columns",
    "conflict_detail",
    "conflict_kept",
    "conflict_side",
];

/// Writes one row for each side that has the row in a conflict, and returns how many that was.
/// A format with layers gets one for each table.
pub fn write_conflicts(conflicts: &[Conflict], to: &Destination, now: Timestamp) -> Result<u64> {
    let mut layers: Vec<(String, Vec<(usize, &Conflict)>)> = Vec::new();
    let layered = Format::of(&to.path)?.has_layers();
    for (index, conflict) in conflicts.iter().enumerate() {
        let name = if layered { &conflict.table.name } else { "conflicts" };
        match layers.iter_mut().find(|(layer, _)| layer == name) {
            Some((_, members)) => members.push((index + 1, conflict)),
            None => layers.push((name.to_owned(), vec![(index + 1, conflict)])),
        }
    }
    if layers.is_empty() {
        layers.push(("conflicts".to_owned(), Vec::new()));
    }
    let rows = layers.iter().map(|(_, members)| rows(members)).collect::<Result<Vec<_>>>()?;
    let outputs = layers.iter().zip(&rows).map(|((name, _), rows)| keyless_output(name, rows));
    to.write_at(now, &outputs.collect::<Vec<_>>())
}

/// The columns of all the tables. Where two disagree about one, it holds text.
fn table_fields(conflicts: &[(usize, &Conflict)]) -> Vec<Field> {
    let mut fields: Vec<Field> = Vec::new();
    for same_table in conflicts.chunk_by(|a, b| a.1.table.id == b.1.table.id) {
        for column in &same_table[0].1.table.columns {
            match fields.iter_mut().find(|field| field.is_named(&column.name)) {
                Some(field) if (field.ty, field.crs()) != (column.ty, column.crs()) => {
                    *field = Field::new(&field.name, Type::Text)
                }
                Some(_) => {}
                None => fields.push(column.field.clone()),
            }
        }
    }
    fields
}

fn rows(conflicts: &[(usize, &Conflict)]) -> Result<MemoryRows> {
    let theirs = table_fields(conflicts);
    let own = |(index, name): (usize, &&str)| {
        Field::new(
            Field::free_name(name, theirs.iter()),
            if index == 0 { Type::Int64 } else { Type::Text },
        )
    };
    let fields: Vec<Field> =
        OWN_COLUMNS.iter().enumerate().map(own).chain(theirs.iter().cloned()).collect();
    let mut rows = Vec::new();
    for (number, conflict) in conflicts {
        let sides = [
            (Side::Ancestor, &conflict.ancestor),
            (Side::Edit, &conflict.edit),
            (Side::Target, &conflict.target),
        ];
        let mut shown: Vec<_> = sides
            .into_iter()
            .filter_map(|(side, row)| Some((Some(side), row.as_deref()?)))
            .collect();
        shown.extend(shown.is_empty().then_some((None, &[][..])));
        let kept: Vec<String> = conflict
            .decisions
            .iter()
            .filter_map(|decision| Some(decision.kept?.to_string()))
            .collect();
        for (side, row) in shown {
            let texts = [
                Some(conflict.table.name.clone()),
                conflict.key.as_deref().map(key_text),
                Some(conflict.kind.to_string()),
                Some(conflict.columns.join(",")).filter(|names| !names.is_empty()),
                Some(conflict.detail.clone()),
                (!conflict.is_open()).then(|| kept.join(",")),
                side.map(|side| side.to_string()),
            ];
            let cell = |field: &Field| {
                let index = conflict
                    .table
                    .column(&field.name)
                    .ok()
                    .map(|column| conflict.table.index_of(column.id));
                match index.and_then(|index| row.get(index)) {
                    None | Some(Value::Null) => Value::Null,
                    Some(value) if field.ty == Type::Text => Value::Text(value.to_string()),
                    Some(value) => value.clone(),
                }
            };
            let own = std::iter::once(Value::Integer(*number as i64))
                .chain(texts.map(|text| text.map_or(Value::Null, Value::Text)));
            rows.push(own.chain(theirs.iter().map(cell)).collect());
        }
    }
    MemoryRows::of(fields, &rows)
}
