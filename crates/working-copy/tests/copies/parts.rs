//! Working copies of the rows in a polygon, or of those that meet a condition.

use geostrata_core::{Alteration, NewAttachment};
use geostrata_load::{Guard, ImportOptions, Silent, import};
use geostrata_working_copy::{Area, CheckinOptions, CheckoutOptions, Search, checkout};

use crate::site::{Site, counts, extent, point, poles_in, query};

/// Its extent has poles 1 to 3, and a notch leaves out pole 2.
const NOTCHED: &str = "POLYGON ((5 -5, 15 -5, 20 3, 25 -5, 35 -5, 35 5, 5 5, 5 -5))";

fn within(text: &str) -> CheckoutOptions {
    CheckoutOptions { within: Some(Area::from_wkt_or_file(text).unwrap()), ..Default::default() }
}

fn short_poles() -> CheckoutOptions {
    CheckoutOptions { condition: Some("poles.height < 10".into()), ..Default::default() }
}

#[test]
fn rows_enter_and_leave_a_polygon() {
    let site = Site::new();
    let file = site.checkout(&within(NOTCHED));
    assert_eq!(poles_in(&file), "1 3");
    site.set(4, "shape", "POINT (20 4)");
    site.set(2, "height", 2);
    site.sql(&file, &format!("UPDATE poles SET shape = {} WHERE fid = 1", point(21.0)));
    assert_eq!(counts(&site.checkin(&file)), [0, 1, 0]);
    assert_eq!(poles_in(&file), "3 4");
    assert_eq!(site.rows("poles")[0], "1,city,9,POINT (21 0)");
}

#[test]
fn an_arc_is_tested_against_a_polygon_too() {
    let site = Site::new();
    site.set(2, "shape", "CIRCULARSTRING (19.5 -3, 20 -2.5, 20.5 -3)");
    site.set(4, "shape", "CIRCULARSTRING (10 -8, 14 -4, 18 -8)");
    assert_eq!(poles_in(&site.checkout(&within(NOTCHED))), "1 3 4");
}

#[test]
fn the_polygons_of_a_file_may_overlap_and_be_in_another_crs() {
    let site = Site::new();
    // Amersfoort, which is the origin of the poles' CRS, and a place 10 km from it.
    site.set(2, "shape", "POINT (155000 463000)");
    site.set(3, "shape", "POINT (165000 463000)");
    let square = |west: f64, east: f64| {
        let ring = [[west, 52.1], [east, 52.1], [east, 52.2], [west, 52.2], [west, 52.1]];
        serde_json::json!({
            "type": "Feature", "properties": {}, "geometry": { "type": "Polygon", "coordinates": [ring] },
        })
    };
    let features = [square(5.3, 5.4), square(5.35, 5.45)];
    let area = site.path("area.geojson");
    let json = serde_json::json!({ "type": "FeatureCollection", "features": features });
    std::fs::write(&area, json.to_string()).unwrap();
    assert_eq!(poles_in(&site.checkout(&within(area.to_str().unwrap()))), "2");
}

#[test]
fn a_bad_area_or_condition_leaves_no_file_and_no_pin() {
    let site = Site::new();
    for text in ["POINT (1 2)", "POLYGON ((1 2, 3))", "missing.geojson"] {
        assert!(Area::from_wkt_or_file(text).is_err(), "{text}");
    }
    let file = site.path("copy.gpkg");
    for text in ["poles.width > 1", "height > 1", "poles.height >"] {
        let options = CheckoutOptions { condition: Some(text.into()), ..Default::default() };
        assert!(checkout(&site.admin(), &file, &options, &Silent).is_err(), "{text}");
    }
    assert!(!file.exists() && site.db.pins().unwrap().is_empty());
}

#[test]
fn a_condition_follows_its_rows_and_its_column() {
    let site = Site::new();
    site.set(4, "height", 40);
    let file = site.checkout(&short_poles());
    assert_eq!(poles_in(&file), "1 2 3");
    site.alter("poles", Alteration::RenameColumn("height".into(), "tall".into()));
    site.set(4, "tall", 4);
    site.sql(&file, "UPDATE poles SET height = 10 WHERE fid = 1");
    site.checkin(&file);
    assert_eq!(poles_in(&file), "2 3 4");
    site.set(2, "tall", 20);
    site.checkin(&file);
    assert_eq!(poles_in(&file), "3 4");
    site.alter("poles", Alteration::DropColumn("tall".into()));
    site.checkin(&file);
    assert_eq!(poles_in(&file), "");
    assert_eq!(site.rows("poles").len(), 4);
}

#[test]
fn nothing_touches_the_rows_that_were_left_out() {
    for options in [within(NOTCHED), short_poles()] {
        let site = Site::new();
        site.set(2, "height", 20);
        let file = site.checkout(&options);
        let before = site.rows("poles");
        let format = "SELECT record ->> 'format' FROM gpkgext_geostrata_checkout";
        assert_eq!(query(&file, format), ["2"]);
        import(&site.db, &file, &ImportOptions::default(), &Silent).unwrap();
        site.sql(&file, "ALTER TABLE poles DROP COLUMN owner");
        let forced = CheckinOptions {
            search: Search::Everything,
            guard: Guard::Confirmed,
            ..Default::default()
        };
        site.try_checkin(&file, &forced).unwrap();
        assert_eq!(site.rows("poles"), before);
    }
}

#[test]
fn a_part_has_only_the_attachments_of_its_rows() {
    let by_extent = CheckoutOptions { extent: extent(5.0, 25.0), ..Default::default() };
    let by_polygon = within("POLYGON ((5 -5, 25 -5, 25 5, 5 5, 5 -5))");
    let condition = Some("ST_X(poles.shape) < 25".into());
    for options in [by_extent, by_polygon, CheckoutOptions { condition, ..Default::default() }] {
        let site = Site::new();
        let attach = |pole: i64| {
            let content_type = "image/png".to_owned();
            let file = NewAttachment { name: format!("p{pole}"), content_type, content: vec![1] };
            site.edit("default", |draft| draft.attach(("poles", &[pole.into()]), file, None));
        };
        (1..=4).for_each(attach);
        let file = site.checkout(&options);
        let names = || query(&file, "SELECT ATT_NAME FROM poles__ATTACH ORDER BY 1").join(" ");
        assert_eq!(names(), "p1 p2");
        site.set(3, "shape", "POINT (12 0)");
        attach(4);
        site.sql(&file, &format!("UPDATE poles SET shape = {} WHERE fid = 1", point(90.0)));
        assert_eq!(counts(&site.checkin(&file)), [0, 1, 0]);
        assert_eq!(names(), "p2 p3");

        // Those that the file was not given do not count as deleted.
        site.sql(&file, "DELETE FROM poles__ATTACH WHERE ATT_NAME = 'p2'");
        let done = site.try_checkin(&file, &crate::accounts::compare_all()).unwrap();
        assert_eq!(counts(&done), [0, 0, 1]);
        assert_eq!(site.rows("poles__ATTACH").len(), 4);
    }
}
