//! A condition on rows, in SQL or in CQL2.

mod cql2;
mod formula;
mod sight;

use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::datatypes::DataType;
use arrow::temporal_conversions::timestamp_us_to_datetime;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, ExprSchemable, Volatility, lit};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::sql::planner::{PlannerContext, SqlToRel};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, Visit, Visitor};
use datafusion::sql::sqlparser::tokenizer::TokenWithSpan;
use geostrata_core::{Filter, TableView};
use geostrata_model::quoting::{sql_name, sql_text};
use geostrata_model::{Error, Result, Table, folded};

pub(crate) use self::formula::offset;
pub use self::sight::sight;
use crate::error::ours;
use crate::fields;
use crate::language::{Budget, LANGUAGE, Names, guard_condition, guard_value, respell, typed};
use crate::narrow::narrow;
use crate::predicate::Predicate;
use crate::syntax;

const MAX_BYTES: usize = 1 << 20;
/// How much text the functions of an expression may build for a batch of rows.
const MAX_BUILT: usize = 256 << 20;

/// Turns the WKB of a geometry in a filter into WKB in the table's coordinate system.
pub type MapGeometry<'a> = &'a dyn Fn(&[u8]) -> Result<Vec<u8>>;

/// A condition on the rows of a table. Its answer for a row depends on nothing but that row.
///
/// ```
/// use geostrata_sql::Expression;
///
/// assert!(Expression::parse("height > 9 AND tag LIKE 'P%'").is_ok());
/// assert!(Expression::parse("height > (SELECT 9)").is_err());
/// let filter = "S_INTERSECTS(geom, BBOX(4, 52, 5, 53)) AND CASEI(owner) = CASEI('City')";
/// assert!(Expression::parse_cql2(filter, 32, &|wkb| Ok(wkb.to_vec())).is_ok());
/// ```
#[derive(Clone)]
pub struct Expression {
    text: Arc<str>,
    parts: Arc<[Part]>,
}

/// One of the conditions that AND joins.
struct Part {
    tree: ast::Expr,
    /// The table that it is about, if it says so, as in `parcels.area > 5`.
    table: Option<String>,
}

impl Expression {
    /// Reads what would follow WHERE in SQL.
    pub fn parse(text: &str) -> Result<Self> {
        syntax::with_room(|| Self::of(text, syntax::tokens(short(text)?)?, syntax::MAX_DEPTH))
    }

    /// The condition that a column's geometry intersects another, which may be of any size.
    /// Arcs count as their nearest straight edges.
    pub fn intersecting(column: &str, wkt: &str) -> Result<Self> {
        let text = format!(
            "ST_Intersects(ST_CurveToLine({}), ST_GeomFromText({}))",
            sql_name(column),
            sql_text(wkt)
        );
        syntax::with_room(|| Self::of(&text, syntax::tokens(&text)?, syntax::MAX_DEPTH))
    }

    /// Reads CQL2 text of at most `max_depth` levels. Its geometries go through `map_geometry`.
    pub fn parse_cql2(text: &str, max_depth: usize, map_geometry: MapGeometry<'_>) -> Result<Self> {
        Self::of(text, cql2::respell(short(text)?, map_geometry)?, max_depth.min(syntax::MAX_DEPTH))
    }

    fn of(text: &str, tokens: Vec<TokenWithSpan>, depth: usize) -> Result<Self> {
        let mut parser = syntax::parser(tokens, depth)?;
        let tree = parser.parse_expr().map_err(syntax::unreadable)?;
        syntax::end(&parser, "AND, OR or the end")?;
        let part = |mut tree: ast::Expr| {
            syntax::tidy(&mut tree, depth)?;
            let mut survey = Survey(None);
            let refusal = tree.visit(&mut survey).break_value();
            refusal.map_or(Ok(Part { tree, table: survey.0 }), Err)
        };
        let parts = syntax::operands(tree, &BinaryOperator::And).into_iter().map(part);
        Ok(Self { text: text.trim().into(), parts: parts.collect::<Result<_>>()? })
    }

    /// Leaves in `view` only the rows that meet it, and adds to `filter` the keys, equalities and
    /// extent that follow from it. It is never tested on a row that the view hides already.
    pub fn apply(&self, view: TableView, filter: &mut Filter) -> Result<TableView> {
        let table = view.table();
        self.check_tables(&[table])?;
        let expr = self.plan(table)?.unwrap_or(lit(true));
        narrow(table, &expr, &|_| true, filter);
        let predicate = Arc::new(Predicate::new(&expr, table)?);
        Ok(view.only(predicate))
    }

    /// Fails if it is about a table other than these.
    fn check_tables(&self, tables: &[&Table]) -> Result<()> {
        let mut named = self.parts.iter().filter_map(|part| part.table.as_ref());
        named.find(|name| !tables.iter().any(|table| table.is_named(name))).map_or(Ok(()), |name| {
            Err(Error::invalid(format!(
                "the expression is about {name:?}, which is not being read"
            ))
            .with_hint("a column with a dot in its name goes in double quotes"))
        })
    }

    /// The parts that concern a table, with their types checked and constants worked out.
    fn plan(&self, table: &Table) -> Result<Option<Expr>> {
        let concerns = |part: &&Part| part.table.as_ref().is_none_or(|name| table.is_named(name));
        let trees = self.parts.iter().filter(concerns).map(|part| part.tree.clone()).collect();
        let tree = syntax::chain(trees, &BinaryOperator::And);
        let planned = tree.map(|tree| plan(tree, table, Planning::Condition).map(|(expr, _)| expr));
        planned.transpose().map_err(|error| error.in_table(&table.name))
    }
}

fn short(text: &str) -> Result<&str> {
    let long = || Error::invalid(format!("an expression may have at most {MAX_BYTES} bytes"));
    (text.len() <= MAX_BYTES).then_some(text).ok_or_else(long)
}

/// What an expression is planned as.
#[derive(Clone, Copy, PartialEq)]
enum Planning {
    Condition,
    Value,
    /// A value that may depend on the time, which is this, and on chance.
    ValueAt(jiff::Timestamp),
}

/// The expression with its types checked and constants worked out, and the columns that it is over.
fn plan(mut tree: ast::Expr, table: &Table, planning: Planning) -> Result<(Expr, Arc<DFSchema>)> {
    let now = if let Planning::ValueAt(now) = planning { Some(now) } else { None };
    respell(&mut tree)?;
    let schema = fields::schema(table.columns.iter().map(|column| &column.field));
    let name = datafusion::common::TableReference::bare(folded(&table.name));
    let schema = Arc::new(DFSchema::try_from_qualified_schema(name, &schema).map_err(ours)?);
    let expr = SqlToRel::new(&Names(None)).sql_to_expr(tree, &schema, &mut PlannerContext::new());
    let expr = expr.map_err(ours)?;
    let mut refusal = None;
    expr.apply(|part| {
        refusal = match part {
            Expr::ScalarFunction(call)
                if now.is_none() && call.func.signature().volatility != Volatility::Immutable =>
            {
                Some(format!("{}() has no place here, as its value changes", call.name()))
            }
            Expr::AggregateFunction(_) | Expr::WindowFunction(_) | Expr::Placeholder(_) => {
                Some("an expression can only look at one row".to_owned())
            }
            _ => return Ok(TreeNodeRecursion::Continue),
        };
        Ok(TreeNodeRecursion::Stop)
    })
    .map_err(ours)?;
    refusal.map_or(Ok(()), |text| Err(Error::invalid(text)))?;
    let options = &LANGUAGE.options;
    let budget = Budget::new(MAX_BUILT, options.execution.batch_size.get(), false);
    let expr = expr.transform_up(|part| typed(part, &schema).map(Transformed::yes));
    let guard = if planning == Planning::Condition { guard_condition } else { guard_value };
    let expr = expr.and_then(|expr| guard(expr.data, &schema)).map_err(ours)?;
    let expr = expr.transform_up(|part| Ok(budget.charge(part, &schema))).map_err(ours)?.data;
    let now = now.and_then(|now| timestamp_us_to_datetime(now.as_microsecond()));
    let context = SimplifyContext::builder()
        .with_schema(schema.clone())
        .with_query_execution_start_time(now.map(|now| now.and_utc()));
    let simplifier = ExprSimplifier::new(context.with_config_options(options.clone()).build());
    let expr = simplifier.coerce(expr, &schema).map_err(ours)?;
    if planning == Planning::Condition
        && !matches!(expr.get_type(&schema).map_err(ours)?, DataType::Boolean | DataType::Null)
    {
        return Err(Error::invalid("the expression is not true or false")
            .with_hint("compare it with something, as in height > 9"));
    }
    Ok((simplifier.simplify(expr).map_err(ours)?, schema))
}

/// Refuses subqueries, and finds the table that columns are said to be of.
struct Survey(Option<String>);

impl Visitor for Survey {
    type Break = Error;

    fn pre_visit_query(&mut self, _: &ast::Query) -> ControlFlow<Error> {
        ControlFlow::Break(Error::invalid("an expression cannot hold a query"))
    }

    fn pre_visit_expr(&mut self, expr: &ast::Expr) -> ControlFlow<Error> {
        if let ast::Expr::CompoundIdentifier(names) = expr
            && let [table, ..] = &names[..]
            && self.0.replace(table.value.clone()).is_some_and(|other| other != table.value)
        {
            return ControlFlow::Break(
                Error::invalid("one condition is about two tables")
                    .with_hint("give each table its own, and join them with AND"),
            );
        }
        ControlFlow::Continue(())
    }
}

/// As it was written.
impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl fmt::Debug for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Expression").field(&self.text).finish()
    }
}
