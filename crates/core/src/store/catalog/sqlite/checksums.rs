//! An SQLite VFS (virtual file system) that verifies every page that is read.
//!
//! Each page ends with a checksum, in its reserved bytes. The checksum is there already when the
//! page goes into the write-ahead log (WAL), since any other SQLite that opens the catalog may
//! checkpoint it into the main file. A page in the WAL is verified by its frame's checksum, which
//! SQLite itself looks at only after a crash.
#![expect(unsafe_code, reason = "SQLite takes such a layer only as a table of C functions")]

use std::ffi::{CStr, c_int, c_void};
use std::sync::OnceLock;

use rusqlite::ffi::{self, SQLITE_OK, sqlite3_file, sqlite3_io_methods, sqlite3_vfs};

use crate::store::format::{APPLICATION_ID, FORMAT, is_later_format};

pub(super) const PAGE: usize = 4096;
/// The bytes of each page that hold its checksum.
pub(super) const RESERVED: usize = 12;
/// SQLite's code for a page with the wrong checksum.
pub(super) const WRONG: c_int = ffi::SQLITE_IOERR_DATA;
/// The code for a catalog of a later format, whose pages may be laid out in any way.
pub(super) const NEWER: c_int = ffi::SQLITE_FORMAT;

const NAME: &CStr = c"geostrata";
/// The start of the main file, which SQLite glances at before it reads the first page whole.
const FILE_HEADER: usize = 100;
const LOG_HEADER: i64 = 32;
const FRAME_HEADER: i64 = 24;

/// The system's layer under our name, with `xOpen` replaced.
#[repr(C)]
struct Layer {
    ours: sqlite3_vfs,
    system: *mut sqlite3_vfs,
}

/// Follows the system's own data for a file, whose `pMethods` points to it.
#[repr(C)]
struct Methods {
    ours: sqlite3_io_methods,
    system: sqlite3_io_methods,
}

/// The name to open a catalog with. Opening fails if the layer could not be registered.
pub(super) fn layer() -> &'static CStr {
    static REGISTERED: OnceLock<c_int> = OnceLock::new();
    // SAFETY: SQLite's default layer lives for ever, and so does ours, which is leaked.
    REGISTERED.get_or_init(|| unsafe {
        let system = ffi::sqlite3_vfs_find(std::ptr::null());
        let Some(&theirs) = system.as_ref() else { return ffi::SQLITE_ERROR };
        let ours = sqlite3_vfs {
            szOsFile: (methods_offset(&theirs) + size_of::<Methods>()) as c_int,
            zName: NAME.as_ptr(),
            xOpen: Some(open),
            ..theirs
        };
        ffi::sqlite3_vfs_register(Box::into_raw(Box::new(Layer { ours, system })).cast(), 0)
    });
    NAME
}

fn methods_offset(system: &sqlite3_vfs) -> usize {
    (system.szOsFile as usize).next_multiple_of(align_of::<Methods>())
}

unsafe extern "C" fn open(
    layer: *mut sqlite3_vfs,
    name: ffi::sqlite3_filename,
    file: *mut sqlite3_file,
    flags: c_int,
    granted: *mut c_int,
) -> c_int {
    // SAFETY: `layer` is the one registered above, so `file` has room for `Methods`.
    unsafe {
        let system = (*layer.cast::<Layer>()).system;
        let code = (*system).xOpen.map_or(MISSING, |open| open(system, name, file, flags, granted));
        if code != SQLITE_OK || flags & (ffi::SQLITE_OPEN_MAIN_DB | ffi::SQLITE_OPEN_WAL) == 0 {
            return code;
        }
        let theirs = *(*file).pMethods;
        let ours = match flags & ffi::SQLITE_OPEN_WAL {
            // Version 2 has no way to map the file, which would get past `xRead`.
            0 => sqlite3_io_methods {
                iVersion: 2,
                xRead: Some(read_main),
                xWrite: Some(write_main),
                xDeviceCharacteristics: Some(characteristics),
                ..theirs
            },
            _ => sqlite3_io_methods { xRead: Some(read_log), xWrite: Some(write_log), ..theirs },
        };
        let methods = file.byte_add(methods_offset(&*system)).cast::<Methods>();
        methods.write(Methods { ours, system: theirs });
        (*file).pMethods = methods.cast();
        SQLITE_OK
    }
}

/// Stands in for the answer of a function that every layer has.
const MISSING: c_int = ffi::SQLITE_MISUSE;

/// A file that [`open`] has given our methods.
#[derive(Clone, Copy)]
struct Opened(*mut sqlite3_file);

impl Opened {
    fn system(&self) -> &sqlite3_io_methods {
        // SAFETY: only the functions in `Methods::ours` make an `Opened`.
        unsafe { &(*(*self.0).pMethods.cast::<Methods>()).system }
    }

    fn read(self, bytes: &mut [u8], at: i64) -> c_int {
        let (start, length) = (bytes.as_mut_ptr().cast(), bytes.len() as c_int);
        // SAFETY: the file is open, and the length is the buffer's.
        self.system().xRead.map_or(MISSING, |read| unsafe { read(self.0, start, length, at) })
    }

    fn write(self, bytes: &[u8], at: i64) -> c_int {
        let (start, length) = (bytes.as_ptr().cast(), bytes.len() as c_int);
        // SAFETY: the file is open, and the length is the buffer's.
        self.system().xWrite.map_or(MISSING, |write| unsafe { write(self.0, start, length, at) })
    }
}

/// The trailers that a page may have at an offset of the main file. The first has its number mixed
/// in, so that a page in the wrong place is wrong. The second is from the log, where that number is
/// not known yet, and gets here only if another SQLite has copied the page.
fn trailers(page: &[u8], at: i64) -> [[u8; RESERVED]; 2] {
    let checksum = crc32fast::hash(&page[..PAGE - RESERVED]);
    [checksum ^ (at / PAGE as i64 + 1) as u32, checksum].map(trailer)
}

/// A number, and twice its negative. At the end of a page, these add to a [`frame_checksum`] what
/// zeros do, so one trailer can take another's place after SQLite has worked that out.
fn trailer(number: u32) -> [u8; RESERVED] {
    let words = [number, number.wrapping_neg(), number.wrapping_neg()].map(u32::to_le_bytes);
    std::array::from_fn(|at| words[at / 4][at % 4])
}

fn with_trailer(page: &[u8; PAGE], trailer: [u8; RESERVED]) -> [u8; PAGE] {
    let mut copy = *page;
    copy[PAGE - RESERVED..].copy_from_slice(&trailer);
    copy
}

/// SQLite takes the bytes past a file's end for zeros, so to be cut short is to be wrong.
fn verdict(code: c_int, is_right: impl FnOnce() -> bool) -> c_int {
    match code {
        SQLITE_OK if is_right() => SQLITE_OK,
        SQLITE_OK | ffi::SQLITE_IOERR_SHORT_READ => WRONG,
        failure => failure,
    }
}

unsafe extern "C" fn read_main(
    file: *mut sqlite3_file,
    start: *mut c_void,
    length: c_int,
    at: i64,
) -> c_int {
    // SAFETY: SQLite lends `length` bytes.
    let page = unsafe { zeroed(start, length) };
    let code = Opened(file).read(page, at);
    if at as usize + page.len() <= FILE_HEADER {
        return code;
    }
    let is_right = || page.len() == PAGE && trailers(page, at).iter().any(|it| page.ends_with(it));
    match verdict(code, is_right) {
        WRONG if at == 0 && has_later_format(page) => NEWER,
        code => code,
    }
}

/// Looks at the `application_id` and the `user_version`.
fn has_later_format(header: &[u8]) -> bool {
    let number = |at: usize| i32::from_be_bytes(header.as_chunks().0[at / 4]);
    number(68) == APPLICATION_ID && is_later_format(number(60), FORMAT)
}

unsafe extern "C" fn write_main(
    file: *mut sqlite3_file,
    start: *const c_void,
    length: c_int,
    at: i64,
) -> c_int {
    // SAFETY: SQLite lends `length` bytes.
    let bytes = unsafe { std::slice::from_raw_parts(start.cast::<u8>(), length as usize) };
    let Ok(page) = bytes.try_into() else { return ffi::SQLITE_IOERR_WRITE };
    let [placed, _] = trailers(bytes, at);
    Opened(file).write(&with_trailer(page, placed), at)
}

unsafe extern "C" fn write_log(
    file: *mut sqlite3_file,
    start: *const c_void,
    length: c_int,
    at: i64,
) -> c_int {
    // SAFETY: SQLite lends `length` bytes.
    let bytes = unsafe { std::slice::from_raw_parts(start.cast::<u8>(), length as usize) };
    let has_trailer = |page: &&[u8; PAGE]| {
        let end = &page[PAGE - RESERVED..];
        *end == trailer(u32::from_le_bytes(end.as_chunks().0[0]))
    };
    let log = Opened(file);
    let Some(page) = bytes.try_into().ok().filter(has_trailer) else { return log.write(bytes, at) };
    let [_, unplaced] = trailers(bytes, 0);
    log.write(&with_trailer(page, unplaced), at)
}

/// Keeps SQLite from reading parts of pages.
unsafe extern "C" fn characteristics(file: *mut sqlite3_file) -> c_int {
    let theirs = Opened(file).system().xDeviceCharacteristics;
    // SAFETY: the file is open.
    theirs.map_or(0, |theirs| unsafe { theirs(file) }) & !ffi::SQLITE_IOCAP_SUBPAGE_READ
}

/// A frame has its checksum only once it is committed, so connections must not spill their caches.
unsafe extern "C" fn read_log(
    file: *mut sqlite3_file,
    start: *mut c_void,
    length: c_int,
    at: i64,
) -> c_int {
    // SAFETY: SQLite lends `length` bytes.
    let (log, page) = (Opened(file), unsafe { zeroed(start, length) });
    let mut code = log.read(page, at);
    // Headers and whole frames are read for recovery, which verifies them.
    if page.len() != PAGE {
        return code;
    }
    // Each checksum carries on from that of the frame before, or of the log's header.
    let frame = at - FRAME_HEADER;
    let before = if frame == LOG_HEADER { frame } else { frame - PAGE as i64 };
    let (mut header, mut seed) = ([0; FRAME_HEADER as usize], [0; 8]);
    for (bytes, at) in [(&mut header[..], frame), (&mut seed[..], before - 8)] {
        code = if code == SQLITE_OK { log.read(bytes, at) } else { code };
    }
    verdict(code, || header[16..] == frame_checksum(seed, [&header[..8], page]))
}

/// The checksum of SQLite's log, as a little-endian machine writes it.
fn frame_checksum(seed: [u8; 8], parts: [&[u8]; 2]) -> [u8; 8] {
    let seed = u64::from_be_bytes(seed);
    let (mut first, mut second) = ((seed >> 32) as u32, seed as u32);
    for part in parts {
        for &words in part.as_chunks().0 {
            let words = u64::from_le_bytes(words);
            first = first.wrapping_add(words as u32).wrapping_add(second);
            second = second.wrapping_add((words >> 32) as u32).wrapping_add(first);
        }
    }
    (u64::from(first) << 32 | u64::from(second)).to_be_bytes()
}

/// A buffer of SQLite's as a slice, which unlike the buffer must be initialised.
unsafe fn zeroed<'a>(start: *mut c_void, length: c_int) -> &'a mut [u8] {
    // SAFETY: the caller has been lent `length` bytes.
    unsafe {
        start.cast::<u8>().write_bytes(0, length as usize);
        std::slice::from_raw_parts_mut(start.cast(), length as usize)
    }
}
