//! INSERT.

use std::collections::HashSet;

use arrow::array::{BooleanArray, RecordBatch};
use datafusion::sql::sqlparser::ast::{
    self, Expr, OnConflict, OnConflictAction, OnInsert, SetExpr, SqliteOnConflict, TableObject,
};
use geostrata_core::{Counts, Expect, Filter, Workspace, key_text};
use geostrata_model::convert::Builder;
use geostrata_model::rows::MemoryRows;
use geostrata_model::{Column, Error, ErrorKind, Field, Result, Rows, Table, Value};

use super::cells::{explained, fit, fitted, keys_of, literal};
use super::{columns, refuse, select, target};
use crate::query::Run;
use crate::spatial::transform::require_precision;

/// How many expressions of a VALUES list are worked out by one query.
const AT_ONCE: usize = 200;

/// What becomes of a row whose key is taken.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Taken {
    Refuse,
    Ignore,
    Update,
}

pub(super) fn insert(run: &Run<'_>, insert: ast::Insert, draft: &mut Workspace) -> Result<Counts> {
    refuse(&[
        (insert.returning.is_some() || insert.output.is_some(), "RETURNING"),
        (insert.overwrite || insert.partitioned.is_some(), "OVERWRITE or PARTITION"),
        (
            !insert.after_columns.is_empty() || insert.multi_table_insert_type.is_some(),
            "this INSERT",
        ),
    ])?;
    let taken = match (insert.or, &insert.on) {
        (None, None) if insert.replace_into => Taken::Update,
        (None, None) if !insert.ignore => Taken::Refuse,
        (Some(SqliteOnConflict::Replace), None) => Taken::Update,
        (None | Some(SqliteOnConflict::Ignore), None) => Taken::Ignore,
        (
            None,
            Some(OnInsert::OnConflict(OnConflict {
                conflict_target: None,
                action: OnConflictAction::DoNothing,
            })),
        ) => Taken::Ignore,
        _ => {
            return Err(Error::invalid("this way of meeting a conflict is not supported")
                .with_hint("use INSERT OR REPLACE, or INSERT OR IGNORE; both go by the key"));
        }
    };
    let (TableObject::TableName(name), Some(source)) = (&insert.table, insert.source) else {
        return Err(Error::invalid("an INSERT takes a table, and VALUES or a SELECT"));
    };
    let table = target(run, draft, name)?;
    let columns = match &insert.columns[..] {
        [] => table.columns.iter().collect(),
        names => columns(&table, names)?,
    };
    let default = |column: &Column| draft.default_of(&table, column);
    let mut rows =
        given(run, source, &columns, &default).map_err(|error| error.in_table(&table.name))?;
    let found = meet_existing(run, draft, &table, &mut rows, taken)?;
    let total = rows.estimated_rows();
    if total > 0 {
        draft.write(&table.name, &rows, Expect::Any)?;
    }
    let updated = if taken == Taken::Update { found } else { 0 };
    Ok(Counts { inserted: total - updated, updated, deleted: 0 })
}

/// Gives what DEFAULT stands for in a column.
type Default<'a> = &'a dyn Fn(&Column) -> Result<Value>;

fn given(
    run: &Run<'_>,
    mut source: Box<ast::Query>,
    columns: &[&Column],
    default: Default<'_>,
) -> Result<MemoryRows> {
    require_precision(&mut source);
    let is_plain = source.with.is_none() && source.limit_clause.is_none() && source.fetch.is_none();
    if let SetExpr::Values(values) = &*source.body
        && is_plain
    {
        return listed(
            run,
            &Vec::from_iter(values.rows.iter().map(|row| &row.content[..])),
            columns,
            default,
        );
    }
    let answer = run.answer(ast::Statement::Query(source))?;
    same_width(answer.fields().len(), columns)?;
    fitted(answer.into_rows()?, columns)
}

fn same_width(values: usize, columns: &[&Column]) -> Result<()> {
    (values == columns.len()).then_some(()).ok_or_else(|| {
        let names = Vec::from_iter(columns.iter().map(|column| column.name.as_str()));
        Error::invalid(format!("there are {values} values for {} columns", columns.len()))
            .with_hint(format!("the columns are {}", names.join(", ")))
    })
}

/// Each value goes to its column on its own, with no detour through a type that fits them all.
fn listed(
    run: &Run<'_>,
    rows: &[&[Expr]],
    columns: &[&Column],
    default: Default<'_>,
) -> Result<MemoryRows> {
    rows.iter().try_for_each(|row| same_width(row.len(), columns))?;
    let mut arrays = Vec::new();
    for (index, column) in columns.iter().enumerate() {
        let is_default = |expr: &Expr| matches!(expr, Expr::Identifier(it) if it.value == "default" && it.quote_style.is_none());
        let known = |expr: &Expr| {
            if is_default(expr) { default(column).map(Some) } else { Ok(literal(expr, column)) }
        };
        let cells = rows.iter().map(|row| Ok((&row[index], known(&row[index])?)));
        let cells = cells.collect::<Result<Vec<_>>>()?;
        let unknown =
            cells.iter().filter(|(_, value)| value.is_none()).map(|(expr, _)| (*expr).clone());
        let mut worked_out = Vec::new();
        for exprs in Vec::from_iter(unknown).chunks(AT_ONCE) {
            let row = select(run, exprs.to_vec(), Vec::new(), None)?;
            for (array, field) in row.collect()?.columns().iter().zip(&row.fields) {
                worked_out.push(Value::at(&fit(array, field, column)?, column.ty, 0));
            }
        }
        let (mut builder, mut worked_out) =
            (Builder::new(column.ty, rows.len()), worked_out.into_iter());
        for (_, value) in cells {
            let value = value.or_else(|| worked_out.next()).unwrap_or(Value::Null);
            builder.push(&value).map_err(|error| explained(error, column))?;
        }
        arrays.push(builder.finish());
    }
    let fields = Vec::from_iter(columns.iter().map(|column| column.field.clone()));
    Ok(MemoryRows {
        batches: vec![RecordBatch::try_new(Field::arrow_schema(&fields), arrays)?],
        fields,
    })
}

/// Refuses or takes out the rows whose keys are taken, and returns how many there are.
fn meet_existing(
    run: &Run<'_>,
    draft: &Workspace,
    table: &Table,
    rows: &mut MemoryRows,
    taken: Taken,
) -> Result<u64> {
    let names = table.key_names();
    let place = |name: &String| rows.fields.iter().position(|field| field.is_named(name));
    let Some(key) = names.iter().map(place).collect::<Option<Vec<_>>>() else { return Ok(0) };
    let keys = keys_of(rows, &key).filter(|key| !key.contains(&Value::Null)).collect();
    let filter = Filter { columns: Some(names), keys: Some(keys), ..Filter::default() };
    let existing = draft.snapshot().table(&table.name)?.scan(&filter)?;
    let session = &run.catalog.sql.session;
    if session.grants().is_some() {
        // A later statement could read a hidden row that this one had brought into sight.
        let seen = session.in_sight(draft.snapshot().clone())?.table(&table.name)?.scan(&filter)?;
        if seen.first(usize::MAX)?.len() < existing.first(usize::MAX)?.len() {
            let message = "one of the keys is that of a row that is not yours";
            return Err(Error::new(ErrorKind::Forbidden, message).in_table(&table.name));
        }
    }
    let existing = existing.first(if taken == Taken::Refuse { 1 } else { usize::MAX })?;
    match (taken, existing.first()) {
        (Taken::Refuse, Some(key)) => {
            return Err(Error::new(
                ErrorKind::DuplicateKey,
                "there is a row with this key already",
            )
            .in_table(&table.name)
            .at_key(key_text(key))
            .with_hint("use UPDATE, INSERT OR REPLACE or INSERT OR IGNORE"));
        }
        (Taken::Ignore, Some(_)) => {
            let existing: HashSet<String> = existing.iter().map(|key| key_text(key)).collect();
            let new =
                Vec::from_iter(keys_of(rows, &key).map(|key| !existing.contains(&key_text(&key))));
            let mut new = new.into_iter();
            for batch in &mut rows.batches {
                let kept = BooleanArray::from(Vec::from_iter(new.by_ref().take(batch.num_rows())));
                *batch = arrow::compute::filter_record_batch(batch, &kept)?;
            }
        }
        _ => {}
    }
    Ok(existing.len() as u64)
}
