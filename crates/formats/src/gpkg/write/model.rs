//! The part of a model that GeoPackage's own tables hold: aliases, descriptions, domains and
//! many-to-many relationships.

use geostrata_model::definition::ColumnDefinition;
use geostrata_model::{Code, Domain, Type};
use rusqlite::{Connection, Result, params};

use super::extension::register_extension;
use super::geopackage::add_schema_extension;
use crate::gpkg::{description_entry, quoted, quoted_list};
use crate::{Record, TableModel};

/// How the names of the indexes for [`Record::unique_sets`] begin.
pub(crate) const UNIQUE_INDEX: &str = "geostrata_unique_";

const RELATIONS: &str = "CREATE TABLE IF NOT EXISTS gpkgext_relations (id INTEGER PRIMARY KEY AUTOINCREMENT, \
    base_table_name TEXT NOT NULL, base_primary_column TEXT NOT NULL DEFAULT 'id', related_table_name TEXT NOT NULL, \
    related_primary_column TEXT NOT NULL DEFAULT 'id', relation_name TEXT NOT NULL, mapping_table_name TEXT NOT NULL UNIQUE)";

/// Describes tables that are in the file, in place of what it has said of them.
pub(crate) fn describe(connection: &Connection, records: &[&Record]) -> Result<()> {
    let models = records.iter().filter_map(|record| Some((*record, &**record.model.as_ref()?)));
    for (record, _) in models.clone() {
        forget(connection, &record.table)?;
    }
    let mut domains: Vec<Domain> = Vec::new();
    for (record, model) in models {
        let (name, table) = (&record.table, &model.table);
        // No two tables may have one identifier.
        let sql = "UPDATE OR IGNORE gpkg_contents SET identifier = ?2 WHERE table_name = ?1";
        connection.execute(sql, [name, table.alias.as_ref().unwrap_or(name)])?;
        let sql = "UPDATE gpkg_contents SET description = coalesce(?2, '') WHERE table_name = ?1";
        connection.execute(sql, params![name, table.description])?;
        domains.extend(model.domains.iter().cloned());
        for column in &table.columns {
            let domain = offered(model, column);
            describe_column(connection, name, column, domain.as_ref())?;
            domains.extend(domain);
        }
        for columns in record.unique_sets() {
            let index = quoted(&format!("{UNIQUE_INDEX}{}", serde_json::json!([name, columns])));
            let (table, columns) = (quoted(name), quoted_list(columns));
            connection.execute(
                &format!("CREATE UNIQUE INDEX IF NOT EXISTS {index} ON {table} ({columns})"),
                [],
            )?;
        }
        if !record.global_ids().is_empty() {
            super::global_ids::create_triggers(connection, record)?;
        }
        super::style::add(connection, name, model)?;
        relate(connection, name, model)?;
    }
    domains.sort_by(|a, b| a.name.cmp(&b.name));
    domains.dedup_by(|a, b| a.name == b.name);
    domains.iter().filter(|it| can_hold(it)).try_for_each(|domain| put_domain(connection, domain))
}

/// Takes back what [`describe`] has said of a table, and the domains that only it uses.
pub(crate) fn forget(connection: &Connection, table: &str) -> Result<()> {
    super::style::remove(connection, table)?;
    if connection.table_exists(None, "gpkg_data_column_constraints")? {
        let sql = "WITH used(name) AS (SELECT constraint_name FROM gpkg_data_columns WHERE table_name = ?1
                EXCEPT SELECT constraint_name FROM gpkg_data_columns WHERE table_name <> ?1)
            DELETE FROM gpkg_data_column_constraints WHERE constraint_name IN
                (SELECT name FROM used UNION SELECT '_' || name || '_domain_description' FROM used)";
        connection.execute(sql, [table])?;
        connection.execute("DELETE FROM gpkg_data_columns WHERE table_name = ?", [table])?;
    }
    if connection.table_exists(None, "gpkgext_relations")? {
        connection
            .execute("DELETE FROM gpkgext_relations WHERE mapping_table_name = ?", [table])?;
        let sql = "DELETE FROM gpkg_extensions WHERE table_name = ? AND extension_name = 'gpkg_related_tables'";
        connection.execute(sql, [table])?;
    }
    Ok(())
}

/// The domain that forms offer for a column. A GeoPackage has one for all rows, so where subtypes
/// have their own, it has the codes of them all.
pub(super) fn offered(model: &TableModel, column: &ColumnDefinition) -> Option<Domain> {
    let own = column.domain.as_ref().and_then(|name| model.domain(name));
    let mut made = Domain::new(format!("{}.{}", model.table.name, column.name), column.ty);
    let of_cases = column.cases.iter().filter_map(|case| model.domain(case.domain.as_ref()?));
    if of_cases.clone().next().is_none() {
        let code = |value: &String| Code { code: value.clone(), label: None };
        made.codes = column.values.iter().flatten().map(code).collect();
        if made.codes.is_empty() {
            (made.min, made.max) = (column.min.clone(), column.max.clone());
        }
        return Some(own.cloned().unwrap_or(made)).filter(can_hold);
    }
    let chooser = model.table.column(column.depends_on.as_ref()?)?;
    let has_domain =
        |it: &Code| column.cases.iter().any(|case| case.when == it.code && case.domain.is_some());
    let choices = chooser.domain.as_ref().and_then(|name| model.domain(name));
    if own.is_none() && !choices.is_some_and(|it| !it.is_range() && it.codes.iter().all(has_domain))
    {
        return None;
    }
    for domain in own.into_iter().chain(of_cases) {
        if domain.is_range() {
            return None;
        }
        for code in &domain.codes {
            match made.codes.iter_mut().find(|known| known.code == code.code) {
                None => made.codes.push(code.clone()),
                Some(known) => {
                    let mut labels =
                        Vec::from_iter(known.label.iter().flat_map(|it| it.split(" / ")));
                    labels.extend(code.label.as_deref().filter(|label| !labels.contains(label)));
                    known.label = Some(labels.join(" / ")).filter(|label| !label.is_empty());
                }
            }
        }
    }
    Some(made).filter(can_hold)
}

/// Whether the schema extension can hold a domain. Its ranges are of numbers.
fn can_hold(domain: &Domain) -> bool {
    let is_number = domain.ty.is_integer()
        || matches!(domain.ty, Type::Float32 | Type::Float64 | Type::Decimal(..));
    let has_codes = !domain.codes.is_empty() && domain.ty != Type::Boolean;
    has_codes || (domain.is_range() && is_number)
}

fn describe_column(
    connection: &Connection,
    table: &str,
    column: &ColumnDefinition,
    domain: Option<&Domain>,
) -> Result<()> {
    let mime_type = (column.ty == Type::Json).then_some("application/json");
    let (alias, description) = (column.alias.as_deref(), column.description.as_deref());
    let domain = domain.map(|domain| domain.name.as_str());
    if alias.or(description).or(mime_type).or(domain).is_none() {
        return Ok(());
    }
    add_schema_extension(connection)?;
    // GDAL takes `name` for the alias, and no two columns of a table may share that.
    let sql = "INSERT INTO gpkg_data_columns (table_name, column_name, name, title, description, mime_type, constraint_name)
        VALUES (?1, ?2, (SELECT ?3 EXCEPT SELECT name FROM gpkg_data_columns WHERE table_name = ?1), ?3, ?4, ?5, ?6)";
    connection
        .execute(sql, params![table, column.name, alias, description, mime_type, domain])
        .map(drop)
}

fn put_domain(connection: &Connection, domain: &Domain) -> Result<()> {
    add_schema_extension(connection)?;
    let (name, described) = (&domain.name, description_entry(&domain.name));
    let sql = "DELETE FROM gpkg_data_column_constraints WHERE constraint_name IN (?, ?)";
    connection.execute(sql, [name, &described])?;
    if domain.is_range() {
        let bound = |text: &Option<String>| text.as_ref().and_then(|text| text.parse::<f64>().ok());
        let min = bound(&domain.min).unwrap_or(f64::NEG_INFINITY);
        let max = bound(&domain.max).unwrap_or(f64::INFINITY);
        let sql =
            "INSERT INTO gpkg_data_column_constraints VALUES (?, 'range', NULL, ?, 1, ?, 1, ?)";
        return connection.execute(sql, params![name, min, max, domain.description]).map(drop);
    }
    let sql = "INSERT OR IGNORE INTO gpkg_data_column_constraints VALUES (?, 'enum', ?, NULL, NULL, NULL, NULL, ?)";
    let mut insert = connection.prepare_cached(sql)?;
    if let Some(description) = &domain.description {
        insert.execute([&described, "", description])?;
    }
    domain
        .codes
        .iter()
        .try_for_each(|code| insert.execute(params![name, code.code, code.label]).map(drop))
}

/// Enters a link table in the related tables extension, if it has the columns that this prescribes.
/// Any other has only its two foreign keys.
fn relate(connection: &Connection, table: &str, model: &TableModel) -> Result<()> {
    let link = model
        .link()
        .filter(|[base, related]| base.columns == ["base_id"] && related.columns == ["related_id"]);
    let Some([base, related]) = link else { return Ok(()) };
    connection.execute(RELATIONS, [])?;
    let is_media = related.relationship.as_ref().is_some_and(|it| it.media);
    let sql =
        "INSERT INTO gpkgext_relations SELECT NULL, ?1, ?2, ?3, ?4, iif(?5, 'media', data_type), ?6
        FROM gpkg_contents WHERE table_name = ?3";
    connection.execute(
        sql,
        params![base.table, base.to.first(), related.table, related.to.first(), is_media, table],
    )?;
    ["gpkgext_relations", table].into_iter().try_for_each(|table| {
        register_extension(
            connection,
            (table, None),
            "gpkg_related_tables",
            "extension_related_tables",
        )
    })
}
