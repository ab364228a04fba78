//! Forgetting history before a moment, except what something still needs.

use std::collections::{BTreeSet, HashMap, HashSet};

use geostrata_model::{ColumnId, KeyKind, Result, StateId, TableId};
use jiff::Timestamp;
use serde::Serialize;

use super::Held;
use super::rewrite::{Listed, Stock};
use crate::store::Store;
use crate::store::catalog::Tx;
use crate::store::segment::Interval;
use crate::view::{BATCH_ID, Entry, Grain};
use crate::{Keeps, VersionId, parallel};

/// Something that needs an older state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(tag = "kind", content = "name", rename_all = "kebab-case")]
pub enum Holder {
    /// A version that has not been reconciled since.
    Version(String),
    /// A marker.
    Marker(String),
    /// A pin.
    Pin(String),
}

/// What a prune did.
#[derive(Clone, Debug, Default, Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct Pruned {
    /// The moment before which it was.
    #[schemars(with = "geostrata_model::Moment")]
    pub before: Timestamp,
    /// Every change version from this one on can still be read.
    pub horizon: StateId,
    /// How many states were forgotten.
    pub states: usize,
    /// How many row states went with them.
    pub rows: u64,
    /// What kept states from before the moment.
    pub kept: Vec<Held>,
}

/// What is still needed once states have been marked as pruned.
struct Needed {
    horizon: StateId,
    /// The newest state at the time. What later ones wrote is not looked at.
    newest: StateId,
    /// For each version, the own rows that each of its kept states sees, oldest first.
    views: HashMap<VersionId, Vec<Interval>>,
    tables: HashSet<TableId>,
    /// The ids of tables that have more than one.
    aliased: HashSet<TableId>,
    /// The ids of tables with a surrogate key.
    surrogate: HashSet<TableId>,
    columns: HashSet<ColumnId>,
}

impl Tx<'_> {
    /// The versions that are behind their parents, the markers and the pins, oldest state first.
    pub(super) fn held(&self) -> Result<Vec<Held>> {
        let versions = self.all_versions()?;
        let heads: HashMap<VersionId, StateId> =
            versions.iter().map(|version| (version.id, version.head)).collect();
        let behind = versions.into_iter().filter(|v| {
            !v.deleted && v.parent.is_some_and(|parent| heads.get(&parent) != Some(&v.base))
        });
        let mut holders: Vec<(StateId, Holder)> =
            behind.map(|version| (version.base, Holder::Version(version.name))).collect();
        holders.extend(
            self.markers()?.into_iter().map(|marker| (marker.state, Holder::Marker(marker.name))),
        );
        holders.extend(self.pins()?.into_iter().map(|pin| (pin.state, Holder::Pin(pin.name))));
        holders.retain(|(state, _)| *state != StateId::EMPTY);
        holders.sort_by_key(|(state, _)| *state);
        holders
            .into_iter()
            .map(|(state, holder)| Ok(Held { holder, state, moment: self.state(state)?.moment }))
            .collect()
    }

    /// Marks the states that nothing needs. From its commit on, they cannot be read or built on.
    fn mark(&self, moment: Timestamp) -> Result<(Pruned, Needed)> {
        let (asked, held, states) = (self.id_at(moment)?, self.held()?, self.all_states()?);
        let onward =
            self.pins()?.into_iter().filter(|pin| pin.keeps == Keeps::Onward).map(|pin| pin.state);
        let horizon = onward.fold(asked, StateId::min);
        let mut kept: BTreeSet<StateId> = held.iter().map(|held| held.state).collect();
        for version in self.all_versions()?.iter().filter(|version| !version.deleted) {
            kept.extend([version.head, self.as_of(version, horizon)?]);
            kept.extend(
                self.own_state_upto(version.id, horizon)?.is_none().then_some(version.origin),
            );
        }
        let mut pruned = Pruned {
            before: moment,
            kept: held.into_iter().filter(|held| held.state < asked).collect(),
            ..Pruned::default()
        };
        let (views, tables, aliased, surrogate, columns) = Default::default();
        let (mut needed, mut schemas) = (
            Needed {
                horizon,
                newest: self.newest_id()?,
                views,
                tables,
                aliased,
                surrogate,
                columns,
            },
            HashSet::new(),
        );
        // Newest first, so that a state is reached after every state that has it as its base.
        for state in states.iter().rev().filter(|state| !state.pruned) {
            if state.id >= horizon || kept.contains(&state.id) {
                kept.insert(state.base);
                schemas.insert(state.schema);
                needed.views.entry(state.version).or_default().push(state.own());
            } else {
                self.mark_pruned(state.id)?;
                pruned.states += 1;
            }
        }
        self.forget_pruned_merges()?;
        needed.views.values_mut().for_each(|views| views.reverse());
        for schema in schemas {
            for table in &self.schema(schema)?.tables {
                needed.tables.extend(table.ids());
                needed.aliased.extend(table.ids().filter(|_| !table.aliases.is_empty()));
                needed
                    .surrogate
                    .extend(table.ids().filter(|_| table.key_kind == KeyKind::Surrogate));
                needed.columns.extend(table.columns.iter().flat_map(|column| column.ids()));
            }
        }
        self.raise_horizon(horizon)?;
        pruned.horizon = self.horizon()?;
        Ok((pruned, needed))
    }
}

impl Needed {
    /// Which of one key's stored rows, newest first, some kept state shows.
    fn rows(
        &self,
        stock: &Stock,
        (version, table): (VersionId, TableId),
        rows: &[Entry<'_>],
    ) -> Result<Vec<bool>> {
        let views = self
            .views
            .get(&version)
            .filter(|_| self.tables.contains(&table))
            .map_or(&[][..], Vec::as_slice);
        let shown = |(index, row): (usize, &Entry<'_>)| {
            let first = views.get(views.partition_point(|view| view.upto < row.state));
            let current = |view: &Interval| {
                view.contains(row.state) && (index == 0 || view.upto < rows[index - 1].state)
            };
            row.state > self.horizon || first.is_some_and(current)
        };
        let mut needed: Vec<bool> = rows.iter().enumerate().map(shown).collect();
        // A tombstone beneath a kept row tells a merge that the key may stand for another row now.
        if self.surrogate.contains(&table)
            && let Some(newest) = needed.iter().position(|&needed| needed)
        {
            for (row, needed) in rows.iter().zip(&mut needed).skip(newest + 1) {
                *needed |= stock.view.segment(row.pick).is_tombstone(row.pick.row as usize)?;
            }
        }
        // In the root version, a tombstone with nothing older left beneath it hides nothing.
        // Rows under another id of the same table are not seen here, so then it stays.
        if version == VersionId::DEFAULT && !self.aliased.contains(&table) {
            for (row, needed) in rows.iter().zip(&mut needed).rev().filter(|(_, needed)| **needed) {
                if row.state > self.horizon
                    || !stock.view.segment(row.pick).is_tombstone(row.pick.row as usize)?
                {
                    break;
                }
                *needed = false;
            }
        }
        Ok(needed)
    }
}

impl Store {
    /// The caller holds the maintenance lock.
    pub(super) fn prune(&self, moment: Timestamp) -> Result<Pruned> {
        let (mut pruned, needed) = self.catalog.write(|tx| tx.mark(moment))?;
        let listings = self.catalog.read(|tx| tx.all_segments())?;
        for layer in listings.chunk_by(|a, b| (a.version, a.table) == (b.version, b.table)) {
            pruned.rows += self.drop_rows(
                &self.layer(layer[0].version, layer[0].table, StateId::EMPTY)?,
                &needed,
            )?;
        }
        Ok(pruned)
    }

    /// Rewrites the segments of a layer that have rows or columns that nothing needs.
    fn drop_rows(&self, listed: &[Listed], needed: &Needed) -> Result<u64> {
        let Some((first, _)) = listed.first() else { return Ok(0) };
        let stock = Stock::new(listed);
        let parts = parallel::map(&stock.view.all_keys().ranges(Grain::Scan)?, |range| {
            let mut unneeded = Vec::new();
            for rows in stock.view.entries(range)?.chunk_by(|a, b| a.key == b.key) {
                let flags = needed.rows(&stock, (first.version, first.table), rows)?;
                unneeded.extend(
                    rows.iter().zip(flags).filter(|(_, needed)| !needed).map(|(row, _)| row.pick),
                );
            }
            Ok(unneeded)
        })?;
        let mut dropped: HashMap<i64, Vec<u32>> = HashMap::new();
        parts.iter().flatten().for_each(|&pick| {
            dropped.entry(stock.view.segment(pick).id).or_default().push(pick.row)
        });
        let dead = |(listing, _): &Listed, id: &ColumnId| {
            *id != BATCH_ID && listing.span.last <= needed.newest && !needed.columns.contains(id)
        };
        let affected = |listed: &&Listed| {
            dropped.contains_key(&listed.0.id)
                || listed.1.layout().iter().any(|(id, _)| dead(listed, id))
        };
        let old: Vec<&Listed> = listed.iter().filter(affected).collect();
        let new = parallel::map(&old, |&listed| {
            let (mut stock, until) = (Stock::new([listed]), listed.0.until);
            let gone_columns = listed.1.layout().iter().filter(|(id, _)| dead(listed, id));
            stock.layout.indexes.retain(|it| !gone_columns.clone().any(|(id, _)| it.reads(*id)));
            stock.layout.columns.retain(|(id, _)| !dead(listed, id));
            stock.rewrite(self, dropped.get(&listed.0.id).map_or(&[], Vec::as_slice), until)
        })?;
        self.swap(&old, &new.concat())?;
        Ok(dropped.values().map(|rows| rows.len() as u64).sum())
    }
}
