//! What has been worked out for one request and is likely to serve the next.
//!
//! Most of it is about the newest state, and of no use once that is superseded. So the cache
//! follows the 2Q policy: a new entry is on probation, in a small first-in, first-out queue. Only
//! what is asked for again after it has left that queue stays while there is room.

use std::any::{Any, TypeId};
use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use geostrata_model::Result;
use quick_cache::sync::Cache;
use quick_cache::{OptionsBuilder, Weighter};

const BYTES: u64 = 512 << 20;
/// For the entries on probation, not counting the largest.
const PROBATION_BYTES: u64 = 16 << 20;
/// Anything may hold segments open, so nothing counts for less than this.
const LEAST_BYTES: u64 = 256 << 10;
const MOST_ENTRIES: usize = (BYTES / LEAST_BYTES) as usize;

type Name = (u64, TypeId, String);
type Kept = (Arc<dyn Any + Send + Sync>, u64);

pub(crate) struct Memory {
    kept: Cache<Name, Kept, ByWeight>,
    probation: Mutex<Probation>,
    owners: AtomicU64,
}

#[derive(Default)]
struct Probation {
    /// The entries and their weights, oldest first.
    queue: VecDeque<(Name, u64)>,
    /// The names that have left the queue, oldest first.
    dropped: VecDeque<Name>,
}

impl Probation {
    /// Notes a new entry, and returns the entries to drop for it.
    fn admit(&mut self, name: Name, bytes: u64) -> Vec<Name> {
        if self.dropped.contains(&name) {
            return Vec::new();
        }
        self.queue.push_back((name, bytes.max(LEAST_BYTES)));
        let is_full = |queue: &VecDeque<(Name, u64)>| {
            let weights = queue.iter().map(|(_, bytes)| bytes);
            weights.clone().sum::<u64>() - weights.max().unwrap_or(&0) > PROBATION_BYTES
        };
        let mut leaving = Vec::new();
        while is_full(&self.queue) {
            leaving.extend(self.queue.pop_front().map(|(name, _)| name));
        }
        self.dropped.extend(leaving.iter().cloned());
        self.dropped.drain(..self.dropped.len().saturating_sub(MOST_ENTRIES));
        leaving
    }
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
        let options = options.estimated_items_capacity(MOST_ENTRIES).build();
        let options = options.expect("the capacities are set");
        let kept = Cache::with_options(options, ByWeight, Default::default(), Default::default());
        Self { kept, probation: Mutex::default(), owners: AtomicU64::new(0) }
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
        let name = (owner, TypeId::of::<T>(), name);
        let mut is_new = false;
        let (value, bytes) = self.kept.get_or_insert_with(&name, || {
            is_new = true;
            make().map(|(value, bytes)| (Arc::new(value) as Arc<_>, bytes))
        })?;
        if is_new {
            let mut probation = self.probation.lock().unwrap_or_else(PoisonError::into_inner);
            probation.admit(name, bytes).iter().for_each(|name| drop(self.kept.remove(name)));
        }
        Ok(value.downcast().expect("its type is part of its name"))
    }

    pub fn clear(&self) {
        self.kept.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    /// Asks for an entry, and says whether it had to be made.
    fn is_made(memory: &Memory, name: impl ToString, bytes: u64) -> bool {
        let mut is_made = false;
        let make = || {
            is_made = true;
            Ok(((), bytes))
        };
        memory.get(0, name.to_string(), make).unwrap();
        is_made
    }

    #[test]
    fn entries_of_passing_states_do_not_pile_up_however_often_each_is_used() {
        let memory = Memory::default();
        for state in 0..1000 {
            assert!(is_made(&memory, state, 3 * MIB));
            assert!(!is_made(&memory, state, 3 * MIB));
        }
        assert!(memory.kept.weight() <= PROBATION_BYTES + 3 * MIB);
    }

    #[test]
    fn large_entries_that_stay_in_use_are_made_at_most_twice() {
        let (memory, mut made) = (Memory::default(), [0; 4]);
        for state in 0..100 {
            is_made(&memory, state, 3 * MIB);
            for (table, made) in made.iter_mut().enumerate() {
                *made += usize::from(is_made(&memory, format!("table {table}"), 50 * MIB));
            }
        }
        assert!(made.iter().all(|&times| times <= 2), "{made:?}");
    }
}
