//! Checking constraints, looking only at what changed wherever that is enough.

mod cells;
mod defaults;
mod findings;
mod orphans;
mod repeats;

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use geostrata_model::{Column, Constraint, Error, ErrorKind, Result, Table, Value, hint};

pub(crate) use self::cells::{parse, require_range};
pub use self::findings::{Finding, Findings};
use crate::key::{self, Key, Keys};
use crate::schema::{carry, column_names};
use crate::view::{Selection, TableView};
use crate::{Diff, Snapshot, parallel};

/// A row, by its table and encoded key.
#[derive(Clone, Debug)]
pub(crate) struct RowRef {
    pub table: Arc<Table>,
    pub key: Vec<u8>,
}

impl PartialEq for RowRef {
    fn eq(&self, other: &Self) -> bool {
        self.table.id == other.table.id && self.key == other.key
    }
}

impl Eq for RowRef {}

impl Hash for RowRef {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (self.table.id, &self.key).hash(hasher);
    }
}

impl RowRef {
    pub fn new(table: &Arc<Table>, key: Key<'_>) -> Self {
        Self { table: table.clone(), key: key.0.to_vec() }
    }

    pub fn keys(&self) -> Keys {
        Keys::from_iter([Key(&self.key)])
    }

    pub fn show(&self) -> String {
        key::show(&self.table, Key(&self.key))
    }
}

/// A row that breaks a constraint of its table.
#[derive(Clone, Debug)]
pub(crate) struct Violation {
    pub row: RowRef,
    pub constraint: Constraint,
    /// The row with the same unique value, or the missing row that it refers to.
    pub other: Option<RowRef>,
}

impl Violation {
    /// What is wrong, in words.
    pub fn describe(&self, at: &Snapshot) -> Result<String> {
        let (table, view) = (&self.row.table, at.view(&self.row.table)?);
        let columns = table.columns_by_id(self.constraint.columns());
        let arrays = view.arrays(&view.lookup(self.row.keys())?, &columns)?;
        let values: Vec<Value> =
            arrays.iter().zip(&columns).map(|(array, c)| Value::at(array, c.ty, 0)).collect();
        Ok(self.describe_values(at, &values))
    }

    /// The same, given the row's values in the constraint's columns.
    pub fn describe_values(&self, at: &Snapshot, values: &[Value]) -> String {
        let value = key::key_text(values);
        match (&self.constraint, &self.other) {
            (Constraint::NotNull { .. }, _) => "a value is required".to_owned(),
            (Constraint::Unique { .. }, Some(other)) => {
                format!(
                    "{value:?} must be unique, and the row with key {} has it too",
                    other.show()
                )
            }
            (Constraint::References { table, .. }, _) => {
                let parent = at.schema.by_id(*table).map_or("", |parent| &parent.name);
                format!("it refers to {parent} {value}, which would not exist")
            }
            _ => self.describe_cells(
                at,
                values,
                &at.schema.describe(&self.row.table, &self.constraint),
            ),
        }
    }

    /// Whether it is a reference to a row that is not there.
    pub fn is_orphan(&self) -> bool {
        matches!(self.constraint, Constraint::References { .. })
    }

    pub fn error(&self, at: &Snapshot) -> Result<Error> {
        let hint = match self.constraint {
            Constraint::References { .. } => {
                "keep or add the row referred to, or change or delete the rows that refer to it"
                    .into()
            }
            Constraint::Domain { .. } | Constraint::Depends { .. } => {
                hint!("correct the row, or add the value to the domain with " {strata domain alter})
            }
            _ => hint!("correct the row, or change the constraint with " {strata table alter}),
        };
        let error = Error::new(ErrorKind::Constraint, self.describe(at)?)
            .with_hint(hint)
            .breaking(&self.constraint);
        let columns = column_names(&self.row.table, self.constraint.columns()).join(",");
        Ok(error.in_table(&self.row.table.name).at_key(self.row.show()).in_column(&columns))
    }
}

/// Up to about `limit` violations in `after`, which differs by `diff` from the valid `before`.
pub(crate) fn violations(
    before: &Snapshot,
    after: &Snapshot,
    diff: &Diff,
    limit: usize,
) -> Result<Vec<Violation>> {
    violations_among(before, after, diff, limit, |_, _| true)
}

/// Like [`violations`], of only the constraints that are `wanted`.
pub(crate) fn violations_among(
    before: &Snapshot,
    after: &Snapshot,
    diff: &Diff,
    limit: usize,
    wanted: impl Fn(&Table, &Constraint) -> bool,
) -> Result<Vec<Violation>> {
    let mut found = Vec::new();
    for table in &after.schema.tables {
        for constraint in table.constraints.iter().filter(|it| wanted(table, it)) {
            let columns = table.columns_by_id(constraint.columns());
            let check = Check { before, after, diff, table, constraint, columns, limit };
            let rows = check.run()?.into_iter().take(limit);
            found.extend(rows.map(|(row, other)| Violation {
                row,
                constraint: constraint.clone(),
                other,
            }));
            if found.len() >= limit {
                return Ok(found);
            }
        }
    }
    Ok(found)
}

type Offence = (RowRef, Option<RowRef>);

/// One constraint being checked.
struct Check<'a> {
    before: &'a Snapshot,
    after: &'a Snapshot,
    diff: &'a Diff,
    table: &'a Arc<Table>,
    constraint: &'a Constraint,
    columns: Vec<&'a Column>,
    limit: usize,
}

impl Check<'_> {
    fn run(&self) -> Result<Vec<Offence>> {
        match self.constraint {
            Constraint::Unique { .. } => self.repeats(),
            Constraint::References { .. } => self.orphans(),
            Constraint::Filled { .. } | Constraint::Subtype { .. } | Constraint::Indexed { .. } => {
                Ok(Vec::new())
            }
            _ if self.diff.of(self.table).is_none() && self.held_before() => Ok(Vec::new()),
            // Every row that is written gets its stamps, though a merge looks at it before that.
            Constraint::NotNull { .. } if self.is_stamped() && self.held_before() => Ok(Vec::new()),
            _ => self.misfits(),
        }
    }

    fn is_stamped(&self) -> bool {
        matches!(self.table.fill_of(self.columns[0]), Some(geostrata_model::Fill::Tracks(_)))
    }

    /// Whether every row obeyed the constraint before.
    fn held_before(&self) -> bool {
        let (before, after) = (&self.before.schema, &self.after.schema);
        let same_domain = |name: &&str| before.find_domain(name) == after.find_domain(name);
        before.counterpart(self.table).is_some_and(|then| {
            let same = |rule| carry(rule, after, self.table).as_ref() == Some(self.constraint);
            let same_type =
                |now: &&Column| then.counterpart(now).is_some_and(|then| then.ty == now.ty);
            // Which rows a domain holds for depends on the column's cases.
            let same_cases = !matches!(self.constraint, Constraint::Domain { .. })
                || cells::cases_of(then, self.columns[0])
                    == cells::cases_of(self.table, self.columns[0]);
            then.constraints.iter().any(same)
                && self.columns.iter().all(same_type)
                && self.constraint.domains().iter().all(same_domain)
                && same_cases
        })
    }

    /// Runs `work` on the rows that might break the constraint by their own cells in `columns`.
    fn suspects<T: Send>(
        &self,
        columns: &[&Column],
        work: impl Fn(&TableView, Selection) -> Result<Vec<T>> + Sync + Send,
    ) -> Result<Vec<T>> {
        let parts = match (self.held_before(), self.diff.of(self.table)) {
            (true, None) => Vec::new(),
            (true, Some(diff)) => parallel::map(diff.changed()?, |changed| {
                work(&diff.new, diff.pair().written_in(changed, columns)?)
            })?,
            (false, _) => {
                let view = self.after.view(self.table)?;
                view.map_all(|rows| work(&view, rows))?
            }
        };
        Ok(parts.into_iter().flatten().collect())
    }
}
