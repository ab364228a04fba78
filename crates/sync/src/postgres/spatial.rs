//! PostGIS: coordinate systems, and column types as narrow as their shapes allow.

use std::collections::BTreeSet;

use arrow::array::AsArray;
use geostrata_model::geometry::{Kind, ShapeType};
use geostrata_model::rows::in_order;
use geostrata_model::{Column, Crs, Error, ErrorKind, Result, Rows};

use super::catalog::Attribute;
use super::quoted;
use super::session::Session;

/// Above every SRID that comes with PostGIS.
const FIRST_CUSTOM_SRID: u32 = 910_000;

/// The shapes that a geometry column admits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Admits {
    /// None for every kind.
    kind: Option<Kind>,
    /// Whether there is a Z and an M; none for a mixture.
    dimensions: Option<(bool, bool)>,
}

impl Admits {
    fn only(ty: ShapeType) -> Self {
        Self { kind: Some(ty.kind), dimensions: Some((ty.z, ty.m)) }
    }

    /// A guess for a column that has no shapes yet.
    pub fn expected(column: &Column) -> Self {
        let code = column.geometry.as_ref().map_or(0, |info| info.declared);
        let dimensions = Some(((code / 1000) & 1 != 0, (code / 1000) & 2 != 0));
        Self { kind: Kind::from_code(code % 1000), dimensions }
    }

    pub fn of_column(attribute: &Attribute) -> Self {
        let Some(&name) = attribute.modifiers().first() else {
            return Self { kind: None, dimensions: None };
        };
        let (name, m) = name.strip_suffix('M').map_or((name, false), |rest| (rest, true));
        let (name, z) = name.strip_suffix('Z').map_or((name, false), |rest| (rest, true));
        Self { kind: Kind::from_name(name), dimensions: Some((z, m)) }
    }

    /// What a column of some rows needs; none if it has only nulls.
    pub fn of_rows(rows: &dyn Rows, column: usize) -> Result<Option<Self>> {
        let survey = |part| {
            let mut codes = BTreeSet::new();
            for batch in rows.read(part)? {
                for wkb in batch?.column(column).as_binary::<i32>().iter().flatten() {
                    let code = wkb.get(1..).and_then(<[u8]>::first_chunk);
                    codes.extend(code.map(|code| u32::from_le_bytes(*code)));
                }
            }
            Ok(codes)
        };
        let mut codes = BTreeSet::new();
        in_order(rows.parts(), survey, |found| {
            codes.extend(found);
            Ok(())
        })?;
        Ok(codes.into_iter().filter_map(ShapeType::from_code).map(Self::only).reduce(Self::and))
    }

    pub fn and(self, other: Self) -> Self {
        let dimensions = self.dimensions.filter(|_| self.dimensions == other.dimensions);
        Self {
            kind: self.kind.filter(|_| self.kind == other.kind && dimensions.is_some()),
            dimensions,
        }
    }

    /// The ISO WKB type code that describes it.
    pub fn declared(self) -> u32 {
        let (z, m) = self.dimensions.unwrap_or_default();
        self.kind.map_or(0, |kind| ShapeType { kind, z, m }.code())
    }
}

/// The SRID in a column's type, if the type has modifiers.
pub(super) fn declared_srid(attribute: &Attribute) -> Option<u32> {
    let modifiers = attribute.modifiers();
    modifiers.first().map(|_| modifiers.get(1).and_then(|srid| srid.parse().ok()).unwrap_or(0))
}

/// The authority and number that a system can be looked up by, unless its definition is another.
fn registered(crs: &Crs) -> Option<(&str, i32)> {
    let (authority, code) = match crs.epsg() {
        Some(code) => ("EPSG", code),
        None => crs.code().and_then(|(authority, code)| Some((authority, code.parse().ok()?)))?,
    };
    let plain = Crs::from_parts(Some((authority, &code.to_string())), None).ok()?;
    (plain.is_equivalent(crs) || plain.wkt().is_none()).then_some((authority, code))
}

/// The extension in one database.
pub(super) struct Postgis<'a> {
    session: &'a Session,
    /// Its schema, quoted, which need not be on the search path.
    pub schema: String,
}

impl<'a> Postgis<'a> {
    pub fn find(session: &'a Session) -> Result<Option<Self>> {
        let sql =
            "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'postgis'";
        Ok(session.text(sql, &[])?.map(|schema| Self { session, schema }))
    }

    pub fn install(session: &'a Session) -> Result<Self> {
        if let Some(found) = Self::find(session)? {
            return Ok(found);
        }
        session.run("CREATE EXTENSION postgis").map_err(|error| match error.kind() {
            ErrorKind::Io | ErrorKind::Busy => error,
            _ => Error::refused("geometry needs PostGIS, which the database does not have")
                .because(error)
                .with_hint("have an administrator run CREATE EXTENSION postgis in it"),
        })?;
        Self::find(session)?.ok_or_else(|| Error::not_found("PostGIS is not installed"))
    }

    /// The SRID of a system, if the database has it. That of an unknown system is zero.
    pub fn find_srid(&self, crs: Option<&Crs>) -> Result<Option<u32>> {
        let Some(crs) = crs else { return Ok(Some(0)) };
        let select = format!("SELECT min(srid)::text FROM {}.spatial_ref_sys WHERE", self.schema);
        let found = match (registered(crs), definition(crs)) {
            (Some((authority, code)), _) => self.session.text(
                &format!("{select} auth_srid = {code} AND upper(auth_name) = upper($1)"),
                &[authority],
            )?,
            (None, Some(wkt)) => self.session.text(&format!("{select} srtext = $1"), &[&wkt])?,
            (None, None) => return Ok(Some(0)),
        };
        Ok(found.and_then(|srid| srid.parse().ok()))
    }

    /// The SRID of a system, which is added to `spatial_ref_sys` if it is not there.
    pub fn srid(&self, crs: Option<&Crs>) -> Result<u32> {
        let found = self.find_srid(crs)?;
        let Some(crs) = crs.filter(|_| found.is_none()) else { return Ok(found.unwrap_or(0)) };
        let (authority, code) = registered(crs).unwrap_or_default();
        let systems = format!("{}.spatial_ref_sys", self.schema);
        let sql = format!(
            "INSERT INTO {systems} (srid, auth_name, auth_srid, srtext)
             SELECT greatest(max(srid) + 1, {FIRST_CUSTOM_SRID}), nullif($1, ''), nullif({code}, 0), $2
             FROM {systems} RETURNING srid::text"
        );
        let added = self.session.text(&sql, &[authority, &definition(crs).unwrap_or_default()]);
        let added = added.map_err(|error| {
            Error::new(error.kind(), format!("cannot add the CRS {crs} to spatial_ref_sys"))
                .because(error)
                .with_hint("have an administrator grant INSERT on that table")
        })?;
        Ok(added.and_then(|srid| srid.parse().ok()).unwrap_or(0))
    }

    /// The system that an SRID stands for, if it stands for any.
    pub fn crs(&self, srid: u32) -> Result<Option<Crs>> {
        let sql = format!(
            "SELECT upper(auth_name), auth_srid::text, srtext::text
             FROM {}.spatial_ref_sys WHERE srid = {srid}",
            self.schema
        );
        let rows = self.session.query(&sql, &[])?;
        let Some(row) = rows.first() else { return Ok(None) };
        let [authority, code, wkt] = [0, 1, 2].map(|column| row.get::<_, Option<&str>>(column));
        let known =
            authority.zip(code).and_then(|(it, code)| Crs::parse(&format!("{it}:{code}")).ok());
        Ok(known.or_else(|| Crs::from_parts(authority.zip(code), wkt).ok()))
    }

    pub fn column_type(&self, admits: Admits, srid: u32) -> String {
        let Some((z, m)) = admits.dimensions else { return format!("{}.geometry", self.schema) };
        let kind = admits.kind.map_or("Geometry", Kind::name);
        let (z, m) = (if z { "Z" } else { "" }, if m { "M" } else { "" });
        format!("{}.geometry({kind}{z}{m}, {srid})", self.schema)
    }

    /// A type that mixes dimensions has no room for an SRID. Clients then find it in this check.
    pub fn note_srid(&self, table: &str, column: &Column, admits: Admits, srid: u32) -> Result<()> {
        if admits.dimensions.is_some() || srid == 0 {
            return Ok(());
        }
        let (id, schema, name) = (column.id.0, &self.schema, quoted(&column.name));
        self.session.run(&format!(
            "ALTER TABLE {table} ADD CONSTRAINT strata_srid_{id} CHECK ({schema}.st_srid({name}) = {srid})"
        ))
    }

    pub fn forget_srid(&self, table: &str, column: &Column) -> Result<()> {
        column.ids().try_for_each(|id| {
            self.session
                .run(&format!("ALTER TABLE {table} DROP CONSTRAINT IF EXISTS strata_srid_{}", id.0))
        })
    }
}

/// WKT 1 where there is one, since it is what `srtext` usually has and is short enough to fit.
fn definition(crs: &Crs) -> Option<String> {
    crs.wkt1().or_else(|| crs.wkt())
}
