//! A table keeps its number, and no other table ever has it.

use std::collections::BTreeMap;

use geostrata_core::{Alteration, Database, NewTable, Scope};
use geostrata_model::{KeyKind, StateId, Type};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::support::{Brief, TestDb, favor, fields, for_seeds};

/// The number of each table at a state, by the name of its last column, which no other table has.
fn numbers(db: &Database, state: StateId) -> Vec<(String, u32)> {
    let at = db.snapshot_of(state).unwrap();
    let number = |table: &std::sync::Arc<geostrata_model::Table>| {
        (table.columns[2].name.clone(), at.table_number(table).unwrap().unwrap())
    };
    at.schema().tables.iter().map(number).collect()
}

fn table(name: &str) -> NewTable {
    NewTable::natural(
        name,
        fields(&[("a", Type::Int32), ("b", Type::Int32), (name, Type::Text)]),
        &["a"],
    )
}

#[test]
fn tables_are_numbered_as_they_are_created_whatever_happens_to_them() {
    for_seeds(0..4, |seed| {
        let (mut db, mut random) = (TestDb::new(seed), StdRng::seed_from_u64(seed));
        db.branch("work", "default");
        let mut expected = BTreeMap::new();
        for round in 0..50 {
            let version = *["default", "work"].choose(&mut random).unwrap();
            let head = db.snapshot(version).unwrap();
            let fresh = format!("t{round}");
            match (head.schema().tables.choose(&mut random), random.random_range(0..9)) {
                (None, _) | (_, 0 | 1) => {
                    db.change(version, |draft| draft.create_table(table(&fresh)).map(drop));
                    expected.insert(fresh, expected.len() as u32 + 1);
                }
                (Some(it), 2) => _ = db.change(version, |draft| draft.drop_table(&it.name)),
                (Some(it), 3) => {
                    _ = db.change(version, |draft| draft.alter(&it.name, Alteration::Rename(fresh)))
                }
                (Some(it), 4) => {
                    let key = vec![if it.key_names() == ["a"] { "b" } else { "a" }.to_owned()];
                    db.change(version, |draft| {
                        draft.alter(&it.name, Alteration::SetKey(key, KeyKind::Natural))
                    });
                }
                (_, 5) => drop(db.prune_all()),
                (_, 6) => db.reopen(),
                _ => drop(db.post("work", &Scope::All, favor(geostrata_core::Side::Edit)).unwrap()),
            }
            for (table, number) in numbers(&db, db.snapshot(version).unwrap().id()) {
                assert_eq!(number, expected[&table], "round {round}");
            }
        }
        let head = db.snapshot("work").unwrap().id();
        assert_eq!(numbers(&db.copy(1), head), numbers(&db, head));
    });
}

#[test]
fn a_table_that_comes_back_beside_its_successor_has_a_number_of_its_own() {
    let db = TestDb::new(1);
    let first = db.change("default", |draft| draft.create_table(table("old")).map(drop));
    db.change("default", |draft| {
        draft.alter("old", Alteration::SetKey(vec!["b".into()], KeyKind::Natural))?;
        draft.alter("old", Alteration::Rename("new".into()))
    });
    let then = db.snapshot_of(first).unwrap();
    db.change("default", |draft| draft.restore(&then, &Scope::Tables(vec!["old".into()])));
    let now = db.snapshot("default").unwrap();
    let number = |name| now.table_number(now.schema().table(name).unwrap()).unwrap();
    assert_eq!((number("new"), number("old")), (Some(1), Some(2)));
    assert_eq!(numbers(&db, first), [("old".to_owned(), 1)]);
}
