//! One exported archive class: which columns are data, and which say when a row held.

use std::path::Path;
use std::sync::Arc;

use geostrata_core::{Alteration, Schema, Workspace};
use geostrata_formats::Layer;
use geostrata_model::{Error, Field, Hint, KeyKind, Result, Table, Type, hint};
use jiff::tz::TimeZone;

use super::columns::{
    ARCHIVE_OID, BOOKKEEPING, BRANCH_ID, DELETED_BY, EDITORS, FROM_DATE, IS_DELETE, TO_DATE,
};
use crate::ImportOptions;
use crate::input::Input;
use crate::mapping::{Key, has_field};

pub(super) struct Class<'a> {
    pub path: &'a Path,
    pub layer: &'a dyn Layer,
    pub table: String,
    key: Key,
    /// What the user leaves out, and that with the archive's own columns.
    ignored: Vec<String>,
    left_out: Vec<String>,
    options: &'a ImportOptions,
}

/// Where the archive's own columns stand in the batches of [`Class::bookkeeping`].
#[derive(Clone, Copy)]
pub(super) struct Columns {
    pub from: usize,
    pub to: Option<usize>,
    pub is_delete: Option<usize>,
    pub branch: Option<usize>,
    pub archive_id: Option<usize>,
    pub editor: Option<usize>,
    pub deleted_by: Option<usize>,
}

impl<'a> Class<'a> {
    pub fn new(
        path: &'a Path,
        layer: &'a dyn Layer,
        options: &'a ImportOptions,
        schema: &Schema,
    ) -> Result<Self> {
        let info = layer.info();
        let table = options.table.clone().unwrap_or_else(|| info.name.clone());
        let fault = |message: String, hint: Hint| {
            Error::invalid(message).with_hint(hint).in_file(path).in_table(&table)
        };
        if !has_field(info, FROM_DATE) || !(has_field(info, TO_DATE) || has_field(info, IS_DELETE))
        {
            let message =
                format!("an archive class needs {FROM_DATE}, and {IS_DELETE} or {TO_DATE}");
            return Err(fault(
                message,
                hint!("export the archive class with its own columns, or leave " {archive} " out"),
            ));
        }
        let existing = schema.find(&table);
        let named = options.key.clone().map(|columns| Key { columns, kind: KeyKind::Natural });
        let object_id = || Key { columns: vec!["OBJECTID".to_owned()], kind: KeyKind::Surrogate };
        let key = existing.map(|table| Key::of(table)).or(named).unwrap_or_else(object_id);
        let repeats = |name: &String| {
            has_field(info, name)
                && !info.row_number.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(name))
        };
        if !key.columns.iter().all(repeats) {
            let message = format!(
                "the file has no column {} that its rows share with their earlier states",
                key.columns.join(",")
            );
            return Err(fault(
                message,
                hint!("name the column that identifies a feature, such as GlobalID, with " {key}),
            ));
        }
        let ignored = options
            .ignore
            .clone()
            .or(existing.map(|table| table.ignored.clone()))
            .unwrap_or_default();
        let left_out = ignored.iter().cloned().chain(BOOKKEEPING.map(str::to_owned)).collect();
        Ok(Self { path, layer, table, key, ignored, left_out, options })
    }

    /// Creates the table, or grows it to take the class's columns, and returns those.
    pub fn prepare(
        &self,
        workspace: &mut Workspace,
        notices: &mut Vec<String>,
    ) -> Result<(Arc<Table>, Input<'a>)> {
        let mut mapping = self.options.mapping(self.layer, &self.left_out, notices);
        let prepared = match workspace.schema().find(&self.table).cloned() {
            Some(table) => mapping.extend(workspace, table),
            None => mapping.create(workspace, &self.table, &self.key),
        };
        let (table, input) =
            prepared.map_err(|error| error.in_file(self.path).in_table(&self.table))?;
        Ok((workspace.alter_table(&table.name, Alteration::Ignore(self.ignored.clone()))?, input))
    }

    /// The zone of its moments, which have the type `ty`. Esri keeps a branch-versioned archive in
    /// UTC, and a traditional one by the clock of the database server.
    pub fn time_zone(&self, ty: Type) -> Result<TimeZone> {
        let is_traditional = !has_field(self.layer.info(), IS_DELETE);
        match (&self.options.time_zone, ty == Type::Instant) {
            (Some(zone), true) if zone.iana_name() != Some("UTC") => {
                Err(Error::invalid("its moments have a zone already").with_hint(hint!(
                    "leave " {time_zone} " out, or export the times without a zone"
                )))
            }
            (None, false) if is_traditional => Err(Error::refused(
                "a traditional archive has the local times of its database server",
            )
            .with_hint(hint!(
                "name that server's zone, as in " {time_zone = "America/Chicago"} ", or "
                {time_zone = "UTC"}
            ))),
            (zone, _) => Ok(zone.clone().unwrap_or(TimeZone::UTC)),
        }
    }

    /// Adds the archive's own columns to `input`, and says where they are.
    pub fn bookkeeping(&self, input: &mut Input<'a>) -> Columns {
        let mut add = |name: &str, ty: fn(Type) -> Type| {
            let (index, field) = self
                .layer
                .info()
                .fields
                .iter()
                .enumerate()
                .find(|(_, field)| field.is_named(name))?;
            input.columns.push((index, Field::new(&field.name, ty(field.ty))));
            Some(input.columns.len() - 1)
        };
        let moment = |ty| if ty == Type::Instant { ty } else { Type::Timestamp };
        Columns {
            from: add(FROM_DATE, moment).unwrap_or_default(),
            to: add(TO_DATE, moment),
            is_delete: add(IS_DELETE, |_| Type::Boolean),
            branch: add(BRANCH_ID, |_| Type::Int64),
            archive_id: add(ARCHIVE_OID, |_| Type::Int64),
            editor: EDITORS.iter().find_map(|name| add(name, |_| Type::Text)),
            deleted_by: add(DELETED_BY, |_| Type::Text),
        }
    }
}
