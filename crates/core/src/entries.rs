//! What features keep in the catalog, such as formats, settings and accounts. None of it makes a state.

use std::marker::PhantomData;

use geostrata_model::{Error, ErrorKind, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};

use crate::store::catalog::Tx;
use crate::{Database, Draft};

/// A type whose values the catalog keeps by name. They are stored as JSON.
pub trait CatalogEntry: Serialize + DeserializeOwned {
    /// What its entries are stored under. No other type may have the same kind.
    const KIND: &str;
    /// Whether it serializes to a string, which is then stored as it is, without JSON's quotes.
    const IS_TEXT: bool = false;
}

fn encode<T: CatalogEntry>(entry: &T) -> String {
    match json!(entry) {
        Json::String(text) if T::IS_TEXT => text,
        other => other.to_string(),
    }
}

fn decode<T: CatalogEntry>(name: &str, text: String) -> Result<T> {
    let entry = match T::IS_TEXT {
        true => serde_json::from_value(Json::String(text)),
        false => serde_json::from_str(&text),
    };
    entry.map_err(|cause| {
        let message = format!("the catalog's {} entry {name:?} cannot be read", T::KIND);
        Error::new(ErrorKind::Damaged, message).because(cause)
    })
}

impl Tx<'_> {
    pub(crate) fn get_entry<T: CatalogEntry>(&self, name: &str) -> Result<Option<T>> {
        self.entry(T::KIND, name)?.map(|text| decode(name, text)).transpose()
    }

    pub(crate) fn put_entry<T: CatalogEntry>(&self, name: &str, entry: Option<&T>) -> Result<()> {
        self.set_entry(T::KIND, name, entry.map(encode).as_deref())
    }
}

/// The entries of one type in a database. Each write is durable when it returns.
pub struct Entries<'a, T>(&'a Database, PhantomData<T>);

impl<T: CatalogEntry> Entries<'_, T> {
    /// The entry with this name.
    pub fn get(&self, name: &str) -> Result<Option<T>> {
        self.0.store.catalog.recall(|tx| tx.get_entry(name))
    }

    /// All of them, in order of their names.
    pub fn list(&self) -> Result<Vec<T>> {
        self.containing("")
    }

    /// Those whose stored form contains `text`. The others are not decoded.
    pub fn containing(&self, text: &str) -> Result<Vec<T>> {
        let found = self.0.entries(T::KIND)?.into_iter().filter(|(_, it)| it.contains(text));
        found.map(|(name, stored)| decode(&name, stored)).collect()
    }

    /// Those whose names start with `prefix`, each with the rest of its name.
    pub fn under(&self, prefix: &str) -> Result<Vec<(String, T)>> {
        let mut found = Vec::new();
        for (name, stored) in self.0.entries(T::KIND)? {
            if let Some(rest) = name.strip_prefix(prefix) {
                found.push((rest.to_owned(), decode(&name, stored)?));
            }
        }
        Ok(found)
    }

    /// Stores an entry, in place of any with this name.
    pub fn set(&self, name: &str, entry: &T) -> Result<()> {
        self.0.store.catalog.write(|tx| tx.put_entry(name, Some(entry)))
    }

    /// Deletes the entry with this name, if there is one.
    pub fn remove(&self, name: &str) -> Result<()> {
        self.0.set_entry(T::KIND, name, None)
    }

    /// Has `change` edit, add or take an entry with no other write in between, and returns its
    /// result. If it fails, nothing is stored. It must not write to the database.
    pub fn update<R>(
        &self,
        name: &str,
        change: impl FnOnce(&mut Option<T>) -> Result<R>,
    ) -> Result<R> {
        self.0.store.catalog.write(|tx| {
            let mut entry = tx.get_entry(name)?;
            let result = change(&mut entry)?;
            tx.put_entry(name, entry.as_ref()).map(|()| result)
        })
    }

    /// Deletes those that `keep` turns down. One that cannot be read is left as it is.
    pub fn retain(&self, keep: impl Fn(&T) -> bool) -> Result<()> {
        self.0.store.catalog.write(|tx| {
            for (name, stored) in tx.entries(T::KIND)? {
                if decode(&name, stored).is_ok_and(|entry| !keep(&entry)) {
                    tx.set_entry(T::KIND, &name, None)?;
                }
            }
            Ok(())
        })
    }
}

impl Draft {
    /// Has the commit store an entry in the same transaction as the state, or alone if the changes
    /// come to nothing.
    pub fn put_entry<T: CatalogEntry>(&mut self, name: &str, entry: &T) {
        self.set_entry(T::KIND, name, &encode(entry));
    }
}

impl Database {
    /// The entries of one type.
    pub fn entries_of<T: CatalogEntry>(&self) -> Entries<'_, T> {
        Entries(self, PhantomData)
    }

    /// The text of an entry whose kind is known only at run time.
    pub fn entry(&self, kind: &str, name: &str) -> Result<Option<String>> {
        self.store.catalog.recall(|tx| tx.entry(kind, name))
    }

    /// The names and texts of all the entries of such a kind.
    pub fn entries(&self, kind: &str) -> Result<Vec<(String, String)>> {
        self.store.catalog.recall(|tx| tx.entries(kind))
    }

    /// Stores the text of such an entry durably, or with no text deletes it.
    pub fn set_entry(&self, kind: &str, name: &str, value: Option<&str>) -> Result<()> {
        self.store.catalog.write(|tx| tx.set_entry(kind, name, value))
    }
}
