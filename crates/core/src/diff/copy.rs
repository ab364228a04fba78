//! Keeping a copy of a table, which may have only some of its columns and rows.

use arrow::array::AsArray;
use geostrata_model::{Column, Extent, Result, geometry};

use super::{Counts, TableDiff};
use crate::key::Keys;
use crate::store::segment::Pick;
use crate::view::{KeySet, TableView};
use crate::{Filter, Scan, parallel};

/// What brings a copy of a table from one state to another.
pub struct CopyChanges {
    /// The rows to insert or replace.
    pub written: Scan,
    /// The keys of those rows.
    pub written_keys: Scan,
    /// The keys to delete, in the first state's key columns.
    pub deleted: Scan,
    /// How many of each. A row that enters the extent is inserted, and one that leaves is deleted.
    pub counts: Counts,
}

impl TableDiff {
    /// The differences as a copy sees them that has only the rows that touch `extent`, and only
    /// `columns`, which are the second state's.
    pub fn for_copy(&self, columns: &[Column], extent: Option<Extent>) -> Result<CopyChanges> {
        let wanted: Vec<&Column> = columns.iter().collect();
        let whole = columns.len() == self.new.table.columns.len();
        let parts = parallel::map(self.changed()?, |changed| {
            let was = self.old.inside(&changed.old, extent)?;
            let is = self.new.inside(&changed.new, extent)?;
            let stayed = changed.filter(|row| was[row] && is[row]);
            let updated =
                if whole { stayed.keys } else { self.pair().written_in(&stayed, &wanted)?.keys };
            let inserted = changed.filter(|row| !was[row] && is[row]).keys;
            let deleted = changed.filter(|row| was[row] && !is[row]).keys;
            Ok((Keys::sorted(inserted.iter().chain(updated.iter())), updated.len(), deleted))
        })?;
        let written: Keys = parts.iter().flat_map(|(written, ..)| written.iter()).collect();
        let deleted: Keys = parts.iter().flat_map(|(.., deleted)| deleted.iter()).collect();
        let updated: u64 = parts.iter().map(|(_, updated, _)| *updated as u64).sum();
        let (inserted, gone) = (written.len() as u64 - updated, deleted.len() as u64);
        Ok(CopyChanges {
            written_keys: self.new.scan_listed(written.clone(), &self.new.table.key_columns())?,
            written: self.new.scan_listed(written, &wanted)?,
            deleted: self.old.scan_listed(deleted, &self.old.table.key_columns())?,
            counts: Counts { inserted, updated, deleted: gone },
        })
    }
}

impl TableView {
    /// Which rows exist and touch the extent.
    pub(super) fn inside(&self, picks: &[Pick], extent: Option<Extent>) -> Result<Vec<bool>> {
        let Some((extent, column)) = extent.zip(self.table.geometry()) else {
            return Ok(picks.iter().map(|pick| pick.is_some()).collect());
        };
        let shapes = self.reader(picks)?.cells(column, column.ty)?;
        let touches = |wkb| geometry::intersects(wkb, &extent);
        shapes.as_binary::<i32>().iter().map(|wkb| wkb.map_or(Ok(false), touches)).collect()
    }

    fn scan_listed(&self, keys: Keys, columns: &[&Column]) -> Result<Scan> {
        let mut set = KeySet::default();
        set.add_keys(keys, self.row_bytes());
        let names = columns.iter().map(|column| column.name.clone()).collect();
        self.scan_among(
            Some(std::sync::Arc::new(set)),
            &Filter { columns: Some(names), ..Filter::default() },
        )
    }
}
