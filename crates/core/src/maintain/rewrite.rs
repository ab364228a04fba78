//! Replacing some segments of a layer with others that hold the same row states.

use std::sync::Arc;

use geostrata_model::{Error, ErrorKind, KeyKind, Result, StateId, Table, TableId};

use crate::store::Store;
use crate::store::catalog::{Listing, Tx};
use crate::store::segment::{
    Block, Fate, Index, Interval, LargeCell, Layout, SEGMENT_BYTES, Segment, Writer,
};
use crate::view::{Entry, KeyRange};
use crate::{TableView, VersionId, parallel};

/// A segment with what the catalog says of it.
pub(super) type Listed = (Listing, Arc<Segment>);

/// A new segment, and for history the state from which on none of its rows is visible.
pub(super) type Written = (Arc<Segment>, Option<StateId>);

/// Some segments of one table in one version.
pub(super) struct Stock {
    /// Its sources are in no particular order. It has no columns, since cells are copied as stored.
    pub view: TableView,
    /// Every stored column and index of any of them.
    pub layout: Layout,
}

fn add_missing<'a, T: Clone + PartialEq + 'a>(
    list: &mut Vec<T>,
    more: impl IntoIterator<Item = &'a T>,
) {
    for item in more {
        if !list.contains(item) {
            list.push(item.clone());
        }
    }
}

impl Stock {
    pub fn new<'a>(listed: impl IntoIterator<Item = &'a Listed>) -> Self {
        let segments: Vec<Arc<Segment>> =
            listed.into_iter().map(|(_, segment)| segment.clone()).collect();
        let mut layout = Layout::default();
        for segment in &segments {
            add_missing(&mut layout.columns, segment.layout());
            add_missing(&mut layout.indexes, segment.indexes());
        }
        let bare = Table::new(Default::default(), String::new(), KeyKind::Natural);
        Self { view: TableView::of_segments(&Arc::new(bare), &segments), layout }
    }

    /// The same, to be written with these indexes too.
    pub fn with_indexes(mut self, indexes: &[Index]) -> Self {
        add_missing(&mut self.layout.indexes, indexes);
        self
    }

    /// Writes all its rows again, on one core. If it is one segment, `gone` may list in order some
    /// rows to leave out.
    pub fn rewrite(
        &self,
        store: &Store,
        gone: &[u32],
        until: Option<StateId>,
    ) -> Result<Vec<Written>> {
        let mut writer = Writer::new(store, &self.layout, Fate::Compressed);
        for range in self.view.all_keys().ranges(crate::view::Grain::Scan)? {
            let mut entries = self.view.entries(&range)?;
            entries.retain(|entry| gone.binary_search(&entry.pick.row).is_err());
            self.copy(&entries, &mut writer)?;
        }
        Ok(writer.finish()?.into_iter().map(|segment| (segment, until)).collect())
    }

    /// Copies stored rows as they are, without reading their large values.
    pub fn copy(&self, entries: &[Entry<'_>], writer: &mut Writer<'_>) -> Result<()> {
        self.view.batches(entries.len()).try_for_each(|rows| {
            let entries = &entries[rows];
            let picks: Vec<_> = entries.iter().map(|entry| entry.pick).collect();
            let reader = self.view.reader(&picks)?;
            let mut large = Vec::new();
            for (column, &stored) in self.layout.columns.iter().enumerate() {
                let values = reader.plan().large_values(stored)?;
                large.extend(values.into_iter().map(|(row, value)| LargeCell {
                    row,
                    column,
                    value,
                }));
            }
            let block = Block {
                keys: entries.iter().map(|entry| entry.key).collect(),
                columns: self
                    .layout
                    .columns
                    .iter()
                    .map(|&stored| reader.plan().gather_stored(stored))
                    .collect::<Result<_>>()?,
                tombstones: picks
                    .iter()
                    .map(|&pick| self.view.segment(pick).is_tombstone(pick.row as usize))
                    .collect::<Result<_>>()?,
                states: entries.iter().map(|entry| entry.state).collect(),
            };
            writer.push_stored(&block, large)
        })
    }

    /// Merges the rows in some ranges. Given the version's `floor`, rows that the present no
    /// longer shows are set apart as history.
    pub fn merge(
        &self,
        store: &Store,
        ranges: &[KeyRange],
        bytes: usize,
        floor: Option<StateId>,
    ) -> Result<Vec<Written>> {
        // Large values count in `bytes`, and are not copied.
        let segments = self.view.sources.iter().map(|source| &source.segment);
        let bytes = bytes.min(segments.map(|it| it.rows() * it.stored_row_bytes()).sum());
        let written = parallel::map(
            &parallel::stretches_of(ranges.len(), bytes, SEGMENT_BYTES),
            |stretch| {
                let mut current = Writer::new(store, &self.layout, Fate::Compressed);
                let (mut history, mut until) =
                    (Writer::new(store, &self.layout, Fate::Compressed), StateId::EMPTY);
                for range in &ranges[stretch.clone()] {
                    let entries = self.view.entries(range)?;
                    let (mut shown, mut hidden) = (Vec::new(), Vec::new());
                    for (index, entry) in entries.iter().enumerate() {
                        let newer = entries[..index]
                            .last()
                            .filter(|newer| newer.key == entry.key)
                            .map(|newer| newer.state);
                        let retired = floor
                            .filter(|&floor| entry.state <= floor)
                            .map(|floor| StateId(floor.0 + 1));
                        match newer.into_iter().chain(retired).min().filter(|_| floor.is_some()) {
                            Some(end) => {
                                until = until.max(end);
                                hidden.push(*entry);
                            }
                            None => shown.push(*entry),
                        }
                    }
                    self.copy(&shown, &mut current)?;
                    self.copy(&hidden, &mut history)?;
                }
                let current = current.finish()?.into_iter().map(|segment| (segment, None));
                Ok(current
                    .chain(history.finish()?.into_iter().map(|segment| (segment, Some(until))))
                    .collect::<Vec<_>>())
            },
        )?;
        Ok(written.concat())
    }

    /// Merges all the rows.
    pub fn merge_all(&self, store: &Store, floor: Option<StateId>) -> Result<Vec<Written>> {
        let keys = self.view.all_keys();
        self.merge(store, &keys.ranges(crate::view::Grain::Scan)?, keys.bytes(), floor)
    }
}

impl Store {
    /// The segments of one table in one version, less history that had ended by `seen_at`.
    pub(super) fn layer(
        &self,
        version: VersionId,
        table: TableId,
        seen_at: StateId,
    ) -> Result<Vec<Listed>> {
        self.segments(|tx| tx.segments(version, table, Interval::ALL, seen_at))
    }

    /// The state up to which a version's own rows no longer count.
    pub(super) fn floor(&self, version: VersionId) -> Result<StateId> {
        self.catalog.read(|tx| {
            let version = tx.version(version)?;
            Ok(version.own(&tx.state(version.head)?).after)
        })
    }

    /// Lists `new` in place of `old`, which all belong to one layer, in one transaction.
    pub(super) fn swap(&self, old: &[&Listed], new: &[Written]) -> Result<()> {
        let Some((first, _)) = old.first() else { return Ok(()) };
        let replace = |tx: &Tx<'_>| {
            for (listing, _) in old {
                if !tx.delete_segment(listing.id)? {
                    return Err(Error::new(
                        ErrorKind::Busy,
                        "another process has compressed the same rows",
                    ));
                }
            }
            new.iter().try_for_each(|(segment, until)| {
                tx.insert_segment((first.version, first.table), segment, segment.span, *until)
            })
        };
        let segments: Vec<&Segment> = new.iter().map(|(segment, _)| &**segment).collect();
        let replaced: Vec<&Segment> = old.iter().map(|(_, segment)| &**segment).collect();
        if replaced.iter().chain(&segments).all(|it| it.file.is_none() && !it.has_large_values()) {
            // No file comes or goes, so a crash that undoes this leaves the same rows as before.
            return self.catalog.write_lazily(replace);
        }
        let ((), unlisted) = self.commit_in_place_of(&replaced, &segments, replace)?;
        self.discard(unlisted)
    }
}
