//! A simulated power cut before each sync and after each operation.
//!
//! What was not synced is lost, wholly or in part. The database must then open, pass `check`, take
//! a write, and show what it showed after the last operation that returned, or after the one under way.

mod disk;

use std::fs;
use std::path::Path;

use geostrata_core::{Database, NewTable, Scope, Side, Unposted};
use geostrata_model::{ErrorKind, Result, StateId, Type, Value};
use jiff::Timestamp;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use self::disk::{Content, Cut, Disk};
use crate::large_values::photo;
use crate::support::{Seeded, favor, fields, for_seeds, read_wide, wide_rows, write_wide};

/// Wide enough that a few dozen rows make a file.
const WIDTH: usize = 12_000;
const SECTOR: usize = 4096;
const DATABASES: [&str; 2] = ["db", "backup"];

/// How much of what was not synced has reached the disk anyway.
#[derive(Clone, Copy, Debug)]
enum Luck {
    Nothing,
    /// Files have been created, renamed and deleted, and have only their synced content.
    Names,
    /// All of the catalog and its log, which may then list segments that are not there.
    Catalog,
    /// Each name and each sector by chance.
    Random,
}

impl Luck {
    fn content(self, path: &Path, content: &Content, random: &mut StdRng) -> Vec<u8> {
        let Content { synced, written } = content;
        match self {
            Self::Catalog if is_of_catalog(path) => written.to_vec(),
            Self::Random => {
                let mut bytes = synced.to_vec();
                if random.random() {
                    bytes.resize(written.len(), 0);
                }
                let length = bytes.len().min(written.len());
                for (old, new) in bytes[..length].chunks_mut(SECTOR).zip(written.chunks(SECTOR)) {
                    if random.random_bool(0.8) {
                        old.copy_from_slice(&new[..old.len()]);
                    }
                }
                bytes
            }
            _ => synced.to_vec(),
        }
    }

    /// Writes what is found after a cut into an empty folder.
    fn restore(self, cut: &Cut, root: &Path, random: &mut StdRng) {
        for (path, remains) in &cut.paths {
            let name_is_new = match self {
                Self::Nothing => false,
                Self::Names => true,
                Self::Catalog => is_of_catalog(path),
                Self::Random => random.random(),
            };
            let found = if name_is_new { &remains.if_name_is_new } else { &remains.if_name_is_old };
            let place = root.join(path);
            match found.as_ref().filter(|_| place.parent().is_some_and(Path::is_dir)) {
                Some(_) if remains.is_folder => fs::create_dir(place).unwrap(),
                Some(content) => fs::write(place, self.content(path, content, random)).unwrap(),
                None => {}
            }
        }
    }
}

fn is_of_catalog(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("catalog.sqlite"))
}

/// What each state and each version shows, a line for each; nothing if there is no database.
fn content_of(db: &Database) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for id in 1..=db.newest_state()?.0 {
        let snapshot = match db.snapshot_of(StateId(id)) {
            Err(error) if error.kind() == ErrorKind::Pruned => continue,
            snapshot => snapshot?,
        };
        let photos = snapshot.table("photos").ok().map(|it| it.get(&[1.into()])).transpose()?;
        let checksum = |value: &Value| crc32fast::hash(value.to_string().as_bytes());
        let photo = photos.flatten().map(|row| checksum(&row[1]));
        lines.push(format!("{id}: {:?} {photo:?}", read_wide(&snapshot)?));
    }
    lines.extend(db.versions()?.iter().map(|(it, _)| format!("{} at {}", it.name, it.head)));
    Ok(lines)
}

fn write(db: &Database, version: &str, ids: std::ops::Range<i64>, round: i64) -> Result<()> {
    let mut draft = db.edit(version)?;
    write_wide(&mut draft, &wide_rows(ids, round, WIDTH))?;
    draft.commit("Write").map(drop)
}

fn write_photo(db: &Database, number: u64) -> Result<()> {
    let mut draft = db.edit("default")?;
    let photo = ("photo", Value::Binary(photo(number)));
    if draft.schema().find("photos").is_none() {
        let columns = fields(&[("id", Type::Int64), ("photo", Type::Binary)]);
        draft.create_table(NewTable::natural("photos", columns, &["id"]))?;
        draft.insert("photos", &[("id", 1.into()), photo])?;
    } else {
        draft.update("photos", &[1.into()], &[photo])?;
    }
    draft.commit("Photo").map(drop)
}

/// The content of each of [`DATABASES`]; empty for one that does not exist.
type Shown = [Vec<String>; 2];

/// Runs every kind of durable write. Returns the cuts, and what was shown before the first
/// operation and after each.
fn history(ignores: fn(&Path) -> bool) -> (Vec<Cut>, Vec<Shown>) {
    let root = tempfile::tempdir().unwrap();
    let disk = Disk::watch(root.path(), ignores);
    let [path, backup] = DATABASES.map(|name| root.path().join(name));
    let mut shown = vec![Shown::default()];
    let mut acknowledge = |db: &Database, done: Result<()>| {
        done.unwrap();
        disk.lock().unwrap().acknowledge();
        let content = content_of(db).unwrap();
        let backed_up = match &shown[shown.len() - 1][1] {
            none if none.is_empty() && Database::exists(&backup) => content.clone(),
            earlier => earlier.clone(),
        };
        shown.push([content, backed_up]);
    };
    let db = Database::create_with(&path, Seeded::new(1)).unwrap();
    acknowledge(&db, Ok(()));
    // An archive of a database may have left out this folder while it was empty.
    fs::remove_dir(path.join("segments")).unwrap();
    acknowledge(&db, write(&db, "default", 0..2, 0));
    acknowledge(&db, write(&db, "default", 0..25, 1));
    acknowledge(&db, write_photo(&db, 1));
    acknowledge(&db, db.create_version("work", "default", "").map(drop));
    acknowledge(&db, write(&db, "work", 0..25, 2));
    // Closing copies the log into the catalog, and deletes it.
    drop(db);
    let db = Database::open_with(&path, Seeded::new(2)).unwrap();
    acknowledge(&db, write(&db, "default", 20..23, 3));
    acknowledge(&db, db.post("work", &Scope::All, favor(Side::Edit)).map(drop));
    acknowledge(&db, db.compress(None).map(drop));
    acknowledge(&db, write_photo(&db, 2));
    acknowledge(&db, db.delete_version("work", Unposted::Discard).map(drop));
    acknowledge(&db, db.compress(Some(Timestamp::MAX)).map(drop));
    // Enough small commits to have their segments merged, which does not wait for the disk.
    for round in 4..13 {
        acknowledge(&db, write(&db, "default", round..round + 1, round));
    }
    acknowledge(&db, db.backup(&backup).map(drop));
    drop(db);
    let cuts = std::mem::take(&mut disk.lock().unwrap().cuts);
    (cuts, shown)
}

/// What is wrong with a database that is found after a cut, if anything.
fn fault_in(path: &Path, allowed: &[&Vec<String>]) -> Option<String> {
    let examine = || -> Result<Vec<String>> {
        if !Database::exists(path) {
            let is_lost = allowed.iter().all(|content| !content.is_empty());
            return Ok(Vec::from_iter(is_lost.then(|| "the database is gone".to_owned())));
        }
        let db = Database::open_with(path, Seeded::new(3))?;
        let (found, mut problems) = (content_of(&db)?, db.check()?.problems);
        problems.extend((!allowed.contains(&&found)).then(|| format!("it shows {found:?}")));
        write(&db, "default", 100..101, 0)?;
        Ok(problems)
    };
    examine().map_or_else(|error| Some(error.to_string()), |problems| problems.into_iter().next())
}

/// The first fault that some cut brings to light.
fn first_fault(
    (cuts, shown): &(Vec<Cut>, Vec<Shown>),
    lucks: &[Luck],
    seed: u64,
) -> Option<String> {
    let mut random = StdRng::seed_from_u64(seed);
    let mut cases = cuts.iter().flat_map(|cut| lucks.iter().map(move |luck| (cut, luck)));
    cases.find_map(|(cut, luck)| {
        let root = tempfile::tempdir().unwrap();
        luck.restore(cut, root.path(), &mut random);
        let allowed =
            shown.iter().skip(cut.acknowledged).take(1 + usize::from(cut.is_within_operation));
        DATABASES.iter().enumerate().find_map(|(index, name)| {
            let allowed = Vec::from_iter(allowed.clone().map(|shown| &shown[index]));
            let fault = fault_in(&root.path().join(name), &allowed)?;
            Some(format!("{name}, {luck:?}, after {} operations: {fault}", cut.acknowledged))
        })
    })
}

#[test]
fn a_power_cut_loses_nothing_that_was_acknowledged() {
    let history = history(|_| false);
    assert_eq!(first_fault(&history, &[Luck::Nothing, Luck::Names, Luck::Catalog], 0), None);
    for_seeds(0..1, |seed| assert_eq!(first_fault(&history, &[Luck::Random], seed), None));
}

#[test]
fn a_power_cut_does_harm_if_any_kind_of_sync_is_left_out() {
    fn has_extension(path: &Path, extension: &str) -> bool {
        path.extension().is_some_and(|it| it == extension)
    }
    type IsLeftOut = fn(&Path) -> bool;
    let syncs: [(_, IsLeftOut); 6] = [
        ("segments", |path| has_extension(path, "seg")),
        ("large values", |path| has_extension(path, "val")),
        ("their folder", |path| path.ends_with("segments")),
        ("the log", |path| path.ends_with("catalog.sqlite-wal")),
        ("checkpoints", |path| path.ends_with("db/catalog.sqlite")),
        ("the database's folder", |path| path.ends_with("db")),
    ];
    for (what, ignores) in syncs {
        let fault = first_fault(&history(ignores), &[Luck::Nothing], 0);
        assert!(fault.is_some(), "nothing is lost without the syncs of {what}");
    }
}
