//! Connections: how many there are, and how long a client may keep one waiting.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use axum::extract::connect_info::Connected;
use axum::serve::{IncomingStream, Listener};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, Sleep, sleep, timeout};

use crate::App;

/// How long what a client still sends is read after its connection has ended.
const LINGER: Duration = Duration::from_secs(5);

/// Accepts connections while there is room. The others wait in the system's queue.
pub(crate) struct Door {
    listener: TcpListener,
    room: Arc<Semaphore>,
    app: App,
}

/// The other end of a connection.
#[derive(Clone, Debug)]
pub(crate) struct Peer {
    pub address: SocketAddr,
    answering: Arc<AtomicUsize>,
    closes_at_once: Arc<AtomicBool>,
}

/// While this lives, the client is waiting for the server.
pub(crate) struct Answering(Arc<AtomicUsize>);

/// A stream that fails once its client has taken too long to send a request or to take an answer.
pub(crate) struct Connection {
    open: Option<(TcpStream, OwnedSemaphorePermit)>,
    peer: Peer,
    app: App,
    timer: Pin<Box<Sleep>>,
    /// Since when it has been the client's turn. What it sends does not count until it is a request.
    since: Instant,
    write_blocked: bool,
}

impl Door {
    pub fn new(listener: TcpListener, app: &App) -> Self {
        let room = Arc::new(Semaphore::new(app.config.limits.connections));
        Self { listener, room, app: app.clone() }
    }
}

impl Listener for Door {
    type Io = Connection;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Connection, SocketAddr) {
        let place = self.room.clone().acquire_owned().await.expect("the room is never closed");
        let (stream, address) = Listener::accept(&mut self.listener).await;
        drop(stream.set_nodelay(true));
        self.app.monitor.connections.inc();
        let connection = Connection {
            open: Some((stream, place)),
            peer: Peer { address, answering: Arc::default(), closes_at_once: Arc::default() },
            app: self.app.clone(),
            timer: Box::pin(sleep(self.app.config.limits.client_time)),
            since: Instant::now(),
            write_blocked: false,
        };
        (connection, address)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }
}

impl Connected<IncomingStream<'_, Door>> for Peer {
    fn connect_info(stream: IncomingStream<'_, Door>) -> Self {
        stream.io().peer.clone()
    }
}

impl Peer {
    /// Says that the last request has been read whole, so the connection need not linger.
    pub fn close_at_once(&self) {
        self.closes_at_once.store(true, Ordering::Relaxed);
    }

    pub fn answering(&self) -> Answering {
        self.answering.fetch_add(1, Ordering::Relaxed);
        Answering(self.answering.clone())
    }
}

impl Drop for Answering {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Connection {
    fn stream(&mut self) -> Pin<&mut TcpStream> {
        Pin::new(&mut self.open.as_mut().expect("it is open until it is dropped").0)
    }

    /// What an operation that cannot go on yet comes to.
    fn wait<T>(&mut self, context: &mut Context<'_>) -> Poll<io::Result<T>> {
        let patience = self.app.config.limits.client_time;
        while self.timer.as_mut().poll(context).is_ready() {
            if !self.write_blocked && self.peer.answering.load(Ordering::Relaxed) > 0 {
                self.since = Instant::now();
            }
            if self.since.elapsed() >= patience {
                return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
            }
            self.timer.as_mut().reset(self.since + patience);
        }
        Poll::Pending
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        match self.stream().poll_read(context, buffer) {
            Poll::Pending => self.wait(context),
            ready => ready,
        }
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = self.stream().poll_write_vectored(context, slices);
        if written.is_ready() || !self.write_blocked {
            self.since = Instant::now();
        }
        self.write_blocked = written.is_pending();
        if self.write_blocked { self.wait(context) } else { written }
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream().poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream().poll_shutdown(context)
    }
}

impl Drop for Connection {
    /// Closing with a refused body unread would reset the connection, and lose the refusal.
    fn drop(&mut self) {
        self.app.monitor.connections.dec();
        if self.peer.closes_at_once.load(Ordering::Relaxed) {
            return;
        }
        let runtime = tokio::runtime::Handle::try_current();
        let (Some((mut stream, place)), Ok(runtime)) = (self.open.take(), runtime) else { return };
        runtime.spawn(async move {
            let _place = place;
            timeout(LINGER, drain(&mut stream)).await
        });
    }
}

async fn drain(stream: &mut TcpStream) -> io::Result<()> {
    drop(std::future::poll_fn(|context| Pin::new(&mut *stream).poll_shutdown(context)).await);
    let mut scrap = vec![0; 16 << 10];
    loop {
        let mut buffer = ReadBuf::new(&mut scrap);
        std::future::poll_fn(|context| Pin::new(&mut *stream).poll_read(context, &mut buffer))
            .await?;
        if buffer.filled().is_empty() {
            return Ok(());
        }
    }
}
