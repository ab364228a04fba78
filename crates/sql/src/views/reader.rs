//! Reading a view with the options that a table is read with.

use datafusion::sql::sqlparser::ast;
use geostrata_core::{Filter, SavedView, Snapshot};
use geostrata_model::{Error, Field, Result, Type, Value};

use crate::query::Run;
use crate::{Answer, Expression, Sql, statement};

/// A saved view at one state, for export and for reading by pages.
pub struct ViewReader {
    sql: Sql,
    snapshot: Snapshot,
    view: SavedView,
    fields: Vec<Field>,
    /// The SELECT list, and the conditions with their parameters.
    columns: String,
    conditions: Vec<String>,
    parameters: Vec<Value>,
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

impl Sql {
    /// The view of this name in a snapshot that came from the same session; none if it has none.
    /// Fails if the view's query cannot be planned there.
    pub fn view(&self, snapshot: &Snapshot, name: &str) -> Result<Option<ViewReader>> {
        let view = snapshot.schema().find_view(name);
        view.map(|view| ViewReader::new(self, snapshot, view)).transpose()
    }
}

impl ViewReader {
    /// Plans a view over a state. It fails if the query cannot be planned there.
    pub fn new(sql: &Sql, snapshot: &Snapshot, view: &SavedView) -> Result<Self> {
        let sql = Sql { given: Vec::new(), ..sql.clone() };
        let run = Run::new(&sql, Some(snapshot), Default::default());
        let (_, fields) = run.catalog.plan_view(snapshot.clone(), view)?;
        Ok(Self {
            sql,
            snapshot: snapshot.clone(),
            view: view.clone(),
            fields,
            columns: "*".to_owned(),
            conditions: Vec::new(),
            parameters: Vec::new(),
        })
    }

    /// Its name and query.
    pub fn definition(&self) -> &SavedView {
        &self.view
    }

    /// All its columns.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// Leaves only the rows and columns that pass `filter`, and that meet a condition as
    /// [`Expression`] reads it. A view has no key to filter by.
    pub fn only(mut self, filter: &Filter, condition: Option<&str>) -> Result<Self> {
        if filter.keys.is_some() || filter.key_from.is_some() || filter.key_upto.is_some() {
            return Err(self.lacks("key").with_hint("choose its rows with a condition"));
        }
        if let Some(names) = &filter.columns {
            let columns = names.iter().map(|name| Ok(quoted(&self.field(name)?.name)));
            self.columns = columns.collect::<Result<Vec<_>>>()?.join(", ");
        }
        for (name, value) in &filter.equal {
            let Field { name, ty, .. } = self.field(name)?.clone();
            let typed = Value::array(std::slice::from_ref(value), ty);
            let typed = typed.map_err(|error| error.in_column(&name))?;
            self.parameters.push(Value::at(&typed, ty, 0));
            self.conditions.push(format!("{} = ?", quoted(&name)));
        }
        if let Some(extent) = filter.extent {
            let geometry = self.fields.iter().find(|field| field.ty == Type::Geometry);
            let geometry = quoted(&geometry.ok_or_else(|| self.lacks("geometry"))?.name);
            self.parameters.extend([extent.x0, extent.y0, extent.x1, extent.y1].map(Value::Float));
            self.conditions.push(format!("ST_Intersects({geometry}, ST_MakeEnvelope(?, ?, ?, ?))"));
        }
        if let Some(condition) = condition {
            // Once it has been read as one whole expression, it cannot reach out of its brackets.
            Expression::parse(condition)?;
            self.conditions.push(format!("({condition}\n)"));
        }
        Ok(self)
    }

    /// Fails if each row's batch is wanted, which only a table's rows have.
    pub fn with_batch(self, is_wanted: bool) -> Result<Self> {
        if is_wanted { Err(self.lacks("batch numbers")) } else { Ok(self) }
    }

    /// Its rows, in the order that its query gives.
    pub fn rows(&self) -> Result<Answer> {
        self.select(&self.columns, "", None)
    }

    /// How many rows it has.
    pub fn count(&self) -> Result<u64> {
        match self.select("count(*)", "", None)?.values()?.concat()[..] {
            [Value::Integer(rows)] => Ok(rows as u64),
            _ => Err(Error::invalid("the rows of the view could not be counted")),
        }
    }

    /// Up to `limit` rows from `offset` on. Where its query leaves the order open, they are sorted
    /// by all their columns, so that pages neither repeat nor miss a row.
    pub fn page(&self, offset: usize, limit: usize) -> Result<Answer> {
        let range = format!("LIMIT {limit} OFFSET {offset}");
        let tree = statement::query(&self.view.query, &[])?.tree;
        if matches!(tree, ast::Statement::Query(query) if query.order_by.is_some()) {
            return self.select(&self.columns, &range, Some(self.fields.len()));
        }
        let keys = Vec::from_iter(self.fields.iter().map(|field| quoted(&field.name))).join(", ");
        self.select(&self.columns, &format!("ORDER BY {keys} {range}"), None)
    }

    fn select(&self, columns: &str, ending: &str, tie_breakers: Option<usize>) -> Result<Answer> {
        let mut text = format!("SELECT {columns} FROM {}", quoted(&self.view.name));
        if !self.conditions.is_empty() {
            text += &format!(" WHERE {}", self.conditions.join(" AND "));
        }
        let query = statement::query(&format!("{text} {ending}"), &self.parameters)?;
        let mut run = Run::new(&self.sql, Some(&self.snapshot), query.spellings);
        run.catalog.tie_breakers = tie_breakers;
        run.answer(query.tree)
    }

    fn field(&self, name: &str) -> Result<&Field> {
        self.fields.iter().find(|field| field.is_named(name)).ok_or_else(|| {
            let names = Vec::from_iter(self.fields.iter().map(|field| field.name.as_str()));
            self.lacks(&format!("column {name:?}"))
                .with_hint(format!("its columns are {}", names.join(", ")))
        })
    }

    fn lacks(&self, what: &str) -> Error {
        Error::invalid(format!("view {} has no {what}", self.view.name))
    }
}
