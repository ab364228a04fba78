//! What a disk is sure to hold, worked out from the syncs that this process really makes.
//!
//! The test program defines `fsync` and `fdatasync` itself, so the linker gives these to the standard
//! library and to SQLite in place of the C library's. As POSIX has it, syncing a file makes its
//! content durable and not its name, and syncing a folder makes its names durable.
#![expect(unsafe_code, reason = "it stands in for two functions of the C library")]

use std::collections::{BTreeMap, HashMap};
use std::ffi::c_int;
use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

static DISKS: Mutex<Vec<Weak<Mutex<Disk>>>> = Mutex::new(Vec::new());

#[unsafe(no_mangle)]
extern "C" fn fsync(descriptor: c_int) -> c_int {
    note_sync(descriptor);
    // SAFETY: the call takes a number, and touches no memory.
    unsafe { libc::syscall(libc::SYS_fsync, descriptor) as c_int }
}

#[unsafe(no_mangle)]
extern "C" fn fdatasync(descriptor: c_int) -> c_int {
    note_sync(descriptor);
    // SAFETY: the call takes a number, and touches no memory.
    unsafe { libc::syscall(libc::SYS_fdatasync, descriptor) as c_int }
}

fn note_sync(descriptor: c_int) {
    let disks = Vec::from_iter(DISKS.lock().unwrap().iter().filter_map(Weak::upgrade));
    for disk in disks {
        let mut disk = disk.lock().unwrap();
        let path = fs::read_link(format!("/proc/self/fd/{descriptor}")).unwrap_or_default();
        if path.starts_with(&disk.root) && !(disk.ignores)(&path) {
            disk.cut();
            disk.make_durable(&path);
        }
    }
}

type Inode = u64;
pub type Bytes = Arc<[u8]>;

/// What a path may be found as after a power cut.
#[derive(Clone, Default)]
pub struct Remains {
    pub is_folder: bool,
    /// The synced content under this name, if the name has been synced.
    pub if_name_is_old: Option<Content>,
    /// That of the file that has the name now, if any has.
    pub if_name_is_new: Option<Content>,
}

/// A file as it was last synced, and as it is now.
#[derive(Clone, Default)]
pub struct Content {
    pub synced: Bytes,
    pub written: Bytes,
}

/// The power fails at one moment.
pub struct Cut {
    /// How many operations had returned by then.
    pub acknowledged: usize,
    /// Whether the next one had begun.
    pub is_within_operation: bool,
    /// By the path below the root, so folders come before what is in them.
    pub paths: BTreeMap<PathBuf, Remains>,
}

pub struct Disk {
    root: PathBuf,
    /// The syncs that count as left out.
    ignores: fn(&Path) -> bool,
    /// They stay open, so that no other file gets the inode of one that is deleted.
    open: HashMap<Inode, File>,
    contents: HashMap<Inode, Bytes>,
    names: HashMap<Inode, Vec<(PathBuf, Inode)>>,
    acknowledged: usize,
    pub cuts: Vec<Cut>,
}

impl Disk {
    /// Follows the syncs below an empty folder, and cuts the power just before each.
    pub fn watch(root: &Path, ignores: fn(&Path) -> bool) -> Arc<Mutex<Self>> {
        let (open, contents, names, cuts) = Default::default();
        let root = root.canonicalize().unwrap();
        let disk = Self { root, ignores, open, contents, names, acknowledged: 0, cuts };
        let disk = Arc::new(Mutex::new(disk));
        DISKS.lock().unwrap().push(Arc::downgrade(&disk));
        disk
    }

    /// Cuts the power just after an operation has returned.
    pub fn acknowledge(&mut self) {
        self.acknowledged += 1;
        self.cut();
        self.cuts.last_mut().unwrap().is_within_operation = false;
    }

    /// None if another thread has just deleted it.
    fn inode(&mut self, path: &Path) -> Option<Inode> {
        let inode = path.metadata().ok()?.ino();
        // Closing a second descriptor of the catalog would release SQLite's locks on it.
        if let std::collections::hash_map::Entry::Vacant(slot) = self.open.entry(inode) {
            slot.insert(File::open(path).ok()?);
        }
        Some(inode)
    }

    fn read(&self, inode: Inode) -> Bytes {
        let file = &self.open[&inode];
        let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
        let length = file.read_at(&mut bytes, 0).unwrap_or(0);
        bytes[..length].into()
    }

    fn list(&mut self, folder: &Path) -> Vec<(PathBuf, Inode)> {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries.filter_map(|it| Some((it.file_name().into(), self.inode(&it.path())?))).collect()
    }

    fn make_durable(&mut self, path: &Path) {
        let Some(inode) = self.inode(path) else { return };
        if path.is_dir() {
            let names = self.list(path);
            self.names.insert(inode, names);
        } else {
            self.contents.insert(inode, self.read(inode));
        }
    }

    fn content(&self, inode: Inode) -> Content {
        let synced = self.contents.get(&inode).cloned().unwrap_or_default();
        let written = self.read(inode);
        Content { written: if written == synced { synced.clone() } else { written }, synced }
    }

    fn cut(&mut self) {
        let mut paths = BTreeMap::<PathBuf, Remains>::new();
        let root = self.root.clone();
        let mut folders = vec![(PathBuf::new(), self.inode(&root).unwrap())];
        while let Some((folder, inode)) = folders.pop() {
            let old = self.names.get(&inode).cloned().unwrap_or_default();
            let new = self.list(&root.join(&folder));
            let names = old.into_iter().map(|it| (it, true));
            for ((name, inode), is_old) in names.chain(new.into_iter().map(|it| (it, false))) {
                let found = (folder.join(name), inode);
                let remains = paths.entry(found.0.clone()).or_default();
                remains.is_folder = self.open[&inode].metadata().unwrap().is_dir();
                let slot =
                    if is_old { &mut remains.if_name_is_old } else { &mut remains.if_name_is_new };
                *slot = Some(self.content(inode));
                if remains.is_folder && !folders.contains(&found) {
                    folders.push(found);
                }
            }
        }
        self.cuts.push(Cut { acknowledged: self.acknowledged, is_within_operation: true, paths });
    }
}
