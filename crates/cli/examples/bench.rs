//! The benchmark's jobs that go through the library. `bench/run.py` runs it on a database with a
//! table `parcels`, and reads the seconds that it prints.

use std::path::PathBuf;
use std::time::Instant;

use clap::{Args, Parser};
use geostrata_access::Session;
use geostrata_core::{Database, MergeOptions};
use geostrata_model::{Error, Result, Value};
use geostrata_sql::Sql;

/// How many states each version of the aged database has of its own.
const STATES_A_VERSION: u64 = 10;
const LARGE_PRIME: u64 = 2_654_435_761;

#[derive(Parser)]
enum Task {
    /// Commit single-row edits to `default`.
    Edit(Work),
    /// Add states and versions, among them `stale` and, at the end of a chain, `deepest`.
    Age {
        #[command(flatten)]
        work: Work,
        /// How many versions to make in all.
        #[arg(long)]
        versions: u64,
        /// How many of them form the chain.
        #[arg(long)]
        depth: u64,
    },
    /// Run a query as often as `--states` says, each time with another key for `$1`.
    Query {
        #[command(flatten)]
        work: Work,
        /// The query. It has to find rows.
        #[arg(long)]
        sql: String,
    },
}

#[derive(Args)]
struct Work {
    /// The database's folder.
    db: PathBuf,
    /// The table has the keys from 1 to this.
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    rows: u32,
    /// How many states to make.
    #[arg(long)]
    states: u64,
}

/// Makes states that each give one parcel a new owner.
struct Editor {
    db: Database,
    rows: u64,
    made: u64,
}

impl Editor {
    fn edit_parcel(&mut self, version: &str, key: i64) -> Result<()> {
        self.made += 1;
        let mut draft = self.db.edit(version)?;
        let owner = format!("Buyer {}", self.made);
        draft.update("parcels", &[Value::Integer(key)], &[("owner", owner.as_str().into())])?;
        let state = draft.commit("Record a sale")?.state;
        state.map(drop).ok_or_else(|| Error::invalid("an edit made no state"))
    }

    /// Edits rows all over the table.
    fn edit(&mut self, version: &str, states: u64) -> Result<()> {
        (0..states).try_for_each(|_| {
            let position = self.made.wrapping_mul(LARGE_PRIME) % self.rows;
            self.edit_parcel(version, position.cast_signed() + 1)
        })
    }

    fn branch(&mut self, name: &str, parent: &str) -> Result<()> {
        self.db.create_version(name, parent, "")?;
        self.edit(name, STATES_A_VERSION)
    }

    fn age(&mut self, states: u64, versions: u64, depth: u64) -> Result<()> {
        self.db.create_version("stale", "default", "")?;
        self.edit_parcel("stale", 1)?;
        self.edit_parcel("default", 1)?;

        // The versions leave `default` at even intervals, so each needs a different past of it.
        let siblings = versions.saturating_sub(depth + 1);
        let on_default = states.saturating_sub(self.made + (siblings + depth) * STATES_A_VERSION);
        for index in 0..siblings {
            self.edit("default", on_default / siblings)?;
            self.branch(&format!("job/{index}"), "default")?;
        }
        self.edit("default", states.saturating_sub(self.made + depth * STATES_A_VERSION))?;

        let mut parent = "default".to_owned();
        for level in 1..=depth {
            let name = if level == depth { "deepest".to_owned() } else { format!("chain/{level}") };
            self.branch(&name, &parent)?;
            parent = name;
        }
        if self.db.reconcile("stale", MergeOptions::default())?.conflicts.is_empty() {
            return Err(Error::invalid("the stale version is not in conflict"));
        }
        Ok(())
    }
}

fn query(db: &Database, text: &str, work: &Work) -> Result<()> {
    let sql = Sql::new(Session::local(db));
    (0..work.states).try_for_each(|turn| {
        let key = (turn.wrapping_mul(LARGE_PRIME) % u64::from(work.rows)).cast_signed() + 1;
        let rows = sql.clone().parameters(vec![key.into()]).query(text)?.into_rows()?;
        rows.batches.first().map(drop).ok_or_else(|| Error::invalid("a query found nothing"))
    })
}

#[expect(clippy::print_stdout, reason = "the benchmark reads the time from standard output")]
fn main() -> Result<()> {
    let task = Task::parse();
    let (Task::Edit(work) | Task::Age { work, .. } | Task::Query { work, .. }) = &task;
    let mut editor = Editor { db: Database::open(&work.db)?, rows: work.rows.into(), made: 0 };
    let start = Instant::now();
    match &task {
        Task::Query { sql, .. } => query(&editor.db, sql, work)?,
        Task::Edit(_) => editor.edit("default", work.states)?,
        Task::Age { versions, depth, .. } => editor.age(work.states, *versions, *depth)?,
    }
    println!("{}", start.elapsed().as_secs_f64());
    Ok(())
}
