//! A package's way through the folders: claimed into `.work`, then filed under its verdict.
//!
//! An arrival is `.work/NAME.json`, written first and deleted last, and the folder `.work/NAME`.
//! The package enters that folder by one rename and the folder leaves by another, so wherever a
//! process dies, the package is in exactly one place.

use std::ffi::OsString;
use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};

use geostrata_load::{Destination, sidecar};
use geostrata_model::{Error, ErrorKind, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::disk;
use crate::scan::Found;
use crate::text::hex;

/// The folder of the arrivals that are under way.
pub const WORK: &str = ".work";

/// What became of a package.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// It was committed.
    Accepted,
    /// It has faults, which its submitter can correct.
    Rejected,
    /// It was not loaded for another reason, which is the administrator's to look into.
    Failed,
}

impl Verdict {
    /// Every verdict.
    pub const ALL: [Self; 3] = [Self::Accepted, Self::Rejected, Self::Failed];

    /// Its name, which is also that of the folder that such packages go to.
    pub fn name(self) -> &'static str {
        ["accepted", "rejected", "failed"][self as usize]
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

#[derive(Serialize, Deserialize)]
struct Claim {
    package: OsString,
    submitter: Option<String>,
    /// The loads that were begun. A load can kill its process before it has recorded a batch.
    attempts: u32,
}

/// One appearance of a package in the folder.
pub struct Arrival {
    pub name: String,
    inbox: PathBuf,
    claim: Claim,
}

impl Arrival {
    /// Takes a package out of its submitter's hands; none if it was taken away first.
    pub fn claim(inbox: &Path, found: &Found, now: Timestamp) -> Result<Option<Self>> {
        let random = ring::rand::generate::<[u8; 6]>(&ring::rand::SystemRandom::new())
            .map_err(|_| Error::new(ErrorKind::Io, "the system gives no random numbers"))?;
        let name = format!("{}-{}", now.strftime("%Y%m%dT%H%M%SZ"), hex(&random.expose()));
        let package = found.path.file_name().unwrap_or_default().to_owned();
        let claim = Claim { package, submitter: found.submitter.clone(), attempts: 0 };
        let arrival = Self { name, inbox: inbox.to_owned(), claim };
        arrival.save()?;
        disk::folder(&arrival.folder())?;
        // A sidecar is copied first, so that its export is never without one.
        let record = sidecar::path_of(&found.path);
        let has_record =
            found.path.is_file() && record.symlink_metadata().is_ok_and(|it| it.is_file());
        if has_record {
            let bytes = fs::read(&record).map_err(|cause| Error::io("read", &record, cause))?;
            disk::write(&sidecar::path_of(&arrival.package()), &bytes)?;
        }
        match disk::rename(&found.path, &arrival.package()) {
            Ok(()) if has_record => disk::remove(&record).map(|()| Some(arrival)),
            Ok(()) => Ok(Some(arrival)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The arrivals that are under way, oldest first. Claims without a package are cleared away.
    pub fn unfinished(inbox: &Path) -> Result<Vec<Self>> {
        let mut arrivals = Vec::new();
        for path in disk::list(&inbox.join(WORK))?.iter().map(fs::DirEntry::path) {
            let ending = path.extension().unwrap_or_default();
            if ending == disk::UNFINISHED {
                disk::remove(&path)?;
            } else if ending == "json" {
                let arrival = Self::read(inbox, &path)?;
                if disk::exists(&arrival.package())? {
                    arrivals.push(arrival);
                } else {
                    // Anything else in the folder keeps it from being deleted.
                    let _ = fs::remove_dir(arrival.folder());
                    disk::remove(&path)?;
                }
            }
        }
        Ok(arrivals)
    }

    /// Whether an arrival has yet to be filed.
    pub fn is_unfinished(inbox: &Path, name: &str) -> Result<bool> {
        disk::exists(&record(inbox, name))
    }

    fn read(inbox: &Path, path: &Path) -> Result<Self> {
        let bytes = fs::read(path).map_err(|cause| Error::io("read", path, cause))?;
        let claim = serde_json::from_slice::<Claim>(&bytes)
            .ok()
            .filter(|claim| Path::new(&claim.package).file_name() == Some(&claim.package))
            .ok_or_else(|| {
                Error::new(ErrorKind::Damaged, "it is not the record of an arrival")
                    .in_file(path)
                    .with_hint("move it, and the folder of the same name, out of the inbox")
            })?;
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self { name, inbox: inbox.to_owned(), claim })
    }

    fn save(&self) -> Result<()> {
        let bytes = serde_json::json!(self.claim).to_string();
        disk::write(&record(&self.inbox, &self.name), bytes.as_bytes())
    }

    pub fn folder(&self) -> PathBuf {
        self.inbox.join(WORK).join(&self.name)
    }

    pub fn package(&self) -> PathBuf {
        self.folder().join(&self.claim.package)
    }

    pub fn package_name(&self) -> String {
        self.claim.package.to_string_lossy().into_owned()
    }

    /// Where its errors are listed, beside the package and never in its place.
    pub fn error_report(&self) -> Destination {
        let taken = self.package_name().to_lowercase().starts_with("errors.csv");
        let path = self.folder().join(if taken { "package-errors.csv" } else { "errors.csv" });
        Destination { path, ..Destination::default() }
    }

    /// Deletes the report of an earlier attempt, and the hidden drafts of one that was killed.
    pub fn discard_report(&self) -> Result<()> {
        let mut drafts = disk::list(&self.folder())?;
        drafts.retain(|entry| entry.file_name().as_encoded_bytes().starts_with(b"."));
        drafts.iter().try_for_each(|draft| disk::remove(&draft.path()))?;
        disk::remove(&self.error_report().path)
    }

    pub fn submitter(&self) -> Option<&str> {
        self.claim.submitter.as_deref()
    }

    pub fn attempts(&self) -> u32 {
        self.claim.attempts
    }

    pub fn set_attempts(&mut self, attempts: u32) -> Result<()> {
        self.claim.attempts = attempts;
        self.save()
    }

    /// Moves the package and its report to a new folder under the verdict, and returns that.
    pub fn file(self, verdict: Verdict) -> Result<PathBuf> {
        let shelf = self.inbox.join(verdict.name());
        disk::folder(&shelf)?;
        // A folder that has anything in it cannot be renamed over, so nothing is overwritten.
        let place = shelf.join(&self.name);
        disk::rename(&self.folder(), &place)?;
        disk::remove(&record(&self.inbox, &self.name)).map(|()| place)
    }
}

fn record(inbox: &Path, name: &str) -> PathBuf {
    inbox.join(WORK).join(format!("{name}.json"))
}
