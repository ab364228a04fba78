//! Finding the rows that a file stands for, from its record or from what the user says.

use std::sync::Arc;

use geostrata_core::{Database, Sight, Snapshot, TableView};
use geostrata_formats::{Layer, ReadOptions, Record};
use geostrata_model::{Error, Extent, Hint, Origin, Result, Table, hint};

/// What a layer records of where it came from.
pub(crate) fn origin_of(layer: &dyn Layer) -> Option<&Origin> {
    layer.info().record.as_ref()?.origin.as_ref()
}

/// The table that a layer goes to: the one that is `named`, else the one that it was exported from
/// under its present name, else the one of the layer's name.
pub(crate) fn table_name(head: &Snapshot, layer: &dyn Layer, named: Option<&str>) -> String {
    let info = layer.info();
    let has_its_own_name = info.record.as_ref().is_some_and(|record| record.table == info.name);
    let exported = origin_of(layer).and_then(|origin| head.schema().by_id(origin.table));
    let exported = exported.filter(|_| has_its_own_name).map(|table| table.name.as_str());
    named.or(exported).unwrap_or(&info.name).to_owned()
}

/// Opens a file. Where its last row only looks like a row of totals, it is read as data after all
/// if the file `is_export`: what went out then shows whether the row was added.
pub(crate) fn open_returning<T>(
    options: &ReadOptions,
    open: impl Fn(&ReadOptions) -> Result<T>,
    is_export: impl Fn(&T) -> bool,
) -> Result<T> {
    open(options).or_else(|error| {
        let advised = error.advice().map(|hint| hint.options()).unwrap_or_default();
        if options.framing.footer.is_some() || advised.iter().all(|(name, _)| name != "footer") {
            return Err(error);
        }
        let mut every_row = options.clone();
        every_row.framing.footer = Some(0);
        open(&every_row).ok().filter(is_export).ok_or(error)
    })
}

/// The rows that a layer stands for.
pub(crate) struct Source<'a> {
    /// The state that it was made from, and its table there.
    pub base: Snapshot,
    pub table: Arc<Table>,
    /// The table's name in the version that the layer goes to.
    pub name: String,
    /// The layer's record, if that is believed. It may be of another database or table, and then
    /// it only says which rows and columns the layer has.
    pub record: Option<&'a Record>,
    /// The records of the other exports that the layer could be, since they have had its name.
    pub rivals: Vec<&'a Record>,
    /// Whether the layer is an export of this very table.
    pub is_export: bool,
    pub extent: Option<Extent>,
    /// The condition that the user has named.
    pub sight: Option<Arc<dyn Sight>>,
}

impl<'a> Source<'a> {
    /// The source of a layer that was exported from the table `name` of `head`; none for any other
    /// layer. `base` takes the place of the state that it records.
    pub fn of_export(
        db: &Database,
        (head, name): (&Snapshot, &str),
        layer: &'a dyn Layer,
        base: Option<&str>,
    ) -> Result<Option<Self>> {
        let Some((origin, now)) = origin_of(layer).zip(head.schema().find(name)) else {
            return Ok(None);
        };
        // Widening a key gives the table another id.
        let widened_since = || {
            let then = db.origin(origin).ok().flatten();
            then.is_some_and(|then| {
                then.schema().across_widening(now).is_some_and(|old| old.answers_to(origin.table))
            })
        };
        if origin.database != db.token()? {
            return Ok(None);
        }
        if !(now.answers_to(origin.table) || widened_since()) {
            let had_this_name =
                layer.info().record.as_ref().is_some_and(|record| now.is_named(&record.table));
            if had_this_name && base.is_none() && head.schema().by_id(origin.table).is_none() {
                return Err(Error::refused("the file is an export of another table of this name, so its edits cannot be merged")
                    .with_hint(name_a_base()));
            }
            return Ok(None);
        }
        let is_base_named = base.is_some();
        let base = match base {
            Some(reference) => db.snapshot(reference)?,
            None => db
                .follower_position(origin.state, origin.token)
                .map_err(|error| error.with_hint(name_a_base()))?,
        };
        let newest = layer.info().record.as_ref();
        let earlier = newest.iter().flat_map(|it| &it.writing).flat_map(|it| &it.earlier);
        let mut rivals = Vec::from_iter(earlier);
        let mut record = newest;
        if is_base_named {
            // Naming the state of an earlier export says that the file is that one.
            rivals.extend(newest);
            rivals.retain(|it| it.origin.as_ref().is_some_and(|it| it.token == base.token()));
            record = (!rivals.is_empty()).then(|| rivals.remove(0)).or(newest);
        }
        Ok(Self::of_part(base, now, record).map(|source| Self {
            is_export: true,
            rivals,
            ..source
        }))
    }

    /// The source that the layer would have as the export with another record, if its state is kept.
    pub fn with_record(&self, db: &Database, record: &'a Record) -> Option<Self> {
        let origin = record.origin.as_ref()?;
        let base = db.follower_position(origin.state, origin.token).ok()?;
        Some(Self { is_export: true, ..Self::of_part(base, &self.table, Some(record))? })
    }

    /// The source of a layer that is the whole truth about a part of the table `now`, as of `base`;
    /// none if `base` lacks that table.
    pub fn of_part(base: Snapshot, now: &Table, record: Option<&'a Record>) -> Option<Self> {
        let table = base.schema().across_widening(now)?.clone();
        let extent = record.and_then(|record| record.origin.as_ref()?.extent);
        let extent = extent.filter(|_| table.geometry().is_some());
        let name = now.name.clone();
        Some(Self {
            base,
            table,
            name,
            record,
            rivals: Vec::new(),
            is_export: false,
            extent,
            sight: None,
        })
    }

    pub fn origin(&self) -> Option<&'a Origin> {
        self.record?.origin.as_ref()
    }

    /// Whether the layer stands for every row of the table.
    pub fn has_every_row(&self) -> bool {
        self.extent.is_none() && self.sight.is_none() && !self.origin().is_some_and(|it| it.partial)
    }

    /// Whether it is known which rows went out. A partial export of format 1 does not say.
    pub fn knows_rows(&self) -> bool {
        self.sight.is_some() || self.origin().is_none_or(|it| !it.partial || it.keys.is_some())
    }

    /// The table in `at`, which is the base with perhaps wider columns, less the rows that did not
    /// go out. The [extent](Self::extent) is still to be applied.
    pub fn view(&self, at: &Snapshot) -> Result<TableView> {
        let view = match &self.sight {
            Some(sight) => at.through(sight.clone())?.table(&self.table.name)?,
            None => at.table(&self.table.name)?,
        };
        match self.origin().and_then(|origin| origin.keys.as_ref()) {
            Some(keys) => view.among(keys),
            None => Ok(view),
        }
    }
}

fn name_a_base() -> Hint {
    hint!(
        {strata import {base = "REF"}} " takes all that differs from that state as edits, and `"
        {whole = true} "` makes the table equal to the file"
    )
}
