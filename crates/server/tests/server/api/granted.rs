//! SQL that writes, and imports, by accounts that have only some tables or rows.

use geostrata_access::{Grant, Role};
use geostrata_core::{Alteration, Rule};
use geostrata_ops::remote::bundle::MEDIA_TYPE;
use serde_json::json;

use super::{good, network, northerner, update};
use crate::site::Client;

#[test]
fn a_statement_reads_and_changes_only_the_accounts_rows() {
    let (site, admin) = network();
    let north = northerner(&site);
    let run = |query: &str| north.json("POST", "/api/execute", &json!({ "query": query }));
    let done = good(run("UPDATE poles SET height = 1; SELECT count(*) AS n FROM poles"));
    assert_eq!([&done["updated"], &done["replies"][0]["rows"][0]["n"]], [2, 2]);
    assert_eq!(admin.pole("default", "P3")["height"], 9.0);

    let newest = site.db.newest_state().unwrap();
    let refused = [
        ("UPDATE poles SET district = 'south' WHERE tag = 'P2'", 403),
        ("INSERT INTO poles (tag, district) VALUES ('P8', 'south')", 403),
        (
            "BEGIN; INSERT OR REPLACE INTO poles (tag, district) VALUES ('P3', 'north'); SELECT * FROM poles; ROLLBACK",
            403,
        ),
        ("DELETE FROM units", 404),
        ("UPDATE poles SET district = (SELECT max(tag) FROM units)", 404),
        ("CREATE VIEW tall AS SELECT * FROM poles", 403),
    ];
    for (query, status) in refused {
        let answer = run(query);
        assert_eq!(answer.status, status, "{query}: {}", answer.text());
    }
    assert_eq!(site.db.newest_state().unwrap(), newest);
}

#[test]
fn an_import_needs_every_row_of_its_table_and_no_other_table() {
    let (site, _admin) = network();
    let crew = site.user("crew", Role::Editor, Some(vec![Grant::new("units")]));
    let units = b"tag,pole\nT1,P1\nT2,P2\n";
    assert_eq!(good(crew.send("POST", "/api/import?name=units.csv", &[], units))["inserted"], 1);
    for client in [&crew, &northerner(&site)] {
        for name in ["poles", "absent"] {
            let path = format!("/api/import?name={name}.csv&dry_run=true&force=true");
            assert_eq!(client.send("POST", &path, &[], b"tag\nP1\n").status, 403);
        }
    }
}

#[test]
fn a_request_reaches_only_the_files_that_came_with_it() {
    let (site, admin) = network();
    let folder = tempfile::tempdir().unwrap();
    let [input, output] = ["private.csv", "out.csv"].map(|name| folder.path().join(name));
    std::fs::write(&input, "tag\nA\n").unwrap();
    let send = |verb: &str, request, files, rest: &str| {
        let head = json!({ "request": request, "wording": "python", "files": files });
        let path = format!("/api/operations/{verb}");
        admin.send(
            "POST",
            &path,
            &[("Content-Type", MEDIA_TYPE)],
            format!("{head}\n{rest}").as_bytes(),
        )
    };
    assert_eq!(send("import", json!({ "file": input }), json!([]), "\n").status, 404);
    assert_eq!(send("backup", json!({ "to": output }), json!([]), "\n").status, 409);
    let export = send("exportTable", json!({ "table": "units", "out": output }), json!([]), "\n");
    assert!(export.text().contains("T1,P1") && !output.exists());

    let import = |path, rest| {
        send(
            "import",
            json!({ "file": "a.csv" }),
            json!([{ "of": 0, "path": path, "size": 6 }]),
            rest,
        )
    };
    for path in [json!(["..", "a.csv"]), json!([output]), json!([])] {
        assert_eq!(import(path, "tag\nA\n\n").status, 400);
    }
    for cut_short in ["tag\n", "tag\nA\n"] {
        assert_eq!(import(json!(["a.csv"]), cut_short).status, 400);
    }
    assert_eq!(site.db.newest_state().unwrap().0, 1);
    assert_eq!(import(json!(["a.csv"]), "tag\nA\n\n").status, 200);
}

#[test]
fn keeping_ones_own_side_never_undoes_a_row_of_someone_else() {
    let (site, admin) = network();
    let mut draft = site.db.edit("default").unwrap();
    draft.alter_table("poles", Alteration::Constrain(Rule::Unique(vec!["place".into()]))).unwrap();
    draft.commit("One pole to a place").unwrap();
    let north = northerner(&site);
    north.branch("v");
    let place = json!({ "place": "POINT (5 5)" });
    north.edit("v", &[update("P1", place.clone())]);
    admin.edit("default", &[update("P3", place)]);
    for (verb, body) in
        [("reconcile", json!({"favor": "edit"})), ("resolve", json!({"keep": "edit"}))]
    {
        let answer = north.json("POST", &format!("/api/versions/v/{verb}"), &body);
        assert_eq!(answer.status, 403, "{verb}: {}", answer.text());
    }
    good(north.json("POST", "/api/versions/v/reconcile", &json!({"favor": "target"})));
    assert_eq!(admin.pole("v", "P3"), admin.pole("default", "P3"));
}

#[test]
fn the_record_of_an_export_opens_no_private_version() {
    let (site, _admin) = network();
    let [owner, other] = ["owner", "other"].map(|name| site.user(name, Role::Editor, None));
    good(owner.json("POST", "/api/versions", &json!({"name": "plans", "visibility": "private"})));
    owner.edit("plans", &[update("P1", json!({ "height": 4242 }))]);
    let file = owner.get("/api/tables/poles/export?at=plans&format=geojson&columns=tag,district");
    let file = file.text().replace("north", "east");
    let send = |client: &Client, route: &str| {
        let path = format!("/api/{route}?name=poles.geojson&dry_run=true");
        client.send("POST", &path, &[], file.as_bytes()).text()
    };
    assert!(send(&owner, "import").contains("plans"));
    assert!(send(&other, "import").contains("there is no state"));
}
