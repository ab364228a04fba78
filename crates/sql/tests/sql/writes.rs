use std::time::Duration;

use geostrata_core::{Alteration, Counts, NewTable, Rule, Timeouts};
use geostrata_model::{ErrorKind, Field, OnDelete, StateId, Type};
use geostrata_sql::{Reply, Script};

use crate::site::{Site, refusal, text};

fn totals(counts: Counts) -> [u64; 3] {
    [counts.inserted, counts.updated, counts.deleted]
}

#[test]
fn a_text_makes_one_state_and_sees_its_own_changes() {
    let site = Site::new();
    let done = site.run(
        "INSERT INTO poles (tag, height) SELECT 'N' || tag, height FROM poles WHERE height > 8;
         UPDATE poles p SET height = p.height * 2, owner = tag WHERE height > 10;
         DELETE FROM poles WHERE height IS NULL;
         SELECT tag, height, owner, ST_AsText(geom) FROM poles",
    );
    assert_eq!((done.state(), totals(done.counts())), (Some(StateId(3)), [2, 1, 1]));
    let expected = "NP1,9,,;NP2,23,NP2,;P1,9,city,POINT (0 0);P2,23,P2,POINT (10 0);Q1,7,,";
    assert_eq!(text(&done.answer.unwrap().values().unwrap()), expected);
    assert_eq!(site.ask("SELECT tag, height, owner, ST_AsText(geom) FROM poles"), expected);
    assert_eq!(site.run("UPDATE poles SET height = height").state(), None);
    site.refuses("DELETE FROM poles;\nUPDATE poles SET colour = 1", "line 2");
}

#[test]
fn begin_commit_and_rollback_group_changes() {
    let site = Site::new();
    let done = site.run(
        "DELETE FROM poles WHERE tag = 'P1'; BEGIN; DELETE FROM poles; ROLLBACK;
         BEGIN; DELETE FROM poles WHERE tag = 'P2'; DELETE FROM poles WHERE tag = 'P3'; COMMIT",
    );
    assert_eq!((done.outcomes.len(), site.ask("SELECT tag FROM poles").as_str()), (2, "Q1"));
    site.refuses("DELETE FROM poles; BEGIN; DELETE FROM poles", "BEGIN has no COMMIT");

    let mut script = Script::new(site.sql.clone(), "By hand");
    let mut run = |text| script.run(text, &mut |_| Ok(()));
    run("BEGIN; INSERT INTO poles (tag) VALUES ('A')").unwrap();
    run("INSERT INTO poles (tag) VALUES ('B'), ('Q1')").unwrap_err();
    assert_eq!(site.ask("SELECT tag FROM poles"), "Q1");
    run("COMMIT").unwrap();
    assert_eq!(site.ask("SELECT tag FROM poles"), "A;Q1");

    let mut reported = 0;
    let mut note = |reply| {
        if let Reply::Committed(outcome) = reply {
            reported = outcome.changes[0].counts.deleted;
        }
        Ok(())
    };
    Script::new(site.sql.clone(), "").dry_run().run_whole("DELETE FROM poles", &mut note).unwrap();
    assert_eq!((reported, site.ask("SELECT count(*) FROM poles").as_str()), (2, "2"));
}

#[test]
fn an_idle_begin_holds_its_version_only_until_the_idle_timeout() {
    let site = Site::new();
    site.db.set_timeouts(Timeouts { idle: Duration::from_millis(50), ..Timeouts::default() });
    let mut script = Script::new(site.sql.clone(), "By hand");
    let mut run = |text| script.run(text, &mut |_| Ok(())).map_err(|error| error.kind());
    run("BEGIN; DELETE FROM poles WHERE tag = 'P1'").unwrap();
    site.run("DELETE FROM poles WHERE tag = 'P2'");
    // No later statement may run on its own, as if there had been no BEGIN.
    for statement in ["DELETE FROM poles", "DELETE FROM poles", "COMMIT"] {
        assert_eq!(run(statement), Err(ErrorKind::Busy));
    }
    run("ROLLBACK").unwrap();
    run("DELETE FROM poles WHERE tag = 'P3'").unwrap();
    assert_eq!(site.ask("SELECT tag FROM poles"), "P1;Q1");
}

#[test]
fn statements_join_a_draft_that_the_caller_commits() {
    let site = Site::new();
    let mut draft = site.db.edit("default").unwrap();
    draft.insert("poles", &[("tag", "A".into())]).unwrap();
    let reply = site.sql.execute_in(&mut draft, "UPDATE poles SET height = 1 WHERE height IS NULL");
    assert!(matches!(reply.unwrap(), Reply::Changed(Counts { updated: 2, .. })));
    assert!(site.sql.execute_in(&mut draft, "COMMIT").is_err());
    draft.commit("").unwrap();
    assert_eq!(site.ask("SELECT tag FROM poles WHERE height = 1"), "A;P3");
}

#[test]
fn a_taken_key_is_refused_replaced_or_ignored() {
    let site = Site::new();
    site.refuses("INSERT INTO poles (tag, height) VALUES ('P1', 9)", "key P1");
    site.refuses("INSERT INTO poles (tag, height) VALUES ('A', 1), ('A', 2)", "A");
    site.refuses("INSERT INTO poles (height) VALUES (1)", "key");
    site.refuses("INSERT INTO poles (tag) VALUES (NULL)", "key");
    site.refuses("INSERT INTO poles VALUES ('A')", "1 values for 5 columns");
    site.run("INSERT OR IGNORE INTO poles (tag, height) VALUES ('P1', 1), ('A', 2)");
    site.run("INSERT INTO poles (tag) VALUES ('P2') ON CONFLICT DO NOTHING");
    site.run("INSERT OR REPLACE INTO poles (tag, height) VALUES ('P2', 3), ('B', 4)");
    assert_eq!(
        site.ask("SELECT tag, height, owner FROM poles LIMIT 4"),
        "A,2,;B,4,;P1,9,city;P2,3,City"
    );
}

#[test]
fn surrogate_keys_are_drawn() {
    let site = Site::empty();
    let mut draft = site.db.edit("default").unwrap();
    draft
        .create_table(NewTable::surrogate(
            "notes",
            vec![Field::new("id", Type::Int64), Field::new("note", Type::Text)],
            Some("id"),
        ))
        .unwrap();
    draft.commit("").unwrap();
    site.run("INSERT INTO notes (note) VALUES ('a'), ('a'); INSERT INTO notes VALUES (DEFAULT, 'b'), (NULL, 'c')");
    assert_eq!(
        site.ask("SELECT count(DISTINCT id), string_agg(note, '' ORDER BY id) FROM notes"),
        "4,aabc"
    );
}

#[test]
fn values_are_stored_exactly_or_not_at_all() {
    let site = Site::empty();
    let columns = [
        ("id", Type::Int64),
        ("small", Type::Int16),
        ("price", Type::Decimal(30, 2)),
        ("ratio", Type::Float32),
        ("seen", Type::Instant),
        ("doc", Type::Json),
    ];
    site.define("t", columns.map(|(name, ty)| Field::new(name, ty)).into(), &["id"]);
    site.run(
        "INSERT INTO t VALUES (9007199254740993, -3, 12345678901234567890.12, 0.1, '2020-01-01T01:00:00+01:00', '{\"a\":1}'),
         (2.0, 1 + 1, 1.10, NULL, NULL, NULL)",
    );
    site.run("UPDATE t SET price = price + 0.2, ratio = 0.3 WHERE id = 2");
    site.gives(&[
        (
            "SELECT id, small, price, seen FROM t",
            "2,2,1.3,;9007199254740993,-3,12345678901234567890.12,2020-01-01T00:00:00Z",
        ),
        ("SELECT id FROM t WHERE ratio = 0.3 AND price = 1.3", "2"),
        ("SELECT doc FROM t WHERE seen < '9999-01-01T00:00:00Z'", "{\"a\":1}"),
    ]);
    for (set, column) in [
        ("small = 40000", "small"),
        ("small = small * 20000", "small"),
        ("small = 1.5", "small"),
        ("small = 'x'", "small"),
        ("price = price * 1.111", "price"),
        ("ratio = sqrt(2)", "ratio"),
        ("doc = '{'", "doc"),
    ] {
        site.refuses(&format!("UPDATE t SET {set}"), &format!("column {column}"));
    }
    site.run(
        "UPDATE t SET price = round(price * 1.111, 2), ratio = CAST(sqrt(2) AS REAL), seen = now()",
    );
    assert_eq!(site.ask("SELECT price FROM t WHERE id = 2"), "1.44");
}

#[test]
fn geometry_has_to_be_in_the_system_of_its_column() {
    let site = Site::new();
    site.refuses("UPDATE poles SET geom = ST_Point(5, 52, 4326)", "EPSG:4326");
    site.refuses("INSERT INTO poles (tag, geom) VALUES ('A', ST_Point(5, 52, 4326))", "EPSG:4326");
    site.refuses(
        "UPDATE poles SET geom = coalesce(ST_Transform(geom, 4326), ST_Point(0, 0))",
        "EPSG:4326",
    );
    site.refuses("UPDATE poles SET geom = 'POINT(1)'", "column geom");
    site.run("UPDATE poles SET geom = ST_Transform(ST_Point(5.38720621, 52.1551744, 4326), 28992) WHERE tag = 'Q1'");
    assert_eq!(
        site.ask("SELECT ST_DWithin(geom, 'POINT(155000 463000)', 1) FROM poles WHERE tag = 'Q1'"),
        "true"
    );
}

fn with_lamps() -> Site {
    let site = Site::new();
    site.define(
        "lamps",
        vec![Field::new("id", Type::Int64), Field::new("pole", Type::Text)],
        &["id"],
    );
    let mut draft = site.db.edit("default").unwrap();
    let rule = Rule::References(vec!["pole".into()], "poles".into(), OnDelete::Refuse);
    draft.alter_table("lamps", Alteration::Constrain(rule)).unwrap();
    draft.commit("").unwrap();
    site.run("INSERT INTO lamps VALUES (1, 'P1'), (2, 'P1'), (3, 'P2')");
    site
}

#[test]
fn a_row_that_takes_a_deleted_rows_key_does_not_get_its_children() {
    let site = with_lamps();
    let both = "DELETE FROM poles WHERE tag = 'P1'; UPDATE poles SET tag = 'P1' WHERE tag = 'P2'";
    site.refuses(both, "rows of lamps still refer");
    site.run(&format!("DELETE FROM lamps WHERE pole = 'P1'; {both}"));
    assert_eq!(site.ask("SELECT * FROM lamps"), "3,P1");
}

#[test]
fn constraints_are_checked_on_the_whole_state() {
    let site = with_lamps();
    site.refuses("DELETE FROM poles WHERE tag = 'P1'", "P1");
    site.refuses("INSERT INTO lamps VALUES (4, 'A')", "A");
    site.run("INSERT INTO lamps VALUES (4, 'A'); INSERT INTO poles (tag) VALUES ('A')");
}

#[test]
fn keys_can_change_and_swap_and_references_follow() {
    let site = with_lamps();
    site.run("UPDATE poles SET tag = CASE tag WHEN 'P1' THEN 'P2' ELSE 'P1' END, owner = tag WHERE tag < 'P3'");
    site.run("UPDATE lamps SET id = id + 1");
    site.gives(&[
        ("SELECT tag, height, owner FROM poles LIMIT 2", "P1,11.5,P2;P2,9,P1"),
        ("SELECT * FROM lamps", "2,P2;3,P2;4,P1"),
    ]);
    site.refuses("UPDATE lamps SET id = 3 WHERE id = 2", "3");
    site.refuses("UPDATE lamps SET id = 9", "9");
    site.refuses("UPDATE lamps SET id = NULL", "key");
}

#[test]
fn other_tables_and_the_past_can_feed_a_change() {
    let site = with_lamps();
    site.run("UPDATE poles SET height = 0");
    site.run(r#"UPDATE poles SET height = was.height FROM "poles@default@2" was WHERE was.tag = poles.tag"#);
    assert_eq!(site.ask("SELECT count(*) FROM diff('poles', 'default@2', 'default')"), "0");
    site.refuses(
        "UPDATE poles SET height = lamps.id FROM lamps WHERE pole = tag",
        "matches several",
    );
    site.run("DELETE FROM lamps USING poles WHERE pole = tag AND height > 10");
    site.run("DELETE FROM poles WHERE tag NOT IN (SELECT pole FROM lamps)");
    assert_eq!(site.ask("SELECT tag FROM poles"), "P1");
}

#[test]
fn what_is_not_supported_is_refused_and_not_passed_over() {
    let site = Site::new();
    site.refuses("DELETE FROM poles LIMIT 1", "not supported");
    site.refuses("UPDATE poles SET height = 1 RETURNING tag", "not supported");
    site.refuses("UPDATE poles SET height = 1, height = 2", "set twice");
    site.refuses("DELETE FROM \"poles@default@2\"", "only the version");
    site.refuses("DELETE FROM strata.states", "only a stored table");
    site.refuses(
        "INSERT INTO poles (tag) VALUES ('P1') ON CONFLICT (tag) DO UPDATE SET height = 1",
        "not supported",
    );
    site.refuses("DROP TABLE poles", "not supported");
    assert!(
        refusal(&site.sql.clone().at("default@2"), "DELETE FROM poles").message().contains("past")
    );
}

#[test]
fn a_statement_that_fails_halfway_leaves_nothing_for_the_commit() {
    let site = Site::new();
    let before = site.ask("SELECT * FROM poles");
    let long = "UPDATE poles SET height = 1,
        tag = CASE WHEN tag = 'P2' THEN repeat('x', 9000) ELSE tag || 'z' END";
    let mut script = Script::new(site.sql.clone(), "By hand");
    let mut run = |text| script.run(text, &mut |_| Ok(()));
    run("BEGIN").unwrap();
    assert!(run(long).unwrap_err().to_string().contains("longer than 8192 bytes"));
    run("COMMIT").unwrap();
    assert_eq!(site.ask("SELECT * FROM poles"), before);

    let mut draft = site.db.edit("default").unwrap();
    let text = format!("DELETE FROM poles WHERE tag = 'Q1'; {long}");
    assert!(site.sql.execute_in(&mut draft, &text).is_err());
    assert_eq!(draft.commit("Nothing").unwrap().state, None);
}
