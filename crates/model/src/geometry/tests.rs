use arrow::array::{Array, AsArray, BinaryArray};

use super::*;

const SAMPLES: &[&str] = &[
    "POINT (0.1 -0)",
    "POINT ZM (1e300 5e-324 NaN -inf)",
    "POINT M EMPTY",
    "LINESTRING M (0 0 1, 1 1 2)",
    "POLYGON ((0 0, 4 0, 4 4, 0 0), EMPTY)",
    "MULTIPOINT Z (EMPTY, (1 2 3))",
    "MULTILINESTRING ((0 0, 1 1), EMPTY)",
    "MULTIPOLYGON (EMPTY, ((0 0, 1 0, 1 1, 0 0)))",
    "GEOMETRYCOLLECTION Z (POINT Z (1 2 3), GEOMETRYCOLLECTION Z EMPTY, TIN Z EMPTY)",
    "CIRCULARSTRING (0 0, 1 1, 2 0)",
    "COMPOUNDCURVE (CIRCULARSTRING (0 0, 1 1, 2 0), (2 0, 0 0))",
    "CURVEPOLYGON (COMPOUNDCURVE (CIRCULARSTRING (0 0, 1 1, 2 0), (2 0, 0 0)), (1 0.1, 1 0.2, 1.1 0.1, 1 0.1))",
    "MULTICURVE ((0 0, 1 1), CIRCULARSTRING EMPTY)",
    "MULTISURFACE (((0 0, 1 0, 1 1, 0 0)), CURVEPOLYGON EMPTY)",
    "POLYHEDRALSURFACE Z (((0 0 0, 1 0 0, 1 1 1, 0 0 0)))",
    "TIN (((0 0, 1 0, 1 1, 0 0)))",
    "TRIANGLE ((0 0, 1 0, 1 1, 0 0))",
];

fn wkb(text: &str) -> Vec<u8> {
    let mut out = Vec::new();
    parse_wkt(text, &mut out).unwrap();
    out
}

fn wkt(wkb: &[u8]) -> String {
    let mut out = String::new();
    write_wkt(wkb, &mut out).unwrap();
    out
}

fn hex(text: &str) -> Vec<u8> {
    let digits = text.replace(' ', "");
    (0..digits.len())
        .step_by(2)
        .map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap())
        .collect()
}

fn normal(wkb: &[u8]) -> Vec<u8> {
    normalize(&BinaryArray::from(vec![None, Some(wkb)]))
        .unwrap()
        .as_binary::<i32>()
        .value(1)
        .to_vec()
}

#[test]
fn every_kind_survives_text_and_normalizing() {
    for text in SAMPLES {
        assert_eq!(wkt(&wkb(text)), *text);
        assert_eq!(normal(&wkb(text)), wkb(text));
    }
    assert_eq!(
        wkb("POINT Z (1 2 3)"),
        hex("01 e9030000 000000000000f03f 0000000000000040 0000000000000840")
    );
}

#[test]
fn other_spellings_of_wkt_are_read() {
    for (given, meant) in [
        (" pointz(1 2 3) ", "POINT Z (1 2 3)"),
        ("POINTM(+1 2. .3E1)", "POINT M (1 2 3)"),
        ("Point(1 2 3 4)", "POINT ZM (1 2 3 4)"),
        ("MULTIPOINT(EMPTY,1 2 3,\n(4 5 6))", "MULTIPOINT Z (EMPTY, (1 2 3), (4 5 6))"),
        (
            "GEOMETRYCOLLECTION(POINT EMPTY,POINTM(1 2 3))",
            "GEOMETRYCOLLECTION M (POINT M EMPTY, POINT M (1 2 3))",
        ),
        ("MULTICURVE(LINESTRING(0 0,1 1))", "MULTICURVE ((0 0, 1 1))"),
        ("SRID=0;POINT(1 2)", "POINT (1 2)"),
    ] {
        assert_eq!(wkt(&wkb(given)), meant);
    }
}

#[test]
fn an_srid_is_reported_or_refused() {
    assert_eq!(parse_ewkt("srid=28992; POINT(1 2)", &mut Vec::new()).unwrap(), Some(28992));
    assert!(
        parse_wkt("SRID=28992;POINT(1 2)", &mut Vec::new())
            .unwrap_err()
            .message()
            .contains("28992")
    );
    let [one, two] = ["01", "02"].map(|srid| hex(&format!("01 02000020 {srid}000000 00000000")));
    assert_eq!(Shape::parse(&two).unwrap().srid(), Some(2));
    assert_eq!(normalize(&BinaryArray::from_vec(vec![&one, &one, &two])).unwrap_err().index, 2);
}

#[test]
fn bad_wkt_is_refused_and_leaves_nothing() {
    let deep = "GEOMETRYCOLLECTION(".repeat(100_000);
    for text in [
        "",
        "é",
        "POINT",
        "POINT 1 2",
        "POINT ()",
        "POINT (1)",
        "POINT Z (1 2)",
        "POINT (1 2 3 4 5)",
        "POINT (1 2) x",
        "POINT (1e999 0)",
        "POINTMZ (1 2 3 4)",
        "LINESTRING (0 0, 1 1 1)",
        "LINESTRING (0 0,)",
        "MULTIPOINT (LINESTRING EMPTY)",
        "GEOMETRYCOLLECTION (POINT (1 2), POINT Z (1 2 3))",
        &deep,
    ] {
        let mut out = vec![7];
        assert!(parse_wkt(text, &mut out).is_err(), "{text}");
        assert_eq!(out, [7]);
    }
}

#[test]
fn other_spellings_of_wkb_are_normalized() {
    let big_ewkb = hex("00 a0000001 000010e6 3ff0000000000000 4000000000000000 4008000000000000");
    assert_eq!(normal(&big_ewkb), wkb("POINT Z (1 2 3)"));
    assert_eq!(normal(&hex("01 01000000 000000000000f8ff 010000000000f87f")), wkb("POINT EMPTY"));
    assert_eq!(
        normal(&hex("01 ee030000 01000000 00 00000003 00000000")),
        wkb("MULTIPOLYGON Z (EMPTY)")
    );
}

#[test]
fn a_normal_array_is_not_copied() {
    let array = BinaryArray::from(vec![Some(&wkb(SAMPLES[4])[..]), None]);
    assert!(normalize(&array).unwrap().to_data().ptr_eq(&array.to_data()));
}

#[test]
fn damaged_wkb_is_an_error_and_never_a_panic() {
    for whole in SAMPLES.iter().map(|text| wkb(text)) {
        assert!(Shape::parse(&[&whole[..], &[0]].concat()).is_err());
        for at in 0..whole.len() {
            assert!(Shape::parse(&whole[..at]).is_err());
            for byte in [0, 4, 0x7f, 0xff] {
                let mut damaged = whole.clone();
                damaged[at] = byte;
                describe_change(&whole, &damaged, None);
                if intersects(&damaged, &"0.5,0.5,1,1".parse().unwrap()).is_ok() {
                    assert_eq!(wkb(&wkt(&normal(&damaged))), normal(&damaged));
                }
            }
        }
    }
}

#[test]
fn nesting_stops_at_the_limit() {
    let nested = |depth| [hex("01 07000000 01000000").repeat(depth), wkb("POINT (1 2)")].concat();
    assert_eq!(wkb(&wkt(&nested(MAX_DEPTH))), nested(MAX_DEPTH));
    assert!(Shape::parse(&nested(MAX_DEPTH + 1)).unwrap_err().message().contains("nested"));
}

#[test]
fn extents_include_the_bulge_of_arcs() {
    for (text, bounds) in [
        ("CIRCULARSTRING (-4 3, -3 4, 4 3)", Some("-4,3,4,5")),
        ("CIRCULARSTRING (-4 3, -3 -4, 4 3)", Some("-5,-5,5,3")),
        ("CIRCULARSTRING (0 0, 2 0, 0 0)", Some("0,-1,2,1")),
        ("CIRCULARSTRING (0 0, 1 1, 2 2)", Some("0,0,2,2")),
        ("MULTIPOINT ZM (EMPTY, 1 2 9 9, NaN NaN 9 9, 3 -4 9 9)", Some("1,-4,3,2")),
        ("MULTIPOLYGON (EMPTY)", None),
    ] {
        assert_eq!(
            extent(&wkb(text)).unwrap().map(|found| found.to_string()).as_deref(),
            bounds,
            "{text}"
        );
    }
}

#[test]
fn narrowing_an_extent_rounds_outwards() {
    for exact in [0.0, 0.1, -0.1, 0.7, -0.7, 2.5, 1e-60, -1e-60, 1e60, -1e60] {
        let [low, _, high, _] = Extent { x0: exact, y0: 0.0, x1: exact, y1: 0.0 }.outward_f32();
        assert!(f64::from(low) <= exact && f64::from(low.next_up()) > exact, "{exact}");
        assert!(f64::from(high) >= exact && f64::from(high.next_down()) < exact, "{exact}");
    }
}

#[test]
fn malformed_shapes_are_told_from_well_formed_ones() {
    for text in SAMPLES {
        assert!(require_well_formed(&wkb(text)).is_ok(), "{text}");
    }
    for (text, why) in [
        ("LINESTRING (0 0)", "only one point"),
        ("POLYGON ((0 0, 9 0, 9 9, 0 0), (5 1, 8 1, 8 4, 6 2))", "starts at 5 1 and ends at 6 2"),
        ("GEOMETRYCOLLECTION (MULTIPOLYGON (((0 0, 1 1, 0 0))))", "at least 4 points, not 3"),
        ("TRIANGLE ((0 0, 1 0, 1 1, 0 1, 0 0))", "needs 4 points, not 5"),
        ("CIRCULARSTRING (0 0, 1 1, 2 0, 3 1)", "not 4"),
        ("COMPOUNDCURVE (CIRCULARSTRING (0 0, 1 1, 2 0), (3 0, 0 0))", "gap from 2 0 to 3 0"),
        ("CURVEPOLYGON (CIRCULARSTRING (0 0, 1 1, 2 0))", "not closed"),
    ] {
        let error = require_well_formed(&wkb(text)).unwrap_err();
        assert!(error.message().contains(why), "{text}: {error}");
    }
}

#[test]
fn a_bad_extent_says_what_is_wrong() {
    for (text, why) in [
        ("300,0,1,1", "X0 (300)"),
        ("0,3,1,1", "Y0 (3)"),
        ("0,NaN,1,1", "finite"),
        ("1,2,3", "not 3"),
    ] {
        assert!(text.parse::<Extent>().unwrap_err().message().contains(why), "{text}");
    }
}

#[test]
fn a_window_must_touch_the_shape_itself() {
    let frame = "POLYGON ((0 0, 9 0, 9 9, 0 9, 0 0), (3 3, 6 3, 6 6, 3 6, 3 3))";
    let disc = "CURVEPOLYGON (CIRCULARSTRING (-5 0, 5 0, -5 0))";
    for (text, window, touches) in [
        (frame, "1,3,2,4", true),
        (frame, "4,4,5,5", false),
        (frame, "4,4,6,5", true),
        (frame, "9,9,10,10", true),
        ("LINESTRING (0 0, 9 9)", "6,0,9,5", false),
        ("LINESTRING (0 0, 9 9)", "4,0,5,9", true),
        ("MULTIPOINT (0 0, 9 9)", "1,1,8,8", false),
        ("MULTIPOINT (0 0, 9 9)", "8,8,9,9", true),
        (disc, "0,0,1,1", true),
        (disc, "3.4,3.4,5,5", true),
        (disc, "3.6,3.6,5,5", false),
        (disc, "-5,-5,-3.6,-3.6", false),
        ("CIRCULARSTRING (-5 0, 0 5, 5 0)", "-3,0,3,3", false),
    ] {
        assert_eq!(
            intersects(&wkb(text), &window.parse().unwrap()).unwrap(),
            touches,
            "{text} {window}"
        );
    }
}

#[test]
fn flattening_leaves_simple_kinds() {
    let flat = |text, measures| {
        let mut out = Vec::new();
        flatten(&wkb(text), measures, &mut out).unwrap();
        out
    };
    for text in SAMPLES {
        assert!(Shape::parse(&flat(text, Measures::Keep)).unwrap().is_simple());
        assert_eq!(
            flat(text, Measures::Keep) == wkb(text),
            Shape::parse(&wkb(text)).unwrap().is_simple()
        );
    }
    assert_eq!(wkt(&flat("MULTIPOINT ZM (1 2 3 4)", Measures::Drop)), "MULTIPOINT Z ((1 2 3))");
    let line = flat("CIRCULARSTRING Z (-5 0 0, 0 5 1, 5 0 2)", Measures::Drop);
    let Body::Points(points) = Shape::parse(&line).unwrap().body() else { panic!() };
    assert_eq!(points.len(), 47);
    assert!(
        points.clone().all(|point| (point.x.hypot(point.y) - 5.0).abs() < 1e-12 && point.y >= 0.0)
    );
    assert!(points.map(|point| point.z).is_sorted());
}

#[test]
fn hilbert_order_steps_between_neighbours() {
    for side in [2, 64] {
        let cell = |index: u32| [index % side, index / side].map(|at| at as f32);
        let boxes: Vec<_> =
            (0..side * side).map(cell).map(|[x, y]| [x, y, x + 1.0, y + 1.0]).collect();
        let path: Vec<_> = hilbert_order(&boxes).into_iter().map(cell).collect();
        assert_eq!(path.len(), boxes.len());
        assert!(
            path.windows(2).all(|step| (step[0][0] - step[1][0]).abs()
                + (step[0][1] - step[1][1]).abs()
                == 1.0)
        );
    }
    assert_eq!(hilbert_order(&[[f32::NAN; 4], [1.0; 4], [1.0; 4]]), [0, 1, 2]);
    assert!(hilbert_order(&[]).is_empty());
}

#[test]
fn changes_are_told_in_words() {
    let square = "POLYGON ((0 0, 10 0, 10 10, 0 10, 0 0))";
    assert_eq!(describe(&wkb(square)), "Polygon, 5 vertices");
    for (old, new, words) in [
        ("POINT (0 0)", "POINT (1.5 2)", "moved 2.5 units"),
        ("POINT Z (0 0 1)", "POINT Z (0 0 2)", "Z changed"),
        ("POINT EMPTY", "POINT (1 2)", "Point, empty → Point (1 2)"),
        ("LINESTRING (0 0, 1 0)", "LINESTRING (1 0, 0 0)", "reversed"),
        (
            "LINESTRING (0 0, 2 0)",
            "LINESTRING (0 0, 1 0)",
            "reshaped, 1 of 2 vertices moved, length -50%",
        ),
        (
            square,
            "POLYGON ((0 0, 10 0, 10 10, 5 12.4, 0 10, 0 0))",
            "reshaped, 5 → 6 vertices, area +12%",
        ),
        (square, "MULTIPOLYGON (((0 0, 10 0, 10 10, 0 10, 0 0)))", "Polygon → MultiPolygon"),
    ] {
        assert_eq!(describe_change(&wkb(old), &wkb(new), None), words);
    }
}

#[test]
fn a_distance_has_the_unit_of_its_coordinate_system() {
    for (code, words) in [
        ("EPSG:28992", "moved 5 m"),
        ("EPSG:7415", "moved 5 m"),
        ("EPSG:2263", "moved 5 ft"),
        ("EPSG:2222", "moved 5 ft"),
        ("EPSG:4326", "moved 5°"),
        ("OGC:CRS84", "moved 5°"),
        ("EPSG:4807", "moved 5 grad"),
    ] {
        let crs = crate::Crs::parse(code).unwrap();
        let found = describe_change(&wkb("POINT (0 0)"), &wkb("POINT (3 4)"), Some(&crs));
        assert_eq!(found, words, "{code}");
    }
}
