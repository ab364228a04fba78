//! Row states: each form that the rows of a table have had, with the moment that it began.

mod parts;
mod period;

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use geostrata_model::{ColumnId, Error, Result, StateId, Table};
use jiff::Timestamp;

pub use self::parts::rows_per_part;
pub use self::period::Period;
use self::period::Writes;
use crate::store::catalog::Tx;
use crate::store::segment::Interval;
use crate::wider_key::key_fits;
use crate::{Snapshot, State, StateKind, TableView};

/// Which row states to read. The default is all that are kept.
#[derive(Clone, Debug, Default)]
pub struct RowStateFilter {
    /// Only those written after this state, which must be one that led to the snapshot.
    pub after: StateId,
    /// Whatever was written up to this moment counts as one change, made at this moment.
    pub since: Option<Timestamp>,
    /// Only these columns and the key. A row that changes in no other column has no new state.
    pub columns: Option<Vec<ColumnId>>,
}

/// How the rows of a table changed from each state of a line to the next.
///
/// A row that a version inherits is dated by the reconcile that brought it in.
pub struct RowStates {
    /// One for each definition that the table had, oldest first.
    pub periods: Vec<Period>,
    /// The times that have been pruned. Their changes are dated by the state that ends them.
    pub gaps: Vec<Range<Timestamp>>,
    /// The oldest state that was read.
    pub oldest: StateId,
}

/// A state whose rows are compared with those of the one before.
struct Step {
    state: State,
    /// The table there, if it exists.
    table: Option<Arc<Table>>,
}

impl Step {
    /// Whether its version's segments alone say what has changed since `before`.
    fn follows(&self, before: &Self) -> bool {
        let (new, old) = (&self.state, &before.state);
        matches!(new.kind, StateKind::Edit | StateKind::Post)
            && (new.previous, new.version, new.base, new.floor)
                == (old.id, old.version, old.base, old.floor)
            && self.table == before.table
    }
}

impl Tx<'_> {
    /// The states that lead from `after` to `upto`, oldest first.
    fn states_between(&self, after: StateId, upto: StateId) -> Result<Vec<State>> {
        let (mut line, mut next) = (Vec::new(), upto);
        while next > after {
            let version = self.state(next)?.version;
            line.extend(self.own_states(version, Interval { after, upto: next }, usize::MAX)?);
            next = line.last().map_or(after, State::before);
        }
        if next != after {
            return Err(Error::refused(format!("state {after} did not lead to state {upto}")));
        }
        line.reverse();
        Ok(line)
    }

    /// Follows `table` back through some states.
    fn steps(&self, states: Vec<State>, table: &Arc<Table>) -> Result<Vec<Step>> {
        let (mut known, mut schema, mut table) = (table.clone(), None, None);
        let mut steps = Vec::with_capacity(states.len());
        for state in states.into_iter().rev() {
            if schema.replace(state.schema) != Some(state.schema) {
                table = self.schema(state.schema)?.across_widening(&known).cloned();
                known = table.clone().unwrap_or(known);
            }
            steps.push(Step { state, table: table.clone() });
        }
        steps.reverse();
        Ok(steps)
    }
}

/// Leaves out the states that cannot or may not be shown, and returns the times that are pruned.
fn hide(line: &mut Vec<State>, since: Option<Timestamp>) -> Vec<Range<Timestamp>> {
    if let Some(since) = since {
        let early = line.partition_point(|state| state.moment <= since);
        line.drain(..early.saturating_sub(1));
        line.iter_mut().take(1).for_each(|state| state.moment = state.moment.max(since));
    }
    let (mut gaps, mut start) = (Vec::new(), None);
    for state in line.iter() {
        if state.pruned {
            start.get_or_insert(state.moment);
        } else {
            gaps.extend(start.take().map(|start| start..state.moment));
        }
    }
    line.retain(|state| !state.pruned);
    gaps
}

/// The columns that are asked for, under every id that they have had.
struct Wanted(Option<HashSet<ColumnId>>);

impl Wanted {
    fn new(columns: Option<&[ColumnId]>, steps: &[Step]) -> Self {
        Self(columns.map(|columns| {
            let mut ids: HashSet<ColumnId> = columns.iter().copied().collect();
            let runs = steps.chunk_by(|a, b| a.state.schema == b.state.schema);
            for column in runs.flat_map(|run| &run[0].table).flat_map(|table| &table.columns) {
                if column.ids().any(|id| ids.contains(&id)) {
                    ids.extend(column.ids());
                }
            }
            ids
        }))
    }

    /// The table with only those columns, and without what has no bearing on its rows.
    fn of(&self, table: &Table) -> Arc<Table> {
        let mut table = Table { constraints: Vec::new(), ignored: Vec::new(), ..table.clone() };
        if let Some(ids) = &self.0 {
            let key = table.key.clone();
            table.columns.retain(|c| key.contains(&c.id) || c.ids().any(|id| ids.contains(&id)));
        }
        Arc::new(table)
    }

    fn view(&self, mut view: TableView) -> TableView {
        view.table = self.of(&view.table);
        view
    }
}

impl Snapshot {
    /// The row states that led to this state's `table`.
    pub fn row_states(&self, table: &Arc<Table>, filter: &RowStateFilter) -> Result<RowStates> {
        let (steps, gaps) = self.store.catalog.read(|tx| {
            tx.require_kept(filter.after)?;
            let mut line = tx.states_between(filter.after, self.id())?;
            let gaps = hide(&mut line, filter.since);
            line.insert(0, tx.state(filter.after)?);
            Ok((tx.steps(line, table)?, gaps))
        })?;
        let wanted = Wanted::new(filter.columns.as_deref(), &steps);
        let (mut periods, mut next) = (Vec::<Writes>::new(), 1);
        while let Some(step) = steps.get(next) {
            let before = &steps[next - 1];
            let plain = steps[next - 1..].windows(2).take_while(|two| two[1].follows(&two[0]));
            let plain = &steps[next..next + plain.count()];
            next += plain.len().max(1);
            // A table that is dropped keeps its definition, and loses its rows.
            let Some(table) = step.table.as_ref().or(before.table.as_ref()) else { continue };
            let (old, new) = self.sides(before, plain.is_empty().then_some(step), table)?;
            let (old, new, defined) = (wanted.view(old), wanted.view(new), wanted.of(table));
            if !periods.last().is_some_and(|period| period.takes(&defined, &new.table)) {
                periods.push(Writes::new(table, defined, (&old, &new), step.state.moment));
            }
            let Some(period) = periods.last_mut() else { continue };
            match plain.last() {
                None => period.add_difference(&old, &new, step.state.moment)?,
                Some(last) => {
                    let interval = Interval { after: before.state.id, upto: last.state.id };
                    let segments = self.store.written(step.state.version, table, interval)?;
                    let states: Vec<_> =
                        plain.iter().map(|step| (step.state.id, step.state.moment)).collect();
                    period.add_written(&old, &segments, interval, &states)?;
                }
            }
        }
        // Last, so that a prune which ran meanwhile is noticed.
        self.store.catalog.read(|tx| {
            let horizon = tx.horizon()?;
            let ids = steps.iter().map(|step| step.state.id);
            ids.take_while(|&id| id < horizon).try_for_each(|id| tx.require_kept(id))
        })?;
        let mut read = steps.iter().map(|step| step.state.id);
        Ok(RowStates {
            periods: periods.into_iter().map(Writes::finish).collect::<Result<_>>()?,
            gaps,
            oldest: read.find(|&id| id != StateId::EMPTY).unwrap_or_default(),
        })
    }

    /// The table before a step and at it, with keys that can be compared.
    fn sides(
        &self,
        before: &Step,
        step: Option<&Step>,
        table: &Arc<Table>,
    ) -> Result<(TableView, TableView)> {
        let view = |step: &Step, other: Option<&Arc<Table>>| {
            let Some(own) = &step.table else { return Ok(TableView::of_segments(table, &[])) };
            let snapshot = self.at(step.state.id)?;
            match other.filter(|other| !own.is(other) && key_fits(own, other)) {
                Some(wider) => snapshot.keyed_like(own, wider),
                None => snapshot.view(own),
            }
        };
        let old = view(before, step.and_then(|step| step.table.as_ref()))?;
        let new = step.map_or_else(|| Ok(old.clone()), |step| view(step, before.table.as_ref()))?;
        Ok((old, new))
    }
}
