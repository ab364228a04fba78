//! The values of the cells that a new row leaves out.

use arrow::array::{ArrayRef, new_null_array};
use arrow::buffer::BooleanBuffer;
use geostrata_model::{Column, Constraint, Error, Fill, Result, Table, Value, constant_of};

use super::batch::{Batch, global_ids, repeated};
use crate::Workspace;
use crate::engine::{Usage, engine};
use crate::key::key_types;
use crate::store::Store;
use crate::store::segment::{Block, Pick};
use crate::view::cells;

/// The default that a column has whatever the row's other cells are, `rows` times.
fn own_default(store: &Store, table: &Table, column: &Column, rows: usize) -> Result<ArrayRef> {
    let cells = match table.fill_of(column) {
        Some(Fill::GlobalId) => Ok(global_ids(store, rows)),
        Some(Fill::Default(formula)) => match constant_of(&formula.text) {
            Some(value) => repeated(&value, column.ty, rows),
            None => engine()?
                .compile(&formula.text, table, Usage::Default(column, store.environment.now()))?
                .evaluate(&[], rows),
        },
        _ => Ok(new_null_array(&column.ty.arrow(), rows)),
    };
    cells.map_err(|error| error.in_table(&table.name).in_column(&column.name))
}

/// The columns whose default depends on another column.
fn dependent(table: &Table) -> Vec<&Column> {
    let columns = table.constraints.iter().filter_map(|rule| match rule {
        Constraint::Depends { columns, cases } if cases.iter().any(|it| it.default.is_some()) => {
            table.column_by_id(columns[0])
        }
        _ => None,
    });
    columns.collect()
}

/// The columns that have a default. The dependent ones come last.
fn defaulted(table: &Table) -> Vec<&Column> {
    let own = table.fills().filter(|(_, fill, _)| !fill.is_maintained()).map(|(column, ..)| column);
    let dependent = dependent(table);
    let all = own.filter(|column| !dependent.contains(column)).chain(dependent.iter().copied());
    all.filter(|column| !table.key.contains(&column.id)).collect()
}

/// Whether rows that give only some columns leave out one that has a default.
pub(crate) fn omits_default(table: &Table, is_given: impl Fn(&Column) -> bool) -> bool {
    defaulted(table).into_iter().any(|column| !is_given(column))
}

/// Gives those rows of a block that are not `stored` yet the default of each column that is not given.
pub(crate) fn give_defaults(
    store: &Store,
    table: &Table,
    block: &mut Block,
    stored: &[Pick],
    is_given: impl Fn(&Column) -> bool,
) -> Result<()> {
    let omitted = Vec::from_iter(defaulted(table).into_iter().filter(|column| !is_given(column)));
    if omitted.is_empty() {
        return Ok(());
    }
    let read = |column: &Column| match table.key.iter().position(|&id| id == column.id) {
        Some(index) => block.keys.decode(&key_types(table), index),
        None => Ok(block.columns
            [table.value_columns().take_while(|it| it.id != column.id).count()]
        .clone()),
    };
    let is_new = stored.iter().map(|pick| !pick.is_some()).collect();
    let mut batch = Batch::new(store, table, &block.keys, &read);
    omitted.into_iter().try_for_each(|column| batch.give_default(column, &is_new))?;
    block.columns = table.value_columns().map(|column| batch.get(column)).collect::<Result<_>>()?;
    Ok(())
}

impl Batch<'_> {
    /// Gives the `chosen` rows a column's default.
    pub fn give_default(&mut self, column: &Column, chosen: &BooleanBuffer) -> Result<()> {
        self.set(column, chosen, |it| own_default(it.store, it.table, column, it.len()))?;
        for rule in self.table.constraints.iter().filter(|_| chosen.count_set_bits() > 0) {
            let Constraint::Depends { columns: [own, on], cases } = rule else { continue };
            let Some(on) = self.table.column_by_id(*on).filter(|_| column.answers_to(*own)) else {
                continue;
            };
            let values = self.get(on)?;
            for (when, default) in
                cases.iter().filter_map(|it| Some((&it.when, it.default.as_ref()?)))
            {
                let when = repeated(&when.as_str().into(), on.ty, self.len())?;
                let applies = chosen & &!&cells::distinct(&values, &when, on.ty)?;
                self.set(column, &applies, |it| {
                    repeated(&default.as_str().into(), column.ty, it.len())
                })?;
            }
        }
        Ok(())
    }
}

impl Workspace {
    /// A value of a column's default; null if it has none. It fails if that depends on the row.
    pub fn default_of(&self, table: &Table, column: &Column) -> Result<Value> {
        if dependent(table).contains(&column) {
            return Err(Error::invalid("its default depends on another column")
                .in_column(&column.name)
                .with_hint("leave the column out, and it gets the default that applies"));
        }
        self.plain_default(table, column)
    }

    /// A value of the default that a column has where none of its cases applies; null if none.
    pub(crate) fn plain_default(&self, table: &Table, column: &Column) -> Result<Value> {
        Ok(Value::at(&own_default(&self.work.store, table, column, 1)?, column.ty, 0))
    }
}
