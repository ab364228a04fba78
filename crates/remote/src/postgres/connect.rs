//! Making a connection, and what its errors mean.

use std::error::Error as _;
use std::io;
use std::time::Duration;

use geostrata_model::{Error, ErrorKind, Result};
use tokio_postgres::Client;
use tokio_postgres::config::SslMode;
use tokio_postgres::error::SqlState;

use super::{Address, tls};

const CONNECT_SECONDS: u64 = 30;

fn io_cause(error: &tokio_postgres::Error) -> Option<&io::Error> {
    error.source()?.downcast_ref()
}

fn is_tls(error: &tokio_postgres::Error) -> bool {
    io_cause(error).and_then(io::Error::get_ref).is_some_and(|cause| cause.is::<rustls::Error>())
}

/// Says what the server said. The kind tells whether trying again may help.
pub fn failure(error: tokio_postgres::Error) -> Error {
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

/// Connects to the first of an address's hosts that will have it. The current runtime drives the connection.
pub async fn connect(address: &Address) -> Result<Client> {
    reach(address, &mut false).await
}

/// Like [`connect`]. If a server itself turns the connection down, that is noted in `answered`.
pub(super) async fn reach(address: &Address, answered: &mut bool) -> Result<Client> {
    let seconds = address.get("connect_timeout").map_or(Ok(CONNECT_SECONDS), str::parse);
    let patience = match seconds.map_err(|_| Error::invalid("connect_timeout is not a number"))? {
        0 => Duration::MAX,
        seconds => Duration::from_secs(seconds),
    };
    let (attempts, connector) = tls::settings(address)?;
    let mut last = None;
    for (host, port) in &address.hosts {
        let mut config = address.config(host, *port)?;
        for &mode in if host.starts_with('/') { &[SslMode::Disable] } else { attempts } {
            let attempt = config.ssl_mode(mode).connect(connector.clone());
            match tokio::time::timeout(patience, attempt).await {
                Ok(Ok((client, connection))) => {
                    tokio::spawn(connection);
                    return Ok(client);
                }
                Ok(Err(error)) => {
                    let unwelcome = Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION);
                    // A handshake that fails is no reason to go on in plain text.
                    let other_way_may_do = error.code() == unwelcome;
                    *answered |= error.code().is_some();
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
    let usual = match error.kind() {
        ErrorKind::Refused => "check the user, the password (PGPASSWORD or ~/.pgpass) and sslmode",
        ErrorKind::NotFound => "create the database first",
        _ => "check the host and the port, and that the server runs",
    };
    let hint = error.advice().cloned().unwrap_or_else(|| usual.into());
    let outer = Error::new(error.kind(), format!("cannot connect to {address}"));
    Err(outer.with_hint(hint).because(error))
}
