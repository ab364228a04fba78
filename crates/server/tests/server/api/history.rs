//! A row's history, and going back in it.

use geostrata_core::{Alteration, NewTable};
use geostrata_model::{Field, Type};
use serde_json::{Value as Json, json};

use super::{delete, each, network, northerner, update};
use crate::site::{Client, Site};

fn set_height(client: &Client, version: &str, key: &str, height: u32) {
    client.edit(version, &[update(key, json!({ "height": height }))]);
}

fn history(client: &Client, query: &str) -> Json {
    client.read(&format!("/api/tables/poles/history?{query}"))
}

/// Each entry's id and `shown_at`, after a check that the version shows its values there.
fn shown(client: &Client, version: &str) -> Json {
    let entries = history(client, &format!("key=P1&at={version}"))["states"].take();
    let pair = |entry: &Json| {
        if let Some(state) = entry["shown_at"].as_u64() {
            assert_eq!(client.pole(&format!("{version}@{state}"), "P1"), entry["new"]);
        }
        json!([entry["id"], entry["shown_at"]])
    };
    entries.as_array().unwrap().iter().map(pair).collect()
}

fn rename(site: &Site, name: &str) {
    let mut draft = site.db.edit("default").unwrap();
    draft.alter_table("poles", Alteration::Rename(name.into())).unwrap();
    draft.commit("Rename").unwrap();
}

#[test]
fn an_entry_names_the_first_state_at_which_the_version_shows_it() {
    let (_site, admin) = network();
    admin.branch("work");
    admin.branch("other");
    set_height(&admin, "default", "P1", 2);
    set_height(&admin, "default", "P1", 3);
    set_height(&admin, "work", "P2", 4);
    admin.write("/api/versions/work/reconcile", json!({}));
    set_height(&admin, "work", "P1", 6);
    set_height(&admin, "work", "P1", 7);
    assert_eq!(shown(&admin, "work"), json!([[7, 7], [6, 6], [3, 5], [2, null], [1, 1]]));
    admin.write("/api/versions/work/post", json!({}));
    assert_eq!(
        shown(&admin, "default"),
        json!([[8, 8], [7, 8], [6, null], [3, 3], [2, 2], [1, 1]])
    );
    admin.write("/api/versions/other/reconcile", json!({}));
    assert_eq!(
        shown(&admin, "other"),
        json!([[8, 10], [7, 10], [6, null], [3, null], [2, null], [1, 1]])
    );
    assert_eq!(each(&history(&admin, "key=P1&offset=1&limit=1")["states"], "shown_at"), json!([8]));
}

#[test]
fn history_and_restore_reach_a_deleted_row_across_a_rename() {
    let (site, admin) = network();
    let north = northerner(&site);
    set_height(&admin, "default", "P3", 2);
    rename(&site, "masts");
    admin.edit("default", &[json!({ "operation": "delete", "table": "masts", "key": "P3" })]);
    let entries = history(&admin, "key=P3&named_at=default@1")["states"].take();
    assert_eq!(each(&entries, "operation"), json!(["DELETE", "UPDATE", "INSERT"]));
    assert_eq!(each(&entries, "table"), json!(["masts", "poles", "poles"]));
    assert_eq!(each(&entries, "shown_at"), json!([4, 2, 1]));
    assert_eq!(history(&north, "key=P3&named_at=default@1")["total"], 0);
    assert_eq!(north.get("/api/tables/units/history?key=T1&named_at=default@1").status, 404);
    let selection = json!([{ "table": "poles", "keys": ["P3"] }]);
    admin.write("/api/restore", json!({ "at": "default@2", "selection": selection }));
    assert_eq!(admin.read("/api/tables/masts/row?key=P3")["values"]["height"], 2.0);
}

#[test]
fn a_dropped_table_keeps_its_history_and_its_rows_are_not_restored_to_a_namesake() {
    let (site, admin) = network();
    let mut draft = site.db.edit("default").unwrap();
    draft.drop_table("units").unwrap();
    draft.commit("Drop").unwrap();
    let restore = || {
        let selection = json!([{ "table": "units", "keys": ["T1"] }]);
        let answer = admin.json(
            "POST",
            "/api/restore",
            &json!({ "at": "default@1", "selection": selection }),
        );
        assert!(answer.text().contains("has since been dropped"), "{}", answer.text());
    };
    restore();
    let mut draft = site.db.edit("default").unwrap();
    let columns = vec![Field::new("serial", Type::Text)];
    draft.create_table(NewTable::natural("units", columns, &["serial"])).unwrap();
    draft.insert("units", &[("serial", "T1".into())]).unwrap();
    draft.commit("Create").unwrap();
    restore();
    let ids = |query| {
        each(&admin.read(&format!("/api/tables/units/history?key=T1{query}"))["states"], "id")
    };
    assert_eq!([ids("&named_at=default@1"), ids("")], [json!([1]), json!([3])]);
}

#[test]
fn a_prune_turns_no_update_into_an_insert() {
    let (site, admin) = network();
    set_height(&admin, "default", "P3", 2);
    admin.write("/api/markers", json!({ "name": "kept" }));
    set_height(&admin, "default", "P2", 3);
    set_height(&admin, "default", "P3", 4);
    assert_eq!(history(&admin, "key=P3")["pruned"], false);
    site.db.compress(Some(jiff::Timestamp::MAX)).unwrap();
    admin.edit("default", &[delete("P3")]);
    let found = history(&admin, "key=P3");
    assert_eq!(found["pruned"], true);
    assert_eq!(each(&found["states"], "operation"), json!(["DELETE"]));
    let whole = history(&admin, "key=P1");
    assert_eq!([&whole["pruned"], &whole["total"]], [&json!(false), &json!(1)]);
    let north = northerner(&site);
    assert_eq!(history(&north, "key=P3"), history(&north, "key=P9"));
}
