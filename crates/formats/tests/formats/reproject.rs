//! Reprojection.

use geostrata_formats::reproject::{Projection, Recorded, ReprojectedLayer, ReprojectedRows};
use geostrata_formats::{Loss, Output, Record};
use geostrata_model::rows::MemoryRows;
use geostrata_model::{Crs, Result, Rows, Type, Value};

use crate::support::{File, options, output, read, table};

fn crs(code: u32) -> Crs {
    Crs::parse(&format!("EPSG:{code}")).unwrap()
}

fn shapes(code: u32, shapes: &[&str]) -> MemoryRows {
    let mut rows = table(&[("g", Type::Geometry, shapes)]);
    rows.fields[0].geometry.as_mut().unwrap().crs = Some(crs(code));
    rows
}

fn moved(from: u32, wkt: &str, to: u32, loss: Loss) -> Result<String> {
    let rows = ReprojectedRows::new(Box::new(shapes(from, &[wkt])), &[], &crs(to), loss)?;
    assert_eq!(rows.fields()[0].crs(), Some(&crs(to)));
    Ok(Value::at(rows.collect()?.column(0), Type::Geometry, 0).to_string())
}

#[test]
fn x_and_y_move_and_the_rest_stays() {
    let shown = moved(4326, "MULTIPOINT ZM ((180 0 3 4), EMPTY)", 3857, Loss::Refuse).unwrap();
    assert!(shown.starts_with("MULTIPOINT ZM ((20037508.34278"), "{shown}");
    assert!(shown.ends_with(" 3 4), EMPTY)"), "{shown}");
}

#[test]
fn a_point_outside_the_domain_is_an_error() {
    for (from, wkt, to) in [
        (4326, "POINT (0 91)", 3857),
        (4326, "POINT (0 90)", 3857),
        (4326, "POINT (155000 463000)", 28992),
        (4326, "POINT (99 0)", 32632),
        (32632, "POINT (1e12 0)", 4326),
    ] {
        let error = moved(from, wkt, to, Loss::Accept).expect_err(wkt).to_string();
        assert!(error.starts_with("row 1, column g: the point"), "{error}");
    }
}

#[test]
fn systems_that_cannot_be_reached_are_errors() {
    for (from, to) in [(4326, 4978), (4326, 5703), (7415, 4979)] {
        assert!(moved(from, "POINT (5 52)", to, Loss::Accept).is_err(), "{from} to {to}");
    }
}

#[test]
fn an_arc_becomes_segments_only_when_allowed() {
    let arc = "CIRCULARSTRING (0 0, 1 1, 2 0)";
    assert!(
        moved(4326, arc, 3857, Loss::Refuse).unwrap_err().hint().unwrap().contains("--accept-loss")
    );
    let line = moved(4326, arc, 3857, Loss::Accept).unwrap();
    assert!(line.starts_with("LINESTRING") && line.matches(',').count() > 40, "{line}");
}

#[test]
fn an_exported_geometry_is_recognized_exactly() {
    let stored = shapes(28992, &["POINT (155000.1 463000.2)", "~"]);
    let rows =
        ReprojectedRows::new(Box::new(stored.clone()), &[], &crs(4326), Loss::Refuse).unwrap();
    let (file, record) = (File::with("t.shp", ""), output("t", &[], &stored).record);
    geostrata_formats::write(&file.path, &[Output { record, rows: &rows }], &options(Loss::Refuse))
        .unwrap();
    let opened = file.open();
    let mut layer = ReprojectedLayer::new(&*opened, &crs(28992), Loss::Refuse, false).unwrap();
    let geometry =
        |layer: &ReprojectedLayer<'_>| read(layer, &[Type::Geometry]).unwrap().column(0).clone();
    assert_ne!(&geometry(&layer), stored.batches[0].column(0));
    layer.recognize(&stored).unwrap();
    assert_eq!(&geometry(&layer), stored.batches[0].column(0));
}

#[test]
fn a_shift_is_used_only_where_it_holds_and_is_good_enough() {
    // Paris is outside the area of every Dutch shift, and Egypt has no shift as good as a metre.
    for (wkt, to, reason) in
        [("POINT (2.35 48.85)", 28992, "no shift"), ("POINT (31.2 30)", 4229, "accurate only to")]
    {
        let error = moved(4326, wkt, to, Loss::Refuse).expect_err(wkt);
        assert!(error.message().contains(reason), "{error}");
        assert!(moved(4326, wkt, to, Loss::Accept).is_ok());
    }
}

#[test]
fn the_way_back_undoes_an_export_through_a_large_rotation() {
    // Fatu Iva 72 is turned by over a minute, so its shift run backwards misses by decimetres.
    let place = (-138.65, -10.48);
    let stored = shapes(4326, &[]);
    let rows =
        ReprojectedRows::new(Box::new(stored.clone()), &[], &crs(3303), Loss::Accept).unwrap();
    let record =
        Record { operations: rows.operations().unwrap(), ..output("t", &[], &stored).record };
    let record: Record = serde_json::from_str(&serde_json::to_string(&record).unwrap()).unwrap();
    let recorded = Recorded::of(&record, &stored.fields[0]);
    let there = Projection::as_exported(&crs(4326), &crs(3303), recorded).unwrap();
    let back = Projection::undoing_export(&crs(4326), &crs(3303), recorded).unwrap();
    let (x, y) = back.point(there.point(place).unwrap()).unwrap();
    assert!((x - place.0).hypot(y - place.1) < 1e-9, "{x} {y}");
}
