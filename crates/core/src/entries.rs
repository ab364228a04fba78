//! What features keep in the catalog, such as formats, settings and accounts. None of it makes a state.

use geostrata_model::Result;

use crate::Database;

impl Database {
    /// The entry of a kind with this name.
    pub fn entry(&self, kind: &str, name: &str) -> Result<Option<String>> {
        self.store.catalog.recall(|tx| tx.entry(kind, name))
    }

    /// The names and values of all the entries of one kind.
    pub fn entries(&self, kind: &str) -> Result<Vec<(String, String)>> {
        self.store.catalog.recall(|tx| tx.entries(kind))
    }

    /// Stores an entry durably, or with no value deletes it.
    pub fn set_entry(&self, kind: &str, name: &str, value: Option<&str>) -> Result<()> {
        self.store.catalog.write(|tx| tx.set_entry(kind, name, value))
    }

    /// Replaces an entry by what `change` makes of it, with no other write in between, and
    /// returns that. `change` must not write to the database.
    pub fn update_entry(
        &self,
        kind: &str,
        name: &str,
        change: impl FnOnce(Option<String>) -> Result<Option<String>>,
    ) -> Result<Option<String>> {
        self.store.catalog.write(|tx| {
            let value = change(tx.entry(kind, name)?)?;
            tx.set_entry(kind, name, value.as_deref()).map(|()| value)
        })
    }

    /// Deletes the entries of one kind whose values `keep` turns down.
    pub fn retain_entries(&self, kind: &str, keep: impl Fn(&str) -> bool) -> Result<()> {
        self.store.catalog.write(|tx| {
            let mut unwanted = tx.entries(kind)?.into_iter().filter(|(_, value)| !keep(value));
            unwanted.try_for_each(|(name, _)| tx.set_entry(kind, &name, None))
        })
    }
}
