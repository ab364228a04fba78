//! Row history, change windows, followers and pruning.

use geostrata_core::{Alteration, Holder, Keeps, MergeOptions, Operation, Scope, Side, Unposted};
use geostrata_model::{ErrorKind, StateId};

use crate::support::{Brief, TestDb, failure, favor, poles, show};

fn set_height(db: &TestDb, version: &str, height: u32) -> StateId {
    db.change(version, |draft| draft.set("poles", "P1", "height", &height.to_string()))
}

/// The written rows and the deleted keys of a window that ends at the present.
fn window(db: &TestDb, version: &str, after: StateId) -> (String, String) {
    let window = db.snapshot(version).unwrap().window("poles", after).unwrap();
    let deleted: Vec<_> = window.deleted().unwrap().into_iter().map(|gone| gone.key).collect();
    (show(&window.rows(&Default::default()).unwrap().values().unwrap()), show(&deleted))
}

#[test]
fn a_rows_history_shows_its_authors_across_posts_and_deleted_versions() {
    let db = poles();
    let become_ = |author: &str| *db.environment.author.lock().unwrap() = author.to_owned();
    db.branch("crew", "work");
    become_("surveyor");
    set_height(&db, "crew", 11);
    for (author, version) in [("foreman", "crew"), ("manager", "work")] {
        become_(author);
        db.post_all(version);
        db.delete_version(version, Unposted::Refuse).unwrap();
    }
    db.compress(None).unwrap();
    let history = db.snapshot("default").unwrap().row_history("poles", &["P1".into()]).unwrap();
    let events: Vec<_> =
        history.iter().map(|e| (e.state.author.as_str(), e.change.operation)).collect();
    let updates = ["manager", "foreman", "surveyor"].map(|author| (author, Operation::Update));
    assert_eq!(events, [&updates[..], &[("tester", Operation::Insert)]].concat());
    assert_eq!(history[2].change.changed, [1]);
}

#[test]
fn a_window_has_keys_that_were_changed_and_changed_back() {
    let db = poles();
    set_height(&db, "default", 11);
    db.change("default", |draft| draft.add("poles", "tag", "P3"));
    set_height(&db, "default", 10);
    db.change("default", |draft| draft.remove("poles", "P3"));
    assert_eq!(window(&db, "default", StateId(1)), ("P1,10,wood,1".into(), "P3".into()));
}

#[test]
fn inherited_and_posted_rows_are_dated_by_the_reconcile_or_post() {
    let db = poles();
    set_height(&db, "default", 11);
    let seen = db.change("work", |draft| draft.remove("poles", "P2"));
    db.catch_up("work");
    assert_eq!(window(&db, "work", seen), ("P1,11,wood,1".into(), String::new()));
    db.post_all("work");
    assert_eq!(window(&db, "default", seen), (String::new(), "P2".into()));
}

#[test]
fn a_window_has_a_cell_that_was_emptied_while_its_column_was_away() {
    let db = poles();
    db.change("default", |draft| draft.set("poles", "P1", "height", ""));
    db.change("work", |draft| draft.alter("poles", Alteration::DropColumn("height".into())));
    db.reconcile("work", favor(Side::Target)).unwrap();
    assert_eq!(window(&db, "work", StateId(1)).0, "P1,,wood,1 P2,20,steel,2");
}

#[test]
fn a_window_from_the_horizon_works_through_a_deleted_parent() {
    let db = poles();
    set_height(&db, "work", 11);
    let horizon = db.change("default", |draft| draft.remove("poles", "P2"));
    db.catch_up("work");
    db.branch("child", "work");
    db.post_all("work");
    db.delete_version("work", Unposted::Refuse).unwrap();
    db.compress(Some(db.state(horizon).unwrap().moment)).unwrap();
    assert_eq!(window(&db, "child", horizon), (String::new(), "P2".into()));
}

#[test]
fn a_follower_ahead_of_a_restored_backup_is_told_so() {
    let db = poles();
    let restored = db.copy(99);
    let reached = db.snapshot_of(set_height(&db, "default", 11)).unwrap();
    let origin = reached.origin(reached.schema().table("poles").unwrap()).unwrap();
    for height in [None, Some(12)] {
        height.map(|height| set_height(&restored, "default", height));
        assert_eq!(
            failure(restored.follower_position(reached.id(), reached.token())),
            ErrorKind::Refused
        );
        assert_eq!(failure(restored.origin(&origin)), ErrorKind::Refused);
    }
    restored.follower_position(StateId(1), db.state(StateId(1)).unwrap().token).unwrap();
    assert!(TestDb::new(5).origin(&origin).unwrap().is_none());
}

#[test]
fn prune_keeps_what_versions_markers_and_pins_need_and_says_so() {
    let db = poles();
    let states: Vec<StateId> = (11..17).map(|height| set_height(&db, "default", height)).collect();
    db.create_marker("audit", "default@3").unwrap();
    db.pin("replica", "replica", states[3], Keeps::State).unwrap();
    let pruned = db.prune_all();
    let holders: Vec<Holder> = pruned.kept.into_iter().map(|held| held.holder).collect();
    let expected = [
        Holder::Version("work".into()),
        Holder::Marker("audit".into()),
        Holder::Pin("replica".into()),
    ];
    assert_eq!((&holders[..], pruned.states, pruned.rows), (&expected[..], 3, 3));
    for (reference, height) in [("work", 10), ("audit", 12), ("default@5", 14), ("default", 16)] {
        assert_eq!(db.show(reference, "poles"), format!("P1,{height},wood,1 P2,20,steel,2"));
    }
    assert_eq!(failure(db.snapshot("default@4")), ErrorKind::Pruned);
    assert_eq!(
        failure(db.snapshot_of(states[5]).unwrap().window("poles", states[2])),
        ErrorKind::Pruned
    );
    assert_eq!(window(&db, "default", StateId::EMPTY).0, db.show("default", "poles"));
    db.release_pin("replica").unwrap();
    assert_eq!(db.prune_all().states, 1);
    assert_eq!(failure(db.snapshot("default@5")), ErrorKind::Pruned);
    db.assert_sound();
}

#[test]
fn a_snapshot_whose_state_is_pruned_meanwhile_gives_an_error_and_no_rows() {
    let db = poles();
    let old = db.snapshot_of(set_height(&db, "default", 11)).unwrap();
    set_height(&db, "default", 12);
    db.prune_all();
    assert_eq!(failure(old.table("poles")), ErrorKind::Pruned);
    assert_eq!(failure(db.try_change("work", |d| d.restore(&old, &Scope::All))), ErrorKind::Pruned);
}

#[test]
fn a_stale_version_with_conflicts_does_not_block_compress() {
    let db = poles();
    set_height(&db, "work", 99);
    (11..16).for_each(|height| _ = set_height(&db, "default", height));
    let conflicts = db.reconcile("work", MergeOptions::default()).unwrap().conflicts;
    let report = db.compress(None).unwrap();
    assert_eq!((report.rows_to_history, report.held.len()), (5, 1));
    assert_eq!(db.prune_all().rows, 4);
    assert_eq!((conflicts.len(), &db.conflicts("work", None).unwrap()), (1, &conflicts));
    db.post("work", &Scope::All, favor(Side::Edit)).unwrap();
    assert_eq!(db.show("default", "poles"), "P1,99,wood,1 P2,20,steel,2");
}

#[test]
fn many_compresses_leave_few_segments_and_every_state() {
    let db = poles();
    let mut states = Vec::new();
    for height in 100..160 {
        states.push((height, set_height(&db, "default", height)));
        db.compress(None).unwrap();
    }
    assert!(db.health().unwrap().storage.segments < 15);
    for (height, state) in states {
        let shown = db.show(&format!("default@{state}"), "poles");
        assert_eq!(shown, format!("P1,{height},wood,1 P2,20,steel,2"));
    }
    db.assert_sound();
}

#[test]
fn the_ids_of_a_log_are_those_of_its_states() {
    let db = poles();
    db.branch("crew", "work");
    for (height, version) in (100..112).zip(["default", "work", "crew"].into_iter().cycle()) {
        set_height(&db, version, height);
    }
    for _ in 0..2 {
        let crew = db.snapshot("crew").unwrap();
        let (log, ids) = (crew.log(None, usize::MAX).unwrap(), crew.log_ids(None).unwrap());
        assert_eq!(ids, Vec::from_iter(log.iter().map(|state| (state.id, state.version))));
        assert_eq!(crew.logged(ids.iter().map(|&(id, _)| id)).unwrap(), log);
        db.prune_all();
    }
}
