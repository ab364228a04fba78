//! Listening, and stopping.

use std::net::SocketAddr;

use axum::serve::ListenerExt;
use geostrata_core::Database;
use geostrata_model::{Error, ErrorKind, Result};
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;

use crate::{App, Config};

/// A running server. Dropping it stops it, once the requests under way have been answered.
pub struct Server {
    app: App,
    address: SocketAddr,
    runtime: Runtime,
    serving: JoinHandle<()>,
}

impl Server {
    /// Starts serving a database, on threads of its own.
    pub fn start(db: Database, config: Config) -> Result<Self> {
        let wanted = config.listen;
        let failed =
            |cause| Error::new(ErrorKind::Io, format!("cannot listen on {wanted}")).because(cause);
        let (app, runtime) = (App::new(db, config)?, Runtime::new().map_err(failed)?);
        let listener = runtime.block_on(tokio::net::TcpListener::bind(wanted)).map_err(failed)?;
        let address = listener.local_addr().map_err(failed)?;
        let (router, mut stopping) = (app.router(), app.stopping.subscribe());
        let serving = runtime.spawn(async move {
            let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
            let stopped = async move { drop(stopping.wait_for(|&stopping| stopping).await) };
            drop(axum::serve(listener, router).with_graceful_shutdown(stopped).await);
        });
        Ok(Self { app, address, runtime, serving })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.app.stopping.send_replace(true);
        drop(self.runtime.block_on(&mut self.serving));
    }
}

/// The link that signs a browser in with a code, for the server at `url`.
pub fn sign_in_link(url: &str, code: &geostrata_access::Issued) -> String {
    format!("{}/sign-in?code={}", url.trim_end_matches('/'), code.token.reveal())
}
