//! Making references whole after a window that left rows out.
//!
//! The reference server filters on a row's latest change, so a row that has changed again since a
//! window's end is missing from the window. Its children can arrive without it, and it can stay
//! here as the child of a row that the window deletes.

use std::collections::HashSet;

use arrow::array::{Array, ArrayRef};
use geostrata_core::{Alteration, Draft, Filter, Rule, TableView};
use geostrata_model::convert::convert_or_null;
use geostrata_model::{OnDelete, Result, Rows, Value};

use super::follower::{Follower, Gathered, Key, Reading, digest};
use super::source::{Parameters, Source, Versions};
use crate::resource::Resource;

struct Repair<'a> {
    draft: &'a mut Draft,
    source: &'a Source<'a>,
    /// The change version to read at, on a server that can.
    at: Option<u64>,
    /// Each row is asked for once, so that the repair ends.
    asked: HashSet<(String, u128)>,
    fetched: u64,
}

/// Fetches missing parents, and the children of those that the server no longer has. Returns how
/// many rows it fetched. A reference that is still broken then leads to a row that this client may
/// not read, and is no longer checked.
pub(super) fn repair(
    draft: &mut Draft,
    source: &Source<'_>,
    followers: &mut [Follower],
    newest: &Versions,
    notices: &mut Vec<String>,
) -> Result<u64> {
    let at = newest.position.is_some().then_some(newest.newest);
    if at.is_some() && followers.iter().all(|follower| follower.reading != Reading::Aside) {
        return Ok(0);
    }
    let mut links = Vec::new();
    for (child, follower) in followers.iter().enumerate() {
        for (parent, columns) in follower.resource.foreign_keys(draft.schema()) {
            let parent = followers.iter().position(|other| other.resource.table.is(parent));
            links.extend(parent.map(|parent| (child, parent, columns)));
        }
    }
    let mut repair = Repair { draft, source, at, asked: HashSet::new(), fetched: 0 };
    loop {
        let (before, mut broken) = (repair.asked.len(), Vec::new());
        for (child, parent, columns) in links.iter().rev() {
            if !followers[*child].wrote && !followers[*parent].lost {
                continue;
            }
            let parents = repair.draft.snapshot().table(&followers[*parent].resource.table.name)?;
            let orphans = orphans(repair.draft, &followers[*child].resource, columns, &parents)?;
            broken.extend((!orphans.is_empty()).then_some((*child, *parent, columns)));
            let found =
                repair.fetch(&mut followers[*parent], orphans.iter().map(|(_, key)| key))?;
            let stale = orphans.iter().filter(|(_, parent)| !found.contains(&digest(parent)));
            repair.refresh(&mut followers[*child], stale.map(|(key, _)| key))?;
        }
        if repair.asked.len() == before {
            for (child, parent, columns) in broken {
                let (child, parent) =
                    (&followers[child].resource.table, &followers[parent].resource.table.name);
                let columns = columns.iter().map(|&at| child.columns[at].name.clone()).collect();
                let rule = Rule::References(columns, parent.clone(), OnDelete::Refuse);
                repair.draft.alter_table(&child.name, Alteration::Unconstrain(rule))?;
                notices.push(format!(
                    "{} refers to rows of {parent} that this client may not read, so that reference is no longer checked",
                    child.name
                ));
            }
            return Ok(repair.fetched);
        }
    }
}

impl Repair<'_> {
    fn is_new(&mut self, follower: &Follower, key: &Key) -> bool {
        self.asked.insert((follower.resource.table.name.clone(), digest(key)))
    }

    /// Writes the rows with some keys as the server has them. Returns the digests of those keys
    /// that it has.
    fn fetch<'k>(
        &mut self,
        follower: &mut Follower,
        keys: impl Iterator<Item = &'k Key>,
    ) -> Result<HashSet<u128>> {
        let keys: Vec<&Key> = keys.filter(|key| self.is_new(follower, key)).collect();
        self.read(follower, &keys)
    }

    /// Like [`fetch`](Self::fetch), and deletes the rows that the server does not have.
    fn refresh<'k>(
        &mut self,
        follower: &mut Follower,
        keys: impl Iterator<Item = &'k Key>,
    ) -> Result<()> {
        let keys: Vec<&Key> = keys.filter(|key| self.is_new(follower, key)).collect();
        let found = self.read(follower, &keys)?;
        let gone = keys.into_iter().filter(|key| !found.contains(&digest(key)));
        follower.remove(self.draft, &gone.cloned().collect::<Vec<_>>())
    }

    fn read(&mut self, follower: &mut Follower, keys: &[&Key]) -> Result<HashSet<u128>> {
        let (resource, mut found) = (&follower.resource, HashSet::new());
        let mut gathered = Gathered::new(&resource.table);
        for &key in keys {
            let names = resource.key().map(|column| resource.names[column].clone());
            let mut filter: Parameters = names.zip(key.iter().map(Value::to_string)).collect();
            filter.extend(self.at.map(|at| ("maxChangeVersion".to_owned(), at.to_string())));
            let read = self.source.each((&follower.address, ""), &filter, |document| {
                gathered.add(resource, document, |given| given == key && found.insert(digest(key)))
            });
            read.map_err(|error| error.in_table(&resource.table.name))?;
        }
        gathered.stage(self.draft, &resource.table.name)?;
        follower.wrote |= !found.is_empty();
        self.fetched += found.len() as u64;
        Ok(found)
    }
}

/// The keys of the rows whose `columns` refer to no row of `parents`, with what they refer to.
fn orphans(
    draft: &Draft,
    child: &Resource,
    columns: &[usize],
    parents: &TableView,
) -> Result<Vec<(Key, Key)>> {
    let mut read: Vec<usize> = child.key().chain(columns.iter().copied()).collect();
    read.sort_unstable();
    read.dedup();
    let names = read.iter().map(|&column| child.table.columns[column].name.clone()).collect();
    let filter = Filter { columns: Some(names), ..Filter::default() };
    let scan = draft.snapshot().table(&child.table.name)?.scan(&filter)?;
    let (types, mut orphans) = (parents.table().key_columns(), Vec::new());
    for part in 0..scan.parts() {
        for batch in scan.read(part)? {
            let batch = batch?;
            let cells = |column: usize| {
                (
                    batch.column(read.partition_point(|&at| at < column)),
                    child.table.columns[column].ty,
                )
            };
            let targets = columns.iter().map(|&column| cells(column)).zip(&types);
            let targets: Vec<ArrayRef> =
                targets.map(|((array, ty), key)| convert_or_null(array, ty, key.ty)).collect();
            for (row, exists) in parents.has_keys(&targets)?.into_iter().enumerate() {
                if !exists && targets.iter().all(|array| array.is_valid(row)) {
                    let own = child.key().map(cells).map(|(array, ty)| Value::at(array, ty, row));
                    let target =
                        targets.iter().zip(&types).map(|(a, key)| Value::at(a, key.ty, row));
                    orphans.push((own.collect(), target.collect()));
                }
            }
        }
    }
    Ok(orphans)
}
