use geostrata_access::{Accounts, Gate, Grant, Role, RowLimit};
use geostrata_core::Visibility;
use geostrata_model::{ErrorKind, Field, Type};
use geostrata_sql::Sql;

use crate::site::{Site, ask, refusal};

pub fn account(site: &Site, role: Role, grants: Option<Vec<Grant>>) -> Sql {
    let (added, gate) =
        (Accounts(&site.db).add("kim", role, grants).unwrap(), Gate::new(site.db.clone()));
    let life = jiff::SignedDuration::from_hours(1);
    let issued = gate.issue(&added.account.key, added.secret.reveal(), life).unwrap().unwrap();
    Sql::new(gate.session(issued.token.reveal()).unwrap().unwrap())
}

#[test]
fn hidden_rows_are_neither_shown_nor_tested() {
    let site = Site::new();
    site.define("secrets", vec![Field::new("id", Type::Int64)], &["id"]);
    site.run("UPDATE poles SET height = 1; INSERT INTO secrets VALUES (1)");
    let mut grant = Grant::new("poles");
    grant.rows = vec![RowLimit::new("owner", vec!["city".into()])];
    let sql = account(&site, Role::Reader, Some(vec![grant]));
    // On any other row this would fail, and the error would quote that row.
    let probe = "CAST(replace(tag, 'P1', '1') AS INT) = 1";
    assert!(
        refusal(&site.sql, &format!("SELECT tag FROM poles WHERE {probe}"))
            .message()
            .contains("P2")
    );
    for (query, expected) in [
        (format!("SELECT tag FROM poles WHERE {probe}"), "P1"),
        (format!("SELECT tag FROM poles@default@2 WHERE tag = 'P2' AND {probe}"), ""),
        (
            format!("SELECT tag FROM poles WHERE ST_DWithin(geom, 'POINT(0 0)', 99) AND {probe}"),
            "P1",
        ),
        (
            "SELECT b.tag FROM (SELECT ST_Point(10, 0) AS g) a JOIN poles b
             ON ST_DWithin(a.g, b.geom, 99) AND CAST(replace(tag, 'P1', '1') AS INT) < ST_X(g)"
                .into(),
            "P1",
        ),
        ("SELECT count(*) FROM poles a JOIN poles b ON ST_DWithin(a.geom, b.geom, 99)".into(), "1"),
        ("SELECT tag FROM poles ORDER BY geom <-> 'POINT(10 10)' LIMIT 3".into(), "P1"),
        (format!("SELECT tag FROM diff('poles', 'default@2', 'default') WHERE {probe}"), "P1"),
        (format!("SELECT tag FROM history('poles') WHERE {probe}"), "P1;P1"),
        ("SELECT count(*) FROM history('poles', 'P2')".into(), "0"),
        ("SELECT count(*) FROM poles".into(), "1"),
        ("SELECT sum(inserted), sum(updated) FROM strata.states".into(), "1,1"),
        ("SELECT name FROM strata.tables".into(), "Poles"),
    ] {
        assert_eq!(ask(&sql, &query), expected, "{query}");
    }
    for query in [
        "SELECT * FROM secrets",
        "SELECT * FROM diff('secrets', 'default@1', 'default')",
        "SELECT * FROM history('secrets')",
    ] {
        assert_eq!(refusal(&sql, query).kind(), ErrorKind::NotFound, "{query}");
    }
    assert_eq!(refusal(&sql, "SELECT * FROM strata.batches").kind(), ErrorKind::Forbidden);
    assert_eq!(refusal(&sql, "DELETE FROM poles").kind(), ErrorKind::Forbidden);
}

#[test]
fn a_message_that_may_quote_hidden_rows_is_withheld() {
    let site = Site::new();
    let mut grant = Grant::new("poles");
    grant.rows = vec![RowLimit::new("owner", vec!["city".into()])];
    let sql = account(&site, Role::Reader, Some(vec![grant]));
    let cut_off = format!("{:-<200}", "SELECT 'secret' ");
    for (message, is_shown) in [
        ("update Poles set owner = 'secret' where tag = 'P3'", false),
        ("/* fix */ DELETE poles WHERE tag = 'secret'", false),
        ("INSERT INTO poles VALUES ('secret')", false),
        (&cut_off, false),
        (&format!("{cut_off}…"), false),
        ("Delete poles secret", false),
        ("Update the heights after the storm", true),
    ] {
        site.sql.execute("UPDATE poles SET height = height + 1", message).unwrap();
        for source in ["strata.states", "history('poles')", "history('poles', 'P1')"] {
            let query = format!("SELECT message FROM {source} ORDER BY moment DESC LIMIT 1");
            assert_eq!(ask(&sql, &query), if is_shown { message } else { "" }, "{source}");
            assert_eq!(site.ask(&query), message);
        }
    }
}

#[test]
fn a_private_version_is_not_there() {
    let site = Site::new();
    let at = site.db.reference("default").unwrap();
    site.db.create_version_at("mine", &at, "", Visibility::Private).unwrap();
    site.sql.clone().at("mine").execute("DELETE FROM poles", "").unwrap();
    let sql = account(&site, Role::Editor, None);
    assert_eq!(ask(&sql, "SELECT name FROM strata.versions"), "default");
    assert_eq!(ask(&sql, "SELECT count(*) FROM poles@default@3"), "4");
    for from in [
        "poles@mine",
        "poles@mine@3",
        "diff('poles', 'default', 'mine')",
        "conflicts('mine')",
        "states('mine')",
    ] {
        assert!(sql.query(&format!("SELECT * FROM {from}")).is_err(), "{from}");
    }
}
