//! Listening, and stopping.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use geostrata_core::Database;
use geostrata_model::{Error, ErrorKind, Result};
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;

use crate::jobs::Scheduler;
use crate::ops::{Door, Peer};
use crate::{App, Config, sign_in_link};

/// How often sessions let go of what they remember, and so of files that a compress has deleted.
const FORGET_EVERY: Duration = Duration::from_secs(600);

/// A running server. Dropping it [stops](Self::stop) it.
pub struct Server {
    app: App,
    address: SocketAddr,
    running: Option<(Runtime, JoinHandle<()>, Scheduler)>,
}

impl std::fmt::Debug for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut server = f.debug_struct("Server");
        server.field("address", &self.address).field("routes", &App::routes()).finish()
    }
}

impl Server {
    /// Starts serving a database and doing its jobs, on threads of its own.
    pub fn start(db: Database, config: Config) -> Result<Self> {
        let app = App::new(db.clone(), config)?;
        let (wanted, limits) = (app.config.listen, &app.config.limits);
        let failed =
            |cause| Error::new(ErrorKind::Io, format!("cannot listen on {wanted}")).because(cause);
        // A streamed answer may hold a thread for as long as its connection lasts.
        let threads = app.turns.threads() + limits.connections;
        let runtime =
            Builder::new_multi_thread().enable_all().max_blocking_threads(threads).build();
        let runtime = runtime.map_err(failed)?;
        let listener = runtime.block_on(tokio::net::TcpListener::bind(wanted)).map_err(failed)?;
        let address = listener.local_addr().map_err(failed)?;
        let scheduler = Scheduler::start(&db, &app)?;

        let (door, mut stopping) = (Door::new(listener, &app), app.stopping.subscribe());
        let service = app.router().into_make_service_with_connect_info::<Peer>();
        let serving = runtime.spawn(async move {
            let stopped = async move { drop(stopping.wait_for(|&stopping| stopping).await) };
            drop(axum::serve(door, service).with_graceful_shutdown(stopped).await);
        });
        let forgetful = app.clone();
        runtime.spawn(async move {
            loop {
                tokio::time::sleep(FORGET_EVERY).await;
                forgetful.gate.forget();
            }
        });
        tracing::info!(%address, "listening");
        Ok(Self { app, address, running: Some((runtime, serving, scheduler)) })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Where clients find it: `public_url`, or else its address as this machine reaches it.
    pub fn url(&self) -> String {
        let mut address = self.address;
        if address.ip().is_unspecified() {
            let (v4, v6) = (std::net::Ipv4Addr::LOCALHOST, std::net::Ipv6Addr::LOCALHOST);
            address.set_ip(if address.is_ipv4() { v4.into() } else { v6.into() });
        }
        self.app.config.public_url.clone().unwrap_or_else(|| format!("http://{address}"))
    }

    /// While no account has a secret, a link that signs a browser in as an admin.
    pub fn first_sign_in(&self) -> Result<Option<String>> {
        Ok(self.app.gate.first_sign_in()?.map(|code| sign_in_link(&self.url(), &code)))
    }

    /// Takes no more requests, and waits up to `shutdown_time` for the requests and jobs that are
    /// under way. Returns whether they all ended.
    pub fn stop(&mut self) -> bool {
        let Some((runtime, serving, scheduler)) = self.running.take() else { return true };
        tracing::info!("stopping");
        let deadline = Instant::now() + self.app.config.shutdown_time;
        let left = || deadline.saturating_duration_since(Instant::now());
        self.app.stopping.send_replace(true);
        scheduler.halt();
        let answered = runtime.block_on(async { tokio::time::timeout(left(), serving).await });
        // A write that has had its turn goes on when its client has left.
        let turns = &self.app.turns;
        let written =
            runtime.block_on(async { tokio::time::timeout(left(), turns.written()).await });
        runtime.shutdown_timeout(left());
        let ended = scheduler.wait(deadline) && answered.and(written).is_ok() && turns.are_free();
        if ended {
            tracing::info!("stopped");
        } else {
            tracing::warn!("stopped with work under way; each write is stored whole or not at all");
        }
        ended
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}
