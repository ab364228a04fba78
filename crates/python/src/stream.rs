//! The Arrow C stream interface, in both directions. Buffers are shared, not copied.

use std::ffi::CStr;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::thread::ThreadId;
use std::time::Instant;

use arrow::array::{Array, RecordBatch, RecordBatchOptions, RecordBatchReader, new_null_array};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ffi::FFI_ArrowSchema;
use arrow::ffi_stream::{ArrowArrayStreamReader, FFI_ArrowArrayStream};
use geostrata::files::{ArrowLayer, Loss, arrow_array, arrow_field};
use geostrata::{Error, ErrorKind, Field, Result, Rows, Type, in_order};
use geostrata_ops::arrow::{Frame, in_memory, part, whole};
use geostrata_ops::queries::Query;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::call::{GLANCE, call, raised, require_same_process};

const STREAM: &CStr = c"arrow_array_stream";
const SCHEMA: &CStr = c"arrow_schema";

/// Rows that any thread may hold on to.
pub(crate) type Shared = Arc<dyn Rows + Send>;

/// Reads what an object's `__arrow_c_stream__` gives, to its end.
pub(crate) fn take(data: &Bound<'_, PyAny>) -> PyResult<Frame> {
    let py = data.py();
    let capsule = data.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
    let pointer = capsule.pointer_checked(Some(STREAM))?;
    // SAFETY: a capsule of this name holds such a stream, and `capsule` keeps it alive. Moving it
    // out leaves one that is marked as released, which is what the capsule's destructor expects.
    #[expect(unsafe_code, reason = "the interface is a C pointer")]
    let stream = unsafe { FFI_ArrowArrayStream::from_raw(pointer.as_ptr().cast()) };
    let unreadable = |cause| raised(Error::invalid("the data cannot be read").because(cause));
    let mut reader = py.detach(|| ArrowArrayStreamReader::try_new(stream)).map_err(unreadable)?;
    // The stream's maker may be tied to this thread, as a database cursor is.
    let mut batches = Vec::new();
    while let Some(batch) = py.detach(|| reader.next()) {
        py.check_signals()?;
        batches.push(batch.map_err(unreadable)?);
    }
    Ok(Frame { schema: reader.schema(), batches })
}

/// The same, as a layer with this name.
pub(crate) fn layer(name: &str, data: &Bound<'_, PyAny>, loss: Loss) -> PyResult<ArrowLayer> {
    let Frame { schema, batches } = take(data)?;
    ArrowLayer::new(name, &schema, &batches, loss).map_err(raised)
}

/// Data frames, each with the name by which SQL reads it.
pub(crate) type Tables<'py> = Vec<(String, Bound<'py, PyAny>)>;

/// Lets a query read some data frames.
pub(crate) fn add_tables(query: &mut Query, tables: Tables<'_>) -> PyResult<()> {
    for (name, data) in tables {
        let layer = layer(&name, &data, Loss::Refuse)?;
        let rows = call(data.py(), |stop| {
            in_memory(&*whole(&layer)?, stop).map_err(|error| error.in_table(&name))
        })?;
        query.tables.push((name, Arc::new(rows)));
    }
    Ok(())
}

fn schema(fields: &[Field]) -> SchemaRef {
    // A column that has no type yet is held as text, and would come back as a column of text.
    let field = |field: &Field| match field.ty {
        Type::Empty => arrow_field(field).with_data_type(DataType::Null),
        _ => arrow_field(field),
    };
    Arc::new(Schema::new(Vec::from_iter(fields.iter().map(field))))
}

/// A batch under what [`schema`] gives for its fields.
fn labelled(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let arrays =
        batch.columns().iter().zip(schema.fields()).map(|(array, field)| match field.data_type() {
            DataType::Null => new_null_array(&DataType::Null, array.len()),
            // Only a UUID is handed over in this type.
            DataType::FixedSizeBinary(_) => {
                arrow_array(&Field::new(field.name(), Type::Uuid), array)
            }
            _ => array.clone(),
        });
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(schema.clone(), arrays.collect(), &options)?)
}

pub(crate) fn give_schema<'py>(py: Python<'py>, rows: &Shared) -> PyResult<Bound<'py, PyCapsule>> {
    let schema = FFI_ArrowSchema::try_from(&*schema(rows.fields()));
    PyCapsule::new_with_value(py, schema.map_err(|cause| raised(cause.into()))?, SCHEMA)
}

pub(crate) fn give<'py>(py: Python<'py>, rows: &Shared) -> PyResult<Bound<'py, PyCapsule>> {
    require_same_process().map_err(raised)?;
    let reader = Reader {
        schema: schema(rows.fields()),
        unstarted: Some(rows.clone()),
        parts: None,
        ready: Vec::new().into_iter(),
        caller: std::thread::current().id(),
        glanced: Instant::now(),
    };
    PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), STREAM)
}

/// A part, or none after the last. Without that mark, a thread that died would pass for the end.
type Message = Result<Option<Vec<RecordBatch>>>;

/// Hands out batches in order, while every core reads a few parts ahead. Dropping it stops them.
struct Reader {
    schema: SchemaRef,
    /// Nothing is read for a consumer that only wants the schema.
    unstarted: Option<Shared>,
    parts: Option<Receiver<Message>>,
    ready: std::vec::IntoIter<RecordBatch>,
    caller: ThreadId,
    glanced: Instant,
}

fn failed(message: &str) -> Error {
    Error::new(ErrorKind::Io, message)
}

fn start(rows: Shared) -> Result<Receiver<Message>> {
    let (sender, receiver) = sync_channel(1);
    let produce = move || {
        let send = |batches| sender.send(Ok(Some(batches))).map_err(|_| failed("it was dropped"));
        let done = in_order(rows.parts(), |index| part(&*rows, index), send);
        // Nobody is left to tell, if this fails.
        let _ = sender.send(done.map(|()| None));
    };
    let started = std::thread::Builder::new().spawn(produce);
    started.map(|_| receiver).map_err(|cause| failed("cannot start a thread").because(cause))
}

impl Reader {
    fn pull(&mut self) -> Result<Option<RecordBatch>> {
        if let Some(rows) = self.unstarted.take() {
            self.parts = Some(start(rows)?);
        }
        loop {
            self.glance()?;
            if let Some(batch) = self.ready.next() {
                return labelled(&batch, &self.schema).map(Some);
            }
            let Some(parts) = &self.parts else { return Ok(None) };
            match parts.recv_timeout(GLANCE) {
                Ok(message) => match message? {
                    Some(batches) => self.ready = batches.into_iter(),
                    None => self.parts = None,
                },
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Err(failed("the rows broke off")),
            }
        }
    }

    /// Fails after Ctrl-C. A consumer's own threads are left alone: it may hold the GIL while it
    /// waits for them.
    fn glance(&mut self) -> Result<()> {
        if self.glanced.elapsed() < GLANCE || std::thread::current().id() != self.caller {
            return Ok(());
        }
        let signalled = Python::attach(|py| {
            // A stream can only fail with a text, so Python is given the interrupt again.
            let again = |_| py.import("_thread")?.call_method0("interrupt_main");
            py.check_signals().err().map(again).is_some()
        });
        self.glanced = Instant::now();
        if signalled { Err(Error::new(ErrorKind::Busy, "it was interrupted")) } else { Ok(()) }
    }
}

impl Iterator for Reader {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        // The text becomes a C string.
        let text = |error: Error| error.in_full().replace('\0', "\\0");
        self.pull().map_err(|error| ArrowError::ExternalError(text(error).into())).transpose()
    }
}

impl RecordBatchReader for Reader {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}
