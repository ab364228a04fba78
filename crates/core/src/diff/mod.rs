//! The exact differences between two states.

mod comparison;
mod copy;
mod namesakes;
mod rows;
mod totals;

use std::ops::{Add, Sub};
use std::sync::{Arc, OnceLock};

use geostrata_model::{Result, Table};
use serde::{Deserialize, Serialize};

pub use self::comparison::{Comparison, Likeness};
pub use self::copy::CopyChanges;
pub use self::rows::{Affected, Before, DiffRows, OPERATION_COLUMN, Operation, RowChange};
pub(crate) use self::totals::{KnownTotals, incoming};
use crate::view::{Changed, Pair, TableView};
use crate::{SchemaChange, Snapshot};

/// How many rows changed, and how.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
pub struct Counts {
    /// Rows with a new key.
    pub inserted: u64,
    /// Rows with other values.
    pub updated: u64,
    /// Rows that are gone.
    pub deleted: u64,
}

impl Counts {
    /// All three together.
    pub fn total(self) -> u64 {
        self.inserted + self.updated + self.deleted
    }

    fn combine(self, other: Self, with: fn(u64, u64) -> u64) -> Self {
        Self {
            inserted: with(self.inserted, other.inserted),
            updated: with(self.updated, other.updated),
            deleted: with(self.deleted, other.deleted),
        }
    }
}

impl Add for Counts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }
}

impl Sub for Counts {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combine(other, u64::saturating_sub)
    }
}

impl std::iter::Sum for Counts {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::default(), Add::add)
    }
}

/// What turns one state into another: applying it to the first gives the second.
#[derive(Default)]
pub struct Diff {
    /// The tables that differ: dropped ones first, then in the second state's order.
    pub tables: Vec<TableDiff>,
    /// The saved views and domains that differ. Each is a table with no columns and one schema change.
    pub views: Vec<TableDiff>,
}

impl Diff {
    /// The tables that differ, and then the views.
    pub fn tables_and_views(&self) -> impl Iterator<Item = &TableDiff> {
        self.tables.iter().chain(&self.views)
    }

    /// The rows that differ, over all tables.
    pub fn counts(&self) -> Counts {
        self.tables.iter().map(TableDiff::counts).sum()
    }

    /// Whether the two states show the same.
    pub fn is_empty(&self) -> bool {
        self.tables.is_empty() && self.views.is_empty()
    }

    pub(crate) fn of(&self, table: &Table) -> Option<&TableDiff> {
        self.tables.iter().find(|diff| diff.table().id == table.id)
    }
}

/// The differences in one table. Rows are compared in the second state's columns.
pub struct TableDiff {
    pub(crate) old: TableView,
    pub(crate) new: TableView,
    schema_changes: Vec<SchemaChange>,
    counts: Counts,
    changed: OnceLock<Vec<Changed>>,
}

impl TableDiff {
    pub(crate) fn new(
        old: TableView,
        new: TableView,
        schema_changes: Vec<SchemaChange>,
    ) -> Result<Self> {
        let mut diff =
            Self { old, new, schema_changes, counts: Counts::default(), changed: OnceLock::new() };
        diff.counts = match diff.new.plain_count().filter(|_| diff.old.sources.is_empty()) {
            Some(inserted) => Counts { inserted, ..Counts::default() },
            None => diff.changed()?.iter().map(Changed::counts).sum(),
        };
        Ok(diff)
    }

    /// The table in the second state, or in the first if it was dropped.
    pub fn table(&self) -> &Arc<Table> {
        &self.new.table
    }

    /// How its definition differs.
    pub fn schema_changes(&self) -> &[SchemaChange] {
        &self.schema_changes
    }

    /// How many of its rows differ.
    pub fn counts(&self) -> Counts {
        self.counts
    }

    /// The table in the first state, or in the second if it was created.
    pub fn table_before(&self) -> &Arc<Table> {
        &self.old.table
    }

    /// Whether the second state lacks the table.
    pub fn is_dropped(&self) -> bool {
        self.schema_changes == [SchemaChange::DropTable]
    }

    /// About the most memory that it will hold, in bytes.
    pub fn weight(&self) -> u64 {
        self.counts.total() * 40
    }

    /// Whether neither its rows nor its definition differ.
    pub fn is_empty(&self) -> bool {
        self.schema_changes.is_empty() && self.counts.total() == 0
    }

    pub(crate) fn pair(&self) -> Pair<'_> {
        Pair { old: &self.old, new: &self.new }
    }

    /// The rows that differ, in key order.
    pub(crate) fn changed(&self) -> Result<&[Changed]> {
        if let Some(changed) = self.changed.get() {
            return Ok(changed);
        }
        let mut changed = self.pair().map(Ok)?;
        changed.retain(|changed| changed.len() > 0);
        Ok(self.changed.get_or_init(|| changed))
    }
}

impl Snapshot {
    /// The differences from this state to `to`.
    pub fn diff(&self, to: &Self) -> Result<Diff> {
        Ok(Diff { views: self.diff_rowless(to)?, ..self.diff_where(to, |_| true)? })
    }

    /// The differences in one table, which either state may know by this name. The table is
    /// listed even if it does not differ.
    pub fn diff_table(&self, to: &Self, name: &str) -> Result<Diff> {
        let table = to.schema.table(name).or_else(|error| self.schema.find(name).ok_or(error))?;
        let namesake =
            self.schema.find(name).filter(|other| to.schema.counterpart(other).is_none());
        let mut diff = self.diff_where(to, |other| {
            other.is(table) || namesake.is_some_and(|gone| gone.is(other))
        })?;
        if diff.is_empty() {
            let nothing =
                TableView::of_segments(to.schema.counterpart(table).unwrap_or(table), &[]);
            diff.tables.push(TableDiff::new(nothing.clone(), nothing, Vec::new())?);
        }
        Ok(diff)
    }

    /// The form in `other` of one of this state's tables. Two tables here can have become one
    /// there, and then only one of them has it as its partner.
    fn partner<'a>(&self, table: &Table, other: &'a Self) -> Option<&'a Arc<Table>> {
        let mutual = |form: &&Arc<Table>| {
            self.schema.counterpart(form).is_some_and(|back| back.id == table.id)
        };
        other.schema.counterpart(table).filter(mutual)
    }

    pub(crate) fn diff_where(&self, to: &Self, wanted: impl Fn(&Table) -> bool) -> Result<Diff> {
        let touched = self.tables_touched(to)?;
        let mut tables = Vec::new();
        for old in
            self.schema.tables.iter().filter(|old| wanted(old) && self.partner(old, to).is_none())
        {
            tables.push(TableDiff::new(
                self.view(old)?,
                TableView::of_segments(old, &[]),
                vec![SchemaChange::DropTable],
            )?);
        }
        for new in to.schema.tables.iter().filter(|new| wanted(new)) {
            let old = to.partner(new, self);
            // Attachments enter and leave sight with their owners, without being written.
            let may_differ = new.ids().any(|id| touched.contains(&id))
                || !to.sights.is_empty() && to.whole_schema().holds_attachments(new);
            let changes = match old {
                Some(old) if Arc::ptr_eq(old, new) && !may_differ => continue,
                Some(old) => SchemaChange::between((&self.schema, old), (&to.schema, new)),
                None => vec![SchemaChange::CreateTable],
            };
            let old =
                old.map_or_else(|| Ok(TableView::of_segments(new, &[])), |old| self.view(old))?;
            tables.push(TableDiff::new(old, to.view(new)?, changes)?);
        }
        tables.retain(|diff| !diff.is_empty());
        Ok(Diff { tables, views: Vec::new() })
    }
}
