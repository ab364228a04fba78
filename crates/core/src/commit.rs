//! The one way that a state comes to be.

use std::collections::BTreeMap;
use std::sync::Arc;

use geostrata_model::{Error, ErrorKind, KeyKind, Result, StateId, Table, Token, hint};
use jiff::{SignedDuration, Timestamp};

use crate::batches::Note;
use crate::counter::highest_counted;
use crate::identity::Move;
use crate::revival::Revival;
use crate::snapshot::Run;
use crate::stage::write_parts;
use crate::store::Store;
use crate::store::catalog::Tx;
use crate::store::segment::{Span, layout_of};
use crate::view::Pair;
use crate::{
    BatchId, Conflict, Counts, Diff, Renumbering, Schema, Snapshot, State, StateKind, TableCounts,
    TableDiff, Version,
};

/// What a write did.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Outcome {
    /// The state that it made; none if it changed nothing.
    pub state: Option<StateId>,
    /// The tables that it changed.
    pub changes: Vec<TableCounts>,
    /// In a post, those of its changes that drop a table, a view, a domain or a rule.
    #[serde(default)]
    pub dropped: Vec<geostrata_model::TableId>,
    /// The open conflicts that stopped it. If there are any, nothing has changed.
    pub conflicts: Vec<Conflict>,
    /// In the dry run of a post, the violations of rules that would stop it.
    #[serde(skip)]
    pub violations: Vec<crate::Violation>,
    /// The rows that it gave new surrogate keys.
    pub renumbered: Vec<Renumbering>,
    /// In a load, how many rows of each earlier batch it gave other values.
    pub overwritten: BTreeMap<BatchId, u64>,
    /// In the revert of a batch, how many of its rows stayed since a later batch has delivered them.
    pub left: u64,
    /// How many conflicts were decided by favoring a side, so that the other side's edit is lost.
    pub favored: usize,
    /// After a dry run, the token that binds a write to what it has shown.
    pub seen: Option<String>,
}

impl Outcome {
    /// The rows that changed, over all tables.
    pub fn counts(&self) -> Counts {
        self.changes.iter().map(|change| change.counts).sum()
    }

    /// Tells of the rows that were renumbered in `version`, and names the first few.
    pub fn renumbering_notice(&self, version: &str) -> Option<String> {
        const NAMED: usize = 5;
        let moved = &self.renumbered;
        let has_several_tables = moved.iter().any(|row| row.table != moved[0].table);
        let describe = |row: &Renumbering| {
            let table =
                self.changes.iter().find(|change| has_several_tables && change.id == row.table);
            format!(
                "{}{} → {}",
                table.map(|it| format!("{} ", it.table)).unwrap_or_default(),
                row.old,
                row.new
            )
        };
        let named = Vec::from_iter(moved.iter().take(NAMED).map(describe));
        let rest = if moved.len() > NAMED { ", …" } else { "" };
        let rows = if moved.len() == 1 {
            "1 new row".to_owned()
        } else {
            format!("{} new rows", moved.len())
        };
        (!moved.is_empty()).then(|| {
            format!(
                "gave {rows} another id in {version}, as the id was taken: {}{rest}",
                named.join(", ")
            )
        })
    }
}

/// What a new state's own rows lie over.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Base {
    At(StateId),
    /// The state that the same transaction makes on the parent.
    JustPosted,
}

/// A state that is ready to be committed.
pub(crate) struct Pending {
    /// The version as it was when the write read it.
    pub version: Version,
    /// Whether it comes after another state of its version in the same transaction.
    pub follows: bool,
    pub author: String,
    pub kind: StateKind,
    pub base: Base,
    /// Whether the version's earlier rows have all been posted, and stop counting.
    pub retires: bool,
    pub schema: Arc<Schema>,
    pub runs: Vec<(Arc<Table>, Run)>,
    pub changes: Vec<TableCounts>,
    pub revivals: Vec<Revival>,
    pub renumbered: Vec<Renumbering>,
    pub moves: Vec<Move>,
    pub message: String,
    pub batch: Option<Note>,
    pub entries: Vec<Entry>,
}

/// A catalog entry to store in the same transaction as a state.
pub(crate) struct Entry {
    pub kind: String,
    pub name: String,
    pub value: String,
    /// Whether the state's id is added to the name, once that is known.
    pub names_state: bool,
}

impl Pending {
    /// A state that has the schema of `after` and makes `changes`, still without its rows.
    pub fn new(
        (version, author): (&Version, &str),
        kind: StateKind,
        after: &Snapshot,
        changes: Vec<TableCounts>,
    ) -> Self {
        Self {
            version: version.clone(),
            follows: false,
            author: author.to_owned(),
            moves: Vec::new(),
            kind,
            base: Base::At(version.base),
            retires: false,
            schema: after.schema.clone(),
            runs: Vec::new(),
            changes,
            revivals: after.revivals.clone(),
            renumbered: Vec::new(),
            message: String::new(),
            batch: None,
            entries: Vec::new(),
        }
    }

    /// Stores what goes with it, whether or not it has become a state.
    pub fn put_notes(&self, tx: &Tx<'_>, state: Option<StateId>) -> Result<()> {
        self.batch.iter().try_for_each(|note| tx.put_batch(&note.record(state)))?;
        for Entry { kind, name, value, names_state } in &self.entries {
            let state = state.unwrap_or(self.version.head);
            let name = if *names_state { &format!("{name} {state}") } else { name };
            tx.set_entry(kind, name, Some(value))?;
        }
        Ok(())
    }

    /// Whether it would show the same as the state before it, batch numbers included.
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.runs.iter().all(|(_, run)| run.is_empty())
    }
}

/// The staged rows that differ from the stored rows beneath them. A diff to `after` that has
/// been made already, given with the state that it starts from, spares comparing them again.
pub(crate) fn net_runs(
    after: &Snapshot,
    known: Option<(&Snapshot, &Diff)>,
) -> Result<Vec<(Arc<Table>, Run)>> {
    let staged = after.schema.tables.iter().filter(|table| after.unsettled(table).next().is_some());
    staged.map(|table| Ok((table.clone(), net_run(table, after, known)?))).collect()
}

fn net_run(table: &Arc<Table>, after: &Snapshot, known: Option<(&Snapshot, &Diff)>) -> Result<Run> {
    let (beneath, view) = (after.committed().view(table)?, after.view(table)?);
    let staged: Run = after.unsettled(table).flat_map(|(_, run)| run.clone()).collect();
    let rows: usize = staged.iter().map(|segment| segment.rows()).sum();
    let starts_beneath = |before: &Snapshot, diff: &Diff| {
        let old =
            diff.of(table).map_or_else(|| before.counterpart(table), |own| Ok(own.old.clone()))?;
        Pair { old: &old, new: &beneath }.candidates().map(|keys| keys.is_empty())
    };
    // A new batch number is no difference, and still has to be stored.
    let tells_all = |diff: &Diff| {
        !view.has_batches() || diff.of(table).is_some_and(|own| own.counts().total() == rows as u64)
    };
    let compared_afresh;
    let diff = match known {
        Some((before, diff)) if tells_all(diff) && starts_beneath(before, diff)? => {
            let Some(diff) = diff.of(table) else { return Ok(Run::new()) };
            diff
        }
        _ => {
            let (old, new) = if view.has_batches() {
                (beneath.with_batch(), view.with_batch())
            } else {
                (beneath, view)
            };
            compared_afresh = TableDiff::new(old, new, Vec::new())?;
            &compared_afresh
        }
    };
    let total = diff.counts().total() as usize;
    if rows == total {
        return Ok(staged);
    }
    let parts = (diff.changed()?, total * diff.new.row_bytes());
    write_parts(&after.store, &layout_of(diff.table()), parts, |changed, writer| {
        diff.new.copy(&changed.keys, &changed.new, writer)
    })
}

/// Commits states together, and returns their ids. They were worked out from the states `read`.
pub(crate) fn commit(
    store: &Arc<Store>,
    pendings: Vec<Pending>,
    moment: Option<Timestamp>,
    read: &[StateId],
) -> Result<Vec<StateId>> {
    let runs = pendings.iter().flat_map(|pending| &pending.runs);
    let segments: Vec<_> = runs.flat_map(|(_, run)| run).map(|segment| &**segment).collect();
    let states = store.commit(&segments, |tx| {
        read.iter().try_for_each(|&state| tx.require_kept(state))?;
        pendings
            .iter()
            .map(|pending| insert(store, tx, pending, moment))
            .collect::<Result<Vec<_>>>()
    })?;
    // The states are durable. What fails from here on, the next commit or compress does.
    let mut tidied = std::collections::HashSet::new();
    for (pending, (state, has_new_schema)) in pendings.iter().zip(&states).rev() {
        for (table, run) in pending.runs.iter().filter(|(_, run)| !run.is_empty()) {
            if tidied.insert((state.version, table.id)) {
                let _ = store.tidy(state, table, run);
            }
        }
        let changed = pending.changes.iter().filter(|_| *has_new_schema);
        for table in changed.filter_map(|change| pending.schema.by_id(change.id)) {
            let _ = store.add_indexes(state.id, table);
        }
    }
    Ok(states.iter().map(|(state, _)| state.id).collect())
}

/// Returns the state, and whether its schema differs from that of the state before it.
fn insert(
    store: &Store,
    tx: &Tx<'_>,
    pending: &Pending,
    moment: Option<Timestamp>,
) -> Result<(State, bool)> {
    let version = tx.version(pending.version.id)?;
    let moved = (version.head, version.parent) != (pending.version.head, pending.version.parent);
    if version.deleted || (moved && !pending.follows) {
        let message = format!("version {} changed while this was being prepared", version.name);
        return Err(
            Error::new(ErrorKind::Busy, message).with_hint("nothing was written; try again")
        );
    }
    let (newest, head) = (tx.state(tx.newest_id()?)?, tx.state(version.head)?);
    // Ids are given out inside the transaction, so states become visible in their order.
    let id = StateId(newest.id.0 + 1);
    let same_schema = Arc::ptr_eq(&tx.schema(head.schema)?, &pending.schema);
    let state = State {
        id,
        version: version.id,
        previous: version.head,
        base: if let Base::At(base) = pending.base { base } else { newest.id },
        floor: if pending.retires { newest.id } else { version.own(&head).after },
        source: (pending.kind == StateKind::Post).then_some(StateId(id.0 + 1)),
        schema: if same_schema { head.schema } else { tx.put_schema(&pending.schema)? },
        token: Token(store.environment.random()),
        moment: next_moment(&newest, store.environment.now(), moment)?,
        kind: pending.kind,
        author: pending.author.clone(),
        message: pending.message.clone(),
        changes: pending.changes.clone(),
        pruned: false,
    };
    tx.insert_state(&state)?;
    pending.put_notes(tx, Some(id))?;
    tx.insert_moves(version.id, id, &pending.moves)?;
    tx.insert_revivals(version.id, id, &pending.revivals)?;
    for (table, run) in &pending.runs {
        run.iter().try_for_each(|segment| {
            tx.insert_segment((version.id, table.id), segment, Span::of(id), None)
        })?;
        if table.key_kind == KeyKind::Surrogate && !run.is_empty() {
            tx.raise_surrogate(table, highest_counted(run.iter().map(|segment| &**segment))?)?;
        }
    }
    pending.renumbered.iter().try_for_each(|&moved| tx.insert_renumbering(&state, moved))?;
    if state.base != version.base {
        tx.clear_resolutions(version.id)?;
    }
    let has_new_schema = state.schema != head.schema;
    Ok((state, has_new_schema))
}

/// The moment of the next state: later than the newest, even if the clock has stepped back.
pub(crate) fn next_moment(
    newest: &State,
    now: Timestamp,
    asked: Option<Timestamp>,
) -> Result<Timestamp> {
    let earliest =
        newest.moment.saturating_add(SignedDuration::from_micros(1)).unwrap_or(newest.moment);
    match asked {
        None => Ok(now.max(earliest)),
        Some(moment) if moment < earliest => Err(Error::invalid(format!(
            "{moment} is not after the newest state, {} at {}",
            newest.id, newest.moment
        ))
        .with_hint("history cannot be changed: import snapshots oldest first, before other edits")),
        Some(moment) if moment > now => Err(Error::invalid(format!("{moment} is in the future"))
            .with_hint(hint!(
                "a date stands for the end of that day; leave " {moment}
                " out to use the present"
            ))),
        Some(moment) => Ok(moment),
    }
}
