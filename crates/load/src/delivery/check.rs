//! The checks that look past one cell: keys, required values and parents.

use std::collections::{HashMap, HashSet};

use arrow::array::{Array, ArrayRef};
use geostrata_core::{OnExisting, OnNew, Snapshot};
use geostrata_model::convert::{convert_or_null, quote};
use geostrata_model::{
    Column, Constraint, Fill, KeyKind, Result, Table, TableId, Type, hint, same_name,
};
use rayon::prelude::*;

use super::faults::Faults;
use super::sheet::{Sheet, Tuples, by_value};
use super::{Cancel, Check};
use crate::format::{PackageFormat, Target};
use crate::lookalikes::lookalikes;

/// A part, and how it would be committed.
pub(super) struct Planned<'a> {
    pub sheet: Sheet<'a>,
    /// One for each table of its section.
    pub actions: Vec<(OnExisting, OnNew)>,
    /// Other sets of columns than the key that no two rows may share.
    pub unique: Vec<Vec<String>>,
}

/// What the commit would do with a row, in one table.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    Untouched,
    /// Its values are written, and its nulls are not.
    Amended,
    Replaced,
    Inserted,
}

/// Judges a package against the database that it would be committed to.
pub(super) struct Checker<'a> {
    pub stored: &'a Snapshot,
    /// The format and the package's facility, if it has both.
    pub facility: Option<(&'a PackageFormat, &'a str)>,
    /// Whether a key that differs from a stored one only in its spelling is another row's.
    pub exact_keys: bool,
    pub cancel: Cancel<'a>,
    pub faults: &'a mut Faults,
}

impl Checker<'_> {
    pub fn run(&mut self, parts: &[Planned<'_>]) -> Result<()> {
        self.duplicates(parts)?;
        let (mut delivered, mut all_fates) = (Vec::new(), Vec::new());
        for Planned { sheet, actions, .. } in parts {
            let mut fates = Vec::new();
            let mut reported = HashSet::new();
            for (target, &actions) in sheet.section.tables.iter().zip(actions) {
                self.cancel.poll()?;
                let (keys, ours) = self.fates(sheet, target, actions)?;
                self.disagreements(sheet, target, &keys)?;
                if !self.exact_keys {
                    self.lookalikes(sheet, target, &keys, &mut reported)?;
                }
                delivered.push((self.stored.schema().table(&target.name)?.id, keys));
                fates.push(ours);
            }
            self.required(sheet, &fates)?;
            all_fates.push(fates);
        }
        let mut inserted = HashMap::<TableId, Vec<&[u8]>>::new();
        for ((table, keys), fates) in delivered.iter().zip(all_fates.iter().flatten()) {
            let new = keys.iter().filter(|(row, _)| fates[*row] == Fate::Inserted);
            inserted.entry(*table).or_default().extend(new.map(|(_, key)| key));
        }
        inserted.values_mut().for_each(|keys| keys.par_sort());
        parts
            .iter()
            .zip(&all_fates)
            .try_for_each(|(part, fates)| self.orphans(&part.sheet, fates, &inserted))
    }

    fn duplicates(&mut self, parts: &[Planned<'_>]) -> Result<()> {
        let mut sets = Vec::new();
        for Planned { sheet, unique, .. } in parts {
            for (set, names) in std::iter::once(&sheet.section.key).chain(unique).enumerate() {
                let columns = sheet.section.indices(names);
                sets.push((sheet, set, Tuples::new(sheet.values(&columns))?, columns));
            }
        }
        // Parts of one section are checked together.
        let mut together = HashMap::<_, Vec<usize>>::new();
        for (index, (sheet, set, ..)) in sets.iter().enumerate() {
            together.entry((&sheet.section.name, set)).or_default().push(index);
        }
        let mut repeats = Vec::new();
        for indices in together.values() {
            self.cancel.poll()?;
            let tuples = indices.iter().flat_map(|&index| {
                sets[index].2.iter().map(move |(row, tuple)| ((index, row), tuple))
            });
            for alike in by_value(tuples).chunk_by(|a, b| a.1 == b.1) {
                repeats.extend(alike[1..].iter().map(|repeat| (repeat.0, alike[0].0)));
            }
        }
        repeats.sort_unstable();
        for ((index, row), (other, first)) in repeats {
            let ((sheet, set, _, columns), other) = (&sets[index], sets[other].0);
            sheet.fault(self.faults, (Some(row), columns), Check::Duplicate, |value| {
                let what = if *set == 0 { "the key" } else { "the unique value" };
                let file = (other.order != sheet.order).then(|| format!(" of {}", other.file));
                let (line, file) = (other.lines[first], file.unwrap_or_default());
                format!("{what} {} is repeated, first seen in line {line}{file}", quote(value))
            });
        }
        Ok(())
    }

    /// The keys of `table` that some columns hold, with the facility before them if it needs one.
    fn keys(&self, sheet: &Sheet<'_>, columns: &[usize], table: &str) -> Result<Tuples> {
        let table = self.stored.schema().table(table)?;
        let facility =
            self.facility.filter(|(format, _)| format.is_per_facility(table, columns.len()));
        let types = columns.iter().map(|&index| sheet.section.columns[index].ty);
        let given = facility
            .map(|(_, code)| (sheet.constant(code), Type::Text))
            .into_iter()
            .chain(sheet.values(columns).into_iter().zip(types));
        let typed = given.zip(table.key_columns());
        Tuples::new(typed.map(|((array, ty), key)| convert_or_null(&array, ty, key.ty)).collect())
    }

    fn fates(
        &self,
        sheet: &Sheet<'_>,
        target: &Target,
        (on_existing, on_new): (OnExisting, OnNew),
    ) -> Result<(Tuples, Vec<Fate>)> {
        let keys = self.keys(sheet, &sheet.section.indices(&target.key), &target.name)?;
        let fate = |exists| match (exists, on_existing, on_new) {
            (false, _, OnNew::Insert) => Fate::Inserted,
            (false, _, OnNew::Skip) | (true, OnExisting::Reject, _) => Fate::Untouched,
            (true, OnExisting::Replace, _) => Fate::Replaced,
            (true, OnExisting::Merge | OnExisting::Update, _) => Fate::Amended,
        };
        let exists = self.stored.table(&target.name)?.has_keys(keys.arrays())?;
        Ok((keys, exists.into_iter().map(fate).collect()))
    }

    /// A row that is `reported` for one of its tables is not reported for the next.
    fn lookalikes(
        &mut self,
        sheet: &Sheet<'_>,
        target: &Target,
        keys: &Tuples,
        reported: &mut HashSet<usize>,
    ) -> Result<()> {
        let columns = sheet.section.indices(&target.key);
        let found = lookalikes(&self.stored.table(&target.name)?, keys.arrays())?;
        for found in found.into_iter().filter(|found| reported.insert(found.row)) {
            self.faults.advise(hint!(
                "add " {exact_keys = true} " if keys that differ only in spelling are other rows"
            ));
            sheet.fault(self.faults, (Some(found.row), &columns), Check::Duplicate, |_| {
                format!("{}; spell it so, unless it is another row", found.problem(&target.name))
            });
        }
        Ok(())
    }

    /// Rows that become one row of a table must not give it two values for a column.
    fn disagreements(&mut self, sheet: &Sheet<'_>, target: &Target, keys: &Tuples) -> Result<()> {
        let section = sheet.section;
        if section.indices(&section.key).iter().all(|i| section.indices(&target.key).contains(i)) {
            return Ok(());
        }
        let firsts = keys.firsts();
        for column in section.indices(&target.columns).into_iter().skip(target.key.len()) {
            let values = Tuples::new(match &sheet.columns[column] {
                // `<0.5` and `0.5` have one number, and a word has none.
                Some(cells) if section.columns[column].is_compound() => vec![cells.raw.0.clone()],
                _ => sheet.values(&[column]),
            })?;
            let givers = givers(&firsts, &values.arrays()[0]);
            for (row, value) in values.iter() {
                let giver = givers[firsts[row]];
                if values.get(giver) != Some(value) {
                    sheet.fault(self.faults, (Some(row), &[column]), Check::Duplicate, |value| {
                        let (other, line) = (quote(&sheet.text(giver, &[column])), sheet.lines[giver]);
                        let (value, table) = (quote(value), &target.name);
                        format!("{value} differs from {other} in line {line}, and both lines are one row of {table}")
                    });
                }
            }
        }
        Ok(())
    }

    fn required(&mut self, sheet: &Sheet<'_>, fates: &[Vec<Fate>]) -> Result<()> {
        let section = sheet.section;
        let mut keys = Vec::new();
        for target in &section.tables {
            let table = self.stored.schema().table(&target.name)?;
            let is_drawn = |key: &&Column| table.fill_of(key) == Some(&Fill::GlobalId);
            if table.key_kind == KeyKind::Natural
                && (sheet.is_of_format || !table.key_columns().iter().any(is_drawn))
            {
                keys.extend(
                    section.indices(&target.key).into_iter().chain(section.indices(&section.key)),
                );
            }
        }
        for (index, column) in section.columns.iter().enumerate() {
            let in_key = keys.contains(&index);
            if !in_key && !column.required {
                continue;
            }
            let present = sheet.columns[index].is_some();
            let is_filled = |target: &Target| {
                let table = self.stored.schema().find(&target.name);
                table.is_some_and(|table| is_filled(table, column.stored_name(), present))
            };
            let takers: Vec<_> = section
                .tables
                .iter()
                .zip(fates)
                .filter(|(target, _)| section.indices(&target.columns).contains(&index))
                .filter(|(target, _)| !is_filled(target))
                .collect();
            // A row that exists keeps its value, unless a null of the file replaces it.
            let least = if present { Fate::Replaced } else { Fate::Inserted };
            let needs = |row: usize| in_key || takers.iter().any(|(_, fates)| fates[row] >= least);
            let mut lacking =
                (0..sheet.len()).filter(|&row| sheet.is_blank(row, index) && needs(row));
            let why = if in_key { "it is part of the key" } else { "new rows need it" };
            if present {
                let message = if in_key { "the key has no value" } else { "a value is required" };
                for row in lacking {
                    sheet.fault(self.faults, (Some(row), &[index]), Check::Required, |_| {
                        message.into()
                    });
                }
            } else if lacking.next().is_some() {
                sheet.fault(self.faults, (None, &[index]), Check::Required, |_| {
                    format!("the file has no such column, and {why}")
                });
            }
        }
        Ok(())
    }

    fn orphans(
        &mut self,
        sheet: &Sheet<'_>,
        fates: &[Vec<Fate>],
        inserted: &HashMap<TableId, Vec<&[u8]>>,
    ) -> Result<()> {
        let section = sheet.section;
        // Two tables may take the same reference, which is still one fault.
        let mut references: Vec<(&str, _, Vec<_>)> = Vec::new();
        for (target, fates) in section.tables.iter().zip(fates) {
            for (table, names) in section.references(target) {
                let columns = section.indices(&names);
                match references.iter_mut().find(|(t, c, _)| same_name(t, table) && *c == columns) {
                    Some((.., all)) => all.push(fates),
                    None => references.push((table, columns, vec![fates])),
                }
            }
        }
        for (table, columns, fates) in references {
            self.cancel.poll()?;
            let (keys, parent) = (self.keys(sheet, &columns, table)?, self.stored.table(table)?);
            let (stored, new) = (parent.has_keys(keys.arrays())?, inserted.get(&parent.table().id));
            let given = sheet.values(&columns);
            let is_orphan = |&row: &usize| {
                let delivered = keys
                    .get(row)
                    .zip(new)
                    .is_some_and(|(key, new)| new.binary_search(&key).is_ok());
                let written = fates.iter().any(|fates| fates[row] != Fate::Untouched);
                written
                    && !stored[row]
                    && !delivered
                    && given.iter().all(|array| array.is_valid(row))
            };
            let is_list = matches!(&columns[..], [only] if section.columns[*only].reference.as_ref().is_some_and(|list| same_name(list, table)));
            let check = if is_list { Check::ValidValue } else { Check::Orphan };
            for row in (0..sheet.len()).filter(is_orphan) {
                sheet.fault(self.faults, (Some(row), &columns), check, |value| match is_list {
                    true => format!("{} is not among the valid values in {table}", quote(value)),
                    false => format!(
                        "{table} has no row {}, in the database or among those that this load adds",
                        quote(value)
                    ),
                });
            }
        }
        Ok(())
    }
}

/// Whether the database may supply a value that a file lacks, in a column that is `present` in it
/// or not. Only the store can then tell whether the row ends up with one.
fn is_filled(table: &Table, name: &str, present: bool) -> bool {
    let Ok(column) = table.column(name) else { return false };
    let has_cases = table.constraints.iter().any(|constraint| {
        matches!(constraint, Constraint::Depends { columns: [own, _], cases }
            if column.answers_to(*own) && cases.iter().any(|case| case.default.is_some()))
    });
    match table.fill_of(column) {
        Some(Fill::Default(_)) => !present,
        Some(_) => true,
        None => has_cases && !present,
    }
}

/// For each row that is the first of its group, the group's first row that has a value.
pub(super) fn givers(firsts: &[usize], values: &ArrayRef) -> Vec<usize> {
    let mut givers: Vec<usize> = (0..firsts.len()).collect();
    for (row, &first) in firsts.iter().enumerate() {
        if values.is_null(givers[first]) {
            givers[first] = row;
        }
    }
    givers
}
