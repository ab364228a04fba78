//! What a batch delivered besides its changes: the values that were there already.
//!
//! A difference cannot show those, and they are later work all the same. So a load stores the
//! columns that it overwrites, and the keys of the rows that it merges into. The second are needed
//! because a merged row keeps the number of its earlier batch.

use geostrata_model::convert::convert;
use geostrata_model::{Column, ColumnId, Error, ErrorKind, Result, StateId, Table, Type};
use serde::{Deserialize, Serialize};

use crate::key::{Keys, key_types};
use crate::key_list::{pack_keys, unpack_keys};
use crate::store::catalog::Tx;
use crate::{BatchId, BatchStatus, CatalogEntry, Database, Draft, OnExisting};

/// What a delivery to one table has vouched for, whether or not that changed anything.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Coverage {
    overwritten: Option<OverwrittenColumns>,
    merged: Option<MergedRows>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct OverwrittenColumns {
    /// The columns that were delivered, with the key's.
    columns: Vec<ColumnId>,
    /// Whether nulls overwrite too.
    erases: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct MergedRows {
    /// The key's columns, which identify the table across a widening of the key.
    key: Vec<ColumnId>,
    types: Vec<Type>,
    /// A packed list of keys.
    keys: String,
}

/// The columns that a batch has overwritten, stored under its number.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Overwrites(Vec<OverwrittenColumns>);

impl CatalogEntry for Overwrites {
    const KIND: &str = "batch-columns";
}

/// The rows of earlier batches that a batch has merged into, stored under its number.
#[derive(Serialize, Deserialize)]
pub(crate) struct Merges {
    pub batch: BatchId,
    /// The state that the batch was loaded over.
    pub base: StateId,
    tables: Vec<MergedRows>,
}

impl CatalogEntry for Merges {
    const KIND: &str = "batch-merges";
}

impl Coverage {
    /// `given` has only the columns that were delivered, and `merged` are sorted keys.
    pub(crate) fn new(given: &Table, on_existing: OnExisting, merged: &Keys) -> Self {
        let erases = on_existing == OnExisting::Replace;
        let overwritten = (erases || on_existing == OnExisting::Update).then(|| {
            let columns = given.columns.iter().map(|column| column.id).collect();
            OverwrittenColumns { columns, erases }
        });
        let merged = (!merged.is_empty()).then(|| MergedRows {
            key: given.key.clone(),
            types: key_types(given),
            keys: pack_keys(merged.iter()),
        });
        Self { overwritten, merged }
    }
}

impl Draft {
    /// Has the commit store what a batch's deliveries cover, for later reverts and merges to respect.
    pub fn note_coverage(&mut self, batch: BatchId, tables: Vec<Coverage>) {
        let name = batch.to_string();
        let overwritten = Vec::from_iter(tables.iter().filter_map(|it| it.overwritten.clone()));
        if !overwritten.is_empty() {
            self.put_entry(&name, &Overwrites(overwritten));
        }
        let tables = Vec::from_iter(tables.into_iter().filter_map(|it| it.merged));
        if !tables.is_empty() {
            let base = self.base().id();
            self.put_entry(&name, &Merges { batch, base, tables });
        }
    }
}

impl Overwrites {
    /// Whether the batch delivered a cell of this column, in a row that carries its number.
    pub fn covers(&self, column: &Column, is_null: bool) -> bool {
        let has_it = |table: &OverwrittenColumns| {
            (table.erases || !is_null) && table.columns.iter().any(|&id| column.answers_to(id))
        };
        self.0.iter().any(has_it)
    }
}

impl Merges {
    /// The sorted keys of the rows of `table`, in the types that its key has.
    pub fn keys(&self, table: &Table) -> Result<Keys> {
        let columns = table.key_columns();
        let is_its = |rows: &&MergedRows| {
            let mut pairs = rows.key.iter().zip(&rows.types).zip(&columns);
            rows.key.len() == columns.len()
                && pairs.all(|((&id, ty), column)| column.answers_to(id) && ty.widens_to(column.ty))
        };
        let mut all = Vec::new();
        for MergedRows { types, keys, .. } in self.tables.iter().filter(is_its) {
            let damaged = || Error::new(ErrorKind::Damaged, "the keys of a batch cannot be read");
            let keys = unpack_keys(keys, usize::MAX).ok_or_else(damaged)?;
            let widened = |(index, column): (usize, &&Column)| {
                convert(&keys.decode(types, index)?, types[index], column.ty).map_err(|it| it.error)
            };
            let arrays = columns.iter().enumerate().map(widened).collect::<Result<Vec<_>>>()?;
            all.push(Keys::encode(&arrays)?);
        }
        Ok(Keys::sorted(all.iter().flat_map(Keys::iter)))
    }
}

impl Tx<'_> {
    /// Deletes the lists of merged rows whose states are pruned, since only reverts need them.
    pub(crate) fn forget_pruned_merges(&self) -> Result<()> {
        for (name, _) in self.entries(Merges::KIND)? {
            if let Some(merges) = self.get_entry::<Merges>(&name)?
                && self.state(merges.base)?.pruned
            {
                self.set_entry(Merges::KIND, &name, None)?;
            }
        }
        Ok(())
    }
}

impl Database {
    /// The merges of the batches that have been neither reverted nor turned down.
    pub(super) fn standing_merges(&self) -> Result<Vec<Merges>> {
        let mut standing = Vec::new();
        for merges in self.entries_of::<Merges>().list()? {
            let status = self.batch(merges.batch)?.status;
            if !matches!(status, Some(BatchStatus::Reverted | BatchStatus::TurnedDown)) {
                standing.push(merges);
            }
        }
        Ok(standing)
    }
}
