//! Spreading work over the cores, without waking them for a single piece.

mod interrupt;

use std::ops::Range;

use geostrata_model::Result;
use rayon::prelude::*;

pub(crate) use self::interrupt::Interrupt;

/// Maps `items` on all cores, and keeps their order. Of several errors, the first item's is returned.
pub fn map<I: Sync, T: Send>(
    items: &[I],
    work: impl Fn(&I) -> Result<T> + Sync + Send,
) -> Result<Vec<T>> {
    let interrupt = Interrupt::of_this_thread();
    let work = |item: &I| interrupt.check().and_then(|()| work(item));
    if items.len() <= 1 {
        return items.iter().map(work).collect();
    }
    let failed = std::sync::atomic::AtomicUsize::new(usize::MAX);
    let order = std::sync::atomic::Ordering::Relaxed;
    let attempt = |(index, item)| {
        (index < failed.load(order))
            .then(|| work(item).inspect_err(|_| _ = failed.fetch_min(index, order)))
    };
    let results: Vec<_> = items.par_iter().with_max_len(1).enumerate().map(attempt).collect();
    results.into_iter().flatten().collect()
}

/// Cuts `0..count` into stretches of about equal length: at least `least`, in a number that
/// keeps every core equally busy.
pub(crate) fn stretches(count: usize, least: usize) -> Vec<Range<usize>> {
    let cores = if count > 1 { rayon::current_num_threads() } else { 1 };
    let pieces = least.max(1).next_multiple_of(cores).min(count);
    (0..pieces).map(|piece| piece * count / pieces..(piece + 1) * count / pieces).collect()
}

/// Like [`stretches`], for parts that hold `bytes` in all and are written as segments of up to `most`.
/// What is too small to be worth a second file stays in one piece.
pub(crate) fn stretches_of(count: usize, bytes: usize, most: usize) -> Vec<Range<usize>> {
    if bytes < 1 << 20 && bytes > 0 {
        return Vec::from_iter((count > 0).then_some(0..count));
    }
    stretches(count, bytes.div_ceil(most))
}
