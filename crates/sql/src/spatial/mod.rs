//! The `ST_` functions. Each takes and gives WKB, and passes the coordinate system on.

mod aggregate;
mod borrowed;
mod call;
mod catalog;
mod overlay;
mod planar;
mod relate;
mod transform;

use std::sync::Arc;

use datafusion::logical_expr::ScalarUDF;

pub(crate) use self::aggregate::aggregates;
pub(crate) use self::planar::{collect, from_text, rectangle};
pub(crate) use self::relate::NEED_CONTACT;

pub(crate) fn scalars() -> Vec<Arc<ScalarUDF>> {
    let all = catalog::functions().into_iter().chain(relate::functions());
    all.chain(borrowed::functions()).map(|function| Arc::new(function.into())).collect()
}
