//! The parts that several reports share.

mod outcome;
mod rows;

pub use self::outcome::{ConflictSummary, Renumbered, TableChange, Written};
pub use self::rows::{Cells, ColumnInfo, Layout, RowChange, Shape};
pub(crate) use self::rows::{RowWriter, shape_of};
