//! Keeping `NaN` and `inf` out of a delivery, where they are written as text. There they stand for
//! a missing result or a failed calculation, and not for a value.

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{Float32Type, Float64Type};
use geostrata_formats::package::Part;
use geostrata_model::rows::Batches;
use geostrata_model::{Error, Field, Result, Rows, Type};

use crate::input::{Input, InputRows};

/// A part's rows, which fail at a number that is not finite and was parsed from text.
pub(super) struct FiniteRows<'a> {
    rows: InputRows<'a>,
    /// The columns that the file has as text.
    parsed: Vec<usize>,
}

impl<'a> FiniteRows<'a> {
    pub fn new(part: &Part, input: &Input<'a>) -> Result<Self> {
        let own = &input.layer.info().fields;
        let is_parsed =
            |&column: &usize| part.has_raw_cells() || own[input.columns[column].0].ty == Type::Text;
        let parsed = (0..input.columns.len()).filter(is_parsed).collect();
        Ok(Self { rows: input.rows()?, parsed })
    }

    fn check(&self, batch: RecordBatch) -> Result<RecordBatch> {
        match self.parsed.iter().find(|&&column| !is_finite(batch.column(column))) {
            Some(&column) => {
                Err(Error::invalid("NaN and inf are no numbers")
                    .in_column(&self.fields()[column].name))
            }
            None => Ok(batch),
        }
    }
}

fn is_finite(array: &ArrayRef) -> bool {
    let doubles = array.as_primitive_opt::<Float64Type>();
    let singles = array.as_primitive_opt::<Float32Type>();
    doubles.is_none_or(|all| all.iter().flatten().all(f64::is_finite))
        && singles.is_none_or(|all| all.iter().flatten().all(f32::is_finite))
}

impl Rows for FiniteRows<'_> {
    fn fields(&self) -> &[Field] {
        self.rows.fields()
    }

    fn parts(&self) -> usize {
        self.rows.parts()
    }

    fn read(&self, part: usize) -> Result<Batches<'_>> {
        Ok(Box::new(self.rows.read(part)?.map(|batch| self.check(batch?))))
    }

    fn estimated_rows(&self) -> u64 {
        self.rows.estimated_rows()
    }

    fn count(&self, part: usize) -> Result<usize> {
        self.rows.count(part)
    }
}
