//! A text file's bytes, without the byte-order mark.

use std::ops::Range;
use std::path::Path;

use geostrata_model::{Error, Position, Result, hint};
use memmap2::Mmap;

use super::no_header_at;
use crate::{Encoding, Framing};

/// The contents of a file that should be UTF-8. Readers check that as they go.
pub(crate) struct Source {
    text: Text,
    /// Where the file's footer starts.
    end: usize,
}

enum Text {
    /// The file itself, and the length of its byte-order mark.
    Mapped(Mmap, usize),
    /// A file in another encoding, decoded.
    Decoded(String),
}

/// What a blank row may be made of.
const BLANK: &[u8] = b" \t\r\n,;|\"";

/// Ctrl-Z, with which programs of the DOS tradition end a file.
const DOS_END_OF_FILE: u8 = 0x1a;

impl Source {
    /// Opens a file, less its footer.
    pub(crate) fn open(path: &Path, framing: &Framing) -> Result<Self> {
        let map = crate::binary::map(path)?;
        let (encoding, mark) = match encoding_rs::Encoding::for_bom(&map) {
            Some((marked, length)) => (Encoding::Web(marked), length),
            None => (framing.encoding.unwrap_or(Encoding::UTF_8), 0),
        };
        let mut source = if encoding == Encoding::UTF_8 {
            Self { end: map.len() - mark, text: Text::Mapped(map, mark) }
        } else {
            let text = encoding.decode(&map[mark..])?;
            Self { end: text.len(), text: Text::Decoded(text) }
        };
        source.end -= usize::from(source.bytes().ends_with(&[DOS_END_OF_FILE]));
        for _ in 0..framing.footer.unwrap_or(0).min(source.end) {
            source.end = last_line(source.bytes()).start;
        }
        Ok(source)
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        match &self.text {
            Text::Mapped(map, mark) => &map[*mark..][..self.end],
            Text::Decoded(text) => &text.as_bytes()[..self.end],
        }
    }

    /// Where the table starts, if the user has named the line of its header.
    pub(crate) fn top(&self, framing: &Framing) -> Result<Option<usize>> {
        let Some(line) = framing.header_row else { return Ok(None) };
        let bytes = self.bytes();
        let ends = memchr::memchr2_iter(b'\n', b'\r', bytes)
            .filter(|&at| !bytes[at..].starts_with(b"\r\n"));
        let start =
            std::iter::once(0).chain(ends.map(|end| end + 1)).nth(line.saturating_sub(1) as usize);
        let has_cells = |&start: &usize| {
            bytes[start..]
                .iter()
                .take_while(|byte| !b"\r\n".contains(byte))
                .any(|byte| !BLANK.contains(byte))
        };
        start.filter(has_cells).map(Some).ok_or_else(|| no_header_at(Position::Line(line)))
    }

    /// Where the last line that is not blank starts, and whether a blank one is above it.
    pub(crate) fn last_line(&self) -> (usize, bool) {
        let start = last_line(self.bytes()).start;
        (start, self.line_ends(last_line(&self.bytes()[..start]).end..start) > 1)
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
        if let Text::Mapped(map, _) = &self.text {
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

/// The last line that is not blank, without the separators that end it.
fn last_line(bytes: &[u8]) -> Range<usize> {
    let end = bytes.iter().rposition(|byte| !BLANK.contains(byte)).map_or(0, |last| last + 1);
    memchr::memrchr2(b'\n', b'\r', &bytes[..end]).map_or(0, |above| above + 1)..end
}

pub(crate) fn not_utf8() -> Error {
    Error::invalid("the text is not UTF-8").with_hint(hint!(
        "name its encoding, such as " {encoding = "windows-1252"}
        "; or save it as UTF-8 (in Excel, \"CSV UTF-8\")"
    ))
}
