//! The files of one request, in a temporary folder of the server's.

use std::io;
use std::path::{Path, PathBuf};

use geostrata_formats::Fate;
use geostrata_load::returning::Place;
use geostrata_model::{Error, ErrorKind, Result};
use tempfile::TempDir;

use super::bundle::{Entry, Incoming, Outgoing};
use crate::{FileName, Files};

/// A folder for each file that a request names. It goes when this is dropped.
#[derive(Default)]
pub struct Transfer {
    root: Option<TempDir>,
    files: Files,
    places: Vec<Place>,
}

/// The name under which a file travels. `.` and `..` have none of their own.
pub(super) fn name_of(file: &FileName) -> String {
    file.on_this_machine()
        .file_name()
        .map_or("package".into(), |name| name.to_string_lossy().into())
}

impl Transfer {
    /// Makes room for a request's files. `places` says where the inputs came from.
    pub fn new(files: Files, places: Vec<Place>) -> Result<Self> {
        let has_files = !files.inputs.is_empty() || !files.outputs.is_empty();
        let root = has_files.then(tempfile::tempdir).transpose().map_err(Self::unusable)?;
        let transfer = Self { root, files, places };
        for (_, folder) in transfer.inputs().chain(transfer.outputs()) {
            std::fs::create_dir(folder).map_err(Self::unusable)?;
        }
        Ok(transfer)
    }

    /// The error for a temporary file.
    pub fn unusable(cause: io::Error) -> Error {
        Error::new(ErrorKind::Io, "cannot use a temporary file").because(cause)
    }

    fn folders<'a>(
        &'a self,
        kind: &'a str,
        names: &'a [FileName],
    ) -> impl Iterator<Item = (&'a FileName, PathBuf)> {
        let root = self.root.as_ref().map_or(Path::new(""), TempDir::path);
        names
            .iter()
            .enumerate()
            .map(move |(index, name)| (name, root.join(format!("{kind}{index}"))))
    }

    fn inputs(&self) -> impl Iterator<Item = (&FileName, PathBuf)> {
        self.folders("in", &self.files.inputs)
    }

    fn outputs(&self) -> impl Iterator<Item = (&FileName, PathBuf)> {
        self.folders("out", &self.files.outputs)
    }

    fn find<'a>(
        mut among: impl Iterator<Item = (&'a FileName, PathBuf)>,
        name: &FileName,
    ) -> Result<PathBuf> {
        let unsent = || Error::invalid("this route takes no such file");
        Ok(among.find(|(known, _)| *known == name).ok_or_else(unsent)?.1.join(name_of(name)))
    }

    /// Where an input lies.
    pub fn input(&self, name: &FileName) -> Result<PathBuf> {
        Self::find(self.inputs(), name)
    }

    /// Where an output goes.
    pub fn output(&self, name: &FileName) -> Result<PathBuf> {
        Self::find(self.outputs(), name)
    }

    pub(crate) fn place_of(&self, name: &FileName) -> Option<Place> {
        self.places.get(self.files.inputs.iter().position(|known| known == name)?).cloned()
    }

    /// What writes the inputs as they arrive.
    pub fn receive(&self, entries: Vec<Entry>) -> Result<Incoming> {
        let folders = Vec::from_iter(self.inputs().map(|(_, folder)| folder));
        Incoming::new(entries, &folders, Fate::Temporary)
    }

    /// All that the operation has written.
    pub fn written(&self) -> Result<Outgoing> {
        let mut outgoing = Outgoing::default();
        for (index, (_, folder)) in self.outputs().enumerate() {
            outgoing.add(index, &folder, Vec::new())?;
        }
        Ok(outgoing)
    }

    /// Gives the files in some JSON the paths that the user knows them by.
    pub fn with_own_names(&self, json: String) -> String {
        let escaped = |folder: &Path| {
            let quoted = serde_json::Value::from(folder.join("").to_string_lossy()).to_string();
            quoted[1..quoted.len() - 1].to_owned()
        };
        self.inputs().chain(self.outputs()).fold(json, |json, (name, folder)| {
            let theirs = name.on_this_machine().parent().unwrap_or(Path::new(""));
            json.replace(&escaped(&folder), &escaped(theirs))
        })
    }
}
