//! Parsing the cells of a part into batches.

use arrow::array::RecordBatch;
use geostrata_model::rows::Batches;
use geostrata_model::{Field, Result, Rows, Type};

use super::layer::CsvLayer;
use super::records::Block;
use crate::text::{Cells, Entry, Grid};

pub(super) struct CsvRows<'a> {
    layer: &'a CsvLayer,
    fields: Vec<Field>,
    /// One for each field.
    cells: Vec<Cells>,
}

impl<'a> CsvRows<'a> {
    pub(super) fn new(layer: &'a CsvLayer, columns: &[(usize, Type)]) -> Result<Self> {
        let fields = layer.table.info.requested(columns)?;
        Ok(Self {
            layer,
            fields,
            cells: columns.iter().map(|&(index, _)| layer.table.cells[index]).collect(),
        })
    }

    fn next_batch(&self, block: &mut Block<'_>) -> Result<Option<RecordBatch>> {
        let source = &self.layer.source;
        if !block.advance().map_err(|(at, error)| error.at(source.line(at)))? {
            return Ok(None);
        }
        let arrays = self.layer.table.arrays(block, &self.fields, &self.cells);
        let arrays = arrays.map_err(|(row, error)| error.at(source.line(block.starts[row])))?;
        Field::batch(&self.fields, arrays, block.starts.len()).map(Some)
    }
}

impl Grid for Block<'_> {
    fn rows(&self) -> usize {
        self.starts.len()
    }

    #[inline]
    fn entries(&self, index: usize) -> impl Iterator<Item = Entry<'_>> {
        self.column(index).map(|cell| match cell.is_blank(self.text) {
            true => Entry::Null,
            false => Entry::Written(cell.text(self.text)),
        })
    }
}

impl Rows for CsvRows<'_> {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn parts(&self) -> usize {
        self.layer.parts.len()
    }

    fn read(&self, part: usize) -> Result<Batches<'_>> {
        let CsvLayer { source, dialect, parts, path, .. } = self.layer;
        let range = parts.get(part).map_or(0..0, |part| part.bytes.clone());
        let mut block = Block::new(source.bytes(), *dialect, range.clone());
        Ok(source.batches(path, range, move || self.next_batch(&mut block)))
    }

    fn estimated_rows(&self) -> u64 {
        self.layer.parts.last().map_or(0, |part| part.rows.end)
    }
}
