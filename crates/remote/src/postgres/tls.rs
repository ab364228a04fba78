//! What each `sslmode` encrypts and checks.

use std::path::Path;
use std::sync::Arc;

use geostrata_model::{Error, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;
use x509_cert::Certificate;
use x509_cert::der::{Decode, Encode};

use super::Address;

/// The ways to try, in order, and the connector for those that use TLS.
pub(super) fn settings(address: &Address) -> Result<(&'static [SslMode], MakeRustlsConnect)> {
    let system = address.get("sslrootcert") == Some("system");
    let mode = address.get("sslmode").unwrap_or(if system { "verify-full" } else { "prefer" });
    let attempts: &[SslMode] = match mode {
        "disable" => &[SslMode::Disable],
        "allow" => &[SslMode::Disable, SslMode::Require],
        "prefer" => &[SslMode::Prefer, SslMode::Disable],
        "require" | "verify-ca" | "verify-full" => &[SslMode::Require],
        _ => {
            return Err(Error::invalid("the sslmode is not known")
                .with_hint("use disable, allow, prefer, require, verify-ca or verify-full"));
        }
    };
    let file = |key, usual| address.file(key, usual).filter(|_| mode != "disable");
    let trusted = match (file("sslrootcert", ".postgresql/root.crt").filter(|_| !system), mode) {
        (Some(path), _) => Some(certificates(&path)?),
        (None, "verify-full") => Some(rustls_native_certs::load_native_certs().certs),
        (None, _) if system || mode == "verify-ca" => {
            // Anybody can get a certificate for some name from a public authority.
            return Err(Error::invalid("the system's certificates only serve sslmode=verify-full")
                .with_hint("use that, or name your authority's certificate with sslrootcert"));
        }
        (None, _) => None,
    };
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but needs no CMake")]
    let provider = Arc::new(crypto::ring::default_provider());
    let algorithms = provider.signature_verification_algorithms;
    let verifier = Verifier { trusted, checks_name: mode == "verify-full", algorithms };
    let failed = |cause| Error::invalid("cannot set up TLS").because(cause);
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(failed)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let config = match file("sslcert", ".postgresql/postgresql.crt") {
        Some(path) => {
            let key = file("sslkey", ".postgresql/postgresql.key")
                .ok_or_else(|| Error::invalid("a client certificate needs an sslkey"))?;
            let key = PrivateKeyDer::from_pem_file(&key).map_err(|cause| {
                Error::invalid("cannot read an unencrypted PEM key").in_file(&key).because(cause)
            })?;
            builder.with_client_auth_cert(certificates(&path)?, key).map_err(failed)?
        }
        None => builder.with_no_client_auth(),
    };
    Ok((attempts, MakeRustlsConnect::new(config)))
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_file_iter(path).and_then(Iterator::collect).map_err(|cause| {
        Error::invalid("cannot read PEM certificates").in_file(path).because(cause)
    })
}

#[derive(Debug)]
struct Verifier {
    /// None when any certificate will do.
    trusted: Option<Vec<CertificateDer<'static>>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(trusted) = &self.trusted {
            let (parsed, mut roots) = (ParsedCertificate::try_from(own)?, RootCertStore::empty());
            roots.add_parsable_certificates(trusted.iter().cloned());
            let all = self.algorithms.all;
            match verify_server_cert_signed_by_trust_anchor(&parsed, &roots, chain, now, all) {
                // A self-signed certificate usually calls itself an authority, which a server's
                // may not. That is found only after its dates have passed their check.
                Err(rustls::Error::InvalidCertificate(CertificateError::Other(_)))
                    if trusted.contains(own) => {}
                verdict => verdict?,
            }
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        // `openssl x509 -req` makes certificates of version 1, which rustls does not parse.
        let key = Certificate::from_der(certificate)
            .and_then(|parsed| parsed.tbs_certificate.subject_public_key_info.to_der())
            .map_err(|_| CertificateError::BadEncoding)?;
        crypto::verify_tls13_signature_with_raw_key(
            message,
            &key.into(),
            signature,
            &self.algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
