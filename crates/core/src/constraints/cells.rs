//! The constraints that a row breaks by its own cells alone.

use std::collections::HashSet;

use arrow::array::{Array, ArrayRef, AsArray, Datum, Scalar};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::cmp;
use geostrata_model::convert::{convert, convert_or_null, quote};
use geostrata_model::geometry::Shape;
use geostrata_model::quoting::sql_name;
use geostrata_model::{
    Case, Column, ColumnId, Constraint, Error, ErrorKind, Result, Table, Type, Value,
};

use super::{Check, Offence, RowRef, Violation};
use crate::domains::compared_as;
use crate::engine::{Usage, engine};
use crate::fill::evaluate;
use crate::key::{Keys, can_be_key};
use crate::view::cells;
use crate::{Schema, Snapshot};

/// Which cells of one column offend.
pub(super) type Test = Box<dyn Fn(&ArrayRef) -> Result<BooleanBuffer> + Send + Sync>;

/// How many of a domain's codes an error lists.
const LISTED: usize = 12;

/// The values of a constraint as an array.
pub(crate) fn parse(values: &[String], ty: Type) -> Result<ArrayRef> {
    Value::array(&values.iter().map(|value| Value::Text(value.clone())).collect::<Vec<_>>(), ty)
}

/// Fails unless the bounds make a range of values of the type.
pub(crate) fn require_range(ty: Type, min: &Option<String>, max: &Option<String>) -> Result<()> {
    let bounds = parse(&Vec::from_iter(min.iter().chain(max).cloned()), ty)?;
    if !can_be_key(ty) || bounds.is_empty() || !Keys::encode(&[bounds])?.iter().is_sorted() {
        return Err(Error::invalid(
            "a range needs an ordered type and a bound, with the lower bound first",
        ));
    }
    Ok(())
}

/// The column that a column's domain depends on, and the cases.
pub(super) fn cases_of<'a>(table: &'a Table, column: &Column) -> Option<(ColumnId, &'a [Case])> {
    table.constraints.iter().find_map(|constraint| match constraint {
        Constraint::Depends { columns: [own, on], cases } if column.answers_to(*own) => {
            Some((*on, &cases[..]))
        }
        _ => None,
    })
}

fn given(array: &ArrayRef) -> BooleanBuffer {
    array.nulls().map_or_else(|| BooleanBuffer::new_set(array.len()), |it| it.inner().clone())
}

fn none_of(valid: &ArrayRef, ty: Type) -> Result<Test> {
    let valid = HashSet::<u128>::from_iter(cells::digests(&[(valid.clone(), ty)], valid.len())?);
    Ok(Box::new(move |array| {
        let digests = cells::digests(&[(array.clone(), ty)], array.len())?;
        Ok(&given(array) & &digests.iter().map(|digest| !valid.contains(digest)).collect())
    }))
}

fn outside(min: &Option<String>, max: &Option<String>, ty: Type) -> Result<Test> {
    type Beyond =
        fn(&dyn Datum, &dyn Datum) -> Result<arrow::array::BooleanArray, arrow::error::ArrowError>;
    let mut bounds = Vec::new();
    for (bound, beyond) in [(min, cmp::lt as Beyond), (max, cmp::gt)] {
        let Some(bound) = bound else { continue };
        bounds.push((cells::canonical(&parse(std::slice::from_ref(bound), ty)?, ty), beyond));
    }
    Ok(Box::new(move |array| {
        let array = cells::canonical(array, ty);
        let mut outside = BooleanBuffer::new_unset(array.len());
        for (bound, beyond) in &bounds {
            outside = &outside | beyond(&array, &Scalar::new(bound))?.values();
        }
        Ok(&outside & &given(&array))
    }))
}

fn outside_domain(schema: &Schema, name: &str, column: &Column) -> Result<Test> {
    let refuse = |text: String| Error::new(ErrorKind::Constraint, text).in_column(&column.name);
    let domain = schema.find_domain(name);
    let domain = domain.ok_or_else(|| refuse(format!("its domain {name} would not exist")))?;
    let ty = compared_as(column, domain).ok_or_else(|| {
        refuse(format!("it would be {}, and its domain {name} is {}", column.ty, domain.ty))
    })?;
    let test = if domain.is_range() {
        outside(&domain.min, &domain.max, ty)?
    } else {
        let codes =
            parse(&Vec::from_iter(domain.codes.iter().map(|it| it.code.clone())), Type::Text)?;
        none_of(&convert_or_null(&codes, Type::Text, ty), ty)?
    };
    let from = column.ty;
    Ok(Box::new(move |array| test(&convert(array, from, ty)?)))
}

/// The test of a constraint that judges one cell by itself, without SQL.
pub(super) fn test_of(
    schema: &Schema,
    constraint: &Constraint,
    column: &Column,
) -> Result<Option<Test>> {
    let test: Test = match constraint {
        Constraint::NotNull { .. } => Box::new(|array| Ok(!&given(array))),
        Constraint::ValidValues { values, .. } => none_of(&parse(values, column.ty)?, column.ty)?,
        Constraint::Range { min, max, .. } => outside(min, max, column.ty)?,
        &Constraint::Length { most, .. } => Box::new(move |array| {
            let is_long =
                |text: &str| text.len() > most as usize && text.chars().count() > most as usize;
            let texts = array.as_string_opt::<i32>();
            Ok(BooleanBuffer::collect_bool(array.len(), |row| {
                texts.is_some_and(|texts| texts.is_valid(row) && is_long(texts.value(row)))
            }))
        }),
        &Constraint::Shape { ty, .. } => Box::new(move |array| {
            let misfits = |wkb: &[u8]| Shape::parse(wkb).is_ok_and(|it| !ty.holds(it.ty()));
            Ok(array.as_binary::<i32>().iter().map(|wkb| wkb.is_some_and(misfits)).collect())
        }),
        Constraint::Domain { domain, .. } => outside_domain(schema, domain, column)?,
        _ => return Ok(None),
    };
    Ok(Some(test))
}

impl Check<'_> {
    pub(super) fn misfits(&self) -> Result<Vec<Offence>> {
        let column = self.columns[0];
        match self.constraint {
            Constraint::ValidShape { .. } => {
                self.false_in(&format!("ST_IsValid({})", sql_name(&column.name)))
            }
            Constraint::Check { columns, condition, .. } => {
                self.false_in(&condition.sql(self.table, columns))
            }
            Constraint::Domain { .. } | Constraint::Depends { .. } => {
                self.outside_domains().map_err(|error| error.in_table(&self.table.name))
            }
            other => match test_of(&self.after.schema, other, column)? {
                Some(test) => self.offences(&[column], |cells, _| test(&cells[0])),
                None => Ok(Vec::new()),
            },
        }
    }

    /// The rows that are outside the domain that holds for them, among those that this constraint
    /// speaks of: a column's own domain holds wherever none of its cases names another.
    fn outside_domains(&self) -> Result<Vec<Offence>> {
        let (column, schema) = (self.columns[0], &*self.after.schema);
        let (on, cases) = cases_of(self.table, column).unzip();
        let on = on.and_then(|id| self.table.column_by_id(id));
        let mut tests = Vec::new();
        for (on, case) in
            on.iter().flat_map(|on| cases.into_iter().flatten().map(move |it| (on, it)))
        {
            let Some(domain) = &case.domain else { continue };
            let is_other = none_of(&parse(std::slice::from_ref(&case.when), on.ty)?, on.ty)?;
            tests.push((is_other, outside_domain(schema, domain, column)?));
        }
        let own = match self.constraint {
            Constraint::Domain { domain, .. } => Some(outside_domain(schema, domain, column)?),
            _ => None,
        };
        self.offences(&Vec::from_iter([column].into_iter().chain(on)), |cells, keys| {
            let nothing = || Ok(BooleanBuffer::new_unset(keys.len()));
            let mut offends = own.as_ref().map_or_else(nothing, |test| test(&cells[0]))?;
            for (is_other, test) in &tests {
                let applies = &given(&cells[1]) & &!&is_other(&cells[1])?;
                offends = match own {
                    Some(_) => &offends & &!&applies,
                    None => &offends | &(&applies & &test(&cells[0])?),
                };
            }
            Ok(offends)
        })
    }

    fn false_in(&self, sql: &str) -> Result<Vec<Offence>> {
        let compiled = engine()?.compile(sql, self.table, Usage::Check).map_err(|error| {
            error
                .in_table(&self.table.name)
                .with_hint(format!("change or drop the check {sql} first"))
        })?;
        let columns = compiled.columns().iter().map(|name| self.table.column(name));
        self.offences(&columns.collect::<Result<Vec<_>>>()?, |cells, keys| {
            let passes = evaluate(&*compiled, cells, self.table, keys)?;
            Ok(&given(&passes) & &!passes.as_boolean().values())
        })
    }

    fn offences(
        &self,
        columns: &[&Column],
        offends: impl Fn(&[ArrayRef], &Keys) -> Result<BooleanBuffer> + Sync + Send,
    ) -> Result<Vec<Offence>> {
        self.suspects(columns, |view, rows| {
            let mut found = Vec::new();
            for batch in view.batches(rows.picks.len()) {
                let keys = rows.keys.slice(batch.clone());
                let reader = view.reader(&rows.picks[batch])?;
                let cells = columns.iter().map(|column| reader.column(column, &keys));
                let offends = offends(&cells.collect::<Result<Vec<_>>>()?, &keys)?;
                let rows = offends.set_indices().take(self.limit - found.len());
                found.extend(rows.map(|row| (RowRef::new(self.table, keys.get(row)), None)));
            }
            Ok(found)
        })
    }
}

impl Violation {
    /// What is wrong with a row that has `values` in the constraint's columns.
    pub(super) fn describe_cells(&self, at: &Snapshot, values: &[Value], rule: &str) -> String {
        let shown = |value: &Value| match value {
            Value::Geometry(wkb) => Shape::parse(wkb)
                .map_or_else(|_| "a geometry".to_owned(), |it| format!("a {}", it.ty())),
            Value::Null => "null".to_owned(),
            value => quote(&value.to_string()),
        };
        let outside = |name: &str| {
            let mut domain = at.schema.find_domain(name)?.clone();
            let more = if domain.codes.len() > LISTED { ", …" } else { "" };
            domain.codes.truncate(LISTED);
            Some(format!("{} is not in the domain {name}: {domain}{more}", shown(&values[0])))
        };
        let columns = self.row.table.columns_by_id(self.constraint.columns());
        let special = match &self.constraint {
            Constraint::Domain { domain, .. } => outside(domain),
            Constraint::Depends { cases, .. } => {
                let when = values[1].to_string();
                let domain =
                    cases.iter().find(|it| it.when == when).and_then(|it| it.domain.as_deref());
                domain
                    .and_then(outside)
                    .map(|text| format!("where {} is {when}, {text}", columns[1].name))
            }
            Constraint::ValidShape { .. } => Some("the geometry is not valid".to_owned()),
            Constraint::Check { .. } => {
                let cells = columns
                    .iter()
                    .zip(values)
                    .map(|(it, value)| format!("{} is {}", it.name, shown(value)));
                Some(format!("it fails the {rule}, as {}", Vec::from_iter(cells).join(" and ")))
            }
            _ => None,
        };
        special.unwrap_or_else(|| format!("{} breaks the rule that {rule}", shown(&values[0])))
    }
}
