//! A default that one side has given a column is a conflict if the other side has ruled it out.

use std::sync::Arc;

use geostrata_model::{Column, Constraint, ErrorKind, Result, Table};

use super::Merger;
use crate::Schema;
use crate::merge::Side;
use crate::merge::conflict::Fingerprint;
use crate::schema::carry;

fn gives_default(constraint: &Constraint) -> bool {
    matches!(constraint, Constraint::Filled { .. } | Constraint::Depends { .. })
}

fn limits_values(constraint: &Constraint) -> bool {
    use Constraint::{Domain, Length, Range, ValidValues};
    matches!(constraint, Domain { .. } | ValidValues { .. } | Range { .. } | Length { .. })
}

impl Merger<'_> {
    pub(super) fn settle_defaults(&mut self, schema: &mut Schema) -> Result<()> {
        if self.sides[1..].iter().any(|side| *side.schema == *schema) {
            return Ok(());
        }
        for table in schema.tables.clone() {
            for column in &table.columns {
                let Some(detail) = misfit(schema, &table, column)? else { continue };
                let about = Fingerprint::default().with(column.id.0.to_le_bytes());
                let side = self.conflict(&table, Some(&column.name), detail, about);
                let kept = &self.sides[side.unwrap_or(Side::Target) as usize].schema;
                take_constraints(schema, kept, (&table, column), gives_default);
                if side == Some(Side::Ancestor) || misfit(schema, &table, column)?.is_some() {
                    take_constraints(schema, kept, (&table, column), limits_values);
                    take_domains(schema, kept, (&table, column));
                }
                schema.take_missing_domains(kept);
            }
        }
        Ok(())
    }
}

/// Why a column cannot hold its default. A domain that does not fit the column at all is left to
/// the check of the rows.
fn misfit(schema: &Schema, table: &Table, column: &Column) -> Result<Option<String>> {
    let Some(table) = schema.counterpart(table) else { return Ok(None) };
    match schema.default_misfit(table, column) {
        Err(error) if error.kind() == ErrorKind::Constraint => Ok(None),
        result => result,
    }
}

/// Makes a column's constraints of some kinds as `kept` has them.
fn take_constraints(
    schema: &mut Schema,
    kept: &Schema,
    (table, column): (&Table, &Column),
    is_meant: fn(&Constraint) -> bool,
) {
    let Some(mut table) = schema.counterpart(table).map(|it| Table::clone(it)) else { return };
    let theirs = kept.counterpart(&table).into_iter().flat_map(|it| it.constraints_on(column));
    let theirs = theirs.filter(|it| is_meant(it)).filter_map(|it| carry(it, schema, &table));
    let theirs = Vec::from_iter(theirs);
    let is_own = |it: &Constraint| is_meant(it) && column.answers_to(it.columns()[0]);
    table.constraints.retain(|it| !is_own(it) || theirs.contains(it));
    for constraint in theirs {
        if !table.constraints.contains(&constraint) {
            table.constraints.push(constraint);
        }
    }
    schema.put(Arc::new(table));
}

/// Makes a column's domains as `kept` has them. Codes that the other side has added stay.
fn take_domains(schema: &mut Schema, kept: &Schema, (table, column): (&Table, &Column)) {
    let Some(theirs) = kept.counterpart(table) else { return };
    for mut domain in kept.domains_of(theirs, column).into_iter().cloned() {
        let merged = schema.find_domain(&domain.name);
        let merged = merged.filter(|it| it.ty == domain.ty && !domain.is_range());
        for code in merged.into_iter().flat_map(|it| &it.codes) {
            match domain.codes.iter_mut().find(|it| it.code == code.code) {
                Some(same) => same.clone_from(code),
                None => domain.codes.push(code.clone()),
            }
        }
        schema.put_named(domain);
    }
}
