//! Columns, rows and changes to them.

use geostrata_core::{Operation, Snapshot, key_text};
use geostrata_features::MapSpace;
use geostrata_model::geometry::describe_change;
use geostrata_model::{About, Column, Field, Result, Table, Type, Value};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use crate::options::Style;
use crate::{Caller, Shapes, Spelling};

/// Cells by column. Decimals, NaN, dates, bytes and JSON documents are strings. Over HTTP, so are
/// integers beyond 2^53.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Values")]
pub struct Cells(pub Map<String, Json>);

/// A GeoJSON geometry in longitude and latitude, or null if the row has no place.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Shape(pub Option<Map<String, Json>>);

/// A column.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Column")]
pub struct ColumnInfo {
    /// Its name.
    pub name: String,
    /// Its type.
    #[serde(rename = "type")]
    pub ty: Type,
    /// Whether the type was inferred from text, so that a later file may widen it.
    pub provisional: bool,
    /// The coordinate system of a geometry, if that is known.
    pub crs: Option<String>,
    /// Its alias and description.
    #[serde(flatten)]
    pub about: About,
}

/// What is needed to read a row's cells.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Layout {
    /// The key's columns.
    pub key: Vec<String>,
    /// All the columns.
    pub columns: Vec<ColumnInfo>,
}

/// A change to a row.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Change")]
pub struct RowChange {
    /// What happened to it.
    pub operation: Operation,
    /// Its key, as one CSV record.
    pub key: String,
    /// For an update, the columns that differ.
    pub columns: Vec<String>,
    /// Its old values, unless it was inserted.
    pub old: Option<Cells>,
    /// Its new values, unless it was deleted.
    pub new: Option<Cells>,
    /// With `map`, its old shape.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub old_map: Option<Shape>,
    /// With `map`, its new shape.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub new_map: Option<Shape>,
    /// How its shape has changed, in words, such as `moved 70.7 m`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shape_change: Option<String>,
    /// With `layout`, its table's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub layout: Option<Layout>,
}

impl From<&Field> for ColumnInfo {
    fn from(field: &Field) -> Self {
        let crs = field.crs().map(ToString::to_string);
        let (name, about) = (field.name.clone(), About::default());
        Self { name, ty: field.ty, provisional: field.provisional, crs, about }
    }
}

impl ColumnInfo {
    /// Those of a table.
    pub fn all_of(table: &Table) -> Vec<Self> {
        let of =
            |column: &Column| Self { about: column.about.clone(), ..Self::from(&column.field) };
        table.columns.iter().map(of).collect()
    }
}

impl Cells {
    /// A column's cell as a value again.
    pub fn value(&self, column: &ColumnInfo) -> Value {
        let cell = self.0.get(&column.name).and_then(|cell| Value::deserialize(cell).ok());
        let cell = cell.unwrap_or(Value::Null);
        let bytes = matches!(column.ty, Type::Geometry | Type::Binary);
        let array =
            bytes.then(|| Value::array(std::slice::from_ref(&cell), column.ty).ok()).flatten();
        array.map_or(cell, |array| Value::at(&array, column.ty, 0))
    }

    pub(crate) fn of(columns: &[Column], row: &[Value], spelling: Spelling) -> Self {
        match serde_json::to_value(spelling.values(columns, row)) {
            Ok(Json::Object(cells)) => Self(cells),
            _ => unreachable!("a row is written as an object"),
        }
    }
}

/// Writes the rows of one table in the style that a request asks for.
pub(crate) struct RowWriter {
    pub spelling: Spelling,
    pub style: Style,
    space: Option<MapSpace>,
}

impl RowWriter {
    /// The shapes are placed as in the first of `states` that has the table.
    pub fn new(
        style: Style,
        table: &Table,
        states: &[&Snapshot],
        caller: &Caller<'_>,
    ) -> Result<Self> {
        let view = |at: &&Snapshot| at.schema().counterpart(table).map(|it| at.table(&it.name));
        let view = states.iter().filter(|_| style.map).find_map(view).transpose()?;
        let space = view.map_or(Ok(None), |view| MapSpace::of(&view))?;
        Ok(Self { spelling: style.spelling(caller), style, space })
    }

    pub fn layout(&self, table: &Table) -> Option<Layout> {
        self.style
            .layout
            .then(|| Layout { key: table.key_names(), columns: ColumnInfo::all_of(table) })
    }

    pub fn row(&self, table: &Table, row: Option<&[Value]>) -> Option<Cells> {
        row.map(|row| Cells::of(&table.columns, row, self.spelling))
    }

    /// A shape on the map, if the request asks for those.
    pub fn placed(&self, table: &Table, wkb: Option<&[u8]>) -> Option<Shape> {
        let place = || {
            let columns = std::slice::from_ref(table.geometry()?);
            let row = [Value::Geometry(self.space.as_ref()?.lon_lat(wkb?).ok()?)];
            match Cells::of(columns, &row, Spelling::Web(Shapes::GeoJson)).0.into_values().next()? {
                Json::Object(shape) => Some(shape),
                _ => None,
            }
        };
        self.style.map.then(|| Shape(place()))
    }

    pub fn change(&self, table: &Table, change: &geostrata_core::RowChange) -> RowChange {
        let [old, new] = [&change.old, &change.new].map(|row| shape_of(table, row.as_deref()));
        let moved = old.zip(new).filter(|(old, new)| old != new);
        let crs = table.geometry().and_then(|column| column.crs());
        RowChange {
            operation: change.operation,
            key: key_text(&change.key),
            columns: change.changed.iter().map(|&at| table.columns[at].name.clone()).collect(),
            old: self.row(table, change.old.as_deref()),
            new: self.row(table, change.new.as_deref()),
            old_map: self.placed(table, old),
            new_map: self.placed(table, new),
            shape_change: moved.map(|(old, new)| describe_change(old, new, crs)),
            layout: self.layout(table),
        }
    }
}

/// The WKB in a whole row of a table.
pub(crate) fn shape_of<'a>(table: &Table, row: Option<&'a [Value]>) -> Option<&'a [u8]> {
    match row?.get(table.index_of(table.geometry()?.id))? {
        Value::Geometry(wkb) => Some(wkb),
        _ => None,
    }
}
