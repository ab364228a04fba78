//! Notices as JSON, by HTTP POST.

use std::path::Path;

use geostrata_model::{Error, Result};
use geostrata_remote::web::client;
use jiff::Timestamp;
use ring::hmac;
use ureq::Agent;
use ureq::http::Uri;

use super::{Failure, authorities, is_loopback};
use crate::Notice;
use crate::config::{Secret, Webhook};
use crate::text::hex;

pub struct Poster {
    agent: Agent,
    url: Secret,
    key: Option<hmac::Key>,
}

impl Poster {
    pub fn new(name: &str, hook: &Webhook, base: &Path) -> Result<Self> {
        let url = hook.url.expose().parse::<Uri>().unwrap_or_default();
        let local = url.host().is_some_and(is_loopback);
        let roots = match (url.scheme_str(), &hook.ca_file) {
            (Some("https"), Some(file)) => Some(authorities(&base.join(file))?),
            (Some("https"), None) => None,
            (Some("http"), _) if local || hook.allow_http => Some(Vec::new()),
            (Some("http"), _) => {
                return Err(Error::refused(format!("webhook {name} would not be encrypted"))
                    .with_hint("use an https URL, or set allow_http = true"));
            }
            _ => return Err(Error::invalid(format!("webhook {name} has no http or https URL"))),
        };
        let config =
            client(url.host().unwrap_or_default(), roots, hook.timeout).max_idle_connections(0);
        let (variable, file) = (hook.secret_env.as_deref(), hook.secret_file.as_deref());
        let key = Secret::fetch("secret", variable, file, base)?
            .map(|secret| hmac::Key::new(hmac::HMAC_SHA256, secret.expose().as_bytes()));
        Ok(Self { agent: config.build().new_agent(), url: hook.url.clone(), key })
    }

    pub fn send(&self, notice: &Notice, key: &str, now: Timestamp) -> Result<(), Failure> {
        let (body, time) = (serde_json::json!(notice).to_string(), now.as_second().to_string());
        let mut request = self
            .agent
            .post(self.url.expose())
            .content_type("application/json")
            .header("Idempotency-Key", key)
            .header("Strata-Timestamp", &time);
        if let Some(secret) = &self.key {
            let tag = hmac::sign(secret, format!("{time}.{key}.{body}").as_bytes());
            request = request.header("Strata-Signature", format!("sha256={}", hex(tag.as_ref())));
        }
        let hidden = |cause: ureq::Error| cause.to_string().replace(self.url.expose(), "its URL");
        let status = request.send(&body).map_err(|cause| Failure::Down(hidden(cause)))?.status();
        let reason = format!("the server answered {status}");
        match status.as_u16() {
            200..300 => Ok(()),
            408 | 425 | 429 | 500.. => Err(Failure::Transient(reason)),
            _ => Err(Failure::Permanent(reason)),
        }
    }
}
