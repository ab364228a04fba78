//! Committing the small writes of many threads with one sync.
//!
//! The first thread to come leads a round: it takes every request that is waiting for its version,
//! commits them in one transaction and answers them. Then it hands the lead to the next in line.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Mutex, mpsc};

use geostrata_model::{Error, ErrorKind, Result, StateId, TableId};

use super::rows::RowEditor;
use crate::commit::{Pending, commit};
use crate::store::held;
use crate::{Database, Draft, Edited, RowEdit, TableCounts, VersionId};

/// The most requests in one round.
const ROUND: usize = 256;

/// What a request to edit rows did. It is durable.
#[derive(Clone, Debug, Default)]
pub struct Applied {
    /// The state that holds the edits; none if they changed nothing.
    pub state: Option<StateId>,
    /// What that state changed.
    pub changes: Vec<TableCounts>,
    /// What became of each edited row.
    pub rows: Vec<Edited>,
}

/// The requests that wait, for each version that has a leader.
#[derive(Default)]
pub(crate) struct Queues(Mutex<HashMap<VersionId, VecDeque<Request>>>);

struct Request {
    db: Database,
    message: String,
    edits: Vec<RowEdit>,
    /// Whether it is one edit that may share its state.
    shares: bool,
    reply: mpsc::Sender<Reply>,
}

enum Reply {
    Lead,
    Done(Result<Applied>),
}

/// Passes the lead on, also after a panic.
struct Lead<'a>(&'a Queues, VersionId);

impl Drop for Lead<'_> {
    fn drop(&mut self) {
        let mut queues = held(&self.0.0);
        match queues.get(&self.1).and_then(VecDeque::front) {
            Some(next) => drop(next.reply.send(Reply::Lead)),
            None => drop(queues.remove(&self.1)),
        }
    }
}

impl Database {
    /// Edits rows of a version as one state of their own, or not at all.
    pub fn edit_rows(
        &self,
        version: VersionId,
        edits: Vec<RowEdit>,
        message: &str,
    ) -> Result<Applied> {
        self.request(version, edits, message, false)
    }

    /// Edits one row. Edits of other rows that arrive at the same time, from the same author and
    /// with the same message, may share its state.
    pub fn edit_row(&self, version: VersionId, edit: RowEdit, message: &str) -> Result<Edited> {
        Ok(self.request(version, vec![edit], message, true)?.rows.remove(0))
    }

    fn request(
        &self,
        version: VersionId,
        edits: Vec<RowEdit>,
        message: &str,
        shares: bool,
    ) -> Result<Applied> {
        let (queues, (reply, replies)) = (&self.store.queues, mpsc::channel());
        {
            let mut queues = held(&queues.0);
            if !queues.contains_key(&version) {
                let _ = reply.send(Reply::Lead);
            }
            let request =
                Request { db: self.clone(), message: message.to_owned(), edits, shares, reply };
            queues.entry(version).or_default().push_back(request);
        }
        loop {
            match replies.recv() {
                Ok(Reply::Done(result)) => return result,
                Ok(Reply::Lead) => self.lead(Lead(queues, version)),
                Err(_) => return Err(Error::new(ErrorKind::Io, "the write was broken off")),
            }
        }
    }

    fn lead(&self, lead: Lead<'_>) {
        let draft = self.edit_by_id(lead.1);
        let requests: Vec<Request> = {
            let mut queues = held(&lead.0.0);
            let queue = queues.entry(lead.1).or_default();
            queue.drain(..queue.len().min(ROUND)).collect()
        };
        let answers = draft.and_then(|draft| Round::new(draft, &requests).run());
        let answers = answers
            .unwrap_or_else(|error| requests.iter().map(|_| Some(Err(error.copy()))).collect());
        let (later, answered): (Vec<_>, Vec<_>) =
            requests.into_iter().zip(answers).partition(|(_, answer)| answer.is_none());
        for (request, _) in later.into_iter().rev() {
            held(&lead.0.0).entry(lead.1).or_default().push_front(request);
        }
        drop(lead);
        for (request, answer) in answered {
            answer.into_iter().for_each(|answer| drop(request.reply.send(Reply::Done(answer))));
        }
    }
}

/// Requests that become a line of states in one transaction.
struct Round<'a> {
    draft: Draft,
    requests: &'a [Request],
    /// None for a request that has to wait for the next round.
    answers: Vec<Option<Result<Applied>>>,
    /// Each state so far, with the requests that it holds.
    states: Vec<(Pending, Vec<usize>)>,
    /// A stamp has to tell every write of a row from the next, so a row is written once a round.
    touched: HashSet<(TableId, Vec<u8>)>,
}

impl<'a> Round<'a> {
    fn new(draft: Draft, requests: &'a [Request]) -> Self {
        let answers = requests.iter().map(|_| None).collect();
        Self { draft, requests, answers, states: Vec::new(), touched: HashSet::new() }
    }

    fn run(mut self) -> Result<Vec<Option<Result<Applied>>>> {
        let mut groups: Vec<Vec<usize>> = Vec::new();
        for (index, request) in self.requests.iter().enumerate() {
            match groups.iter_mut().find(|group| self.requests[group[0]].goes_with(request)) {
                Some(group) => group.push(index),
                None => groups.push(vec![index]),
            }
        }
        groups.iter().for_each(|group| self.take(group));
        let (pendings, members): (Vec<_>, Vec<_>) = self.states.into_iter().unzip();
        if pendings.is_empty() {
            return Ok(self.answers);
        }
        let changes: Vec<_> = pendings.iter().map(|pending| pending.changes.clone()).collect();
        let states = commit(&self.draft.base.store, pendings, None, &[])?;
        for ((state, changes), members) in states.into_iter().zip(changes).zip(members) {
            for index in members {
                let Some(Ok(applied)) = &mut self.answers[index] else { continue };
                let changed = applied.rows.iter_mut().filter(|row| row.changed);
                changed.for_each(|row| row.stamp = Some(state));
                (applied.state, applied.changes) = (Some(state), changes.clone());
            }
        }
        Ok(self.answers)
    }

    /// Makes one state of some requests. If it is refused, finds out which of them are at fault.
    fn take(&mut self, group: &[usize]) {
        let (before, touched) = (self.draft.work.clone(), self.touched.clone());
        let Err(error) = self.try_take(group) else { return };
        (self.draft.work, self.touched) = (before, touched);
        match group {
            [only] => self.answers[*only] = Some(Err(error)),
            _ => group.chunks(group.len().div_ceil(2)).for_each(|half| self.take(half)),
        }
    }

    fn try_take(&mut self, group: &[usize]) -> Result<()> {
        let first = &self.requests[group[0]];
        self.draft.db = first.db.clone();
        let mut editor = RowEditor::new(&mut self.draft.work);
        editor.coming = group.iter().map(|&index| self.requests[index].edits.len()).sum();
        for &index in group {
            let Request { db, edits, shares, .. } = &self.requests[index];
            let mut apply = |edit: &RowEdit| {
                editor.coming -= 1;
                let at = editor.locate(edit)?;
                if !self.touched.insert((at.table.id, at.key.bytes.clone())) && *shares {
                    return Ok(None);
                }
                let seen = db.changeable(&at.table)?;
                editor.apply(edit, at, seen).map(Some)
            };
            let rows: Result<Option<Vec<Edited>>> = edits.iter().map(&mut apply).collect();
            self.answers[index] = match rows {
                // Its earlier edits have to be taken back.
                Err(error) if !shares => return Err(error),
                rows => {
                    rows.transpose().map(|rows| Ok(Applied { rows: rows?, ..Applied::default() }))
                }
            };
        }
        editor.flush()?;
        let pending = self.draft.settle(&first.message)?;
        if !pending.is_empty() {
            let follows = !self.states.is_empty();
            self.states.push((Pending { follows, ..pending }, group.to_vec()));
        }
        Ok(())
    }
}

impl Request {
    fn goes_with(&self, other: &Self) -> bool {
        let same_actor = match (&self.db.actor, &other.db.actor) {
            (Some(a), Some(b)) => std::sync::Arc::ptr_eq(a, b),
            (a, b) => a.is_none() && b.is_none(),
        };
        self.shares && other.shares && same_actor && self.message == other.message
    }
}
