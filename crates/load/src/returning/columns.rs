//! Matching the columns of a file that comes back to those that went out.

use geostrata_model::{Column, Error, Field, KeyKind, Result, Table, Type, hint};

use crate::Guard;

/// What becomes of a column that went out, and that the file no longer has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Lacking {
    /// It is an error, since the column may have been renamed.
    Refuse,
    /// It is dropped from the table.
    Drop,
    /// It keeps its values.
    Leave,
}

impl Lacking {
    /// A file with only some of a table's rows never drops a column, since the others need it.
    pub fn under(guard: Guard, has_every_row: bool) -> Self {
        match guard {
            Guard::Stop => Self::Refuse,
            Guard::Confirmed if has_every_row => Self::Drop,
            Guard::Confirmed => Self::Leave,
        }
    }
}

/// The columns of a file, against those of its table.
#[derive(Clone, Debug)]
pub struct Columns {
    /// The file's field for each of the table's columns.
    pub in_file: Vec<Option<Field>>,
    /// The fields that the table lacks.
    pub added: Vec<Field>,
    /// The names of the table's columns to drop.
    pub dropped: Vec<String>,
}

impl Columns {
    /// Matches `fields` to the columns that `went_out`, by name. A surrogate key that did not go
    /// out may be missing.
    pub fn of(
        table: &Table,
        fields: Vec<Field>,
        went_out: impl Fn(&Column) -> bool,
        lacking: Lacking,
    ) -> Result<Self> {
        let mut columns = Self { in_file: Vec::new(), added: fields, dropped: Vec::new() };
        for column in &table.columns {
            let found = columns.take(table, column, went_out(column), lacking);
            columns.in_file.push(found.map_err(|error| error.in_column(&column.name))?);
        }
        Ok(columns)
    }

    fn take(
        &mut self,
        table: &Table,
        column: &Column,
        went_out: bool,
        lacking: Lacking,
    ) -> Result<Option<Field>> {
        // Formats and tools each have their own name for the geometry.
        let is_its_geometry = |field: &Field| {
            (field.ty, column.ty) == (Type::Geometry, Type::Geometry)
                && went_out
                && table.column(&field.name).is_err()
        };
        let named = self.added.iter().position(|field| field.is_named(&column.name));
        let found = named.or_else(|| self.added.iter().position(is_its_geometry));
        let is_key = table.key.contains(&column.id);
        match (found, lacking) {
            (Some(index), _) if went_out => return Ok(Some(self.added.remove(index))),
            (Some(_), _) => {
                return Err(Error::refused(
                    "the file has added a column that the table has, and that was not exported",
                )
                .with_hint("rename it in the file, or export the table again with that column"));
            }
            (None, _) if is_key && (went_out || table.key_kind == KeyKind::Natural) => {
                return Err(Error::invalid(
                    "it is part of the key, and the file has no such column",
                )
                .with_hint("if it was renamed in the file, rename it back; or else export again"));
            }
            (None, Lacking::Refuse) if went_out => {
                return Err(Error::refused("the file lacks this column").with_hint(hint!(
                    "if it was renamed in the file, rename it back, and afterwards use "
                    {strata table alter {rename_column}} "; or add " {force = true}
                    ", which drops it if the file is of the whole table"
                )));
            }
            (None, Lacking::Drop) if went_out => self.dropped.push(column.name.clone()),
            (None, _) => {}
        }
        Ok(None)
    }
}
