//! A spatial join as a step of a logical plan.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field as ArrowField};
use datafusion::common::{DFSchema, DFSchemaRef};
use datafusion::error::Result as Outcome;
use datafusion::logical_expr::{
    Expr, Extension, JoinType, LogicalPlan, SortExpr, UserDefinedLogicalNodeCore, build_join_schema,
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct SpatialJoin {
    pub sides: [LogicalPlan; 2],
    pub kind: JoinType,
    pub condition: Expr,
    pub nearest: Option<Nearest>,
    pub schema: DFSchemaRef,
}

/// Limits each row of the left side to its first partners in an order that starts with distance.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Nearest {
    pub order: Vec<SortExpr>,
    pub skip: usize,
    pub fetch: usize,
    /// The name of a last column, which says whether the row has a partner.
    pub found: String,
}

impl SpatialJoin {
    pub fn new(
        sides: [LogicalPlan; 2],
        kind: JoinType,
        condition: Expr,
        nearest: Option<Nearest>,
    ) -> Outcome<Self> {
        let mut schema = build_join_schema(sides[0].schema(), sides[1].schema(), &kind)?;
        if let Some(nearest) = &nearest {
            let found = vec![ArrowField::new(&nearest.found, DataType::Boolean, false)];
            let found = DFSchema::from_unqualified_fields(found.into(), Default::default())?;
            schema = schema.join(&found)?;
        }
        Ok(Self { sides, kind, condition, nearest, schema: Arc::new(schema) })
    }

    pub fn into_plan(self) -> LogicalPlan {
        LogicalPlan::Extension(Extension { node: Arc::new(self) })
    }
}

impl PartialOrd for SpatialJoin {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

impl UserDefinedLogicalNodeCore for SpatialJoin {
    fn name(&self) -> &str {
        "SpatialJoin"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        self.sides.iter().collect()
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        let order = self.nearest.iter().flat_map(|it| &it.order).map(|key| key.expr.clone());
        [self.condition.clone()].into_iter().chain(order).collect()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} SpatialJoin: {}", self.kind, self.condition)?;
        self.nearest.iter().try_for_each(|it| write!(f, ", nearest {}", it.fetch))
    }

    fn with_exprs_and_inputs(&self, exprs: Vec<Expr>, inputs: Vec<LogicalPlan>) -> Outcome<Self> {
        let mut exprs = exprs.into_iter().map(|expr| expr.unalias_nested().data);
        let condition = exprs.next().expect("the condition is the first expression");
        let mut nearest = self.nearest.clone();
        let order = nearest.iter_mut().flat_map(|it| &mut it.order);
        order.zip(exprs).for_each(|(key, expr)| key.expr = expr);
        Self::new(inputs.try_into().expect("a join has two sides"), self.kind, condition, nearest)
    }

    // Only joins to nearest neighbours meet the optimizer, and they have the columns of both sides.
    fn necessary_children_exprs(&self, wanted: &[usize]) -> Option<Vec<Vec<usize>>> {
        let [left, right] = self.sides.each_ref().map(|side| side.schema().fields().len());
        let among = |start: usize, count: usize| {
            let own = wanted.iter().filter_map(|column| column.checked_sub(start));
            own.filter(|&column| column < count).collect()
        };
        self.nearest.as_ref().map(|_| vec![among(0, left), among(left, right)])
    }
}
