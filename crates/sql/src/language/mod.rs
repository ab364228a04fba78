//! The functions, types and rules that queries and expressions share.

mod budget;
mod casts;
mod choice;
mod decimals;
mod extremes;
mod floats;
mod functions;
mod kernel;
mod logic;
mod numbers;
mod percentile;
mod respell;
mod same;
mod spans;
mod sum;
mod text;
mod types;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::TableReference;
use datafusion::config::ConfigOptions;
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::provider_as_source;
use datafusion::error::Result as Outcome;
use datafusion::execution::SessionStateDefaults as Defaults;
use datafusion::logical_expr::planner::{ContextProvider, ExprPlanner, TypePlanner};
use datafusion::logical_expr::{
    AggregateUDF, Expr, HigherOrderUDF, ScalarUDF, TableSource, WindowUDF,
};
use geostrata_model::{Error, Result};

pub(crate) use self::budget::Budget;
pub(crate) use self::choice::merged;
pub(crate) use self::floats::{canonical, canonicalize, with_one_nan};
pub(crate) use self::logic::{guard_condition, guard_value};
pub(crate) use self::numbers::fraction;
pub(crate) use self::respell::respell;
pub(crate) use self::spans::measure;
pub(crate) use self::types::{Purpose, common_number, compared, typed, widened};
use crate::error::theirs;
use crate::spatial;

/// Everything that is the same for every query. It is made on first use.
pub(crate) struct Language {
    planners: Vec<Arc<dyn ExprPlanner>>,
    pub options: Arc<ConfigOptions>,
}

/// Functions by name. Each kind is made when a statement first names a function, since that takes
/// a noticeable share of a short command's time.
type Functions<F> = LazyLock<HashMap<String, Arc<F>>>;

static SCALARS: Functions<ScalarUDF> = LazyLock::new(|| {
    let configured =
        |f: Arc<ScalarUDF>| f.inner().with_updated_config(&LANGUAGE.options).map_or(f, Arc::new);
    let scalars = Defaults::default_scalar_functions().into_iter().map(configured);
    // Of two functions with one name, the later counts.
    let own = [numbers::digits(), percentile::function(), same::Named::function()].map(Arc::new);
    let own = own.into_iter().chain([choice::coalesce()]);
    by_name(scalars.chain(own).chain(spatial::scalars()).collect(), |f| (f.name(), f.aliases()))
});

pub(crate) static AGGREGATES: Functions<AggregateUDF> = LazyLock::new(|| {
    let own = vec![Arc::new(sum::Sum::default().into())];
    let all = [Defaults::default_aggregate_functions(), own, spatial::aggregates()].concat();
    by_name(all, |f| (f.name(), f.aliases()))
});

static WINDOWS: Functions<WindowUDF> =
    LazyLock::new(|| by_name(Defaults::default_window_functions(), |f| (f.name(), f.aliases())));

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
    // This keeps only the best groups under ORDER BY and LIMIT, and loses rows in doing so.
    options.optimizer.enable_topk_aggregation = false;
    // Metadata is lost and found again on the way through a plan.
    options.execution.skip_physical_aggregate_schema_check = true;
    let mut planners = Defaults::default_expr_planners();
    planners.push(Arc::new(numbers::QuotedNumbers));
    planners.push(Arc::new(spans::Spans));
    Language { planners, options: Arc::new(options) }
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
        Some(Arc::new(casts::TypeNames))
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        SCALARS.get(name).cloned()
    }

    fn get_higher_order_meta(&self, _: &str) -> Option<Arc<HigherOrderUDF>> {
        None
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        AGGREGATES.get(name).cloned()
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        WINDOWS.get(name).cloned()
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        &LANGUAGE.options
    }

    fn udf_names(&self) -> Vec<String> {
        SCALARS.keys().cloned().collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udaf_names(&self) -> Vec<String> {
        AGGREGATES.keys().cloned().collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        WINDOWS.keys().cloned().collect()
    }
}
