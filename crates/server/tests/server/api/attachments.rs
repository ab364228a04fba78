//! Attachments over HTTP.

use serde_json::json;

use super::{network, northerner};

#[test]
fn a_file_goes_up_and_comes_back_as_a_download_whatever_it_claims_to_be() {
    let (site, admin) = network();
    let north = northerner(&site);
    let page = "<script>alert(1)</script>".repeat(4000);
    let add = "/api/attachments?table=poles&key=P1&name=map.html&content_type=text/html";
    let added = north.send("POST", add, &[], page.as_bytes());
    let expected = json!({
        "id": "1", "name": "map.html", "content_type": "text/html", "bytes": page.len(),
        "stored_in": "poles__ATTACH",
    });
    assert_eq!((added.status, &added.json()["attachment"]), (201, &expected));
    assert_eq!(
        north.get("/api/attachments?table=poles&key=P1").json()["attachments"],
        json!([expected])
    );

    let content = "/api/attachments/content?table=poles&key=P1&attachment=1";
    let got = north.get(content);
    assert!(got.body == page.as_bytes());
    for (header, value) in [
        ("content-type", "application/octet-stream"),
        ("content-disposition", "attachment; filename=\"map.html\""),
        ("x-content-type-options", "nosniff"),
        ("content-security-policy", "sandbox; default-src 'none'"),
    ] {
        assert_eq!(got.header(header), Some(value));
    }

    // An import or an edit can store any name.
    let values = json!({ "ATT_NAME": "../a\"\r\nX: y.\"b" });
    let edit =
        json!({ "operation": "update", "table": "poles__ATTACH", "key": "1", "values": values });
    assert_eq!(admin.json("POST", "/api/edits", &json!({ "edits": [edit] })).status, 200);
    let got = north.get(content);
    let offered = got.header("content-disposition").unwrap();
    assert!(offered.starts_with("attachment; filename=\"___a___X__y__b\";"), "{offered}");
    assert_eq!(north.get(&format!("{content}&out=/tmp/x")).status, 400);
    assert_eq!(north.send("POST", &format!("{add}&file_name=../x"), &[], b"x").status, 400);

    let delete = "/api/attachments?table=poles&key=P1&attachment=1";
    assert_eq!(north.send("DELETE", delete, &[], &[]).status, 200);
    assert_eq!(north.get(content).status, 404);
    assert!(north.get(&format!("{content}&at=default@2")).body == page.as_bytes());
}
