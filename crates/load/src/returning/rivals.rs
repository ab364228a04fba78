//! Telling a file from the other exports that have gone out under its name.
//!
//! A sidecar is tied to its file only by that name, so it also keeps the records that it replaced.
//! A file that is nearer to one of those than to the newest is probably that export. Against the
//! newest, all the work that was done between the two would count as undone in it.

use geostrata_core::Filter;
use geostrata_formats::Layer;
use geostrata_model::{Error, Result, Value, hint};

use super::{Edits, Finder, Lacking, Source};
use crate::{Guard, Silent};

/// How many cells, new rows and deleted rows differ from what went out.
fn distance(edits: &Edits<'_>) -> usize {
    let rows = edits.rows().iter();
    let cells = rows.map(|row| if row.origin.is_some() { row.cells.len().max(1) } else { 1 });
    cells.sum::<usize>() + edits.list.deleted.len()
}

/// The rows with some keys, as they went out.
fn rows_of(source: &Source<'_>, keys: &[Vec<Value>]) -> Result<Vec<Vec<Value>>> {
    let filter = Filter { keys: Some(keys.to_vec()), extent: source.extent, ..Filter::default() };
    source.view(&source.base)?.scan(&filter)?.values()
}

impl Finder<'_> {
    /// Fails if a layer has fewer edits against one of its source's rivals than the given ones.
    pub(super) fn require_no_nearer_export(
        &self,
        (source, layer): (&Source<'_>, &dyn Layer),
        edits: &Edits<'_>,
    ) -> Result<()> {
        if self.guard == Guard::Confirmed || source.rivals.is_empty() || distance(edits) == 0 {
            return Ok(());
        }
        let rows = edits.rows().iter().map(|row| row.origin.as_ref().unwrap_or(&row.key));
        let keys = rows.chain(&edits.list.deleted).filter(|key| !key.contains(&Value::Null));
        let keys = Vec::from_iter(keys.cloned());
        let ours = rows_of(source, &keys)?;
        let lenient =
            Finder { guard: Guard::Confirmed, lacking: Lacking::Leave, progress: &Silent, ..*self };
        // One whose state has been pruned, or that the file does not fit at all, is no rival.
        for rival in source.rivals.iter().filter_map(|record| source.with_record(self.db, record)) {
            let is_nearer = rows_of(&rival, &keys).is_ok_and(|theirs| theirs != ours)
                && lenient.find(&rival, layer).is_ok_and(|it| distance(&it) < distance(edits));
            if is_nearer {
                let state = rival.base.id().to_string();
                return Err(Error::refused(format!(
                    "several exports have had this name, and the file is more like the one of state {state} than the one that it is taken for"
                ))
                .with_hint(hint!(
                    "if it is that export, use " {strata import {base = &*state}}
                    "; if it is the newest, and undoes those changes on purpose, import it with " {force = true}
                )));
            }
        }
        Ok(())
    }
}
