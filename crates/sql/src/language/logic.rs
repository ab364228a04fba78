//! Keeps DataFusion's simplifier from conditions that it gets wrong.
//!
//! It merges IN lists as if they were sets of constants and nothing were null, so that
//! `x IN (1, 2) AND x IN (3, 4)` becomes false and `x NOT IN (1) OR x NOT IN (2)` true. It also
//! makes such lists from chains of OR, and such chains from a CASE. Its rules are sound only where
//! null counts as false and the lists hold constants. Elsewhere the operands are hidden from it.

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result as Outcome;
use datafusion::logical_expr::{Expr, ExprSchemable, Operator};

use super::same::Same;

/// Guards a condition that keeps a row only if it is true, as that of WHERE or ON does.
pub(crate) fn guard_condition(condition: Expr, schema: &DFSchema) -> Outcome<Expr> {
    guard_part(condition, false, schema)
}

fn guard_part(part: Expr, is_alternative: bool, schema: &DFSchema) -> Outcome<Expr> {
    let is_constant = |value: &Expr| {
        let value = if let Expr::Cast(cast) = value { &cast.expr } else { value };
        value.as_literal().is_some_and(|literal| !literal.is_null())
    };
    let is_sound = match &part {
        Expr::BinaryExpr(both) if both.op.is_logic_operator() => {
            let is_alternative = is_alternative || both.op == Operator::Or;
            let guard = |side| guard_part(side, is_alternative, schema).map(Transformed::yes);
            return Ok(part.map_children(guard)?.data);
        }
        Expr::BinaryExpr(both) if both.op == Operator::Eq && is_alternative => {
            is_constant(&both.left) || is_constant(&both.right) || joins(&part)
        }
        Expr::InList(among) => !among.negated && among.list.iter().all(is_constant),
        _ => true,
    };
    let part = part.map_children(|value| guard_value(value, schema).map(Transformed::yes))?.data;
    Ok(if is_sound { part } else { Same::plain(part) })
}

/// Whether two tables are compared, which the optimizer has to see in order to join by hash.
fn joins(equality: &Expr) -> bool {
    let columns = Vec::from_iter(equality.column_refs());
    columns.iter().any(|column| column.relation != columns[0].relation)
}

/// Guards an expression in which null and false differ.
pub(crate) fn guard_value(value: Expr, schema: &DFSchema) -> Outcome<Expr> {
    let hide_operands =
        |whole: Expr| whole.map_children(|operand| Ok(Transformed::yes(Same::plain(operand))));
    let guarded = value.transform_up(|part| match &part {
        Expr::InList(_) => Ok(Transformed::yes(Same::plain(part))),
        Expr::BinaryExpr(both) if both.op.is_logic_operator() => hide_operands(part),
        Expr::Case(_) if part.get_type(schema)? == DataType::Boolean => hide_operands(part),
        _ => Ok(Transformed::no(part)),
    });
    Ok(guarded?.data)
}
