//! Column types in SQL, in both directions.

use geostrata_model::Type;

/// The GeoPackage type that holds every value of `ty`. Geometry, but for the primary one, is WKB.
pub(super) fn sql_name(ty: Type) -> &'static str {
    match ty {
        Type::Boolean => "BOOLEAN",
        Type::Int16 => "SMALLINT",
        Type::Int32 => "MEDIUMINT",
        Type::Int64 | Type::Decimal(..=18, 0) => "INTEGER",
        Type::Float32 => "FLOAT",
        // Any 15 digits come back from a 64-bit float.
        Type::Float64 | Type::Decimal(..=15, _) => "REAL",
        Type::Empty | Type::Text | Type::Json | Type::Uuid | Type::Time | Type::Decimal(..) => {
            "TEXT"
        }
        Type::Binary | Type::Geometry => "BLOB",
        Type::Date => "DATE",
        Type::Timestamp | Type::Instant => "DATETIME",
    }
}

/// How a column is declared.
pub(super) fn declared_name(ty: Type, in_geopackage: bool) -> &'static str {
    match sql_name(ty) {
        // Outside a GeoPackage, GDAL cuts `INTEGER` values to 32 bits.
        "INTEGER" if !in_geopackage => "BIGINT",
        // GeoPackage defines `DATETIME` as UTC, and QGIS converts every time that it saves in such
        // a column without saying from which zone. Only text keeps a local time as it was typed.
        "DATETIME" if in_geopackage && ty == Type::Timestamp => "TEXT",
        name => name,
    }
}

/// `TEXT(20)` as `TEXT` and 20. Any other declaration has no length.
pub(super) fn split_length(declared: &str) -> (&str, Option<u32>) {
    let parts = declared.strip_suffix(')').and_then(|rest| rest.split_once('('));
    match parts.filter(|(name, _)| name.trim().eq_ignore_ascii_case("TEXT")) {
        Some((name, length)) => (name.trim(), length.trim().parse().ok().filter(|&most| most > 0)),
        None => (declared, None),
    }
}

/// Whether a column with this declaration is one that we write for `ty`, or that release 0.1 wrote.
pub(super) fn is_declared_for(declared: &str, ty: Type, in_geopackage: bool) -> bool {
    split_length(declared).0.eq_ignore_ascii_case(declared_name(ty, in_geopackage))
        || (ty == Type::Timestamp && declared.eq_ignore_ascii_case("DATETIME"))
}

/// What is known of a column's type before its values are seen.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Expectation {
    /// The type to use if every value turns out to fit it.
    pub(super) hoped: Option<Type>,
    /// The type to use otherwise, which values must fit. Without one it is inferred.
    pub(super) binding: Option<Type>,
}

impl Expectation {
    /// What a declared type promises. GeoPackage gives a meaning to names that SQLite ignores.
    pub(super) fn of(declared: &str, in_geopackage: bool) -> Self {
        let name = declared.to_ascii_uppercase();
        let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
        let binding = |ty| Self { hoped: None, binding: Some(ty) };
        let hoped = |ty| Self { hoped: Some(ty), binding: None };
        let standard = |ty| if in_geopackage { binding(ty) } else { hoped(ty) };
        match name.split(['(', ' ']).next().unwrap_or_default() {
            "TINYINT" | "SMALLINT" if in_geopackage => binding(Type::Int16),
            "MEDIUMINT" if in_geopackage => binding(Type::Int32),
            "BOOLEAN" | "BOOL" => standard(Type::Boolean),
            "DATE" => standard(Type::Date),
            "BLOB" => standard(Type::Binary),
            "DATETIME" | "TIMESTAMP" | "TIMESTAMPTZ" => hoped(Type::Instant),
            "TIME" => hoped(Type::Time),
            // GDAL declares lists as JSONREALLIST and the like.
            word if word.starts_with("JSON") => hoped(Type::Json),
            "DECIMAL" | "NUMERIC" => {
                Self { hoped: name.replace("NUMERIC", "DECIMAL").parse().ok(), binding: None }
            }
            // The rest follows SQLite's rules for affinity, but for names that hold INT by chance.
            _ if has(&["POINT", "INTERVAL"]) => Self::default(),
            _ if has(&["INT"]) => binding(Type::Int64),
            _ if has(&["CHAR", "CLOB", "TEXT"]) => binding(Type::Text),
            // FLOAT too: SQLite stores 64 bits whatever the name, and many writers use them all.
            _ if has(&["REAL", "FLOA", "DOUB"]) => binding(Type::Float64),
            _ => Self::default(),
        }
    }
}
