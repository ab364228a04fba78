//! An open database, or a server.

use std::path::PathBuf;
use std::time::Duration;

use geostrata::cli::{locate, locate_server, timeouts};
use geostrata::{Error, Place, Result, Timeouts, Wording, parse_moment};
use geostrata_ops::arrow::RowSource;
use geostrata_ops::queries::{Execute, Query};
use geostrata_ops::remote::Credentials;
use geostrata_ops::{Connection, Verb};
use pyo3::prelude::*;

use crate::call::{call, call_on, raised, report, request};
use crate::rows::Rows;
use crate::stream::{self, Tables};
use crate::transaction::Transaction;

#[pyclass(frozen, module = "geostrata._native")]
pub(crate) struct Database(Connection);

/// The arguments of `open` and `create`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Opening {
    address: Option<PathBuf>,
    create: bool,
    segments: Option<String>,
    author: Option<String>,
    key: Option<String>,
    secret: Option<String>,
    lock_timeout: Option<f64>,
    idle_timeout: Option<f64>,
}

fn seconds(name: &str, given: Option<f64>, usual: Duration) -> Result<Duration> {
    given.map_or(Ok(usual), Duration::try_from_secs_f64).map_err(|_| {
        Error::invalid(format!("{name} has to be a finite number of seconds, and not negative"))
    })
}

impl Opening {
    fn connect(self) -> Result<Connection> {
        let credentials = match (self.key, self.secret) {
            (Some(key), Some(secret)) => Some(Credentials { key, secret }),
            (None, None) => None,
            _ => return Err(Error::invalid("a key and a secret go together")),
        };
        match locate_server(self.address.clone())? {
            Some(_) if self.create => {
                return Err(Error::refused("a database cannot be created through a server"));
            }
            Some(server) => {
                return Ok(Connection::remote(server.as_account(credentials)?, Wording::Python));
            }
            None if credentials.is_some() => {
                return Err(Error::invalid("a key and a secret are for a server's address"));
            }
            None => {}
        }
        let usual = timeouts()?;
        let lock = seconds("lock_timeout", self.lock_timeout, usual.lock)?;
        let idle = seconds("idle_timeout", self.idle_timeout, usual.idle)?;
        let (place, system) = locate(self.address, self.author)?;
        let place = match place {
            // The program may change its folder while the database is open.
            Place::Folder(path) => Place::Folder(std::path::absolute(&path).unwrap_or(path)),
            shared => shared,
        };
        let db = match self.create {
            true => place.create(self.segments.as_deref(), system)?,
            false => place.open(system)?,
        };
        db.set_timeouts(Timeouts { lock, idle });
        Ok(Connection::local(db, Wording::Python))
    }
}

impl Database {
    /// The database itself, for `what` a server does not offer.
    fn own(&self, what: &str, instead: &str) -> PyResult<&geostrata::Database> {
        self.0.database().map_err(|_| {
            raised(Error::refused(format!("a server does not take {what}")).with_hint(instead))
        })
    }

    fn add_tables(&self, query: &mut Query, tables: Tables<'_>) -> PyResult<()> {
        if !tables.is_empty() {
            self.own("tables=", "import the data into a version, and name its table in the SQL")?;
        }
        stream::add_tables(query, tables)
    }
}

#[pymethods]
impl Database {
    #[new]
    fn new(py: Python<'_>, opening: Opening) -> PyResult<Self> {
        call(py, |_| opening.connect()).map(Self)
    }

    fn address(&self) -> String {
        self.0.address()
    }

    /// Runs the operation with this name.
    fn run(&self, py: Python<'_>, name: &str, json: &str) -> PyResult<String> {
        let members = request(json)?;
        let request = Verb::named(name).and_then(|verb| (verb.read)(members)).map_err(raised)?;
        call_on(py, &self.0, |connection, stop| request.run_on(connection, stop))
    }

    fn fetch(&self, py: Python<'_>, json: &str, tables: Tables<'_>) -> PyResult<Rows> {
        let mut source: RowSource = request(json)?;
        if let RowSource::Query(query) = &mut source {
            self.add_tables(query, tables)?;
        }
        call_on(py, &self.0, |connection, stop| source.fetch(connection, stop)).map(Rows::from)
    }

    fn execute(&self, py: Python<'_>, json: &str, tables: Tables<'_>) -> PyResult<String> {
        let mut execute: Execute = request(json)?;
        self.add_tables(&mut execute.query, tables)?;
        call_on(py, &self.0, |connection, stop| connection.run(execute, stop).map(report))
    }

    fn import_data(&self, py: Python<'_>, json: &str, data: &Bound<'_, PyAny>) -> PyResult<String> {
        let import = request(json)?;
        let frame = stream::take(data)?;
        call_on(py, &self.0, |connection, stop| frame.import(import, connection, stop).map(report))
    }

    fn edit(&self, py: Python<'_>, version: &str, moment: Option<&str>) -> PyResult<Transaction> {
        let instead = "use execute() or import_(); to make several changes one state, make them \
                       in a version and post() that";
        let db = self.own("transactions", instead)?;
        call(py, |_| {
            let moment = moment.map(parse_moment).transpose()?;
            let mut draft = db.edit(version)?;
            moment.map(|moment| draft.set_moment(moment)).transpose()?;
            Ok(Transaction::new(self.0.clone(), draft))
        })
    }
}
