//! Loading a package that has a format.

use std::sync::Arc;

use arrow::array::BooleanArray;
use arrow::compute::filter;
use geostrata_core::{BatchOutcome, Draft, OnExisting, OnNew, Workspace};
use geostrata_formats::Layer;
use geostrata_formats::package::Part;
use geostrata_model::convert::convert_or_null;
use geostrata_model::rows::MemoryRows;
use geostrata_model::{Error, Field, Result, Type, same_name};

use super::check::{Checker, Planned};
use super::exports::Export;
use super::read::looks_like_a_table;
use super::recognize::{section_named, section_of};
use super::sheet::{Sheet, label};
use super::table_rows::{TableRows, in_memory};
use super::{Check, CommitType, Fault, Job};
use crate::format::{PackageFormat, Section, Target};
use crate::returning::Returned;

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

impl Job<'_> {
    /// Checks the parts, and writes their rows to the format's tables. Those among `layers` that
    /// are exports give only their edits, which are returned beside the other parts.
    pub(super) fn formatted<'a, 'f>(
        &mut self,
        workspace: &mut Draft,
        (parts, layers): (&[Part], &[(&'a Part, &'a dyn Layer)]),
        (format, facility): (&'f PackageFormat, Option<&str>),
        ty: CommitType,
    ) -> Result<(Vec<Planned<'f>>, Returned<'a>)> {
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
        let of_facility = facility.map(|code| (format, code));
        Checker {
            stored,
            facility: of_facility,
            exact_keys: self.options.exact_keys || format.exact_keys,
            cancel,
            faults: &mut self.faults,
        }
        .run(&planned)?;
        if self.faults.count() > 0 {
            // What stops the listing would only hide the faults that are known.
            let _ = self.list_violations(stored, of_facility, &planned);
        }
        self.require_no_faults()?;
        let mut exports = Vec::new();
        let mut delivered = Vec::new();
        for (part, planned) in parts.into_iter().zip(planned) {
            let sheet = &planned.sheet;
            if let Some(&(part, layer)) =
                layers.iter().find(|(other, _)| std::ptr::eq(*other, part))
                && let Some(source) = self.source(workspace, (part, layer), None)?
                && let Some(target) =
                    sheet.section.tables.iter().find(|it| same_name(&it.name, &source.name))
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
            delivered.push(planned);
        }
        Ok((delivered, self.exports(workspace, &exports)?))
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
                    .find(|(_, target)| same_name(&target.name, name))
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
            if format.ignore.iter().any(|name| same_name(name, part.name().trim())) {
                continue;
            }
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
        if sheet.len() == 0 {
            return Ok(0);
        }
        let stored = workspace.snapshot().table(&target.name)?;
        let given = TableRows::new(sheet, target, facility)?;
        if commit.1.0 == OnExisting::Reject {
            let key = sheet.section.indices(&target.key);
            let types = key.iter().map(|&index| sheet.section.columns[index].ty);
            let facility = facility.map(|(_, code)| (sheet.constant(code), Type::Text));
            let cells = facility.into_iter().chain(sheet.values(&key).into_iter().zip(types));
            let arrays = cells
                .zip(stored.table().key_columns())
                .map(|((array, ty), column)| convert_or_null(&array, ty, column.ty));
            let exists = stored.has_keys(&arrays.collect::<Vec<_>>())?;
            rejected.iter_mut().zip(&exists).for_each(|(rejected, exists)| *rejected |= exists);
            for &row in given.heads.iter().filter(|&&row| exists[row]) {
                sheet.fault(&mut self.rejected, (Some(row), &key), Check::Exists, |key| {
                    super::exists(&target.name, key)
                });
            }
        }
        let rows = in_memory(given.columns)?;
        self.deliver(workspace, &stored.table().name, (&rows, &given.compounds), commit)
            .map(|load| load.rows)
    }
}

/// Some rows of a sheet, as a file of the section that can be loaded again.
fn repairable(sheet: &Sheet<'_>, chosen: &BooleanArray) -> Result<MemoryRows> {
    let mut columns = Vec::new();
    for (column, cells) in sheet.section.columns.iter().zip(&sheet.columns) {
        let Some(cells) = cells else { continue };
        let (field, array) = match column.as_reported.is_some() || column.is_compound() {
            true => (Field::new(&column.name, cells.raw.1), Arc::clone(&cells.raw.0)),
            false => (
                Field { name: column.name.clone(), ..column.fields()?.remove(0) },
                cells.values.clone(),
            ),
        };
        columns.push((field, filter(&array, chosen)?));
    }
    in_memory(columns)
}
