//! Rows and layers in another coordinate system. See `docs/reprojection.md`.
//!
//! A point goes from its `System` to longitude and latitude, through the first `Operation` of the
//! `Choice` that covers it, and into the other system. `Route` does that for a point, and
//! [`Projection`] for a geometry.

mod choice;
mod conversion;
mod datum;
mod first_release;
mod formulas;
mod grids;
mod helmert;
mod identify;
mod operation;
mod projection;
mod projjson;
mod register;
mod route;
mod shift;
mod system;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::{Array, AsArray, BinaryArray, BinaryBuilder, RecordBatch};
use geostrata_model::rows::{Batches, in_order};
use geostrata_model::{Crs, Error, Field, Position, Result, Rows, Type, Value, hint};
use twox_hash::XxHash3_128;

pub(crate) use self::identify::identify;
pub use self::identify::is_same_projected_system;
pub use self::operation::Operation;
pub use self::projection::{Projection, Recorded, move_points};
pub use self::route::Tolerance;
use crate::text::Fault;
use crate::{Layer, LayerInfo, Loss, Record};

/// An x and a y, or a longitude and a latitude.
type Point = (f64, f64);

/// How one column is moved.
struct Move {
    projection: Projection,
    /// Geometries in the target system, by the hash of what they would be in the source's.
    known: HashMap<u128, Arc<[u8]>>,
}

impl Move {
    /// The move that a field needs, if any. The field is left describing the result.
    fn of(
        field: &mut Field,
        to: &Crs,
        way_from: impl Fn(&Crs, &Field) -> Result<Projection>,
    ) -> Result<Option<Self>> {
        let Some(from) = field.crs().filter(|from| !from.is_equivalent(to)) else {
            return Ok(None);
        };
        let projection = way_from(from, field).map_err(|error| error.in_column(&field.name))?;
        field.geometry.iter_mut().for_each(|info| info.crs = Some(to.clone()));
        Ok(Some(Self { projection, known: HashMap::new() }))
    }

    fn apply(&self, array: &BinaryArray) -> Result<BinaryArray, Fault> {
        let mut moved = BinaryBuilder::with_capacity(array.len(), 0);
        let mut scratch = Vec::new();
        for (row, wkb) in array.iter().enumerate() {
            let Some(wkb) = wkb else {
                moved.append_null();
                continue;
            };
            let hash = (!self.known.is_empty()).then(|| XxHash3_128::oneshot(wkb));
            if let Some(known) = hash.and_then(|hash| self.known.get(&hash)) {
                moved.append_value(known);
                continue;
            }
            scratch.clear();
            self.projection.apply(wkb, &mut scratch).map_err(|error| (row, error))?;
            moved.append_value(&scratch);
        }
        Ok(moved.finish())
    }
}

/// Rows whose geometry is moved as it is read, on the thread that reads it.
pub struct ReprojectedRows<'a> {
    rows: Box<dyn Rows + 'a>,
    fields: Vec<Field>,
    /// One for each field.
    moves: Vec<Option<Arc<Move>>>,
    /// The layer that the rows are from, which can say where a row stands.
    layer: Option<&'a dyn Layer>,
    /// Else the columns that name a row.
    key: Vec<usize>,
}

impl<'a> ReprojectedRows<'a> {
    /// Moves every geometry column of `rows` into `to`. Errors name a row by its `key`.
    pub fn new(rows: Box<dyn Rows + 'a>, key: &[String], to: &Crs, loss: Loss) -> Result<Self> {
        let tolerance = Tolerance::MetreOrNull.or_any(loss);
        Self::by(rows, key, to, |from, _| Projection::within(from, to, tolerance, loss))
    }

    /// Moves rows into `to` just as the export with this record did.
    pub fn as_exported(rows: Box<dyn Rows + 'a>, to: &Crs, record: &Record) -> Result<Self> {
        Self::by(rows, &record.key, to, |from, field| {
            Projection::as_exported(from, to, Recorded::of(record, field))
        })
    }

    fn by(
        rows: Box<dyn Rows + 'a>,
        key: &[String],
        to: &Crs,
        way_from: impl Fn(&Crs, &Field) -> Result<Projection>,
    ) -> Result<Self> {
        let mut fields = rows.fields().to_vec();
        if fields.iter().all(|field| field.ty != Type::Geometry) {
            return Err(Error::invalid("there is no geometry to reproject")
                .with_hint(hint!("leave " {crs} " out")));
        }
        if let Some(field) = fields.iter().find(|it| it.ty == Type::Geometry && it.crs().is_none())
        {
            return Err(Error::invalid(
                "its coordinate system is not known, so it cannot be reprojected",
            )
            .in_column(&field.name)
            .with_hint(hint!("import it again with " {crs} ", to say what it is in")));
        }
        let moves =
            fields.iter_mut().map(|field| Ok(Move::of(field, to, &way_from)?.map(Arc::new)));
        let moves = moves.collect::<Result<_>>()?;
        let key =
            key.iter().filter_map(|name| fields.iter().position(|it| it.is_named(name))).collect();
        Ok(Self { rows, fields, moves, layer: None, key })
    }

    /// The operations of each column that moves, for [`Record::operations`].
    pub fn operations(&self) -> Result<BTreeMap<String, Vec<Operation>>> {
        let mut all = BTreeMap::new();
        for (field, step) in self.fields.iter().zip(&self.moves) {
            let Some(step) = step else { continue };
            all.extend(step.projection.operations()?.map(|list| (field.name.clone(), list)));
        }
        Ok(all)
    }

    /// Whether any column was in another system.
    fn moves_any(&self) -> bool {
        self.moves.iter().any(Option::is_some)
    }

    /// `first` is the batch's first row within its part.
    fn batch(&self, batch: RecordBatch, part: usize, first: usize) -> Result<RecordBatch> {
        let mut arrays = batch.columns().to_vec();
        for (index, step) in self.moves.iter().enumerate() {
            let Some(step) = step else { continue };
            let moved = step.apply(arrays[index].as_binary()).map_err(|(row, error)| {
                let cell = |&key: &usize| Value::at(batch.column(key), self.fields[key].ty, row);
                let key = Vec::from_iter(self.key.iter().map(|key| cell(key).to_string()));
                let error = error.in_column(&self.fields[index].name);
                if !key.is_empty() {
                    return error.at_key(key.join(","));
                }
                let before: usize = (0..part).filter_map(|part| self.count(part).ok()).sum();
                let row = (before + first + row) as u64;
                error.at(self.layer.map_or(Position::Row(row + 1), |layer| layer.position(row)))
            })?;
            arrays[index] = Arc::new(moved);
        }
        Ok(RecordBatch::try_new(batch.schema(), arrays)?)
    }
}

impl Rows for ReprojectedRows<'_> {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn parts(&self) -> usize {
        self.rows.parts()
    }

    fn read(&self, part: usize) -> Result<Batches<'_>> {
        let (batches, mut end) = (self.rows.read(part)?, 0);
        if !self.moves_any() {
            return Ok(batches);
        }
        Ok(Box::new(batches.map(move |batch| {
            let (batch, first) = (batch?, end);
            end += batch.num_rows();
            self.batch(batch, part, first)
        })))
    }

    fn estimated_rows(&self) -> u64 {
        self.rows.estimated_rows()
    }

    fn count(&self, part: usize) -> Result<usize> {
        self.rows.count(part)
    }
}

/// A layer whose geometry is moved as it is read.
pub struct ReprojectedLayer<'a> {
    layer: &'a dyn Layer,
    info: LayerInfo,
    /// One for each field.
    moves: Vec<Option<Arc<Move>>>,
}

impl<'a> ReprojectedLayer<'a> {
    /// Moves into `to` every column that the file says is in another system. A system that its
    /// format only assumes counts if it `is_as_assumed`.
    pub fn new(layer: &'a dyn Layer, to: &Crs, loss: Loss, is_as_assumed: bool) -> Result<Self> {
        let mut info = layer.info().clone();
        info.crs_assumed &= !is_as_assumed;
        // A format's default is no longer a guess when Geostrata wrote the file in it.
        let recorded = info.record.iter().flat_map(|record| &record.fields).find_map(Field::crs);
        let own = info.fields.iter().find_map(Field::crs);
        info.crs_assumed &= !recorded.zip(own).is_some_and(|(a, b)| a.is_equivalent(b));
        let mut moves = Vec::new();
        for field in &mut info.fields {
            let from = field.crs().map(Crs::to_string).unwrap_or_default();
            let way_from = |from: &Crs, _: &Field| Projection::new(from, to, loss);
            let step = if info.crs_assumed { None } else { Move::of(field, to, way_from)? };
            if step.is_some() {
                info.notices.push(format!("{}: reprojected from {from} to {to}", info.name));
            }
            moves.push(step.map(Arc::new));
        }
        Ok(Self { layer, info, moves })
    }

    /// Whether any column is in another system.
    pub fn moves_any(&self) -> bool {
        self.moves.iter().any(Option::is_some)
    }

    /// Notes the geometries of `stored`. Where the file has exactly what an export would have made
    /// of one, it is read as that very geometry; reprojecting it would change its last digits.
    pub fn recognize(&mut self, stored: &dyn Rows) -> Result<()> {
        for (index, step) in self.moves.iter_mut().enumerate() {
            let (from, to) = (self.layer.info().fields[index].crs(), self.info.fields[index].crs());
            let (Some(step), Some(from), Some(to)) =
                (step.as_mut().and_then(Arc::get_mut), from, to)
            else {
                continue;
            };
            let exports = possible_exports(to, from, self.info.record.as_ref());
            let is_comparable =
                |it: &usize| stored.fields()[*it].crs().is_some_and(|it| it.is_equivalent(to));
            let columns: Vec<usize> = (0..stored.fields().len()).filter(is_comparable).collect();
            let export_part = |part| {
                let (mut pairs, mut exported) = (Vec::new(), Vec::new());
                for batch in stored.read(part)? {
                    let batch = batch?;
                    let shapes = columns.iter().flat_map(|&it| batch.column(it).as_binary::<i32>());
                    for wkb in shapes.flatten() {
                        let original = Arc::<[u8]>::from(wkb);
                        for export in &exports {
                            exported.clear();
                            if export.apply(wkb, &mut exported).is_ok() {
                                pairs
                                    .push((XxHash3_128::oneshot(&exported), Arc::clone(&original)));
                            }
                        }
                    }
                }
                Ok(pairs)
            };
            in_order(stored.parts(), export_part, |pairs| {
                step.known.extend(pairs);
                Ok(())
            })?;
        }
        Ok(())
    }
}

/// The ways in which an export may have taken geometry from `stored` to `written`: as its record
/// says, as one would today, and as the first release did.
fn possible_exports(stored: &Crs, written: &Crs, record: Option<&Record>) -> Vec<Projection> {
    let fields = record.iter().flat_map(|record| record.fields.iter().map(|it| (*record, it)));
    let moved = fields.filter(|(record, field)| record.operations.contains_key(&field.name));
    let recorded = moved.map(|(record, field)| Recorded::of(record, field));
    let replay = |recorded| Projection::as_exported(stored, written, recorded);
    let earlier = recorded.chain([Recorded::FIRST_RELEASE]).map(replay);
    earlier.chain([Projection::new(stored, written, Loss::Accept)]).flatten().collect()
}

impl Layer for ReprojectedLayer<'_> {
    fn info(&self) -> &LayerInfo {
        &self.info
    }

    fn rows(&self, columns: &[(usize, Type)]) -> Result<Box<dyn Rows + '_>> {
        let rows = self.layer.rows(columns)?;
        let (mut fields, mut moves) = (rows.fields().to_vec(), Vec::new());
        for (field, &(index, ty)) in fields.iter_mut().zip(columns) {
            moves.push(self.moves[index].clone());
            match (&self.moves[index], ty) {
                (None, _) => {}
                (Some(_), Type::Geometry) => {
                    field.geometry = self.info.fields[index].geometry.clone()
                }
                (Some(_), _) => {
                    return Err(Error::invalid(format!(
                        "the column is {ty}, so it cannot be reprojected"
                    ))
                    .in_column(&field.name)
                    .with_hint(hint!("leave " {crs} " out")));
                }
            }
        }
        let layer = Some(self.layer);
        Ok(Box::new(ReprojectedRows { rows, fields, moves, layer, key: Vec::new() }))
    }

    fn position(&self, row: u64) -> Position {
        self.layer.position(row)
    }

    fn positions(&self, rows: u64) -> Vec<Position> {
        self.layer.positions(rows)
    }
}
