//! The row states that were written under one definition of a table.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Float64Array, RecordBatch, TimestampMicrosecondArray,
};
use arrow::compute::nullif;
use geostrata_model::geometry::Shape;
use geostrata_model::rows::Batches;
use geostrata_model::{Column, Field, Result, Rows, StateId, Table, Type};
use jiff::Timestamp;

use super::parts;
use crate::key::Keys;
use crate::store::segment::{Interval, Pick, Segment};
use crate::view::{Grain, KeyRange, KeySet, Pair};
use crate::{Counts, TableView, parallel};

/// One row state: the stored row, and the one that it follows.
#[derive(Clone, Copy)]
pub(super) struct Write {
    pub old: Pick,
    pub new: Pick,
    /// Its place among the period's moments.
    pub moment: u32,
}

impl Write {
    /// The row whose values it shows.
    pub fn shown(self) -> Pick {
        if self.new.is_some() { self.new } else { self.old }
    }
}

/// A period that is being gathered.
pub(super) struct Writes {
    period: Period,
    /// The place of each segment among the view's sources, by id.
    places: HashMap<i64, u32>,
    writes: Vec<Write>,
    /// Whether the segments' spatial indexes describe only the geometry that is read.
    indexed: bool,
}

/// The row states under one definition of a table, in parts that are each a compact area.
///
/// After the table's columns come three more: the moment; whether the row was deleted, in which
/// case it has its last values; and its *drift*, which is how far the bounds of the row's previous
/// state reach beyond its own.
pub struct Period {
    /// The definition, with only the columns that were asked for.
    pub table: Arc<Table>,
    /// The moment of its first state.
    pub start: Timestamp,
    /// How the rows changed, summed over its states.
    pub counts: Counts,
    /// The moments that have a row state, in order.
    pub edited: Vec<Timestamp>,
    /// Every segment that a row lies in. Its key may be wider than the definition's.
    view: TableView,
    fields: Vec<Field>,
    /// For each column, whether the table lacked it just before the period.
    added: Vec<bool>,
    moments: Vec<Timestamp>,
    parts: Vec<Vec<Write>>,
}

impl Writes {
    pub fn new(
        whole: &Table,
        table: Arc<Table>,
        (old, new): (&TableView, &TableView),
        start: Timestamp,
    ) -> Self {
        let mut fields = new.table.fields();
        for (name, ty) in
            [("moment", Type::Instant), ("deleted", Type::Boolean), ("drift", Type::Float64)]
        {
            fields.push(Field::new(Field::free_name(name, fields.iter()), ty));
        }
        let period = Period {
            table,
            start,
            counts: Counts::default(),
            edited: Vec::new(),
            view: TableView::of_segments(&new.table, &[]),
            fields,
            added: new.table.columns.iter().map(|c| old.table.counterpart(c).is_none()).collect(),
            moments: Vec::new(),
            parts: Vec::new(),
        };
        let indexed = whole.columns.iter().filter(|c| c.ty == Type::Geometry).count() == 1;
        Self { period, places: HashMap::new(), writes: Vec::new(), indexed }
    }

    /// Whether rows with this definition, which are read as `read`, belong to it.
    pub fn takes(&self, defined: &Arc<Table>, read: &Arc<Table>) -> bool {
        self.period.table == *defined && self.period.view.table == *read
    }

    /// Adds segments to the view, and returns their places there.
    fn place(&mut self, segments: &[Arc<Segment>]) -> Vec<u32> {
        let view = &mut self.period.view;
        let place = |segment: &Arc<Segment>| {
            *self.places.entry(segment.id).or_insert_with(|| {
                let alone = TableView::of_segments(&view.table, std::slice::from_ref(segment));
                view.sources.extend(alone.sources);
                view.sources.len() as u32 - 1
            })
        };
        segments.iter().map(place).collect()
    }

    /// Adds the rows that differ between two views.
    pub fn add_difference(
        &mut self,
        old: &TableView,
        new: &TableView,
        at: Timestamp,
    ) -> Result<()> {
        let (olds, news) = (self.place(&old.segments()), self.place(&new.segments()));
        let moment = self.period.moments.len() as u32;
        self.period.moments.push(at);
        let found = Pair { old, new }.map(|changed| {
            let write = |(&old, &new)| Write {
                old: at_place(old, &olds),
                new: at_place(new, &news),
                moment,
            };
            Ok(changed.old.iter().zip(&changed.new).map(write).collect::<Vec<_>>())
        })?;
        self.writes.extend(found.into_iter().flatten());
        Ok(())
    }

    /// Adds what consecutive `states` of one version wrote over `old`, in one pass over their
    /// segments however many states there are.
    pub fn add_written(
        &mut self,
        old: &TableView,
        segments: &[Arc<Segment>],
        interval: Interval,
        states: &[(StateId, Timestamp)],
    ) -> Result<()> {
        let (olds, news) = (self.place(&old.segments()), self.place(segments));
        let first = self.period.moments.len();
        self.period.moments.extend(states.iter().map(|(_, moment)| moment));
        let written = parallel::map(segments, |segment| segment.written_in(interval))?;
        let mut keys = KeySet::default();
        segments.iter().zip(&written).for_each(|(segment, rows)| keys.add(segment, rows.clone()));
        let found = parallel::map(&keys.ranges(Grain::Probe)?, |range| {
            let mut entries = Vec::new();
            for ((segment, written), &place) in segments.iter().zip(&written).zip(&news) {
                for row in rows_within(segment, written.as_deref(), range)? {
                    let deleted = segment.is_tombstone(row)?;
                    let pick = if deleted { Pick::NONE } else { Pick::new(place as usize, row) };
                    entries.push((segment.key(row)?, segment.state(row)?, pick));
                }
            }
            entries.sort_by_key(|&(key, state, _)| (key, state));
            let lives = || entries.chunk_by(|a, b| a.0 == b.0);
            let before = old.find(&lives().map(|life| life[0].0).collect::<Keys>())?;
            let mut writes = Vec::with_capacity(entries.len());
            for (life, before) in lives().zip(before) {
                let mut old = at_place(before, &olds);
                for &(_, state, new) in life {
                    let moment = (first + states.partition_point(|(id, _)| *id < state)) as u32;
                    writes.push(Write { old: std::mem::replace(&mut old, new), new, moment });
                }
            }
            self.period.only_changes(writes)
        })?;
        self.writes.extend(found.into_iter().flatten());
        Ok(())
    }

    pub fn finish(self) -> Result<Period> {
        let Self { mut period, writes, indexed, .. } = self;
        let mut rows_at = vec![0; period.moments.len()];
        for write in &writes {
            rows_at[write.moment as usize] += 1;
            match (write.old.is_some(), write.new.is_some()) {
                (false, _) => period.counts.inserted += 1,
                (true, true) => period.counts.updated += 1,
                (true, false) => period.counts.deleted += 1,
            }
        }
        let edited = period.moments.iter().zip(&rows_at).filter(|(_, rows)| **rows > 0);
        period.edited = edited.map(|(moment, _)| *moment).collect();
        period.parts = parts::cut(&period.view, writes, &rows_at, indexed)?;
        Ok(period)
    }
}

fn at_place(pick: Pick, places: &[u32]) -> Pick {
    if pick.is_some() { Pick { source: places[pick.source as usize], ..pick } } else { pick }
}

/// Those of a segment's `listed` rows, or of all its rows, that lie in a range.
fn rows_within(segment: &Segment, listed: Option<&[u32]>, range: &KeyRange) -> Result<Vec<usize>> {
    let rows = range.rows_of(segment)?;
    let Some(listed) = listed else { return Ok(rows.collect()) };
    let index = |row| listed.partition_point(|&listed| (listed as usize) < row);
    Ok(listed[index(rows.start)..index(rows.end)].iter().map(|&row| row as usize).collect())
}

impl Period {
    /// Leaves out the writes that changed none of the columns.
    fn only_changes(&self, mut writes: Vec<Write>) -> Result<Vec<Write>> {
        let view = &self.view;
        let mut differs: Vec<bool> =
            writes.iter().map(|write| write.old.is_some() != write.new.is_some()).collect();
        let mut open: Vec<usize> =
            (0..writes.len()).filter(|&at| !differs[at] && writes[at].new.is_some()).collect();
        let mut columns: Vec<&Column> = view.table.value_columns().collect();
        columns.sort_by_key(|c| (c.ty.arrow().primitive_width().is_none(), c.ty == Type::Geometry));
        for column in columns {
            for batch in view.batches(open.len()) {
                let open = &open[batch];
                let (old, new): (Vec<Pick>, Vec<Pick>) =
                    open.iter().map(|&at| (writes[at].old, writes[at].new)).unzip();
                let (old, new) = (view.reader(&old)?, view.reader(&new)?);
                let cells = Pair { old: view, new: view }.cells_differ(column, &old, &new)?;
                cells.set_indices().for_each(|index| differs[open[index]] = true);
            }
            open.retain(|&at| !differs[at]);
        }
        let mut differs = differs.into_iter();
        writes.retain(|_| differs.next() == Some(true));
        Ok(writes)
    }

    fn batch(&self, writes: &[Write]) -> Result<RecordBatch> {
        let (view, table) = (&self.view, &self.view.table);
        let selection = view.keyed(writes.iter().map(|write| write.shown()).collect())?;
        let mut arrays = view.arrays(&selection, &table.columns.iter().collect::<Vec<_>>())?;
        // A row that was deleted as the period began may have cells that no state showed by then.
        let gone_before: BooleanArray =
            writes.iter().map(|write| !write.new.is_some() && write.moment == 0).collect();
        for (array, _) in arrays.iter_mut().zip(&self.added).filter(|(_, added)| **added) {
            *array = nullif(array, &gone_before)?;
        }
        let drift = match table.geometry() {
            Some(column) => self.drift(writes, column, &arrays[table.index_of(column.id)])?,
            None => vec![0.0; writes.len()],
        };
        let moments =
            writes.iter().map(|write| self.moments[write.moment as usize].as_microsecond());
        arrays.extend([
            Arc::new(TimestampMicrosecondArray::from_iter_values(moments).with_timezone("UTC"))
                as ArrayRef,
            Arc::new(writes.iter().map(|write| !write.new.is_some()).collect::<BooleanArray>()),
            Arc::new(Float64Array::from(drift)),
        ]);
        Field::batch(&self.fields, arrays, writes.len())
    }

    fn drift(&self, writes: &[Write], column: &Column, shapes: &ArrayRef) -> Result<Vec<f64>> {
        let picks: Vec<Pick> = writes.iter().map(|write| write.old).collect();
        let before = self.view.reader(&picks)?.cells(column, column.ty)?;
        let pairs = before.as_binary::<i32>().iter().zip(shapes.as_binary::<i32>());
        let drift = |(old, new): (Option<&[u8]>, Option<&[u8]>)| {
            let Some(wkb) = old.filter(|_| old != new) else { return Ok(0.0) };
            let Some(old) = Shape::parse(wkb)?.extent() else { return Ok(0.0) };
            // A curve that is straightened for a file may not reach its own bounds.
            let new = new.map(Shape::parse).transpose()?.filter(|shape| shape.is_simple());
            Ok(new.and_then(|shape| shape.extent()).map_or(f64::INFINITY, |new| {
                let sides = [new.x0 - old.x0, new.y0 - old.y0, old.x1 - new.x1, old.y1 - new.y1];
                sides.into_iter().fold(0.0, f64::max)
            }))
        };
        if before.null_count() == before.len() {
            return Ok(vec![0.0; writes.len()]);
        }
        pairs.map(drift).collect()
    }
}

impl Rows for Period {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn parts(&self) -> usize {
        self.parts.len()
    }

    fn read(&self, part: usize) -> Result<Batches<'_>> {
        let writes = &self.parts[part];
        Ok(Box::new(self.view.batches(writes.len()).map(|rows| self.batch(&writes[rows]))))
    }

    fn estimated_rows(&self) -> u64 {
        self.counts.total()
    }

    fn count(&self, part: usize) -> Result<usize> {
        Ok(self.parts[part].len())
    }
}
