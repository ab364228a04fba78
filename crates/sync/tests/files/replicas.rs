//! Replicas in GeoPackage and SQLite files.

use std::path::Path;
use std::sync::Arc;

use geostrata_core::{Alteration, NewTable, System};
use geostrata_formats::Loss;
use geostrata_load::Silent;
use geostrata_model::{Crs, ErrorKind, Field, Result, Type};
use geostrata_sync::{FileTarget, Foreign, Method, SyncOptions, Synced, sync, verify};

use crate::site::{Site, query};

fn site() -> Site {
    Site::new(Arc::new(System::default()))
}

fn try_sync(site: &Site, path: &Path, options: &SyncOptions) -> Result<Synced> {
    sync(&site.db, &mut FileTarget::new(&site.db, path, Loss::Refuse)?, options, &Silent)
}

fn is_faithful(site: &Site, path: &Path) -> bool {
    let mut target = FileTarget::new(&site.db, path, Loss::Refuse).unwrap();
    verify(&site.db, &mut target, None, &Silent).unwrap().tables.iter().all(|drift| drift.is_none())
}

fn sync_and_check(site: &Site, path: &Path) -> Synced {
    let synced = try_sync(site, path, &SyncOptions::default()).unwrap();
    site.assert_shows(path, "default", None);
    assert!(is_faithful(site, path));
    synced
}

#[test]
fn a_replica_with_local_times_in_a_datetime_column_is_still_faithful() {
    let site = site();
    site.alter("poles", Alteration::AddColumn(Field::new("seen", Type::Timestamp)));
    let path = site.path("replica.gpkg");
    sync_and_check(&site, &path);
    site.declare_seen_as_datetime(&path);
    site.set(1, "seen", "2026-08-25T16:30:00");
    sync_and_check(&site, &path);
}

#[test]
fn a_replica_follows_rows_and_definitions() {
    for name in ["replica.gpkg", "replica.sqlite"] {
        let site = site();
        let path = site.path(name);
        sync_and_check(&site, &path);
        for (step, (table, alteration)) in (20..).zip([
            ("lines", Alteration::AddColumn(Field::new("route", Type::Geometry))),
            ("lines", Alteration::SetCrs("route".into(), Crs::parse("EPSG:2193").unwrap())),
            ("lines", Alteration::AddColumn(Field::new("notes", Type::Json))),
            ("poles", Alteration::RenameColumn("owner".into(), "kept \"by\"".into())),
            ("poles", Alteration::RenameColumn("shape".into(), "place".into())),
            ("poles", Alteration::RenameColumn("fid".into(), "id".into())),
            ("lines", Alteration::RenameColumn("code".into(), "name".into())),
            ("lines", Alteration::Widen(Field::new("volts", Type::Float64))),
            ("lines", Alteration::Widen(Field::new("volts", Type::Text))),
            ("lines", Alteration::DropColumn("notes".into())),
            ("lamps", Alteration::Rename("street's lights".into())),
            ("poles", Alteration::DropColumn("place".into())),
        ]) {
            site.set(1, "height", -step * 100_000_000_000);
            site.edit("default", |draft| draft.insert("poles", &[]));
            site.alter(table, alteration);
            sync_and_check(&site, &path);
        }
        assert_eq!(sync_and_check(&site, &path).tables, []);
    }
}

#[test]
fn the_rtree_the_extent_and_the_geometry_type_follow_the_rows() {
    let site = site();
    let path = site.path("replica.gpkg");
    sync_and_check(&site, &path);
    site.set(1, "shape", "CIRCULARSTRING Z (20 0 1, 20.25 0.25 1, 20.5 0 1)");
    site.set(2, "shape", "POINT EMPTY");
    site.set(4, "shape", "POINT (50.1 0)");
    site.edit("default", |draft| draft.delete("poles", &[3.into()]));
    sync_and_check(&site, &path);
    assert_eq!(query(&path, "SELECT id FROM rtree_poles_shape ORDER BY minx"), ["1", "4"]);
    assert_eq!(
        query(&path, "SELECT min_x || ' ' || max_x FROM gpkg_contents WHERE srs_id"),
        ["20.0 50.1"]
    );
    let types = "SELECT geometry_type_name || z FROM gpkg_geometry_columns UNION ALL
        SELECT type FROM pragma_table_info('poles') WHERE name = 'shape' UNION ALL
        SELECT extension_name FROM gpkg_extensions WHERE extension_name LIKE '%geom%'";
    assert_eq!(query(&path, types), ["GEOMETRY2", "GEOMETRY", "gpkg_geom_CIRCULARSTRING"]);
}

#[test]
fn a_failed_sync_leaves_no_new_file_and_an_old_one_as_it_was() {
    let site = site();
    let (old, new) = (site.path("old.gpkg"), site.path("new.gpkg"));
    sync_and_check(&site, &old);
    let before = std::fs::read(&old).unwrap();
    site.set(1, "height", 1);
    site.edit("default", |draft| {
        draft.create_table(NewTable::surrogate(
            "readings",
            vec![Field::new("x", Type::Float64)],
            None,
        ))?;
        draft.insert("readings", &[("x", f64::NAN.into())])
    });
    for path in [&old, &new] {
        assert_eq!(
            try_sync(&site, path, &SyncOptions::default()).unwrap_err().kind(),
            ErrorKind::Refused
        );
    }
    assert!(before == std::fs::read(&old).unwrap());
    assert_eq!(site.path("").read_dir().unwrap().count(), ["db", "old.gpkg"].len());
}

#[test]
fn other_tables_are_left_alone_and_replaced_only_when_told() {
    let site = site();
    let path = site.path("theirs.sqlite");
    let sql = "CREATE TABLE notes AS SELECT 'keep'; CREATE TABLE Lines AS SELECT 1";
    rusqlite::Connection::open(&path).unwrap().execute_batch(sql).unwrap();
    assert_eq!(
        try_sync(&site, &path, &SyncOptions::default()).unwrap_err().kind(),
        ErrorKind::Refused
    );
    try_sync(&site, &path, &SyncOptions { foreign: Foreign::Overwrite, ..Default::default() })
        .unwrap();
    assert_eq!(
        query(&path, "SELECT * FROM notes UNION ALL SELECT code FROM lines"),
        ["keep", "A", "B"]
    );
}

#[test]
fn drift_is_found_and_repaired() {
    let site = site();
    let path = site.path("replica.gpkg");
    sync_and_check(&site, &path);
    for sql in [
        "UPDATE poles SET height = 0 WHERE fid = 1; DELETE FROM lamps; INSERT INTO lines (code) VALUES ('Z')",
        "ALTER TABLE poles DROP COLUMN height",
        "DROP INDEX geostrata_key_lines",
        "DROP TABLE poles",
    ] {
        site.sql(&path, sql);
        assert!(!is_faithful(&site, &path), "{sql}");
        try_sync(&site, &path, &SyncOptions { method: Method::Compare, ..Default::default() })
            .unwrap();
        site.assert_shows(&path, "default", None);
    }
}
