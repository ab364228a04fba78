//! A decision does what its dry run or its listing showed, or nothing.

use geostrata_core::{Alteration, NewTable, Rule};
use geostrata_model::{Field, OnDelete, Type};
use serde_json::{Value as Json, json};

use super::{delete, each, good, insert, network, update};
use crate::site::{Answer, Client, Site};

fn height(key: &str, height: u32) -> Json {
    update(key, json!({ "height": height }))
}

fn with(mut body: Json, name: &str, value: &Json) -> Json {
    body[name] = value.clone();
    body
}

/// Everything that a request could have changed.
fn contents(site: &Site, client: &Client) -> String {
    let conflicts = client.get("/api/versions/v/conflicts").text();
    format!("{:?} {conflicts}", (site.db.newest_state(), site.db.versions(), site.db.batches(9)))
}

#[track_caller]
fn assert_stale(answer: &Answer) {
    assert_eq!(
        (answer.status, &answer.json()["kind"]),
        (412, &json!("stale")),
        "{}",
        answer.text()
    );
}

/// Version v has set P1 to 11 and P2 to 12. Then state 3 has set P3 to 13 in default.
fn edited() -> (Site, Client) {
    let (site, admin) = network();
    admin.branch("v");
    admin.edit("v", &[height("P1", 11), height("P2", 12)]);
    admin.edit("default", &[height("P3", 13)]);
    (site, admin)
}

#[test]
fn each_decision_does_what_it_showed_unless_a_colleague_has_changed_that() {
    let post = "/api/versions/v/post";
    let only_p1 = json!({ "selection": [{ "table": "poles", "keys": ["P1"] }] });
    let raise = json!({ "query": "UPDATE poles SET height = height + 1" });
    let cases = [
        (post, json!({}), "v", delete("P3")),
        (post, json!({}), "default", update("P1", json!({ "district": "east" }))),
        (post, json!({}), "default", height("P1", 99)),
        (post, only_p1, "v", height("P1", 999)),
        ("/api/versions/v/reconcile", json!({ "favor": "target" }), "default", height("P1", 99)),
        ("/api/reconcile", json!({ "favor": "target" }), "default", height("P1", 99)),
        ("/api/revert", json!({ "state": 3, "favor": "edit" }), "default", height("P3", 99)),
        ("/api/revert", json!({ "state": 3 }), "default", height("P3", 99)),
        ("/api/restore", json!({ "at": "default@1" }), "default", height("P2", 99)),
        ("/api/execute", raise, "default", height("P2", 99)),
    ];
    let shown_by = |answer: Json| answer.pointer("/replies/0").cloned().unwrap_or(answer);
    for (path, body, version, edit) in cases {
        let (site, admin) = edited();
        let before = contents(&site, &admin);
        let shown = shown_by(admin.write(path, with(body.clone(), "dry_run", &json!(true))));
        assert_eq!(contents(&site, &admin), before, "{path}");
        let bound = with(body, "expect", &shown["seen"]);

        let other = site.copy();
        let mut client = other.visitor();
        client.token.clone_from(&admin.token);
        let done = shown_by(client.write(path, bound.clone()));
        assert!(other.db.newest_state().unwrap().0 > 3, "{path}");
        assert_eq!(
            [&done["updated"], &done["tables"]],
            [&shown["updated"], &shown["tables"]],
            "{path}"
        );

        admin.edit(version, &[edit]);
        let before = contents(&site, &admin);
        assert_stale(&admin.json("POST", path, &bound));
        assert_eq!(contents(&site, &admin), before, "{path}");
    }
}

#[test]
fn work_on_other_rows_of_the_parent_and_a_compress_spoil_no_token() {
    let (site, admin) = edited();
    let seen = admin.write("/api/versions/v/post", json!({ "dry_run": true }))["seen"].clone();
    admin.edit("default", &[height("P3", 14)]);
    site.db.compress(None).unwrap();
    assert_eq!(admin.write("/api/versions/v/post", json!({ "expect": seen }))["updated"], 2);
}

#[test]
fn a_token_is_good_only_for_the_selection_and_the_parent_that_it_showed() {
    let (_site, admin) = edited();
    admin.write("/api/versions", json!({ "name": "stage" }));
    admin.write("/api/versions", json!({ "name": "kid", "from": "stage" }));
    admin.edit("kid", &[height("P1", 11), height("P2", 12)]);
    let post = "/api/versions/kid/post";
    let seen = admin.write(post, json!({ "dry_run": true }))["seen"].clone();
    let selection = json!([{ "table": "poles", "keys": ["P1"] }]);
    assert_stale(&admin.json("POST", post, &json!({ "expect": seen, "selection": selection })));
    good(admin.send("DELETE", "/api/versions/stage", &[], &[]));
    assert_stale(&admin.json("POST", post, &json!({ "expect": seen })));
}

#[test]
fn a_review_shows_what_a_post_writes_with_its_resolutions() {
    let (_site, admin) = edited();
    admin.edit("default", &[height("P1", 21), height("P2", 22)]);
    let review = || admin.read("/api/diff?to=v&as_posted=true");
    let open = review();
    assert_eq!([&open["parent"], &open["conflicts"]], [&json!("default"), &json!(2)]);
    for (key, keep) in [("P1", "target"), ("P2", "ancestor")] {
        admin.write(
            "/api/versions/v/resolve",
            json!({ "keep": keep, "table": "poles", "key": key }),
        );
    }
    let rows = |seen: &Json| {
        admin.get(&format!(
            "/api/diff/poles/rows?to=v&as_posted=true&expect={}",
            seen.as_str().unwrap()
        ))
    };
    assert_stale(&rows(&open["seen"]));
    let seen = review()["seen"].clone();
    let shown = good(rows(&seen))["rows"].clone();
    assert_eq!(
        [each(&shown, "key"), shown[0]["new"]["height"].clone()],
        [json!(["P2"]), json!(9.0)]
    );

    assert_stale(&admin.json("POST", "/api/versions/v/post", &json!({ "expect": open["seen"] })));
    let state = admin.write("/api/versions/v/post", json!({ "expect": seen }))["state"].clone();
    assert_eq!(
        admin.read(&format!("/api/diff/poles/rows?from=default@4&to=default@{state}"))["rows"],
        shown
    );
}

#[test]
fn a_resolution_covers_only_the_conflicts_as_they_were_listed() {
    let (_site, admin) = edited();
    admin.edit("default", &[height("P1", 21), height("P2", 22)]);
    let listed = || admin.read("/api/versions/v/conflicts")["seen"].clone();
    let keep_p1 = |seen| json!({ "keep": "edit", "table": "poles", "key": "P1", "expect": seen });
    let resolve = |body: &Json| admin.json("POST", "/api/versions/v/resolve", body);

    let seen = listed();
    admin.edit("v", &[height("P1", 999)]);
    assert_stale(&resolve(&keep_p1(seen)));

    let click = keep_p1(listed());
    assert_eq!(good(resolve(&click))["conflicts"], 1);
    assert_stale(&resolve(&click));

    let shown = good(resolve(&json!({ "keep": "edit", "dry_run": true })));
    let effect = &shown["effect"][0]["rows"][0];
    assert_eq!([&effect["old"]["height"], &effect["new"]["height"]], [22.0, 12.0]);
    assert_stale(&resolve(&json!({ "keep": "target", "expect": shown["seen"] })));
    assert_eq!(good(resolve(&json!({ "keep": "edit", "expect": shown["seen"] })))["conflicts"], 0);
}

#[test]
fn a_conflict_that_a_listed_one_hid_stays_open() {
    let (site, admin) = network();
    let mut draft = site.db.edit("default").unwrap();
    draft.update("poles", &["P2".into()], &[("height", 8.0.into())]).unwrap();
    draft.update("poles", &["P3".into()], &[("height", 7.0.into())]).unwrap();
    draft.alter_table("poles", Alteration::Constrain(Rule::Unique(vec!["height".into()]))).unwrap();
    draft.commit("").unwrap();
    admin.branch("v");
    admin.edit("v", &[height("P1", 20)]);
    admin.edit("default", &[height("P1", 30), height("P2", 20)]);
    let listed = admin.read("/api/versions/v/conflicts");
    let done =
        admin.write("/api/versions/v/resolve", json!({ "keep": "edit", "expect": listed["seen"] }));
    assert_eq!([&listed["conflicts"], &done["resolved"], &done["conflicts"]], [1, 1, 1]);
    assert_eq!(done["conflict_details"][0]["kind"], "constraint");
}

#[test]
fn a_deletion_gives_up_only_the_changes_that_it_showed() {
    let (site, admin) = edited();
    let delete_v = |query: &str| {
        admin.send("DELETE", &format!("/api/versions/v?force=true&{query}"), &[], &[])
    };
    let expecting = |shown: &Json| format!("expect={}", shown["seen"].as_str().unwrap());
    let shown = good(delete_v("dry_run=true"));
    assert_eq!([&shown["owner"], &shown["tables"][0]["updated"]], [&json!("root"), &json!(2)]);
    admin.edit("v", &[height("P3", 1)]);
    assert_stale(&delete_v(&expecting(&shown)));
    good(delete_v(&expecting(&good(delete_v("dry_run=true")))));
    assert!(site.db.version("v").is_err());
}

#[test]
fn a_package_is_not_committed_over_a_row_that_came_after_its_preview() {
    let (_site, admin) = network();
    let send = |query: &str| {
        admin.send("POST", &format!("/api/packages{query}"), &[], b"tag,height\nP7,7\n")
    };
    let commit = || {
        let previews = good(send("/preview?name=poles.csv"))["previews"].clone();
        format!("?name=poles.csv&expect={}", previews[5]["seen"].as_str().unwrap())
    };
    let query = commit();
    admin.edit("default", &[insert("poles", json!({ "tag": "P7", "height": 1 }))]);
    assert_stale(&send(&query));
    assert_eq!(admin.pole("default", "P7")["height"], 1.0);
    assert_eq!(good(send(&commit()))["updated"], 1);
}

#[test]
fn new_rows_may_draw_other_surrogate_keys_than_their_dry_run() {
    let (site, admin) = network();
    let mut draft = site.db.edit("default").unwrap();
    draft
        .create_table(NewTable::surrogate("pits", vec![Field::new("note", Type::Text)], None))
        .unwrap();
    draft
        .create_table(NewTable::surrogate("lids", vec![Field::new("pit", Type::Int64)], None))
        .unwrap();
    let reference = Rule::References(vec!["pit".into()], "pits".into(), OnDelete::default());
    draft.alter_table("lids", Alteration::Constrain(reference)).unwrap();
    draft.commit("").unwrap();
    let add = |lid_on: &str| {
        json!({ "query": format!("INSERT INTO pits (note) VALUES ('a'), ('b');
            INSERT INTO lids (pit) SELECT fid FROM pits WHERE note = '{lid_on}'") })
    };
    let seen =
        admin.write("/api/execute", with(add("a"), "dry_run", &json!(true)))["replies"][0]["seen"]
            .clone();
    assert_stale(&admin.json("POST", "/api/execute", &with(add("b"), "expect", &seen)));
    assert_eq!(admin.write("/api/execute", with(add("a"), "expect", &seen))["inserted"], 3);
}

#[test]
fn a_column_or_a_view_is_dropped_only_as_it_was_seen() {
    let (_site, admin) = network();
    let sql = |query: &str| good(admin.json("POST", "/api/execute", &json!({ "query": query })));
    sql("CREATE VIEW tall AS SELECT tag FROM poles");
    for (method, path, body, meanwhile) in [
        (
            "POST",
            "/api/execute",
            json!({ "query": "DROP VIEW tall" }),
            "CREATE OR REPLACE VIEW tall AS SELECT district FROM poles",
        ),
        (
            "PATCH",
            "/api/tables/poles",
            json!({ "drop_column": ["height"] }),
            "UPDATE poles SET height = 1 WHERE tag = 'P2'",
        ),
    ] {
        let run = |name, value: &Json| admin.json(method, path, &with(body.clone(), name, value));
        let seen = || {
            let shown = good(run("dry_run", &json!(true)));
            shown.pointer("/replies/0/seen").unwrap_or(&shown["seen"]).clone()
        };
        let early = seen();
        sql(meanwhile);
        assert_stale(&run("expect", &early));
        good(run("expect", &seen()));
    }
}
