//! The functions, types and rules that queries and expressions share.

mod budget;
mod choice;
mod numbers;
mod same;
mod sum;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, Field as ArrowField, FieldRef, SchemaRef};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, ScalarValue, TableReference};
use datafusion::config::ConfigOptions;
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::provider_as_source;
use datafusion::error::Result as Outcome;
use datafusion::execution::SessionStateDefaults as Defaults;
use datafusion::logical_expr::expr_rewriter::FunctionRewrite;
use datafusion::logical_expr::planner::{
    ContextProvider, ExprPlanner, PlannerResult, RawBinaryExpr, TypePlanner,
};
use datafusion::logical_expr::{
    AggregateUDF, Expr, ExprSchemable, HigherOrderUDF, ScalarUDF, TableSource, WindowUDF, cast, lit,
};
use datafusion::sql::sqlparser::ast::{self, TimezoneInfo};
use geostrata_model::{Error, Result, Type};

pub(crate) use self::budget::Budget;
pub(crate) use self::choice::{keep_geometry, merged};
use self::numbers::exact;
pub(crate) use self::numbers::keep_digits;
use crate::error::theirs;
use crate::spatial;

/// Everything that is the same for every query. It is made on first use.
pub(crate) struct Language {
    scalars: HashMap<String, Arc<ScalarUDF>>,
    pub aggregates: HashMap<String, Arc<AggregateUDF>>,
    windows: HashMap<String, Arc<WindowUDF>>,
    planners: Vec<Arc<dyn ExprPlanner>>,
    pub options: Arc<ConfigOptions>,
}

fn by_name<F>(all: Vec<Arc<F>>, names: fn(&F) -> (&str, &[String])) -> HashMap<String, Arc<F>> {
    let mut found = HashMap::new();
    for function in &all {
        let (name, aliases) = names(function);
        let names = aliases.iter().map(String::as_str).chain([name]);
        found.extend(names.map(|name| (name.to_owned(), function.clone())));
    }
    found
}

pub(crate) static LANGUAGE: LazyLock<Language> = LazyLock::new(|| {
    let mut options = ConfigOptions::new();
    options.sql_parser.enable_ident_normalization = false;
    options.sql_parser.map_string_types_to_utf8view = false;
    options.execution.time_zone = Some("UTC".to_owned());
    // A scan gives each core its share, and takes its conditions when it is planned.
    options.optimizer.enable_round_robin_repartition = false;
    options.optimizer.enable_join_dynamic_filter_pushdown = false;
    options.optimizer.enable_topk_dynamic_filter_pushdown = false;
    options.optimizer.enable_aggregate_dynamic_filter_pushdown = false;
    // Metadata is lost and found again on the way through a plan.
    options.execution.skip_physical_aggregate_schema_check = true;
    let configured =
        |f: Arc<ScalarUDF>| f.inner().with_updated_config(&options).map_or(f, Arc::new);
    let scalars = Defaults::default_scalar_functions().into_iter().map(configured);
    // Of two functions with one name, the later counts.
    let own = [choice::coalesce(), Arc::new(numbers::digits())];
    let scalars = scalars.chain(own).chain(spatial::scalars()).collect();
    let own = vec![Arc::new(sum::Sum::default().into())];
    let aggregates = [Defaults::default_aggregate_functions(), own, spatial::aggregates()].concat();
    let mut planners = Defaults::default_expr_planners();
    planners.push(Arc::new(Rules));
    Language {
        scalars: by_name(scalars, |f| (f.name(), f.aliases())),
        aggregates: by_name(aggregates, |f| (f.name(), f.aliases())),
        windows: by_name(Defaults::default_window_functions(), |f| (f.name(), f.aliases())),
        planners,
        options: Arc::new(options),
    }
});

/// Finds the tables that a statement names.
pub(crate) trait Tables {
    fn table(&self, name: &TableReference) -> Result<Arc<dyn TableSource>>;
    fn function(&self, name: &str, arguments: &[Expr]) -> Result<Arc<dyn TableSource>>;
}

/// What names mean to the planner. These tables are all that it can reach: it knows of no files.
pub(crate) struct Names<'a>(pub Option<&'a dyn Tables>);

impl Names<'_> {
    fn tables(&self) -> Result<&dyn Tables> {
        self.0.ok_or_else(|| Error::invalid("an expression cannot read a table"))
    }
}

impl ContextProvider for Names<'_> {
    fn get_table_source(&self, name: TableReference) -> Outcome<Arc<dyn TableSource>> {
        self.tables().and_then(|tables| tables.table(&name)).map_err(theirs)
    }

    fn get_table_function_source(
        &self,
        name: &str,
        arguments: Vec<Expr>,
    ) -> Outcome<Arc<dyn TableSource>> {
        self.tables().and_then(|tables| tables.function(name, &arguments)).map_err(theirs)
    }

    fn create_cte_work_table(&self, name: &str, of: SchemaRef) -> Outcome<Arc<dyn TableSource>> {
        Ok(provider_as_source(Arc::new(CteWorkTable::new(name, of))))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &LANGUAGE.planners
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        Some(Arc::new(Rules))
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        LANGUAGE.scalars.get(name).cloned()
    }

    fn get_higher_order_meta(&self, _: &str) -> Option<Arc<HigherOrderUDF>> {
        None
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        LANGUAGE.aggregates.get(name).cloned()
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        LANGUAGE.windows.get(name).cloned()
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        &LANGUAGE.options
    }

    fn udf_names(&self) -> Vec<String> {
        LANGUAGE.scalars.keys().cloned().collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udaf_names(&self) -> Vec<String> {
        LANGUAGE.aggregates.keys().cloned().collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        LANGUAGE.windows.keys().cloned().collect()
    }
}

/// Where the language differs from DataFusion's own.
#[derive(Debug)]
pub(crate) struct Rules;

/// Times are in microseconds, as stored. Nanoseconds would end in the year 2262.
impl TypePlanner for Rules {
    fn plan_type_field(&self, named: &ast::DataType) -> Outcome<Option<FieldRef>> {
        let ty = match named {
            ast::DataType::Timestamp(_, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone) => {
                Type::Instant
            }
            ast::DataType::Timestamp(..) | ast::DataType::Datetime(_) => Type::Timestamp,
            ast::DataType::Time(_, TimezoneInfo::None) => Type::Time,
            _ => return Ok(None),
        };
        Ok(Some(Arc::new(ArrowField::new("", ty.arrow(), true))))
    }
}

/// Whole numbers are added, subtracted, multiplied and shifted in 64 bits, and fail instead of wrapping.
/// Beside a decimal, a literal such as `0.1` is a decimal too.
impl ExprPlanner for Rules {
    fn plan_binary_op(
        &self,
        mut expr: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Outcome<PlannerResult<RawBinaryExpr>> {
        if expr.op == ast::BinaryOperator::StringConcat {
            return Ok(PlannerResult::Original(expr));
        }
        let is_decimal = |side: &Expr| side.get_type(schema).is_ok_and(|ty| ty.is_decimal());
        if let Some(exact) = exact(&expr.right).filter(|_| is_decimal(&expr.left)) {
            expr.right = exact;
        } else if let Some(exact) = exact(&expr.left).filter(|_| is_decimal(&expr.right)) {
            expr.left = exact;
        }
        // DataFusion would make a decimal of the float, and so cut it off after 15 places.
        let is_float = |side: &Expr| side.get_type(schema).is_ok_and(|ty| ty.is_floating());
        if is_decimal(&expr.left) && is_float(&expr.right) {
            expr.left = cast(expr.left, DataType::Float64);
        } else if is_float(&expr.left) && is_decimal(&expr.right) {
            expr.right = cast(expr.right, DataType::Float64);
        }
        let (date, days) = match (expr.left.get_type(schema), expr.right.get_type(schema)) {
            (Ok(DataType::Date32), Ok(ty)) if ty.is_integer() => (Some(&expr.left), &expr.right),
            (Ok(ty), Ok(DataType::Date32))
                if ty.is_integer() && expr.op == ast::BinaryOperator::Plus =>
            {
                (Some(&expr.right), &expr.left)
            }
            _ => (None, &expr.right),
        };
        if let Some(moved) = date.and_then(|date| numbers::moved_date(&expr.op, date, days)) {
            return Ok(PlannerResult::Planned(moved));
        }
        let both = |test: fn(&DataType) -> bool| {
            [&expr.left, &expr.right].iter().all(|it| it.get_type(schema).is_ok_and(|ty| test(&ty)))
        };
        let (signed, unsigned) =
            (both(DataType::is_signed_integer), both(DataType::is_unsigned_integer));
        Ok(match numbers::checked(&expr.op) {
            Some(checked) if signed => {
                PlannerResult::Planned(checked.call(vec![expr.left, expr.right]))
            }
            // Ranks and row numbers have no sign, but their differences do.
            Some(checked) if unsigned => {
                let sides = [expr.left, expr.right].map(|side| cast(side, DataType::Int64));
                PlannerResult::Planned(checked.call(sides.into()))
            }
            _ => PlannerResult::Original(expr),
        })
    }
}

/// A literal takes the type of what it is compared with: text that of a time or a boolean, and a
/// number that of a decimal or a 32-bit float, so that a cell shown as `0.1` equals `0.1`.
impl FunctionRewrite for Rules {
    fn name(&self) -> &str {
        "literals"
    }

    fn rewrite(
        &self,
        mut expr: Expr,
        schema: &DFSchema,
        _: &ConfigOptions,
    ) -> Outcome<Transformed<Expr>> {
        let mut changed = false;
        let is_decimal = |value: &Expr| value.get_type(schema).is_ok_and(|ty| ty.is_decimal());
        let choices = choice::choices(&mut expr);
        if choices.iter().any(|choice| is_decimal(choice)) {
            for choice in choices {
                if let Some(exact) = exact(choice) {
                    (*choice, changed) = (exact, true);
                }
            }
        }
        let mut adapt = |literal: &mut Expr, to: &Expr| -> Outcome<()> {
            if let Some(exact) = exact(literal).filter(|_| is_decimal(to)) {
                (*literal, changed) = (exact, true);
            }
            let Expr::Literal(value @ (ScalarValue::Utf8(_) | ScalarValue::Float64(_)), _) =
                literal
            else {
                return Ok(());
            };
            let Ok(ty) = to.get_type(schema) else { return Ok(()) };
            if match value {
                ScalarValue::Utf8(_) => ty.is_temporal() || ty == DataType::Boolean,
                _ => ty == DataType::Float32,
            } {
                (*literal, changed) = (lit(value.cast_to(&ty)?), true);
            }
            Ok(())
        };
        match &mut expr {
            Expr::BinaryExpr(both) if both.op.negate().is_some() => {
                adapt(&mut both.left, &both.right)?;
                adapt(&mut both.right, &both.left)?;
            }
            Expr::Between(range) => {
                adapt(&mut range.low, &range.expr)?;
                adapt(&mut range.high, &range.expr)?;
            }
            Expr::InList(among) => {
                among.list.iter_mut().try_for_each(|item| adapt(item, &among.expr))?;
            }
            _ => {}
        }
        Transformed::new_transformed(expr, changed)
            .transform_data(|expr| Ok(numbers::rewrite(expr, schema)))
    }
}
