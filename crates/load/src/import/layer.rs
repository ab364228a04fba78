//! Making one table equal to one layer.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use geostrata_core::{Alteration, Database, Draft, OPERATION_COLUMN, Replaced, Workspace};
use geostrata_formats::Layer;
use geostrata_model::{
    Column, Error, ErrorKind, Fill, Hint, KeyKind, Result, StateId, Table, hint,
};

use super::{Base, Guard, ImportOptions};
use crate::Progress;
use crate::input::Input;
use crate::mapping::{Key, has_field};
use crate::progress::Metered;
use crate::returning::{confirm_deletes, origin_of, table_name};

/// One import.
pub(super) struct Job<'a> {
    pub db: &'a Database,
    pub path: &'a Path,
    pub options: &'a ImportOptions,
    pub progress: &'a dyn Progress,
    /// Whether there are several layers, so that an option may be meant for only some.
    pub several: bool,
}

/// A layer that has been written to a table.
pub(super) struct Taken<'a> {
    pub table: Arc<Table>,
    pub input: Input<'a>,
    /// Whether the version had no such table.
    pub created: bool,
}

impl Job<'_> {
    /// Writes a layer to the draft, or to the workspace in `earlier` of the state that it was made from.
    pub fn take<'a>(
        &self,
        layer: &'a dyn Layer,
        draft: &mut Draft,
        earlier: &mut BTreeMap<StateId, Workspace>,
        notices: &mut Vec<String>,
    ) -> Result<Taken<'a>> {
        let name = table_name(draft.base(), layer, self.options.table.as_deref());
        let present = draft.schema().find(&name).cloned();
        let mut take = || {
            let is_unexplained =
                self.options.base == Base::Recorded && self.options.guard == Guard::Stop;
            if let Some(table) =
                present.as_ref().filter(|_| is_unexplained && origin_of(layer).is_none())
            {
                self.options
                    .place_of(self.path)
                    .require_no_partial_export(self.db, table)
                    .map_err(|error| {
                        error.with_hint(hint!(
                            "put its .strata file beside it, or say which rows it stands for with "
                            {bbox} " or " {where} "; or add " {whole = true}
                        ))
                    })?;
            }
            let base = self
                .base(layer, draft, present.as_ref(), notices)?
                .filter(|base| base.id() != draft.base().id());
            let workspace: &mut Workspace = match base {
                Some(base) if present.is_some() => {
                    earlier.entry(base.id()).or_insert_with(|| Workspace::new(base))
                }
                _ => draft,
            };
            let known = present
                .as_ref()
                .and_then(|table| workspace.schema().across_widening(table))
                .cloned();
            let (table, input) = match known {
                Some(table) => self.update(workspace, layer, table, notices)?,
                None => self.create(workspace, layer, &name, present.as_deref(), notices)?,
            };
            Ok(Taken { table, input, created: present.is_none() })
        };
        take().map_err(|error: Error| error.in_file(self.path).in_table(&name))
    }

    /// The key that the user named, if it is meant for this layer.
    fn named_key(&self, layer: &dyn Layer) -> Option<Key> {
        let columns = self.options.key.clone()?;
        let meant = !self.several || columns.iter().all(|name| has_field(layer.info(), name));
        meant.then_some(Key { columns, kind: KeyKind::Natural })
    }

    pub(super) fn ignored(&self, layer: &dyn Layer, table: Option<&Table>) -> Vec<String> {
        match &self.options.ignore {
            Some(names) => {
                names.iter().filter(|name| has_field(layer.info(), name)).cloned().collect()
            }
            None => table.map(|table| table.ignored.clone()).unwrap_or_default(),
        }
    }

    /// `present` is the table as the version has it, when only the file's base lacks it.
    fn create<'a>(
        &self,
        workspace: &mut Workspace,
        layer: &'a dyn Layer,
        name: &str,
        present: Option<&Table>,
        notices: &mut Vec<String>,
    ) -> Result<(Arc<Table>, Input<'a>)> {
        let ignored = self.ignored(layer, present);
        let usable = |key: &Key| {
            !key.columns
                .iter()
                .any(|name| ignored.iter().any(|other| other.eq_ignore_ascii_case(name)))
        };
        let given = self
            .named_key(layer)
            .or(present.map(Key::of))
            .or_else(|| Key::declared(layer.info()).filter(usable));
        let mut attempt = |workspace: &mut Workspace, key: &Key| {
            let mut mapping = self.options.mapping(layer, &ignored, notices);
            let (table, input) = mapping.create(workspace, name, key)?;
            let table = workspace.alter_table(&table.name, Alteration::Ignore(ignored.clone()))?;
            self.replace(workspace, &table, &input).map(|_| (table, input))
        };
        if let Some(key) = given {
            return attempt(workspace, &key);
        }
        let none = Key { columns: Vec::new(), kind: KeyKind::Surrogate };
        match attempt(
            workspace,
            &Some(Key::guessed(layer.info())).filter(usable).unwrap_or(none.clone()),
        ) {
            // The column only looked like a row number.
            Err(error) if error.kind() == ErrorKind::DuplicateKey => {
                workspace.drop_table(name).and_then(|()| attempt(workspace, &none))
            }
            result => result,
        }
    }

    fn update<'a>(
        &self,
        workspace: &mut Workspace,
        layer: &'a dyn Layer,
        table: Arc<Table>,
        notices: &mut Vec<String>,
    ) -> Result<(Arc<Table>, Input<'a>)> {
        self.require_same_kind(layer, &table)?;
        let ignored = self.ignored(layer, Some(&table));
        let mut mapping = self.options.mapping(layer, &ignored, notices);
        let (table, input) = mapping.extend(workspace, table)?;
        let mut alterations = vec![Alteration::Ignore(ignored.clone())];
        for (_, field) in
            input.columns.iter().filter(|_| !layer.info().crs_assumed || self.options.crs.is_some())
        {
            if let Some(crs) = field
                .crs()
                .filter(|_| table.column(&field.name).is_ok_and(|column| column.crs().is_none()))
            {
                notices.push(format!("{}: its CRS was unknown, and is now {crs}", table.name));
                alterations.push(Alteration::SetCrs(field.name.clone(), crs.clone()));
            }
        }
        let is_given =
            |column: &&Column| input.columns.iter().any(|(_, it)| it.is_named(&column.name));
        let maintained = table.columns.iter().filter(|it| table.maintains(it)).filter(is_given);
        let maintained = Vec::from_iter(maintained.map(|column| column.name.as_str())).join(", ");
        if !maintained.is_empty() {
            notices.push(format!(
                "{}: the database fills in {maintained}, so the file's values were not taken",
                table.name
            ));
        }
        let lacking = lacking(layer, &table, &input, &ignored);
        if !lacking.is_empty() {
            let names = lacking.join(", ");
            let alternative = if table.geometry().is_some_and(|shape| lacking.contains(&shape.name))
            {
                hint!("if two of its columns make a point, name them with " {xy = ["X", "Y"]})
            } else {
                hint!("if it was renamed, use " {strata table alter {rename_column}})
            };
            self.confirm(
                format!("the file lacks column {names}, which would be dropped"),
                alternative,
            )?;
            notices.push(format!("{}: dropped column {names}", table.name));
            alterations.extend(lacking.into_iter().map(Alteration::DropColumn));
        }
        let table = alterations
            .into_iter()
            .try_fold(table, |table, alteration| workspace.alter_table(&table.name, alteration))?;
        let Replaced { existing, deleted } = self.replace(workspace, &table, &input)?;
        confirm_deletes(deleted as usize, existing as usize, self.options.guard).map_err(
            |error| {
                error.with_hint(hint!(
                    "if it is the right file, add " {force = true}
                    "; if it has only a part of the table, name that with " {bbox} " or " {where}
                ))
            },
        )?;
        Ok((table, input))
    }

    pub(super) fn require_same_kind(&self, layer: &dyn Layer, table: &Table) -> Result<()> {
        if has_field(layer.info(), OPERATION_COLUMN)
            && table.column(OPERATION_COLUMN).is_err()
            && self.options.guard == Guard::Stop
        {
            return Err(Error::refused("the file holds differences, not a whole table")
                .with_hint(hint!("use " {strata apply})));
        }
        self.named_key(layer).map_or(Ok(()), |key| key.require_of(table))
    }

    fn confirm(&self, doubt: String, alternative: Hint) -> Result<()> {
        if self.options.guard == Guard::Confirmed {
            return Ok(());
        }
        Err(Error::refused(doubt)
            .with_hint(hint!("if it is the right file, add " {force = true} "; " {..alternative})))
    }

    fn replace(
        &self,
        workspace: &mut Workspace,
        table: &Table,
        input: &Input<'_>,
    ) -> Result<Replaced> {
        let rows = input.rows()?;
        let replaced = workspace.replace(
            &table.name,
            &Metered::start(&table.name, &rows, self.progress),
            None,
        );
        replaced.map_err(|error| input.locate(error, table, self.path))
    }
}

/// The table's columns that the file should have had, and does not.
fn lacking(layer: &dyn Layer, table: &Table, input: &Input<'_>, ignored: &[String]) -> Vec<String> {
    let exported = origin_of(layer).and_then(|origin| origin.columns.as_ref());
    let lacks = |column: &&Column| {
        let among = |names: &[String]| names.iter().any(|name| column.is_named(name));
        let given = input.columns.iter().any(|(_, field)| field.is_named(&column.name));
        let is_filled = table.fill_of(column).is_some_and(|fill| !matches!(fill, Fill::Default(_)));
        !given && !is_filled && !among(ignored) && exported.is_none_or(|names| among(names))
    };
    table.value_columns().filter(lacks).map(|column| column.name.clone()).collect()
}
