//! One table's part of a pull: key changes, upserts and deletes.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use geostrata_core::{CatalogEntry, Draft, Expect, Snapshot, key_text};
use geostrata_formats::json::push_value;
use geostrata_model::convert::Builder;
use geostrata_model::rows::MemoryRows;
use geostrata_model::{ColumnId, Error, ErrorKind, Field, Result, Table, Value, hint};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use super::source::{Parameters, Source};
use crate::Address;
use crate::definition::Definition;
use crate::document::Members;
use crate::resource::Resource;

const BATCH_ROWS: usize = 4096;
/// About how much JSON is gathered before its rows are staged.
const STAGE_BYTES: usize = 128 << 20;

pub(super) type Key = Vec<Value>;

/// What a pull reads of a resource.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reading {
    /// Only the rows that references need, since it was not asked for.
    Aside,
    /// Every row, as of a change version if one is given.
    Whole(Option<u64>),
    /// The changes from one change version to another.
    Window(u64, u64),
}

/// How far a table has followed its resource. The entry is named by a version, a server and a table.
#[derive(Serialize, Deserialize)]
pub(super) struct Position {
    pub change_version: u64,
    /// The server's own name for that, if it has one.
    pub position: Option<String>,
    /// The resource then.
    pub definition: Definition,
    /// The columns that held its fields. A column that has been made anew lacks their values.
    pub columns: Vec<ColumnId>,
}

impl CatalogEntry for Position {
    const KIND: &str = "pull";
}

pub(super) struct Follower {
    pub address: Address,
    /// The table, with only the columns that the server fills.
    pub resource: Resource,
    pub reading: Reading,
    /// For a table that is not read: the entry that would have it read whole next time.
    pub reset: Option<(String, Position)>,
    /// Whether rows have been written, and whether keys have gone.
    pub wrote: bool,
    pub lost: bool,
    /// Hashes of the keys that the server has delivered, or has moved a row to.
    delivered: HashSet<u128>,
    moved_to: HashSet<u128>,
    /// Keys that go, unless they are among those.
    doubtful: Vec<Key>,
    /// The keys that the window lists as deleted.
    deleted: Vec<Key>,
}

pub(super) fn digest(key: &[Value]) -> u128 {
    XxHash3_128::oneshot(format!("{key:?}").as_bytes())
}

/// Documents on their way to becoming rows.
pub(super) struct Gathered {
    builders: Vec<Builder>,
    rows: MemoryRows,
    waiting: usize,
    bytes: usize,
}

impl Gathered {
    pub fn new(table: &Table) -> Self {
        let builders = table.columns.iter().map(|column| Builder::new(column.ty, 0)).collect();
        let rows = MemoryRows { fields: table.fields(), batches: Vec::new() };
        Self { builders, rows, waiting: 0, bytes: 0 }
    }

    /// Adds a document, if its key is `wanted`.
    pub fn add(
        &mut self,
        resource: &Resource,
        document: &Members<'_>,
        wanted: impl FnOnce(&Key) -> bool,
    ) -> Result<()> {
        let slots = resource.slots(document).map_err(|error| {
            error.with_hint("the server's metadata does not describe this document; pull again")
        })?;
        let key =
            resource.key().map(|at| resource.value(at, slots[at])).collect::<Result<Key>>()?;
        if !wanted(&key) {
            return Ok(());
        }
        for ((builder, json), name) in self.builders.iter_mut().zip(slots).zip(&resource.names) {
            let Some(json) = json else {
                builder.push_null();
                continue;
            };
            self.bytes += json.get().len() + 8;
            push_value(builder, json).map_err(|e| e.in_column(name).at_key(key_text(&key)))?;
        }
        self.waiting += 1;
        if self.waiting == BATCH_ROWS { self.cut() } else { Ok(()) }
    }

    fn cut(&mut self) -> Result<()> {
        if std::mem::take(&mut self.waiting) > 0 {
            let arrays = self.builders.iter_mut().map(Builder::finish).collect();
            let schema = Field::arrow_schema(&self.rows.fields);
            self.rows.batches.push(RecordBatch::try_new(schema, arrays)?);
        }
        Ok(())
    }

    /// Writes what it has to the table, and returns that.
    pub fn stage(&mut self, draft: &mut Draft, table: &str) -> Result<Vec<RecordBatch>> {
        self.cut()?;
        self.bytes = 0;
        if !self.rows.batches.is_empty() {
            draft.write(table, &self.rows, Expect::Any)?;
        }
        Ok(std::mem::take(&mut self.rows.batches))
    }
}

impl Follower {
    pub fn new(definition: &Definition, table: &Table, reading: Reading) -> Self {
        let mut own = table.clone();
        own.columns.retain(|column| {
            table.key.contains(&column.id)
                || definition.fields.iter().any(|f| f.is_named(&column.name))
        });
        let has = |id| own.columns.iter().any(|column| column.answers_to(id));
        own.constraints.retain(|constraint| constraint.columns().iter().all(|&id| has(id)));
        let shape = definition.shape_on(&own);
        Self {
            address: definition.address.clone(),
            resource: Resource::new(Arc::new(own), &shape),
            reading,
            reset: None,
            wrote: false,
            lost: false,
            delivered: HashSet::new(),
            moved_to: HashSet::new(),
            doubtful: Vec::new(),
            deleted: Vec::new(),
        }
    }

    pub fn is_reloaded(&self) -> bool {
        matches!(self.reading, Reading::Whole(_))
    }

    /// The parameters of its window, unless that is empty.
    fn window(&self) -> Option<Parameters> {
        let Reading::Window(min, max) = self.reading else { return None };
        let ends = [("minChangeVersion", min), ("maxChangeVersion", max)];
        (min <= max).then(|| ends.map(|(name, end)| (name.to_owned(), end.to_string())).to_vec())
    }

    /// The keys that the window's deletes or key changes have under some labels, oldest first.
    fn events<const N: usize>(
        &self,
        source: &Source<'_>,
        route: &str,
        labels: [&str; N],
    ) -> Result<Vec<Vec<Key>>> {
        let Some(window) = self.window() else { return Ok(Vec::new()) };
        let (mut events, mut seen) = (Vec::new(), HashSet::new());
        let read = source.each((&self.address, route), &window, |event| {
            let keys = labels.iter().map(|label| self.key_in(event, label));
            let keys = keys.collect::<Result<Vec<_>>>()?;
            let version =
                event.get("changeVersion").and_then(|json| json.get().parse::<u64>().ok());
            if seen.insert(digest(&keys.concat())) {
                events.push((version, keys));
            }
            Ok(())
        });
        read.map_err(|error| error.in_table(&self.resource.table.name))?;
        events.sort_by_key(|(version, _)| *version);
        Ok(events.into_iter().map(|(_, keys)| keys).collect())
    }

    fn key_in(&self, event: &Members<'_>, label: &str) -> Result<Key> {
        let values = event.get(label).ok_or_else(|| {
            Error::invalid(format!("the server lists a change without its {label}")).with_hint(
                hint!(
                    "servers before Ed-Fi 6 cannot be followed; add " {full = true}
                    " to read everything"
                ),
            )
        })?;
        self.resource.flat_key(&Members::parse(values.get().as_bytes())?)
    }

    /// Notes the window's deletes, and returns its key changes. A server may let a client read a
    /// resource and not those, and then the resource is read whole.
    fn read_events(&mut self, source: &Source<'_>) -> Result<Vec<Vec<Key>>> {
        let events = self.events(source, "/deletes", ["keyValues"]).and_then(|deleted| {
            Ok((deleted, self.events(source, "/keyChanges", ["oldKeyValues", "newKeyValues"])?))
        });
        match events {
            Ok((deleted, changes)) => {
                self.deleted = deleted.concat();
                Ok(changes)
            }
            Err(error) if matches!(error.kind(), ErrorKind::Forbidden | ErrorKind::NotFound) => {
                self.reading = Reading::Whole(None);
                Ok(Vec::new())
            }
            Err(error) => Err(error),
        }
    }

    /// Moves rows to their new keys, so that they keep their ids and references to them follow.
    /// A row that cannot move is deleted later, and the upserts bring it under its new key.
    pub fn change_keys(&mut self, draft: &mut Draft, source: &Source<'_>) -> Result<()> {
        let changes = self.read_events(source)?;
        if changes.is_empty() {
            return Ok(());
        }
        self.lost = true;
        let (table, view) =
            (&self.resource.table, draft.snapshot().table(&self.resource.table.name)?);
        let (then, now) = (draft.base().row_ids(table)?, draft.snapshot().row_ids(table)?);
        let (mut moves, mut seen) = (Vec::new(), HashSet::new());
        for change in changes {
            let (old, new) = (&change[0], &change[1]);
            let id = then.of(table, old)?;
            self.doubtful.push(old.clone());
            // A parent's key change may have taken the row along already.
            let present = match now.of(table, old)? == id {
                true => view.get(old)?.map(|_| old.clone()),
                false => now.find(&view, id)?,
            };
            if let Some(present) = present.filter(|_| seen.insert(id)) {
                moves.push((present, new.clone()));
            }
        }
        let mut attempt = |moves: &[(Key, Key)]| {
            let real: Vec<_> = moves.iter().filter(|(old, new)| old != new).cloned().collect();
            match if real.is_empty() { Ok(()) } else { draft.change_keys(&table.name, &real) } {
                Err(error) if error.kind() == ErrorKind::DuplicateKey => return Ok(false),
                done => done?,
            }
            self.moved_to.extend(moves.iter().map(|(_, new)| digest(new)));
            Ok::<_, Error>(true)
        };
        if !attempt(&moves)? {
            moves.chunks(1).try_for_each(|one| attempt(one).map(drop))?;
        }
        Ok(())
    }

    /// Notes the keys that have got another row between two snapshots, and says whether there are
    /// any. A parent's key change takes along rows that the server had deleted or moved before it.
    pub fn doubt_arrivals(&mut self, before: &Snapshot, after: &Snapshot) -> Result<bool> {
        let (table, known) = (&self.resource.table, self.doubtful.len());
        for diff in &before.diff_table(after, &table.name)?.tables {
            let (then, now) = (before.row_ids(table)?, after.row_ids(table)?);
            for change in diff.row_changes(usize::MAX)? {
                if change.old.is_none()
                    || then.of(table, &change.key)? != now.of(table, &change.key)?
                {
                    self.doubtful.push(change.key);
                }
            }
        }
        Ok(self.doubtful.len() > known)
    }

    pub fn upsert(&mut self, draft: &mut Draft, source: &Source<'_>) -> Result<()> {
        let parameters = match (self.reading, self.window()) {
            (Reading::Whole(max), _) => {
                Vec::from_iter(max.map(|max| ("maxChangeVersion".to_owned(), max.to_string())))
            }
            (_, Some(window)) => window,
            (_, None) => return Ok(()),
        };
        let (resource, table) = (&self.resource, &self.resource.table);
        let prunes = self.is_reloaded() && draft.snapshot().table(&table.name)?.count()? > 0;
        let (mut gathered, mut keys) = (Gathered::new(table), MemoryRows::of_keys(table, &[])?);
        let key: Vec<usize> = resource.key().collect();
        let mut stage = |gathered: &mut Gathered| {
            for batch in gathered.stage(draft, &table.name)?.into_iter().filter(|_| prunes) {
                keys.batches.push(batch.project(&key)?);
            }
            Ok(())
        };
        let read = source.each((&self.address, ""), &parameters, |document| {
            gathered.add(resource, document, |key| self.delivered.insert(digest(key)))?;
            if gathered.bytes > STAGE_BYTES { stage(&mut gathered) } else { Ok(()) }
        });
        read.and_then(|()| stage(&mut gathered)).map_err(|error| error.in_table(&table.name))?;
        self.wrote = !self.delivered.is_empty();
        self.lost |= prunes && draft.replace(&table.name, &keys, None)?.deleted > 0;
        Ok(())
    }

    /// Deletes what the window lists as deleted, unless it has been delivered again.
    pub fn delete(&mut self, draft: &mut Draft) -> Result<()> {
        if self.window().is_none() {
            return Ok(());
        }
        let mut keys = std::mem::take(&mut self.deleted);
        keys.extend(self.doubtful.drain(..).filter(|key| !self.moved_to.contains(&digest(key))));
        keys.retain(|key| !self.delivered.contains(&digest(key)));
        self.remove(draft, &keys)
    }

    pub fn remove(&mut self, draft: &mut Draft, keys: &[Key]) -> Result<()> {
        if keys.is_empty() {
            return Ok(());
        }
        let rows = MemoryRows::of_keys(&self.resource.table, keys)?;
        self.lost = true;
        draft.delete_rows(&self.resource.table.name, &rows)
    }
}
