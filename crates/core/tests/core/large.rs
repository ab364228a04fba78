//! Tables large enough for files, ranges and history segments.

use std::collections::BTreeMap;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use geostrata_core::{Counts, Expect, Filter, NewTable, Scope, Side};
use geostrata_model::{ErrorKind, Extent, Rows, StateId, Type, Value};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;

use crate::support::{
    TestDb, failure, favor, fields, point, read_wide, rows, wide_rows, write_wide,
};

/// A database whose table `wide` is mirrored, state by state, in plain lists.
struct Mirrored {
    db: TestDb,
    width: usize,
    states: BTreeMap<StateId, Vec<(i64, i64)>>,
}

impl Mirrored {
    fn new(width: usize) -> Self {
        Self { db: TestDb::new(6), width, states: BTreeMap::new() }
    }

    fn write(&mut self, ids: impl Iterator<Item = i64>) {
        let (ids, round): (Vec<i64>, _) = (ids.collect(), self.states.len() as i64);
        let rows = wide_rows(ids.iter().copied(), round, self.width);
        let state = self.db.change("default", |draft| write_wide(draft, &rows));
        let before = self.states.values().last().into_iter().flatten().copied();
        let after: BTreeMap<i64, i64> = before.chain(ids.iter().map(|&id| (id, round))).collect();
        self.states.insert(state, after.into_iter().collect());
    }

    fn assert_all_states(&self) {
        for (&state, rows) in &self.states {
            assert!(
                read_wide(&self.db.snapshot_of(state).unwrap()).unwrap() == *rows,
                "state {state}"
            );
        }
        self.db.assert_sound();
    }
}

#[test]
fn shuffled_input_comes_back_in_order_and_a_repeated_key_in_it_is_found() {
    let mut ids: Vec<i64> = (0..200_000).collect();
    ids.shuffle(&mut StdRng::seed_from_u64(1));
    let mut table = Mirrored::new(8);
    table.write(ids.iter().copied());
    table.assert_all_states();
    let repeated = wide_rows(ids[..20_000].iter().copied().chain([ids[3]]), 1, 8);
    let refused = table.db.try_change("default", |draft| write_wide(draft, &repeated));
    assert_eq!(failure(refused), ErrorKind::DuplicateKey);
}

#[test]
fn input_larger_than_the_sort_buffer_is_merged_from_runs() {
    let mut table = Mirrored::new(12_000);
    table.write((0..20_000).map(|index| index * 7919 % 20_000));
    assert!(table.db.files().len() > 1);
    table.assert_all_states();
}

#[test]
fn a_large_segment_stays_put_until_enough_of_it_has_changed() {
    let mut table = Mirrored::new(6000);
    // One batch makes one segment, however many cores there are.
    table.write(0..4000);
    let loaded = table.db.files();
    table.write((0..4000).step_by(50));
    table.write((0..4200).step_by(75));
    table.db.compress(None).unwrap();
    assert!(loaded.iter().all(|file| file.exists()));
    table.assert_all_states();
    table.write((0..4000).step_by(4));
    assert!(table.db.compress(None).unwrap().rows_to_history > 1000);
    assert!(loaded.iter().all(|file| !file.exists()));
    table.assert_all_states();
    assert_eq!(table.db.compress(None).unwrap().segments_folded, 0);
    assert_eq!(table.db.prune_all().states, 3);
    table.states.retain(|state, _| state.0 == 4);
    table.assert_all_states();
    assert_eq!(table.db.check().unwrap().rows, table.states[&StateId(4)].len() as u64);
}

#[test]
fn a_database_that_nobody_maintains_keeps_few_segments_and_every_state() {
    let mut table = Mirrored::new(1000);
    (0..20).for_each(|round| table.write(round * 20..round * 20 + 300));
    assert!(table.db.check().unwrap().segments <= 10);
    table.assert_all_states();
    let window = table.db.snapshot_of(StateId(12)).unwrap().window("wide", StateId(3)).unwrap();
    assert_eq!(window.rows(&Filter::default()).unwrap().values().unwrap().len(), 8 * 20 + 300);
}

#[test]
fn present_reads_never_open_history() {
    let mut table = Mirrored::new(4000);
    table.write(0..100);
    table.write(0..300);
    table.db.compress(None).unwrap();
    let history = table.db.files().into_iter().min_by_key(|file| file.metadata().unwrap().len());
    std::fs::remove_file(history.unwrap()).unwrap();
    table.db.reopen();
    table.db.branch("work", "default");
    table.db.change("work", |draft| write_wide(draft, &wide_rows(5..6, 9, 10)));
    table.db.post_all("work");
    assert_eq!(read_wide(&table.db.snapshot("default").unwrap()).unwrap().len(), 300);
    assert_eq!(failure(read_wide(&table.db.snapshot("default@1").unwrap())), ErrorKind::Damaged);
}

#[test]
fn a_merge_over_many_ranges_finds_every_conflict_and_keeps_every_edit() {
    const ROWS: i64 = 60_000;
    let db = TestDb::new(7);
    db.change("default", |draft| write_wide(draft, &wide_rows(0..ROWS, 0, 8)));
    db.branch("work", "default");
    db.change("work", |draft| {
        write_wide(draft, &wide_rows((0..ROWS + 600).step_by(6), 1, 8))?;
        draft.delete_rows("wide", &wide_rows((1..ROWS).step_by(30), 0, 8))
    });
    db.change("default", |draft| write_wide(draft, &wide_rows((0..ROWS).step_by(50), 2, 8)));
    assert_eq!(db.conflicts("work", None).unwrap().len() as i64, ROWS / 150);
    let posted = db.post("work", &Scope::All, favor(Side::Target)).unwrap();
    let counts = Counts { inserted: 100, updated: 10_000 - 400, deleted: 2000 };
    assert_eq!(posted.counts(), counts);
    let round = |id| match id {
        _ if id < ROWS && id % 50 == 0 => Some((id, 2)),
        _ if id % 6 == 0 => Some((id, 1)),
        _ => (id < ROWS && id % 30 != 1).then_some((id, 0)),
    };
    let expected: Vec<(i64, i64)> = (0..ROWS + 600).filter_map(round).collect();
    db.compress(None).unwrap();
    let [before, after] = ["default@3", "work"].map(|at| db.snapshot(at).unwrap());
    assert!(read_wide(&after).unwrap() == expected);
    assert_eq!(before.diff(&after).unwrap().counts(), counts);
}

#[test]
fn an_extent_finds_rows_where_they_are_now() {
    let (db, columns) = (TestDb::new(8), fields(&[("id", Type::Int64), ("shape", Type::Geometry)]));
    let place = |id: i64, moved: bool| {
        ((id % 150 + if moved && id % 7 == 0 { 40 } else { 0 }) as f64, (id / 150) as f64)
    };
    let write = |draft: &mut geostrata_core::Draft, step, moved| {
        let row = |id| vec![Value::Integer(id), point(place(id, moved).0, place(id, moved).1)];
        let given: Vec<_> = (0..22_500).step_by(step).map(row).collect();
        draft.write("grid", &rows(columns.clone(), &given), Expect::Any)
    };
    db.change("default", |draft| {
        draft.create_table(NewTable::natural("grid", columns.clone(), &["id"]))?;
        write(draft, 1, false)
    });
    db.change("default", |draft| write(draft, 7, true));
    for _ in 0..2 {
        for (state, moved) in [("default@1", false), ("default@2", true)] {
            let extent = Some(Extent { x0: 50.0, y0: 10.0, x1: 70.0, y1: 120.0 });
            let filter = Filter { extent, columns: Some(vec!["id".into()]), ..Filter::default() };
            let found = db.snapshot(state).unwrap().table("grid").unwrap().scan(&filter).unwrap();
            let inside = |&id: &i64| matches!(place(id, moved), (50.0..=70.0, 10.0..=120.0));
            assert!(
                found
                    .values()
                    .unwrap()
                    .concat()
                    .into_iter()
                    .eq((0..22_500).filter(inside).map(Value::Integer))
            );
        }
        db.compress(None).unwrap();
    }
}

#[test]
fn grouping_by_place_gives_every_row_once_in_parts_that_do_not_overlap() {
    let columns = fields(&[("id", Type::Int64), ("shape", Type::Geometry), ("note", Type::Text)]);
    let (db, count) = (TestDb::new(9), 6000);
    let place = |id: i64| ((id * 7919 % 80) as f64, (id * 104_729 % 75) as f64);
    let row = |id| {
        let shape = if id % 1000 == 0 { Value::Null } else { point(place(id).0, place(id).1) };
        vec![Value::Integer(id), shape, "long".repeat(4000).into()]
    };
    db.change("default", |draft| {
        draft.create_table(NewTable::natural("grid", columns.clone(), &["id"]))?;
        draft.write(
            "grid",
            &rows(columns.clone(), &Vec::from_iter((0..count).map(row))),
            Expect::Any,
        )
    });
    db.change("default", |draft| draft.delete("grid", &[7.into()]));
    let filter = Filter { columns: Some(vec!["id".into(), "shape".into()]), ..Filter::default() };
    let view = db.snapshot("default").unwrap().table("grid").unwrap();
    let scan = view.scan(&filter).unwrap().by_place().unwrap();
    let (mut ids, mut areas) = (Vec::new(), Vec::<Extent>::new());
    for part in 0..scan.parts() {
        let first = ids.len();
        for batch in scan.read(part).unwrap() {
            ids.extend(batch.unwrap().column(0).as_primitive::<Int64Type>().values());
        }
        let places = ids[first..].iter().filter(|&&id| id % 1000 != 0).map(|&id| place(id));
        let area = places
            .map(|(x, y)| Extent { x0: x, y0: y, x1: x, y1: y })
            .reduce(|a, b| a.union(&b))
            .unwrap();
        assert!(
            !areas.iter().any(|other| other.intersects(&area)),
            "{area} meets one of {areas:?}"
        );
        areas.push(area);
    }
    ids.sort_unstable();
    assert!(areas.len() > 2 && ids.into_iter().eq((0..count).filter(|&id| id != 7)));
}

#[test]
fn a_version_far_behind_is_measured_by_its_parents_totals() {
    let mut table = Mirrored::new(8);
    table.write(0..3000);
    table.db.create_version("stale", "default", "").unwrap();
    table.write(2990..3010);
    table.write(2990..3010);
    let behind = |table: &Mirrored| table.db.version_statuses().unwrap()[1].behind;
    assert_eq!(behind(&table), Counts { inserted: 10, updated: 10, deleted: 0 });
    table.write(0..2500);
    assert_eq!(behind(&table), Counts { inserted: 10, updated: 2530, deleted: 0 });
}
