//! The transactions that list new segments in the catalog, with the large values that they refer to.

use std::collections::BTreeMap;

use geostrata_model::{Error, ErrorKind, Result};

use super::Store;
use super::catalog::Tx;
use super::large_values::{LargeValue, StagedValue, change_in_uses};
use super::segment::Segment;

impl Store {
    /// Runs a catalog transaction that lists new segments, after making them durable.
    ///
    /// A crash in between leaves files that nothing lists, never a state that cannot be read.
    pub fn commit<T>(
        &self,
        new: &[&Segment],
        write: impl FnOnce(&Tx<'_>) -> Result<T>,
    ) -> Result<T> {
        self.commit_in_place_of(&[], new, write).map(|(result, _)| result)
    }

    /// Like [`commit`](Self::commit), for a transaction that also unlists `old`. It returns the
    /// files that nothing lists any more, for the caller to discard.
    pub fn commit_in_place_of<T>(
        &self,
        old: &[&Segment],
        new: &[&Segment],
        write: impl FnOnce(&Tx<'_>) -> Result<T>,
    ) -> Result<(T, Vec<String>)> {
        let change = change_in_uses(old, new)?;
        let staged = new.iter().flat_map(|segment| &segment.staged_values);
        let mut staged = BTreeMap::from_iter(staged.map(|it| (it.value, &**it)));
        // Taken in the order of the values, so that two commits cannot wait for each other.
        let _turns = Vec::from_iter(staged.values().map(|&it| it.begin_commit()));
        staged.retain(|_, it| !it.is_offered());
        let claims = new.iter().filter_map(|segment| segment.claim.as_ref());
        let claims = Vec::from_iter(claims.chain(staged.values().map(|it| &it.claim)));
        let names = Vec::from_iter(claims.iter().map(|claim| claim.name.as_str()));
        let list = |tx: &Tx<'_>| {
            let result = write(tx)?;
            let mut unlisted = count_uses(tx, &change, &staged)?;
            unlisted.extend(old.iter().filter_map(|segment| segment.file.clone()));
            if self.is_shared() {
                unlisted.iter().try_for_each(|file| tx.loosen(file))?;
            } else {
                // From here the transaction may have committed even if an error says otherwise.
                claims.iter().for_each(|claim| claim.keep());
            }
            staged.values().for_each(|it| it.offer());
            Ok((result, unlisted))
        };
        match &self.remote {
            Some(remote) => self.commit_shared(remote, &names, list),
            None => self.files.sync(&names).and_then(|()| self.catalog.write(list)),
        }
    }
}

/// Applies a change to the counts of large values, and returns the files that are no longer used.
fn count_uses(
    tx: &Tx<'_>,
    change: &BTreeMap<LargeValue, i64>,
    staged: &BTreeMap<LargeValue, &StagedValue>,
) -> Result<Vec<String>> {
    let mut counts = Vec::new();
    for (&value, &more) in change {
        let is_new = staged.contains_key(&value);
        let before = if is_new { 0 } else { tx.uses_of(value)? };
        // The write found the same bytes in a file that a prune has unlisted since.
        if before == 0 && !is_new {
            let message = "a large value was pruned while this was being prepared";
            return Err(
                Error::new(ErrorKind::Busy, message).with_hint("nothing was written; try again")
            );
        }
        counts.push((value, before + more));
    }
    tx.set_uses(&counts)?;
    Ok(counts.iter().filter(|(_, uses)| *uses == 0).map(|(value, _)| value.file()).collect())
}
