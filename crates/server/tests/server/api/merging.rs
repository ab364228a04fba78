//! Versions, conflicts, posting and undoing.

use geostrata_access::Role;
use serde_json::json;

use super::{delete, each, good, insert, network, update};

#[test]
fn the_tree_says_where_each_version_stands_and_what_the_caller_may_do() {
    let (site, admin) = network();
    let editor = site.user("ed", Role::Editor, None);
    good(admin.json("PATCH", "/api/versions/default", &json!({ "visibility": "protected" })));
    editor.branch("crew/north");
    editor.edit("crew/north", &[update("P1", json!({ "height": 1 }))]);
    admin.edit("default", &[update("P1", json!({ "height": 2 })), delete("P3")]);
    let tree = editor.read("/api/versions")["versions"].clone();
    assert_eq!(
        [each(&tree, "may_edit"), each(&tree, "may_post")],
        [json!([false, true]), json!([false, false])]
    );
    let crew = &tree[1];
    assert_eq!([&crew["ahead"]["updated"], &crew["behind"]["deleted"], &crew["conflicts"]], [1; 3]);
    assert_eq!([&crew["owner"], &crew["parent"]], ["ed", "default"]);
    assert_eq!(editor.read("/api/versions?status=false")["versions"][1].get("ahead"), None);
    let remove = |query| {
        editor.send("DELETE", &format!("/api/versions/crew%2Fnorth{query}"), &[], &[]).status
    };
    assert_eq!([remove(""), remove("?force=true"), remove("")], [409, 200, 404]);
}

#[test]
fn conflicts_are_resolved_by_cell_by_row_and_all_and_then_posted() {
    let (_site, admin) = network();
    admin.branch("work");
    for (version, n) in [("work", 1), ("default", 2)] {
        let values = json!({ "height": n, "place": format!("POINT ({n} {n})") });
        admin.edit(version, &["P1", "P2", "P3"].map(|key| update(key, values.clone())));
    }
    let stopped = admin.write("/api/versions/work/post", json!({}));
    assert_eq!((&stopped["conflicts"], stopped.get("state")), (&json!(3), None));
    assert_eq!(admin.write("/api/reconcile", json!({}))["conflicted"], json!(["work"]));
    let resolve = |body| admin.write("/api/versions/work/resolve", body)["conflicts"].clone();
    assert_eq!(
        resolve(json!({ "keep": "edit", "table": "poles", "key": "P1", "column": "height" })),
        3
    );
    assert_eq!(resolve(json!({ "keep": "ancestor", "table": "poles", "key": "P2" })), 2);
    let list = |query| {
        admin.read(&format!("/api/versions/work/conflicts?{query}"))["conflict_details"].clone()
    };
    assert_eq!(each(&list(""), "open"), json!([true, false, true]));
    let last = &list("open=true&offset=1&map=true")[0];
    assert_eq!(
        [&last["ancestor"]["height"], &last["edit"]["height"], &last["target"]["height"]],
        [9.0, 1.0, 2.0]
    );
    assert!(last["key"] == "P3" && last["edit_map"]["type"] == "Point");
    assert_eq!(resolve(json!({ "keep": "target" })), 0);
    assert_eq!(admin.write("/api/versions/work/post", json!({}))["version"], "default");
    assert_eq!(
        ["P1", "P2", "P3"].map(|key| admin.pole("default", key)["height"].clone()),
        [1.0, 9.0, 2.0]
    );
    assert_eq!(admin.pole("default&geometry=wkt", "P1")["place"], "POINT (2 2)");
}

#[test]
fn a_selection_may_span_tables_and_must_be_complete() {
    let (_site, admin) = network();
    admin.branch("work");
    let unit = insert("units", json!({ "tag": "T2", "pole": "P4" }));
    admin.edit("work", &[insert("poles", json!({ "tag": "P4" })), unit, delete("P3")]);
    let post = |selection| {
        admin.json("POST", "/api/versions/work/post", &json!({ "selection": selection }))
    };
    assert_eq!(post(json!([])).status, 400);
    assert_eq!(post(json!([{ "table": "units" }])).status, 409);
    let done = good(post(json!([{ "table": "units" }, { "table": "poles", "keys": ["P4"] }])));
    assert_eq!([&done["inserted"], &done["deleted"]], [2, 0]);
    let left = admin.read("/api/diff?from=default&to=work");
    assert_eq!([&left["inserted"], &left["deleted"]], [0, 1]);
}

#[test]
fn revert_keeps_later_work_and_restore_takes_a_selection() {
    let (_site, admin) = network();
    admin.edit("default", &[update("P1", json!({ "height": 1 })), delete("P3")]);
    admin.edit(
        "default",
        &[update("P1", json!({ "height": 2 })), update("P2", json!({ "height": 2 }))],
    );
    assert_eq!(admin.write("/api/revert", json!({ "state": 2 }))["conflicts"], 1);
    assert_eq!(admin.write("/api/revert", json!({ "state": 2, "favor": "target" }))["inserted"], 1);
    admin.write(
        "/api/restore",
        json!({ "at": "default@1", "selection": [{ "table": "poles", "keys": ["P2"] }] }),
    );
    assert_eq!(
        ["P1", "P2", "P3"].map(|key| admin.pole("default", key)["height"].clone()),
        [2.0, 9.0, 9.0]
    );
}

#[test]
fn a_post_that_expects_a_state_takes_no_later_edit_along() {
    let (_site, admin) = network();
    admin.branch("work");
    let reviewed =
        || admin.read("/api/diff?from=default&to=work&common_ancestor=true")["to"].take();
    let post = |seen| admin.json("POST", "/api/versions/work/post", &json!({ "expect": seen }));
    admin.edit("work", &[update("P1", json!({ "height": 1 }))]);
    let seen = reviewed();
    admin.edit("work", &[delete("P3")]);
    assert_eq!(post(seen).status, 412);
    assert_eq!(admin.pole("default", "P1")["height"], 9.0);
    let seen = reviewed();
    admin.edit("default", &[update("P2", json!({ "height": 2 }))]);
    assert_eq!(good(post(seen))["deleted"], 1);
}

#[test]
fn a_definition_is_resolved_apart_from_rows_and_other_definitions() {
    use geostrata_core::Alteration::{Rename, RenameColumn};
    let (site, admin) = network();
    admin.branch("work");
    for (version, n) in [("work", 1), ("default", 2)] {
        admin.edit(version, &[update("P1", json!({ "height": n }))]);
        let mut draft = site.db.edit(version).unwrap();
        draft.alter_table("poles", RenameColumn("height".into(), format!("height{n}"))).unwrap();
        draft.alter_table("poles", Rename(format!("poles{n}"))).unwrap();
        draft.commit("Rename").unwrap();
    }
    let listed = || admin.read("/api/versions/work/conflicts")["conflict_details"].take();
    let resolve = |conflict: &serde_json::Value| {
        let (table, column) = (&conflict["table"], &conflict["columns"][0]);
        let body = json!({ "keep": "edit", "table": table, "column": column, "schema": true });
        let done = admin.write("/api/versions/work/resolve", body);
        [done["resolved"].clone(), done["conflicts"].clone()]
    };
    assert_eq!(each(&listed(), "kind"), json!(["schema", "schema", "update-update"]));
    assert_eq!(resolve(&listed()[0]), [1, 2]);
    assert_eq!(resolve(&listed()[1]), [1, 1]);
    assert_eq!(each(&listed(), "open"), json!([false, false, true]));
}

#[test]
fn the_tiles_of_a_review_follow_its_resolutions() {
    let (_site, admin) = network();
    admin.branch("work");
    admin.edit("work", &[update("P1", json!({ "height": 1, "place": "POINT (900000 900000)" }))]);
    admin.edit("default", &[update("P1", json!({ "place": "POINT (-900000 0)" }))]);
    let tile = |query: &str| admin.get(&format!("/tiles/poles/diff/0/0/0.mvt?columns=*&{query}"));
    let review = |side: &str| {
        admin.write(
            "/api/versions/work/resolve",
            json!({ "keep": side, "table": "poles", "key": "P1", "column": "place" }),
        );
        let answer = tile("to=work&as_posted=true&expect=any");
        assert_eq!(answer.status, 200, "{}", answer.text());
        answer
    };
    let (ours, theirs) = (review("edit"), review("target"));
    assert_ne!(ours.body, theirs.body);
    assert_ne!(ours.header("etag"), theirs.header("etag"));
    admin.write("/api/versions/work/post", json!({}));
    assert_eq!(theirs.body, tile("from=default@3&to=default").body);
    for query in ["to=work", "from=default&to=work&as_posted=true", "to=work&as_posted=yes"] {
        assert_eq!(tile(query).status, 400, "{query}");
    }
}

#[test]
fn a_version_is_given_only_to_someone_who_has_an_account() {
    let (site, admin) = network();
    site.user("ann", geostrata_access::Role::Editor, None);
    let give = |owner: &str| {
        admin.json("PATCH", "/api/versions/default", &json!({ "owner": owner })).status
    };
    let login_name = site.db.version("default").unwrap().owner;
    assert_eq!([give("anne"), give(&login_name), give("Ann")], [400, 200, 200]);
}
