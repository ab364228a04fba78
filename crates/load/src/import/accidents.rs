//! Changes in a file with no record that look like accidents of saving it, and need confirming.

use geostrata_core::{Filter, Operation, TableDiff, key_text};
use geostrata_model::convert::quote;
use geostrata_model::{Error, Result, Rows, hint};

use crate::lookalikes::{first_respelled, may_have_lookalikes};
use crate::returning::Rounding;

/// How many updated rows are looked at. A program changes every row that it can, so it shows early.
const SAMPLE_ROWS: usize = 1000;

/// Fails if a table's changes include a cell or a key that has only been respelled.
pub(super) fn require_none(diff: &TableDiff, rounding: Rounding) -> Result<()> {
    let table = diff.table();
    let counts = diff.counts();
    if counts.inserted > 0 && counts.deleted > 0 && may_have_lookalikes(table) {
        let keys = Filter { columns: Some(table.key_names()), ..Filter::default() };
        let old = diff.of_operation(Operation::Delete)?.before(&keys)?.collect()?;
        let new = diff.of_operation(Operation::Insert)?.after(&keys)?.collect()?;
        if old.schema().fields() == new.schema().fields()
            && let Some((old, new)) = first_respelled(table, old.columns(), new.columns())?
        {
            let [old, new] = [old, new].map(|key| quote(&key));
            return Err(Error::refused(format!(
                "the key {old} has become {new}, so its row would be deleted and another added"
            ))
            .with_hint(hint!(
                "spell it as before, or change it in the database; or if that is meant, add "
                {force = true}
            )));
        }
    }
    if rounding != Rounding::Spreadsheet {
        return Ok(());
    }
    for row in diff.row_changes_of(Operation::Update, 0, SAMPLE_ROWS)? {
        let Some((old, new)) = row.old.zip(row.new) else { continue };
        for index in row.changed {
            let column = &table.columns[index];
            if let Some(error) = rounding.respelling(&old[index], &new[index], column.ty) {
                return Err(error.at_key(key_text(&row.key)).in_column(&column.name));
            }
        }
    }
    Ok(())
}
