//! Read-only SQL.

use std::time::Duration;

use geostrata_access::{Grant, Role, RowLimit, Session};
use geostrata_core::NewTable;
use geostrata_model::{Field, Type};
use geostrata_server::{Config, Limits};
use geostrata_sql::Sql;
use serde_json::json;

use crate::site::{Answer, Client, Site};

/// State 1 defines the poles, state 2 has three, and in state 3 all are a metre higher.
fn site(limits: Limits) -> Site {
    let site = Site::with(Config { limits, ..Config::default() });
    let columns = [("tag", Type::Text), ("height", Type::Int64), ("geom", Type::Geometry)];
    let mut draft = site.db.edit("default").expect("a draft");
    let fields = columns.map(|(name, ty)| Field::new(name, ty)).into();
    draft.create_table(NewTable::natural("poles", fields, &["tag"])).expect("a table");
    draft.commit("").expect("a state");
    for text in [
        "INSERT INTO poles VALUES ('1', 5, 'POINT(1 2)'), ('P2', 6, NULL), ('P3', 7, NULL)",
        "UPDATE poles SET height = height + 1",
    ] {
        Sql::new(Session::local(&site.db)).execute(text, "").expect("an edit");
    }
    site
}

fn ask(client: &Client, query: &str) -> Answer {
    client.json("POST", "/api/sql", &json!({ "query": query }))
}

#[test]
fn a_query_is_answered_at_the_reference_of_its_request() {
    let site = site(Limits::default());
    let reader = site.user("kim", Role::Reader, None);
    let question =
        json!({ "query": "SELECT height, geom FROM poles WHERE tag = $1", "parameters": ["1"] });
    let answer = reader.json("POST", "/api/sql", &question).json();
    assert_eq!(
        answer["rows"],
        json!([{ "height": 6, "geom": { "type": "Point", "coordinates": [1, 2] } }])
    );
    assert_eq!(
        (&answer["columns"][1]["type"], &answer["truncated"]),
        (&json!("geometry"), &json!(false))
    );
    let query = "query=SELECT+sum(height)+AS+total+FROM+poles";
    for path in
        [format!("/api/sql?at=default@2&{query}"), format!("/versions/default@2/api/sql?{query}")]
    {
        assert_eq!(reader.get(&path).json()["rows"], json!([{ "total": 18 }]), "{path}");
    }
    assert_eq!(site.visitor().get(&format!("/api/sql?{query}")).status, 401);
    assert_eq!(reader.get("/api/sql").status, 400);
    assert_eq!(ask(&reader, "SELECT (1").status, 400);
}

#[test]
fn even_an_admin_only_reads_and_reaches_no_file() {
    let site = site(Limits::default());
    let (admin, folder) =
        (site.user("root", Role::Admin, None), tempfile::tempdir().expect("a folder"));
    let file = folder.path().join("poles.csv");
    for query in [
        "DELETE FROM poles".to_owned(),
        "SELECT 1; DELETE FROM poles".to_owned(),
        "SET datafusion.runtime.memory_limit = '9G'".to_owned(),
        format!("COPY poles TO '{}'", file.display()),
        format!("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '{}'", file.display()),
    ] {
        assert_eq!(ask(&admin, &query).status, 400, "{query}");
    }
    assert!(!file.exists());
    assert_eq!(site.db.newest_state().expect("a state").0, 3);
}

#[test]
fn an_account_queries_only_its_own_rows() {
    let (site, mut grant) = (site(Limits::default()), Grant::new("poles"));
    grant.rows = vec![RowLimit::new("tag", vec!["1".into()])];
    let reader = site.user("kim", Role::Reader, Some(vec![grant]));
    let answer = ask(&reader, "SELECT count(*) AS n FROM poles WHERE CAST(tag AS INT) > 0");
    assert_eq!(answer.json()["rows"], json!([{ "n": 1 }]));
}

#[test]
fn rows_time_and_memory_are_limited() {
    let time = Duration::from_secs(3);
    let site = site(Limits { page: 2, time, sql_memory: 1 << 20, ..Limits::default() });
    let reader = site.user("kim", Role::Reader, None);
    let answer = ask(&reader, "SELECT tag FROM poles").json();
    assert_eq!(
        (&answer["rows"], &answer["truncated"]),
        (&json!([{ "tag": "1" }, { "tag": "P2" }]), &json!(true))
    );
    assert_eq!(reader.get("/api/sql?query=SELECT+1&limit=3").status, 400);
    let sorted = ask(&reader, "SELECT value FROM range(0, 100000000) ORDER BY -value % 7");
    assert_eq!((sorted.status, sorted.text().contains("memory")), (400, true), "{}", sorted.text());
    assert_eq!(ask(&reader, "SELECT sum(value) FROM range(0, 1000000000000)").status, 503);
    assert_eq!(ask(&reader, "SELECT 1").status, 200);

    // A rule is no way around the limits.
    let query = "SELECT value FROM poles, range(0, 100000000) ORDER BY -value % 7";
    let rule = json!({ "name": "vast", "query": query });
    let added = site.user("lee", Role::Editor, None).json("POST", "/api/rules", &rule);
    let text = added.text();
    assert!(text.contains("more memory") || text.contains("longer than the limit"), "{text}");
}

#[test]
fn a_view_is_read_at_the_addresses_of_a_table() {
    let site = site(Limits::default());
    let query = "SELECT tag, height * 100 AS cm FROM poles ORDER BY height DESC";
    Sql::new(Session::local(&site.db))
        .execute(&format!("CREATE VIEW v AS {query}"), "")
        .expect("a view");
    let mut grants = vec![Grant::new("poles"), Grant::new("v")];
    grants[0].rows = vec![RowLimit::new("tag", vec!["P2".into(), "P3".into()])];
    let kim = site.user("kim", Role::Reader, Some(grants));
    assert_eq!(kim.get("/api/tables").json()["views"], json!([{ "name": "v", "query": query }]));
    assert_eq!(kim.get("/api/tables/v").json()["rows"], 2);
    let first = kim.get("/api/tables/v/rows?limit=1").json();
    assert_eq!(first["rows"][0]["values"], json!({ "tag": "P3", "cm": 800 }));
    let next = first["next"].as_str().expect("a cursor");
    let second = kim.get(&format!("/api/tables/v/rows?cursor={next}")).json();
    assert_eq!(
        second["rows"],
        json!([{ "key": "2", "stamp": 4, "values": { "tag": "P2", "cm": 700 } }])
    );
    assert_eq!((&second["total"], &second["next"]), (&json!(2), &json!(null)));
    assert_eq!(
        kim.get("/api/tables/v/export?format=csv&eq.cm=700&columns=tag").text(),
        "tag\nP2\n"
    );
    let changes = kim.get("/api/diff?from=default@3").json();
    assert_eq!(changes["tables"][0]["schema_changes"][0]["change"], "create-view");
    let lee = site.user("lee", Role::Reader, Some(vec![Grant::new("poles")]));
    assert_eq!(lee.get("/api/tables").json()["views"], json!([]));
    assert_eq!(lee.get("/api/tables/v/rows").status, 404);
}
