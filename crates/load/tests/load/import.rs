//! Making a table equal to a file.

use geostrata_load::{Constraints, Guard, ImportOptions};
use geostrata_model::{Crs, ErrorKind, Position, StateId};

use crate::site::{Site, keyed, totals};

fn plain() -> ImportOptions {
    ImportOptions::default()
}

fn forced() -> ImportOptions {
    ImportOptions { guard: Guard::Confirmed, ..plain() }
}

#[test]
fn a_second_import_stores_only_what_differs() {
    let site = Site::new();
    site.csv("id,name\n1,a\n2,b\n3,c\n", &keyed("id")).unwrap();
    let outcome = site.csv("NAME,id\nd,4\nB,2\na,1\n", &plain()).unwrap().outcome;
    assert_eq!(totals(&outcome), [1, 1, 1]);
    assert_eq!(site.rows("default", "t"), ["1|a", "2|B", "4|d"]);
    assert_eq!(site.csv("id,name\n1,a\n2,B\n4,d\n", &plain()).unwrap().outcome.state, None);
}

#[test]
fn rows_of_a_file_without_a_key_keep_their_ids() {
    let site = Site::new();
    site.csv("name\na\nb\nb\nc\n", &plain()).unwrap();
    assert_eq!(site.csv("name\nc\nb\na\nb\n", &plain()).unwrap().outcome.state, None);
    assert_eq!(totals(&site.csv("name\nnew\nc\nb\na\n", &plain()).unwrap().outcome), [1, 0, 1]);
    assert_eq!(site.rows("default", "t"), ["1|a", "2|b", "4|c", "5|new"]);
    site.csv("name,size\nnew,1\nc,2\nb,3\na,4\n", &plain()).unwrap();
    assert_eq!(site.rows("default", "t"), ["1|a|4", "2|b|3", "4|c|2", "5|new|1"]);
}

#[test]
fn a_column_that_only_looks_like_a_row_number_is_data() {
    let site = Site::new();
    site.csv("OBJECTID,name\n7,a\n7,b\n", &plain()).unwrap();
    assert_eq!(site.rows("default", "t"), ["1|7|a", "2|7|b"]);
}

#[test]
fn a_repeated_key_names_both_lines() {
    let site = Site::new();
    let error = site.csv("id,name\n7,a\n8,b\n7,c\n", &keyed("id")).unwrap_err();
    assert_eq!(
        (error.kind(), error.place().position),
        (ErrorKind::DuplicateKey, Some(Position::Line(4)))
    );
    assert_eq!(error.message(), "the key is repeated, first seen in line 2");
    assert_eq!(site.db.newest_state().unwrap(), StateId::EMPTY);
}

#[test]
fn a_null_key_names_its_line_and_column() {
    let error = Site::new().csv("a,b,c\n1,x,0\n2,,0\n", &keyed("a,b")).unwrap_err();
    assert_eq!(error.place().position, Some(Position::Line(3)));
    assert_eq!(error.place().column.as_deref(), Some("b"));
}

/// Confirms that columns may become text.
fn to_text() -> ImportOptions {
    ImportOptions { guard: geostrata_load::Guard::Confirmed, ..plain() }
}

#[test]
fn provisional_types_widen_without_harming_a_value() {
    let site = Site::new();
    site.csv("id,blank,count,code,long\n1,,5,42,9007199254740993\n", &keyed("id")).unwrap();
    let imported = site
        .csv("id,blank,count,code,long\n1,,5,42,9007199254740993\n2,7,2.5,0042,0.5\n", &to_text())
        .unwrap();
    assert_eq!(
        site.columns(),
        ["id:integer", "blank:integer", "count:number", "code:text", "long:text"]
    );
    assert_eq!((totals(&imported.outcome), imported.notices.len()), ([1, 0, 0], 4));
    assert_eq!(site.rows("default", "t"), ["1||5|42|9007199254740993", "2|7|2.5|0042|0.5"]);
}

#[test]
fn a_provisional_key_widens_to_text() {
    let site = Site::new();
    site.csv("id,name\n10,a\n9,b\n", &keyed("id")).unwrap();
    site.csv("id,name\n10,a\n9,b\nA1,c\n", &to_text()).unwrap();
    assert_eq!(site.rows("default", "t"), ["10|a", "9|b", "A1|c"]);
    assert_eq!(site.rows("default@1", "t"), ["9|b", "10|a"]);
}

#[test]
fn an_ambiguous_date_is_an_error_and_widens_nothing() {
    let site = Site::new();
    site.csv("id,day\n1,2020-04-03\n", &keyed("id")).unwrap();
    let error = site.csv("id,day\n1,03/04/2020\n", &plain()).unwrap_err();
    assert!(error.message().contains("ambiguous"), "{error}");
    assert_eq!(site.columns(), ["id:integer", "day:date"]);
}

#[test]
fn a_declared_type_refuses_a_value_that_does_not_fit() {
    let site = Site::new();
    site.sql(
        "a.sqlite",
        "CREATE TABLE t (id INTEGER PRIMARY KEY, size INTEGER); INSERT INTO t VALUES (1, 5)",
    );
    site.import("a.sqlite", &plain()).unwrap();
    let error = site.csv("id,size\n1,5\n2,large\n", &plain()).unwrap_err();
    assert_eq!(
        (error.place().position, error.place().column.as_deref()),
        (Some(Position::Line(3)), Some("size"))
    );
}

#[test]
fn what_looks_like_the_wrong_file_needs_confirming() {
    let site = Site::new();
    site.csv("id,name\n1,a\n2,b\n3,c\n", &keyed("id")).unwrap();
    for wrong in ["id\n1\n2\n3\n", "id,name\n1,a\n"] {
        let error = site.csv(wrong, &plain()).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Refused && error.hint().unwrap().contains("--force"),
            "{error}"
        );
    }
    assert_eq!(site.db.newest_state().unwrap(), StateId(1));
    site.csv("id\n1\n", &forced()).unwrap();
    assert_eq!(site.rows("default", "t"), ["1"]);
}

#[test]
fn ignored_columns_are_remembered_and_must_exist() {
    let site = Site::new();
    let ignoring =
        |name: &str| ImportOptions { ignore: Some(vec![name.to_owned()]), ..keyed("id") };
    assert!(site.csv("id,owner\n1,x\n", &ignoring("ownr")).is_err());
    site.csv("id,owner\n1,x\n", &ignoring("owner")).unwrap();
    assert_eq!(site.csv("id,owner\n1,y\n", &plain()).unwrap().outcome.state, None);
    assert_eq!(site.columns(), ["id:integer"]);
}

#[test]
fn another_crs_is_refused() {
    let site = Site::new();
    let in_crs = |code| ImportOptions {
        crs: Some(Crs::parse(code).unwrap()),
        table: Some("t".into()),
        ..keyed("id")
    };
    site.csv("id,wkt\n1,POINT (1 2)\n", &in_crs("EPSG:28992")).unwrap();
    let feature = r#"{"type":"Feature","properties":{"id":1},"geometry":{"type":"Point","coordinates":[1,2]}}"#;
    site.file("t.geojson", feature);
    let error = site.import("t.geojson", &plain()).unwrap_err();
    assert!(
        error.message().contains("EPSG:28992") && error.hint().unwrap().contains("--crs"),
        "{error}"
    );
    assert_eq!(site.import("t.geojson", &in_crs("EPSG:28992")).unwrap().outcome.state, None);
}

pub const NETWORK: &str = "
    CREATE TABLE transformers (id INTEGER PRIMARY KEY, pole INTEGER NOT NULL REFERENCES poles (id));
    CREATE TABLE poles (id INTEGER PRIMARY KEY, tag TEXT UNIQUE);
    INSERT INTO poles VALUES (1, 'P1'), (2, 'P2');
    INSERT INTO transformers VALUES (1, 2);";

#[test]
fn every_layer_comes_with_its_constraints_as_one_state() {
    let site = Site::new();
    site.sql("network.sqlite", NETWORK);
    let imported = site.import("network.sqlite", &plain()).unwrap();
    assert_eq!((imported.outcome.state, totals(&imported.outcome)), (Some(StateId(1)), [3, 0, 0]));
    let mut draft = site.db.edit("default").unwrap();
    draft.delete("poles", &[2.into()]).unwrap();
    assert_eq!(draft.commit("").unwrap_err().kind(), ErrorKind::Constraint);
}

#[test]
fn a_file_that_breaks_its_own_reference_names_the_row() {
    let site = Site::new();
    site.sql(
        "network.sqlite",
        &format!("PRAGMA foreign_keys = OFF; {NETWORK} INSERT INTO transformers VALUES (5, 9)"),
    );
    let error = site.import("network.sqlite", &plain()).unwrap_err();
    assert_eq!(
        (error.place().key.as_deref(), error.place().position),
        (Some("5"), Some(Position::Row(2)))
    );
    site.import("network.sqlite", &ImportOptions { constraints: Constraints::Leave, ..plain() })
        .unwrap();
    assert_eq!(site.rows("default", "transformers"), ["1|2", "5|9"]);
}

#[test]
fn a_natural_key_leaves_the_row_number_out() {
    let site = Site::new();
    site.sql("a.sqlite", "CREATE TABLE t (fid INTEGER PRIMARY KEY, tag TEXT); INSERT INTO t VALUES (1, 'b'), (2, 'a')");
    site.import("a.sqlite", &keyed("tag")).unwrap();
    site.sql("a.sqlite", "UPDATE t SET fid = fid + 10");
    assert_eq!(site.import("a.sqlite", &plain()).unwrap().outcome.state, None);
    assert_eq!(site.rows("default", "t"), ["a", "b"]);
}

#[test]
fn a_snapshot_is_dated_between_the_newest_state_and_now() {
    let site = Site::new();
    let dated = |day| ImportOptions {
        moment: Some(geostrata_core::parse_moment(day).unwrap()),
        ..keyed("id")
    };
    site.csv("id,v\n1,old\n", &dated("2012-01-01")).unwrap();
    site.csv("id,v\n1,new\n", &dated("2015-01-01")).unwrap();
    assert!(
        site.csv("id,v\n1,x\n", &dated("2014-01-01")).is_err()
            && site.csv("id,v\n1,x\n", &dated("2999-01-01")).is_err()
    );
    assert_eq!(site.rows("default@2014-12-31", "t"), ["1|old"]);
    assert_eq!(site.rows("default@2015-01-01", "t"), ["1|new"]);
}

#[test]
fn versions_merge_row_by_row_across_a_widened_key() {
    let (ours, theirs) = ("id,name\n9,b\n10,a\nA1,c\n11,k\n", "id,name\n7,n\n9,B\n10,a\n");
    for (first, second) in [("wide", "narrow"), ("narrow", "wide")] {
        for reconcile in [false, true] {
            let site = Site::new();
            site.csv("id,name\n8,x\n9,b\n10,a\n11,k\n", &keyed("id")).unwrap();
            for (version, text, counts) in
                [("wide", ours, [1, 0, 1]), ("narrow", theirs, [1, 1, 2])]
            {
                site.db.create_version(version, "default", "").unwrap();
                let imported = site
                    .csv(text, &ImportOptions { version: Some(version.into()), ..to_text() })
                    .unwrap();
                assert_eq!(totals(&imported.outcome), counts);
            }
            let post =
                |version| site.db.post(version, &Default::default(), Default::default()).unwrap();
            post(first);
            if reconcile {
                site.db.reconcile(second, Default::default()).unwrap();
            }
            let expected = if second == "wide" { [1, 0, 0] } else { [1, 1, 1] };
            assert_eq!(totals(&post(second)), expected);
            for version in ["default", second] {
                assert_eq!(site.rows(version, "t"), ["10|a", "7|n", "9|B", "A1|c"]);
            }
        }
    }
}

#[test]
fn an_export_from_before_a_key_widened_undoes_no_later_work() {
    let site = Site::new();
    site.csv("id,name\n9,b\n10,a\n", &keyed("id")).unwrap();
    site.export("monday.gpkg", &Default::default());
    site.csv("id,name\n9,B\n10,a\nA1,c\n", &to_text()).unwrap();
    site.sql("monday.gpkg", "UPDATE t SET name = 'A' WHERE id = 10");
    site.import("monday.gpkg", &plain()).unwrap();
    assert_eq!(site.rows("default", "t"), ["10|A", "9|B", "A1|c"]);
}
