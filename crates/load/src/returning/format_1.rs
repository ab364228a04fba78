//! Exports that the first release has imported. It kept no receipts, so they are worked out.

use geostrata_core::{CatalogEntry, Draft, Receipt, Snapshot};
use geostrata_model::{ErrorKind, KeyKind, Result, StateId, Value};
use serde::{Deserialize, Serialize};

use super::edits::{EditList, EditedRow};
use super::receipts::Content;
use super::{Edits, Terms};

/// The ids of the states that an export's imports made, with spaces between them.
#[derive(Default, Serialize, Deserialize)]
struct Imported(String);

impl CatalogEntry for Imported {
    const KIND: &str = "imported";
    const IS_TEXT: bool = true;
}

impl Edits<'_> {
    /// The receipt that the file would have; none if nothing shows that it has been imported.
    pub(super) fn imported_by_format_1(
        &self,
        draft: &Draft,
        terms: &Terms<'_>,
    ) -> Result<Option<(Content<EditList>, Receipt)>> {
        let name = format!("{} {} {}", draft.version().id.0, self.base.token(), terms.place.name);
        let Imported(entry) = terms.db.entries_of().get(&name)?.unwrap_or_default();
        let states = Vec::from_iter(entry.split(' ').filter_map(|id| id.parse().ok().map(StateId)));
        let rows = match states.is_empty() {
            true => self.new_rows_in(draft.base())?,
            false => self.rows_changed_by(&states, draft.base(), terms)?,
        };
        let state = states.last().copied().unwrap_or(draft.base().id());
        let receipt = Receipt { state, in_effect: true, waits_in: None, content: Vec::new() };
        let content = Content {
            number: self.succession.number,
            continues: None,
            place: terms.place.clone(),
            is_checkin: false,
            edits: EditList { rows, ..EditList::default() },
        };
        Ok((!content.edits.rows.is_empty()).then_some((content, receipt)))
    }

    /// A row of the table at another state, if that has the same columns.
    fn stored(&self, at: &Snapshot, key: &[Value]) -> Result<Option<Vec<Value>>> {
        let same =
            at.schema().counterpart(&self.table).filter(|it| it.columns == self.table.columns);
        same.map_or(Ok(None), |same| at.table(&same.name)?.get(key))
    }

    /// The file's new rows that the version has with equal cells, under the file's id or under the
    /// one that a merge has given it in place of that.
    fn new_rows_in(&self, head: &Snapshot) -> Result<Vec<EditedRow>> {
        let mut found = Vec::new();
        let mut new = self.rows().iter().filter(|row| row.origin.is_none()).peekable();
        if self.table.key_kind != KeyKind::Surrogate || new.peek().is_none() {
            return Ok(found);
        }
        let renumbered = head.renumberings(&self.table)?;
        for row in new {
            let Some(own) = row.id_in_file() else { continue };
            let others =
                renumbered.iter().filter(|(moved, _)| moved.old == own).map(|(moved, _)| moved.new);
            for id in others.chain([own]) {
                let key = [Value::Integer(id)];
                let filled = |stored: &Vec<Value>| {
                    stored.iter().filter(|value| **value != Value::Null).count()
                };
                let is_equal = |stored: Vec<Value>| {
                    filled(&stored) == row.cells.len() + 1
                        && row.cells.iter().all(|(index, value)| stored.get(*index) == Some(value))
                };
                if self.stored(head, &key)?.is_some_and(is_equal)
                    && self.stored(&self.base, &key)?.is_none()
                {
                    found.push(EditedRow { id: Some(id), ..row.clone() });
                    break;
                }
            }
        }
        Ok(found)
    }

    /// The file's rows as the imports of its path have left them. Those kept the file's ids.
    fn rows_changed_by(
        &self,
        states: &[StateId],
        head: &Snapshot,
        terms: &Terms<'_>,
    ) -> Result<Vec<EditedRow>> {
        let table = &self.table;
        let around = |&state: &StateId| {
            Ok((
                terms.db.snapshot_of(terms.db.state(state)?.previous)?,
                terms.db.snapshot_of(state)?,
            ))
        };
        let imports: Vec<_> = match states.iter().map(around).collect::<Result<_>>() {
            Err(error) if error.kind() == ErrorKind::Pruned => return self.new_rows_in(head),
            imports => imports?,
        };
        let mut rows = Vec::new();
        for row in self.rows().iter().filter(|row| !row.key.contains(&Value::Null)) {
            let mut cells = std::collections::BTreeMap::new();
            for (before, after) in &imports {
                let before = self.stored(before, &row.key)?;
                // A row that was there before the file's first import is not the file's new row.
                if row.origin.is_some() || before.is_none() || !cells.is_empty() {
                    let after =
                        self.stored(after, &row.key)?.unwrap_or_default().into_iter().enumerate();
                    cells.extend(after.filter(|(index, value)| {
                        before.as_ref().is_none_or(|it| it[*index] != *value)
                    }));
                }
            }
            if cells.is_empty() {
                continue;
            }
            cells.retain(|index, value| {
                !table.key.contains(&table.columns[*index].id)
                    && (row.origin.is_some() || *value != Value::Null)
            });
            let id = row
                .id_in_file()
                .filter(|_| row.origin.is_none() && table.key_kind == KeyKind::Surrogate);
            rows.push(EditedRow { cells: cells.into_iter().collect(), id, ..row.clone() });
        }
        Ok(rows)
    }
}
