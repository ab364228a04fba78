//! Decoding the bytes of a file, where any kind of damage is an error.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use bytes::Bytes;
use geostrata_model::{Error, Position, Result};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use super::claims;
use crate::guard::{Cause, guard};
use crate::parquet::TAIL;

/// The bytes of a file, from wherever it is.
pub trait Ranges: Send + Sync {
    /// Its size in bytes.
    fn length(&self) -> u64;

    /// Exactly these bytes, which lie within its length.
    fn fetch(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>>;
}

/// Some consecutive rows of one row group.
pub(super) struct Part {
    pub group: usize,
    /// Counted within the row group.
    pub rows: Range<usize>,
    /// Counted within the file.
    pub first_row: u64,
    pub batch_rows: usize,
}

/// An open file that many threads read at once. Clones of a [`File`] would share one position.
#[derive(Clone)]
pub(super) struct Source {
    backing: Backing,
    /// Pieces of the file that are in memory, each with its offset.
    pieces: Arc<[(u64, Bytes)]>,
    length: u64,
    position: u64,
}

#[derive(Clone)]
enum Backing {
    File(Arc<File>),
    Far(Arc<dyn Ranges>),
}

impl Source {
    pub fn open(path: &Path) -> Result<Self> {
        let failed = |cause| Error::io("open", path, cause);
        let file = File::open(path).map_err(failed)?;
        let length = file.metadata().map_err(failed)?.len();
        Ok(Self {
            backing: Backing::File(Arc::new(file)),
            pieces: Arc::default(),
            length,
            position: 0,
        })
    }

    pub fn far(bytes: Arc<dyn Ranges>) -> Self {
        let length = bytes.length();
        Self { backing: Backing::Far(bytes), pieces: Arc::default(), length, position: 0 }
    }

    /// The same file with these ranges in memory, if it is far away.
    pub fn holding(&self, ranges: &[Range<u64>]) -> Result<Self> {
        let Backing::Far(far) = &self.backing else { return Ok(self.clone()) };
        let mut missing = ranges.to_vec();
        missing.retain(|range| !range.is_empty() && self.held(range).is_none());
        let fetched = missing.iter().map(|range| range.start).zip(far.fetch(&missing)?);
        Ok(Self { pieces: fetched.chain(self.pieces.iter().cloned()).collect(), ..self.clone() })
    }

    /// The bytes of a range, if they are in memory.
    pub fn held(&self, range: &Range<u64>) -> Option<Bytes> {
        self.pieces.iter().find_map(|(offset, bytes)| {
            let (start, end) = (range.start.checked_sub(*offset)?, range.end.checked_sub(*offset)?);
            (end <= bytes.len() as u64).then(|| bytes.slice(start as usize..end as usize))
        })
    }

    /// The encoded footer, if the end of the file is that of Parquet.
    fn footer_bytes(&self) -> Option<Bytes> {
        let end = self.length.checked_sub(TAIL)?;
        let tail = self.get_bytes(end, TAIL as usize).ok()?;
        let length = u32::from_le_bytes(*tail.strip_suffix(b"PAR1")?.first_chunk()?);
        self.get_bytes(end.checked_sub(length.into())?, length as usize).ok()
    }

    /// Reads the footer, and checks it against itself and the file's length.
    pub fn footer(&self) -> Result<ArrowReaderMetadata> {
        if let Some(bytes) = self.footer_bytes() {
            claims::check_footer(&bytes)?;
        }
        let footer = guard(|| ArrowReaderMetadata::load(self, ArrowReaderOptions::new())).map_err(
            |cause| {
                Error::invalid("it is not a complete Parquet file").because(cause).with_hint(HINT)
            },
        )?;
        let mut rows = Some(0);
        for group in footer.metadata().row_groups() {
            let inside = group.columns().iter().all(|chunk| {
                let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
                let span =
                    u64::try_from(start).ok().zip(u64::try_from(chunk.compressed_size()).ok());
                span.is_some_and(|(start, size)| start + size <= self.length)
            });
            rows = rows
                .filter(|_| inside && group.num_rows() >= 0)
                .and_then(|rows| group.num_rows().checked_add(rows));
        }
        if rows != Some(footer.metadata().file_metadata().num_rows()) {
            return Err(damaged("its footer does not match its contents"));
        }
        Ok(footer)
    }

    /// Decodes the top-level columns `roots` of one part. It ends at the first error.
    pub fn read(
        &self,
        footer: &ArrowReaderMetadata,
        roots: &[usize],
        part: &Part,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        let mut builder =
            ParquetRecordBatchReaderBuilder::new_with_metadata(self.clone(), footer.clone())
                .with_row_groups(vec![part.group])
                .with_projection(ProjectionMask::roots(
                    footer.parquet_schema(),
                    roots.iter().copied(),
                ))
                .with_batch_size(part.batch_rows);
        if part.rows.len() as i64 != footer.metadata().row_group(part.group).num_rows() {
            builder = builder.with_offset(part.rows.start).with_limit(part.rows.len());
        }
        let mut reader = Some(guard(|| builder.build()).map_err(damaged)?);
        let (mut row, end) = (part.first_row, part.first_row + part.rows.len() as u64);
        Ok(std::iter::from_fn(move || {
            let open = reader.as_mut()?;
            let cause = match guard(|| open.next().transpose()) {
                Ok(None) if row == end => return None,
                Ok(Some(batch)) if row + batch.num_rows() as u64 <= end => {
                    row += batch.num_rows() as u64;
                    return Some(Ok(batch));
                }
                Ok(_) => {
                    "a row group does not have the number of rows that the footer gives".into()
                }
                Err(cause) => cause,
            };
            reader = None;
            let error = Error::invalid("the file is damaged at or after this row").because(cause);
            Some(Err(error.at(Position::Row(row + 1)).with_hint(HINT)))
        }))
    }
}

const HINT: &str = "copy or export the file again";

pub(super) fn damaged(cause: impl Into<Cause>) -> Error {
    Error::invalid("the file is damaged").because(cause).with_hint(HINT)
}

impl Read for Source {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let position = self.position;
        let held = self.pieces.iter().find_map(|(offset, bytes)| {
            bytes.get(position.checked_sub(*offset)? as usize..).filter(|rest| !rest.is_empty())
        });
        let count = match (held, &self.backing) {
            (Some(mut held), _) => held.read(buffer)?,
            #[cfg(unix)]
            (None, Backing::File(file)) => {
                std::os::unix::fs::FileExt::read_at(&**file, buffer, position)?
            }
            #[cfg(windows)]
            (None, Backing::File(file)) => {
                std::os::windows::fs::FileExt::seek_read(&**file, buffer, position)?
            }
            (None, Backing::Far(_)) if position >= self.length => 0,
            (None, Backing::Far(far)) => {
                let range = position..self.length.min(position + buffer.len() as u64);
                let fetched = far.fetch(&[range]).map_err(io::Error::other)?;
                fetched.first().map_or(&[][..], |bytes| bytes).read(buffer)?
            }
        };
        self.position += count as u64;
        Ok(count)
    }
}

/// The bytes from the start of a page. What they claim is checked before the decoder gets them.
pub(super) struct PageHeader {
    bytes: BufReader<Source>,
    is_checked: bool,
}

impl Read for PageHeader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !std::mem::replace(&mut self.is_checked, true) {
            claims::check_page(self.bytes.fill_buf()?).map_err(io::Error::other)?;
        }
        self.bytes.read(buffer)
    }
}

impl Length for Source {
    fn len(&self) -> u64 {
        self.length
    }
}

impl ChunkReader for Source {
    type T = PageHeader;

    fn get_read(&self, position: u64) -> Result<Self::T, ParquetError> {
        // Only page headers are read this way, and the tail.
        let bytes = BufReader::with_capacity(512, Self { position, ..self.clone() });
        Ok(PageHeader { bytes, is_checked: position.saturating_add(TAIL) >= self.length })
    }

    fn get_bytes(&self, position: u64, length: usize) -> Result<Bytes, ParquetError> {
        if position.saturating_add(length as u64) > self.length {
            return Err(ParquetError::EOF("the file ends inside a page".to_owned()));
        }
        if let Some(bytes) = self.held(&(position..position + length as u64)) {
            return Ok(bytes);
        }
        let mut bytes = vec![0; length];
        Self { position, ..self.clone() }.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}
