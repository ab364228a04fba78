//! `strata serve`

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::time::Duration;

use geostrata_access::Role;
use geostrata_model::Result;
use geostrata_server::{Config, Server, parse_listen};
use serde_json::json;

use crate::context::Context;
use crate::report::{Report, Status};
use crate::running::cancel_on_interrupt;
use crate::text::{Line, STRONG};

/// Serve the database over HTTP, and run its scheduled jobs
#[derive(clap::Args, Debug)]
#[command(after_help = "Ctrl-C or SIGTERM stops it once the requests under way are answered.")]
pub struct Args {
    /// The address to listen on; port 0 takes any that is free [default: 127.0.0.1:8765]
    #[arg(long, value_name = "HOST:PORT", value_parser = parse_listen)]
    listen: Option<SocketAddr>,
    /// A TOML file of settings, limits and jobs; the other options override it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The address that clients use, if a proxy stands in between
    #[arg(long, value_name = "URL")]
    public_url: Option<String>,
    /// Let in callers without credentials, with this role
    #[arg(long, value_name = "ROLE")]
    anonymous: Option<Anonymous>,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum Anonymous {
    Reader,
    Editor,
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    let db = context.open()?;
    let mut config = args.config.as_deref().map_or_else(|| Ok(Config::default()), Config::read)?;
    config.listen = args.listen.unwrap_or(config.listen);
    config.public_url = args.public_url.or(config.public_url);
    config.anonymous = match args.anonymous {
        Some(Anonymous::Reader) => Some(Role::Reader),
        Some(Anonymous::Editor) => Some(Role::Editor),
        None => config.anonymous,
    };
    let (notices, stop, log) = (notices(&config), cancel_on_interrupt()?, config.log.start()?);
    let mut server = Server::start(db, config)?;

    let (url, link) = (server.url(), server.first_sign_in()?);
    let report = Report::new(json!({ "url": url, "listen": server.address(), "sign_in": link }))
        .line(Line::from("Serving at ").add(STRONG, &url))
        .lines(link.map(|link| Line::from("Sign in as admin, once: ").add(STRONG, link)));
    report.notices(notices).print(context.form);
    while !stop.load(Ordering::Relaxed) {
        std::thread::sleep(Duration::from_millis(50));
    }
    let status = if server.stop() { Status::Done } else { Status::Failed };
    drop(log);
    // The one report has been printed.
    std::process::exit(status as i32)
}

fn notices(config: &Config) -> Vec<&'static str> {
    let secured = config.public_url.as_ref().is_some_and(|url| url.starts_with("https:"));
    let plain = "secrets and data cross the network unencrypted; put a TLS proxy in front";
    let open = match config.anonymous {
        None => None,
        Some(Role::Reader) => Some("whoever reaches the server can read without credentials"),
        Some(_) => Some("whoever reaches the server can edit without credentials"),
    };
    (!config.listen.ip().is_loopback() && !secured)
        .then_some(plain)
        .into_iter()
        .chain(open)
        .collect()
}
