//! Refusing a request's body that is too large or too slow.

use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::body::{Body, BodyDataStream, Bytes, HttpBody};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use futures_util::StreamExt;
use tokio::time::{Instant, timeout};

use super::Trace;
use crate::{App, Limits, Problem, Reply};

/// The most that is read from someone who has yet to show credentials.
const SIGN_IN_BYTES: usize = 16 << 10;
/// What each byte earns its sender. A slower one runs out of time.
const TIME_PER_BYTE: Duration = Duration::from_millis(1);

fn most_bytes(path: &str, limits: &Limits) -> usize {
    match path {
        "/api/session" => SIGN_IN_BYTES,
        "/api/packages" | "/api/packages/preview" | "/api/import" | "/api/apply" => limits.upload,
        _ if path.starts_with("/api/operations/") => limits.upload,
        _ if path.to_ascii_lowercase().starts_with("/oauth") => SIGN_IN_BYTES,
        _ => limits.body,
    }
}

fn too_large(most: usize) -> Problem {
    let detail = format!("the body is larger than the limit of {most} bytes");
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail)
}

struct Metered {
    chunks: BodyDataStream,
    most: usize,
    received: usize,
    patience: Duration,
    credit: Duration,
    refusal: Arc<OnceLock<Problem>>,
    trace: Arc<Trace>,
}

impl Metered {
    async fn next(mut self) -> Result<Option<(Bytes, Self)>, axum::Error> {
        let asked = Instant::now();
        let refusal = match timeout(self.credit, self.chunks.next()).await {
            Err(_) => Problem::new(StatusCode::REQUEST_TIMEOUT, "the body arrived too slowly"),
            Ok(None) => {
                self.trace.unread.store(false, Ordering::Relaxed);
                return Ok(None);
            }
            Ok(Some(chunk)) => {
                let chunk = chunk?;
                let earned = TIME_PER_BYTE * u32::try_from(chunk.len()).unwrap_or(u32::MAX);
                self.credit =
                    self.patience.min(self.credit.saturating_sub(asked.elapsed()) + earned);
                self.received += chunk.len();
                if self.received <= self.most {
                    return Ok(Some((chunk, self)));
                }
                too_large(self.most)
            }
        };
        self.refusal.get_or_init(|| refusal);
        Err(axum::Error::new("the body was refused"))
    }
}

pub(crate) async fn limit_body(State(app): State<App>, request: Request, next: Next) -> Reply {
    if request.body().is_end_stream() {
        return Ok(next.run(request).await);
    }
    let limits = &app.config.limits;
    let (most, patience) = (most_bytes(request.uri().path(), limits), limits.client_time);
    if request.body().size_hint().lower() > most as u64 {
        return Err(too_large(most));
    }
    let (refusal, trace) = (Arc::new(OnceLock::new()), Trace::of(request.extensions()).clone());
    let request = request.map(|body| {
        let (chunks, refusal) = (body.into_data_stream(), refusal.clone());
        let metered =
            Metered { chunks, most, received: 0, patience, credit: patience, refusal, trace };
        Body::from_stream(futures_util::stream::try_unfold(metered, Metered::next))
    });
    let response = next.run(request).await;
    // The handler knows only that the body broke off.
    refusal.get().filter(|_| !response.status().is_success()).cloned().map_or(Ok(response), Err)
}
