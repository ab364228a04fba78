//! Batches whose rows are pairs of rows from the two sides of a join.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions, UInt32Array, new_null_array,
};
use arrow::compute::take;
use arrow::datatypes::SchemaRef;
use datafusion::physical_expr::PhysicalExpr;
use geostrata_core::Slot;
use geostrata_model::Result;

use super::block::Block;
use crate::error::ours;

/// One large value may be copied into many pairs, so a batch ends once it has this many bytes.
const BATCH_BYTES: usize = 4 << 20;

/// A row of a probe block and a row of a block of the indexed side.
#[derive(Clone, Copy)]
pub(super) struct Pair {
    pub probe: u32,
    pub indexed: u32,
    pub slot: Slot,
}

impl Pair {
    /// A row of either side, for a batch that has no block of the other.
    pub fn alone(row: u32) -> Self {
        Self { probe: row, indexed: row, slot: Slot { tree: 0, row } }
    }
}

/// Where a column of pairs comes from.
#[derive(Clone, Copy, Debug)]
pub(super) enum Origin {
    Probe(usize),
    Indexed(usize),
    /// Whether the probe row has a partner.
    Matched,
}

/// The blocks that some pairs refer to. The columns of one that is missing are null.
#[derive(Clone, Copy)]
pub(super) struct Blocks<'a> {
    pub probe: Option<&'a Block>,
    pub indexed: Option<&'a Block>,
    /// The most rows that a batch may have.
    pub batch_rows: usize,
}

type Row = fn(&Pair) -> u32;

impl<'a> Blocks<'a> {
    fn column(&self, origin: Origin) -> Option<(&'a ArrayRef, Row)> {
        match origin {
            Origin::Probe(index) => Some((self.probe?.rows.column(index), |pair| pair.probe)),
            Origin::Indexed(index) => Some((self.indexed?.rows.column(index), |pair| pair.indexed)),
            Origin::Matched => None,
        }
    }

    /// Visits some columns of pairs, in batches of a bounded size.
    pub fn each_batch(
        &self,
        mut pairs: &[Pair],
        (origins, schema): (&[Origin], &SchemaRef),
        mut visit: impl FnMut(&[Pair], RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let columns = origins.iter().filter_map(|&origin| self.column(origin));
        let offsets = Vec::from_iter(columns.filter_map(|(array, row)| {
            let text = array.as_string_opt::<i32>().map(|it| it.offsets());
            Some((text.or(array.as_binary_opt::<i32>().map(|it| it.offsets()))?, row))
        }));
        while !pairs.is_empty() {
            let mut bytes = 0;
            let has_room = |pair: &&Pair| {
                let before = bytes;
                for (offsets, row) in &offsets {
                    let row = row(pair) as usize;
                    bytes += (offsets[row + 1] - offsets[row]) as usize;
                }
                before < BATCH_BYTES
            };
            let count = pairs.iter().take(self.batch_rows).take_while(has_room).count();
            let (now, later) = pairs.split_at(count);
            let arrays = origins.iter().zip(schema.fields()).map(|(&origin, field)| {
                Ok(match (self.column(origin), origin) {
                    (Some((array, row)), _) => {
                        take(array, &UInt32Array::from_iter_values(now.iter().map(row)), None)?
                    }
                    (None, Origin::Matched) => {
                        let is_matched =
                            |it: &Pair| self.probe.map(|rows| rows.is_matched(it.probe));
                        Arc::new(BooleanArray::from_iter(now.iter().map(is_matched)))
                    }
                    (None, _) => new_null_array(field.data_type(), count),
                })
            });
            let arrays = arrays.collect::<Result<_>>()?;
            let options = RecordBatchOptions::new().with_row_count(Some(count));
            visit(now, RecordBatch::try_new_with_options(schema.clone(), arrays, &options)?)?;
            pairs = later;
        }
        Ok(())
    }
}

/// Expressions over columns of both sides.
pub(super) struct PairExprs {
    pub origins: Vec<Origin>,
    pub schema: SchemaRef,
    pub exprs: Vec<Arc<dyn PhysicalExpr>>,
}

impl PairExprs {
    /// Visits their values for some pairs, a batch at a time.
    pub fn evaluate(
        &self,
        blocks: Blocks<'_>,
        pairs: &[Pair],
        mut visit: impl FnMut(&[Pair], &[ArrayRef]) -> Result<()>,
    ) -> Result<()> {
        blocks.each_batch(pairs, (&self.origins, &self.schema), |pairs, batch| {
            let values = self.exprs.iter().map(|it| it.evaluate(&batch)?.into_array(pairs.len()));
            visit(pairs, &values.collect::<Result<Vec<_>, _>>().map_err(ours)?)
        })
    }
}
