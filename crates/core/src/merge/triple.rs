//! One table, column or constraint as each of the three sides has it.

use std::ops::Index;

use super::Side;

pub(super) const SIDES: [Side; 3] = [Side::Ancestor, Side::Edit, Side::Target];

#[derive(Clone, Debug)]
pub(super) struct Triple<T> {
    slots: [Option<T>; 3],
    /// Where each side's part is read from: the ancestor, once its change has been undone.
    from: [Side; 3],
}

impl<T> Index<Side> for Triple<T> {
    type Output = Option<T>;

    fn index(&self, side: Side) -> &Option<T> {
        &self.slots[self.source(side) as usize]
    }
}

impl<T> Triple<T> {
    pub fn new(slots: [Option<T>; 3]) -> Self {
        Self { slots, from: SIDES }
    }

    /// Pairs up what the sides have, in the target's order and then the edit's. Two things that
    /// the sides added independently become one if they `unite`.
    pub fn align(
        [ancestor, edit, target]: [&[T]; 3],
        same: impl Fn(&T, &T) -> bool,
        unite: impl Fn(&T, &T) -> bool,
    ) -> Vec<Self>
    where
        T: Clone,
    {
        let take = |pool: &mut Vec<Option<&T>>, fits: &dyn Fn(&T) -> bool| {
            pool.iter_mut().find(|item| item.is_some_and(fits)).and_then(Option::take).cloned()
        };
        let (mut ancestors, mut edits): (Vec<_>, Vec<_>) =
            (ancestor.iter().map(Some).collect(), edit.iter().map(Some).collect());
        let mut triples = Vec::new();
        for item in target {
            let ours = take(&mut edits, &|other| same(other, item));
            let then = take(&mut ancestors, &|other| {
                same(other, item) || ours.as_ref().is_some_and(|ours| same(other, ours))
            });
            let ours = ours.or_else(|| {
                take(&mut edits, &|other| then.as_ref().is_some_and(|then| same(other, then)))
            });
            triples.push(Self::new([then, ours, Some(item.clone())]));
        }
        // What the target lacks keeps its place before whatever follows it in the edit.
        let place = |triples: &[Self], item: &T| {
            let later = edit.iter().skip_while(|other| !same(other, item));
            let mut ours = triples.iter().map(|triple| triple.original(Side::Edit));
            ours.position(|ours| {
                ours.is_some_and(|ours| later.clone().any(|other| same(ours, other)))
            })
        };
        for item in edits.into_iter().flatten() {
            let then = take(&mut ancestors, &|other| same(other, item));
            let twin = |triple: &&mut Self| matches!(&triple.slots, [None, None, Some(added)] if then.is_none() && unite(item, added));
            match triples.iter_mut().find(twin) {
                Some(twin) => twin.slots[Side::Edit as usize] = Some(item.clone()),
                None => {
                    let at = place(&triples, item).unwrap_or(triples.len());
                    triples.insert(at, Self::new([then, Some(item.clone()), None]));
                }
            }
        }
        triples
    }

    pub fn source(&self, side: Side) -> Side {
        self.from[side as usize]
    }

    /// Whether some side's change has been undone.
    pub fn is_undone(&self) -> bool {
        self.from != SIDES
    }

    /// What a side had before anything was undone.
    pub fn original(&self, side: Side) -> Option<&T> {
        self.slots[side as usize].as_ref()
    }

    /// What any side has, the target's for choice.
    pub fn all(&self) -> impl Iterator<Item = &T> {
        self.slots.iter().rev().flatten()
    }

    /// Undoes the change of every side but `kept`.
    pub fn keep(&mut self, kept: Side) {
        self.from = SIDES.map(|side| if side == kept { self.source(side) } else { Side::Ancestor });
    }

    /// The side that still has the thing, when the other has dropped it.
    pub fn survivor(&self) -> Option<Side> {
        match SIDES.map(|side| self[side].is_some()) {
            [true, true, false] => Some(Side::Edit),
            [true, false, true] => Some(Side::Target),
            _ => None,
        }
    }

    /// Whether the merged state has it: nobody dropped it.
    pub fn lives(&self) -> bool {
        self.survivor().is_none() && (self[Side::Edit].is_some() || self[Side::Target].is_some())
    }

    /// One property as both sides leave it; none if they changed it differently.
    pub fn agreed<'a, P: PartialEq>(&'a self, property: impl Fn(&'a T) -> P) -> Option<Option<P>> {
        let [ancestor, edit, target] = SIDES.map(|side| self[side].as_ref().map(&property));
        agreed(ancestor, edit, target)
    }
}

/// What both sides leave of one value; none if they changed it differently.
pub(crate) fn agreed<T: PartialEq>(ancestor: T, edit: T, target: T) -> Option<T> {
    if edit == ancestor || edit == target {
        Some(target)
    } else {
        (target == ancestor).then_some(edit)
    }
}
