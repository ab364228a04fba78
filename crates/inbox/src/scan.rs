//! Finding the packages in the folder, and telling when each is completely written.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use geostrata_load::sidecar::{self, is_sidecar};
use geostrata_model::{Error, Result};
use jiff::Timestamp;
use ring::digest::{Context, SHA256};

use crate::arrival::{Verdict, WORK};
use crate::text::{elapsed, hex};
use crate::{Config, disk};

/// The folder that has a folder for each submitter.
pub const FROM: &str = "from";

/// The endings that programs give to a file while they write it.
const UNFINISHED: [&str; 8] =
    ["part", "partial", "filepart", "crdownload", "download", "tmp", "temp", "uploading"];
const ARCHIVES: [&str; 3] = ["zip", "xlsx", "xlsm"];
const SYSTEM: [&str; 5] =
    ["lost+found", "thumbs.db", "desktop.ini", "$recycle.bin", "system volume information"];
const DEEPEST: usize = 32;

fn ends_with(path: &Path, endings: &[&str]) -> bool {
    path.extension()
        .is_some_and(|own| endings.iter().any(|ending| own.eq_ignore_ascii_case(ending)))
}

/// Whether a name is never that of a package. A `.usr` file holds a password.
pub fn is_passed_over(name: &OsStr) -> bool {
    let text = name.to_string_lossy().to_lowercase();
    text.starts_with('.')
        || text.starts_with("~$")
        || text.ends_with('~')
        || text.ends_with(".usr")
        || SYSTEM.contains(&text.as_str())
        || ends_with(Path::new(name), &UNFINISHED)
}

/// What can be told of a package without reading it.
#[derive(Default)]
pub struct Survey {
    /// A digest of the path, size and times of everything in it.
    pub signature: String,
    modified: Option<SystemTime>,
    files: Vec<(PathBuf, u64)>,
    /// Why it must not be loaded.
    pub objection: Option<String>,
}

impl Survey {
    pub fn of(package: &Path) -> Result<Self> {
        let (mut survey, mut digest) = (Self::default(), Context::new(&SHA256));
        let mut pending = vec![(package.to_owned(), 0)];
        while let Some((path, depth)) = pending.pop() {
            let about = path.symlink_metadata().map_err(|cause| Error::io("read", &path, cause))?;
            let modified = about.modified().ok();
            let facts = (&path, about.len(), modified, identity(&about));
            digest.update(format!("{facts:?}").as_bytes());
            survey.modified = survey.modified.max(modified);
            let name = path.file_name().unwrap_or_default().display();
            if about.is_file() {
                if ends_with(&path, &UNFINISHED) {
                    survey.objection = Some(format!("{name} was never completely written"));
                }
                survey.files.push((path, about.len()));
            } else if !about.is_dir() {
                // A link could make the inbox read, and quote, a file that its maker may not see.
                survey.objection = Some(format!("{name} is a link or a device, not a file"));
            } else if depth == DEEPEST {
                survey.objection = Some(format!("its folders are more than {DEEPEST} deep"));
            } else {
                pending.extend(disk::list(&path)?.iter().map(|entry| (entry.path(), depth + 1)));
            }
        }
        survey.signature = hex(digest.finish().as_ref());
        Ok(survey)
    }

    fn is_empty_folder(&self) -> bool {
        let ignored = |path: &Path| path.file_name().is_some_and(is_passed_over);
        self.objection.is_none() && self.files.iter().all(|(path, _)| ignored(path))
    }

    /// Whether more is plainly to come. A zip's directory is the last thing written.
    fn is_incomplete(&self) -> bool {
        let cut_short =
            |path: &Path| File::open(path).is_ok_and(|file| zip::ZipArchive::new(file).is_err());
        let all_empty = !self.files.is_empty() && self.files.iter().all(|(_, size)| *size == 0);
        all_empty
            || self.files.iter().any(|(path, _)| {
                let counts = !path.file_name().is_some_and(is_passed_over);
                ends_with(path, &UNFINISHED)
                    || counts && ends_with(path, &ARCHIVES) && cut_short(path)
            })
    }
}

/// Copies a package into `folder`, and gives the copy's path; none if the package changes meanwhile.
///
/// Its sender may still have a file open. Cutting that short under the reader's memory map would
/// end the process.
pub fn private_copy(package: &Path, folder: &Path) -> Result<Option<PathBuf>> {
    let survey = Survey::of(package)?;
    let parent = package.parent().unwrap_or(package);
    let record =
        Some(sidecar::path_of(package)).filter(|record| package.is_file() && record.is_file());
    let files = survey.files.iter().map(|(path, _)| path).chain(&record);
    // A `.usr` file holds a password, and is never read.
    for path in files.filter(|path| !ends_with(path, &["usr"])) {
        let copy = folder.join(path.strip_prefix(parent).unwrap_or(path));
        let copied = fs::create_dir_all(copy.parent().unwrap_or(folder))
            .and_then(|()| fs::copy(path, &copy));
        copied.map_err(|cause| Error::io("copy", path, cause))?;
    }
    let is_unchanged =
        survey.objection.is_none() && Survey::of(package)?.signature == survey.signature;
    Ok(is_unchanged.then(|| folder.join(package.file_name().unwrap_or_default())))
}

/// What shows a change that keeps the size and the time of modification.
#[cfg(unix)]
fn identity(about: &Metadata) -> impl std::fmt::Debug {
    use std::os::unix::fs::MetadataExt;
    (about.ctime(), about.ctime_nsec())
}

#[cfg(not(unix))]
fn identity(about: &Metadata) -> impl std::fmt::Debug {
    about.created().ok()
}

/// A package that is ready to be claimed.
pub struct Found {
    pub path: PathBuf,
    pub submitter: Option<String>,
    signature: String,
}

impl Found {
    pub fn is_unchanged(&self) -> bool {
        Survey::of(&self.path).is_ok_and(|survey| survey.signature == self.signature)
    }
}

/// One look at the folder.
#[derive(Default)]
pub struct Scan {
    /// In the order in which they were completed.
    pub ready: Vec<Found>,
    /// How many have changed too recently.
    pub settling: usize,
    /// Those that have settled, but lack their end.
    pub incomplete: Vec<PathBuf>,
    pub troubles: Vec<Error>,
}

impl Scan {
    /// The times in a file are the writer's to choose, so what counts is how long the inbox has
    /// seen it unchanged. That is kept in a file, for runs that are shorter than the wait.
    pub fn of(config: &Config, now: Timestamp) -> Result<Self> {
        let memory = config.folder.join(WORK).join("seen");
        let before: BTreeMap<String, Timestamp> = fs::read(&memory)
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            .unwrap_or_default();
        let (mut scan, mut seen, mut ready) = (Self::default(), BTreeMap::new(), Vec::new());
        for (path, submitter) in scan.candidates(&config.folder)? {
            let Some(survey) = scan.noting(Survey::of(&path)) else { continue };
            if survey.is_empty_folder() {
                continue;
            }
            let since = before.get(&survey.signature).map_or(now, |since| now.min(*since));
            seen.insert(survey.signature.clone(), since);
            let quiet = elapsed(since, now);
            if quiet < config.settle {
                scan.settling += 1;
            } else if quiet < config.incomplete_after && survey.is_incomplete() {
                scan.incomplete.push(path);
            } else {
                let found = Found { path, submitter, signature: survey.signature };
                ready.push(((since, survey.modified), found));
            }
        }
        if seen != before {
            disk::write(&memory, serde_json::json!(seen).to_string().as_bytes())?;
        }
        ready.sort_by_key(|(order, _)| *order);
        scan.ready = ready.into_iter().map(|(_, found)| found).collect();
        Ok(scan)
    }

    fn candidates(&mut self, folder: &Path) -> Result<Vec<(PathBuf, Option<String>)>> {
        let visible = |folder: &Path| {
            let mut entries = disk::list(folder)?;
            // The sidecar of an export is claimed with it.
            entries
                .retain(|entry| !is_passed_over(&entry.file_name()) && !is_sidecar(&entry.path()));
            Ok(entries)
        };
        let is_folder = |entry: &fs::DirEntry| entry.file_type().is_ok_and(|kind| kind.is_dir());
        let mut candidates = Vec::new();
        for entry in visible(folder)? {
            let named = |name: &str| entry.file_name().eq_ignore_ascii_case(name);
            if named(FROM) && is_folder(&entry) {
                for own in self.noting(visible(&entry.path())).unwrap_or_default() {
                    if is_folder(&own) {
                        let name = own.file_name().to_string_lossy().into_owned();
                        let packages = self.noting(visible(&own.path())).unwrap_or_default();
                        candidates.extend(packages.iter().map(|p| (p.path(), Some(name.clone()))));
                    } else {
                        candidates.push((own.path(), None));
                    }
                }
            } else if !Verdict::ALL.iter().any(|verdict| named(verdict.name())) {
                candidates.push((entry.path(), None));
            }
        }
        Ok(candidates)
    }

    /// One unreadable package does not stop the others, and one that vanishes is no trouble.
    fn noting<T>(&mut self, result: Result<T>) -> Option<T> {
        let lasting = |error: &Error| error.kind() != geostrata_model::ErrorKind::NotFound;
        result.map_err(|error| self.troubles.extend(Some(error).filter(lasting))).ok()
    }
}
