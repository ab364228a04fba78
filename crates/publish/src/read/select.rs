//! The rows at one moment: of each key the newest state, and only then those in the extent.

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, new_null_array};
use arrow::compute::FilterBuilder;
use geostrata_model::convert::convert;
use geostrata_model::rows::Batches;
use geostrata_model::{Error, Field, Result, Rows, Type};
use jiff::Timestamp;

use super::archive::{Archive, Group, Window};
use super::states::{ById, Ids, Need, Rank};

/// A part ends once it has this many rows or bytes.
const PART_ROWS: usize = 64 << 10;
const PART_BYTES: usize = 32 << 20;

/// How many groups' keys are held at once.
const GROUPS_AT_ONCE: usize = 64;

/// A column to deliver, and where it is stored. One that is not stored is null.
pub(super) type Wanted = (Option<usize>, Field);

pub(super) struct Selection<'a> {
    archive: &'a Archive,
    at: i64,
    window: Option<Window>,
    only: Option<&'a Ids>,
    fields: Vec<Field>,
    /// The stored columns that are read, and for each field which of them it is.
    stored: Vec<Field>,
    sources: Vec<Option<usize>>,
    /// The groups that may have a row to deliver.
    parts: Vec<Vec<Group>>,
    /// The newest state of each key that may have more than one.
    newest: ById<Rank>,
}

impl<'a> Selection<'a> {
    pub fn new(
        archive: &'a Archive,
        at: Timestamp,
        window: Option<Window>,
        only: Option<&'a Ids>,
        columns: &[Wanted],
    ) -> Result<Self> {
        let mut stored = Vec::new();
        let mut read = |place: usize| {
            stored.push(archive.columns.stored[place].field.clone());
            stored.len() - 1
        };
        let sources = columns.iter().map(|(place, _)| place.map(&mut read)).collect();
        stored.extend(window.iter().map(|window| window.geometry.clone()));
        let fields = columns.iter().map(|(_, field)| field.clone()).collect();
        let (at, parts, newest) = (at.as_microsecond(), Vec::new(), ById::default());
        let mut selection =
            Self { archive, at, window, only, fields, stored, sources, parts, newest };

        let mut groups = archive.groups.clone();
        groups
            .retain(|group| group.first <= at && archive.touches(group, selection.window.as_ref()));
        selection.newest = selection.find_newest(&groups)?;
        let (mut rows, mut bytes) = (0, 0);
        for group in groups {
            match selection.parts.last_mut().filter(|_| rows < PART_ROWS && bytes < PART_BYTES) {
                Some(part) => part.push(group),
                None => {
                    selection.parts.push(vec![group]);
                    (rows, bytes) = (0, 0);
                }
            }
            (rows, bytes) = (rows + group.rows, bytes + group.bytes);
        }
        Ok(selection)
    }

    /// Reads the keys of the groups that may have a later state of a row in `groups`.
    fn find_newest(&self, groups: &[Group]) -> Result<ById<Rank>> {
        let (archive, window) = (self.archive, self.window.as_ref());
        let Some(oldest) = groups.iter().map(|group| group.first).min() else {
            return Ok(ById::default());
        };
        let mut later = archive.groups.clone();
        later.retain(|group| {
            let is_later = group.last > oldest || group.last == oldest && !archive.is_listed;
            is_later && group.first <= self.at && archive.is_near(group, window)
        });
        // Rather than remember every key of a large table for the sake of a small area.
        let rows = |groups: &[Group]| groups.iter().map(|group| group.rows).sum::<usize>();
        let mut near = None;
        if self.only.is_none() && rows(groups) * 4 < rows(&later) {
            let ids = archive
                .location
                .map(groups, |group| Ok(archive.states(group, Need::Rank, &[])?.ids))?;
            near = Some(ids.into_iter().flatten().collect::<Ids>());
        }
        let only = self.only.or(near.as_ref());
        let mut newest = ById::default();
        newest.reserve(only.map_or(rows(&later).min(1 << 22), Ids::len));
        for groups in later.chunks(GROUPS_AT_ONCE) {
            let found = archive.location.map(groups, |group| {
                let states = archive.states(group, Need::Rank, &[])?;
                let counts = |&row: &usize| {
                    states.from(row) <= self.at
                        && only.is_none_or(|only| only.contains(&states.ids[row]))
                };
                Ok(states
                    .rows()
                    .filter(counts)
                    .map(|row| (states.ids[row], states.rank(row)))
                    .collect::<Vec<_>>())
            })?;
            for (id, rank) in found.into_iter().flatten() {
                newest
                    .entry(id)
                    .and_modify(|known: &mut Rank| *known = rank.max(*known))
                    .or_insert(rank);
            }
        }
        Ok(newest)
    }

    fn group(&self, group: &Group) -> Result<RecordBatch> {
        let (archive, schema) = (self.archive, Field::arrow_schema(&self.fields));
        let in_file = |error: Error| error.in_file(&archive.files[group.file].path);
        if let Some(only) = self.only
            && !archive.states(group, Need::Rank, &[])?.ids.iter().any(|id| only.contains(id))
        {
            return Ok(RecordBatch::new_empty(schema));
        }
        // Going by way of the widest type could fail, since a float does not hold every integer.
        let mut stored = self.stored.clone();
        for field in stored.iter_mut().filter(|field| !archive.columns.key.contains(&field.name)) {
            let own = archive.files[group.file].column(&field.name).map(|(_, own)| own.ty);
            field.ty = own.filter(|_| field.ty != Type::Geometry).unwrap_or(field.ty);
        }
        let states = archive.states(group, Need::Life, &stored)?;
        let mut keep = vec![false; states.ids.len()];
        for row in states.rows() {
            let id = &states.ids[row];
            keep[row] = states.from(row) <= self.at
                && !states.is_deleted(row)
                && states.end(row).is_none_or(|end| end > self.at)
                && self.only.is_none_or(|only| only.contains(id))
                && self.newest.get(id).is_none_or(|newest| *newest <= states.rank(row))
                && states.touches(row, self.window.as_ref()).map_err(in_file)?;
        }
        let filter = FilterBuilder::new(&BooleanArray::from(keep)).optimize().build();
        // Later rows may not fit the type of the time, so they go first.
        let cells = |(source, field): (&Option<usize>, &Field)| match *source {
            None => Ok(new_null_array(&field.ty.arrow(), filter.count())),
            Some(at) => convert(&filter.filter(&states.cells[at])?, stored[at].ty, field.ty)
                .map_err(|misfit| in_file(misfit.error.in_column(&field.name))),
        };
        let arrays: Vec<ArrayRef> =
            self.sources.iter().zip(&self.fields).map(cells).collect::<Result<_>>()?;
        Field::batch(&self.fields, arrays, filter.count())
    }

    /// At most about how much memory the rows take.
    pub fn bytes(&self) -> usize {
        self.parts.iter().flatten().map(|group| group.bytes).sum()
    }

    /// Reads everything into memory.
    pub fn batches(&self) -> Result<Vec<RecordBatch>> {
        let mut batches =
            self.archive.location.map(&self.parts.concat(), |group| self.group(group))?;
        batches.retain(|batch| batch.num_rows() > 0);
        Ok(batches)
    }
}

impl Rows for Selection<'_> {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn parts(&self) -> usize {
        self.parts.len()
    }

    fn read(&self, part: usize) -> Result<Batches<'_>> {
        let (location, groups) = (&self.archive.location, &self.parts[part]);
        if location.is_remote() {
            return Ok(Box::new(
                location.map(groups, |group| self.group(group))?.into_iter().map(Ok),
            ));
        }
        Ok(Box::new(groups.iter().map(|group| self.group(group))))
    }

    fn estimated_rows(&self) -> u64 {
        self.parts.iter().flatten().map(|group| group.rows as u64).sum()
    }
}
