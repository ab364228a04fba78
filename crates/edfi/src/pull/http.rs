//! Requests to a server: with a token, and again after a failure that may pass.

use std::cell::RefCell;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use geostrata_model::{Error, ErrorKind, Result, hint};
use geostrata_remote::web;
use serde::Deserialize;
use serde_json::Value as Json;
use ureq::http::{HeaderMap, Response};
use ureq::{Agent, Body};
use url::Url;

use super::{Credentials, PullOptions};

const LARGEST_ANSWER: u64 = 1 << 30;
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const LONGEST_DETAIL: usize = 300;

pub(super) struct Http<'a> {
    agent: Agent,
    pub options: &'a PullOptions,
    token_url: Option<Url>,
    token: RefCell<Option<String>>,
}

pub(super) struct Answer {
    url: Url,
    status: u16,
    headers: HeaderMap,
    body: Vec<u8>,
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok().filter(|value| !value.is_empty())
    }

    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        let body = self.body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.body);
        // The cause is left out, since it can quote the answer, and that can be a token.
        serde_json::from_slice(body).map_err(|_| self.unexpected())
    }

    pub fn unexpected(&self) -> Error {
        Error::invalid(format!("{} did not answer as an Ed-Fi server does", shown(&self.url)))
            .with_hint("give the API's root address, which has the discovery document")
    }
}

/// Without its query, which can hold people's keys.
fn shown(url: &Url) -> &str {
    &url[..url::Position::AfterPath]
}

fn is_loopback(url: &Url) -> bool {
    url.host_str().is_some_and(web::is_loopback)
}

/// An address to which credentials may go.
pub(super) fn address(text: &str, options: &PullOptions) -> Result<Url> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url =
        url.ok_or_else(|| Error::invalid("the server's address is not an http or https URL"))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(Error::invalid("the server's address may not hold credentials")
            .with_hint("set $STRATA_EDFI_KEY and $STRATA_EDFI_SECRET"));
    }
    if url.scheme() == "http" && !is_loopback(&url) && !options.allow_http {
        return Err(Error::refused(format!("requests to {} would not be encrypted", shown(&url)))
            .with_hint(hint!("use an https URL, or add " {allow_http = true})));
    }
    Ok(url)
}

impl<'a> Http<'a> {
    pub fn new(root: &Url, options: &'a PullOptions) -> Self {
        let config = web::client(root.host_str().unwrap_or_default(), None, options.timeout)
            .accept("application/json");
        Self {
            agent: config.build().new_agent(),
            options,
            token_url: None,
            token: RefCell::default(),
        }
    }

    /// Gets a token, if there are credentials, and from now on renews it when it has expired.
    pub fn sign_in(&mut self, token_url: Url) -> Result<()> {
        self.token_url = Some(token_url);
        self.renew().map(drop)
    }

    /// Whether there is a new token.
    fn renew(&self) -> Result<bool> {
        #[derive(Deserialize)]
        struct Issued {
            access_token: String,
        }
        let (Some(url), Some(Credentials { key, secret })) =
            (&self.token_url, &self.options.credentials)
        else {
            return Ok(false);
        };
        let basic = format!("Basic {}", STANDARD.encode(format!("{key}:{secret}")));
        let answer = self.persist(url, || {
            let request = self.agent.post(url.as_str()).header("Authorization", &basic);
            request.send_form([("grant_type", "client_credentials")])
        })?;
        if answer.status != 200 {
            // What it said is left out, since it may repeat what it was sent.
            let message = format!("{} gave no token, but status {}", shown(url), answer.status);
            return Err(Error::refused(message).with_hint("check the key and the secret"));
        }
        self.token.replace(Some(answer.json::<Issued>()?.access_token));
        Ok(true)
    }

    /// Any status but 200 is an error.
    pub fn get(&self, url: &Url, header: Option<(&str, &str)>) -> Result<Answer> {
        let send = || {
            let bearer = self.token.borrow().as_ref().map(|token| format!("Bearer {token}"));
            let headers = bearer.iter().map(|bearer| ("Authorization", &**bearer)).chain(header);
            let request = self.agent.get(url.as_str());
            headers.fold(request, |request, (name, value)| request.header(name, value)).call()
        };
        let mut answer = self.persist(url, send)?;
        if answer.status == 401 && self.renew()? {
            answer = self.persist(url, send)?;
        }
        if answer.status == 200 { Ok(answer) } else { Err(self.refusal(&answer)) }
    }

    fn persist(
        &self,
        url: &Url,
        send: impl Fn() -> Result<Response<Body>, ureq::Error>,
    ) -> Result<Answer> {
        let (mut left, mut wait) = (self.options.retries, self.options.back_off);
        loop {
            let answer = send().and_then(|response| {
                let (head, mut body) = response.into_parts();
                let body = body.with_config().limit(LARGEST_ANSWER).read_to_vec()?;
                let (status, headers) = (head.status.as_u16(), head.headers);
                Ok(Answer { url: url.clone(), status, headers, body })
            });
            let may_pass = match &answer {
                Ok(answer) => matches!(answer.status, 408 | 429 | 500 | 502..=504),
                // That is how a certificate is turned down.
                Err(ureq::Error::Io(cause)) => cause.kind() != std::io::ErrorKind::InvalidData,
                Err(cause) => !matches!(cause, ureq::Error::BodyExceedsLimit(_)),
            };
            if !may_pass || left == 0 {
                let failed = || Error::new(ErrorKind::Io, format!("cannot read {}", shown(url)));
                return answer
                    .map_err(|cause| failed().because(self.concealed(&cause.to_string())));
            }
            let asked = answer.ok().and_then(|answer| answer.header("retry-after")?.parse().ok());
            std::thread::sleep(wait.max(Duration::from_secs(asked.unwrap_or(0))).min(LONGEST_WAIT));
            (left, wait) = (left - 1, wait.saturating_mul(2));
        }
    }

    fn concealed(&self, text: &str) -> String {
        let token = self.token.borrow();
        let secrets = self.options.credentials.iter().map(|given| &given.secret).chain(&*token);
        let secrets = secrets.filter(|secret| !secret.is_empty());
        secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
    }

    fn refusal(&self, answer: &Answer) -> Error {
        let problem: Json = answer.json().unwrap_or_default();
        let detail = problem["detail"].as_str().or(problem["message"].as_str());
        let detail = detail.or(answer.header("location")).map(|detail| self.concealed(detail));
        let detail =
            detail.map(|detail| format!(": {detail:.LONGEST_DETAIL$}")).unwrap_or_default();
        let kind = match answer.status {
            403 => ErrorKind::Forbidden,
            404 => ErrorKind::NotFound,
            410 => ErrorKind::Pruned,
            412 => ErrorKind::Stale,
            500.. => ErrorKind::Io,
            _ => ErrorKind::Refused,
        };
        let message =
            format!("{} answered with status {}{detail}", shown(&answer.url), answer.status);
        let error = Error::new(kind, message);
        match answer.status {
            401 => error.with_hint("set $STRATA_EDFI_KEY and $STRATA_EDFI_SECRET"),
            410 | 412 => error.with_hint(super::plan::start_again()),
            _ => error,
        }
    }
}
