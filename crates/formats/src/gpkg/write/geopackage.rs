//! What makes a SQLite file a GeoPackage: its catalog tables, extensions and triggers.

use std::collections::BTreeSet;

use geostrata_model::geometry::{Kind, ShapeType};
use geostrata_model::quoting::sql_text;
use geostrata_model::{Field, Type};
use rusqlite::{Connection, Result, params};

use super::encode::Census;
use super::extension::register_extension;
use super::plan::{Plan, Spatial};
use super::systems::Systems;
use super::triggers::Trigger;
use crate::gpkg::{RECORD_TABLE, RECORD_URI, quoted};

/// What filling a table showed.
#[derive(Default)]
pub(crate) struct Filled {
    pub(crate) rows: i64,
    pub(super) last_rowid: Option<i64>,
    pub(super) census: Census,
}

/// The tables of the schema extension, which has aliases and domains, and marks JSON.
const SCHEMA_EXTENSION: &str = "
    CREATE TABLE IF NOT EXISTS gpkg_data_columns (table_name TEXT NOT NULL, column_name TEXT NOT NULL, name TEXT, title TEXT, \
        description TEXT, mime_type TEXT, constraint_name TEXT, \
        PRIMARY KEY (table_name, column_name), UNIQUE (table_name, name));
    CREATE TABLE IF NOT EXISTS gpkg_data_column_constraints (constraint_name TEXT NOT NULL, constraint_type TEXT NOT NULL, \
        value TEXT, min NUMERIC, min_is_inclusive BOOLEAN, max NUMERIC, max_is_inclusive BOOLEAN, description TEXT, \
        UNIQUE (constraint_name, constraint_type, value));";

/// Creates the tables that describe the others.
pub(crate) fn create_catalog(
    connection: &Connection,
    systems: &Systems,
    plans: &[Plan<'_>],
) -> Result<()> {
    connection.execute_batch("PRAGMA application_id = 0x47504B47; PRAGMA user_version = 10300")?;
    complete_catalog(connection, plans.iter().flat_map(|plan| plan.fields))?;
    systems.write(connection)
}

/// Creates those of the describing tables that these fields need, and the file lacks.
pub(crate) fn complete_catalog<'a>(
    connection: &Connection,
    fields: impl IntoIterator<Item = &'a Field>,
) -> Result<()> {
    connection.execute_batch(include_str!("geopackage.sql"))?;
    for table in ["gpkg_metadata", "gpkg_metadata_reference"] {
        register_extension(connection, (table, None), "gpkg_metadata", "extension_metadata")?;
    }
    if fields.into_iter().any(|field| field.ty == Type::Json) {
        add_schema_extension(connection)?;
    }
    Ok(())
}

pub(super) fn add_schema_extension(connection: &Connection) -> Result<()> {
    connection.execute_batch(SCHEMA_EXTENSION)?;
    ["gpkg_data_columns", "gpkg_data_column_constraints"].into_iter().try_for_each(|table| {
        register_extension(connection, (table, None), "gpkg_schema", "extension_schema")
    })
}

/// Registers the extensions for the kinds of geometry in a column that the core standard lacks.
pub(crate) fn register_kinds(
    connection: &Connection,
    (table, column): (&str, &str),
    census: &Census,
) -> Result<()> {
    let kinds: BTreeSet<Kind> = census.types.iter().map(|ty| ty.kind).collect();
    kinds.union(&census.nested).filter(|kind| !kind.is_simple()).try_for_each(|&kind| {
        let name = format!("gpkg_geom_{}", sql_name(kind));
        register_extension(connection, (table, Some(column)), &name, "extension_geometry_types")
    })
}

fn sql_name(kind: Kind) -> String {
    kind.name().to_ascii_uppercase()
}

/// Says that a text column holds JSON.
pub(crate) fn mark_json(connection: &Connection, table: &str, column: &str) -> Result<()> {
    let sql = "INSERT INTO gpkg_data_columns (table_name, column_name, mime_type) VALUES (?, ?, 'application/json')";
    connection.execute(sql, [table, column]).map(drop)
}

/// Enters a filled table in the catalog, and returns the triggers that editors rely on.
pub(crate) fn register_table(
    connection: &Connection,
    plan: &Plan<'_>,
    filled: &Filled,
    moment: jiff::Timestamp,
) -> Result<Vec<Trigger>> {
    let name = plan.name;
    let data_type = if plan.spatial.is_some() { "features" } else { "attributes" };
    let edges = filled
        .census
        .extent
        .map_or([None; 4], |extent| [extent.x0, extent.y0, extent.x1, extent.y1].map(Some));
    let srs_id = plan.spatial.as_ref().map(|spatial| spatial.srs_id);
    connection.execute(
        "INSERT INTO gpkg_contents VALUES (?1, ?2, (SELECT ?1 WHERE NOT EXISTS (SELECT 1 FROM gpkg_contents WHERE identifier = ?1)), '', ?3, ?4, ?5, ?6, ?7, ?8)",
        params![
            name,
            data_type,
            format!("{moment:.3}"),
            edges[0],
            edges[1],
            edges[2],
            edges[3],
            srs_id
        ],
    )?;
    for field in plan.fields.iter().filter(|field| field.ty == Type::Json) {
        mark_json(connection, name, &field.name)?;
    }
    connection
        .execute("INSERT INTO gpkg_ogr_contents VALUES (?, ?)", params![name, filled.rows])?;
    // GDAL finds these triggers by name, to switch them off during its own bulk edits.
    let count = |(event, step)| Trigger {
        name: format!("trigger_{event}_feature_count_{name}"),
        table: name.to_owned(),
        event: format!("AFTER {event}"),
        body: format!(
            "BEGIN UPDATE gpkg_ogr_contents SET feature_count = feature_count {step} \
            WHERE lower(table_name) = lower({}); END",
            sql_text(name)
        ),
    };
    let mut triggers = Vec::from([("insert", "+ 1"), ("delete", "- 1")].map(count));
    if let Some((spatial, rtree)) = plan.spatial.as_ref().zip(plan.rtree_name()) {
        register_geometry(connection, plan, spatial, filled)?;
        triggers.extend(rtree_triggers(plan, &plan.fields[spatial.column].name, &rtree));
    }
    Ok(triggers)
}

fn register_geometry(
    connection: &Connection,
    plan: &Plan<'_>,
    spatial: &Spatial,
    filled: &Filled,
) -> Result<()> {
    let field = &plan.fields[spatial.column];
    let mut types = filled.census.types.clone();
    if types.is_empty() {
        types.extend(
            field.geometry.as_ref().and_then(|geometry| ShapeType::from_code(geometry.declared)),
        );
    }
    let kinds: BTreeSet<Kind> = types.iter().map(|ty| ty.kind).collect();
    let only = kinds
        .first()
        .copied()
        .filter(|kind| kinds.len() == 1 && (kind.is_simple() || kind.is_curved()));
    let type_name = only.map_or("GEOMETRY".into(), sql_name);
    // 0 is prohibited, 1 mandatory and 2 optional. GeoPandas cannot open a `GEOMETRY` column
    // in which Z or M is mandatory.
    let presence = |has: fn(&ShapeType) -> bool| match types.iter().filter(|ty| has(ty)).count() {
        0 => 0,
        count => 1 + u8::from(count < types.len() || only.is_none()),
    };
    connection.execute(
        "INSERT INTO gpkg_geometry_columns VALUES (?, ?, ?, ?, ?, ?)",
        params![
            plan.name,
            field.name,
            type_name,
            spatial.srs_id,
            presence(|ty| ty.z),
            presence(|ty| ty.m)
        ],
    )?;
    // The type was not known when the table was made, and has no bearing on how blobs are stored.
    connection.pragma_update(None, "writable_schema", true)?;
    connection.execute(
        "UPDATE sqlite_schema SET sql = ? WHERE type = 'table' AND name = ?",
        [&plan.create_table(&type_name), plan.name],
    )?;
    connection.pragma_update(None, "writable_schema", false)?;
    let census = Census { types, nested: filled.census.nested.clone(), extent: None };
    register_kinds(connection, (plan.name, &field.name), &census)?;
    let column = (plan.name, Some(field.name.as_str()));
    register_extension(connection, column, "gpkg_rtree_index", "extension_rtree")
}

/// The six triggers that GeoPackage 1.3 names. Older GDAL cannot drop an R-tree with those of 1.4.
///
/// `update1` deletes before it inserts, since an upsert overrides a trigger's `OR REPLACE`.
fn rtree_triggers(plan: &Plan<'_>, column: &str, rtree: &str) -> [Trigger; 6] {
    let [id, shape, index] = [plan.rowid_name(), column, rtree].map(quoted);
    let present = |row: &str| format!("({row}.{shape} NOT NULL AND NOT ST_IsEmpty({row}.{shape}))");
    let absent = |row: &str| format!("({row}.{shape} IS NULL OR ST_IsEmpty({row}.{shape}))");
    let (has, has_none) = (present("NEW"), absent("NEW"));
    let (same_id, other_id) = (format!("OLD.{id} = NEW.{id}"), format!("OLD.{id} != NEW.{id}"));
    let [x0, x1, y0, y1] =
        ["MinX", "MaxX", "MinY", "MaxY"].map(|edge| format!("ST_{edge}(NEW.{shape})"));
    let entry = format!("INTO {index} VALUES (NEW.{id}, {x0}, {x1}, {y0}, {y1});");
    let remove = format!("DELETE FROM {index} WHERE id = OLD.{id};");
    let replace = format!("{remove} INSERT OR REPLACE {entry}");
    let reshape = format!("UPDATE OF {shape}");
    [
        ("insert", "INSERT", has.clone(), format!("INSERT OR REPLACE {entry}")),
        ("update1", &reshape, format!("{same_id} AND {has}"), replace.clone()),
        ("update2", &reshape, format!("{same_id} AND {has_none}"), remove.clone()),
        ("update3", "UPDATE", format!("{other_id} AND {has}"), replace),
        (
            "update4",
            "UPDATE",
            format!("{other_id} AND {has_none}"),
            format!("DELETE FROM {index} WHERE id IN (OLD.{id}, NEW.{id});"),
        ),
        ("delete", "DELETE", format!("OLD.{shape} NOT NULL"), remove.clone()),
    ]
    .map(|(suffix, event, condition, action)| Trigger {
        name: format!("{rtree}_{suffix}"),
        table: plan.name.to_owned(),
        event: format!("AFTER {event}"),
        body: format!("WHEN {condition} BEGIN {action} END"),
    })
}

/// Stores a table's record, in place of any that it has.
pub(crate) fn put_record(
    connection: &Connection,
    plan: &Plan<'_>,
    moment: jiff::Timestamp,
) -> Result<()> {
    let sql = "UPDATE gpkg_metadata SET metadata = ? WHERE md_standard_uri = ? AND id IN
        (SELECT md_file_id FROM gpkg_metadata_reference WHERE table_name = ? COLLATE NOCASE)";
    if plan.is_geopackage && connection.execute(sql, [&plan.record, RECORD_URI, plan.name])? > 0 {
        return Ok(());
    }
    add_record(connection, plan, moment)
}

/// Like [`put_record`], in a new file. It spares the search, which goes through every table's.
pub(crate) fn add_record(
    connection: &Connection,
    plan: &Plan<'_>,
    moment: jiff::Timestamp,
) -> Result<()> {
    if !plan.is_geopackage {
        let sql = format!("INSERT OR REPLACE INTO {RECORD_TABLE} VALUES (?, ?)");
        return connection.execute(&sql, [plan.name, &plan.record]).map(drop);
    }
    connection.execute(
        "INSERT INTO gpkg_metadata VALUES (NULL, 'dataset', ?, 'application/json', ?)",
        [RECORD_URI, &plan.record],
    )?;
    let sql = "INSERT INTO gpkg_metadata_reference VALUES ('table', ?, NULL, NULL, ?, last_insert_rowid(), NULL)";
    connection.execute(sql, [plan.name, &format!("{moment:.3}")]).map(drop)
}
