//! Shapefile, loose and zipped.

use std::fs;

use geostrata_formats::{Loss, ReadOptions, WriteOptions};
use geostrata_model::rows::MemoryRows;
use geostrata_model::{Crs, Type};

use crate::support::{File, options, output, read, table, types, zip};

fn export(rows: &MemoryRows) -> File {
    File::export("t.shp", rows, &options(Loss::Refuse)).unwrap()
}

fn wells() -> File {
    let shapes =
        ["MULTILINESTRING Z ((0 0 1, 1 1 2), (2 2 3, 3 3 4))", "LINESTRING Z (5 5 5, 6 6 6)"];
    export(&table(&[("name", Type::Text, &["é", "b"]), ("g", Type::Geometry, &shapes)]))
}

fn edit(file: &File, extension: &str, change: impl FnOnce(&mut Vec<u8>)) {
    let path = file.path.with_extension(extension);
    let mut bytes = fs::read(&path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

/// A `.shp` of one record, made without Geostrata. Each part has a type, and points.
fn shp(code: u32, parts: &[(u32, &[[f64; 2]])]) -> File {
    let points: Vec<[f64; 2]> = parts.iter().flat_map(|part| part.1.to_vec()).collect();
    let mut words =
        [vec![code], vec![0; 8], vec![parts.len() as u32, points.len() as u32]].concat();
    words
        .extend((0..parts.len()).map(|n| parts[..n].iter().map(|p| p.1.len() as u32).sum::<u32>()));
    words.extend(parts.iter().map(|part| part.0).filter(|_| code == 31));
    let mut record: Vec<u8> = words.into_iter().flat_map(u32::to_le_bytes).collect();
    record.extend(points.iter().flatten().flat_map(|number| number.to_le_bytes()));
    record.extend(vec![0; if code == 31 { 16 + 8 * points.len() } else { 0 }]);
    let half = record.len() as u32 / 2;
    let mut bytes = [9994, 0, 0, 0, 0, 0, 54 + half].map(u32::to_be_bytes).concat();
    bytes.extend([1000, code].map(u32::to_le_bytes).concat());
    bytes.resize(100, 0);
    File::with("t.shp", [bytes, [1, half].map(u32::to_be_bytes).concat(), record].concat())
}

#[test]
fn values_come_back_as_they_were() {
    let rows = table(&[
        ("id", Type::Int64, &["-9223372036854775808", "9007199254740993", "~"]),
        ("flag", Type::Boolean, &["true", "false", "~"]),
        ("single", Type::Float32, &["0.1", "3.4028235e38", "~"]),
        ("double", Type::Float64, &["-0", "-2.2250738585072014e-308", "~"]),
        ("exact", Type::Decimal(38, 4), &["1234567890123456789012345678901234.5678", "-0.01", "~"]),
        ("text", Type::Text, &[" Zoë\n", &"é".repeat(127), "~"]),
        ("day", Type::Date, &["0001-01-01", "2024-02-29", "~"]),
        ("instant", Type::Instant, &["2024-03-31T02:30:00.000001Z", "~", "~"]),
        ("bytes", Type::Binary, &["\\x", "\\x00ff", "~"]),
        ("nothing", Type::Empty, &["~", "~", "~"]),
        ("geometry", Type::Geometry, &["POINT ZM (1 2 3 4)", "POINT ZM (1 2 3 NaN)", "~"]),
    ]);
    assert_eq!(read(&*export(&rows).open(), &types(&rows.fields)).unwrap(), rows.batches[0]);
}

#[test]
fn what_would_not_come_back_is_refused_or_changed_as_allowed() {
    let (long, text, shape) = ("é".repeat(128), Type::Text, Type::Geometry);
    let cases: &[(&str, Type, &[&str], &str)] = &[
        ("far_too_long", text, &["a"], "far_too_lo:text / <a>"),
        ("a", text, &[&long], &format!("a:text / <{}>", &long[..254])),
        ("a", text, &[""], "a:text / ~"),
        ("a", text, &["b "], "a:text / <b>"),
        ("a", Type::Float64, &["NaN"], "a:number / ~"),
        ("a", Type::Date, &["+012345-06-07"], "a:date / ~"),
        ("a", shape, &["POINT EMPTY"], "/ ~"),
        ("a", shape, &["POINT (1 2)", "LINESTRING (0 0, 1 1)"], "<POINT (1 2)> / ~"),
        ("a", shape, &["POINT (1 2)", "POINT Z (1 2 3)"], "<POINT Z (1 2 0)> / <POINT Z (1 2 3)>"),
        ("a", shape, &["COMPOUNDCURVE ((0 0, 1 1))"], "<LINESTRING (0 0, 1 1)>"),
    ];
    for &(name, ty, cells, accepted) in cases {
        let rows = table(&[(name, ty, cells)]);
        let error = File::export("t.shp", &rows, &options(Loss::Refuse)).err().expect(accepted);
        assert_eq!(error.place().column.as_deref(), Some(name));
        assert!(error.hint().unwrap().contains("--accept-loss"), "{error}");
        let shown = File::export("t.shp", &rows, &options(Loss::Accept)).unwrap().show();
        assert!(shown.ends_with(accepted), "{shown}");
    }
}

#[test]
fn ring_direction_and_a_single_part_are_no_loss() {
    let cases: [(&[&str], &str); 3] = [
        (&["MULTILINESTRING ((0 0, 1 1))"], "<LINESTRING (0 0, 1 1)>"),
        (&["POLYGON ((0 0, 1 0, 0 1, 0 0))"], "<POLYGON ((0 0, 0 1, 1 0, 0 0))>"),
        (&["MULTIPOINT ((3 4), (5 6))", "POINT (1 2)"], "<MULTIPOINT ((1 2))>"),
    ];
    for (cells, written) in cases {
        let shown = export(&table(&[("a", Type::Geometry, cells)])).show();
        assert!(shown.ends_with(written), "{shown}");
    }
    // This hole lies outside its polygon, and would come back as an island.
    let stray = "POLYGON ((0 0, 1 0, 0 1, 0 0), (5 5, 5 6, 6 5, 5 5))";
    let rows = table(&[("a", Type::Geometry, &[stray])]);
    assert!(File::export("t.shp", &rows, &options(Loss::Refuse)).is_err());
}

#[test]
fn shortened_names_stay_apart() {
    let names = ["population_1990", "population_2000", "population"];
    let rows = table(&names.map(|name| (name, Type::Text, &[][..])));
    let file = File::export("t.shp", &rows, &options(Loss::Accept)).unwrap();
    assert_eq!(file.show(), "populati_2:text populati_3:text population:text");
}

#[test]
fn a_hole_goes_to_the_smallest_ring_around_it() {
    let outer = |a: f64, b: f64| [[a, a], [a, b], [b, b], [b, a], [a, a]];
    let hole = |a: f64, b: f64| [[a, a], [b, a], [b, b], [a, b], [a, a]];
    let rings = [hole(3.0, 4.0), outer(0.0, 9.0), outer(2.0, 7.0), hole(1.0, 8.0)];
    assert_eq!(
        shp(5, &rings.each_ref().map(|ring| (0, &ring[..]))).show(),
        "geometry:geometry / <MULTIPOLYGON (((0 0, 0 9, 9 9, 9 0, 0 0), (1 1, 8 1, 8 8, 1 8, 1 1)), \
         ((2 2, 2 7, 7 7, 7 2, 2 2), (3 3, 4 3, 4 4, 3 4, 3 3)))>"
    );
    let apart = shp(5, &[(0, &outer(0.0, 1.0)), (0, &hole(5.0, 6.0))]).show();
    assert!(apart.contains("MULTIPOLYGON"), "{apart}");
}

#[test]
fn a_multipatch_is_triangles_and_polygons() {
    let square = [[0.0, 0.0], [0.0, 1.0], [1.0, 1.0], [1.0, 0.0]];
    assert_eq!(
        shp(31, &[(1, &square), (2, &square[..3])]).show(),
        "geometry:geometry / <GEOMETRYCOLLECTION Z (TIN Z (((0 0 0, 0 1 0, 1 1 0, 0 0 0)), \
         ((0 0 0, 1 1 0, 1 0 0, 0 0 0))), MULTIPOLYGON Z (((0 0 0, 0 1 0, 1 1 0, 0 0 0))))>"
    );
}

#[test]
fn a_deleted_record_is_left_out_with_its_shape() {
    let file = wells();
    edit(&file, "dbf", |bytes| bytes[65] = b'*');
    assert_eq!(file.show(), "name:text geometry:geometry / <b> <LINESTRING Z (5 5 5, 6 6 6)>");
    assert_eq!(file.open().position(0).to_string(), "feature 2");
}

#[test]
fn the_cpg_and_then_the_language_byte_give_the_character_set() {
    let file = File::export("t.dbf", &table(&[("a", Type::Text, &["x"])]), &options(Loss::Refuse));
    let file = file.unwrap();
    edit(&file, "dbf", |bytes| bytes[66] = 0xe9);
    assert!(file.show().starts_with("feature 1, column a: \"�\" is not valid UTF-8"));
    edit(&file, "dbf", |bytes| bytes[29] = 2);
    for (cpg, letter) in [("ANSI 1251", "й"), ("ISO-8859-1", "é"), ("88597", "ι"), ("", "Ú")] {
        fs::write(file.path.with_extension("cpg"), cpg).unwrap();
        assert_eq!(file.show(), format!("a:text / <{letter}>"));
    }
}

#[test]
fn an_esri_prj_gets_its_code_unless_it_differs() {
    let file = wells();
    for (easting, code) in [("500000.0", Some(25832)), ("400000.0", None)] {
        let prj = format!(
            r#"PROJCS["ETRS_1989_UTM_Zone_32N",GEOGCS["GCS_ETRS_1989",DATUM["D_ETRS_1989",
            SPHEROID["GRS_1980",6378137.0,298.257222101]],PRIMEM["Greenwich",0.0],
            UNIT["Degree",0.0174532925199433]],PROJECTION["Transverse_Mercator"],
            PARAMETER["False_Easting",{easting}],PARAMETER["Central_Meridian",9.0],
            PARAMETER["Scale_Factor",0.9996],UNIT["Meter",1.0]]"#
        );
        fs::write(file.path.with_extension("prj"), prj).unwrap();
        assert_eq!(file.open().info().fields[1].crs().unwrap().epsg(), code);
    }
}

#[test]
fn companions_are_replaced_together_or_not_at_all() {
    let mut rows = table(&[("g", Type::Geometry, &["POINT (1 2)"])]);
    rows.fields[0].geometry.as_mut().unwrap().crs = Some(Crs::parse("EPSG:28992").unwrap());
    let file = export(&rows);
    fs::write(file.path.with_extension("qix"), "an index").unwrap();
    let names = || {
        let entries = fs::read_dir(file.path.parent().unwrap()).unwrap();
        let mut names =
            Vec::from_iter(entries.map(|it| it.unwrap().file_name().into_string().unwrap()));
        names.sort();
        names.join(" ")
    };
    let write = |wkt, overwrite| {
        let rows = table(&[("g", Type::Geometry, &[wkt])]);
        let options = WriteOptions { overwrite, ..options(Loss::Refuse) };
        geostrata_formats::write(&file.path, &[output("t", &[], &rows)], &options)
    };
    assert!(write("POINT EMPTY", true).is_err());
    assert_eq!(names(), "t.cpg t.dbf t.prj t.qix t.shp t.shx");
    assert_eq!(file.open().info().fields[0].crs().unwrap().epsg(), Some(28992));
    fs::remove_file(&file.path).unwrap();
    assert_eq!(write("POINT (3 4)", false).unwrap_err().message(), "the file exists");
    write("POINT (3 4)", true).unwrap();
    assert_eq!(names(), "t.cpg t.dbf t.shp t.shx");
}

#[test]
fn a_zip_holds_a_layer_for_each_table() {
    let (file, rows) = (File::with("both.shp.zip", ""), table(&[("a", Type::Text, &["x"])]));
    let outputs = [output("pipes", &[], &rows), output("wells", &[], &rows)];
    assert_eq!(geostrata_formats::write(&file.path, &outputs, &options(Loss::Refuse)).unwrap(), 2);
    let layers = geostrata_formats::open(&file.path, &ReadOptions::default()).unwrap();
    assert_eq!(Vec::from_iter(layers.iter().map(|it| it.info().name.as_str())), ["pipes", "wells"]);
    let only = |name: &str| ReadOptions { layer: Some(name.into()), ..ReadOptions::default() };
    assert_eq!(file.show_with(&only("WELLS")), "a:text / <x>");
    assert_eq!(
        file.open_with(&only("x")).err().unwrap().hint(),
        Some("the layers are pipes, wells")
    );
    assert!(File::with("t.zip", zip(&[("../t.shp", b"")])).show().contains("points outside"));
    assert_eq!(
        File::with("t.zip", zip(&[("a/t.shp", b"")])).show(),
        "/t.shp: it is not a Shapefile"
    );
}

#[test]
fn a_cut_file_is_an_error_and_a_damaged_one_no_panic() {
    let file = wells();
    for extension in ["shp", "shx", "dbf"] {
        let path = file.path.with_extension(extension);
        let whole = fs::read(&path).unwrap();
        let is_read = |bytes: &[u8]| {
            fs::write(&path, bytes).unwrap();
            let layer = file.open_with(&ReadOptions::default());
            layer.and_then(|layer| read(&*layer, &types(&layer.info().fields))).is_ok()
        };
        // The last byte of a .dbf only marks its end.
        for at in 0..whole.len() - usize::from(extension == "dbf") {
            assert!(!is_read(&whole[..at]), "{extension} cut at {at}");
            for byte in [0, 31, 0xff] {
                is_read(&[&whole[..at], &[byte], &whole[at + 1..]].concat());
            }
        }
        assert!(is_read(&whole));
    }
}
