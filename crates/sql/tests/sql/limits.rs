use std::time::{Duration, Instant};

use geostrata_model::ErrorKind;
use geostrata_sql::{Cancel, Limits};

use crate::site::{Site, ask, refusal};

const ENDLESS: [&str; 4] = [
    "SELECT sum(value) FROM range(0, 1000000000000)",
    "SELECT count(*) FROM range(0, 1000000) a JOIN range(0, 1000000) b ON a.value + b.value < 0",
    "SELECT max(a.value + b.value) FROM range(0, 1000000) a, range(0, 1000000) b",
    "WITH RECURSIVE n AS (SELECT 1 AS i UNION ALL SELECT i FROM n) SELECT max(i) FROM n",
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
    ] {
        assert!(refusal(&sql, query).message().contains("memory"), "{query}");
    }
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
