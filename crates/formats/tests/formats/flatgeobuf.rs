//! FlatGeobuf.

use geostrata_formats::{Loss, ReadOptions};
use geostrata_model::{Crs, Type};

use crate::support::{File, every_type, options, read, table, types};

/// The rows as shown, in no order, since the index sorts them by place.
fn sorted(shown: &str) -> Vec<&str> {
    let mut rows: Vec<&str> = shown.split(" /").collect();
    rows.sort_unstable();
    rows
}

#[test]
fn every_type_comes_back() {
    let mut rows = every_type();
    let shapes = table(&[("shape", Type::Geometry, &["POINT (1 2)", "POINT EMPTY", "~", "~"])]);
    let mut arrays = rows.batches[0].columns().to_vec();
    arrays[2] = shapes.batches[0].column(0).clone();
    rows.batches[0] = arrow::array::RecordBatch::try_new(rows.batches[0].schema(), arrays).unwrap();
    rows.fields[2].geometry.as_mut().unwrap().crs = Some(Crs::parse("EPSG:28992").unwrap());
    let file = File::export("t.fgb", &rows, &options(Loss::Refuse)).unwrap();
    let layer = file.open();
    assert_eq!((layer.info().name.as_str(), &layer.info().fields), ("things", &rows.fields));
    assert_eq!(layer.info().record.as_ref().unwrap().key, ["id"]);
    let expected = File::export("t.csv", &rows, &options(Loss::Refuse)).unwrap();
    let types = types(&rows.fields);
    assert_eq!(sorted(&file.show_as(&types)), sorted(&expected.show_as(&types)));
}

#[test]
fn every_kind_of_geometry_comes_back() {
    for wkt in [
        "POINT ZM (1 2 3 4)",
        "MULTIPOINT (EMPTY, (1 2))",
        "LINESTRING EMPTY",
        "MULTILINESTRING M ((0 0 1, 1 1 2), EMPTY, (2 2 3, 3 3 4))",
        "POLYGON Z ((0 0 1, 4 0 2, 0 4 3, 0 0 1), (1 1 1, 1 2 1, 2 1 1, 1 1 1))",
        "MULTIPOLYGON (((0 0, 1 0, 0 1, 0 0)), EMPTY)",
        "GEOMETRYCOLLECTION (POINT (1 2), GEOMETRYCOLLECTION EMPTY)",
        "MULTISURFACE (CURVEPOLYGON (COMPOUNDCURVE (CIRCULARSTRING (0 0, 1 1, 2 0), (2 0, 0 0))))",
        "TIN (((0 0, 1 0, 0 1, 0 0)), ((1 0, 1 1, 0 1, 1 0)))",
        "POLYHEDRALSURFACE (((0 0, 1 0, 0 1, 0 0)))",
        "TRIANGLE ((0 0, 1 0, 0 1, 0 0))",
    ] {
        let rows = table(&[("g", Type::Geometry, &[wkt])]);
        let file = File::export("t.fgb", &rows, &options(Loss::Refuse)).unwrap();
        assert_eq!(read(&*file.open(), &[Type::Geometry]).unwrap(), rows.batches[0], "{wkt}");
    }
}

#[test]
fn mixed_dimensions_are_filled_in_only_when_allowed() {
    let rows = table(&[("g", Type::Geometry, &["POINT (0 0)", "POINT Z (1 1 5)"])]);
    let error = File::export("t.fgb", &rows, &options(Loss::Refuse)).err().unwrap();
    assert_eq!(error.place().column.as_deref(), Some("g"));
    let file = File::export("t.fgb", &rows, &options(Loss::Accept)).unwrap();
    assert_eq!(sorted(&file.show()), [" <POINT Z (0 0 0)>", " <POINT Z (1 1 5)>", "g:geometry"]);
}

#[test]
fn a_table_without_geometry_or_rows_comes_back() {
    for (cells, shown) in [(&["1"][..], "id:integer / <1>"), (&[], "id:integer")] {
        let rows = table(&[("id", Type::Int64, cells)]);
        assert_eq!(File::export("t.fgb", &rows, &options(Loss::Refuse)).unwrap().show(), shown);
    }
}

#[test]
fn a_cut_file_is_an_error_and_a_damaged_one_no_panic() {
    let shapes =
        ["MULTIPOLYGON (((0 0, 1 0, 0 1, 0 0)))", "MULTILINESTRING ((0 0, 1 1), (2 2, 3 3))"];
    let rows = table(&[("name", Type::Text, &["a", "b"]), ("g", Type::Geometry, &shapes)]);
    let file = File::export("t.fgb", &rows, &options(Loss::Refuse)).unwrap();
    let whole = std::fs::read(&file.path).unwrap();
    let is_read = |bytes: &[u8]| {
        std::fs::write(&file.path, bytes).unwrap();
        let layer = file.open_with(&ReadOptions::default());
        layer.and_then(|layer| read(&*layer, &types(&layer.info().fields))).is_ok()
    };
    for at in 0..whole.len() {
        assert!(!is_read(&whole[..at]), "cut at {at}");
        let mut damaged = whole.clone();
        damaged[at] ^= 0xff;
        is_read(&damaged);
    }
}
