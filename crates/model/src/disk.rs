//! Hints to the operating system about files.

use std::fs::File;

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
