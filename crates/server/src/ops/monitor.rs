//! `/health` and `/metrics`.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use axum::extract::State;
use axum::http::{Method, StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use geostrata_access::Role;
use geostrata_core::Database;
use geostrata_model::Result;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::{Metric, Registry};
use serde_json::json;

use crate::{App, Audience, Problem, Reply, Visit};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

/// The values come from the server's routes and configuration, never from a request.
type Labels = Vec<(&'static str, String)>;
type Seconds = Gauge<f64, AtomicU64>;

/// What the server counts.
pub(crate) struct Monitor {
    db: Database,
    registry: Registry,
    pub connections: Gauge,
    requests: Family<Labels, Counter>,
    times: Family<Labels, Histogram, fn() -> Histogram>,
    state: Gauge,
    versions: Gauge,
    dropped: Counter,
    runs: Family<Labels, Counter>,
    running: Family<Labels, Gauge>,
    last_ok: Family<Labels, Gauge>,
    last_time: Family<Labels, Seconds>,
    last_run: Family<Labels, Gauge>,
    last_success: Family<Labels, Gauge>,
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

impl Monitor {
    pub fn new(db: Database) -> Self {
        let mut registry = Registry::with_prefix("strata");
        let all = &mut registry;
        all.register("build", "The release", Info::new([("version", env!("CARGO_PKG_VERSION"))]));
        let histogram: fn() -> Histogram = || Histogram::new(exponential_buckets(0.001, 4.0, 9));
        let times = Family::new_with_constructor(histogram);
        all.register("http_request_seconds", "The time until an answer began", times.clone());
        let started: Gauge = add(all, "start_timestamp_seconds", "When the server started");
        started.set(db.now().as_second());
        Self {
            db,
            times,
            connections: add(all, "http_connections", "Open connections"),
            requests: add(all, "http_requests", "Requests that were answered"),
            state: add(all, "newest_state", "The newest state of any version"),
            versions: add(all, "versions", "Versions, default included"),
            dropped: add(all, "log_lines_dropped", "Lines that the log's reader was too slow for"),
            runs: add(all, "job_runs", "Runs of a job that have ended"),
            running: add(all, "job_running", "Whether a job is running now"),
            last_ok: add(all, "job_last_ok", "Whether a job's last run succeeded"),
            last_time: add(all, "job_last_duration_seconds", "How long a job's last run took"),
            last_run: add(all, "job_last_run_timestamp_seconds", "When a job last ended"),
            last_success: add(all, "job_last_success_timestamp_seconds", "When it last succeeded"),
            registry,
        }
    }

    pub fn answered(&self, method: &Method, route: &str, status: StatusCode, took: Duration) {
        let method = METHODS.into_iter().find(|known| known == method).unwrap_or("other");
        let mut labels = vec![("method", method.to_owned()), ("route", route.to_owned())];
        self.times.get_or_create(&labels).observe(took.as_secs_f64());
        labels.push(("status", status.as_str().to_owned()));
        self.requests.get_or_create(&labels).inc();
    }

    pub fn job_began(&self, name: &str) {
        self.running.get_or_create(&vec![("name", name.to_owned())]).set(1);
    }

    pub fn job_ended(&self, name: &str, ok: bool, took: Duration) {
        let (mut labels, now) = (vec![("name", name.to_owned())], self.db.now().as_second());
        self.running.get_or_create(&labels).set(0);
        self.last_ok.get_or_create(&labels).set(ok.into());
        self.last_time.get_or_create(&labels).set(took.as_secs_f64());
        self.last_run.get_or_create(&labels).set(now);
        if ok {
            self.last_success.get_or_create(&labels).set(now);
        }
        labels.push(("result", if ok { "ok" } else { "failed" }.to_owned()));
        self.runs.get_or_create(&labels).inc();
    }

    fn text(&self) -> Result<String, Problem> {
        self.state.set(self.db.newest_state()?.0 as i64);
        self.versions.set(self.db.versions()?.len() as i64);
        self.dropped.inc_by(super::logs::DROPPED.swap(0, Ordering::Relaxed));
        let mut text = String::new();
        let encoded = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        encoded.map(|()| text).map_err(|error| Problem::failed(error.to_string()))
    }
}

pub(crate) fn routes() -> Router<App> {
    Router::new().route("/health", get(health)).route("/metrics", get(metrics))
}

/// Neither route waits for a turn: a busy server is still healthy, and that is when metrics count.
async fn health(State(app): State<App>) -> Reply {
    if let Err(error) = app.monitor.db.snapshot("default") {
        let mut problem =
            Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the database is unreadable");
        problem.cause = Some(error.in_full());
        return Err(problem);
    }
    Ok(Json(json!({ "status": "ok" })).into_response())
}

async fn metrics(visit: Visit) -> Reply {
    let audience = visit.app.config.metrics;
    if audience != Audience::Anyone {
        let session = visit.session()?.filter(|session| !session.is_anonymous());
        let least = if audience == Audience::Admins { Role::Admin } else { Role::Reader };
        session.ok_or_else(Problem::stranger)?.require(least)?;
    }
    Ok(([(header::CONTENT_TYPE, OPEN_METRICS)], visit.app.monitor.text()?).into_response())
}
