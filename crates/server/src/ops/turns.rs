//! How much blocking work goes on at once, and for how long.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use geostrata_core::Database;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use crate::stop::StopOnDrop;
use crate::{Limits, Problem};

/// Reads and writes queue apart, so that neither can crowd out the other.
pub(crate) struct Turns {
    reads: Arc<Semaphore>,
    writes: Arc<Semaphore>,
    most_reads: usize,
    most_writes: usize,
    time: Duration,
}

impl Turns {
    pub fn new(limits: &Limits) -> Self {
        let [reads, writes] = [limits.reads, limits.writes].map(Semaphore::new).map(Arc::new);
        Self {
            reads,
            writes,
            most_reads: limits.reads,
            most_writes: limits.writes,
            time: limits.time,
        }
    }

    pub fn are_free(&self) -> bool {
        self.reads.available_permits() == self.most_reads
            && self.writes.available_permits() == self.most_writes
    }

    /// Waits for the writes that are under way.
    pub async fn written(&self) {
        drop(self.writes.acquire_many(self.most_writes as u32).await);
    }

    /// Work that is given up when the time is over, or when this future is dropped.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let unwanted = StopOnDrop::default();
        let stop = unwanted.0.clone();
        let reading =
            async { block(take(&self.reads).await, || Database::interruptible(stop, work)).await };
        timeout(self.time, reading).await.map_err(|_| {
            let detail = format!("the read took longer than the limit of {:?}", self.time);
            Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail).with("hint", "ask for less")
        })?
    }

    /// Work that may commit. Only the wait for its turn is timed, so a refusal means it never began.
    pub async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        block(self.write_turn().await?, work).await
    }

    /// Like [`write`](Self::write), for work that needs no thread once it has been started.
    pub async fn queue<W: Future<Output: Send> + Send + 'static>(
        &self,
        is_brief: bool,
        start: impl FnOnce() -> Result<W, Problem> + Send + 'static,
    ) -> Result<W::Output, Problem> {
        let turn = self.write_turn().await?;
        // As a task of its own, it keeps its turn when its client has left.
        let done = tokio::spawn(async move {
            let _turn = turn;
            let writing = if is_brief { start() } else { block((), start).await };
            Ok(writing?.await)
        });
        done.await.map_err(|error| Problem::failed(error.to_string()))?
    }

    async fn write_turn(&self) -> Result<OwnedSemaphorePermit, Problem> {
        timeout(self.time, take(&self.writes)).await.map_err(|_| {
            let detail = "too many writes are under way; nothing was changed";
            Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail).with("hint", "try again")
        })
    }
}

async fn take(queue: &Arc<Semaphore>) -> OwnedSemaphorePermit {
    queue.clone().acquire_owned().await.expect("the queue is never closed")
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
        let all = turns.reads.acquire_many(Limits::default().reads as u32);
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
