//! The rows of `gpkg_spatial_ref_sys`.

use geostrata_model::{Crs, Error, Result, hint};
use rusqlite::{Connection, params};

use super::extension::register_extension;
use crate::Loss;

const UNDEFINED: &str = "undefined";
const UNKNOWN_ID: i32 = -1;
const WGS84_ID: i32 = 4326;
/// Where ids start for systems that have no EPSG code.
const FIRST_OWN_ID: i32 = 100_000;

struct System {
    id: i32,
    name: String,
    code: (String, i32),
    wkt1: Option<String>,
    wkt2: Option<String>,
}

/// The coordinate systems of one file, beyond the three that every GeoPackage has.
#[derive(Default)]
pub(crate) struct Systems(Vec<(Crs, System)>);

impl Systems {
    /// The `srs_id` of a system.
    pub(crate) fn register(&mut self, crs: Option<&Crs>, loss: Loss) -> Result<i32> {
        let Some(crs) = crs else { return Ok(UNKNOWN_ID) };
        if crs.is_equivalent(&Crs::crs84()) {
            return Ok(WGS84_ID);
        }
        if let Some((_, known)) = self.0.iter().find(|(known, _)| known.is_equivalent(crs)) {
            return Ok(known.id);
        }
        let other_code = || {
            crs.code()
                .and_then(|(authority, code)| Some((authority.to_owned(), code.parse().ok()?)))
        };
        let code = crs.epsg().map(|code| ("EPSG".to_owned(), code)).or_else(other_code);
        // WKT 2 needs an extension, so it is written only where WKT 1 and a code would say less.
        let wkt1 = crs.wkt1();
        let wkt2 =
            crs.wkt().filter(|wkt| wkt1.as_ref().is_none_or(|wkt1| wkt1 != wkt && code.is_none()));
        if code.is_none() && wkt1.is_none() && wkt2.is_none() {
            let refusal =
                Error::refused(format!("GeoPackage needs WKT or a numeric code for the CRS {crs}"))
                    .with_hint(hint!(
                        "add " {accept_loss = true} " to leave it undefined for other programs, "
                        "or write a .parquet"
                    ));
            return if loss == Loss::Accept { Ok(UNKNOWN_ID) } else { Err(refusal) };
        }
        let id = match &code {
            Some((authority, code @ 1..99_999))
                if authority == "EPSG"
                    && *code != WGS84_ID
                    && !self.0.iter().any(|(_, known)| known.id == *code) =>
            {
                *code
            }
            _ => FIRST_OWN_ID + self.0.len() as i32,
        };
        let code = code.unwrap_or(("NONE".into(), id));
        self.0.push((crs.clone(), System { id, name: crs.to_string(), code, wkt1, wkt2 }));
        Ok(id)
    }

    /// Creates and fills the table.
    pub(crate) fn write(&self, connection: &Connection) -> rusqlite::Result<()> {
        let extended = self.0.iter().any(|(_, system)| system.wkt2.is_some());
        connection.execute_batch(&format!(
            "CREATE TABLE gpkg_spatial_ref_sys (srs_name TEXT NOT NULL, srs_id INTEGER NOT NULL PRIMARY KEY, \
            organization TEXT NOT NULL, organization_coordsys_id INTEGER NOT NULL, definition TEXT NOT NULL, \
            description TEXT{})",
            if extended { ", definition_12_063 TEXT NOT NULL" } else { "" }
        ))?;
        if extended {
            register_wkt2(connection)?;
        }
        let undefined = |id, name: &str| System {
            id,
            name: name.into(),
            code: ("NONE".into(), id),
            wkt1: None,
            wkt2: None,
        };
        let required = [
            undefined(UNKNOWN_ID, "Undefined Cartesian SRS"),
            undefined(0, "Undefined geographic SRS"),
            System::wgs84(),
        ];
        let mut all = required.iter().chain(self.0.iter().map(|(_, system)| system));
        all.try_for_each(|system| system.insert(connection, system.id, extended))
    }

    /// Adds the one system that has been registered to a file that lacks it, and returns its id there.
    pub(crate) fn add_to(mut self, connection: &Connection) -> rusqlite::Result<i32> {
        let system = self.0.pop().map_or_else(System::wgs84, |(_, system)| system);
        let sql =
            "SELECT iif(max(srs_id = ?1), max(max(srs_id) + 1, ?2), ?1) FROM gpkg_spatial_ref_sys";
        let id = connection.query_row(sql, [system.id, FIRST_OWN_ID], |row| row.get(0))?;
        let had_wkt2 = connection
            .prepare("SELECT 1 FROM pragma_table_info('gpkg_spatial_ref_sys') WHERE name = 'definition_12_063'")?
            .exists([])?;
        if system.wkt2.is_some() && !had_wkt2 {
            connection.execute_batch(
                "ALTER TABLE gpkg_spatial_ref_sys ADD COLUMN definition_12_063 TEXT NOT NULL DEFAULT 'undefined'",
            )?;
            register_wkt2(connection)?;
        }
        system.insert(connection, id, had_wkt2 || system.wkt2.is_some()).map(|()| id)
    }
}

/// WKT 2 has a column of its own, which is an extension.
fn register_wkt2(connection: &Connection) -> rusqlite::Result<()> {
    let column = ("gpkg_spatial_ref_sys", Some("definition_12_063"));
    register_extension(connection, column, "gpkg_crs_wkt", "extension_crs_wkt")
}

impl System {
    fn wgs84() -> Self {
        let wgs84 = Crs::parse("EPSG:4326").expect("EPSG:4326 is built in");
        let code = ("EPSG".into(), WGS84_ID);
        Self { id: WGS84_ID, name: "WGS 84".into(), code, wkt1: wgs84.wkt1(), wkt2: wgs84.wkt2() }
    }

    /// Adds its row under `id`, to a table that is `extended` with a column for WKT 2 or not.
    fn insert(&self, connection: &Connection, id: i32, extended: bool) -> rusqlite::Result<()> {
        let (column, value) = if extended { (", definition_12_063", ", ?") } else { ("", "") };
        let sql = format!(
            "INSERT INTO gpkg_spatial_ref_sys (srs_name, srs_id, organization, organization_coordsys_id, \
            definition{column}) VALUES (?, ?, ?, ?, ?{value})"
        );
        let [wkt1, wkt2] = [&self.wkt1, &self.wkt2].map(|wkt| wkt.as_deref().unwrap_or(UNDEFINED));
        let values = params![self.name, id, self.code.0, self.code.1, wkt1, wkt2];
        connection.execute(&sql, &values[..5 + usize::from(extended)]).map(drop)
    }
}
