//! Spatial joins give the rows that testing every pair gives. `interop` compares them with PostGIS.

use geostrata_model::{Field, Type};
use geostrata_sql::Limits;

use crate::site::{Site, ask, refusal, shape};

/// Tables `a` and `b` of points, lines, boxes, triangles, empties and nulls on a small grid.
/// Their segments also hold rows that have since moved or gone.
fn scattered() -> Site {
    let site = Site::empty();
    for (table, rows, step) in [("a", 60, 7), ("b", 330, 11)] {
        site.define(table, vec![Field::new("id", Type::Int64), shape("g", "EPSG:28992")], &["id"]);
        let wkt = |id: i64| {
            let (x, y, size) = (id * step % 23, id * id % 19, 1 + id % 3);
            let (east, north) = (x + size, y + size);
            match id % 20 {
                0 => "NULL".to_owned(),
                1 => "'POINT EMPTY'".to_owned(),
                2..9 => format!("'POINT({x} {y})'"),
                9..13 => format!("'LINESTRING({x} {y},{east} {north})'"),
                13..17 => format!("'POLYGON(({x} {y},{east} {y},{x} {north},{x} {y}))'"),
                _ => format!("'POLYGON(({x} {y},{east} {y},{east} {north},{x} {north},{x} {y}))'"),
            }
        };
        let values = Vec::from_iter((0..rows).map(|id| format!("({id}, {})", wkt(id))));
        site.run(&format!("INSERT INTO {table} VALUES {}", values.join(",")));
        site.run(&format!("DELETE FROM {table} WHERE id % 17 = 3"));
        site.run(&format!("UPDATE {table} SET g = ST_Point(id % 23, 5) WHERE id % 13 = 4"));
    }
    site
}

#[track_caller]
fn agree(site: &Site, indexed: &str, plain: &str) {
    let is_indexed = |query| site.ask(&format!("EXPLAIN {query}")).contains("SpatialJoin");
    assert!(is_indexed(indexed) && !is_indexed(plain), "{indexed}");
    let expected = site.ask(plain);
    assert!(!expected.is_empty(), "{plain} tests nothing");
    assert_eq!(site.ask(indexed), expected, "{indexed}");
}

/// Compares a query whose `{}` is a condition with one that hides the condition from the planner.
#[track_caller]
fn agrees_with_every_pair(site: &Site, query: &str, condition: &str) {
    let hidden = format!("CAST({condition} AS INT) + 1 > 1");
    agree(site, &query.replace("{}", condition), &query.replace("{}", &hidden));
}

#[test]
fn every_relation_is_served_by_an_index() {
    let site = scattered();
    let names = "Intersects Contains ContainsProperly Covers Within CoveredBy Equals Touches Crosses Overlaps";
    let relations = names.split(' ').map(|name| format!("ST_{name}(a.g, b.g)"));
    let others = [
        "ST_Within(b.g, a.g)",
        "ST_DWithin(a.g, b.g, 2)",
        "ST_DWithin(a.g, b.g, nullif(b.id % 4, 3))",
        "ST_Distance(a.g, b.g) < a.id % 4 - 1",
        "ST_Intersects(ST_Envelope(b.g), a.g) AND a.id % 2 = b.id % 2",
    ];
    for condition in relations.chain(others.map(str::to_owned)) {
        agrees_with_every_pair(
            &site,
            "SELECT a.id, b.id FROM a, b WHERE {} ORDER BY 1, 2",
            &condition,
        );
    }
}

#[test]
fn every_kind_of_join_keeps_its_unmatched_rows() {
    let site = scattered();
    let condition = "ST_Intersects(a.g, b.g) AND (a.id + b.id) % 3 > 0";
    for b in ["b", r#""b@default@6" b"#, "(SELECT id + 1 AS id, g FROM b) b"] {
        for kind in ["LEFT", "RIGHT", "FULL"] {
            let query =
                format!("SELECT a.id, b.id, b.g FROM a {kind} JOIN {b} ON {{}} ORDER BY 1, 2");
            agrees_with_every_pair(&site, &query, condition);
        }
        for test in ["EXISTS", "NOT EXISTS", "a.id < 9 OR EXISTS"] {
            let query =
                format!("SELECT id FROM a WHERE {test} (SELECT 1 FROM {b} WHERE {{}}) ORDER BY 1");
            agrees_with_every_pair(&site, &query, condition);
        }
    }
    site.run("DELETE FROM b");
    agrees_with_every_pair(
        &site,
        "SELECT a.id, b.id FROM a FULL JOIN b ON {} ORDER BY 1",
        condition,
    );
}

#[test]
fn nearest_neighbours_are_the_first_by_distance() {
    let site = scattered();
    let order = "ORDER BY ST_Distance(a.g, b.g), b.id DESC";
    for (condition, skip, fetch) in [
        ("true", 0, 3),
        ("b.id % 2 = a.id % 2", 2, 2),
        ("b.id < 9", 0, 20),
        ("ST_DWithin(a.g, b.g, 1)", 0, 4),
    ] {
        let nearest =
            format!("SELECT b.id FROM b WHERE {condition} {order} LIMIT {fetch} OFFSET {skip}");
        let ranked = format!(
            "SELECT a.id AS i, b.id AS j, row_number() OVER (PARTITION BY a.id {order}) AS place
             FROM a, b WHERE CAST({condition} AS INT) + 1 > 1"
        );
        agree(
            &site,
            &format!(
                "SELECT a.id, n.id FROM a, LATERAL ({nearest}) n WHERE a.id > 0 ORDER BY 1, 2"
            ),
            &format!(
                "SELECT i, j FROM ({ranked}) WHERE i > 0 AND place - {skip} BETWEEN 1 AND {fetch} ORDER BY 1, 2"
            ),
        );
    }
}

#[test]
fn a_row_with_no_neighbour_gets_nulls() {
    let site = Site::new();
    let others = "FROM poles b WHERE b.tag > a.tag AND ST_DWithin(a.geom, b.geom, 50)
                  ORDER BY a.geom <-> b.geom LIMIT 1";
    site.gives(&[
        (&format!("SELECT a.tag, n.* FROM poles a LEFT JOIN LATERAL (SELECT b.tag AS next, 1 AS one {others}) n ON true ORDER BY 1"), "P1,P2,1;P2,P3,1;P3,,;Q1,,"),
        (&format!("SELECT ST_SRID((SELECT ST_Centroid(b.geom) {others})) FROM poles a ORDER BY tag"), "28992;28992;;"),
        (&format!("SELECT tag FROM poles a WHERE (SELECT b.tag {others}) = 'P3'"), "P2"),
        ("SELECT tag, geom <-> 'POINT(10 9)' AS d FROM poles ORDER BY d LIMIT 2", "P3,1;P2,9"),
    ]);
    let by_name =
        "SELECT n.tag FROM poles a, LATERAL (SELECT b.tag, a.geom <-> b.geom AS d FROM poles b
                   WHERE b.tag <> a.tag ORDER BY d, b.tag LIMIT 1) n ORDER BY a.tag";
    assert_eq!(site.ask(by_name), "P2;P1;P2;P1");
    site.refuses(
        "SELECT * FROM poles a, LATERAL (SELECT tag FROM poles b ORDER BY a.geom <-> b.geom DESC LIMIT 1) n",
        "LATERAL subquery of this kind",
    );
    site.run(&format!("UPDATE poles a SET owner = (SELECT b.tag {others})"));
    assert_eq!(site.ask("SELECT owner FROM poles"), "P2;P3;;");
}

#[test]
fn a_join_runs_again_in_each_round_of_a_recursion() {
    let trace = "WITH RECURSIVE reached AS (SELECT tag, geom FROM poles WHERE tag = 'P1' UNION ALL
        SELECT p.tag, p.geom FROM reached r JOIN poles p ON ST_DWithin(r.geom, p.geom, 10) AND p.tag > r.tag)
        SELECT tag FROM reached ORDER BY 1";
    Site::new().gives(&[(trace, "P1;P2;P3")]);
}

#[test]
fn only_a_built_index_has_to_fit_in_memory() {
    let site = Site::new();
    let sql = site.sql.clone().limits(Limits { time: None, memory: Some(2 << 20) });
    let many = "(SELECT ST_Point(value, 0) AS g FROM range(0, 60000))";
    let with_poles = format!("SELECT count(*) FROM {many} a JOIN poles ON ST_DWithin(g, geom, 1)");
    assert_eq!(ask(&sql, &with_poles), "5");
    let with_itself = format!("SELECT count(*) FROM {many} a JOIN {many} b ON ST_Equals(a.g, b.g)");
    assert!(refusal(&sql, &with_itself).message().contains("more memory"));
}
