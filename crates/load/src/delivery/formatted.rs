//! Loading a package that has a format.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, UInt64Array};
use arrow::compute::{filter, take};
use geostrata_core::{BatchOutcome, Draft, OnExisting, OnNew, Workspace};
use geostrata_formats::Layer;
use geostrata_formats::package::Part;
use geostrata_model::convert::convert_or_null;
use geostrata_model::rows::MemoryRows;
use geostrata_model::{Error, Field, Result, Type};

use super::check::{Checker, Planned, givers};
use super::exports::Export;
use super::read::looks_like_a_table;
use super::recognize::{section_named, section_of};
use super::sheet::{Sheet, Tuples, label};
use super::{Check, CommitType, Fault, Job};
use crate::format::{PackageFormat, Section, Target, same};
use crate::returning::Returned;

const BATCH_ROWS: usize = 4096;

/// A table's commit type in a load, and what that does.
fn commit_of(
    format: &PackageFormat,
    target: &Target,
    ty: CommitType,
) -> (CommitType, (OnExisting, OnNew)) {
    let ty = target.commit_type.filter(|_| ty == CommitType::FormatSpecific).unwrap_or(ty);
    match ty.actions().expect("a format allows Format Specific only if every table has a type") {
        (OnExisting::Replace, on_new) if format.reference_values => {
            (ty, (OnExisting::Update, on_new))
        }
        actions => (ty, actions),
    }
}

fn in_memory(columns: Vec<(Field, ArrayRef)>) -> Result<MemoryRows> {
    let (fields, arrays): (Vec<_>, _) = columns.into_iter().unzip();
    let all = RecordBatch::try_new(Field::arrow_schema(&fields), arrays)?;
    let starts = (0..all.num_rows()).step_by(BATCH_ROWS);
    let batches = starts.map(|start| all.slice(start, BATCH_ROWS.min(all.num_rows() - start)));
    Ok(MemoryRows { batches: batches.collect(), fields })
}

impl Job<'_> {
    /// Checks the parts, and writes their rows to the format's tables. Those among `layers` that
    /// are exports give only their edits, which are returned.
    pub(super) fn formatted<'a>(
        &mut self,
        workspace: &mut Draft,
        (parts, layers): (&[Part], &[(&'a Part, &'a dyn Layer)]),
        (format, facility): (&PackageFormat, Option<&str>),
        ty: CommitType,
    ) -> Result<Returned<'a>> {
        let mut planned = Vec::new();
        for (order, (part, section)) in self.assign(format, parts)?.into_iter().enumerate() {
            let actions =
                section.tables.iter().map(|target| commit_of(format, target, ty).1).collect();
            let sheet = self.read((order, parts.len()), part, section)?;
            planned.push((part, Planned { sheet, actions, unique: Vec::new() }));
        }
        let (parts, planned): (Vec<_>, Vec<_>) = planned.into_iter().unzip();
        let is_empty = |part: &Planned<'_>| part.sheet.columns.iter().all(Option::is_none);
        if self.faults.count() == 0 && planned.iter().all(is_empty) {
            return Err(Error::invalid("the package has neither a row nor a header")
                .with_hint("check that its files were written completely"));
        }
        self.blame = BatchOutcome::Failed;
        let (stored, cancel) = (workspace.snapshot(), self.cancel);
        Checker {
            stored,
            facility: facility.map(|code| (format, code)),
            exact_keys: self.options.exact_keys || format.exact_keys,
            cancel,
            faults: &mut self.faults,
        }
        .run(&planned)?;
        self.require_no_faults()?;
        let mut exports = Vec::new();
        for (part, Planned { sheet, .. }) in parts.into_iter().zip(&planned) {
            if let Some(&(part, layer)) =
                layers.iter().find(|(other, _)| std::ptr::eq(*other, part))
                && let Some(source) = self.source(workspace, (part, layer), None)?
                && let Some(target) =
                    sheet.section.tables.iter().find(|it| same(&it.name, &source.name))
            {
                exports.push(Export { part, layer, source, commit: commit_of(format, target, ty) });
                continue;
            }
            let (mut taken, mut rejected) = (0, vec![false; sheet.len()]);
            for target in &sheet.section.tables {
                let facility = format.facility_column(target).zip(facility);
                let commit = commit_of(format, target, ty);
                taken = taken.max(self.create(
                    workspace,
                    (sheet, target),
                    facility,
                    commit,
                    &mut rejected,
                )?);
            }
            self.batch.rows += taken;
            if self.options.rejected_to.is_some() {
                self.rejected_parts
                    .push((part.name().to_owned(), repairable(sheet, &rejected.into())?));
            }
        }
        self.exports(workspace, &exports)
    }

    /// Each part with its section, parents first.
    fn assign<'p, 'f>(
        &mut self,
        format: &'f PackageFormat,
        parts: &'p [Part],
    ) -> Result<Vec<(&'p Part, &'f Section)>> {
        let names =
            || format.sections.iter().map(|s| s.name.as_str()).collect::<Vec<_>>().join(", ");
        let chosen = self.options.table.as_ref().map(|name| {
            let of_table = || {
                format
                    .tables()
                    .find(|(_, target)| same(&target.name, name))
                    .map(|(section, _)| section)
            };
            section_named(format, name).or_else(of_table).ok_or_else(|| {
                Error::not_found(format!("format {} has no section or table {name:?}", format.name))
                    .with_hint(format!("its sections are {}", names()))
            })
        });
        let only =
            format.sections.first().filter(|_| format.sections.len() == 1 && parts.len() == 1);
        let chosen = chosen.transpose()?.or(only);
        self.blame = BatchOutcome::Rejected;
        let mut assigned = Vec::new();
        let mut fault = |section: &str, file: String, check, message: String| {
            let (section, column, value) = (section.to_owned(), String::new(), String::new());
            self.faults.add((0, 0, 0), || Fault {
                section,
                file,
                line: None,
                column,
                value,
                check,
                message,
            });
        };
        for part in parts {
            match chosen.or_else(|| section_of(format, part, &self.options.framing)) {
                Some(section) => assigned.push((part, section)),
                None if parts.len() == 1 || looks_like_a_table(part, &self.options.framing) => {
                    fault(
                        "",
                        label(part),
                        Check::Layout,
                        format!("it is not named after a section: {}", names()),
                    );
                }
                None => self.report.notices.push(format!("{part} is no section, and was left out")),
            }
        }
        for section in format.sections.iter().filter(|section| section.required) {
            if !assigned.iter().any(|(_, given)| given.name == section.name) {
                let message = format!("section {} is missing", section.name);
                fault(&section.name, self.report.package.clone(), Check::Required, message);
            }
        }
        if assigned.is_empty() && self.faults.count() == 0 {
            return Err(Error::invalid(format!(
                "the package has no section of format {}",
                format.name
            ))
            .with_hint(format!("name its files or sheets {}", names())));
        }
        assigned.sort_by_key(|(_, section)| {
            format.sections.iter().position(|s| s.name == section.name)
        });
        Ok(assigned)
    }

    /// Maps a sheet to one of its tables and writes it. Marks the rows that are rejected, and
    /// returns how many were taken.
    fn create(
        &mut self,
        workspace: &mut Workspace,
        (sheet, target): (&Sheet<'_>, &Target),
        facility: Option<(&str, &str)>,
        commit: (CommitType, (OnExisting, OnNew)),
        rejected: &mut [bool],
    ) -> Result<u64> {
        let (section, stored) = (sheet.section, workspace.snapshot().table(&target.name)?);
        let key = section.indices(&target.key);
        let firsts = Tuples::new(sheet.values(&key))?.firsts();
        let heads = || (0..sheet.len()).filter(|&row| firsts[row] == row);
        let mut columns = Vec::from_iter(
            facility.map(|(name, code)| (Field::new(name, Type::Text), sheet.constant(code))),
        );
        for index in section.indices(&target.columns) {
            let Some(cells) = &sheet.columns[index] else { continue };
            let reported =
                std::iter::once_with(|| convert_or_null(&cells.raw.0, cells.raw.1, Type::Text));
            let arrays = std::iter::once(cells.values.clone()).chain(reported);
            columns.extend(section.columns[index].fields()?.into_iter().zip(arrays));
        }
        if sheet.len() == 0 {
            return Ok(0);
        }
        if commit.1.0 == OnExisting::Reject {
            let arrays = stored.table().key_columns().into_iter().filter_map(|column| {
                let (field, array) =
                    columns.iter().find(|(field, _)| column.is_named(&field.name))?;
                Some(convert_or_null(array, field.ty, column.ty))
            });
            let exists = stored.has_keys(&arrays.collect::<Vec<_>>())?;
            rejected.iter_mut().zip(&exists).for_each(|(rejected, exists)| *rejected |= exists);
            for row in heads().filter(|&row| exists[row]) {
                sheet.fault(&mut self.rejected, (Some(row), &key), Check::Exists, |key| {
                    super::exists(&target.name, key)
                });
            }
        }
        if heads().count() < sheet.len() {
            for (_, array) in &mut columns {
                let givers = givers(&firsts, array);
                *array = take(
                    array,
                    &UInt64Array::from_iter_values(heads().map(|row| givers[row] as u64)),
                    None,
                )?;
            }
        }
        self.deliver(workspace, &stored.table().name, &in_memory(columns)?, commit)
            .map(|load| load.rows)
    }
}

/// Some rows of a sheet, as a file of the section that can be loaded again.
fn repairable(sheet: &Sheet<'_>, chosen: &BooleanArray) -> Result<MemoryRows> {
    let mut columns = Vec::new();
    for (column, cells) in sheet.section.columns.iter().zip(&sheet.columns) {
        let Some(cells) = cells else { continue };
        let (field, array) = match column.as_reported {
            Some(_) => (Field::new(&column.name, cells.raw.1), Arc::clone(&cells.raw.0)),
            None => (
                Field { name: column.name.clone(), ..column.fields()?.remove(0) },
                cells.values.clone(),
            ),
        };
        columns.push((field, filter(&array, chosen)?));
    }
    in_memory(columns)
}
