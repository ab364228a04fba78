//! References between files that come back one at a time.
//!
//! A new valve may refer to a new main by the id that the file of mains has given it. In one load,
//! the reference follows the main to its id in the database. Taken in turn, the valve would be
//! joined to whichever main has that id, and only the receipts can show the doubt.

use std::collections::HashMap;

use geostrata_core::Draft;
use geostrata_model::{Error, KeyKind, Result, Table, Value, hint};

use super::edits::{EditList, EditedRow};
use super::{Edits, Returned, receipts};

/// The id in the database of each new row, by the other id that it has in its file.
fn renumbered(list: &EditList) -> impl Iterator<Item = (i64, i64)> {
    list.rows.iter().filter_map(|row| row.id_in_file().zip(row.id)).filter(|(old, new)| old != new)
}

/// The first edited row that has one of some ids in a column, with that id.
fn referring<'l>(
    list: &'l EditList,
    column: usize,
    ids: &HashMap<i64, i64>,
) -> Option<(&'l EditedRow, i64)> {
    list.rows.iter().find_map(|row| match row.cells.iter().find(|(index, _)| *index == column) {
        Some((_, Value::Integer(id))) if ids.contains_key(id) => Some((row, *id)),
        _ => None,
    })
}

impl Returned<'_> {
    /// Fails if an edited reference may mean a new row of another file of the same state, which has
    /// come back before these or is among them while the referring one has.
    pub(super) fn require_clear_references(&self, draft: &Draft) -> Result<()> {
        for edits in &self.edits {
            let schema = edits.base.schema();
            let earlier = |table: &Table| {
                let is_here = self.edits.iter().any(|other| other.table.is(table));
                let all = if is_here {
                    Vec::new()
                } else {
                    receipts::read(draft, &edits.base, (None, table.id))?
                };
                let in_effect = all
                    .into_iter()
                    .filter(|(content, receipt)| receipt.in_effect && !content.is_checkin);
                Ok::<_, Error>(Vec::from_iter(in_effect.map(|(content, _)| content.edits)))
            };
            for (parent, columns) in schema.references_from(&edits.table) {
                if parent.key_kind == KeyKind::Surrogate && !edits.rows().is_empty() {
                    let ids = earlier(parent)?.iter().flat_map(renumbered).collect();
                    edits.require_no_reference_to(parent, columns[0], &ids)?;
                }
            }
            let ids = HashMap::from_iter(renumbered(&edits.list));
            // A file that has come back before has been through this.
            for child in schema
                .tables
                .iter()
                .filter(|_| !ids.is_empty() && edits.succession.continues.is_none())
            {
                for (_, columns) in
                    schema.references_from(child).filter(|(parent, _)| parent.is(&edits.table))
                {
                    if let Some((_, id)) =
                        earlier(child)?.iter().find_map(|list| referring(list, columns[0], &ids))
                    {
                        return Err(Error::refused(format!(
                            "its new row {id} gets another id, and a file of {} that came back before refers to {id}",
                            child.name
                        ))
                        .in_file(&edits.file)
                        .in_table(&edits.name)
                        .with_hint(hint!(
                            "if that meant the new row, "
                            "revert that file and take the two together with " {strata load}
                            "; if not, import this with " {force = true}
                        )));
                    }
                }
            }
        }
        Ok(())
    }
}

impl Edits<'_> {
    fn require_no_reference_to(
        &self,
        parent: &Table,
        column: usize,
        ids: &HashMap<i64, i64>,
    ) -> Result<()> {
        let Some((row, id)) = referring(&self.list, column, ids) else { return Ok(()) };
        let (parent, new) = (&parent.name, ids[&id]);
        let error = Error::refused(format!(
            "{id} may mean the new row that a file of {parent} has brought, which is now {new}"
        ))
        .in_table(&self.name)
        .in_column(&self.table.columns[column].name)
        .with_hint(hint!(
            "if it does, put {new} there, or take the two files together with " {strata load}
            "; if not, import this with " {force = true}
        ));
        Err(self.locate(error, row))
    }
}
