//! The whole database at one state.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use geostrata_model::{Origin, Result, StateId, Table, TableId, Token};

use crate::identity::Move;
use crate::mutex::held;
use crate::revival::Revival;
use crate::store::Store;
use crate::store::catalog::{Tx, VersionId};
use crate::store::segment::{Interval, Segment};
use crate::view::{Source, TableView};
use crate::{Schema, Sight, State};

/// One version's share of what a state shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Layer {
    pub version: VersionId,
    pub visible: Interval,
}

/// Segments that hold each key once.
pub(crate) type Run = Vec<Arc<Segment>>;

/// Every table at one state. What it shows never changes.
#[derive(Clone)]
pub struct Snapshot {
    pub(crate) store: Arc<Store>,
    pub(crate) state: Arc<State>,
    pub(crate) schema: Arc<Schema>,
    /// The state's version, then the version of its base, and so on up.
    pub(crate) layers: Arc<[Layer]>,
    /// Rows that are not committed, over all the layers. Later runs hide earlier ones.
    pub(crate) staged: Vec<(TableId, Run)>,
    /// How many of the staged runs belong to earlier states of the same transaction.
    pub(crate) settled: usize,
    /// The key changes that are not committed.
    pub(crate) moves: Vec<Move>,
    /// The rows that have been brought back, and are not committed.
    pub(crate) revivals: Vec<Revival>,
    pub(crate) sights: Vec<Arc<dyn Sight>>,
    /// Under a sight, the schema with the tables that are out of it.
    pub(crate) whole_schema: Option<Arc<Schema>>,
    /// The layers' segments, by the ids of the tables that have been read.
    opened: Arc<Mutex<HashMap<Vec<TableId>, Vec<Source>>>>,
}

impl std::fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Snapshot({})", self.state.id)
    }
}

impl Snapshot {
    pub(crate) fn load(store: &Arc<Store>, tx: &Tx<'_>, id: StateId) -> Result<Self> {
        let state = tx.state(id)?;
        if state.pruned {
            tx.require_kept(id)?;
        }
        let (mut layers, mut next) = (Vec::new(), state.clone());
        while next.id != StateId::EMPTY {
            layers.push(Layer { version: next.version, visible: next.own() });
            // A base is always older, so even a damaged catalog cannot make this loop.
            next = tx.state(next.base.min(StateId(next.id.0 - 1)))?;
        }
        let (schema, layers) = (tx.schema(state.schema)?, layers.into());
        Ok(Self {
            store: store.clone(),
            state: Arc::new(state),
            schema,
            layers,
            staged: Vec::new(),
            settled: 0,
            moves: Vec::new(),
            revivals: Vec::new(),
            sights: Vec::new(),
            whole_schema: None,
            opened: Arc::default(),
        })
    }

    /// Another state of the same database.
    pub(crate) fn at(&self, id: StateId) -> Result<Self> {
        self.store.catalog.recall(|tx| Self::load(&self.store, tx, id))
    }

    /// The state's id.
    pub fn id(&self) -> StateId {
        self.state.id
    }

    /// The state itself.
    pub fn state(&self) -> &State {
        &self.state
    }

    /// The state's token.
    pub fn token(&self) -> Token {
        self.state.token
    }

    /// The tables.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// The table with this name.
    pub fn table(&self, name: &str) -> Result<TableView> {
        self.view(self.schema.table(name)?)
    }

    /// What an export of a whole table should record.
    pub fn origin(&self, table: &Table) -> Result<Origin> {
        let database = self.store.catalog.recall(|tx| tx.database_token())?;
        Ok(Origin {
            database,
            state: self.id(),
            token: self.token(),
            table: table.id,
            extent: None,
            columns: None,
            partial: false,
            condition: None,
            keys: None,
            reprojected: false,
            export: Some(self.export_token()),
        })
    }

    /// A new token, which tells one export of the state from all others.
    pub fn export_token(&self) -> Token {
        Token(self.store.environment.random())
    }

    /// This state's form of a table from another state; with no rows if it has none.
    pub(crate) fn counterpart(&self, table: &Arc<Table>) -> Result<TableView> {
        self.schema
            .counterpart(table)
            .map_or_else(|| Ok(TableView::of_segments(table, &[])), |table| self.view(table))
    }

    /// The stored rows as `table` would show them, whether or not the schema has it.
    pub(crate) fn view(&self, table: &Arc<Table>) -> Result<TableView> {
        let ids: Vec<TableId> = table.ids().collect();
        let opened = held(&self.opened).get(&ids).cloned();
        let mut sources = match opened {
            Some(sources) => sources,
            None => {
                let sources = self.open(&ids)?;
                held(&self.opened).insert(ids, sources.clone());
                sources
            }
        };
        for (index, (_, run)) in
            self.staged.iter().enumerate().filter(|(_, (id, _))| table.answers_to(*id))
        {
            let rank = -1 - index as i32;
            sources.extend(run.iter().map(|segment| Source {
                segment: segment.clone(),
                rank,
                visible: Interval::ALL,
            }));
        }
        self.in_sight(self, TableView::new(table.clone(), sources))
    }

    fn open(&self, ids: &[TableId]) -> Result<Vec<Source>> {
        let opened = self.store.segments(|tx| {
            tx.require_kept(self.id())?;
            let mut listings = Vec::new();
            for layer in self.layers.iter().filter(|layer| layer.visible.after < layer.visible.upto)
            {
                for &id in ids {
                    listings.extend(tx.segments(
                        layer.version,
                        id,
                        layer.visible,
                        layer.visible.upto,
                    )?);
                }
            }
            Ok(listings)
        })?;
        let sources = opened.into_iter().filter_map(|(listing, segment)| {
            let rank = self.layers.iter().position(|layer| layer.version == listing.version)?;
            Some(Source { segment, rank: rank as i32, visible: self.layers[rank].visible })
        });
        Ok(sources.collect())
    }

    /// The states of `version` whose rows count here.
    pub(crate) fn visible(&self, version: VersionId) -> Option<Interval> {
        self.layers.iter().find(|layer| layer.version == version).map(|layer| layer.visible)
    }

    /// The tables whose stored rows may differ between the two.
    pub(crate) fn tables_touched(&self, other: &Self) -> Result<HashSet<TableId>> {
        let mut tables: HashSet<TableId> =
            self.staged.iter().chain(&other.staged).map(|(id, _)| *id).collect();
        if self.layers == other.layers {
            return Ok(tables);
        }
        self.store.catalog.read(|tx| {
            for (this, other) in [(self, other), (other, self)] {
                tx.require_kept(this.id())?;
                for layer in this.layers.iter() {
                    for interval in layer.visible.without(other.visible(layer.version)) {
                        tables.extend(tx.tables_written(layer.version, interval)?);
                    }
                }
            }
            Ok(tables)
        })
    }

    /// The newest state that both descend from.
    pub fn common_ancestor(&self, other: &Self) -> Result<Self> {
        let shared =
            |layer: &Layer| Some(layer.visible.upto.min(other.visible(layer.version)?.upto));
        self.sibling(self.layers.iter().find_map(shared).unwrap_or(StateId::EMPTY))
    }

    /// The rows of `version` in `own`, over this state: what the version shows once its base is here.
    pub(crate) fn under_layer(&self, version: VersionId, own: Interval) -> Self {
        let layers =
            std::iter::once(Layer { version, visible: own }).chain(self.layers.iter().copied());
        Self { layers: layers.collect(), opened: Arc::default(), ..self.clone() }
    }

    /// The same without the rows that belong to no state yet.
    pub(crate) fn committed(&self) -> Self {
        Self { staged: self.staged[..self.settled].to_vec(), ..self.clone() }
    }

    /// The runs of a table that belong to no state yet.
    pub(crate) fn unsettled(&self, table: &Table) -> impl Iterator<Item = (usize, &Run)> {
        let all = self.staged.iter().enumerate().skip(self.settled);
        all.filter(|(_, (id, _))| table.answers_to(*id)).map(|(index, (_, run))| (index, run))
    }

    pub(crate) fn schema_mut(&mut self) -> &mut Schema {
        Arc::make_mut(&mut self.schema)
    }
}
