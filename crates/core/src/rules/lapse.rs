//! An exception lapses when one of its rows is deleted or gets another key, so that it never covers
//! a later row that has the same key.

use std::collections::{BTreeMap, HashSet};

use geostrata_model::{Exception, Result, RowKey};

use super::{exceptions_of, without_exceptions};
use crate::key::Keys;
use crate::{Diff, Snapshot, parse_key};

impl Snapshot {
    /// Whether the changes that lie over the last state may have deleted a row.
    pub(crate) fn has_staged_deletes(&self) -> bool {
        let mut staged = self.staged.iter().skip(self.settled).flat_map(|(_, run)| run);
        staged.any(|segment| segment.has_tombstones())
    }

    /// Drops each exception that names a row which this state lacks, and an `earlier` one has. An
    /// exception for rows that are still to come, as from a schema file, stays.
    pub(crate) fn drop_lapsed_exceptions(&mut self, earlier: &[&Self]) -> Result<()> {
        let schema = self.schema.clone();
        let mut named = BTreeMap::<&str, Vec<&str>>::new();
        for row in schema.rules.iter().flat_map(|rule| &rule.exceptions).flat_map(|it| &it.rows) {
            named.entry(&row.table).or_default().push(&row.key);
        }
        let mut deleted = HashSet::new();
        for (name, texts) in named {
            let Some(table) = schema.find(name) else { continue };
            let encoded = |text| Keys::of_values(table, &parse_key(table, text).ok()?).ok();
            let rows = Vec::from_iter(texts.into_iter().filter_map(|it| Some((it, encoded(it)?))));
            let keys = Keys::sorted(rows.iter().map(|(_, key)| key.get(0)));
            let mut was_there = vec![false; keys.len()];
            for state in earlier {
                for (was_there, pick) in
                    was_there.iter_mut().zip(state.counterpart(table)?.find(&keys)?)
                {
                    *was_there |= pick.is_some();
                }
            }
            let now = self.view(table)?.find(&keys)?;
            for (text, key) in rows {
                let row = keys.seek(0, key.get(0));
                deleted.extend((was_there[row] && !now[row].is_some()).then_some((name, text)));
            }
        }
        if !deleted.is_empty() {
            let is_deleted = |row: &RowKey| deleted.contains(&(&*row.table, &*row.key));
            for rule in &mut self.schema_mut().rules {
                rule.exceptions.retain(|it| !it.rows.iter().any(is_deleted));
            }
        }
        Ok(())
    }

    /// Drops each exception of `before` that names a row which has since moved to another key, even
    /// if another row has taken its place.
    pub(crate) fn drop_exceptions_of_moved(&mut self, before: &Self) -> Result<()> {
        let moves = self.moves.get(before.moves.len()..).unwrap_or_default();
        if moves.is_empty() || before.schema.rules.iter().all(|rule| rule.exceptions.is_empty()) {
            return Ok(());
        }
        let mut lapsed = Vec::new();
        for table in &before.schema.tables {
            if !moves.iter().any(|moved| table.answers_to(moved.table)) {
                continue;
            }
            let moved = before.row_ids(table)?.differences(&self.row_ids(table)?);
            let moved = before.view(table)?.lookup(moved)?.present().keys;
            let has_moved = |row: &RowKey| {
                let key = parse_key(table, &row.key).and_then(|key| Keys::of_values(table, &key));
                table.is_named(&row.table) && key.is_ok_and(|key| moved.contains(key.get(0)))
            };
            let exceptions = before.schema.rules.iter().flat_map(|rule| &rule.exceptions);
            lapsed.extend(exceptions.filter(|it| it.rows.iter().any(has_moved)));
        }
        if !lapsed.is_empty() {
            for rule in &mut self.schema_mut().rules {
                rule.exceptions.retain(|it| !lapsed.contains(&it));
            }
        }
        Ok(())
    }

    /// Whether its views, domains and rules are those of `before`, but for exceptions that have gone
    /// with a row that `diff` changes. Whoever may change that row may so drop them.
    pub(crate) fn has_only_lapses(&self, before: &Self, diff: &Diff) -> Result<bool> {
        let (then, now) = (&before.schema, &self.schema);
        if then.views != now.views
            || then.domains != now.domains
            || then.rules.len() != now.rules.len()
        {
            return Ok(false);
        }
        let has_changed_row = |exception: &Exception| {
            for RowKey { table, key } in &exception.rows {
                let Some(diff) = now.find(table).and_then(|table| diff.of(table)) else { continue };
                let Ok(key) = parse_key(diff.table(), key) else { continue };
                if diff.row_change(&key)?.is_some() {
                    return Ok(true);
                }
            }
            Result::<_>::Ok(false)
        };
        for (then, now) in then.rules.iter().zip(&now.rules) {
            let mut dropped = exceptions_of(then);
            let is_old = |(id, it): (String, &Exception)| dropped.remove(&id) == Some(it);
            if without_exceptions(then) != without_exceptions(now)
                || !exceptions_of(now).into_iter().all(is_old)
            {
                return Ok(false);
            }
            for exception in dropped.values() {
                if !has_changed_row(exception)? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}
