//! Differences that may be no edits. Each stops the file until the user has confirmed it.

use std::collections::HashMap;

use geostrata_core::{Snapshot, key_text};
use geostrata_formats::Framing;
use geostrata_formats::package::names_totals;
use geostrata_model::{Error, ErrorKind, KeyKind, Result, Type, Value, hint};

use super::pairing::Contents;
use super::reading::Reading;
use super::{EditedRow, Edits, Rounding, Source};
use crate::Guard;
use crate::lookalikes::{lookalikes, may_have_lookalikes};

/// Refuses each cell of a row that a spreadsheet may have changed unasked.
pub(super) fn respelled_cells(
    edits: &mut Edits<'_>,
    (row, written): (&EditedRow, &[Value]),
    rounding: Rounding,
    guard: Guard,
) {
    let table = edits.table.clone();
    for (index, new) in row.cells.iter().filter(|_| guard == Guard::Stop) {
        let Some((column, old)) = table.columns.get(*index).zip(written.get(*index)) else {
            continue;
        };
        if let Some(error) = rounding.respelling(old, new, column.ty) {
            edits.refuse(error.in_column(&column.name), Some(row.number));
        }
    }
}

/// Refuses each new row whose key is what a spreadsheet makes of a deleted row's.
pub(super) fn respelled_keys(edits: &mut Edits<'_>, rounding: Rounding, guard: Guard) {
    if rounding != Rounding::Spreadsheet || guard == Guard::Confirmed {
        return;
    }
    // Six digits are all that is left of a long number.
    let as_numbers = |key: &[Value]| {
        let number =
            |value: &Value| Some(format!("{:.5e}", value.to_string().parse::<f64>().ok()?));
        Vec::from_iter(key.iter().map(|value| number(value).unwrap_or_else(|| value.to_string())))
    };
    let deleted =
        HashMap::<_, _>::from_iter(edits.list.deleted.iter().map(|key| (as_numbers(key), key)));
    let mut found = Vec::new();
    for row in edits.list.rows.iter().filter(|row| row.origin.is_none()) {
        let Some(old) = deleted.get(&as_numbers(&row.key)) else { continue };
        for ((old, new), name) in old.iter().zip(&row.key).zip(edits.table.key_names()) {
            let ty = edits.table.column(&name).map_or(Type::Text, |column| column.ty);
            if let Some(error) = rounding.respelling(old, new, ty) {
                found.push((error.in_column(&name), row.number));
            }
        }
    }
    found.into_iter().for_each(|(error, number)| edits.refuse(error, Some(number)));
}

/// Refuses each new row whose key the table has, at `head`, in another spelling.
pub(super) fn lookalike_keys(edits: &mut Edits<'_>, head: &Snapshot) -> Result<()> {
    let is_due = |row: &&EditedRow| row.origin.is_none() && !row.key.contains(&Value::Null);
    let new = Vec::from_iter(edits.rows().iter().filter(is_due));
    let table = head.schema().counterpart(&edits.table);
    let Some(table) = table.filter(|table| !new.is_empty() && may_have_lookalikes(table)) else {
        return Ok(());
    };
    let mut keys = Vec::new();
    for (place, column) in table.key_columns().into_iter().enumerate() {
        let values = Vec::from_iter(new.iter().map(|row| row.key[place].clone()));
        keys.push(Value::array(&values, column.ty)?);
    }
    let found = lookalikes(&head.table(&table.name)?, &keys)?;
    let found = Vec::from_iter(found.into_iter().map(|found| (new[found.row].number, found)));
    for (number, found) in found {
        let error = Error::new(ErrorKind::DuplicateKey, found.problem(&table.name));
        let hint = hint!(
            "spell it so; or if it is another row, import the file with " {force = true}
            ", or load it with " {exact_keys = true}
        );
        edits.refuse(error.with_hint(hint), Some(number));
    }
    Ok(())
}

/// Refuses each new row that sums the others up. A row that went out is data, whatever it is called.
pub(super) fn added_totals(edits: &mut Edits<'_>) {
    let table = edits.table.clone();
    let is_totals = |row: &&EditedRow| {
        let key = table.key.iter().map(|&id| table.index_of(id)).zip(&row.key);
        let cells = key.chain(row.cells.iter().map(|(index, cell)| (*index, cell)));
        let first = cells.filter(|(_, cell)| **cell != Value::Null).min_by_key(|(index, _)| *index);
        row.origin.is_none() && matches!(first, Some((_, Value::Text(text))) if names_totals(text))
    };
    for number in Vec::from_iter(edits.rows().iter().filter(is_totals).map(|row| row.number)) {
        let error = Error::refused("the new row looks like a row of totals");
        let hint = hint!("remove it; or if it is data, add " {footer = 0});
        edits.refuse(error.with_hint(hint), Some(number));
    }
}

/// Fails if rows would be deleted while a part of the file is not read, since they may be in it.
pub(super) fn require_all_read(edits: &Edits<'_>, framing: &Framing) -> Result<()> {
    let is_cut = framing.range.is_some()
        || framing.footer.is_some_and(|rows| rows > 0)
        || framing.header_row.is_some_and(|row| row > 1);
    let Some(key) = edits.list.deleted.first().filter(|_| is_cut) else { return Ok(()) };
    let problem = "this row went out and would be deleted, but may be in the part of the file that is left out";
    Err(Error::refused(problem).at_key(key_text(key)).with_hint(hint!(
        "make " {footer} ", " {range} " and " {header_row}
        " cover every row; or remove from the file what is no data, and leave them out"
    )))
}

/// A partial export of format 1 does not say which rows it has. An edited row whose id is above
/// all the others may therefore be a new one, which has taken the id of a row that stayed behind.
pub(super) fn unlisted_ids(
    edits: &Edits<'_>,
    highest_unedited: Option<i64>,
    guard: Guard,
) -> Result<()> {
    let is_doubtful =
        |row: &&EditedRow| row.origin.is_some() && row.id_in_file() > highest_unedited;
    match edits.rows().iter().find(is_doubtful) {
        Some(row) if edits.table.key_kind == KeyKind::Surrogate && guard == Guard::Stop => {
            let error = Error::refused(
                "the file does not say which rows went out, so this may be a new row with another one's id",
            );
            let hint = hint!(
                "import it with the " {where} " that it was exported with; or with " {force = true}
                ", if no row was added"
            );
            Err(edits.locate(error.at_key(key_text(&row.key)).with_hint(hint), row))
        }
        _ => Ok(()),
    }
}

/// The error for a row that would overwrite one outside the part that the file stands for.
pub(super) fn outside(key: &[Value]) -> Error {
    Error::refused("a row outside the part that the file stands for has this key, and other values")
        .at_key(key_text(key))
        .with_hint(hint!(
            "if it is a new row, give it another key; if it is that row, add " {force = true}
        ))
}

/// Makes one row of each deleted row and new row that are evidently the same. Where they only may
/// be, and taking them for two would lose cells or references, it stops.
pub(super) fn pair_rows(
    edits: &mut Edits<'_>,
    contents: &Contents,
    source: &Source<'_>,
    reading: &Reading<'_>,
    guard: Guard,
) -> Result<()> {
    let table = &source.table;
    let is_surrogate = table.key_kind == KeyKind::Surrogate;
    let has_only_content = is_surrogate && !(source.is_export && reading.has_key);
    let doubtful = contents.pair(edits, has_only_content);

    let schema = source.base.schema();
    let mut parents = schema.tables.iter().flat_map(|child| schema.references_from(child));
    let mut columns = table.columns.iter().zip(&reading.columns.in_file);
    let has_more_than_the_file = parents.any(|(parent, _)| parent.is(table))
        || columns.any(|(column, field)| field.is_none() && !table.key.contains(&column.id));
    if has_more_than_the_file && source.is_export && guard == Guard::Stop {
        let has_both =
            !edits.list.deleted.is_empty() && edits.rows().iter().any(|row| row.origin.is_none());
        if !reading.has_key && has_both {
            return Err(Error::refused(
                "the file has no key, so an edited row cannot be told from one that was deleted and one that was added",
            )
            .with_hint(hint!(
                "export again, which writes the key, and edit that file; or add " {force = true}
                " to replace those rows"
            )));
        }
        for (place, key) in doubtful {
            let error = Error::refused(format!(
                "it has the place or the values of row {}, which the file lacks, so it may be that row under another key",
                key_text(&key)
            ));
            let hint = hint!(
                "put the old key back, and change it in the database; "
                "or if that row is to be deleted, import the file with " {force = true}
            );
            edits.refuse(error.with_hint(hint), Some(edits.list.rows[place].number));
        }
    }
    let is_only_recognized =
        |row: &EditedRow| row.origin.is_some() && row.cells.is_empty() && row.key == [Value::Null];
    edits.list.rows.retain(|row| !(is_surrogate && is_only_recognized(row)));
    Ok(())
}
