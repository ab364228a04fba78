//! Edits of computed and editor-tracking columns, whose values are the database's alone to write.

use std::collections::BTreeMap;

use geostrata_model::hint;

use super::Edits;
use crate::Guard;

impl Edits<'_> {
    /// Takes such cells out of the edits, and returns notices that say so. ArcGIS writes them along
    /// with any edit of a row. Where they are all that was edited, somebody meant them, and the row
    /// is refused until that is confirmed.
    pub(super) fn set_maintained_aside(&mut self, guard: Guard) -> Vec<String> {
        let table = self.table.clone();
        let is_maintained = Vec::from_iter(table.columns.iter().map(|it| table.maintains(it)));
        if !is_maintained.contains(&true) {
            return Vec::new();
        }
        let mut counts: BTreeMap<usize, usize> = BTreeMap::new();
        for mut row in std::mem::take(&mut self.list.rows) {
            let aside =
                row.cells.extract_if(.., |(index, _)| is_maintained.get(*index) == Some(&true));
            let aside = Vec::from_iter(aside.map(|(index, _)| index));
            aside.iter().for_each(|&index| *counts.entry(index).or_default() += 1);
            match aside.first().filter(|_| row.cells.is_empty() && !row.has_new_key()) {
                None => self.add(row),
                Some(_) if guard == Guard::Confirmed => {}
                Some(&index) => {
                    let error = table
                        .not_writable(&table.columns[index])
                        .at_key(geostrata_core::key_text(&row.key));
                    let hint = hint!("undo the edit in the file, or add " {force = true} " to leave it out");
                    self.refuse(error.with_hint(hint), Some(row.number));
                }
            }
        }
        let notice = |(index, count): (usize, usize)| {
            let (table, column) = (&self.name, &table.columns[index].name);
            let rows = if count == 1 { "row" } else { "rows" };
            format!(
                "{table}: the database fills in {column}, so the file's value in {count} {rows} was not taken"
            )
        };
        counts.into_iter().map(notice).collect()
    }
}
