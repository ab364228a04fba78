//! Random histories, in which an extract must equal the export of the same moment.

use std::collections::BTreeMap;

use geostrata_core::{Alteration, Counts, Draft, MergeOptions, Scope, Side};
use geostrata_model::{ErrorKind, Field, Result, StateId, Type, Value};
use geostrata_publish::{ExtractOptions, PublishOptions, moments};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::site::{Site, TABLE, at, extent, point, rolling_up};

const NAMES: [&str; 4] = ["owner", "area", "zone", "bbox"];

fn edit_rows(draft: &mut Draft, rng: &mut StdRng) -> Result<()> {
    let table = draft.schema().table(TABLE)?.clone();
    for _ in 0..rng.random_range(1..4) {
        let key = [Value::from(rng.random_range(1..12i64))];
        let column = table.value_columns().collect::<Vec<_>>().choose(rng).unwrap().name.clone();
        let value = match column.as_str() {
            _ if rng.random_bool(0.1) => Value::Null,
            "shape" => point(rng.random_range(0..10), rng.random_range(0..10)),
            _ => rng.random_range(0..5i64).into(),
        };
        let shape = point(rng.random_range(0..10), rng.random_range(0..10));
        // A step that does not apply, such as inserting a key that exists, is passed over.
        let _ = match rng.random_range(0..6) {
            0 | 1 => draft.insert(TABLE, &[("id", key[0].clone()), ("shape", shape)]).map(drop),
            2 => draft.delete(TABLE, &key),
            3 => draft.update(TABLE, &key, &[("shape", shape)]),
            _ => draft.update(TABLE, &key, &[(&column, value)]),
        };
    }
    Ok(())
}

fn alteration(rng: &mut StdRng) -> Alteration {
    let mut name = || (*NAMES.choose(rng).unwrap()).to_owned();
    let (a, b) = (name(), name());
    match rng.random_range(0..9) {
        0 | 1 => Alteration::AddColumn(Field::new(a, Type::Int32)),
        2 | 3 => Alteration::DropColumn(a),
        4 | 5 => Alteration::RenameColumn(a, b),
        6 => Alteration::Widen(Field::new(a, Type::Float64)),
        7 => Alteration::Widen(Field::new(a, Type::Text)),
        _ => Alteration::Widen(Field::new("id", Type::Text)),
    }
}

fn step(site: &Site, rng: &mut StdRng) -> Result<()> {
    let (db, version) = (&site.db, *["default", "default", "work"].choose(rng).unwrap());
    let options = MergeOptions { favor: Some(Side::Edit), ..MergeOptions::default() };
    let kind = rng.random_range(0..20);
    match kind {
        0 | 1 => return db.reconcile("work", options).map(drop),
        2 | 3 => return db.post("work", &Scope::All, options).map(drop),
        4 if rng.random_bool(0.3) => return db.compress(Some(site.now())).map(drop),
        4 => return db.compress(None).map(drop),
        _ => {}
    }
    let mut draft = db.edit(version)?;
    match kind {
        5..=8 => draft.alter_table(TABLE, alteration(rng)).map(drop)?,
        9 => {
            let state = StateId(rng.random_range(1..=db.newest_state()?.0));
            draft.restore(&db.snapshot(&format!("{version}@{state}"))?, &Scope::All)?;
        }
        10 if rng.random_bool(0.3) => {
            let before = db.snapshot(version)?;
            draft.drop_table(TABLE)?;
            draft.commit("")?;
            draft = db.edit(version)?;
            draft.restore(&before, &Scope::All)?;
        }
        _ => edit_rows(&mut draft, rng)?,
    }
    draft.commit("").map(drop)
}

/// CSV without the marks that tell a widened number from the same one before.
fn untyped(csv: &str) -> String {
    csv.replace('"', "").replace(".0", "")
}

/// Each row by its key.
fn parsed(csv: &str) -> BTreeMap<&str, Vec<&str>> {
    let lines = csv.lines().skip(1).map(|line| line.split(',').collect::<Vec<_>>());
    lines.map(|cells| (cells[0], cells)).collect()
}

/// What the differences between two exports with the same columns must be.
fn differences(old: &str, new: &str) -> Vec<String> {
    let (old, new) = (parsed(old), parsed(new));
    let mark = |cells: &Vec<&str>, operation| format!("{},{operation}", cells.join(","));
    let gone =
        old.iter().filter(|(key, _)| !new.contains_key(*key)).map(|(_, row)| mark(row, "DELETE"));
    let written = new.iter().filter(|(key, row)| old.get(*key) != Some(row));
    let written = written
        .map(|(key, row)| mark(row, if old.contains_key(key) { "UPDATE" } else { "INSERT" }));
    let mut all: Vec<String> = gone.chain(written).collect();
    all.sort();
    all
}

fn run(seed: u64, version: &str) {
    let (site, rng) = (Site::new(), &mut StdRng::seed_from_u64(seed));
    site.db.create_version("work", "default", "").unwrap();
    let publish = |options| {
        site.try_publish(&PublishOptions {
            version: Some(version.to_owned()),
            with_dropped: true,
            ..options
        })
    };
    for _ in 0..45 {
        let _ = step(&site, rng);
        match rng.random_range(0..12) {
            0..=2 => _ = publish(PublishOptions::default()).unwrap(),
            3 => _ = publish(rolling_up()).unwrap(),
            _ => {}
        }
    }
    publish(PublishOptions::default()).unwrap();

    let states = site.db.snapshot(version).unwrap().log(None, usize::MAX).unwrap();
    let (x, y) = (rng.random_range(0..5), rng.random_range(0..5));
    for extent in [None, extent(&format!("{x},{y},{},{}", x + 4, y + 4))] {
        let mut seen = Vec::new();
        for state in states.iter().rev() {
            let context = format!("seed {seed}, state {}, {extent:?}", state.id);
            let extracted =
                site.extract(&ExtractOptions { extent, ..at(state.moment) }).expect(&context);
            match site.export(&format!("{version}@{}", state.id), extent) {
                Ok(exported) => assert_eq!(extracted, exported, "{context}"),
                Err(error) => {
                    assert_eq!((error.kind(), extracted.lines().count()), (ErrorKind::NotFound, 1))
                }
            }
            let snapshot = site.db.snapshot_of(state.id).unwrap();
            let ids = snapshot.schema().find(TABLE).map(|it| it.columns.iter().map(|it| it.id));
            seen.push((
                state.moment,
                untyped(&extracted),
                Vec::from_iter(ids.into_iter().flatten()),
            ));
        }
        for _ in 0..15 {
            let [(from, old, then), (to, new, now)] = [(); 2].map(|()| seen.choose(rng).unwrap());
            let found =
                site.extract(&ExtractOptions { extent, from: Some(*from), ..at(*to) }).unwrap();
            let found = untyped(&found);
            let mut found: Vec<&str> = found.lines().skip(1).collect();
            found.sort_unstable();
            if then == now {
                assert_eq!(found, differences(old, new), "seed {seed}, {from} to {to}, {extent:?}");
            }
        }
        let listed =
            moments(site.url(), &ExtractOptions { extent, ..ExtractOptions::default() }).unwrap();
        for (two, states) in seen.windows(2).zip(states.windows(2).rev()) {
            if two[0].2 != two[1].2 || states[0].previous != states[1].id {
                continue;
            }
            let rows = differences(&two[0].1, &two[1].1);
            let count =
                |operation| rows.iter().filter(|row| row.ends_with(operation)).count() as u64;
            let counts = Counts {
                inserted: count("INSERT"),
                updated: count("UPDATE"),
                deleted: count("DELETE"),
            };
            let found = listed.iter().find(|edit| edit.moment == two[1].0).map(|edit| edit.counts);
            assert_eq!(found.unwrap_or_default(), counts, "seed {seed}, {}, {extent:?}", two[1].0);
        }
    }
}

#[test]
fn extracts_of_default_equal_its_exports() {
    (40..46).for_each(|seed| run(seed, "default"));
}

#[test]
fn extracts_of_a_version_equal_its_exports() {
    (112..118).for_each(|seed| run(seed, "work"));
}
