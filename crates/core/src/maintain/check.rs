//! Verifying every checksum and invariant.

use std::collections::{BTreeMap, HashMap};

use geostrata_model::{Error, ErrorKind, Result, StateId};

use crate::constraints::violations;
use crate::store::catalog::{Listing, Tx};
use crate::store::files::Lock;
use crate::store::large_values::LargeValue;
use crate::store::segment::LargeCell;
use crate::store::{SWEEP_LOCK, Store};
use crate::{Counts, Database, State, Version, parallel};

/// What a check looked at, and what it found wrong.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct Checked {
    /// How many versions there are.
    pub versions: usize,
    /// How many states.
    pub states: usize,
    /// How many segments.
    pub segments: usize,
    /// How many row states those hold.
    pub rows: u64,
    /// Their size, with that of the large values.
    pub bytes: u64,
    /// The damage; empty for a sound database.
    pub problems: Vec<String>,
}

impl Database {
    /// Reads everything that is stored, and checks it against its checksums, the catalog's
    /// invariants and the constraints of every version. It can run beside writers.
    pub fn check(&self) -> Result<Checked> {
        let store = &self.store;
        let _files_stay = store.keep_files()?;
        let mut checked = Checked::default();
        let (versions, totals) = store.catalog.read(|tx| {
            checked.problems = tx
                .integrity_problems()?
                .iter()
                .map(|line| {
                    format!("{}: {}", store.catalog.path().display(), line.replace('\n', " "))
                })
                .collect();
            let listings = tx.all_segments()?;
            checked.segments = listings.len();
            checked.rows = listings.iter().map(|listing| listing.rows).sum();
            checked.bytes = tx.stored_bytes()?;
            let states = tx.all_states()?;
            checked.states = states.len();
            check_catalog(tx, &states, &listings, &mut checked.problems)?;
            checked.problems.extend(store.check_segments(tx, &listings)?);
            Ok((tx.all_versions()?, tx.running_totals()?))
        })?;
        let versions: Vec<Version> =
            versions.into_iter().filter(|version| !version.deleted).collect();
        checked.versions = versions.len();
        for version in versions.iter().filter(|_| checked.problems.is_empty()).collect::<Vec<_>>() {
            match self.check_version(version, &totals) {
                // It has moved on, and the state has been pruned, since the check began.
                Err(error) if error.kind() == ErrorKind::Pruned => {}
                Err(error) if error.kind() == ErrorKind::Unavailable => return Err(error),
                Err(error) => checked.problems.push(format!("version {}: {error}", version.name)),
                Ok(()) => {}
            }
        }
        Ok(checked)
    }

    /// `totals` has the running totals at each state, by id.
    fn check_version(&self, version: &Version, totals: &[Counts]) -> Result<()> {
        let (base, head) = (self.snapshot_of(version.base)?, self.snapshot_of(version.head)?);
        let diff = base.diff(&head)?;
        if let Some(violation) = violations(&base, &head, &diff, 1)?.first() {
            return Err(violation.error(&head)?);
        }
        // The states' own totals are a record that is independent of the segments.
        let rows_at = |state: StateId| totals.get(state.0 as usize).copied().map_or(0, net);
        let recorded = rows_at(head.id()) - rows_at(base.id());
        if recorded != net(diff.counts()) {
            let message = format!(
                "its states added {recorded} rows, and its segments add {}",
                net(diff.counts())
            );
            return Err(Error::new(ErrorKind::Damaged, message));
        }
        Ok(())
    }
}

fn net(counts: Counts) -> i128 {
    i128::from(counts.inserted) - i128::from(counts.deleted)
}

/// Checks how states, versions and segments refer to each other.
fn check_catalog(
    tx: &Tx<'_>,
    states: &[State],
    listings: &[Listing],
    problems: &mut Vec<String>,
) -> Result<()> {
    let versions: HashMap<_, _> =
        tx.all_versions()?.into_iter().map(|version| (version.id, version)).collect();
    let state = |id: StateId| states.get((id.0 as usize).wrapping_sub(1));
    let kept = |id| id == StateId::EMPTY || state(id).is_some_and(|state| !state.pruned);
    let mut require =
        |holds: bool, problem: &dyn Fn() -> String| problems.extend((!holds).then(problem));
    let mut heads: HashMap<_, _> =
        versions.values().map(|version| (version.id, version.origin)).collect();
    for (index, this) in states.iter().enumerate() {
        let id = this.id;
        require(id.0 == index as u64 + 1, &|| format!("state {} is missing", index + 1));
        require(index == 0 || states[index - 1].moment < this.moment, &|| {
            format!("state {id} is dated too early")
        });
        require(heads.insert(this.version, id) == Some(this.previous), &|| {
            format!("state {id} does not follow its version's last")
        });
        require(this.base < id && this.floor < id && (this.pruned || kept(this.base)), &|| {
            format!("state {id} has lost its base")
        });
        require(tx.schema(this.schema).is_ok(), &|| {
            format!("the tables of state {id} cannot be read")
        });
    }
    for version in versions.values().filter(|version| !version.deleted) {
        let has_parent = version.parent.is_none_or(|id| {
            id < version.id && versions.get(&id).is_some_and(|parent| !parent.deleted)
        });
        require(has_parent && kept(version.head) && kept(version.base), &|| {
            format!("version {} has lost its parent or a state", version.name)
        });
    }
    for held in tx.held()? {
        require(kept(held.state), &|| format!("state {} is held, and has been pruned", held.state));
    }
    for listing in listings {
        let owned = [listing.span.first, listing.span.last]
            .iter()
            .all(|&id| state(id).is_some_and(|s| s.version == listing.version));
        require(owned, &|| {
            format!("segment {:016x} is listed under states that are not its version's", listing.id)
        });
    }
    Ok(())
}

impl Store {
    /// Keeps segment files from being deleted, even for someone who may not write.
    pub(super) fn keep_files(&self) -> Result<Lock> {
        self.lock(SWEEP_LOCK).or_else(|error| match error.kind() {
            ErrorKind::Io if !self.is_shared() => self.lock_to_read(SWEEP_LOCK),
            _ => Err(error),
        })
    }

    fn check_segments(&self, tx: &Tx<'_>, listings: &[Listing]) -> Result<Vec<String>> {
        let checked = self.map_kept(tx, listings, |listing, segment| {
            as_problem(segment.and_then(|segment| check_segment(listing, &segment)))
        })?;
        let mut problems = Vec::new();
        let mut uses = BTreeMap::<LargeValue, i64>::new();
        for checked in checked {
            match checked {
                Ok(cells) => {
                    cells.iter().for_each(|cell| *uses.entry(cell.value).or_default() += 1)
                }
                Err(problem) => problems.push(problem),
            }
        }
        let listed = tx.large_values()?;
        let values = Vec::from_iter(listed.keys().copied());
        // What a damaged segment refers to is not known.
        if problems.is_empty() {
            let unlisted = uses.keys().filter(|value| !listed.contains_key(value));
            let miscounted = values.iter().filter(|value| uses.get(value) != listed.get(value));
            problems.extend(unlisted.chain(miscounted).map(|&value| {
                let path = self.large_values.path_of(value);
                format!("{}: the catalog miscounts the cells that refer to it", path.display())
            }));
        }
        let read = parallel::map(&values, |&value| {
            as_problem(self.large_values.get_kept(value).map(drop))
        })?;
        problems.extend(read.into_iter().filter_map(Result::err));
        Ok(problems)
    }
}

/// Turns an error into a problem to report, unless it says nothing about the data.
fn as_problem<T>(checked: Result<T>) -> Result<std::result::Result<T, String>> {
    match checked {
        Err(error) if error.kind() == ErrorKind::Unavailable => Err(error),
        checked => Ok(checked.map_err(|error| error.to_string())),
    }
}

/// Returns the cells that refer to large values.
fn check_segment(
    listing: &Listing,
    segment: &crate::store::segment::Segment,
) -> Result<Vec<LargeCell>> {
    segment.verify()?;
    if (listing.rows, listing.bytes) != (segment.rows() as u64, segment.bytes().len() as u64) {
        return Err(Error::new(
            ErrorKind::Damaged,
            format!("segment {:016x} is not of the size that is listed", listing.id),
        ));
    }
    segment.large_cells()
}
