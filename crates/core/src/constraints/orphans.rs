//! Finding the rows that refer to a row which is not there.

use std::collections::{HashMap, HashSet};

use geostrata_model::{Error, ErrorKind, Result};

use super::{Check, Offence, RowRef, Violation};
use crate::Snapshot;
use crate::key::{Key, Keys};
use crate::link::Link;

impl Check<'_> {
    pub(super) fn orphans(&self) -> Result<Vec<Offence>> {
        let link = self.after.schema.link(self.table, self.constraint);
        let link = link.filter(|link| link.parent.columns_by_id(link.to).len() == link.to.len());
        let link = link.ok_or_else(|| {
            let message = "it refers to a table or a column that would not exist";
            Error::new(ErrorKind::Constraint, message).in_table(&self.table.name)
        })?;
        let mut found = self.written_orphans(link)?;
        if let Some(diff) = self.diff.of(link.parent).filter(|_| self.held_before()) {
            let lost = link.lost(diff, false)?;
            let lost: HashMap<_, _> =
                lost.iter().map(|(target, key)| (Key(target), Key(key))).collect();
            if lost.is_empty() {
                return Ok(found);
            }
            let view = self.after.view(self.table)?;
            for (children, targets) in link.referrers(&view, &lost.keys().copied().collect())? {
                let pairs = children.iter().zip(targets.iter()).take(self.limit);
                found.extend(pairs.map(|(child, target)| {
                    (RowRef::new(self.table, child), Some(RowRef::new(link.parent, lost[&target])))
                }));
            }
            found.sort_by(|a, b| a.0.key.cmp(&b.0.key));
            found.dedup_by(|a, b| a.0.key == b.0.key);
        }
        Ok(found)
    }

    fn written_orphans(&self, link: Link<'_>) -> Result<Vec<Offence>> {
        let unheld = |wanted: Keys| match wanted.is_empty() {
            true => Ok(wanted),
            false => link.unheld(&self.after.view(link.parent)?, wanted),
        };
        // A key is looked up part by part. Any other column is searched once for all of them.
        let all_unheld = (!link.is_to_key()).then(|| {
            let parts =
                self.suspects(&self.columns, |view, rows| Ok(vec![link.targets(view, &rows)?]))?;
            unheld(Keys::sorted(parts.iter().flat_map(|targets| targets.iter())))
        });
        let all_unheld = all_unheld.transpose()?;
        self.suspects(&self.columns, |view, rows| {
            let targets = link.targets(view, &rows)?;
            let unheld =
                all_unheld.clone().map_or_else(|| unheld(Keys::sorted(targets.iter())), Ok)?;
            let unheld: HashSet<Key<'_>> = unheld.iter().collect();
            let is_orphan = |&row: &usize| {
                targets.is_given(row) && targets.key(row).is_none_or(|key| unheld.contains(&key))
            };
            let offence = |row| {
                let parent = targets.key(row).filter(|_| link.is_to_key());
                (
                    RowRef::new(self.table, rows.keys.get(row)),
                    parent.map(|key| RowRef::new(link.parent, key)),
                )
            };
            Ok((0..rows.picks.len()).filter(is_orphan).take(self.limit).map(offence).collect())
        })
    }
}

impl Violation {
    /// Finds out which row an orphan in `at` means, if one of some other states has it. Only a
    /// reference to the key says so itself.
    pub fn find_parent(&mut self, at: &Snapshot, others: &[Snapshot]) -> Result<()> {
        let table = &self.row.table;
        let Some(link) = at.schema.link(table, &self.constraint).filter(|_| self.other.is_none())
        else {
            return Ok(());
        };
        let view = at.view(table)?;
        let target: Keys = link.targets(&view, &view.lookup(self.row.keys())?)?.iter().collect();
        for other in others.iter().filter(|other| other.schema.counterpart(link.parent).is_some()) {
            if let Some((keys, _)) =
                link.holders(&other.view(link.parent)?, target.clone())?.first()
            {
                self.other = keys.iter().next().map(|key| RowRef::new(link.parent, key));
                break;
            }
        }
        Ok(())
    }
}
