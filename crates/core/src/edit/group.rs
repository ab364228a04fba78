//! Committing the small writes of many threads with one sync.
//!
//! The first thread to come leads a round: it takes every request that is waiting for its version,
//! commits them in one transaction and answers them. Then it hands the lead to the next in line.
//! A request that is awaited has no thread, so one is started for it, and leads until none is left.
//! While the leader waits for the version's lock, it turns away the requests that cannot wait longer.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, Condvar, Mutex, PoisonError, mpsc};
use std::task::{Poll, Waker};
use std::time::Duration;

use geostrata_model::{Error, ErrorKind, Result, StateId, TableId};

use super::rows::RowEditor;
use crate::commit::{Pending, commit};
use crate::lock::{Refusal, Wait, uninterrupted};
use crate::mutex::held;
use crate::{Database, Draft, Edited, RowEdit, TableCounts, VersionId};

/// The most requests in one round.
const ROUND: usize = 256;
/// How long a thread that was started to lead waits for more requests.
const LINGER: Duration = Duration::from_millis(50);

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
#[derive(Clone, Default)]
pub(crate) struct Queues {
    waiting: Arc<Mutex<HashMap<VersionId, VecDeque<Request>>>>,
    refilled: Arc<Condvar>,
}

struct Request {
    db: Database,
    message: String,
    edits: Vec<RowEdit>,
    /// Whether it is one edit that may share its state.
    shares: bool,
    wait: Wait,
    reply: mpsc::SyncSender<Reply>,
    /// It comes last, so that the task wakes once the reply has been sent or given up.
    task: Option<WakeOnDrop>,
}

struct WakeOnDrop(Arc<Mutex<Waker>>);

impl Drop for WakeOnDrop {
    fn drop(&mut self) {
        let waker = held(&self.0).clone();
        waker.wake();
    }
}

enum Reply {
    Lead,
    Done(Result<Applied>),
}

fn broken_off() -> Error {
    Error::new(ErrorKind::Io, "the write was broken off")
}

/// Passes the lead on, also after a panic.
struct Lead<'a>(&'a Queues, VersionId);

impl Drop for Lead<'_> {
    fn drop(&mut self) {
        self.0.appoint(&mut held(&self.0.waiting), self.1);
    }
}

impl Queues {
    fn push(&self, version: VersionId, request: Request) {
        let mut waiting = held(&self.waiting);
        let (has_leader, queue) = (waiting.contains_key(&version), waiting.entry(version));
        let queue = queue.or_default();
        queue.push_back(request);
        if !has_leader {
            self.appoint(&mut waiting, version);
        } else if queue.len() == 1 {
            drop(waiting);
            self.refilled.notify_all();
        }
    }

    /// Gives the lead to the first in line. If no thread can be had, the requests are broken off.
    fn appoint(&self, waiting: &mut HashMap<VersionId, VecDeque<Request>>, version: VersionId) {
        let is_led = waiting.get(&version).and_then(VecDeque::front).is_some_and(|next| {
            if next.task.is_none() {
                return next.reply.send(Reply::Lead).is_ok();
            }
            let (queues, thread) =
                (self.clone(), std::thread::Builder::new().name("rounds".into()));
            thread.spawn(move || queues.lead_while_busy(version)).is_ok()
        });
        if !is_led {
            waiting.remove(&version);
        }
    }

    fn lead_while_busy(&self, version: VersionId) {
        let _lead = Lead(self, version);
        let next = || {
            let idle = |all: &mut HashMap<_, VecDeque<_>>| all[&version].is_empty();
            let waited = self.refilled.wait_timeout_while(held(&self.waiting), LINGER, idle);
            let waiting = waited.unwrap_or_else(PoisonError::into_inner).0;
            waiting[&version].front().map(|request: &Request| request.db.clone())
        };
        for db in std::iter::from_fn(next) {
            db.round(version).into_iter().for_each(Request::answer);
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

    /// Like [`edit_row`](Self::edit_row), without holding a thread until the edit is durable. It
    /// is queued at once, and is given up if the future is dropped before its turn.
    pub fn queue_row(
        &self,
        version: VersionId,
        edit: RowEdit,
        message: &str,
    ) -> impl Future<Output = Result<Edited>> + Send + use<> {
        let waker = Arc::new(Mutex::new(Waker::noop().clone()));
        let replies = self.queue(version, vec![edit], message, true, Some(waker.clone()));
        std::future::poll_fn(move |context| {
            held(&waker).clone_from(context.waker());
            match replies.try_recv() {
                Ok(Reply::Done(result)) => Poll::Ready(result.map(|mut it| it.rows.remove(0))),
                Err(mpsc::TryRecvError::Empty) => Poll::Pending,
                _ => Poll::Ready(Err(broken_off())),
            }
        })
    }

    fn queue(
        &self,
        version: VersionId,
        edits: Vec<RowEdit>,
        message: &str,
        shares: bool,
        task: Option<Arc<Mutex<Waker>>>,
    ) -> mpsc::Receiver<Reply> {
        // There is room for the lead and for the answer, so sending never waits.
        let (reply, replies) = mpsc::sync_channel(2);
        let request = Request {
            db: self.clone(),
            message: message.to_owned(),
            edits,
            shares,
            wait: self.store.begin_wait(),
            reply,
            task: task.map(WakeOnDrop),
        };
        self.store.queues.push(version, request);
        replies
    }

    fn request(
        &self,
        version: VersionId,
        edits: Vec<RowEdit>,
        message: &str,
        shares: bool,
    ) -> Result<Applied> {
        for reply in self.queue(version, edits, message, shares, None) {
            if let Reply::Done(result) = reply {
                return result;
            }
            let lead = Lead(&self.store.queues, version);
            let answered = self.round(version);
            drop(lead);
            answered.into_iter().for_each(Request::answer);
        }
        Err(broken_off())
    }

    /// Turns away the waiting requests that `refusal` finds a reason for. Returns whether the
    /// first in line, whose thread may be the leader, is still waiting.
    fn turn_away(&self, version: VersionId, refusal: impl Fn(&Request) -> Option<Refusal>) -> bool {
        let mut refused = Vec::new();
        let mut first_stays = false;
        if let Some(queue) = held(&self.store.queues.waiting).get_mut(&version) {
            for index in 0..queue.len() {
                let request = queue.pop_front().expect("each request is taken out once");
                match refusal(&request) {
                    Some(refusal) => refused.push((request, refusal)),
                    None => {
                        first_stays |= index == 0;
                        queue.push_back(request);
                    }
                }
            }
        }
        let subject = LazyCell::new(|| self.lock_subject(version));
        for (request, refusal) in refused {
            Request::answer((request, Err(refusal.error(&subject))));
        }
        first_stays
    }

    /// Waits for the version on behalf of all its requests; none if the first of them stops waiting.
    fn draft_for_round(&self, version: VersionId) -> Result<Option<Draft>> {
        let subject = LazyCell::new(|| self.lock_subject(version));
        let lock = self.lock_version_while(version, |is_stalled| {
            let stalled_on = is_stalled.then(|| subject.as_str());
            self.turn_away(version, |request| request.refusal(stalled_on))
        })?;
        let Some(lock) = lock else { return Ok(None) };
        if !self.turn_away(version, |request| request.is_given_up().then_some(Refusal::GivenUp)) {
            return Ok(None);
        }
        self.edit_locked(self.undeleted(version)?, lock).map(Some)
    }

    /// Commits what is waiting, and returns the requests that have their answers.
    fn round(&self, version: VersionId) -> Vec<(Request, Result<Applied>)> {
        let Some(draft) = self.draft_for_round(version).transpose() else { return Vec::new() };
        let waiting = &self.store.queues.waiting;
        let requests: Vec<Request> = {
            let mut waiting = held(waiting);
            let queue = waiting.entry(version).or_default();
            queue.drain(..queue.len().min(ROUND)).collect()
        };
        let answers = draft.and_then(|draft| uninterrupted(|| Round::new(draft, &requests).run()));
        let answers = answers
            .unwrap_or_else(|error| requests.iter().map(|_| Some(Err(error.copy()))).collect());
        // The others have been waiting for this round.
        self.turn_away(version, |request| request.refusal(None));
        let mut answered = Vec::new();
        for (request, answer) in requests.into_iter().zip(answers).rev() {
            match answer {
                Some(answer) => answered.push((request, answer)),
                None => held(waiting).entry(version).or_default().push_front(request),
            }
        }
        answered.reverse();
        answered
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
                let seen = db.changeable(editor.work, &at.table)?;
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
    fn is_given_up(&self) -> bool {
        // The request shares its waker with nothing but its future.
        let is_dropped = |task: &WakeOnDrop| Arc::strong_count(&task.0) == 1;
        self.task.as_ref().is_some_and(is_dropped) || self.wait.is_given_up()
    }

    /// The reason for it to stop waiting, if there is one.
    fn refusal(&self, stalled_on: Option<&str>) -> Option<Refusal> {
        if self.is_given_up() { Some(Refusal::GivenUp) } else { self.wait.refusal(stalled_on) }
    }

    fn answer((request, answer): (Self, Result<Applied>)) {
        drop(request.reply.send(Reply::Done(answer)));
    }

    fn goes_with(&self, other: &Self) -> bool {
        let same_actor = match (&self.db.actor, &other.db.actor) {
            (Some(a), Some(b)) => Arc::ptr_eq(a, b),
            (a, b) => a.is_none() && b.is_none(),
        };
        self.shares && other.shares && same_actor && self.message == other.message
    }
}
