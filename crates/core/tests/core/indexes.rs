//! Stored indexes find the rows that a scan finds, in a process that has never seen the table.

use std::collections::BTreeMap;
use std::sync::Arc;

use geostrata_core::{Alteration, Draft, Expect, Filter, NewTable, OneOf, Rule};
use geostrata_model::{ErrorKind, Field, OnDelete, Result, Rows, Type, Value};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::faults::{fail_each_write_and_look, rewrite};
use crate::support::{Brief, TestDb, failure, fields, for_seeds, is_shared, refer, rows};

const METERS: i64 = 6000;

/// Each meter's street, by id.
type Streets = BTreeMap<i64, Option<i64>>;

fn write_meters(draft: &mut Draft, meters: &Streets) -> Result<()> {
    let columns = fields(&[("id", Type::Int64), ("serial", Type::Text), ("street", Type::Int32)]);
    let row = |(&id, street): (&i64, &Option<i64>)| {
        // A serial that no encoding shrinks much.
        let serial = format!(
            "{:032x}",
            (id as u128).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835)
        );
        vec![Value::Integer(id), serial.as_str().into(), street.map_or(Value::Null, Value::Integer)]
    };
    if draft.schema().find("meters").is_none() {
        draft.create_table(NewTable::natural("meters", columns.clone(), &["id"]))?;
    }
    draft.write("meters", &rows(columns, &Vec::from_iter(meters.iter().map(row))), Expect::Any)
}

fn meters(seed: u64, count: i64) -> (TestDb, Streets) {
    let (db, streets) =
        (TestDb::new(seed), Streets::from_iter((0..count).map(|id| (id, Some(id % 500)))));
    db.change("default", |draft| write_meters(draft, &streets));
    (db, streets)
}

fn index(column: &str) -> Alteration {
    Alteration::Constrain(Rule::Indexed(vec![column.into()]))
}

/// The ids of the meters in a street, and how many rows were looked at to find them.
fn in_street(db: &TestDb, version: &str, street: i64) -> (Vec<i64>, u64) {
    let view = db.snapshot(version).unwrap().table("meters").unwrap();
    let condition = OneOf::new(view.table().column("street").unwrap(), &[Value::Integer(street)]);
    let scan = view.only(Arc::new(condition.unwrap())).scan(&Filter::default()).unwrap();
    let ids = scan.values().unwrap().into_iter().map(|row| row[0].to_string().parse().unwrap());
    (ids.collect(), scan.estimated_rows())
}

#[test]
fn an_index_keeps_up_with_edits_posts_widening_and_compress() {
    for_seeds(0..2, |seed| {
        let (random, (mut db, mut streets)) =
            (&mut StdRng::seed_from_u64(seed), meters(seed, METERS));
        assert_eq!(in_street(&db, "default", 7).1, METERS as u64);
        db.branch("work", "default");
        db.change("work", |draft| draft.alter("meters", index("street")));
        for step in 0..10 {
            let count = [1, 40, 700][random.random_range(0..3)];
            let street =
                |random: &mut StdRng| random.random_bool(0.9).then(|| random.random_range(0..500));
            let moved = Streets::from_iter(
                (0..count).map(|_| (random.random_range(0..METERS + 99), street(random))),
            );
            let gone = *streets.keys().nth(random.random_range(0..5000)).unwrap();
            db.change("work", |draft| {
                write_meters(draft, &moved)?;
                draft.remove("meters", &gone.to_string())
            });
            streets.extend(&moved);
            streets.remove(&gone);
            match step {
                3 => _ = db.post_all("work"),
                5 => {
                    _ = db.change("work", |it| {
                        it.alter("meters", Alteration::Widen(Field::new("street", Type::Int64)))
                    })
                }
                7 => _ = db.compress(None).unwrap(),
                _ => {}
            }
            db.reopen();
            for street in moved.values().flatten().take(2).copied().chain([gone % 500]) {
                let expected =
                    streets.iter().filter(|(_, it)| **it == Some(street)).map(|(id, _)| *id);
                let (found, looked_at) = in_street(&db, "work", street);
                assert_eq!(found, Vec::from_iter(expected));
                assert!(looked_at < 60, "{looked_at} rows at step {step}");
            }
        }
        db.assert_sound();
    });
}

#[test]
fn adding_an_index_survives_a_failure_at_any_write() {
    let (start, _) = meters(1, 1500);
    let add =
        |db: &TestDb| db.try_change("default", |it| it.alter("meters", index("street"))).map(drop);
    fail_each_write_and_look(&start, add, |db| {
        assert_eq!(in_street(db, "default", 7).0, [7, 507, 1007]);
    });
}

#[test]
fn compress_takes_away_an_index_that_no_version_has() {
    let (db, _) = meters(1, METERS);
    let size = || db.compress(None).unwrap().bytes_after;
    db.change("default", |draft| draft.alter("meters", index("street")));
    db.branch("work", "default");
    let unindex = || Alteration::Unconstrain(Rule::Indexed(vec!["street".into()]));
    db.change("default", |draft| draft.alter("meters", unindex()));
    let while_one_has_it = size();
    db.catch_up("work");
    assert!(size() + 7 * (METERS as u64) < while_one_has_it);
}

#[test]
fn constraints_read_only_the_rows_that_their_indexes_name() {
    let (mut db, _) = meters(1, 20_000);
    db.change("default", |draft| {
        let columns = fields(&[("id", Type::Int32)]);
        draft.create_table(NewTable::natural("streets", columns.clone(), &["id"]))?;
        let streets = Vec::from_iter((0..502).map(|id| vec![Value::Integer(id)]));
        draft.write("streets", &rows(columns, &streets), Expect::Any)?;
        draft.alter("meters", refer("street", "streets", OnDelete::Refuse))?;
        draft.alter("meters", Alteration::Constrain(Rule::Unique(vec!["serial".into()])))
    });
    db.change("default", |draft| draft.add("meters", "id,serial,street", "-1,new,501"));
    let taken = db.snapshot("default").unwrap().table("meters").unwrap().get(&[Value::Integer(3)]);
    let taken = taken.unwrap().unwrap()[1].to_string();
    if !is_shared() {
        // The serials come first in each file. With some in the middle damaged, no scan gets through.
        db.files().iter().for_each(|file| rewrite(file, |bytes| bytes[100_000] ^= 1));
        db.reopen();
        let scan =
            db.snapshot("default").unwrap().table("meters").unwrap().scan(&Filter::default());
        assert_eq!(failure(scan.unwrap().values()), ErrorKind::Damaged);
    }
    let add = |serial: &str| {
        db.try_change("default", |it| it.add("meters", "id,serial", &format!("-2,{serial}")))
    };
    assert_eq!([&taken, "new"].map(|serial| failure(add(serial))), [ErrorKind::Constraint; 2]);
    add("another").unwrap();
    let remove = |street| db.try_change("default", |draft| draft.remove("streets", street));
    assert_eq!(["499", "501"].map(|street| failure(remove(street))), [ErrorKind::Constraint; 2]);
    remove("500").unwrap();
}
