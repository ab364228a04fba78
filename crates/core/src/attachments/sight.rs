//! An attachment is in sight exactly where the row that owns it is, at the same state.

use std::any::Any;
use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;
use geostrata_model::{Column, ColumnId, OnDelete, Result, Table};

use crate::key::Keys;
use crate::link::Link;
use crate::view::{KeySet, Pair, Selection};
use crate::{Condition, Seen, Sight, Snapshot, TableView};

/// The longest way to an owner: a file, its link, and a row that is itself in such a table. Tables
/// that are declared to own each other are seen by nobody with a limit.
const MOST_STEPS: usize = 4;

/// Which end of a reference a table of attachments is at.
#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    /// Its rows refer to their owners.
    Child,
    /// The rows of a link table refer to it.
    Parent,
}

/// A reference between a table of attachments and the next table on the way to their owners.
struct Step {
    end: End,
    child: Arc<Table>,
    columns: Vec<ColumnId>,
    parent: Arc<Table>,
    to: Vec<ColumnId>,
    /// How much is seen of the next table.
    seen: Seen,
}

impl Step {
    fn link(&self) -> Link<'_> {
        let Self { child, columns, parent, to, .. } = self;
        Link { child, columns, parent, to, on_delete: OnDelete::Refuse }
    }

    fn next(&self) -> &Arc<Table> {
        if self.end == End::Child { &self.parent } else { &self.child }
    }

    /// The attachments' own columns in the reference.
    fn own_columns(&self) -> Vec<&Column> {
        match self.end {
            End::Child => self.child.columns_by_id(&self.columns),
            End::Parent => self.parent.columns_by_id(&self.to),
        }
    }

    /// Whether it is this step at another state.
    fn is(&self, other: &Self) -> bool {
        (self.end, self.next().id) == (other.end, other.next().id)
            && (&self.columns, &self.to) == (&other.columns, &other.to)
    }
}

/// The condition that one of some steps leads from a row to a row that is seen.
struct HasOwner {
    /// The state, with everything in sight.
    at: Snapshot,
    steps: Vec<Step>,
    /// The own columns of all the steps, in turn.
    names: Vec<String>,
}

impl HasOwner {
    /// What is seen of the table that a step leads to.
    fn next(&self, step: &Step) -> Result<TableView> {
        Ok(self.at.view(step.next())?.seen(step.seen.clone()))
    }
}

impl Condition for HasOwner {
    fn columns(&self) -> &[String] {
        &self.names
    }

    fn test(&self, mut cells: &[ArrayRef], rows: usize) -> Result<BooleanBuffer> {
        let mut passes = BooleanBuffer::new_unset(rows);
        for step in &self.steps {
            let link = step.link();
            let columns = step.own_columns();
            let own;
            (own, cells) = cells.split_at(columns.len());
            let targets = link.targets_in(own, &columns)?;
            let found = match step.end {
                End::Child => link.holders(&self.next(step)?, Keys::sorted(targets.iter()))?,
                End::Parent => link.referrers(&self.next(step)?, &targets.iter().collect())?,
            };
            let found = HashSet::from_iter(found.iter().flat_map(|(_, targets)| targets.iter()));
            passes =
                &passes | &BooleanBuffer::collect_bool(rows, |row| targets.are_among(row, &found));
        }
        Ok(passes)
    }
}

impl Snapshot {
    /// How much `sight` sees of a table at this state, whatever else this snapshot is limited to.
    pub fn seen_by(&self, sight: &dyn Sight, table: &Table) -> Result<Seen> {
        self.seen_within(sight, table, MOST_STEPS)
    }

    fn seen_within(&self, sight: &dyn Sight, table: &Table, steps_left: usize) -> Result<Seen> {
        let schema = self.whole_schema();
        let own = schema.holds_attachments(table).then(|| sight.of_attachments(table));
        let Some(own) = own.transpose()?.flatten() else { return sight.of(table) };
        let (Seen::Rows(mut conditions), 1..) = (own, steps_left) else { return Ok(Seen::Nothing) };
        let this = Arc::new(table.clone());
        let links = match schema.attaching(table) {
            Some(attaching) => {
                vec![(End::Child, this.clone(), attaching.owner, attaching.owner.parent.clone())]
            }
            None => {
                let links = schema.links_to_files(table).into_iter();
                links
                    .map(|(child, link)| (End::Parent, child.clone(), link, this.clone()))
                    .collect()
            }
        };
        let mut steps = Vec::new();
        for (end, child, link, parent) in links {
            let next = if end == End::Child { &parent } else { &child };
            match self.seen_within(sight, next, steps_left - 1)? {
                Seen::Nothing => {}
                seen if seen.is_everything() && end == End::Child => {
                    return Ok(Seen::Rows(conditions));
                }
                seen => {
                    let (columns, to) = (link.columns.to_vec(), link.to.to_vec());
                    steps.push(Step { end, child, columns, parent, to, seen });
                }
            }
        }
        if steps.is_empty() {
            return Ok(Seen::Nothing);
        }
        let names = steps.iter().flat_map(Step::own_columns).map(|it| it.name.clone()).collect();
        conditions.push(Arc::new(HasOwner { at: self.whole(), steps, names }));
        Ok(Seen::Rows(conditions))
    }
}

/// The steps that a view's rows have to take to their owners.
fn steps_of(view: &TableView) -> Vec<(&HasOwner, &Step)> {
    let all =
        view.conditions.iter().filter_map(|it| (&**it as &dyn Any).downcast_ref::<HasOwner>());
    all.flat_map(|condition| condition.steps.iter().map(move |step| (condition, step))).collect()
}

/// The keys of at least those attachments that enter or leave sight, between two views, because
/// their owners do. They have not been written, so nothing else would compare them.
pub(crate) fn shifted_keys(pair: Pair<'_>) -> Result<KeySet> {
    let (old, new) = (steps_of(pair.old), steps_of(pair.new));
    let mut keys = KeySet::default();
    if pair.old.sources.is_empty() || pair.new.sources.is_empty() {
        return Ok(keys);
    }
    if old.len() != new.len() || old.iter().zip(&new).any(|((_, a), (_, b))| !a.is(b)) {
        return Ok(pair.old.all_keys());
    }
    for (&(then, old_step), &(now, new_step)) in old.iter().zip(&new) {
        let (then, now) = (then.next(old_step)?, now.next(new_step)?);
        for changed in (Pair { old: &then, new: &now }).map(Ok)? {
            // An owner that is only edited keeps its attachments, but a link may lead elsewhere.
            let changed = changed.filter(|row| {
                new_step.end == End::Parent
                    || changed.old[row].is_some() != changed.new[row].is_some()
            });
            let sides = [
                (old_step, &then, changed.old_rows(), pair.old),
                (new_step, &now, changed.new_rows(), pair.new),
            ];
            for (step, next, rows, own) in sides {
                keys.add_keys(step.reached_from(next, &rows.present(), own)?, own.row_bytes());
            }
        }
    }
    Ok(keys)
}

impl Step {
    /// The keys of the attachments in `own` from which it leads to some rows of `next`.
    fn reached_from(&self, next: &TableView, rows: &Selection, own: &TableView) -> Result<Keys> {
        match self.end {
            End::Child => self.link().children(next, rows, own),
            End::Parent => self.link().parents(next, rows, own),
        }
    }
}
