use std::path::Path;

use geostrata_formats::{Loss, ReadOptions};
use geostrata_model::definition::ReferenceDefinition;
use geostrata_model::{ErrorKind, OnDelete, Position, Type};
use rusqlite::Connection;

use super::support::*;
use crate::support::{output, table};

fn files_beside(path: &Path) -> usize {
    path.parent().unwrap().read_dir().unwrap().count() - 1
}

#[test]
fn keys_and_constraints_are_reported() {
    let (_folder, path) = database(
        "CREATE TABLE Poles (id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, tag TEXT NOT NULL UNIQUE);
        CREATE TABLE \"o\"\"dd\" (b TEXT, a INT, pole INT REFERENCES poles ON DELETE CASCADE, PRIMARY KEY (a, b));
        CREATE UNIQUE INDEX partial ON \"o\"\"dd\" (pole) WHERE a > 0;
        CREATE TABLE not_rowid (id INTEGER PRIMARY KEY DESC);
        CREATE VIRTUAL TABLE rtree_poles USING rtree(id, x0, x1);
        CREATE VIEW tags AS SELECT tag, 1 + 1 AS two FROM poles;
        INSERT INTO poles VALUES (5, 'x')",
    );
    let layers = open(&path).unwrap();
    let [poles, odd, not_rowid] = layers.iter().map(|layer| layer.info()).collect::<Vec<_>>()[..]
    else {
        panic!()
    };
    assert_eq!((poles.row_number.as_deref(), poles.key.len()), (Some("id"), 0));
    assert_eq!(
        (poles.model.table.column("tag").unwrap().not_null, &poles.model.table.unique),
        (true, &vec![vec!["tag".to_owned()]])
    );
    assert!(poles.notices[0].contains("tags"));
    assert_eq!((odd.row_number.as_deref(), odd.key.join(",").as_str()), (None, "a,b"));
    let (columns, to) = (vec!["pole".into()], vec!["id".into()]);
    assert_eq!(
        odd.model.table.references,
        [ReferenceDefinition {
            columns,
            table: "Poles".into(),
            to,
            relationship: None,
            on_delete: OnDelete::Cascade
        }]
    );
    assert!(odd.model.table.unique.is_empty() && odd.notices[0].contains("partial"));
    assert_eq!((not_rowid.row_number.as_deref(), not_rowid.key.len()), (None, 1));
    assert_eq!(column(&*layer(&path, "TAGS"), "two", None).unwrap(), ["2"]);
    let options = ReadOptions { layer: Some("pole".into()), ..ReadOptions::default() };
    assert!(
        geostrata_formats::open(&path, &options).err().unwrap().hint().unwrap().contains("Poles")
    );
}

#[test]
fn columns_without_a_binding_type_are_inferred() {
    let (_folder, path) = database(
        "CREATE TABLE t (a, b, c, d, e, f, g NUMERIC(5,2), h DATE, i DATE, j BOOLEAN, k VARCHAR(3));
        INSERT INTO t VALUES (NULL, 1, 1, 1, x'00', 9007199254740993, 1.25, '2020-02-29', 18000, 1, '007'),
            (NULL, 2, 2.5, '007', NULL, 0.5, 3, NULL, NULL, 0, NULL)",
    );
    let table = layer(&path, "t");
    assert_eq!(
        types(&*table),
        "empty integer number text binary text decimal(5,2) date integer boolean text"
    );
    assert!(table.info().fields[1].provisional && !table.info().fields[10].provisional);
    assert_eq!(column(&*table, "f", None).unwrap(), ["9007199254740993", "0.5"]);
    assert_eq!(column(&*table, "j", Some(Type::Text)).unwrap(), ["true", "false"]);
    assert!(table.info().notices[0].contains("column i"));
}

#[test]
fn a_stray_value_names_its_row_and_column() {
    let (_folder, path) = database(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER, s TEXT, u TEXT);
        INSERT INTO t VALUES (10, 1, 'a', 'a'), (20, 'n/a', x'00', CAST(x'ff' AS TEXT))",
    );
    let table = layer(&path, "t");
    for name in ["n", "s", "u"] {
        let error = column(&*table, name, None).unwrap_err();
        let place = error.place();
        assert_eq!((place.position, place.key.as_deref()), (Some(Position::Row(2)), Some("20")));
        assert_eq!((place.file.as_ref(), place.column.as_deref()), (Some(&path), Some(name)));
    }
    assert_eq!(column(&*table, "n", Some(Type::Text)).unwrap(), ["1", "n/a"]);
}

#[test]
fn a_local_time_is_read_as_it_was_typed_and_one_converted_to_utc_is_refused() {
    let (_folder, path) = database(
        "CREATE TABLE t (typed DATETIME, converted DATETIME);
        INSERT INTO t VALUES
            ('2021-04-01 15:00', '2021-04-01T15:00:00'),
            ('2021-04-01T23:30:00.000-04:00', '2021-04-02T03:30:00Z'),
            ('2021-04-02', NULL)",
    );
    let table = layer(&path, "t");
    assert_eq!(
        column(&*table, "typed", Some(Type::Timestamp)).unwrap(),
        ["2021-04-01T15:00:00", "2021-04-01T23:30:00", "2021-04-02T00:00:00"]
    );
    let error = column(&*table, "converted", Some(Type::Timestamp)).unwrap_err();
    assert!(error.message().contains("is in UTC, but the column holds local times"), "{error}");
}

#[test]
fn spellings_of_one_moment_agree() {
    let (_folder, path) = database(
        "CREATE TABLE t (bare datetime, zoned DATETIME, mixed DATETIME, fine DATETIME);
        INSERT INTO t VALUES
            ('2021-04-01 15:00:00', '2021-04-01T17:00:00+02:00', '2021-04-01T15:00', '2021-04-01T15:00:00.123456789Z'),
            ('2021-04-02', '2021-04-02T00:00:00.000Z', '2021-04-02T00:00:00Z', NULL)",
    );
    let table = layer(&path, "t");
    assert_eq!(types(&*table), "timestamp instant text text");
    assert!(column(&*table, "mixed", Some(Type::Instant)).is_err());
    for name in ["bare", "zoned"] {
        assert_eq!(
            column(&*table, name, Some(Type::Instant)).unwrap(),
            ["2021-04-01T15:00:00Z", "2021-04-02T00:00:00Z"]
        );
    }
    assert!(
        table
            .info()
            .notices
            .iter()
            .any(|notice| notice.contains("mixed") && notice.contains("zone"))
    );
}

#[test]
fn parts_cover_dense_sparse_and_missing_rowids() {
    let (_folder, path) = database(
        "CREATE TABLE dense (n INTEGER PRIMARY KEY);
        WITH RECURSIVE up(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up LIMIT 140000) INSERT INTO dense SELECT n FROM up;
        CREATE TABLE sparse (n INTEGER PRIMARY KEY); INSERT INTO sparse SELECT n * 1000000007 FROM dense;
        INSERT INTO dense VALUES (-9223372036854775808), (9223372036854775807);
        CREATE TABLE keyed (n INT PRIMARY KEY, m INT, pad TEXT) WITHOUT ROWID; CREATE INDEX back ON keyed (m);
        INSERT INTO keyed SELECT n, -n, '' FROM sparse;
        CREATE TABLE shadowed (n INT, rowid INT, oid INT, _rowid_ INT); INSERT INTO shadowed VALUES (1, 0, 0, 0), (2, 0, 0, 0)",
    );
    for (table, (count, parts)) in
        open(&path).unwrap().iter().zip([(140_002, 3), (140_000, 2), (140_000, 2), (2, 1)])
    {
        let rows = table.rows(&[(0, Type::Int64)]).unwrap();
        let batch = rows.collect().unwrap();
        let values =
            arrow::array::AsArray::as_primitive::<arrow::datatypes::Int64Type>(batch.column(0))
                .values();
        assert_eq!((values.len(), rows.parts()), (count, parts), "{}", table.info().name);
        assert!(
            values.is_sorted_by(|a, b| a < b)
                && rows.estimated_rows().abs_diff(count as u64) < 1000
        );
    }
}

#[test]
fn a_pending_log_is_read_and_nothing_is_left_behind() {
    let (_folder, path) =
        database("PRAGMA journal_mode = WAL; CREATE TABLE t (n INT); INSERT INTO t VALUES (1)");
    assert_eq!(column(&*layer(&path, "t"), "n", None).unwrap(), ["1"]);
    assert_eq!(files_beside(&path), 0);

    let editor = Connection::open(&path).unwrap();
    editor.execute_batch("INSERT INTO t VALUES (2)").unwrap();
    assert_eq!(column(&*layer(&path, "t"), "n", None).unwrap(), ["1", "2"]);

    let (_other, copy) = scratch("sqlite");
    std::fs::copy(&path, &copy).unwrap();
    std::fs::copy(path.with_extension("sqlite-wal"), copy.with_extension("sqlite-wal")).unwrap();
    assert_eq!(column(&*layer(&copy, "t"), "n", None).unwrap(), ["1", "2"]);
    assert_eq!(files_beside(&copy), 1);
    assert_eq!(std::fs::read(&copy).unwrap(), std::fs::read(&path).unwrap());
}

#[test]
fn an_edit_while_reading_is_an_error() {
    for mode in ["DELETE", "WAL"] {
        let (_folder, path) = database(&format!(
            "PRAGMA journal_mode = {mode}; CREATE TABLE t (n INT); INSERT INTO t VALUES (1)"
        ));
        let table = layer(&path, "t");
        let editor = Connection::open(&path).unwrap();
        editor.execute_batch("UPDATE t SET n = 2").unwrap();
        assert_eq!(column(&*table, "n", None).unwrap_err().kind(), ErrorKind::Busy, "{mode}");
    }
}

#[test]
fn cut_and_foreign_files_are_refused() {
    let (_folder, path) = database("CREATE TABLE t (n INT); INSERT INTO t VALUES (1)");
    let whole = std::fs::read(&path).unwrap();
    let scrambled = [&whole[..4096], &[0xff; 4096]].concat();
    for (bytes, message) in [
        (&whole[..8191], "cut short"),
        (&[], "not a GeoPackage"),
        (&[b'x'; 200], "not a GeoPackage"),
        (&scrambled, "damaged"),
    ] {
        std::fs::write(&path, bytes).unwrap();
        assert!(open(&path).err().unwrap().message().contains(message), "{message}");
    }
}

#[test]
fn registered_wkb_and_spatialite_geometry_are_read() {
    let (_folder, path) = database(
        "CREATE TABLE geometry_columns (f_table_name, f_geometry_column, srid, geometry_format);
        CREATE TABLE spatial_ref_sys (srid, auth_name, auth_srid, srtext); INSERT INTO spatial_ref_sys VALUES (7, 'EPSG', 28992, '');
        INSERT INTO geometry_columns VALUES ('t', 'g', 7, 'WKB');
        CREATE TABLE t (g BLOB); INSERT INTO t VALUES (x'00000000013ff00000000000004000000000000000')",
    );
    let layers = open(&path).unwrap();
    assert_eq!(
        (layers.len(), column(&*layers[0], "g", None).unwrap()),
        (1, vec!["POINT (1 2)".into()])
    );
    assert_eq!(
        layers[0].info().fields[0].geometry.clone().unwrap().crs.unwrap().code(),
        Some(("EPSG", "28992"))
    );
    edit(&path, "ALTER TABLE geometry_columns DROP COLUMN geometry_format");
    let error = column(&*open(&path).unwrap()[0], "g", None).unwrap_err();
    assert!(error.to_string().contains("not a SpatiaLite geometry"), "{error}");
    // A big-endian TinyPoint, which GDAL does not write.
    edit(&path, "UPDATE t SET g = x'008000000007013ff00000000000004000000000000000fe'");
    assert_eq!(column(&*open(&path).unwrap()[0], "g", None).unwrap(), ["POINT (1 2)"]);
}

#[test]
fn geometry_headers_are_checked() {
    let (_folder, path) = scratch("gpkg");
    write(
        &path,
        &[output("t", &[], &table(&[("g", Type::Geometry, &["POINT (0 0)"])]))],
        Loss::Refuse,
    )
    .unwrap();
    let triggers = ask(
        &path,
        "SELECT group_concat('DROP TRIGGER ' || name, ';') FROM sqlite_schema WHERE type = 'trigger'",
    );
    edit(&path, &(triggers + "; UPDATE gpkg_geometry_columns SET srs_id = 4326"));
    let read = |header: &str, loss| {
        edit(
            &path,
            &format!("UPDATE t SET g = x'{header}00000000013ff00000000000004000000000000000'"),
        );
        let layers =
            geostrata_formats::open(&path, &ReadOptions { loss, ..ReadOptions::default() })
                .unwrap();
        column(&*layers[0], "g", None)
            .map_or_else(|error| error.to_string(), |cells| cells.concat())
    };
    assert_eq!(read(&format!("47500008000010e6{}", "00".repeat(64)), Loss::Refuse), "POINT (1 2)");
    assert!(
        read("4750000007000007", Loss::Refuse)
            .contains("row 1, key 1, column g: the geometry has srs_id")
    );
    assert_eq!(read("4750000007000007", Loss::Accept), "POINT (1 2)");
    assert!(read("4750000e000010e6", Loss::Refuse).contains("envelope"));
    assert!(read("47500020000010e6", Loss::Refuse).contains("extension"));
    assert!(read("", Loss::Refuse).contains("GP"));
}
