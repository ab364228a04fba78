//! The numbers are compared with those of GEOS and PostGIS in `interop`. These are the edges.

use crate::site::Site;

const SQUARE: &str = "'POLYGON((0 0,4 0,4 4,0 4,0 0))'";
const ARC: &str = "'CIRCULARSTRING(0 0,1 1,2 0)'";

#[test]
fn a_constant_may_stand_on_either_side() {
    let triangle = "ST_GeomFromText('POLYGON((-1 -1,30 -1,-1 5,-1 -1))')";
    Site::new().gives(&[
        (&format!("SELECT ST_Contains({triangle}, geom) FROM poles"), "true;true;false;"),
        (&format!("SELECT ST_Contains(geom, {triangle}) FROM poles"), "false;false;false;"),
        (&format!("SELECT ST_Within(geom, {triangle}) FROM poles"), "true;true;false;"),
        ("SELECT ST_Contains(NULL, geom) FROM poles", ";;;"),
        ("SELECT a.tag, b.tag FROM poles a JOIN poles b ON ST_DWithin(a.geom, b.geom, 10) AND a.tag < b.tag ORDER BY 1", "P1,P2;P2,P3"),
    ]);
}

#[test]
fn shapes_are_measured_combined_and_written() {
    Site::new().gives(&[
        (&format!("SELECT ST_Area({SQUARE}), ST_Perimeter({SQUARE}), ST_Length({SQUARE}), ST_Centroid({SQUARE})"), "16,16,0,POINT (2 2)"),
        (&format!("SELECT ST_Area(ST_Union({SQUARE}, ST_MakeEnvelope(2, 2, 6, 6))), ST_Length(ST_Intersection({SQUARE}, 'LINESTRING(-1 1,9 1)'))"), "28,4"),
        ("SELECT ST_Area(ST_Union(g)) FROM (VALUES (ST_MakeEnvelope(0, 0, 2, 2)), (ST_GeomFromText('POLYGON((1 0,1 2,3 2,3 0,1 0))'))) t(g)", "6"),
        ("SELECT ST_Extent(geom), ST_NumGeometries(ST_Collect(geom)) FROM poles", "POLYGON ((0 0, 10 0, 10 10, 0 10, 0 0)),3"),
        ("SELECT ST_AsGeoJSON(geom), ST_SRID(geom) FROM poles WHERE tag = 'P2'", r#"{"type":"Point","coordinates":[10,0]},28992"#),
        (r#"SELECT ST_Z(ST_GeomFromGeoJSON('{"type":"Point","coordinates":[1,2,3]}'))"#, "3"),
        ("SELECT ST_ConvexHull('POINT(1 2)'), ST_ConvexHull('MULTIPOINT((0 0),(2 2),(1 1))')", "POINT (1 2),LINESTRING (0 0, 2 2)"),
        ("SELECT ST_Centroid(geom) FROM poles", "POINT (0 0);POINT (10 0);POINT (10 10);"),
        ("SELECT ST_IsValid('POLYGON((0 0,2 2,2 0,0 2,0 0))'), ST_Simplify('LINESTRING(0 0,1 0.1,2 0)', 1)", "false,LINESTRING (0 0, 2 0)"),
    ]);
}

#[test]
fn every_function_takes_empty_shapes_and_nulls() {
    let site = Site::empty();
    let unary = "Area Length Perimeter Centroid ConvexHull OrientedEnvelope PointOnSurface Envelope StartPoint EndPoint \
                 IsClosed IsValid IsValidReason IsEmpty NumInteriorRings NPoints NumGeometries Multi Force2D CurveToLine \
                 MakeValid Force3D 3DLength XMin ZMax AsText AsGeoJSON GeometryType";
    let binary = "Intersects Disjoint Contains Touches Equals Distance Intersection Union Difference Collect ClosestPoint";
    for empty in [
        "'POINT EMPTY'",
        "'LINESTRING EMPTY'",
        "'POLYGON EMPTY'",
        "'GEOMETRYCOLLECTION EMPTY'",
        "NULL",
    ] {
        let calls = unary.split_whitespace().map(|name| format!("ST_{name}({empty})"));
        let calls =
            calls.chain(binary.split(' ').map(|name| format!("ST_{name}({empty}, {SQUARE})")));
        let calls = calls.chain(
            ["Buffer", "Simplify", "SimplifyVW", "SimplifyPreserveTopology"]
                .map(|name| format!("ST_{name}({empty}, 1)")),
        );
        let row = site.ask(&format!("SELECT {}", Vec::from_iter(calls).join(", ")));
        assert_eq!(row.chars().all(|c| c == ','), empty == "NULL", "{row}");
    }
}

#[test]
fn curves_and_heights_work_exactly_or_are_refused() {
    let site = Site::new();
    site.gives(&[
        (&format!("SELECT ST_YMax({ARC}), ST_AsText({ARC}), round(ST_Length(ST_CurveToLine({ARC})), 2)"), "1,CIRCULARSTRING (0 0, 1 1, 2 0),3.14"),
        (&format!("SELECT ST_Intersects({ARC}, ST_MakeEnvelope(0.4, 0.4, 0.6, 0.6))"), "false"),
        ("SELECT ST_Force2D('MULTIPOINT ZM ((1 2 3 4))')", "MULTIPOINT ((1 2))"),
    ]);
    for call in [
        "Length({})",
        "Buffer({}, 1)",
        "Centroid({})",
        "AsGeoJSON({})",
        "Touches({}, 'POINT(0 0)')",
        "Transform({}, 28992, 4326)",
    ] {
        site.refuses(&format!("SELECT ST_{}", call.replace("{}", ARC)), "CircularString");
    }
    site.refuses(
        "SELECT ST_Split('POLYGON Z ((0 0 1,4 0 1,0 4 1,0 0 1))', 'LINESTRING(1 -1,1 9)')",
        "Z or M",
    );
    site.refuses("SELECT ST_Intersection('POINT Z (0 0 1)', geom) FROM poles", "Z or M");
}

#[test]
fn wrong_arguments_are_explained() {
    let site = Site::new();
    site.refuses("SELECT ST_Area(height) FROM poles", "st_area: it takes a geometry");
    site.refuses("SELECT ST_Buffer(geom) FROM poles", "a geometry, then a number");
    site.refuses(
        "SELECT ST_Intersects(geom, ST_Point(5, 52, 4326)) FROM poles",
        "EPSG:28992 and the other in EPSG:4326",
    );
    site.refuses("SELECT ST_Transform(ST_Point(1, 2), 4326)", "not known");
    site.refuses("SELECT ST_X('LINESTRING(0 0,1 1)')", "takes a Point");
    site.refuses("SELECT ST_Area(X'0103')", "st_area");
}

#[test]
fn a_choice_of_geometries_takes_null_and_wkt_and_keeps_its_system() {
    let site = Site::new();
    site.gives(&[
        ("SELECT ST_X(coalesce(NULL, geom, NULL)) FROM poles WHERE tag = 'P2'", "10"),
        ("SELECT ST_X(ifnull(geom, 'POINT(7 8)')) FROM poles", "0;10;10;7"),
        ("SELECT ST_SRID(coalesce(geom, geom)) FROM poles LIMIT 1", "28992"),
        ("SELECT ST_SRID(g) FROM (SELECT CASE WHEN height > 0 THEN geom END AS g FROM poles) LIMIT 1", "28992"),
        ("SELECT ST_SRID((SELECT geom FROM poles WHERE tag = 'P1'))", "28992"),
        ("SELECT tag FROM poles WHERE geom = 'POINT(10 0)'", "P2"),
    ]);
    site.run("UPDATE poles SET geom = CASE WHEN tag = 'Q1' THEN 'POINT(3 4)' ELSE geom END");
    assert_eq!(site.ask("SELECT ST_Y(geom) FROM poles"), "0;0;10;4");
    site.refuses("SELECT ST_X(coalesce(geom, ST_Point(5, 52, 4326))) FROM poles", "mixes");
    site.refuses(
        "SELECT ST_X(geom) FROM (SELECT geom FROM poles UNION ALL SELECT ST_Point(5, 52, 4326))",
        "mixes",
    );
    site.refuses("SELECT coalesce(geom, 1) FROM poles", "do not fit the function");
}

#[test]
fn lines_and_parcels_are_cut_and_repaired_without_moving_a_vertex() {
    let main = "'LINESTRING ZM (0 0 10 0,8 0 12 100,8 8 12 200)'";
    let parcel = "'POLYGON((0.1 0.1,4.1 0.1,4.1 4.1,0.1 4.1,0.1 0.1))'";
    Site::empty().gives(&[
        (&format!("SELECT ST_LineSubstring({main}, 0.25, 0.75)"), "LINESTRING ZM (4 0 11 50, 8 0 12 100, 8 4 12 150)"),
        (&format!("SELECT ST_LineLocatePoint({main}, 'POINT(9 4)'), ST_ClosestPoint({main}, 'POINT(9 4)')"), "0.75,POINT (8 4)"),
        (&format!("SELECT (ST_Dump(ST_Split({main}, 'POINT(2 0)'))).geom LIMIT 1"), "LINESTRING ZM (0 0 10 0, 2 0 10.5 25)"),
        (&format!("SELECT ST_GeometryN(ST_Split({main}, 'LINESTRING(2 -1,2 1)'), 1)"), "LINESTRING ZM (0 0 10 0, 2 0 10.5 25)"),
        (&format!("SELECT ST_Snap({main}, 'POINT(4 0.5)', 1)"), "LINESTRING ZM (0 0 10 0, 4 0.5 11 50, 8 0 12 100, 8 8 12 200)"),
        (&format!("SELECT ST_XMin(g), ST_XMax(g) FROM (SELECT (ST_Dump(ST_Split({parcel}, 'LINESTRING(2 -1,2 9)'))).geom AS g) ORDER BY 1"), "0.1,2;2,4.1"),
        (&format!("SELECT ST_Intersection({SQUARE}, ST_MakeEnvelope(4, 4, 5, 5)), ST_Length(ST_Intersection({SQUARE}, ST_MakeEnvelope(4, 1, 5, 9)))"), "POINT (4 4),3"),
        ("SELECT ST_Area(ST_MakeValid('POLYGON((0 0,2 2,2 0,0 2,0 0))'))", "2"),
        ("SELECT geom, path FROM (SELECT (ST_Dump(geom)).geom, (ST_Dump(geom)).path FROM (SELECT ST_Multi('POINT(1 2)') AS geom) t)", "POINT (1 2),{1}"),
        // The hole cuts the interior in two.
        ("SELECT ST_IsValid('POLYGON((0 0,8 0,8 8,0 8,0 0),(0 4,4 8,4 4,0 4))')", "false"),
        // Without the dent, the hole would lie outside.
        ("SELECT ST_IsValid(ST_SimplifyPreserveTopology('POLYGON((0 0,50 -9,100 0,100 99,0 99,0 0),(49 -5,51 -5,50 -3,49 -5))', 10))", "true"),
    ]);
}

#[test]
fn geodesic_measures_need_a_known_system() {
    let site = Site::new();
    // The quarter meridian of WGS 84 is 10,001,965.729 m.
    site.gives(&[
        (
            "SELECT round(ST_GeodesicLength(ST_GeomFromText('LINESTRING(0 0,0 90)', 4326)), 3)",
            "10001965.729",
        ),
        (
            "SELECT round(ST_GeodesicDistance(ST_Point(0, 0, 4326), 'POINT(0 90)'), 3)",
            "10001965.729",
        ),
    ]);
    site.refuses("SELECT ST_GeodesicArea(ST_MakeEnvelope(0, 0, 1, 1))", "not known");
    site.refuses("SELECT ST_GeodesicLength(ST_Point(52, 120, 4326))", "beyond a pole");
    site.refuses("SELECT * FROM poles, ST_Dump(geom)", "ST_Dump cannot follow FROM");
}
