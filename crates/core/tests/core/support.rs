//! A replayable environment, and short ways to set up and read a database.

use std::io;
use std::ops::{Deref, Range};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex};

use arrow::array::{ArrayRef, AsArray, BinaryArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;
use geostrata_core::backend::{Purpose, Shared};
use geostrata_core::{
    Alteration, Database, Draft, Environment, Expect, Filter, MergeOptions, NewTable, Outcome,
    Rule, Scope, Side, Snapshot, Step,
};
use geostrata_model::rows::MemoryRows;
use geostrata_model::{ErrorKind, Field, OnDelete, Result, Rows, StateId, Type, Value};
use geostrata_remote::Place;
use jiff::Timestamp;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tempfile::TempDir;

type Hook = Box<dyn FnMut(Step) -> io::Result<()> + Send>;

/// Seeded randomness, and a clock that sometimes stands still or steps back.
pub struct Seeded {
    random: Mutex<StdRng>,
    clock: Mutex<(StdRng, i64)>,
    pub author: Mutex<String>,
    /// Called at each durable write.
    pub hook: Mutex<Option<Hook>>,
}

impl Seeded {
    pub fn new(seed: u64) -> Arc<Self> {
        Arc::new(Self {
            random: Mutex::new(StdRng::seed_from_u64(seed)),
            clock: Mutex::new((StdRng::seed_from_u64(!seed), 1_700_000_000)),
            author: Mutex::new("tester".to_owned()),
            hook: Mutex::new(None),
        })
    }
}

impl Environment for Seeded {
    fn now(&self) -> Timestamp {
        let (random, seconds) = &mut *self.clock.lock().unwrap();
        *seconds += [-90, 0, 1, 30, 60, 60][random.random_range(0..6)];
        Timestamp::from_second(*seconds).unwrap()
    }

    fn random(&self) -> u64 {
        self.random.lock().unwrap().random()
    }

    fn author(&self) -> String {
        self.author.lock().unwrap().clone()
    }

    fn before(&self, step: Step) -> io::Result<()> {
        self.hook.lock().unwrap().as_mut().map_or(Ok(()), |hook| hook(step))
    }
}

/// A variable that steers the tests. An empty one counts as unset.
fn setting(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Runs `test` for each seed, and names all those that fail.
pub fn for_seeds(usual: Range<u64>, mut test: impl FnMut(u64)) {
    let seeds = setting("STRATA_SEEDS").map_or(usual, |range| {
        let (start, end) = range.split_once("..").expect("STRATA_SEEDS is FIRST..END");
        start.parse().unwrap()..end.parse().unwrap()
    });
    let fails = |&seed: &u64| {
        let failed = catch_unwind(AssertUnwindSafe(|| test(seed))).is_err();
        if failed {
            eprintln!("seed {seed} failed");
        }
        failed
    };
    let failed: Vec<u64> = seeds.filter(fails).take(12).collect();
    assert!(failed.is_empty(), "these seeds fail: {failed:?}");
}

/// A database of its own: in a folder, or if `STRATA_TEST_CATALOG` has a PostgreSQL URL, in a
/// schema there with its segments in that folder.
pub struct TestDb {
    db: Database,
    pub environment: Arc<Seeded>,
    pub folder: TempDir,
    pub place: Place,
}

pub fn is_shared() -> bool {
    setting("STRATA_TEST_CATALOG").is_some()
}

fn schema_of(folder: &Path) -> String {
    folder.file_name().unwrap().to_string_lossy().replace('.', "t")
}

/// The place of the database of a folder.
pub fn place_of(folder: &Path) -> Place {
    let Some(url) = setting("STRATA_TEST_CATALOG") else {
        return Place::Folder(folder.to_owned());
    };
    let url =
        format!("{url}{}schema={}", if url.contains('?') { '&' } else { '?' }, schema_of(folder));
    with_empty_cache(Place::parse(url).unwrap(), folder)
}

fn with_empty_cache(place: Place, folder: &Path) -> Place {
    let Place::Shared(shared) = place else { return place };
    Place::Shared(Shared { cache: tempfile::tempdir_in(folder).unwrap().keep(), ..shared })
}

/// Runs a statement on a catalog, if that is in PostgreSQL.
pub fn run_on_catalog(place: &Place, sql: &str) {
    if let Place::Shared(shared) = place {
        let transaction = shared.server.begin(Purpose::Write).unwrap();
        transaction.run(sql, &[]).and_then(|_| transaction.commit()).unwrap();
    }
}

impl Drop for TestDb {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            run_on_catalog(
                &self.place,
                &format!("DROP SCHEMA \"{}\" CASCADE", schema_of(self.folder.path())),
            );
        }
    }
}

impl Deref for TestDb {
    type Target = Database;

    fn deref(&self) -> &Database {
        &self.db
    }
}

impl TestDb {
    fn made(seed: u64, make: impl FnOnce(&Place, Option<&str>, &Arc<Seeded>)) -> Self {
        let (folder, environment) = (tempfile::tempdir().unwrap(), Seeded::new(seed));
        let (place, segments) = (place_of(folder.path()), folder.path().join("segments"));
        make(&place, segments.to_str().filter(|_| is_shared()), &environment);
        run_on_catalog(&place, "UPDATE storage SET grace = 0");
        Self { db: place.open(environment.clone()).unwrap(), environment, folder, place }
    }

    pub fn new(seed: u64) -> Self {
        Self::made(seed, |place, segments, environment| {
            drop(place.create(segments, environment.clone()).unwrap())
        })
    }

    /// A backup of this database, opened.
    pub fn copy(&self, seed: u64) -> Self {
        Self::backup_of(self, seed)
    }

    pub fn backup_of(db: &Database, seed: u64) -> Self {
        Self::made(seed, |place, segments, _| _ = place.receive(db, segments).unwrap())
    }

    pub fn reopen(&mut self) {
        let place = with_empty_cache(self.place.clone(), self.folder.path());
        self.db = place.open(self.environment.clone()).unwrap();
    }

    pub fn try_change(
        &self,
        version: &str,
        change: impl FnOnce(&mut Draft) -> Result<()>,
    ) -> Result<Outcome> {
        let mut draft = self.edit(version)?;
        change(&mut draft)?;
        draft.commit("Change")
    }

    /// Commits a change that must make a state.
    #[track_caller]
    pub fn change(&self, version: &str, change: impl FnOnce(&mut Draft) -> Result<()>) -> StateId {
        self.try_change(version, change).unwrap().state.expect("something has changed")
    }

    #[track_caller]
    pub fn branch(&self, name: &str, from: &str) {
        self.create_version(name, from, "").unwrap();
    }

    /// Posts everything, which must meet no conflict.
    #[track_caller]
    pub fn post_all(&self, version: &str) -> Outcome {
        let outcome = self.post(version, &Scope::All, MergeOptions::default()).unwrap();
        assert_eq!(outcome.conflicts, []);
        outcome
    }

    /// Reconciles, which must meet no conflict.
    #[track_caller]
    pub fn catch_up(&self, version: &str) -> Outcome {
        let outcome = self.reconcile(version, MergeOptions::default()).unwrap();
        assert_eq!(outcome.conflicts, []);
        outcome
    }

    /// Forgets all the history that nothing holds.
    pub fn prune_all(&self) -> geostrata_core::Pruned {
        self.compress(Some(Timestamp::MAX)).unwrap().pruned.unwrap()
    }

    /// A table's rows, with commas between cells and spaces between rows.
    #[track_caller]
    pub fn show(&self, reference: &str, table: &str) -> String {
        show(&values(&self.snapshot(reference).unwrap(), table))
    }

    #[track_caller]
    pub fn assert_sound(&self) {
        assert_eq!(self.check().unwrap().problems, [""; 0]);
    }

    /// The files of segments and large values, by name.
    pub fn files(&self) -> Vec<PathBuf> {
        let list =
            |folder: PathBuf| std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        let mut files: Vec<PathBuf> = list(self.folder.path().join("segments")).collect();
        if is_shared() {
            files = files
                .into_iter()
                .flat_map(list)
                .filter(|file| file.extension().is_some_and(|it| it == "seg" || it == "val"))
                .collect();
        }
        files.sort();
        files
    }
}

#[track_caller]
pub fn values(snapshot: &Snapshot, table: &str) -> Vec<Vec<Value>> {
    snapshot.table(table).unwrap().scan(&Filter::default()).unwrap().values().unwrap()
}

pub fn show(rows: &[Vec<Value>]) -> String {
    let line = |row: &Vec<Value>| row.iter().map(Value::to_string).collect::<Vec<_>>().join(",");
    rows.iter().map(line).collect::<Vec<_>>().join(" ")
}

pub fn fields(columns: &[(&str, Type)]) -> Vec<Field> {
    columns.iter().map(|&(name, ty)| Field::new(name, ty)).collect()
}

/// Rows in several small batches.
pub fn rows(fields: Vec<Field>, rows: &[Vec<Value>]) -> MemoryRows {
    let batch = |rows: &[Vec<Value>]| {
        let column = |(index, field): (usize, &Field)| {
            let cells: Vec<Value> = rows.iter().map(|row| row[index].clone()).collect();
            Value::array(&cells, field.ty).unwrap()
        };
        let columns = fields.iter().enumerate().map(column).collect();
        RecordBatch::try_new(Field::arrow_schema(&fields), columns).unwrap()
    };
    MemoryRows {
        batches: rows.chunks((rows.len() / 3).clamp(2, 4096)).map(batch).collect(),
        fields,
    }
}

pub fn point(x: f64, y: f64) -> Value {
    Value::Geometry([&[1, 1, 0, 0, 0][..], &x.to_le_bytes(), &y.to_le_bytes()].concat())
}

pub fn favor(side: Side) -> MergeOptions {
    MergeOptions { favor: Some(side), ..MergeOptions::default() }
}

/// The kind of error that a call must end in.
#[track_caller]
pub fn failure<T>(result: Result<T>) -> ErrorKind {
    result.err().expect("it should have failed").kind()
}

pub const SIDES: [Side; 3] = [Side::Ancestor, Side::Edit, Side::Target];

/// Pairs names with values, both given with commas between. An empty value is null.
fn cells<'a>(names: &'a str, row: &str) -> Vec<(&'a str, Value)> {
    let value = |text: &str| if text.is_empty() { Value::Null } else { text.into() };
    names.split(',').zip(row.split(',').map(value)).collect()
}

/// Edits that read well in an example.
pub trait Brief {
    /// Inserts a row, given as names and values with commas between.
    fn add(&mut self, table: &str, names: &str, row: &str) -> Result<()>;
    fn set(&mut self, table: &str, key: &str, names: &str, row: &str) -> Result<()>;
    fn remove(&mut self, table: &str, key: &str) -> Result<()>;
    fn alter(&mut self, table: &str, alteration: Alteration) -> Result<()>;
}

impl Brief for Draft {
    fn add(&mut self, table: &str, names: &str, row: &str) -> Result<()> {
        self.insert(table, &cells(names, row)).map(drop)
    }

    fn set(&mut self, table: &str, key: &str, names: &str, row: &str) -> Result<()> {
        self.update(table, &[key.into()], &cells(names, row))
    }

    fn remove(&mut self, table: &str, key: &str) -> Result<()> {
        self.delete(table, &[key.into()])
    }

    fn alter(&mut self, table: &str, alteration: Alteration) -> Result<()> {
        self.alter_table(table, alteration).map(drop)
    }
}

/// State 1 has two poles, `P1,10,wood,1 P2,20,steel,2`, and no transformer. Serials are unique,
/// and transformers refer to poles. Version `work` starts there.
pub fn poles() -> TestDb {
    let db = TestDb::new(1);
    db.change("default", |draft| {
        let (text, integer) = (Type::Text, Type::Int32);
        let columns = [("tag", text), ("height", integer), ("material", text), ("serial", integer)];
        draft.create_table(NewTable::natural("poles", fields(&columns), &["tag"]))?;
        draft.alter("poles", Alteration::Constrain(Rule::Unique(vec!["serial".into()])))?;
        let columns = fields(&[("tag", text), ("pole", text)]);
        draft.create_table(NewTable::natural("transformers", columns, &["tag"]))?;
        draft.alter("transformers", refer("pole", "poles", OnDelete::Refuse))?;
        draft.add("poles", "tag,height,material,serial", "P1,10,wood,1")?;
        draft.add("poles", "tag,height,material,serial", "P2,20,steel,2")
    });
    db.branch("work", "default");
    db
}

pub fn refer(column: &str, table: &str, on_delete: OnDelete) -> Alteration {
    Alteration::Constrain(Rule::References(vec![column.into()], table.into(), on_delete))
}

/// A table of `id`, `round` and `filler`, with rows of about `width` bytes that do not compress well.
pub fn wide_rows(ids: impl Iterator<Item = i64>, round: i64, width: usize) -> MemoryRows {
    let ids: Vec<i64> = ids.collect();
    let fields = fields(&[("id", Type::Int64), ("round", Type::Int64), ("filler", Type::Binary)]);
    let batch = |ids: &[i64]| {
        let columns: Vec<ArrayRef> = vec![
            Arc::new(Int64Array::from(ids.to_vec())),
            Arc::new(Int64Array::from(vec![round; ids.len()])),
            Arc::new(BinaryArray::from_iter_values(ids.iter().map(|&id| filler(id, width)))),
        ];
        RecordBatch::try_new(Field::arrow_schema(&fields), columns).unwrap()
    };
    MemoryRows { batches: ids.chunks(4096).map(batch).collect(), fields }
}

fn filler(id: i64, width: usize) -> Vec<u8> {
    static NOISE: LazyLock<Vec<u8>> =
        LazyLock::new(|| StdRng::seed_from_u64(0).random_iter().take(1 << 19).collect());
    NOISE[(id as usize * 7919) % (NOISE.len() - width)..][..width].to_vec()
}

/// Writes [`wide_rows`] to the table `wide`, creating it if need be.
pub fn write_wide(draft: &mut Draft, rows: &MemoryRows) -> Result<()> {
    if draft.schema().find("wide").is_none() {
        draft.create_table(NewTable::natural("wide", rows.fields.clone(), &["id"]))?;
    }
    draft.write("wide", rows, Expect::Any)
}

/// The id and round of each row of `wide`, whose filler must be its own.
pub fn read_wide(snapshot: &Snapshot) -> Result<Vec<(i64, i64)>> {
    let (scan, mut rows) = (snapshot.table("wide")?.scan(&Filter::default())?, Vec::new());
    for part in 0..scan.parts() {
        for batch in scan.read(part)? {
            let batch = batch?;
            let [ids, rounds] =
                [0, 1].map(|at| batch.column(at).as_primitive::<Int64Type>().values());
            for (&id, found) in ids.iter().zip(batch.column(2).as_binary::<i32>()) {
                assert!(found.is_some_and(|found| found == filler(id, found.len())), "row {id}");
            }
            rows.extend(ids.iter().copied().zip(rounds.iter().copied()));
        }
    }
    Ok(rows)
}
