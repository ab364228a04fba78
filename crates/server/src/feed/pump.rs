//! Sending a feed a chunk at a time, no faster than the client reads it.
//!
//! No thread is held between chunks, and before each the credentials are checked again.

use std::io;
use std::time::Duration;

use axum::body::Body;
use futures_util::{StreamExt, stream};
use geostrata_access::{Feed, Position, Step};

use super::event::Encoder;
use crate::{Problem, Visit};

/// How many changed rows make a chunk.
const ROWS: usize = 1000;
/// How many rows any other step counts for, so that many small states make a chunk too.
const STEP: usize = 8;
/// How often a live feed looks for commits. Those of other processes give no signal.
const POLL: Duration = Duration::from_millis(100);
/// After how many polls without news a comment is sent, to keep proxies from hanging up.
const QUIET_POLLS: u32 = 150;

/// When an answer ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    /// With the state that the version had when it was asked for.
    AtHead,
    Never,
}

pub(super) struct Pump {
    visit: Visit,
    feed: Feed,
    encoder: Box<dyn Encoder>,
    ending: Ending,
    /// How many changed rows may still be sent.
    left: usize,
    /// The position after all that the encoder has taken.
    sent: Position,
    /// The position of the last `end` event.
    announced: Option<Position>,
    quiet_polls: u32,
    is_over: bool,
}

fn broken(problem: &Problem) -> io::Error {
    tracing::warn!(status = problem.status.as_u16(), cause = problem.cause, "a feed ended early");
    io::Error::other("the feed ended early")
}

impl Pump {
    pub fn new(
        visit: Visit,
        feed: Feed,
        encoder: Box<dyn Encoder>,
        left: usize,
        ending: Ending,
    ) -> Self {
        let sent = feed.position();
        Self {
            visit,
            feed,
            encoder,
            ending,
            left,
            sent,
            announced: None,
            quiet_polls: 0,
            is_over: false,
        }
    }

    /// Makes the first chunk here, so that a feed that cannot start is refused with a status.
    pub fn start(mut self) -> Result<Body, Problem> {
        self.fill()?;
        let first = stream::iter([Ok(self.encoder.take()?)]);
        Ok(Body::from_stream(first.chain(stream::try_unfold(self, Self::next))))
    }

    async fn next(mut self) -> io::Result<Option<(Vec<u8>, Self)>> {
        while !self.is_over {
            if self.feed.is_done() {
                tokio::time::sleep(POLL).await;
                self.quiet_polls += 1;
            }
            let chunk;
            let app = self.visit.app.clone();
            let work = app.turns.read(move || Ok((self.chunk(), self)));
            (chunk, self) = work.await.map_err(|problem| broken(&problem))?;
            match chunk? {
                chunk if !chunk.is_empty() => {
                    return Ok(Some((chunk, Self { quiet_polls: 0, ..self })));
                }
                _ if self.quiet_polls >= QUIET_POLLS => {
                    return Ok(Some((b":\n\n".to_vec(), Self { quiet_polls: 0, ..self })));
                }
                _ => {}
            }
        }
        Ok(None)
    }

    /// An error breaks the connection off, so that no client takes a part for the whole.
    fn chunk(&mut self) -> io::Result<Vec<u8>> {
        if let Err(problem) = self.check().and_then(|()| self.fill()) {
            let error = broken(&problem);
            self.is_over = true;
            if !self.encoder.fail(&problem) {
                return Err(error);
            }
        }
        self.encoder.take().map_err(|error| broken(&error.into()))
    }

    fn check(&mut self) -> Result<(), Problem> {
        self.feed.require_still(&self.visit.session()?.ok_or_else(Problem::stranger)?)?;
        if self.feed.is_done() {
            self.feed.refresh()?;
        }
        Ok(())
    }

    fn fill(&mut self) -> Result<(), Problem> {
        let (mut room, mut must_end) = (ROWS, *self.visit.app.stopping.borrow());
        while room > 0 && !must_end {
            let Some((state, position, step)) = self.feed.step(room.min(self.left))? else { break };
            let rows = if let Step::Rows(_, changes) = &step { changes.len() } else { 0 };
            let is_taken = self.encoder.step(state, position, step)?;
            if is_taken {
                self.sent = position;
            }
            (room, self.left) = (room.saturating_sub(rows.max(STEP)), self.left - rows);
            must_end = !is_taken || self.left == 0;
        }
        let is_done = self.feed.is_done();
        self.is_over = must_end || (is_done && self.ending == Ending::AtHead);
        if self.is_over || (is_done && self.announced != Some(self.sent)) {
            self.announced = Some(self.sent);
            self.encoder.end(self.sent, !is_done)?;
        }
        Ok(())
    }
}
