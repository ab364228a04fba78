//! A database or a server, on which operations run alike.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use geostrata_access::Session;
use geostrata_core::Database;
use geostrata_load::Progress;
use geostrata_model::{Error, Result, Wording};

use crate::remote::{Server, interruptible};
use crate::{Caller, Limits, Operation, Spelling};

/// Where operations run.
#[derive(Clone)]
pub struct Connection {
    target: Target,
    wording: Wording,
    cancel: Arc<AtomicBool>,
}

#[derive(Clone)]
enum Target {
    Local(Database),
    Remote(Server),
}

pub(crate) fn not_through_a_server() -> Error {
    Error::refused("this cannot be done through a server")
        .with_hint("do it where the database itself can be opened")
}

impl Connection {
    /// To a database whose files the user has, and so may do anything with.
    pub fn local(db: Database, wording: Wording) -> Self {
        Self { target: Target::Local(db), wording, cancel: Arc::default() }
    }

    /// To a server, as the account that it has credentials for.
    pub fn remote(server: Server, wording: Wording) -> Self {
        Self { target: Target::Remote(server), wording, cancel: Arc::default() }
    }

    /// The same, with loads, SQL and transfers stopping once `cancel` is set.
    pub fn cancelled_by(&self, cancel: Arc<AtomicBool>) -> Self {
        Self { cancel, ..self.clone() }
    }

    /// The folder or URL, without secrets.
    pub fn address(&self) -> String {
        match &self.target {
            Target::Local(db) => db.address(),
            Target::Remote(server) => server.address().to_owned(),
        }
    }

    /// The database itself, for what a server does not offer.
    pub fn database(&self) -> Result<&Database> {
        match &self.target {
            Target::Local(db) => Ok(db),
            Target::Remote(_) => Err(not_through_a_server()),
        }
    }

    /// Runs an operation.
    pub fn run<O: Operation>(&self, request: O, progress: &dyn Progress) -> Result<O::Report> {
        request.perform(self, progress)
    }

    /// Has [`Operation::run`] called where the database is.
    pub fn send<O: Operation>(&self, request: O, progress: &dyn Progress) -> Result<O::Report> {
        match &self.target {
            Target::Remote(_) if O::LOCAL_ONLY => Err(not_through_a_server()),
            Target::Remote(server) => {
                interruptible(&self.cancel, || server.send(&request, self.wording, &self.cancel))
            }
            Target::Local(db) => request.run(&self.caller(db, progress)),
        }
    }

    /// The user as a caller, unless the database is behind a server.
    pub fn local_caller<'a>(&self, progress: &'a dyn Progress) -> Option<Caller<'a>> {
        self.database().ok().map(|db| self.caller(db, progress))
    }

    fn caller<'a>(&self, db: &Database, progress: &'a dyn Progress) -> Caller<'a> {
        Caller {
            session: Session::local(db),
            reference: "default",
            transfer: None,
            address: None,
            spelling: Spelling::Plain,
            wording: self.wording,
            limits: Limits::default(),
            progress,
            cancel: self.cancel.clone(),
        }
    }
}
