use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, Int64Array, RecordBatch};
use geostrata_formats::Loss;
use geostrata_model::rows::MemoryRows;
use geostrata_model::{Crs, ErrorKind, Field, GeometryInfo, Rows, Type};
use rand::{Rng, SeedableRng};

use super::support::*;
use crate::support::{output, table};

fn every_type() -> MemoryRows {
    let mut rows = table(&[
        ("id", Type::Int32, &["-5", "0", "70000"]),
        ("fid", Type::Text, &["", "0042", "a\0'\"é"]),
        ("empty", Type::Empty, &["~", "~", "~"]),
        ("flag", Type::Boolean, &["true", "false", "~"]),
        ("small", Type::Int16, &["-32768", "128", "~"]),
        ("long", Type::Int64, &["-9223372036854775808", "9223372036854775807", "-140737488355329"]),
        ("single", Type::Float32, &["0.1", "inf", "~"]),
        ("double", Type::Float64, &["-0", "5e-324", "-inf"]),
        ("money", Type::Decimal(15, 2), &["9999999999999.99", "-0.10", "~"]),
        ("count", Type::Decimal(18, 0), &["999999999999999999", "0", "~"]),
        ("exact", Type::Decimal(38, 9), &["12345678901234567890123456789.123456789", "1", "~"]),
        ("bytes", Type::Binary, &["\\x", "\\x00ff", "~"]),
        ("day", Type::Date, &["0001-01-01", "+012345-12-31", "~"]),
        ("time", Type::Time, &["23:59:59.999999", "00:00:00", "~"]),
        ("local", Type::Timestamp, &["2024-03-31T02:30:00", "1969-12-31T23:59:59.000001", "~"]),
        ("unseen", Type::Timestamp, &["~", "~", "~"]),
        ("instant", Type::Instant, &["2024-03-31T02:30:00.5Z", "2024-03-31T02:30:00.123456Z", "~"]),
        ("json", Type::Json, &["1.50", "{\"a\": [null]}", "~"]),
        (
            "shape",
            Type::Geometry,
            &[
                "POINT EMPTY",
                "GEOMETRYCOLLECTION ZM (CIRCULARSTRING (0 0 1 2, 1 1 1 2, 2 0 1 2))",
                "~",
            ],
        ),
        ("second", Type::Geometry, &["TIN EMPTY", "MULTIPOLYGON (EMPTY)", "~"]),
    ]);
    rows.fields[1].provisional = true;
    for (column, crs) in [(18, "EPSG:28992"), (19, "EPSG:4326")] {
        let crs = Some(Crs::parse(crs).unwrap());
        rows.fields[column].geometry =
            Some(GeometryInfo { crs, declared: 0, edges: Some("spherical".into()) });
    }
    rows
}

#[test]
fn every_type_comes_back_exactly_under_every_kind_of_key() {
    let rows = every_type();
    for (extension, added) in [("gpkg", Some("fid_1")), ("sqlite", None)] {
        let (_folder, path) = scratch(extension);
        let outputs = [
            output("by id", &["id"], &rows),
            output("it's \"2\"", &["id", "fid"], &rows),
            output("binary", &[], &rows),
        ];
        assert_eq!(write(&path, &outputs, Loss::Refuse).unwrap(), 9);
        let layers = open(&path).unwrap();
        assert_eq!(layers.len(), 3);
        for ((layer, output), row_number) in
            layers.iter().zip(&outputs).zip([Some("id"), added, added])
        {
            let info = layer.info();
            assert_eq!(
                (info.record.as_ref(), info.row_number.as_deref()),
                (Some(&output.record), row_number)
            );
            assert!(info.notices.is_empty() && info.model.table.unique.is_empty(), "{info:?}");
            let first = info.fields.len() - rows.fields.len();
            assert_eq!(info.fields[first..], rows.fields);
            let columns: Vec<_> = (first..).zip(rows.fields.iter().map(|field| field.ty)).collect();
            assert_eq!(layer.rows(&columns).unwrap().collect().unwrap(), rows.collect().unwrap());
        }
    }
}

#[test]
fn other_programs_see_standard_values_and_a_catalog() {
    let (_folder, path) = scratch("gpkg");
    write(&path, &[output("t", &["id"], &every_type())], Loss::Refuse).unwrap();
    for (sql, answer) in [
        (
            "SELECT id, money, local, instant, hex(substr(shape, 1, 8)) FROM t",
            "-5|9999999999999.99|2024-03-31T02:30:00.000|2024-03-31T02:30:00.500Z|4750001140710000",
        ),
        (
            "SELECT data_type, last_change, min_x, min_y, max_x, max_y, srs_id FROM gpkg_contents",
            "features|1970-01-01T00:00:00.000Z|0|0|2|1|28992",
        ),
        ("SELECT geometry_type_name, z, m FROM gpkg_geometry_columns", "GEOMETRY|2|2"),
        (
            "SELECT group_concat(extension_name) FROM gpkg_extensions WHERE table_name = 't'",
            "gpkg_geom_CIRCULARSTRING,gpkg_rtree_index",
        ),
        (
            "SELECT feature_count, seq FROM gpkg_ogr_contents, sqlite_sequence WHERE name = 't'",
            "3|70000",
        ),
        ("SELECT count(*), min(id) FROM rtree_t_shape", "1|0"),
    ] {
        assert_eq!(ask(&path, sql), answer);
    }
}

#[test]
fn the_geometry_type_follows_the_rows_or_else_the_declaration() {
    let (_folder, path) = scratch("gpkg");
    for (cells, answer) in
        [(&["POINT M (1 2 3)"][..], "POINT|POINT|0|1"), (&[], "POLYGON|POLYGON|1|0")]
    {
        let mut rows = table(&[("g", Type::Geometry, cells)]);
        rows.fields[0].geometry = Some(GeometryInfo { declared: 1003, ..GeometryInfo::default() });
        write(&path, &[output("t", &[], &rows)], Loss::Refuse).unwrap();
        let sql = "SELECT type, geometry_type_name, z, m FROM pragma_table_info('t'), gpkg_geometry_columns WHERE name = 'g'";
        assert_eq!(ask(&path, sql), answer);
        assert_eq!(layer(&path, "t").info().fields[1], rows.fields[0]);
    }
}

#[test]
fn z_is_optional_in_a_column_of_mixed_types() {
    let (_folder, path) = scratch("gpkg");
    let rows = table(&[("g", Type::Geometry, &["POINT Z (1 2 3)", "LINESTRING Z (0 0 1, 1 1 2)"])]);
    write(&path, &[output("t", &[], &rows)], Loss::Refuse).unwrap();
    let sql = "SELECT geometry_type_name, z, m FROM gpkg_geometry_columns";
    assert_eq!(ask(&path, sql), "GEOMETRY|2|0");
}

#[test]
fn plain_sqlite_declares_that_integers_have_64_bits() {
    let (_folder, path) = scratch("sqlite");
    let rows = table(&[("n", Type::Int64, &["9007199254740993"])]);
    write(&path, &[output("t", &[], &rows)], Loss::Refuse).unwrap();
    assert_eq!(ask(&path, "SELECT type FROM pragma_table_info('t')"), "BIGINT");
}

#[test]
fn coordinate_systems_come_back_without_the_record() {
    let (_folder, path) = scratch("gpkg");
    let local =
        r#"LOCAL_CS["Site",LOCAL_DATUM["Site",0],UNIT["metre",1],AXIS["X",EAST],AXIS["Y",NORTH]]"#;
    for (text, srs_id, extended) in [
        ("OGC:CRS84", 4326, 0),
        ("EPSG:28992", 28992, 0),
        ("EPSG:4979", 4979, 1),
        (local, 100_000, 0),
    ] {
        let (crs, mut rows) = (Crs::parse(text).unwrap(), table(&[("g", Type::Geometry, &[])]));
        rows.fields[0].geometry =
            Some(GeometryInfo { crs: Some(crs.clone()), ..GeometryInfo::default() });
        write(&path, &[output("t", &[], &rows)], Loss::Refuse).unwrap();
        let sql = "SELECT srs_id, (SELECT count(*) FROM gpkg_extensions WHERE extension_name = 'gpkg_crs_wkt') FROM gpkg_contents";
        assert_eq!(ask(&path, sql), format!("{srs_id}|{extended}"));
        let found = || layer(&path, "t").info().fields[1].geometry.clone().unwrap().crs;
        assert_eq!(found(), Some(crs.clone()));
        edit(&path, "UPDATE gpkg_geometry_columns SET srs_id = 0");
        assert_eq!(found(), None);
        edit(
            &path,
            &format!(
                "UPDATE gpkg_geometry_columns SET srs_id = {srs_id}; DELETE FROM gpkg_metadata_reference"
            ),
        );
        assert!(found().unwrap().is_equivalent(&crs), "{text}");
    }
}

#[test]
fn the_record_gives_way_to_later_edits() {
    let (_folder, path) = scratch("gpkg");
    let rows = table(&[
        ("a", Type::Empty, &["~"]),
        ("b", Type::Decimal(4, 1), &["1.5"]),
        ("c", Type::Time, &["12:00"]),
        ("d", Type::Json, &["1"]),
    ]);
    write(&path, &[output("t", &[], &rows)], Loss::Refuse).unwrap();
    edit(
        &path,
        "INSERT INTO t (a, b, c) VALUES ('x', 1.25, '13:00:00'); ALTER TABLE t DROP d; ALTER TABLE t ADD d MEDIUMINT; DELETE FROM gpkg_data_columns",
    );
    let table = layer(&path, "t");
    assert_eq!(types(&*table), "integer text number time int32");
    assert_eq!(column(&*table, "fid", None).unwrap(), ["1", "2"]);
    assert!(table.info().notices[0].contains("column b"));
}

#[test]
fn what_cannot_be_held_is_refused() {
    let (_folder, path) = scratch("gpkg");
    let nan = table(&[("id", Type::Int64, &["7"]), ("depth", Type::Float32, &["NaN"])]);
    let error = write(&path, &[output("t", &["id"], &nan)], Loss::Refuse).unwrap_err();
    assert!(
        error.to_string().contains("table t, key 7, column depth")
            && error.hint().unwrap().contains("--accept-loss")
    );
    assert_eq!(
        write(&path, &[output("gpkg_t", &[], &nan)], Loss::Accept).unwrap_err().kind(),
        ErrorKind::Refused
    );
    for (ty, extension) in [(Type::Int64, "gpkg"), (Type::Text, "gpkg"), (Type::Text, "sqlite")] {
        let twice = table(&[("id", ty, &["7", "7"])]);
        let error =
            write(&path.with_extension(extension), &[output("t", &["id"], &twice)], Loss::Refuse)
                .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::DuplicateKey);
    }
    assert!(!path.exists());
    write(&path, &[output("t", &["id"], &nan)], Loss::Accept).unwrap();
    assert_eq!(ask(&path, "SELECT typeof(depth) FROM t"), "null");
}

fn blobs(ty: Type, ids: Vec<i64>, values: Vec<Vec<u8>>) -> MemoryRows {
    let fields = vec![Field::new("id", Type::Int64), Field::new("v", ty)];
    let arrays: Vec<ArrayRef> =
        vec![Arc::new(Int64Array::from(ids)), Arc::new(BinaryArray::from_iter_values(values))];
    let all = RecordBatch::try_new(Field::arrow_schema(&fields), arrays).unwrap();
    let batches = (0..all.num_rows())
        .step_by(500)
        .map(|at| all.slice(at, 500.min(all.num_rows() - at)))
        .collect();
    MemoryRows { fields, batches }
}

#[test]
fn rows_of_every_size_fill_pages_that_sqlite_can_edit() {
    let mut random = rand::rngs::StdRng::seed_from_u64(1);
    // Around each length at which a row spills over, and enough leaves for three levels.
    let lengths = (0..200).chain(4000..4600).chain(8100..8700).chain([1 << 20]);
    let values: Vec<Vec<u8>> =
        lengths.map(|length| (0..length).map(|at| (at % 251) as u8).collect()).collect();
    let mut ids: Vec<i64> =
        (0..values.len()).map(|_| random.random::<i64>() >> random.random_range(0..40)).collect();
    ids.sort();
    let rows = blobs(Type::Binary, ids, values);
    let (_folder, path) = scratch("sqlite");
    write(&path, &[output("t", &["id"], &rows)], Loss::Refuse).unwrap();
    assert_eq!(
        layer(&path, "t").rows(&[(0, Type::Int64), (1, Type::Binary)]).unwrap().collect().unwrap(),
        rows.collect().unwrap()
    );
    edit(&path, "DELETE FROM t WHERE id % 3 = 0; INSERT OR IGNORE INTO t SELECT id / 2, v FROM t");
    assert_eq!(ask(&path, "PRAGMA integrity_check"), "ok");
}

#[test]
fn a_wide_row_has_a_long_header() {
    for width in [125, 126, 127, 128, 2000] {
        let names: Vec<String> = (0..width).map(|column| column.to_string()).collect();
        let columns: Vec<_> =
            names.iter().map(|name| (name.as_str(), Type::Int64, &["9"][..])).collect();
        let (_folder, path) = scratch("sqlite");
        write(&path, &[output("t", &[], &table(&columns))], Loss::Refuse).unwrap();
        assert_eq!(ask(&path, &format!("SELECT \"0\", \"{}\" FROM t", width - 1)), "9|9");
    }
}

#[test]
fn the_packed_rtree_answers_like_a_scan_and_can_be_edited() {
    let mut random = rand::rngs::StdRng::seed_from_u64(2);
    for count in [1, 51, 52, 51 * 51 + 1] {
        let points: Vec<[f64; 2]> =
            (0..count).map(|_| [random.random(), random.random()]).collect();
        let wkb = |point: &[f64; 2]| {
            [&[1, 1, 0, 0, 0], point.map(f64::to_le_bytes).as_flattened()].concat()
        };
        let rows = blobs(
            Type::Geometry,
            (0..count).map(|row| row * 3 - 9).collect(),
            points.iter().map(wkb).collect(),
        );
        let (_folder, path) = scratch("gpkg");
        write(&path, &[output("t", &["id"], &rows)], Loss::Refuse).unwrap();
        let inside = (0..)
            .zip(&points)
            .filter(|(_, [x, y])| *x <= 0.5 && *y >= 0.25)
            .map(|(row, _)| row * 3 - 9);
        let found =
            ask(&path, "SELECT total(id) FROM rtree_t_v WHERE minx <= 0.5 AND maxy >= 0.25");
        assert_eq!(found, inside.sum::<i64>().to_string());
        assert_eq!(
            ask(&path, "SELECT rtreecheck('rtree_t_v'), count(*) FROM rtree_t_v"),
            format!("ok|{count}")
        );
        edit(
            &path,
            "BEGIN; INSERT INTO rtree_t_v VALUES (-99, 0, 1, 0, 1); DELETE FROM t WHERE id % 2 = 0; COMMIT",
        );
        assert_eq!(
            ask(
                &path,
                "SELECT rtreecheck('rtree_t_v'), count(*) - (SELECT count(*) FROM t) FROM rtree_t_v"
            ),
            "ok|1"
        );
    }
}
