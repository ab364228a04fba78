//! The stored writes of single rows between two states, which tell when a row was deleted.

use std::sync::Arc;

use geostrata_model::{ErrorKind, Result, StateId, Table};

use crate::key::Key;
use crate::store::segment::Interval;
use crate::view::Source;
use crate::{Snapshot, TableView};

/// What some states wrote to one table, superseded rows included, as far as it is not pruned.
pub(crate) struct Writes(Vec<Source>);

/// One state's write of one key.
pub(crate) struct Write<'a> {
    pub state: StateId,
    pub is_delete: bool,
    source: &'a Source,
}

impl Snapshot {
    /// The committed writes to a table that count in this state and not in `earlier`.
    pub(crate) fn writes_since(&self, earlier: &Self, table: &Table) -> Result<Writes> {
        let mut sources = Vec::new();
        for (layer, rank) in self.layers.iter().zip(0..) {
            for visible in layer.visible.without(earlier.visible(layer.version)) {
                let segments = self.store.written(layer.version, table, visible)?;
                sources.extend(segments.into_iter().map(|segment| Source {
                    segment,
                    rank,
                    visible,
                }));
            }
        }
        Ok(Writes(sources))
    }

    /// Another state of the same database; none if it has been pruned.
    pub(crate) fn at_if_kept(&self, id: StateId) -> Result<Option<Self>> {
        match self.at(id) {
            Err(error) if error.kind() == ErrorKind::Pruned => Ok(None),
            other => other.map(Some),
        }
    }
}

impl Writes {
    /// Whether any of them may be a delete.
    pub fn has_deletes(&self) -> bool {
        self.0.iter().any(|source| source.segment.has_tombstones())
    }

    /// The writes of one key, oldest first.
    pub fn of(&self, key: Key<'_>) -> Result<Vec<Write<'_>>> {
        let mut writes = Vec::new();
        for source in &self.0 {
            let segment = &source.segment;
            for row in segment.seek(0, key)?..segment.rows() {
                if segment.key(row)? != key {
                    break;
                }
                let state = segment.state(row)?;
                if source.visible.contains(state) {
                    writes.push(Write { state, is_delete: segment.is_tombstone(row)?, source });
                }
            }
        }
        writes.sort_by_key(|write| write.state);
        Ok(writes)
    }
}

impl Write<'_> {
    /// Whether it was made in the version of `other`, or in a descendant of that.
    pub fn lies_over(&self, other: &Self) -> bool {
        self.source.rank <= other.source.rank
    }

    /// A view that shows the row as it was written.
    pub fn view(&self, table: &Arc<Table>) -> TableView {
        let visible = Interval { after: StateId(self.state.0 - 1), upto: self.state };
        TableView::new(table.clone(), vec![Source { visible, ..self.source.clone() }])
    }
}
