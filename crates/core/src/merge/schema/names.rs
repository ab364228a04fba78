//! Merging the names, aliases and descriptions of tables and of columns.

use std::collections::HashSet;
use std::sync::Arc;

use geostrata_model::{About, Column, Table};

use super::Merger;
use crate::merge::Side;
use crate::merge::conflict::Fingerprint;
use crate::merge::triple::{SIDES, Triple};

impl Merger<'_> {
    /// The alias and the description of a table or of one of its columns. Each merges like a cell.
    pub(super) fn about<T>(
        &mut self,
        table: &Arc<Table>,
        column: Option<&str>,
        triple: &Triple<T>,
        about: fn(&T) -> &About,
    ) -> About {
        let mut merge = |what: &str, part: fn(&About) -> &Option<String>| {
            let texts = Triple::new(SIDES.map(|side| part(about(triple[side].as_ref()?)).clone()));
            texts.agreed(Clone::clone).unwrap_or_else(|| {
                let [edit, target] =
                    [Side::Edit, Side::Target].map(|side| texts[side].clone().unwrap_or_default());
                let detail =
                    format!("the {what} is {edit:?} in the edit, and {target:?} in the target");
                let about = Fingerprint::default().with(column.unwrap_or_default());
                texts[self.conflict(table, column, detail, about).unwrap_or(Side::Target)].clone()
            })
        };
        About {
            alias: merge("alias", |about| &about.alias),
            description: merge("description", |about| &about.description),
        }
    }

    /// Names each table, or each column of `owner`, and leaves out those that lose their name.
    pub(super) fn name_all<T: Clone + Owner>(
        &mut self,
        triples: Vec<Triple<T>>,
        name: fn(&T) -> &String,
        owner: Option<&Arc<Table>>,
    ) -> Vec<(Triple<T>, String)> {
        let ask = |merger: &mut Self, triple: &Triple<T>, subject: &str, detail: String| {
            let table = owner.or_else(|| triple.all().find_map(T::as_table))?;
            merger.conflict(table, owner.map(|_| subject), detail, Fingerprint::default())
        };
        let mut named = Vec::new();
        for triple in triples {
            let called = |side| triple[side].as_ref().map(name).cloned();
            let agreed = triple.agreed(name).map(Option::<&String>::cloned).unwrap_or_else(|| {
                let [edit, target] =
                    [Side::Edit, Side::Target].map(|side| called(side).unwrap_or_default());
                let kept = ask(
                    self,
                    &triple,
                    &edit,
                    format!("the edit named it {edit}, and the target {target}"),
                );
                called(kept.unwrap_or(Side::Target))
            });
            named.extend(agreed.map(|name| (triple, name)));
        }
        let mut asked = HashSet::new();
        loop {
            let mut seen = std::collections::HashMap::new();
            let clash = named.iter().enumerate().find_map(|(index, (_, name))| {
                Some((seen.insert(name.to_lowercase(), index)?, index))
            });
            let Some((first, second)) = clash else { return named };
            let taken = named[first].1.clone();
            let is_view = self.sides.iter().any(|side| side.schema.find_view(&taken).is_some());
            let what = match owner {
                Some(_) => "different columns",
                None if is_view => "a table and a view",
                None => "different tables",
            };
            let mut kept = ask(
                self,
                &named[first].0,
                &taken,
                format!("the edit and the target have {what} called {taken}"),
            );
            if !asked.insert(taken.to_lowercase()) {
                // Resolutions that undo each other settle nothing.
                self.reopen_last_conflict();
                kept = None;
            }
            for index in [second, first] {
                match named[index].0.original(kept.unwrap_or(Side::Target)).map(name).cloned() {
                    Some(name) => named[index].1 = name,
                    None => drop(named.remove(index)),
                }
            }
        }
    }
}

/// Lets a conflict about a name say which table it is in.
pub(super) trait Owner {
    fn as_table(&self) -> Option<&Arc<Table>>;
}

impl Owner for Arc<Table> {
    fn as_table(&self) -> Option<&Arc<Table>> {
        Some(self)
    }
}

impl Owner for Column {
    fn as_table(&self) -> Option<&Arc<Table>> {
        None
    }
}
