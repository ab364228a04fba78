//! How the cells of a file are read, so that they can be compared with those that went out.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use geostrata_core::{Filter, NewTable, Snapshot, TableView, Workspace, key_text};
use geostrata_formats::Layer;
use geostrata_formats::reproject::{Projection, Recorded};
use geostrata_model::geometry::{Shape, ShapeType, respelled, without_zero_heights};
use geostrata_model::{
    Column, Crs, Error, ErrorKind, Field, KeyKind, Result, Table, Type, Value, hint,
};

use super::changes::no_such_row;
use super::pairing::Content;
use super::{Columns, Edits, Finder, Source};
use crate::Loss;
use crate::input::Input;
use crate::mapping::{Key, Mapping, has_field};

/// The columns to read from a file that comes back.
pub(super) struct Reading<'a> {
    pub table: Arc<Table>,
    pub columns: Columns,
    /// The table's columns that the file has, in the table's order, and then the added ones.
    pub input: Input<'a>,
    /// Whether the file has the key. Only a surrogate one can be missing.
    pub has_key: bool,
    compared: Vec<Compared>,
    /// Whether the rows are compared with an export that was written again.
    is_rewritten: bool,
}

/// One of the table's columns that the file has.
struct Compared {
    /// Its index among the table's columns.
    index: usize,
    /// Its index in the export that was written again.
    written: Option<usize>,
    /// What the table's column has to become to hold the edited cells.
    wider: Option<Field>,
    /// The way back to the table's coordinate system, where the file is in another. Its error
    /// counts only if a geometry was edited.
    way_back: Option<Result<Projection>>,
}

/// The index of a layer's field for a column. Formats each have their own name for the geometry.
fn field_for(layer: &dyn Layer, table: &Table, column: &Column) -> Option<usize> {
    let fields = || layer.info().fields.iter();
    let is_its_geometry = |field: &Field| {
        (field.ty, column.ty) == (Type::Geometry, Type::Geometry)
            && table.column(&field.name).is_err()
    };
    fields()
        .position(|field| field.is_named(&column.name))
        .or_else(|| fields().position(is_its_geometry))
}

impl<'a> Reading<'a> {
    /// `written` is the export as it was written, if that may differ from the table.
    pub fn new(
        finder: &Finder<'_>,
        source: &Source<'_>,
        layer: &'a dyn Layer,
        written: Option<&dyn Layer>,
    ) -> Result<Self> {
        let table = &source.table;
        let crs = finder.crs.filter(|_| !source.is_export);
        let mapping = Mapping {
            layer,
            ignored: finder.ignored,
            crs,
            guard: finder.guard,
            notices: &mut Vec::new(),
        };
        let is_recorded = |name: &str| {
            source
                .record
                .is_none_or(|record| record.fields.iter().any(|field| field.is_named(name)))
        };
        let mut data = Vec::new();
        for (index, field) in mapping.data(&Key::of(table), Some(table))? {
            if is_recorded(&field.name) || !is_bookkeeping(layer, index, written)? {
                data.push((index, field));
            }
        }
        let went_out = |column: &Column| {
            let is_unused_id = table.key_kind == KeyKind::Surrogate
                && table.key.contains(&column.id)
                && !source.is_export
                && !has_field(layer.info(), &column.name);
            is_recorded(&column.name)
                && !is_unused_id
                && !finder.ignored.iter().any(|name| column.is_named(name))
                && written.is_none_or(|written| field_for(written, table, column).is_some())
        };
        let fields = data.iter().map(|(_, field)| field.clone()).collect();
        let columns = Columns::of(table, fields, went_out, finder.lacking)?;
        let index_of = |field: &Field| {
            data.iter().find(|(_, other)| other.name == field.name).map_or(0, |(index, _)| *index)
        };

        let mut input = Input { layer, columns: Vec::new() };
        let mut compared = Vec::new();
        for (index, (column, field)) in table.columns.iter().zip(&columns.in_file).enumerate() {
            let Some(field) = field else { continue };
            let as_written =
                written.and_then(|layer| Some((layer, field_for(layer, table, column)?)));
            let wider = match table.key.contains(&column.id) {
                true => None,
                false => mapping.wider(column, index_of(field), field)?,
            };
            let mut ty = wider.as_ref().map_or(column.ty, |wider| wider.ty);
            if let Some((layer, index)) = as_written {
                ty = comparable_type(layer, index, ty)?;
            }
            let way_back = match source.is_export {
                true => way_back(finder, source, column, (layer, field), as_written)?,
                false => mapping.require_same_crs(column, field).map(|()| None)?,
            };
            let geometry = column.geometry.clone().filter(|_| ty == Type::Geometry);
            input
                .columns
                .push((index_of(field), Field { geometry, ..Field::new(&column.name, ty) }));
            compared.push(Compared {
                index,
                written: as_written.map(|(_, index)| index),
                wider,
                way_back,
            });
        }
        input.columns.extend(columns.added.iter().map(|field| (index_of(field), field.clone())));
        let has_key = input.key(table).is_some();
        Ok(Self {
            table: table.clone(),
            columns,
            input,
            has_key,
            compared,
            is_rewritten: written.is_some(),
        })
    }

    /// How many of the [input's](Self::input) columns are the table's.
    pub fn compared_count(&self) -> usize {
        self.compared.len()
    }

    /// The columns of `went_out` that the file has, in the types that they are compared in.
    pub fn compared_in(&self, went_out: &Table) -> Result<Vec<Column>> {
        let fields = self.input.columns[..self.compared.len()].iter().map(|(_, field)| field);
        let column = |field: &Field| {
            Ok(Column { field: field.clone(), ..went_out.column(&field.name)?.clone() })
        };
        fields.map(column).collect()
    }

    /// Makes a table of an export that was written again, which lasts as long as the view.
    pub fn stage(&self, base: &Snapshot, written: &dyn Layer) -> Result<TableView> {
        let unusable = || {
            Error::refused("the format has not kept the rows' keys, so its edits cannot be found")
                .with_hint(hint!(
                    "export in another format; or import this file as another table, with "
                    {table}
                ))
        };
        if !self.has_key {
            return Err(unusable());
        }
        let pairs = self.compared.iter().zip(&self.input.columns);
        let columns =
            pairs.filter_map(|(column, (_, field))| Some((column.written?, field.clone())));
        let input = Input { layer: written, columns: columns.collect() };
        let fields = input.columns.iter().map(|(_, field)| field.clone()).collect();
        let mut workspace = Workspace::new(base.clone());
        let name = format!("written_{}", base.token());
        workspace.create_table(NewTable::natural(&name, fields, &self.table.key_names()))?;
        workspace.into_scratch_table(&name, &input.rows()?).map_err(|error| match error.kind() {
            ErrorKind::DuplicateKey | ErrorKind::Constraint => unusable(),
            _ => error,
        })
    }

    /// A value for each of the table's columns and then for each added one, from a cell for each of
    /// the input's first columns. Those that the file lacks are null.
    pub fn spread(&self, cells: impl IntoIterator<Item = Value>) -> Vec<Value> {
        let mut row = vec![Value::Null; self.table.columns.len()];
        let mut cells = cells.into_iter();
        self.compared.iter().zip(&mut cells).for_each(|(column, cell)| row[column.index] = cell);
        row.extend(cells);
        row
    }

    /// One row of arrays for the input's first columns, [spread](Self::spread) out.
    pub fn row(&self, arrays: &[ArrayRef], row: usize) -> Vec<Value> {
        let cells = arrays.iter().zip(&self.input.columns);
        self.spread(cells.map(|(array, (_, field))| Value::at(array, field.ty, row)))
    }

    /// A row of the table, with null for each column that the file lacks.
    pub fn only_given(&self, row: Vec<Value>) -> Vec<Value> {
        self.spread(self.compared.iter().map(|column| row[column.index].clone()))
    }

    /// A row's surrogate id, if it has one.
    pub fn id(&self, batch: &RecordBatch, row: usize) -> Option<i64> {
        let key = self.table.index_of(self.table.key[0]);
        let is_id =
            |column: &Compared| self.table.key_kind == KeyKind::Surrogate && column.index == key;
        let place = self.compared.iter().position(is_id)?;
        match Value::at(batch.column(place), self.input.columns[place].1.ty, row) {
            Value::Integer(id) => Some(id),
            _ => None,
        }
    }

    /// The digest of a [spread](Self::spread) row.
    pub fn content(&self, row: &[Value]) -> Content {
        let cells = self.table.columns.iter().zip(row);
        Content::of(
            cells.filter(|(column, _)| !self.table.key.contains(&column.id)).map(|(_, cell)| cell),
        )
    }

    /// Brings the edited cells into the table's types and coordinate system.
    pub fn convert(&self, edits: &mut Edits<'_>) -> Result<()> {
        let mut rows = std::mem::take(&mut edits.list.rows);
        for (compared, (_, field)) in self.compared.iter().zip(&self.input.columns) {
            let column = &self.table.columns[compared.index];
            let mut edited = Vec::from_iter(rows.iter_mut().filter_map(|row| {
                let cell = row.cells.iter_mut().find(|(index, _)| *index == compared.index)?;
                Some((row.number, &mut cell.1))
            }));
            edited.retain(|(_, cell)| **cell != Value::Null);
            if edited.is_empty() {
                continue;
            }
            edits.list.widened.extend(compared.wider.clone());
            let ty = compared.wider.as_ref().map_or(column.ty, |wider| wider.ty);
            let way_back = compared.way_back.as_ref().map(Result::as_ref).transpose();
            let way_back = way_back.map_err(|error| error.copy().in_column(&column.name))?;
            let usual = match self.is_rewritten && ty == Type::Geometry {
                true => usual_type(&edits.base.table(&self.table.name)?, column)?,
                false => None,
            };
            for (number, cell) in edited {
                if let (Some(usual), Value::Geometry(wkb)) = (usual, &mut *cell) {
                    // KML gives every point a height.
                    *wkb = without_zero_heights(wkb)
                        .filter(|_| !usual.z)
                        .unwrap_or(std::mem::take(wkb));
                    // A Shapefile makes a single line of a multi one, and a File Geodatabase the reverse.
                    *wkb = respelled(wkb, usual.kind).unwrap_or(std::mem::take(wkb));
                }
                let typed = if field.ty == ty { Ok(()) } else { retype(cell, ty) };
                if let Err(error) = typed.and_then(|()| reproject(cell, way_back)) {
                    *cell = Value::Null;
                    edits.refuse(error.in_column(&column.name), Some(number));
                }
            }
        }
        edits.list.rows = rows;
        if self.is_rewritten { require_deleted_rows(edits) } else { Ok(()) }
    }
}

/// Whether a field that did not go out is the format's own, such as a KML file's
/// `visibility`. One that the format left empty and somebody has filled is data.
fn is_bookkeeping(layer: &dyn Layer, index: usize, written: Option<&dyn Layer>) -> Result<bool> {
    let field = &layer.info().fields[index];
    let as_written = written.filter(|_| field.ty != Type::Geometry).and_then(|written| {
        Some((written, written.info().fields.iter().position(|other| other.is_named(&field.name))?))
    });
    let Some((written, place)) = as_written else { return Ok(false) };
    Ok(Input::of_field(written, place).has_values()?
        || !Input::of_field(layer, index).has_values()?)
}

/// The type to compare a column in: `wanted`, unless the export has made its values into something
/// else, as when a Shapefile cuts JSON short.
fn comparable_type(written: &dyn Layer, index: usize, wanted: Type) -> Result<Type> {
    let own = written.info().fields[index].ty;
    let as_wanted = Input { layer: written, columns: vec![(index, Field::new("", wanted))] };
    Ok(if own == wanted || as_wanted.fits()? { wanted } else { own })
}

/// The way from the system that an export's coordinates have come back in, if that is not the table's.
fn way_back(
    finder: &Finder<'_>,
    source: &Source<'_>,
    column: &Column,
    (layer, field): (&dyn Layer, &Field),
    written: Option<(&dyn Layer, usize)>,
) -> Result<Option<Result<Projection>>> {
    let Some(stored) = column.crs() else { return Ok(None) };
    let stated = |layer: &dyn Layer, field: &Field| {
        field.crs().filter(|_| !layer.info().crs_assumed).cloned()
    };
    let mut recorded = source.record.iter().flat_map(|record| &record.fields);
    let recorded =
        recorded.find(|field| field.is_named(&column.name)).and_then(Field::crs).unwrap_or(stored);
    let read_back = written.and_then(|(layer, index)| stated(layer, &layer.info().fields[index]));
    let is_as_written = |now: &Crs| read_back.as_ref().is_some_and(|then| then.is_equivalent(now));
    let degrees = Crs::parse("EPSG:4326")?;
    let (from, loss) = match stated(layer, field) {
        // KML and GPX have only degrees, whatever they are given.
        Some(now) if is_as_written(&now) && now.is_equivalent(&degrees) => (now, Loss::Accept),
        Some(now) if !is_as_written(&now) && !now.is_equivalent(recorded) => {
            if !finder.crs.is_some_and(|named| named.is_equivalent(stored)) {
                return Err(Error::refused(format!(
                    "the file went out in {recorded} and has come back in {now}, so every geometry would count as edited"
                ))
                .in_column(&column.name)
                .with_hint(hint!(
                    "get it in {recorded}; or import it with " {crs = stored.to_string()}
                    " to take them all"
                )));
            }
            (now, finder.loss)
        }
        _ => (recorded.clone(), Loss::Accept),
    };
    if from.is_equivalent(stored) {
        return Ok(None);
    }
    Ok(Some(match source.record.filter(|_| from.is_equivalent(recorded)) {
        Some(record) => Projection::undoing_export(stored, recorded, Recorded::of(record, column)),
        None => Projection::new(&from, stored, loss),
    }))
}

/// The type of a column's geometries, if the first of them are all of one.
fn usual_type(view: &TableView, column: &Column) -> Result<Option<ShapeType>> {
    const SAMPLE: usize = 1000;
    let filter = Filter { columns: Some(vec![column.name.clone()]), ..Filter::default() };
    let kind = |cell: Value| match cell {
        Value::Geometry(wkb) => Some(Shape::parse(&wkb).ok()?.ty()),
        _ => None,
    };
    let mut kinds = view.scan(&filter)?.first(SAMPLE)?.into_iter().flatten().filter_map(kind);
    Ok(kinds.next().filter(|first| kinds.all(|other| other == *first)))
}

fn retype(cell: &mut Value, ty: Type) -> Result<()> {
    // A format that has no dates gives one as the start of its day.
    if let (Type::Date, Value::Text(text)) = (ty, &*cell)
        && let Some(day) = text.trim_end_matches('Z').strip_suffix("T00:00:00")
    {
        *cell = day.into();
    }
    *cell = Value::at(&Value::array(std::slice::from_ref(cell), ty)?, ty, 0);
    Ok(())
}

fn reproject(cell: &mut Value, projection: Option<&Projection>) -> Result<()> {
    let (Some(projection), Value::Geometry(wkb)) = (projection, cell) else { return Ok(()) };
    projection.apply(&std::mem::take(wkb), wkb)
}

/// Fails if a deleted row's key is not the table's, since the export changed it to fit.
fn require_deleted_rows(edits: &Edits<'_>) -> Result<()> {
    let view = edits.base.table(&edits.table.name)?;
    let keys = &edits.list.deleted;
    let column = |(place, column): (usize, &&Column)| {
        Value::array(&Vec::from_iter(keys.iter().map(|key| key[place].clone())), column.ty)
    };
    let arrays =
        edits.table.key_columns().iter().enumerate().map(column).collect::<Result<Vec<_>>>()?;
    let unknown = view.has_keys(&arrays)?.into_iter().position(|exists| !exists);
    unknown.map_or(Ok(()), |row| Err(no_such_row(key_text(&keys[row]))))
}
