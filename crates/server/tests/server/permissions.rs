//! Every route, for every kind of caller, aimed at things that they may and may not have.
//!
//! Each request has to succeed or be refused as [`lines`] says. A refusal changes nothing, what is
//! hidden is answered like what does not exist, and no answer holds a word that [`world`] has
//! planted out of the caller's sight.
#![expect(clippy::unwrap_used, reason = "a failure here should fail the test")]

mod lines;
mod world;

use std::collections::BTreeSet;

use self::lines::{LINES, Need};
use self::world::{Aim, Caller, PLANTED, Sight, World};
use crate::site::{Answer, Client, Site};

#[test]
fn every_route_has_a_line() {
    let site = Site::new();
    // The router lists its paths only in its debug text, and each path its methods in a 405.
    let text = format!("{:?}", site.server);
    let paths = text.split("): \"").skip(1).filter_map(|rest| rest.split('"').next());
    let mut routes = BTreeSet::new();
    for path in paths.filter(|path| *path != "/{*__private__axum_fallback}") {
        let concrete = path.replace(['{', '}', '*'], "");
        let answer = site.visitor().send("TRACE", &concrete, &[], &[]);
        let methods = answer.header("allow").unwrap_or("ANY").split(',').map(str::trim);
        routes.extend(methods.filter(|&it| it != "HEAD").map(|method| format!("{method} {path}")));
    }
    let route = |line: &str| {
        if line.contains("/api/operations/") {
            return "POST /api/operations/{name}".to_owned();
        }
        line.split(['?', '|'])
            .next()
            .unwrap()
            .trim()
            .replace("clash", "{name}")
            .replace("wells", "{table}")
    };
    let listed: BTreeSet<String> = LINES.iter().map(|(_, line)| route(line)).collect();
    let (missing, stale) = (&routes - &listed, &listed - &routes);
    assert!(missing.is_empty() && stale.is_empty(), "no line: {missing:#?}\nno route: {stale:#?}");
}

/// Whether a request has to succeed; none if it only must not leak.
fn allowed(need: Need, caller: Caller, aim: Aim) -> Option<bool> {
    use Caller::*;
    let known = !matches!(caller, Stranger | Revoked);
    let editor = known && caller != Reader;
    let every_table = matches!(caller, Reader | Editor | Owner | Admin);
    let owner = matches!(caller, Owner | Admin);
    let sees = known && aim.needs().is_none_or(|sight| caller.sees(sight));
    let writes_version =
        editor && sees && aim != Aim::PrivateState && (owner || aim != Aim::Protected);
    Some(match need {
        Need::Nothing => true,
        Need::Discreet => return None,
        Need::Careful if known => return None,
        Need::Account | Need::Careful => known,
        Need::Sight => sees,
        Need::Search => sees || (known && aim == Aim::HiddenRow),
        Need::EveryTable => every_table && sees,
        Need::Editor => editor && sees,
        Need::Version => writes_version,
        Need::Rows => writes_version && caller != ReadOnly,
        Need::Unlimited => writes_version && every_table,
        Need::Owner => owner,
        Need::Admin => caller == Admin,
    })
}

fn send(client: &Client, request: &str) -> Answer {
    let (head, body) = request.split_once(" | ").unwrap_or((request, ""));
    let (method, path) = head.split_once(' ').unwrap();
    if path.contains("/api/operations/") {
        let bundle = [("Content-Type", geostrata_ops::remote::bundle::MEDIA_TYPE)];
        return client.send(method, path, &bundle, format!("{body}\n\n").as_bytes());
    }
    let kind = match body {
        _ if body.contains("\"Feature\"") => "application/geo+json",
        _ if body.starts_with('{') => "application/json",
        _ => "application/octet-stream",
    };
    if path.contains("/feed/live") {
        return client.until_quiet(path);
    }
    client.send(method, path, &[("Content-Type", kind)], body.as_bytes())
}

/// A body without the id that tells one Ed-Fi refusal from the next.
fn without_id(answer: &Answer) -> String {
    let mut text = answer.text();
    text.truncate(text.find("correlationId").unwrap_or(text.len()));
    text
}

/// Sends every line as one caller. Returns the planted words that the answers held.
fn sweep(caller: Caller) -> BTreeSet<&'static str> {
    let world = World::new();
    let (mut site, mut faults, mut found) = (world.site.copy(), Vec::new(), BTreeSet::new());
    let (untouched, mut client) = (world::fingerprint(&site), world.client(&site, caller));
    for &(need, line) in LINES {
        for aim in Aim::of(need, line) {
            let request = world.request(line, need, aim);
            let answer = send(&client, &request);
            let text = format!("{:?} {}", answer.headers, answer.text()).to_lowercase();
            let mut fault = |what: String| {
                faults.push(format!(
                    "{request}\n  {what}: {} {:.300}",
                    answer.status,
                    answer.text()
                ));
            };

            let refusals = match caller {
                Caller::Stranger | Caller::Revoked => &[401][..],
                _ if aim == Aim::PrivateState => &[400, 403, 404],
                _ => &[403, 404],
            };
            match allowed(need, caller, aim) {
                Some(true) if answer.status >= 400 => fault("refused".into()),
                Some(false) if !refusals.contains(&answer.status) => fault("not refused".into()),
                None if answer.status >= 500 => fault("failed".into()),
                _ => {}
            }
            // Ed-Fi's clients fetch the definitions of tables before they have a token.
            let is_public = |word: &str| {
                word == "ztable" && caller == Caller::Stranger && line.contains("/metadata/")
            };
            for (word, sight) in PLANTED {
                if text.contains(word) && !request.contains(word) && !is_public(word) {
                    found.insert(word);
                    if !caller.sees(sight) {
                        fault(format!("shows {word}"));
                    }
                }
            }
            if let Some((hidden, absent)) =
                aim.twin().filter(|(hidden, _)| request.contains(hidden))
                && aim.needs().is_some_and(|sight| !caller.sees(sight))
            {
                let other = send(&client, &request.replace(hidden, absent));
                let shown =
                    |answer: &Answer| (answer.status, without_id(answer).replace(absent, hidden));
                if shown(&other) != shown(&answer) {
                    fault(format!("differs from what is absent, {:?}", shown(&other)));
                }
            }
            let changed = world::fingerprint(&site) != untouched;
            if changed && (answer.status >= 400 || request.starts_with("GET")) {
                fault("changed something".into());
            }
            if changed || line.contains("DELETE /api/session") || line.contains("clash/resolve") {
                site = world.site.copy();
                client = world.client(&site, caller);
            }
        }
    }
    assert!(faults.is_empty(), "{} faults for {caller:?}:\n{}", faults.len(), faults.join("\n"));
    found
}

#[test]
fn a_stranger_gets_no_data() {
    sweep(Caller::Stranger);
}

#[test]
fn a_revoked_account_gets_no_data() {
    sweep(Caller::Revoked);
}

#[test]
fn a_reader_only_reads() {
    sweep(Caller::Reader);
}

#[test]
fn an_editor_keeps_out_of_others_versions() {
    sweep(Caller::Editor);
}

#[test]
fn an_owner_has_their_versions() {
    assert!(sweep(Caller::Owner).contains("zsecret"));
}

#[test]
fn a_grant_keeps_to_its_tables() {
    sweep(Caller::OneTable);
}

#[test]
fn a_read_only_grant_changes_no_row() {
    sweep(Caller::ReadOnly);
}

#[test]
fn a_limited_grant_keeps_to_its_rows() {
    let found = sweep(Caller::SomeRows);
    assert!(PLANTED.iter().all(|(word, sight)| found.contains(word) == (*sight == Sight::Open)));
}

#[test]
fn an_admin_finds_everything_that_was_planted() {
    assert_eq!(sweep(Caller::Admin), BTreeSet::from(PLANTED.map(|(word, _)| word)));
}

#[test]
fn a_token_from_a_private_version_opens_it_to_no_one_else() {
    let world = World::new();
    let [owner, editor] = [Caller::Owner, Caller::Editor].map(|it| world.client(&world.site, it));
    let (rows, documents) = ("/api/tables/wells/rows?", "/data/v3/ed-fi/wells?");
    let cursor = owner.get(&format!("/versions/zsecret{rows}limit=1")).json()["next"].clone();
    let page = owner.get(&format!("/versions/zsecret{documents}limit=1"));
    let head = world.site.db.version("zsecret").unwrap().head;
    let paths = [
        format!("{rows}cursor={}", cursor.as_str().unwrap()),
        format!("{documents}pageSize=50&pageToken={}", page.header("next-page-token").unwrap()),
        format!("{documents}maxChangeVersion={head}"),
        format!("/feed?after={}", head.0 - 1),
    ];
    for path in paths {
        assert!(owner.get(&format!("/versions/zsecret{path}")).text().contains("zvalue"), "{path}");
        for root in ["", "/versions/open", "/versions/zsecret"] {
            let answer = editor.get(&format!("{root}{path}"));
            assert!(answer.status < 500 && !answer.text().contains("zvalue"), "{root}{path}");
        }
    }
}
