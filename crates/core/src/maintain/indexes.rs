//! Giving stored segments the indexes that their table has come to need.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use geostrata_model::{Result, StateId, Table, TableId};

use super::MAINTENANCE_LOCK;
use super::rewrite::{Listed, Stock};
use crate::store::Store;
use crate::store::catalog::Tx;
use crate::store::segment::Index;
use crate::{Snapshot, parallel};

impl Tx<'_> {
    /// For each id of each table, the indexes that any version asks for.
    pub(super) fn wanted_indexes(&self) -> Result<HashMap<TableId, Vec<Index>>> {
        let versions = self.all_versions()?.into_iter().filter(|version| !version.deleted);
        let heads: HashSet<StateId> = versions.map(|version| version.head).collect();
        let schemas = heads.into_iter().map(|head| Ok(self.state(head)?.schema));
        let mut wanted: HashMap<TableId, Vec<Index>> = HashMap::new();
        for schema in schemas.collect::<Result<std::collections::BTreeSet<i64>>>()? {
            for table in &self.schema(schema)?.tables {
                for index in Index::all_of(table) {
                    for id in table.ids() {
                        let own = wanted.entry(id).or_default();
                        own.extend((!own.contains(&index)).then(|| index.clone()));
                    }
                }
            }
        }
        Ok(wanted)
    }
}

impl Store {
    /// Writes again the segments that a state reads of a table and that lack one of its indexes.
    /// If other maintenance is under way, that is left to the next compress.
    pub(crate) fn add_indexes(self: &Arc<Self>, state: StateId, table: &Arc<Table>) -> Result<()> {
        let indexes = Index::all_of(table);
        let lacking = || -> Result<HashSet<i64>> {
            let view = self.catalog.read(|tx| Snapshot::load(self, tx, state))?.view(table)?;
            let segments = view.sources.iter().map(|source| &source.segment);
            Ok(segments
                .filter(|it| indexes.iter().any(|index| it.lacks(index)))
                .map(|it| it.id)
                .collect())
        };
        if indexes.is_empty() || lacking()?.is_empty() {
            return Ok(());
        }
        let Some(_lock) = self.try_lock(MAINTENANCE_LOCK)? else { return Ok(()) };
        let ids = lacking()?;
        let listed = self.segments(|tx| {
            Ok(tx.all_segments()?.into_iter().filter(|it| ids.contains(&it.id)).collect())
        })?;
        for layer in listed.chunk_by(|(a, _), (b, _)| (a.version, a.table) == (b.version, b.table))
        {
            let new = parallel::map(layer, |listed| {
                Stock::new([listed]).with_indexes(&indexes).rewrite(self, &[], listed.0.until)
            })?;
            self.swap(&layer.iter().collect::<Vec<&Listed>>(), &new.concat())?;
        }
        Ok(())
    }
}
