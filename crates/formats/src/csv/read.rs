//! Parsing the cells of a part into batches.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryBuilder, RecordBatch};
use geostrata_model::convert::{Builder, convert, quote};
use geostrata_model::rows::Batches;
use geostrata_model::{Error, Field, Result, Rows, Type};

use super::layer::{Cells, CsvLayer};
use super::records::{Block, Cell};
use super::shapes::split_srid;
use super::spelling::Reading;
use crate::text::{Fault, batch, push_text, requested};

pub(super) struct CsvRows<'a> {
    layer: &'a CsvLayer,
    fields: Vec<Field>,
    /// One for each field.
    cells: Vec<Cells>,
}

impl<'a> CsvRows<'a> {
    pub(super) fn new(layer: &'a CsvLayer, columns: &[(usize, Type)]) -> Result<Self> {
        let fields = requested(&layer.info, columns)?;
        Ok(Self {
            layer,
            fields,
            cells: columns.iter().map(|&(index, _)| layer.cells[index]).collect(),
        })
    }

    fn next_batch(&self, block: &mut Block<'_>) -> Result<Option<RecordBatch>> {
        let source = &self.layer.source;
        if !block.advance().map_err(|(at, error)| error.at(source.line(at)))? {
            return Ok(None);
        }
        let (mut arrays, mut faults) = (Vec::new(), Vec::new());
        for (field, cells) in self.fields.iter().zip(&self.cells) {
            let array = match *cells {
                Cells::One(index) => self.values(block, index, field.ty),
                Cells::Point(x, y) => self.points(block, x, y, field.ty),
            };
            match array {
                Ok(array) => arrays.push(array),
                Err((row, error)) => faults.push((row, error.in_column(&field.name))),
            }
        }
        match faults.into_iter().min_by_key(|(row, _)| *row) {
            Some((row, error)) => Err(error.at(source.line(block.starts[row]))),
            None => batch(&self.fields, arrays, block.starts.len()).map(Some),
        }
    }

    fn values(&self, block: &Block<'_>, index: usize, ty: Type) -> Result<ArrayRef, Fault> {
        let reading = self.layer.columns[index].reading(ty, self.layer.habits);
        let (mut builder, mut scratch) = (Builder::new(ty, block.starts.len()), Default::default());
        for (row, cell) in block.column(index).enumerate() {
            if cell.is_null() {
                builder.push_null();
                continue;
            }
            let text = cell.text(block.text);
            let plain = match ty {
                Type::Geometry => split_srid(&text).1,
                _ if reading == Reading::Plain => &text,
                _ => reading.plain(&text, &mut scratch).map_err(|error| (row, error))?,
            };
            push_text(&mut builder, plain, self.layer.loss).map_err(|error| (row, error))?;
        }
        Ok(builder.finish())
    }

    fn points(&self, block: &Block<'_>, x: usize, y: usize, ty: Type) -> Result<ArrayRef, Fault> {
        let CsvLayer { columns, names, habits, .. } = self.layer;
        let [x_reading, y_reading] =
            [x, y].map(|index| columns[index].reading(Type::Float64, *habits));
        let mut points = BinaryBuilder::with_capacity(block.starts.len(), block.starts.len() * 21);
        let (mut scratch, mut wkb) = (Default::default(), [0; 21]);
        wkb[..2].fill(1);
        for (row, (x_cell, y_cell)) in block.column(x).zip(block.column(y)).enumerate() {
            let mut read = |cell, reading, index: usize| {
                coordinate(block, cell, reading, &mut scratch)
                    .map_err(|error| (row, error.in_column(&names[index])))
            };
            match (read(x_cell, x_reading, x)?, read(y_cell, y_reading, y)?) {
                (Some(x), Some(y)) => {
                    wkb[5..13].copy_from_slice(&x.to_le_bytes());
                    wkb[13..].copy_from_slice(&y.to_le_bytes());
                    points.append_value(wkb);
                }
                (None, None) => points.append_null(),
                (first, _) => {
                    let error = Error::invalid("the point has only one of its two coordinates")
                        .in_column(&names[if first.is_none() { x } else { y }])
                        .with_hint("fill in both, or leave both empty");
                    return Err((row, error));
                }
            }
        }
        let points: ArrayRef = Arc::new(points.finish());
        convert(&points, Type::Geometry, ty).map_err(|misfit| (misfit.index, misfit.error))
    }
}

/// A coordinate is the nearest float, as it is in WKT.
fn coordinate(
    block: &Block<'_>,
    cell: Cell,
    reading: Reading,
    scratch: &mut [String; 2],
) -> Result<Option<f64>> {
    let text = cell.text(block.text);
    match reading.plain(&text, scratch)?.trim_ascii() {
        "" => Ok(None),
        plain => {
            plain.parse().ok().filter(|value: &f64| value.is_finite()).map(Some).ok_or_else(|| {
                Error::invalid(format!("{} is not a coordinate", quote(&text)))
                    .with_hint("write a number like 5.387, or leave both coordinates empty")
            })
        }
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
