//! Aliases and drop-down lists, for which PostgreSQL has no place, as a default style of QGIS.
//!
//! QGIS keeps styles in `public.layer_styles`. Ours is the default only while its table has no
//! other, and a user who may not write there gets none.

use geostrata_formats::QgisStyle;
use geostrata_model::{Result, Type};

use super::session::Session;
use crate::{FormField, Layout};

const STYLES: &str = "public.layer_styles";
const NAME: &str = "Geostrata";
/// The columns that QGIS gives the table when it creates it.
const COLUMNS: &str = "id serial PRIMARY KEY, f_table_catalog varchar, f_table_schema varchar,
    f_table_name varchar, f_geometry_column varchar, stylename text, styleqml xml, stylesld xml,
    useasdefault boolean, description text, owner varchar(63) DEFAULT current_user, ui xml,
    update_time timestamp DEFAULT current_timestamp, type varchar";
/// The schema and the name of the table `$1`, as `place`.
const PLACE: &str = "WITH place AS (SELECT nspname::text, relname::text FROM pg_class
    JOIN pg_namespace n ON n.oid = relnamespace WHERE pg_class.oid = to_regclass($1))";
const IS_OF_PLACE: &str = "f_table_catalog = current_database()
    AND (f_table_schema::text, f_table_name::text) IN (TABLE place)";

fn is_writable(session: &Session) -> Result<bool> {
    let may = |what| format!("has_table_privilege(oid, '{what}')");
    let sql = format!(
        "SELECT '' FROM pg_class WHERE relnamespace = to_regnamespace('public')
         AND relname = 'layer_styles' AND has_schema_privilege(relnamespace, 'USAGE') AND {}
         AND has_sequence_privilege(to_regclass('public.layer_styles_id_seq'), 'USAGE')",
        ["SELECT", "INSERT", "DELETE"].map(may).join(" AND ")
    );
    Ok(session.text(&sql, &[])?.is_some())
}

fn style(fields: &[FormField]) -> String {
    let mut style = QgisStyle::default();
    for FormField { column, alias, codes } in fields {
        if let Some(alias) = alias {
            style.alias(column, alias);
        }
        if !codes.is_empty() {
            style.drop_down(column, codes);
        }
    }
    style.qml().unwrap_or_default()
}

/// `table` is the layout's name for SQL.
pub(super) fn store(
    session: &Session,
    layout: &Layout,
    table: &str,
    fields: &[FormField],
) -> Result<()> {
    let may_create = "SELECT '' FROM pg_namespace WHERE nspname = 'public'
        AND has_schema_privilege(oid, 'CREATE') AND has_schema_privilege(oid, 'USAGE')";
    if session.text(may_create, &[])?.is_some() && !session.exists(STYLES)? {
        session.run(&format!("CREATE TABLE {STYLES} ({COLUMNS})"))?;
    }
    if !is_writable(session)? {
        return Ok(());
    }
    let shape = layout.columns.iter().find(|column| column.ty == Type::Geometry);
    let sql = format!(
        "{PLACE} INSERT INTO {STYLES} (f_table_catalog, f_table_schema, f_table_name,
            f_geometry_column, stylename, styleqml, useasdefault, description)
         SELECT current_database(), nspname, relname, nullif($2, ''), '{NAME}', $3::text::xml,
            NOT EXISTS (SELECT FROM {STYLES} WHERE {IS_OF_PLACE} AND useasdefault),
            'Aliases and drop-down lists. Each sync may replace this style.' FROM place"
    );
    remove(session, table)?;
    session.query(&sql, &[table, shape.map_or("", |column| &column.name), &style(fields)]).map(drop)
}

pub(super) fn remove(session: &Session, table: &str) -> Result<()> {
    let sql = format!("{PLACE} DELETE FROM {STYLES} WHERE {IS_OF_PLACE} AND stylename = '{NAME}'");
    if is_writable(session)? { session.query(&sql, &[table]).map(drop) } else { Ok(()) }
}
