//! CREATE VIEW and DROP VIEW.

use datafusion::sql::sqlparser::ast::{CreateTableOptions, CreateView, ObjectName};
use geostrata_core::{Draft, SavedView, Workspace};
use geostrata_model::{Error, Result};

use super::ViewReader;
use crate::Sql;

fn simple(name: &ObjectName) -> Result<&str> {
    let only = name.0.first().filter(|_| name.0.len() == 1).and_then(|part| part.as_ident());
    only.map(|ident| ident.value.as_str()).ok_or_else(|| {
        Error::invalid(format!("a view cannot be called {name}"))
            .with_hint("a name with a dot in it goes in double quotes")
    })
}

/// Saves a view once its query has been planned. `view` has the name and the query as written.
pub(crate) fn create(
    sql: &Sql,
    statement: &CreateView,
    view: SavedView,
    draft: &mut Draft,
) -> Result<()> {
    simple(&statement.name)?;
    let is_special = statement.materialized
        || statement.temporary
        || statement.secure
        || statement.or_alter
        || statement.params.is_some()
        || statement.comment.is_some()
        || statement.name_before_not_exists
        || statement.copy_grants
        || statement.with_no_schema_binding
        || statement.to.is_some()
        || !statement.cluster_by.is_empty()
        || statement.options != CreateTableOptions::None;
    if is_special {
        return Err(Error::invalid("this kind of view is not supported")
            .with_hint("write CREATE [OR REPLACE] VIEW name AS query"));
    }
    if view.name.contains('@') {
        return Err(Error::invalid("a view's name cannot have @, which starts a reference"));
    }
    match draft.schema().find_view(&view.name) {
        Some(_) if statement.if_not_exists => return Ok(()),
        Some(old) if !statement.or_replace => {
            return Err(Error::refused(format!("there is a view {:?} already", old.name))
                .with_hint("CREATE OR REPLACE VIEW changes it"));
        }
        _ => {}
    }
    // With the view in place, planning it also finds a cycle that it would close.
    let mut trial = Workspace::new(draft.snapshot().clone());
    trial.save_view(view.clone())?;
    ViewReader::new(sql, trial.snapshot(), &view)?;
    draft.save_view(view)
}

/// Drops all of the views, or none.
pub(crate) fn drop(names: &[ObjectName], if_exists: bool, draft: &mut Draft) -> Result<()> {
    let mut found = Vec::new();
    for name in names {
        let name = simple(name)?;
        if draft.schema().find(name).is_some() {
            return Err(Error::invalid(format!("{name} is a table, not a view")));
        }
        match draft.schema().find_view(name) {
            Some(_) if found.contains(&name) => {}
            Some(_) => found.push(name),
            None if if_exists => {}
            None => return Err(Error::not_found(format!("there is no view {name:?}"))),
        }
    }
    found.into_iter().try_for_each(|name| draft.drop_view(name))
}
