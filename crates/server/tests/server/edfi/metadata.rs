//! Discovery, tokens, dependency order and OpenAPI.

use geostrata_access::{Accounts, Grant};
use geostrata_core::{VersionEdit, Visibility};

use super::*;

const DEPENDENCIES: &str = "/metadata/data/v3/dependencies";

#[test]
fn a_token_is_given_for_each_way_of_sending_credentials() {
    let (site, _) = poles(Site::new(), 1);
    let added = Accounts(&site.db).add("vendor", Role::Reader, None).unwrap();
    let (key, secret, visitor) = (&added.account.key, added.secret.reveal(), site.visitor());
    let url = visitor.get("/").json()["urls"]["oauth"].as_str().unwrap().to_owned();
    let form = |secret: &str| {
        let form = format!("grant_type=client_credentials&client_id={key}&client_secret={secret}");
        visitor.send("POST", &url, &[], form.as_bytes())
    };
    let body = json!({
        "grant_type": "client_credentials", "client_id": key, "client_secret": secret, "scope": "9",
    });
    let (by_form, by_json) = (form(secret).json(), visitor.json("POST", &url, &body).json());
    assert_eq!((&by_json["scope"], &by_form["token_type"]), (&json!("9"), &json!("bearer")));
    assert!(by_form["expires_in"].as_u64().unwrap() >= 1800);
    let mut client = site.visitor();
    client.token = by_form["access_token"].as_str().map(str::to_owned);
    assert_eq!(client.get(POLES).status, 200);
    assert_problem(&form("wrong"), 401, "security:authentication");
    assert_eq!(visitor.send("POST", &url, &[], b"grant_type=password").status, 400);
}

#[test]
fn parents_come_first_in_json_and_graphml() {
    let site = Site::new();
    school_tables(&site.db);
    let listed = site.visitor().get(DEPENDENCIES);
    assert_eq!(each(&listed, "resource"), json!(["/ed-fi/schools", "/sample/enrolments"]));
    assert_eq!(each(&listed, "order"), json!([1, 2]));
    let graph = site.visitor().send("GET", DEPENDENCIES, &[("Accept", "application/graphml")], b"");
    let edge = r#"<edge source="/ed-fi/schools" target="/sample/enrolments"/>"#;
    assert_eq!(graph.text().matches(edge).count(), 1);
}

#[test]
fn openapi_has_identities_references_and_nested_schemas() {
    let site = Site::new();
    school_tables(&site.db);
    let index = site.visitor().get("/metadata/").json();
    let document = site.visitor().get(index[1]["endpointUri"].as_str().unwrap()).json();
    let schemas = &document["components"]["schemas"];
    assert_eq!(schemas["sample_enrolment"]["required"], json!(["schoolReference", "student"]));
    assert_eq!(schemas["edFi_school"]["properties"]["schoolId"]["x-Ed-Fi-isIdentity"], true);
    let text = document.to_string();
    let pointers = text.split("\"$ref\":\"#").skip(1).map(|rest| rest.split('"').next().unwrap());
    assert!(pointers.clone().any(|pointer| pointer.ends_with("edFi_schoolGrade")));
    pointers.for_each(|pointer| assert!(document.pointer(pointer).is_some(), "{pointer}"));
}

#[test]
fn metadata_shows_no_private_version_and_keeps_to_grants() {
    let (site, _) = poles(Site::new(), 1);
    school_tables(&site.db);
    let visitor = site.visitor();
    let paths = ["/", "/metadata", DEPENDENCIES, "/metadata/data/v3/resources/swagger.json"];
    let answers = || {
        paths.map(|path| {
            let answer = visitor.get(&format!("/versions/plan{path}"));
            (answer.status, answer.json().get("detail").cloned().unwrap_or(answer.json()))
        })
    };
    let missing = answers();
    site.db.create_version("plan", "default", "").unwrap();
    assert_ne!(answers(), missing);
    let private = VersionEdit { visibility: Some(Visibility::Private), ..Default::default() };
    site.db.alter_version("plan", private).unwrap();
    assert_eq!(answers(), missing);
    let limited = site.user("lim", Role::Reader, Some(vec![Grant::new("poles")]));
    assert_eq!(each(&limited.get(DEPENDENCIES), "resource"), json!(["/ed-fi/poles"]));
}

#[test]
fn metadata_needs_a_token_on_a_server_that_others_reach() {
    use geostrata_server::Config;
    let public = Config { public_url: Some("https://gis.example.org".into()), ..Config::default() };
    for (config, status) in [
        (Config { open_metadata: Some(true), ..public.clone() }, 200),
        (public, 401),
        (Config { hosts: vec!["gis.example.org".into()], ..Config::default() }, 401),
        (Config { open_metadata: Some(false), ..Config::default() }, 401),
    ] {
        let (site, client) = poles(Site::with(config), 1);
        for path in [DEPENDENCIES, "/metadata/data/v3/resources/swagger.json"] {
            let answer = site.visitor().get(path);
            assert_eq!((answer.status, answer.text().contains("poles")), (status, status == 200));
            assert!(client.get(path).text().contains("poles"));
        }
    }
}
