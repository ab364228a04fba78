//! A table as DataFusion plans with it.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::source_as_provider;
use datafusion::error::Result as Outcome;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{
    Expr, TableProviderFilterPushDown as PushDown, TableScan, TableType,
};
use datafusion::physical_plan::ExecutionPlan;
use geostrata_core::{Filter, TableView};
use geostrata_model::{Column, Constraint, Field, Result, Table, Type};

use super::source::{Parts, Source};
use crate::error::theirs;
use crate::fields;
use crate::narrow::narrow;
use crate::predicate::Predicate;

pub(super) struct Provider {
    schema: SchemaRef,
    rows: Kind,
}

enum Kind {
    /// The store finds the rows, and reads other columns only for those.
    Stored(TableView),
    Other(Parts),
}

impl From<TableView> for Provider {
    fn from(view: TableView) -> Self {
        Self { schema: fields::schema(&view.table().fields()), rows: Kind::Stored(view) }
    }
}

impl From<Parts> for Provider {
    fn from(parts: Parts) -> Self {
        Self { schema: fields::schema(&parts.fields), rows: Kind::Other(parts) }
    }
}

impl Provider {
    pub fn fields(&self) -> Vec<Field> {
        match &self.rows {
            Kind::Stored(view) => view.table().fields(),
            Kind::Other(parts) => parts.fields.clone(),
        }
    }
}

impl std::fmt::Debug for Provider {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.schema.fmt(f)
    }
}

/// Whether few rows are likely to share a value, so that an index on the column beats a scan.
pub(crate) fn is_selective(table: &Table, column: &Column) -> bool {
    use Constraint::{Indexed, Unique};
    let is_of_column = |rule: &Constraint| {
        matches!(rule, Unique { .. } | Indexed { .. }) && rule.columns() == [column.id]
    };
    table.key.first() == Some(&column.id) || table.constraints.iter().any(is_of_column)
}

/// The rows that meet some conditions. They are tested one at a time, so that each reads its
/// columns only for the rows that are left.
fn filtered(view: &TableView, filters: &[Expr]) -> Result<TableView> {
    filters.iter().flat_map(split_conjunction).try_fold(view.clone(), |rows, part| {
        Ok(rows.only(Arc::new(Predicate::new(part, view.table())?)))
    })
}

/// The rows that a scan gives, if it is of a stored table.
pub(crate) fn scanned_view(scan: &TableScan) -> Result<Option<TableView>> {
    let provider = source_as_provider(&scan.source).ok();
    match provider.as_ref().and_then(|it| it.downcast_ref::<Provider>()).map(|it| &it.rows) {
        Some(Kind::Stored(view)) => filtered(view, &scan.filters).map(Some),
        _ => Ok(None),
    }
}

fn stored(view: &TableView, columns: &[usize], filters: &[Expr]) -> Result<Parts> {
    let (table, view) = (view.table(), filtered(view, filters)?);
    let columns: Vec<&Column> = columns.iter().map(|&index| &table.columns[index]).collect();
    let names = columns.iter().map(|column| column.name.clone()).collect();
    let mut filter = Filter { columns: Some(names), ..Filter::default() };
    if let Some(condition) = conjunction(filters.iter().cloned().map(unnormalize_col)) {
        narrow(
            table,
            &condition,
            &|c| table.key.contains(&c.id) || is_selective(table, c),
            &mut filter,
        );
        // The rest of a key helps only after its first column.
        let leads =
            |(name, _): &(String, _)| table.column(name).is_ok_and(|c| is_selective(table, c));
        if !filter.equal.iter().any(leads) {
            filter.equal.clear();
        }
    }
    let sorts = |key: &&Column| !matches!(key.ty, Type::Float32 | Type::Float64 | Type::Json);
    let place = |key: &Column| columns.iter().position(|column| column.id == key.id);
    let order = table.key_columns().into_iter().take_while(sorts).map_while(place).collect();
    let ways = [
        (filter.keys.is_some(), "keys"),
        (!filter.equal.is_empty(), "values"),
        (filter.key_from.is_some() || filter.key_upto.is_some(), "key range"),
        (filter.extent.is_some(), "extent"),
    ];
    let ways = ways.iter().filter(|(used, _)| *used).map(|(_, way)| format!(", by {way}"));
    let about = format!("{}{}", table.name, String::from_iter(ways));
    let scan = Arc::new(view.scan(&filter)?);
    let mut parts = Parts { order, about, scan: Some(scan.clone()), ..Parts::of(scan) };
    // A guess, for choosing which side of a join to hold in memory.
    parts.estimate /= if filters.is_empty() { 1 } else { 5 };
    Ok(parts)
}

#[async_trait]
impl TableProvider for Provider {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Outcome<Vec<PushDown>> {
        let looks_elsewhere = |expr: &Expr| {
            use Expr::*;
            Ok(matches!(
                expr,
                ScalarSubquery(_)
                    | Exists(_)
                    | InSubquery(_)
                    | SetComparison(_)
                    | OuterReferenceColumn(..)
            ))
        };
        let answer = |filter: &&Expr| {
            let fits = matches!(self.rows, Kind::Stored(_)) && !filter.exists(looks_elsewhere)?;
            Ok(if fits && !filter.is_volatile() { PushDown::Exact } else { PushDown::Unsupported })
        };
        filters.iter().map(answer).collect()
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Outcome<Arc<dyn ExecutionPlan>> {
        let columns =
            projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let parts = match &self.rows {
            Kind::Stored(view) => stored(view, &columns, filters).map_err(theirs)?,
            Kind::Other(parts) => parts.project(columns),
        };
        Ok(DataSourceExec::from_data_source(Source::new(
            parts,
            state.config().target_partitions(),
            limit,
        )))
    }
}
