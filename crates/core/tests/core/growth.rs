//! Work that is done many rows at a time gives what it would give row by row.

use geostrata_core::{Alteration, ConflictKind, Expect, NewTable, Rule, Side};
use geostrata_model::{OnDelete, Type, Value};

use crate::support::{Brief, SIDES, TestDb, favor, fields, refer, rows, values};

/// More than are read together.
const MANY: i64 = 4500;

fn pairs(ids: impl Iterator<Item = i64>, value: impl Fn(i64) -> i64) -> Vec<Vec<Value>> {
    ids.map(|id| vec![id.into(), value(id).into()]).collect()
}

#[test]
fn thousands_of_constraint_conflicts_are_each_listed_and_settled() {
    let columns = || fields(&[("id", Type::Int64), ("code", Type::Int64)]);
    let start = TestDb::new(1);
    let (old, taken) = (pairs(0..MANY, |id| id), |id| id % MANY + 2 * MANY);
    start.change("default", |draft| {
        for table in ["codes", "parents", "children"] {
            draft.create_table(NewTable::natural(table, columns(), &["id"]))?;
        }
        draft.alter("codes", Alteration::Constrain(Rule::Unique(vec!["code".into()])))?;
        draft.alter("children", refer("code", "parents", OnDelete::Refuse))?;
        draft.write("codes", &rows(columns(), &old), Expect::Any)?;
        draft.write("parents", &rows(columns(), &old), Expect::Any)
    });
    // The version changes rows to the codes of the parent's new rows, and refers to rows that go.
    start.branch("work", "default");
    let (changed, added) = (pairs(0..MANY, taken), pairs(MANY..2 * MANY, taken));
    start.change("work", |draft| {
        draft.write("codes", &rows(columns(), &changed), Expect::Any)?;
        draft.write("children", &rows(columns(), &old), Expect::Any)
    });
    start.change("default", |draft| {
        draft.write("codes", &rows(columns(), &added), Expect::Any)?;
        let keys = Vec::from_iter((0..MANY).map(|id| vec![id.into()]));
        draft.delete_rows("parents", &rows(fields(&[("id", Type::Int64)]), &keys))
    });

    let conflicts = start.conflicts("work", None).unwrap();
    assert!(conflicts.iter().all(|conflict| conflict.kind == ConflictKind::Constraint));
    let repeated = (MANY..2 * MANY).map(|id| {
        format!("\"{}\" must be unique, and the row with key {} has it too", taken(id), id - MANY)
    });
    let orphans = (0..MANY).map(|id| format!("it refers to parents {id}, which would not exist"));
    let mut expected = Vec::from_iter(repeated.chain(orphans));
    let mut found = Vec::from_iter(conflicts.into_iter().map(|conflict| conflict.detail));
    expected.sort();
    found.sort();
    assert!(found == expected, "{:?}", found.first());

    for side in SIDES {
        let db = start.copy(2);
        assert_eq!(db.reconcile("work", favor(side)).unwrap().favored, 2 * MANY as usize);
        let expected = match side {
            Side::Ancestor => [old.clone(), old.clone(), Vec::new()],
            Side::Edit => [changed.clone(), old.clone(), old.clone()],
            Side::Target => [[&old[..], &added].concat(), Vec::new(), Vec::new()],
        };
        let work = db.snapshot("work").unwrap();
        let found = ["codes", "parents", "children"].map(|table| values(&work, table));
        assert!(found == expected, "keeping the {side}");
        db.assert_sound();
    }
}

#[cfg(target_os = "linux")]
#[test]
fn files_that_a_compress_has_deleted_are_let_go_though_their_version_is_not_read_again() {
    use crate::support::{is_shared, read_wide, wide_rows, write_wide};

    if is_shared() {
        return;
    }
    let db = TestDb::new(1);
    let folder = db.folder.path().file_name().unwrap().to_str().unwrap();
    let deleted_files = || {
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        maps.lines()
            .filter(|line| line.contains(folder) && line.ends_with(".seg (deleted)"))
            .count()
    };
    db.branch("old", "default");
    for round in 0..2 {
        db.change("old", |draft| write_wide(draft, &wide_rows(0..30, round, 12_000)));
    }
    read_wide(&db.snapshot("old").unwrap()).unwrap();
    db.place.open(crate::support::Seeded::new(2)).unwrap().compress(None).unwrap();
    assert!(deleted_files() > 0);
    for round in 0..100 {
        db.change("default", |draft| write_wide(draft, &wide_rows(0..1, round, 10)));
    }
    assert_eq!(deleted_files(), 0);
}
