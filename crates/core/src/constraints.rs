//! Checking constraints, looking only at what changed wherever that is enough.

use std::collections::HashSet;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Scalar};
use arrow::compute::kernels::cmp;
use geostrata_model::{Column, Constraint, Error, ErrorKind, Result, Table, Type, Value, hint};

use crate::key::{self, Key, Keys};
use crate::references::{Targets, referrers};
use crate::schema::{carry, column_names};
use crate::view::{Selection, TableView, cells};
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
        let (value, rule) = (key::key_text(&values), at.schema.describe(table, &self.constraint));
        Ok(match (&self.constraint, &self.other) {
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
            _ => format!("{value:?} breaks the rule that {rule}"),
        })
    }

    pub fn error(&self, at: &Snapshot) -> Result<Error> {
        let hint = match self.constraint {
            Constraint::References { .. } => {
                "keep or add the row referred to, or change or delete the rows that refer to it"
                    .into()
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
    let mut found = Vec::new();
    for table in &after.schema.tables {
        for constraint in &table.constraints {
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
            Constraint::References { table, .. } => match self.after.schema.by_id(*table) {
                Some(parent) => self.orphans(parent),
                None => Err(Error::new(
                    ErrorKind::Constraint,
                    "it refers to a table that would not exist",
                )
                .in_table(&self.table.name)),
            },
            Constraint::NotNull { .. } => {
                self.cells(|array| Ok((0..array.len()).map(|row| array.is_null(row)).collect()))
            }
            Constraint::ValidValues { values, .. } => {
                let ty = self.columns[0].ty;
                let valid: HashSet<u128> =
                    cells::digests(&[(parse(values, ty)?, ty)], values.len())?
                        .into_iter()
                        .collect();
                self.cells(|array| {
                    let digests = cells::digests(&[(array.clone(), ty)], array.len())?;
                    Ok((0..array.len())
                        .map(|row| array.is_valid(row) && !valid.contains(&digests[row]))
                        .collect())
                })
            }
            Constraint::Range { min, max, .. } => self.cells(|array| {
                let ty = self.columns[0].ty;
                let (array, mut outside) = (cells::canonical(array, ty), vec![false; array.len()]);
                for (bound, beyond) in [(min, cmp::lt as fn(&_, &_) -> _), (max, cmp::gt)] {
                    let Some(bound) = bound else { continue };
                    let bound =
                        Scalar::new(cells::canonical(&parse(std::slice::from_ref(bound), ty)?, ty));
                    let beyond = beyond(
                        &array as &dyn arrow::array::Datum,
                        &bound as &dyn arrow::array::Datum,
                    )?;
                    beyond
                        .iter()
                        .zip(&mut outside)
                        .for_each(|(beyond, outside)| *outside |= beyond == Some(true));
                }
                Ok(outside)
            }),
        }
    }

    /// Whether every row obeyed the constraint before.
    fn held_before(&self) -> bool {
        self.before.schema.counterpart(self.table).is_some_and(|then| {
            let same = |rule| {
                carry(rule, &self.after.schema, self.table).as_ref() == Some(self.constraint)
            };
            let same_type =
                |now: &&Column| then.counterpart(now).is_some_and(|then| then.ty == now.ty);
            then.constraints.iter().any(same) && self.columns.iter().all(same_type)
        })
    }

    /// Runs `work` on the rows that might break the constraint by their own cells.
    fn suspects<T: Send>(
        &self,
        work: impl Fn(&TableView, Selection) -> Result<Vec<T>> + Sync + Send,
    ) -> Result<Vec<T>> {
        let parts = match (self.held_before(), self.diff.of(self.table)) {
            (true, None) => Vec::new(),
            (true, Some(diff)) => parallel::map(diff.changed()?, |changed| {
                work(&diff.new, diff.pair().written_in(changed, &self.columns)?)
            })?,
            (false, _) => {
                let view = self.after.view(self.table)?;
                view.map_all(|rows| work(&view, rows))?
            }
        };
        Ok(parts.into_iter().flatten().collect())
    }

    fn cells(
        &self,
        offends: impl Fn(&ArrayRef) -> Result<Vec<bool>> + Sync + Send,
    ) -> Result<Vec<Offence>> {
        self.suspects(|view, rows| {
            let offends = offends(&view.arrays(&rows, &self.columns)?[0])?;
            let keys =
                rows.keys.iter().zip(offends).filter(|(_, offends)| *offends).take(self.limit);
            Ok(keys.map(|(key, _)| (RowRef::new(self.table, key), None)).collect())
        })
    }

    /// The hash of each row's values in the columns, unless one of them is null.
    fn digests(&self, view: &TableView, rows: &Selection) -> Result<Vec<Option<u128>>> {
        let arrays = view.arrays(rows, &self.columns)?;
        let typed: Vec<_> =
            arrays.iter().cloned().zip(self.columns.iter().map(|column| column.ty)).collect();
        let digests = cells::digests(&typed, rows.picks.len())?.into_iter().enumerate();
        Ok(digests
            .map(|(row, digest)| arrays.iter().all(|array| array.is_valid(row)).then_some(digest))
            .collect())
    }

    fn repeats(&self) -> Result<Vec<Offence>> {
        let mut written = None;
        if self.held_before() {
            let digests = self.suspects(|view, rows| {
                Ok(self.digests(view, &rows)?.into_iter().flatten().collect())
            })?;
            if digests.is_empty() {
                return Ok(Vec::new());
            }
            written = Some(HashSet::<u128>::from_iter(digests));
        }
        let view = self.after.view(self.table)?;
        let near =
            written.as_ref().map(|all| view.with_digests(&self.columns, all.iter().copied()));
        let parts = view.map_among(near.transpose()?.flatten(), |rows| {
            let digests = self
                .digests(&view, &rows)?
                .into_iter()
                .enumerate()
                .filter_map(|(row, d)| Some((row, d?)));
            let wanted = digests.filter(|(_, digest)| {
                written.as_ref().is_none_or(|written| written.contains(digest))
            });
            let (rows_kept, digests): (Vec<usize>, Vec<u128>) = wanted.unzip();
            Ok((rows.keys.take(&rows_kept), digests))
        })?;
        let mut order: Vec<(u32, u32)> = Vec::new();
        for (part, (keys, _)) in parts.iter().enumerate() {
            order.extend((0..keys.len() as u32).map(|row| (part as u32, row)));
        }
        let digest = |&(part, row): &(u32, u32)| parts[part as usize].1[row as usize];
        let row = |&(part, row): &(u32, u32)| {
            RowRef::new(self.table, parts[part as usize].0.get(row as usize))
        };
        order.sort_by_cached_key(|place| digest(place));
        let mut repeats: Vec<_> =
            order.windows(2).filter(|two| digest(&two[0]) == digest(&two[1])).collect();
        repeats.sort_unstable_by_key(|two| two[1]);
        Ok(repeats.iter().take(self.limit).map(|two| (row(&two[1]), Some(row(&two[0])))).collect())
    }

    fn orphans(&self, parent: &Arc<Table>) -> Result<Vec<Offence>> {
        let mut found = self.suspects(|view, rows| {
            let targets = Targets::of(view, &rows, &self.columns, parent)?;
            let wanted = Keys::sorted((0..rows.picks.len()).filter_map(|row| targets.key(row)));
            let present = if wanted.is_empty() {
                Vec::new()
            } else {
                self.after.view(parent)?.find(&wanted)?
            };
            let exists =
                |row| targets.key(row).is_some_and(|key| present[wanted.seek(0, key)].is_some());
            let orphans = (0..rows.picks.len())
                .filter(|&row| targets.is_given(row) && !exists(row))
                .take(self.limit);
            let offence = |row| {
                (
                    RowRef::new(self.table, rows.keys.get(row)),
                    targets.key(row).map(|k| RowRef::new(parent, k)),
                )
            };
            Ok(orphans.map(offence).collect())
        })?;
        if let Some(diff) =
            self.diff.of(parent).filter(|diff| diff.counts().deleted > 0 && self.held_before())
        {
            let view = self.after.view(self.table)?;
            for (children, parents) in
                referrers(&view, &self.columns, parent, &diff.deleted_keys()?)?
            {
                let pairs = children.iter().zip(parents.iter()).take(self.limit);
                found.extend(pairs.map(|(child, gone)| {
                    (RowRef::new(self.table, child), Some(RowRef::new(parent, gone)))
                }));
            }
            found.sort_by(|a, b| a.0.key.cmp(&b.0.key));
            found.dedup_by(|a, b| a.0.key == b.0.key);
        }
        Ok(found)
    }
}

/// The values of a constraint as an array.
pub(crate) fn parse(values: &[String], ty: Type) -> Result<ArrayRef> {
    Value::array(&values.iter().map(|value| Value::Text(value.clone())).collect::<Vec<_>>(), ty)
}
