//! Describing, creating and dropping tables.

use geostrata_model::rows::MemoryRows;
use geostrata_model::{Crs, Error, ErrorKind, Field, Result, Type};

use super::Editor;
use crate::gpkg::read::catalog::Catalog;
use crate::gpkg::read::source::query;
use crate::gpkg::types::{Expectation, is_declared_for};
use crate::gpkg::write::geopackage::complete_catalog;
use crate::gpkg::write::model::{UNIQUE_INDEX, describe, forget};
use crate::gpkg::write::plan::Plan;
use crate::gpkg::write::systems::Systems;
use crate::gpkg::write::{
    Filled, MOST_ROWS_WITH_KEY_INDEX, add_record, append, complete, create_record_table,
    put_record, triggers,
};
use crate::gpkg::{RECORD_TABLE, RECORD_URI, quoted};
use crate::staging::Partial;
use crate::{Format, Loss, Output, Record, Trigger};

/// GeoPackage's tables that have rows about a column, and then those about only a table.
pub(super) const ABOUT_COLUMNS: [&str; 3] =
    ["gpkg_data_columns", "gpkg_metadata_reference", "gpkg_extensions"];
const ABOUT_TABLES: [&str; 4] =
    ["gpkg_geometry_columns", "gpkg_ogr_contents", "gpkg_contents", RECORD_TABLE];

impl Editor {
    /// A table's columns, in the types that their declarations promise, or else as text.
    pub fn fields(&self, table: &str) -> Result<Vec<Field>> {
        self.on(table, || {
            let geometries = self.geometries(table)?;
            let field = |(name, sql_type): (String, String)| match geometries
                .iter()
                .find(|column| column.name.eq_ignore_ascii_case(&name))
            {
                Some(column) => Field {
                    geometry: Some(column.info.clone()),
                    ..Field::new(name, Type::Geometry)
                },
                None => {
                    let expected = Expectation::of(&sql_type, self.is_geopackage);
                    Field::new(name, expected.binding.or(expected.hoped).unwrap_or(Type::Text))
                }
            };
            Ok(self.declarations(table)?.into_iter().map(field).collect())
        })
    }

    pub(super) fn declarations(&self, table: &str) -> Result<Vec<(String, String)>> {
        query(&self.connection, "SELECT name, type FROM pragma_table_info(?)", [table])
    }

    /// The name by which SQL reaches a table's rowid: its `INTEGER PRIMARY KEY`, if it has one.
    pub fn rowid_name(&self, table: &str) -> Result<String> {
        let sql = "SELECT name FROM pragma_table_info(?1) WHERE pk > 0
            AND NOT EXISTS (SELECT 1 FROM pragma_index_list(?1) WHERE origin = 'pk')";
        Ok(query(&self.connection, sql, [table])?.pop().map_or("_rowid_".into(), |(name,)| name))
    }

    /// Runs `work` on the plan of a table with no rows.
    pub(super) fn planned<T>(
        &self,
        record: &Record,
        work: impl FnOnce(Plan<'_>) -> Result<T>,
    ) -> Result<T> {
        self.on(&record.table, || {
            let rows = MemoryRows { fields: record.fields.clone(), batches: Vec::new() };
            let output = Output { record: record.clone(), rows: &rows };
            let mut systems = self.is_geopackage.then(Systems::default);
            work(Plan::new(&output, systems.as_mut(), self.options.loss)?)
        })
    }

    /// Refuses a table that no file of this format could hold.
    pub fn check(record: &Record, format: Format, loss: Loss) -> Result<()> {
        let rows = MemoryRows { fields: record.fields.clone(), batches: Vec::new() };
        let output = Output { record: record.clone(), rows: &rows };
        Plan::new(&output, (format == Format::GeoPackage).then(Systems::default).as_mut(), loss)
            .map(drop)
    }

    /// Creates a table with these rows and an index on its key, and returns how many they were.
    /// In a new file they are written in bulk.
    pub fn create_table(&mut self, output: &Output<'_>) -> Result<u64> {
        let record = output.full_record();
        let Some(partial) = self.unplaced.as_ref().map(Partial::path) else {
            self.create_empty(&record)?;
            return self.insert(output);
        };
        let fill = || {
            let plan = self.declare(output)?;
            self.run("COMMIT", [])?;
            let filled = append(&self.connection, partial, &plan, self.options.loss)?;
            self.run("BEGIN", [])?;
            let triggers = complete(&self.connection, &plan, &filled, &self.options);
            self.pending_triggers.borrow_mut().extend(triggers.map_err(Self::failure)?);
            add_record(&self.connection, &plan, self.options.moment).map_err(Self::failure)?;
            Ok::<_, Error>(filled.rows)
        };
        let rows = fill().map_err(|error| error.in_file(&self.path).in_table(&record.table))?;
        if rows > MOST_ROWS_WITH_KEY_INDEX {
            self.index_key(&record)?;
        }
        Ok(rows as u64)
    }

    pub(super) fn create_empty(&self, record: &Record) -> Result<()> {
        self.on(&record.table, || {
            let rows = MemoryRows { fields: record.fields.clone(), batches: Vec::new() };
            let output = Output { record: record.clone(), rows: &rows };
            let plan = self.declare(&output)?;
            let added = complete(&self.connection, &plan, &Filled::default(), &self.options);
            // The file may have other programs' triggers, so SQLite checks each name.
            for trigger in added.map_err(Self::failure)? {
                self.run(&trigger.sql(), [])?;
            }
            put_record(&self.connection, &plan, self.options.moment).map_err(Self::failure)?;
            if plan.spatial.is_some() {
                // The geometry's declared type has been changed in place.
                triggers::reload_schema(&self.connection).map_err(Self::failure)?;
            }
            Ok(())
        })?;
        self.index_key(record)
    }

    /// Creates the bare table, and what else the file needs to describe it.
    fn declare<'a>(&self, output: &'a Output<'a>) -> Result<Plan<'a>> {
        let mut systems = self.is_geopackage.then(Systems::default);
        let mut plan = Plan::new(output, systems.as_mut(), self.options.loss)?;
        plan.create().try_for_each(|sql| self.run(&sql, []).map(drop))?;
        let Some(systems) = systems else {
            return create_record_table(&self.connection).map_err(Self::failure).map(|()| plan);
        };
        complete_catalog(&self.connection, plan.fields).map_err(Self::failure)?;
        if let Some(spatial) = plan.spatial.as_mut().filter(|spatial| spatial.srs_id > 0) {
            spatial.srs_id = match self.find_system(plan.fields[spatial.column].crs())? {
                Some(known) => known,
                None => systems.add_to(&self.connection).map_err(Self::failure)?,
            };
        }
        Ok(plan)
    }

    /// Whether a table has a record's columns, in their SQL types, and an index on its key.
    pub fn fits(&self, record: &Record) -> Result<bool> {
        let sources = Vec::from_iter(record.fields.iter().map(|field| Some(field.name.clone())));
        self.planned(record, |plan| {
            let sql = "SELECT 1 FROM pragma_index_list(?) list WHERE list.\"unique\" AND NOT partial
                AND ? = (SELECT group_concat(name, ',' ORDER BY seqno) FROM pragma_index_info(list.name))";
            let indices = query::<(i64,)>(&self.connection, sql, [plan.name, &record.key.join(",")])?;
            let has_key = plan.indexed_key().is_none() || !indices.is_empty();
            let same_type = |declared: &str, ty| is_declared_for(declared, ty, self.is_geopackage);
            Ok(has_key && self.can_alter(&plan, &sources, &[], same_type)?)
        })
    }

    /// The `srs_id` that the file has for a system.
    fn find_system(&self, crs: Option<&Crs>) -> Result<Option<i32>> {
        let catalog = Catalog::without_tables(&self.connection);
        let ids = query::<(i32,)>(&self.connection, "SELECT srs_id FROM gpkg_spatial_ref_sys", [])?;
        // A system that cannot be read belongs to another program's table.
        let matches = |&id: &i32| {
            let known = catalog.geopackage_crs(id).ok().flatten();
            known.zip(crs).is_some_and(|(known, crs)| known.is_equivalent(crs))
        };
        Ok(ids.into_iter().map(|(id,)| id).find(matches))
    }

    /// Gives the key a unique index, unless it has one or needs none.
    pub fn index_key(&self, record: &Record) -> Result<()> {
        self.planned(record, |plan| {
            let Some(key) = plan.indexed_key().filter(|_| self.is_geopackage) else {
                return Ok(());
            };
            // A table that was renamed has taken the index's name along.
            let sql = "SELECT name FROM sqlite_schema WHERE type = 'index'
                AND name = 'geostrata_key_' || ?1 COLLATE NOCASE AND tbl_name != ?1 COLLATE NOCASE";
            for (stray,) in query::<(String,)>(&self.connection, sql, [plan.name])? {
                self.run(&format!("DROP INDEX {}", quoted(&stray)), [])?;
            }
            let Err(error) = self.run(&plan.index_key(&key), []) else { return Ok(()) };
            if error.kind() != ErrorKind::Constraint {
                return Err(error);
            }
            let text = record.key.iter().map(|name| format!("CAST({} AS TEXT)", quoted(name)));
            let (text, table) = (Vec::from_iter(text).join(" || ',' || "), quoted(plan.name));
            let sql = format!(
                "SELECT {text} FROM {table} WHERE {text} NOT NULL GROUP BY {key} HAVING count(*) > 1 LIMIT 1"
            );
            let error = Error::new(ErrorKind::DuplicateKey, "two rows have one key")
                .with_hint("remove one of them, or change its key");
            Err(query::<(String,)>(&self.connection, &sql, [])?
                .into_iter()
                .fold(error, |error, (key,)| error.at_key(key)))
        })
    }

    /// Makes the rowids that SQLite chooses for new rows of a table lie above `last`.
    pub fn number_rows_after(&self, table: &str, last: i64) -> Result<()> {
        if self.has_table("sqlite_sequence")? {
            self.run("DELETE FROM sqlite_sequence WHERE name = ? COLLATE NOCASE", [table])?;
            self.run("INSERT INTO sqlite_sequence VALUES (?, ?)", (table, last))?;
        }
        Ok(())
    }

    /// Stores a table's record, in place of the one that it has.
    pub fn set_record(&self, record: &Record) -> Result<()> {
        self.planned(record, |plan| {
            let prepared = match self.is_geopackage {
                true => complete_catalog(&self.connection, &[]),
                false => create_record_table(&self.connection),
            };
            prepared
                .and_then(|()| put_record(&self.connection, &plan, self.options.moment))
                .map_err(Self::failure)
        })
    }

    /// Stores the aliases, domains and relationships of tables, and gives them the indexes for
    /// their [unique sets](Record::unique_sets).
    pub fn describe(&self, records: &[&Record]) -> Result<()> {
        self.add_triggers(Vec::new())?;
        describe(&self.connection, records)
            .map_err(|cause| Self::failure(cause).in_file(&self.path))
    }

    /// Drops the indexes that [`describe`](Self::describe) has made, until it is called again.
    pub fn drop_unique_indexes(&self) -> Result<()> {
        let sql = "SELECT name FROM sqlite_schema WHERE type = 'index' AND instr(name, ?) = 1";
        let names = query::<(String,)>(&self.connection, sql, [UNIQUE_INDEX])?;
        names
            .iter()
            .try_for_each(|(name,)| self.run(&format!("DROP INDEX {}", quoted(name)), []).map(drop))
    }

    /// Drops the triggers that [`describe`](Self::describe) has made, which would take a row that
    /// is written under another key for a copy.
    pub fn drop_global_id_triggers(&self) -> Result<()> {
        self.drop_triggers(crate::gpkg::write::global_ids::TRIGGER)
    }

    /// Adds triggers whose names are free, in one step.
    pub fn add_triggers(&self, added: Vec<Trigger>) -> Result<()> {
        let mut all = self.pending_triggers.take();
        all.extend(added);
        triggers::add(&self.connection, &all).map_err(Self::failure)
    }

    /// Drops the triggers whose names start with `prefix`, in one step.
    pub fn drop_triggers(&self, prefix: &str) -> Result<()> {
        self.add_triggers(Vec::new())?;
        triggers::drop_all(&self.connection, prefix).map_err(Self::failure)
    }

    /// Drops a table, with its R-tree and all that the file says of it.
    pub fn drop_table(&self, table: &str) -> Result<()> {
        self.on(table, || {
            forget(&self.connection, table).map_err(Self::failure)?;
            if let Some(registered) = self.registered(table)? {
                let rtree = quoted(&format!("rtree_{table}_{}", registered.column));
                self.run(&format!("DROP TABLE IF EXISTS {rtree}"), [])?;
            }
            self.run(&format!("DROP TABLE IF EXISTS {}", quoted(table)), [])?;
            if self.has_table("gpkg_metadata_reference")? {
                let sql = "DELETE FROM gpkg_metadata WHERE md_standard_uri = ? AND id IN
                    (SELECT md_file_id FROM gpkg_metadata_reference WHERE table_name = ? COLLATE NOCASE)";
                self.run(sql, [RECORD_URI, table])?;
            }
            for about in ABOUT_COLUMNS.into_iter().chain(ABOUT_TABLES) {
                if self.has_table(about)? {
                    let sql = format!("DELETE FROM {about} WHERE table_name = ? COLLATE NOCASE");
                    self.run(&sql, [table])?;
                }
            }
            Ok(())
        })
    }
}
