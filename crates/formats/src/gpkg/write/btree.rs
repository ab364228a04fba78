//! Filling empty tables by appending their pages, as SQLite's file format lays them out.
//!
//! Rows arrive in rowid order, so a table's b-tree can be built from the leaves up with no search
//! and no balancing. SQLite makes the schema before, and everything else after; it must not be in a
//! transaction in between.

use std::fs::File;
use std::io::{BufWriter, Read, Result, Seek, SeekFrom, Write};
use std::path::Path;
use std::thread::JoinHandle;

use crate::Fate;

const LEAF: u8 = 0x0d;
const INTERIOR: u8 = 0x05;
/// Where the file's header has its change counter, which its number of pages follows.
const CHANGE_COUNTER_AT: u64 = 24;
/// Where it has that counter again, to say that the number of pages is valid.
const VALID_FOR_AT: u64 = 92;
/// The page that starts here is for locks, and holds nothing.
const LOCK_BYTE: u64 = 1 << 30;
/// How often the disk is given what has been written, so that the last sync has little left.
const SYNC_BYTES: u64 = 32 << 20;

/// Appends SQLite's big-endian integer of one to nine bytes.
#[inline]
pub(super) fn put_varint(value: u64, out: &mut Vec<u8>) {
    if value < 0x80 {
        out.push(value as u8);
    } else if value >> 56 == 0 {
        out.extend((1..=value.ilog2() / 7).rev().map(|group| (value >> (7 * group)) as u8 | 0x80));
        out.push(value as u8 & 0x7f);
    } else {
        out.extend((0..8).rev().map(|group| (value >> (7 * group + 8)) as u8 | 0x80));
        out.push(value as u8);
    }
}

/// A database file that grows by whole pages.
pub(super) struct Pages {
    file: BufWriter<File>,
    size: usize,
    count: u32,
    /// The change counter, as it was found.
    changes: u32,
    /// Root pages, which go into the places that SQLite gave them.
    roots: Vec<(u32, Vec<u8>)>,
    fate: Fate,
    syncing: Option<JoinHandle<Result<()>>>,
}

impl Pages {
    /// Opens a database whose pages have `size` bytes, at most 32,768.
    pub(super) fn open(path: &Path, size: usize, fate: Fate) -> Result<Self> {
        let mut file = File::options().read(true).write(true).open(path)?;
        let mut changes = [0; 4];
        file.seek(SeekFrom::Start(CHANGE_COUNTER_AT))?;
        file.read_exact(&mut changes)?;
        let count = (file.seek(SeekFrom::End(0))? / size as u64) as u32;
        Ok(Self {
            file: BufWriter::with_capacity(1 << 18, file),
            size,
            count,
            changes: u32::from_be_bytes(changes),
            roots: Vec::new(),
            fate,
            syncing: None,
        })
    }

    /// The number of the page that is appended after this one.
    fn after(&self, number: u32) -> u32 {
        number.saturating_add(1 + u32::from(u64::from(number) * self.size as u64 == LOCK_BYTE))
    }

    fn append(&mut self, page: &[u8]) -> Result<u32> {
        let number = self.after(self.count);
        if number == u32::MAX {
            return Err(std::io::ErrorKind::FileTooLarge.into());
        }
        if number > self.count + 1 {
            self.file.write_all(&vec![0; self.size])?;
        }
        self.file.write_all(page)?;
        self.count = number;
        let is_due = self.fate == Fate::Kept
            && (u64::from(number) * self.size as u64).is_multiple_of(SYNC_BYTES);
        if is_due && self.syncing.as_ref().is_none_or(JoinHandle::is_finished) {
            self.wait_for_sync()?;
            let file = self.file.get_ref().try_clone()?;
            self.syncing = Some(std::thread::Builder::new().spawn(move || file.sync_data())?);
        }
        Ok(number)
    }

    fn wait_for_sync(&mut self) -> Result<()> {
        self.syncing.take().map_or(Ok(()), |thread| thread.join().expect("syncing does not panic"))
    }

    /// Appends a chain of overflow pages, and returns the number of the first.
    fn append_overflow(&mut self, bytes: &[u8]) -> Result<u32> {
        let (first, mut page) = (self.after(self.count), Vec::with_capacity(self.size));
        let mut chunks = bytes.chunks(self.size - 4).peekable();
        while let Some(chunk) = chunks.next() {
            let next = if chunks.peek().is_some() { self.after(self.after(self.count)) } else { 0 };
            page.clear();
            page.extend_from_slice(&next.to_be_bytes());
            page.extend_from_slice(chunk);
            page.resize(self.size, 0);
            self.append(&page)?;
        }
        Ok(first)
    }

    /// Makes the file a valid database again.
    pub(super) fn finish(mut self) -> Result<()> {
        for (number, page) in &self.roots {
            self.file.seek(SeekFrom::Start(u64::from(number - 1) * self.size as u64))?;
            self.file.write_all(page)?;
        }
        // A connection that is open drops its cached pages when it sees a new change counter.
        let changes = self.changes.wrapping_add(1).to_be_bytes();
        self.file.seek(SeekFrom::Start(CHANGE_COUNTER_AT))?;
        self.file.write_all(&[changes, self.count.to_be_bytes()].concat())?;
        self.file.seek(SeekFrom::Start(VALID_FOR_AT))?;
        self.file.write_all(&changes)?;
        self.file.flush()?;
        self.wait_for_sync()
    }
}

/// A b-tree page being filled: pointers grow from the front, and cells from the back.
struct Page {
    bytes: Vec<u8>,
    cells: u16,
    front: usize,
    back: usize,
}

impl Page {
    fn new(kind: u8, size: usize) -> Self {
        let mut bytes = vec![0; size];
        bytes[0] = kind;
        Self { bytes, cells: 0, front: if kind == LEAF { 8 } else { 12 }, back: size }
    }

    /// Adds a cell that is these pieces in a row, if there is room.
    #[inline]
    fn add(&mut self, pieces: &[&[u8]]) -> bool {
        let length: usize = pieces.iter().map(|piece| piece.len()).sum();
        if self.front + 2 + length > self.back {
            return false;
        }
        for piece in pieces.iter().rev().filter(|piece| !piece.is_empty()) {
            self.bytes[self.back - piece.len()..self.back].copy_from_slice(piece);
            self.back -= piece.len();
        }
        self.bytes[self.front..self.front + 2].copy_from_slice(&(self.back as u16).to_be_bytes());
        self.front += 2;
        self.cells += 1;
        true
    }

    fn finish(mut self) -> Vec<u8> {
        self.bytes[3..5].copy_from_slice(&self.cells.to_be_bytes());
        self.bytes[5..7].copy_from_slice(&(self.back as u16).to_be_bytes());
        self.bytes
    }
}

/// A page, and the largest rowid in or below it.
type Child = (u32, i64);

/// One table being filled.
pub(super) struct Tree<'a> {
    pages: &'a mut Pages,
    root: u32,
    leaf: Page,
    leaves: Vec<Child>,
    last_rowid: i64,
    head: Vec<u8>,
}

impl<'a> Tree<'a> {
    /// Starts on the empty table that has this root page.
    pub(super) fn new(pages: &'a mut Pages, root: u32) -> Self {
        let leaf = Page::new(LEAF, pages.size);
        Self { pages, root, leaf, leaves: Vec::new(), last_rowid: 0, head: Vec::new() }
    }

    /// Adds a row, whose rowid must be above all those before it.
    pub(super) fn push(&mut self, rowid: i64, record: &[u8]) -> Result<()> {
        let (local, spilled) = record.split_at(local_length(record.len(), self.pages.size));
        let overflow = if spilled.is_empty() {
            None
        } else {
            Some(self.pages.append_overflow(spilled)?.to_be_bytes())
        };
        self.head.clear();
        put_varint(record.len() as u64, &mut self.head);
        put_varint(rowid as u64, &mut self.head);
        let cell = [&self.head[..], local, overflow.as_slice().as_flattened()];
        // The local part is short enough for an empty page, so this turns at most once.
        while !self.leaf.add(&cell) {
            let full = std::mem::replace(&mut self.leaf, Page::new(LEAF, self.pages.size));
            self.leaves.push((self.pages.append(&full.finish())?, self.last_rowid));
        }
        self.last_rowid = rowid;
        Ok(())
    }

    pub(super) fn finish(self) -> Result<()> {
        let Self { pages, root, leaf, leaves: mut level, last_rowid, .. } = self;
        if level.is_empty() {
            pages.roots.push((root, leaf.finish()));
            return Ok(());
        }
        level.push((pages.append(&leaf.finish())?, last_rowid));
        // A child takes at most a pointer, a page number and a nine-byte key.
        let fanout = (pages.size - 12) / (2 + 4 + 9);
        while level.len() > fanout {
            // Children are shared out evenly, as a page with only one counts as damaged.
            let (children, parents) = (std::mem::take(&mut level), &mut level);
            let count = children.len().div_ceil(fanout);
            for parent in 0..count {
                let own = &children
                    [parent * children.len() / count..(parent + 1) * children.len() / count];
                parents.push((pages.append(&interior(own, pages.size))?, own[own.len() - 1].1));
            }
        }
        pages.roots.push((root, interior(&level, pages.size)));
        Ok(())
    }
}

fn interior(children: &[Child], size: usize) -> Vec<u8> {
    let (mut page, mut key) = (Page::new(INTERIOR, size), Vec::new());
    let ((rightmost, _), others) = children.split_last().expect("an interior page has children");
    for (child, rowid) in others {
        key.clear();
        put_varint(*rowid as u64, &mut key);
        assert!(
            page.add(&[&child.to_be_bytes(), &key]),
            "the fanout leaves room for the longest keys"
        );
    }
    page.bytes[8..12].copy_from_slice(&rightmost.to_be_bytes());
    page.finish()
}

/// How much of a record stays on its leaf. The file format prescribes this.
fn local_length(length: usize, page: usize) -> usize {
    let (least, most) = ((page - 12) * 32 / 255 - 23, page - 35);
    if length <= most {
        return length;
    }
    Some(least + (length - least) % (page - 4)).filter(|&local| local <= most).unwrap_or(least)
}
