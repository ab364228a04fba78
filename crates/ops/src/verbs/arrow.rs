//! Rows as Arrow batches, for data frames.
//!
//! With a database of the user's own, batches are shared and not copied. To and from a server they
//! travel as Arrow IPC files. The same code selects them either way.

use std::fs::File;
use std::io::BufWriter;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use arrow::ipc::reader::{FileReader, StreamDecoder};
use arrow::ipc::writer::{FileWriter, StreamWriter};
use geostrata_core::{Before, Filter, Snapshot};
use geostrata_formats::reproject::ReprojectedRows;
use geostrata_formats::{ArrowLayer, Layer};
use geostrata_load::{DiffOptions, Progress, Selection, compare};
use geostrata_model::rows::{Batches, MemoryRows, in_order};
use geostrata_model::{Crs, Error, ErrorKind, Field, Result, Rows, StateId};
use geostrata_sql::Answer;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::import::{Import, Imported};
use super::queries::{Query, parameter};
use crate::options::{AcceptLoss, At, Within};
use crate::remote::Transfer;
use crate::values::Names;
use crate::{Caller, Connection, FileName, Files, Operation};

/// What messages call rows that come from no file.
pub(super) const DATA: &str = "data";

/// Rows that never change, and that any thread may read any number of times.
pub struct Fetched {
    /// The rows.
    pub rows: Arc<dyn Rows + Send>,
    /// The state that they are from, unless they are differences.
    pub state: Option<StateId>,
}

/// Rows that have been selected, and not read yet.
enum Unread<'a> {
    /// They are cheap to read again.
    Stored(Arc<dyn Rows + Send>),
    /// They take work each time.
    Computed(&'a dyn Rows),
    /// They come once.
    Answer(Answer),
}

/// Every column of a layer, in its own type.
pub fn whole(layer: &dyn Layer) -> Result<Box<dyn Rows + '_>> {
    layer.rows(&Vec::from_iter(layer.info().fields.iter().map(|field| field.ty).enumerate()))
}

/// The batches of one part that have rows.
pub fn part(rows: &dyn Rows, index: usize) -> Result<Vec<RecordBatch>> {
    rows.read(index)?.filter(|batch| !matches!(batch, Ok(it) if it.num_rows() == 0)).collect()
}

/// Reads on every core, and hands the batches over in order.
fn each_batch(rows: &dyn Rows, mut take: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
    let read = |index| part(rows, index);
    in_order(rows.parts(), read, |part| part.into_iter().try_for_each(&mut take))
}

/// Reads rows into memory, on every core.
pub fn in_memory(rows: &dyn Rows, progress: &dyn Progress) -> Result<MemoryRows> {
    let mut batches = Vec::new();
    each_batch(rows, |batch| {
        batches.push(batch);
        progress.proceed()
    })?;
    Ok(MemoryRows { fields: rows.fields().to_vec(), batches })
}

impl Unread<'_> {
    fn keep(self, progress: &dyn Progress) -> Result<Arc<dyn Rows + Send>> {
        Ok(match self {
            Self::Stored(rows) => rows,
            Self::Computed(rows) => Arc::new(in_memory(rows, progress)?),
            Self::Answer(answer) => Arc::new(answer.into_rows()?),
        })
    }

    /// Writes an IPC file, and returns its fields and its number of rows.
    fn write(self, path: &Path) -> Result<(Vec<Field>, u64)> {
        let fields = match &self {
            Self::Stored(rows) => rows.fields(),
            Self::Computed(rows) => rows.fields(),
            Self::Answer(answer) => answer.fields(),
        }
        .to_vec();
        let file = File::create(path).map_err(Transfer::unusable)?;
        let schema = Field::arrow_schema(&fields);
        let mut writer = FileWriter::try_new_buffered(file, &schema).map_err(unwritable)?;
        let mut count = 0;
        let mut write = |batch: RecordBatch| {
            count += batch.num_rows() as u64;
            writer.write(&batch).map_err(unwritable)
        };
        match self {
            Self::Stored(rows) => each_batch(&*rows, write),
            Self::Computed(rows) => each_batch(rows, write),
            Self::Answer(mut answer) => answer.try_for_each(|batch| write(batch?)),
        }?;
        writer.finish().map_err(unwritable)?;
        Ok((fields, count))
    }
}

fn unwritable(cause: ArrowError) -> Error {
    Error::new(ErrorKind::Io, "cannot write the rows to a temporary file").because(cause)
}

fn unreadable(cause: ArrowError) -> Error {
    Error::invalid("the rows that were sent cannot be read").because(cause)
}

/// Some rows and columns of a table or a saved view.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct SelectedRows {
    /// The table or view.
    pub table: String,
    /// The state.
    #[serde(flatten)]
    pub at: At,
    /// Which rows.
    #[serde(flatten)]
    pub within: Within,
    /// Only the rows with these keys. Each has a value for each of the key's columns.
    pub keys: Option<Vec<Vec<Json>>>,
    /// Only these columns, in this order.
    pub columns: Option<Names>,
    /// The coordinate system to reproject into.
    pub crs: Option<String>,
    /// Whether to add the batch that each row came from.
    #[serde(default)]
    pub with_batch: bool,
    /// Values that cannot be reprojected.
    #[serde(flatten)]
    pub loss: AcceptLoss,
}

impl SelectedRows {
    /// The rows in a given snapshot, such as a draft's.
    pub fn fetch_in(self, at: &Snapshot, caller: &Caller<'_>) -> Result<Fetched> {
        let rows = self.select(at, caller, |rows| rows.keep(caller.progress))?;
        Ok(Fetched { rows, state: Some(at.id()) })
    }

    fn select<T>(
        self,
        at: &Snapshot,
        caller: &Caller<'_>,
        then: impl FnOnce(Unread<'_>) -> Result<T>,
    ) -> Result<T> {
        let crs = self.crs.as_deref().map(Crs::parse).transpose()?;
        let key = |cells: &Vec<Json>| cells.iter().map(parameter).collect::<Result<_>>();
        let keys = self.keys.map(|keys| keys.iter().map(key).collect::<Result<_>>()).transpose()?;
        let (rows, key, crs): (Box<dyn Rows>, _, _) = match caller.sql().view(at, &self.table)? {
            Some(view) => {
                let view = view.with_batch(self.with_batch)?;
                let answer = self.within.of_view_by_key(view, self.columns, keys)?.rows()?;
                let Some(crs) = crs else { return then(Unread::Answer(answer)) };
                (Box::new(answer.spool(&std::env::temp_dir())?), Vec::new(), crs)
            }
            None => {
                let view = at.table(&self.table)?;
                let view = if self.with_batch { view.with_batch() } else { view };
                let Selection { view, filter, .. } = self.within.of_table_by_key(view, keys)?;
                let scan =
                    view.scan(&Filter { columns: self.columns.map(Into::into), ..filter })?;
                let Some(crs) = crs else { return then(Unread::Stored(Arc::new(scan))) };
                (Box::new(scan), view.table().key_names(), crs)
            }
        };
        ReprojectedRows::new(rows, &key, &crs, self.loss.loss())
            .and_then(|rows| then(Unread::Computed(&rows)))
            .map_err(|error| error.in_table(&self.table))
    }
}

/// One table's rows that differ between two states, marked in `fme_db_operation`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct DifferingRows {
    /// The older side.
    pub from: String,
    /// The newer side.
    pub to: String,
    /// The table. It can be left out if only one differs.
    pub table: Option<String>,
    /// Only rows that meet this SQL condition.
    #[serde(rename = "where")]
    pub condition: Option<String>,
    /// Whether to add the old values of updated rows.
    #[serde(default)]
    pub before: bool,
}

impl DifferingRows {
    fn select<T>(
        self,
        caller: &Caller<'_>,
        then: impl FnOnce(Unread<'_>) -> Result<T>,
    ) -> Result<T> {
        let from = caller.session.snapshot(&self.from)?;
        let to = caller.session.snapshot(&self.to)?;
        let options = DiffOptions {
            table: self.table.clone(),
            condition: self.condition.map(|text| (text, geostrata_sql::sight as _)),
            ..DiffOptions::default()
        };
        let (mut diff, _) = compare(&from, &to, &options, caller.session.now(), caller.progress)?;
        if let Some(name) = self.table.as_ref().filter(|_| diff.tables.is_empty()) {
            // A table in which nothing differs still has its columns.
            diff = to.diff_table(&to, name)?;
        }
        let before = if self.before { Before::Include } else { Before::Omit };
        match (&diff.tables[..], &self.table) {
            ([only], _) => then(Unread::Computed(&only.rows(before)?)),
            (_, Some(name)) => Err(Error::refused(
                "it was replaced by a table with another key, so their rows cannot be matched",
            )
            .in_table(name)),
            (all, None) => Err(Error::invalid(format!("{} tables differ", all.len()))
                .with_hint("name the table whose rows you want")),
        }
    }
}

/// Where rows come from.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RowSource {
    /// A table or a saved view.
    Table(SelectedRows),
    /// A query.
    Query(Query),
    /// The differences between two states.
    Differences(DifferingRows),
}

impl RowSource {
    fn select<T>(
        self,
        caller: &Caller<'_>,
        then: impl FnOnce(Unread<'_>) -> Result<T>,
    ) -> Result<(T, Option<StateId>)> {
        Ok(match self {
            Self::Table(rows) => {
                let at = caller.find(rows.at.named())?.snapshot;
                (rows.select(&at, caller, then)?, Some(at.id()))
            }
            Self::Query(query) => {
                let state = caller.find(query.at.named())?.snapshot.id();
                (then(Unread::Answer(query.prepare(caller)?.query(&query.query)?))?, Some(state))
            }
            Self::Differences(rows) => (rows.select(caller, then)?, None),
        })
    }

    /// The rows. A table of the user's own database is read as it is asked for, and a server's
    /// rows are kept in a temporary file.
    pub fn fetch(self, connection: &Connection, progress: &dyn Progress) -> Result<Fetched> {
        if let Some(caller) = connection.local_caller(progress) {
            let (rows, state) = self.select(&caller, |rows| rows.keep(progress))?;
            return Ok(Fetched { rows, state });
        }
        let folder = tempfile::tempdir().map_err(Transfer::unusable)?;
        let path = folder.path().join("rows.arrow");
        let request = ReadArrow { source: self, out: path.clone().into() };
        let ArrowFile { fields, rows, state } = connection.run(request, progress)?;
        // An open file outlasts its folder.
        let file = File::open(path).map_err(Transfer::unusable)?;
        let reader = FileReader::try_new(file, None).map_err(unreadable)?;
        if reader.schema().fields() != Field::arrow_schema(&fields).fields() {
            return Err(Error::invalid(
                "the rows that were sent lack the columns that were listed",
            ));
        }
        let parts = reader.num_batches();
        let rows = Arc::new(Downloaded { fields, rows, parts, reader: Mutex::new(reader) });
        Ok(Fetched { rows, state })
    }
}

/// Write rows to an Arrow IPC file
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReadArrow {
    /// Which rows.
    pub source: RowSource,
    /// The file
    pub out: FileName,
}

/// What an Arrow IPC file holds.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ArrowFile {
    /// Its columns, with what Arrow's types do not tell.
    #[schemars(with = "Vec<Json>")]
    pub fields: Vec<Field>,
    /// How many rows it has.
    pub rows: u64,
    /// The state that they are from, unless they are differences.
    pub state: Option<StateId>,
}

impl Operation for ReadArrow {
    type Report = ArrowFile;
    const NAME: &str = "readArrow";
    const READS_ONLY: bool = true;

    fn files(&self) -> Files {
        Files::writing([&self.out], false)
    }

    fn run(self, caller: &Caller<'_>) -> Result<ArrowFile> {
        let path = caller.output(&self.out)?;
        let ((fields, rows), state) = self.source.select(caller, |rows| rows.write(&path))?;
        Ok(ArrowFile { fields, rows, state })
    }
}

/// An IPC file, in which each batch is a part.
struct Downloaded {
    fields: Vec<Field>,
    rows: u64,
    parts: usize,
    reader: Mutex<FileReader<File>>,
}

impl Rows for Downloaded {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn parts(&self) -> usize {
        self.parts
    }

    fn read(&self, part: usize) -> Result<Batches<'_>> {
        let mut reader = self.reader.lock().unwrap_or_else(PoisonError::into_inner);
        reader.set_index(part).map_err(unreadable)?;
        Ok(Box::new(reader.next().map(|batch| batch.map_err(unreadable)).into_iter()))
    }

    fn estimated_rows(&self) -> u64 {
        self.rows
    }
}

/// The batches of another library, in any of Arrow's types.
pub struct Frame {
    /// The schema of every batch.
    pub schema: SchemaRef,
    /// The rows.
    pub batches: Vec<RecordBatch>,
}

impl Frame {
    /// Makes a table equal to it. It stands in for the request's file.
    pub fn import(
        self,
        request: Import,
        connection: &Connection,
        progress: &dyn Progress,
    ) -> Result<Imported> {
        if let Some(caller) = connection.local_caller(progress) {
            return self.import_as(request, &caller);
        }
        let folder = tempfile::tempdir().map_err(Transfer::unusable)?;
        let path = folder.path().join("rows.arrows");
        let file = BufWriter::new(File::create(&path).map_err(Transfer::unusable)?);
        // Unlike an IPC file, a stream lets each batch have its own dictionaries.
        let mut writer = StreamWriter::try_new(file, &self.schema).map_err(unwritable)?;
        for batch in &self.batches {
            progress.proceed()?;
            writer.write(batch).map_err(unwritable)?;
        }
        writer.finish().and_then(|()| writer.flush()).map_err(unwritable)?;
        connection.run(ImportArrow { import: Import { file: path.into(), ..request } }, progress)
    }

    fn import_as(self, request: Import, caller: &Caller<'_>) -> Result<Imported> {
        let name = request.table.as_deref().filter(|_| !request.archive);
        let name = name.ok_or_else(|| Error::invalid("data needs a table, and is no archive"))?;
        let loss = request.reading.loss.loss();
        let layer = ArrowLayer::new(name, &self.schema, &self.batches, loss)?;
        request.run_with(Some(layer), caller)
    }

    /// Reads an IPC stream. The decoder takes no more memory than the bytes that are there.
    fn decode(bytes: Vec<u8>) -> Result<Self, ArrowError> {
        let mut bytes = Buffer::from_vec(bytes);
        let mut decoder = StreamDecoder::new();
        let mut batches = Vec::new();
        while !bytes.is_empty() {
            batches.extend(decoder.decode(&mut bytes)?);
        }
        decoder.finish()?;
        let schema = decoder.schema().ok_or(ArrowError::IpcError("there is no schema".into()))?;
        Ok(Self { schema, batches })
    }
}

/// Make a table equal to an Arrow IPC stream
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ImportArrow {
    /// The import, whose file is the stream.
    #[serde(flatten)]
    pub import: Import,
}

impl Operation for ImportArrow {
    type Report = Imported;
    const NAME: &str = "importArrow";

    fn files(&self) -> Files {
        Files::reading([&self.import.file])
    }

    fn run(self, caller: &Caller<'_>) -> Result<Imported> {
        let path = caller.input(&self.import.file)?;
        let bytes = std::fs::read(&path).map_err(|cause| Error::io("read", &path, cause))?;
        // Arrow's decoder panics at some malformed streams.
        let malformed = |_| Err(ArrowError::IpcError("the stream is malformed".into()));
        let frame = std::panic::catch_unwind(|| Frame::decode(bytes)).unwrap_or_else(malformed);
        frame.map_err(unreadable)?.import_as(self.import, caller)
    }
}
