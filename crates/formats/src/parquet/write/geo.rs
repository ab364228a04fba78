//! Geometry as GeoParquet 1.1 allows it, its bounds, and the metadata that describes it.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryBuilder, Float32Array, StructArray};
use arrow::datatypes::{DataType, Field as ArrowField, Fields};
use geostrata_model::convert::Misfit;
use geostrata_model::geometry::{Measures, Shape, ShapeType, flatten};
use geostrata_model::{Error, Extent, Field, Result, hint};
use serde_json::{Map, Value, json};

use super::plan::Plan;
use crate::Loss;
use crate::parquet::CORNERS;

/// What is known of a geometry column before its rows are seen.
pub(super) struct GeometryColumn {
    /// Its place among the fields.
    pub index: usize,
    is_planar: bool,
    /// PROJJSON, or null for an unknown system.
    crs: Value,
}

impl GeometryColumn {
    pub fn new(index: usize, field: &Field, loss: Loss) -> Result<Self> {
        let edges = field.geometry.as_ref().and_then(|geometry| geometry.edges.as_deref());
        if let Some(edges) = edges.filter(|&edges| edges != "spherical" && loss == Loss::Refuse) {
            return Err(Error::refused(format!(
                "GeoParquet 1.1 cannot say that edges are {edges}"
            ))
            .with_hint(hint!("add " {accept_loss = true} " to mark them as spherical")));
        }
        let definition = field.crs().and_then(|crs| crs.projjson());
        if let Some(crs) = field.crs().filter(|_| definition.is_none() && loss == Loss::Refuse) {
            return Err(Error::refused(format!(
                "GeoParquet needs PROJJSON, and there is none for the coordinate system {crs}"
            ))
            .with_hint(hint!(
                "write a .gpkg, or add " {accept_loss = true} " to mark the system as unknown"
            )));
        }
        Ok(Self { index, is_planar: edges.is_none(), crs: definition.unwrap_or_default() })
    }
}

/// What some of a column's values have been.
#[derive(Default)]
pub(super) struct Summary {
    types: BTreeSet<ShapeType>,
    extent: Option<Extent>,
}

impl Summary {
    pub fn merge(&mut self, other: &Self) {
        self.types.extend(&other.types);
        if let Some(extent) = other.extent {
            self.cover(extent);
        }
    }

    fn cover(&mut self, extent: Extent) {
        self.extent = Some(self.extent.map_or(extent, |so_far| so_far.union(&extent)));
    }
}

/// The members of a covering column.
pub(super) fn corners() -> Fields {
    CORNERS.iter().map(|name| ArrowField::new(*name, DataType::Float32, false)).collect()
}

/// The shapes of a column as they are written, and their bounds.
pub(super) fn prepare(
    column: &GeometryColumn,
    array: &ArrayRef,
    summary: &mut Summary,
    loss: Loss,
) -> Result<(ArrayRef, ArrayRef), Misfit> {
    let shapes = array.as_binary::<i32>();
    let mut columns = CORNERS.map(|_| Vec::with_capacity(shapes.len()));
    let (mut seen, mut last_type) = (Summary::default(), None);
    for (index, wkb) in shapes.iter().enumerate() {
        // An empty shape has no bounds, yet the covering may be null only where the shape is.
        let mut bounds = [f32::NAN; 4];
        if let Some(wkb) = wkb {
            let shape = Shape::parse(wkb).map_err(|error| Misfit { index, error })?;
            if shape.ty().m || !shape.is_simple() {
                return match loss {
                    Loss::Accept => prepare(column, &flattened(array)?, summary, Loss::Refuse),
                    Loss::Refuse => Err(Misfit { index, error: refusal(&shape) }),
                };
            }
            if last_type.replace(shape.ty()) != Some(shape.ty()) {
                seen.types.insert(shape.ty());
            }
            if let Some(extent) = shape.extent() {
                let extent = if column.is_planar { extent } else { on_sphere(extent) };
                bounds = extent.outward_f32();
                seen.cover(extent);
            }
        }
        columns.iter_mut().zip(bounds).for_each(|(column, bound)| column.push(bound));
    }
    summary.merge(&seen);
    let columns = columns.map(|column| Arc::new(Float32Array::from(column)) as ArrayRef);
    Ok((
        array.clone(),
        Arc::new(StructArray::new(corners(), columns.into(), shapes.nulls().cloned())),
    ))
}

/// Bounds, in degrees, that hold every great-circle edge between points within `vertices`.
fn on_sphere(vertices: Extent) -> Extent {
    let width = vertices.x1 - vertices.x0;
    if width >= 180.0 {
        // An edge may cross the antimeridian, and a ring may go round a pole.
        return vertices.union(&Extent { x0: -180.0, y0: -90.0, x1: 180.0, y1: 90.0 });
    }
    // No edge bulges further towards a pole than the one between two corners.
    let apex = |latitude: f64| {
        (latitude.to_radians().tan() / (width / 2.0).to_radians().cos()).atan().to_degrees()
    };
    Extent {
        y0: vertices.y0.min(apex(vertices.y0)),
        y1: vertices.y1.max(apex(vertices.y1)),
        ..vertices
    }
}

fn refusal(shape: &Shape<'_>) -> Error {
    let (what, remedy) = match shape.is_simple() {
        true => ("M values", "drop them"),
        false => ("curves or surfaces", "write the nearest lines and polygons"),
    };
    Error::refused(format!("GeoParquet 1.1 has no {what}, and this is a {}", shape.ty()))
        .with_hint(hint!("write a .gpkg, or add " {accept_loss = true} " to {remedy}"))
}

fn flattened(array: &ArrayRef) -> Result<ArrayRef, Misfit> {
    let (mut builder, mut flat) = (BinaryBuilder::new(), Vec::new());
    for (index, wkb) in array.as_binary::<i32>().iter().enumerate() {
        flat.clear();
        let written = wkb.map(|wkb| flatten(wkb, Measures::Drop, &mut flat)).transpose();
        builder.append_option(written.map_err(|error| Misfit { index, error })?.map(|()| &flat));
    }
    Ok(Arc::new(builder.finish()))
}

/// The footer's `geo`, if there is any geometry column.
pub(super) fn metadata(plan: &Plan<'_>, summaries: &[Summary]) -> Option<Value> {
    let mut columns = Map::new();
    for (geometry, summary) in plan.geometries.iter().zip(summaries) {
        let types: Vec<String> = summary.types.iter().map(ShapeType::to_string).collect();
        let mut column = json!({"encoding": "WKB", "geometry_types": types, "crs": geometry.crs});
        let bounds = summary.extent.map(|Extent { x0, y0, x1, y1 }| [x0, y0, x1, y1]);
        if !geometry.is_planar {
            column["edges"] = json!("spherical");
        }
        if let Some(bounds) = bounds.filter(|bounds| bounds.iter().all(|bound| bound.is_finite())) {
            column["bbox"] = json!(bounds);
        }
        if let Some(covering) = plan.covering.as_ref().filter(|_| columns.is_empty()) {
            for corner in CORNERS {
                column["covering"]["bbox"][corner] = json!([covering, corner]);
            }
        }
        columns.insert(plan.fields[geometry.index].name.clone(), column);
    }
    let primary = &plan.fields[plan.geometries.first()?.index].name;
    Some(json!({"version": "1.1.0", "primary_column": primary, "columns": columns}))
}
