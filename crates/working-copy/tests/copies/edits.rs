//! Checking edits in, and refreshing the file.

use geostrata_core::{Alteration, MergeOptions, NewTable, Rule, Side};
use geostrata_load::{Guard, ImportOptions, Silent, import};
use geostrata_model::{ErrorKind, Field, OnDelete, Position, Type, Value};
use geostrata_working_copy::{CheckinOptions, CheckoutOptions, checkout};

use crate::site::{SEEN_TYPE, Site, counts, extent, favor, point, query};

#[test]
fn edits_to_several_tables_make_one_state_and_move_the_pin() {
    let site = Site::new();
    let file = site.checkout_all();
    site.sql(
        &file,
        "UPDATE poles SET height = 12 WHERE fid = 1; DELETE FROM poles WHERE fid = 2;
        INSERT INTO lines (code) VALUES ('C'); UPDATE lamps SET line = line",
    );
    let done = site.checkin(&file);
    assert_eq!((counts(&done), done.to.0), ([1, 1, 1], 2));
    assert_eq!(site.rows("lines"), ["A,230", "B,400", "C,"]);
    site.assert_shows(&file, "default", None);
    assert_eq!(Vec::from_iter(site.db.pins().unwrap().iter().map(|pin| pin.state)), [done.to]);
    assert_eq!(site.checkin(&file).outcome.state, None);
}

#[test]
fn only_the_rows_that_the_journal_names_are_read() {
    let site = Site::new();
    let file = site.checkout_all();
    site.sql(
        &file,
        "UPDATE poles SET height = 'tall' WHERE fid = 3; DELETE FROM gpkgext_geostrata_edits;
        UPDATE poles SET height = 12 WHERE fid = 1",
    );
    assert_eq!(counts(&site.checkin(&file)), [0, 1, 0]);
}

#[test]
fn new_rows_get_ids_from_the_counter_and_references_follow() {
    let site = Site::new();
    let file = site.checkout_all();
    site.db.create_version("other", "default", "").unwrap();
    site.edit("other", |draft| draft.insert("poles", &[]));
    site.edit("default", |draft| draft.insert("poles", &[("owner", "theirs".into())]));
    site.sql(
        &file,
        "INSERT INTO poles (owner) VALUES ('one'), ('two'); INSERT INTO lamps (pole) VALUES (6);
        UPDATE lamps SET pole = 5 WHERE fid = 1",
    );
    site.checkin(&file);
    assert_eq!(site.rows("poles")[4..], ["6,theirs,,", "7,one,,", "8,two,,"]);
    assert_eq!(site.rows("lamps"), ["1,7,A", "2,4,B", "3,8,"]);
    site.assert_shows(&file, "default", None);
}

#[test]
fn keys_can_change_and_swap_with_references_outside_the_file() {
    let site = Site::new();
    let file =
        site.checkout(&CheckoutOptions { tables: vec!["lines".into()], ..Default::default() });
    site.sql(&file, "UPDATE lines SET code = NULL WHERE code = 'A'; UPDATE lines SET code = 'A' WHERE code = 'B';
        UPDATE lines SET code = 'B' WHERE code IS NULL");
    site.checkin(&file);
    assert_eq!(site.rows("lines"), ["A,400", "B,230"]);
    assert_eq!(site.rows("lamps"), ["1,1,B", "2,4,A"]);
}

#[test]
fn a_key_that_is_built_on_a_changed_one_follows_it() {
    let site = Site::new();
    site.edit("default", |draft| {
        let fields = [("line", Type::Text), ("n", Type::Int64), ("note", Type::Text)];
        let fields = fields.map(|(name, ty)| Field::new(name, ty)).to_vec();
        draft.create_table(NewTable::natural("spans", fields, &["line", "n"]))?;
        let rule = Rule::References(vec!["line".into()], "lines".into(), OnDelete::Cascade);
        draft.alter_table("spans", Alteration::Constrain(rule))?;
        (1..=3).try_for_each(|n| {
            draft.insert("spans", &[("line", "A".into()), ("n", n.into())]).map(drop)
        })
    });
    let file = site.checkout_all();
    site.sql(
        &file,
        "UPDATE lines SET code = 'Z' WHERE code = 'A'; UPDATE spans SET note = 'x' WHERE n = 1;
        UPDATE spans SET n = 9 WHERE n = 2; INSERT INTO spans (line, n) VALUES ('A', 4)",
    );
    site.checkin(&file);
    assert_eq!(site.rows("spans"), ["Z,1,x", "Z,3,", "Z,4,", "Z,9,"]);
    site.assert_shows(&file, "default", None);
}

#[test]
fn a_replaced_row_is_noticed() {
    let site = Site::new();
    let file = site.checkout_all();
    site.sql(
        &file,
        "INSERT OR REPLACE INTO poles (fid, owner) VALUES (2, 'new'); DELETE FROM lamps;
        INSERT OR REPLACE INTO lines VALUES (1, 'C', 1)",
    );
    site.checkin(&file);
    assert_eq!(site.rows("poles")[1], "2,new,,");
    assert_eq!(site.rows("lines"), ["B,400", "C,1"]);
}

#[test]
fn a_conflict_changes_nothing_until_it_is_settled() {
    for (settle, height) in [(Some(Side::Edit), 12), (Some(Side::Target), 15), (None, 15)] {
        let site = Site::new();
        let file = site.checkout_all();
        site.sql(&file, "UPDATE poles SET height = 12, owner = 'port' WHERE fid = 1");
        site.set(1, "height", 15);
        let before = std::fs::read(&file).unwrap();
        let stopped = site.try_checkin(&file, &CheckinOptions::default()).unwrap();
        assert_eq!(stopped.outcome.conflicts[0].columns, ["height"]);
        assert!(before == std::fs::read(&file).unwrap() && site.db.newest_state().unwrap().0 == 2);
        if settle.is_none() {
            site.sql(&file, "UPDATE poles SET height = 15 WHERE fid = 1");
        }
        site.try_checkin(&file, &settle.map(favor).unwrap_or_default()).unwrap();
        assert_eq!(site.rows("poles")[0], format!("1,port,{height},POINT (10 0)"));
        site.assert_shows(&file, "default", None);
    }
}

#[test]
fn a_broken_constraint_names_the_row_as_the_file_has_it() {
    let site = Site::new();
    let file = site.checkout_all();
    site.sql(&file, "INSERT INTO lamps (fid, pole) VALUES (70, 99)");
    for options in [CheckinOptions::default(), favor(Side::Target)] {
        let error = site.try_checkin(&file, &options).unwrap_err();
        let place = error.place();
        assert_eq!(
            (error.kind(), place.position),
            (ErrorKind::Constraint, Some(Position::Row(70)))
        );
        assert_eq!([&place.table, &place.key].map(|it| it.as_deref()), [Some("lamps"), Some("70")]);
        site.edit("default", |draft| draft.insert("poles", &[]));
    }
}

#[test]
fn bad_cells_and_keys_are_refused_with_their_place() {
    for (sql, table, row, column) in [
        ("UPDATE poles SET height = 'tall' WHERE fid = 3", "poles", 3, "height"),
        ("UPDATE poles SET owner = x'00' WHERE fid = 2", "poles", 2, "owner"),
        ("INSERT INTO lines (volts) VALUES (1)", "lines", 3, "code"),
    ] {
        let site = Site::new();
        let file = site.checkout_all();
        site.sql(&file, sql);
        let error = site.try_checkin(&file, &CheckinOptions::default()).unwrap_err().to_string();
        assert!(error.contains(&format!("table {table}, row {row}, column {column}")), "{error}");
    }
}

#[test]
fn rows_enter_and_leave_an_extent() {
    let (site, window) = (Site::new(), extent(5.0, 25.0));
    let file = site.checkout(&CheckoutOptions { extent: window, ..Default::default() });
    site.set(3, "shape", "POINT (22 0)");
    site.sql(
        &file,
        &format!(
            "UPDATE poles SET shape = {} WHERE fid = 1;
        INSERT INTO poles (shape) VALUES ({}); UPDATE lamps SET pole = 4 WHERE fid = 1",
            point(90.0),
            point(6.0)
        ),
    );
    assert_eq!(counts(&site.checkin(&file)), [1, 2, 0]);
    assert_eq!(site.rows("lamps")[0], "1,4,A");
    assert_eq!(query(&file, "SELECT id FROM rtree_poles_shape ORDER BY minx"), ["5", "2", "3"]);
    site.assert_shows(&file, "default", window);
}

#[test]
fn a_natural_key_from_outside_the_extent_is_not_overwritten() {
    let site = Site::new();
    site.alter("lines", Alteration::AddColumn(Field::new("shape", Type::Geometry)));
    site.edit("default", |draft| {
        draft.update("lines", &["A".into()], &[("shape", "POINT (9 0)".into())])
    });
    let file = site.checkout(&CheckoutOptions { extent: extent(5.0, 25.0), ..Default::default() });
    for sql in [
        "UPDATE lines SET code = 'B'",
        "UPDATE lines SET code = 'A'; INSERT INTO lines (code) VALUES ('B')",
    ] {
        site.sql(&file, sql);
        let error = site.try_checkin(&file, &CheckinOptions::default()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::DuplicateKey);
    }
}

#[test]
fn edits_follow_a_row_that_a_reconcile_has_renumbered() {
    let site = Site::new();
    site.db.create_version("north", "default", "").unwrap();
    for version in ["north", "default"] {
        site.edit(version, |draft| {
            draft.insert("poles", &[("fid", 5.into()), ("owner", version.into())])
        });
    }
    let file =
        site.checkout(&CheckoutOptions { version: Some("north".into()), ..Default::default() });
    site.db.reconcile("north", MergeOptions::default()).unwrap();
    site.sql(
        &file,
        "UPDATE poles SET height = 7 WHERE fid = 5; INSERT INTO lamps (pole) VALUES (5)",
    );
    site.checkin(&file);
    let sql = "SELECT poles.fid || owner || height FROM lamps JOIN poles ON pole = poles.fid WHERE lamps.fid = 3";
    assert_eq!(query(&file, sql), ["6north7"]);
    site.assert_shows(&file, "north", None);
}

#[test]
fn a_refresh_brings_changes_of_definition() {
    let site = Site::new();
    let file = site.checkout_all();
    for (step, (table, alteration)) in (20..).zip([
        ("lines", Alteration::AddColumn(Field::new("notes", Type::Json))),
        ("poles", Alteration::RenameColumn("owner".into(), "keeper".into())),
        ("poles", Alteration::RenameColumn("shape".into(), "place".into())),
        ("lines", Alteration::RenameColumn("code".into(), "name".into())),
        ("lines", Alteration::Widen(Field::new("volts", Type::Text))),
        ("poles", Alteration::DropColumn("keeper".into())),
        ("lamps", Alteration::Rename("lights".into())),
    ]) {
        site.sql(&file, &format!("UPDATE poles SET height = {step} WHERE fid = 2; INSERT INTO lamps (pole) VALUES (2)"));
        site.alter(table, alteration);
        assert_eq!(counts(&site.checkin(&file)), [1, 1, 0]);
        site.assert_shows(&file, "default", None);
    }
    site.edit("default", |draft| {
        draft.drop_table("lights")?;
        draft.create_table(NewTable::surrogate("signs", vec![], None))
    });
    site.checkin(&file);
    site.assert_shows(&file, "default", None);
}

#[test]
fn a_column_is_added_freely_and_dropped_only_by_force() {
    let site = Site::new();
    site.alter("lamps", Alteration::AddColumn(Field::new("note", Type::Empty)));
    let file = site.checkout_all();
    site.sql(&file, "ALTER TABLE lines ADD COLUMN phases MEDIUMINT DEFAULT 3; UPDATE lamps SET note = 'dim' WHERE fid = 1");
    site.checkin(&file);
    assert_eq!([&site.rows("lines")[0], &site.rows("lamps")[0]], ["A,230,3", "1,1,A,dim"]);
    site.sql(&file, "ALTER TABLE lines DROP COLUMN volts");
    let error = site.try_checkin(&file, &CheckinOptions::default()).unwrap_err();
    assert_eq!(
        (error.kind(), error.place().column.as_deref()),
        (ErrorKind::Refused, Some("volts"))
    );
    site.try_checkin(&file, &CheckinOptions { guard: Guard::Confirmed, ..Default::default() })
        .unwrap();
    assert_eq!(site.rows("lines"), ["A,3", "B,3"]);
    site.assert_shows(&file, "default", None);
}

#[test]
fn values_of_every_type_survive_an_edit_of_their_row() {
    let site = Site::new();
    let cells = [
        ("boolean", "true"),
        ("int16", "-300"),
        ("float32", "0.1"),
        ("number", "-inf"),
        ("decimal(9,2)", "-1.10"),
        ("decimal(30,2)", "5.25"),
        ("binary", "\\x00ff"),
        ("time", "01:02:03.000004"),
        ("timestamp", "2020-01-02T03:04:05.123456"),
        ("instant", "2020-01-02T03:04:05Z"),
        ("json", "[1]"),
        ("geometry", "LINESTRING Z (0 0 1, 1 1 2)"),
        ("date", "2020-01-02"),
    ];
    site.edit("default", |draft| {
        let fields = cells.map(|(ty, _)| Field::new(ty, ty.parse().unwrap())).to_vec();
        draft.create_table(NewTable::natural("all", fields, &["date", "instant"]))?;
        draft.insert("all", &cells.map(|(name, text)| (name, Value::from(text))))
    });
    let (file, before) = (site.checkout_all(), site.rows("all"));
    site.sql(&file, "UPDATE \"all\" SET int16 = -70, timestamp = substr(timestamp, 1, 23), instant = '2020-01-02T03:04:05Z'");
    assert_eq!(counts(&site.checkin(&file)), [0, 1, 0]);
    assert_eq!(site.rows("all"), [before[0].replace("-300", "-70")]);
    site.assert_shows(&file, "default", None);
}

#[test]
fn a_checkin_turns_a_datetime_column_of_local_times_into_text() {
    let site = Site::new();
    site.alter("poles", Alteration::AddColumn(Field::new("seen", Type::Timestamp)));
    let file = site.checkout_all();
    site.declare_seen_as_datetime(&file);
    site.sql(&file, "UPDATE poles SET seen = '2026-08-25T14:30:00Z' WHERE fid = 1");
    let error = site.try_checkin(&file, &CheckinOptions::default()).unwrap_err();
    assert!(error.message().contains("is in UTC"), "{error}");
    site.sql(&file, "UPDATE poles SET seen = '2026-08-25T16:30:00+02:00' WHERE fid = 1");
    assert_eq!(counts(&site.checkin(&file)), [0, 1, 0]);
    assert!(site.rows("poles")[0].ends_with(",2026-08-25T16:30:00"));
    assert_eq!(query(&file, SEEN_TYPE), ["TEXT"]);
    site.assert_shows(&file, "default", None);
}

#[test]
fn an_import_takes_only_the_layers_and_a_checkin_then_repeats_nothing() {
    let site = Site::new();
    let file = site.checkout_all();
    site.sql(&file, "INSERT INTO poles (owner) VALUES ('new')");
    let imported = import(&site.db, &file, &ImportOptions::default(), &Silent).unwrap();
    assert_eq!(imported.tables, ["poles", "lines", "lamps"]);
    assert_eq!(site.checkin(&file).outcome.state, None);
    site.assert_shows(&file, "default", None);
}

#[test]
fn a_checkout_never_replaces_a_file() {
    let site = Site::new();
    let error = checkout(&site.admin(), &site.checkout_all(), &CheckoutOptions::default(), &Silent);
    assert_eq!(error.unwrap_err().kind(), ErrorKind::Refused);
}

#[test]
fn a_reader_with_the_file_open_sees_the_refresh() {
    let site = Site::new();
    let file = site.checkout_all();
    let reader = rusqlite::Connection::open(&file).unwrap();
    reader.execute_batch("PRAGMA journal_mode = WAL; UPDATE lines SET volts = 1").unwrap();
    site.set(1, "height", 30);
    assert_eq!(counts(&site.checkin(&file)), [0, 2, 0]);
    assert_eq!(reader.query_row("SELECT max(height) FROM poles", [], |row| row.get(0)), Ok(30));
}

#[test]
fn equal_rows_from_two_working_copies_are_two_and_the_second_is_reported_as_renumbered() {
    let site = Site::new();
    let first = site.path("first.gpkg");
    std::fs::rename(site.checkout_all(), &first).unwrap();
    let second = site.checkout_all();
    for file in [&first, &second] {
        site.sql(file, "INSERT INTO poles (owner) VALUES ('twin')");
    }
    assert_eq!(site.checkin(&first).outcome.renumbered, []);
    let renumbered = site.checkin(&second).outcome.renumbered;
    assert_eq!(Vec::from_iter(renumbered.iter().map(|row| (row.old, row.new))), [(5, 6)]);
    assert_eq!(site.rows("poles").len(), 6);
}

#[test]
fn every_bad_row_is_reported_at_once() {
    let site = Site::new();
    let file = site.checkout_all();
    site.sql(
        &file,
        "UPDATE poles SET height = 'tall' WHERE fid IN (2, 3); UPDATE lamps SET pole = 99 WHERE fid = 1;
        UPDATE lamps SET line = 'Z' WHERE fid = 2",
    );
    let error = site.try_checkin(&file, &CheckinOptions::default()).unwrap_err();
    let places = std::iter::once(&error).chain(error.others()).map(|error| {
        let place = error.place().clone();
        format!("{} {} {}", place.table.unwrap(), place.position.unwrap(), place.column.unwrap())
    });
    let expected =
        ["lamps row 1 pole", "lamps row 2 line", "poles row 2 height", "poles row 3 height"];
    assert_eq!(Vec::from_iter(places), expected);
}

#[test]
fn a_dry_run_writes_to_neither_side_and_binds_the_checkin() {
    let site = Site::new();
    let file = site.checkout_all();
    site.sql(&file, "INSERT INTO poles (owner) VALUES ('new'); ALTER TABLE lines ADD note TEXT");
    let run = |dry_run, expect| {
        let preview = geostrata_core::Preview { dry_run, expect };
        site.try_checkin(&file, &CheckinOptions { preview, ..CheckinOptions::default() })
    };
    let before = std::fs::read(&file).unwrap();
    let shown = run(true, None).unwrap();
    assert_eq!((shown.outcome.counts().inserted, site.rows("poles").len()), (1, 4));
    assert!(std::fs::read(&file).unwrap() == before);
    site.sql(&file, "DELETE FROM poles WHERE fid = 2");
    assert_eq!(run(false, shown.seen).unwrap_err().kind(), ErrorKind::Stale);
    let shown = run(true, None).unwrap();
    assert_eq!(run(false, shown.seen).unwrap().outcome.changes, shown.outcome.changes);
}

#[test]
fn importing_a_copy_of_what_has_been_checked_in_adds_nothing() {
    let site = Site::new();
    let file = site.checkout_all();
    site.sql(
        &file,
        "INSERT INTO poles (owner) VALUES ('new'); UPDATE poles SET height = 1 WHERE fid = 1",
    );
    let sent = site.path("sent.gpkg");
    std::fs::copy(&file, &sent).unwrap();
    site.checkin(&file);
    assert_eq!(
        import(&site.db, &sent, &ImportOptions::default(), &Silent).unwrap().outcome.state,
        None
    );
}
