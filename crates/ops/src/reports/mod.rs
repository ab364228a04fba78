//! The parts that several reports share.

mod outcome;
mod rows;
mod violations;

pub use self::outcome::{ConflictSummary, Renumbered, TableChange, Written};
pub use self::rows::{Cells, ColumnInfo, Layout, RowChange, Shape};
pub(crate) use self::rows::{RowWriter, shape_of};
pub use self::violations::ViolationInfo;
pub(crate) use self::violations::violation_rows;
