//! How cells, rows and changes to them are written in JSON.

use geostrata_core::{Operation, RowChange, key_text};
use geostrata_formats::Loss;
use geostrata_formats::json::write_geometry;
use geostrata_model::geometry::describe;
use geostrata_model::{Column, ColumnId, Field, Table, Type, Value};
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Value as Json, json};

/// Beyond this, a reader that keeps numbers as 64-bit floats cannot tell integers apart.
const LARGEST_SAFE: u64 = (1 << 53) - 1;

/// How a geometry is written.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, serde::Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Shapes {
    /// As GeoJSON in its own CRS, or as WKT if it has arcs or measures.
    #[default]
    GeoJson,
    /// As WKT.
    Wkt,
    /// In a few words.
    Summary,
}

/// How cells are written. Decimals, NaN, dates, bytes and JSON documents are always strings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spelling {
    /// Every integer is a number, and a geometry is WKT.
    Plain,
    /// Integers that JavaScript would round are strings.
    Web(Shapes),
}

/// A row, as an object with a member for each column.
pub struct Values<'a> {
    columns: &'a [Column],
    row: &'a [Value],
    spelling: Spelling,
}

/// A change to a row.
#[derive(Serialize)]
pub struct Change<'a> {
    operation: Operation,
    key: String,
    columns: Vec<&'a str>,
    old: Option<Values<'a>>,
    new: Option<Values<'a>>,
}

struct Cell<'a>(&'a Column, &'a Value, Spelling);

/// Fields that are of no table, such as a query's, as columns.
pub(crate) fn loose_columns(fields: &[Field]) -> Vec<Column> {
    let column = |field| Column::new(ColumnId::default(), field);
    fields.iter().cloned().map(column).collect()
}

/// A 32-bit float as the number that it was written as, not as its exact 64-bit expansion.
fn as_typed(column: &Column, value: &Value) -> Value {
    match value {
        Value::Float(wide) if column.ty == Type::Float32 => {
            Value::Float((*wide as f32).to_string().parse().unwrap_or(*wide))
        }
        other => other.clone(),
    }
}

impl Spelling {
    /// A row that has a value for each of `columns`.
    pub fn values<'a>(self, columns: &'a [Column], row: &'a [Value]) -> Values<'a> {
        Values { columns, row, spelling: self }
    }

    /// A whole row of a table, if there is one.
    pub fn row<'a>(self, table: &'a Table, row: Option<&'a [Value]>) -> Option<Values<'a>> {
        row.map(|row| self.values(&table.columns, row))
    }

    /// A change to a row of a table.
    pub fn change<'a>(self, table: &'a Table, change: &'a RowChange) -> Change<'a> {
        Change {
            operation: change.operation,
            key: key_text(&change.key),
            columns: change.changed.iter().map(|&at| table.columns[at].name.as_str()).collect(),
            old: self.row(table, change.old.as_deref()),
            new: self.row(table, change.new.as_deref()),
        }
    }

    /// An integer by itself.
    pub fn integer(self, value: i64) -> Json {
        let is_safe = self == Self::Plain || value.unsigned_abs() <= LARGEST_SAFE;
        if is_safe { json!(value) } else { json!(value.to_string()) }
    }
}

impl Serialize for Values<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let cells = self.columns.iter().zip(self.row);
        serializer.collect_map(cells.map(|(at, value)| (&at.name, Cell(at, value, self.spelling))))
    }
}

fn geojson(wkb: &[u8]) -> Option<Box<RawValue>> {
    let mut text = String::new();
    write_geometry(wkb, Loss::Refuse, &mut text).ok()?;
    RawValue::from_string(text).ok()
}

impl Serialize for Cell<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(column, value, spelling) = *self;
        match (value, spelling) {
            (Value::Integer(value), _) => spelling.integer(*value).serialize(serializer),
            (Value::Float(_), _) => as_typed(column, value).serialize(serializer),
            (Value::Text(text), _) => serializer.serialize_str(text),
            (Value::Geometry(wkb), Spelling::Web(Shapes::Summary)) => {
                describe(wkb).serialize(serializer)
            }
            (Value::Geometry(wkb), Spelling::Web(Shapes::GeoJson)) => match geojson(wkb) {
                Some(shape) => shape.serialize(serializer),
                None => value.serialize(serializer),
            },
            _ => value.serialize(serializer),
        }
    }
}
