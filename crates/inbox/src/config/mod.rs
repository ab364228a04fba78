//! What an inbox watches, how it loads, and whom it tells.

mod recipient;
mod secret;
mod servers;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use geostrata_load::{CommitType, read_toml};
use geostrata_model::{Error, Result};
use jiff::{Span, SpanRelativeTo};
use serde::{Deserialize, Deserializer};

pub use self::recipient::Recipient;
pub(crate) use self::secret::Secret;
pub(crate) use self::servers::{Security, Smtp, Webhook};

const MINUTE: u64 = 60;
const HOUR: u64 = 60 * MINUTE;
const DAY: u64 = 24 * HOUR;

/// The settings of an inbox. They say where secrets are kept, and hold none.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The folder to watch.
    pub folder: PathBuf,
    /// What its notices are kept under in the outbox, if not the folder's full path.
    pub name: Option<String>,
    /// The version to load into, if not `default`.
    pub version: Option<String>,
    /// The format of the packages, if it is not to be recognized.
    pub format: Option<String>,
    /// The commit type, if not the format's or the database's.
    pub commit_type: Option<CommitType>,
    /// The facility, if not the one in each package's name.
    pub facility: Option<String>,
    /// The table that plain files load into, if not the one of their name.
    pub table: Option<String>,
    /// The time between two looks at the folder.
    #[serde(deserialize_with = "duration")]
    pub poll: Duration,
    /// How long a package must stay unchanged before it is loaded.
    #[serde(deserialize_with = "duration")]
    pub settle: Duration,
    /// How long to wait for the rest of a package that is plainly incomplete.
    #[serde(deserialize_with = "duration")]
    pub incomplete_after: Duration,
    /// How many loads of one package may be cut short before it counts as failed.
    pub attempts: u32,
    pub(crate) administrator: Vec<Recipient>,
    pub(crate) submitters: BTreeMap<String, Submitter>,
    pub(crate) subscribers: Vec<Subscriber>,
    pub(crate) smtp: Option<Smtp>,
    pub(crate) webhooks: BTreeMap<String, Webhook>,
    pub(crate) retry: Retry,
    /// The file that this was read from.
    #[serde(skip)]
    pub(crate) source: Option<PathBuf>,
}

/// Someone who delivers into a folder of their own.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Submitter {
    pub notify: Vec<Recipient>,
    pub format: Option<String>,
    pub commit_type: Option<CommitType>,
    pub facility: Option<String>,
}

/// People who follow others' deliveries. An empty list lets everything through.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Subscriber {
    pub notify: Vec<Recipient>,
    #[serde(default)]
    facilities: Vec<String>,
    #[serde(default)]
    formats: Vec<String>,
}

impl Subscriber {
    pub fn follows(&self, facility: Option<&str>, format: Option<&str>) -> bool {
        let admits = |list: &[String], name: Option<&str>| {
            list.is_empty() || list.iter().any(|listed| Some(listed.as_str()) == name)
        };
        admits(&self.facilities, facility) && admits(&self.formats, format)
    }
}

/// When a notice that did not get through is sent again.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Retry {
    #[serde(deserialize_with = "duration")]
    first: Duration,
    #[serde(deserialize_with = "duration")]
    pub longest: Duration,
    #[serde(deserialize_with = "duration")]
    pub give_up_after: Duration,
}

impl Retry {
    /// The wait after that many failures.
    pub fn wait(&self, failures: u32) -> Duration {
        self.first.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1))).min(self.longest)
    }
}

impl Default for Retry {
    fn default() -> Self {
        let [first, longest, give_up_after] = [30, HOUR, 5 * DAY].map(Duration::from_secs);
        Self { first, longest, give_up_after }
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            folder: PathBuf::new(),
            name: None,
            version: None,
            format: None,
            commit_type: None,
            facility: None,
            table: None,
            poll: Duration::from_secs(2),
            settle: Duration::from_secs(10),
            incomplete_after: Duration::from_secs(30 * MINUTE),
            attempts: 3,
            administrator: Vec::new(),
            submitters: BTreeMap::new(),
            subscribers: Vec::new(),
            smtp: None,
            webhooks: BTreeMap::new(),
            retry: Retry::default(),
            source: None,
        }
    }
}

impl Config {
    /// The defaults for a folder, with nobody to tell.
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), ..Self::default() }
    }

    /// Reads a TOML file. Paths in it are relative to its folder.
    pub fn read(path: &Path) -> Result<Self> {
        let mut config: Self = read_toml(path)?;
        config.check().map_err(|error| error.in_file(path))?;
        config.folder = path.with_file_name("").join(&config.folder);
        config.source = Some(path.to_owned());
        Ok(config)
    }

    /// The defaults for `path` if it is a folder, and otherwise what that file says.
    pub fn of(path: &Path) -> Result<Self> {
        if path.is_dir() { Ok(Self::new(path)) } else { Self::read(path) }
    }

    /// What relative paths start from.
    pub(crate) fn base(&self) -> &Path {
        self.source.as_deref().and_then(Path::parent).unwrap_or(Path::new(""))
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.folder.as_os_str().is_empty() {
            return Err(Error::invalid("it names no folder to watch")
                .with_hint("add a line such as folder = \"inbox\""));
        }
        if self.attempts == 0 || self.poll.is_zero() {
            return Err(Error::invalid("attempts and poll must be more than zero"));
        }
        let submitters = self.submitters.values().flat_map(|submitter| &submitter.notify);
        let subscribers = self.subscribers.iter().flat_map(|subscriber| &subscriber.notify);
        let mut others = submitters.chain(subscribers).peekable();
        if others.peek().is_some() && self.administrator.is_empty() {
            return Err(Error::invalid("it sends notices, but has no administrator for failures")
                .with_hint("add a line such as administrator = [\"data@example.org\"]"));
        }
        others.chain(&self.administrator).try_for_each(|recipient| match recipient {
            Recipient::Mail(_) if self.smtp.is_none() => {
                Err(Error::invalid(format!("there is no mail server to reach {recipient} through"))
                    .with_hint("add an [smtp] table with host and from"))
            }
            Recipient::Webhook(name) if !self.webhooks.contains_key(name) => {
                Err(Error::invalid(format!("there is no webhook named {name:?}"))
                    .with_hint(format!("add a [webhooks.{name}] table with its url")))
            }
            _ => Ok(()),
        })
    }
}

/// Reads a length of time of up to a year, such as `500ms`, `10s`, `1h 30m` or `3d`.
pub fn parse_duration(text: &str) -> Result<Duration> {
    let span = text.parse::<Span>().ok();
    span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
        .and_then(|signed| Duration::try_from(signed).ok())
        .filter(|duration| duration.as_secs() <= 366 * DAY)
        .ok_or_else(|| {
            Error::invalid(format!("{text:?} is not a time of up to a year, such as 10s, 5m or 3d"))
        })
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    parse_duration(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}
