//! The server's settings.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use geostrata_access::Role;

/// The server's settings.
#[derive(Clone, Debug)]
pub struct Config {
    /// The address to listen on.
    pub listen: SocketAddr,
    /// The role of callers without credentials. Without one, they get no data.
    pub anonymous: Option<Role>,
    /// Whether Ed-Fi change queries and the feed are served.
    pub change_queries: bool,
    /// The web page's base map: a MapLibre style, or a tile address with `{z}`, `{x}` and `{y}`.
    pub base_map: Option<String>,
    /// How much a request may ask.
    pub limits: Limits,
}

/// How much a request may ask.
#[derive(Clone, Debug)]
pub struct Limits {
    /// The bytes of a request's body.
    pub body: usize,
    /// The bytes of an uploaded package.
    pub upload: usize,
    /// The rows of an Ed-Fi page.
    pub edfi_page: usize,
    /// The rows of any other page.
    pub page: usize,
    /// How deeply a filter may nest.
    pub filter_depth: usize,
    /// How long a read may take.
    pub time: Duration,
}

impl Default for Config {
    fn default() -> Self {
        let (listen, limits) = ((Ipv4Addr::LOCALHOST, 8765).into(), Limits::default());
        Self { listen, anonymous: None, change_queries: true, base_map: None, limits }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            body: 32 << 20,
            upload: 1 << 30,
            edfi_page: 500,
            page: 10_000,
            filter_depth: 64,
            time: Duration::from_secs(60),
        }
    }
}
