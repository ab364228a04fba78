//! Matching a layer's columns to a table's, and growing the table to take them.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::{Array, AsArray};
use geostrata_core::{Alteration, BATCH_COLUMN, NewTable, Workspace};
use geostrata_formats::reproject::is_same_projected_system;
use geostrata_formats::{Layer, LayerInfo, names_row_number};
use geostrata_model::convert::{convert_or_null, infer, quote};
use geostrata_model::{
    Column, Crs, Error, Field, Hint, KeyKind, Result, Table, Type, hint, same_name,
};

use crate::Guard;
use crate::input::Input;
use crate::reproject::first_beyond_degrees;
use crate::returning::origin_of;

fn make_it_text() -> Hint {
    hint!(
        "correct it; or make the column text, with " {strata import {force = true}} " or "
        {strata table alter {widen_column}}
    )
}

/// A table's key, by the names of its columns. With no names, a surrogate key is added.
#[derive(Clone, Debug)]
pub(crate) struct Key {
    pub columns: Vec<String>,
    pub kind: KeyKind,
}

impl Key {
    pub fn of(table: &Table) -> Self {
        Self { columns: table.key_names(), kind: table.key_kind }
    }

    /// The key that a file declares, or else its row number.
    pub fn declared(info: &LayerInfo) -> Option<Self> {
        let present =
            |names: &[String]| !names.is_empty() && names.iter().all(|name| has_field(info, name));
        match &info.record {
            Some(record) if present(&record.key) => {
                Some(Self { columns: record.key.clone(), kind: record.key_kind })
            }
            _ if present(&info.key) => {
                Some(Self { columns: info.key.clone(), kind: KeyKind::Natural })
            }
            _ => info
                .row_number
                .clone()
                .map(|name| Self { columns: vec![name], kind: KeyKind::Surrogate }),
        }
    }

    /// A column that looks like a row number by its name, or else none.
    pub fn guessed(info: &LayerInfo) -> Self {
        let numbers = |field: &&Field| field.ty.is_integer() && names_row_number(&field.name);
        Self {
            columns: Vec::from_iter(
                info.fields.iter().find(numbers).map(|field| field.name.clone()),
            ),
            kind: KeyKind::Surrogate,
        }
    }

    pub fn has(&self, field: &Field) -> bool {
        self.columns.iter().any(|name| field.is_named(name))
    }

    /// Fails unless a table has the same key columns, in any order.
    pub fn require_of(&self, table: &Table) -> Result<()> {
        let ours = table.key_columns();
        if self.columns.len() == ours.len() && ours.iter().all(|column| self.has(column)) {
            return Ok(());
        }
        let (ours, named) = (Self::of(table).columns.join(","), self.columns.join(","));
        Err(Error::invalid(format!("its key is {ours}, not {named}"))
            .in_table(&table.name)
            .with_hint(hint!("leave " {key} " out, or name another table with " {table})))
    }
}

/// The layers of one file that go to `--table`: its only one, or else the one of that name.
pub(crate) fn layers_for<T>(
    table: Option<&str>,
    mut layers: Vec<T>,
    name: impl Fn(&T) -> &str,
) -> Result<Vec<T>> {
    let Some(table) = table.filter(|_| layers.len() > 1) else { return Ok(layers) };
    let names = Vec::from_iter(layers.iter().map(&name)).join(", ");
    // A spreadsheet calls the copy of a sheet `wells (2)`, and that may be the one with the work.
    layers.retain(|layer| {
        same_name(name(layer), table) || same_name(without_copy_number(name(layer)), table)
    });
    if layers.len() != 1 {
        return Err(Error::invalid(format!(
            "one table is named, and the file has several layers: {names}"
        )));
    }
    Ok(layers)
}

fn without_copy_number(name: &str) -> &str {
    let parts = name.strip_suffix(')').and_then(|name| name.rsplit_once(" ("));
    parts.filter(|(_, number)| number.parse::<u8>().is_ok()).map_or(name, |(name, _)| name)
}

pub(crate) fn has_field(info: &LayerInfo, name: &str) -> bool {
    info.fields.iter().any(|field| field.is_named(name))
}

/// How to take one layer.
pub(crate) struct Mapping<'a, 'b> {
    pub layer: &'a dyn Layer,
    /// The columns to leave out.
    pub ignored: &'b [String],
    /// What the user says the coordinates are in.
    pub crs: Option<&'b Crs>,
    /// Whether a column of numbers or dates may become text.
    pub guard: Guard,
    pub notices: &'b mut Vec<String>,
}

impl<'a> Mapping<'a, '_> {
    /// The layer's columns that are data, with their indices.
    pub fn data(&self, key: &Key, table: Option<&Table>) -> Result<Vec<(usize, Field)>> {
        let info = self.layer.info();
        let in_table = |field: &Field| table.is_some_and(|table| table.column(&field.name).is_ok());
        // The file's own row number is bookkeeping, and so is the batch number of an export that
        // comes back. For a new table that is all there is to say where its rows came from.
        let is_number = |field: &Field| {
            field.is_named(BATCH_COLUMN) && table.is_some()
                || info.row_number.as_ref().is_some_and(|name| field.is_named(name))
        };
        let mut data = Vec::new();
        for (index, field) in info.fields.iter().enumerate() {
            let ignored = self.ignored.iter().any(|name| field.is_named(name));
            if ignored && key.has(field) && key.kind == KeyKind::Natural {
                return Err(Error::invalid("it is part of the key, so it cannot be ignored")
                    .in_column(&field.name));
            }
            // Where the table's own number did not go out, the file's is not that.
            let stayed = table.is_some()
                && origin_of(self.layer).is_some()
                && info
                    .record
                    .as_ref()
                    .is_some_and(|it| !it.fields.iter().any(|own| own.is_named(&field.name)));
            if !ignored && (!is_number(field) || !stayed && (key.has(field) || in_table(field))) {
                data.push((index, self.with_crs(field)?));
            }
        }
        Ok(data)
    }

    fn with_crs(&self, field: &Field) -> Result<Field> {
        let mut field = field.clone();
        let (Some(geometry), Some(said)) = (&mut field.geometry, self.crs) else {
            return Ok(field);
        };
        match geometry.crs.as_ref().filter(|_| !self.layer.info().crs_assumed) {
            Some(own) if !own.is_equivalent(said) => {
                let error = Error::invalid(format!(
                    "the file says that it is in {own}, and the CRS given is {said}"
                ));
                return Err(error.in_column(&field.name).with_hint(hint!(
                    "leave " {crs} " out; only a plain `import` or `apply` reprojects"
                )));
            }
            Some(_) => {}
            None => geometry.crs = Some(said.clone()),
        }
        Ok(field)
    }

    fn require_key(&self, key: &Key) -> Result<()> {
        let info = self.layer.info();
        let Some(missing) =
            key.columns.iter().find(|name| key.kind == KeyKind::Natural && !has_field(info, name))
        else {
            return Ok(());
        };
        let names: Vec<&str> = info.fields.iter().map(|field| field.name.as_str()).collect();
        Err(Error::invalid("it is part of the key, and the file has no such column")
            .in_column(missing)
            .with_hint(format!("the file has {}", names.join(", "))))
    }

    /// Creates a table for the layer.
    pub fn create(
        &mut self,
        workspace: &mut Workspace,
        name: &str,
        key: &Key,
    ) -> Result<(Arc<Table>, Input<'a>)> {
        self.require_key(key)?;
        let mut columns = self.data(key, None)?;
        for (index, field) in &columns {
            self.require_no_doubt(*index, field, None)?;
        }
        let fields = columns.iter().map(|(_, field)| field.clone()).collect();
        let table = workspace.create_table(match key.kind {
            KeyKind::Natural => NewTable::natural(name, fields, &key.columns),
            KeyKind::Surrogate => {
                NewTable::surrogate(name, fields, key.columns.first().map(String::as_str))
            }
        })?;
        for (_, field) in &mut columns {
            field.ty = table.column(&field.name)?.ty;
        }
        Ok((table, Input { layer: self.layer, columns }))
    }

    /// Adds and widens columns of an existing table until it can take the layer's.
    pub fn extend(
        &mut self,
        workspace: &mut Workspace,
        mut table: Arc<Table>,
    ) -> Result<(Arc<Table>, Input<'a>)> {
        let key = Key::of(&table);
        self.require_key(&key)?;
        let mut columns = self.data(&key, Some(&table))?;
        self.require_same_order(&columns, &table)?;
        // Formats and tools each have their own name for the geometry.
        let unmatched = table
            .geometry()
            .filter(|ours| !columns.iter().any(|(_, field)| field.is_named(&ours.name)));
        let theirs =
            columns.iter_mut().map(|(_, field)| field).find(|field| field.ty == Type::Geometry);
        if let Some((ours, theirs)) =
            unmatched.zip(theirs.filter(|theirs| table.column(&theirs.name).is_err()))
        {
            theirs.name = ours.name.clone();
        }
        for (index, field) in &mut columns {
            self.require_no_doubt(*index, field, table.column(&field.name).ok())?;
            table = match table.column(&field.name).ok().cloned() {
                Some(column) => self.fit(workspace, table, &column, *index, field)?,
                None => {
                    self.notices.push(format!(
                        "{}: added column {} ({})",
                        table.name, field.name, field.ty
                    ));
                    workspace.alter_table(&table.name, Alteration::AddColumn(field.clone()))?
                }
            };
            let column = table.column(&field.name)?;
            // The file's system fits the table's, but may have another name.
            if let Some((geometry, stored)) = field.geometry.as_mut().zip(column.crs()) {
                geometry.crs = Some(stored.clone());
            }
            *field = Field {
                geometry: field.geometry.take().filter(|_| column.ty == Type::Geometry),
                ..column.field.clone()
            };
        }
        Ok((table, Input { layer: self.layer, columns }))
    }

    /// Fails if there is reason to doubt what a field would mean in its column, or in a new one.
    fn require_no_doubt(&self, index: usize, field: &Field, column: Option<&Column>) -> Result<()> {
        let info = self.layer.info();
        if self.guard == Guard::Confirmed || info.record.is_some() {
            return Ok(());
        }
        let stored = column.map_or(Type::Empty, |column| column.ty);
        let mut doubts = info.doubts.iter().filter(|doubt| field.is_named(&doubt.column));
        doubts.try_for_each(|doubt| doubt.check(field.ty, stored))?;
        let is_geographic = |field: &Field| field.crs().is_some_and(Crs::is_geographic);
        if info.crs_assumed
            && self.crs.is_none()
            && is_geographic(field)
            && column.is_none_or(|column| is_geographic(column))
        {
            self.require_degrees(index, field)?;
        }
        Ok(())
    }

    /// Fails if the first shapes of a file that names no CRS cannot be in longitude and latitude.
    fn require_degrees(&self, index: usize, field: &Field) -> Result<()> {
        let shapes = self.layer.rows(&[(index, Type::Geometry)])?;
        let Some(row) = first_beyond_degrees(&*shapes)? else { return Ok(()) };
        Err(Error::refused("the file names no CRS, and its coordinates are not degrees")
            .at(self.layer.position(row as u64))
            .in_column(&field.name)
            .with_hint(hint!("name their system with " {crs})))
    }

    /// Columns that share a name are known only by the column that they follow. If that is another
    /// in the table, the date of one result would be filed as another's.
    fn require_same_order(&self, columns: &[(usize, Field)], table: &Table) -> Result<()> {
        let repeated = &self.layer.info().repeated;
        let before_in_table = |name: &str| {
            let place = table.columns.iter().position(|column| column.is_named(name))?;
            table.columns.get(place.checked_sub(1)?)
        };
        for pair in columns.windows(2).filter(|pair| repeated.contains(&pair[1].1.name)) {
            let (before, name) = (&pair[0].1.name, &pair[1].1.name);
            if let Some(other) = before_in_table(name).filter(|other| !other.is_named(before)) {
                let message = format!(
                    "its name is repeated, and it follows {before} in the file but {} in the table",
                    other.name
                );
                return Err(Error::refused(message)
                    .in_column(name)
                    .with_hint("give each column its own name, or put them in the table's order"));
            }
        }
        Ok(())
    }

    /// Widens a provisional column that cannot hold the file's values as they are.
    fn fit(
        &mut self,
        workspace: &mut Workspace,
        table: Arc<Table>,
        column: &Column,
        index: usize,
        field: &Field,
    ) -> Result<Arc<Table>> {
        self.require_same_crs(column, field)?;
        let Some(wider) = self.wider(column, index, field)? else { return Ok(table) };
        let mut widen = |field| workspace.alter_table(&table.name, Alteration::Widen(field));
        // A stored integer may be too long for a float, and then only text harms nothing.
        let widened = widen(wider.clone()).or_else(|error| match self.guard {
            Guard::Confirmed => widen(Field { ty: Type::Text, ..wider }),
            Guard::Stop => Err(error.with_hint(make_it_text())),
        })?;
        let now = widened.column(&column.name)?.ty;
        self.notices.push(format!(
            "{}: widened column {} from {} to {now}",
            table.name, column.name, column.ty
        ));
        Ok(widened)
    }

    /// What a provisional column has to become to hold a field's values; none if it holds them
    /// already, or may not change. Then a value that does not fit is an error when it is read.
    pub fn wider(&self, column: &Column, index: usize, field: &Field) -> Result<Option<Field>> {
        let may_widen = column.provisional || column.ty == Type::Empty;
        if !may_widen || self.holds(column, index, field)? {
            return Ok(None);
        }
        let Some(common) = column.ty.common(field.ty) else { return Ok(None) };
        let fits = common != column.ty && self.read_as(index, Field::new("", common)).fits()?;
        let ty = if fits { common } else { Type::Text };
        if ty == Type::Text && column.ty != Type::Empty && self.guard == Guard::Stop {
            return self.require_no_code(column, index, field).map(|()| None);
        }
        Ok(Some(Field {
            name: column.name.clone(),
            ty,
            provisional: ty != Type::Geometry,
            ..field.clone()
        }))
    }

    /// Fails at a code such as `0042`, which would be read as a number and lose its zeros.
    fn require_no_code(&self, column: &Column, index: usize, field: &Field) -> Result<()> {
        let Some((row, code)) = self.first_code(column, index, field)? else { return Ok(()) };
        let message = format!(
            "{} is a code, and would not stay as it is in a column of type {}",
            quote(&code),
            column.ty
        );
        Err(Error::invalid(message)
            .at(self.layer.position(row))
            .in_column(&column.name)
            .with_hint(make_it_text()))
    }

    fn read_as(&self, index: usize, field: Field) -> Input<'a> {
        Input { layer: self.layer, columns: vec![(index, field)] }
    }

    pub fn require_same_crs(&self, column: &Column, field: &Field) -> Result<()> {
        let differ = |(a, b): &(&Crs, &Crs)| !a.is_equivalent(b) && !is_same_projected_system(a, b);
        let Some((ours, theirs)) = column.crs().zip(field.crs()).filter(differ) else {
            return Ok(());
        };
        let info = self.layer.info();
        let is_silent = info.crs_assumed || info.fields.iter().all(|field| field.crs().is_none());
        let hint = match (is_silent, self.crs) {
            (true, None) => hint!(
                "the file names no CRS; if its coordinates are in {ours}, say so with " {crs}
            ),
            (true, Some(_)) => {
                hint!(
                    "import it as another table, and export that with " {crs = ours.to_string()}
                )
            }
            (false, _) => {
                hint!(
                    "import it with " {crs = ours.to_string()} " to reproject it, "
                    "or as another table"
                )
            }
        };
        Err(Error::invalid(format!("the file is in {theirs}, and the table is in {ours}"))
            .in_column(&field.name)
            .with_hint(hint))
    }

    /// Whether a column's type holds every value of a field without harming it.
    fn holds(&self, column: &Column, index: usize, field: &Field) -> Result<bool> {
        if field.ty.widens_to(column.ty) && (field.ty, column.ty) != (Type::Int64, Type::Float64) {
            return Ok(true);
        }
        if column.ty == Type::Empty || !self.read_as(index, column.field.clone()).fits()? {
            return Ok(false);
        }
        Ok(self.first_code(column, index, field)?.is_none())
    }

    /// The first text of a field that can be read as the column's type, and would not come back as
    /// it went in; with its row.
    fn first_code(
        &self,
        column: &Column,
        index: usize,
        field: &Field,
    ) -> Result<Option<(u64, String)>> {
        let mut found = None;
        if field.ty == Type::Text && column.ty != Type::Boolean {
            self.read_as(index, field.clone()).visit(|first, batch| {
                let texts = batch.column(0).as_string::<i32>();
                let parsed = convert_or_null(batch.column(0), Type::Text, column.ty);
                let is_code = |&row: &usize| {
                    parsed.is_valid(row) && infer(Type::Empty, texts.value(row)) == Type::Text
                };
                found = (0..texts.len())
                    .find(is_code)
                    .map(|row| (first + row as u64, texts.value(row).to_owned()));
                Ok(if found.is_none() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
            })?;
        }
        Ok(found)
    }
}
