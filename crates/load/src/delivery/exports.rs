//! Loading the parts of a package that are exports of ours, and so give only their edits.

use std::collections::HashMap;

use geostrata_core::{
    BatchOutcome, Draft, Filter, MergeOptions, OnExisting, OnNew, Side, key_text,
};
use geostrata_formats::Layer;
use geostrata_formats::package::Part;
use geostrata_model::rows::MemoryRows;
use geostrata_model::{Error, ErrorKind, Result, Type, Value, hint};

use super::sheet::label;
use super::{Check, CommitType, Fault, Job, TableLoad};
use crate::Guard;
use crate::mapping::Key;
use crate::returning::{
    EditedRow, Edits, Finder, Lacking, Place, Returned, Source, Terms, WhichCopy, table_name,
};

/// A part that is an export of the table that it goes to.
pub(super) struct Export<'a> {
    pub part: &'a Part,
    pub layer: &'a dyn Layer,
    pub source: Source<'a>,
    pub commit: (CommitType, (OnExisting, OnNew)),
}

/// Whether a commit type takes every edit: changed and cleared cells, new rows and deletes.
fn takes_all((on_existing, on_new): (OnExisting, OnNew)) -> bool {
    matches!(on_existing, OnExisting::Update | OnExisting::Replace) && on_new == OnNew::Insert
}

impl Job<'_> {
    /// The source of a layer that is an export of the table that it goes to: `table`, or else its own.
    pub(super) fn source<'a>(
        &self,
        draft: &Draft,
        (part, layer): (&Part, &'a dyn Layer),
        table: Option<&str>,
    ) -> Result<Option<Source<'a>>> {
        let name = table_name(draft.base(), layer, table);
        let source = Source::of_export(self.db, (draft.base(), &name), layer, None);
        source.map_err(|error| error.in_file(part.file()).in_table(&name))
    }

    pub(super) fn place(&self) -> Place {
        Place::of_package(
            &self.report.package,
            self.options.submitter.as_deref().unwrap_or_default(),
        )
    }

    /// Merges the edits of some exports into the draft. A conflict with later work is a check error.
    pub(super) fn exports<'a>(
        &mut self,
        draft: &mut Draft,
        exports: &[Export<'a>],
    ) -> Result<Returned<'a>> {
        if !exports.is_empty() {
            self.blame = BatchOutcome::Rejected;
        }
        let mut all = Vec::new();
        let mut loads = Vec::new();
        for (order, export) in exports.iter().enumerate() {
            self.cancel.poll()?;
            let mut edits = self.edits(draft, order, export).map_err(|error| self.listed(error))?;
            loads.push(self.restrict((order, export), &mut edits)?);
            all.push(edits);
        }
        self.require_no_faults()?;

        let options = self.options;
        let fills_only = exports.iter().all(|export| export.commit.1.0 == OnExisting::Merge);
        let is_whole = exports.iter().all(|export| takes_all(export.commit.1));
        let terms = Terms {
            db: self.db,
            // A null that has been filled since is no longer one to fill.
            merge: MergeOptions {
                favor: options.favor.or(fills_only.then_some(Side::Target)),
                ..MergeOptions::default()
            },
            place: self.place(),
            is_checkin: false,
            guard: Guard::Stop,
            // Taking an earlier edit back is more than the other types may do.
            copy: if is_whole { options.copy } else { Some(WhichCopy::Other) },
            repeats_edits: false,
            dry_run: options.dry_run,
            batch: Some(self.batch.id),
        };
        let mut returned = Returned::new(all)?;
        let conflicts = returned
            .merge(draft, &terms, Default::default())
            .map_err(|error| self.listed(error))?;
        for conflict in conflicts {
            let key = conflict.key.as_deref().map(key_text).unwrap_or_default();
            let file = exports.iter().find(|export| export.source.name == conflict.table.name);
            self.faults.add((0, 0, 0), || Fault {
                section: conflict.table.name.clone(),
                file: file.map(|export| label(export.part)).unwrap_or_default(),
                line: None,
                column: conflict.columns.join(","),
                check: Check::Conflict,
                message: format!(
                    "{} conflicts with work done since the export: {}",
                    conflict.key.as_ref().map_or("it".to_owned(), |_| format!("row {key}")),
                    conflict.detail
                ),
                value: key,
            });
        }
        self.require_no_faults().map_err(|error| {
            error.with_hint(hint!(
                "make those rows agree in the file; or add " {favor = "edit"}
                " to keep the file's side, or " {favor = "target"}
            ))
        })?;
        returned.add_receipts(draft, &terms);
        self.alterations.append(&mut returned.notices);
        for load in loads {
            self.batch.rows += load.rows;
            self.report.add(&load);
        }
        Ok(returned)
    }

    fn edits<'a>(
        &mut self,
        draft: &Draft,
        order: usize,
        Export { part, layer, source, .. }: &Export<'a>,
    ) -> Result<Edits<'a>> {
        let notices = layer.info().notices.iter();
        self.report.notices.extend(notices.map(|notice| format!("{}: {notice}", label(part))));
        let finder = Finder {
            db: self.db,
            draft,
            file: part.file(),
            ignored: &source.table.ignored,
            crs: self.options.crs.as_ref(),
            guard: Guard::Stop,
            lacking: Lacking::Leave,
            loss: self.options.loss,
            framing: &self.options.framing,
            exact_keys: self.options.exact_keys || self.has_exact_keys,
            progress: self.progress,
        };
        let edits = finder.find(source, *layer)?;
        for field in &edits.list.added {
            let error = Error::invalid("the table has no such column").in_file(part.file());
            let error = error.in_table(&source.name).in_column(&field.name);
            self.faults.add((order, 0, 0), || Fault::of(&error, Check::Layout, ""));
        }
        Ok(edits)
    }

    /// Leaves out the edits that the commit type does not take, and says what became of the rows.
    fn restrict(
        &mut self,
        (order, export): (usize, &Export<'_>),
        edits: &mut Edits<'_>,
    ) -> Result<TableLoad> {
        let (commit_type, (on_existing, on_new)) = export.commit;
        let table = edits.table().clone();
        let mut load =
            TableLoad { table: export.source.name.clone(), commit_type, ..TableLoad::default() };
        let mut rejected = Vec::new();
        if !takes_all(export.commit.1) {
            let lacking = std::mem::take(&mut edits.list.deleted).len();
            if lacking > 0 {
                let name = &load.table;
                self.report.notices.push(format!(
                    "{name}: the file lacks {lacking} of its rows, and {commit_type} deletes none"
                ));
            }
            let origins = edits.rows().iter().filter_map(|row| row.origin.clone());
            let filter = Filter { keys: Some(origins.collect()), ..Filter::default() };
            let stored = edits.base.table(&table.name)?.scan(&filter)?.values()?;
            let stored = HashMap::<_, _>::from_iter(
                stored.into_iter().map(|row| (key_text(&table.key_of(&row)), row)),
            );
            for mut row in std::mem::take(&mut edits.list.rows) {
                let old = row.origin.as_ref().and_then(|origin| stored.get(&key_text(origin)));
                match (old, on_existing) {
                    (None, _) if on_new == OnNew::Skip => load.skipped += 1,
                    (None, _) | (_, OnExisting::Replace) => edits.add(row),
                    (Some(old), OnExisting::Reject) => rejected.push((row, old.clone())),
                    (Some(_), OnExisting::Update) => {
                        row.cells.retain(|(_, value)| *value != Value::Null);
                        edits.add(row);
                    }
                    (Some(old), OnExisting::Merge) => {
                        row.cells.retain(|(index, _)| old.get(*index) == Some(&Value::Null));
                        row.key = table.key_of(old);
                        edits.list.rows.extend((!row.cells.is_empty()).then_some(row));
                    }
                }
            }
        }
        load.rows = (edits.rows().len() + edits.list.deleted.len()) as u64;
        load.rejected = rejected.len() as u64;
        self.reject((order, export), rejected)?;
        Ok(load)
    }

    /// Lists the edited rows that Insert Only does not take. Each comes with its row as it went out.
    fn reject(
        &mut self,
        (order, export): (usize, &Export<'_>),
        rows: Vec<(EditedRow, Vec<Value>)>,
    ) -> Result<()> {
        let table = &export.source.table;
        let last = rows.iter().map(|(row, _)| row.number as usize + 1).max();
        let lines = super::line_numbers(export.layer, last.unwrap_or(0));
        let mut edited = Vec::new();
        for (row, mut values) in rows {
            let line = lines[row.number as usize];
            let key = key_text(&table.key_of(&values));
            self.rejected.add((order, line, 0), || Fault {
                section: export.source.name.clone(),
                file: label(export.part),
                line: Some(line),
                column: Key::of(table).columns.join(","),
                check: Check::Exists,
                message: super::exists(&export.source.name, &key),
                value: key,
            });
            for (index, value) in row.cells {
                values.get_mut(index).into_iter().for_each(|cell| *cell = value.clone());
            }
            edited.push(values);
        }
        let mut fields = table.fields();
        fields
            .iter_mut()
            .filter(|field| field.ty == Type::Empty)
            .for_each(|field| field.ty = Type::Text);
        let kept = if self.options.rejected_to.is_some() { &edited[..] } else { &[] };
        self.rejected_parts.push((export.part.name().to_owned(), MemoryRows::of(fields, kept)?));
        Ok(())
    }

    /// Makes a check error of each bad row that an error names.
    pub(super) fn listed(&mut self, error: Error) -> Error {
        if error.place().position.is_none() || self.outcome_of(&error) != BatchOutcome::Rejected {
            return error;
        }
        for error in std::iter::once(&error).chain(error.others()) {
            let check = match (&error.place().rule, error.kind()) {
                (Some(rule), _) => Check::of(rule),
                (None, ErrorKind::DuplicateKey) => Check::Duplicate,
                (None, ErrorKind::Constraint) => Check::Required,
                (None, _) => Check::Type,
            };
            let line = error.place().position.map_or(0, |position| position.number());
            self.faults.add((0, line, 0), || Fault::of(error, check, &self.report.package));
        }
        self.require_no_faults().err().unwrap_or(error)
    }
}
