//! Loading files that have no format into the tables of their names.
//!
//! Their rows stream into the store, which enforces the tables' constraints. Only once that has
//! failed are they read again, to list every error.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::compute::filter_record_batch;
use geostrata_core::{
    BatchOutcome, OnExisting, OnNew, Schema, Snapshot, TableView, Workspace, key_text,
};
use geostrata_formats::Layer;
use geostrata_formats::package::Part;
use geostrata_model::rows::MemoryRows;
use geostrata_model::{Constraint, Error, Field, Fill, KeyKind, Result, Rows, Table, Type, hint};

use super::cells::trimmed;
use super::check::{Checker, Planned};
use super::finite::FiniteRows;
use super::read::may_be_section;
use super::recognize::section_named;
use super::report::REPORTED_ROWS;
use super::sheet::{Sheet, label};
use super::{Check, CommitType, Fault, Job, line_numbers};
use crate::format::{PackageFormat, Parent, Section, SectionColumn, Target};
use crate::import::{Constraints, Guard, declared};
use crate::input::Input;
use crate::lookalikes::{lookalikes, may_have_lookalikes};
use crate::mapping::{Key, Mapping};

/// A part, matched to its table.
pub(super) struct Plain<'a> {
    part: &'a Part,
    table: Arc<Table>,
    input: Input<'a>,
    /// The file's columns that the table lacks.
    unknown: Vec<String>,
    /// Whether the table was made for it.
    created: bool,
}

/// Matched parts, and what is needed to explain a failure to write them.
pub(super) struct Plan<'a> {
    files: Vec<Plain<'a>>,
    /// The tables as they will be, without the new rows.
    stored: Snapshot,
    commit: (CommitType, (OnExisting, OnNew)),
}

impl Job<'_> {
    /// Matches each part to a table, creating and widening tables as needed.
    pub(super) fn plan<'a>(
        &mut self,
        workspace: &mut Workspace,
        layers: &[(&'a Part, &'a dyn Layer)],
        commit: (CommitType, (OnExisting, OnNew)),
    ) -> Result<Plan<'a>> {
        let mut files = Vec::new();
        for &(part, layer) in layers {
            self.cancel.poll()?;
            self.report.notices.extend(
                layer.info().notices.iter().map(|notice| format!("{}: {notice}", label(part))),
            );
            files.push(
                self.map(workspace, part, layer).map_err(|error| error.in_file(part.file()))?,
            );
        }
        if self.options.constraints == Constraints::Take {
            let tables =
                files.iter().map(|file| (&*file.table, file.input.layer.info(), file.created));
            declared::constrain(
                (self.db, workspace),
                &Vec::from_iter(tables),
                self.options.loss,
                &mut self.alterations,
            )?;
        }
        for file in &mut files {
            // The table may have been constrained since, or widened by a later file.
            file.table = workspace.schema().table(&file.table.name)?.clone();
            for (_, field) in &mut file.input.columns {
                field.ty = file.table.column(&field.name)?.ty;
            }
        }
        files.sort_by_cached_key(|file| workspace.schema().depth(&file.table));
        let plan = Plan { files, stored: workspace.snapshot().clone(), commit };
        let shares_a_table = |(index, file): (usize, &Plain<'_>)| {
            plan.files[..index].iter().any(|other| other.table.is(&file.table))
        };
        // The store would not notice an unknown column, a key in two files, or one in another case.
        if plan.files.iter().any(|file| !file.unknown.is_empty())
            || plan.files.iter().enumerate().any(shares_a_table)
            || self.has_lookalikes(&plan)?
        {
            self.check_plain(&plan, false)?;
            self.require_no_faults()?;
        }
        Ok(plan)
    }

    fn has_lookalikes(&self, plan: &Plan<'_>) -> Result<bool> {
        let is_due = |file: &&Plain<'_>| {
            !self.options.exact_keys && !file.created && may_have_lookalikes(&file.table)
        };
        for file in plan.files.iter().filter(is_due) {
            let Some(keys) = file.input.key(&file.table) else { continue };
            // A key that cannot be read is reported when the rows are written.
            let Ok(keys) = keys.rows().and_then(|rows| self.cancel.watch(&rows).collect()) else {
                continue;
            };
            if !lookalikes(&plan.stored.table(&file.table.name)?, keys.columns())?.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn map<'a>(
        &mut self,
        workspace: &mut Workspace,
        part: &'a Part,
        layer: &'a dyn Layer,
    ) -> Result<Plain<'a>> {
        let name = self.options.table.as_ref().unwrap_or(&layer.info().name);
        let named = self.options.key.clone().map(|columns| Key { columns, kind: KeyKind::Natural });
        let known = workspace.schema().find(name).cloned();
        let place = self.place();
        let ignored = known.as_ref().map_or(&[][..], |table| &table.ignored);
        let mut mapping = Mapping {
            layer,
            ignored,
            crs: self.options.crs.as_ref(),
            guard: Guard::Stop,
            notices: &mut self.alterations,
        };
        let Some(known) = known.clone() else {
            let Some(key) = named.or_else(|| Key::declared(layer.info())) else {
                return Err(self.no_table(name, part)?);
            };
            let (table, input) = mapping.create(workspace, name, &key)?;
            self.alterations.push(format!("created table {name}"));
            return Ok(Plain { part, table, input, unknown: Vec::new(), created: true });
        };
        if let Some(key) = named {
            key.require_of(&known).inspect_err(|_| self.blame = BatchOutcome::Failed)?;
        }
        // Its new rows would take the place of those that have their ids.
        if known.key_kind == KeyKind::Surrogate {
            place.require_no_partial_export(self.db, &known)?;
        }
        let (table, input) = mapping.extend(workspace, known.clone())?;
        let names = input.columns.iter().map(|(_, field)| field.name.clone());
        let stored = workspace.base().schema().find(name).unwrap_or(&known);
        let unknown = names.filter(|name| stored.column(name).is_err()).collect();
        Ok(Plain { part, table, input, unknown, created: false })
    }

    fn no_table(&mut self, name: &str, part: &Part) -> Result<Error> {
        if self.options.table.is_some() {
            self.blame = BatchOutcome::Failed;
        }
        let formats = PackageFormat::all_built_in()?;
        let has_it = |format: &&PackageFormat| {
            section_named(format, part.name())
                .is_some_and(|section| may_be_section(part, section, &self.options.framing))
        };
        let hint = match formats.iter().find(has_it) {
            Some(format) => {
                hint!("add " {format = &*format.name} " if it is in that format, or " {key} " to create the table")
            }
            None => hint!(
                "name a table with " {table} " or a format with " {format} ", or add " {key}
                " to create the table"
            ),
        };
        Ok(Error::not_found(format!("there is no table {name:?} to load it into")).with_hint(hint))
    }

    /// Writes the files' rows to their tables.
    pub(super) fn plain(&mut self, workspace: &mut Workspace, plan: &Plan<'_>) -> Result<()> {
        for (order, file) in plan.files.iter().enumerate() {
            let rows = FiniteRows::new(file.part, &file.input)?;
            let load = self.deliver(workspace, &file.table.name, (&rows, &[]), plan.commit)?;
            self.batch.rows += load.rows;
            let fields = file.input.columns.iter().map(|(_, field)| field.clone()).collect();
            let mut rejected = MemoryRows { fields, batches: Vec::new() };
            if load.rejected > 0 {
                self.find_rejected(
                    order,
                    file,
                    &plan.stored.table(&file.table.name)?,
                    &mut rejected,
                )?;
            }
            self.rejected_parts.push((file.part.name().to_owned(), rejected));
        }
        Ok(())
    }

    /// Notes the first rows whose keys are stored, and keeps them all if they are to be written.
    fn find_rejected(
        &mut self,
        order: usize,
        file: &Plain<'_>,
        stored: &TableView,
        kept: &mut MemoryRows,
    ) -> Result<()> {
        let Some(keys) = file.input.key(&file.table) else { return Ok(()) };
        let keeps = self.options.rejected_to.is_some();
        let (input, mut listed) = (if keeps { &file.input } else { &keys }, Vec::new());
        let most =
            if self.options.errors_to.is_some() { super::LISTED_FAULTS } else { REPORTED_ROWS };
        let place = |(index, _): &(usize, Field)| {
            input.columns.iter().position(|(other, _)| other == index)
        };
        let places: Vec<usize> = keys.columns.iter().filter_map(place).collect();
        input.visit(|first, batch| {
            self.cancel.poll()?;
            let key = batch.project(&places)?;
            let exists = stored.has_keys(key.columns())?;
            let rows = (0..exists.len()).filter(|&row| exists[row]).take(most - listed.len());
            listed
                .extend(rows.map(|row| (first as usize + row, key_text(&keys.values(&key, row)))));
            if keeps {
                kept.batches.push(filter_record_batch(batch, &BooleanArray::from(exists))?);
            }
            Ok(if keeps || listed.len() < most {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            })
        })?;
        let lines = line_numbers(input.layer, listed.last().map_or(0, |(row, _)| row + 1));
        for (row, key) in listed {
            self.rejected.add((order, lines[row], 0), || Fault {
                section: file.table.name.clone(),
                file: label(file.part),
                line: Some(lines[row]),
                column: Key::of(&file.table).columns.join(","),
                check: Check::Exists,
                message: super::exists(&file.table.name, &key),
                value: key,
            });
        }
        Ok(())
    }

    /// Lists every fault that lies behind the store's first complaint. Where the checks find
    /// none, that complaint is given its place in the file.
    pub(super) fn explain(&mut self, error: Error, plan: &Plan<'_>) -> Error {
        // The faults of an export have been listed already.
        if self.outcome_of(&error) != BatchOutcome::Rejected || self.faults.count() > 0 {
            return error;
        }
        // What stops the checks would only hide the first error.
        let _ = self.check_plain(plan, true);
        if let Err(checked) = self.require_no_faults() {
            return checked;
        }
        let locate =
            |error, file: &Plain<'_>| file.input.locate(error, &file.table, file.part.file());
        plan.files.iter().fold(error, locate)
    }

    /// Lists the faults of the files. `is_refused` says that the store has found one.
    fn check_plain(&mut self, plan: &Plan<'_>, is_refused: bool) -> Result<()> {
        let rules: Vec<_> =
            plan.files.iter().map(|file| rules_of(&file.table, plan.stored.schema())).collect();
        let mut planned = Vec::new();
        for (order, (file, (section, unique))) in plan.files.iter().zip(&rules).enumerate() {
            let mut sheet = Sheet::new(order, file.part, section);
            for name in &file.unknown {
                sheet.misshapen(&mut self.faults, None, (name, ""), "the table has no such column");
            }
            // A rule may read any column.
            let has_rules = self.enforces_rules && !plan.stored.schema().rules.is_empty();
            self.read_plain(file, has_rules, &mut sheet)?;
            planned.push(Planned { sheet, actions: vec![plan.commit.1], unique: unique.clone() });
        }
        Checker {
            stored: &plan.stored,
            facility: None,
            exact_keys: self.options.exact_keys,
            cancel: self.cancel,
            faults: &mut self.faults,
        }
        .run(&planned)?;
        if self.faults.count() > 0 || is_refused {
            // What stops the listing would only hide the faults that are known.
            let _ = self.list_violations(&plan.stored, None, &planned);
        }
        Ok(())
    }

    /// Reads the columns that have a constraint, or a value that does not fit; or `all` of them.
    fn read_plain(&mut self, file: &Plain<'_>, all: bool, sheet: &mut Sheet<'_>) -> Result<()> {
        let (layer, table, cancel) = (file.input.layer, &file.table, self.cancel);
        let fits = |columns: Vec<(usize, Field)>| {
            FiniteRows::new(file.part, &Input { layer, columns }).is_ok_and(|rows| {
                let rows = cancel.watch(&rows);
                let fits = |part| rows.read(part).is_ok_and(|mut all| all.all(|it| it.is_ok()));
                (0..rows.parts()).all(fits)
            })
        };
        let all_fit = fits(file.input.columns.clone());
        let mut raw: Vec<Option<(ArrayRef, Type)>> = vec![None; table.columns.len()];
        for (index, field) in &file.input.columns {
            let id = table.column(&field.name)?.id;
            let ty = match all_fit || fits(vec![(*index, field.clone())]) {
                true if !all
                    && !table.key.contains(&id)
                    && !table.constraints.iter().any(|c| c.columns().contains(&id)) =>
                {
                    continue;
                }
                true => field.ty,
                false if file.part.has_raw_cells() => Type::Text,
                // As an instant, it would be quoted in UTC and not as the file has it.
                false if layer.info().fields[*index].ty == Type::Instant => Type::Text,
                false => layer.info().fields[*index].ty,
            };
            let rows = Input { layer, columns: vec![(*index, Field::new("", ty))] }.rows()?;
            let array = cancel.watch(&rows).collect()?.column(0).clone();
            let array = if ty == Type::Text && field.ty != ty { trimmed(&array) } else { array };
            raw[table.index_of(id)] = Some((array, ty));
        }
        let rows = file.input.rows()?;
        let count = match raw.iter().flatten().next() {
            Some((array, _)) => array.len(),
            None => (0..rows.parts()).map(|part| rows.count(part)).sum::<Result<_>>()?,
        };
        sheet.lines = line_numbers(layer, count);
        let separator =
            file.part.raw(0, &self.options.framing).ok().and_then(|rows| rows.separator());
        sheet.fill(raw, (separator, self.options.date_order), &mut self.faults)
    }
}

/// A table's constraints as the rules of a section, and its sets of unique columns.
fn rules_of(table: &Table, schema: &Schema) -> (Section, Vec<Vec<String>>) {
    let names =
        |ids: &[_]| Vec::from_iter(table.columns_by_id(ids).into_iter().map(|c| c.name.clone()));
    let mut columns: Vec<_> =
        table.columns.iter().map(|c| SectionColumn::new(&c.name, c.ty)).collect();
    let (mut parents, mut unique) = (Vec::new(), Vec::new());
    // What a file has in such a column is not what gets stored.
    let is_replaced = |constraint: &&Constraint| {
        let columns = table.columns_by_id(constraint.columns());
        let mut fills = columns.iter().filter_map(|column| table.fill_of(column));
        fills.any(|fill| !matches!(fill, Fill::Default(_)))
    };
    for constraint in table.constraints.iter().filter(|it| !is_replaced(it)) {
        let first = &mut columns[table.index_of(constraint.columns()[0])];
        match constraint {
            Constraint::NotNull { .. } => first.required = true,
            Constraint::ValidValues { values, .. } => first.values = Some(values.clone()),
            Constraint::Range { min, max, .. } => {
                (first.min, first.max) = (min.clone(), max.clone())
            }
            Constraint::Unique { columns } => unique.push(names(columns)),
            Constraint::References { columns, table, to, .. } if to.is_empty() => parents.extend(
                schema
                    .by_id(*table)
                    .map(|parent| Parent { table: parent.name.clone(), columns: names(columns) }),
            ),
            // The store lists the rows that break the others.
            _ => {}
        }
    }
    let (name, key) = (table.name.clone(), names(&table.key));
    let taken = columns.iter().map(|column| column.name.clone()).collect();
    let target = Target {
        name: name.clone(),
        key: key.clone(),
        columns: taken,
        parents,
        ..Target::default()
    };
    (Section { name, key, columns, tables: vec![target], ..Section::default() }, unique)
}
