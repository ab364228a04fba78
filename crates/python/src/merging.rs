//! Versions, and what passes between them: reconcile, conflicts, resolve and post.

use geostrata::{
    ConflictFilter, Database, Error, Posting, Result, Scope, Unposted, Version, VersionEdit,
    VersionStatus, Visibility,
};
use geostrata_load::json::{self, Spelling, merged};
use geostrata_load::write_conflicts;
use pyo3::prelude::*;
use serde_json::Value as Json;

use crate::call::{raised, report};
use crate::database::written;
use crate::options::Options;

fn version_json(db: &Database, version: &Version) -> Result<Json> {
    let parent = version.parent.map(|parent| db.version_by_id(parent)).transpose()?;
    Ok(json::version(version, parent.as_ref().map(|parent| parent.name.as_str())))
}

fn visibility(given: &Options<'_, '_>) -> PyResult<Option<Visibility>> {
    use Visibility::{Private, Protected, Public};
    given
        .choice("visibility", &[("public", Public), ("protected", Protected), ("private", Private)])
}

/// Everything, some tables, or some rows of one table.
pub(crate) fn scope(given: &Options<'_, '_>) -> PyResult<Scope> {
    match (given.get::<Vec<String>>("table")?, given.keys()?) {
        (None, None) => Ok(Scope::All),
        (Some(tables), None) => Ok(Scope::Tables(tables)),
        (Some(mut tables), Some(keys)) if tables.len() == 1 => {
            Ok(Scope::Rows(tables.remove(0), keys))
        }
        _ => Err(raised(Error::invalid("keys go with one table"))),
    }
}

pub(crate) fn version(py: Python<'_>, db: &Database, given: &Options<'_, '_>) -> PyResult<String> {
    let name: String = given.need("name")?;
    report(py, |_| version_json(db, &db.version(&name)?))
}

pub(crate) fn versions(py: Python<'_>, db: &Database, _: &Options<'_, '_>) -> PyResult<String> {
    let describe = |it: &VersionStatus| -> Result<Json> {
        Ok(merged(version_json(db, &it.version)?, json::standing(it)))
    };
    report(py, |_| db.version_statuses()?.iter().map(describe).collect())
}

pub(crate) fn create_version(
    py: Python<'_>,
    db: &Database,
    given: &Options<'_, '_>,
) -> PyResult<String> {
    let (name, at) = (given.need::<String>("name")?, given.need::<String>("at")?);
    let about: String = given.need("description")?;
    let visibility = visibility(given)?.unwrap_or_default();
    report(py, |_| {
        version_json(db, &db.create_version_at(&name, &db.reference(&at)?, &about, visibility)?)
    })
}

pub(crate) fn alter_version(
    py: Python<'_>,
    db: &Database,
    given: &Options<'_, '_>,
) -> PyResult<String> {
    let name: String = given.need("name")?;
    let edit = VersionEdit {
        name: given.get("rename")?,
        description: given.get("description")?,
        owner: given.get("owner")?,
        visibility: visibility(given)?,
    };
    report(py, |_| version_json(db, &db.alter_version(&name, edit)?))
}

pub(crate) fn delete_version(
    py: Python<'_>,
    db: &Database,
    given: &Options<'_, '_>,
) -> PyResult<String> {
    let name: String = given.need("name")?;
    let unposted = if given.flag("force")? { Unposted::Discard } else { Unposted::Refuse };
    report(py, |_| Ok(db.delete_version(&name, unposted)?.into_iter().map(|it| it.name).collect()))
}

pub(crate) fn reconcile(
    py: Python<'_>,
    db: &Database,
    given: &Options<'_, '_>,
) -> PyResult<String> {
    let (version, options) = (given.need::<String>("version")?, given.merge()?);
    report(py, |_| Ok(written(&db.version(&version)?.name, &db.reconcile(&version, options)?)))
}

pub(crate) fn conflicts(
    py: Python<'_>,
    db: &Database,
    given: &Options<'_, '_>,
) -> PyResult<String> {
    let (version, by, out) =
        (given.need::<String>("version")?, given.by()?, given.destination("out")?);
    report(py, |_| {
        let mut conflicts = db.conflicts(&version, by)?;
        conflicts.sort_by_key(|conflict| !conflict.is_open());
        out.map(|to| write_conflicts(&conflicts, &to, db.now())).transpose()?;
        Ok(conflicts.iter().map(|conflict| json::conflict(conflict, Spelling::Plain)).collect())
    })
}

pub(crate) fn resolve(py: Python<'_>, db: &Database, given: &Options<'_, '_>) -> PyResult<String> {
    let (version, keep, by) = (given.need::<String>("version")?, given.keep()?, given.by()?);
    let (table, key, column) = (given.get("table")?, given.values("key")?, given.get("column")?);
    let filter = ConflictFilter { table, key, column, schema: given.flag("schema")? };
    if filter.table.is_none() && (filter.key.is_some() || filter.column.is_some() || filter.schema)
    {
        return Err(raised(Error::invalid("a key, a column or schema goes with a table")));
    }
    report(py, |_| Ok(json::resolved(&db.resolve(&version, &filter, keep, by)?, usize::MAX)))
}

pub(crate) fn post(py: Python<'_>, db: &Database, given: &Options<'_, '_>) -> PyResult<String> {
    let (name, message) = (given.need::<String>("version")?, given.get::<String>("message")?);
    let (scope, options) = (scope(given)?, given.merge()?);
    report(py, |_| {
        let version = db.version(&name)?;
        let parent = db.version_by_id(version.parent.unwrap_or(version.id))?;
        let posting = Posting { message: message.as_deref(), expect: None };
        Ok(written(&parent.name, &db.post_with(&name, &scope, options, posting)?))
    })
}
