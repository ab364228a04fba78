//! Saved views: named queries that are part of a state's schema.
//!
//! Core stores, compares and merges a view's text, and never reads it. A view has no rows and is
//! known by its name alone. It shares one namespace with the tables.

use geostrata_model::{Error, Result, folded};

use crate::named::rowless_diff;
use crate::{SavedView, Schema, SchemaChange, Snapshot, TableDiff, Workspace};

impl Schema {
    /// The view with this name, whatever the case.
    pub fn find_view(&self, name: &str) -> Option<&SavedView> {
        self.views.iter().find(|view| view.is_named(name))
    }

    /// Adds a view, or replaces the one of its name.
    pub(crate) fn put_view(&mut self, view: SavedView) {
        self.remove_view(&view.name);
        let place = self.views.partition_point(|other| folded(&other.name) < folded(&view.name));
        self.views.insert(place, view);
    }

    pub(crate) fn remove_view(&mut self, name: &str) {
        self.views.retain(|view| !view.is_named(name));
    }

    /// Fails if a table and a view have the same name.
    pub(crate) fn require_distinct_names(&self) -> Result<()> {
        match self.views.iter().find(|view| self.find(&view.name).is_some()) {
            Some(view) => Err(Error::refused(format!(
                "a table and a view would both be called {}",
                view.name
            ))
            .with_hint("rename the table, or drop one of them")),
            None => Ok(()),
        }
    }
}

impl Workspace {
    /// Saves a view, in place of any view of that name. Whether its query runs is not checked.
    pub fn save_view(&mut self, view: SavedView) -> Result<()> {
        crate::edit::check_name("view", &view.name)?;
        if let Some(table) = self.schema().find(&view.name) {
            return Err(Error::refused(format!("there is a table {:?} already", table.name)));
        }
        self.work.schema_mut().put_view(view);
        Ok(())
    }

    /// Drops a view. Earlier states still have it.
    pub fn drop_view(&mut self, name: &str) -> Result<()> {
        if self.schema().find_view(name).is_none() {
            return Err(Error::not_found(format!("there is no view {name:?}")));
        }
        self.work.schema_mut().remove_view(name);
        Ok(())
    }
}

impl Snapshot {
    /// The views that differ from this state to `to`, dropped ones first.
    pub(crate) fn diff_views(&self, to: &Self) -> Result<Vec<TableDiff>> {
        if self.schema.views == to.schema.views {
            return Ok(Vec::new());
        }
        let dropped = self.schema.views.iter().filter(|it| to.schema.find_view(&it.name).is_none());
        let mut changes = Vec::from_iter(dropped.map(|view| (view, SchemaChange::DropView)));
        for view in &to.schema.views {
            let query = view.query.clone();
            match self.schema.find_view(&view.name) {
                None => changes.push((view, SchemaChange::CreateView { query })),
                Some(old) if old == view => {}
                Some(old) => changes
                    .push((view, SchemaChange::ReplaceView { from: old.query.clone(), query })),
            }
        }
        changes.into_iter().map(|(view, change)| rowless_diff(&view.name, change)).collect()
    }
}
