//! Secrets, tokens and sign-in codes.

use geostrata_access::{AccountEdit, Accounts, Grant, Role, RowLimit};
use geostrata_model::ErrorKind;
use jiff::SignedDuration;

use crate::{School, refusal};

const HOUR: SignedDuration = SignedDuration::from_hours(1);

#[test]
fn no_file_holds_a_secret_a_token_or_a_code() {
    let school = School::new();
    let added = Accounts(&school.db).add("ana", Role::Reader, None).unwrap();
    let token =
        school.gate.issue(&added.account.key, added.secret.reveal(), HOUR).unwrap().unwrap();
    let code = school.gate.sign_in_code("ana").unwrap();
    let files =
        school.db.path().read_dir().unwrap().flat_map(|it| std::fs::read(it.unwrap().path()));
    let stored = String::from_utf8_lossy(&files.flatten().collect::<Vec<u8>>()).into_owned();
    assert!(stored.contains(&added.account.key));
    let debugged = format!("{added:?}{token:?}{code:?}");
    for secret in [&added.secret, &token.token, &code.token] {
        assert!(!stored.contains(secret.reveal()) && !debugged.contains(secret.reveal()));
    }
}

#[test]
fn a_token_ends_with_its_time_or_its_key_and_a_revoked_one_stays_ended() {
    let school = School::new();
    let (accounts, gate) = (Accounts(&school.db), &school.gate);
    let added = accounts.add("ana", Role::Editor, None).unwrap();
    let issue = |life| gate.issue(&added.account.key, added.secret.reveal(), life).unwrap();
    let (expired, token) = (issue(-HOUR).unwrap().token, issue(HOUR).unwrap().token);
    let role = || gate.session(token.reveal()).unwrap().map(|session| session.role());
    assert!(gate.session(expired.reveal()).unwrap().is_none());
    assert!(gate.redeem(token.reveal(), HOUR).unwrap().is_none());
    assert_eq!(role(), Some(Role::Editor));
    accounts.alter("ANA", AccountEdit { role: Some(Role::Reader), grants: None }).unwrap();
    assert_eq!(role(), Some(Role::Reader));
    accounts.revoke("ana").unwrap();
    assert!(role().is_none() && issue(HOUR).is_none());
    accounts.rotate("ana").unwrap();
    assert!(role().is_none() && issue(HOUR).is_none());
}

#[test]
fn a_secret_opens_only_its_own_key() {
    let school = School::new();
    let [ana, ben] =
        ["ana", "ben"].map(|name| Accounts(&school.db).add(name, Role::Reader, None).unwrap());
    for key in [&ben.account.key, &ana.account.key[..5], "", "ana"] {
        assert!(school.gate.session_of(key, ana.secret.reveal()).unwrap().is_none());
    }
}

#[test]
fn an_account_that_cannot_be_meant_is_refused() {
    let school = School::new();
    let add = |name, role, grants| refusal(Accounts(&school.db).add(name, role, grants));
    let mut misspelt = Grant::new("pupils");
    misspelt.rows.push(RowLimit::new("distrct", vec!["north".into()]));
    assert!(add("ana", Role::Editor, Some(vec![misspelt])).is_some());
    assert_eq!(add("ana", Role::Admin, Some(vec![Grant::new("pupils")])), Some(ErrorKind::Invalid));
    assert_eq!(add("Anonymous", Role::Reader, None), Some(ErrorKind::Invalid));
    assert_eq!(add("ana@example.org", Role::Reader, None), None);
    assert_eq!(add("Ana@example.org", Role::Reader, None), Some(ErrorKind::Refused));
}
