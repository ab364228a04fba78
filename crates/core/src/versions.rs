//! Creating, listing, changing and deleting versions.

use std::collections::HashMap;

use geostrata_model::{Error, Result, StateId, hint};

use crate::reference::check_name;
use crate::store::catalog::Tx;
use crate::{Counts, Database, Digest, Reference, TableCounts, Version, VersionId, Visibility};

/// A thousand versions that are far behind would each have to compare the same rows again.
const COMPARED_ROWS: u64 = 2000;

/// What deleting a version does about changes that it has not posted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Unposted {
    /// The version is not deleted.
    #[default]
    Refuse,
    /// They are given up.
    Discard,
}

/// What deleting a version did.
#[derive(Clone, Debug)]
pub struct Deletion {
    /// The unposted changes that were given up.
    pub changes: Vec<TableCounts>,
    /// Its children, which have moved up to its parent.
    pub children: Vec<Version>,
    /// After a dry run, the token that binds the deletion to what it has shown.
    pub seen: Option<String>,
}

/// The parts of a version to change.
#[derive(Clone, Debug, Default)]
pub struct VersionEdit {
    /// A new name.
    pub name: Option<String>,
    /// A new description.
    pub description: Option<String>,
    /// A new owner.
    pub owner: Option<String>,
    /// What others may do with it from now on.
    pub visibility: Option<Visibility>,
}

/// Where a version stands against its parent.
#[derive(Clone, Debug)]
pub struct VersionStatus {
    /// The version.
    pub version: Version,
    /// How many ancestors it has.
    pub depth: usize,
    /// The rows that it has changed since its base.
    pub ahead: Counts,
    /// How many changes it has made to table definitions since its base.
    pub ahead_schema: usize,
    /// The rows that its parent has changed since its base. Beyond 2,000 these are the totals of
    /// the parent's states, so that a row changed twice counts twice.
    pub behind: Counts,
    /// How many changes its parent has made to table definitions since its base.
    pub behind_schema: usize,
    /// The open conflicts between the two.
    pub conflicts: usize,
}

fn require_free(tx: &Tx<'_>, name: &str, owner: Option<VersionId>) -> Result<()> {
    check_name("version", name)?;
    match tx.find_version(name)?.filter(|other| Some(other.id) != owner) {
        Some(other) => Err(Error::refused(format!("there is a version {:?} already", other.name))
            .with_hint("choose another name; names ignore case")),
        None => Ok(()),
    }
}

/// For sorted spans, the totals of the states after the first that led to the second. A span is
/// left out if its first state is not among those.
fn recorded_totals(
    tx: &Tx<'_>,
    spans: &[(StateId, StateId)],
) -> Result<HashMap<(StateId, StateId), Counts>> {
    let (mut starts, mut totals) = (HashMap::<StateId, Vec<StateId>>::new(), HashMap::new());
    for &(from, to) in spans.iter().filter(|(from, to)| from != to) {
        starts.entry(to).or_default().push(from);
    }
    for (to, starts) in starts {
        let mut sum = Counts::default();
        for state in tx.line(to) {
            let state = state?;
            sum = sum + state.counts();
            if starts.binary_search(&state.previous).is_ok() {
                totals.insert((state.previous, to), sum);
            }
            if state.previous <= starts[0] {
                break;
            }
        }
    }
    Ok(totals)
}

impl Database {
    /// The version with this name.
    pub fn version(&self, name: &str) -> Result<Version> {
        self.store.catalog.recall(|tx| tx.version_named(name))
    }

    /// The version with this id, deleted or not.
    pub fn version_by_id(&self, id: VersionId) -> Result<Version> {
        self.store.catalog.recall(|tx| tx.version(id))
    }

    /// The versions as a tree: each is followed by its descendants, with their depths.
    pub fn versions(&self) -> Result<Vec<(Version, usize)>> {
        let mut children: HashMap<Option<VersionId>, Vec<Version>> = HashMap::new();
        for version in
            self.store.catalog.read(|tx| tx.all_versions())?.into_iter().filter(|v| !v.deleted)
        {
            children.entry(version.parent).or_default().push(version);
        }
        let mut below = |parent, depth| {
            children.remove(&parent).into_iter().flatten().rev().map(move |v| (v, depth))
        };
        let (mut tree, mut stack): (Vec<_>, Vec<_>) = (Vec::new(), below(None, 0).collect());
        while let Some((version, depth)) = stack.pop() {
            stack.extend(below(Some(version.id), depth + 1));
            tree.push((version, depth));
        }
        Ok(tree)
    }

    /// The tree of [`versions`](Self::versions), with changes ahead and behind, and conflicts.
    pub fn version_statuses(&self) -> Result<Vec<VersionStatus>> {
        let tree = self.versions()?;
        let heads: HashMap<VersionId, StateId> =
            tree.iter().map(|(version, _)| (version.id, version.head)).collect();
        let target =
            |version: &Version| version.parent.map_or(version.base, |parent| heads[&parent]);
        let measure = |&(from, to): &(StateId, StateId)| {
            if from == to {
                return Ok(Default::default());
            }
            let diff = self.snapshot_of(from)?.compare(&self.snapshot_of(to)?, None)?;
            Ok((
                diff.counts(),
                diff.tables_and_views().map(|table| table.schema_changes().len()).sum::<usize>(),
            ))
        };
        // Many versions share a base, and so are behind by the same changes.
        let mut spans: Vec<(StateId, StateId)> =
            tree.iter().map(|(version, _)| (version.base, target(version))).collect();
        spans.sort_unstable();
        spans.dedup();
        let recorded = self.store.catalog.read(|tx| recorded_totals(tx, &spans))?;
        let measure_parent = |span @ &(from, to): &(StateId, StateId)| {
            let Some(&recorded) = recorded.get(span).filter(|it| it.total() > COMPARED_ROWS) else {
                return measure(span);
            };
            Ok((
                recorded,
                usize::from(self.snapshot_of(from)?.schema != self.snapshot_of(to)?.schema),
            ))
        };
        let behinds: HashMap<_, _> =
            spans.iter().zip(crate::parallel::map(&spans, measure_parent)?).collect();
        crate::parallel::map(&tree, |(version, depth)| {
            let own = if version.parent.is_some() { version.head } else { version.base };
            let (ahead, behind) =
                (measure(&(version.base, own))?, behinds[&(version.base, target(version))]);
            let both_moved = ahead != Default::default() && behind != Default::default();
            let conflicts = if both_moved { self.conflicts_of(version, None)? } else { Vec::new() };
            Ok(VersionStatus {
                version: version.clone(),
                depth: *depth,
                ahead: ahead.0,
                ahead_schema: ahead.1,
                behind: behind.0,
                behind_schema: behind.1,
                conflicts: conflicts.iter().filter(|conflict| conflict.is_open()).count(),
            })
        })
    }

    /// Fails if a new version could not have this name.
    pub fn check_version_name(&self, name: &str) -> Result<()> {
        self.store.catalog.read(|tx| require_free(tx, name, None))
    }

    /// Creates a version from a reference, whose version becomes its parent.
    pub fn create_version(&self, name: &str, from: &str, description: &str) -> Result<Version> {
        self.create_version_at(name, &self.reference(from)?, description, Visibility::Public)
    }

    /// Creates a version at exactly the state that a reference was found to name.
    pub fn create_version_at(
        &self,
        name: &str,
        from: &Reference,
        description: &str,
        visibility: Visibility,
    ) -> Result<Version> {
        self.store.catalog.write(|tx| {
            require_free(tx, name, None)?;
            tx.require_kept(from.snapshot.id())?;
            if tx.version(from.version.id)?.deleted {
                let message = format!(
                    "version {} has been deleted, so it cannot be a parent",
                    from.version.name
                );
                return Err(Error::refused(message).with_hint(hint!(
                    "create a version, and bring that state into it with " {strata restore}
                )));
            }
            let owner = (&*self.author(), visibility);
            tx.insert_version(name, from.version.id, from.snapshot.id(), owner, description)
        })
    }

    /// Renames a version, or changes its description or owner.
    pub fn alter_version(&self, name: &str, edit: VersionEdit) -> Result<Version> {
        self.store.catalog.write(|tx| {
            let mut version = tx.version_named(name)?;
            if let Some(name) = edit.name {
                if version.parent.is_none() {
                    return Err(Error::refused("the root version is always called default"));
                }
                require_free(tx, &name, Some(version.id))?;
                version.name = name;
            }
            version.description = edit.description.unwrap_or(version.description);
            version.owner = edit.owner.unwrap_or(version.owner);
            if let Some(visibility) = edit.visibility.filter(|new| *new != version.visibility) {
                version.visibility = visibility;
                tx.forget_inherited_privacy(version.id)?;
            }
            if version.parent.is_none() && version.visibility == Visibility::Private {
                return Err(
                    Error::refused("default cannot be private").with_hint("make it protected")
                );
            }
            tx.update_version(&version).map(|()| version)
        })
    }

    /// Deletes a version and frees its name. Returns its children, which move up to its parent.
    /// Whoever could not see them before cannot see them there.
    pub fn delete_version(&self, name: &str, unposted: Unposted) -> Result<Vec<Version>> {
        Ok(self.remove_version(name, unposted)?.children)
    }

    /// Like [`delete_version`](Self::delete_version), with an account of what went.
    pub fn remove_version(&self, name: &str, unposted: Unposted) -> Result<Deletion> {
        let (version, _lock) = self.lock_version(self.version(name)?.id)?;
        if version.parent.is_none() {
            return Err(Error::refused("the root version cannot be deleted"));
        }
        let (name, changes) = (
            &version.name,
            self.snapshot_of(version.base)?.diff(&self.snapshot_of(version.head)?)?,
        );
        if !changes.is_empty() && unposted == Unposted::Refuse {
            let what = match changes.counts().total() {
                0 => "changes to table definitions".to_owned(),
                rows => format!("changes to {rows} row{}", if rows == 1 { "" } else { "s" }),
            };
            return Err(Error::refused(format!("version {name} has unposted {what}"))
                .with_hint(hint!("post them with " {strata post(version.name)} ", or give them up with " {force = true})));
        }
        self.store.catalog.write(|tx| {
            let mut children = tx.all_versions()?;
            children.retain(|child| !child.deleted && child.parent == Some(version.id));
            if !changes.is_empty() && !children.is_empty() {
                let names: Vec<&str> = children.iter().map(|child| child.name.as_str()).collect();
                return Err(Error::refused(format!(
                    "{} may build on the unposted changes of {name}",
                    names.join(", ")
                ))
                .with_hint("post or delete the children first"));
            }
            // Its visibility and owner can be altered without its lock.
            let version = tx.version(version.id)?;
            let ids = Vec::from_iter(children.iter().map(|child| child.id));
            let shown = ("delete", version.id, version.head, &version.owner, ids);
            let seen = self.preview.decide(|| Ok(Digest::of(shown)))?;
            let changes = changes.totals();
            if self.preview.dry_run {
                return Ok(Deletion { changes, children, seen });
            }
            for child in &mut children {
                tx.keep_hidden(child, &version)?;
                child.parent = version.parent;
                tx.update_version(child)?;
            }
            tx.clear_resolutions(version.id)?;
            tx.update_version(&Version { deleted: true, ..version })?;
            Ok(Deletion { changes, children, seen })
        })
    }
}
