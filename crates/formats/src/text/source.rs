//! A text file's bytes, without the byte-order mark.

use std::ops::Range;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use geostrata_model::{Error, Position, Result};
use memmap2::Mmap;

/// The contents of a file that should be UTF-8. Readers check that as they go.
pub(crate) enum Source {
    /// The file itself, and the length of its byte-order mark.
    Mapped(Mmap, usize),
    /// A UTF-16 file, decoded.
    Decoded(String),
}

impl Source {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let map = crate::binary::map(path)?;
        match Encoding::for_bom(&map) {
            Some((encoding, mark)) if encoding != UTF_8 => encoding
                .decode_without_bom_handling_and_without_replacement(&map[mark..])
                .map(|text| Self::Decoded(text.into_owned()))
                .ok_or_else(|| {
                    Error::invalid("the file starts as UTF-16, but is damaged or cut short")
                        .with_hint("save it again as UTF-8")
                }),
            mark => Ok(Self::Mapped(map, mark.map_or(0, |(_, length)| length))),
        }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        match self {
            Self::Mapped(map, mark) => &map[*mark..],
            Self::Decoded(text) => text.as_bytes(),
        }
    }

    /// The line that holds the byte at `offset`. It reads all that comes before.
    pub(crate) fn line(&self, offset: usize) -> Position {
        Position::Line(1 + self.line_ends(0..offset.min(self.bytes().len())))
    }

    /// How many lines end in a range.
    pub(crate) fn line_ends(&self, range: Range<usize>) -> u64 {
        let (start, bytes) = (range.start, self.bytes());
        let ends = memchr::memchr2_iter(b'\n', b'\r', &bytes[range]);
        ends.filter(|&at| !bytes[start + at..].starts_with(b"\r\n")).count() as u64
    }

    /// The batches that `next` makes from one part of the file at `path`, up to the first error.
    pub(crate) fn batches<'a, T>(
        &'a self,
        path: &'a Path,
        part: Range<usize>,
        mut next: impl FnMut() -> Result<Option<T>> + 'a,
    ) -> Box<dyn Iterator<Item = Result<T>> + 'a> {
        let mut has_ended = false;
        Box::new(std::iter::from_fn(move || {
            if has_ended {
                return None;
            }
            let batch = next().map_err(|error| error.in_file(path)).transpose();
            has_ended = !matches!(batch, Some(Ok(_)));
            if has_ended {
                self.release(part.clone());
            }
            batch
        }))
    }

    /// Lets go of pages that have been read, so that a large file does not fill the process.
    pub(crate) fn release(&self, range: Range<usize>) {
        #[cfg(unix)]
        if let Self::Mapped(map, _) = self {
            let advice = memmap2::UncheckedAdvice::DontNeed;
            #[expect(
                unsafe_code,
                reason = "the pages of a read-only file mapping come back as they were"
            )]
            let _ = unsafe { map.unchecked_advise_range(advice, range.start, range.len()) };
        }
        #[cfg(not(unix))]
        let _ = range;
    }
}

pub(crate) fn not_utf8() -> Error {
    Error::invalid("the text is not UTF-8").with_hint(
        "save the file as UTF-8 (in Excel, \"CSV UTF-8\"), or convert it: iconv -f WINDOWS-1252 -t UTF-8",
    )
}
