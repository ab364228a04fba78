use geostrata_access::{Grant, RowLimit};
use geostrata_core::Visibility;
use geostrata_server::{Config, Limits};

use super::*;

#[track_caller]
fn assert_near(found: &Json, expected: &[f64], within: f64) {
    let numbers: Vec<f64> = serde_json::from_value(found.clone()).unwrap();
    let is_near = numbers.iter().zip(expected).all(|(a, b)| (a - b).abs() < within);
    assert!(is_near && numbers.len() == expected.len(), "{found} is not {expected:?}");
}

#[test]
fn a_feature_has_its_key_as_id_and_every_property() {
    let (_site, client) = poles();
    let mut feature = ok(client.get(&format!("{POLES}/P4%2Fa%20b")));
    assert_eq!(href(&feature, "self"), Some(format!("{}{POLES}/P4%2Fa%20b", client.base)));
    feature.as_object_mut().unwrap().remove("links");
    let properties = json!({"tag": "P4/a b", "district": "east", "height": null, "checked": null, "notes": null});
    let expected =
        json!({"type": "Feature", "id": "P4/a b", "geometry": null, "properties": properties});
    assert_eq!(feature, expected);
    assert_eq!(ok(client.get(POLES))["features"][3], expected);
    assert_eq!(client.get(&format!("{POLES}/P4/a%20b")).status, 200);
    assert_eq!(client.get(&format!("{POLES}/P9")).status, 404);
}

#[test]
fn coordinates_follow_the_axes_of_the_system_asked_for() {
    let (_site, client) = poles();
    let [lon, lat] = [5.387_203, 52.155_172];
    for (crs, expected) in [(CRS84, [lon, lat]), (LAT_LON, [lat, lon]), (RD, [155e3, 463e3])] {
        let answer = client.get(&format!("{POLES}/P1?crs={crs}"));
        assert_eq!(answer.header("content-crs"), Some(&*format!("<{crs}>")));
        assert_near(&ok(answer)["geometry"]["coordinates"], &expected, 2e-5);
    }
    assert_eq!(client.get(POLES).header("content-crs"), Some(&*format!("<{CRS84}>")));
    assert_eq!(ok(client.get("/ogc/collections/poles"))["storageCrs"], RD);
    assert_eq!(client.get(&format!("{POLES}?crs=EPSG:26910")).status, 400);
}

#[test]
fn a_storage_system_that_puts_north_first_is_served_so() {
    for (code, [x, y]) in [(4269, [-120.0, 45.0]), (3035, [4e6, 3e6]), (32661, [21e5, 19e5])] {
        let (_site, client) = shapes(Some(&format!("EPSG:{code}")), &[&format!("POINT ({x} {y})")]);
        let collection = ok(client.get("/ogc/collections/shapes"));
        let crs = collection["storageCrs"].as_str().unwrap();
        assert_eq!(collection["extent"]["spatial"]["storageCrsBbox"], json!([[y, x, y, x]]));
        let page =
            ok(client.get(&format!("{SHAPES}?crs={crs}&bbox-crs={crs}&bbox={y},{x},{y},{x}")));
        assert_near(&page["features"][0]["geometry"]["coordinates"], &[y, x], 1e-12);
    }
}

#[test]
fn shapes_of_an_unknown_system_are_not_passed_off_as_degrees() {
    let (_site, client) = shapes(None, &["POINT (10 20)", "POINT (1000 2000)"]);
    let local = "http://www.opengis.net/def/crs/OGC/0/Engineering2D";
    let collection = ok(client.get("/ogc/collections/shapes"));
    assert_eq!(collection["crs"], json!([local]));
    assert!(collection["extent"]["spatial"]["bbox"].is_null());
    assert_eq!(client.get(SHAPES).header("content-crs"), Some(&*format!("<{local}>")));
    assert_eq!(ids(&client, &format!("{SHAPES}?bbox=500,500,5000,5000")), "2");
    assert_eq!(client.get(&format!("{SHAPES}?crs={CRS84}")).status, 400);
}

#[test]
fn a_bbox_tests_the_shape_itself_and_passes_rows_without_one() {
    let all = ["LINESTRING (0 0, 10 10)", "", "POINT Z (179 1 5)", "POINT (-179 1)", "POINT EMPTY"];
    let (_site, client) = shapes(Some("EPSG:4326"), &all);
    for (bbox, expected) in [
        ("4,4,6,6", "1 2"),
        ("8,0,10,2", "2"),
        ("170,0,-170,2", "2 3 4"),
        ("170,0,0,180,2,9", "2 3"),
        ("170,0,6,180,2,9", "2"),
        (&format!("0,170,2,180&bbox-crs={LAT_LON}"), "2 3"),
    ] {
        assert_eq!(ids(&client, &format!("{SHAPES}?bbox={bbox}")), expected, "{bbox}");
    }
}

#[test]
fn a_bbox_in_degrees_selects_exactly_what_is_served_inside_it() {
    // Near the pole, a box in degrees is far from straight on the map.
    let place =
        |n: i32| format!("POINT ({} {})", (n % 21 - 10) * 150_001, (n / 21 - 10) * 150_001 + 7);
    let points: Vec<String> = (0..441).map(place).collect();
    let points: Vec<&str> = points.iter().map(String::as_str).collect();
    let (_site, client) = shapes(Some("EPSG:3413"), &points);
    let all = ok(client.get(&format!("{SHAPES}?limit=1000")));
    for [x0, y0, x1, y1] in [
        [-100.0, 78.0, 20.0, 84.0],
        [-180.0, 85.0, 180.0, 90.0],
        [150.0, 75.0, -160.0, 88.0],
        [-180.0, -90.0, 180.0, 90.0],
        [0.0, -90.0, 10.0, -80.0],
    ] {
        let is_inside = |feature: &&Json| {
            let [x, y] = [0, 1].map(|at| feature["geometry"]["coordinates"][at].as_f64().unwrap());
            (y0..=y1).contains(&y) && if x0 < x1 { x0 <= x && x <= x1 } else { x0 <= x || x <= x1 }
        };
        let inside = all["features"].as_array().unwrap().iter().filter(is_inside);
        let expected: Vec<String> = inside.map(|feature| feature["id"].to_string()).collect();
        assert_eq!(expected.is_empty(), y1 < 0.0);
        let found = ids(&client, &format!("{SHAPES}?limit=1000&bbox={x0},{y0},{x1},{y1}"));
        assert_eq!(found, expected.join(" "), "{x0},{y0},{x1},{y1}");
    }
}

#[test]
fn properties_times_and_filters_select_together() {
    let (_site, client) = poles();
    let filter = |text| format!("filter={}", escaped(text));
    for (query, expected) in [
        ("district=west".into(), "P1 P2"),
        ("district=west&height=12".into(), "P2"),
        ("datetime=2024-05-31T23:00:00Z".into(), "P2 P4/a b"),
        ("datetime=2024-06-01T01:00:00+02:00".into(), "P2 P4/a b"),
        ("datetime=../2024-05-31&district=west".into(), "P1 P2"),
        ("datetime=2024-06-01/".into(), "P3 P4/a b"),
        ("bbox=5,52,6,53".into(), "P1 P2 P4/a b"),
        (filter("height > 9 AND CASEI(district) LIKE casei('W%')"), "P2"),
        (filter("checked >= DATE('2024-05-31') OR height IS NULL"), "P2 P3 P4/a b"),
        (filter("tag IN ('P1', 'P3') AND height BETWEEN 10 AND 20"), "P3"),
        (filter("S_INTERSECTS(geom, BBOX(5, 52, 6, 53))"), "P1 P2"),
        (filter("S_INTERSECTS(geom, BBOX(5, 52, 7, 53))") + "&bbox=6,52,7,53", "P3"),
        (filter("S_INTERSECTS(geom, POINT(155100 463100))") + "&filter-crs=" + RD, "P2"),
        (filter("S_INTERSECTS(geom, BBOX(52, 5, 53, 6))") + "&filter-crs=" + LAT_LON, "P1 P2"),
    ] {
        assert_eq!(ids(&client, &format!("{POLES}?{query}")), expected, "{query}");
    }
}

#[test]
fn filters_in_the_manner_of_gdal_are_understood() {
    let site = Site::new();
    let columns = [("tag name", Type::Text), ("day", Type::Date), ("is (up)", Type::Boolean)];
    let fields = columns.map(|(name, ty)| Field::new(name, ty)).to_vec();
    let rows: [&[&str]; 2] = [&["Ab", "2024-01-01", "true"], &["o'c (day = 1T", "2024-03-01", ""]];
    add(&site, NewTable::natural("t", fields, &["tag name"]), &rows);
    let client = site.user("ann", Role::Reader, None);
    for (filter, row) in [
        ("tag name ILIKE 'a%'", 0),
        ("tag name = 'o''c (day = 1T'", 1),
        ("(day >= '2024-02-01T') AND (NOT (tag name = 'Ab'))", 1),
        ("is (up) = 1", 0),
        ("(is (up) IS NULL)", 1),
    ] {
        let path =
            format!("/ogc/collections/t/items?filter-lang=cql-text&filter={}", escaped(filter));
        assert_eq!(ids(&client, &path), rows[row][0], "{filter}");
    }
}

#[test]
fn a_malformed_query_is_a_bad_request() {
    let (_site, client) = poles();
    let deep = format!("filter={}height=1{}", "NOT(".repeat(100), ")".repeat(100));
    let queries = "limit=0 limit=-1 limit=x limit=1&limit=2 offset=1.5 cursor=x cursor=1.AA&offset=1 \
        bbox=1,2,3 bbox=0,5,1,4 bbox=nan,0,1,1 bbox-crs=x datetime=x datetime=../.. f=html \
        datetime=2024-02-01/2024-01-01 height=tall filter=height filter=colour=1 filter=( \
        filter-lang=cql2-json";
    for query in queries.split(' ').chain([&*deep]) {
        let answer = client.get(&format!("{POLES}?{query}"));
        assert_eq!(answer.status, 400, "{query}: {}", answer.text());
    }
}

#[test]
fn next_links_keep_the_filter_and_the_state_of_the_first_page() {
    let site =
        Site::with(Config { limits: Limits { page: 3, ..Limits::default() }, ..Config::default() });
    let fields = vec![Field::new("n", Type::Int64), Field::new("odd", Type::Int64)];
    let rows: Vec<[String; 2]> = (1..=20).map(|n| [n, n % 2].map(|it| it.to_string())).collect();
    let rows: Vec<[&str; 2]> = rows.iter().map(|[n, odd]| [&**n, &**odd]).collect();
    add(
        &site,
        NewTable::natural("t", fields, &["n"]),
        &Vec::from_iter(rows.iter().map(|it| &it[..])),
    );
    site.db.create_version("plan", "default", "").unwrap();
    let (client, items) =
        (site.user("ann", Role::Editor, None), "/versions/plan/ogc/collections/t/items");
    let (mut next, mut seen) =
        (Some(format!("{items}?odd=1&limit=99999999999999999999&offset=1")), vec![]);
    for doomed in [19, 17, 15] {
        let page = ok(client.get(&next.unwrap()));
        assert_eq!((&page["numberMatched"], &page["numberReturned"]), (&json!(10), &json!(3)));
        seen.extend(page["features"].as_array().unwrap().iter().map(|it| it["id"].clone()));
        next = href(&page, "next");
        assert_eq!(client.send("DELETE", &format!("{items}/{doomed}"), &[], &[]).status, 204);
    }
    assert_eq!((json!(seen), next), (json!([3, 5, 7, 9, 11, 13, 15, 17, 19]), None));
    assert_eq!(ok(client.get(items))["numberMatched"], 17);
}

#[test]
fn a_cursor_does_not_open_a_private_version() {
    let (site, client) = poles();
    let at = site.db.reference("default").unwrap();
    site.db.create_version_at("secret", &at, "", Visibility::Private).unwrap();
    let mut draft = site.db.edit("secret").unwrap();
    draft.insert("poles", &[("tag", "S1".into())]).unwrap();
    draft.commit("Add a pole").unwrap();
    let state = site.db.snapshot("secret").unwrap().id();
    assert_eq!(ids(&client, &format!("{POLES}?cursor={state}.")), "P1 P2 P3 P4/a b");
    assert_eq!(client.get(&format!("/versions/secret{POLES}")).status, 404);
}

#[test]
fn extents_and_counts_cover_only_the_rows_that_are_seen() {
    let (site, client) = poles();
    let mut grant = Grant::new("poles");
    grant.rows.push(RowLimit::new("district", vec!["west".into()]));
    let west = site.user("wes", Role::Reader, Some(vec![grant]));
    let extent =
        |client: &Client| ok(client.get("/ogc/collections"))["collections"][0]["extent"].take();
    let bounds = |client| extent(client)["spatial"]["storageCrsBbox"][0].take();
    assert_eq!(bounds(&client), json!([155e3, 463e3, 250e3, 500e3]));
    assert_eq!(bounds(&west), json!([155e3, 463e3, 155_100.0, 463_100.0]));
    assert_near(&extent(&west)["spatial"]["bbox"][0], &[5.3872, 52.1552, 5.3887, 52.1561], 1e-4);
    assert_eq!(ok(client.get(POLES))["numberMatched"], 4);
    assert_eq!(ok(west.get(POLES))["numberMatched"], 2);
    assert_eq!(ids(&west, &format!("{POLES}?bbox=-180,-90,180,90")), "P1 P2");
    assert_eq!(west.get(&format!("{POLES}/P3")).status, 404);
    let other = site.user("oli", Role::Reader, Some(vec![Grant::new("lines")]));
    assert_eq!(ok(other.get("/ogc/collections"))["collections"], json!([]));
    assert!(!other.get("/ogc/api").text().contains("poles"));
}
