//! A GeoPackage's model: the schema and related tables extensions, defaults, lengths and checks.

use geostrata_model::definition::{CheckDefinition, ReferenceDefinition};
use geostrata_model::geometry::ShapeType;
use geostrata_model::{Code, Domain, OnDelete, Relationship, Result, Type, Value, constant_of};

use super::catalog::Catalog;
use super::checks::checks_in;
use super::source::query;
use crate::gpkg::types::{Expectation, split_length};
use crate::gpkg::{description_entry, quoted};
use crate::{LayerInfo, TableModel, markup};

/// The standard of the documents in which GDAL keeps its own settings.
const GDAL_METADATA: &str = "http://gdal.org";

type Text = Option<String>;

/// Adds what a GeoPackage declares about a table whose fields are known.
pub(super) fn read(catalog: &Catalog<'_>, info: &mut LayerInfo) -> Result<()> {
    read_columns(catalog, info)?;
    read_data_columns(catalog, info)?;
    read_relations(catalog, info)?;
    let sql = "SELECT sql FROM sqlite_schema WHERE type = 'table' AND name = ?";
    for (sql,) in query::<(String,)>(catalog.connection, sql, [&info.name])? {
        info.model.table.checks.extend(checks_in(&sql));
    }
    read_description(catalog, info)
}

fn given(text: Text) -> Text {
    text.filter(|text| !text.trim().is_empty())
}

fn read_columns(catalog: &Catalog<'_>, info: &mut LayerInfo) -> Result<()> {
    let sql = "SELECT name, type, dflt_value FROM pragma_table_info(?)";
    for (name, sql_type, default) in
        query::<(String, String, Text)>(catalog.connection, sql, [&info.name])?
    {
        let Some(field) = info.fields.iter().find(|field| field.name == name) else { continue };
        let column = info.model.column(field);
        column.length = split_length(&sql_type).1.filter(|_| field.ty == Type::Text);
        column.shape = field.geometry.as_ref().and_then(|it| ShapeType::from_code(it.declared));
        column.default = default.and_then(|sql| our_default(&sql, field.ty));
    }
    Ok(())
}

/// A default of SQLite's in our SQL. What is not known here stays as it is.
fn our_default(sql: &str, ty: Type) -> Option<String> {
    let compact = sql.replace(' ', "").to_ascii_lowercase();
    Some(match compact.as_str() {
        "null" => return None,
        // GDAL marks the columns that ArcGIS computes in this way.
        _ if compact.trim_matches('\'').starts_with("filegeodatabase_shape_") => return None,
        "current_timestamp" | "datetime('now')" | "strftime('%y-%m-%dt%h:%m:%fz','now')" => {
            "now()".into()
        }
        "date('now')" | "strftime('%y-%m-%d','now')" => "current_date".into(),
        "0" | "1" if ty == Type::Boolean => (compact == "1").to_string(),
        _ if ty == Type::Timestamp && constant_of(sql).is_some() => sql.replace("Z'", "'"),
        _ => sql.to_owned(),
    })
}

fn read_data_columns(catalog: &Catalog<'_>, info: &mut LayerInfo) -> Result<()> {
    if catalog.entry("gpkg_data_columns").is_none() {
        return Ok(());
    }
    let sql = "SELECT column_name, name, title, description, constraint_name FROM gpkg_data_columns
        WHERE table_name = ? COLLATE NOCASE";
    for (column, name, title, description, constraint) in
        query::<(String, Text, Text, Text, Text)>(catalog.connection, sql, [&info.name])?
    {
        let Some(field) = info.fields.iter().find(|field| field.is_named(&column)) else {
            continue;
        };
        let declared = info.model.column(field);
        declared.alias = [name, title].into_iter().filter_map(given).find(|it| *it != column);
        declared.description = given(description);
        let Some(name) = given(constraint) else { continue };
        let Some((domain, exclusions)) = domain(catalog, &name)? else {
            let loss = format!("the domain {name} of {}.{column}", info.name);
            info.model.losses.push(format!("{loss}, which is neither a list nor a range"));
            continue;
        };
        declared.domain = Some(name.clone());
        info.model.add_domain(&domain);
        // The bounds of a domain are inclusive.
        if !exclusions.is_empty() {
            let tests =
                exclusions.iter().map(|bound| format!("{} <> {bound}", quoted(&field.name)));
            let condition = Vec::from_iter(tests).join(" AND ");
            info.model
                .table
                .checks
                .push(CheckDefinition { name: format!("{column}_{name}"), condition });
        }
    }
    Ok(())
}

/// Adds the domains that no column uses.
pub(super) fn read_unused_domains(catalog: &Catalog<'_>, model: &mut TableModel) -> Result<()> {
    if catalog
        .entry("gpkg_data_columns")
        .and(catalog.entry("gpkg_data_column_constraints"))
        .is_none()
    {
        return Ok(());
    }
    let sql = "SELECT DISTINCT constraint_name FROM gpkg_data_column_constraints
        WHERE constraint_name NOT GLOB '_*_domain_description' AND constraint_name NOT IN
        (SELECT constraint_name FROM gpkg_data_columns WHERE constraint_name NOT NULL)";
    for (name,) in query::<(String,)>(catalog.connection, sql, [])? {
        domain(catalog, &name)?.inspect(|(domain, _)| model.add_domain(domain));
    }
    Ok(())
}

/// A list or a range, with the bounds that it excludes. It has the type of its first column.
fn domain(catalog: &Catalog<'_>, name: &str) -> Result<Option<(Domain, Vec<String>)>> {
    if catalog.entry("gpkg_data_column_constraints").is_none() {
        return Ok(None);
    }
    let connection = catalog.connection;
    // GeoPackage 1.0 has other names for the two flags.
    let flags = match catalog.has_column("gpkg_data_column_constraints", "min_is_inclusive")? {
        true => "min_is_inclusive IS 0, max_is_inclusive IS 0",
        false => "minIsInclusive IS 0, maxIsInclusive IS 0",
    };
    let sql = format!(
        "SELECT lower(constraint_type), CAST(value AS TEXT), description, CAST(min AS REAL),
        CAST(max AS REAL), {flags} FROM gpkg_data_column_constraints WHERE constraint_name = ? ORDER BY rowid"
    );
    type Row = (String, Text, Text, Option<f64>, Option<f64>, bool, bool);
    let rows = query::<Row>(connection, &sql, [name])?;
    let users = "SELECT info.type FROM gpkg_data_columns, pragma_table_info(table_name) info
        WHERE constraint_name = ? AND info.name = column_name COLLATE NOCASE LIMIT 1";
    let expected = query::<(String,)>(connection, users, [name])?.pop();
    let expected = expected.map(|(declared,)| Expectation::of(&declared, true));
    let ty = expected.and_then(|it| it.binding.or(it.hoped));
    let mut domain = Domain::new(name, ty.unwrap_or(Type::Text));
    let mut exclusions = Vec::new();
    match &rows[..] {
        [(kind, _, description, min, max, is_min_out, is_max_out)] if kind == "range" => {
            let bounds = [min, max].map(|it| it.filter(|bound| bound.abs() < f64::MAX));
            let is_whole = bounds.iter().flatten().all(|bound| bound.fract() == 0.0);
            domain.ty = ty.filter(|ty| ty.is_integer() && is_whole).unwrap_or(Type::Float64);
            domain.description = given(description.clone());
            let spelled = |bound: f64| match domain.ty.is_integer() {
                true => (bound as i64).to_string(),
                false => Value::Float(bound).to_string(),
            };
            [domain.min, domain.max] = bounds.map(|bound| bound.map(spelled));
            exclusions.extend(domain.min.clone().filter(|_| *is_min_out));
            exclusions.extend(domain.max.clone().filter(|_| *is_max_out));
            return Ok(domain.is_range().then_some((domain, exclusions)));
        }
        [_, ..] if rows.iter().all(|(kind, ..)| kind == "enum") => {}
        _ => return Ok(None),
    }
    let code = |(_, code, label, ..): Row| Some(Code { code: code?, label: given(label) });
    domain.codes = rows.into_iter().filter_map(code).collect();
    let described = query::<Row>(connection, &sql, [description_entry(name)])?.pop();
    domain.description = described.and_then(|(_, _, description, ..)| given(description));
    Ok(Some((domain, exclusions)))
}

/// Makes the mapping table of the related tables extension a link table.
fn read_relations(catalog: &Catalog<'_>, info: &mut LayerInfo) -> Result<()> {
    if catalog.entry("gpkgext_relations").is_none() {
        return Ok(());
    }
    let sql =
        "SELECT base_table_name, base_primary_column, related_table_name, related_primary_column,
        relation_name = 'media' FROM gpkgext_relations WHERE mapping_table_name = ? COLLATE NOCASE";
    for (base, base_column, related, related_column, media) in
        query::<(String, String, String, String, bool)>(catalog.connection, sql, [&info.name])?
    {
        let relationship =
            Relationship { name: info.name.clone(), media, ..Relationship::default() };
        for (column, table, to) in
            [("base_id", base, base_column), ("related_id", related, related_column)]
        {
            let Some(field) = info.fields.iter().find(|field| field.is_named(column)) else {
                info.model
                    .losses
                    .push(format!("the relationship {}, which lacks {column}", info.name));
                continue;
            };
            let columns = vec![field.name.clone()];
            let references = &mut info.model.table.references;
            references.retain(|other| other.columns != columns);
            let relationship = Some(relationship.clone());
            let on_delete = OnDelete::Cascade;
            references.push(ReferenceDefinition {
                columns,
                table,
                to: vec![to],
                on_delete,
                relationship,
            });
        }
    }
    Ok(())
}

fn read_description(catalog: &Catalog<'_>, info: &mut LayerInfo) -> Result<()> {
    let table = &mut info.model.table;
    if catalog.has_column("gpkg_contents", "identifier")?
        && catalog.has_column("gpkg_contents", "description")?
    {
        let sql =
            "SELECT identifier, description FROM gpkg_contents WHERE table_name = ? COLLATE NOCASE";
        for (identifier, description) in
            query::<(Text, Text)>(catalog.connection, sql, [&info.name])?
        {
            table.alias = given(identifier).filter(|alias| *alias != info.name);
            table.description = given(description);
        }
    }
    if catalog.entry("gpkg_metadata").and(catalog.entry("gpkg_metadata_reference")).is_none() {
        return Ok(());
    }
    let sql = "SELECT CAST(metadata AS TEXT) FROM gpkg_metadata_reference JOIN gpkg_metadata ON id = md_file_id
        WHERE table_name = ? COLLATE NOCASE AND reference_scope = 'table' AND mime_type LIKE '%xml'
        AND md_standard_uri <> ? AND metadata NOT NULL";
    for (document,) in query::<(String,)>(catalog.connection, sql, [&info.name, GDAL_METADATA])? {
        table.description = table.description.take().or_else(|| markup::abstract_of(&document));
        info.notices.push("of a metadata document, only the abstract is kept".into());
    }
    Ok(())
}
