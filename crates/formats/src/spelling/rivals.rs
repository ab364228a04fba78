//! Weighing two conventions against the cells of a column.

use geostrata_model::convert::Inference;

use super::{Convention, Reading};

/// How a column's cells fare under two rival conventions.
#[derive(Clone)]
pub(super) struct Rivals {
    pub(super) conventions: [Convention; 2],
    /// What the cells are under each, leaving out those that follow neither.
    pub(super) seen: [Inference; 2],
    /// What the cells are when each is read under one that it follows.
    pub(super) either: Inference,
    /// Whether a cell followed one of them without being plain.
    pub(super) is_needed: bool,
    /// Whether a cell followed neither.
    pub(super) has_stranger: bool,
    /// A cell that means one thing under each.
    pub(super) ambiguous: Option<String>,
}

impl Rivals {
    pub(super) fn new(conventions: [Convention; 2]) -> Self {
        let seen = [Inference::default(); 2];
        Self {
            conventions,
            seen,
            either: Inference::default(),
            is_needed: false,
            has_stranger: false,
            ambiguous: None,
        }
    }

    /// Takes in a cell, and says whether it follows a convention.
    pub(super) fn add(&mut self, text: &str, [first, second]: &mut [String; 2]) -> bool {
        if self.has_stranger {
            return false;
        }
        if let Some(only) = self.survivor() {
            let kind = self.conventions[only].read(text, first);
            if !kind.is_text() {
                self.seen[only].merge(kind);
                self.either.merge(kind);
                return true;
            }
        }
        let kinds = [self.conventions[0].read(text, first), self.conventions[1].read(text, second)];
        match kinds.map(Inference::is_text) {
            [true, true] => {
                self.has_stranger = true;
                return false;
            }
            [false, false] if first != second && self.ambiguous.is_none() => {
                self.ambiguous = Some(text.to_owned());
            }
            _ => {}
        }
        self.either.merge(kinds[usize::from(kinds[0].is_text())]);
        self.merge_seen(kinds);
        true
    }

    pub(super) fn merge_seen(&mut self, kinds: [Inference; 2]) {
        self.seen.iter_mut().zip(kinds).for_each(|(seen, kind)| seen.merge(kind));
    }

    pub(super) fn merge(&mut self, later: Self) {
        self.merge_seen(later.seen);
        self.either.merge(later.either);
        self.is_needed |= later.is_needed;
        self.has_stranger |= later.has_stranger;
        self.ambiguous = self.ambiguous.take().or(later.ambiguous);
    }

    /// The index of the one convention that has not been ruled out.
    pub(super) fn survivor(&self) -> Option<usize> {
        match self.seen.map(Inference::is_text) {
            [false, true] => Some(0),
            [true, false] => Some(1),
            _ => None,
        }
    }

    pub(super) fn reading(&self) -> Reading {
        match self.survivor() {
            Some(only) => Reading::Settled(self.conventions[only]),
            None if self.seen[0].is_text() => Reading::Mixed(self.conventions),
            None => Reading::Open(self.conventions),
        }
    }
}
