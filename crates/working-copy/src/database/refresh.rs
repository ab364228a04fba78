//! Planning what makes a file show a state.

use std::collections::HashSet;
use std::sync::Arc;

use geostrata_access::Session;
use geostrata_core::{Filter, Scan, Seen, Sight, Snapshot, TableView, Version, key_text};
use geostrata_formats::{Record, Writing};
use geostrata_load::model_of;
use geostrata_model::definition::ReferenceDefinition;
use geostrata_model::rows::MemoryRows;
use geostrata_model::{
    Column, ColumnId, Field, KeyKind, OnDelete, Origin, Result, Table, TableId, Type,
};

use super::base::Base;
use super::edits::Touched;
use super::selection::{Selection, through};
use crate::layer::Layer;
use crate::messages::{Refresh, Shown, Step};
use crate::position::{Position, Tracked};
use crate::row_sets::each_row;
use crate::{Definition, RowSets};

pub(super) struct Planner<'a> {
    session: &'a Session,
    /// The state to show, as the account sees it.
    head: &'a Snapshot,
    selection: &'a Selection,
    position: Position,
    /// The tables that the file will have.
    pub tables: Vec<TableId>,
    steps: Vec<Step>,
    rows: RowSets,
    pub notices: Vec<String>,
}

/// The file's column for each of a table's; none if the layer's values cannot be carried over.
fn sources(layer: &Layer, now: &Table) -> Option<Vec<Option<String>>> {
    let then = &layer.table;
    let same = |ours: &[&Column], theirs: &[&Column]| {
        ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(ours, theirs)| ours.is(theirs))
    };
    let continues = then.is(now)
        && layer.name == now.name
        && same(&then.key_columns(), &now.key_columns())
        && same(then.geometry().as_slice(), now.geometry().as_slice());
    let source = |column: &Column| {
        let ours: Option<&Field> = match then.columns.iter().position(|then| then.is(column)) {
            Some(index) => Some(layer.columns.in_file[index].as_ref()?),
            None => layer.columns.added.iter().find(|field| field.is_named(&column.name)),
        };
        let holds = |ours: &Field| {
            ours.ty == column.ty || (ours.ty, column.ty) == (Type::Text, Type::Empty)
        };
        ours.is_none_or(holds).then(|| ours.map(|ours| ours.name.clone()))
    };
    continues.then(|| now.columns.iter().map(source).collect())?
}

fn key_texts(keys: &Scan) -> Result<HashSet<Box<str>>> {
    each_row(keys).map(|key| Ok(key_text(&key?).into())).collect()
}

impl<'a> Planner<'a> {
    /// `position` is the one that the file will have.
    pub fn new(
        session: &'a Session,
        head: &'a Snapshot,
        selection: &'a Selection,
        position: Position,
    ) -> Self {
        let rows = RowSets::default();
        Self {
            session,
            head,
            selection,
            position,
            tables: Vec::new(),
            steps: Vec::new(),
            rows,
            notices: Vec::new(),
        }
    }

    /// Brings every layer from the base and its edits to the head. No layer takes the name of one
    /// of the file's `other_tables`.
    pub fn update_all(
        &mut self,
        base: &Base<'_>,
        edits: &[Touched],
        other_tables: &[String],
    ) -> Result<()> {
        let schema = self.head.schema();
        let now_of = |tracked: &Tracked| {
            let now = base.table(tracked).and_then(|then| schema.counterpart(then));
            now.or(schema.find(&tracked.name))
        };
        let is_free = |table: &&Arc<Table>| {
            !other_tables.iter().any(|it| it.eq_ignore_ascii_case(&table.name))
        };
        let gained = schema.tables.iter().filter(|_| base.position.all_tables);
        let tables = base.position.layers.iter().filter_map(now_of).chain(gained);
        self.tables = tables.filter(is_free).map(|table| table.id).collect();
        let mut wanted = HashSet::new();
        let mut loads = Vec::new();
        for (number, tracked) in base.position.layers.iter().enumerate() {
            let now = now_of(tracked).filter(|now| wanted.insert(now.id));
            let edits = edits.iter().find(|edits| edits.layer.number == number);
            if let Some((edits, now)) = edits.zip(now).filter(|_| !base.position.is_stale) {
                let sights = self.selection.sights(now)?;
                if self.session.grants_limiting(self.head, now)? != tracked.grants
                    || edits.has_other_grants
                {
                    self.notices.push(format!(
                        "{}: written again, as the account's grants have changed; a row that it no longer has was neither changed nor deleted",
                        tracked.name
                    ));
                } else if let Some(sources) = sources(&edits.layer, now)
                    && self.record(now).sql_declarations() == tracked.declarations
                    && self.tested(&edits.layer.table, &sights)? == self.tested(now, &sights)?
                    && !self.are_owners_retested(&base.snapshot, now)?
                {
                    self.update(edits, (&base.snapshot, &sights), now, sources)?;
                    continue;
                }
            }
            self.steps.push(Step::Drop { layer: tracked.name.clone(), is_reloaded: now.is_some() });
            loads.extend(now.map(|now| (now, Definition::Reloaded)));
        }
        let is_gained =
            |table: &&Arc<Table>| base.position.all_tables && !wanted.contains(&table.id);
        loads.extend(
            schema.tables.iter().filter(is_gained).map(|table| (table, Definition::Created)),
        );
        for (table, definition) in loads {
            let name = &table.name;
            if other_tables.iter().any(|other| other.eq_ignore_ascii_case(name)) {
                self.notices.push(format!(
                    "{name}: left out, as the file has a layer of its own by that name"
                ));
            } else {
                self.load(table, definition)?;
            }
        }
        Ok(())
    }

    /// The columns that decide which rows of a table the file has. If these change, rows enter and
    /// leave the file without being written, so no difference has them.
    fn tested(&self, table: &Table, sights: &[Arc<dyn Sight>]) -> Result<Vec<(ColumnId, Type)>> {
        let mut tested = Vec::new();
        for seen in
            sights.iter().map(|sight| sight.of(table)).chain([self.session.sees(self.head, table)])
        {
            let Seen::Rows(conditions) = seen? else { continue };
            for name in conditions.iter().flat_map(|condition| condition.columns()) {
                let column = table.column(name)?;
                tested.push((column.id, column.ty));
            }
        }
        Ok(tested)
    }

    /// Whether other columns than in the base decide which owners of some attachments the file has.
    fn are_owners_retested(&self, base: &Snapshot, table: &Table) -> Result<bool> {
        let schema = self.head.schema();
        if !self.selection.follows_owners(schema, table) {
            return Ok(false);
        }
        for now in schema.owners_of(table) {
            let Some(then) = base.schema().counterpart(now) else { return Ok(true) };
            let tested = |owner: &Table| self.tested(owner, &self.selection.own_sights(owner)?);
            if tested(then)? != tested(now)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether the file is to have a reference as a foreign key. QGIS enforces those, and would not
    /// save a row whose parent the file was not given. So the file needs every parent, unless the
    /// rows are parts of theirs, as photos are, and are of no use without it.
    fn has_reference(
        &self,
        child: &Table,
        reference: &ReferenceDefinition,
        parent: &Table,
    ) -> bool {
        let is_part = reference.on_delete == OnDelete::Cascade && child.geometry().is_none();
        let has_every_parent = || {
            self.position.window(parent).is_none()
                && self.selection.has_every_row(parent).unwrap_or(false)
                && self.session.sees(self.head, parent).is_ok_and(|seen| seen.is_everything())
        };
        self.tables.contains(&child.id)
            && self.tables.contains(&parent.id)
            && (is_part && reference.relationship.is_some() || has_every_parent())
    }

    /// A table with its model.
    fn record(&self, table: &Table) -> Record {
        let mut model = model_of(self.head.schema(), table, |child, it, parent| {
            self.has_reference(child, it, parent)
        });
        // A crew can save a row before it is complete. The checkin names what is missing.
        model.table.columns.iter_mut().for_each(|column| column.not_null = false);
        Record {
            model: Some(Box::new(model)),
            ..Record::new(&table.name, table.fields(), table.key_names(), table.key_kind)
        }
    }

    fn shown(&self, view: &TableView) -> Result<Shown> {
        let table = view.table();
        let origin = Origin {
            extent: self.position.window(table),
            partial: view.is_limited(),
            export: self.position.export,
            ..self.head.origin(table)?
        };
        // With this record, the file can be imported too.
        let record = Record {
            origin: Some(origin),
            writing: Some(Writing { extension: "gpkg".to_owned(), ..Writing::default() }),
            ..self.record(table)
        };
        Ok(Shown {
            id: table.id,
            record,
            grants: self.session.grants_limiting(self.head, table)?,
            highest_key: (table.key_kind == KeyKind::Surrogate).then(|| view.highest_key()),
        })
    }

    /// Writes a table that the file lacks.
    pub fn load(&mut self, table: &Table, definition: Definition) -> Result<()> {
        let view = through(self.head, &self.selection.sights(table)?)?.table(&table.name)?;
        let extent = self.position.window(table);
        self.rows.push(view.scan(&Filter { extent, ..Filter::default() })?);
        self.steps.push(Step::Load { table: self.shown(&view)?, definition });
        Ok(())
    }

    fn update(
        &mut self,
        Touched { layer, keys, .. }: &Touched,
        (base, sights): (&Snapshot, &[Arc<dyn Sight>]),
        table: &Table,
        sources: Vec<Option<String>>,
    ) -> Result<()> {
        let extent = self.position.window(table);
        let head = through(self.head, sights)?;
        let view = head.table(&table.name)?;
        let diff = through(base, sights)?.diff_table(&head, &table.name)?;
        let diff = diff.tables.iter().find(|diff| diff.table().id == table.id);
        let changes = diff.map(|diff| diff.for_copy(&table.columns, extent)).transpose()?;

        // Most edits are among the differences. The others were undone, overruled or renumbered.
        let written = changes.as_ref().filter(|_| !keys.is_empty());
        let written =
            written.map(|it| key_texts(&it.written_keys)).transpose()?.unwrap_or_default();
        let others = keys.iter().filter(|key| !written.contains(key_text(key).as_str()));
        let mut others = Vec::from_iter(others.cloned());
        let filter = Filter { keys: Some(others.clone()), extent, ..Filter::default() };
        let staying = view.scan(&Filter { columns: Some(table.key_names()), ..filter.clone() })?;
        let staying = key_texts(&staying)?;
        others.retain(|key| !staying.contains(key_text(key).as_str()));
        others.extend(changes.as_ref().map_or(Ok(Vec::new()), |it| it.deleted.values())?);
        self.rows.push(MemoryRows::of_keys(table, &others)?);
        self.rows.push(view.scan(&filter)?);
        let counts = changes.as_ref().map(|changes| changes.counts).unwrap_or_default();
        match changes {
            Some(changes) => self.rows.push(changes.written),
            None => self.rows.push(MemoryRows { fields: table.fields(), batches: Vec::new() }),
        }
        let table = self.shown(&view)?;
        self.steps.push(Step::Update { table, number: layer.number, sources, counts });
        Ok(())
    }

    pub fn finish(self, version: &Version) -> (Refresh, RowSets) {
        let Self { mut position, steps, rows, notices, .. } = self;
        position.layers.clear();
        (Refresh { version: version.name.clone(), position, steps, notices }, rows)
    }
}
