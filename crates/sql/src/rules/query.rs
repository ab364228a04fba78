//! Rules that are a query, each row of which is a violation.

use std::collections::HashMap;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::{Expr, LogicalPlan};
use geostrata_access::Session;
use geostrata_core::{Digest, Examined, Reads, Violation, key_text};
use geostrata_model::{Error, Field, Result, RowKey, Type, Value, geometry};

use super::lineage::Identity;
use crate::error::{ours, theirs};
use crate::query::Run;
use crate::tables::scanned_view;
use crate::{Sql, statement};

/// Violations are held in memory, to be compared with those of another state.
const MOST_ROWS: usize = 1_000_000;
/// How many characters of a value describe it.
const SHOWN: usize = 60;

fn sealed(state: &Examined<'_>) -> Sql {
    let sql = Sql::new(Session::local(&state.db)).cancel_with(state.stop.clone().into());
    Sql { is_sealed: true, ..sql }
}

fn plan(sql: &Sql, text: &str, state: &Examined<'_>) -> Result<LogicalPlan> {
    let query = statement::query(text, &[]).map_err(|error| match error.message() {
        statement::NOT_ONE_QUERY => Error::invalid("a rule has to be one query"),
        _ => error,
    })?;
    Ok(Run::new(sql, Some(state.at), query.spellings).plan(query.tree)?.0)
}

pub(super) fn reads(text: &str, state: &Examined<'_>) -> Result<Reads> {
    let Reads { mut tables, mut outer_columns } = Reads::default();
    let mut is_volatile = false;
    let visit = |step: &LogicalPlan| {
        is_volatile |= step.expressions().iter().any(|expr| expr.is_volatile());
        outer_columns.extend(step.all_out_ref_exprs().iter().filter_map(|expr| match expr {
            Expr::OuterReferenceColumn(_, column) => Some(column.flat_name()),
            _ => None,
        }));
        if let LogicalPlan::TableScan(scan) = step {
            tables.extend(scanned_view(scan).map_err(theirs)?.map(|it| it.table().name.clone()));
        }
        Ok(TreeNodeRecursion::Continue)
    };
    plan(&sealed(state), text, state)?.apply_with_subqueries(visit).map_err(ours)?;
    if is_volatile {
        return Err(Error::invalid("a rule has to give the same answer each time")
            .with_hint("leave out functions such as random()"));
    }
    if tables.is_empty() {
        return Err(Error::invalid("the query reads no table"));
    }
    tables.sort();
    tables.dedup();
    Ok(Reads { tables, outer_columns })
}

/// A value in a few words. A long one ends in a digest, so that different values stay different.
fn shown(value: &Value) -> String {
    let (text, is_whole) = match value {
        Value::Null => ("null".to_owned(), true),
        Value::Geometry(wkb) => (geometry::describe(wkb), false),
        other => (other.to_string(), true),
    };
    if is_whole && text.chars().count() <= SHOWN {
        return text;
    }
    format!("{}… {:.8}", String::from_iter(text.chars().take(SHOWN)), Digest::of(value).token())
}

fn listed(fields: &[Field], row: &[Value], places: &[usize]) -> String {
    let each = places.iter().map(|&at| format!("{} = {}", fields[at].name, shown(&row[at])));
    Vec::from_iter(each).join(", ")
}

pub(super) fn violations(text: &str, state: &Examined<'_>) -> Result<Vec<Violation>> {
    let sql = sealed(state);
    let Identity { keys, groups } = Identity::of(&plan(&sql, text, state)?);
    let answer = sql.read(statement::query(text, &[])?, Some(state.at))?;
    let fields = answer.fields().to_vec();
    let (rows, has_more) = answer.first(MOST_ROWS)?;
    if has_more {
        return Err(Error::refused(format!("the query returns more than {MOST_ROWS} rows"))
            .with_hint("a rule's query returns the rows that are wrong"));
    }
    let place = fields.iter().position(|field| field.ty == Type::Geometry);
    let values = Vec::from_iter((0..fields.len()).filter(|&at| Some(at) != place));
    let marks = match (keys.is_empty() && groups.is_empty(), values.is_empty()) {
        (false, _) => groups,
        (true, false) => values.clone(),
        (true, true) => Vec::from_iter(place),
    };
    let violation = |row: &Vec<Value>| {
        let rows = keys.iter().filter_map(|(table, places)| {
            let key = Vec::from_iter(places.iter().map(|&at| row[at].clone()));
            // An outer join gives nulls where it has no row.
            let table = table.name.clone();
            (!key.contains(&Value::Null)).then(|| RowKey { table, key: key_text(&key) })
        });
        let wkb = match place.map(|at| &row[at]) {
            Some(Value::Geometry(wkb)) => Some(wkb.clone()),
            _ => None,
        };
        let problem = match values.is_empty() {
            true => "the query returns a shape".to_owned(),
            false => format!("the query returns {}", listed(&fields, row, &values)),
        };
        let mut found = Violation::new(rows.collect(), listed(&fields, row, &marks), problem, wkb);
        found.crs = place.and_then(|at| fields[at].crs().cloned());
        found
    };
    let mut found = Vec::from_iter(rows.iter().map(violation));
    let identity =
        |it: &Violation| (Vec::from_iter(it.rows.iter().map(|row| row.key.clone())), it.at.clone());
    found.sort_by_cached_key(|it| (identity(it), it.problem.clone(), it.place.clone()));
    // Rows that nothing tells apart are numbered, so that one more of them is a new violation.
    let mut counts = HashMap::<_, usize>::new();
    for violation in &mut found {
        let count = counts.entry(identity(violation)).or_default();
        *count += 1;
        if *count > 1 {
            violation.at = format!("{} #{count}", violation.at).trim_start().to_owned();
        }
    }
    Ok(found)
}
