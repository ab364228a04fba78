use geostrata_core::{Alteration, Filter};
use geostrata_model::{Field, Result, Type, geometry};
use geostrata_sql::Expression;

use crate::site::{Site, text};

fn cql2(text: &str) -> Result<Expression> {
    Expression::parse_cql2(text, 16, &|wkb| Ok(wkb.to_vec()))
}

fn tags(site: &Site, expression: Result<Expression>) -> Result<String> {
    let mut filter = Filter { columns: Some(vec!["tag".into()]), ..Filter::default() };
    let view = expression?.apply(site.db.snapshot("default")?.table("poles")?, &mut filter)?;
    Ok(text(&view.scan(&filter)?.values()?))
}

#[test]
fn cql2_and_sql_choose_the_same_rows() {
    let site = Site::new();
    for (filter, sql, expected) in [
        ("HEIGHT > 8", "\"Height\" > 8", "P1;P2"),
        ("NOT (height > 8)", "NOT height > 8", "Q1"),
        ("height NOT BETWEEN 8 AND 10 OR owner IS NULL", "height < 8 OR height > 10", "P2;Q1"),
        ("CASEI(owner) = casei('CITY')", "owner ILIKE 'city'", "P1;P2"),
        ("tag LIKE '_1' AND owner <> 'it''s'", "poles.tag IN ('P1', 'Z')", "P1"),
        ("set >= DATE('2001-02-03')", "\"set\" >= '2001-02-03'", "P1;P2"),
        ("set < TIMESTAMP('2000-01-01T00:00:00Z')", "extract(year FROM \"set\") = 1999", "Q1"),
        ("S_INTERSECTS(geom, BBOX(-1, -1e0, 10, +5))", "ST_Y(geom) = 0", "P1;P2"),
        ("S_INTERSECTS(geom, BBOX(10, 0, -5, 10, 10, 5))", "ST_X(geom) = 10", "P2;P3"),
        ("S_INTERSECTS(geom, BBOX(5, -1, -170, 1))", "tag = 'P2'", "P2"),
        ("S_WITHIN(geom, POLYGON((-1 -1, 30 -1, -1 2.5, -1 -1)))", "height >= 9", "P1;P2"),
        ("s_contains(MULTIPOINT((0 0), (10 10)), geom)", "tag IN ('P1', 'P3')", "P1;P3"),
        ("S_DISJOINT(geom, POINT Z (0 0 1))", "ST_Disjoint(geom, 'POINT(0 0)')", "P2;P3"),
        ("S_EQUALS(geom, GEOMETRYCOLLECTION EMPTY) OR false", "NULL", ""),
        ("true", "1 = 1", "P1;P2;P3;Q1"),
    ] {
        assert_eq!(tags(&site, cql2(filter)).unwrap(), expected, "{filter}");
        assert_eq!(tags(&site, Expression::parse(sql)).unwrap(), expected, "{sql}");
    }
}

#[test]
fn geometry_literals_are_mapped_and_their_extent_is_pushed_down() {
    let moved = |_: &[u8]| {
        let mut wkb = Vec::new();
        geometry::parse_wkt("POINT(10 10)", &mut wkb).map(|()| wkb)
    };
    let (site, mut filter) = (Site::new(), Filter::default());
    let expression =
        Expression::parse_cql2("S_INTERSECTS(geom, POINT(0 0)) AND owner = 'grid'", 8, &moved)
            .unwrap();
    expression
        .apply(site.db.snapshot("default").unwrap().table("poles").unwrap(), &mut filter)
        .unwrap();
    assert_eq!(
        (filter.extent, filter.equal),
        ("10,10,10,10".parse().ok(), vec![("owner".into(), "grid".into())])
    );
    assert_eq!(tags(&site, Ok(expression)).unwrap(), "P3");
}

#[test]
fn an_expression_is_about_one_row_and_nothing_else() {
    let site = Site::new();
    for (sql, words) in [
        ("height > (SELECT 1)", "query"),
        ("random() > 0.5", "random"),
        ("\"set\" < now()", "now"),
        ("max(height) > 1", "one row"),
        ("height", "true or false"),
        ("height > 1; DELETE FROM poles", "syntax error"),
        ("lamps.id = 1", "lamps"),
        ("colour = 1", "colour"),
        ("\"set\" = 'soon'", "soon"),
        ("", "syntax error"),
    ] {
        let error = tags(&site, Expression::parse(sql)).unwrap_err().to_string();
        assert!(error.contains(words), "{sql}: {error}");
    }
    for filter in [
        "repeat(tag, 9) = 'a'",
        "tag || 'a' = 'b'",
        "S_INTERSECTS(geom, BBOX(1, 2, 3))",
        "S_INTERSECTS(geom, POINT(1",
        "DATE(tag) IS NULL",
    ] {
        assert!(cql2(filter).is_err(), "{filter}");
    }
}

#[test]
fn long_chains_work_and_deep_ones_are_refused() {
    let site = Site::new();
    let chain = Vec::from_iter((0..400).map(|n| format!("height = {n}"))).join(" OR ");
    assert_eq!(tags(&site, cql2(&chain)).unwrap(), "P1;Q1");
    let sum = |terms| format!("height{} > 100", " + height".repeat(terms));
    assert_eq!(tags(&site, Expression::parse(&sum(95))).unwrap(), "P1;P2;Q1");
    for text in [
        sum(200),
        sum(100_000),
        "(".repeat(100_000),
        "NOT ".repeat(5000) + "true",
        "- ".repeat(5000) + "1",
    ] {
        assert!(Expression::parse(&text).is_err());
        assert!(site.sql.query(&format!("SELECT 1 FROM poles WHERE {text}")).is_err());
    }
    assert!(cql2(&format!("{}true{}", "(".repeat(17), ")".repeat(17))).is_err());
}

#[test]
fn through_a_sight_a_row_that_stops_matching_is_deleted() {
    let site = Site::new();
    site.define("notes", vec![Field::new("id", Type::Int64)], &["id"]);
    site.run("UPDATE poles SET height = 20 - height WHERE tag <> 'P1'; UPDATE poles SET owner = 'x'; INSERT INTO notes VALUES (1)");
    let mut draft = site.db.edit("default").unwrap();
    draft.alter_table("poles", Alteration::RenameColumn("height".into(), "h".into())).unwrap();
    draft.commit("").unwrap();
    let (then, now) =
        (site.db.snapshot("default@3").unwrap(), site.db.snapshot("default").unwrap());
    let tables = Vec::from_iter(now.schema().tables.iter().map(|table| &**table));
    assert!(geostrata_sql::sight("h >= 9", &tables).is_err());
    let sight = geostrata_sql::sight("poles.h >= 9", &tables).unwrap();
    let diff = then.through(sight.clone()).unwrap().diff(&now.through(sight).unwrap()).unwrap();
    let changes = diff.tables.iter().flat_map(|table| table.row_changes(9).unwrap());
    let changes =
        Vec::from_iter(changes.map(|it| format!("{} {}", it.operation.name(), it.key[0])));
    assert_eq!(changes, ["UPDATE P1", "DELETE P2", "INSERT Q1", "INSERT 1"]);
}
