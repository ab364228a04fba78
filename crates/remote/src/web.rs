//! An HTTP client that follows no redirect, so that credentials go only where they were meant to.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use ureq::Agent;
use ureq::config::ConfigBuilder;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

/// Whether a host's name or address is this machine's own.
pub fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}

/// The settings of a client for `host` that trusts `authorities`, or without them the system's.
/// Any status is an answer, not an error.
pub fn client(
    host: &str,
    authorities: Option<Vec<CertificateDer<'static>>>,
    timeout: Duration,
) -> ConfigBuilder<AgentScope> {
    let roots = authorities.unwrap_or_else(|| rustls_native_certs::load_native_certs().certs);
    let roots: Vec<_> = roots.iter().map(|der| Certificate::from_der(der).to_owned()).collect();
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but needs no CMake")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(provider)
        .root_certs(RootCerts::new_with_certs(&roots));
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .timeout_global(Some(timeout))
        .max_redirects(0)
        .http_status_as_error(false)
        .user_agent(concat!("geostrata/", env!("CARGO_PKG_VERSION")));
    if is_loopback(host) { config.proxy(None) } else { config }
}
