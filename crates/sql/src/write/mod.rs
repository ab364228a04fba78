//! INSERT, UPDATE and DELETE. Each is a query for the rows, and then a bulk write to the draft.
//!
//! The rows are read and checked in full before the first write, so a statement never sees its
//! own changes.

mod cells;
mod insert;

use std::sync::Arc;

use datafusion::sql::sqlparser::ast::{
    self, AssignmentTarget, Expr, FromTable, Ident, ObjectName, SelectItem, SetExpr, TableFactor,
    TableWithJoins, UpdateTableFromKind,
};
use geostrata_core::{Counts, Expect, Workspace};
use geostrata_model::rows::MemoryRows;
use geostrata_model::{Column, Error, ErrorKind, Result, Rows, Table, folded, hint};

pub(crate) use self::cells::fit;
use self::cells::{exactly, fitted, keys_of, picked};
use crate::query::Run;
use crate::spatial::transform::require_precision;
use crate::statement::template;

/// Returns how many rows the statement was about.
pub(crate) fn apply(run: &Run<'_>, tree: ast::Statement, draft: &mut Workspace) -> Result<Counts> {
    let none = Counts::default();
    Ok(match tree {
        ast::Statement::Insert(insert) => insert::insert(run, insert, draft)?,
        ast::Statement::Update(it) => Counts { updated: update(run, it, draft)?, ..none },
        ast::Statement::Delete(it) => Counts { deleted: delete(run, it, draft)?, ..none },
        _ => none,
    })
}

/// Fails on the first of some clauses that is there.
fn refuse(clauses: &[(bool, &str)]) -> Result<()> {
    let found = clauses.iter().find(|(present, _)| *present);
    found.map_or(Ok(()), |(_, clause)| Err(Error::invalid(format!("{clause} is not supported"))))
}

fn simple(name: &ObjectName) -> Option<&str> {
    let [only] = &name.0[..] else { return None };
    Some(&only.as_ident()?.value)
}

fn target(run: &Run<'_>, draft: &Workspace, name: &ObjectName) -> Result<Arc<Table>> {
    let name = simple(name).filter(|name| !run.catalog.is_given(name));
    let name = name.ok_or_else(|| Error::invalid("only a stored table can be changed"))?;
    let session = &run.catalog.sql.session;
    let table = session.in_sight(draft.snapshot().clone())?.schema().table(name).cloned();
    let table = table.map_err(|missing| match name.contains('@') {
        true => Error::invalid("a statement changes only the version that it runs in")
            .with_hint(hint!("name the table without @, and choose the version with " {version})),
        false => missing,
    })?;
    if session.grants().is_some() && !session.may_edit(&run.catalog.sql.at, &table) {
        let message = format!("{} may only read this table", session.name());
        return Err(
            Error::new(geostrata_model::ErrorKind::Forbidden, message).in_table(&table.name)
        );
    }
    draft.schema().table(name).cloned()
}

/// The columns that a statement sets.
fn columns<'a>(table: &'a Table, names: &[ObjectName]) -> Result<Vec<&'a Column>> {
    let mut found: Vec<&Column> = Vec::new();
    for name in names {
        let column = table.column(simple(name).unwrap_or(&name.to_string()))?;
        if table.maintains(column) {
            return Err(table.not_writable(column));
        }
        if found.contains(&column) {
            return Err(Error::invalid("it is set twice").in_column(&column.name));
        }
        found.push(column);
    }
    Ok(found)
}

fn select(
    run: &Run<'_>,
    values: Vec<Expr>,
    from: Vec<TableWithJoins>,
    only: Option<Expr>,
) -> Result<MemoryRows> {
    let mut query = template("SELECT 1")?;
    if let SetExpr::Select(select) = &mut *query.body {
        let item = |(index, expr)| SelectItem::ExprWithAlias {
            expr,
            alias: Ident::new(format!("#{index}")),
        };
        select.projection = values.into_iter().enumerate().map(item).collect();
        (select.from, select.selection) = (from, only);
    }
    let mut tree = ast::Statement::Query(query);
    crate::using::spell_out(&mut tree)?;
    run.answer(tree)?.into_rows()
}

/// The table of an UPDATE or DELETE, and its key's columns as the statement would name them.
fn subject(
    run: &Run<'_>,
    draft: &Workspace,
    from: &TableWithJoins,
) -> Result<(Arc<Table>, Vec<Expr>)> {
    let TableFactor::Table { name, alias, args: None, .. } = &from.relation else {
        return Err(Error::invalid("only a stored table can be changed"));
    };
    let renames = alias.as_ref().is_some_and(|alias| !alias.columns.is_empty());
    refuse(&[(renames, "renaming the columns of the table to change")])?;
    let table = target(run, draft, name)?;
    let quoted = |name: &str| Ident::with_quote('"', folded(name));
    let owner = quoted(alias.as_ref().map_or(&table.name, |alias| &alias.name.value));
    let key = |key: &Column| Expr::CompoundIdentifier(vec![owner.clone(), quoted(&key.name)]);
    let key = table.key_columns().into_iter().map(key).collect();
    Ok((table, key))
}

fn delete(run: &Run<'_>, delete: ast::Delete, draft: &mut Workspace) -> Result<u64> {
    let (FromTable::WithFromKeyword(mut from) | FromTable::WithoutKeyword(mut from)) = delete.from;
    refuse(&[
        (from.len() != 1 || !delete.tables.is_empty(), "deleting from several tables at once"),
        (delete.returning.is_some() || delete.output.is_some(), "RETURNING"),
        (delete.limit.is_some() || !delete.order_by.is_empty(), "ORDER BY or LIMIT in a DELETE"),
    ])?;
    let (table, key) = subject(run, draft, &from[0])?;
    from.extend(delete.using.unwrap_or_default());
    let keys = fitted(select(run, key, from, delete.selection)?, &table.key_columns())?;
    if keys.estimated_rows() > 0 {
        draft.delete_rows(&table.name, &keys)?;
    }
    Ok(keys.estimated_rows())
}

fn update(run: &Run<'_>, update: ast::Update, draft: &mut Workspace) -> Result<u64> {
    refuse(&[
        (update.returning.is_some() || update.output.is_some(), "RETURNING"),
        (update.limit.is_some() || !update.order_by.is_empty(), "ORDER BY or LIMIT in an UPDATE"),
        (update.or.is_some(), "UPDATE OR"),
    ])?;
    let (table, mut values) = subject(run, draft, &update.table)?;
    let (mut names, mut given) = (Vec::new(), Vec::new());
    for assignment in update.assignments {
        let (targets, values) = match (assignment.target, assignment.value) {
            (AssignmentTarget::ColumnName(name), value) => (vec![name], vec![value]),
            (AssignmentTarget::Tuple(all), Expr::Tuple(values)) if all.len() == values.len() => {
                (all, values)
            }
            _ => return Err(Error::invalid("a list of columns takes a list of as many values")),
        };
        names.extend(targets);
        given.extend(values);
    }
    require_precision(&mut given);
    let (key, set) = (table.key_columns(), columns(&table, &names)?);
    values.extend(given.into_iter().zip(&set).map(|(value, column)| exactly(value, column)));
    let mut from = vec![update.table];
    if let Some(UpdateTableFromKind::BeforeSet(more) | UpdateTableFromKind::AfterSet(more)) =
        update.from
    {
        from.extend(more);
    }
    let joins = from.len() > 1 || !from[0].joins.is_empty();
    let rows = select(run, values, from, update.selection)?;
    let rows =
        fitted(rows, &[&key[..], &set].concat()).map_err(|error| error.in_table(&table.name))?;
    if rows.estimated_rows() == 0 {
        return Ok(0);
    }
    let old_key = Vec::from_iter(0..key.len());
    if joins {
        draft.require_distinct(&table.name, &picked(&rows, &old_key)?).map_err(ambiguous)?;
    }
    let set_at =
        |column: &Column| set.iter().position(|it| it.id == column.id).map(|at| key.len() + at);
    let new_key = Vec::from_iter(key.iter().zip(0..).map(|(key, old)| set_at(key).unwrap_or(old)));
    if new_key != old_key {
        let moves = keys_of(&rows, &old_key).zip(keys_of(&rows, &new_key));
        let moves = Vec::from_iter(moves.filter(|(old, new)| old != new));
        draft.change_keys(&table.name, &moves)?;
    }
    let others = Vec::from_iter(table.value_columns().filter_map(set_at));
    if !others.is_empty() {
        draft.write(&table.name, &picked(&rows, &[new_key, others].concat())?, Expect::Any)?;
    }
    Ok(rows.estimated_rows())
}

fn ambiguous(error: Error) -> Error {
    let (ErrorKind::DuplicateKey, place) = (error.kind(), error.place()) else { return error };
    let error = Error::invalid("the row matches several others, so its new values are not clear")
        .with_hint("join on something that is unique");
    place
        .key
        .iter()
        .fold(place.table.iter().fold(error, |e, table| e.in_table(table)), Error::at_key)
}
