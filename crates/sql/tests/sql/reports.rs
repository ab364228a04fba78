//! PIVOT and UNPIVOT, sheets, and the editors behind a post.

use geostrata_access::{Role, Session};
use geostrata_core::{Actor, MergeOptions, NewTable, Scope, Unposted, Visibility};
use geostrata_model::{Field, Type};
use geostrata_sql::Sql;

use crate::access::account;
use crate::site::{Site, ask, text};

const RESULTS: &str = "WITH r (well, analyte, value) AS
    (VALUES ('A', 'Pb', 2), ('A', 'Pb', 4), ('A', 'Zn', 3), ('B', 'PB', 1), ('B', NULL, 5))";

/// The names of the columns, and then the rows.
fn table(site: &Site, query: &str) -> String {
    let answer = site.sql.query(query).unwrap_or_else(|error| panic!("{query}: {error}"));
    let names = Vec::from_iter(answer.fields().iter().map(|field| field.name.clone()));
    format!("{}|{}", names.join(","), text(&answer.values().unwrap()).replace("null", ""))
}

#[test]
fn a_pivot_has_a_column_for_each_value() {
    let site = Site::empty();
    for (pivot, expected) in [
        ("max(value) FOR analyte IN ('Pb', 'Zn' AS Zinc, NULL)", "well,Pb,Zinc,NULL|A,4,3,;B,,,5"),
        ("sum(value) s, count(*) N FOR analyte IN ('Pb')", "well,Pb_s,Pb_N|A,6,2;B,,0"),
        ("abs(max(value) - min(value)) FOR analyte IN (Pb)", "well,Pb|A,2;B,"),
        ("max(value) FILTER (WHERE value < 4 OR false) FOR analyte IN ('Pb')", "well,Pb|A,2;B,"),
        ("sum(value) FOR analyte IN (ANY) DEFAULT ON NULL (0)", "well,PB,Pb_2,Zn|A,0,6,3;B,1,0,0"),
        ("sum(value) FOR analyte IN (SELECT max(analyte) FROM r)", "well,Zn|A,3;B,"),
        ("count(*) FOR (analyte, value) IN (('Pb', 2), ('PB', 1))", "well,Pb_2,PB_1|A,1,0;B,0,1"),
        (
            "count(analyte) FOR value IN (ANY ORDER BY value DESC)",
            "well,5,4,3,2,1|A,0,1,1,1,0;B,0,0,0,0,1",
        ),
    ] {
        let query = format!("{RESULTS} SELECT * FROM r PIVOT ({pivot}) ORDER BY well");
        assert_eq!(table(&site, &query), expected, "{pivot}");
    }
    let pivot = |text| format!("{RESULTS} SELECT * FROM r PIVOT ({text})");
    site.refuses(&pivot("abs(value) FOR analyte IN ('Pb')"), "needs an aggregate");
    site.refuses(&pivot("max(value) FOR analyte IN ('Pb', 'Pb')"), "twice");
    site.refuses(&pivot("max(value) FOR analyte IN (('Pb', 1))"), "for each column");
    site.refuses(&pivot("max(value) FOR analyte IN (SELECT * FROM range(2000))"), "at most 1000");
    site.refuses("PIVOT r ON analyte USING max(value)", "follows a table");
}

#[test]
fn an_unpivot_has_a_row_for_each_column() {
    let site = Site::empty();
    site.run("CREATE VIEW wide AS SELECT 'A' AS Well, 1 AS Pb, 2.5 AS Zn, CAST(NULL AS int) AS Cu");
    for (unpivot, expected) in [
        ("(Value FOR Analyte IN (pb, zn AS 'Zinc', cu))", "Well,Analyte,Value|A,Pb,1;A,Zinc,2.5"),
        ("INCLUDE NULLS (v FOR a IN (pb, cu))", "Well,Zn,a,v|A,2.5,Cu,;A,2.5,Pb,1"),
        ("((x, y) FOR a IN ((pb, zn), (zn, cu)))", "Well,a,x,y|A,Pb_Zn,1,2.5"),
    ] {
        let query = format!("SELECT * FROM wide UNPIVOT {unpivot} ORDER BY 1, 2, 3");
        assert_eq!(table(&site, &query), expected, "{unpivot}");
    }
    site.refuses("SELECT * FROM wide UNPIVOT (v FOR a IN (well, pb))", "in one column");
    site.refuses("SELECT * FROM wide UNPIVOT (v FOR a IN (hg))", "no column");
}

#[test]
fn each_query_is_a_sheet() {
    let site = Site::new();
    let report = "-- sheet: Per owner\nSELECT count(*) FROM poles;;\n-- Other words\nSELECT 2";
    let sheets = site.sql.sheets(report).unwrap().into_iter();
    let shown =
        sheets.map(|it| format!("{}={}", it.name.unwrap(), text(&it.answer.values().unwrap())));
    assert_eq!(Vec::from_iter(shown), ["Per owner=4", "query_2=2"]);
    assert!(site.sql.sheets("SELECT 1; DELETE FROM poles").is_err());
    assert!(site.sql.sheets("-- sheet: A\nSELECT 1; -- Sheet: a\nSELECT 2").is_err());
}

fn edit(site: &Site, author: &str, version: &str, statements: &str) {
    let db = site.db.acting_as(Actor::named(author));
    Sql::new(Session::local(&db)).at(version).execute(statements, "").unwrap();
}

fn post(site: &Site, version: &str, scope: &Scope) {
    let db = site.db.acting_as(Actor::named("boss"));
    assert!(db.post(version, scope, MergeOptions::default()).unwrap().state.is_some());
}

const EDITORS: &str = "SELECT author, tag, height FROM history('poles') WHERE state > 2";

#[test]
fn a_table_s_history_has_the_editors_of_what_was_posted() {
    let site = Site::new();
    site.db.create_version("team", "default", "").unwrap();
    site.db.create_version("crew", "team", "").unwrap();
    edit(&site, "ann", "crew", "UPDATE poles SET height = 1 WHERE tag IN ('P1', 'P2')");
    post(&site, "crew", &Scope::All);
    edit(&site, "bob", "team", "UPDATE poles SET height = 2 WHERE tag IN ('P1', 'P3')");
    post(&site, "team", &Scope::Rows("poles".into(), vec![vec!["P1".into()]]));
    edit(&site, "eve", "team", "UPDATE poles SET height = 3 WHERE tag = 'P1'");
    site.db.delete_version("crew", Unposted::Refuse).unwrap();
    assert_eq!(site.ask(EDITORS), "ann,P1,1;boss,P1,1;bob,P1,2;boss,P1,2");
    post(&site, "team", &Scope::All);
    for tag in ["P1", "P2", "P3", "Q1"] {
        let whole = site.ask(&format!("SELECT * FROM history('poles') WHERE tag = '{tag}'"));
        assert_eq!(whole, site.ask(&format!("SELECT * FROM history('poles', '{tag}')")));
    }
}

#[test]
fn the_editor_of_a_renumbered_row_is_found() {
    let site = Site::empty();
    let mut draft = site.db.edit("default").unwrap();
    draft.create_table(NewTable::surrogate("t", vec![Field::new("x", Type::Text)], None)).unwrap();
    draft.commit("").unwrap();
    site.db.create_version("work", "default", "").unwrap();
    edit(&site, "ann", "work", "INSERT INTO t VALUES (1, 'a')");
    edit(&site, "bob", "default", "INSERT INTO t VALUES (1, 'b')");
    post(&site, "work", &Scope::All);
    assert_eq!(site.ask("SELECT author, fid, x FROM history('t')"), "ann,1,a;bob,1,b;boss,2,a");
}

#[test]
fn the_editors_in_a_private_version_stay_hidden() {
    let site = Site::new();
    let at = site.db.reference("default").unwrap();
    site.db.create_version_at("mine", &at, "", Visibility::Private).unwrap();
    edit(&site, "ann", "mine", "UPDATE poles SET height = 1 WHERE tag = 'P1'");
    post(&site, "mine", &Scope::All);
    assert_eq!(site.ask(EDITORS), "ann,P1,1;boss,P1,1");
    assert_eq!(ask(&account(&site, Role::Reader, None), EDITORS), "boss,P1,1");
}
