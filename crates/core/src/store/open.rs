//! The segments that a process has open.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use geostrata_model::TableId;

use super::catalog::{Listing, VersionId};
use super::segment::Segment;

/// The most layers that stay open while nobody uses them.
const MOST_LAYERS: usize = 4096;
/// The most that their segments from the catalog may take. Those in files are mapped, not copied.
const MOST_INLINE_BYTES: u64 = 32 << 20;
/// The limits are applied each time that this many segments have been opened.
const TRIM_EVERY: usize = 64;

/// Segments stay open, and their pages checked, while in use or among those last read of a table.
#[derive(Default)]
pub(super) struct OpenSegments {
    by_id: HashMap<i64, Weak<Segment>>,
    recent: HashMap<(VersionId, TableId), Layer>,
    /// Counts the calls of [`remember`](Self::remember).
    reads: u64,
    opened_since_trim: usize,
}

/// The segments that were last read of one table in one version.
struct Layer {
    segments: Vec<Arc<Segment>>,
    inline_bytes: u64,
    last_read: u64,
}

impl OpenSegments {
    pub fn get(&self, id: i64) -> Option<Arc<Segment>> {
        self.by_id.get(&id)?.upgrade()
    }

    pub fn all(&self) -> Vec<Arc<Segment>> {
        self.by_id.values().filter_map(Weak::upgrade).collect()
    }

    /// Lets the others close once nobody uses them.
    pub fn keep_only(&mut self, wanted: impl Fn(&Arc<Segment>) -> bool) {
        self.recent.values_mut().for_each(|layer| layer.segments.retain(&wanted));
    }

    /// Of two threads that open a segment at once, both use the copy that this returns.
    pub fn add(&mut self, id: i64, segment: Arc<Segment>) -> Arc<Segment> {
        if self.by_id.len() == self.by_id.capacity() {
            self.by_id.retain(|_, segment| segment.strong_count() > 0);
        }
        self.opened_since_trim += 1;
        let slot = self.by_id.entry(id).or_default();
        let segment = slot.upgrade().unwrap_or(segment);
        *slot = Arc::downgrade(&segment);
        segment
    }

    /// Keeps these open for the next read. `exists` tells whether a file is still there.
    pub fn remember(&mut self, opened: &[(Listing, Arc<Segment>)], exists: impl Fn(&str) -> bool) {
        self.reads += 1;
        let name = |(listing, _): &(Listing, Arc<Segment>)| (listing.version, listing.table);
        for layer in opened.chunk_by(|a, b| name(a) == name(b)) {
            let inline = layer.iter().filter(|(listing, _)| listing.file.is_none());
            let kept = Layer {
                segments: layer.iter().map(|(_, segment)| segment.clone()).collect(),
                inline_bytes: inline.map(|(listing, _)| listing.bytes).sum(),
                last_read: self.reads,
            };
            self.recent.insert(name(&layer[0]), kept);
        }
        if self.opened_since_trim >= TRIM_EVERY || self.recent.len() > MOST_LAYERS + TRIM_EVERY {
            self.trim(exists);
        }
    }

    /// Lets go of the files that a compress has deleted, and of the layers read longest ago.
    /// Nothing else would release those of a version that is never read again.
    fn trim(&mut self, exists: impl Fn(&str) -> bool) {
        self.opened_since_trim = 0;
        let mut layers = Vec::from_iter(self.recent.drain());
        layers.sort_unstable_by_key(|(_, layer)| std::cmp::Reverse(layer.last_read));
        let mut inline_bytes = 0;
        for (name, mut layer) in layers.into_iter().take(MOST_LAYERS) {
            layer.segments.retain(|segment| segment.file.as_deref().is_none_or(&exists));
            inline_bytes += layer.inline_bytes;
            if inline_bytes > MOST_INLINE_BYTES && layer.last_read < self.reads {
                layer.segments.retain(|segment| segment.file.is_some());
                layer.inline_bytes = 0;
            }
            self.recent.extend((!layer.segments.is_empty()).then_some((name, layer)));
        }
    }
}
