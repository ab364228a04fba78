//! A catalog in a schema of a PostgreSQL database.
//!
//! Every writer first updates the one row of `turn`. So writers run one at a time, and states
//! become visible in the order of their ids. The random stamp that it writes there names the
//! catalog's content, and is also listed in `commits`, where a writer who has lost the connection
//! looks up whether it committed.

mod memory;

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::TryStreamExt;
use geostrata_core::backend::{Arrival, Cell, Purpose, Server, Transaction};
use geostrata_model::{Error, ErrorKind, Result, hint};

use self::memory::{ANSWER_BYTES, Memory, question};
use super::cells::{cells_of, numbered, typed};
use super::pool::{Lent, Pool, held};
use super::{Address, quoted};

pub(super) const SCHEMA: &str = "geostrata";
/// How long to wait for a server to come back and say what became of a commit.
const PATIENCE: Duration = Duration::from_secs(60);

const READ: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SELECT stamp FROM turn";
/// A writer that stalls with the turn is thrown out, so that it cannot stop the others for long.
const WRITE: &str = "BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL idle_in_transaction_session_timeout = '60s';
    WITH taken AS (UPDATE turn SET stamp = gen_random_uuid() RETURNING stamp)
    INSERT INTO commits SELECT stamp, now() FROM taken RETURNING stamp";
const OWN_TABLES: &str = "CREATE TABLE turn (stamp uuid NOT NULL);
    CREATE TABLE commits (stamp uuid PRIMARY KEY, made timestamptz NOT NULL);
    WITH taken AS (INSERT INTO turn VALUES (gen_random_uuid()) RETURNING stamp)
    INSERT INTO commits SELECT stamp, now() FROM taken RETURNING stamp";

pub(crate) struct Catalog {
    pool: Arc<Pool>,
    memory: Memory,
}

impl Catalog {
    /// The URL is libpq's, and may also have the parameter `schema`.
    pub fn new(url: &str) -> Result<Self> {
        let (start, query) = url.split_once('?').unwrap_or((url, ""));
        let (schemas, others): (Vec<&str>, Vec<&str>) =
            query.split('&').partition(|it| it.starts_with("schema="));
        let schema = schemas.last().map_or(SCHEMA, |pair| &pair["schema=".len()..]);
        if !(1..64).contains(&schema.len())
            || !schema.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_')
        {
            return Err(Error::invalid(
                "the schema's name must be 1 to 63 letters, digits and underscores",
            ));
        }
        let address = Address::parse(&format!("{start}?{}", others.join("&")))?;
        Ok(Self {
            pool: Arc::new(Pool::new(address, schema.to_owned())),
            memory: Memory::default(),
        })
    }

    fn no_turn(&self) -> Error {
        let error = Error::new(ErrorKind::Damaged, "the table turn has no row");
        error.in_file(self.address().as_ref())
    }

    /// Whether the transaction with this stamp committed.
    fn has_committed(&self, stamp: &str) -> Result<bool> {
        // Taking the turn waits for that transaction to end, if the server still has it.
        let ask = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT FROM turn FOR UPDATE;
             SELECT count(*) FROM commits WHERE stamp = '{stamp}'"
        );
        let start = Instant::now();
        loop {
            match self.pool.lend(false, &ask, "ROLLBACK") {
                Ok((_, count)) => return Ok(count.as_deref() == Some("1")),
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
                Err(_) if start.elapsed() < PATIENCE => {
                    std::thread::sleep(Duration::from_millis(200))
                }
                Err(error) => {
                    let message =
                        "PostgreSQL went away during a commit, which may or may not have been made";
                    let unknown = Error::new(ErrorKind::Unavailable, message).because(error);
                    return Err(unknown.with_hint(hint!(
                        "once it is back, look at " {strata log} " before repeating the write"
                    )));
                }
            }
        }
    }
}

impl Server for Catalog {
    fn address(&self) -> &str {
        &self.pool.name
    }

    fn exists(&self) -> Result<bool> {
        let ask = format!("SELECT to_regclass('{}.turn')", quoted(&self.pool.schema));
        Ok(self.pool.lend(true, &ask, "")?.1.is_some())
    }

    fn begin(&self, purpose: Purpose) -> Result<Box<dyn Transaction + '_>> {
        let start = match purpose {
            Purpose::Read => READ.to_owned(),
            // The writer outlives a crash of the server, and would go on to use a key or a batch
            // number that the server has forgotten, and gives out again.
            Purpose::Write | Purpose::WriteLazily => WRITE.to_owned(),
            Purpose::Create => {
                // Asking to create a schema that exists would need a right that its owner may lack.
                let schema = quoted(&self.pool.schema);
                format!(
                    "BEGIN; DO $$ BEGIN IF current_schema IS NULL THEN CREATE SCHEMA {schema}; END IF; END $$; {OWN_TABLES}"
                )
            }
        };
        let (connection, stamp) = match self.pool.lend(purpose == Purpose::Read, &start, "ROLLBACK")
        {
            // Of two who create it at once, the second waits for the first and then fails.
            Err(_) if purpose == Purpose::Create && self.exists()? => {
                let taken = Error::refused("there is a database here already");
                return Err(taken.in_file(self.address().as_ref()));
            }
            begun => begun?,
        };
        let stamp = stamp.ok_or_else(|| self.no_turn())?;
        if purpose == Purpose::Read {
            self.memory.saw(&stamp);
        } else if stamp.ends_with("000") {
            connection.ask("DELETE FROM commits WHERE made < now() - interval '1 hour'")?;
        }
        Ok(Box::new(Open { catalog: self, connection, stamp, purpose }))
    }

    fn recall(&self, arrival: Arrival) -> Result<Box<dyn Transaction + '_>> {
        let look =
            || self.pool.lend(true, "SELECT stamp FROM turn", "")?.1.ok_or_else(|| self.no_turn());
        Ok(Box::new(self.memory.recall(arrival, look)?))
    }

    fn lock(&self, name: &str, wait: Duration) -> Result<Option<Box<dyn Send + Sync>>> {
        let key =
            format!("hashtextextended('{} {}', 0)", self.pool.schema, name.replace('\'', "''"));
        // The timeout is caught so that it stays out of the server's log. A session that has got
        // the lock may take it again, so the last statement tells how the wait ended.
        let waiting = match wait.as_millis() {
            0 => String::new(),
            milliseconds => format!(
                "DO $$ BEGIN SET LOCAL lock_timeout = {milliseconds}; PERFORM pg_advisory_lock({key});
                 EXCEPTION WHEN lock_not_available THEN NULL; END $$;"
            ),
        };
        let take = format!("{waiting} SELECT pg_try_advisory_lock({key})");
        let (connection, taken) =
            match self.pool.lend(false, &take, "SELECT pg_advisory_unlock_all()") {
                // A timeout that fires just as the lock is granted is raised too late to be caught.
                Err(error) if error.kind() == ErrorKind::Busy => return Ok(None),
                answer => answer?,
            };
        // Whoever had the lock may have written.
        self.memory.doubt();
        Ok((taken.as_deref() == Some("t")).then(|| Box::new(Held(connection)) as _))
    }
}

struct Held(Lent);

impl Drop for Held {
    /// Waits for the answer, so that this process finds the lock free at once.
    fn drop(&mut self) {
        let unlock = held(&self.0.undo).take();
        drop(unlock.map(|unlock| self.0.ask(&unlock)));
    }
}

struct Open<'a> {
    catalog: &'a Catalog,
    connection: Lent,
    stamp: String,
    purpose: Purpose,
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        if self.purpose != Purpose::Read {
            self.catalog.memory.doubt();
        }
    }
}

impl Open<'_> {
    fn query(
        &self,
        sql: &str,
        parameters: &[Cell],
        visit: &mut dyn FnMut(Vec<Cell>) -> Result<()>,
    ) -> Result<usize> {
        let (sql, failed) = (numbered(sql), |cause| self.connection.failed(cause));
        let rows = self.connection.client().query_typed_raw(&sql, parameters.iter().map(typed));
        let mut rows = pin!(self.connection.wait(rows)?);
        // `visit` may itself wait for the network, so it runs between the waits.
        while let Some(row) = self.connection.wait(rows.try_next())? {
            visit(cells_of(&row).map_err(failed)?)?;
        }
        Ok(rows.rows_affected().unwrap_or_default() as usize)
    }
}

fn size(cell: &Cell) -> usize {
    size_of::<Cell>()
        + match cell {
            Cell::Text(text) => text.len(),
            Cell::Blob(bytes) => bytes.len(),
            _ => 0,
        }
}

impl Transaction for Open<'_> {
    fn run(&self, sql: &str, parameters: &[Cell]) -> Result<usize> {
        self.query(sql, parameters, &mut |_| Ok(()))
    }

    fn each(
        &self,
        sql: &str,
        parameters: &[Cell],
        visit: &mut dyn FnMut(&[Cell]) -> Result<()>,
    ) -> Result<()> {
        if self.purpose != Purpose::Read {
            return self.query(sql, parameters, &mut |row| visit(&row)).map(drop);
        }
        let (question, memory) = (question(sql, parameters), &self.catalog.memory);
        if let Some(rows) = memory.answer(&self.stamp, &question) {
            return rows.iter().try_for_each(|row| visit(row));
        }
        let (mut rows, mut bytes) = (Vec::new(), question.len());
        self.query(sql, parameters, &mut |row| {
            bytes += row.iter().map(size).sum::<usize>();
            visit(&row).map(|()| rows.extend((bytes <= ANSWER_BYTES).then_some(row)))
        })?;
        if bytes <= ANSWER_BYTES {
            memory.keep(&self.stamp, question, rows, bytes);
        }
        Ok(())
    }

    fn commit(&self) -> Result<()> {
        if self.purpose == Purpose::Read {
            return Ok(());
        }
        // After a failed statement, COMMIT would roll back and call that a success.
        match self.connection.ask("SELECT 1; COMMIT") {
            Ok(_) => {
                *held(&self.connection.undo) = None;
                Ok(())
            }
            Err(error) if error.kind() != ErrorKind::Unavailable => Err(error),
            Err(error) => {
                drop(self.connection.ask("ROLLBACK"));
                let lost = || error.with_hint("nothing was written; try again");
                self.catalog.has_committed(&self.stamp)?.then_some(()).ok_or_else(lost)
            }
        }
    }
}
