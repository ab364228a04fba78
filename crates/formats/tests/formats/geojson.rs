//! Reading and writing GeoJSON and GeoJSONSeq.

use geostrata_formats::{Loss, ReadOptions};
use geostrata_model::rows::MemoryRows;
use geostrata_model::{Crs, ErrorKind, Type, Value};

use crate::support::{File, every_type, options, read, table, types};

/// A file of JSON, in which `'` stands for `"`.
fn json(contents: &str) -> File {
    File::with("in.geojson", contents.replace('\'', "\""))
}

/// A collection of features, each given by its members.
fn features(members: &[&str]) -> File {
    let features: Vec<_> =
        members.iter().map(|members| format!("{{'type':'Feature',{members}}}")).collect();
    json(&format!("{{'type':'FeatureCollection','features':[{}]}}", features.join(",")))
}

fn with_crs(mut rows: MemoryRows, crs: Option<&str>) -> MemoryRows {
    let primary = rows.fields.iter_mut().find_map(|field| field.geometry.as_mut());
    primary.expect("a geometry").crs = crs.map(|crs| Crs::parse(crs).expect("a known system"));
    rows
}

#[test]
fn every_layout_is_read() {
    let feature =
        "{'geometry':{'coordinates':[1,2],'type':'Point'},'properties':{'a':1},'type':'Feature'}";
    let (columns, row) = ("a:integer geometry:geometry", " / <1> <POINT (1 2)>");
    for (contents, rows) in [
        (format!("\u{feff} {feature}"), 1),
        (format!("{feature}\r\n\n{feature}\n"), 2),
        (format!("\u{1e}{feature}\n\u{1e}{feature}\n"), 2),
        (
            format!(
                "{{ 'features' : [ {feature} , {feature} ] , 'n':1, 'type':'FeatureCollection' }}\n"
            ),
            2,
        ),
    ] {
        assert_eq!(json(&contents).show(), columns.to_owned() + &row.repeat(rows), "{contents}");
    }
    let bare = json("{'type':'LineString','coordinates':[[1,2,3],[4,5,6.5]]}");
    assert_eq!(bare.show(), "geometry:geometry / <LINESTRING Z (1 2 3, 4 5 6.5)>");
}

#[test]
fn types_hold_every_value_of_the_file() {
    let file = features(&[
        "'properties':{'big':9007199254740993,'n':1,'code':'42','day':'2024-01-02','mix':1,'deep':1}",
        "'geometry':null,'properties':{'n':2.5,'mix':true,'deep':{'a b': [1, '\\' ']},'late':'\\u00e9'}",
    ]);
    assert_eq!(
        file.show(),
        "big:integer n:number code:text day:date mix:text deep:json late:text \
         / <9007199254740993> <1> <42> <2024-01-02> <1> <1> ~ \
         / ~ <2.5> ~ ~ <true> <{\"a b\":[1,\"\\\" \"]}> <é>"
    );
    assert!(file.open().info().fields.iter().all(|field| field.provisional));
    let typed = features(&["'properties':{'a':1.50,'b':'7'}", "'properties':{'b':''}"]);
    assert_eq!(typed.show_as(&[Type::Text, Type::Int16]), " / <1.50> <7> / ~ ~");
    assert_eq!(
        typed.show_as(&[Type::Int64]),
        "feature 1, column a: \"1.50\" does not fit the type integer exactly"
    );
}

#[test]
fn the_id_member_is_not_lost() {
    for (members, columns, row_number, key) in [
        (["'id':1", "'id':2"], "id", "id", ""),
        (["'id':'a'", "'id':'b'"], "id", "", "id"),
        (["'id':1", "'id':1"], "id", "", ""),
        (["'id':1", "'id':null"], "id", "", ""),
        (["'id':1,'properties':{'id':5}", "'id':2"], "feature_id id", "feature_id", ""),
        (
            ["'id':1,'properties':{'lanes':1}", "'id':2,'properties':{'lanes':2}"],
            "id lanes",
            "id",
            "",
        ),
        (
            ["'id':1,'properties':{'OBJECTID':1}", "'id':2,'properties':{'OBJECTID':2}"],
            "OBJECTID",
            "OBJECTID",
            "",
        ),
        (
            ["'id':'a','properties':{'code':'a'}", "'id':'b','properties':{'code':'b'}"],
            "code",
            "",
            "code",
        ),
    ] {
        let info = features(&members).open().info().clone();
        let names: Vec<_> = info.fields.into_iter().map(|field| field.name).collect();
        let found = [names.join(" "), info.row_number.unwrap_or_default(), info.key.concat()];
        assert_eq!(found, [columns, row_number, key], "{members:?}");
    }
    let notices = features(&["'assets':{}"]).open().info().notices.clone();
    assert_eq!(notices, ["members of features outside their properties are not read: assets"]);
}

#[test]
fn the_crs_member_overrules_the_default() {
    let crs = |member: &str| {
        let info =
            json(&format!("{{'features':[{{'type':'Point','coordinates':[1,2]}}]{member}}}"))
                .open()
                .info()
                .clone();
        (info.fields[0].geometry.clone().unwrap().crs, info.crs_assumed)
    };
    assert_eq!(crs(""), (Some(Crs::crs84()), true));
    assert_eq!(crs(",'crs':null"), (None, true));
    let (named, is_assumed) =
        crs(",'crs':{'type':'name','properties':{'name':'urn:ogc:def:crs:EPSG::28992'}}");
    assert_eq!((named.unwrap().code(), is_assumed), (Some(("EPSG", "28992")), false));
    let mixed = features(&["'crs':'EPSG:28992'", "'crs':'EPSG:3857'"]).show();
    assert_eq!(mixed, "feature 2: the file names two coordinate systems, EPSG:28992 and EPSG:3857");
}

#[test]
fn faults_name_their_feature() {
    let unsuited = ", column geometry: the coordinates do not suit the geometry's type";
    for (members, problem) in [
        ("'properties':{'a':1,'a':2}", ", column a: the property appears twice"),
        ("'properties':{'A':1}", ", column A: the property appears twice"),
        ("'properties':{'a':NaN}", ": this is not valid GeoJSON: expected value"),
        (
            "'geometry':null,'geometry':null",
            ": this is not valid GeoJSON: duplicate field `geometry`",
        ),
        (
            "'geometry':{'type':'Circle'}",
            ": \"Circle\" is not a type that GeoJSON has in this place",
        ),
        ("'geometry':{'type':'Point'}", ", column geometry: the Point has no coordinates"),
        ("'geometry':{'type':'Point','coordinates':[1]}", unsuited),
        ("'geometry':{'type':'Polygon','coordinates':[[1,2],[3,4]]}", unsuited),
        (
            "'geometry':{'type':'Point','coordinates':[1,null]}",
            ": this is not valid GeoJSON: invalid type: null, expected coordinates as arrays of numbers",
        ),
    ] {
        assert_eq!(
            features(&["'properties':{'a':1}", members]).show(),
            format!("feature 2{problem}")
        );
    }
}

#[test]
fn missing_heights_are_filled_only_on_request() {
    let file = json("{'type':'LineString','coordinates':[[1,2],[3,4,5]]}");
    assert!(file.show().ends_with("have more numbers than others"));
    let filled = file.show_with(&ReadOptions { loss: Loss::Accept, ..ReadOptions::default() });
    assert_eq!(filled, "geometry:geometry / <LINESTRING Z (1 2 0, 3 4 5)>");
}

#[test]
fn a_file_cut_anywhere_is_refused() {
    let whole = features(&[
        "'id':10,'properties':{'a':'b'}",
        "'geometry':{'type':'Point','coordinates':[1,2]}",
    ])
    .text();
    for length in 0..whole.len() {
        assert!(
            json(&whole[..length]).show().ends_with("the file ends too early"),
            "{}",
            &whole[..length]
        );
    }
    assert!(json(&whole.repeat(2)).show().ends_with("more text follows the FeatureCollection"));
}

#[test]
fn every_type_and_crs_comes_back_exactly() {
    for (name, crs, loss) in [
        ("out.geojson", Some("EPSG:28992"), Loss::Refuse),
        ("out.geojson", None, Loss::Refuse),
        ("out.geojsonl", Some("EPSG:4326"), Loss::Refuse),
        ("out.geojsonl", Some("EPSG:28992"), Loss::Accept),
    ] {
        let rows = with_crs(every_type(), crs);
        let file = File::export(name, &rows, &options(loss)).unwrap();
        assert_eq!(file.text().lines().count(), if name == "out.geojson" { 6 } else { 4 });
        let layer = file.open();
        assert_eq!((&*layer.info().name, &layer.info().fields), ("things", &rows.fields));
        assert_eq!(read(&*layer, &types(&rows.fields)).unwrap(), rows.batches[0]);
    }
}

#[test]
fn a_table_without_geometry_or_rows_keeps_its_columns() {
    let export = |name, columns: &[_]| File::export(name, &table(columns), &options(Loss::Refuse));
    let plain =
        export("out.geojson", &[("id", Type::Text, &["a"][..]), ("n", Type::Float64, &["1"])])
            .unwrap();
    assert_eq!(plain.show(), "id:text n:number / <a> <1>");
    let feature = r#"{"type":"Feature","id":"a","properties":{"id":"a","n":1.0},"geometry":null}"#;
    assert_eq!(plain.text().lines().nth(1), Some(feature));
    let empty = [("at", Type::Geometry, &[][..]), ("n", Type::Int16, &[])];
    assert_eq!(export("out.geojson", &empty).unwrap().show(), "at:geometry n:int16");
    assert_eq!(export("out.geojsonl", &empty).err().unwrap().kind(), ErrorKind::Refused);
}

#[test]
fn the_record_yields_to_what_was_edited() {
    let rows = table(&[
        ("id", Type::Int16, &["1"]),
        ("n", Type::Int16, &["2"]),
        ("j", Type::Json, &["null"]),
        ("gone", Type::Date, &["~"]),
    ]);
    let text = File::export("out.geojson", &rows, &options(Loss::Refuse)).unwrap().text();
    let edited = text.replace(r#""n":2,"j":null,"gone":null"#, r#""n":2.5,"j":[1]"#);
    let mut document: serde_json::Value = serde_json::from_str(&edited).unwrap();
    document.as_object_mut().unwrap().sort_keys();
    for contents in [edited, format!("{document:#}")] {
        assert_eq!(json(&contents).show(), "id:int16 n:number j:json / <1> <2.5> <[1]>");
    }
}

#[test]
fn what_geojson_cannot_hold_is_refused_or_changed_on_request() {
    for (wkt, nearest) in [
        ("LINESTRING ZM (0 0 1 2, 1 1 3 4)", "<LINESTRING Z (0 0 1, 1 1 3)>"),
        ("COMPOUNDCURVE ((0 0, 1 1))", "<LINESTRING (0 0, 1 1)>"),
        ("POINT Z EMPTY", "<POINT EMPTY>"),
        ("MULTIPOINT (EMPTY, (1 2))", "<MULTIPOINT ((1 2))>"),
        ("POINT (1 NaN)", "~"),
    ] {
        let rows = table(&[("id", Type::Int64, &["7"]), ("at", Type::Geometry, &[wkt])]);
        let error = File::export("out.geojson", &rows, &options(Loss::Refuse)).err().unwrap();
        assert!(error.to_string().contains("key 7, column at: GeoJSON cannot hold"), "{error}");
        assert!(error.hint().unwrap().contains("--accept-loss"));
        let file = File::export("out.geojson", &rows, &options(Loss::Accept)).unwrap();
        assert_eq!(file.show(), format!("id:integer at:geometry / <7> {nearest}"));
    }
    let projected = with_crs(every_type(), Some("EPSG:28992"));
    let error = File::export("out.geojsonl", &projected, &options(Loss::Refuse)).err().unwrap();
    assert!(error.hint().unwrap().contains("--accept-loss"));
}

#[test]
fn parts_are_cut_at_true_features_even_when_properties_look_like_them() {
    let decoys = vec![format!("{{'type':'Feature','id':'{}'}}", "x".repeat(200)); 20].join(",");
    let mut members: Vec<_> =
        (0..1000).map(|n| format!("'properties':{{'n':{n},'parts':[{decoys}]}}")).collect();
    members.push("'properties':{'n':0.5}".into());
    let file = features(&Vec::from_iter(members.iter().map(String::as_str)));
    let layer = file.open();
    assert_eq!(types(&layer.info().fields), [Type::Float64, Type::Json]);
    let rows = layer.rows(&[(0, Type::Float64)]).unwrap();
    let batch = rows.collect().unwrap();
    assert_eq!((rows.parts(), batch.num_rows()), (2, 1001));
    assert!(
        (0..1000).all(|n| Value::at(batch.column(0), Type::Float64, n) == Value::Float(n as f64))
    );
    assert!(file.show_as(&[Type::Int64]).starts_with("feature 1001, column n: "));
}
