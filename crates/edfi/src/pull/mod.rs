//! Keeping tables in step with an Ed-Fi server.

mod follower;
mod http;
mod plan;
mod repair;
mod source;

use std::time::Duration;

use geostrata_core::{Database, Outcome};
use geostrata_model::{Error, Result};

use self::source::Source;

/// A client's key and secret.
#[derive(Clone)]
pub struct Credentials {
    /// The key, or client id.
    pub key: String,
    /// The secret.
    pub secret: String,
}

impl std::fmt::Debug for Credentials {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Credentials({}, ..)", self.key)
    }
}

/// How to [`pull()`].
#[derive(Clone, Debug)]
pub struct PullOptions {
    /// The version to change.
    pub version: String,
    /// The tables to pull. With none, all that the server lets the client read.
    pub tables: Vec<String>,
    /// None for a server that needs none.
    pub credentials: Option<Credentials>,
    /// Whether to read everything again, and delete the rows that the server does not have.
    pub full: bool,
    /// How many change versions before the position to read again, for a server whose slow
    /// transactions commit below its newest change version.
    pub overlap: u64,
    /// The documents to ask for at a time.
    pub page_size: usize,
    /// How often to repeat a request that fails in a way that may pass.
    pub retries: u32,
    /// The wait before the first repeat. Each further one doubles it.
    pub back_off: Duration,
    /// How long one request may take.
    pub timeout: Duration,
    /// Whether to talk without encryption to another machine.
    pub allow_http: bool,
    /// The state's message.
    pub message: Option<String>,
}

impl Default for PullOptions {
    fn default() -> Self {
        Self {
            version: "default".to_owned(),
            tables: Vec::new(),
            credentials: None,
            full: false,
            overlap: 0,
            page_size: 500,
            retries: 5,
            back_off: Duration::from_millis(250),
            timeout: Duration::from_secs(120),
            allow_http: false,
            message: None,
        }
    }
}

/// What a pull did.
#[derive(Clone, Debug)]
pub struct Pulled {
    /// The state that it made, and what that changed.
    pub outcome: Outcome,
    /// The server's change version that the tables have reached.
    pub change_version: u64,
    /// The tables that were read whole.
    pub reloaded: Vec<String>,
    /// How many rows were fetched one by one, since a window had left them out.
    pub fetched: u64,
    /// What was left out, and why.
    pub notices: Vec<String>,
}

/// Brings tables up to the newest change version of the Ed-Fi server whose discovery document is
/// at `url`. Tables that are missing are created from the server's metadata.
///
/// The changes become one state together with the new position, or nothing does. Other writers of
/// the version wait meanwhile.
///
/// ```no_run
/// use geostrata_edfi::{Credentials, PullOptions, pull};
///
/// let db = geostrata_core::Database::open(".strata".as_ref())?;
/// let credentials = Credentials { key: std::env::var("KEY")?, secret: std::env::var("SECRET")? };
/// let options = PullOptions { credentials: Some(credentials), ..PullOptions::default() };
/// let pulled = pull(&db, "https://ods.example.org/api", &options)?;
/// assert!(pulled.notices.is_empty());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn pull(db: &Database, url: &str, options: &PullOptions) -> Result<Pulled> {
    if options.page_size == 0 {
        return Err(Error::invalid("a page has to hold at least one document"));
    }
    db.version(&options.version)?;
    let (source, mut notices) = (Source::connect(url, options)?, Vec::new());
    let mut draft = db.edit(&options.version)?;
    // After the wait for the draft, so that no other pull has got further meanwhile.
    let newest = source.available(None)?;
    let mut followers = plan::followers(db, &mut draft, &source, &newest, &mut notices)?;

    let unmoved = draft.snapshot().clone();
    for follower in &mut followers {
        follower.change_keys(&mut draft, &source)?;
    }
    if followers.iter().any(|follower| follower.lost) {
        for follower in &mut followers {
            if follower.doubt_arrivals(&unmoved, draft.snapshot())?
                && let Some((name, position)) = &follower.reset
            {
                draft.put_entry(name, position);
            }
        }
    }
    for follower in &mut followers {
        follower.upsert(&mut draft, &source)?;
    }
    for follower in followers.iter_mut().rev() {
        follower.delete(&mut draft)?;
    }
    let fetched = repair::repair(&mut draft, &source, &mut followers, &newest, &mut notices)?;
    if let Some(position) = &newest.position {
        // A restore since the start would have mixed two histories.
        source.available(Some(position))?;
    }

    let message = format!("Pull {} up to change version {}", source.url, newest.newest);
    let outcome = draft.commit(options.message.as_ref().unwrap_or(&message))?;
    let reloaded = followers.iter().filter(|follower| follower.is_reloaded());
    let reloaded = reloaded.map(|follower| follower.resource.table.name.clone()).collect();
    Ok(Pulled { outcome, change_version: newest.newest, reloaded, fetched, notices })
}
