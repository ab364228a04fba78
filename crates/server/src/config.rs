//! The server's settings, and the TOML file that holds them.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::Path;
use std::time::Duration;

use axum::http::Uri;
use geostrata_access::Role;
use geostrata_model::{Error, Result};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use crate::{Job, Log};

/// The server's settings.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The address to listen on.
    #[serde(deserialize_with = "address")]
    pub listen: SocketAddr,
    /// The address that clients use, if a proxy stands in between.
    pub public_url: Option<String>,
    /// Further host names that it answers to.
    pub hosts: Vec<String>,
    /// The role of callers without credentials. Without one, they get no data.
    pub anonymous: Option<Role>,
    /// The tables that those callers have, if not all.
    pub anonymous_tables: Option<Vec<String>>,
    /// The origins whose pages may call it, or `*` for any.
    pub cors_origins: Vec<String>,
    /// Whether Ed-Fi change queries and the feed are served.
    pub change_queries: bool,
    /// Whether Ed-Fi's metadata describes the tables to callers without credentials. Unless set,
    /// it does only on a server that is meant for this machine alone.
    pub open_metadata: Option<bool>,
    /// The web page's base map: a MapLibre style, or a tile address with `{z}`, `{x}` and `{y}`.
    pub base_map: Option<String>,
    /// Who may read the metrics.
    pub metrics: Audience,
    /// Which answers are compressed.
    pub gzip: Gzip,
    /// How long a browser stays signed in.
    #[serde(deserialize_with = "duration")]
    pub sign_in_time: Duration,
    /// How long requests and jobs get to finish once the server is told to stop.
    #[serde(deserialize_with = "duration")]
    pub shutdown_time: Duration,
    /// How much a request may ask.
    pub limits: Limits,
    /// What is logged, and how.
    pub log: Log,
    /// The work that is done on a schedule.
    pub jobs: Vec<Job>,
}

/// How much a request may ask.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The bytes of a request's body.
    #[serde(deserialize_with = "size")]
    pub body: usize,
    /// The bytes of an uploaded package.
    #[serde(deserialize_with = "size")]
    pub upload: usize,
    /// The rows of an Ed-Fi page.
    pub edfi_page: usize,
    /// The rows of any other page.
    pub page: usize,
    /// How deeply a filter may nest.
    pub filter_depth: usize,
    /// The bytes that one SQL query holds to sort, join and group, and those of its answer.
    #[serde(deserialize_with = "size")]
    pub sql_memory: usize,
    /// How long a read may take, and how long a write may wait for its turn at a version.
    #[serde(deserialize_with = "duration")]
    pub time: Duration,
    /// How long a client may keep the server waiting.
    #[serde(deserialize_with = "duration")]
    pub client_time: Duration,
    /// The connections that are open at once.
    pub connections: usize,
    /// The reads that are worked on at once.
    pub reads: usize,
    /// The writes that are worked on at once.
    pub writes: usize,
}

/// Who may read something that holds no rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Audience {
    /// The admins.
    Admins,
    /// Whoever has an account.
    Accounts,
    /// Whoever reaches the server.
    Anyone,
}

/// Which clients get compressed answers, if they ask for them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Gzip {
    /// Those outside loopback and private networks, where sending is slower than compressing.
    Distant,
    /// All.
    Always,
    /// None.
    Never,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 8765).into(),
            public_url: None,
            hosts: Vec::new(),
            anonymous: None,
            anonymous_tables: None,
            cors_origins: Vec::new(),
            change_queries: true,
            open_metadata: None,
            base_map: None,
            metrics: Audience::Admins,
            gzip: Gzip::Distant,
            sign_in_time: Duration::from_secs(7 * 24 * 3600),
            shutdown_time: Duration::from_secs(30),
            limits: Limits::default(),
            log: Log::default(),
            jobs: Vec::new(),
        }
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
            sql_memory: 256 << 20,
            time: Duration::from_secs(60),
            client_time: Duration::from_secs(60),
            connections: 512,
            reads: 32,
            writes: 128,
        }
    }
}

impl Config {
    /// Reads a TOML file. Paths in it are relative to its folder.
    pub fn read(path: &Path) -> Result<Self> {
        let mut config: Self = geostrata_load::read_toml(path)?;
        if config.anonymous == Some(Role::Admin) {
            return Err(Error::invalid("anonymous can be reader or editor").in_file(path));
        }
        config.jobs.iter_mut().for_each(|job| job.task.anchor(&path.with_file_name("")));
        Ok(config)
    }

    /// Refuses what cannot be meant, and spells addresses as browsers do.
    pub(crate) fn checked(mut self) -> Result<Self> {
        if self.anonymous.is_none() && self.anonymous_tables.is_some() {
            return Err(Error::invalid("anonymous_tables needs anonymous")
                .with_hint("set anonymous = \"reader\""));
        }
        if let Some(url) = &mut self.public_url {
            let (origin, path) = split_url("public_url", url)?;
            *url = origin + &path;
        }
        for given in self.cors_origins.iter_mut().filter(|origin| *origin != "*") {
            let (origin, path) = split_url("each of cors_origins", given)?;
            if !path.is_empty() {
                return Err(Error::invalid("an origin in cors_origins has a path")
                    .with_hint(format!("write {origin}")));
            }
            *given = origin;
        }
        if let Some(host) = self.hosts.iter().find(|host| host.contains([':', '/', '*'])) {
            return Err(Error::invalid(format!("{host:?} in hosts is not just a host name")));
        }
        let Limits { body, upload, edfi_page, page, filter_depth, .. } = self.limits;
        let Limits { time, client_time, connections, reads, writes, .. } = self.limits;
        let counts = [
            ("body", body, usize::MAX),
            ("upload", upload, usize::MAX),
            ("edfi_page", edfi_page, 1_000_000),
            ("page", page, 1_000_000),
            ("filter_depth", filter_depth, 256),
            ("connections", connections, 1_000_000),
            ("reads", reads, 4096),
            ("writes", writes, 4096),
        ];
        for (name, value, most) in counts {
            if !(1..=most).contains(&value) {
                let bound = if value == 0 { "above 0".into() } else { format!("at most {most}") };
                return Err(Error::invalid(format!("limits.{name} has to be {bound}")));
            }
        }
        if [time, client_time, self.sign_in_time].contains(&Duration::ZERO) {
            let message = "limits.time, limits.client_time and sign_in_time have to be above 0";
            return Err(Error::invalid(message));
        }
        Ok(self)
    }

    pub(crate) fn has_open_metadata(&self) -> bool {
        // A name for the server means that a proxy leads others to it.
        let is_named = self.public_url.is_some() || !self.hosts.is_empty();
        self.open_metadata.unwrap_or(self.listen.ip().to_canonical().is_loopback() && !is_named)
    }

    /// The origin and the path of `public_url`.
    pub(crate) fn public(&self) -> Option<(&str, &str)> {
        let url = self.public_url.as_deref()?;
        Some(url.split_at(url.match_indices('/').nth(2).map_or(url.len(), |(at, _)| at)))
    }
}

/// An address's origin, and its path without a slash at the end.
fn split_url(what: &str, url: &str) -> Result<(String, String)> {
    let split = || {
        let uri = url.parse::<Uri>().ok().filter(|_| !url.contains(['?', '#', '@', ';']))?;
        let (scheme, host) = (uri.scheme_str()?, uri.authority()?.as_str().to_lowercase());
        let usual = [("http", ":80"), ("https", ":443")].into_iter().find(|(s, _)| *s == scheme)?;
        let origin = format!("{scheme}://{}", host.strip_suffix(usual.1).unwrap_or(&host));
        Some((origin, uri.path().trim_end_matches('/').to_owned()))
    };
    split().ok_or_else(|| {
        Error::invalid(format!("{what} has to be an address such as https://maps.example.org"))
    })
}

/// Reads `HOST:PORT`. A name stands for its first IPv4 address, if it has one.
pub fn parse_listen(text: &str) -> Result<SocketAddr> {
    let found = text.to_socket_addrs().ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| {
        Error::invalid(format!("{text:?} is not an address to listen on, such as 127.0.0.1:8765"))
    })
}

fn address<'de, D: Deserializer<'de>>(from: D) -> Result<SocketAddr, D::Error> {
    parse_listen(&String::deserialize(from)?).map_err(D::Error::custom)
}

pub(crate) fn duration<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
    geostrata_inbox::parse_duration(&String::deserialize(from)?).map_err(D::Error::custom)
}

fn size<'de, D: Deserializer<'de>>(from: D) -> Result<usize, D::Error> {
    let bytes = match serde_json::Value::deserialize(from)? {
        serde_json::Value::String(text) => parse_size(&text),
        number => number.as_u64(),
    };
    let bytes = bytes.and_then(|bytes| bytes.try_into().ok());
    bytes.ok_or_else(|| D::Error::custom("a size is a number of bytes, or text such as \"32MiB\""))
}

fn parse_size(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
    let unit: u64 = match unit.trim().to_lowercase().as_str() {
        "b" => 1,
        "kb" => 1_000,
        "mb" => 1_000_000,
        "gb" => 1_000_000_000,
        "kib" => 1 << 10,
        "mib" => 1 << 20,
        "gib" => 1 << 30,
        _ => return None,
    };
    unit.checked_mul(number.parse().ok()?)
}

#[cfg(test)]
mod tests {
    use super::Config;

    #[test]
    fn metadata_is_closed_beyond_loopback_unless_asked_for() {
        let is_open = |text| toml::from_str::<Config>(text).unwrap().has_open_metadata();
        assert!(is_open("listen = '[::1]:80'"));
        assert!(!is_open("listen = '0.0.0.0:80'"));
        assert!(is_open("listen = '0.0.0.0:80'\nopen_metadata = true"));
    }
}
