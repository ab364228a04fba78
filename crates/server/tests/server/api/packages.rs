//! Uploads and batches.

use geostrata_access::Role;
use geostrata_server::{Config, Limits};
use serde_json::json;

use super::{each, good, network, network_on, northerner};
use crate::site::{Answer, Client, Site};

const POLES: &str = "tag,height\nP1,12\nP7,7\n";

fn upload(client: &Client, query: &str, text: &str) -> Answer {
    let kind = [("Content-Type", "application/octet-stream")];
    client.send("POST", &format!("/api/packages{query}"), &kind, text.as_bytes())
}

#[test]
fn a_preview_tries_each_commit_type_and_leaves_nothing() {
    let (site, admin) = network();
    let all = good(upload(&admin, "/preview?name=poles.csv", POLES));
    let previews = &all["previews"];
    assert_eq!([&all["default"], &previews[5]["commit_type"]], ["insert-and-update"; 2]);
    assert_eq!(each(previews, "inserted"), json!([1, 0, 0, 0, 1, 1, 1]));
    assert_eq!(each(previews, "updated"), json!([0, 0, 1, 1, 0, 1, 1]));
    assert_eq!(each(previews, "rejected"), json!([1, 0, 0, 0, 0, 0, 0]));
    assert_eq!(
        (site.db.newest_state().unwrap().0, &admin.read("/api/batches")["total"]),
        (1, &json!(0))
    );
}

#[test]
fn a_package_is_rejected_by_row_and_column_then_accepted_then_reverted() {
    let (site, admin) = network();
    let lab = site.user("lab", Role::Editor, None);
    let send = |depth| {
        good(upload(
            &lab,
            "?name=wells.csv&format=wells",
            &format!("sys_loc_code,total_depth\nW1,{depth}\n"),
        ))
    };
    let rejected = send("deep");
    let fault = &rejected["errors"][0];
    assert_eq!(
        [&rejected["outcome"], &fault["file"], &fault["column"]],
        ["rejected", "wells.csv", "total_depth"]
    );
    assert_eq!(fault["line"], 2);
    let accepted = send("30");
    assert_eq!([&accepted["outcome"], &accepted["submitter"]], ["committed", "lab"]);
    assert_eq!(admin.read("/api/batches/1")["errors"], rejected["errors"]);
    assert_eq!(lab.write("/api/batches/2/revert", json!({}))["deleted"], 1);
    assert_eq!(each(&admin.read("/api/batches")["batches"], "reverted_by"), json!([[3], []]));
    assert_eq!(admin.read("/api/formats")["formats"][0]["added"], true);
}

#[test]
fn no_answer_names_a_folder_of_the_server() {
    let (_site, admin) = network();
    let folder = std::env::temp_dir().join("").to_string_lossy().into_owned();
    for name in [
        "poles.zip",
        "poles.gpkg",
        "poles.parquet",
        "poles.xlsx",
        "poles.shp",
        "poles.what",
        "nothing.csv",
    ] {
        for route in ["", "/preview"] {
            let text =
                good(upload(&admin, &format!("{route}?name={name}"), "tag\n\"P1")).to_string();
            assert!(text.contains("\"failure\":\"") && !text.contains(&folder), "{text}");
        }
    }
    assert!(!admin.get("/api/batches").text().contains(&folder));
    for name in ["..%2Fpoles.csv", "%2Fpoles.csv", "..", "", "a%5Cb.csv", "a%00.csv"] {
        assert_eq!(upload(&admin, &format!("?name={name}"), "").status, 400, "{name}");
    }
}

#[test]
fn an_upload_has_its_own_limit_and_needs_an_editor_of_every_table() {
    let limits = Limits { body: 10, upload: POLES.len(), ..Limits::default() };
    let (site, admin) = network_on(Site::with(Config { limits, ..Config::default() }));
    for route in ["?name=poles.csv", "/preview?name=poles.csv"] {
        assert_eq!(upload(&admin, route, POLES).status, 200);
        assert_eq!(upload(&admin, route, &format!("{POLES}\n")).status, 413);
    }
    for client in [site.user("reader", Role::Reader, None), northerner(&site)] {
        assert_eq!(upload(&client, "?name=poles.csv", "").status, 403);
    }
}

#[test]
fn the_batches_of_a_private_version_are_private() {
    let (site, admin) = network();
    admin.write("/api/versions", json!({ "name": "takeover", "visibility": "private" }));
    for text in [POLES, "tag,height\nP1,tall\n"] {
        good(upload(&admin, "?name=poles.csv&version=takeover", text));
    }
    let other = site.user("ed", Role::Editor, None);
    assert_eq!(
        (&other.read("/api/batches")["total"], other.get("/api/batches/1").status),
        (&json!(0), 404)
    );
    let again = good(upload(&other, "?name=poles.csv", POLES));
    assert_eq!([&again["loaded_before"], &again["notices"]], [&json!([]); 2]);
    assert!(admin.get("/api/batches/3").text().contains("takeover"));
    assert!(!other.get("/api/batches").text().contains("takeover"));
}

#[test]
fn an_answer_lists_ten_thousand_rejected_rows() {
    let (_site, admin) = network();
    let rows = String::from_iter((0..10_001).map(|number| format!("N{number}\n")));
    let text = format!("tag\n{rows}");
    good(upload(&admin, "?name=poles.csv", &text));
    let preview = good(upload(&admin, "/preview?name=poles.csv", &text))["previews"][0].take();
    let loaded = good(upload(&admin, "?name=poles.csv&commit_type=insert-only", &text));
    for answer in [preview, loaded] {
        assert_eq!(answer["rejected"], 10_001);
        assert_eq!(answer["rejected_rows"].as_array().unwrap().len(), 10_000);
    }
    assert_eq!(admin.read("/api/batches/2")["rejected_rows"].as_array().unwrap().len(), 100);
}

#[test]
fn the_answer_to_a_damaged_upload_names_no_temporary_folder() {
    let (_site, admin) = network();
    let folder = std::env::temp_dir().to_string_lossy().into_owned();
    for extension in ["csv", "gpkg", "zip", "xlsx", "parquet", "geojson", "shp"] {
        let text = upload(&admin, &format!("?name=poles.{extension}"), "junk\0").text();
        assert!(text.contains("rejected") && !text.contains(&folder), "{text}");
    }
}
