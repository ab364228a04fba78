//! The polygons that a checkout is limited to.

use std::path::Path;

use geostrata_formats::reproject::ReprojectedRows;
use geostrata_formats::{Loss, ReadOptions};
use geostrata_model::geometry::{self, Kind, Shape};
use geostrata_model::rows::MemoryRows;
use geostrata_model::{Crs, Error, Extent, Field, GeometryInfo, Result, Table, Type, Value, hint};
use serde::{Deserialize, Serialize};

use crate::row_sets::values;

/// One or more polygons.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Area {
    wkt: String,
    /// Without one, the coordinates are taken to be in the tables' own.
    crs: Option<Crs>,
}

impl Area {
    /// Reads a polygon as WKT, which may start with `SRID=n;`, or else the file with this name.
    pub fn from_wkt_or_file(text: &str) -> Result<Self> {
        let path = Path::new(text);
        if path.exists() || !text.trim_end().ends_with(')') {
            return Self::of_file(path).map_err(|error| error.in_file(path));
        }
        let mut wkb = Vec::new();
        let srid = geometry::parse_ewkt(text, &mut wkb)?;
        let crs = srid.map(|srid| Crs::parse(&format!("EPSG:{srid}"))).transpose()?;
        Self::of_polygons(&[wkb], crs)
    }

    /// All the polygons of a file that has one layer with geometry.
    fn of_file(path: &Path) -> Result<Self> {
        let layers = geostrata_formats::open(path, &ReadOptions::default())?;
        let with_geometry = Vec::from_iter(layers.iter().filter_map(|layer| {
            let column = layer.info().fields.iter().position(|field| field.ty == Type::Geometry)?;
            Some((layer, column))
        }));
        let [(layer, column)] = with_geometry[..] else {
            let count = with_geometry.len();
            return Err(Error::invalid(format!(
                "an area needs a file with one layer of polygons, and {count} layers have geometry"
            )));
        };
        let cells = values(&*layer.rows(&[(column, Type::Geometry)])?)?;
        let shapes = cells.into_iter().flatten().filter_map(|cell| match cell {
            Value::Geometry(wkb) => Some(wkb),
            _ => None,
        });
        Self::of_polygons(&Vec::from_iter(shapes), layer.info().fields[column].crs().cloned())
    }

    fn of_polygons(shapes: &[Vec<u8>], crs: Option<Crs>) -> Result<Self> {
        let mut texts = Vec::new();
        for wkb in shapes {
            let kind = Shape::parse(wkb)?.ty().kind;
            if !matches!(kind, Kind::Polygon | Kind::MultiPolygon) {
                let message = format!("an area is made of polygons, and this is a {}", kind.name());
                return Err(Error::invalid(message));
            }
            let mut text = String::new();
            geometry::write_wkt(wkb, &mut text)?;
            texts.push(text);
        }
        let wkt = match &texts[..] {
            [] => return Err(Error::invalid("the area is empty")),
            [only] => only.clone(),
            // Unlike the parts of a multipolygon, these may overlap.
            _ => format!("GEOMETRYCOLLECTION ({})", texts.join(", ")),
        };
        Ok(Self { wkt, crs })
    }

    /// Its WKT and its extent, in the coordinates of some tables.
    pub(crate) fn for_tables(&self, tables: &[&Table]) -> Result<(String, Extent)> {
        let geometry = Some(GeometryInfo { crs: self.crs.clone(), ..GeometryInfo::default() });
        let field = Field { geometry, ..Field::new("area", Type::Geometry) };
        let rows = MemoryRows::of(vec![field], &[vec![Value::from(self.wkt.as_str())]])?;
        let mut cells = match self.crs.as_ref().zip(shared_crs(tables)?) {
            Some((from, to)) if !from.is_equivalent(to) => {
                values(&ReprojectedRows::new(Box::new(rows), &[], to, Loss::Refuse)?)?
            }
            _ => values(&rows)?,
        };
        let empty = || Error::invalid("the area is empty");
        let Some(Value::Geometry(wkb)) = cells.pop().and_then(|mut row| row.pop()) else {
            return Err(empty());
        };
        let extent = geometry::extent(&wkb)?.ok_or_else(empty)?;
        Ok((Value::Geometry(wkb).to_string(), extent))
    }
}

/// The CRS of all the tables whose CRS is known.
fn shared_crs<'a>(tables: &[&'a Table]) -> Result<Option<&'a Crs>> {
    let mut known = tables.iter().filter_map(|table| Some((&table.name, table.geometry()?.crs()?)));
    let Some((first, crs)) = known.next() else { return Ok(None) };
    match known.find(|(_, other)| !other.is_equivalent(crs)) {
        Some((second, other)) => Err(Error::invalid(format!(
            "one area cannot fit both {first} ({crs}) and {second} ({other})"
        ))
        .with_hint(hint!("choose tables with one CRS, with " {table}))),
        None => Ok(Some(crs)),
    }
}
