//! Bounding what a file can make SQLite do, since a view is a program that need not end.

use std::cell::Cell;
use std::ffi::{c_int, c_void};

use geostrata_model::convert::MAX_VALUE_BYTES;
use geostrata_model::{Error, hint};
use rusqlite::{Connection, ffi};

/// The steps of SQLite's machine that one read may take. A table needs about one a byte.
const BASE_STEPS: u64 = 20_000_000;
const STEPS_PER_BYTE: u64 = 200;
const STEPS_BETWEEN_CHECKS: c_int = 100_000;
/// A GeoPackage puts up to this much before a geometry.
const HEADER_BYTES: usize = 72;

thread_local!(static STEPS_LEFT: Cell<u64> = const { Cell::new(u64::MAX) });

extern "C" fn is_spent(_: *mut c_void) -> c_int {
    STEPS_LEFT.set(STEPS_LEFT.get().saturating_sub(STEPS_BETWEEN_CHECKS as u64));
    c_int::from(STEPS_LEFT.get() == 0)
}

/// Limits the size of values, and makes the connection count its steps.
pub(super) fn install(connection: &Connection) {
    let longest = (MAX_VALUE_BYTES + HEADER_BYTES) as c_int;
    #[expect(unsafe_code, reason = "the handle is open, and the handler borrows nothing")]
    unsafe {
        let handle = connection.handle();
        ffi::sqlite3_limit(handle, ffi::SQLITE_LIMIT_LENGTH, longest);
        ffi::sqlite3_progress_handler(
            handle,
            STEPS_BETWEEN_CHECKS,
            Some(is_spent),
            std::ptr::null_mut(),
        );
    }
}

/// Runs one read of a file of this size.
pub(super) fn within<T>(file_bytes: u64, read: impl FnOnce() -> T) -> T {
    let outer =
        STEPS_LEFT.replace(BASE_STEPS.saturating_add(file_bytes.saturating_mul(STEPS_PER_BYTE)));
    let result = read();
    STEPS_LEFT.set(outer);
    result
}

pub(super) fn too_much_work() -> Error {
    Error::invalid(format!(
        "a view takes more work than the limit, {BASE_STEPS} steps and {STEPS_PER_BYTE} for each byte of the file"
    ))
    .with_hint(hint!("copy the view's rows into a table, or choose another layer with " {layer}))
}
