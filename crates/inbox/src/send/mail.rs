//! Notices by SMTP.

use std::path::Path;

use geostrata_model::{Error, Result};
use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use lettre::message::{Attachment, Mailbox, MultiPart, SinglePart};
use lettre::transport::smtp::authentication::Credentials;
use lettre::transport::smtp::client::{Certificate, CertificateStore, Tls, TlsParameters};
use lettre::transport::smtp::extension::ClientId;
use lettre::{Address, Message, SmtpTransport, Transport};

use super::{Failure, authorities, is_loopback};
use crate::Notice;
use crate::config::{Secret, Security, Smtp};
use crate::text::explain;

pub struct Mailer {
    transport: SmtpTransport,
    from: Mailbox,
}

impl Mailer {
    pub fn new(smtp: &Smtp, base: &Path) -> Result<Self> {
        let from = smtp.from.parse().map_err(|_| {
            Error::invalid(format!("the sender {:?} is not a mail address", smtp.from))
        })?;
        let (tls, port) = match security(smtp)? {
            Security::Starttls => (Tls::Required(tls(smtp, base)?), 587),
            Security::Tls => (Tls::Wrapper(tls(smtp, base)?), 465),
            Security::None => (Tls::None, 25),
        };
        let builder = SmtpTransport::builder_dangerous(&smtp.host)
            .hello_name(whoami::hostname().map(ClientId::Domain).unwrap_or_default())
            .tls(tls)
            .port(smtp.port.unwrap_or(port))
            .timeout(Some(smtp.timeout));
        let (variable, file) = (smtp.password_env.as_deref(), smtp.password_file.as_deref());
        let builder = match (&smtp.username, Secret::fetch("password", variable, file, base)?) {
            (Some(name), Some(password)) => {
                builder.credentials(Credentials::new(name.clone(), password.expose().to_owned()))
            }
            (None, None) => builder,
            _ => {
                return Err(Error::invalid(
                    "[smtp] needs both a username and a password, or neither",
                )
                .with_hint("give the password with password_env or password_file"));
            }
        };
        Ok(Self { transport: builder.build(), from })
    }

    pub fn send(&self, notice: &Notice, to: &Address, key: &str) -> Result<(), Failure> {
        let message =
            self.message(notice, to, key).map_err(|cause| Failure::Permanent(explain(&cause)))?;
        self.transport.send(&message).map(drop).map_err(|cause| {
            let reason = explain(&cause);
            match cause.status().map(u16::from) {
                // A refused login is no fault of this recipient, and can be put right.
                None | Some(421 | 454 | 530..=538) => Failure::Down(reason),
                Some(500..) => Failure::Permanent(reason),
                Some(_) => Failure::Transient(reason),
            }
        })
    }

    fn message(
        &self,
        notice: &Notice,
        to: &Address,
        key: &str,
    ) -> Result<Message, lettre::error::Error> {
        // This keeps absence replies from coming back.
        let automatic = HeaderName::new_from_ascii_str("Auto-Submitted");
        let message = Message::builder()
            .from(self.from.clone())
            .to(to.clone().into())
            .subject(notice.subject())
            .date(notice.time.try_into().unwrap_or(std::time::UNIX_EPOCH))
            .message_id(Some(format!("<{key}@{}>", self.from.email.domain())))
            .raw_header(HeaderValue::new(automatic, "auto-generated".to_owned()));
        let text = SinglePart::plain(notice.body());
        let Some(csv) = &notice.errors_csv else { return message.singlepart(text) };
        let ty = ContentType::parse("text/csv; charset=utf-8").expect("this is a media type");
        // As bytes, so that line ends within values arrive as they are.
        let errors = Attachment::new("errors.csv".to_owned()).body(csv.clone().into_bytes(), ty);
        message.multipart(MultiPart::mixed().singlepart(text).singlepart(errors))
    }
}

fn security(smtp: &Smtp) -> Result<Security> {
    let local = is_loopback(&smtp.host);
    match smtp.security {
        Some(Security::None) if !local && smtp.username.is_some() => {
            Err(Error::refused("the mail password would cross the network unencrypted")
                .with_hint("set security to \"starttls\" or \"tls\""))
        }
        Some(security) => Ok(security),
        None if smtp.port == Some(465) => Ok(Security::Tls),
        None if local && smtp.ca_file.is_none() => Ok(Security::None),
        None => Ok(Security::Starttls),
    }
}

fn tls(smtp: &Smtp, base: &Path) -> Result<TlsParameters> {
    let failed = |cause| Error::invalid("TLS cannot be set up for the mail server").because(cause);
    let mut builder = TlsParameters::builder(smtp.host.clone());
    if let Some(file) = &smtp.ca_file {
        builder = builder.certificate_store(CertificateStore::None);
        for der in authorities(&base.join(file))? {
            builder =
                builder.add_root_certificate(Certificate::from_der(der.to_vec()).map_err(failed)?);
        }
    }
    builder.build().map_err(failed)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn security_of(settings: &str) -> Result<Security> {
        security(&toml::from_str(&format!("from = 'a@example.org'\n{settings}")).unwrap())
    }

    #[test]
    fn mail_is_encrypted_by_default_except_on_loopback() {
        assert_eq!(security_of("host = 'mail.example.org'").unwrap(), Security::Starttls);
        assert_eq!(security_of("host = '127.0.0.1.example.org'").unwrap(), Security::Starttls);
        assert_eq!(security_of("host = 'mail.example.org'\nport = 465").unwrap(), Security::Tls);
        assert_eq!(security_of("host = '::1'").unwrap(), Security::None);
        assert!(security_of("host = 'example.org'\nsecurity = 'none'\nusername = 'u'").is_err());
    }
}
