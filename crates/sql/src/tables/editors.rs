//! The edits that posts brought into a table's history.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use geostrata_core::{
    Before, Renumbering, Snapshot, State, StateKind, TableDiff, VersionId, key_text,
};
use geostrata_model::{ErrorKind, Result, Rows, StateId, Table, Value};

use super::Catalog;

/// The keys that a version has posted, each with the last post that had it.
type PostedKeys = HashMap<String, StateId>;

/// What one state did to a table.
pub(super) struct Change {
    pub state: State,
    pub diff: TableDiff,
    /// For a state of a version that posted, which of its rows count.
    posted: Option<Posted>,
}

#[derive(Clone)]
struct Posted {
    keys: Arc<PostedKeys>,
    /// The keys that the version's rows were given after the state, in order.
    renumbered: Vec<Renumbering>,
}

/// Gives nothing in place of the error about a pruned state.
fn unless_pruned(found: Result<Snapshot>) -> Result<Option<Snapshot>> {
    match found {
        Err(error) if error.kind() == ErrorKind::Pruned => Ok(None),
        found => found.map(Some),
    }
}

impl Change {
    fn of(at: &Snapshot, table: &Table, state: State) -> Result<Option<Self>> {
        let Some(before) = unless_pruned(at.sibling(state.previous))? else { return Ok(None) };
        let after = at.sibling(state.id)?;
        let mut all = after.schema().tables.iter().chain(&before.schema().tables);
        let Some(then) = all.find(|then| then.is(table)) else { return Ok(None) };
        let diffs = before.diff_table(&after, &then.name)?.tables;
        let diff = diffs.into_iter().find(|diff| diff.table().is(table));
        Ok(diff.map(|diff| Self { state, diff, posted: None }))
    }

    fn keys(&self, batch: &RecordBatch) -> impl Iterator<Item = Vec<Value>> {
        let table = self.diff.table();
        let key = table.key_columns().into_iter();
        let key = Vec::from_iter(key.map(|it| (batch.column(table.index_of(it.id)), it.ty)));
        let cells = move |row| key.iter().map(|(array, ty)| Value::at(array, *ty, row)).collect();
        (0..batch.num_rows()).map(cells)
    }

    /// Those of some of its rows that belong to the history. An edit in another version does only
    /// if a later post took that row.
    pub fn relevant(&self, batch: RecordBatch) -> Result<RecordBatch> {
        let Some(Posted { keys, renumbered }) = &self.posted else { return Ok(batch) };
        let was_posted = |mut key: Vec<Value>| {
            for moved in renumbered {
                if key == [Value::Integer(moved.old)] {
                    key = vec![Value::Integer(moved.new)];
                }
            }
            Some(keys.get(&key_text(&key)).is_some_and(|post| *post > self.state.id))
        };
        let wanted = BooleanArray::from_iter(self.keys(&batch).map(was_posted));
        Ok(arrow::compute::filter_record_batch(&batch, &wanted)?)
    }
}

impl Catalog<'_> {
    /// What each state that led to `at` did to a table, and with those the edits that their posts
    /// brought, through any number of versions. The oldest comes first.
    pub(super) fn changes_to(&self, at: &Snapshot, table: &Table) -> Result<Vec<Change>> {
        let log = self.sql.session.log(at, Some(&table.name), usize::MAX)?;
        let own = HashSet::<StateId>::from_iter(log.iter().map(|state| state.id));
        let mut waiting = BTreeMap::from_iter(log.into_iter().map(|state| (state.id, state)));
        let mut renumberings = Vec::new();
        for (moved, last) in at.renumberings(table)? {
            let last = last.map_or(Ok(None), |last| unless_pruned(at.sibling(last)))?;
            renumberings.extend(last.map(|last| (moved, last.state().version, last.id())));
        }
        let mut posted = HashMap::<VersionId, Arc<PostedKeys>>::new();
        let mut changes = Vec::new();
        // Newest first, so that every post of an edit has been met before the edit itself.
        while let Some((id, state)) = waiting.pop_last() {
            self.watch.check()?;
            let version = state.version;
            let Some(mut change) = Change::of(at, table, state)? else { continue };
            let later = renumberings.iter().filter(|(_, of, last)| *of == version && *last >= id);
            let posted_by = |posted: &HashMap<_, Arc<_>>| Posted {
                keys: posted.get(&version).cloned().unwrap_or_default(),
                renumbered: later.clone().map(|(moved, ..)| *moved).collect(),
            };
            change.posted = (!own.contains(&id)).then(|| posted_by(&posted));
            let source =
                change.state.source.map_or(Ok(None), |it| unless_pruned(at.sibling(it)))?;
            if let Some(source) = source {
                let child = source.state().version;
                if !posted.contains_key(&child) {
                    let edits = self.edits_before(source, table)?;
                    waiting.extend(edits.into_iter().map(|state| (state.id, state)));
                }
                self.note_posted(&change, Arc::make_mut(posted.entry(child).or_default()))?;
            }
            // The keys are handed out below, once they are complete and need no copying.
            change.posted.iter_mut().for_each(|posted| posted.keys = Arc::default());
            changes.push(change);
        }
        for change in &mut changes {
            if let (Some(rows), Some(keys)) =
                (&mut change.posted, posted.get(&change.state.version))
            {
                rows.keys = keys.clone();
            }
        }
        changes.reverse();
        Ok(changes)
    }

    fn note_posted(&self, post: &Change, keys: &mut PostedKeys) -> Result<()> {
        let rows = post.diff.rows(Before::Omit)?;
        for part in 0..rows.parts() {
            self.watch.check()?;
            for batch in rows.read(part)? {
                for key in post.keys(&post.relevant(batch?)?) {
                    keys.entry(key_text(&key)).or_insert(post.state.id);
                }
            }
        }
        Ok(())
    }

    /// The states of a version, up to `last`, in which someone edited a table or posted to it. They
    /// are none if the account does not see that version.
    fn edits_before(&self, last: Snapshot, table: &Table) -> Result<Vec<State>> {
        let version = last.state().version;
        let mut edits = Vec::new();
        let mut next = Some(last);
        while let Some(at) = next.filter(|at| at.state().version == version) {
            let state = at.state();
            if matches!(state.kind, StateKind::Edit | StateKind::Post)
                && state.changes.iter().any(|change| table.answers_to(change.id))
            {
                edits.push(state.clone());
            }
            next = unless_pruned(at.sibling(state.previous))?;
        }
        self.sql.session.among_seen(edits, |state| state.version)
    }
}
