//! Publishing the row states up to one state.

use geostrata_core::{Counts, RowStateFilter, Snapshot};
use geostrata_model::{ErrorKind, Result, StateId};
use jiff::{SignedDuration, Timestamp};

use super::Run;
use super::file::{self, Contents, Made, NewRows};
use crate::manifest::{self, Current, Manifest, Position};

impl Run<'_> {
    /// Publishes what lies between `manifest` and `upto`, and returns the new manifest.
    pub(super) fn advance(
        &mut self,
        current: &mut Option<Current>,
        manifest: Manifest,
        upto: &Snapshot,
    ) -> Result<Manifest> {
        let table = upto.schema().across_widening(&self.table).unwrap_or(&self.table).clone();
        let after = if manifest.pending.is_some() { StateId(upto.id().0 - 1) } else { upto.id() };
        let reached = self.pins.reached(&manifest)?;
        if reached > after.max(manifest.position.state) {
            return Err(manifest::overtaken(self.location));
        }
        // A snapshot that is imported with an early date must still come after what is published.
        let next =
            manifest.newest().and_then(|it| it.checked_add(SignedDuration::from_micros(1)).ok());
        let since = manifest.source.since.max(next);
        let filter = RowStateFilter { after: reached, since, columns: manifest.chosen_ids() };
        let (states, left_out) =
            manifest.row_states(upto, &table, filter).map_err(|error| match error.kind() {
                ErrorKind::Pruned => error.with_hint(
                    "the publication's pin has been released; publish to an empty location",
                ),
                _ => error,
            })?;
        for column in left_out {
            let notice = format!(
                "column {} has been dropped, so its earlier values are left out; \
                 a new publication can be made with its dropped columns",
                column.name
            );
            if !self.done.notices.contains(&notice) {
                self.done.notices.push(notice);
            }
        }

        let position = Position { state: upto.id(), token: upto.token() };
        let mut new = Manifest { position, pending: None, ..manifest.clone() };
        (new.source.table, new.source.table_id) = (table.name.clone(), table.id);
        (new.source.key_ids, new.source.version) = (table.key.clone(), self.version.name.clone());
        new.gaps.extend(states.gaps);
        let places =
            new.columns.extend(&states.periods).map_err(|error| error.in_table(&table.name))?;
        let counts: Counts = states.periods.iter().map(|period| period.counts).sum();
        let edited = || states.periods.iter().flat_map(|period| &period.edited).copied();
        let is_news =
            counts.total() > 0 || new.columns != manifest.columns || new.gaps != manifest.gaps;
        if !self.options.dry_run && !is_news && manifest.pending.is_none() {
            self.pins.advance(&manifest, upto.id())?;
            return Ok(manifest);
        }
        if !self.options.dry_run {
            if counts.total() > 0 || new.columns.fields() != manifest.columns.fields() {
                let rows = NewRows::new(&states.periods, &places, &new.columns)?;
                let contents = Contents {
                    groups: rows.groups.len(),
                    group: &|group| rows.group(group),
                    rows: counts.total(),
                    moments: edited().next().zip(edited().next_back()),
                };
                let made = file::make(self.location, &new, contents, self.progress)?;
                if manifest.pending.is_none() {
                    self.claim(
                        current,
                        Manifest { pending: Some(position), ..manifest.clone() },
                        states.oldest,
                    )?;
                }
                self.place(made, &mut new)?;
            }
            *current = Some(new.clone().write(self.location, current.as_ref())?);
        }

        let done = &mut *self.done;
        done.first |= manifest.files.is_empty();
        done.counts = done.counts + counts;
        done.moments += edited().count() as u64;
        (done.oldest, done.newest) =
            (done.oldest.or(edited().next()), edited().next_back().or(done.newest));
        let released = &new.columns.stored[manifest.columns.stored.len()..];
        done.released.extend(released.iter().map(|column| column.field.name.clone()));
        done.notices.extend(notices(&manifest, &new));
        if let Some(current) = current.as_ref().filter(|_| !self.options.dry_run) {
            self.wrote(&manifest, &current.manifest);
            self.pins.advance(&new, upto.id())?;
        }
        Ok(new)
    }

    fn claim(&self, current: &mut Option<Current>, claim: Manifest, oldest: StateId) -> Result<()> {
        // A pin that has been released, or was made for another spelling of the location, is back
        // before anything depends on it.
        self.pins.hold(&claim, oldest)?;
        *current = Some(claim.write(self.location, current.as_ref())?);
        Ok(())
    }

    /// Makes a file visible, and lists it in a manifest that is not written yet.
    pub(super) fn place(
        &self,
        Made { partial, file }: Made,
        manifest: &mut Manifest,
    ) -> Result<()> {
        self.location.finish(partial, &file.name)?;
        manifest.sequence += 1;
        manifest.files.push(file);
        Ok(())
    }

    pub(super) fn wrote(&mut self, old: &Manifest, new: &Manifest) {
        for file in new.files.iter().filter(|file| !old.files.contains(file)) {
            self.done.files.push(file.name.clone());
            self.done.bytes += file.seal.bytes;
        }
    }
}

/// What the owner may not expect of the step from `old` to `new`.
fn notices(old: &Manifest, new: &Manifest) -> Vec<String> {
    let (mut notices, now) = (Vec::new(), new.columns.at(Timestamp::MAX));
    for (place, stored) in new.columns.stored.iter().enumerate().skip(old.columns.stored.len()) {
        let name = &stored.field.name;
        let unasked = new.source.chosen.as_ref().is_some_and(|chosen| {
            new.columns.key.contains(name)
                && !chosen.names.iter().any(|it| stored.field.is_named(it))
        });
        match now.columns.iter().find(|column| column.stored == place) {
            None => notices.push(format!(
                "column {name} has been dropped, but its earlier values are published"
            )),
            Some(column) if column.field.name != *name => {
                notices.push(format!("column {} is named {name} in the files", column.field.name));
            }
            Some(_) if unasked => {
                notices.push(format!("column {name} is published too, as the key"))
            }
            Some(_) => {}
        }
    }
    for column in old.columns.definitions.last().into_iter().flat_map(|last| &last.columns) {
        if !now.columns.iter().any(|it| it.stored == column.stored) {
            let name = &column.field.name;
            notices.push(format!(
                "column {name} has been dropped, but its earlier values stay published"
            ));
        }
    }
    let gaps = new.gaps[old.gaps.len()..].iter();
    notices
        .extend(gaps.map(|gap| format!("history before {:.6} has been pruned in part", gap.end)));
    notices
}
