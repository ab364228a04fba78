//! Getting files onto the disk.

use std::fs::File;
use std::path::Path;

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
