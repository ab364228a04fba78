//! Changing a table's name and columns.

use geostrata_model::rows::MemoryRows;
use geostrata_model::{Field, Result, Type};

use super::Editor;
use super::define::ABOUT_COLUMNS;
use crate::gpkg::quoted;
use crate::gpkg::read::catalog::Catalog;
use crate::gpkg::types::{declared_name, split_length};
use crate::gpkg::write::geopackage::{complete_catalog, mark_json};
use crate::gpkg::write::plan::Plan;
use crate::{Output, Record};

/// The temporary table that holds the rows while theirs is made again.
const ASIDE: &str = "gpkgext_geostrata_aside";

impl Editor {
    /// Gives a table the name and the fields of `record`. `sources` names the present column of
    /// each field that has one, and `dropped` the columns to drop. Other columns stay.
    ///
    /// SQLite cannot change a type in place, nor follow a new name into the R-tree. The table is
    /// then made again, and loses any index or trigger that another program gave it.
    pub fn alter_table(
        &self,
        table: &str,
        record: &Record,
        sources: &[Option<String>],
        dropped: &[String],
    ) -> Result<()> {
        self.planned(record, |plan| {
            let same_type = |declared: &str, ty| {
                split_length(declared).0.eq_ignore_ascii_case(declared_name(ty, self.is_geopackage))
            };
            if table == plan.name && self.can_alter(&plan, sources, dropped, same_type)? {
                self.alter_columns(&plan, sources, dropped)
            } else {
                self.remake(table, record, sources, dropped)
            }
        })?;
        self.set_record(record)
    }

    fn remake(
        &self,
        table: &str,
        record: &Record,
        sources: &[Option<String>],
        dropped: &[String],
    ) -> Result<()> {
        let (mut whole, mut sources) = (record.clone(), sources.to_vec());
        let (geometries, rowid) = (self.geometries(table)?, self.rowid_name(table)?);
        for field in self.fields(table)? {
            let source = Some(field.name.clone());
            if field.name != rowid && !dropped.contains(&field.name) && !sources.contains(&source) {
                whole.fields.push(field);
                sources.push(source);
            }
        }
        let copied = whole.fields.iter().zip(&sources).filter_map(|(field, source)| {
            Some((Field { name: source.clone()?, ..field.clone() }, field.clone()))
        });
        let (old, new): (Vec<Field>, Vec<Field>) = copied.unzip();
        self.run(&format!("CREATE TEMP TABLE {ASIDE} AS SELECT * FROM {}", quoted(table)), [])?;
        self.drop_table(table)?;
        self.create_empty(&whole)?;
        let misfits = self.select((ASIDE, "_rowid_"), &geometries, &old, "1", |_, batch| {
            let rows = MemoryRows { fields: new.clone(), batches: vec![batch] };
            self.insert(&Output { record: whole.clone(), rows: &rows }).map(drop)
        })?;
        geostrata_model::Error::if_any(misfits)?;
        self.run(&format!("DROP TABLE temp.{ASIDE}"), []).map(drop)
    }

    fn alter_columns(
        &self,
        plan: &Plan<'_>,
        sources: &[Option<String>],
        dropped: &[String],
    ) -> Result<()> {
        let alter = |change: String| {
            self.run(&format!("ALTER TABLE {} {change}", quoted(plan.name)), []).map(drop)
        };
        let rename = |from: &str, to: &str| {
            alter(format!("RENAME COLUMN {} TO {}", quoted(from), quoted(to)))?;
            self.follow_column(plan.name, from, Some(to))
        };
        for name in dropped {
            alter(format!("DROP COLUMN {}", quoted(name)))?;
            self.follow_column(plan.name, name, None)?;
        }
        // By way of other names, as two columns may have swapped theirs.
        let renamed = plan.fields.iter().zip(sources).filter_map(|(field, source)| {
            let source = source.as_ref().filter(|source| **source != field.name)?;
            Some((source, format!("geostrata renaming {source}"), &field.name))
        });
        let renamed = Vec::from_iter(renamed);
        renamed.iter().try_for_each(|(from, passing, _)| rename(from, passing))?;
        renamed.iter().try_for_each(|(_, passing, to)| rename(passing, to))?;
        for (field, _) in plan.fields.iter().zip(sources).filter(|(_, source)| source.is_none()) {
            let sql_type = declared_name(field.ty, self.is_geopackage);
            alter(format!("ADD COLUMN {} {sql_type}", quoted(&field.name)))?;
            if self.is_geopackage && field.ty == Type::Json {
                complete_catalog(&self.connection, plan.fields)
                    .and_then(|()| mark_json(&self.connection, plan.name, &field.name))
                    .map_err(Self::failure)?;
            }
        }
        Ok(())
    }

    /// Whether the change leaves the types, the key and the geometry as they are.
    /// `same_type` says whether a column's declaration will do for a type.
    pub(super) fn can_alter(
        &self,
        plan: &Plan<'_>,
        sources: &[Option<String>],
        dropped: &[String],
        same_type: impl Fn(&str, Type) -> bool,
    ) -> Result<bool> {
        let (declared, rowid) = (self.declarations(plan.name)?, self.rowid_name(plan.name)?);
        let registered = self.registered(plan.name)?;
        let geometry = plan.spatial.as_ref().map(|spatial| spatial.column);
        let same_geometry = match (geometry, &registered) {
            (Some(column), Some(registered)) => {
                let (field, catalog) = (&plan.fields[column], Catalog::read(&self.connection)?);
                let same_crs = match (field.crs(), catalog.geopackage_crs(registered.srs_id)?) {
                    (Some(ours), Some(theirs)) => ours.is_equivalent(&theirs),
                    (ours, theirs) => ours.is_none() && theirs.is_none(),
                };
                same_crs
                    && field.name == registered.column
                    && sources[column].as_ref() == Some(&field.name)
            }
            (ours, theirs) => ours.is_none() && theirs.is_none(),
        };
        let stays =
            |name: &String| !dropped.contains(name) && !sources.contains(&Some(name.clone()));
        let fits = |(column, (field, source)): (usize, (&Field, &Option<String>))| {
            let is_free = !declared.iter().any(|(name, _)| field.is_named(name) && stays(name));
            let Some(source) = source else {
                return is_free && !plan.key.contains(&column);
            };
            let sql_type = declared.iter().find(|(name, _)| name == source).map(|(_, ty)| ty);
            let same_type = sql_type.is_some_and(|declared| same_type(declared, field.ty));
            let is_rowid = plan.rowid_column() == Some(column);
            is_free
                && is_rowid == (*source == rowid)
                && (is_rowid || geometry == Some(column) || same_type)
        };
        Ok(same_geometry && plan.fields.iter().zip(sources).enumerate().all(fits))
    }

    /// Renames a column in what the file says of it, or with no new name forgets it.
    fn follow_column(&self, table: &str, from: &str, to: Option<&str>) -> Result<()> {
        for about in ABOUT_COLUMNS {
            if self.has_table(about)? {
                let which = "table_name = ?1 COLLATE NOCASE AND column_name = ?2 COLLATE NOCASE";
                match to {
                    Some(to) => self.run(
                        &format!("UPDATE {about} SET column_name = ?3 WHERE {which}"),
                        [table, from, to],
                    ),
                    None => self.run(&format!("DELETE FROM {about} WHERE {which}"), [table, from]),
                }?;
            }
        }
        Ok(())
    }
}
