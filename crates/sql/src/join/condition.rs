//! The part of a join's condition that an index can serve.

use datafusion::common::DFSchema;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{Expr, Operator};

use crate::spatial::Relation;

/// The schemas of the left and the right side, which are sides 0 and 1.
pub(super) type Schemas<'a> = [&'a DFSchema; 2];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Test {
    /// The relation, and the side of its first argument.
    Relation(Relation, usize),
    /// The geometries are within a distance of each other.
    Within,
}

pub(super) struct Indexable<'a> {
    pub test: Test,
    /// The geometry of each side.
    pub shapes: [&'a Expr; 2],
    /// The distance of [`Test::Within`].
    pub reach: Option<&'a Expr>,
    /// Whether the test is all that the condition says, rather than something that it implies.
    pub is_exact: bool,
}

/// Whether an expression can be worked out from one side alone, once for each of its rows.
pub(super) fn is_of(expr: &Expr, side: &DFSchema) -> bool {
    !expr.is_volatile() && expr.column_refs().iter().all(|column| side.has_column(column))
}

/// The first two arguments of a call by side, and the side of the first. Only the left geometry
/// may be a constant.
pub(super) fn shapes<'a>(
    call: &'a ScalarFunction,
    [left, right]: Schemas<'_>,
) -> Option<([&'a Expr; 2], usize)> {
    let [a, b, ..] = &call.args[..] else { return None };
    let fits = |a: &Expr, b: &Expr| is_of(a, left) && is_of(b, right) && b.any_column_refs();
    if fits(a, b) { Some(([a, b], 0)) } else { fits(b, a).then_some(([b, a], 1)) }
}

pub(super) fn called<'a>(expr: &'a Expr, name: &str) -> Option<&'a ScalarFunction> {
    if let Expr::ScalarFunction(call) = expr { (call.name() == name).then_some(call) } else { None }
}

/// What an index can do for one of the conditions that are joined by AND.
pub(super) fn indexable<'a>(part: &'a Expr, schemas: Schemas<'_>) -> Option<Indexable<'a>> {
    let (call, reach, is_exact) = match part {
        Expr::ScalarFunction(call) if call.name() == "st_dwithin" => (call, call.args.get(2), true),
        Expr::ScalarFunction(call) => (call, None, call.name() != "st_relate"),
        Expr::BinaryExpr(both) => {
            let (distance, reach) = match both.op {
                Operator::Lt | Operator::LtEq => (&both.left, &both.right),
                Operator::Gt | Operator::GtEq => (&both.right, &both.left),
                _ => return None,
            };
            (called(distance, "st_distance")?, Some(&**reach), false)
        }
        _ => return None,
    };
    let (shapes, first) = shapes(call, schemas)?;
    let test = match reach {
        Some(reach) => schemas.iter().any(|side| is_of(reach, side)).then_some(Test::Within)?,
        None if is_exact => Test::Relation(Relation::named(call.name())?, first),
        None => {
            needs_contact(call.args.get(2)?)?.then_some(Test::Relation(Relation::Intersects, 0))?
        }
    };
    Some(Indexable { test, shapes, reach, is_exact })
}

/// Whether a DE-9IM pattern has an interior or a boundary meet another.
fn needs_contact(pattern: &Expr) -> Option<bool> {
    let pattern = pattern.as_literal()?.try_as_str()??.as_bytes();
    Some(pattern.len() == 9 && [0, 1, 3, 4].iter().any(|&cell| b"T012".contains(&pattern[cell])))
}
