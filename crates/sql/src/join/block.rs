//! Rows of one side of a join, with their geometries made ready.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::{Array, AsArray, BinaryArray, Float64Array, RecordBatch};
use arrow::datatypes::{DataType, Float64Type, SchemaRef};
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_expr::PhysicalExpr;
use geostrata_core::RTree;
use geostrata_model::convert::convert;
use geostrata_model::{Extent, Result, Type};

use crate::error::ours;
use crate::spatial::{self, Facts, Figure};

/// The columns of a side, and how to get what is compared from them.
pub(super) struct Layout {
    pub schema: SchemaRef,
    pub shape: Arc<dyn PhysicalExpr>,
    /// How far from a row's geometry its partners may be, if this side says that.
    pub reach: Option<Arc<dyn PhysicalExpr>>,
    /// Whether a reach below zero is an error, as in `ST_DWithin`.
    pub checks_reach: bool,
}

pub(super) struct Block {
    pub rows: RecordBatch,
    shapes: BinaryArray,
    /// None for a row whose geometry or reach is null.
    facts: Vec<Option<Facts>>,
    reaches: Option<Float64Array>,
    matched: Vec<AtomicBool>,
}

impl Block {
    pub fn new(rows: RecordBatch, layout: &Layout) -> Result<Self> {
        let count = rows.num_rows();
        let evaluate = |expr: &Arc<dyn PhysicalExpr>| {
            expr.evaluate(&rows).and_then(|value| value.into_array(count)).map_err(ours)
        };
        let mut shapes = evaluate(&layout.shape)?;
        if shapes.data_type().is_string() {
            shapes = convert(&shapes, Type::Text, Type::Geometry)?;
        }
        let shapes = arrow::compute::cast(&shapes, &DataType::Binary)?.as_binary::<i32>().clone();
        let reaches = match &layout.reach {
            Some(reach) => Some(arrow::compute::cast(&evaluate(reach)?, &DataType::Float64)?),
            None => None,
        };
        let reaches = reaches.map(|it| it.as_primitive::<Float64Type>().clone());
        let mut facts = Vec::with_capacity(count);
        for (row, wkb) in shapes.iter().enumerate() {
            let wkb = wkb.filter(|_| reaches.as_ref().is_none_or(|it| it.is_valid(row)));
            if let Some(reaches) = reaches.as_ref().filter(|_| layout.checks_reach && wkb.is_some())
            {
                spatial::reach(reaches.value(row))?;
            }
            facts.push(wkb.map(Facts::of).transpose()?);
        }
        let matched = (0..count).map(|_| AtomicBool::new(false)).collect();
        Ok(Self { rows, shapes, facts, reaches, matched })
    }

    pub fn len(&self) -> usize {
        self.facts.len()
    }

    #[inline]
    pub fn figure(&self, row: u32) -> Option<Figure<'_>> {
        let facts = self.facts[row as usize].as_ref()?;
        Some(Figure { wkb: self.shapes.value(row as usize), facts })
    }

    #[inline]
    pub fn extent(&self, row: u32) -> Option<Extent> {
        self.facts[row as usize].as_ref()?.extent
    }

    pub fn has_empty_shape(&self, row: u32) -> bool {
        self.facts[row as usize].as_ref().is_some_and(|facts| facts.extent.is_none())
    }

    /// SQL puts NaN above every number.
    #[inline]
    pub fn reach(&self, row: u32) -> Option<f64> {
        let reach = self.reaches.as_ref()?.value(row as usize);
        Some(if reach.is_nan() { f64::INFINITY } else { reach })
    }

    /// An R-tree of the extents that the rows' partners have to meet.
    pub fn tree(&self) -> RTree {
        let window = |row| {
            let reach = self.reach(row).unwrap_or(0.0).max(0.0);
            Some(spatial::surroundings(self.extent(row)?, reach))
        };
        RTree::new((0..self.len() as u32).map(window))
    }

    #[inline]
    pub fn is_matched(&self, row: u32) -> bool {
        self.matched[row as usize].load(Ordering::Relaxed)
    }

    #[inline]
    pub fn set_matched(&self, row: u32) {
        self.matched[row as usize].store(true, Ordering::Relaxed);
    }

    /// Counts it against the query's memory, with its R-tree and the edges that may be prepared.
    pub fn charge(&self, memory: &MemoryReservation) -> Result<()> {
        let each = size_of::<Option<Facts>>() + 32;
        let edges = 2 * self.shapes.value_data().len();
        memory.try_grow(self.rows.get_array_memory_size() + self.len() * each + edges).map_err(ours)
    }
}
