//! The cells that the database writes itself: defaults, GlobalIDs, editor tracking and computed
//! columns.
//!
//! A default is given where a row is staged, since only there is a cell that was left out told from
//! one that is null. All else is filled before constraints are checked, at a commit and in a merge.

mod batch;
mod defaults;
mod stamps;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::new_null_array;
use arrow::buffer::BooleanBuffer;
use geostrata_model::{Column, Constraint, Error, Fill, Result, Table, Type, constant_of};
use jiff::Timestamp;

use self::batch::Batch;
pub(crate) use self::batch::{evaluate, global_ids};
pub(crate) use self::defaults::{give_defaults, omits_default};
use crate::cascade::by_table;
use crate::constraints::violations_among;
use crate::engine::{Compiled, Usage, engine};
use crate::schema::carry;
use crate::stage::write_parts;
use crate::store::Store;
use crate::store::segment::{Block, Pick, layout_of};
use crate::view::{Changed, Pair, TableView};
use crate::{Diff, Schema, Snapshot};

/// Why rows are being filled.
#[derive(Clone, Copy)]
pub(crate) enum Occasion<'a> {
    /// This author has edited them, at this moment.
    Edit((&'a str, Timestamp)),
    /// They have been copied from another state, as by a restore or a post of some rows.
    Copy,
    /// They are the result of a merge with this edit. The rows of a file have not been filled yet.
    Merge { edit: &'a Snapshot, is_file: bool },
}

/// Whether it gives other values each time.
pub(crate) fn is_generated(fill: &Fill) -> bool {
    match fill {
        Fill::Default(formula) => constant_of(&formula.text).is_none(),
        other => *other == Fill::GlobalId,
    }
}

/// A table's computed columns with their SQL, each after those that it reads.
pub(crate) fn computed_in_order(table: &Table) -> Result<Vec<(&Column, String)>> {
    let computed = table.fills().filter_map(|(column, fill, ids)| match fill {
        Fill::Computed(formula) => Some((column, formula.sql(table, ids), &ids[1..])),
        _ => None,
    });
    let (mut waiting, mut ordered) = (Vec::from_iter(computed), Vec::new());
    while let Some((first, ..)) = waiting.first() {
        let is_waiting = |&id: &_| waiting.iter().any(|(column, ..)| column.answers_to(id));
        let Some(next) = waiting.iter().position(|(.., reads)| !reads.iter().any(is_waiting))
        else {
            return Err(Error::invalid("computed columns would depend on each other in a circle")
                .in_table(&table.name)
                .in_column(&first.name));
        };
        let (column, sql, _) = waiting.remove(next);
        ordered.push((column, sql));
    }
    Ok(ordered)
}

impl Schema {
    pub(crate) fn has_fills(&self) -> bool {
        self.tables.iter().any(|table| table.fills().next().is_some())
    }
}

impl Snapshot {
    /// Fills in the rows that differ from `before`, which needs no filling. Where a column's way of
    /// being filled is new, that is done for every row.
    pub(crate) fn fill(&mut self, before: &Self, occasion: Occasion<'_>) -> Result<()> {
        let has_fills = |table: &Table| table.fills().next().is_some();
        if !self.schema.has_fills() {
            return Ok(());
        }
        let mut diff = before.diff_where(self, has_fills)?;
        let are_copies_new =
            matches!(occasion, Occasion::Edit(_) | Occasion::Merge { is_file: true, .. });
        while are_copies_new && self.clear_copied_ids(before, &diff)? {
            diff = before.diff_where(self, has_fills)?;
        }
        for diff in diff.tables.iter().filter(|diff| !diff.is_dropped()) {
            let view = diff.new.whole();
            let filling =
                Filling::new(before, self, Pair { old: &diff.old, new: &diff.new }, occasion)?;
            let every_row;
            let parts = if filling.needs_every_row() {
                every_row = view.map_all(|rows| {
                    Ok(Changed {
                        old: diff.old.find(&rows.keys)?,
                        new: rows.picks,
                        keys: rows.keys,
                    })
                })?;
                &every_row
            } else {
                diff.changed()?
            };
            let bytes = parts.iter().map(Changed::len).sum::<usize>() * view.row_bytes();
            let run = write_parts(
                &self.store,
                &layout_of(&view.table),
                (parts, bytes),
                |part, writer| {
                    let present =
                        Vec::from_iter((0..part.len()).filter(|&row| part.new[row].is_some()));
                    for batch in view.batches(present.len()) {
                        filling
                            .rows(&view, &part.take(&present[batch]))?
                            .iter()
                            .try_for_each(|block| writer.push(block))?;
                    }
                    Ok(())
                },
            )?;
            self.stage(diff.table(), run)?;
        }
        Ok(())
    }

    /// Takes the GlobalID from each new row that repeats another row's, as a copied or split feature
    /// does. Returns whether there was one.
    fn clear_copied_ids(&mut self, before: &Self, diff: &Diff) -> Result<bool> {
        let is_global_id = |table: &Table, rule: &Constraint| {
            let was = |column: &Column| {
                before.schema.counterpart(table).and_then(|then| then.fill_of(column))
            };
            matches!(rule, Constraint::Unique { .. })
                && diff.of(table).is_some_and(|diff| diff.counts().inserted > 0)
                && matches!(table.columns_by_id(rule.columns())[..], [column]
                    if table.fill_of(column) == Some(&Fill::GlobalId) && was(column) == Some(&Fill::GlobalId))
        };
        let mut copies = Vec::new();
        for violation in violations_among(before, self, diff, usize::MAX, is_global_id)? {
            for row in [Some(&violation.row), violation.other.as_ref()].into_iter().flatten() {
                if !before.has_row(row)?
                    && !self
                        .moves
                        .iter()
                        .any(|it| it.key == row.key && row.table.answers_to(it.table))
                {
                    copies.push((violation.constraint.columns()[0], row.clone()));
                    break;
                }
            }
        }
        for of_column in copies.chunk_by(|a, b| a.0 == b.0) {
            for (table, keys) in by_table(of_column.iter().map(|(_, row)| row)) {
                let nulls = new_null_array(&Type::Uuid.arrow(), keys.len());
                self.overwrite(&table, &keys, &[of_column[0].0], vec![nulls], Self::stage_copies)?;
            }
        }
        Ok(!copies.is_empty())
    }
}

/// The filling of one table.
struct Filling<'a> {
    store: Arc<Store>,
    pair: Pair<'a>,
    occasion: Occasion<'a>,
    /// Whether the table was there before.
    existed: bool,
    /// The columns whose way of being filled is new.
    fresh: Vec<&'a Column>,
    computed: Vec<(&'a Column, Arc<dyn Compiled>)>,
    /// The keys that have changed hands, each with the row as it was before it took that key.
    /// A key that a row has only left has none.
    moved: HashMap<Vec<u8>, Pick>,
    /// In a merge, the edit's rows.
    edit: Option<TableView>,
}

impl<'a> Filling<'a> {
    fn new(
        before: &Snapshot,
        work: &Snapshot,
        pair: Pair<'a>,
        occasion: Occasion<'a>,
    ) -> Result<Self> {
        let (table, then) = (&*pair.new.table, before.schema.counterpart(&pair.new.table));
        let earlier = then.iter().flat_map(|then| &then.constraints);
        let earlier = Vec::from_iter(earlier.filter_map(|rule| carry(rule, &work.schema, table)));
        let is_fresh = |rule: &&Constraint| {
            let is_retyped = |now: &&Column| {
                pair.then(now).is_none_or(|then| then.ty != now.ty || then.crs() != now.crs())
            };
            matches!(rule, Constraint::Filled { .. })
                && (!earlier.contains(rule)
                    || table.columns_by_id(rule.columns()).iter().any(is_retyped))
        };
        let fresh = table.constraints.iter().filter(is_fresh);
        let compile = |(column, sql): (&'a Column, String)| {
            let compiled = engine()?.compile(&sql, table, Usage::Computed(column));
            Ok((
                column,
                compiled.map_err(|error| error.in_table(&table.name).in_column(&column.name))?,
            ))
        };
        Ok(Self {
            store: work.store.clone(),
            pair,
            occasion,
            existed: then.is_some(),
            fresh: fresh.filter_map(|rule| table.column_by_id(rule.columns()[0])).collect(),
            computed: computed_in_order(table)?.into_iter().map(compile).collect::<Result<_>>()?,
            moved: work.rows_before_moves(before, pair.old)?,
            edit: match occasion {
                Occasion::Merge { edit, .. } => Some(edit.counterpart(&pair.new.table)?),
                _ => None,
            },
        })
    }

    fn needs_every_row(&self) -> bool {
        self.existed
            && self.fresh.iter().any(|column| match self.pair.new.table.fill_of(column) {
                Some(Fill::Default(_)) => self.pair.then(column).is_none(),
                fill => !matches!(fill, Some(Fill::Tracks(_))),
            })
    }

    /// What to store for those of some rows that filling changes.
    fn rows(&self, view: &TableView, rows: &Changed) -> Result<Option<Block>> {
        let table = &*self.pair.new.table;
        let earlier = rows.keys.iter().zip(&rows.old);
        let earlier =
            Vec::from_iter(earlier.map(|(key, old)| *self.moved.get(key.0).unwrap_or(old)));
        let old = self.pair.old.reader(&earlier)?;
        let new = view.reader(&rows.new)?;
        let read = |column: &Column| new.column(column, &rows.keys);
        let mut batch = Batch::new(&self.store, table, &rows.keys, &read);
        let existed: BooleanBuffer = earlier.iter().map(|pick| pick.is_some()).collect();
        for (column, fill, _) in
            table.fills().filter(|(column, ..)| !table.key.contains(&column.id))
        {
            match fill {
                Fill::Default(_) => {
                    let unaware = self.unaware_of(column, rows, &existed)?;
                    batch.give_default(column, &(&unaware & &batch.nulls(column)?))?;
                }
                Fill::GlobalId => {
                    // A row keeps its GlobalID when a file or a form hands it back without one.
                    batch.set(column, &batch.nulls(column)?, |_| old.cells(column, column.ty))?;
                    let missing = batch.nulls(column)?;
                    batch.set(column, &(&missing & &existed), |it| Ok(it.derived_ids(column)))?;
                    batch.give_default(column, &(&missing & &!&existed))?;
                }
                Fill::Computed(_) | Fill::Tracks(_) => {}
            }
        }
        if let Occasion::Edit(stamp) = self.occasion {
            self.stamp(&mut batch, (rows, &existed), (&old, &new), stamp)?;
        }
        for (column, compiled) in &self.computed {
            let all = BooleanBuffer::new_set(rows.len());
            batch.set(column, &all, |it| {
                it.evaluate(&**compiled).map_err(|error| error.in_column(&column.name))
            })?;
        }
        batch.into_changed(&view.table)
    }

    /// Which rows were written by someone who did not have the column, and so take its default.
    fn unaware_of(
        &self,
        column: &Column,
        rows: &Changed,
        existed: &BooleanBuffer,
    ) -> Result<BooleanBuffer> {
        let is_new = self.existed && self.pair.then(column).is_none();
        Ok(match (&self.edit, self.occasion) {
            (Some(edit), _) if edit.table.counterpart(column).is_none() => !existed,
            (Some(edit), _) if is_new => {
                edit.find(&rows.keys)?.iter().map(|it| !it.is_some()).collect()
            }
            (None, Occasion::Edit(_)) if is_new => existed.clone(),
            _ => BooleanBuffer::new_unset(rows.len()),
        })
    }
}
