//! Sends Kubernetes events, one at a time and at a bounded rate. An event that cannot be sent is dropped.

use backon::Retryable;
use k8s_openapi::api::events::v1::Event;
use tokio::sync::mpsc;
use tracing::warn;

use crate::client::{ApiError, ApiServer, RateLimit, RateLimiter, post_params, request, retry_delays};

/// How many events may wait. The queue is short, so that a decision's event never waits long behind those of pods.
const QUEUE_LENGTH: usize = 50;
const RATE_LIMIT: RateLimit = RateLimit { concurrent: 1, per_second: 25, burst: 50 };
/// How often an event is sent again while the API server is in trouble.
const RETRIES: usize = 2;

/// The control loop's end of the queue.
pub(super) struct EventQueue(mpsc::Sender<Event>);

impl EventQueue {
    /// An empty queue, and the task that sends what is put into it.
    pub(super) fn new(api: ApiServer) -> (Self, impl Future<Output = ()> + Send) {
        let (sender, receiver) = mpsc::channel(QUEUE_LENGTH);
        (Self(sender), send_all(api, receiver))
    }

    /// How many more events fit.
    pub(super) fn capacity(&self) -> usize {
        self.0.capacity()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.capacity() == QUEUE_LENGTH
    }

    /// Queues an event, or drops it if the queue is full.
    pub(super) fn push(&self, event: Event) {
        let _ = self.0.try_send(event);
    }
}

async fn send_all(api: ApiServer, mut events: mpsc::Receiver<Event>) {
    let limiter = RateLimiter::new(RATE_LIMIT);
    let mut is_failing = false;
    while let Some(event) = events.recv().await {
        let _permit = limiter.acquire().await;
        let outcome = send(&api, &event).await;
        if let Err(error) = &outcome
            && !is_failing
        {
            warn!(%error, "cannot create an event; dropping it, and any more that fail");
        }
        is_failing = outcome.is_err();
    }
}

async fn send(api: &ApiServer, event: &Event) -> Result<Event, ApiError> {
    let events = api.namespaced(event.metadata.namespace.as_deref().unwrap_or("default"));
    let params = post_params();
    let create = || request(events.create(&params, event));
    let is_transient = |error: &ApiError| matches!(error.code(), None | Some(429 | 500..));
    create.retry(retry_delays().with_max_times(RETRIES)).when(is_transient).await
}
