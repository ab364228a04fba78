//! Writing rows by key, and reading chosen ones.

use arrow::array::RecordBatch;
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
    /// them in batches, with their rowids. A value that does not fit is an error that has the
    /// rowid as its position.
    pub fn read(
        &self,
        table: &str,
        fields: &[Field],
        condition: &str,
        visit: impl FnMut(&[i64], RecordBatch) -> Result<()>,
    ) -> Result<()> {
        self.on(table, || {
            let geometries = self.geometries(table)?;
            self.select((table, &self.rowid_name(table)?), &geometries, fields, condition, visit)
        })
    }

    pub(super) fn geometries(&self, table: &str) -> Result<Vec<GeometryColumn>> {
        Catalog::read(&self.connection)?.geometry_columns(table, self.options.loss)
    }

    pub(super) fn select(
        &self,
        (table, rowid): (&str, &str),
        geometries: &[GeometryColumn],
        fields: &[Field],
        condition: &str,
        mut visit: impl FnMut(&[i64], RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let cells = |field: &Field| {
            let geometry = geometries.iter().find(|geometry| field.is_named(&geometry.name));
            let encoding = geometry.map_or(Encoding::Plain, |geometry| geometry.encoding);
            Cells::new(field.ty, field.ty, encoding, 0)
        };
        let locate = |error: Error, rowid: i64, column: usize| {
            let error = error.in_column(&fields[column].name);
            u64::try_from(rowid).into_iter().map(Position::Row).fold(error, Error::at)
        };
        // Qualified, since SQLite takes an unknown name in quotes for a string.
        let name = quoted(table);
        let columns: String =
            fields.iter().map(|field| format!("{name}.{}, ", quoted(&field.name))).collect();
        let rowid = quoted(rowid);
        let sql = format!("SELECT {columns}{rowid} FROM {name} WHERE {condition}");
        let mut statement = self.connection.prepare(&sql).map_err(Self::failure)?;
        let mut rows = statement.query([]).map_err(Self::failure)?;
        loop {
            let (mut columns, mut rowids, mut bytes) =
                (Vec::from_iter(fields.iter().map(cells)), Vec::new(), 0);
            while rowids.len() < BATCH_ROWS
                && bytes < BATCH_BYTES
                && let Some(row) = rows.next().map_err(Self::failure)?
            {
                let rowid = row.get(fields.len()).map_err(Self::failure)?;
                for (column, cells) in columns.iter_mut().enumerate() {
                    let value = row.get_ref(column).map_err(Self::failure)?;
                    bytes += value.as_bytes().map_or(0, <[u8]>::len);
                    cells.push(value).map_err(|error| locate(error, rowid, column))?;
                }
                rowids.push(rowid);
            }
            if rowids.is_empty() {
                return Ok(());
            }
            let finish = |(column, cells): (usize, Cells)| {
                cells.finish().map_err(|misfit| locate(misfit.error, rowids[misfit.index], column))
            };
            let arrays = columns.into_iter().enumerate().map(finish).collect::<Result<_>>()?;
            visit(&rowids, RecordBatch::try_new(Field::arrow_schema(fields), arrays)?)?;
        }
    }
}
