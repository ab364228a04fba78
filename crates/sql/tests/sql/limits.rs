use std::time::{Duration, Instant};

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use geostrata_core::Filter;
use geostrata_model::{ErrorKind, Rows};
use geostrata_sql::{Cancel, Expression, Limits};

use crate::site::{Site, ask, refusal};

const ENDLESS: [&str; 5] = [
    "SELECT sum(value) FROM range(0, 1000000000000)",
    "SELECT count(*) FROM range(0, 1000000) a JOIN range(0, 1000000) b ON a.value + b.value < 0",
    "SELECT max(a.value + b.value) FROM range(0, 1000000) a, range(0, 1000000) b",
    "WITH RECURSIVE n AS (SELECT 1 AS i UNION ALL SELECT i FROM n) SELECT max(i) FROM n",
    "SELECT count(*) FROM range(0, 100000) a JOIN range(0, 100000) b
     ON ST_DWithin(ST_Point(a.value, 0), ST_Point(b.value, 0), 1e9)",
];

#[test]
fn a_query_stops_at_its_time_limit() {
    let sql =
        Site::empty().sql.limits(Limits { time: Some(Duration::from_millis(300)), memory: None });
    for query in ENDLESS {
        let start = Instant::now();
        assert!(refusal(&sql, query).message().contains("longer than the limit"), "{query}");
        assert!(start.elapsed() < Duration::from_secs(20), "{query}");
    }
}

#[test]
fn another_thread_cancels_a_statement_and_nothing_is_written() {
    let (site, cancel) = (Site::new(), Cancel::default());
    let sql = site.sql.clone().cancel_with(cancel.clone());
    let text =
        format!("DELETE FROM poles WHERE tag = 'P1'; UPDATE poles SET height = ({})", ENDLESS[0]);
    let running = std::thread::spawn(move || refusal(&sql, &text));
    std::thread::sleep(Duration::from_millis(200));
    cancel.cancel();
    let error = running.join().unwrap();
    assert_eq!(
        (error.kind(), error.message()),
        (ErrorKind::Refused, "the statement was cancelled")
    );
    assert_eq!(site.ask("SELECT count(*) FROM poles"), "4");
}

#[test]
fn memory_is_limited() {
    let sql = Site::empty().sql.limits(Limits { time: None, memory: Some(16 << 20) });
    assert_eq!(
        ask(&sql, "SELECT lpad('1', 3, '0'), count(DISTINCT value) FROM range(0, 1000)"),
        "001,1000"
    );
    for query in [
        "SELECT lpad('', 1000, 'x') || value FROM range(0, 100000000) ORDER BY 1",
        "SELECT lpad('', 1000, 'x') || value FROM range(0, 100000000)",
        "SELECT repeat('x', 2000000000)",
        "SELECT rpad('x', 2000000000)",
        "SELECT length(repeat('x', 1000000 + value)) FROM range(0, 1000)",
        "SELECT max(s || value) FROM (SELECT repeat('x', 100000) AS s), range(0, 1000)",
        "SELECT length(replace(s, 'x', s)) FROM (SELECT repeat('x', 5000 + value) AS s FROM range(0, 9))",
        "SELECT length(regexp_replace(s, '', s, 'g')) FROM (SELECT lpad('', 9000) AS s)",
        "WITH RECURSIVE t AS (SELECT 'x' AS s, 0 AS n UNION ALL SELECT s || s, n + 1 FROM t WHERE n < 26) SELECT max(length(s)) FROM t",
        "WITH RECURSIVE t AS (SELECT 'x' AS s, 0 AS n UNION ALL SELECT concat(s, s), n + 1 FROM t WHERE n < 26) SELECT max(length(s)) FROM t",
        "SELECT string_agg('x', '') OVER () FROM range(0, 10)",
    ] {
        assert!(refusal(&sql, query).message().contains("memory"), "{query}");
    }
}

#[test]
fn a_memory_limit_changes_no_answer() {
    let site = Site::new();
    let limited = site.sql.clone().limits(Limits { time: None, memory: Some(16 << 20) });
    for query in [
        "SELECT repeat(tag, 2), tag || '-' || height, concat_ws('/', tag, owner) FROM poles",
        "SELECT upper(owner), sum(length(tag || 'x')) FROM poles GROUP BY upper(owner) ORDER BY 1",
        "SELECT DISTINCT lower(owner) || '!' FROM poles ORDER BY lower(owner) || '!'",
        "SELECT a.tag FROM poles a JOIN poles b ON lower(a.owner) = b.owner || '' ORDER BY 1",
        "SELECT max(tag || 'x') OVER (PARTITION BY lower(owner)) FROM poles ORDER BY tag",
        "SELECT tag FROM poles p WHERE EXISTS (SELECT 1 FROM poles WHERE owner = lower(p.owner)) ORDER BY 1",
        "SELECT ST_SRID(ST_RoughTransform(coalesce(geom, 'POINT(1 1)'), 4326)) FROM poles",
        "SELECT column1 FROM (VALUES ('a' || 'b'), (upper('c')))",
        "SELECT lower(tag) FROM poles UNION SELECT 'a' || 'b' ORDER BY 1",
    ] {
        assert_eq!(ask(&limited, query), site.ask(query), "{query}");
    }
}

#[test]
fn a_condition_cannot_build_vast_text() {
    let site = Site::new();
    let view = site.db.snapshot("default").unwrap().table("poles").unwrap();
    let condition = Expression::parse("repeat(tag, 200000000) = owner").unwrap();
    let mut filter = Filter::default();
    let view = condition.apply(view, &mut filter).unwrap();
    let error = view.scan(&filter).and_then(|scan| scan.first(9)).unwrap_err();
    assert!(error.message().contains("memory"), "{error}");
}

#[test]
fn a_vast_plan_is_refused() {
    let site = Site::new();
    let step = |n| format!(", t{n} AS (SELECT a.x FROM t{0} a, t{0} b)", n - 1);
    site.refuses(
        &format!(
            "WITH t0 AS (SELECT 1 AS x){} SELECT * FROM t14",
            String::from_iter((1..15).map(step))
        ),
        "steps",
    );
    site.refuses(&format!("SELECT 1{}", " UNION ALL SELECT 1, 2".repeat(10_000)), "at most");
}

#[test]
fn a_query_reaches_no_file_and_changes_nothing() {
    let site = Site::new();
    let folder = tempfile::tempdir().unwrap();
    let (there, new) = (folder.path().join("there.csv"), folder.path().join("new.csv"));
    std::fs::write(&there, "a\n1\n").unwrap();
    let (there, out) = (there.display(), new.display());
    for text in [
        format!("SELECT * FROM '{there}'"),
        format!("SELECT * FROM read_csv('{there}')"),
        format!("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '{there}'"),
        format!("COPY poles TO '{out}'"),
        format!("EXPLAIN ANALYZE COPY poles TO '{out}'"),
        "SET datafusion.execution.batch_size = 1".into(),
        "SELECT * INTO other FROM poles".into(),
        "DELETE FROM poles".into(),
        "EXPLAIN ANALYZE DELETE FROM poles".into(),
        "WITH gone AS (DELETE FROM poles) SELECT 1".into(),
        "SELECT 1; DELETE FROM poles".into(),
    ] {
        assert!(site.sql.query(&text).is_err(), "{text}");
    }
    assert!(!new.exists());
    assert_eq!(site.ask("SELECT count(*) FROM poles"), "4");
}

#[test]
fn an_answer_too_large_to_hold_is_spooled_in_order_and_leaves_no_file() {
    let (site, folder) = (Site::empty(), tempfile::tempdir().unwrap());
    let query = "SELECT value, repeat(CAST(value % 10 AS TEXT), 1000) FROM range(0, 80000)";
    let rows = site.sql.query(query).unwrap().spool(folder.path()).unwrap();
    let all = rows.collect().unwrap();
    assert!(all.column(0).as_primitive::<Int64Type>().values().iter().copied().eq(0..80_000));
    assert_eq!(all.column(1).as_string::<i32>().value(79_999), "9".repeat(1000));
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    let missing = site.sql.query(query).unwrap().spool(&folder.path().join("missing"));
    assert_eq!(missing.err().map(|error| error.to_string().contains("missing")), Some(true));
}
