//! Hashing a package's files while its rows are being read.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;

use geostrata_model::{Error, Result};
use sha2::{Digest, Sha256};

use super::PackageFile;
use super::gather::Found;

#[derive(Default)]
struct Shared {
    files: OnceLock<Result<Vec<PackageFile>, (PathBuf, io::Error)>>,
    is_abandoned: AtomicBool,
}

pub(super) struct Hashes {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

impl Hashes {
    pub(super) fn start(files: Vec<Found>) -> Self {
        let shared = Arc::new(Shared::default());
        let theirs = Arc::clone(&shared);
        let thread = std::thread::spawn(move || {
            let hashed = |file: Found| {
                hash(&file, &theirs.is_abandoned).map_err(|cause| (file.shown, cause))
            };
            theirs.files.get_or_init(|| files.into_iter().map(hashed).collect());
        });
        Self { shared, thread: Some(thread) }
    }

    pub(super) fn wait(&self) -> Result<&[PackageFile]> {
        self.shared.files.wait().as_deref().map_err(|(path, cause)| {
            Error::io("read", path, io::Error::new(cause.kind(), cause.to_string()))
        })
    }
}

impl Drop for Hashes {
    fn drop(&mut self) {
        self.shared.is_abandoned.store(true, Ordering::Relaxed);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

pub(super) fn hash(found: &Found, is_abandoned: &AtomicBool) -> io::Result<PackageFile> {
    let (mut file, mut buffer) = (File::open(&found.path)?, vec![0; 1 << 17]);
    let (mut hasher, mut size) = (Sha256::new(), 0);
    while !is_abandoned.load(Ordering::Relaxed) {
        match file.read(&mut buffer) {
            Ok(0) => {
                return Ok(PackageFile { name: found.name.clone(), size, sha256: hex(hasher) });
            }
            Ok(count) => {
                hasher.update(&buffer[..count]);
                size += count as u64;
            }
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            Err(cause) => return Err(cause),
        }
    }
    Err(io::ErrorKind::Interrupted.into())
}

pub(super) fn fingerprint(files: &[PackageFile]) -> String {
    let mut hashes: Vec<&str> = files.iter().map(|file| &*file.sha256).collect();
    hashes.sort_unstable();
    hex(Sha256::new_with_prefix(hashes.concat()))
}

fn hex(hasher: Sha256) -> String {
    hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
}
