//! What has been worked out for one request and is likely to serve the next.

use std::any::{Any, TypeId};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use geostrata_model::Result;
use quick_cache::sync::Cache;
use quick_cache::{OptionsBuilder, Weighter};

const BYTES: u64 = 512 << 20;
/// Anything may hold segments open, so nothing counts for less than this.
const LEAST_BYTES: u64 = 256 << 10;

type Name = (u64, TypeId, String);
type Kept = (Arc<dyn Any + Send + Sync>, u64);

pub(crate) struct Memory {
    kept: Cache<Name, Kept, ByWeight>,
    owners: AtomicU64,
}

#[derive(Clone)]
struct ByWeight;

impl Weighter<Name, Kept> for ByWeight {
    fn weight(&self, _: &Name, (_, bytes): &Kept) -> u64 {
        (*bytes).max(LEAST_BYTES)
    }
}

impl Default for Memory {
    fn default() -> Self {
        // One shard, since an item has to fit into its shard.
        let mut options = OptionsBuilder::new();
        options.shards(1).weight_capacity(BYTES);
        let options = options.estimated_items_capacity((BYTES / LEAST_BYTES) as usize).build();
        let options = options.expect("the capacities are set");
        let kept = Cache::with_options(options, ByWeight, Default::default(), Default::default());
        Self { kept, owners: AtomicU64::new(0) }
    }
}

impl Memory {
    /// A number that keeps one session's things from every other's.
    pub fn new_owner(&self) -> u64 {
        self.owners.fetch_add(1, Ordering::Relaxed)
    }

    pub fn get<T: Any + Send + Sync>(
        &self,
        owner: u64,
        name: String,
        make: impl FnOnce() -> Result<(T, u64)>,
    ) -> Result<Arc<T>> {
        let keep = || make().map(|(value, bytes)| (Arc::new(value) as Arc<_>, bytes));
        let (value, _) = self.kept.get_or_insert_with(&(owner, TypeId::of::<T>(), name), keep)?;
        Ok(value.downcast().expect("its type is part of its name"))
    }

    pub fn clear(&self) {
        self.kept.clear();
    }
}
