//! The HTTP port: probes and metrics. It changes nothing, and never waits for the loop.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header},
    response::IntoResponse,
    routing::get,
};
use tokio::{net::TcpListener, time::Instant};
use tokio_util::sync::CancellationToken;
use tracing::error;

use super::Shared;
use crate::report::metrics::Metrics;

/// How long the loop may go without an iteration before it counts as stuck. At rest it has one every few seconds.
const STUCK_AFTER: Duration = Duration::from_mins(2);

/// What the probes report.
#[derive(Debug)]
pub(super) struct Health {
    last_iteration: Mutex<Instant>,
    /// Cancelled once the caches have synced. The token serves as a flag that can be awaited.
    synced: CancellationToken,
}

impl Health {
    pub(super) fn new() -> Self {
        Self { last_iteration: Mutex::new(Instant::now()), synced: CancellationToken::new() }
    }

    /// Notes that the loop is still running.
    pub(super) fn record_iteration(&self) {
        *self.last_iteration.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
    }

    /// Notes that every cache has synced, and says whether this is the first time.
    pub(super) fn set_synced(&self) -> bool {
        let is_first = !self.synced.is_cancelled();
        self.synced.cancel();
        is_first
    }

    /// Waits until every cache has synced.
    pub(super) async fn synced(&self) {
        self.synced.cancelled().await;
    }

    /// A restart cures a stuck loop. It cures no cloud and no API server, so those do not count.
    fn liveness(&self) -> (StatusCode, &'static str) {
        let idle = self.last_iteration.lock().unwrap_or_else(PoisonError::into_inner).elapsed();
        probe_response(idle < STUCK_AFTER, "the main loop is stuck\n")
    }

    fn readiness(&self) -> (StatusCode, &'static str) {
        probe_response(self.synced.is_cancelled(), "the caches have not synced; the log says why\n")
    }
}

fn probe_response(is_ok: bool, problem: &'static str) -> (StatusCode, &'static str) {
    if is_ok { (StatusCode::OK, "ok\n") } else { (StatusCode::SERVICE_UNAVAILABLE, problem) }
}

/// Serves for ever.
pub(super) async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    let routes = Router::new()
        .route("/healthz", get(async |State(shared): State<Arc<Shared>>| shared.health.liveness()))
        .route("/readyz", get(async |State(shared): State<Arc<Shared>>| shared.health.readiness()))
        .route("/metrics", get(metrics));
    if let Err(error) = axum::serve(listener, routes.with_state(shared)).await {
        error!(%error, "cannot serve HTTP");
    }
}

async fn metrics(State(shared): State<Arc<Shared>>) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, Metrics::CONTENT_TYPE)], shared.metrics.encode())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn liveness_follows_the_loop_and_readiness_the_caches() {
        let health = Health::new();
        let codes = || (health.liveness().0.as_u16(), health.readiness().0.as_u16());
        assert_eq!(codes(), (200, 503));
        health.set_synced();
        tokio::time::advance(STUCK_AFTER).await;
        assert_eq!(codes(), (503, 200));
        health.record_iteration();
        assert_eq!(codes(), (200, 200));
    }
}
