//! Who runs an operation, and within which limits.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use geostrata_access::Session;
use geostrata_core::{Database, Reference};
use geostrata_load::Progress;
use geostrata_load::returning::Place;
use geostrata_model::{Error, ErrorKind, Result, Wording};
use geostrata_sql::Sql;

use crate::options::Paging;
use crate::remote::Transfer;
use crate::{Failure, FileName, Spelling};

/// How much one request may ask for.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// How long a list is unless the request says, and how many conflicts an outcome describes.
    pub usual_page: usize,
    /// The longest page that can be asked for.
    pub largest_page: usize,
    /// How many rows a query gives unless the request says.
    pub usual_answer: usize,
    /// The time and memory of SQL.
    pub sql: geostrata_sql::Limits,
}

impl Default for Limits {
    /// No limits.
    fn default() -> Self {
        let all = usize::MAX;
        Self { usual_page: all, largest_page: all, usual_answer: all, sql: Default::default() }
    }
}

/// All that an operation has to work with.
pub struct Caller<'a> {
    /// The database as the account finds it.
    pub session: Session,
    /// The version, or reference, of a request that names none.
    pub reference: &'a str,
    /// On a server, the files that came with the request. It reaches no others there.
    pub transfer: Option<&'a Transfer>,
    /// The address at which browsers reach the server, if this is one.
    pub address: Option<&'a str>,
    /// How cells are written.
    pub spelling: Spelling,
    /// Whose words hints are in.
    pub wording: Wording,
    /// How much may be asked for.
    pub limits: Limits,
    /// What is told how far the work has come.
    pub progress: &'a dyn Progress,
    /// Set once nobody waits for the answer.
    pub cancel: Arc<AtomicBool>,
}

impl Caller<'_> {
    /// The version or reference that a request names, or else the usual one.
    pub fn or_usual<'a>(&'a self, named: Option<&'a str>) -> &'a str {
        named.unwrap_or(self.reference)
    }

    /// Finds what [`or_usual`](Self::or_usual) gives.
    pub fn find(&self, named: Option<&str>) -> Result<Reference> {
        self.session.reference(self.or_usual(named))
    }

    /// The offset and the limit of a page.
    pub fn page(&self, paging: Paging) -> Result<(usize, usize)> {
        let limit = self.limit(paging.limit)?.unwrap_or(self.limits.usual_page);
        Ok((paging.offset.unwrap_or(0), limit))
    }

    /// Refuses a limit above the largest.
    pub fn limit(&self, asked: Option<usize>) -> Result<Option<usize>> {
        let most = self.limits.largest_page;
        match asked {
            Some(limit) if limit > most => {
                Err(Error::invalid(format!("limit can be at most {most}")))
            }
            _ => Ok(asked),
        }
    }

    /// SQL on what the account sees.
    pub fn sql(&self) -> Sql {
        let sql = Sql::new(self.session.clone());
        sql.limits(self.limits.sql).cancel_with(self.cancel.clone().into())
    }

    /// Where to read a file that the request names.
    pub fn input(&self, name: &FileName) -> Result<PathBuf> {
        self.transfer.map_or_else(|| Ok(name.on_this_machine().into()), |it| it.input(name))
    }

    /// Where an input came from, if it was uploaded.
    pub fn place_of(&self, name: &FileName) -> Option<Place> {
        self.transfer?.place_of(name)
    }

    /// Where to write a file that the request names.
    pub fn output(&self, name: &FileName) -> Result<PathBuf> {
        self.transfer.map_or_else(|| Ok(name.on_this_machine().into()), |it| it.output(name))
    }

    /// The database, for work that reaches this machine's other files or the network. A server
    /// does such work for nobody, not even an admin.
    pub fn own_database(&self) -> Result<&Database> {
        match self.transfer {
            None => self.session.admin(),
            Some(_) => Err(crate::connection::not_through_a_server()),
        }
    }

    /// An error as a part of a report. What names a server's own files goes only to its log.
    pub fn failure(&self, error: &Error) -> Failure {
        if self.transfer.is_none() || !matches!(error.kind(), ErrorKind::Io | ErrorKind::Damaged) {
            return Failure::of(error, self.wording);
        }
        tracing::error!(cause = error.in_full(), "a part of a request failed");
        Failure::of(&Error::new(error.kind(), "the server failed; its log says why"), self.wording)
    }
}
