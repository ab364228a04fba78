//! One checkin: the file's edits become a state, and the file comes to show that state.

use std::path::Path;

use geostrata_core::{Database, Draft, Keeps, MergeOptions, Outcome, Snapshot, Version};
use geostrata_formats::{Editor, Loss, Record};
use geostrata_load::returning::{Edits, Place, Returned, Terms};
use geostrata_load::{Guard, Preview, Progress, WhichCopy};
use geostrata_model::{Error, Result, StateId, Token};

use super::edits;
use super::journal;
use super::layer::{Layer, record};
use super::position::{Position, hold, pin_name};
use super::receipts::{Receipts, discard};
use super::refresh::Refresh;
use crate::TableSynced;
use crate::file::{real_path, write_options};

/// How the edits are found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Search {
    /// From the file's record of them. A layer that has lost its triggers is compared whole.
    #[default]
    Recorded,
    /// By comparing every row, as `--compare-all` asks.
    Everything,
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
    pub refreshed: Vec<TableSynced>,
    /// What the user should know about how it went.
    pub notices: Vec<String>,
    /// After a dry run, the token that binds a checkin to what it has shown.
    pub seen: Option<String>,
}

/// Commits a working copy's edits as one state, merged with what the version has gained, and
/// refreshes the file. After an error or a crash at any point it can be run again.
pub fn checkin(
    db: &Database,
    path: &Path,
    options: &CheckinOptions,
    progress: &dyn Progress,
) -> Result<CheckedIn> {
    let job = Job { db, path, options, progress };
    let mut notices = Vec::new();
    let mut run = || {
        let mut copy = job.open(options.base.as_deref())?;
        let mut search = if options.base.is_some() { Search::Everything } else { options.search };
        // The receipt names the journal's last event, which must therefore be durable first.
        while job.repair(&mut copy, search, &mut notices)? && !options.preview.dry_run {
            copy.editor.commit()?;
            (copy, search) = (job.open(None)?, Search::Recorded);
        }
        job.check_in(copy, std::mem::take(&mut notices))
    };
    run().map_err(|error: Error| error.in_file(path))
}

struct Job<'a> {
    db: &'a Database,
    path: &'a Path,
    options: &'a CheckinOptions,
    progress: &'a dyn Progress,
}

/// A working copy that no other program can write to meanwhile.
struct Open {
    editor: Editor,
    position: Position,
    version: Version,
    base: Snapshot,
    layers: Vec<Layer>,
}

impl Job<'_> {
    fn open(&self, base: Option<&str>) -> Result<Open> {
        let (db, guard) = (self.db, self.options.guard);
        let editor = Editor::open(self.path, &write_options(db, self.options.loss))?;
        let mut position = Position::load(&editor)?;
        let named = self.options.version.as_ref().map(|name| db.version(name)).transpose()?;
        let (version, base) = match base.map(|base| db.reference(base)).transpose()? {
            Some(reference) => {
                let (version, base) = (named.unwrap_or(reference.version), reference.snapshot);
                for layer in &mut position.layers {
                    let known = base.schema().by_id(layer.table);
                    layer.table = known.map_or_else(|| base.schema().table(&layer.name), Ok)?.id;
                }
                position.move_to(db, &version, &base)?;
                (version, base)
            }
            None => {
                let base = position.base(db)?;
                (named.map_or_else(|| position.version(db), Ok)?, base)
            }
        };
        let mut layers = Vec::new();
        for (number, tracked) in position.layers.iter().enumerate() {
            let table = base.schema().by_id(tracked.table);
            let layer = match table.zip(journal::definition(&editor, &tracked.name)?) {
                Some((table, _)) => Layer::new(&editor, (number, &tracked.name), table, position.extent, guard),
                None if guard == Guard::Confirmed => continue,
                None => Err(Error::refused("the file has lost this layer").with_hint(
                    "if it was renamed, rename it back; or add --force to write it again from the version",
                )),
            };
            layers.push(layer.map_err(|error| error.in_table(&tracked.name))?);
        }
        Ok(Open { editor, position, version, base, layers })
    }

    /// Completes the journal for layers that may have changed unseen. Returns whether there were any.
    fn repair(&self, copy: &mut Open, search: Search, notices: &mut Vec<String>) -> Result<bool> {
        let Open { editor, position, base, layers, .. } = copy;
        let has_journal = journal::exists(editor)?;
        let mut repaired = !has_journal || search == Search::Everything;
        if !has_journal {
            journal::start(editor, layers.iter().map(|layer| layer.key.len()).max().unwrap_or(1))?;
        }
        for layer in &*layers {
            let (name, tracked) = (&layer.name, &mut position.layers[layer.number]);
            if !has_journal || !journal::is_watched(editor, layer.number, name)? {
                notices.push(format!(
                    "{name}: the record of edits was lost, so every row was compared"
                ));
            } else if search == Search::Recorded
                && journal::definition(editor, name)?.as_ref() == Some(&tracked.definition)
            {
                continue;
            }
            layer
                .compare_all(editor, base, self.options.guard, self.progress)
                .map_err(|error| error.in_table(name))?;
            editor.index_key(&Record {
                table: name.clone(),
                ..record(base, &layer.table, (None, None))?
            })?;
            tracked.definition = journal::watch(editor, layer.number, name, &layer.key)?;
            repaired = true;
        }
        if repaired {
            position.store(editor)?;
        }
        Ok(repaired)
    }

    fn check_in(&self, copy: Open, mut notices: Vec<String>) -> Result<CheckedIn> {
        let (db, Open { mut editor, mut position, version, base, layers }) = (self.db, copy);
        let CheckinOptions { merge, guard, copy, ref preview, .. } = *self.options;
        if !preview.dry_run {
            discard(db, &position.spent)?;
        }
        let export = position.export.unwrap_or(Token(0));
        let find = |layer: Layer| {
            let name = layer.name.clone();
            edits::find(&editor, (self.path, export), layer, &base)
                .map_err(|error| error.in_table(&name))
        };
        let (touched, edits): (Vec<_>, Vec<_>) =
            layers.into_iter().map(find).collect::<Result<_>>()?;
        for name in editor.layers()? {
            if !position.layers.iter().any(|layer| layer.name.eq_ignore_ascii_case(&name)) {
                notices.push(format!("{name}: not checked in, as it is not a layer of the checkout; `strata import --layer` takes it"));
            }
        }
        let draft = db.edit(&version.name)?;
        let (version, mut head) = (draft.version().clone(), draft.base().clone());
        let mut receipts = Receipts::find(db, &editor, &base, &version)?;
        if receipts.resumes() {
            notices.push("an earlier checkin was interrupted after its commit; its edits were not taken again".into());
        }
        let mark = journal::last_mark(&editor)?;
        let seen = preview.token(&draft, |seen| {
            seen.add((merge, guard, copy));
            edits.iter().for_each(|edits| edits.add_to(seen));
            Ok(())
        })?;
        let outcome = self.commit(draft, edits, (&mut receipts, mark), &mut notices)?;
        let (from, name) = (base.id(), version.name.clone());
        let mut done = CheckedIn {
            version: name,
            outcome,
            from,
            to: from,
            refreshed: Vec::new(),
            notices,
            seen,
        };
        if !done.outcome.conflicts.is_empty() || preview.dry_run {
            return Ok(done);
        }
        let (state, before) = (done.outcome.state, position.clone());
        position.path = real_path(self.path).display().to_string();
        let pin = pin_name(&position.path);
        let refresh = || {
            head = state.map_or(Ok(head), |state| db.snapshot_of(state))?;
            position.move_to(db, &version, &head)?;
            let is_whole = touched.len() == position.layers.len()
                && touched.iter().all(|touched| touched.layer.has_same_columns());
            if position != before || mark.is_some() || !is_whole {
                // Until the file has committed, it may be at either state.
                hold(db, &pin, from.min(head.id()), Keeps::Onward)?;
                position.spent = receipts.spent;
                let mut refresh = Refresh::new(&mut editor, &head, &position, self.progress);
                refresh.update_all(&position, &base, &touched)?;
                done.notices.append(&mut refresh.notices);
                done.refreshed = refresh.finish(&mut position)?;
                editor.commit()?;
            }
            hold(db, &pin, head.id(), Keeps::State)?;
            // A file that was copied leaves its pin to the original, and one that was moved does not.
            let old = pin_name(&before.path);
            if !Path::new(&before.path).exists()
                && old != pin
                && db.pins()?.iter().any(|pin| pin.name == old)
            {
                db.release_pin(&old)?;
            }
            discard(db, &position.spent).map(|()| head.id())
        };
        done.to = refresh().map_err(|error| after_commit(error, state))?;
        Ok(done)
    }

    fn commit(
        &self,
        mut draft: Draft,
        mut edits: Vec<Edits<'_>>,
        (receipts, mark): (&mut Receipts, Option<journal::Mark>),
        notices: &mut Vec<String>,
    ) -> Result<Outcome> {
        let options = self.options;
        let terms = Terms {
            db: self.db,
            merge: options.merge,
            place: Place::of_file(self.path),
            is_checkin: true,
            guard: options.guard,
            copy: options.copy,
            repeats_edits: options.base.is_some(),
            dry_run: options.preview.dry_run,
            batch: None,
        };
        let taken = receipts.take_earlier(&mut edits);
        let mut returned = Returned::new(edits)?;
        let conflicts = returned.merge(&mut draft, &terms, taken)?;
        if !conflicts.is_empty() {
            return Ok(Outcome { conflicts, ..Outcome::default() });
        }
        notices.append(&mut returned.notices);
        returned.add_receipts(&mut draft, &terms);
        if let Some(mark) = mark {
            receipts.issue(&mut draft, mark, &returned);
        }
        let file = self.path.file_name().unwrap_or_default().display();
        let message = options.message.clone().unwrap_or_else(|| format!("Check in {file}"));
        let outcome = if terms.dry_run { draft.dry_run() } else { draft.commit(&message) };
        Ok(returned.with_renumbered(outcome.map_err(|error| returned.explain(error))?))
    }
}

/// Says that the edits are safe, if they have made a state.
fn after_commit(error: Error, state: Option<StateId>) -> Error {
    let Some(state) = state else { return error };
    error
        .and_hint(format!("the edits are in state {state}, and checking in again finishes the job"))
}
