//! What is put another way in the syntax tree, because DataFusion would plan it wrongly.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, Expr, TableFactor, VisitMut, VisitorMut,
};
use geostrata_model::{Error, Result};

use super::AGGREGATES;
use super::numbers::{DIGITS, loses_digits};
use super::percentile;
use super::same::Named;
use crate::syntax::chain;

/// Prepares a statement or an expression for the planner.
pub(crate) fn respell(tree: &mut impl VisitMut) -> Result<()> {
    tree.visit(&mut Respell::default()).break_value().map_or(Ok(()), Err)
}

#[derive(Default)]
struct Respell {
    /// How many calls of aggregates and window functions are around the expression.
    aggregates: usize,
}

fn is_aggregate(expr: &Expr) -> bool {
    matches!(expr, Expr::Function(call)
        if call.over.is_some() || AGGREGATES.contains_key(&call.name.to_string()))
}

fn text(text: String) -> Expr {
    Expr::value(ast::Value::SingleQuotedString(text))
}

fn label(expr: &mut Expr, label: String) {
    *expr = call(Named::NAME, vec![std::mem::replace(expr, Expr::Tuple(Vec::new())), text(label)]);
}

impl VisitorMut for Respell {
    type Break = Error;

    /// With constant arguments LATERAL means nothing, and DataFusion would name the scan otherwise.
    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Error> {
        use ast::{FunctionArg::Unnamed, FunctionArgExpr};
        let is_constant = |it: &_| matches!(it, Unnamed(FunctionArgExpr::Expr(Expr::Value(_))));
        if let TableFactor::Function { name, args, alias, with_ordinality: false, .. } = table
            && args.iter().all(is_constant)
        {
            *table = TableFactor::Table {
                name: name.clone(),
                alias: alias.take(),
                args: Some(ast::TableFunctionArgs { args: std::mem::take(args), settings: None }),
                with_hints: Vec::new(),
                version: None,
                with_ordinality: false,
                partitions: Vec::new(),
                json_path: None,
                sample: None,
                index_hints: Vec::new(),
            };
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        if let Some(respelled) = percentile::respelled(expr) {
            *expr = respelled;
        }
        self.aggregates += usize::from(is_aggregate(expr));
        match compare_rows(expr) {
            Ok(Some(comparison)) => *expr = comparison,
            Ok(None) => {}
            Err(error) => return ControlFlow::Break(error),
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        self.aggregates -= usize::from(is_aggregate(expr));
        match &*expr {
            Expr::Value(value) => {
                if let ast::Value::Number(digits, _) = &value.value
                    && loses_digits(digits)
                {
                    *expr = call(DIGITS, vec![text(digits.clone())]);
                }
            }
            Expr::Cast { kind, data_type, .. } => {
                let is_try = matches!(kind, ast::CastKind::TryCast | ast::CastKind::SafeCast);
                let ty = format!("::{}{data_type}", if is_try { "try " } else { "" });
                label(expr, ty);
            }
            Expr::Nested(inner)
                if self.aggregates > 0 && matches!(**inner, Expr::BinaryOp { .. }) =>
            {
                label(expr, String::new());
            }
            Expr::Exists { .. }
            | Expr::InSubquery { .. }
            | Expr::AnyOp { .. }
            | Expr::AllOp { .. }
                if self.aggregates > 0 =>
            {
                let mut hasher = DefaultHasher::new();
                expr.hash(&mut hasher);
                label(expr, format!(" {:x}", hasher.finish()));
            }
            Expr::BinaryOp { left, op: BinaryOperator::BitwiseXor, right } => {
                *expr = call("power", vec![(**left).clone(), (**right).clone()]);
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

pub(super) fn call(name: &str, arguments: Vec<Expr>) -> Expr {
    let argument = |value| ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(value));
    Expr::Function(ast::Function {
        name: vec![ast::Ident::new(name)].into(),
        uses_odbc_syntax: false,
        parameters: ast::FunctionArguments::None,
        args: ast::FunctionArguments::List(ast::FunctionArgumentList {
            duplicate_treatment: None,
            args: arguments.into_iter().map(argument).collect(),
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

pub(super) fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) }
}

fn not_if(negated: bool, condition: Expr) -> Expr {
    match negated {
        true => Expr::UnaryOp { op: ast::UnaryOperator::Not, expr: Box::new(condition) },
        false => condition,
    }
}

/// The most values in a row that is compared by order. Each adds a level to the condition.
const MAX_ORDERED: usize = 16;

/// A comparison of rows such as `(a, b) < (1, 2)`, value by value. DataFusion compares rows as
/// structs, in which one null equals another.
fn compare_rows(expr: &Expr) -> Result<Option<Expr>> {
    use BinaryOperator::{And, Eq, Gt, GtEq, Lt, LtEq, NotEq, Or};
    let is_row = |side: &Expr| matches!(side, Expr::Tuple(_));
    let all = |parts: Vec<Expr>, op| chain(parts, &op).ok_or_else(unsupported);
    let equal = |left: &Expr, right: &Expr| {
        all(pairs(left, right)?.map(|(a, b)| binary(a, Eq, b)).collect(), And)
    };
    Ok(Some(match expr {
        Expr::BinaryOp { left, op, right } if is_row(left) || is_row(right) => {
            let strictly = match op {
                Eq | NotEq => return Ok(Some(not_if(*op == NotEq, equal(left, right)?))),
                Lt | LtEq => Lt,
                Gt | GtEq => Gt,
                _ => return Err(unsupported()),
            };
            let mut values = Vec::from_iter(pairs(left, right)?);
            let last = values.pop().filter(|_| values.len() < MAX_ORDERED);
            let (a, b) = last.ok_or_else(unsupported)?;
            values.into_iter().rfold(binary(a, op.clone(), b), |rest, (a, b)| {
                let decided = binary(a.clone(), strictly.clone(), b.clone());
                binary(decided, Or, binary(binary(a, Eq, b), And, rest))
            })
        }
        Expr::InList { expr: row, list, negated } if is_row(row) => {
            let options = list.iter().map(|option| equal(row, option)).collect::<Result<_>>()?;
            not_if(*negated, all(options, Or)?)
        }
        Expr::IsDistinctFrom(left, right) | Expr::IsNotDistinctFrom(left, right)
            if is_row(left) =>
        {
            let same = |(a, b)| Expr::IsNotDistinctFrom(Box::new(a), Box::new(b));
            let same = all(pairs(left, right)?.map(same).collect(), And)?;
            not_if(matches!(expr, Expr::IsDistinctFrom(..)), same)
        }
        Expr::IsNull(row) | Expr::IsNotNull(row) if is_row(row) => {
            let test = if matches!(expr, Expr::IsNull(_)) { Expr::IsNull } else { Expr::IsNotNull };
            all(pairs(row, row)?.map(|(value, _)| test(Box::new(value))).collect(), And)?
        }
        Expr::Between { expr: row, .. } | Expr::InSubquery { expr: row, .. } if is_row(row) => {
            return Err(unsupported());
        }
        _ => return Ok(None),
    }))
}

/// The values of two rows of one length. A row inside a row is refused, since each level would
/// multiply the size of the condition.
fn pairs(left: &Expr, right: &Expr) -> Result<impl Iterator<Item = (Expr, Expr)>> {
    let (Expr::Tuple(left), Expr::Tuple(right)) = (left, right) else { return Err(unsupported()) };
    let holds_row = |value: &Expr| {
        let find = |part: &Expr| match part {
            Expr::Tuple(_) => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        };
        ast::visit_expressions(value, find).is_break()
    };
    if left.len() != right.len() || left.iter().chain(right).any(holds_row) {
        return Err(unsupported());
    }
    Ok(left.clone().into_iter().zip(right.clone()))
}

fn unsupported() -> Error {
    Error::invalid("a row of values can only be compared with rows of as many values")
        .with_hint("compare the values one by one; for a subquery, do so inside EXISTS")
}
