//! Making the errors of an unpacked copy name the file that the user knows.

use std::path::Path;
use std::sync::Arc;

use geostrata_model::rows::Batches;
use geostrata_model::{Field, Position, Result, Rows, Type};

use crate::{Layer, LayerInfo};

pub(crate) struct Renamed<'a, T> {
    pub(crate) inner: T,
    pub(crate) shown: &'a Path,
}

impl<T> Renamed<'_, T> {
    fn renamed<V>(&self, result: Result<V>) -> Result<V> {
        result.map_err(|error| error.in_original(self.shown))
    }
}

impl Layer for Renamed<'_, Arc<dyn Layer>> {
    fn info(&self) -> &LayerInfo {
        self.inner.info()
    }

    fn rows(&self, columns: &[(usize, Type)]) -> Result<Box<dyn Rows + '_>> {
        let inner = self.renamed(self.inner.rows(columns))?;
        Ok(Box::new(Renamed { inner, shown: self.shown }))
    }

    fn position(&self, row: u64) -> Position {
        self.inner.position(row)
    }

    fn positions(&self, rows: u64) -> Vec<Position> {
        self.inner.positions(rows)
    }
}

impl Rows for Renamed<'_, Box<dyn Rows + '_>> {
    fn fields(&self) -> &[Field] {
        self.inner.fields()
    }

    fn parts(&self) -> usize {
        self.inner.parts()
    }

    fn read(&self, part: usize) -> Result<Batches<'_>> {
        let batches = self.renamed(self.inner.read(part))?;
        Ok(Box::new(batches.map(|batch| self.renamed(batch))))
    }

    fn estimated_rows(&self) -> u64 {
        self.inner.estimated_rows()
    }

    fn count(&self, part: usize) -> Result<usize> {
        self.renamed(self.inner.count(part))
    }
}
