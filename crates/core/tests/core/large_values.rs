//! Large values are stored once, and live exactly as long as some kept state shows them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use geostrata_core::{Draft, NewTable, Scope, Side};
use geostrata_model::{ErrorKind, Result, StateId, Type, Value};
use jiff::Timestamp;
use rand::rngs::StdRng;
use rand::{Rng, RngCore, SeedableRng};

use crate::faults::{fail_each_write, rewrite};
use crate::support::{
    Brief, TestDb, failure, favor, fields, for_seeds, read_wide, values, wide_rows, write_wide,
};

/// The size of the smallest value that is stored apart.
pub const LARGE: usize = 64 << 10;

pub fn photo(number: u64) -> Vec<u8> {
    let mut bytes = vec![0; LARGE + number as usize % 3];
    StdRng::seed_from_u64(number).fill_bytes(&mut bytes);
    bytes
}

fn value_files(db: &TestDb) -> Vec<PathBuf> {
    db.files().into_iter().filter(|file| file.extension() == Some("val".as_ref())).collect()
}

fn photos() -> TestDb {
    let db = TestDb::new(3);
    let columns = fields(&[
        ("id", Type::Int64),
        ("status", Type::Int64),
        ("photo", Type::Binary),
        ("notes", Type::Text),
    ]);
    db.change("default", |draft| {
        draft.create_table(NewTable::natural("photos", columns, &["id"])).map(drop)
    });
    db
}

fn add(draft: &mut Draft, id: i64, photo: Vec<u8>) -> Result<()> {
    draft.insert("photos", &[("id", id.into()), ("photo", Value::Binary(photo))]).map(drop)
}

fn photo_of(db: &TestDb, id: i64) -> Result<Value> {
    Ok(db.snapshot("default")?.table("photos")?.get(&[id.into()])?.unwrap().remove(2))
}

#[test]
fn edits_merges_and_compress_leave_the_one_file_alone() {
    let db = photos();
    db.change("default", |draft| add(draft, 1, photo(1)).and_then(|()| add(draft, 2, photo(1))));
    let file = value_files(&db);
    assert_eq!(file.len(), 1);
    db.branch("work", "default");
    for status in 1..20 {
        db.change("work", |draft| draft.set("photos", "1", "status", &status.to_string()));
    }
    db.change("default", |draft| draft.set("photos", "1", "notes", "leaning"));
    db.catch_up("work");
    db.post_all("work");
    assert!(db.check().unwrap().bytes < 2 * LARGE as u64);
    db.compress(None).unwrap();
    db.prune_all();
    assert_eq!(db.files(), file);
    assert!(photo_of(&db, 1).unwrap() == Value::Binary(photo(1)));
    db.assert_sound();
}

#[test]
fn values_with_one_checksum_are_told_apart() {
    let db = photos();
    let mut twin = photo(1);
    // Adding the polynomial of CRC-32 leaves the checksum as it is.
    twin[100..]
        .iter_mut()
        .zip([0x41, 0x06, 0x71, 0xdb, 0x01])
        .for_each(|(byte, bits)| *byte ^= bits);
    assert_eq!(crc32fast::hash(&twin), crc32fast::hash(&photo(1)));
    db.change("default", |draft| {
        add(draft, 1, photo(1)).and_then(|()| add(draft, 2, twin.clone()))
    });
    db.change("default", |draft| {
        add(draft, 3, twin.clone()).and_then(|()| add(draft, 4, photo(1)))
    });
    for (id, expected) in (1..).zip([photo(1), twin.clone(), twin, photo(1)]) {
        assert!(photo_of(&db, id).unwrap() == Value::Binary(expected), "{id}");
    }
    assert_eq!(value_files(&db).len(), 2);
}

/// What a state of `photos` shows: the photo and the notes of each id.
type Content = BTreeMap<i64, [Value; 2]>;

fn content(db: &TestDb, state: StateId) -> Content {
    let row =
        |row: Vec<Value>| (row[0].to_string().parse().unwrap(), [row[2].clone(), row[3].clone()]);
    values(&db.snapshot_of(state).unwrap(), "photos").into_iter().map(row).collect()
}

fn random_cells(random: &mut StdRng) -> [Value; 2] {
    let photo = match random.random_range(0..12) {
        0 => Value::Null,
        1 => Value::Binary(Vec::new()),
        2 => Value::Binary(vec![7; LARGE - 1]),
        number => Value::Binary(photo(number)),
    };
    let notes = match random.random_range(0..6) {
        0 => Value::Text("é".repeat(LARGE / 2 + random.random_range(0..2))),
        _ => Value::Text(String::new()),
    };
    [photo, notes]
}

#[test]
fn the_files_are_those_of_the_values_that_kept_states_show() {
    for_seeds(0..3, |seed| {
        let (mut db, mut random) = (photos(), StdRng::seed_from_u64(seed));
        db.branch("work", "default");
        let mut shown = BTreeMap::<StateId, Content>::new();
        // The version edits the odd rows and its parent the even ones, so a post meets no conflict.
        let mut heads = [Content::new(), Content::new()];
        for _ in 0..60 {
            let side = random.random_range(0..2);
            let version = ["default", "work"][side];
            let id = random.random_range(0..4) * 2 + side as i64;
            let key = [Value::from(id)];
            match (random.random_range(0..12), heads[side].contains_key(&id)) {
                (0, _) => {
                    db.post_all("work");
                    heads[0].retain(|id, _| id % 2 == 0);
                    let posted =
                        Vec::from_iter(heads[1].clone().into_iter().filter(|(id, _)| id % 2 == 1));
                    heads[0].extend(posted);
                    heads[1] = heads[0].clone();
                }
                (1, _) => drop(db.compress(None).unwrap()),
                (2, _) => drop(db.prune_all()),
                (3 | 4, true) => {
                    db.change(version, |draft| draft.delete("photos", &key));
                    heads[side].remove(&id);
                }
                (5..8, true) => {
                    let status = [("status", Value::from(random.random::<i64>()))];
                    db.change(version, |draft| draft.update("photos", &key, &status));
                }
                (_, exists) => {
                    let [photo, notes] = random_cells(&mut random);
                    heads[side].insert(id, [photo.clone(), notes.clone()]);
                    let cells = [("id", id.into()), ("photo", photo), ("notes", notes)];
                    let write = |draft: &mut Draft| match exists {
                        true => draft.update("photos", &key, &cells[1..]),
                        false => draft.insert("photos", &cells).map(drop),
                    };
                    db.try_change(version, write).unwrap();
                }
            }
            for (version, head) in ["default", "work"].into_iter().zip(&heads) {
                shown.insert(db.snapshot(version).unwrap().id(), head.clone());
            }
        }
        db.prune_all();
        db.reopen();
        db.assert_sound();
        shown.retain(|&state, _| db.snapshot_of(state).is_ok());
        for db in [&db, &db.copy(1)] {
            shown.iter().for_each(|(&state, rows)| assert!(content(db, state) == *rows, "{state}"));
        }
        let large =
            shown.values().flat_map(Content::values).flatten().filter_map(|cell| match cell {
                Value::Binary(bytes) => Some(bytes.clone()),
                Value::Text(text) => Some(text.clone().into_bytes()),
                _ => None,
            });
        let large = BTreeSet::from_iter(large.filter(|bytes| bytes.len() >= LARGE));
        let mut stored =
            Vec::from_iter(value_files(&db).iter().map(|it| std::fs::read(it).unwrap()));
        stored.sort();
        assert!(stored.iter().eq(&large), "{} files for {} values", stored.len(), large.len());
    });
}

#[test]
fn a_few_large_values_among_many_rows_come_back_in_their_own_rows() {
    let db = photos();
    let expected =
        |id: i64| if id % 301 < 2 { photo(id as u64) } else { id.to_le_bytes().to_vec() };
    // Segments whose rows take turns are read out of order, and shuffled back.
    for first in 0..2 {
        db.change("default", |draft| {
            (first..3000).step_by(2).try_for_each(|id| add(draft, id, expected(id)))
        });
    }
    for _ in 0..2 {
        let rows = values(&db.snapshot("default").unwrap(), "photos");
        assert!(
            rows.into_iter()
                .map(|mut row| row.remove(2))
                .eq((0..3000).map(|id| Value::Binary(expected(id))))
        );
        db.compress(None).unwrap();
    }
}

#[test]
fn a_dropped_column_takes_its_values_along_at_a_prune() {
    let db = photos();
    db.change("default", |draft| add(draft, 1, photo(1)));
    db.change("default", |draft| {
        draft.alter("photos", geostrata_core::Alteration::DropColumn("photo".into()))
    });
    db.compress(None).unwrap();
    assert_eq!(value_files(&db).len(), 1);
    db.prune_all();
    assert_eq!(value_files(&db).len(), 0);
    db.assert_sound();
}

#[test]
fn drafts_share_a_new_value_whichever_of_them_commits() {
    let db = photos();
    let drafts = ["a", "b", "c"].map(|version| {
        db.branch(version, "default");
        let mut draft = db.edit(version).unwrap();
        write_wide(&mut draft, &wide_rows(0..1, 0, LARGE)).unwrap();
        draft
    });
    let [abandoned, first, second] = drafts;
    drop(abandoned);
    first.commit("First").unwrap();
    second.commit("Second").unwrap();
    assert_eq!(value_files(&db).len(), 1);
    assert_eq!(read_wide(&db.snapshot("c").unwrap()).unwrap(), [(0, 0)]);
    db.assert_sound();
}

#[test]
fn a_prune_fails_those_who_counted_on_a_value_and_damages_nothing() {
    let db = TestDb::new(4);
    let row = wide_rows(0..1, 0, LARGE);
    db.change("default", |draft| write_wide(draft, &row));
    let reader = db.snapshot("default").unwrap().table("wide").unwrap();
    db.change("default", |draft| draft.remove("wide", "0"));
    let mut writer = db.edit("default").unwrap();
    write_wide(&mut writer, &row).unwrap();
    db.prune_all();
    assert_eq!(failure(reader.get(&[0.into()])), ErrorKind::Pruned);
    assert_eq!(failure(writer.commit("Again")), ErrorKind::Busy);
    db.change("default", |draft| write_wide(draft, &row));
    assert_eq!(read_wide(&db.snapshot("default").unwrap()).unwrap(), [(0, 0)]);
    db.assert_sound();
}

#[test]
fn a_damaged_value_is_an_error_and_no_new_row_relies_on_it() {
    let damages: [fn(&PathBuf); 3] = [
        |file| rewrite(file, |bytes| bytes[1000] ^= 1),
        |file| rewrite(file, |bytes| bytes.truncate(1000)),
        |file| std::fs::remove_file(file).unwrap(),
    ];
    for damage in damages {
        let mut db = photos();
        db.change("default", |draft| add(draft, 1, photo(1)));
        let file = value_files(&db).remove(0);
        damage(&file);
        db.reopen();
        let error = photo_of(&db, 1).unwrap_err();
        assert_eq!((error.kind(), error.place().file.as_ref()), (ErrorKind::Damaged, Some(&file)));
        let problems = db.check().unwrap().problems;
        assert!(
            problems.len() == 1 && problems[0].contains(file.to_str().unwrap()),
            "{problems:?}"
        );
        assert_eq!(failure(db.backup(&db.path().join("copy"))), ErrorKind::Damaged);
        db.change("default", |draft| add(draft, 2, photo(1)));
        assert!(photo_of(&db, 2).unwrap() == Value::Binary(photo(1)));
    }
}

#[test]
fn writes_of_large_values_are_whole_or_absent() {
    let db = TestDb::new(5);
    let write = |db: &TestDb, version, ids, round, width| {
        db.try_change(version, |draft| write_wide(draft, &wide_rows(ids, round, width))).map(drop)
    };
    write(&db, "default", 0..3, 0, LARGE).unwrap();
    write(&db, "default", 0..1, 1, LARGE + 1).unwrap();
    db.branch("work", "default");
    write(&db, "work", 2..4, 2, LARGE).unwrap();
    write(&db, "default", 2..3, 3, LARGE).unwrap();
    let steps = [
        fail_each_write(&db, |db| write(db, "work", 3..6, 4, LARGE)),
        fail_each_write(&db, |db| db.post("work", &Scope::All, favor(Side::Edit)).map(drop)),
        fail_each_write(&db, |db| db.compress(Some(Timestamp::MAX)).map(drop)),
    ];
    use geostrata_core::Step::{DeleteSegment, SyncSegment};
    assert!(steps[0].contains(&SyncSegment) && steps[2].contains(&DeleteSegment), "{steps:?}");
    assert!(!steps[1].contains(&SyncSegment), "a post writes no file");
}
