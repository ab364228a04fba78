//! Differences going out to a file, and being applied from one.

#![expect(clippy::unwrap_used, reason = "a failure here is a failed test")]

use geostrata_core::{Alteration, Before};
use geostrata_load::{ApplyOptions, DiffOptions, Imported, Silent, Since, differences};
use geostrata_model::{ErrorKind, Field, Position, Result, Type};

use crate::site::{Site, in_version, keyed, totals};

const FIRST: &str = "id,name,wkt\n1,a,POINT (1 1)\n2,b,POINT (2 2)\n3,c,POINT (3 3)\n";
const SECOND: &str = "id,name,wkt,size\n1,a,POINT (1 1),\n2,,POINT (5 5),1\n4,d,,2\n";

fn apply(site: &Site, name: &str) -> Result<Imported> {
    let options = ApplyOptions { table: Some("t".into()), ..ApplyOptions::default() };
    geostrata_load::apply(&site.db, &site.path(name), &options, &Silent)
}

#[test]
fn applying_the_differences_gives_the_second_state_in_every_format() {
    for name in ["d.csv", "d.gpkg", "d.parquet", "d.geojson", "d.geojsonl"] {
        let site = Site::new();
        site.csv(FIRST, &keyed("id")).unwrap();
        site.db.create_version("v", "default", "").unwrap();
        site.csv(SECOND, &in_version("v")).unwrap();
        let options = DiffOptions {
            out: Some(site.to(name)),
            before: Before::Include,
            ..DiffOptions::default()
        };
        differences(&site.db, "default", "v", &options, &Silent).unwrap();
        assert_eq!(totals(&apply(&site, name).unwrap().outcome), [1, 1, 1], "{name}");
        assert_eq!(site.rows("default", "t"), site.rows("v", "t"), "{name}");
        assert_eq!(apply(&site, name).unwrap().outcome.state, None, "{name}");
    }
}

#[test]
fn deleted_rows_keep_their_last_values_and_updated_ones_can_show_their_old() {
    let site = Site::new();
    site.csv("id,name\n1,a\n2,b\n3,c\n", &keyed("id")).unwrap();
    site.csv("id,name\n1,a\n2,B\n4,d\n", &keyed("id")).unwrap();
    let options = DiffOptions {
        out: Some(site.to("d.csv")),
        before: Before::Include,
        ..DiffOptions::default()
    };
    differences(&site.db, "default@1", "default", &options, &Silent).unwrap();
    let expected = "id,name,fme_db_operation,before_name\n2,B,UPDATE,b\n3,c,DELETE,\n4,d,INSERT,\n";
    assert_eq!(std::fs::read_to_string(site.path("d.csv")).unwrap(), expected);
}

#[test]
fn the_common_ancestor_leaves_out_the_parents_later_changes() {
    let site = Site::new();
    site.csv(FIRST, &keyed("id")).unwrap();
    site.db.create_version("v", "default", "").unwrap();
    site.set("v", 1, "name", "ours");
    site.set("default", 2, "name", "theirs");
    let updated = |since| {
        let options = DiffOptions { since, ..DiffOptions::default() };
        differences(&site.db, "default", "v", &options, &Silent).unwrap().diff.counts().updated
    };
    assert_eq!((updated(Since::From), updated(Since::CommonAncestor)), (2, 1));
}

#[test]
fn the_child_version_is_made_only_once_the_file_is_complete() {
    let site = Site::new();
    site.csv(FIRST, &keyed("id")).unwrap();
    site.set("default", 1, "name", "x");
    let extract = |name| {
        let options = DiffOptions {
            out: Some(site.to(name)),
            child_version: Some("next".into()),
            ..DiffOptions::default()
        };
        differences(&site.db, "default@1", "default", &options, &Silent)
    };
    assert!(extract("no/such/folder.csv").is_err() && site.db.version("next").is_err());
    let extracted = extract("d.csv").unwrap();
    assert_eq!(extracted.child.unwrap().head, extracted.to);
    assert!(extract("again.csv").is_err() && !site.path("again.csv").exists());
}

#[test]
fn an_update_leaves_absent_columns_alone() {
    let site = Site::new();
    site.csv(FIRST, &keyed("id")).unwrap();
    site.file("d.csv", "fme_db_operation,id,name\n update ,2,B\n");
    apply(&site, "d.csv").unwrap();
    assert_eq!(site.rows("default", "t")[1], "2|B|POINT (2 2)");
}

#[test]
fn rows_that_do_not_fit_the_table_name_their_line() {
    let site = Site::new();
    site.csv(FIRST, &keyed("id")).unwrap();
    for (row, kind) in [
        ("UPSERT,2,x", ErrorKind::Invalid),
        ("UPDATE,9,x", ErrorKind::NotFound),
        ("INSERT,2,x", ErrorKind::Constraint),
        ("DELETE,1,", ErrorKind::DuplicateKey),
    ] {
        site.file("d.csv", &format!("fme_db_operation,id,name\nUPDATE,1,fine\n{row}\n"));
        let error = apply(&site, "d.csv").unwrap_err();
        assert_eq!(
            (error.kind(), error.place().position),
            (kind, Some(Position::Line(3))),
            "{error}"
        );
    }
    assert_eq!(site.rows("default", "t")[0], "1|a|POINT (1 1)");
}

fn alter(site: &Site, version: &str, alterations: Vec<Alteration>) {
    let mut draft = site.db.edit(version).unwrap();
    for alteration in alterations {
        draft.alter_table("t", alteration).unwrap();
    }
    draft.commit("Alter").unwrap();
}

fn extract(site: &Site, from: &str, to: &str, name: &str) -> Vec<String> {
    let options = DiffOptions { out: Some(site.to(name)), ..DiffOptions::default() };
    differences(&site.db, from, to, &options, &Silent).unwrap().notices
}

fn differ(site: &Site, from: &str, to: &str) -> bool {
    !differences(&site.db, from, to, &DiffOptions::default(), &Silent).unwrap().diff.is_empty()
}

#[test]
fn differences_carry_renamed_and_dropped_columns_both_ways() {
    let rename = |old: &str, new: &str| Alteration::RenameColumn(old.into(), new.into());
    for name in ["d.gpkg", "d.sqlite", "d.parquet", "d.geojson"] {
        for alterations in [
            vec![rename("a", "z"), Alteration::DropColumn("b".into())],
            vec![rename("a", "z"), rename("b", "a"), rename("z", "b")],
            vec![
                Alteration::DropColumn("b".into()),
                Alteration::AddColumn(Field::new("b", Type::Text)),
            ],
        ] {
            let site = Site::new();
            site.csv("id,a,b,c\n1,p,q,r\n2,s,t,u\n", &keyed("id")).unwrap();
            site.db.create_version("v", "default", "").unwrap();
            alter(&site, "v", alterations);
            site.set("v", 2, "c", "edited");
            for (from, to) in [("default@1", "v"), ("v", "default@1")] {
                assert!(extract(&site, from, to, name).is_empty());
                apply(&site, name).unwrap();
                assert!(!differ(&site, "default", to), "{name} to {to}");
                assert_eq!(apply(&site, name).unwrap().outcome.state, None, "{name}");
            }
        }
    }
}

#[test]
fn differences_create_and_drop_tables() {
    let site = Site::new();
    site.db.create_version("v", "default", "").unwrap();
    site.csv(FIRST, &geostrata_load::ImportOptions { version: Some("v".into()), ..keyed("id") })
        .unwrap();
    for (from, to) in [("default@0", "v"), ("v", "default@0")] {
        extract(&site, from, to, "d.gpkg");
        apply(&site, "d.gpkg").unwrap();
        assert!(!differ(&site, "default", to), "to {to}");
    }
}

#[test]
fn a_file_with_no_room_for_a_rename_says_so() {
    let site = Site::new();
    site.csv(FIRST, &keyed("id")).unwrap();
    alter(&site, "default", vec![Alteration::RenameColumn("name".into(), "label".into())]);
    assert!(extract(&site, "default@1", "default", "d.csv")[0].contains("alter the table"));
}

#[test]
fn a_table_replaced_under_another_key_has_no_file_of_differences() {
    let site = Site::new();
    site.csv(FIRST, &keyed("id")).unwrap();
    let mut draft = site.db.edit("default").unwrap();
    draft.drop_table("t").unwrap();
    draft.commit("Drop").unwrap();
    site.csv(FIRST, &keyed("name")).unwrap();
    let options = DiffOptions { out: Some(site.to("d.gpkg")), ..DiffOptions::default() };
    let error = differences(&site.db, "default@1", "default", &options, &Silent).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::Refused);
}
