//! Vector tiles of a table, and of the difference between two of its states.
//!
//! A tile has the layer `rows`, or where there are too many rows to draw, the layer `density`.

mod draw;
mod frame;
mod layer;

use std::sync::{Arc, OnceLock};

use arrow::array::AsArray;
use geostrata_access::Session;
use geostrata_core::{
    Affected, Filter, Footprints, Operation, Scan, Snapshot, TableView, key_text,
};
use geostrata_model::{Column, Error, Extent, Field, Result, Rows, Type, Value};
use geozero::mvt::tile::GeomType;
use geozero::mvt::{Message, Tile};

use self::draw::{Pen, draw};
use self::frame::{Frame, SIDE};
pub use self::frame::{MAX_ZOOM, TileId};
use self::layer::Layer;
use crate::MapSpace;

/// With more rows of one kind than this, a tile shows how many there are where.
const MOST_ROWS: usize = 12_000;
/// The cells of `density` to a tile's side.
const CELLS: usize = 64;

/// The tiles of a table or of a difference.
pub struct Tiles {
    space: MapSpace,
    sets: Vec<Set>,
}

/// Rows that are drawn with the same labels.
struct Set {
    view: TableView,
    /// Which of the view's rows, if not all.
    part: Option<(Affected, Side)>,
    labels: Vec<(&'static str, Value)>,
    footprints: OnceLock<Footprints>,
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Old,
    New,
}

fn space_of(view: &TableView) -> Result<MapSpace> {
    let none =
        || Error::not_found("it has no geometry, and so no tiles").in_table(&view.table().name);
    MapSpace::of(view)?.ok_or_else(none)
}

impl Tiles {
    /// The tiles of a table at a snapshot that `session` has found.
    pub fn of_table(session: &Session, at: &Snapshot, table: &str) -> Result<Arc<Self>> {
        session.remember(format!("{} {table}", at.id()), || {
            let view = at.table(table)?;
            let (space, weight) =
                (space_of(&view)?, view.scan(&Filter::default())?.estimated_rows() / 8);
            let set = Set { view, part: None, labels: Vec::new(), footprints: OnceLock::new() };
            Ok((Self { space, sets: vec![set] }, weight))
        })
    }

    /// The tiles of the rows that differ between two snapshots that `session` has found. `token`
    /// tells the two from all others, which their ids do not if they hold uncommitted rows.
    pub fn of_difference(
        session: &Session,
        [from, to]: [&Snapshot; 2],
        token: &str,
        table: &str,
    ) -> Result<Arc<Self>> {
        session.remember(format!("tiles {token} {table}"), || {
            let diff = from.compare(to, Some(table))?;
            let space = space_of(&to.table(table).or_else(|_| from.table(table))?)?;
            let mut sets = Vec::new();
            for diff in &diff.tables {
                for (operation, sides) in [
                    (Operation::Delete, &[Side::Old][..]),
                    (Operation::Update, &[Side::Old, Side::New]),
                    (Operation::Insert, &[Side::New]),
                ] {
                    let affected = diff.of_operation(operation)?;
                    sets.extend(
                        sides.iter().filter_map(|&side| Set::of(&affected, operation, side)),
                    );
                }
            }
            Ok((Self { space, sets }, diff.counts().total() * 16))
        })
    }

    /// Whether the shapes are at their true place on the Earth.
    pub fn is_located(&self) -> bool {
        self.space.is_located()
    }

    /// The longitudes and latitudes that the shapes cover; none if there is no shape.
    pub fn bounds(&self) -> Result<Option<Extent>> {
        let parts =
            self.sets.iter().map(|set| set.footprints()?.bounds()).collect::<Result<Vec<_>>>()?;
        let all = parts.into_iter().flatten().reduce(|all, one| all.union(&one));
        Ok(all.and_then(|all| self.space.lon_lat_bounds(&all)))
    }

    /// The names of the properties of `rows`, given the columns that are asked for.
    pub fn properties(&self, columns: &[String]) -> Result<Vec<(String, Type)>> {
        let Some(set) = self.sets.last() else { return Ok(Vec::new()) };
        let labels = set.labels.iter().map(|(name, _)| *name).chain(["key"]);
        let columns = set.attributes(columns)?.into_iter().map(|(name, column)| (name, column.ty));
        Ok(labels.map(|name| (name.to_owned(), Type::Text)).chain(columns).collect())
    }

    /// One tile, whose rows also carry some columns; `*` stands for all. It has no bytes if
    /// nothing is on it.
    pub fn tile(&self, tile: TileId, columns: &[String]) -> Result<Vec<u8>> {
        let (mut rows, mut density) = (Layer::new("rows"), Layer::new("density"));
        self.properties(columns)?;
        let reaches = self.sets.iter().map(|set| set.view.reach()).collect::<Result<Vec<_>>>()?;
        let reach = reaches.into_iter().flatten().reduce(|all, one| all.union(&one));
        let Some(frame) = reach.and_then(|reach| Frame::new(tile, &self.space, &reach)) else {
            return Ok(Vec::new());
        };
        for set in &self.sets {
            match set.crowd(&frame)? {
                None => set.draw_rows(&frame, columns, &mut rows)?,
                Some(counts) => set.draw_cells(&counts, &mut density),
            }
        }
        Ok(Tile { layers: [density, rows].into_iter().filter_map(Layer::finish).collect() }
            .encode_to_vec())
    }
}

impl Set {
    fn of(affected: &Affected, operation: Operation, side: Side) -> Option<Self> {
        let (old, new) = affected.views();
        let (view, name) = if side == Side::Old { (old, "old") } else { (new, "new") };
        (!affected.is_empty() && view.table().geometry().is_some()).then(|| Self {
            view: view.clone(),
            part: Some((affected.clone(), side)),
            labels: vec![("operation", operation.name().into()), ("side", name.into())],
            footprints: OnceLock::new(),
        })
    }

    fn scan(&self, filter: &Filter) -> Result<Scan> {
        match &self.part {
            None => self.view.scan(filter),
            Some((affected, Side::Old)) => affected.before(filter),
            Some((affected, Side::New)) => affected.after(filter),
        }
    }

    fn footprints(&self) -> Result<&Footprints> {
        if let Some(found) = self.footprints.get() {
            return Ok(found);
        }
        let found = self.scan(&Filter::default())?.footprints()?;
        Ok(self.footprints.get_or_init(|| found))
    }

    /// The columns that were asked for and that its table has, with the names of their properties.
    fn attributes(&self, names: &[String]) -> Result<Vec<(String, &Column)>> {
        let table = self.view.table();
        let columns: Vec<&Column> = match names {
            [all] if all == "*" => table.columns.iter().collect(),
            // An old row need not have every column that a new one has.
            _ if self.part.is_some() => {
                names.iter().filter_map(|name| table.column(name).ok()).collect()
            }
            _ => names.iter().map(|name| table.column(name)).collect::<Result<_>>()?,
        };
        let own = self.labels.iter().map(|(name, _)| *name).chain(["key"]);
        let own: Vec<Field> = own.map(|name| Field::new(name, Type::Text)).collect();
        let plain = columns
            .into_iter()
            .filter(|column| !matches!(column.ty, Type::Geometry | Type::Binary));
        Ok(plain.map(|column| (Field::free_name(&column.name, own.iter()), column)).collect())
    }

    /// How many rows have their middle in each cell, if there are too many to draw.
    fn crowd(&self, frame: &Frame) -> Result<Option<Vec<u32>>> {
        if self.view.has_few_near(&frame.window, MOST_ROWS)? {
            return Ok(None);
        }
        let add = |(total, counts): &mut (usize, Vec<u32>), Extent { x0, y0, x1, y1 }| {
            *total += 1;
            let middle = frame.near([(x0 + x1) / 2.0, (y0 + y1) / 2.0]);
            if let Some(middle) = middle.filter(|at| at.iter().all(|at| (0.0..SIDE).contains(at))) {
                let [i, j] = middle.map(|at| at as usize * CELLS / SIDE as usize);
                counts[j * CELLS + i] += 1;
            }
        };
        let parts = self.footprints()?.fold(&frame.window, || (0, vec![0; CELLS * CELLS]), add)?;
        let sum = |cell| parts.iter().map(|(_, counts)| counts[cell]).sum();
        let total: usize = parts.iter().map(|(total, _)| total).sum();
        Ok((total > MOST_ROWS).then(|| (0..CELLS * CELLS).map(sum).collect()))
    }

    fn draw_cells(&self, counts: &[u32], layer: &mut Layer) {
        let (side, labels) = (SIDE as i32 / CELLS as i32, self.tags(layer));
        for (cell, &count) in counts.iter().enumerate().filter(|(_, count)| **count > 0) {
            let mut pen = Pen::default();
            pen.square([cell % CELLS, cell / CELLS].map(|at| at as i32 * side), side);
            let tags = [&labels[..], &layer.tag("rows", Value::Integer(count.into()))].concat();
            layer.add(GeomType::Polygon, pen.commands, tags);
        }
    }

    fn tags(&self, layer: &mut Layer) -> Vec<u32> {
        self.labels.iter().flat_map(|(name, value)| layer.tag(name, value.clone())).collect()
    }

    fn draw_rows(&self, frame: &Frame, names: &[String], layer: &mut Layer) -> Result<()> {
        let (table, attributes, labels) =
            (self.view.table(), self.attributes(names)?, self.tags(layer));
        let (key, shape) = (table.key_columns(), table.geometry().expect("a set has geometry"));
        let wanted = |column: &&Column| {
            *column == shape
                || key.contains(column)
                || attributes.iter().any(|(_, it)| it == column)
        };
        let read: Vec<&Column> = table.columns.iter().filter(wanted).collect();
        let columns = Some(read.iter().map(|column| column.name.clone()).collect());
        let scan =
            self.scan(&Filter { columns, extent: Some(frame.window), ..Filter::default() })?;
        let draw_part = |part| {
            let mut drawn = Vec::new();
            for batch in scan.read(part)? {
                let batch = batch?;
                let array = |column: &Column| {
                    batch.column(read.iter().take_while(|it| it.id != column.id).count())
                };
                for (row, wkb) in array(shape).as_binary::<i32>().iter().enumerate() {
                    let cell = |column: &Column| Value::at(array(column), column.ty, row);
                    for part in wkb.map(|wkb| draw(frame, wkb)).transpose()?.into_iter().flatten() {
                        let key = key_text(&Vec::from_iter(key.iter().map(|column| cell(column))));
                        drawn.push((
                            part,
                            key,
                            Vec::from_iter(attributes.iter().map(|(_, it)| cell(it))),
                        ));
                    }
                }
            }
            Ok(drawn)
        };
        geostrata_model::rows::in_order(scan.parts(), draw_part, |drawn| {
            for ((ty, commands), key, cells) in drawn {
                let mut tags = [&labels[..], &layer.tag("key", Value::Text(key))].concat();
                for ((name, _), cell) in
                    attributes.iter().zip(cells).filter(|(_, cell)| *cell != Value::Null)
                {
                    tags.extend(layer.tag(name, cell));
                }
                layer.add(ty, commands, tags);
            }
            Ok(())
        })
    }
}
