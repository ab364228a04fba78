//! Deliveries whose rows come in several runs, against a plain map.

use std::collections::BTreeMap;

use geostrata_core::{BatchId, Delivered, Expect, NewTable, OnExisting, OnNew};
use geostrata_model::rows::MemoryRows;
use geostrata_model::{ErrorKind, Result, Type, Value};
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};

use crate::support::{TestDb, failure, fields, for_seeds, rows, values};

type Row = (i64, Option<i64>);

fn every_action() -> impl Iterator<Item = (OnExisting, OnNew)> {
    use OnExisting::{Merge, Reject, Replace, Update};
    [Reject, Merge, Update, Replace]
        .into_iter()
        .flat_map(|it| [(it, OnNew::Insert), (it, OnNew::Skip)])
}

fn cells(&(id, depth): &Row) -> Vec<Value> {
    vec![Value::Integer(id), depth.map_or(Value::Null, Value::Integer)]
}

fn in_batches(batches: &[Vec<Row>]) -> MemoryRows {
    let fields = fields(&[("id", Type::Int64), ("depth", Type::Int64)]);
    let batch =
        |some: &Vec<Row>| rows(fields.clone(), &Vec::from_iter(some.iter().map(cells))).batches;
    MemoryRows { batches: batches.iter().flat_map(batch).collect(), fields }
}

fn deliver(
    stored: &[Row],
    batches: &[Vec<Row>],
    actions: (OnExisting, OnNew),
) -> Result<(Delivered, Vec<Vec<Value>>)> {
    let (db, stored) = (TestDb::new(1), in_batches(&[stored.to_vec()]));
    db.change("default", |draft| {
        draft.create_table(NewTable::natural("wells", stored.fields.clone(), &["id"]))?;
        draft.write("wells", &stored, Expect::Absent)
    });
    let mut draft = db.edit("default")?;
    let delivered = draft.deliver("wells", (&in_batches(batches), &[]), actions, BatchId(1))?;
    draft.commit("Deliver")?;
    db.assert_sound();
    Ok((delivered, values(&db.snapshot("default")?, "wells")))
}

fn some_rows(random: &mut StdRng) -> Vec<Row> {
    let mut row = |id| {
        let depth = random.random_bool(0.6).then(|| random.random_range(0..9));
        random.random_bool(0.6).then_some((id, depth))
    };
    (0..300).filter_map(&mut row).collect()
}

#[test]
fn rows_in_any_order_meet_the_stored_ones_as_the_commit_type_says() {
    for_seeds(0..3, |seed| {
        let random = &mut StdRng::seed_from_u64(seed);
        let (stored, mut given) = (some_rows(random), some_rows(random));
        given.shuffle(random);
        let mut batches = Vec::from_iter(given.chunks(30).map(<[Row]>::to_vec));
        batches.iter_mut().filter(|_| random.random()).for_each(|batch| batch.sort());
        for (on_existing, on_new) in every_action() {
            let (mut model, mut rejected, mut skipped) =
                (BTreeMap::from_iter(stored.clone()), 0, 0);
            for &(id, depth) in &given {
                match (model.get_mut(&id), on_existing) {
                    (None, _) if on_new == OnNew::Skip => skipped += 1,
                    (None, _) => drop(model.insert(id, depth)),
                    (Some(_), OnExisting::Reject) => rejected += 1,
                    (Some(old), OnExisting::Merge) => *old = old.or(depth),
                    (Some(old), OnExisting::Update) => *old = depth.or(*old),
                    (Some(old), OnExisting::Replace) => *old = depth,
                }
            }
            let (delivered, found) = deliver(&stored, &batches, (on_existing, on_new)).unwrap();
            assert_eq!(found, Vec::from_iter(model.into_iter().map(|row| cells(&row))));
            assert_eq!((delivered.rejected.len(), delivered.skipped), (rejected, skipped));
            assert_eq!(delivered.taken as usize, given.len() - rejected - skipped as usize);
        }
    });
}

#[test]
fn a_key_that_comes_twice_is_refused_even_if_its_rows_would_be_left_out() {
    let stored = [(1, Some(5)), (2, None)];
    for (actions, id) in every_action().flat_map(|actions| [1, 2, 3].map(|id| (actions, id))) {
        let (with, without) = (vec![(id, Some(7))], vec![(id, None)]);
        for batches in [
            vec![with.clone(), without.clone()],
            vec![without.clone(), with.clone(), vec![(8, None)], vec![(9, None)]],
            vec![vec![(9, None), with[0]], vec![(8, None), without[0]]],
        ] {
            assert_eq!(failure(deliver(&stored, &batches, actions)), ErrorKind::DuplicateKey);
        }
    }
}
