//! A local folder. `object_store` has one too, but it neither syncs nor replaces conditionally.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bytes::Bytes;
use geostrata_model::disk::sync_folder;
use geostrata_model::{Error, Result};

use super::{Document, Files, Partial, require_size};

const LOCK: &str = ".lock";
const PARTIAL: &str = ".partial-";
/// The lock is held while one file is written, so a wait this long means that something is stuck.
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct Folder {
    path: PathBuf,
    address: String,
}

fn if_found<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

impl Folder {
    pub fn new(path: &Path) -> Result<Self> {
        let path = std::path::absolute(path).map_err(|cause| Error::io("find", path, cause))?;
        let path: PathBuf = path.components().collect();
        Ok(Self { address: path.to_string_lossy().into_owned(), path })
    }

    fn failed(&self, action: &'static str, name: &str) -> impl Fn(io::Error) -> Error + use<> {
        let path = if name.is_empty() { self.path.clone() } else { self.path.join(name) };
        move |cause| Error::io(action, &path, cause)
    }

    /// Makes the folder, and keeps other writers waiting until the file is dropped.
    fn lock(&self) -> io::Result<File> {
        let new: Vec<&Path> = self.path.ancestors().take_while(|path| !path.exists()).collect();
        fs::create_dir_all(&self.path)?;
        new.iter().filter_map(|path| path.parent()).try_for_each(sync_folder)?;
        let file = File::options().append(true).create(true).open(self.path.join(LOCK))?;
        let began = Instant::now();
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::Error(cause)) => return Err(cause),
                Err(TryLockError::WouldBlock) if began.elapsed() >= PATIENCE => {
                    let message = format!(
                        "its folder is locked by another writer; gave up after {PATIENCE:?}"
                    );
                    return Err(io::Error::new(io::ErrorKind::TimedOut, message));
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(1)),
            }
        }
    }

    /// The caller holds the folder's lock. The file's own lock shows that its writer lives.
    fn partial(&self) -> io::Result<Partial> {
        let create = |path: &Path| File::create_new(path);
        let named = tempfile::Builder::new().prefix(PARTIAL).make_in(&self.path, create)?;
        let (file, path) = named.into_parts();
        file.try_lock()?;
        Ok(Partial { file, path: Some(path) })
    }

    fn place(&self, partial: Partial, name: &str) -> io::Result<()> {
        partial.file.sync_all()?;
        partial.path.map_or(Ok(()), |path| path.persist(self.path.join(name)))?;
        sync_folder(&self.path)
    }

    fn write(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let mut partial = self.partial()?;
        partial.file.write_all(bytes)?;
        self.place(partial, name)
    }
}

impl Files for Folder {
    fn address(&self) -> &str {
        &self.address
    }

    fn is_remote(&self) -> bool {
        false
    }

    fn put_from(&self, name: &str, content: &mut dyn Read, _: u64) -> Result<()> {
        let mut partial = self.start()?;
        io::copy(content, &mut partial.file).map_err(self.failed("write", name))?;
        self.finish(partial, name)
    }

    fn size(&self, name: &str) -> Result<Option<u64>> {
        let found = if_found(fs::metadata(self.path.join(name)));
        Ok(found
            .map_err(self.failed("read", name))?
            .filter(fs::Metadata::is_file)
            .map(|it| it.len()))
    }

    fn list(&self) -> Result<Option<Vec<(String, u64)>>> {
        let (mut files, failed) = (Vec::new(), self.failed("list", ""));
        for entry in if_found(fs::read_dir(&self.path)).map_err(&failed)?.into_iter().flatten() {
            let name = entry.map_err(&failed)?.file_name().to_string_lossy().into_owned();
            files.extend(self.size(&name)?.map(|size| (name, size)));
        }
        Ok(Some(files))
    }

    fn get(&self, name: &str) -> Result<Option<Document>> {
        let bytes = if_found(fs::read(self.path.join(name))).map_err(self.failed("read", name))?;
        Ok(bytes.map(|bytes| Document { bytes: bytes.into(), tag: None }))
    }

    fn fetch(&self, name: &str, size: u64, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let (path, failed) = (self.path.join(name), self.failed("read", name));
        let Some(mut file) = if_found(File::open(&path)).map_err(&failed)? else {
            return require_size(&path, None, size).map(|()| Vec::new());
        };
        require_size(&path, Some(file.metadata().map_err(&failed)?.len()), size)?;
        let read = |range: &Range<u64>| {
            let length = range.end - range.start;
            let mut bytes = Vec::with_capacity(length as usize);
            file.seek(SeekFrom::Start(range.start))?;
            if (&file).take(length).read_to_end(&mut bytes)? as u64 != length {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            Ok(bytes.into())
        };
        ranges.iter().map(read).collect::<io::Result<_>>().map_err(failed)
    }

    fn put(&self, name: &str, bytes: Bytes) -> Result<()> {
        let _lock = self.lock().map_err(self.failed("write", name))?;
        self.write(name, &bytes).map_err(self.failed("write", name))
    }

    fn replace(&self, name: &str, old: Option<&Document>, new: Bytes) -> Result<Option<Document>> {
        let _lock = self.lock().map_err(self.failed("write", name))?;
        if self.get(name)?.map(|found| found.bytes) != old.map(|old| old.bytes.clone()) {
            return Ok(None);
        }
        self.write(name, &new).map_err(self.failed("write", name))?;
        Ok(Some(Document { bytes: new, tag: None }))
    }

    fn start(&self) -> Result<Partial> {
        let _lock = self.lock().map_err(self.failed("write in", ""))?;
        self.partial().map_err(self.failed("write in", ""))
    }

    fn finish(&self, partial: Partial, name: &str) -> Result<()> {
        self.place(partial, name).map_err(self.failed("write", name))
    }

    fn delete(&self, names: &[String]) -> Result<()> {
        for name in names {
            if_found(fs::remove_file(self.path.join(name))).map_err(self.failed("delete", name))?;
        }
        sync_folder(&self.path).map_err(self.failed("write in", ""))
    }

    fn sweep(&self) -> Result<()> {
        let failed = self.failed("write in", "");
        let _lock = self.lock().map_err(&failed)?;
        for entry in fs::read_dir(&self.path).map_err(&failed)? {
            let entry = entry.map_err(&failed)?;
            if entry.file_name().to_string_lossy().starts_with(PARTIAL)
                && File::open(entry.path()).is_ok_and(|file| file.try_lock().is_ok())
            {
                if_found(fs::remove_file(entry.path())).map_err(&failed)?;
            }
        }
        Ok(())
    }
}
