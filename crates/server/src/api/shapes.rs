//! Rows with their shapes placed as the vector tiles have them.

use geostrata_core::{RowChange, Snapshot};
use geostrata_features::MapSpace;
use geostrata_load::json::{Shapes, Spelling};
use geostrata_model::geometry::describe_change;
use geostrata_model::{Result, Table, Value};
use serde_json::{Value as Json, json};

use super::request::{Request, flag, spelling};
use super::route::Parameter;
use super::schema::Schema::Flag;

pub(super) const MAP: Parameter =
    Parameter::new("map", Flag, "Add each shape in longitude and latitude, as the tiles place it");

/// How a request wants the rows of one table.
pub(super) struct Style {
    pub spelling: Spelling,
    wants_map: bool,
    space: Option<MapSpace>,
}

impl Style {
    /// The shapes are placed as in the first of `states` that has the table.
    pub fn of(request: &Request, table: &Table, states: &[&Snapshot]) -> Result<Self> {
        let wants_map = flag(request, MAP.name);
        let view = |at: &&Snapshot| at.schema().counterpart(table).map(|it| at.table(&it.name));
        let view = states.iter().filter(|_| wants_map).find_map(view).transpose()?;
        let space = view.map_or(Ok(None), |view| MapSpace::of(&view))?;
        Ok(Self { spelling: spelling(request), wants_map, space })
    }

    pub fn wants_map(&self) -> bool {
        self.wants_map
    }

    /// Sets a member to a shape, if the request asks for that. It is null if it has no place.
    pub fn place(&self, object: &mut Json, member: &str, table: &Table, shape: Option<&[u8]>) {
        let placed = || {
            let columns = std::slice::from_ref(table.geometry()?);
            let row = [Value::Geometry(self.space.as_ref()?.lon_lat(shape?).ok()?)];
            let cell = json!(Spelling::Web(Shapes::GeoJson).values(columns, &row));
            Some(cell[&columns[0].name].clone()).filter(Json::is_object)
        };
        if self.wants_map {
            object[member] = placed().unwrap_or_default();
        }
    }

    pub fn change(&self, table: &Table, change: &RowChange) -> Json {
        let mut object = json!(self.spelling.change(table, change));
        let [old, new] = [&change.old, &change.new].map(|row| shape_of(table, row.as_deref()));
        self.place(&mut object, "old_map", table, old);
        self.place(&mut object, "new_map", table, new);
        if let Some((old, new)) = old.zip(new).filter(|(old, new)| old != new) {
            object["shape_change"] = json!(describe_change(old, new));
        }
        object
    }
}

/// The WKB in a whole row of a table.
pub(super) fn shape_of<'a>(table: &Table, row: Option<&'a [Value]>) -> Option<&'a [u8]> {
    match row?.get(table.index_of(table.geometry()?.id))? {
        Value::Geometry(wkb) => Some(wkb),
        _ => None,
    }
}
