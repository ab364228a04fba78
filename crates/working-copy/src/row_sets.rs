//! The rows that go with a message.
//!
//! Within one process they are handed over as they are, and read only when they are needed.
//! Otherwise they travel as one file: an Arrow IPC stream for each batch, then a JSON [`Index`] of
//! them, then the index's length as a little-endian `u64`. The receiver knows the columns.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use geostrata_model::rows::{Batches, MemoryRows, in_order};
use geostrata_model::{Error, ErrorKind, Field, Result, Rows, Value};
use serde::{Deserialize, Serialize};

/// Several sets of rows, which are taken in the order that they were added.
#[derive(Default)]
pub struct RowSets(VecDeque<Set>);

enum Set {
    Live(Box<dyn Rows + Send>),
    Stored(Arc<Mutex<File>>, Entry),
}

/// An entry for each set.
type Index = Vec<Entry>;

#[derive(Default, Serialize, Deserialize)]
struct Entry {
    rows: u64,
    /// Where each batch lies in the file.
    batches: Vec<Range<u64>>,
}

fn malformed() -> Error {
    Error::invalid("the rows that were sent are incomplete or damaged")
}

fn io_failure(cause: std::io::Error) -> Error {
    Error::new(ErrorKind::Io, "cannot keep the rows in a temporary file").because(cause)
}

impl RowSets {
    pub(crate) fn push(&mut self, rows: impl Rows + Send + 'static) {
        self.push_boxed(Box::new(rows));
    }

    pub(crate) fn push_boxed(&mut self, rows: Box<dyn Rows + Send>) {
        self.0.push_back(Set::Live(rows));
    }

    /// The next set, which has to have these columns. If there is none, it has no rows.
    pub(crate) fn take(&mut self, fields: Vec<Field>) -> Result<Box<dyn Rows + Send>> {
        let Some(set) = self.0.pop_front() else {
            return Ok(Box::new(MemoryRows { fields, batches: Vec::new() }));
        };
        Ok(match set {
            Set::Live(rows) => rows,
            Set::Stored(file, entry) => Box::new(StoredRows { file, entry, fields }),
        })
    }

    /// About how many rows all the sets have.
    pub(crate) fn estimated_rows(&self) -> u64 {
        let rows = self.0.iter().map(|set| match set {
            Set::Live(rows) => rows.estimated_rows(),
            Set::Stored(_, entry) => entry.rows,
        });
        rows.fold(0, u64::saturating_add)
    }

    /// Whether some set has a row. If none does, nothing needs to be sent.
    pub fn has_rows(&self) -> Result<bool> {
        for set in &self.0 {
            let Set::Live(rows) = set else { return Ok(true) };
            for part in 0..rows.parts() {
                if rows.count(part)? > 0 {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Writes them in the form in which they travel.
    pub fn write_to(&self, out: impl Write) -> Result<()> {
        let mut writer = Writer { out, length: 0 };
        let mut index = Index::new();
        for set in &self.0 {
            let Set::Live(rows) = set else {
                return Err(Error::invalid("rows that were received cannot be sent on"));
            };
            let mut entry = Entry::default();
            let encode_part = |part| rows.read(part)?.map(|batch| encode(&batch?)).collect();
            in_order(rows.parts(), encode_part, |batches: Vec<_>| {
                batches.iter().try_for_each(|batch| writer.add(batch, &mut entry))
            })?;
            index.push(entry);
        }
        let index = serde_json::json!(index).to_string();
        let tail = [index.as_bytes(), &(index.len() as u64).to_le_bytes()].concat();
        writer.out.write_all(&tail).and_then(|()| writer.out.flush()).map_err(io_failure)
    }

    /// Opens what [`write_to`](Self::write_to) has written.
    pub fn read_from(file: File) -> Result<Self> {
        let size = file.metadata().map_err(io_failure)?.len();
        let file = Arc::new(Mutex::new(file));
        let end = size.checked_sub(8).ok_or_else(malformed)?;
        let length = read(&file, end..size)?.try_into().map_err(|_| malformed())?;
        let start = end.checked_sub(u64::from_le_bytes(length)).ok_or_else(malformed)?;
        let index: Index = serde_json::from_slice(&read(&file, start..end)?)
            .map_err(|cause| malformed().because(cause))?;
        // The batches follow each other, so a small file cannot stand for many rows.
        let mut next = 0;
        for batch in index.iter().flat_map(|entry| &entry.batches) {
            if batch.start != next || batch.end < batch.start || batch.end > start {
                return Err(malformed());
            }
            next = batch.end;
        }
        Ok(Self(index.into_iter().map(|entry| Set::Stored(file.clone(), entry)).collect()))
    }
}

struct Writer<W> {
    out: W,
    length: u64,
}

/// A batch as an IPC stream, and how many rows it has.
type Encoded = (Vec<u8>, usize);

impl<W: Write> Writer<W> {
    fn add(&mut self, (bytes, rows): &Encoded, entry: &mut Entry) -> Result<()> {
        self.out.write_all(bytes).map_err(io_failure)?;
        let start = self.length;
        self.length += bytes.len() as u64;
        entry.batches.push(start..self.length);
        entry.rows += *rows as u64;
        Ok(())
    }
}

fn encode(batch: &RecordBatch) -> Result<Encoded> {
    let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
    writer.write(batch)?;
    Ok((writer.into_inner()?, batch.num_rows()))
}

fn read(file: &Mutex<File>, Range { start, end }: Range<u64>) -> Result<Vec<u8>> {
    let mut bytes = vec![0; (end - start) as usize];
    let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
    let filled = file.seek(SeekFrom::Start(start)).and_then(|_| file.read_exact(&mut bytes));
    filled.map(|()| bytes).map_err(io_failure)
}

/// One set of a file, with a part for each batch.
struct StoredRows {
    file: Arc<Mutex<File>>,
    entry: Entry,
    fields: Vec<Field>,
}

/// Keeps the batches that `fill` gives. If there are several, they go to a temporary file, since
/// they may not fit in memory. A small layer takes no file, as a process can open only so many.
pub(crate) fn spool<T>(
    fields: Vec<Field>,
    fill: impl FnOnce(&mut dyn FnMut(&RecordBatch) -> Result<()>) -> Result<T>,
) -> Result<(Box<dyn Rows + Send>, T)> {
    let (mut batches, mut writer, mut entry) = (Vec::new(), None, Entry::default());
    let result = fill(&mut |batch| {
        batches.push(batch.clone());
        let writer = match &mut writer {
            Some(writer) => writer,
            None if batches.len() == 1 => return Ok(()),
            none => {
                none.insert(Writer { out: tempfile::tempfile().map_err(io_failure)?, length: 0 })
            }
        };
        batches.drain(..).try_for_each(|batch| writer.add(&encode(&batch)?, &mut entry))
    })?;
    let rows: Box<dyn Rows + Send> = match writer {
        Some(Writer { out, .. }) => {
            Box::new(StoredRows { file: Arc::new(Mutex::new(out)), entry, fields })
        }
        None => Box::new(MemoryRows { fields, batches }),
    };
    Ok((rows, result))
}

impl Rows for StoredRows {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn parts(&self) -> usize {
        self.entry.batches.len()
    }

    fn read(&self, part: usize) -> Result<Batches<'_>> {
        let mut bytes = Buffer::from_vec(read(&self.file, self.entry.batches[part].clone())?);
        let size = bytes.len();
        // Arrow panics at some malformed schemas.
        let decoded = catch_unwind(AssertUnwindSafe(|| StreamDecoder::new().decode(&mut bytes)));
        let batch = decoded.ok().and_then(|batch| batch.ok()?).ok_or_else(malformed)?;
        // Columns of nulls take no room, and a key takes at least a bit for each row.
        if batch.num_rows() / 8 > size {
            return Err(malformed());
        }
        let batch = Field::batch(&self.fields, batch.columns().to_vec(), batch.num_rows());
        Ok(Box::new(std::iter::once(batch.map_err(|cause| malformed().because(cause)))))
    }

    fn estimated_rows(&self) -> u64 {
        self.entry.rows
    }
}

/// Visits the batches in order.
pub(crate) fn each_batch(
    rows: &dyn Rows,
    mut visit: impl FnMut(RecordBatch) -> Result<()>,
) -> Result<()> {
    (0..rows.parts()).try_for_each(|part| rows.read(part)?.try_for_each(|batch| visit(batch?)))
}

/// Gives each row as a value for each column, and holds one batch at a time.
pub(crate) fn each_row(rows: &dyn Rows) -> impl Iterator<Item = Result<Vec<Value>>> {
    let failed = |error| Box::new(std::iter::once(Err(error))) as Batches<'_>;
    let batches = (0..rows.parts()).flat_map(move |part| rows.read(part).unwrap_or_else(failed));
    batches.flat_map(|batch| match batch {
        Ok(batch) => Vec::from_iter(
            (0..batch.num_rows()).map(|row| Ok(Value::row(&batch, rows.fields(), row))),
        ),
        Err(error) => vec![Err(error)],
    })
}

/// Reads everything into memory, as a value for each column of each row.
pub(crate) fn values(rows: &dyn Rows) -> Result<Vec<Vec<Value>>> {
    each_row(rows).collect()
}
