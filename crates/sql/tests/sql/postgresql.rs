//! Statements that DataFusion by itself answers wrongly. Each expected answer is PostgreSQL 15's.

use geostrata_core::Alteration;
use geostrata_model::{Field, Type};

use crate::site::{Site, refusal};

fn site() -> Site {
    let site = Site::empty();
    let columns = [
        ("id", Type::Int64),
        ("x", Type::Int64),
        ("m", Type::Decimal(10, 2)),
        ("f", Type::Float64),
        ("s", Type::Text),
    ];
    for table in ["a", "b"] {
        site.define(table, columns.map(|(name, ty)| Field::new(name, ty)).into(), &["id"]);
    }
    site.run(
        "INSERT INTO a VALUES (1, 1, 5.55, 2.75, 'a'), (2, 2, -1.25, '-0.0', 'ab'),
         (3, NULL, NULL, 2.5, NULL);
         INSERT INTO b VALUES (1, 1, 0.1, 0, 'b'), (2, NULL, 2, NULL, 'a')",
    );
    site
}

#[test]
fn a_result_has_the_widest_type_of_its_alternatives() {
    site().gives(&[
        ("SELECT sum(CASE WHEN m < 0 THEN 0 ELSE m END) FROM a", "5.55"),
        ("SELECT CASE WHEN id > 1 THEN 0 ELSE f END + 1 FROM a ORDER BY id", "3.75;1;1"),
        ("SELECT 0 UNION ALL SELECT f FROM a WHERE id = 1 ORDER BY 1", "0;2.75"),
        ("SELECT m FROM b UNION SELECT m * m FROM a ORDER BY 1", "0.1;1.5625;2;30.8025;"),
        ("SELECT y * 2 FROM (SELECT 1 AS y UNION SELECT m FROM b) t ORDER BY 1", "0.2;2;4"),
        ("SELECT coalesce(m, 1e-20::float8) > 0 FROM a WHERE id = 3", "true"),
        ("SELECT lag(id, 1, 0.5) OVER (ORDER BY id) FROM a ORDER BY id", "0.5;1;2"),
        (
            "SELECT round(m / 7, 12), round(1 / 3.0, 12), 0.1 + 0.2 FROM a WHERE id = 1",
            "0.792857142857,0.333333333333,0.3",
        ),
        ("SELECT round(avg(m / 7), 12), round(avg(id + x), 1) FROM a", "0.307142857143,3"),
        (
            "SELECT CAST(0.1234567891 AS FLOAT), CAST(1.005::float8 AS NUMERIC(4, 2))",
            "0.1234567891,1.01",
        ),
        ("SELECT CAST(round(m / 3, 1) AS float8), ceil(0.1) FROM a WHERE id = 1", "1.9,1"),
    ]);
}

#[test]
fn subqueries_keep_to_the_logic_of_nulls_and_of_no_rows() {
    site().gives(&[
        ("SELECT (SELECT coalesce(7, max(id)) FROM b WHERE b.x = a.x) FROM a", "7;7;7"),
        ("SELECT (SELECT count(*) + 1 FROM b WHERE b.x = a.x) FROM a ORDER BY id", "2;1;1"),
        ("SELECT id FROM a WHERE x NOT IN (SELECT x FROM b) OR id = 99 ORDER BY id", ""),
        ("SELECT id FROM a WHERE x NOT IN (SELECT x FROM b WHERE b.id > a.id) ORDER BY id", "2;3"),
        ("SELECT id FROM a WHERE 3 NOT IN (SELECT x FROM b WHERE b.id = a.id) ORDER BY id", "1;3"),
        ("SELECT id FROM a WHERE x NOT IN (SELECT x FROM b WHERE b.x = a.x) ORDER BY id", "2;3"),
        ("SELECT id FROM a WHERE (x IN (SELECT x FROM b)) IS NULL ORDER BY id", "2;3"),
        ("SELECT id FROM a WHERE x >= ALL (SELECT x FROM b WHERE b.id <= a.id) ORDER BY id", "1"),
        ("SELECT id FROM a WHERE x <> ANY (SELECT id FROM b) ORDER BY id", "1;2"),
        (
            "SELECT id FROM a WHERE EXISTS (SELECT count(*) FROM b WHERE b.x = a.x) ORDER BY id",
            "1;2;3",
        ),
        (
            "SELECT id FROM a WHERE EXISTS (SELECT 1 FROM b WHERE b.x = a.x HAVING count(*) = 0) \
             ORDER BY id",
            "2;3",
        ),
        (
            "SELECT id FROM a WHERE EXISTS (SELECT 1 FROM b WHERE b.id >= a.id OFFSET 1) ORDER \
             BY id",
            "1",
        ),
        (
            "SELECT id FROM a WHERE f IN (SELECT x FROM b) OR 2.0 IN (SELECT f FROM b) ORDER BY \
             id",
            "",
        ),
        (
            "SELECT x IN (SELECT x FROM b), EXISTS (SELECT 1 FROM b WHERE b.x = a.x) FROM a \
             ORDER BY id",
            "true,true;,false;,false",
        ),
        (
            "SELECT (SELECT s FROM b WHERE b.id >= a.id ORDER BY id LIMIT 1) FROM a ORDER BY id",
            "b;a;",
        ),
        (
            "SELECT (SELECT count(*) FROM b WHERE EXISTS (SELECT 1 FROM b c WHERE c.id > a.id)) \
             FROM a ORDER BY id",
            "2;0;0",
        ),
    ]);
}

#[test]
fn conditions_are_not_simplified_into_others() {
    site().gives(&[
        ("SELECT id FROM a WHERE NOT (x IN (1, 2) AND x IN (3, 4)) ORDER BY id", "1;2"),
        ("SELECT id FROM a WHERE x NOT IN (1, 5) OR x NOT IN (2, 6) ORDER BY id", "1;2"),
        ("SELECT id FROM a WHERE x IN (id, 7) AND x IN (1, 8) ORDER BY id", "1"),
        ("SELECT id FROM a WHERE (x, id) IN ((1, 1), (NULL, 3)) ORDER BY id", "1"),
        ("SELECT id FROM a WHERE (x, id) <> (1, 3) ORDER BY id", "1;2"),
        ("SELECT id FROM a WHERE (x, id) < (2, 2) ORDER BY id", "1"),
        ("SELECT id FROM a WHERE f IN (0, 7, 8, 9, 10) ORDER BY id", "2"),
        ("SELECT id FROM a WHERE CASE f WHEN 0 THEN true END ORDER BY id", "2"),
        ("SELECT id FROM a WHERE power(x, 0) = 1 ORDER BY id", "1;2"),
        ("SELECT id FROM a WHERE x IS DISTINCT FROM 2 AND id = 1 ORDER BY id", "1"),
        ("SELECT n FROM (SELECT count(*) AS n, 3 AS k FROM a) t WHERE k = 4", ""),
        ("SELECT n FROM (SELECT count(*) AS n FROM a) t WHERE (SELECT max(x) FROM b) = 4", ""),
    ]);
}

#[test]
fn limits_and_offsets_follow_the_order() {
    site().gives(&[
        ("SELECT sum(id) FROM (SELECT id FROM a ORDER BY s DESC OFFSET 1) t", "3"),
        ("SELECT DISTINCT min(x) FROM a GROUP BY id ORDER BY 1 LIMIT 2 OFFSET 1", "2;"),
        ("SELECT DISTINCT x FROM a ORDER BY 1 LIMIT 281474976710656", "1;2;"),
    ]);
}

#[test]
fn expressions_that_differ_are_not_taken_for_one() {
    site().gives(&[
        ("SELECT max(m), max(CAST(m AS INT)) FROM a", "5.55,6"),
        ("SELECT sum((x + 1) * 2), sum(x + 1 * 2) FROM a", "10,7"),
        ("SELECT rank() OVER (PARTITION BY f), count(*) OVER (PARTITION BY f) FROM b", "1,1;1,1"),
        (
            "SELECT (SELECT count(*) FROM generate_series(1, 3)), (SELECT count(*) FROM \
             generate_series(1, 5))",
            "3,5",
        ),
    ]);
}

#[test]
fn operators_and_functions_mean_the_same() {
    site().gives(&[
        ("SELECT -2 ^ 2, 2 * 3 ^ 2, 1 << 2 + 1, 'a' || 1 + 2", "4,18,8,a3"),
        (
            "SELECT s SIMILAR TO 'a%', s SIMILAR TO 'a.', s SIMILAR TO 'b' FROM a WHERE id = 2",
            "true,false,false",
        ),
        (
            "SELECT round(f), CAST(f AS INT), round(2.5), round(id * 1.5) FROM a WHERE id = 3",
            "2,2,3,5",
        ),
        ("SELECT CAST(1::float8 AS TEXT), 'a' || 1e20::float8, concat(true, 2)", "1,a1e+20,t2"),
        ("SELECT CAST(DATE '2020-01-31' + INTERVAL '5 hours' AS TEXT)", "2020-01-31 05:00:00"),
        (
            "SELECT CAST(TIMESTAMPTZ '2020-01-01 12:00:00Z' AT TIME ZONE 'Europe/Paris' AS \
             TEXT)",
            "2020-01-01 13:00:00",
        ),
        ("SELECT extract(second FROM TIMESTAMP '2020-01-01 00:00:01.5')", "1.5"),
        ("SELECT extract(month FROM DATE '2020-02-01') / 4", "0.5"),
        (
            "SELECT regexp_replace('ab', 'a', '$1\\&\\\\'), 'a b' ~ 'a\\y', 'a' || chr(10) ~ \
             'a.'",
            "$1a\\b,true,true",
        ),
        (
            "SELECT bool_and(id < 2) OVER (ORDER BY id ROWS 1 PRECEDING) FROM a ORDER BY id",
            "true;false;false",
        ),
    ]);
}

#[test]
fn changes_touch_the_right_rows_and_store_whole_values() {
    let site = site();
    site.run("DELETE FROM a WHERE x NOT IN (SELECT x FROM b) OR id = 99");
    site.run("UPDATE a SET m = CASE WHEN m < 0 THEN 0 ELSE m END, f = id / 3.0");
    assert_eq!(site.ask("SELECT m, round(f, 3) FROM a"), "5.55,0.333;0,0.667;,1");
}

#[test]
fn table_functions_with_other_arguments_are_other_tables() {
    let site = site();
    site.run("UPDATE a SET s = 'new'");
    site.run("UPDATE a SET s = 'newer' WHERE id = 1");
    site.run(
        "DELETE FROM a WHERE id IN (SELECT id FROM diff('a', 'default@3', 'default@4'))
         AND id IN (SELECT id FROM diff('a', 'default@4', 'default@5'))",
    );
    assert_eq!(site.ask("SELECT id FROM a"), "2;3");
}

#[test]
fn a_difference_follows_a_key_that_has_become_text() {
    let site = site();
    let mut draft = site.db.edit("default").unwrap();
    draft.alter_table("b", Alteration::Widen(Field::new("id", Type::Text))).unwrap();
    draft.commit("Widen").unwrap();
    site.run("INSERT INTO b (id) VALUES ('later')");
    let query = "SELECT id, fme_db_operation FROM diff('b', 'default@3', 'default')";
    assert_eq!(site.ask(query), "later,INSERT");
}

#[test]
fn what_has_no_right_answer_is_refused_in_plain_words() {
    let site = site();
    for (text, words) in [
        ("SELECT f / 0 FROM a", "division by zero"),
        ("SELECT sqrt(-id) FROM a", "no square root"),
        ("SELECT (SELECT x FROM b WHERE b.id >= a.id) FROM a", "several rows"),
        ("SELECT (SELECT max(a.x) FROM b) FROM a", "only outer columns"),
        ("SELECT * FROM a, LATERAL (SELECT DISTINCT s FROM b WHERE b.id > a.id) t", "LATERAL"),
        ("SELECT to_char(DATE '2020-01-01', 'YYYY')", "patterns"),
        ("SELECT CAST(s AS VARCHAR(1)) FROM a", "no cast"),
        ("SELECT s COLLATE x FROM a", "COLLATE"),
        ("SELECT sum(s) FROM a", "sum(text)"),
        ("SELECT s + 1 FROM a", "text + bigint"),
        ("SELECT id FROM a WHERE row_number() OVER () > 1", "cannot stand here"),
        ("SELECT x, s FROM a GROUP BY x", "a.s has to be in GROUP BY"),
        (
            "WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT n + 1.5 FROM t WHERE n < 4)
             SELECT * FROM t",
            "differ in the type",
        ),
    ] {
        let error = refusal(&site.sql, text).to_string();
        assert!(error.contains(words), "{text}: {error}");
        assert!(!["{", "Utf8", "DataFusion"].iter().any(|it| error.contains(it)), "{error}");
    }
}

#[test]
fn spans_of_time_go_by_their_length() {
    let year = "timestamp '2024-12-31' - timestamp '2024-01-01'";
    let spans = "(VALUES (1, interval '48 hours'), (2, interval '1 day')) t(n, x)";
    site().gives(&[
        (&format!("SELECT {year} > interval '30 days', {year} < '1 year'"), "true,false"),
        (&format!("SELECT {year} BETWEEN interval '12 months' AND interval '366 days'"), "true"),
        ("SELECT interval '1 day' > interval '25 hours', interval '1 day' = '24 hours'", "false,true"),
        (&format!("SELECT n FROM {spans} ORDER BY x"), "2;1"),
        (&format!("SELECT extract(epoch FROM max(x)) FROM {spans}"), "172800"),
        ("SELECT extract(epoch FROM timestamp '2024-01-01 00:01:00.5' - timestamp '2024-01-01')", "60.5"),
        (
            "SELECT CAST(date '2024-01-31' + id * interval '1 month' + interval '1 day' * 1.5 AS text)
             FROM b ORDER BY id",
            "2024-03-01 12:00:00;2024-04-01 12:00:00",
        ),
        (
            "SELECT count(*) OVER (ORDER BY d RANGE BETWEEN interval '30 hours' PRECEDING
             AND interval '12 hours' PRECEDING) FROM (VALUES (date '2024-01-01')) t(d)",
            "0",
        ),
    ]);
}

#[test]
fn percentiles_rates_and_alternatives_in_patterns_are_exact() {
    let values = "(VALUES (0), (100000), (1000000), (NULL)) t(x)";
    let percentile = |at: &str, order: &str| {
        format!("SELECT percentile_cont({at}) WITHIN GROUP (ORDER BY {order}) FROM {values}")
    };
    site().gives(&[
        (&percentile("0.95", "x"), "909999.9999999999"),
        (&percentile("0.25", "x DESC"), "550000"),
        (&format!("{} WHERE x < 0", percentile("0.5", "x")), ""),
        ("SELECT round(99.99 * rate, 2) FROM (SELECT 1.5 AS rate) p", "149.99"),
        ("WITH p AS (SELECT 1.5 AS rate) SELECT round(m * rate, 2) FROM a, p WHERE id = 1", "8.33"),
        ("SELECT regexp_replace('12 Main Street', 'St|Street', 'St.')", "12 Main St."),
        (r"SELECT regexp_replace('ab', '(a)|(bb)', '[\1]')", "[a]b"),
    ]);
}

#[test]
fn no_sort_is_left_out_and_no_join_forgets_its_nulls() {
    site().gives(&[
        (
            "SELECT upper(t.c) AS u FROM (SELECT 2 AS k, 'x' AS c FROM b) t FULL JOIN a ON t.k = a.x
             ORDER BY u NULLS FIRST",
            ";;X;X",
        ),
        (
            "SELECT max(nullif(id, 1)) OVER (ORDER BY id) AS most FROM a ORDER BY most",
            "2;3;",
        ),
        (
            "SELECT * FROM (SELECT id + 0 AS n FROM a ORDER BY 1 LIMIT 2 OFFSET 1) q ORDER BY 1",
            "2;3",
        ),
        ("SELECT -id, 0, (SELECT max(x) FROM b) FROM a ORDER BY 1", "-3,0,1;-2,0,1;-1,0,1"),
        (
            "SELECT a.id, t.y - 5 FROM a LEFT JOIN LATERAL (SELECT 1 AS y FROM b WHERE b.s = a.s) t
             ON true ORDER BY 2 DESC, 1 LIMIT 1",
            "2,",
        ),
        (
            "SELECT a.id, b.id FROM a JOIN b ON a.x IS NOT DISTINCT FROM b.x JOIN a c ON c.id = a.id
             ORDER BY 1",
            "1,1;3,2",
        ),
        (
            "SELECT count(*) FROM a JOIN a c ON a.x IS NOT DISTINCT FROM c.x WHERE a.s = c.s",
            "2",
        ),
        (
            "SELECT b.id FROM (SELECT id, x FROM a LIMIT 9) a RIGHT JOIN (SELECT id, x FROM b LIMIT 9) b
             ON a.x = b.x WHERE a.id + b.id IS NULL",
            "2",
        ),
    ]);
}
