//! What can follow FROM.

mod changes;
mod editors;
mod grouped;
mod object_ids;
mod provider;
mod source;
mod system;
mod views;

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use datafusion::catalog::TableFunctionArgs;
use datafusion::common::{DFSchema, ScalarValue, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionStateBuilder;
use datafusion::functions_table::all_default_table_functions;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, TableSource};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use geostrata_core::{Snapshot, TableView};
use geostrata_model::{Error, Field, Result, StateId, Value, folded};

pub(crate) use self::grouped::GroupInScan;
use self::provider::Provider;
pub(crate) use self::provider::{is_selective, scanned_view};
use self::source::Parts;
pub(crate) use self::system::listing;
use crate::Sql;
use crate::error::ours;
use crate::language::Tables;
use crate::statement::Spellings;
use crate::watch::Watch;

/// The most tables that one statement may name.
const MAX_TABLES: usize = 256;

/// The tables of one statement. It finds each reference once, so they all show one state of it.
#[derive(Clone)]
pub(crate) struct Catalog<'a> {
    pub sql: &'a Sql,
    draft: Option<Snapshot>,
    pub spellings: Arc<Spellings>,
    pub watch: Watch,
    snapshots: Arc<Mutex<HashMap<String, Snapshot>>>,
    size: Arc<Mutex<Size>>,
    /// The views whose queries are being planned around this one, each with its state.
    enclosing_views: Vec<(StateId, String)>,
    /// By how many of its columns the view that is named gets sorted, after its own ORDER BY.
    pub tie_breakers: Option<usize>,
    /// The names of the columns of each table that has been named.
    columns: RefCell<Vec<Vec<String>>>,
}

/// How much of a statement has been planned, with all its views.
#[derive(Default)]
struct Size {
    tables: usize,
    queries_in_views: usize,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<'a> Catalog<'a> {
    pub fn new(
        sql: &'a Sql,
        draft: Option<Snapshot>,
        spellings: Arc<Spellings>,
        watch: Watch,
    ) -> Self {
        Self {
            sql,
            draft,
            spellings,
            watch,
            snapshots: Arc::default(),
            size: Arc::default(),
            enclosing_views: Vec::new(),
            tie_breakers: None,
            columns: RefCell::default(),
        }
    }

    /// The tables of another statement, which finds the same state at each reference.
    pub fn for_next(&self, spellings: Arc<Spellings>) -> Self {
        let next = Self::new(self.sql, self.draft.clone(), spellings, self.watch.clone());
        Self { snapshots: self.snapshots.clone(), ..next }
    }

    /// Has the answer spell these names as the fields do, whatever a table calls its columns.
    pub fn prefer_spelling_of(&self, fields: &[Field]) {
        self.note_columns(fields);
        self.columns.borrow_mut().rotate_right(1);
    }

    fn note_columns(&self, fields: &[Field]) {
        self.columns.borrow_mut().push(fields.iter().map(|field| field.name.clone()).collect());
    }

    /// A column's name as its table has it.
    pub fn column_spelled(&self, name: &str) -> Option<String> {
        self.columns.borrow().iter().flatten().find(|column| folded(column) == name).cloned()
    }

    /// Whether the caller's own rows go by this name.
    pub fn is_given(&self, name: &str) -> bool {
        self.sql.given.iter().any(|(given, _)| folded(given) == name)
    }

    fn require_unsealed(&self) -> Result<()> {
        if self.sql.is_sealed {
            return Err(Error::invalid("a rule can read only tables and views, as they are")
                .with_hint("leave out other states, history and the tables of strata itself"));
        }
        Ok(())
    }

    fn snapshot(&self, reference: &str) -> Result<Snapshot> {
        self.require_unsealed()?;
        let (mut known, key) = (locked(&self.snapshots), folded(reference));
        let found = known.get(&key).cloned();
        let found = found.map_or_else(|| self.sql.session.snapshot(reference), Ok)?;
        Ok(known.entry(key).or_insert(found).clone())
    }

    /// Where plain names are read.
    fn here(&self) -> Result<Snapshot> {
        let in_sight = |draft| self.sql.session.in_sight(draft);
        self.draft.clone().map_or_else(|| self.snapshot(&self.sql.at), in_sight)
    }

    /// The state and the table's name in `TABLE` or `TABLE@REF`.
    fn locate<'n>(&self, name: &'n str) -> Result<(Snapshot, &'n str)> {
        let here = self.here()?;
        match name.split_once('@') {
            Some((table, at))
                if here.schema().find(name).is_none()
                    && here.schema().find_view(name).is_none() =>
            {
                Ok((self.snapshot(at)?, table))
            }
            _ => Ok((here, name)),
        }
    }

    fn view(&self, name: &str) -> Result<TableView> {
        self.locate(name).and_then(|(snapshot, table)| snapshot.table(table))
    }

    fn source(&self, provider: Provider) -> Result<Arc<dyn TableSource>> {
        self.note_columns(&provider.fields());
        self.count_table().map(|()| provider_as_source(Arc::new(provider)))
    }

    fn count_table(&self) -> Result<()> {
        let mut size = locked(&self.size);
        size.tables += 1;
        if size.tables > MAX_TABLES {
            return Err(Error::invalid(format!(
                "a statement may name at most {MAX_TABLES} tables"
            )));
        }
        self.watch.check()
    }
}

impl Tables for Catalog<'_> {
    fn table(&self, name: &TableReference) -> Result<Arc<dyn TableSource>> {
        let bare = name.table();
        let given = self.sql.given.iter().find(|(given, _)| folded(given) == bare);
        // A view means the same whatever rows the caller has brought along.
        let given = given.filter(|_| self.enclosing_views.is_empty());
        self.source(match (name.catalog(), name.schema(), given) {
            (None, None, Some((_, rows))) => Parts::of(rows.clone()).into(),
            (None, None, None) => {
                let (at, name) =
                    self.locate(self.spellings.others.get(bare).map_or(bare, |it| it))?;
                match at.schema().find_view(name) {
                    Some(view) => return self.view_source(at.clone(), view),
                    None => at.table(name)?.into(),
                }
            }
            (None, Some("strata"), _) => {
                self.require_unsealed()?;
                Parts::of(Arc::new(self.system(bare)?)).into()
            }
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
        self.require_unsealed()?;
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
            ("object_ids", [table]) => {
                let (at, table) = self.locate(table)?;
                object_ids::object_ids(&at, table)?.into()
            }
            ("with_batch", [table]) => self.view(table)?.with_batch().into(),
            _ => {
                let text =
                    format!("there is no table function {name} of {} arguments", texts.len());
                return Err(Error::invalid(text).with_hint(
                    "there are diff(TABLE, FROM, TO), changes(TABLE, FROM, TO), history(TABLE), \
                     history(TABLE, KEY…), conflicts(VERSION), states(REF), object_ids(TABLE) and \
                     with_batch(TABLE)",
                ));
            }
        })
    }
}
