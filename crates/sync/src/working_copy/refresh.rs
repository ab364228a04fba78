//! Making the file show a state.

use std::collections::HashSet;
use std::sync::Arc;

use geostrata_core::{Counts, Filter, Snapshot, TableView, key_text};
use geostrata_formats::{Editor, Output};
use geostrata_load::{Metered, Progress};
use geostrata_model::quoting::sql_name;
use geostrata_model::rows::MemoryRows;
use geostrata_model::{Column, Extent, Field, KeyKind, Result, Rows, Table, Token, Type};

use super::edits::Touched;
use super::journal;
use super::layer::{Layer, record, window};
use super::position::{Position, Tracked};
use crate::TableSynced;

pub(super) struct Refresh<'a> {
    editor: &'a mut Editor,
    head: &'a Snapshot,
    extent: Option<Extent>,
    export: Option<Token>,
    progress: &'a dyn Progress,
    /// The tables that the file shows so far.
    shown: Vec<Arc<Table>>,
    report: Vec<TableSynced>,
    pub notices: Vec<String>,
}

pub(super) fn estimated_rows(view: &TableView, extent: Option<Extent>) -> Result<u64> {
    let extent = window(view.table(), extent);
    Ok(view.scan(&Filter { extent, ..Filter::default() })?.estimated_rows())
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

impl<'a> Refresh<'a> {
    pub fn new(
        editor: &'a mut Editor,
        head: &'a Snapshot,
        position: &Position,
        progress: &'a dyn Progress,
    ) -> Self {
        let (shown, report, notices) = Default::default();
        Self {
            editor,
            head,
            extent: position.extent,
            export: position.export,
            progress,
            shown,
            report,
            notices,
        }
    }

    /// Brings every layer from `base` and its edits to the head.
    pub fn update_all(
        &mut self,
        position: &Position,
        base: &Snapshot,
        edits: &[Touched],
    ) -> Result<()> {
        let schema = self.head.schema();
        let (mut wanted, mut loads) = (HashSet::new(), Vec::new());
        for (number, tracked) in position.layers.iter().enumerate() {
            journal::unwatch(self.editor, number)?;
            let then = base.schema().by_id(tracked.table);
            let now = then.and_then(|then| schema.counterpart(then)).or(schema.find(&tracked.name));
            let now = now.filter(|now| wanted.insert(now.id));
            let edits = edits.iter().find(|edits| edits.layer.number == number);
            if let Some((edits, now)) = edits.zip(now)
                && let Some(sources) = sources(&edits.layer, now)
            {
                self.update(edits, base, now, &sources)?;
                continue;
            }
            self.editor.drop_table(&tracked.name)?;
            match now {
                Some(now) => loads.push((now, "reloaded")),
                None => self.note(&tracked.name, Some("dropped"), Counts::default()),
            }
        }
        let gained =
            schema.tables.iter().filter(|table| position.all_tables && !wanted.contains(&table.id));
        for (table, definition) in loads.into_iter().chain(gained.map(|table| (table, "created"))) {
            if self.editor.has_table(&table.name)? {
                let name = &table.name;
                self.notices.push(format!(
                    "{name}: left out, as the file has a layer of its own by that name"
                ));
            } else {
                self.load(table, definition)?;
            }
        }
        Ok(())
    }

    /// Writes a table that the file lacks.
    pub fn load(&mut self, table: &Arc<Table>, definition: &'static str) -> Result<()> {
        let extent = window(table, self.extent);
        let scan = self.head.table(&table.name)?.scan(&Filter { extent, ..Filter::default() })?;
        let rows = Metered::start(&table.name, &scan, self.progress);
        let output =
            Output { record: record(self.head, table, (extent, self.export))?, rows: &rows };
        let inserted = self.editor.create_table(&output)?;
        self.note(&table.name, Some(definition), Counts { inserted, ..Counts::default() });
        self.shown.push(table.clone());
        Ok(())
    }

    fn update(
        &mut self,
        Touched { layer, keys }: &Touched,
        base: &Snapshot,
        table: &Arc<Table>,
        sources: &[Option<String>],
    ) -> Result<()> {
        let (editor, extent) = (&*self.editor, layer.extent);
        let record = record(self.head, table, (extent, self.export))?;
        let names = Vec::from_iter(layer.fields().into_iter().map(|field| field.name));
        let dropped = Vec::from_iter(
            names.iter().filter(|&name| !sources.contains(&Some(name.clone()))).cloned(),
        );
        // A tool may have spelled such a key in another way than ours, and it would not be found.
        if table
            .key_columns()
            .iter()
            .any(|column| !column.ty.is_integer() && column.ty != Type::Text)
        {
            let sql = format!(
                "DELETE FROM {} WHERE {}",
                sql_name(&layer.name),
                journal::named_rows(layer)
            );
            editor.connection().execute_batch(&sql).map_err(Editor::failure)?;
        }
        editor.alter_table(&layer.name, &record, sources, &dropped)?;
        let delete = |rows: &dyn Rows| editor.delete(&Output { record: record.clone(), rows });
        let upsert = |rows: &dyn Rows| editor.upsert(&Output { record: record.clone(), rows });
        let view = self.head.table(&table.name)?;
        if !keys.is_empty() {
            let filter = Filter { keys: Some(keys.clone()), extent, ..Filter::default() };
            let staying =
                view.scan(&Filter { columns: Some(record.key.clone()), ..filter.clone() })?;
            let staying =
                HashSet::<String>::from_iter(staying.values()?.iter().map(|key| key_text(key)));
            let going = keys.iter().filter(|key| !staying.contains(&key_text(key))).cloned();
            delete(&MemoryRows::of_keys(table, &Vec::from_iter(going))?)?;
            upsert(&view.scan(&filter)?)?;
        }
        let mut counts = Counts::default();
        let diff = base.diff_table(self.head, &table.name)?;
        for diff in diff.tables.iter().filter(|diff| diff.table().id == table.id) {
            let changes = diff.for_copy(&table.columns, extent)?;
            delete(&MemoryRows::of_keys(table, &changes.deleted.values()?)?)?;
            upsert(&Metered::start(&table.name, &changes.written, self.progress))?;
            counts = changes.counts;
        }
        let is_same = names.iter().eq(table.columns.iter().map(|column| &column.name));
        self.note(&table.name, (!is_same).then_some("altered"), counts);
        self.shown.push(table.clone());
        Ok(())
    }

    fn note(&mut self, table: &str, definition: Option<&'static str>, counts: Counts) {
        if definition.is_some() || counts.total() > 0 {
            self.report.push(TableSynced { table: table.to_owned(), definition, counts });
        }
    }

    /// Starts a new journal, and stores the position with the layers that it is for.
    pub fn finish(self, position: &mut Position) -> Result<Vec<TableSynced>> {
        let Self { editor, head, shown, report, .. } = self;
        journal::start(editor, shown.iter().map(|table| table.key.len()).max().unwrap_or(1))?;
        position.layers.clear();
        for (number, table) in shown.iter().enumerate() {
            let key = table.key_names();
            let definition = journal::watch(editor, number, &table.name, &key)?;
            position.layers.push(Tracked { name: table.name.clone(), table: table.id, definition });
            if table.key_kind == KeyKind::Surrogate {
                // New rows must not be numbered like those outside the extent, which others refer to.
                editor.number_rows_after(&table.name, head.table(&table.name)?.highest_key())?;
            }
        }
        position.store(editor).map(|()| report)
    }
}
