//! Which columns of a query's answer say what a row of it is about.
//!
//! A violation has to be recognised after its other values have been edited. So it is known by the
//! keys that the query returns, and by what the query groups by.

use std::sync::Arc;

use datafusion::logical_expr::{Distinct, Expr, LogicalPlan};
use geostrata_model::{ColumnId, Table};

use crate::tables::scanned_view;

/// The columns that identify a row of the answer.
#[derive(Default)]
pub(super) struct Identity {
    /// Each table whose whole key is returned, with the places of the key's columns.
    pub keys: Vec<(Arc<Table>, Vec<usize>)>,
    /// The places of the other columns that the query groups by.
    pub groups: Vec<usize>,
}

/// Where a column's values come from.
#[derive(Default)]
struct Origin<'a> {
    /// The scan, its table and the column, if they are stored values.
    stored: Option<(&'a LogicalPlan, Arc<Table>, ColumnId)>,
    is_grouped: bool,
}

fn origin(plan: &LogicalPlan, index: usize) -> Origin<'_> {
    fn through<'a>(expr: &Expr, input: &'a LogicalPlan) -> Origin<'a> {
        match expr {
            Expr::Alias(alias) => through(&alias.expr, input),
            Expr::Column(column) => {
                let index = input.schema().maybe_index_of_column(column);
                index.map(|index| origin(input, index)).unwrap_or_default()
            }
            _ => Origin::default(),
        }
    }
    let width = |plan: &LogicalPlan| plan.schema().fields().len();
    match plan {
        LogicalPlan::TableScan(scan) if scan.projection.is_none() => {
            let table = scanned_view(scan).ok().flatten().map(|view| view.table().clone());
            let stored = table.and_then(|it| Some((plan, it.clone(), it.columns.get(index)?.id)));
            Origin { stored, is_grouped: false }
        }
        LogicalPlan::Projection(step) => through(&step.expr[index], &step.input),
        LogicalPlan::Distinct(Distinct::On(step)) => through(&step.select_expr[index], &step.input),
        LogicalPlan::Aggregate(step) => match step.group_expr.get(index) {
            Some(expr) => Origin { is_grouped: true, ..through(expr, &step.input) },
            None => Origin::default(),
        },
        LogicalPlan::Join(join) if width(plan) == width(&join.left) + width(&join.right) => {
            match index.checked_sub(width(&join.left)) {
                Some(index) => origin(&join.right, index),
                None => origin(&join.left, index),
            }
        }
        LogicalPlan::Filter(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Limit(_)
        | LogicalPlan::Window(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Distinct(Distinct::All(_)) => match plan.inputs()[..] {
            [input] if index < width(input) => origin(input, index),
            _ => Origin::default(),
        },
        _ => Origin::default(),
    }
}

impl Identity {
    pub fn of(plan: &LogicalPlan) -> Self {
        let origins = Vec::from_iter((0..plan.schema().fields().len()).map(|at| origin(plan, at)));
        let mut identity = Self::default();
        for (scan, table, _) in origins.iter().filter_map(|it| it.stored.as_ref()) {
            let place = |id: &ColumnId| {
                origins.iter().position(|it| {
                    matches!(&it.stored, Some((own, _, column)) if std::ptr::eq(*own, *scan) && column == id)
                })
            };
            if let Some(places) = table.key.iter().map(place).collect::<Option<Vec<_>>>()
                && identity.keys.iter().all(|(_, known)| *known != places)
            {
                identity.keys.push((table.clone(), places));
            }
        }
        let is_key = |index: &usize| identity.keys.iter().any(|(_, places)| places.contains(index));
        let groups =
            (0..origins.len()).filter(|index| origins[*index].is_grouped && !is_key(index));
        Self { groups: groups.collect(), ..identity }
    }
}
