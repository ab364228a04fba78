//! Bringing the layers of a file into the coordinate system that the user named.

use arrow::array::AsArray;
use geostrata_core::{Database, Filter, Snapshot};
use geostrata_formats::reproject::ReprojectedLayer;
use geostrata_formats::{Layer, Loss};
use geostrata_model::{Crs, Extent, Field, Result, Rows, Type, geometry};

/// What an import is about to be compared with.
pub(crate) struct Reprojection<'a> {
    pub db: &'a Database,
    /// The version's newest state.
    pub head: &'a Snapshot,
    /// The state that the user says the file was made from.
    pub base: Option<&'a str>,
    /// The table that the user named.
    pub table: Option<&'a str>,
    pub crs: Option<&'a Crs>,
    pub loss: Loss,
}

impl Reprojection<'_> {
    /// Each layer as it is in the named system; none if no system is named.
    pub fn apply<'a>(&self, layers: &[&'a dyn Layer]) -> Result<Vec<ReprojectedLayer<'a>>> {
        let Some(crs) = self.crs else { return Ok(Vec::new()) };
        let reproject = |&layer| {
            let mut layer =
                ReprojectedLayer::new(layer, crs, self.loss, self.is_as_assumed(layer, crs)?)?;
            if layer.moves_any() {
                self.recognize(&mut layer)?;
            }
            Ok(layer)
        };
        layers.iter().map(reproject).collect()
    }

    /// Whether a layer that names no system is in the degrees that its format prescribes, and not
    /// in `crs`: its coordinates could be degrees, and those of its table in `crs` could not.
    fn is_as_assumed(&self, layer: &dyn Layer, crs: &Crs) -> Result<bool> {
        let info = layer.info();
        let is_geographic = |field: &Field| field.crs().is_some_and(Crs::is_geographic);
        let column = info.fields.iter().position(is_geographic);
        let table = self.head.schema().find(self.table.unwrap_or(&info.name));
        let Some((column, table)) = column.zip(table).filter(|_| info.crs_assumed) else {
            return Ok(false);
        };
        let Some(shapes) = table.geometry().filter(|_| !crs.is_geographic()) else {
            return Ok(false);
        };
        let filter = Filter { columns: Some(vec![shapes.name.clone()]), ..Filter::default() };
        Ok(first_beyond_degrees(&self.head.table(&table.name)?.scan(&filter)?)?.is_some()
            && first_beyond_degrees(&*layer.rows(&[(column, Type::Geometry)])?)?.is_none())
    }

    /// Shows a layer the geometries that it may have been exported from.
    fn recognize(&self, layer: &mut ReprojectedLayer<'_>) -> Result<()> {
        let origin = layer.info().record.as_ref().and_then(|record| record.origin.clone());
        let name = self.table.unwrap_or(&layer.info().name).to_owned();
        let base = match (self.base, &origin) {
            (Some(reference), _) => Some(self.db.snapshot(reference)?),
            // An origin that is gone is reported when the base is settled.
            (None, Some(origin)) => self.db.origin(origin).ok().flatten(),
            (None, None) => None,
        };
        for state in base.iter().filter(|base| base.id() != self.head.id()).chain([self.head]) {
            let exported = origin.as_ref().and_then(|origin| state.schema().by_id(origin.table));
            let Some(table) = state.schema().find(&name).or(exported) else { continue };
            let shapes = table.columns.iter().filter(|column| column.ty == Type::Geometry);
            let columns: Vec<String> = shapes.map(|column| column.name.clone()).collect();
            if !columns.is_empty() {
                let filter = Filter { columns: Some(columns), ..Filter::default() };
                layer.recognize(&state.table(&table.name)?.scan(&filter)?)?;
            }
        }
        Ok(())
    }
}

/// The first row, among the first batch of some shapes, that cannot be in longitude and latitude.
pub(crate) fn first_beyond_degrees(shapes: &dyn Rows) -> Result<Option<usize>> {
    let degrees = Extent { x0: -360.0, y0: -360.0, x1: 360.0, y1: 360.0 };
    for part in 0..shapes.parts() {
        let Some(batch) = shapes.read(part)?.next().transpose()? else { continue };
        for (row, shape) in batch.column(0).as_binary::<i32>().iter().enumerate() {
            let extent = shape.map(geometry::extent).transpose()?.flatten();
            if extent.is_some_and(|extent| !degrees.contains(&extent)) {
                return Ok(Some(row));
            }
        }
        break;
    }
    Ok(None)
}

/// The layers to read: those that [`Reprojection::apply`] gave, or else the file's own.
pub(crate) fn or_own<'a>(
    moved: &'a [ReprojectedLayer<'a>],
    own: Vec<&'a dyn Layer>,
) -> Vec<&'a dyn Layer> {
    if moved.is_empty() { own } else { moved.iter().map(|layer| layer as _).collect() }
}
