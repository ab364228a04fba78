//! Whom a version is hidden from, and keeping it hidden when a version above it is deleted.
//!
//! A private version hides everything below it from all but its owner. When it is deleted, a child
//! with the same owner becomes private itself. That would show a child of another owner to that
//! owner, so such a child inherits the name of the deleted version's owner in a catalog entry.

use geostrata_model::Result;
use serde::{Deserialize, Serialize};

use crate::store::catalog::Tx;
use crate::{CatalogEntry, Database, Version, VersionId, Visibility};

/// The owners that a version has inherited. The entry is named by the version's id.
#[derive(Default, Serialize, Deserialize)]
struct Inherited(Vec<String>);

impl CatalogEntry for Inherited {
    const KIND: &str = "private-to";
}

impl Tx<'_> {
    fn inherited_privacy(&self, id: VersionId) -> Result<Vec<String>> {
        Ok(self.get_entry::<Inherited>(&id.0.to_string())?.unwrap_or_default().0)
    }

    /// The owners that a version is private to, apart from those of its ancestors.
    fn privacy_of(&self, version: &Version) -> Result<Vec<String>> {
        let mut owners = self.inherited_privacy(version.id)?;
        owners.extend((version.visibility == Visibility::Private).then(|| version.owner.clone()));
        Ok(owners)
    }

    /// Hides a child from those whom its parent, which is being deleted, hid it from. The caller
    /// stores the child.
    pub(crate) fn keep_hidden(&self, child: &mut Version, parent: &Version) -> Result<()> {
        let mut inherited = self.inherited_privacy(child.id)?;
        for owner in self.privacy_of(parent)? {
            if owner.to_lowercase() == child.owner.to_lowercase() {
                child.visibility = Visibility::Private;
            } else if !inherited.contains(&owner) {
                inherited.push(owner);
            }
        }
        let entry = (!inherited.is_empty()).then_some(Inherited(inherited));
        self.put_entry(&child.id.0.to_string(), entry.as_ref())
    }

    /// Leaves it to a version's own visibility, and its present ancestors', who sees it.
    pub(crate) fn forget_inherited_privacy(&self, id: VersionId) -> Result<()> {
        self.put_entry::<Inherited>(&id.0.to_string(), None)
    }
}

impl Database {
    /// The owners of the private versions that hide a version, deleted or not. Apart from admins,
    /// only someone who is every one of them sees it. If there are none, everyone does.
    pub fn private_to(&self, id: VersionId) -> Result<Vec<String>> {
        if id == VersionId::DEFAULT {
            return Ok(Vec::new());
        }
        // One transaction, so that a deletion cannot come between a child and its parent.
        self.store.catalog.recall(|tx| {
            let mut owners = Vec::new();
            let mut next = Some(id);
            while let Some(id) = next.filter(|&id| id != VersionId::DEFAULT) {
                let version = tx.version(id)?;
                owners.extend(tx.privacy_of(&version)?);
                // Parents are older, so even a damaged catalog cannot make this loop.
                next = version.parent.filter(|&parent| parent < id);
            }
            Ok(owners)
        })
    }
}
