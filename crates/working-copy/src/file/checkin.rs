//! One checkin: the file's edits become a state, and the file comes to show that state.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use geostrata_core::{Conflict, MergeOptions, Outcome, Preview};
use geostrata_formats::{Editor, Loss, Record};
use geostrata_load::returning::Place;
use geostrata_load::{Guard, Progress, WhichCopy};
use geostrata_model::{Error, ErrorKind, Result, StateId, Value, hint};

use super::journal::FileSchema;
use super::{
    LayerChange, ask, edits, hold, journal, load_position, locate, refresh, release,
    store_position, write_options,
};
use crate::database::after_commit;
use crate::layer::Layer;
use crate::messages::{Checkin, Compare, Describe, Described, LayerForm, Taken};
use crate::position::{Position, Tracked};
use crate::{Peer, RowSets};

/// How the edits are found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Search {
    /// From the file's record of them. A layer that has lost its triggers is compared whole, and
    /// so is every layer when a base is named.
    #[default]
    Recorded,
    /// By comparing every row.
    Everything,
    /// From the file's record of them, even when a base is named. That base need not be what the
    /// file shows, so every layer is written again afterwards.
    EditedOnly,
}

/// How to check in.
#[derive(Clone, Debug, Default)]
pub struct CheckinOptions {
    /// The version that the edits go to, and that the file then follows, if not its own.
    pub version: Option<String>,
    /// The reference that the edits were made over, if not the state that the file records.
    pub base: Option<String>,
    /// How conflicts with the version's changes are found and settled.
    pub merge: MergeOptions,
    /// The state's message, if not the file's name.
    pub message: Option<String>,
    /// Whether to stop at a missing layer or column, or a rewritten layer that lacks most rows.
    pub guard: Guard,
    /// How the edits are found.
    pub search: Search,
    /// Whether values that a GeoPackage cannot hold may be changed to fit.
    pub loss: Loss,
    /// Which copy the file is, if it has also been imported and that is not clear.
    pub copy: Option<WhichCopy>,
    /// Whether it is a dry run, which writes to neither the database nor the file, or bound to one.
    pub preview: Preview,
}

/// What a checkin did.
#[derive(Clone, Debug)]
pub struct CheckedIn {
    /// The version.
    pub version: String,
    /// The state that the edits made, or the conflicts that stopped them.
    pub outcome: Outcome,
    /// The state that the file showed.
    pub from: StateId,
    /// The state that it shows.
    pub to: StateId,
    /// What differs between the two in the file's layers, its own edits included.
    pub refreshed: Vec<LayerChange>,
    /// What the user should know about how it went.
    pub notices: Vec<String>,
    /// After a dry run, the token that binds a checkin to what it has shown.
    pub seen: Option<String>,
}

/// Commits a working copy's edits as one state, merged with what the version has gained, and
/// refreshes the file. After an error or a crash at any point it can be run again.
pub fn checkin(
    peer: &impl Peer,
    path: &Path,
    options: &CheckinOptions,
    progress: &dyn Progress,
) -> Result<CheckedIn> {
    // The file takes on a named base before its edits are sent. So they are tried first, or after a
    // refusal the next checkin would go by that base without being asked to.
    if options.base.is_some() && !options.preview.dry_run {
        let preview = Preview { dry_run: true, ..options.preview.clone() };
        let tried = checkin(peer, path, &CheckinOptions { preview, ..options.clone() }, progress)?;
        if !tried.outcome.conflicts.is_empty() {
            return Ok(CheckedIn { seen: None, ..tried });
        }
    }
    let job = Job { peer, path, options, progress };
    let mut notices = Vec::new();
    let mut run = || {
        let mut copy = job.open(options.base.as_deref())?;
        let mut search = match (options.search, &options.base) {
            (Search::Recorded, Some(_)) => Search::Everything,
            (Search::EditedOnly, None) => Search::Recorded,
            (search, _) => search,
        };
        // The receipt names the journal's last event, which must therefore be durable first.
        while job.repair(&mut copy, search, &mut notices)? && !options.preview.dry_run {
            copy.editor.commit()?;
            copy = job.open(None)?;
            search = Search::Recorded;
        }
        job.check_in(copy, std::mem::take(&mut notices))
    };
    run().map_err(|error: Error| error.in_file(path))
}

struct Job<'a, P> {
    peer: &'a P,
    path: &'a Path,
    options: &'a CheckinOptions,
    progress: &'a dyn Progress,
}

/// A working copy that no other program can write to meanwhile.
struct Open {
    editor: Editor,
    position: Position,
    layers: Vec<Layer>,
    /// The form of each of those layers.
    forms: Vec<LayerForm>,
}

impl<P: Peer> Job<'_, P> {
    fn open(&self, base: Option<&str>) -> Result<Open> {
        let CheckinOptions { guard, search, loss, ref version, .. } = *self.options;
        let editor = Editor::open(self.path, &write_options(self.peer, loss))?;
        let request = Describe {
            position: load_position(&editor)?,
            version: version.clone(),
            base: base.map(|base| (base.to_owned(), search == Search::EditedOnly)),
            guard,
        };
        let Described { position, tables } = ask(self.peer, request)?;
        let schema = FileSchema::read(&editor)?;
        let mut layers = Vec::new();
        let mut forms = Vec::new();
        for (number, (tracked, table)) in position.layers.iter().zip(tables).enumerate() {
            let name = &tracked.name;
            match (table, schema.definition(name)) {
                (Some((table, lacking)), Some(_)) => {
                    let rowid = editor.rowid_name(name)?;
                    let form = LayerForm { number, rowid, fields: editor.fields(name)? };
                    let layer = Layer::new(&form, name, Arc::new(table), lacking);
                    layers.push(layer.map_err(|error| error.in_table(name))?);
                    forms.push(form);
                }
                (Some(_), None) if guard == Guard::Stop => {
                    return Err(Error::refused("the file has lost this layer").in_table(name).with_hint(
                        hint!("if it was renamed, rename it back; or add " {force = true} " to write it again from the version"),
                    ));
                }
                (None, Some(_)) => require_unedited(&editor, &schema, number, tracked)?,
                (_, None) => {}
            }
        }
        Ok(Open { editor, position, layers, forms })
    }

    /// Completes the journal for layers that may have changed unseen. Returns whether the file has
    /// changed by that, or by a new base.
    fn repair(&self, copy: &mut Open, search: Search, notices: &mut Vec<String>) -> Result<bool> {
        let Open { editor, position, layers, forms } = copy;
        let has_journal = journal::exists(editor)?;
        let mut repaired = !has_journal || search != Search::Recorded;
        if !has_journal {
            journal::start(editor, layers.iter().map(|layer| layer.key.len()).max().unwrap_or(1))?;
        }
        let schema = FileSchema::read(editor)?;
        for (layer, form) in layers.iter().zip(&*forms) {
            let Layer { name, number, table, .. } = layer;
            if !has_journal || !schema.is_watched(*number, name) {
                notices.push(format!(
                    "{name}: the record of edits was lost, so every row was compared"
                ));
            } else if search != Search::Everything
                && schema.definition(name) == Some(&position.layers[*number].definition)
            {
                continue;
            }
            if position.is_stale {
                return Err(Error::refused(
                    "its edits cannot be told from what others have changed, as it has to be compared whole",
                )
                .in_table(name)
                .with_hint(hint!({base} " without " {edited_only = true} " takes all that differs from that state as edits")));
            }
            let guard = self.options.guard;
            let request = Compare { position: position.clone(), layer: form.clone(), guard };
            edits::compare_all(self.peer, editor, layer, request, self.progress)
                .map_err(|error| error.in_table(name))?;
            editor.index_key(&Record::new(
                name,
                table.fields(),
                table.key_names(),
                table.key_kind,
            ))?;
            journal::watch(editor, layer)?;
            position.layers[*number].definition =
                schema.definition(name).cloned().unwrap_or_default();
            repaired = true;
        }
        if repaired {
            store_position(editor, position)?;
        }
        Ok(repaired)
    }

    fn request(&self, copy: &Open) -> Result<(Checkin, RowSets)> {
        let Open { editor, position, .. } = copy;
        let options = self.options;
        let mut sets = RowSets::default();
        sets.push(journal::marks(editor)?);
        let mut layers = Vec::new();
        for (layer, form) in copy.layers.iter().zip(&copy.forms) {
            let misfits = edits::gather(editor, layer, position, &mut sets);
            layers.push((form.clone(), misfits.map_err(|error| error.in_table(&layer.name))?));
        }
        let mut other_tables = table_names(editor)?;
        keep_untracked(&mut other_tables, position);
        let file = self.path.file_name().unwrap_or_default().display();
        let request = Checkin {
            position: position.clone(),
            layers,
            other_tables,
            file: self.path.display().to_string(),
            location: locate(self.peer, self.path),
            place: Place::of_file(self.path),
            version: options.version.clone(),
            message: options.message.clone().unwrap_or_else(|| format!("Check in {file}")),
            merge: options.merge,
            guard: options.guard,
            copy: options.copy,
            repeats_edits: options.base.is_some(),
            preview: options.preview.clone(),
        };
        Ok((request, sets))
    }

    fn check_in(&self, copy: Open, mut notices: Vec<String>) -> Result<CheckedIn> {
        let (request, sets) = self.request(&copy)?;
        let Open { mut editor, position: before, layers, .. } = copy;
        let mut other_layers = editor.layers()?;
        keep_untracked(&mut other_layers, &before);
        for name in other_layers {
            notices.push(format!("{name}: not checked in, as it is not a layer of the checkout; an import of that layer takes it"));
        }
        let (taken, rows) = self.peer.send(request, sets).map_err(|error| match error.kind() {
            ErrorKind::Unavailable if !self.options.preview.dry_run => error.with_hint(
                "the edits may have been taken; check in again, which never takes them twice",
            ),
            _ => error,
        })?;
        let Taken { version, mut outcome, seen, refresh, .. } = taken;
        notices.extend(taken.notices);
        outcome.conflicts.iter_mut().for_each(restore_types);
        let from = before.state;
        let mut done =
            CheckedIn { version, outcome, from, to: from, refreshed: Vec::new(), notices, seen };
        if !done.outcome.conflicts.is_empty() || self.options.preview.dry_run {
            return Ok(done);
        }
        let state = done.outcome.state;
        let finish = || {
            let mut position = before.clone();
            if let Some(plan) = refresh {
                position = plan.position;
                let steps = plan.steps;
                done.refreshed = refresh::apply(
                    &mut editor,
                    &layers,
                    steps,
                    rows,
                    &mut position,
                    self.progress,
                )?;
                done.notices.extend(plan.notices);
                editor.commit()?;
            }
            hold(self.peer, &position)?;
            // A file that was copied leaves its pin to the original, and one that was moved does not.
            let (old, new) = (&before.location, &position.location);
            if old.machine == new.machine && old.path != new.path && !Path::new(&old.path).exists()
            {
                release(self.peer, &before)?;
            }
            Ok(position.state)
        };
        done.to = finish().map_err(|error| after_commit(error, state))?;
        Ok(done)
    }
}

fn keep_untracked(names: &mut Vec<String>, position: &Position) {
    let tracked = position.layers.iter().map(|layer| layer.name.to_ascii_lowercase());
    let tracked = HashSet::<String>::from_iter(tracked);
    names.retain(|name| !tracked.contains(&name.to_ascii_lowercase()));
}

fn table_names(editor: &Editor) -> Result<Vec<String>> {
    let sql = "SELECT name FROM sqlite_schema WHERE type IN ('table', 'view')";
    let read = || editor.connection().prepare(sql)?.query_map([], |row| row.get(0))?.collect();
    let names: rusqlite::Result<_> = read();
    names.map_err(Editor::failure)
}

/// Fails unless a layer whose table the account no longer has can be dropped with nothing lost.
fn require_unedited(
    editor: &Editor,
    schema: &FileSchema,
    number: usize,
    tracked: &Tracked,
) -> Result<()> {
    let name = &tracked.name;
    if journal::exists(editor)?
        && schema.is_watched(number, name)
        && schema.definition(name) == Some(&tracked.definition)
        && !journal::has_events(editor, number)?
    {
        return Ok(());
    }
    let message = "the layer has edits, and the account does not have its table";
    Err(Error::new(ErrorKind::Forbidden, message).in_table(name).with_hint(
        "an admin can widen the account's grants; or keep a copy of the file, and delete the layer from this one",
    ))
}

/// JSON spells geometry, bytes and NaN as text.
fn restore_types(conflict: &mut Conflict) {
    let Conflict { table, ancestor, edit, target, .. } = conflict;
    for row in [ancestor, edit, target].into_iter().flatten() {
        for (cell, column) in row.iter_mut().zip(&table.columns) {
            if let Value::Text(_) = cell
                && let Ok(array) = Value::array(std::slice::from_ref(cell), column.ty)
            {
                *cell = Value::at(&array, column.ty, 0);
            }
        }
    }
}
