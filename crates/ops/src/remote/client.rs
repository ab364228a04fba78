//! Sending an operation to a server.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use geostrata_core::{Environment, System};
use geostrata_formats::{Download, Fate, companions};
use geostrata_load::returning::Place;
use geostrata_model::{Error, ErrorKind, Result, Wording, hint};
use geostrata_remote::web;
use serde::Deserialize;
use ureq::http::{StatusCode, header};
use ureq::{Agent, SendBody};
use url::Url;

use super::bundle::{self, Answered, Asked, Incoming, Outgoing};
use super::credentials::variable;
use super::transfer::name_of;
use super::{Credentials, Logins};
use crate::operation::json_text;
use crate::{Failure, Files, Members, Operation};

const CONNECT_TIME: Duration = Duration::from_secs(30);
/// No operation takes this long, and a connection that has died unnoticed has to end some time.
const LONGEST_TIME: Duration = Duration::from_hours(24);
/// The waits before each new try of an exchange that broke off.
const PAUSES: [Duration; 4] = [
    Duration::from_millis(200),
    Duration::from_secs(1),
    Duration::from_secs(2),
    Duration::from_secs(5),
];
const BUFFER_BYTES: usize = 1 << 20;
/// Before more than this is sent, the server is asked whether it will take it.
const UNASKED_BYTES: u64 = 64 << 10;

/// A server, and the account that uses it.
#[derive(Clone)]
pub struct Server {
    address: String,
    agent: Agent,
    credentials: Option<Credentials>,
}

/// What a server, or a proxy in front of it, may say of a refusal.
#[derive(Default, Deserialize)]
struct Problem {
    error: Option<Failure>,
    detail: Option<String>,
    hint: Option<String>,
}

/// Why an exchange gave no report.
enum Broken {
    /// Sending the same again would not help.
    Refused(Error),
    /// The connection failed.
    Lost(io::Error),
}

impl From<Error> for Broken {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

impl From<io::Error> for Broken {
    fn from(cause: io::Error) -> Self {
        cause.downcast::<Error>().map_or_else(Self::Lost, Self::Refused)
    }
}

/// Whether a connection failed in a way that it does before anything is sent. An answer that was
/// cut off, or a connection that was reset, is not that.
fn is_before_sending(cause: &io::Error) -> bool {
    use io::ErrorKind::*;
    let is_setup = |it: &ureq::Error| {
        matches!(
            it,
            ureq::Error::HostNotFound
                | ureq::Error::Timeout(ureq::Timeout::Connect | ureq::Timeout::Resolve)
        )
    };
    matches!(cause.kind(), ConnectionRefused | AddrNotAvailable)
        || cause.get_ref().is_some_and(|inner| {
            inner.is::<rustls::Error>() || inner.downcast_ref().is_some_and(is_setup)
        })
}

/// Bytes that stop coming once a flag is set.
struct Cancellable<'a, R>(R, &'a AtomicBool);

impl<R: Read> Read for Cancellable<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.1.load(Ordering::Relaxed) {
            true => Err(io::Error::other(Error::new(ErrorKind::Busy, "it was interrupted"))),
            false => self.0.read(buffer),
        }
    }
}

impl Server {
    /// Whether a database's address is that of a server.
    pub fn is_meant(address: &str) -> bool {
        let scheme = address.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
        matches!(scheme.as_deref(), Some("http" | "https"))
    }

    /// The server at an address, with no credentials. Nothing is sent yet.
    pub fn new(address: &str) -> Result<Self> {
        let wrong = |why: &str| Error::invalid(format!("the server's address {why}"));
        let url = Url::parse(address).ok().filter(|_| Self::is_meant(address));
        let url = url.ok_or_else(|| wrong("is not an http:// or https:// URL"))?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(
                wrong("holds credentials").with_hint("put them in STRATA_KEY and STRATA_SECRET")
            );
        }
        if url.query().is_some() || url.fragment().is_some() {
            return Err(wrong("cannot have a ? or a #"));
        }
        // That is what an unset variable leaves of `host:$PORT`, and it would mean the usual port.
        if address.split('/').nth(2).is_some_and(|authority| authority.ends_with(':')) {
            return Err(wrong("has no port after its colon"));
        }
        let host = url.host_str().unwrap_or_default();
        let is_plain = url.scheme() == "http";
        if is_plain && !web::is_loopback(host) && variable("STRATA_ALLOW_HTTP").is_none() {
            return Err(Error::refused(
                "over http://, the secret and the rows would cross the network unencrypted",
            )
            .with_hint("use https://, or on a network that you trust set STRATA_ALLOW_HTTP=1"));
        }
        // Reading the system's authorities takes time, and only TLS needs them.
        let config = web::client(host, is_plain.then(Vec::new), LONGEST_TIME)
            .timeout_connect(Some(CONNECT_TIME))
            .input_buffer_size(BUFFER_BYTES)
            .output_buffer_size(BUFFER_BYTES);
        let address = url.as_str().trim_end_matches('/').to_owned();
        Ok(Self { address, agent: super::interrupt::agent(config.build()), credentials: None })
    }

    /// The same, as this account, or else as that of the environment or of the stored login.
    pub fn as_account(self, given: Option<Credentials>) -> Result<Self> {
        let credentials =
            match given.map_or_else(Credentials::from_environment, |it| Ok(Some(it)))? {
                None => Logins::load()?.of(&self.address),
                known => known,
            };
        Ok(Self { credentials, ..self })
    }

    /// Its address, as logins are stored under it.
    pub fn address(&self) -> &str {
        &self.address
    }

    pub(crate) fn send<O: Operation>(
        &self,
        request: &O,
        wording: Wording,
        cancel: &AtomicBool,
    ) -> Result<O::Report> {
        let members: Members = bundle::head(json_text(request)?.as_bytes())?;
        let random = || System::default().random();
        let needs_key = request.writes() && !O::IS_IDEMPOTENT;
        let key = needs_key.then(|| format!("{:016x}{:016x}", random(), random()));
        let files = request.files();
        let mut pauses = PAUSES.iter();
        let mut may_have_arrived = false;
        let report = loop {
            let asked = (O::NAME, members.clone(), key.as_deref());
            let cause = match self.exchange(asked, &files, (wording, cancel)) {
                Err(Broken::Refused(error)) => return Err(error),
                Err(Broken::Lost(cause)) => cause,
                Ok(report) => break report,
            };
            // A server that cannot be reached at all is not waited for.
            may_have_arrived |= !is_before_sending(&cause);
            match pauses.next().filter(|_| may_have_arrived) {
                Some(pause) => std::thread::sleep(*pause),
                None => return Err(self.lost(cause, may_have_arrived && key.is_some())),
            }
        };
        serde_json::from_str(report.get()).map_err(|cause| self.misunderstood().because(cause))
    }

    fn exchange(
        &self,
        (name, request, idempotency_key): (&str, Members, Option<&str>),
        files: &Files,
        (wording, cancel): (Wording, &AtomicBool),
    ) -> Result<Box<serde_json::value::RawValue>, Broken> {
        let outputs =
            files.outputs.iter().map(|name| Download::to(name.on_this_machine(), files.overwrite));
        let downloads = outputs.collect::<Result<Vec<_>>>()?;
        let places =
            files.inputs.iter().map(|name| Place::of_file(name.on_this_machine())).collect();
        let (length, body) =
            uploads(files)?.bundle(|files| Asked { request, wording, places, files })?;
        let mut post = (self.agent.post(format!("{}/api/operations/{name}", self.address)))
            .header(header::CONTENT_TYPE, bundle::MEDIA_TYPE)
            .header(header::CONTENT_LENGTH, length);
        if let Some(key) = idempotency_key {
            post = post.header("idempotency-key", key);
        }
        if length > UNASKED_BYTES {
            post = post.header(header::EXPECT, "100-continue");
        }
        if let Some(Credentials { key, secret }) = &self.credentials {
            let pair = STANDARD.encode(format!("{}:{}", key.trim(), secret.trim()));
            post = post.header(header::AUTHORIZATION, format!("Basic {pair}"));
        }
        let response = post.send(SendBody::from_reader(&mut Cancellable(body, cancel)));
        let response = response.map_err(ureq::Error::into_io)?;
        if matches!(response.status(), StatusCode::BAD_GATEWAY | StatusCode::GATEWAY_TIMEOUT) {
            return Err(io::Error::other(format!("a proxy answered {}", response.status())).into());
        }
        if response.headers().get(header::CONTENT_TYPE).is_none_or(|it| it != bundle::MEDIA_TYPE) {
            let status = response.status();
            return Err(self
                .refusal(status, &response.into_body().read_to_vec().map_err(ureq::Error::into_io)?)
                .into());
        }
        let body = Cancellable(response.into_body().into_reader(), cancel);
        let mut body = BufReader::with_capacity(BUFFER_BYTES, body);
        let mut line = Vec::new();
        body.read_until(b'\n', &mut line)?;
        let Answered { report, files: entries } = bundle::head(&line)?;
        let folders = Vec::from_iter(downloads.iter().map(Download::folder));
        let mut incoming = Incoming::new(entries, &folders, Fate::Kept)?;
        io::copy(&mut body, &mut incoming)?;
        incoming.finish()?;
        let unsaved = |error: Error| match idempotency_key {
            Some(_) => error.with_hint(
                hint!("only the file is missing: the server has done the rest; see " {strata log}),
            ),
            None => error,
        };
        downloads.into_iter().try_for_each(Download::place).map_err(unsaved)?;
        Ok(report)
    }

    fn misunderstood(&self) -> Error {
        Error::invalid(format!("the answer of {} is not one that this release knows", self.address))
            .with_hint("check the address, and that the server is as new as this program")
    }

    fn lost(&self, cause: io::Error, is_in_doubt: bool) -> Error {
        let message = format!("the connection to {} failed", self.address);
        let hint = match is_in_doubt {
            true => hint!("it may have taken effect; see " {strata log} " before running it again"),
            false => "check the address and the network, and try again".into(),
        };
        Error::new(ErrorKind::Unavailable, message).because(cause).with_hint(hint)
    }

    fn refusal(&self, status: StatusCode, body: &[u8]) -> Error {
        let problem: Problem = serde_json::from_slice(body).unwrap_or_default();
        if let Some(failure) = problem.error {
            return failure.into();
        }
        let kind = match status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => ErrorKind::Forbidden,
            StatusCode::PAYLOAD_TOO_LARGE => ErrorKind::Refused,
            StatusCode::BAD_REQUEST => ErrorKind::Invalid,
            StatusCode::INTERNAL_SERVER_ERROR => ErrorKind::Io,
            _ if status.is_server_error() || status == StatusCode::REQUEST_TIMEOUT => {
                ErrorKind::Unavailable
            }
            _ => return self.misunderstood().because(format!("its status is {status}")),
        };
        let error = Error::new(
            kind,
            problem.detail.unwrap_or_else(|| format!("{} answered {status}", self.address)),
        );
        match (status, problem.hint) {
            (StatusCode::UNAUTHORIZED, _) => error.with_hint(hint!("set STRATA_KEY and STRATA_SECRET, or store them with " {strata login(self.address)})),
            (_, Some(hint)) => error.with_hint(hint),
            _ => error,
        }
    }
}

/// Each input, and the files that belong with it.
fn uploads(files: &Files) -> Result<Outgoing> {
    let mut outgoing = Outgoing::default();
    for (index, name) in files.inputs.iter().enumerate() {
        let path = name.on_this_machine();
        if path.to_string_lossy().contains("://") {
            return Err(Error::refused("through a server, only files can be read")
                .with_hint("export the source to a file first"));
        }
        outgoing.add(index, path, vec![name_of(name)])?;
        for companion in companions(path)? {
            outgoing.add(index, &companion, vec![name_of(&companion.clone().into())])?;
        }
    }
    Ok(outgoing)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Nothing is sent here: a `Server` connects only when it is asked something.
    #[test]
    fn only_this_machine_is_trusted_without_tls() {
        let kind = |address| Server::new(address).err().map(|error| error.kind());
        assert_eq!(kind("http://gis.example.org"), Some(ErrorKind::Refused));
        assert_eq!(kind("http://localhost:/gis"), Some(ErrorKind::Invalid));
        assert_eq!([kind("https://gis.example.org"), kind("http://localhost:8765")], [None, None]);
    }
}
