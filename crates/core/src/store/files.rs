//! The database's folder: immutable files of segments and large values, and the locks that keep processes apart.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use geostrata_model::{Error, ErrorKind, Result};
use memmap2::Mmap;

use crate::environment::{Environment, Step};
use crate::mutex::held;

pub(crate) const SEGMENTS: &str = "segments";
pub(crate) const LOCKS: &str = "locks";
/// An import of photos has thousands of files. One flush of the disk serves all that wait for it.
const SYNCS_AT_ONCE: usize = 16;
pub(crate) const SEGMENT_EXTENSION: &str = "seg";
pub(crate) const VALUE_EXTENSION: &str = "val";

pub(crate) fn file_name(writer: u64, id: u64, extension: &str) -> String {
    format!("{}-{id:016x}.{extension}", writer_name(writer))
}

/// What a writer's files start with, and what its lock is called.
fn writer_name(writer: u64) -> String {
    format!("{writer:016x}")
}

/// A lock that other processes respect. It ends when this is dropped or the process dies.
pub type Lock = Box<dyn Send + Sync>;

struct FileLock(File);

impl Drop for FileLock {
    fn drop(&mut self) {
        // Closing alone would leave it held while a forked child still shares the descriptor.
        let _ = self.0.unlock();
    }
}

pub(crate) struct Files {
    root: PathBuf,
    environment: Arc<dyn Environment>,
    /// The number that this process's files start with, and the lock that shows it to be alive.
    writer: Mutex<Option<(u64, Lock)>>,
    /// The threads that are blocked on locks, by the locks' names.
    blocked: Mutex<HashMap<String, Receiver<std::io::Result<FileLock>>>>,
}

impl Files {
    pub fn new(root: &Path, environment: Arc<dyn Environment>) -> Self {
        Self {
            root: root.to_owned(),
            environment,
            writer: Mutex::default(),
            blocked: Mutex::default(),
        }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(SEGMENTS).join(name)
    }

    fn lock_path(&self, name: &str) -> PathBuf {
        self.root.join(LOCKS).join(name)
    }

    fn open_lock(&self, name: &str) -> Result<File> {
        let path = self.lock_path(name);
        let open = || File::options().create(true).truncate(false).write(true).open(&path);
        // Archives and copies often leave empty folders out.
        let file =
            open().or_else(|_| fs::create_dir_all(self.root.join(LOCKS)).and_then(|()| open()));
        file.map_err(|cause| Error::io("write to", &self.root, cause))
    }

    /// Takes a lock, unless it stays held for all of `time`.
    pub fn lock_within(&self, name: &str, time: Duration) -> Result<Option<Lock>> {
        self.lock_file(self.open_lock(name)?, name, time)
    }

    /// Like [`lock_within`](Self::lock_within), without writing. Where the lock's file does not
    /// exist, as in a backup on a read-only disk, there is nothing to hold.
    pub fn lock_to_read(&self, name: &str, time: Duration) -> Result<Option<Lock>> {
        let Ok(file) = File::open(self.lock_path(name)) else { return Ok(Some(Box::new(()))) };
        self.lock_file(file, name, time)
    }

    /// Takes a lock if it is free.
    pub fn try_lock(&self, name: &str) -> Result<Option<Lock>> {
        self.lock_within(name, Duration::ZERO)
    }

    /// `flock` has no timeout, and polling would miss the short gaps between another process's
    /// writes. So a thread blocks in it, and hands the lock over if someone still waits by then.
    /// Later calls wait on the same thread.
    fn lock_file(&self, file: File, name: &str, time: Duration) -> Result<Option<Lock>> {
        let failed = |cause| Error::io("lock", &self.lock_path(name), cause);
        match file.try_lock() {
            Ok(()) => return Ok(Some(Box::new(FileLock(file)))),
            Err(TryLockError::Error(cause)) => return Err(failed(cause)),
            Err(TryLockError::WouldBlock) if time.is_zero() => return Ok(None),
            Err(TryLockError::WouldBlock) => {}
        }
        let start_thread = || {
            // With no room in the channel, a lock that nobody receives is released at once.
            let (sender, receiver) = sync_channel(0);
            let block = move || drop(sender.try_send(file.lock().map(|()| FileLock(file))));
            std::thread::Builder::new().name("file lock".into()).spawn(block).map(|_| receiver)
        };
        let blocked = held(&self.blocked).remove(name);
        let blocked = blocked.map_or_else(start_thread, Ok).map_err(failed)?;
        match blocked.recv_timeout(time) {
            Ok(lock) => Ok(Some(Box::new(lock.map_err(failed)?))),
            Err(RecvTimeoutError::Disconnected) => Ok(None),
            Err(RecvTimeoutError::Timeout) => {
                held(&self.blocked).insert(name.to_owned(), blocked);
                Ok(None)
            }
        }
    }

    /// Whether someone holds a lock. This needs no right to write.
    pub fn is_locked(&self, name: &str) -> bool {
        File::open(self.lock_path(name))
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Deletes the file of a lock that will never be needed again.
    pub fn forget_lock(&self, name: &str) {
        let _ = fs::remove_file(self.lock_path(name));
    }

    /// Starts the file of a segment or a large value.
    pub fn create(self: &Arc<Self>, id: i64, extension: &str) -> Result<NewFile> {
        let mut writer = held(&self.writer);
        let writer = match &mut *writer {
            Some((number, _)) => *number,
            none => {
                let number = self.environment.random();
                let taken =
                    || Error::new(ErrorKind::Busy, "another writer has drawn the same name");
                let lock = self.try_lock(&writer_name(number))?.ok_or_else(taken)?;
                let folder = self.root.join(SEGMENTS);
                if !folder.is_dir() {
                    // Archives and copies often leave empty folders out.
                    let created = fs::create_dir_all(&folder);
                    created.map_err(|cause| Error::io("create", &folder, cause))?;
                    sync_folder(&self.root)?;
                }
                none.insert((number, lock)).0
            }
        };
        let name = file_name(writer, id as u64, extension);
        let path = self.path(&name);
        let file = File::create_new(&path).map_err(|cause| Error::io("create", &path, cause))?;
        Ok(NewFile {
            file,
            writer,
            claim: Claim { files: self.clone(), name, kept: AtomicBool::new(false) },
        })
    }

    /// Maps a segment file into memory.
    pub fn map(&self, name: &str) -> Result<Mmap> {
        let path = self.path(name);
        File::open(&path)
            .and_then(|file| map(&file))
            .map_err(|cause| Error::io("read", &path, cause))
    }

    /// Makes files and their names durable.
    pub fn sync(&self, names: &[&str]) -> Result<()> {
        let sync_one = |name: &&str| {
            let path = self.path(name);
            let sync = |()| File::options().write(true).open(&path)?.sync_data();
            let synced = self.environment.before(Step::SyncSegment).and_then(sync);
            synced.map_err(|cause| Error::io("sync", &path, cause))
        };
        if names.is_empty() {
            return Ok(());
        }
        let mut shares = names.chunks(names.len().div_ceil(SYNCS_AT_ONCE).max(SYNCS_AT_ONCE));
        let own = shares.next().unwrap_or_default();
        std::thread::scope(|scope| {
            let others = Vec::from_iter(shares.map(|share| {
                let work = move || share.iter().try_for_each(sync_one);
                std::thread::Builder::new().spawn_scoped(scope, work)
            }));
            own.iter().try_for_each(sync_one)?;
            others.into_iter().try_for_each(|thread| {
                let thread = thread.map_err(|cause| Error::io("sync", &self.root, cause))?;
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
        })?;
        let folder = self.root.join(SEGMENTS);
        self.environment
            .before(Step::SyncFolder)
            .map_err(|cause| Error::io("sync", &folder, cause))?;
        sync_folder(&folder)
    }

    pub fn delete(&self, name: &str) -> Result<()> {
        let path = self.path(name);
        let deleted =
            self.environment.before(Step::DeleteSegment).and_then(|()| fs::remove_file(&path));
        deleted.map_err(|cause| Error::io("delete", &path, cause))
    }

    /// The files whose writer has ended, and so can never commit them.
    pub fn of_ended_writers(&self) -> Result<Vec<String>> {
        let mut writers = std::collections::BTreeMap::<String, Vec<String>>::new();
        for entry in fs::read_dir(self.root.join(SEGMENTS)).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if let Some((stem, SEGMENT_EXTENSION | VALUE_EXTENSION)) = name.rsplit_once('.')
                && let Some((writer, _)) = stem.split_once('-')
            {
                writers.entry(writer.to_owned()).or_default().push(name.clone());
            }
        }
        let mut ended = Vec::new();
        for (writer, names) in writers {
            if self.try_lock(&writer)?.is_some() {
                self.forget_lock(&writer);
                ended.extend(names);
            }
        }
        Ok(ended)
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        if let Some((number, _lock)) = held(&self.writer).take() {
            self.forget_lock(&writer_name(number));
        }
    }
}

#[expect(unsafe_code, reason = "bytes of a segment that have been checked never change")]
pub(crate) fn map(file: &File) -> std::io::Result<Mmap> {
    unsafe { Mmap::map(file) }
}

/// Makes the names in a folder durable.
pub(crate) fn sync_folder(folder: &Path) -> Result<()> {
    geostrata_model::disk::sync_folder(folder).map_err(|cause| Error::io("sync", folder, cause))
}

/// Owns a file that the catalog does not list yet, and deletes it unless told to keep it.
pub(crate) struct Claim {
    files: Arc<Files>,
    pub name: String,
    kept: AtomicBool,
}

impl Claim {
    pub fn keep(&self) {
        self.kept.store(true, Ordering::Relaxed);
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if !*self.kept.get_mut() {
            // What stays behind is swept up by a later compress.
            let _ = self.files.delete(&self.name);
        }
    }
}

/// A file being written.
pub(crate) struct NewFile {
    file: File,
    pub writer: u64,
    pub claim: Claim,
}

impl NewFile {
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let Claim { files, name, .. } = &self.claim;
        let written =
            files.environment.before(Step::WriteSegment).and_then(|()| self.file.write_all(bytes));
        written.map_err(|cause| Error::io("write", &files.path(name), cause))
    }

    /// Asks the disk to start on what has been appended, so that the sync at commit is short.
    pub fn start_writeback(&self) {
        geostrata_model::disk::start_writeback(&self.file);
    }
}
