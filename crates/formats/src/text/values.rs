//! Parsing the cells of a text file or a sheet into batches.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryBuilder};
use geostrata_model::convert::{Builder, convert, quote};
use geostrata_model::{Error, Field, Result, Type, hint};

use super::shapes::split_srid;
use super::{Cells, Fault, Table, push_text};
use crate::Loss;
use crate::spelling::Reading;

/// What a cell holds.
pub(crate) enum Entry<'a> {
    Null,
    /// Text, which may be a number or date in any spelling.
    Written(Cow<'a, str>),
    /// The plain spelling of a number or date that a sheet stores as such.
    Typed(&'a str),
    /// What a sheet shows where it has no value, such as `#DIV/0!`.
    Failed(&'a str),
}

/// A few thousand rows of cells.
pub(crate) trait Grid {
    fn rows(&self) -> usize;

    /// The cells of one column, a row at a time.
    fn entries(&self, index: usize) -> impl Iterator<Item = Entry<'_>>;
}

impl Table {
    /// The arrays of these fields, each with the cells that it is made from, or the first fault.
    pub(crate) fn arrays(
        &self,
        grid: &impl Grid,
        fields: &[Field],
        cells: &[Cells],
    ) -> Result<Vec<ArrayRef>, Fault> {
        let (mut arrays, mut faults) = (Vec::new(), Vec::new());
        for (field, cells) in fields.iter().zip(cells) {
            let array = match *cells {
                Cells::One(index) => self.values(grid, index, field.ty),
                Cells::Point(x, y) => self.points(grid, x, y, field.ty),
            };
            match array {
                Ok(array) => arrays.push(array),
                Err((row, error)) => faults.push((row, error.in_column(&field.name))),
            }
        }
        faults.into_iter().min_by_key(|(row, _)| *row).map_or(Ok(arrays), Err)
    }

    fn values(&self, grid: &impl Grid, index: usize, ty: Type) -> Result<ArrayRef, Fault> {
        let reading = self.columns[index].reading(ty, self.habits);
        let (mut builder, mut scratch) = (Builder::new(ty, grid.rows()), Default::default());
        for (row, entry) in grid.entries(index).enumerate() {
            match self.plain(&entry, reading, &mut scratch).map_err(|error| (row, error))? {
                None => builder.push_null(),
                Some(text) => {
                    let text = if ty == Type::Geometry { split_srid(text).1 } else { text };
                    push_text(&mut builder, text, self.loss).map_err(|error| (row, error))?;
                }
            }
        }
        Ok(builder.finish())
    }

    #[inline(always)]
    fn plain<'a>(
        &self,
        entry: &'a Entry<'_>,
        reading: Reading,
        scratch: &'a mut [String; 2],
    ) -> Result<Option<&'a str>> {
        match entry {
            Entry::Null => Ok(None),
            Entry::Written(text) if matches!(reading, Reading::Plain) => Ok(Some(text)),
            Entry::Written(text) => reading.plain(text, scratch).map(Some),
            Entry::Typed(text) => Ok(Some(text)),
            Entry::Failed(_) if self.loss == Loss::Accept => Ok(None),
            Entry::Failed(shown) => {
                Err(Error::refused(format!("the cell shows {shown} in place of a value"))
                    .with_hint(hint!(
                        "correct it, or add " {accept_loss = true} " to read it as null"
                    )))
            }
        }
    }

    fn points(&self, grid: &impl Grid, x: usize, y: usize, ty: Type) -> Result<ArrayRef, Fault> {
        let [x_reading, y_reading] =
            [x, y].map(|index| self.columns[index].reading(Type::Float64, self.habits));
        let mut points = BinaryBuilder::with_capacity(grid.rows(), grid.rows() * 21);
        let (mut scratch, mut wkb) = (Default::default(), [0; 21]);
        wkb[..2].fill(1);
        for (row, (x_entry, y_entry)) in grid.entries(x).zip(grid.entries(y)).enumerate() {
            let mut read = |entry, reading, index: usize| {
                let plain = self.plain(&entry, reading, &mut scratch);
                plain
                    .and_then(coordinate)
                    .map_err(|error| (row, error.in_column(&self.names[index])))
            };
            match (read(x_entry, x_reading, x)?, read(y_entry, y_reading, y)?) {
                (Some(x), Some(y)) => {
                    wkb[5..13].copy_from_slice(&x.to_le_bytes());
                    wkb[13..].copy_from_slice(&y.to_le_bytes());
                    points.append_value(wkb);
                }
                (None, None) => points.append_null(),
                (first, _) => {
                    let error = Error::invalid("the point has only one of its two coordinates")
                        .in_column(&self.names[if first.is_none() { x } else { y }])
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
fn coordinate(plain: Option<&str>) -> Result<Option<f64>> {
    match plain.unwrap_or_default().trim_ascii() {
        "" => Ok(None),
        text => {
            text.parse().ok().filter(|value: &f64| value.is_finite()).map(Some).ok_or_else(|| {
                Error::invalid(format!("{} is not a coordinate", quote(text)))
                    .with_hint("write a number like 5.387, or leave both coordinates empty")
            })
        }
    }
}
