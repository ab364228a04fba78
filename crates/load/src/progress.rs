//! Telling a front end how far a long job has come.

use geostrata_model::rows::Batches;
use geostrata_model::{Field, Result, Rows};

/// Receives the progress of reading or writing rows, from any thread.
pub trait Progress: Sync {
    /// Work on a table of about `rows` rows begins.
    fn start(&self, table: &str, rows: u64);

    /// That many more rows have been handled. Rows that are read twice count twice.
    fn advance(&self, rows: u64);

    /// Asked at each batch. An error stops the work, which then leaves nothing behind.
    fn proceed(&self) -> Result<()> {
        Ok(())
    }
}

/// Shows no progress.
#[derive(Clone, Copy, Debug, Default)]
pub struct Silent;

impl Progress for Silent {
    fn start(&self, _table: &str, _rows: u64) {}

    fn advance(&self, _rows: u64) {}
}

/// Rows that report each batch as it is read.
pub struct Metered<'a> {
    rows: &'a dyn Rows,
    progress: &'a dyn Progress,
}

impl<'a> Metered<'a> {
    /// Announces the rows, and wraps them.
    pub fn start(table: &str, rows: &'a dyn Rows, progress: &'a dyn Progress) -> Self {
        progress.start(table, rows.estimated_rows());
        Self { rows, progress }
    }
}

impl Rows for Metered<'_> {
    fn fields(&self) -> &[Field] {
        self.rows.fields()
    }

    fn parts(&self) -> usize {
        self.rows.parts()
    }

    fn read(&self, part: usize) -> Result<Batches<'_>> {
        let report = |batch: Result<arrow::array::RecordBatch>| {
            self.progress.advance(batch.as_ref().map_or(0, |batch| batch.num_rows() as u64));
            self.progress.proceed().and(batch)
        };
        Ok(Box::new(self.rows.read(part)?.map(report)))
    }

    fn estimated_rows(&self) -> u64 {
        self.rows.estimated_rows()
    }

    fn count(&self, part: usize) -> Result<usize> {
        self.progress.proceed().and_then(|()| self.rows.count(part))
    }
}
