//! What PostgreSQL's catalog says of a table. Tables are given by their quoted, qualified names.

use geostrata_model::Result;

use super::session::Session;

/// A column.
pub(super) struct Attribute {
    pub name: String,
    /// The type's name alone, such as `int4`. For a domain, that of its base.
    pub base: String,
    /// The type as it is declared, such as `numeric(9,2)`.
    pub declared: String,
    pub not_null: bool,
    pub is_array: bool,
}

impl Attribute {
    /// What stands in brackets after the type's name.
    pub fn modifiers(&self) -> Vec<&str> {
        let inside = self.declared.strip_suffix(')').and_then(|rest| rest.rsplit_once('('));
        inside.map(|(_, inside)| inside.split(',').collect()).unwrap_or_default()
    }
}

/// A primary key, unique constraint or foreign key.
pub(super) struct Restriction {
    pub name: String,
    /// `p`, `u` or `f`.
    pub kind: String,
    pub columns: Vec<String>,
    pub deferrable: bool,
    /// The table that a foreign key refers to, without its schema.
    pub parent: Option<String>,
    pub parent_columns: Vec<String>,
    pub cascades: bool,
}

/// An index that covers every row, and has no expression.
pub(super) struct Index {
    pub columns: Vec<String>,
    pub unique: bool,
}

/// SQL for the names of a table's columns with some numbers, in their order.
fn names(table: &str, numbers: &str) -> String {
    format!(
        "array(SELECT attname::text FROM unnest({numbers}) WITH ORDINALITY AS k(number, place)
               JOIN pg_attribute ON attrelid = {table} AND attnum = number ORDER BY place)"
    )
}

impl Session {
    pub fn exists(&self, table: &str) -> Result<bool> {
        Ok(self.text("SELECT to_regclass($1)::text", &[table])?.is_some())
    }

    pub fn attributes(&self, table: &str) -> Result<Vec<Attribute>> {
        let sql = "
            SELECT attname::text, base.typname::text,
                   format_type(base.oid, greatest(atttypmod, own.typtypmod)),
                   attnotnull, base.typcategory = 'A'
            FROM pg_attribute
            JOIN pg_type own ON own.oid = atttypid
            JOIN pg_type base ON base.oid = coalesce(nullif(own.typbasetype, 0), own.oid)
            WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum";
        let attributes = self.query(sql, &[table])?.into_iter().map(|row| Attribute {
            name: row.get(0),
            base: row.get(1),
            declared: row.get(2),
            not_null: row.get(3),
            is_array: row.get(4),
        });
        Ok(attributes.collect())
    }

    pub fn restrictions(&self, table: &str) -> Result<Vec<Restriction>> {
        let (own, parents) = (names("conrelid", "conkey"), names("confrelid", "confkey"));
        let sql = format!(
            "SELECT conname::text, contype::text, {own}, condeferrable,
                    (SELECT relname::text FROM pg_class WHERE oid = confrelid), {parents},
                    confdeltype = 'c'
             FROM pg_constraint
             WHERE conrelid = to_regclass($1) AND contype IN ('p', 'u', 'f') AND convalidated
             ORDER BY oid"
        );
        let restrictions = self.query(&sql, &[table])?.into_iter().map(|row| Restriction {
            name: row.get(0),
            kind: row.get(1),
            columns: row.get(2),
            deferrable: row.get(3),
            parent: row.get(4),
            parent_columns: row.get(5),
            cascades: row.get(6),
        });
        Ok(restrictions.collect())
    }

    pub fn primary_key(&self, table: &str) -> Result<Vec<String>> {
        let key = self.restrictions(table)?.into_iter().find(|it| it.kind == "p");
        Ok(key.map(|key| key.columns).unwrap_or_default())
    }

    pub fn indexes(&self, table: &str) -> Result<Vec<Index>> {
        let columns = names("indrelid", "(indkey::int2[])[0:indnkeyatts - 1]");
        let sql = format!(
            "SELECT {columns}, indisunique FROM pg_index
             WHERE indrelid = to_regclass($1) AND indisvalid AND indpred IS NULL AND indexprs IS NULL
             ORDER BY indexrelid"
        );
        let rows = self.query(&sql, &[table])?.into_iter();
        Ok(rows.map(|row| Index { columns: row.get(0), unique: row.get(1) }).collect())
    }
}
