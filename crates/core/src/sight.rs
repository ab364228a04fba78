//! Seeing only a part of a database: some tables, and the rows of them that meet a condition.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::buffer::BooleanBuffer;
use geostrata_model::{Column, Result, StateId, Table, Type, Value};

use crate::key::Keys;
use crate::store::segment::Pick;
use crate::view::{Selection, cells};
use crate::{Bounds, SavedView, Schema, Snapshot, State, TableView};

/// A test of rows.
pub trait Condition: std::any::Any + Send + Sync {
    /// The names of the columns that it reads.
    fn columns(&self) -> &[String];

    /// Which of `rows` rows pass, given an array for each of its columns.
    fn test(&self, cells: &[ArrayRef], rows: usize) -> Result<BooleanBuffer>;

    /// What holds for every row that passes. It only serves to find those rows more quickly.
    fn bounds(&self) -> &[Bounds] {
        &[]
    }

    /// Whether every row that is within its bounds passes, so that such a row need not be tested.
    fn is_only_its_bounds(&self) -> bool {
        false
    }
}

/// How much of a table is seen.
#[derive(Clone)]
pub enum Seen {
    /// Not even that it exists.
    Nothing,
    /// The rows that meet all of these conditions. With none, that is every row.
    Rows(Vec<Arc<dyn Condition>>),
}

/// Decides how much is seen of each table, as it is defined at some state.
pub trait Sight: Send + Sync {
    /// How much is seen of `table`.
    fn of(&self, table: &Table) -> Result<Seen>;

    /// For a table of attachments: how much is seen of those whose owners are seen. With none,
    /// owners do not matter, and [`of`](Self::of) decides as for any other table.
    fn of_attachments(&self, _table: &Table) -> Result<Option<Seen>> {
        Ok(None)
    }

    /// Whether a saved view is seen. Its query still reads only what is seen of the tables.
    fn sees_view(&self, _view: &SavedView) -> bool {
        false
    }
}

/// The condition that a column has one of some values.
pub struct OneOf {
    name: [String; 1],
    ty: Type,
    digests: HashSet<u128>,
    bounds: Option<Bounds>,
}

impl OneOf {
    /// Fails if a value does not fit the column. A null matches nothing.
    pub fn new(column: &Column, values: &[Value]) -> Result<Self> {
        let array = Value::array(values, column.ty).map_err(|e| e.in_column(&column.name))?;
        let bounds = Bounds::one_of(column, array.clone());
        let digests = cells::digests(&[(array, column.ty)], values.len())?.into_iter().collect();
        Ok(Self { name: [column.name.clone()], ty: column.ty, digests, bounds })
    }
}

impl Condition for OneOf {
    fn columns(&self) -> &[String] {
        &self.name
    }

    fn bounds(&self) -> &[Bounds] {
        self.bounds.as_slice()
    }

    fn is_only_its_bounds(&self) -> bool {
        self.bounds.is_some()
    }

    fn test(&self, cells: &[ArrayRef], rows: usize) -> Result<BooleanBuffer> {
        let digests = cells::digests(&[(cells[0].clone(), self.ty)], rows)?;
        let given = cells[0].logical_nulls();
        Ok(BooleanBuffer::collect_bool(rows, |row| {
            given.as_ref().is_none_or(|given| given.is_valid(row))
                && self.digests.contains(&digests[row])
        }))
    }
}

impl Seen {
    /// Whether every row is seen.
    pub fn is_everything(&self) -> bool {
        matches!(self, Self::Rows(conditions) if conditions.is_empty())
    }

    /// Whether a row, with a value for each column of `table`, is seen.
    pub fn includes(&self, table: &Table, row: &[Value]) -> Result<bool> {
        let Self::Rows(conditions) = self else { return Ok(false) };
        for condition in conditions {
            let cell = |name: &String| {
                let column = table.column(name)?;
                Value::array(std::slice::from_ref(&row[table.index_of(column.id)]), column.ty)
            };
            let cells = condition.columns().iter().map(cell).collect::<Result<Vec<_>>>()?;
            if !condition.test(&cells, 1)?.value(0) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl TableView {
    /// The same table with only the rows that meet a condition.
    pub fn only(mut self, condition: Arc<dyn Condition>) -> Self {
        self.conditions.push(condition);
        self
    }

    /// Whether some condition may hide rows of it.
    pub fn is_limited(&self) -> bool {
        !self.conditions.is_empty()
    }

    pub(crate) fn seen(mut self, seen: Seen) -> Self {
        match seen {
            Seen::Nothing => self.sources.clear(),
            Seen::Rows(conditions) => self.conditions.extend(conditions),
        }
        self
    }

    /// Takes away the picked rows that fail one of the view's conditions.
    pub(crate) fn admit(&self, keys: &Keys, picks: &mut [Pick]) -> Result<()> {
        for condition in &self.conditions {
            let columns = condition.columns().iter().map(|name| self.table.column(name));
            let columns = columns.collect::<Result<Vec<_>>>()?;
            // A condition must not meet, and perhaps fail on, a row that an earlier one has hidden.
            let left: Vec<usize> = (0..picks.len()).filter(|&row| picks[row].is_some()).collect();
            for batch in self.batches(left.len()) {
                let rows = &left[batch];
                let selection = Selection {
                    keys: keys.take(rows),
                    picks: rows.iter().map(|&row| picks[row]).collect(),
                };
                let passes = condition.test(&self.arrays(&selection, &columns)?, rows.len())?;
                (!&passes).set_indices().for_each(|index| picks[rows[index]] = Pick::NONE);
            }
        }
        Ok(())
    }
}

impl Snapshot {
    /// The same state with only what `sight` sees of it. Every way of reading it keeps to that, so
    /// in a difference or a window, a row that goes out of sight is a deleted row.
    pub fn through(&self, sight: Arc<dyn Sight>) -> Result<Self> {
        let mut tables = Vec::new();
        for table in &self.schema.tables {
            if matches!(self.seen_by(&*sight, table)?, Seen::Rows(_)) {
                tables.push(table.clone());
            }
        }
        let mut seen = self.clone();
        let views = self.schema.views.iter().filter(|view| sight.sees_view(view)).cloned();
        let mut schema = Schema { tables, views: views.collect(), ..Schema::default() };
        schema.take_visible_rules(&self.schema);
        schema.take_missing_domains(&self.schema);
        seen.whole_schema = Some(self.whole_schema().clone());
        seen.schema = Arc::new(schema);
        seen.sights.push(sight);
        Arc::make_mut(&mut seen.state).withhold_quoted_rows();
        Ok(seen)
    }

    /// Another state, with the same things in sight as in this one.
    pub fn sibling(&self, id: StateId) -> Result<Self> {
        self.sights.iter().try_fold(self.at(id)?, |other, sight| other.through(sight.clone()))
    }

    pub(crate) fn whole_schema(&self) -> &Arc<Schema> {
        self.whole_schema.as_ref().unwrap_or(&self.schema)
    }

    /// The same state with everything in sight.
    pub(crate) fn whole(&self) -> Self {
        let mut whole = self.clone();
        whole.schema = whole.whole_schema.take().unwrap_or(whole.schema);
        whole.sights.clear();
        whole
    }

    /// Takes from a view of the state `at` what is out of this one's sight.
    pub(crate) fn in_sight(&self, at: &Self, view: TableView) -> Result<TableView> {
        self.sights.iter().try_fold(view, |view, sight| {
            let seen = at.seen_by(&**sight, &view.table)?;
            Ok(view.seen(seen))
        })
    }

    /// A state with the totals of only what is in sight; none if it changed nothing in sight.
    pub fn seen_of(&self, mut state: State) -> Result<Option<State>> {
        if self.sights.is_empty() {
            return Ok(Some(state));
        }
        let before = match self.sibling(state.previous) {
            Err(error) if error.kind() == geostrata_model::ErrorKind::Pruned => return Ok(None),
            before => before?,
        };
        state.withhold_quoted_rows();
        state.changes = before.diff(&self.sibling(state.id)?)?.totals();
        Ok((!state.changes.is_empty()).then_some(state))
    }
}
