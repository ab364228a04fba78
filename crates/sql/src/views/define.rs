//! CREATE VIEW and DROP VIEW. The caller takes back the changes of one that fails.

use datafusion::sql::sqlparser::ast::{CreateTableOptions, CreateView, ObjectName};
use geostrata_core::{SavedView, Workspace};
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

/// Saves a view, and fails unless its query can be planned. `view` has the name and the query as written.
pub(crate) fn create(
    sql: &Sql,
    statement: &CreateView,
    view: SavedView,
    draft: &mut Workspace,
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
    draft.save_view(view.clone())?;
    ViewReader::new(sql, draft.snapshot(), &view).map(|_| ())
}

pub(crate) fn drop(names: &[ObjectName], if_exists: bool, draft: &mut Workspace) -> Result<()> {
    for name in names {
        let name = simple(name)?;
        if draft.schema().find(name).is_some() {
            return Err(Error::invalid(format!("{name} is a table, not a view")));
        }
        if !if_exists || draft.schema().find_view(name).is_some() {
            draft.drop_view(name)?;
        }
    }
    Ok(())
}
