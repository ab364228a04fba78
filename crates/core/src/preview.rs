//! Dry runs, and doing exactly what one has shown.
//!
//! A dry run gives a token, `seen`, which is a digest of what it would write. A write that is given
//! that token works the digest out again under its locks, and is refused if it differs. Work by
//! others that leaves the outcome as it was does not get in the way.

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::compute::{is_null, nullif};
use arrow::datatypes::Int64Type;
use arrow::row::{RowConverter, SortField};
use geostrata_model::{
    Column, Constraint, Error, ErrorKind, Fill, KeyKind, Result, Rows, Table, TableId,
};
use twox_hash::XxHash3_128;

use crate::fill::is_generated;
use crate::view::Changed;
use crate::{
    Conflict, Database, Diff, Filter, Outcome, Scan, SchemaChange, Snapshot, TableDiff, parallel,
};

/// Whether a write only shows what it would do, or is bound to what was shown.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Preview {
    /// Whether to stop short of the commit.
    pub dry_run: bool,
    /// The token that a dry run gave. If it would give another now, the write is refused.
    pub expect: Option<String>,
}

impl Preview {
    /// Whether it is a dry run or bound to one.
    pub fn is_set(&self) -> bool {
        self.dry_run || self.expect.is_some()
    }

    /// Fails as stale if another outcome is expected, and gives the token if this is a dry run.
    /// `digest` is only called when either needs it.
    pub fn decide(&self, digest: impl FnOnce() -> Result<Digest>) -> Result<Option<String>> {
        if !self.is_set() {
            return Ok(None);
        }
        let token = digest()?.token();
        self.require(&token)?;
        Ok(self.dry_run.then_some(token))
    }

    /// Fails as stale if another token is expected.
    pub fn require(&self, token: &str) -> Result<()> {
        if self.expect.as_ref().is_none_or(|expected| expected == token) {
            return Ok(());
        }
        let message = "something has changed, so this would no longer do what was shown";
        Err(Error::new(ErrorKind::Stale, message)
            .with_hint("nothing was written; look at it again"))
    }

    /// The outcome of a write that open conflicts have stopped.
    pub fn stopped_by(&self, conflicts: Vec<Conflict>) -> Result<Outcome> {
        let seen = self.decide(|| Ok(Digest::of("stopped").with_conflicts(&conflicts)))?;
        Ok(Outcome { conflicts, seen, ..Outcome::default() })
    }
}

impl Database {
    /// The same database, on which commits of drafts, reconciles, resolutions, posts and deletions
    /// of versions are dry runs, or are bound to one.
    pub fn previewing(&self, preview: Preview) -> Self {
        Self { preview, ..self.clone() }
    }

    /// How this handle's writes are previewed.
    pub fn preview(&self) -> &Preview {
        &self.preview
    }
}

/// A digest of everything that an outcome depends on.
pub struct Digest(XxHash3_128);

/// For each table with a surrogate key, the keys of the rows that a difference inserts, in order.
type NewKeys = HashMap<TableId, Vec<i64>>;

impl Digest {
    /// Starts with something small, such as what is being decided.
    pub fn of(value: impl Debug) -> Self {
        Self(XxHash3_128::new()).with(value)
    }

    /// Adds options, or anything else that is small.
    pub fn with(mut self, value: impl Debug) -> Self {
        self.0.write(format!("{value:?}").as_bytes());
        self
    }

    /// Adds every row, in order.
    pub fn with_rows(mut self, rows: &dyn Rows) -> Result<Self> {
        for part in 0..rows.parts() {
            for batch in rows.read(part)? {
                encoded(batch?.columns())?.iter().for_each(|row| self.0.write(row.data()));
            }
        }
        Ok(self)
    }

    /// The digest as text.
    pub fn token(&self) -> String {
        format!("{:032x}", self.0.finish_128())
    }

    /// Adds what each conflict is about, and how it has been decided.
    pub(crate) fn with_conflicts(self, conflicts: &[Conflict]) -> Self {
        let decisions = conflicts.iter().flat_map(|conflict| &conflict.decisions);
        decisions.fold(self, |digest, decision| digest.with((decision.choice, decision.kept)))
    }

    /// Adds every change to a definition, the old and new values of every changed row, and all
    /// that a dropped column or view holds in `before`.
    pub(crate) fn with_diff(mut self, before: &Snapshot, diff: &Diff) -> Result<Self> {
        for view in &diff.views {
            self = self.with(before.schema().find_view(&view.table().name));
        }
        if !diff.views.is_empty() {
            self = self.with((&before.schema().domains, &before.schema().rules));
        }
        let mut new_keys = NewKeys::new();
        for table in diff.tables.iter().filter(|it| it.table().key_kind == KeyKind::Surrogate) {
            let rows = table.changed()?.iter().flat_map(|it| it.keys.iter().zip(&it.old));
            let keys = Vec::from_iter(
                rows.filter(|(_, old)| !old.is_some()).map(|(key, _)| key.integer()),
            );
            new_keys.extend(table.table().ids().map(|id| (id, keys.clone())));
        }
        for table in diff.tables_and_views() {
            // The sum is the same however the store happens to cut the rows into parts.
            let parts =
                parallel::map(table.changed()?, |part| sum_of_rows(table, part, &new_keys))?;
            let sum = parts.into_iter().fold(0, u128::wrapping_add);
            self = self.with((&table.table().name, table.schema_changes(), sum));
            if let Some(values) = dropped_values(table)? {
                self = self.with_rows(&values)?;
            }
        }
        Ok(self)
    }
}

fn sum_of_rows(diff: &TableDiff, part: &Changed, new_keys: &NewKeys) -> Result<u128> {
    let mut sum = 0_u128;
    for rows in diff.pair().larger().batches(part.len()) {
        let changed = part.take(&Vec::from_iter(rows));
        let old = diff.old.reader(&changed.old)?;
        let new = diff.new.reader(&changed.new)?;
        let mut arrays: Vec<ArrayRef> = Vec::new();
        for picks in [&changed.old, &changed.new] {
            arrays.push(Arc::new(BooleanArray::from_iter(picks.iter().map(|it| it.is_some()))));
        }
        for column in diff.table_before().value_columns() {
            arrays.push(old.cells(column, column.ty)?);
        }
        for column in &diff.table().columns {
            // Each run stamps another moment, and generates other values for its new rows.
            let cells = match diff.table().fill_of(column) {
                Some(Fill::Computed(_) | Fill::Tracks(_)) => continue,
                Some(fill) if is_generated(fill) => nullif(
                    &new.column(column, &changed.keys)?,
                    &is_null(&old.cells(column, column.ty)?)?,
                )?,
                _ => new.column(column, &changed.keys)?,
            };
            arrays.push(without_new_keys(cells, diff.table(), column, new_keys));
        }
        let rows = encoded(&arrays)?;
        sum = rows.iter().fold(sum, |sum, row| sum.wrapping_add(XxHash3_128::oneshot(row.data())));
    }
    Ok(sum)
}

/// The values of the columns that go, with their keys. No row counts as changed by losing them.
fn dropped_values(diff: &TableDiff) -> Result<Option<Scan>> {
    let key = diff.table_before().key_names();
    let dropped = Vec::from_iter(diff.schema_changes().iter().filter_map(|change| match change {
        SchemaChange::DropColumn { column } if !key.contains(column) => Some(column.clone()),
        _ => None,
    }));
    let columns = (!dropped.is_empty()).then(|| [key, dropped].concat());
    columns.map(|it| diff.old.scan(&Filter { columns: Some(it), ..Filter::default() })).transpose()
}

/// Each row as bytes.
fn encoded(arrays: &[ArrayRef]) -> Result<arrow::row::Rows> {
    let sorts = arrays.iter().map(|array| SortField::new(array.data_type().clone()));
    Ok(RowConverter::new(sorts.collect())?.convert_columns(arrays)?)
}

/// Each run draws other surrogate keys for its new rows. So such a key, and a reference to it,
/// counts only as the row's place among the new ones.
fn without_new_keys(
    cells: ArrayRef,
    table: &Table,
    column: &Column,
    new_keys: &NewKeys,
) -> ArrayRef {
    let referred_to = table.constraints.iter().find_map(|constraint| match constraint {
        Constraint::References { columns, table, to, .. }
            if to.is_empty() && columns[..] == [column.id] =>
        {
            Some(*table)
        }
        _ => None,
    });
    let own = table.key.contains(&column.id).then_some(table.id);
    let keys = [own, referred_to].into_iter().flatten().find_map(|owner| new_keys.get(&owner));
    let Some((keys, numbers)) = keys.zip(cells.as_primitive_opt::<Int64Type>()) else {
        return cells;
    };
    let place = |key: i64| keys.binary_search(&key).map_or(key, |place| i64::MIN + place as i64);
    Arc::new(numbers.unary::<_, Int64Type>(place))
}
