//! Rows as GeoJSON features.

use arrow::array::{Array, AsArray, RecordBatch};
use geostrata_core::key_text;
use geostrata_formats::Loss;
use geostrata_formats::json::{Cells, write_geometry, write_string};
use geostrata_model::{Result, Table, Value};

use super::Client;
use super::system::System;

/// Writes rows that have every column of their table.
pub(super) struct Encoder<'a> {
    table: &'a Table,
    batch: &'a RecordBatch,
    system: &'a System,
    client: Client,
    cells: Vec<Cells<'a>>,
    /// The place of each property, and its name as JSON with the punctuation around it.
    properties: Vec<(usize, String)>,
    geometry: Option<usize>,
    /// The place of a key that is one integer. Any other key is written as a string.
    number: Option<usize>,
    room: [Vec<u8>; 2],
}

impl<'a> Encoder<'a> {
    pub fn new(
        table: &'a Table,
        batch: &'a RecordBatch,
        system: &'a System,
        client: Client,
    ) -> Self {
        let geometry = table.geometry().map(|column| table.index_of(column.id));
        let columns = table.columns.iter().zip(batch.columns());
        let cells = columns.map(|(column, array)| Cells::new(array, column.ty)).collect();
        let mut properties = Vec::new();
        for (index, column) in table.columns.iter().enumerate().filter(|it| Some(it.0) != geometry)
        {
            let mut label = String::from(if properties.is_empty() { "" } else { "," });
            write_string(&column.name, &mut label);
            properties.push((index, label + ":"));
        }
        let number = match table.key_columns()[..] {
            [column] if column.ty.is_integer() => Some(table.index_of(column.id)),
            _ => None,
        };
        let room = Default::default();
        Self { table, batch, system, client, cells, properties, geometry, number, room }
    }

    pub fn id(&self, row: usize) -> String {
        let places = self.table.key.iter().map(|&id| self.table.index_of(id));
        let cell = |at| Value::at(self.batch.column(at), self.table.columns[at].ty, row);
        key_text(&places.map(cell).collect::<Vec<_>>())
    }

    /// Appends a feature without its closing brace.
    pub fn members(&mut self, row: usize, out: &mut String) -> Result<()> {
        out.push_str(r#"{"type":"Feature","id":"#);
        match self.number {
            Some(index) => self.cells[index].write(row, out)?,
            None => write_string(&self.client.feature_id(&self.id(row)), out),
        }
        out.push_str(r#","geometry":"#);
        self.geometry(row, out)?;
        out.push_str(r#","properties":{"#);
        for (index, label) in &self.properties {
            out.push_str(label);
            self.cell(*index, row, out)?;
        }
        out.push('}');
        Ok(())
    }

    /// Appends the cell of the column at `index`, as a property.
    pub fn cell(&self, index: usize, row: usize, out: &mut String) -> Result<()> {
        let array = self.batch.column(index);
        let ty = self.table.columns[index].ty;
        if self.client.needs_as_text(ty) && array.is_valid(row) {
            write_string(&Value::at(array, ty, row).to_string(), out);
            return Ok(());
        }
        self.cells[index].write(row, out)
    }

    /// A row's shape as it is stored.
    pub fn shape(&self, row: usize) -> Option<&'a [u8]> {
        let shapes = self.batch.column(self.geometry?).as_binary::<i32>();
        shapes.is_valid(row).then(|| shapes.value(row))
    }

    /// Appends a row's geometry, with curves as lines and without M.
    pub fn geometry(&mut self, row: usize, out: &mut String) -> Result<()> {
        let Some(wkb) = self.shape(row) else {
            out.push_str("null");
            return Ok(());
        };
        match self.system.serve(wkb, &mut self.room) {
            Ok(served) => write_geometry(served, Loss::Accept, out),
            Err(error) => Err(error.in_table(&self.table.name).at_key(self.id(row))),
        }
    }
}
