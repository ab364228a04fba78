//! Making the file show a state, as the database side has planned it.

use geostrata_core::Counts;
use geostrata_formats::{Editor, Output, Record};
use geostrata_load::{Metered, Progress};
use geostrata_model::quoting::sql_name;
use geostrata_model::{Error, ErrorKind, Field, Result, Type};
use serde::{Deserialize, Serialize};

use super::{journal, store_position};
use crate::layer::Layer;
use crate::messages::{Shown, Step};
use crate::position::{Position, Tracked};
use crate::{Definition, RowSets};

/// What a checkout or a refresh did to one layer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LayerChange {
    /// Its name.
    pub table: String,
    /// What became of it, if more than its rows changed.
    pub definition: Option<Definition>,
    /// The rows that changed.
    #[serde(flatten)]
    pub counts: Counts,
}

/// Carries out the steps on a file that has `layers`. Then it starts a new journal, and stores the
/// position with the layers that it is for.
pub(super) fn apply(
    editor: &mut Editor,
    layers: &[Layer],
    steps: Vec<Step>,
    mut rows: RowSets,
    position: &mut Position,
    progress: &dyn Progress,
) -> Result<Vec<LayerChange>> {
    let mut shown = Vec::new();
    let mut report = Vec::new();
    let mut note = |table: &str, definition: Option<Definition>, counts: Counts| {
        if definition.is_some() || counts.total() > 0 {
            report.push(LayerChange { table: table.to_owned(), definition, counts });
        }
    };
    journal::unwatch_all(editor)?;
    editor.drop_global_id_triggers()?;
    for step in steps {
        match step {
            Step::Drop { layer, is_reloaded } => {
                editor.drop_table(&layer)?;
                note(&layer, (!is_reloaded).then_some(Definition::Dropped), Counts::default());
            }
            Step::Load { table, definition } => {
                let record = table.record.clone();
                let all = rows.take(record.fields.clone())?;
                let all = Metered::start(&record.table, &*all, progress);
                let inserted = editor.create_table(&Output { record, rows: &all })?;
                note(
                    &table.record.table,
                    Some(definition),
                    Counts { inserted, ..Counts::default() },
                );
                shown.push(table);
            }
            Step::Update { table, number, sources, counts } => {
                let layer = layers.iter().find(|layer| layer.number == number);
                let layer = layer.filter(|_| sources.len() == table.record.fields.len());
                let layer =
                    layer.ok_or_else(|| Error::invalid("the refresh does not fit the file"))?;
                let names = Vec::from_iter(layer.fields().into_iter().map(|field| field.name));
                let is_same = names.iter().eq(table.record.fields.iter().map(|field| &field.name));
                update(editor, layer, &table.record, &sources, &mut rows, progress)?;
                note(&table.record.table, (!is_same).then_some(Definition::Altered), counts);
                shown.push(table);
            }
        }
    }
    watch_all(editor, shown, position).map(|()| report)
}

fn update(
    editor: &Editor,
    layer: &Layer,
    record: &Record,
    sources: &[Option<String>],
    rows: &mut RowSets,
    progress: &dyn Progress,
) -> Result<()> {
    let field_named = |name: &String| record.fields.iter().find(|field| field.name == *name);
    let key: Vec<Field> = record.key.iter().filter_map(field_named).cloned().collect();
    // A tool may have spelled such a key in another way than ours, and it would not be found.
    if key
        .iter()
        .any(|field| !field.ty.is_integer() && !matches!(field.ty, Type::Text | Type::Uuid))
    {
        let named = journal::named_rows(layer);
        let sql = format!("DELETE FROM {} WHERE {named}", sql_name(&layer.name));
        editor.connection().execute_batch(&sql).map_err(Editor::failure)?;
    }
    let names = layer.fields().into_iter().map(|field| field.name);
    let dropped = Vec::from_iter(names.filter(|name| !sources.contains(&Some(name.clone()))));
    editor.alter_table(&layer.name, record, sources, &dropped)?;
    editor.delete(&Output { record: record.clone(), rows: &*rows.take(key)? })?;
    for _ in ["rows to restore", "differences"] {
        let written = rows.take(record.fields.clone())?;
        let written = Metered::start(&record.table, &*written, progress);
        let output = Output { record: record.clone(), rows: &written };
        match editor.upsert(&output) {
            // A unique value has moved to another row, and its old row is still to be written.
            Err(error)
                if error.kind() == ErrorKind::Constraint && !record.unique_sets().is_empty() =>
            {
                editor.drop_unique_indexes()?;
                editor.upsert(&output)?
            }
            written => written?,
        };
    }
    Ok(())
}

fn watch_all(editor: &Editor, shown: Vec<Shown>, position: &mut Position) -> Result<()> {
    journal::start(editor, shown.iter().map(|table| table.record.key.len()).max().unwrap_or(1))?;
    // SQLite runs a table's newest trigger first. The journal's come last, so that it has an insert
    // before the update that gives the row its GlobalID.
    editor.describe(&Vec::from_iter(shown.iter().map(|table| &table.record)))?;
    position.layers.clear();
    let schema = journal::FileSchema::read(editor)?;
    let mut triggers = Vec::new();
    for (number, Shown { id, record, grants, highest_key }) in shown.into_iter().enumerate() {
        let declarations = record.sql_declarations();
        let definition = schema.definition(&record.table).cloned().unwrap_or_default();
        triggers.extend(journal::triggers(editor, number, &record.table, &record.key)?);
        if let Some(highest_key) = highest_key {
            // New rows must not be numbered like those outside the file, which others refer to.
            editor.number_rows_after(&record.table, highest_key)?;
        }
        position.layers.push(Tracked {
            name: record.table,
            table: id,
            definition,
            declarations,
            grants,
        });
    }
    editor.add_triggers(triggers)?;
    store_position(editor, position)
}
