//! Rules, and what an account with only some rows is told of their violations.

use serde_json::json;

use super::{insert, network, northerner};

#[test]
fn violations_among_other_rows_stop_a_post_and_are_not_described() {
    let (site, admin) = network();
    let north = northerner(&site);
    let pole = |tag, district, place| {
        insert("poles", json!({ "tag": tag, "district": district, "place": place }))
    };
    admin.edit("default", &[pole("P4", "south", "POINT (500000 0)")]);
    admin.write("/api/rules", json!({ "name": "apart", "no_overlap": "poles" }));
    let query = "SELECT a.tag, b.tag AS near FROM poles a JOIN poles b
                 ON ST_DWithin(a.place, b.place, 5) AND a.tag < b.tag";
    admin.write("/api/rules", json!({ "name": "spaced", "query": query }));
    let old = &admin.read("/api/violations?rule=apart")["violation_details"][0];
    admin.write("/api/rules/apart/accept", json!({ "ids": [old["id"]], "reason": "P3 stays" }));

    north.branch("work");
    north.edit(
        "work",
        &[pole("P5", "north", "POINT (500000 0)"), pole("P6", "north", "POINT (0 0)")],
    );
    let review = "/api/diff?to=work&as_posted=true";
    assert_eq!(admin.read(review)["violations"], 6);
    let refused = north.json("POST", "/api/versions/work/post", &json!({}));
    assert_eq!(refused.status, 409);
    let shown = north.read(review);
    assert_eq!(shown["violation_details"][0]["map"]["coordinates"], json!([0, 0]));
    // Its own pair under each rule, and for each rule that there is more.
    assert_eq!(shown["violations"], 4);
    assert_eq!(north.read("/api/violations?at=work")["violations"], 2);
    let dry_run = north.write("/api/versions/work/post", json!({ "dry_run": true }));
    assert_eq!(dry_run["violations"], 4);

    let reads = [
        "/api/rules",
        "/api/schema",
        "/api/log",
        "/api/diff?from=default@1",
        "/api/violations?at=work&with_exceptions=true",
        "/api/violations/export?at=work&with_exceptions=true&format=csv",
    ];
    let answers = reads.map(|path| north.get(path)).map(|it| (it.status, it.text()));
    let others = [refused.text(), shown.to_string(), dry_run.to_string()];
    assert!(answers.iter().all(|(status, _)| *status == 200), "{answers:?}");
    for text in answers.map(|(_, text)| text).into_iter().chain(others) {
        assert!(["P3", "P4", "500000 0"].iter().all(|word| !text.contains(word)), "{text}");
    }
    assert_eq!(north.json("DELETE", "/api/rules/apart?version=work", &json!({})).status, 403);
}
