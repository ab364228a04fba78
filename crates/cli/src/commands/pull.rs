//! `strata pull`

use std::path::PathBuf;

use geostrata_edfi::{Credentials, PullOptions, pull};
use geostrata_model::{Error, Result};
use geostrata_ops::options::Change;
use geostrata_ops::reports::Written;
use serde_json::json;

use crate::context::Context;
use crate::progress::Meter;
use crate::report::Report;
use crate::show::outcome::write_report;
use crate::text::count;

const KEY: &str = "STRATA_EDFI_KEY";
const SECRET: &str = "STRATA_EDFI_SECRET";

/// Bring tables up to date with an Ed-Fi server, as one state
#[derive(clap::Args, Debug)]
#[command(after_help = format!("The secret is taken from ${SECRET}, or from --secret-file."))]
pub struct Args {
    /// The API's root, which has the discovery document
    url: String,
    /// Only these resources; may be repeated [default: all that the client may read]
    #[arg(long, value_name = "T", num_args = 1..)]
    table: Vec<String>,
    /// The client's key [default: $STRATA_EDFI_KEY]
    #[arg(long, value_name = "KEY")]
    key: Option<String>,
    /// A file that holds the client's secret
    #[arg(long, value_name = "FILE")]
    secret_file: Option<PathBuf>,
    /// Read everything again, and delete the rows that the server does not have
    #[arg(long)]
    full: bool,
    /// Read this many change versions again, to catch a server's late commits
    #[arg(long, value_name = "N", default_value_t = 0)]
    overlap: u64,
    /// The documents to ask for at a time
    #[arg(long, value_name = "N", default_value_t = PullOptions::default().page_size)]
    page_size: usize,
    /// How often to repeat a request that fails, with waits that double
    #[arg(long, value_name = "N", default_value_t = PullOptions::default().retries)]
    retries: u32,
    /// Talk to another machine without encryption
    #[arg(long)]
    allow_http: bool,
    #[command(flatten)]
    to: Change,
}

impl Args {
    fn credentials(&self) -> Result<Option<Credentials>> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let secret = match &self.secret_file {
            Some(path) => {
                let text = std::fs::read_to_string(path);
                Some(text.map_err(|cause| Error::io("read", path, cause))?.trim().to_owned())
            }
            None => variable(SECRET),
        };
        match (self.key.clone().or_else(|| variable(KEY)), secret) {
            (Some(key), Some(secret)) => Ok(Some(Credentials { key, secret })),
            (None, None) => Ok(None),
            _ => Err(Error::invalid("a key and a secret go together")
                .with_hint(format!("set ${KEY} and ${SECRET}"))),
        }
    }
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    let db = context.open()?;
    let options = PullOptions {
        credentials: args.credentials()?,
        version: db.version(args.to.version.as_deref().unwrap_or("default"))?.name,
        tables: args.table,
        full: args.full,
        overlap: args.overlap,
        page_size: args.page_size,
        retries: args.retries,
        allow_http: args.allow_http,
        message: args.to.message.message,
        ..PullOptions::default()
    };
    let _meter = Meter::new("Pulling");
    let pulled = pull(&db, &args.url, &options)?;
    let (reached, fetched) = (pulled.change_version, pulled.fetched);
    let repaired = (fetched > 0)
        .then(|| format!("fetched {} that the window left out", count(fetched, "row")));
    Ok(write_report(&Written::whole(&options.version, &pulled.outcome))
        .with(json!({ "change_version": reached, "reloaded": pulled.reloaded, "fetched": fetched }))
        .line(format!("At the server's change version {reached}"))
        .notices(pulled.notices.into_iter().chain(repaired)))
}
