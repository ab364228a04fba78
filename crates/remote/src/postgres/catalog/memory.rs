//! The catalog's answers, which hold for as long as its stamp stays the same.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use geostrata_core::backend::{Arrival, Cell, Transaction};
use geostrata_model::{Error, ErrorKind, Result};

use crate::postgres::pool::held;

/// The most that is remembered of one answer, and of all.
pub(super) const ANSWER_BYTES: usize = 64 << 10;
const MEMORY_BYTES: usize = 16 << 20;

type Answer = Arc<[Vec<Cell>]>;

#[derive(Default)]
pub(super) struct Memory {
    known: Mutex<Known>,
    /// Held by whoever looks at the stamp. It has the last failure to, and when that came.
    looking: Mutex<Option<(Arrival, Error)>>,
}

#[derive(Default)]
struct Known {
    stamp: String,
    answers: HashMap<String, Answer>,
    bytes: usize,
    /// When the last look began that found this stamp.
    confirmed: Arrival,
    /// When this process last learned of a moment that may be later than the stamp's.
    doubted: Arrival,
}

pub(super) fn question(sql: &str, parameters: &[Cell]) -> String {
    format!("{sql}{parameters:?}")
}

impl Known {
    /// Returns whether it had another stamp.
    fn turn_to(&mut self, stamp: &str) -> bool {
        let differs = self.stamp != stamp;
        if differs || self.bytes > MEMORY_BYTES {
            (self.stamp, self.answers, self.bytes) = (stamp.to_owned(), HashMap::new(), 0);
        }
        differs
    }
}

impl Memory {
    /// Notes the stamp that a transaction has begun at.
    pub fn saw(&self, stamp: &str) {
        let mut known = held(&self.known);
        if known.turn_to(stamp) {
            known.doubted = Arrival::now();
        }
    }

    /// Makes the next read look at the stamp, whenever its request came.
    pub fn doubt(&self) {
        held(&self.known).doubted = Arrival::now();
    }

    pub fn answer(&self, stamp: &str, question: &str) -> Option<Answer> {
        Some(held(&self.known)).filter(|it| it.stamp == stamp)?.answers.get(question).cloned()
    }

    pub fn keep(&self, stamp: &str, question: String, rows: Vec<Vec<Cell>>, bytes: usize) {
        let mut known = held(&self.known);
        if known.stamp == stamp {
            known.bytes += bytes;
            known.answers.insert(question, rows.into());
        }
    }

    /// A read at a stamp that the catalog had after `arrival`. Those who wait while one of them
    /// has a `look` share the next.
    pub fn recall(
        &self,
        arrival: Arrival,
        look: impl FnOnce() -> Result<String>,
    ) -> Result<Recalled<'_>> {
        let at = |stamp| Recalled { memory: self, stamp, is_whole: true.into() };
        let confirmed = || {
            let known = held(&self.known);
            (known.confirmed > arrival.max(known.doubted)).then(|| at(known.stamp.clone()))
        };
        if let Some(read) = confirmed() {
            return Ok(read);
        }
        let (queued, mut failure) = (Arrival::now(), held(&self.looking));
        if let Some(read) = confirmed() {
            return Ok(read);
        }
        if let Some((_, error)) = failure.as_ref().filter(|(when, _)| *when > queued) {
            return Err(error.copy());
        }
        let began = Arrival::now();
        let stamp = look().inspect_err(|error| *failure = Some((Arrival::now(), error.copy())))?;
        let mut known = held(&self.known);
        if began > known.doubted {
            known.turn_to(&stamp);
            known.confirmed = began;
        }
        Ok(at(stamp))
    }
}

pub(super) struct Recalled<'a> {
    memory: &'a Memory,
    stamp: String,
    is_whole: std::cell::Cell<bool>,
}

impl Recalled<'_> {
    fn unknown(&self) -> Error {
        self.is_whole.set(false);
        Error::new(ErrorKind::Busy, "the catalog has to be asked")
    }
}

impl Transaction for Recalled<'_> {
    fn run(&self, _: &str, _: &[Cell]) -> Result<usize> {
        Err(self.unknown())
    }

    fn each(
        &self,
        sql: &str,
        parameters: &[Cell],
        visit: &mut dyn FnMut(&[Cell]) -> Result<()>,
    ) -> Result<()> {
        let rows = self.memory.answer(&self.stamp, &question(sql, parameters));
        rows.ok_or_else(|| self.unknown())?.iter().try_for_each(|row| visit(row))
    }

    fn commit(&self) -> Result<()> {
        self.is_whole.get().then_some(()).ok_or_else(|| self.unknown())
    }
}
