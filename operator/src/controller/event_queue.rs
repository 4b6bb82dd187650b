//! Sends events, one at a time and at a bounded rate. They are a courtesy: one that cannot be sent is dropped.

use k8s_openapi::api::events::v1::Event;
use tokio::{sync::mpsc, time::sleep};
use tracing::warn;

use crate::client::{ApiError, ApiServer, Backoff, RateLimiter, post_params, request};

/// Events that may wait here. It is short, so that a decision's event never waits long behind those of pods.
const WAITING: usize = 50;
const PER_SECOND: u32 = 25;
/// Tries at one event while the API server is in trouble.
const TRIES: usize = 3;

/// The loop's end of the queue.
pub(super) struct EventQueue(mpsc::Sender<Event>);

impl EventQueue {
    /// An empty queue, and the task that sends what is put into it.
    pub(super) fn new(api: ApiServer) -> (Self, impl Future<Output = ()> + Send) {
        let (queue, mut events) = mpsc::channel(WAITING);
        let sender = async move {
            let (lane, mut complained) = (RateLimiter::new(1, PER_SECOND, 2 * PER_SECOND), false);
            while let Some(event) = events.recv().await {
                let _turn = lane.turn().await;
                let outcome = send(&api, &event).await;
                if let (Err(error), false) = (&outcome, complained) {
                    warn!(%error, "cannot create an event; dropping it, and any more that fail");
                }
                complained = outcome.is_err();
            }
        };
        (Self(queue), sender)
    }

    /// How many more events fit.
    pub(super) fn capacity(&self) -> usize {
        self.0.capacity()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.capacity() == WAITING
    }

    /// Queues an event, or drops it if there is no room.
    pub(super) fn push(&self, event: Event) {
        let _ = self.0.try_send(event);
    }
}

async fn send(api: &ApiServer, event: &Event) -> Result<(), ApiError> {
    let events = api.namespaced(event.metadata.namespace.as_deref().unwrap_or("default"));
    let mut backoff = Backoff::default();
    for _ in 1..TRIES {
        match request(events.create(&post_params(), event)).await {
            Err(error) if matches!(error.code(), None | Some(429 | 500..)) => sleep(backoff.next_delay()).await,
            outcome => return outcome.map(drop),
        }
    }
    request(events.create(&post_params(), event)).await.map(drop)
}
