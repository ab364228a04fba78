//! `strata serve`

use std::net::SocketAddr;
use std::sync::atomic::Ordering;
use std::time::Duration;

use geostrata_model::Result;
use geostrata_server::{Config, Server};
use serde_json::json;

use super::load::cancel_on_interrupt;
use crate::context::Context;
use crate::report::Report;

/// Serve the database over HTTP
#[derive(clap::Args, Debug)]
pub struct Args {
    /// The address to listen on; port 0 takes any that is free [default: 127.0.0.1:8765]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<SocketAddr>,
}

pub fn run(context: &Context, args: Args) -> Result<Report> {
    let mut config = Config::default();
    config.listen = args.listen.unwrap_or(config.listen);
    let stop = cancel_on_interrupt()?;
    let server = Server::start(context.open()?, config)?;
    let url = format!("http://{}", server.address());
    Report::new(json!({ "url": url })).line(format!("Serving at {url}")).print(context.form);
    while !stop.load(Ordering::Relaxed) {
        std::thread::sleep(Duration::from_millis(50));
    }
    drop(server);
    // The one report has been printed.
    std::process::exit(0)
}
