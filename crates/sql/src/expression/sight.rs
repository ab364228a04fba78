//! An expression as a way of seeing several tables, at any state.

use std::sync::Arc;

use arrow::array::{ArrayRef, new_null_array};
use arrow::buffer::BooleanBuffer;
use geostrata_core::{Bounds, Condition, Seen, Sight};
use geostrata_model::convert::convert_or_null;
use geostrata_model::{ErrorKind, Result, Table, Type, hint};

use super::Expression;
use crate::predicate::Predicate;

impl Expression {
    /// Sees of `tables` only the rows that meet it, and all of any other table. A condition that
    /// names a table, as `parcels.area > 5` does, holds for that one, and any other for them all.
    ///
    /// At other states it follows a column through renaming, and takes a missing one as null.
    pub fn sight(&self, tables: &[&Table]) -> Result<Arc<dyn Sight>> {
        self.check_tables(tables)?;
        let mut limited = Vec::new();
        for &table in tables {
            let planned = self.plan(table).map_err(|error| match error.kind() {
                ErrorKind::NotFound if tables.len() > 1 => error.with_hint(hint!(
                    "write TABLE.COLUMN to limit only that table, or choose tables with "
                    {table}
                )),
                _ => error,
            });
            if let Some(expr) = planned? {
                limited.push((table.clone(), Arc::new(Predicate::new(&expr, table)?)));
            }
        }
        Ok(Arc::new(Limited(limited)))
    }
}

/// The [sight](Expression::sight) of a SQL expression: what `diff` and `sync` are given to read one.
pub fn sight(expression: &str, tables: &[&Table]) -> Result<Arc<dyn Sight>> {
    Expression::parse(expression)?.sight(tables)
}

struct Limited(Vec<(Table, Arc<Predicate>)>);

impl Sight for Limited {
    fn of(&self, table: &Table) -> Result<Seen> {
        let same = self.0.iter().find(|(planned, _)| planned.is(table));
        let namesake = || self.0.iter().find(|(planned, _)| planned.is_named(&table.name));
        let Some((planned, predicate)) = same.or_else(namesake) else {
            return Ok(Seen::Rows(Vec::new()));
        };
        let (mut names, mut types, mut bounds) = (Vec::new(), Vec::new(), Vec::new());
        for name in predicate.columns() {
            let wanted = planned.column(name)?;
            let found = table.counterpart(wanted).or_else(|| table.column(name).ok());
            names.extend(found.map(|column| column.name.clone()));
            types.push((found.map(|column| column.ty), wanted.ty));
            let own = predicate.bounds().iter().filter(|bounds| bounds.column() == wanted.name);
            bounds.extend(own.filter_map(|it| Some(it.clone().renamed(found?.name.clone()))));
        }
        Ok(Seen::Rows(vec![Arc::new(Adapted {
            predicate: predicate.clone(),
            names,
            types,
            bounds,
        })]))
    }
}

/// A predicate on a table as it is defined at some other state.
struct Adapted {
    predicate: Arc<Predicate>,
    names: Vec<String>,
    /// For each of the predicate's columns: its type here, if it is here, and the type it needs.
    types: Vec<(Option<Type>, Type)>,
    bounds: Vec<Bounds>,
}

impl Condition for Adapted {
    fn columns(&self) -> &[String] {
        &self.names
    }

    fn bounds(&self) -> &[Bounds] {
        &self.bounds
    }

    fn test(&self, cells: &[ArrayRef], rows: usize) -> Result<BooleanBuffer> {
        let mut given = cells.iter();
        let cell = |&(from, to): &(Option<Type>, Type)| {
            let converted = from.and_then(|from| Some(convert_or_null(given.next()?, from, to)));
            converted.unwrap_or_else(|| new_null_array(&to.arrow(), rows))
        };
        self.predicate.test(&self.types.iter().map(cell).collect::<Vec<_>>(), rows)
    }
}
