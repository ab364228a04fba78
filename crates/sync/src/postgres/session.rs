//! One connection, behind blocking calls.

use std::error::Error as _;
use std::io;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use geostrata_model::rows::in_order;
use geostrata_model::{Error, ErrorKind, Result};
use tokio::runtime::{self, Runtime};
use tokio_postgres::config::SslMode;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Row};

use super::encode::Outgoing;
use super::{Address, COPY_HEADER, COPY_TRAILER, tls};

const CONNECT_SECONDS: u64 = 30;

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

fn io_cause(error: &tokio_postgres::Error) -> Option<&io::Error> {
    error.source()?.downcast_ref()
}

fn is_tls(error: &tokio_postgres::Error) -> bool {
    io_cause(error).and_then(io::Error::get_ref).is_some_and(|cause| cause.is::<rustls::Error>())
}

/// Says what the server said. The kind tells whether trying again may help.
fn failure(error: tokio_postgres::Error) -> Error {
    let Some(said) = error.as_db_error() else {
        return if is_tls(&error) {
            Error::refused("cannot set up TLS with PostgreSQL")
                .because(error)
                .with_hint("check sslmode, sslrootcert, and the names in the server's certificate")
        } else if error.is_closed() || io_cause(&error).is_some() {
            Error::new(ErrorKind::Io, "there is no connection to PostgreSQL").because(error)
        } else {
            Error::refused("cannot work with PostgreSQL").because(error)
        };
    };
    let code = said.code().code();
    let kind = match (code.get(..2).unwrap_or_default(), code) {
        ("40", _) | (_, "55P03" | "57014" | "25006") => ErrorKind::Busy,
        ("08" | "53" | "57" | "58", _) | (_, "25P03") => ErrorKind::Io,
        ("28" | "2B" | "0A", _) | (_, "42501") => ErrorKind::Refused,
        ("3D" | "3F", _) | (_, "42P01" | "42703") => ErrorKind::NotFound,
        ("23", _) => ErrorKind::Constraint,
        _ => ErrorKind::Invalid,
    };
    let detail = said.detail().map(|detail| format!(" ({detail})")).unwrap_or_default();
    Error::new(kind, format!("PostgreSQL says: {}{detail}", said.message()))
}

impl Session {
    pub fn connect(address: &Address) -> Result<Self> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime
            .map_err(|cause| Error::new(ErrorKind::Io, "cannot use the network").because(cause))?;
        let seconds = address.get("connect_timeout").map_or(Ok(CONNECT_SECONDS), str::parse);
        let patience =
            match seconds.map_err(|_| Error::invalid("connect_timeout is not a number"))? {
                0 => Duration::MAX,
                seconds => Duration::from_secs(seconds),
            };
        let (attempts, connector) = tls::settings(address)?;
        let mut last = None;
        for (host, port) in &address.hosts {
            let mut config = address.config(host, *port)?;
            for &mode in if host.starts_with('/') { &[SslMode::Disable] } else { attempts } {
                let attempt = config.ssl_mode(mode).connect(connector.clone());
                match runtime.block_on(async { tokio::time::timeout(patience, attempt).await }) {
                    Ok(Ok((client, connection))) => {
                        runtime.spawn(connection);
                        return Ok(Self { client, runtime: Driver(runtime) });
                    }
                    Ok(Err(error)) => {
                        let unwelcome = Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION);
                        let other_way_may_do = is_tls(&error) || error.code() == unwelcome;
                        last = Some(failure(error));
                        if !other_way_may_do {
                            break;
                        }
                    }
                    Err(_) => {
                        last = Some(Error::new(ErrorKind::Io, "PostgreSQL does not answer"));
                        break;
                    }
                }
            }
        }
        let error = last.expect("an address has a host");
        let hint = error.hint().unwrap_or(match error.kind() {
            ErrorKind::Refused => {
                "check the user, the password (PGPASSWORD or ~/.pgpass) and sslmode"
            }
            ErrorKind::NotFound => "create the database first",
            _ => "check the host and the port, and that the server runs",
        });
        let outer = Error::new(error.kind(), format!("cannot connect to {address}"));
        Err(outer.with_hint(hint).because(error))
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
