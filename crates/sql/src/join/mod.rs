//! Spatial joins and nearest neighbours.
//!
//! One side of a join, the *probe* side, is read a block at a time. The other is *indexed*: a
//! table through its stored R-trees, anything else through R-trees that are built in memory.
//!
//! | Module | Job |
//! |---|---|
//! | `lateral` | Finds the subqueries that ask for nearest neighbours, before the optimizer runs |
//! | `node`, `condition` | The step of a logical plan, and the part of its condition that an index serves |
//! | `planner` | Finds the joins after the optimizer has run, and chooses their sides |
//! | `exec`, `work` | The step of a physical plan, and the tasks that its threads share |
//! | `relation`, `nearest` | The two kinds of task |
//! | `block`, `indexed`, `pairs` | Rows of either side, and batches made from pairs of them |

mod block;
mod condition;
mod exec;
mod indexed;
mod lateral;
mod nearest;
mod node;
mod pairs;
mod planner;
mod relation;
mod work;

pub(crate) use self::lateral::with_nearest;
pub(crate) use self::planner::Planner;
