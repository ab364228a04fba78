//! The address of a database: a folder, or a PostgreSQL URL.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use geostrata_core::backend::Shared;
use geostrata_core::{Backup, Database, Environment};
use geostrata_model::{Error, Result, hint};

use crate::postgres::{Address, Catalog};

const CACHE_MEGABYTES: u64 = 10_000;

/// Where a database is, or is to be.
#[derive(Clone)]
pub enum Place {
    /// In a folder.
    Folder(PathBuf),
    /// With its catalog in PostgreSQL, and its segments in a bucket.
    Shared(Shared),
}

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn cache_folder() -> Result<PathBuf> {
    let usual =
        || variable("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let none = || Error::invalid("there is no folder for the cache").with_hint("set STRATA_CACHE");
    variable("STRATA_CACHE").or_else(|| Some(usual()?.join("geostrata"))).ok_or_else(none)
}

fn cache_bytes() -> Result<u64> {
    let Some(given) = variable("STRATA_CACHE_MB") else { return Ok(CACHE_MEGABYTES * 1_000_000) };
    let megabytes = given.to_str().and_then(|text| text.parse::<u32>().ok());
    let wrong = || Error::invalid("STRATA_CACHE_MB is not a whole number of megabytes");
    Ok(u64::from(megabytes.ok_or_else(wrong)?) * 1_000_000)
}

/// Whether an address starts with `USER:PASSWORD@`, which no message may repeat.
fn has_login(address: &str) -> bool {
    let start = address.split(['/', '\\']).next().unwrap_or_default();
    start.rsplit_once('@').is_some_and(|(login, _)| login.contains(':'))
}

impl Place {
    /// Reads an address. For a URL, the cache follows `STRATA_CACHE` and `STRATA_CACHE_MB`.
    pub fn parse(address: impl AsRef<OsStr>) -> Result<Self> {
        let Some(url) = address.as_ref().to_str().filter(|text| Address::is_meant(text)) else {
            return Self::folder(Path::new(&address));
        };
        let (server, bucket) = (Arc::new(Catalog::new(url)?), crate::bucket::open);
        Ok(Self::Shared(Shared {
            server,
            bucket,
            cache: cache_folder()?,
            cache_bytes: cache_bytes()?,
        }))
    }

    fn folder(path: &Path) -> Result<Self> {
        if path.to_string_lossy().contains("://") {
            return Err(Error::invalid("a database is a folder or a postgresql:// URL")
                .with_hint(hint!("a bucket holds only the segments: name it with " {segments})));
        }
        if has_login(&path.to_string_lossy()) && !path.exists() {
            return Err(Error::invalid(
                "the database's address looks like a URL without its start",
            )
            .with_hint("put postgresql:// before it, or ./ if it is a folder"));
        }
        Ok(Self::Folder(path.to_owned()))
    }

    /// The address, without secrets.
    pub fn name(&self) -> String {
        match self {
            Self::Folder(path) => path.to_string_lossy().into_owned(),
            Self::Shared(shared) => shared.server.address().to_owned(),
        }
    }

    /// Opens the database that is here.
    pub fn open(&self, environment: Arc<dyn Environment>) -> Result<Database> {
        match self {
            Self::Folder(path) => Database::open_with(path, environment),
            Self::Shared(shared) => Database::open_shared(shared, environment),
        }
    }

    /// Creates a database here. A shared one needs the address of a bucket or a shared folder.
    pub fn create(
        &self,
        segments: Option<&str>,
        environment: Arc<dyn Environment>,
    ) -> Result<Database> {
        match self {
            Self::Folder(path) => {
                no_segments(segments).and_then(|()| Database::create_with(path, environment))
            }
            Self::Shared(shared) => Database::create_shared(shared, needed(segments)?, environment),
        }
    }

    /// Copies a database here, with all its history.
    pub fn receive(&self, db: &Database, segments: Option<&str>) -> Result<Backup> {
        match self {
            Self::Folder(path) => no_segments(segments).and_then(|()| db.backup(path)),
            Self::Shared(shared) => db.backup_shared(shared, needed(segments)?),
        }
    }
}

fn needed(segments: Option<&str>) -> Result<&str> {
    segments.ok_or_else(|| {
        Error::invalid("a PostgreSQL catalog needs a place for its segments").with_hint(hint!(
            "add " {segments = "s3://BUCKET/PATH"} ", or a folder that every machine shares"
        ))
    })
}

fn no_segments(segments: Option<&str>) -> Result<()> {
    let error = Error::invalid("a database in a folder keeps its segments there");
    segments.map_or(Ok(()), |_| {
        Err(error.with_hint(hint!("leave " {segments} " out, or give a postgresql:// URL")))
    })
}
