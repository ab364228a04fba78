use std::sync::Arc;

use geostrata_core::Alteration;
use geostrata_model::{Field, Type, Value};
use geostrata_sql::{Answer, is_complete};

use crate::site::{Site, ask};

fn head(answer: &Answer) -> String {
    let field = |it: &Field| {
        format!(
            "{} {}{}",
            it.name,
            it.ty,
            it.crs().map(|crs| format!(" {crs}")).unwrap_or_default()
        )
    };
    Vec::from_iter(answer.fields().iter().map(field)).join(", ")
}

#[test]
fn the_usual_clauses_work() {
    Site::new().gives(&[
        ("SELECT tag FROM poles", "P1;P2;P3;Q1"),
        ("SELECT count(*), count(height), sum(height) FROM poles", "4,3,27.5"),
        ("SELECT lower(owner), count(*) FROM poles GROUP BY 1 ORDER BY count(*) DESC, 1", "city,2;grid,1;,1"),
        ("SELECT tag FROM poles ORDER BY tag DESC LIMIT 2 OFFSET 1", "P3;P2"),
        ("SELECT tag FROM poles LIMIT 2 OFFSET 1", "P2;P3"),
        ("SELECT tag FROM poles WHERE height > (SELECT avg(height) FROM poles)", "P2"),
        ("SELECT tag FROM poles a WHERE EXISTS (SELECT 1 FROM poles b WHERE b.height < a.height) ORDER BY 1", "P1;P2"),
        ("SELECT tag, rank() OVER (ORDER BY height) FROM poles ORDER BY tag", "P1,2;P2,3;P3,4;Q1,1"),
        ("SELECT DISTINCT ON (lower(owner)) tag FROM poles ORDER BY lower(owner), tag DESC", "P2;P3;Q1"),
        ("WITH RECURSIVE n AS (SELECT 1 AS i UNION ALL SELECT i + 1 FROM n WHERE i < 3) SELECT * FROM n", "1;2;3"),
        ("SELECT sum(value) FROM generate_series(1, 4)", "10"),
        ("SELECT tag FROM poles WHERE \"set\" BETWEEN '2000-01-01' AND '9999-12-31'", "P1;P2"),
        ("SELECT TIMESTAMPTZ '9999-01-01T01:00:00+01:00', INTERVAL '1 day', 7 / 2", "9999-01-01T00:00:00Z,1 days,3"),
        ("SELECT now() > '2020-01-01T00:00:00Z'", "true"),
        ("SELECT array_agg(tag ORDER BY tag) FROM poles WHERE height > 8", "[P1, P2]"),
        ("SELECT count(*) FROM poles WHERE 1 = 0", "0"),
        ("SHOW TABLES", "Poles,Tag,geom,EPSG:28992"),
        ("DESCRIBE poles", "Tag,text,;Height,number,;owner,text,;set,date,;geom,geometry,EPSG:28992"),
    ]);
}

#[test]
fn names_ignore_case_and_come_back_as_they_were_defined() {
    let site = Site::new();
    site.define(
        "Öl.Été",
        vec![Field::new("TAG", Type::Text), Field::new("Größe X", Type::Int32)],
        &["TAG"],
    );
    site.run(r#"INSERT INTO "öl.éTÉ" (tag, "größe x") VALUES ('P1', 3)"#);
    let query = r#"SELECT "HEIGHT", p.tag, O.Tag, "GRÖßE X", owner AS "Whose", COUNT(*) OVER (), 1 + 1
                   FROM POLES p JOIN "ÖL.ÉTÉ" o ON p.TAG = o.tag"#;
    let answer = site.sql.query(query).unwrap();
    let expected = "Height number, Tag text, tag_2 text, Größe X int32, Whose text, count(*) OVER () integer, 1 + 1 integer";
    assert_eq!(head(&answer), expected);
    assert_eq!(site.ask(query), "9,P1,P1,3,city,1,2");
}

#[test]
fn geometry_keeps_its_system_through_any_clause() {
    let site = Site::new();
    for query in [
        "SELECT geom AS g FROM poles",
        "SELECT coalesce(geom, ST_Point(0, 0)) AS g FROM poles",
        "SELECT CASE WHEN height > 9 THEN geom END AS g FROM poles",
        "SELECT first_value(geom) AS g FROM poles GROUP BY owner",
        "SELECT lag(geom) OVER (ORDER BY tag) AS g FROM poles",
        "SELECT ST_Point(1, 1) AS g UNION ALL SELECT geom FROM poles",
        "SELECT g FROM (SELECT DISTINCT ST_Buffer(geom, 1) AS g FROM poles) x ORDER BY 1 LIMIT 2",
        "SELECT ST_Extent(geom) AS g FROM poles",
        "SELECT (SELECT geom FROM poles WHERE tag = 'P1') AS g",
        "SELECT b.geom AS g FROM poles a LEFT JOIN poles b ON a.height < b.height",
    ] {
        let answer = site.sql.query(query).unwrap_or_else(|error| panic!("{query}: {error}"));
        assert_eq!(head(&answer), "g geometry EPSG:28992", "{query}");
        answer.values().unwrap_or_else(|error| panic!("{query}: {error}"));
    }
    assert_eq!(
        head(&site.sql.query("SELECT ST_AsBinary(geom) AS b FROM poles").unwrap()),
        "b binary"
    );
    site.refuses("SELECT geom FROM poles UNION ALL SELECT ST_Point(5, 52, 4326)", "mixes geometry");
}

#[test]
fn any_reference_can_be_read_and_compared() {
    let site = Site::new();
    site.db.create_marker("Before", "default").unwrap();
    site.db.create_version("work/a", "default", "").unwrap();
    let work = site.sql.clone().at("work/a");
    work.execute(
        "UPDATE poles SET height = 1 WHERE tag = 'P1'; DELETE FROM poles WHERE tag = 'Q1'",
        "A",
    )
    .unwrap();
    site.run("UPDATE poles SET height = 2 WHERE tag IN ('P1', 'P2')");
    site.gives(&[
        (
            r#"SELECT a.height, b.height, c.height FROM poles a JOIN "poles@work/a" b USING (tag)
               JOIN "POLES@default@Before" c ON c.tag = a.tag WHERE a.tag = 'P1'"#,
            "2,1,9",
        ),
        ("SELECT count(*) FROM poles@default@1", "0"),
        (r#"SELECT count(*) FROM "poles@default@2099-01-01T00:00:00Z""#, "4"),
        (
            "SELECT tag, fme_db_operation, before_height, height FROM diff('poles', 'default', 'work/a')",
            "P1,UPDATE,2,1;P2,UPDATE,2,11.5;Q1,DELETE,,7",
        ),
        ("SELECT tag FROM changes('poles', 'default', 'work/a')", "P1;Q1"),
        ("SELECT count(*) FROM diff('poles', 'default', 'default')", "0"),
        ("SELECT state, version, operation, height FROM history('poles@work/a', 'P1')", "2,default,INSERT,9;3,work/a,UPDATE,1"),
        ("SELECT state, operation, tag FROM history('poles@work/a') WHERE tag IN ('P1', 'Q1')", "2,INSERT,P1;2,INSERT,Q1;3,UPDATE,P1;3,DELETE,Q1"),
        ("SELECT table_name, key, kind, columns, is_open FROM conflicts('work/a')", "Poles,P1,update-update,Height,true"),
        ("SELECT state, inserted, updated, message FROM strata.states", "1,0,0,Define;2,4,0,Edit;4,0,2,Edit"),
        ("SELECT max(state) FROM states('work/a')", "3"),
        ("SELECT name, parent, head FROM strata.versions", "default,,4;work/a,default,3"),
        ("SELECT name, state FROM strata.markers", "Before,2"),
        ("SELECT count(*) FROM strata.batches", "0"),
        ("SELECT count(*), count(ebatch) FROM with_batch('poles')", "4,0"),
        ("SELECT name FROM strata.columns WHERE in_key", "Tag"),
    ]);
    assert_eq!(ask(&work, "SELECT count(*) FROM poles"), "3");
}

#[test]
fn history_follows_a_column_through_renaming() {
    let site = Site::new();
    let mut draft = site.db.edit("default").unwrap();
    draft.alter_table("poles", Alteration::RenameColumn("height".into(), "state".into())).unwrap();
    draft.commit("Rename").unwrap();
    site.run("UPDATE poles SET state = 10 WHERE tag = 'P1'");
    site.gives(&[
        ("SELECT state_2, state FROM history('poles') WHERE tag = 'P1'", "2,9;4,10"),
        ("SELECT state_2, state FROM history('poles', 'P1')", "2,9;4,10"),
    ]);
}

#[test]
fn an_answer_keeps_to_the_state_that_it_started_at_on_any_thread() {
    let site = Site::new();
    let answer = site.sql.query("SELECT count(*) FROM poles").unwrap();
    site.run("DELETE FROM poles");
    let rows = std::thread::spawn(move || answer.values().unwrap()).join().unwrap();
    assert_eq!(rows, [[Value::Integer(4)]]);
}

/// Enough rows for several parts, with keys of two columns, in two layers.
fn grid() -> Site {
    let site = Site::empty();
    let fields = vec![
        Field::new("a", Type::Int32),
        Field::new("b", Type::Text),
        Field::new("n", Type::Int64),
        Field::new("geom", Type::Geometry),
    ];
    site.define("grid", fields, &["a", "b"]);
    site.run("INSERT INTO grid SELECT value % 300 - 150, 'k' || (value / 300), value, ST_Point(value % 300, value / 300) FROM range(0, 90000)");
    site.run("DELETE FROM grid WHERE n % 11 = 0; UPDATE grid SET geom = ST_Point(-1, -1) WHERE n % 13 = 0");
    site
}

#[test]
fn conditions_that_reach_the_store_find_the_same_rows() {
    let site = grid();
    let all = Arc::new(site.sql.query("SELECT * FROM grid").unwrap().into_rows().unwrap());
    let sql = site.sql.clone().with_table("copy", all);
    for (condition, way) in [
        ("a = 7 AND b = 'k12'", "by values"),
        ("a = -7", "by values"),
        ("a > -3 AND a <= 2 AND a >= -100", "by key range"),
        ("5 > a AND a BETWEEN 3 AND 9", "by key range"),
        ("a = 1 AND a = 2", ""),
        ("a = 4000000000 OR a = 1.5", ""),
        ("b = 'k7' AND n > 2200", "grid, columns"),
        ("ST_Intersects(geom, ST_MakeEnvelope(10, 10, 20, 14))", "by extent"),
        ("ST_Contains(ST_Buffer(ST_Point(50, 50), 4.5), geom)", "by extent"),
        ("ST_DWithin(geom, 'POINT(100 100)', 3)", "by extent"),
        ("NOT ST_Intersects(geom, ST_MakeEnvelope(-5, -5, 298, 300))", "grid, columns"),
    ] {
        let query = |table| format!("SELECT a, b, n FROM {table} WHERE {condition}");
        let expected = ask(&sql, &format!("{} ORDER BY a, b", query("copy")));
        assert_eq!(ask(&sql, &query("grid")), expected, "{condition}");
        assert_eq!(expected.is_empty(), way.is_empty(), "{condition}");
        let plan = ask(&sql, &format!("EXPLAIN {}", query("grid")));
        assert!(plan.contains(way), "{plan}");
    }
    let plan = ask(&sql, "EXPLAIN SELECT a, b FROM grid ORDER BY a, b LIMIT 3");
    assert!(!plan.contains("SortExec"), "{plan}");
    assert!(ask(&sql, "EXPLAIN SELECT n FROM grid LIMIT 3").contains("columns [n], limit 3"));
    for query in [
        "SELECT count(*), sum(n) FROM {}",
        "SELECT a, count(*), max(b) FROM {} GROUP BY a ORDER BY a",
        "SELECT count(*) FROM (SELECT n FROM {} LIMIT 70000)",
        "SELECT count(*) FROM {} x JOIN (SELECT n FROM grid LIMIT 5) y ON x.n = y.n",
        "SELECT a, b FROM {} ORDER BY a, b LIMIT 3 OFFSET 70000",
    ] {
        assert_eq!(
            ask(&sql, &query.replace("{}", "grid")),
            ask(&sql, &query.replace("{}", "copy")),
            "{query}"
        );
    }
}

#[test]
fn lists_and_prefixes_of_keys_are_looked_up() {
    let site = Site::new();
    for (condition, way, rows) in [
        ("tag IN ('Q1', 'P1', 'X', 'P1', 'Y')", "by keys", "P1;Q1"),
        ("tag = 'P2' OR tag = 'P3'", "by keys", "P2;P3"),
        ("tag LIKE 'P%'", "by key range", "P1;P2;P3"),
    ] {
        let query = format!("SELECT tag FROM poles WHERE {condition}");
        assert_eq!(site.ask(&query), rows);
        assert!(site.ask(&format!("EXPLAIN {query}")).contains(way), "{condition}");
    }
}

#[test]
fn parameters_stay_values() {
    let sql = Site::new().sql;
    let awkward = "'; DELETE FROM poles; -- '' \\";
    let values = vec![
        awkward.into(),
        Value::Integer(-5),
        Value::Float(1e300),
        Value::Float(2.0),
        Value::Null,
        true.into(),
        Value::Binary(vec![0, 255]),
    ];
    let found = sql
        .clone()
        .parameters(values.clone())
        .query("SELECT ?, ?, ?, ?, ?, ?, ?")
        .unwrap()
        .values();
    assert_eq!(found.unwrap(), [values]);
    assert_eq!(ask(&sql.clone().parameters(vec![Value::Integer(-5)]), "SELECT 1 - $1, -$1"), "6,5");
    assert!(sql.query("SELECT $1").unwrap_err().message().contains("no value"));
    assert!(sql.parameters(vec![1.into()]).query("SELECT 1").is_err());
}

#[test]
fn mistakes_are_named() {
    let site = Site::new();
    site.refuses("SELECT heigth FROM poles", "there is no column \"heigth\"");
    site.refuses("SELECT * FROM pols", "pols");
    site.refuses("SELECT * FROM \"poles@nowhere\"", "nowhere");
    site.refuses("SELECT tag FROM poles WHERE", "syntax error");
    site.refuses("SELECT 1 SELECT 2", "syntax error");
    site.refuses("SELECT 9223372036854775807 + count(*) FROM poles", "verflow");
    site.refuses("SELECT 1 / (count(*) - 4) FROM poles", "zero");
    site.refuses(
        "SELECT to_timestamp('2020-01-01T00:00:00.000000001')",
        "finer than a microsecond",
    );
    site.refuses("SELECT * FROM diff('poles')", "there is no table function");
}

#[test]
fn a_statement_is_complete_at_a_semicolon_outside_quotes() {
    assert!(["SELECT 1;", "SELECT 1; -- one", "", "-- nothing"].into_iter().all(is_complete));
    assert!(
        !["SELECT 1", "SELECT 'a;", "SELECT \"a;", "SELECT 1 /* ;", "SELECT 1 -- ;"]
            .into_iter()
            .any(is_complete)
    );
}

#[test]
fn what_the_engine_would_answer_wrongly_is_refused() {
    let site = Site::new();
    for query in [
        "SELECT owner FROM poles EXCEPT ALL SELECT 'city'",
        "SELECT owner FROM poles INTERSECT ALL SELECT 'city'",
        "SELECT * FROM poles TABLESAMPLE BERNOULLI (10)",
    ] {
        site.refuses(query, "not supported");
    }
}
