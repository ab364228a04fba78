//! How much blocking work goes on at once, and for how long.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use geostrata_core::Database;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::waiting::{AdmittedWrite, WaitingRoom};
use crate::stop::StopOnDrop;
use crate::{Limits, Problem};

/// Room for so many requests at once.
pub(super) struct Slots {
    semaphore: Arc<Semaphore>,
    size: usize,
}

impl Slots {
    pub fn new(size: usize) -> Self {
        Self { semaphore: Arc::new(Semaphore::new(size)), size }
    }

    pub fn free(&self) -> usize {
        self.semaphore.available_permits()
    }

    pub fn try_take(&self) -> Option<OwnedSemaphorePermit> {
        self.semaphore.clone().try_acquire_owned().ok()
    }

    async fn take(&self, count: usize) -> OwnedSemaphorePermit {
        let taken = self.semaphore.clone().acquire_many_owned(count as u32).await;
        taken.expect("the semaphore is never closed")
    }
}

/// Reads, writes and sign-ins queue apart, so that none can crowd out another.
pub(crate) struct Turns {
    reads: Slots,
    writes: Slots,
    sign_ins: Slots,
    waiting: Arc<WaitingRoom>,
    time: Duration,
}

impl Turns {
    pub fn new(limits: &Limits) -> Self {
        Self {
            reads: Slots::new(limits.reads),
            writes: Slots::new(limits.writes),
            sign_ins: Slots::new(limits.writes),
            waiting: Arc::new(WaitingRoom::new(limits.connections)),
            time: limits.time,
        }
    }

    fn all(&self) -> [&Slots; 4] {
        [&self.reads, &self.writes, &self.sign_ins, &self.waiting.places]
    }

    /// The most threads that the work takes at once.
    pub fn threads(&self) -> usize {
        self.all().iter().map(|slots| slots.size).sum()
    }

    pub fn are_free(&self) -> bool {
        self.all().iter().all(|slots| slots.free() == slots.size)
    }

    /// Waits for the writes that are under way.
    pub async fn written(&self) {
        // A write moves from its slot to the waiting room, and never back.
        for slots in [&self.sign_ins, &self.writes, &self.waiting.places] {
            drop(slots.take(slots.size).await);
        }
    }

    /// Work that is given up when the time is over, or when this future is dropped.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let unwanted = StopOnDrop::default();
        let stop = unwanted.0.clone();
        let reading =
            async { block(self.reads.take(1).await, || Database::interruptible(stop, work)).await };
        timeout(self.time, reading).await.map_err(|_| {
            let detail = format!("the read took longer than the limit of {:?}", self.time);
            Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail).with("hint", "ask for less")
        })?
    }

    /// Work that may commit. Only its waits for a slot and for locks are timed, and end when this
    /// future is dropped. So a refusal means that nothing changed.
    pub async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let unwanted = StopOnDrop::default();
        let write = self.admit(&unwanted).await?;
        block((), || Database::waiting_for(write, work)).await
    }

    /// Like [`write`](Self::write), for work that needs no thread once it has been started.
    pub async fn queue<W: Future<Output: Send> + Send + 'static>(
        &self,
        is_brief: bool,
        start: impl FnOnce() -> Result<W, Problem> + Send + 'static,
    ) -> Result<W::Output, Problem> {
        let unwanted = StopOnDrop::default();
        let write = self.admit(&unwanted).await?;
        // The queued request holds on to `write`, and so to its slot, until it has its answer.
        let start = || Database::waiting_for(write, start);
        let writing = if is_brief { start() } else { block((), start).await };
        Ok(writing?.await)
    }

    /// Work that signs someone in or out, or notes an idempotency key. It writes to the catalog, and to no version.
    pub async fn sign_in<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        block(self.write_slot(&self.sign_ins).await?, work).await
    }

    async fn admit(&self, unwanted: &StopOnDrop) -> Result<Arc<AdmittedWrite>, Problem> {
        let arrived = Instant::now();
        let slot = self.write_slot(&self.writes).await?;
        let time_left = self.time.saturating_sub(arrived.elapsed());
        Ok(Arc::new(AdmittedWrite::new(
            slot,
            self.waiting.clone(),
            unwanted.or_when_client_leaves(),
            time_left,
        )))
    }

    async fn write_slot(&self, slots: &Slots) -> Result<OwnedSemaphorePermit, Problem> {
        timeout(self.time, slots.take(1)).await.map_err(|_| {
            let detail = "too many writes are under way; nothing was changed";
            Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail).with("hint", "try again")
        })
    }
}

async fn block<T: Send + 'static>(
    turn: impl Send + 'static,
    work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    let done = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        work()
    });
    done.await.map_err(|error| Problem::failed(error.to_string()))?
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};
    use std::thread::sleep;

    use super::*;

    const TIME: Duration = Duration::from_millis(200);

    fn turns() -> Turns {
        Turns::new(&Limits { time: TIME, writes: 1, ..Limits::default() })
    }

    #[tokio::test]
    async fn a_write_that_has_begun_is_waited_for_and_one_that_is_refused_never_runs() {
        let (turns, ran) = (turns(), Arc::new(AtomicBool::new(false)));
        let late = ran.clone();
        let slow = turns.write(|| {
            sleep(TIME * 4);
            Ok(1)
        });
        let queued = turns.write(move || Ok(late.swap(true, Ordering::Relaxed)));
        let (slow, queued) = tokio::join!(biased; slow, queued);
        assert_eq!(slow.unwrap(), 1);
        assert_eq!(queued.unwrap_err().status, StatusCode::SERVICE_UNAVAILABLE);
        assert!(!ran.load(Ordering::Relaxed));
    }

    #[tokio::test]
    async fn a_read_that_overruns_is_refused_and_stops() {
        let folder = tempfile::tempdir().unwrap();
        let db = Database::create(folder.path()).unwrap();
        let mut draft = db.edit("default").unwrap();
        let fields = vec![geostrata_model::Field::new("id", geostrata_model::Type::Text)];
        draft.create_table(geostrata_core::NewTable::natural("t", fields, &["id"])).unwrap();
        draft.insert("t", &[("id", "a".into())]).unwrap();
        draft.commit("").unwrap();
        let turns = turns();
        let endless = turns.read::<()>(move || {
            loop {
                db.snapshot("default")?.table("t")?.scan(&Default::default())?.values()?;
            }
        });
        assert_eq!(endless.await.unwrap_err().status, StatusCode::SERVICE_UNAVAILABLE);
        let all = turns.reads.take(Limits::default().reads);
        assert!(timeout(TIME * 50, all).await.is_ok());
    }

    #[tokio::test]
    async fn a_panic_is_a_500_whose_words_only_the_log_gets() {
        let problem = turns().write::<()>(|| panic!("a secret")).await.unwrap_err();
        assert_eq!(problem.status, StatusCode::INTERNAL_SERVER_ERROR);
        assert!(problem.cause.as_ref().unwrap().contains("a secret"));
        let body = axum::response::IntoResponse::into_response(problem).into_body();
        let body = axum::body::to_bytes(body, 1000).await.unwrap();
        assert!(!String::from_utf8_lossy(&body).contains("secret"));
    }
}
