//! Writing rows by key, and reading chosen ones.

use arrow::array::{RecordBatch, new_null_array};
use arrow::compute::concat;
use geostrata_model::rows::in_order;
use geostrata_model::{Error, Field, Position, Result};
use rusqlite::types::ValueRef;
use rusqlite::{Statement, params_from_iter};

use super::Editor;
use crate::Output;
use crate::gpkg::read::catalog::{Catalog, GeometryColumn};
use crate::gpkg::read::cells::{Cells, Encoding};
use crate::gpkg::write::encode::{Census, Chunk, encode};
use crate::gpkg::write::plan::Plan;
use crate::gpkg::write::row::values;
use crate::gpkg::{quoted, quoted_list};

const BATCH_ROWS: usize = 4096;
const BATCH_BYTES: usize = 4 << 20;

/// The columns as `"name" = ?n`, where the parameters are the plan's fields.
fn equations(plan: &Plan<'_>, columns: impl Iterator<Item = usize>) -> Vec<String> {
    columns
        .map(|column| format!("{} = ?{}", quoted(&plan.fields[column].name), column + 1))
        .collect()
}

fn by_key(plan: &Plan<'_>) -> String {
    equations(plan, plan.key.iter().copied()).join(" AND ")
}

/// The statement that updates a row by its key; with `same`, only if that column need not change.
fn update(plan: &Plan<'_>, same: Option<usize>) -> String {
    let is_set = |column: &usize| !plan.key.contains(column) && Some(*column) != same;
    let mut changes = equations(plan, (0..plan.fields.len()).filter(is_set));
    if changes.is_empty() {
        changes = equations(plan, plan.key.iter().copied());
    }
    let conditions = equations(plan, plan.key.iter().copied().chain(same)).join(" AND ");
    format!("UPDATE {} SET {} WHERE {conditions}", quoted(plan.name), changes.join(", "))
}

fn insertion(plan: &Plan<'_>) -> String {
    format!(
        "INSERT INTO {} ({}) VALUES ({})",
        quoted(plan.name),
        quoted_list(plan.fields.iter().map(|field| &field.name)),
        vec!["?"; plan.fields.len()].join(", ")
    )
}

fn execute(statement: &mut Statement<'_>, row: &[ValueRef<'_>]) -> rusqlite::Result<usize> {
    let bound = row.iter().take(statement.parameter_count());
    statement.execute(params_from_iter(bound))
}

impl Editor {
    /// Adds rows whose keys are new, and returns how many.
    pub(super) fn insert(&self, output: &Output<'_>) -> Result<u64> {
        self.each_row(output, |plan| vec![insertion(plan)])
    }

    /// Updates the rows that have these keys, and adds the others. Returns how many there were.
    /// Columns that the rows lack are left alone.
    pub fn upsert(&self, output: &Output<'_>) -> Result<u64> {
        self.each_row(output, |plan| {
            // Setting the geometry moves its entry in the R-tree, even to where it is.
            let geometry = plan.spatial.as_ref().map(|spatial| spatial.column);
            let in_place = geometry.map(|column| update(plan, Some(column)));
            in_place.into_iter().chain([update(plan, None), insertion(plan)]).collect()
        })
    }

    /// Deletes the rows that have these keys, and returns how many there were.
    pub fn delete(&self, keys: &Output<'_>) -> Result<u64> {
        self.each_row(keys, |plan| {
            vec![format!("DELETE FROM {} WHERE {}", quoted(plan.name), by_key(plan))]
        })
    }

    /// Deletes every row of a table.
    pub fn clear(&self, table: &str) -> Result<()> {
        self.on(table, || {
            self.run(&format!("DELETE FROM {}", quoted(table)), [])?;
            self.keep_up(table, &Census::default())
        })
    }

    /// Tries the statements on each row until one changes something, and counts those rows.
    fn each_row(
        &self,
        output: &Output<'_>,
        statements: impl FnOnce(&Plan<'_>) -> Vec<String>,
    ) -> Result<u64> {
        self.on(&output.record.table, || {
            let loss = self.options.loss;
            let mut plan = Plan::new(output, None, loss)?;
            plan.spatial = self.spatial(&plan)?;
            let prepare = |sql: &String| self.connection.prepare(sql).map_err(Self::failure);
            let mut statements =
                statements(&plan).iter().map(prepare).collect::<Result<Vec<_>>>()?;
            let (mut changed, mut all) = (0, Census::default());
            let encode_part =
                |part| output.rows.read(part)?.map(|batch| encode(&plan, &batch?, loss)).collect();
            in_order(output.rows.parts(), encode_part, |chunks: Vec<Chunk>| {
                for Chunk { records, ends, rowids, census, .. } in chunks {
                    let mut start = 0;
                    for (index, end) in ends.into_iter().enumerate() {
                        let mut row = values(&records[std::mem::replace(&mut start, end)..end]);
                        if let Some((column, rowids)) = plan.rowid_column().zip(rowids.as_ref()) {
                            row[column] = ValueRef::Integer(rowids[index]);
                        }
                        for statement in &mut statements {
                            if execute(statement, &row).map_err(Self::failure)? > 0 {
                                changed += 1;
                                break;
                            }
                        }
                    }
                    all.merge(census);
                }
                Ok(())
            })?;
            if changed > 0 {
                self.keep_up(plan.name, &all)?;
            }
            Ok(changed)
        })
    }

    /// Reads these columns, in these types, of the rows that meet an SQL condition. `visit` gets
    /// them in batches, with their rowids. A value that does not fit is read as null, and returned
    /// as an error that has the rowid as its position.
    pub fn read(
        &self,
        table: &str,
        fields: &[Field],
        condition: &str,
        visit: impl FnMut(&[i64], RecordBatch) -> Result<()>,
    ) -> Result<Vec<Error>> {
        self.on(table, || {
            let geometries = self.geometries(table)?;
            self.select((table, &self.rowid_name(table)?), &geometries, fields, condition, visit)
        })
    }

    pub(super) fn geometries(&self, table: &str) -> Result<Vec<GeometryColumn>> {
        Catalog::without_tables(&self.connection).geometry_columns(table, self.options.loss)
    }

    pub(super) fn select(
        &self,
        (table, rowid): (&str, &str),
        geometries: &[GeometryColumn],
        fields: &[Field],
        condition: &str,
        mut visit: impl FnMut(&[i64], RecordBatch) -> Result<()>,
    ) -> Result<Vec<Error>> {
        let cells = |field: &Field| {
            let geometry = geometries.iter().find(|geometry| field.is_named(&geometry.name));
            let encoding = geometry.map_or(Encoding::Plain, |geometry| geometry.encoding);
            Cells::new(field.ty, field.ty, encoding, 0)
        };
        // Qualified, since SQLite takes an unknown name in quotes for a string.
        let name = quoted(table);
        let qualified = |field: &Field| format!("{name}.{}", quoted(&field.name));
        let columns: String = fields.iter().map(|field| qualified(field) + ", ").collect();
        let rowid = quoted(rowid);
        let mut misfits = Vec::new();
        // A column of a batch that has a misfit is read again cell by cell, to find all of them.
        let mut one_by_one = |field: &Field, rowids: &[i64]| {
            let sql = format!("SELECT {} FROM {name} WHERE {rowid} = ?", qualified(field));
            let mut statement = self.connection.prepare(&sql).map_err(Self::failure)?;
            let mut arrays = Vec::new();
            for &id in rowids {
                let mut cell = cells(field);
                let pushed = statement.query_row([id], |row| Ok(cell.push(row.get_ref(0)?)));
                let pushed = pushed.map_err(Self::failure)?;
                let array = pushed.and_then(|()| cell.finish().map_err(|misfit| misfit.error));
                arrays.push(array.unwrap_or_else(|error| {
                    let error = error.in_table(table).in_column(&field.name);
                    let position = u64::try_from(id).map(Position::Row);
                    misfits.push(position.into_iter().fold(error, Error::at));
                    new_null_array(&field.ty.arrow(), 1)
                }));
            }
            Ok::<_, Error>(concat(&Vec::from_iter(arrays.iter().map(AsRef::as_ref)))?)
        };
        let sql = format!("SELECT {columns}{rowid} FROM {name} WHERE {condition}");
        let mut statement = self.connection.prepare(&sql).map_err(Self::failure)?;
        let mut rows = statement.query([]).map_err(Self::failure)?;
        loop {
            let mut columns = Vec::from_iter(fields.iter().map(|field| Some(cells(field))));
            let mut rowids = Vec::new();
            let mut bytes = 0;
            while rowids.len() < BATCH_ROWS
                && bytes < BATCH_BYTES
                && let Some(row) = rows.next().map_err(Self::failure)?
            {
                for (column, cells) in columns.iter_mut().enumerate() {
                    let value = row.get_ref(column).map_err(Self::failure)?;
                    bytes += value.as_bytes().map_or(0, <[u8]>::len);
                    cells.take_if(|cells| cells.push(value).is_err());
                }
                rowids.push(row.get(fields.len()).map_err(Self::failure)?);
            }
            if rowids.is_empty() {
                return Ok(misfits);
            }
            let finish = |(field, cells): (&Field, Option<Cells>)| {
                let whole = cells.and_then(|cells| cells.finish().ok());
                whole.map_or_else(|| one_by_one(field, &rowids), Ok)
            };
            let arrays = fields.iter().zip(columns).map(finish).collect::<Result<_>>()?;
            visit(&rowids, RecordBatch::try_new(Field::arrow_schema(fields), arrays)?)?;
        }
    }
}
