//! Bringing tables up to date with an Ed-Fi server.

use geostrata_edfi::{Credentials, PullOptions, pull};
use geostrata_model::{Error, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::options::Change;
use crate::reports::Written;
use crate::{Caller, FileName, Operation};

const KEY: &str = "STRATA_EDFI_KEY";
const SECRET: &str = "STRATA_EDFI_SECRET";

/// Bring tables up to date with an Ed-Fi server, as one state
#[derive(Clone, Debug, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Pull {
    /// The API's root, which has the discovery document
    pub url: String,
    /// Only these resources; may be repeated [default: all that the client may read]
    #[arg(long, value_name = "T", num_args = 1..)]
    #[serde(default)]
    pub table: Vec<String>,
    /// The client's key [default: $STRATA_EDFI_KEY]
    #[arg(long, value_name = "KEY")]
    pub key: Option<String>,
    /// A file that holds the client's secret
    #[arg(long, value_name = "FILE")]
    pub secret_file: Option<FileName>,
    /// The client's secret itself, which no command line should show
    #[arg(skip)]
    pub secret: Option<Secret>,
    /// Read everything again, and delete the rows that the server does not have
    #[arg(long)]
    #[serde(default)]
    pub full: bool,
    /// Read this many change versions again, to catch a server's late commits
    #[arg(long, value_name = "N", default_value_t = 0)]
    #[serde(default)]
    pub overlap: u64,
    /// The documents to ask for at a time
    #[arg(long, value_name = "N", default_value_t = usual_page_size())]
    #[serde(default = "usual_page_size")]
    pub page_size: usize,
    /// How often to repeat a request that fails, with waits that double
    #[arg(long, value_name = "N", default_value_t = usual_retries())]
    #[serde(default = "usual_retries")]
    pub retries: u32,
    /// Talk to another machine without encryption
    #[arg(long)]
    #[serde(default)]
    pub allow_http: bool,
    /// Where it goes, and why.
    #[command(flatten)]
    #[serde(flatten)]
    pub to: Change,
}

fn usual_page_size() -> usize {
    PullOptions::default().page_size
}

fn usual_retries() -> u32 {
    PullOptions::default().retries
}

/// A text that `Debug` does not show.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Secret(pub String);

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// What a pull did.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Pulled {
    /// The outcome.
    #[serde(flatten)]
    pub written: Written,
    /// The server's change version that the tables have reached.
    pub change_version: u64,
    /// The tables that were read whole.
    pub reloaded: Vec<String>,
    /// How many rows were fetched that the window of changes had left out.
    pub fetched: u64,
}

impl Pull {
    fn credentials(&self) -> Result<Option<Credentials>> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let secret = match (&self.secret, &self.secret_file) {
            (Some(Secret(secret)), _) => Some(secret.clone()),
            (None, Some(file)) => {
                let path = file.on_this_machine();
                let text = std::fs::read_to_string(path);
                Some(text.map_err(|cause| Error::io("read", path, cause))?.trim().to_owned())
            }
            (None, None) => variable(SECRET),
        };
        match (self.key.clone().or_else(|| variable(KEY)), secret) {
            (Some(key), Some(secret)) => Ok(Some(Credentials { key, secret })),
            (None, None) => Ok(None),
            _ => Err(Error::invalid("a key and a secret go together")
                .with_hint(format!("set ${KEY} and ${SECRET}"))),
        }
    }
}

impl Operation for Pull {
    type Report = Pulled;
    const NAME: &str = "pull";
    const LOCAL_ONLY: bool = true;

    fn run(self, caller: &Caller<'_>) -> Result<Self::Report> {
        let db = caller.own_database()?;
        let options = PullOptions {
            credentials: self.credentials()?,
            version: self.to.version(caller)?,
            tables: self.table,
            full: self.full,
            overlap: self.overlap,
            page_size: self.page_size,
            retries: self.retries,
            allow_http: self.allow_http,
            message: self.to.message.message,
            ..PullOptions::default()
        };
        let done = pull(db, &self.url, &options)?;
        let repaired = match done.fetched {
            0 => None,
            1 => Some("fetched 1 row that the window left out".to_owned()),
            rows => Some(format!("fetched {rows} rows that the window left out")),
        };
        let written = Written::of(&options.version, &done.outcome, caller);
        Ok(Pulled {
            written: written.noting(done.notices).noting(repaired),
            change_version: done.change_version,
            reloaded: done.reloaded,
            fetched: done.fetched,
        })
    }
}
