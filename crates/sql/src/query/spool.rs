//! An answer of any size, kept so that a file's writer can read it more than once.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use geostrata_model::rows::Batches;
use geostrata_model::{Error, Field, Result, Rows};

use super::Answer;

const HELD_BYTES: usize = 64 << 20;

/// The first batches in memory, and the rest in a file that has no name. Each is one part.
struct Spool {
    fields: Vec<Field>,
    rows: u64,
    held: Vec<RecordBatch>,
    folder: PathBuf,
    file: Option<Mutex<File>>,
    stored: Vec<Range<u64>>,
}

impl Answer {
    /// Reads the rest. What does not fit in a little memory goes to a temporary file in `folder`.
    pub fn spool(self, folder: &Path) -> Result<impl Rows + use<>> {
        let mut spool = Spool {
            fields: self.fields().to_vec(),
            rows: 0,
            held: Vec::new(),
            folder: folder.to_owned(),
            file: None,
            stored: Vec::new(),
        };
        let mut bytes = 0_usize;
        for batch in self {
            let batch = batch?;
            spool.rows += batch.num_rows() as u64;
            bytes = bytes.saturating_add(batch.get_array_memory_size());
            if bytes <= HELD_BYTES { spool.held.push(batch) } else { spool.store(&batch)? }
        }
        Ok(spool)
    }
}

impl Spool {
    fn store(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
        writer.write(batch)?;
        let bytes = writer.into_inner()?;
        let failed = |cause| Error::io("write to", &self.folder, cause);
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile_in(&self.folder).map_err(failed)?.into()),
        };
        file.get_mut().unwrap_or_else(PoisonError::into_inner).write_all(&bytes).map_err(failed)?;
        let start = self.stored.last().map_or(0, |last| last.end);
        self.stored.push(start..start + bytes.len() as u64);
        Ok(())
    }
}

impl Rows for Spool {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn parts(&self) -> usize {
        self.held.len() + self.stored.len()
    }

    fn read(&self, part: usize) -> Result<Batches<'_>> {
        let Some((file, index)) = self.file.as_ref().zip(part.checked_sub(self.held.len())) else {
            return Ok(Box::new(self.held.get(part).cloned().map(Ok).into_iter()));
        };
        let Range { start, end } = self.stored[index];
        let mut bytes = vec![0; (end - start) as usize];
        let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
        let read = file.seek(SeekFrom::Start(start)).and_then(|_| file.read_exact(&mut bytes));
        read.map_err(|cause| Error::io("read from", &self.folder, cause))?;
        let batches = StreamReader::try_new(std::io::Cursor::new(bytes), None)?;
        Ok(Box::new(batches.map(|batch| Ok(batch?))))
    }

    fn estimated_rows(&self) -> u64 {
        self.rows
    }
}
