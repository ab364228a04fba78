//! Three-way merging: the one engine behind reconcile, post, revert and import against a base.

mod clashes;
mod conflict;
mod renumber;
mod rows;
mod schema;
mod triple;

use std::collections::HashMap;

use geostrata_model::Result;

pub(crate) use self::conflict::Choice;
use self::conflict::Judge;
pub use self::conflict::{Conflict, ConflictKind, Decision, Side};
use self::renumber::Renumberer;
use crate::store::segment::Interval;
use crate::{Renumbering, Snapshot, VersionId, wider_key};

/// What counts as one thing that two sides can both change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum By {
    /// A cell: edits to different columns of a row merge.
    #[default]
    Attribute,
    /// A row: any two different edits of it conflict.
    Object,
}

/// How to merge.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MergeOptions {
    /// What counts as a conflict.
    pub by: By,
    /// The side to keep in conflicts that have no stored resolution. Without one they stay open.
    pub favor: Option<Side>,
}

/// Whether a merge's result will be committed, and so needs its new surrogate keys reserved.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Preview,
    Commit,
}

/// A merge to carry out.
pub(crate) struct Merge {
    /// In the order of [`Side`].
    sides: [Snapshot; 3],
    /// The edit's own rows, if they will stay beneath the result. Then only the rows that the
    /// target has changed too need writing.
    carried: Option<(VersionId, Interval)>,
    judge: Judge,
}

/// The result of a merge.
pub(crate) struct Merged {
    /// What both sides come to. Where a conflict is open, it holds a stand-in.
    pub work: Snapshot,
    /// The conflicts, open and decided.
    pub conflicts: Vec<Conflict>,
    pub renumbered: Vec<Renumbering>,
}

impl Merged {
    pub fn open_conflicts(&self) -> Vec<Conflict> {
        self.conflicts.iter().filter(|conflict| conflict.is_open()).cloned().collect()
    }
}

impl Merge {
    /// A merge of ancestor, edit and target, whose result lies over the target.
    pub fn new(sides: [Snapshot; 3], options: MergeOptions) -> Self {
        Self { sides, carried: None, judge: Judge { options, ..Judge::default() } }
    }

    pub fn with_resolutions(mut self, resolutions: HashMap<Choice, Side>) -> Self {
        self.judge.resolutions = resolutions;
        self
    }

    /// Keeps the rows that `version` wrote in `own` between the result and the target.
    pub fn carrying(self, version: VersionId, own: Interval) -> Self {
        Self { carried: Some((version, own)), ..self }
    }

    pub fn run(mut self, purpose: Purpose) -> Result<Merged> {
        wider_key::align(&mut self.sides)?;
        loop {
            let mut renumberer = Renumberer::new(self.sides.clone())?;
            let merged = loop {
                self.judge.renumbered = renumberer.by_new_key();
                if let Some(merged) = self.attempt(&mut renumberer)? {
                    break merged;
                }
            };
            let commits =
                purpose == Purpose::Commit && !merged.conflicts.iter().any(Conflict::is_open);
            if !commits || renumberer.reserve()? {
                return Ok(merged);
            }
        }
    }

    /// Gives nothing if rows had to be renumbered, since that can change how other rows compare.
    fn attempt(&self, renumberer: &mut Renumberer) -> Result<Option<Merged>> {
        let sides = renumberer.sides.clone();
        let target = &sides[Side::Target as usize];
        let (schema, plans, mut conflicts) = schema::merge(&sides, &self.judge)?;
        let mut work = self
            .carried
            .map_or_else(|| target.clone(), |(version, own)| target.under_layer(version, own));
        if *work.schema != schema {
            *work.schema_mut() = schema;
        }
        let carried = self.carried.is_some() && sides.iter().all(|side| side.staged.is_empty());
        let (mut open_rows, mut collided) = (Vec::new(), false);
        for plan in &plans {
            let rows = rows::merge(plan, &work, carried, &self.judge)?;
            collided |= !rows.collisions.is_empty();
            renumberer.move_aside(&plan.table, &rows.collisions)?;
            work.stage(&plan.table, rows.run)?;
            for (key, conflict) in rows.conflicts {
                open_rows.extend(conflict.is_open().then_some((plan.table.id, key)));
                conflicts.push(conflict);
            }
        }
        if collided {
            return Ok(None);
        }
        conflicts.extend(clashes::settle(
            &sides,
            &mut work,
            &self.judge,
            &open_rows.into_iter().collect(),
        )?);
        Ok(Some(Merged { work, conflicts, renumbered: renumberer.renumbered() }))
    }
}
