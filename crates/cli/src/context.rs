//! What every command is given: the database, the author and the form of the output.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use geostrata_core::{Database, Environment, System, Timeouts};
use geostrata_inbox::parse_duration;
use geostrata_load::Silent;
use geostrata_model::quoting::Suggestion;
use geostrata_model::{Error, Result, Wording};
use geostrata_ops::options::Style;
use geostrata_ops::remote::Server;
use geostrata_ops::{Connection, Operation};
use geostrata_remote::Place;

use crate::progress::Meter;
use crate::report::Form;
use crate::running::INTERRUPTED;
use crate::secrets::concealed;
use crate::waiting::timeouts;

/// The name of a database that is found without being named.
pub const FOLDER: &str = ".strata";

/// The options that every command takes.
#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// A folder, a postgresql:// URL, or a server's https:// address [default: $STRATA_DB, else the nearest .strata folder upwards]
    #[arg(long, global = true, value_name = "DB", display_order = 900)]
    db: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long, global = true, display_order = 901)]
    json: bool,
    /// The name to record [default: $STRATA_AUTHOR, else the login name]
    #[arg(long, global = true, value_name = "NAME", display_order = 902)]
    author: Option<String>,
    /// How long to wait for another writer [default: $STRATA_LOCK_TIMEOUT, else 10m]
    #[arg(long, global = true, value_name = "TIME", value_parser = parse_duration, display_order = 903)]
    lock_timeout: Option<Duration>,
}

pub struct Context {
    pub form: Form,
    global: Global,
    /// What stands in for `--db` and `--author`.
    default_db: Option<PathBuf>,
    default_author: Option<String>,
}

impl Context {
    pub fn new(global: Global) -> Self {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        let author = variable("STRATA_AUTHOR").map(|name| name.to_string_lossy().into_owned());
        Self::with_defaults(global, variable("STRATA_DB").map(PathBuf::from), author)
    }

    /// A context whose database and author do not come from environment variables.
    pub fn with_defaults(global: Global, db: Option<PathBuf>, author: Option<String>) -> Self {
        let form = if global.json { Form::Json } else { Form::Text };
        Self { form, global, default_db: db, default_author: author }
    }

    fn named(&self) -> Option<PathBuf> {
        let named = self.global.db.as_ref().or(self.default_db.as_ref())?;
        let inner = named.join(FOLDER);
        Some(if !Database::exists(named) && Database::exists(&inner) {
            inner
        } else {
            named.clone()
        })
    }

    fn system(&self) -> Arc<System> {
        Arc::new(System { author: self.global.author.clone().or(self.default_author.clone()) })
    }

    /// The database that `--db` names, if that is a URL.
    pub fn named_url(&self) -> Option<&Path> {
        self.global.db.as_deref().filter(|db| matches!(Place::parse(db), Ok(Place::Shared(_))))
    }

    pub fn create(&self, segments: Option<&str>) -> Result<Database> {
        Place::parse(self.named().unwrap_or(FOLDER.into()))?.create(segments, self.system())
    }

    /// The server that is named in place of a database, if one is.
    fn server(&self) -> Result<Option<Server>> {
        let named = self.named().and_then(|db| db.into_os_string().into_string().ok());
        named
            .filter(|address| Server::is_meant(address))
            .map(|address| Server::new(&address))
            .transpose()
    }

    pub fn connect(&self) -> Result<Connection> {
        let connection = match self.server()? {
            Some(server) => Connection::remote(server.as_account(None)?, Wording::CommandLine),
            None => {
                let usual = timeouts()?;
                let hint = "create one with `strata init`, or name one with --db or $STRATA_DB";
                let db = self.place(hint)?.open(self.system())?;
                db.set_timeouts(Timeouts {
                    lock: self.global.lock_timeout.unwrap_or(usual.lock),
                    ..usual
                });
                Connection::local(db, Wording::CommandLine)
            }
        };
        Ok(connection.cancelled_by(INTERRUPTED.clone()))
    }

    /// The database itself, for a command that a server does not offer.
    pub fn open(&self) -> Result<Database> {
        self.connect()?.database().cloned()
    }

    /// Runs an operation that is soon done.
    pub fn ask<O: Operation>(&self, request: O) -> Result<O::Report> {
        self.connect()?.run(request, &Silent)
    }

    /// Runs an operation, and on a terminal shows what it is `doing`.
    pub fn run<O: Operation>(&self, doing: &'static str, request: O) -> Result<O::Report> {
        self.connect()?.run(request, &Meter::new(doing))
    }

    /// The time, for showing ages.
    pub fn now(&self) -> jiff::Timestamp {
        self.system().now()
    }

    /// How rows are asked for. Text needs to know the columns' types.
    pub fn style(&self) -> Style {
        Style { layout: self.form == Form::Text, ..Style::default() }
    }

    /// `otherwise` is the hint if there is no database.
    fn place(&self, otherwise: &str) -> Result<Place> {
        Place::parse(self.named().map_or_else(|| nearest_folder(otherwise), Ok)?)
    }

    /// The start of a command to suggest, for the same database.
    pub fn suggest(&self, verb: &'static str) -> Suggestion {
        let db = self.global.db.as_ref().map(|db| concealed(&db.to_string_lossy()));
        Suggestion::default().option("--db", db.as_deref()).words(verb)
    }
}

/// The database and the author that the command would take, given these for `--db` and `--author`.
pub fn locate(db: Option<PathBuf>, author: Option<String>) -> Result<(Place, Arc<System>)> {
    let context = Context::new(Global { db, json: false, author, lock_timeout: None });
    let hint = "create one, or give its address, or set $STRATA_DB";
    Ok((context.place(hint)?, context.system()))
}

/// The server that the command would use in place of a database, given this for `--db`.
pub fn locate_server(db: Option<PathBuf>) -> Result<Option<Server>> {
    Context::new(Global { db, json: false, author: None, lock_timeout: None }).server()
}

fn nearest_folder(hint: &str) -> Result<PathBuf> {
    let here = std::env::current_dir().map_err(|cause| Error::io("read", Path::new("."), cause))?;
    here.ancestors().map(|folder| folder.join(FOLDER)).find(|db| db.is_dir()).ok_or_else(|| {
        Error::not_found("there is no database in this folder or any above it").with_hint(hint)
    })
}
