//! Small numbers for tables, as Esri's clients need for layers.
//!
//! Tables are numbered in the order in which states first had them. Neither a state's record nor
//! its schema is ever deleted, so every process works out the same numbers and nothing is stored.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use geostrata_model::{ColumnId, Result, StateId, Table, TableId};

use crate::mutex::held;
use crate::{Schema, Snapshot};

/// The numbers that this process has worked out.
#[derive(Default)]
pub(crate) struct KnownNumbers(Mutex<Numbers>);

#[derive(Default)]
struct Numbers {
    /// The last state that has been gone through.
    upto: StateId,
    last: u32,
    /// A table that gets another key gets another id too, but keeps its columns' ids.
    by_column: HashMap<ColumnId, u32>,
    /// The number of each table, and how many tables were met before it.
    by_table: HashMap<TableId, (u32, usize)>,
    /// The second number of a table that has been brought back beside its successor.
    spare: HashMap<TableId, u32>,
    by_schema: HashMap<i64, HashMap<TableId, u32>>,
}

impl Numbers {
    fn meet(&mut self, table: &Table) -> (u32, usize) {
        if let Some(&known) = self.by_table.get(&table.id) {
            return known;
        }
        let inherited = table.columns.iter().find_map(|it| self.by_column.get(&it.id)).copied();
        self.last += u32::from(inherited.is_none());
        let met = (inherited.unwrap_or(self.last), self.by_table.len());
        self.by_table.insert(table.id, met);
        met
    }

    fn add(&mut self, hash: i64, schema: &Schema) {
        let mut tables = Vec::new();
        for table in &schema.tables {
            let (number, order) = self.meet(table);
            table.columns.iter().for_each(|it| _ = self.by_column.entry(it.id).or_insert(number));
            tables.push((std::cmp::Reverse(order), table.id, number));
        }
        tables.sort_unstable();
        let mut taken = HashSet::new();
        let distinct = |(_, id, number)| {
            if taken.insert(number) {
                return (id, number);
            }
            let draw = || {
                self.last += 1;
                self.last
            };
            (id, *self.spare.entry(id).or_insert_with(draw))
        };
        let numbers = tables.into_iter().map(distinct).collect();
        self.by_schema.insert(hash, numbers);
    }
}

impl Snapshot {
    /// A table's number, from 1. It is the same in every version, outlasts a new name or key, and
    /// is never given to another table. A table that has not been committed has none.
    pub fn table_number(&self, table: &Table) -> Result<Option<u32>> {
        let known = &self.store.table_numbers.0;
        let after = {
            let numbers = held(known);
            if let Some(tables) = numbers.by_schema.get(&self.state.schema) {
                return Ok(tables.get(&table.id).copied());
            }
            numbers.upto
        };
        let schemas = self.store.catalog.read(|tx| {
            let hashes = tx.schemas_between(after, self.id())?.into_iter();
            hashes.map(|hash| Ok((hash, tx.schema(hash)?))).collect::<Result<Vec<_>>>()
        })?;
        // Another thread may have added the first of them meanwhile, in the same order.
        let mut numbers = held(known);
        for (hash, schema) in schemas {
            if !numbers.by_schema.contains_key(&hash) {
                numbers.add(hash, &schema);
            }
        }
        numbers.upto = numbers.upto.max(self.id());
        Ok(numbers.by_schema.get(&self.state.schema).and_then(|it| it.get(&table.id)).copied())
    }
}
