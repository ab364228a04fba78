//! A request or a report, and its files, as one stream.
//!
//! A bundle is a line of JSON, then the bytes of each file that the line lists, then a newline.
//! That last byte is sent once every file is known not to have changed meanwhile, so a bundle that
//! is cut short or spoilt is never acted on.

use std::fs::{self, File};
use std::io::{self, Cursor, Read, Write};
use std::path::{Component, Path, PathBuf};

use geostrata_formats::{Fate, Stamp};
use geostrata_load::returning::Place;
use geostrata_model::disk::start_writeback;
use geostrata_model::{Error, Result, Wording};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::Members;
use crate::operation::json_text;

/// The media type of a bundle.
pub const MEDIA_TYPE: &str = "application/vnd.geostrata.bundle";

/// How often the disk is given what has arrived, so that the last sync has little left.
const WRITEBACK_BYTES: u64 = 8 << 20;

/// The first line of a request.
#[derive(Serialize, Deserialize)]
pub struct Asked {
    /// The request's members.
    pub request: Members,
    /// Whose words hints should be in.
    pub wording: Wording,
    /// Where each input lies on the sender's machine.
    #[serde(default)]
    pub places: Vec<Place>,
    /// The files that follow.
    #[serde(default)]
    pub files: Vec<Entry>,
}

/// The first line of an answer.
#[derive(Serialize, Deserialize)]
pub struct Answered {
    /// The report.
    pub report: Box<RawValue>,
    /// The files that follow.
    pub files: Vec<Entry>,
}

/// A file in a bundle.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    /// Which of the request's inputs, or outputs, it is or belongs to, from 0.
    pub of: usize,
    /// Its path, from the folder that holds that input or output.
    pub path: Vec<String>,
    /// Its size in bytes.
    pub size: u64,
}

fn malformed(what: &str) -> Error {
    Error::invalid(format!("the transfer {what}"))
}

/// Reads the first line.
pub fn head<T: DeserializeOwned>(line: &[u8]) -> Result<T> {
    serde_json::from_slice(line)
        .map_err(|cause| malformed("does not start as it should").because(cause))
}

/// Files to send.
#[derive(Default)]
pub struct Outgoing {
    entries: Vec<Entry>,
    sources: Vec<(PathBuf, Stamp)>,
}

impl Outgoing {
    /// Adds a file, or a folder with all that is in it, under `path`.
    pub(super) fn add(&mut self, of: usize, source: &Path, path: Vec<String>) -> Result<()> {
        let failed = |cause| Error::io("open", source, cause);
        let stamp = Stamp::of(source);
        let about = fs::metadata(source).map_err(failed)?;
        if about.is_file() {
            self.entries.push(Entry { of, path, size: about.len() });
            self.sources.push((source.to_owned(), stamp));
            return Ok(());
        }
        for entry in fs::read_dir(source).map_err(failed)? {
            let entry = entry.map_err(failed)?;
            let kind = entry.file_type().map_err(failed)?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if !kind.is_file() && !kind.is_dir() {
                return Err(
                    Error::invalid("it is neither a file nor a folder").in_file(&entry.path())
                );
            }
            self.add(of, &entry.path(), [&path[..], &[name]].concat())?;
        }
        Ok(())
    }

    /// The bundle's length and its bytes. `head` makes the first line from the list of files.
    pub fn bundle<T: Serialize, F: FnOnce(Vec<Entry>) -> T>(
        self,
        head: F,
    ) -> Result<(u64, impl Read + Send + use<T, F>)> {
        let line = json_text(&head(self.entries.clone()))? + "\n";
        let sizes = Vec::from_iter(self.entries.iter().map(|entry| entry.size));
        let length = line.len() as u64 + sizes.iter().sum::<u64>() + 1;
        let waiting = Vec::from_iter(self.sources.into_iter().zip(sizes)).into_iter();
        Ok((length, Cursor::new(line).chain(Contents { waiting, open: None }).chain(&b"\n"[..])))
    }
}

/// The bytes of some files, one after another. Only one is open at a time.
struct Contents {
    waiting: std::vec::IntoIter<((PathBuf, Stamp), u64)>,
    open: Option<(io::Take<File>, Stamp)>,
}

impl Read for Contents {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if let Some((file, stamp)) = &mut self.open {
                let length = file.read(buffer)?;
                if length > 0 || buffer.is_empty() {
                    return Ok(length);
                }
                stamp.require_unchanged().map_err(io::Error::other)?;
            }
            let Some(((path, stamp), size)) = self.waiting.next() else { return Ok(0) };
            let file = File::open(&path).map_err(|cause| Error::io("open", &path, cause));
            self.open = Some((file.map_err(io::Error::other)?.take(size), stamp));
        }
    }
}

/// Takes what follows a bundle's first line, and writes its files.
pub struct Incoming {
    /// The files that have yet to begin, the last first.
    waiting: Vec<(PathBuf, u64)>,
    open: Option<(File, u64)>,
    fate: Fate,
    has_ended: bool,
}

impl Incoming {
    /// The files of each input or output go into its own one of `folders`, and nowhere else.
    pub(super) fn new(entries: Vec<Entry>, folders: &[PathBuf], fate: Fate) -> Result<Self> {
        let is_name =
            |name: &String| Path::new(name).components().eq([Component::Normal(name.as_ref())]);
        let place = |Entry { of, path, size }| match folders.get(of) {
            Some(folder) if !path.is_empty() && path.iter().all(is_name) => {
                Ok((folder.join(PathBuf::from_iter(path)), size))
            }
            _ => Err(malformed("lists a file that does not belong to it")),
        };
        let waiting = entries.into_iter().rev().map(place).collect::<Result<_>>()?;
        Ok(Self { waiting, open: None, fate, has_ended: false })
    }

    /// Fails unless the whole bundle has arrived.
    pub fn finish(self) -> Result<()> {
        self.has_ended.then_some(()).ok_or_else(|| malformed("was broken off"))
    }
}

impl Write for Incoming {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        loop {
            if let Some((file, left)) = self.open.as_mut().filter(|(_, left)| *left > 0) {
                let length = file.write(&bytes[..(bytes.len() as u64).min(*left) as usize])?;
                let before = std::mem::replace(left, *left - length as u64);
                if self.fate == Fate::Kept && before / WRITEBACK_BYTES != *left / WRITEBACK_BYTES {
                    start_writeback(file);
                }
                return Ok(length);
            }
            let Some((path, size)) = self.waiting.pop() else { break };
            path.parent().map(fs::create_dir_all).transpose()?;
            self.open = Some((File::create_new(path)?, size));
        }
        self.has_ended = !self.has_ended && bytes == b"\n";
        match self.has_ended {
            true => Ok(1),
            false => {
                Err(io::Error::new(io::ErrorKind::InvalidData, "there is more than was listed"))
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
