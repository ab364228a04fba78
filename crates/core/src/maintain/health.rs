//! What takes room, and what has fallen behind. It is worked out from the catalog alone.

use std::collections::{BTreeMap, HashMap};

use geostrata_model::{Result, StateId, TableId};
use jiff::Timestamp;
use serde::Serialize;

use super::Held;
use crate::store::catalog::{Listing, Tx};
use crate::{Database, Pin, State, StateKind, VersionId};

/// The most points of a timeline.
const POINTS: usize = 200;

/// What takes room in a database, and what has fallen behind.
#[derive(Clone, Debug, Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct Health {
    /// The newest state.
    pub newest: StateId,
    /// The state from which on history is complete.
    pub horizon: StateId,
    /// What is stored.
    pub storage: Storage,
    /// What needs older states, oldest first.
    pub held: Vec<HeldRows>,
    /// The replicas, publications and working copies.
    pub followers: Vec<Follower>,
}

/// The sizes of what is stored, in bytes.
#[derive(Clone, Debug, Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct Storage {
    /// All segments and large values.
    pub bytes: u64,
    /// The segments that a read of the present may open, and all large values.
    pub current_bytes: u64,
    /// The segments that hold only superseded rows.
    pub history_bytes: u64,
    /// The catalog, which also holds the smallest segments.
    pub catalog_bytes: u64,
    /// How many segments there are.
    pub segments: usize,
    /// Each table's share over all versions, largest first.
    pub tables: Vec<TableStorage>,
    /// How much of it had been written by earlier moments, oldest first. Segments mix states, so
    /// this is an estimate from the number of rows that each state changed.
    pub timeline: Vec<Stored>,
}

/// What is stored of one table.
#[derive(Clone, Debug, Default, Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct TableStorage {
    /// The table's latest name.
    pub table: String,
    /// Its row states, present and past.
    pub rows: u64,
    /// Their size.
    pub bytes: u64,
}

/// How much of what is stored now had been written up to a state.
#[derive(Clone, Debug, Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct Stored {
    /// The state's moment.
    #[schemars(with = "geostrata_model::Moment")]
    pub moment: Timestamp,
    /// The state.
    pub state: StateId,
    /// The size.
    pub bytes: u64,
    /// The row states.
    pub rows: u64,
}

/// An older state that something needs, with about how many old rows that keeps.
#[derive(Clone, Debug, Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct HeldRows {
    /// The state, and what needs it.
    #[serde(flatten)]
    pub held: Held,
    /// The updates and deletes that its version has had since.
    pub rows: u64,
}

/// What a pin is for.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, serde::Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "the names say it all")]
pub enum FollowerKind {
    Replica,
    Publication,
    WorkingCopy,
    Other,
}

/// How far the holder of a pin is behind the version that it follows.
#[derive(Clone, Debug, Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct Follower {
    /// The pin's name.
    pub name: String,
    /// Who holds it.
    pub holder: String,
    /// What it is for.
    pub kind: FollowerKind,
    /// The version.
    pub version: String,
    /// The state that the holder has reached.
    pub state: StateId,
    /// When it reached it.
    #[schemars(with = "geostrata_model::Moment")]
    pub updated: Timestamp,
    /// How many states of the version came later.
    pub states_behind: usize,
    /// How many rows those changed.
    pub rows_behind: u64,
    /// The moment of the first of them.
    #[schemars(with = "Option<geostrata_model::Moment>")]
    pub behind_since: Option<Timestamp>,
}

/// The states of each version, oldest first.
struct Lines<'a>(HashMap<VersionId, Vec<&'a State>>);

impl<'a> Lines<'a> {
    fn of(states: &'a [State]) -> Self {
        let mut lines: HashMap<VersionId, Vec<&State>> = HashMap::new();
        states.iter().for_each(|state| lines.entry(state.version).or_default().push(state));
        Self(lines)
    }

    fn after(&self, version: VersionId, id: StateId) -> &[&'a State] {
        let line = self.0.get(&version).map_or(&[][..], Vec::as_slice);
        &line[line.partition_point(|state| state.id <= id)..]
    }
}

impl Database {
    /// Says what takes room, and what has fallen behind.
    pub fn health(&self) -> Result<Health> {
        self.store.catalog.read(|tx| {
            let (states, listings) = (tx.all_states()?, tx.all_segments()?);
            let lines = Lines::of(&states);
            let with_rows = |held: Held| {
                let later = lines.after(tx.state(held.state)?.version, held.state);
                let counts = later.iter().map(|state| state.counts());
                Ok(HeldRows { held, rows: counts.map(|c| c.updated + c.deleted).sum() })
            };
            let size = |history: bool| -> u64 {
                listings.iter().filter(|l| l.until.is_some() == history).map(|l| l.bytes).sum()
            };
            let current_bytes = size(false) + tx.large_value_bytes()?;
            let storage = Storage {
                bytes: current_bytes + size(true),
                current_bytes,
                history_bytes: size(true),
                catalog_bytes: tx.catalog_bytes()?,
                segments: listings.len(),
                tables: by_table(&states, &listings),
                timeline: timeline(&states, &lines, &listings),
            };
            let followers = tx.pins()?.into_iter().map(|pin| follower(tx, &lines, pin));
            Ok(Health {
                newest: tx.newest_id()?,
                horizon: tx.horizon()?,
                storage,
                held: tx.held()?.into_iter().map(with_rows).collect::<Result<_>>()?,
                followers: followers.collect::<Result<_>>()?,
            })
        })
    }
}

fn follower(tx: &Tx<'_>, lines: &Lines<'_>, pin: Pin) -> Result<Follower> {
    let version = tx.version(pin.version.unwrap_or(tx.state(pin.state)?.version))?;
    let later = lines.after(version.id, pin.state);
    let kinds = [
        ("replica", FollowerKind::Replica),
        ("publication", FollowerKind::Publication),
        ("working copy", FollowerKind::WorkingCopy),
    ];
    let kind = kinds.into_iter().find(|(word, _)| pin.holder.starts_with(word));
    Ok(Follower {
        name: pin.name,
        holder: pin.holder,
        kind: kind.map_or(FollowerKind::Other, |(_, kind)| kind),
        version: version.name,
        state: pin.state,
        updated: pin.updated,
        states_behind: later.len(),
        rows_behind: later.iter().map(|state| state.counts().total()).sum(),
        behind_since: later.first().map(|state| state.moment),
    })
}

fn by_table(states: &[State], listings: &[Listing]) -> Vec<TableStorage> {
    let changes = states.iter().flat_map(|state| &state.changes);
    let names: HashMap<TableId, &str> = changes.map(|c| (c.id, c.table.as_str())).collect();
    let mut tables: BTreeMap<&str, TableStorage> = BTreeMap::new();
    for listing in listings {
        let name = names.get(&listing.table).copied().unwrap_or_default();
        let blank = || TableStorage { table: name.to_owned(), ..TableStorage::default() };
        let table = tables.entry(name).or_insert_with(blank);
        (table.rows, table.bytes) = (table.rows + listing.rows, table.bytes + listing.bytes);
    }
    let mut tables: Vec<TableStorage> = tables.into_values().collect();
    tables.sort_by_key(|table| std::cmp::Reverse(table.bytes));
    tables
}

fn timeline(states: &[State], lines: &Lines<'_>, listings: &[Listing]) -> Vec<Stored> {
    let mut written: HashMap<StateId, [f64; 2]> = HashMap::new();
    for layer in listings.chunk_by(|a, b| (a.version, a.table) == (b.version, b.table)) {
        let rows_of = |state: &&State| {
            let change = state.changes.iter().find(|change| change.id == layer[0].table)?;
            let stores = matches!(state.kind, StateKind::Edit | StateKind::Post) && !state.pruned;
            Some((state.id, change.counts.total())).filter(|(_, rows)| stores && *rows > 0)
        };
        let own = lines.after(layer[0].version, StateId::EMPTY);
        let mut shares: Vec<(StateId, u64)> = own.iter().filter_map(rows_of).collect();
        // Pruned states, and those that only moved rows, leave rows that no share accounts for.
        let stored: u64 = layer.iter().map(|listing| listing.rows).sum();
        let counted: u64 = shares.iter().map(|(_, rows)| rows).sum();
        let first = layer.iter().map(|listing| listing.span.first).min().unwrap_or_default();
        shares.push((first, stored.saturating_sub(counted)));
        let bytes: u64 = layer.iter().map(|listing| listing.bytes).sum();
        for (state, rows) in shares {
            let share = rows as f64 / stored.max(counted).max(1) as f64;
            let [all_bytes, all_rows] = written.entry(state).or_default();
            *all_bytes += share * bytes as f64;
            *all_rows += share * stored as f64;
        }
    }
    let (mut bytes, mut rows) = (0.0, 0.0);
    let point = |run: &[State]| {
        for [more_bytes, more_rows] in run.iter().filter_map(|state| written.get(&state.id)) {
            (bytes, rows) = (bytes + more_bytes, rows + more_rows);
        }
        let (bytes, rows) = (f64::round(bytes) as u64, f64::round(rows) as u64);
        run.last().map(|last| Stored { moment: last.moment, state: last.id, bytes, rows })
    };
    states.chunks(states.len().div_ceil(POINTS).max(1)).filter_map(point).collect()
}
