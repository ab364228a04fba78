//! From constraints as users name them to constraints as tables hold them.

use geostrata_model::{Column, ColumnId, Constraint, Error, OnDelete, Result, Table};

use super::Workspace;
use crate::constraints;
use crate::key::{self, can_be_key};

/// A constraint, by the names of its columns and table.
#[derive(Clone, Debug, PartialEq)]
pub enum Rule {
    /// The column has a value.
    NotNull(String),
    /// No two rows have the same values in these columns.
    Unique(Vec<String>),
    /// These columns hold the key of a row of that table.
    References(Vec<String>, String, OnDelete),
    /// The column holds one of these values.
    ValidValues(String, Vec<String>),
    /// The column lies between these inclusive bounds.
    Range(String, Option<String>, Option<String>),
}

impl Workspace {
    pub(super) fn constraint(&self, table: &Table, rule: Rule) -> Result<Constraint> {
        let mut constraint = slot_of(table, &rule)?;
        let first = table.columns_by_id(constraint.columns())[0];
        let parse = |values: &[String]| {
            constraints::parse(values, first.ty).map_err(|error| error.in_column(&first.name))
        };
        match (&mut constraint, rule) {
            (
                Constraint::References { columns, table: id, on_delete },
                Rule::References(_, name, action),
            ) => {
                let parent: &Table =
                    if table.is_named(&name) { table } else { self.schema().table(&name)? };
                let (ours, theirs) = (table.columns_by_id(columns), parent.key_columns());
                let fits =
                    |(a, b): (&&Column, &&Column)| a.ty.widens_to(b.ty) || b.ty.widens_to(a.ty);
                if ours.len() != theirs.len() || !ours.iter().zip(&theirs).all(fits) {
                    let key: Vec<String> = theirs
                        .iter()
                        .map(|column| format!("{} ({})", column.name, column.ty))
                        .collect();
                    return Err(Error::invalid(format!(
                        "the columns must match the key of {name}: {}",
                        key.join(", ")
                    )));
                }
                (*id, *on_delete) = (parent.id, action);
            }
            (Constraint::ValidValues { values, .. }, Rule::ValidValues(_, given)) => {
                parse(&given)?;
                *values = given;
            }
            (Constraint::Range { min, max, .. }, Rule::Range(_, low, high)) => {
                let bounds =
                    parse(&[low.clone(), high.clone()].into_iter().flatten().collect::<Vec<_>>())?;
                if !can_be_key(first.ty)
                    || bounds.is_empty()
                    || !key::Keys::encode(&[bounds])?.iter().is_sorted()
                {
                    let message =
                        "a range needs an ordered type and a bound, with the lower bound first";
                    return Err(Error::invalid(message).in_column(&first.name));
                }
                (*min, *max) = (low, high);
            }
            _ => {}
        }
        Ok(constraint)
    }
}

/// A constraint of the rule's kind on the rule's columns, with nothing else filled in.
pub(super) fn slot_of(table: &Table, rule: &Rule) -> Result<Constraint> {
    Ok(match rule {
        Rule::NotNull(name) => Constraint::NotNull { column: table.column(name)?.id },
        Rule::Unique(names) => Constraint::Unique { columns: column_ids(table, names)? },
        Rule::References(names, ..) => Constraint::References {
            columns: column_ids(table, names)?,
            table: table.id,
            on_delete: OnDelete::Refuse,
        },
        Rule::ValidValues(name, _) => {
            Constraint::ValidValues { column: table.column(name)?.id, values: Vec::new() }
        }
        Rule::Range(name, ..) => {
            Constraint::Range { column: table.column(name)?.id, min: None, max: None }
        }
    })
}

pub(super) fn column_ids(table: &Table, names: &[String]) -> Result<Vec<ColumnId>> {
    let ids = names.iter().map(|name| Ok(table.column(name)?.id)).collect::<Result<Vec<_>>>()?;
    if ids.is_empty() || (1..ids.len()).any(|index| ids[..index].contains(&ids[index])) {
        return Err(Error::invalid("name one or more columns, each once"));
    }
    Ok(ids)
}
