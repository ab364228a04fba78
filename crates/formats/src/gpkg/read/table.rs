//! Working out one table's columns, keys and constraints.

use std::collections::BTreeMap;
use std::sync::Arc;

use geostrata_model::definition::ReferenceDefinition;
use geostrata_model::{Error, Field, GeometryInfo, OnDelete, Result, Type};

use super::Table;
use super::catalog::{Catalog, Entry};
use super::cells::Encoding;
use super::scan::Scan;
use super::source::{Source, query};
use super::survey::{Question, settle};
use crate::gpkg::types::{Expectation, is_declared_for};
use crate::layer::unreadable_record;
use crate::{LayerInfo, Loss, Record};

/// A column as `CREATE TABLE` has it.
struct Declared {
    name: String,
    sql_type: String,
    not_null: bool,
}

pub(super) fn describe(
    source: &Arc<Source>,
    catalog: &Catalog<'_>,
    entry: &Entry,
    loss: Loss,
) -> Result<Table> {
    let (connection, name) = (catalog.connection, entry.name.as_str());
    let mut info = LayerInfo { name: name.into(), ..LayerInfo::default() };
    let sql = "SELECT name, type, \"notnull\" FROM pragma_table_xinfo(?) WHERE hidden <> 1";
    let mut columns = Vec::new();
    for (name, sql_type, not_null) in query::<(String, String, bool)>(connection, sql, [name])? {
        columns.push(Declared { name, sql_type, not_null });
    }
    let record = catalog.record(name).map(serde_json::from_str::<Record>);
    info.record = record.transpose().map_err(unreadable_record)?;

    // A primary key that has no index of its own is the rowid.
    let sql = "SELECT name FROM pragma_index_list(?) WHERE origin = 'pk'";
    let key_index = query::<(String,)>(connection, sql, [name])?.pop().map(|(index,)| index);
    info.key = primary_key(catalog, name)?;
    if key_index.is_none() && entry.kind == "table" {
        info.row_number = info.key.pop();
    }
    read_unique(catalog, &mut info)?;
    read_foreign_keys(catalog, &mut info)?;

    let (encodings, expectations) = read_fields(catalog, &columns, loss, &mut info)?;
    let is_free =
        |alias: &&str| !columns.iter().any(|column| column.name.eq_ignore_ascii_case(alias));
    let rowid = info
        .row_number
        .as_deref()
        .or_else(|| ["rowid", "_rowid_", "oid"].into_iter().find(is_free));
    let bulky = [Type::Geometry, Type::Binary]
        .iter()
        .find_map(|&ty| info.fields.iter().find(|field| field.ty == ty));
    let scan = match rowid.filter(|_| entry.kind == "table" && !entry.without_rowid) {
        Some(rowid) => {
            Scan::by_rowid(connection, name, rowid, bulky.map(|field| field.name.as_str()))?
        }
        None => {
            Scan::by_count(connection, name, key_index.as_deref().filter(|_| entry.without_rowid))?
        }
    };
    let questions = info.fields.iter_mut().zip(expectations).filter_map(|(field, open)| {
        open.map(|(expected, recorded)| Question { field, expected, recorded })
    });
    info.notices.extend(settle(source, &scan, questions.collect())?);
    for (field, column) in info.fields.iter().zip(&columns) {
        if column.not_null && info.row_number.as_ref() != Some(&field.name) {
            info.model.column(field).not_null = true;
        }
    }
    if catalog.is_geopackage {
        super::model::read(catalog, &mut info)?;
    }
    Ok(Table { source: source.clone(), info, encodings, scan })
}

/// For each column whose type is still open: what is expected, and whether the record says so.
type Open = Vec<Option<(Expectation, bool)>>;

/// Fills in the fields as far as declarations and the record settle them.
fn read_fields(
    catalog: &Catalog<'_>,
    columns: &[Declared],
    loss: Loss,
    info: &mut LayerInfo,
) -> Result<(Vec<Encoding>, Open)> {
    let mut geometries = catalog.geometry_columns(&info.name, loss)?;
    let json = catalog.json_columns(&info.name)?;
    let (mut encodings, mut open) = (Vec::new(), Vec::new());
    for Declared { name, sql_type, .. } in columns {
        let recorded =
            info.record.iter().flat_map(|record| &record.fields).find(|field| field.is_named(name));
        if let Some(index) =
            geometries.iter().position(|geometry| geometry.name.eq_ignore_ascii_case(name))
        {
            let geometry = geometries.remove(index);
            let exact = recorded
                .and_then(|field| field.geometry.clone())
                .filter(|exact| same_crs(exact, &geometry.info));
            let provisional = recorded.is_some_and(|field| field.provisional);
            let field = Field {
                geometry: exact.or(Some(geometry.info)),
                provisional,
                ..Field::new(name, Type::Geometry)
            };
            info.fields.push(field);
            encodings.push(geometry.encoding);
            open.push(None);
            continue;
        }
        let mut expected = Expectation::of(sql_type, catalog.is_geopackage);
        // A column that was made again with another type is no longer the one recorded.
        let is_row_number = info.row_number.as_ref() == Some(name);
        let recorded = recorded.filter(|field| {
            is_declared_for(sql_type, field.ty, catalog.is_geopackage)
                || (is_row_number && field.ty.is_integer())
        });
        let is_json = json.iter().any(|(column,)| column.eq_ignore_ascii_case(name));
        let hoped =
            recorded.map(|field| field.ty).or(is_json.then_some(Type::Json)).or(expected.hoped);
        expected.hoped = hoped.filter(|&hoped| Some(hoped) != expected.binding);
        info.fields.push(match recorded {
            Some(field) => Field { name: name.clone(), ..field.clone() },
            None => Field::new(name, hoped.or(expected.binding).unwrap_or(Type::Empty)),
        });
        encodings.push(Encoding::Plain);
        open.push(
            (expected.hoped.is_some() || expected.binding.is_none())
                .then_some((expected, recorded.is_some())),
        );
    }
    match geometries.first() {
        Some(missing) => {
            Err(Error::invalid("the file registers a geometry column that the table does not have")
                .in_column(&missing.name)
                .with_hint("export the layer again from its source"))
        }
        None => Ok((encodings, open)),
    }
}

fn same_crs(a: &GeometryInfo, b: &GeometryInfo) -> bool {
    match (&a.crs, &b.crs) {
        (Some(a), Some(b)) => a.is_equivalent(b),
        (None, found) => found.is_none(),
        // The writer leaves a system that it cannot spell undefined.
        (Some(recorded), None) => recorded.wkt().is_none(),
    }
}

fn primary_key(catalog: &Catalog<'_>, table: &str) -> Result<Vec<String>> {
    let sql = "SELECT name FROM pragma_table_info(?) WHERE pk > 0 ORDER BY pk";
    Ok(query(catalog.connection, sql, [table])?.into_iter().map(|(name,)| name).collect())
}

fn read_unique(catalog: &Catalog<'_>, info: &mut LayerInfo) -> Result<()> {
    let sql = "SELECT name, partial FROM pragma_index_list(?) WHERE \"unique\" AND origin <> 'pk' ORDER BY seq DESC";
    for (index, partial) in query::<(String, bool)>(catalog.connection, sql, [&info.name])? {
        let columns = query(
            catalog.connection,
            "SELECT name FROM pragma_index_info(?) ORDER BY seqno",
            [&index],
        )?;
        let columns: Option<Vec<String>> = columns.into_iter().map(|(name,)| name).collect();
        match columns.filter(|_| !partial) {
            // The writer guards the key with an index, which is not a constraint of its own.
            Some(columns)
                if info.model.table.unique.contains(&columns)
                    || info.record.as_ref().is_some_and(|record| record.key == columns) => {}
            Some(columns) => info.model.table.unique.push(columns),
            None => info.notices.push(format!(
                "left out the unique index {index}, which has an expression or a condition"
            )),
        }
    }
    Ok(())
}

fn read_foreign_keys(catalog: &Catalog<'_>, info: &mut LayerInfo) -> Result<()> {
    let sql = "SELECT -id, \"table\", \"from\", \"to\", on_delete FROM pragma_foreign_key_list(?) ORDER BY id, seq";
    let mut keys: BTreeMap<i64, ReferenceDefinition> = BTreeMap::new();
    for (id, layer, from, to, action) in query::<(i64, String, String, Option<String>, String)>(
        catalog.connection,
        sql,
        [&info.name],
    )? {
        if action.starts_with("SET") {
            info.notices.push(format!(
                "column {from} has ON DELETE {action}; such a delete will be refused instead"
            ));
        }
        let on_delete = if action == "CASCADE" { OnDelete::Cascade } else { OnDelete::Refuse };
        let layer = catalog.entry(&layer).map_or(layer, |entry| entry.name.clone());
        let key = keys.entry(id).or_insert(ReferenceDefinition {
            table: layer,
            on_delete,
            ..ReferenceDefinition::default()
        });
        key.columns.push(from);
        key.to.extend(to);
    }
    for mut key in keys.into_values() {
        if key.to.is_empty() {
            key.to = primary_key(catalog, &key.table)?;
        }
        if key.to.len() == key.columns.len() {
            info.model.table.references.push(key);
        } else {
            let (columns, layer) = (key.columns.join(", "), key.table);
            info.notices.push(format!(
                "left out the reference from {columns} to {layer}, which has no such key"
            ));
        }
    }
    Ok(())
}
