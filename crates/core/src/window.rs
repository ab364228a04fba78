//! Change windows: every key written between two change versions.

use geostrata_model::{Column, Error, ErrorKind, Result, StateId, Value};

use crate::store::segment::Interval;
use crate::view::{Changed, Grain, KeySet, Pair};
use crate::{Database, Filter, Scan, TableView, parallel};

/// The keys of one table that were written in a window, as they stand at its end.
///
/// Unlike a difference, it has a key that was changed and changed back, so a follower whose
/// windows overlap still ends up right.
pub struct Window {
    /// The written rows that exist at the end.
    pub rows: Scan,
    /// The written keys that have no row at the end.
    pub deleted: Vec<Vec<Value>>,
    /// The table at the end.
    pub view: TableView,
}

impl Database {
    /// What a version wrote to a table after change version `after`, up to and including `upto`.
    /// From zero, that is the whole table, which works after any prune.
    pub fn window(
        &self,
        version: &str,
        table: &str,
        after: StateId,
        upto: StateId,
    ) -> Result<Window> {
        let (line, end) = self.store.catalog.read(|tx| {
            let end = tx.as_of(&tx.version_named(version)?, tx.state(upto)?.id)?;
            let (mut line, mut next) = (Vec::new(), end);
            while after != StateId::EMPTY && next > after {
                let own = tx.own_states(
                    tx.state(next)?.version,
                    Interval { after, upto: next },
                    usize::MAX,
                )?;
                next = own
                    .last()
                    .map_or(StateId::EMPTY, |oldest| oldest.previous.min(StateId(oldest.id.0 - 1)));
                line.push(own);
            }
            Ok((line, end))
        })?;
        let view = self.snapshot_of(end)?.table(table)?;
        if after == StateId::EMPTY {
            return Ok(Window { rows: view.scan(&Filter::default())?, deleted: Vec::new(), view });
        }
        let keys = self.written_keys(&view, &line);
        // Last, so that a prune which ran meanwhile is noticed.
        let horizon = self.store.catalog.read(|tx| tx.horizon())?;
        if after < horizon {
            return Err(Error::new(
                ErrorKind::Pruned,
                format!("changes up to change version {horizon} have been pruned"),
            )
            .with_hint("start again from zero"));
        }
        let keys = keys?;
        let deleted = parallel::map(&keys.ranges(Grain::Probe)?, |range| {
            let found = view.lookup(keys.keys(range)?)?;
            let gone: Vec<usize> =
                (0..found.picks.len()).filter(|&index| !found.picks[index].is_some()).collect();
            found.keys.take(&gone).values(&view.table)
        })?;
        Ok(Window {
            rows: view.scan_keys(Some(keys), &Filter::default())?,
            deleted: deleted.concat(),
            view,
        })
    }

    /// `line` holds the window's states, version by version, each newest first.
    fn written_keys(&self, view: &TableView, line: &[Vec<crate::State>]) -> Result<KeySet> {
        let mut keys = KeySet::default();
        // Gathers every id that the table has had, since a restore can take one away.
        let mut table = (*view.table).clone();
        for own in line {
            let mut plain: Vec<Interval> = Vec::new();
            for (index, state) in own.iter().enumerate() {
                let previous = match own.get(index + 1) {
                    Some(previous) => previous.schema,
                    None => self.state(state.previous)?.schema,
                };
                if matches!(state.kind, crate::StateKind::Edit | crate::StateKind::Post)
                    && state.schema == previous
                {
                    match plain.last_mut().filter(|newer| newer.after == state.id) {
                        Some(newer) => newer.after = state.previous,
                        None => plain.push(Interval { after: state.previous, upto: state.id }),
                    }
                    continue;
                }
                // Rows that came from the parent, or with a table, were written by this state too.
                let (old, new) = (self.snapshot_of(state.previous)?, self.snapshot_of(state.id)?);
                let (old, new) = (old.counterpart(&view.table)?, new.counterpart(&view.table)?);
                let lost: Vec<_> = old.table.ids().filter(|&id| !table.answers_to(id)).collect();
                table.aliases.extend(lost);
                // A column that goes and comes back may be empty where a follower still has a value.
                let returns = |column: &Column| {
                    new.table.counterpart(column).is_none()
                        && view.table.counterpart(column).is_some()
                };
                let back =
                    old.table.columns.iter().any(returns).then_some(Pair { old: &new, new: &old });
                for pair in std::iter::once(Pair { old: &old, new: &new }).chain(back) {
                    for Changed { keys: changed, .. } in pair.map(Ok)? {
                        keys.add_keys(changed, view.row_bytes());
                    }
                }
            }
            for interval in plain {
                for segment in self.store.written(own[0].version, &table, interval)? {
                    keys.add(&segment, segment.written_in(interval)?);
                }
            }
        }
        Ok(keys)
    }
}
