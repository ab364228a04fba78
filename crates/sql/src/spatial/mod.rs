//! The `ST_` functions. Each takes and gives WKB, and passes the coordinate system on.

mod aggregate;
mod arrangement;
mod borrowed;
mod call;
mod catalog;
mod dump;
mod edges;
mod figure;
mod geodesic;
mod linear;
mod overlay;
mod parts;
mod planar;
mod relate;
mod simplify;
mod snap;
mod split;
pub(crate) mod topology;
pub(crate) mod transform;
mod valid;

use std::sync::Arc;

use datafusion::logical_expr::ScalarUDF;

pub(crate) use self::aggregate::aggregates;
pub(crate) use self::dump::{
    USAGE as DUMP_USAGE, name_field as name_dump_field, spell_out as spell_out_dump,
};
pub(crate) use self::figure::{Facts, Figure};
pub(crate) use self::planar::{collect, from_text, rectangle};
pub(crate) use self::relate::{Graphs, Relation, are_within, reach, surroundings};

pub(crate) fn scalars() -> Vec<Arc<ScalarUDF>> {
    let all = catalog::functions().into_iter().chain(relate::functions());
    let all = all.chain(geodesic::functions()).chain(borrowed::functions());
    all.map(ScalarUDF::from).chain(dump::functions()).map(Arc::new).collect()
}
