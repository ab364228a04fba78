//! Moving in from an Esri geodatabase with its history: a state for each edit moment.

mod check;
mod class;
mod clock;
pub mod columns;
mod timeline;

use std::collections::BTreeSet;
use std::path::PathBuf;

use geostrata_core::{Database, Expect, Outcome, Workspace};
use geostrata_formats::ReadOptions;
use geostrata_model::{Error, Result, StateId, hint};
use jiff::Timestamp;

use self::class::Class;
use self::timeline::{Edit, Timeline};
use crate::{ImportOptions, Progress};

/// What importing archive classes did.
#[derive(Clone, Debug, Default)]
pub struct ImportedHistory {
    /// The last state, and the changes of all of them added up.
    pub outcome: Outcome,
    /// How many states were made.
    pub states: u64,
    /// How many of the edit moments the database had already.
    pub known: u64,
    /// What the user should know about how the files were taken.
    pub notices: Vec<String>,
}

/// Replays exported archive classes, interleaved by moment, as one state for each edit moment.
///
/// Every row is checked before the first state is made. Moments that the database has already are
/// passed over, so later exports can overlap earlier ones, and an interrupted import can be repeated.
pub fn import_archive(
    db: &Database,
    paths: &[PathBuf],
    options: &ImportOptions,
    progress: &dyn Progress,
) -> Result<ImportedHistory> {
    let version = options.version.as_deref().unwrap_or("default");
    let open = |path: &PathBuf| {
        options.framing.open_one_of(paths.len(), |framing| {
            let reading = ReadOptions { framing: framing.clone(), ..options.reading() };
            geostrata_formats::open(path, &reading)
        })
    };
    let files = paths.iter().map(open).collect::<Result<Vec<_>>>()?;
    let mut imported = ImportedHistory::default();
    // The tables take shape here first, which tells the types to read the files as.
    let mut rehearsal = Workspace::new(db.snapshot(version)?);
    let mut classes = Vec::new();
    for (path, layers) in paths.iter().zip(&files) {
        for layer in layers {
            imported.notices.extend(layer.info().notices.iter().cloned());
            let class = Class::new(path, layer.as_ref(), options, rehearsal.schema())?;
            class.prepare(&mut rehearsal, &mut imported.notices)?;
            classes.push(class);
        }
    }
    let sort =
        |class| Timeline::sort(class, &mut rehearsal, db.now(), progress, &mut imported.notices);
    let timelines = classes.iter().map(sort).collect::<Result<Vec<_>>>()?;
    let mut cursors = timelines.iter().map(Timeline::cursor).collect::<Result<Vec<_>>>()?;
    let (newest, mut prepared) = (db.state(db.newest_state()?)?, vec![false; classes.len()]);
    while let Some(moment) = cursors.iter().filter_map(|cursor| cursor.moment()).min() {
        let mut play = |workspace: &mut Workspace, prepared: &mut [bool]| -> Result<Vec<String>> {
            let mut authors = BTreeSet::new();
            for ((class, cursor), prepared) in classes.iter().zip(&mut cursors).zip(prepared) {
                if cursor.moment() == Some(moment) && !std::mem::replace(prepared, true) {
                    class.prepare(workspace, &mut Vec::new())?;
                }
                while let Some(Edit { written, deleted, editors }) = cursor.next_edit(moment)? {
                    authors.extend(editors);
                    workspace.delete_rows(&class.table, &deleted)?;
                    workspace.write(&class.table, &written, Expect::Any)?;
                }
            }
            Ok(Vec::from_iter(authors))
        };
        if newest.id != StateId::EMPTY && moment <= newest.moment {
            let mut then = Workspace::new(db.snapshot(&format!("{version}@{moment}"))?);
            play(&mut then, &mut vec![false; classes.len()])?;
            if then.base().diff(then.snapshot())?.counts().total() > 0 {
                return Err(too_old(moment, newest.id, newest.moment));
            }
            imported.known += 1;
            continue;
        }
        let mut replay = || {
            let mut draft = db.edit(version)?;
            draft.set_moment(moment)?;
            let authors = play(&mut draft, &mut prepared)?;
            if !authors.is_empty() {
                draft.set_author(authors.join(", "));
            }
            draft.commit(options.message.as_deref().unwrap_or("Import archived edits"))
        };
        let outcome = replay().map_err(|error| stopped(error, moment, imported.states))?;
        imported.add(outcome);
    }
    Ok(imported)
}

impl ImportedHistory {
    fn add(&mut self, outcome: Outcome) {
        self.states += u64::from(outcome.state.is_some());
        self.outcome.state = outcome.state.or(self.outcome.state);
        for change in outcome.changes {
            match self.outcome.changes.iter_mut().find(|total| total.id == change.id) {
                Some(total) => total.counts = total.counts + change.counts,
                None => self.outcome.changes.push(change),
            }
        }
    }
}

fn too_old(moment: Timestamp, newest: StateId, at: Timestamp) -> Error {
    Error::refused(format!("the archive has edits of {moment} that the database lacks, and its newest state, {newest}, is of {at}"))
        .with_hint(hint!(
            "history cannot be changed: import all the classes together into a new database, "
            "or import the present rows without " {archive}
        ))
}

fn stopped(error: Error, moment: Timestamp, states: u64) -> Error {
    error.and_hint(format!("this was at the edits of {moment}, after {states} states; running the import again carries on from there"))
}
