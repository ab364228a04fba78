//! Naming files, and getting them onto the disk.

use std::fs::File;
use std::path::{Path, PathBuf};

/// A file's path with no link in it, whether or not the file exists yet.
pub fn real_path(path: &Path) -> PathBuf {
    let whole = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let by_folder = || Some(whole.parent()?.canonicalize().ok()?.join(whole.file_name()?));
    whole.canonicalize().ok().or_else(by_folder).unwrap_or(whole)
}

/// A path with a suffix added to its name, as SQLite names a file's log.
pub fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// The URI by which SQLite opens any path with a parameter, such as `mode=ro`.
pub fn sqlite_uri(path: &Path, parameter: &str) -> String {
    let escaped: String =
        path.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02x}")).collect();
    format!("file:{escaped}?{parameter}")
}

/// Makes the names in a folder durable. Windows has no way to, and there it does nothing.
pub fn sync_folder(folder: &Path) -> std::io::Result<()> {
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}

/// Asks the disk to start on what has been written, so that a later sync is short.
pub fn start_writeback(file: &File) {
    #[cfg(target_os = "linux")]
    #[expect(unsafe_code, reason = "a hint to the kernel about a descriptor that we own")]
    unsafe {
        let descriptor = std::os::fd::AsRawFd::as_raw_fd(file);
        libc::sync_file_range(descriptor, 0, 0, libc::SYNC_FILE_RANGE_WRITE);
    }
    #[cfg(not(target_os = "linux"))]
    let _ = file;
}
