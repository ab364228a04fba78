//! What can follow FROM.

mod changes;
mod provider;
mod source;
mod system;

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::TableFunctionArgs;
use datafusion::common::{DFSchema, ScalarValue, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionStateBuilder;
use datafusion::functions_table::all_default_table_functions;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, TableSource};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use geostrata_core::{Snapshot, TableView};
use geostrata_model::{Error, Result, Value};

use self::provider::Provider;
pub(crate) use self::provider::{is_selective, scanned_view};
use self::source::Parts;
pub(crate) use self::system::listing;
use crate::Sql;
use crate::error::ours;
use crate::fields::folded;
use crate::language::Tables;
use crate::statement::Spellings;
use crate::watch::Watch;

/// The most tables that one statement may name.
const MAX_TABLES: usize = 256;

/// The tables of one statement. It finds each reference once, so they all show one state of it.
pub(crate) struct Catalog<'a> {
    sql: &'a Sql,
    draft: Option<Snapshot>,
    spellings: Arc<Spellings>,
    watch: Watch,
    snapshots: RefCell<HashMap<String, Snapshot>>,
    /// The names of the columns of each table that has been named.
    columns: RefCell<Vec<Vec<String>>>,
}

impl<'a> Catalog<'a> {
    pub fn new(
        sql: &'a Sql,
        draft: Option<Snapshot>,
        spellings: Arc<Spellings>,
        watch: Watch,
    ) -> Self {
        let (snapshots, columns) = Default::default();
        Self { sql, draft, spellings, watch, snapshots, columns }
    }

    /// A column's name as its table has it.
    pub fn column_spelled(&self, name: &str) -> Option<String> {
        self.columns.borrow().iter().flatten().find(|column| folded(column) == name).cloned()
    }

    /// Whether the caller's own rows go by this name.
    pub fn is_given(&self, name: &str) -> bool {
        self.sql.given.iter().any(|(given, _)| folded(given) == name)
    }

    fn snapshot(&self, reference: &str) -> Result<Snapshot> {
        let (mut known, key) = (self.snapshots.borrow_mut(), folded(reference));
        let found = known.get(&key).cloned();
        let found = found.map_or_else(|| self.sql.session.snapshot(reference), Ok)?;
        Ok(known.entry(key).or_insert(found).clone())
    }

    /// Where plain names are read.
    fn here(&self) -> Result<Snapshot> {
        self.draft.clone().map_or_else(|| self.snapshot(&self.sql.at), Ok)
    }

    /// The state and the table's name in `TABLE` or `TABLE@REF`.
    fn locate<'n>(&self, name: &'n str) -> Result<(Snapshot, &'n str)> {
        let here = self.here()?;
        match name.split_once('@') {
            Some((table, at)) if here.schema().find(name).is_none() => {
                Ok((self.snapshot(at)?, table))
            }
            _ => Ok((here, name)),
        }
    }

    fn view(&self, name: &str) -> Result<TableView> {
        self.locate(name).and_then(|(snapshot, table)| snapshot.table(table))
    }

    fn source(&self, provider: Provider) -> Result<Arc<dyn TableSource>> {
        let mut columns = self.columns.borrow_mut();
        columns.push(provider.fields().iter().map(|field| field.name.clone()).collect());
        if columns.len() > MAX_TABLES {
            return Err(Error::invalid(format!(
                "a statement may name at most {MAX_TABLES} tables"
            )));
        }
        self.watch.check().map(|()| provider_as_source(Arc::new(provider)))
    }
}

impl Tables for Catalog<'_> {
    fn table(&self, name: &TableReference) -> Result<Arc<dyn TableSource>> {
        let bare = name.table();
        let given = self.sql.given.iter().find(|(given, _)| folded(given) == bare);
        self.source(match (name.catalog(), name.schema(), given) {
            (None, None, Some((_, rows))) => Parts::of(rows.clone()).into(),
            (None, None, None) => {
                self.view(self.spellings.others.get(bare).map_or(bare, |it| it))?.into()
            }
            (None, Some("strata"), _) => Parts::of(Arc::new(self.system(bare)?)).into(),
            _ => {
                return Err(Error::not_found(format!("there is no table {name}"))
                    .with_hint("a name with a dot in it goes in double quotes"));
            }
        })
    }

    fn function(&self, name: &str, arguments: &[Expr]) -> Result<Arc<dyn TableSource>> {
        if name == "st_dump" {
            let error = Error::invalid("ST_Dump cannot follow FROM");
            return Err(error.with_hint(crate::spatial::DUMP_USAGE));
        }
        let constants = ExprSimplifier::new(SimplifyContext::default());
        let constant =
            |expr: &Expr| constants.simplify(constants.coerce(expr.clone(), &DFSchema::empty())?);
        let arguments =
            arguments.iter().map(constant).collect::<Result<Vec<_>, _>>().map_err(ours)?;
        if let Some(series) = all_default_table_functions().iter().find(|it| it.name() == name) {
            let unused = SessionStateBuilder::new().with_session_id(String::new()).build();
            let arguments = TableFunctionArgs::new(&arguments, &unused);
            let provider = series.create_table_provider_with_args(arguments);
            return provider.map(provider_as_source).map_err(ours);
        }
        let text = |expr: &Expr| match expr.as_literal().filter(|value| !value.is_null()) {
            Some(value) => Ok(ScalarValue::to_string(value)),
            None => Err(Error::invalid(format!("the arguments of {name}() are constants"))
                .with_hint("names and references go in single quotes")),
        };
        let texts = arguments.iter().map(text).collect::<Result<Vec<_>>>()?;
        let listed = |rows| Provider::from(Parts::of(Arc::new(rows)));
        self.source(match (name, &Vec::from_iter(texts.iter().map(String::as_str))[..]) {
            ("diff", [table, from, to]) => {
                changes::diff(&self.snapshot(from)?, &self.snapshot(to)?, table)?.into()
            }
            ("changes", [table, from, to]) => {
                let to = self.snapshot(to)?;
                changes::diff(&self.snapshot(from)?.common_ancestor(&to)?, &to, table)?.into()
            }
            ("history", [table]) => self.table_history(table)?.into(),
            ("history", [table, key @ ..]) => listed(
                self.row_history(table, &Vec::from_iter(key.iter().map(|&it| Value::from(it))))?,
            ),
            ("conflicts", [version]) => listed(self.conflicts(version)?),
            ("states", [at]) => listed(self.states(&self.snapshot(at)?)?),
            ("with_batch", [table]) => self.view(table)?.with_batch().into(),
            _ => {
                let text =
                    format!("there is no table function {name} of {} arguments", texts.len());
                return Err(Error::invalid(text).with_hint(
                    "there are diff(TABLE, FROM, TO), changes(TABLE, FROM, TO), history(TABLE), \
                     history(TABLE, KEY…), conflicts(VERSION), states(REF) and with_batch(TABLE)",
                ));
            }
        })
    }
}
