//! Files that were made from an earlier state must not undo later work.

#![expect(clippy::unwrap_used, reason = "a failure here is a failed test")]

use geostrata_core::{ConflictKind, MergeOptions, Scope, Side};
use geostrata_load::{Base, ExportOptions, ImportOptions};
use geostrata_model::ErrorKind;

use crate::site::{Site, in_version, keyed, totals};

const START: &str = "fid,name,size\n1,a,small\n2,b,small\n3,c,small\n";

fn exported_on_monday() -> Site {
    let site = Site::new();
    site.csv(START, &ImportOptions::default()).unwrap();
    site.export("monday.gpkg", &ExportOptions::default());
    site
}

#[test]
fn only_the_files_own_edits_are_taken() {
    let site = exported_on_monday();
    site.csv(
        "fid,name,size\n1,tuesday,small\n3,c,small\n4,theirs,small\n",
        &ImportOptions::default(),
    )
    .unwrap();
    site.sql(
        "monday.gpkg",
        "UPDATE t SET size = 'large' WHERE fid = 1; INSERT INTO t VALUES (4, 'ours', NULL)",
    );
    let imported = site.import("monday.gpkg", &ImportOptions::default()).unwrap();
    assert_eq!(totals(&imported.outcome), [1, 1, 0]);
    assert_eq!(
        site.rows("default", "t"),
        ["1|tuesday|large", "3|c|small", "4|theirs|small", "5|ours|"]
    );
    assert_eq!(site.import("monday.gpkg", &ImportOptions::default()).unwrap().outcome.state, None);
}

#[test]
fn a_cell_changed_on_both_days_is_a_conflict() {
    let site = exported_on_monday();
    site.set("default", 1, "name", "tuesday");
    site.sql("monday.gpkg", "UPDATE t SET name = 'file' WHERE fid = 1");
    let outcome = site.import("monday.gpkg", &ImportOptions::default()).unwrap().outcome;
    assert_eq!((outcome.state, outcome.conflicts[0].kind), (None, ConflictKind::UpdateUpdate));
    let merge = MergeOptions { favor: Some(Side::Edit), ..MergeOptions::default() };
    site.import("monday.gpkg", &ImportOptions { merge, ..ImportOptions::default() }).unwrap();
    assert_eq!(site.rows("default", "t")[0], "1|file|small");
}

#[test]
fn a_base_can_be_named_or_waived() {
    let site = exported_on_monday();
    site.set("default", 1, "name", "tuesday");
    let base = |base| ImportOptions { base, ..ImportOptions::default() };
    assert_eq!(site.csv(START, &base(Base::At("default@1".into()))).unwrap().outcome.state, None);
    site.import("monday.gpkg", &base(Base::Whole)).unwrap();
    assert_eq!(site.rows("default", "t")[0], "1|a|small");
}

#[test]
fn an_export_of_an_extent_and_some_columns_leaves_the_rest_alone() {
    let site = Site::new();
    site.csv(
        "id,name,size,wkt\n1,a,5,POINT (1 1)\n2,b,6,POINT (2 2)\n3,c,7,POINT (9 9)\n",
        &keyed("id"),
    )
    .unwrap();
    let columns = Some(["id", "name", "wkt"].map(str::to_owned).to_vec());
    site.export(
        "part.geojson",
        &ExportOptions { extent: Some("0,0,3,3".parse().unwrap()), columns, ..Default::default() },
    );
    let text = std::fs::read_to_string(site.path("part.geojson")).unwrap();
    site.file("part.geojson", &text.replace(r#""b""#, r#""B""#));
    assert_eq!(
        totals(&site.import("part.geojson", &ImportOptions::default()).unwrap().outcome),
        [0, 1, 0]
    );
    assert_eq!(site.rows("default", "t")[1..], ["2|B|6|POINT (2 2)", "3|c|7|POINT (9 9)"]);
}

#[test]
fn a_pruned_base_is_an_error_with_a_way_out() {
    let site = exported_on_monday();
    site.set("default", 1, "name", "tuesday");
    site.db.compress(Some(site.db.now())).unwrap();
    let error = site.import("monday.gpkg", &ImportOptions::default()).unwrap_err();
    assert!(
        error.kind() == ErrorKind::Pruned && error.hint().unwrap().contains("--whole"),
        "{error}"
    );
}

#[test]
fn a_file_from_before_a_renumbering_does_not_overwrite_the_other_row() {
    let site = exported_on_monday();
    for version in ["a", "b"] {
        site.db.create_version(version, "default", "").unwrap();
        site.csv(&format!("{START}4,from {version},{version}\n"), &in_version(version)).unwrap();
    }
    for version in ["a", "b"] {
        site.db.post(version, &Scope::All, MergeOptions::default()).unwrap();
    }
    for (version, size) in [("b", "b"), ("default", "later")] {
        site.csv(&format!("{START}4,from b,{size}\n"), &in_version(version)).unwrap();
        assert_eq!(
            site.rows(version, "t")[3..],
            ["4|from a|a".to_owned(), format!("5|from b|{size}")]
        );
    }
    let error = site.csv(&format!("{START}4,who,knows\n"), &in_version("b")).unwrap_err();
    assert!(error.hint().unwrap().contains("--base"), "{error}");
}

#[test]
fn a_file_that_is_edited_further_gives_only_its_newer_edits() {
    let site = exported_on_monday();
    site.sql("monday.gpkg", "UPDATE t SET size = 'large'; INSERT INTO t VALUES (4, 'new', NULL)");
    site.import("monday.gpkg", &ImportOptions::default()).unwrap();
    site.set("default", 3, "name", "tuesday");
    site.sql("monday.gpkg", "UPDATE t SET size = 'huge' WHERE fid = 1; UPDATE t SET size = 'small' WHERE fid = 2; DELETE FROM t WHERE fid = 4");
    assert_eq!(
        totals(&site.import("monday.gpkg", &ImportOptions::default()).unwrap().outcome),
        [0, 2, 1]
    );
    assert_eq!(site.rows("default", "t"), ["1|a|huge", "2|b|small", "3|tuesday|large"]);
    assert_eq!(site.import("monday.gpkg", &ImportOptions::default()).unwrap().outcome.state, None);
}

#[test]
fn a_file_with_none_of_its_imported_edits_may_be_another_copy() {
    for (favor, first) in [(Side::Edit, "1|a|small"), (Side::Target, "1|a|large")] {
        let site = exported_on_monday();
        site.sql("monday.gpkg", "UPDATE t SET size = 'large' WHERE fid = 1");
        site.import("monday.gpkg", &ImportOptions::default()).unwrap();
        site.sql(
            "monday.gpkg",
            "UPDATE t SET size = 'small'; UPDATE t SET name = 'B' WHERE fid = 2",
        );
        assert_eq!(
            site.import("monday.gpkg", &ImportOptions::default()).unwrap_err().kind(),
            ErrorKind::Refused
        );
        let merge = MergeOptions { favor: Some(favor), ..MergeOptions::default() };
        site.import("monday.gpkg", &ImportOptions { merge, ..ImportOptions::default() }).unwrap();
        assert_eq!(site.rows("default", "t")[..2], [first, "2|B|small"]);
    }
}
