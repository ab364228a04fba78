//! Getting one notice to one recipient.

mod mail;
mod webhook;

use std::collections::BTreeMap;
use std::path::Path;

use geostrata_model::{Error, Result};
use geostrata_remote::web::is_loopback;
use jiff::Timestamp;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use self::mail::Mailer;
use self::webhook::Poster;
use crate::{Config, Delivery, Notice, Recipient};

/// Why a notice did not get through.
pub enum Failure {
    /// The server cannot be used now, for any notice.
    Down(String),
    /// This notice may get through later.
    Transient(String),
    /// This notice never will.
    Permanent(String),
}

impl Failure {
    pub fn reason(&self) -> &str {
        let (Self::Down(reason) | Self::Transient(reason) | Self::Permanent(reason)) = self;
        reason
    }
}

/// The configured servers, with their secrets.
pub struct Senders {
    mailer: Option<Mailer>,
    posters: BTreeMap<String, Poster>,
}

impl Senders {
    pub fn new(config: &Config) -> Result<Self> {
        let base = config.base();
        let placed = |error: Error| config.source.iter().fold(error, |e, file| e.in_file(file));
        let mailer = config.smtp.as_ref().map(|smtp| Mailer::new(smtp, base)).transpose();
        let posters = config.webhooks.iter().map(|(name, hook)| {
            Poster::new(name, hook, base).map(|poster| (name.clone(), poster)).map_err(placed)
        });
        Ok(Self { mailer: mailer.map_err(placed)?, posters: posters.collect::<Result<_>>()? })
    }

    pub fn send(
        &self,
        notice: &Notice,
        delivery: &Delivery,
        now: Timestamp,
    ) -> Result<(), Failure> {
        let key = &delivery.key;
        let sent = match &delivery.to {
            Recipient::Mail(address) => self.mailer.as_ref().map(|m| m.send(notice, address, key)),
            Recipient::Webhook(name) => self.posters.get(name).map(|p| p.send(notice, key, now)),
        };
        sent.unwrap_or_else(|| Err(Failure::Permanent("its server is no longer configured".into())))
    }
}

/// The certificates in a PEM file, which has at least one.
fn authorities(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let pem = std::fs::read(path).map_err(|cause| Error::io("read", path, cause))?;
    let certificates = CertificateDer::pem_slice_iter(&pem).collect::<Result<Vec<_>, _>>().ok();
    certificates
        .filter(|certificates| !certificates.is_empty())
        .ok_or_else(|| Error::invalid("it is not a PEM file of certificates").in_file(path))
}
