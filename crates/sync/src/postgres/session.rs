//! One connection, behind blocking calls.

use std::pin::pin;

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use geostrata_model::rows::in_order;
use geostrata_model::{Error, ErrorKind, Result};
use geostrata_remote::postgres::{connect, failure};
use tokio::runtime::{self, Runtime};
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Row};

use super::encode::Outgoing;
use super::{Address, COPY_HEADER, COPY_TRAILER};

/// About how many bytes of rows are handed on at a time.
const CHUNK_BYTES: usize = 1 << 20;

pub(super) struct Session {
    // Fields are dropped in this order: without its client, the connection says goodbye.
    client: Client,
    runtime: Driver,
}

/// Runs the connection, whenever a call blocks on it.
struct Driver(Runtime);

impl Driver {
    fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.0.block_on(work)
    }
}

impl Drop for Driver {
    /// Gives the connection a last turn, or the server would log it as broken.
    fn drop(&mut self) {
        self.block_on(tokio::task::yield_now());
    }
}

impl Session {
    pub fn connect(address: &Address) -> Result<Self> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime
            .map_err(|cause| Error::new(ErrorKind::Io, "cannot use the network").because(cause))?;
        Ok(Self { client: runtime.block_on(connect(address))?, runtime: Driver(runtime) })
    }

    /// Runs statements that give no rows.
    pub fn run(&self, sql: &str) -> Result<()> {
        self.runtime.block_on(self.client.batch_execute(sql)).map_err(failure)
    }

    /// Runs one statement, whose parameters are text.
    pub fn query(&self, sql: &str, texts: &[&str]) -> Result<Vec<Row>> {
        let typed: Vec<_> =
            texts.iter().map(|text| (text as &(dyn ToSql + Sync), Type::TEXT)).collect();
        self.runtime.block_on(self.client.query_typed(sql, &typed)).map_err(failure)
    }

    /// The text in the first column of the first row, unless there is none.
    pub fn text(&self, sql: &str, texts: &[&str]) -> Result<Option<String>> {
        let rows = self.query(sql, texts)?;
        rows.first().map_or(Ok(None), |row| row.try_get(0)).map_err(failure)
    }

    /// Runs a binary `COPY … FROM STDIN`, encoding on every core.
    pub fn copy_in(&self, sql: &str, outgoing: &Outgoing<'_>) -> Result<()> {
        let sink = self.runtime.block_on(self.client.copy_in::<_, Bytes>(sql));
        let mut sink = pin!(sink.map_err(failure)?);
        let mut send = |bytes| self.runtime.block_on(sink.send(bytes)).map_err(failure);
        send(Bytes::from_static(COPY_HEADER))?;
        in_order(
            outgoing.rows.parts(),
            |part| outgoing.encode(part),
            |all| all.into_iter().try_for_each(|it| send(it.into())),
        )?;
        send(Bytes::from_static(COPY_TRAILER))?;
        self.runtime.block_on(sink.finish()).map(drop).map_err(|error| {
            let context = error.as_db_error().and_then(|said| said.where_());
            let context = context.unwrap_or_default().to_owned();
            outgoing.locate(failure(error), &context)
        })
    }

    /// Hands on the rows of a query in binary COPY format, in chunks of whole rows.
    pub fn copy_out(&self, query: &str, mut each: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let sql = format!("COPY ({query}) TO STDOUT (FORMAT binary)");
        self.runtime.block_on(async {
            let mut stream = pin!(self.client.copy_out(&sql).await.map_err(failure)?);
            let mut chunk = Vec::new();
            // The protocol promises one row in each message.
            while let Some(message) = stream.next().await {
                let message = message.map_err(failure)?;
                let row = message.strip_prefix(COPY_HEADER).unwrap_or(&message);
                if row != COPY_TRAILER {
                    chunk.extend_from_slice(row);
                }
                if chunk.len() >= CHUNK_BYTES {
                    each(&chunk)?;
                    chunk.clear();
                }
            }
            if chunk.is_empty() { Ok(()) } else { each(&chunk) }
        })
    }
}
