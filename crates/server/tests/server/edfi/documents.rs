//! Reading and writing single documents.

use super::*;

#[test]
fn a_document_is_posted_replaced_and_deleted_under_its_etag() {
    let (_site, ann) = poles(Site::new(), 0);
    let made = ann.json("POST", POLES, &json!({ "tag": 7, "land_use": "farm" }));
    assert_eq!((made.status, made.header("etag"), made.text()), (201, Some("\"2\""), "".into()));
    let at = made.header("location").unwrap();
    let read = ann.get(at).json();
    assert_eq!(at, format!("{}{POLES}/{}", ann.base, read["id"].as_str().unwrap()));
    assert_eq!((&read["land_use"], &read["_etag"]), (&json!("farm"), &json!("2")));
    assert_eq!(ann.send("GET", at, &[("If-None-Match", "\"2\"")], b"").status, 304);

    let same = ann.json("POST", POLES, &json!({ "tag": 7, "land_use": "farm" }));
    assert_eq!((same.status, same.header("etag")), (200, Some("\"2\"")));
    let put = |tag| ann.send("PUT", at, &[("If-Match", tag)], br#"{"tag": 7}"#);
    let replaced = put("\"2\"");
    assert_eq!((replaced.status, replaced.header("etag")), (204, Some("\"3\"")));
    assert!(ann.get(at).json().get("land_use").is_none());
    for stale in ["\"2\"", "nonsense"] {
        assert_problem(&put(stale), 412, "optimistic-lock-failed");
    }
    assert_eq!(ann.send("DELETE", at, &[("If-Match", "2")], b"").status, 412);
    assert_eq!(ann.send("DELETE", at, &[("If-Match", "3")], b"").status, 204);
    for method in ["GET", "DELETE"] {
        assert_problem(&ann.send(method, at, &[], b""), 404, "not-found");
    }
    assert_problem(&put("*"), 404, "not-found");
}

#[test]
fn wrong_requests_get_edfi_problems_and_change_nothing() {
    let (site, ann) = poles(Site::new(), 1);
    let item = format!("{POLES}/{}", ann.get(POLES).json()[0]["id"].as_str().unwrap());
    let invalid = [
        (r#"{"tag": 1, "id": "00000000000000000000000000000000"}"#, "$.id"),
        (r#"{"land_use": "farm"}"#, "$.tag"),
        (r#"{"tag": 1.5}"#, "$.tag"),
        (r#"{"tag": 1, "tag": 2}"#, "$.tag"),
        (r#"{"tag": 1, "colour": "red"}"#, "$.colour"),
    ];
    for (body, path) in invalid {
        for (method, at) in [("POST", POLES), ("PUT", &item)] {
            let answer = ann.send(method, at, &[], body.as_bytes());
            assert_problem(&answer, 400, "bad-request:data-validation-failed");
            assert!(answer.json()["validationErrors"][path].is_array(), "{}", answer.text());
        }
    }
    for body in [&b"[]"[..], b"{", b"\xff", b""] {
        assert_problem(&ann.send("POST", POLES, &[], body), 400, "bad-request");
    }
    for (method, at) in [("PUT", POLES), ("DELETE", POLES), ("POST", &item)] {
        let answer = ann.send(method, at, &[], b"{}");
        assert_problem(&answer, 405, "method-not-allowed");
        assert!(answer.header("allow").unwrap().contains("GET"));
    }
    let frozen = ann.send("POST", POLES, &[("Use-Snapshot", "True")], br#"{"tag": 2}"#);
    assert_eq!((frozen.status, frozen.header("allow")), (405, Some("GET")));
    assert_problem(&ann.get(&format!("{POLES}/short")), 404, "not-found");
    assert_problem(&ann.get("/data/v3/ed-fi/wires"), 404, "not-found");
    assert_problem(&site.visitor().get(POLES), 401, "security:authentication");
    let reader = site.user("rob", Role::Reader, None);
    assert_problem(&reader.json("POST", POLES, &json!({})), 403, "security:authorization");
    assert_eq!(site.db.newest_state().unwrap().0, 1);
}

#[test]
fn every_type_and_name_comes_back_exactly() {
    let site = Site::new();
    let columns = [
        ("id", "integer", "9223372036854775807"),
        ("say \"é\"\n", "text", r#""a\"\\\n\u0000""#),
        ("empty", "text", r#""""#),
        ("exact", "decimal(38,10)", "1234567890123456789012345678.0000000001"),
        ("float", "number", r#""NaN""#),
        ("small", "float32", "0.1"),
        ("flag", "boolean", "false"),
        ("bytes", "binary", r#""\\x00ff""#),
        ("day", "date", r#""2024-02-29""#),
        ("time", "time", r#""23:59:59.000001""#),
        ("local", "timestamp", r#""2024-02-29T01:02:03""#),
        ("instant", "instant", r#""2024-02-29T01:02:03.5Z""#),
        ("limit", "json", r#"{"n":[12345678901234567890123,null]}"#),
        ("shape", "geometry", r#"{"type":"Point","coordinates":[0.1,2,3]}"#),
        ("arc", "geometry", r#""CIRCULARSTRING (0 0, 1 1, 2 0)""#),
    ];
    edit(&site.db, "default", |draft| {
        let fields = columns.iter().map(|(name, ty, _)| Field::new(*name, ty.parse().unwrap()));
        draft.create_table(NewTable::natural("a b/é?", fields.collect(), &["id"])).unwrap();
    });
    let member = |(name, _, json): &(&str, &str, &str)| {
        format!("{}:{json}", json!(if *name == "id" { "ownId" } else { name }))
    };
    let members = columns.iter().map(member).collect::<Vec<_>>().join(",");
    let ann = site.user("ann", Role::Editor, None);
    let listed = ann.get("/metadata/data/v3/dependencies").json();
    let path = format!("/data/v3{}", listed[0]["resource"].as_str().unwrap());
    let made = ann.send("POST", &path, &[], format!("{{{members}}}").as_bytes());
    assert_eq!(made.status, 201, "{}", made.text());
    let text = ann.get(made.header("location").unwrap()).text();
    assert!(text.contains(&format!(",{members},\"_etag\"")), "{text}");
    assert_eq!(ann.get(&format!("{path}?ownId=9223372036854775807")).text(), format!("[{text}]"));
    assert_eq!(ann.get(&format!("{path}?ownId=9223372036854775806")).text(), "[]");

    let (_folder, copy) = pulling::database();
    pulling::pull_all(&site, &copy);
    pulling::assert_equal(&site.db, &copy);
}

#[test]
fn a_surrogate_key_is_drawn_and_kept() {
    let site = Site::new();
    edit(&site.db, "default", |draft| {
        let fields = vec![Field::new("note", Type::Text)];
        draft.create_table(NewTable::surrogate("poles", fields, None)).unwrap();
    });
    let ann = site.user("ann", Role::Editor, None);
    let made = ann.json("POST", POLES, &json!({ "note": "a" }));
    assert_eq!(
        ann.json("PUT", made.header("location").unwrap(), &json!({ "note": "b" })).status,
        204
    );
    let all = ann.get(POLES);
    assert_eq!((each(&all, "fid"), each(&all, "note")), (json!([1]), json!(["b"])));
}

#[test]
fn references_are_nested_checked_and_follow_a_key_change() {
    let site = Site::new();
    school_tables(&site.db);
    let ann = site.user("ann", Role::Editor, None);
    let (schools, enrolments) = ("/data/v3/ed-fi/schools", "/data/v3/sample/enrolments");
    let school = |id: i64| json!({ "schoolId": id, "name": "North", "grades": [{ "level": "9" }] });
    let made = ann.json("POST", schools, &school(1));
    let at = made.header("location").unwrap();
    let enrolment = |id: i64| {
        let school = json!({ "schoolId": id, "link": { "rel": "passed over" } });
        json!({ "student": "007", "schoolReference": school, "nextSchoolReference": school })
    };
    let orphan = ann.json("POST", enrolments, &enrolment(2));
    assert_problem(&orphan, 409, "data-conflict:unresolved-reference");
    let child = ann.json("POST", enrolments, &enrolment(1));
    assert_problem(&ann.send("DELETE", at, &[], b""), 409, "data-conflict:dependent-item-exists");
    let nameless = ann.json("POST", schools, &json!({ "schoolId": 3 })).json();
    assert_eq!(nameless["validationErrors"], json!({ "$.name": ["a value is required"] }));
    let long = ann.json("POST", schools, &json!({ "schoolId": 3, "name": "Nörths" })).json();
    assert_eq!(long["validationErrors"], json!({ "$.name": ["it may have at most 5 characters"] }));

    assert_eq!(ann.json("PUT", at, &school(5)).status, 204);
    let moved = ann.get(child.header("location").unwrap()).json();
    let href = at.split_once("/data/v3").unwrap().1;
    let reference = json!({ "schoolId": 5, "link": { "rel": "School", "href": href } });
    assert_eq!([&moved["schoolReference"], &moved["nextSchoolReference"]], [&reference; 2]);
    assert_eq!(ann.get(at).json()["grades"], school(5)["grades"]);
    assert_eq!(each(&ann.get(&format!("{enrolments}?nextSchoolId=5")), "student"), json!(["007"]));
    let change = &ann.get(&format!("{enrolments}/keyChanges?minChangeVersion=4")).json()[0];
    let key = |id: i64| json!({ "student": "007", "schoolId": id });
    let expected = json!({
        "id": moved["id"], "changeVersion": 4, "oldKeyValues": key(1), "newKeyValues": key(5),
    });
    assert_eq!(change, &expected);

    assert_eq!(ann.json("POST", schools, &school(6)).status, 201);
    assert_problem(&ann.json("PUT", at, &school(6)), 409, "data-conflict:non-unique-identity");
}
