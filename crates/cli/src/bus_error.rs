//! Ending with a message when a mapped file can no longer be read.

use std::io::Write;
use std::os::fd::AsFd;

use signal_hook::consts::SIGBUS;
use signal_hook::low_level::{exit, register};

/// A mapped file that shrinks, or whose disk fails, is reported by a signal. No read can go on
/// from there, and to stop at once is as safe as any crash.
#[expect(unsafe_code, reason = "the handler only writes to a descriptor and exits")]
pub fn explain_unreadable_files() -> std::io::Result<()> {
    const MESSAGE: &[u8] = b"error: a file that is in use was cut short, or its disk has failed\n\
        hint: try again, and if it was no input of yours, run `strata check`\n";
    // Unlike `stderr()`, a file takes no lock.
    let errors = std::fs::File::from(std::io::stderr().as_fd().try_clone_to_owned()?);
    let stop = move || {
        let _ = (&errors).write_all(MESSAGE);
        exit(1)
    };
    unsafe extern "C" {
        fn signal(number: std::ffi::c_int, handler: usize) -> usize;
    }
    unsafe {
        // This removes Rust's own handler. It would run first and uninstall ours, and another
        // thread's fault would then end the process before the message.
        signal(SIGBUS, 0);
        register(SIGBUS, stop).map(drop)
    }
}
