//! Three-way merging: the one engine behind reconcile, post, revert and import against a base.

mod cascades;
mod clashes;
mod conflict;
mod moved;
mod new_key;
mod redelivery;
mod renumber;
mod replaced;
mod row_cache;
mod rows;
mod same_row;
mod schema;
mod triple;

use std::collections::HashMap;
use std::sync::Arc;

use geostrata_model::{Result, Table};

pub(crate) use self::conflict::Choice;
use self::conflict::Judge;
pub use self::conflict::{Conflict, ConflictKind, Decision, Side};
use self::redelivery::Redeliveries;
use self::renumber::Renumberer;
use self::same_row::Direction;
pub(crate) use self::triple::agreed;
use crate::constraints::RowRef;
use crate::fill::Occasion;
use crate::store::segment::Interval;
use crate::{Outcome, Renumbering, Snapshot, VersionId, wider_key};

/// What counts as one thing that two sides can both change.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    serde::Deserialize,
    serde::Serialize,
    schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum By {
    /// A cell: edits to different columns of a row merge.
    #[default]
    Attribute,
    /// A row: any two different edits of it conflict.
    Object,
}

/// How to merge.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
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
    /// Whether the edit's rows belong to no state yet, as those of a file do.
    is_file: bool,
}

/// The result of a merge.
pub(crate) struct Merged {
    /// What both sides come to. Where a conflict is open, it holds a stand-in.
    pub work: Snapshot,
    /// The conflicts, open and decided.
    pub conflicts: Vec<Conflict>,
    pub renumbered: Vec<Renumbering>,
    /// How many of the conflicts have been decided by favoring a side.
    pub favored: usize,
}

impl Merged {
    /// What the merge itself adds to the outcome of a write.
    pub fn outcome(&self) -> Outcome {
        Outcome { renumbered: self.renumbered.clone(), favored: self.favored, ..Outcome::default() }
    }

    pub fn open_conflicts(&self) -> Vec<Conflict> {
        self.conflicts.iter().filter(|conflict| conflict.is_open()).cloned().collect()
    }
}

impl Merge {
    /// A merge of ancestor, edit and target, whose result lies over the target.
    pub fn new(sides: [Snapshot; 3], options: MergeOptions) -> Self {
        let is_file = !sides[Side::Edit as usize].staged.is_empty();
        Self { sides, carried: None, judge: Judge { options, ..Judge::default() }, is_file }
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
        new_key::align(&mut self.sides)?;
        wider_key::align(&mut self.sides)?;
        self.judge.fates = moved::align(&mut self.sides)?;
        loop {
            self.judge.revived.clear();
            self.judge.reused.clear();
            let mut renumberer = Renumberer::new(self.sides.clone())?;
            let mut merged = loop {
                self.judge.renumbered = renumberer.by_new_key();
                if let Some(merged) = self.attempt(&mut renumberer)? {
                    break merged;
                }
            };
            let commits =
                purpose == Purpose::Commit && !merged.conflicts.iter().any(Conflict::is_open);
            if !commits {
                return Ok(merged);
            }
            if renumberer.reserve()? {
                let sides @ [_, edit, target] = &renumberer.sides;
                if self.direction() == Direction::Backward {
                    merged.work.note_revived_since(target, edit)?;
                } else if self.is_file {
                    moved::note_edited_keys(target, &mut merged.work, &self.judge.fates)?;
                }
                if !merged.conflicts.is_empty() {
                    same_row::note_kept(sides, &mut merged.work)?;
                }
                return Ok(merged);
            }
        }
    }

    /// Only a revert has the state before the ancestor as its edit.
    fn direction(&self) -> Direction {
        let [ancestor, edit, _] = &self.sides;
        let undoes = edit.id() == ancestor.state.previous && edit.id() != ancestor.id();
        if undoes { Direction::Backward } else { Direction::Forward }
    }

    /// Works out which rows the surrogate keys that both sides have used stand for. Returns whether
    /// that has changed anything.
    fn identify(
        &mut self,
        renumberer: &mut Renumberer,
        table: &Arc<Table>,
        rows: &rows::MergedRows,
    ) -> Result<bool> {
        let reused = same_row::reused(&renumberer.sides, table, &rows.blended)?;
        self.judge.reused.extend(reused.iter().map(|&(key, side)| ((table.id, key), side)));
        let revived =
            same_row::reunite(&mut renumberer.sides, self.direction(), table, &rows.collisions)?;
        self.judge.revived.extend(revived.into_iter().map(|key| (table.id, key)));
        let mut apart = rows.collisions.clone();
        apart.retain(|&key| !self.judge.revived.contains(&(table.id, key)));
        renumberer.move_aside(table, &apart)?;
        Ok(!reused.is_empty() || !rows.collisions.is_empty())
    }

    /// Gives nothing if it has learnt more about which row is which, since that can change how
    /// other rows compare.
    fn attempt(&mut self, renumberer: &mut Renumberer) -> Result<Option<Merged>> {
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
        let redeliveries = Redeliveries::new(&sides);
        let mut disputed = Vec::new();
        let mut again = false;
        for plan in &plans {
            let rows = rows::merge(plan, &work, carried, &self.judge, &redeliveries)?;
            again |= self.identify(renumberer, &plan.table, &rows)?;
            work.stage_copies(&plan.table, rows.run)?;
            for (key, conflict) in rows.conflicts {
                disputed.push((RowRef { table: plan.table.clone(), key }, conflict));
            }
        }
        if again {
            return Ok(None);
        }
        conflicts.extend(replaced::settle_references(&sides, &mut work, &self.judge)?);
        let occasion = Occasion::Merge { edit: &sides[Side::Edit as usize], is_file: self.is_file };
        let clashes = clashes::settle(&sides, &mut work, occasion, &self.judge, &mut disputed)?;
        conflicts.extend(disputed.into_iter().map(|(_, conflict)| conflict).chain(clashes));
        let edit = &sides[Side::Edit as usize];
        if edit.schema.rules != target.schema.rules {
            work.drop_lapsed_exceptions(&[edit, target])?;
        }
        let favored = conflicts.iter().filter(|it| self.judge.has_favored(it)).count();
        Ok(Some(Merged { work, conflicts, renumbered: renumberer.renumbered(), favored }))
    }
}
