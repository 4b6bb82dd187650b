//! Polls one queue for as long as it is in the config, and reports whether that works.

use std::{sync::Arc, time::Duration};

use nodetide_provider::{CloudError, CloudErrorKind, InterruptionQueue, Poll, QueueMessage};
use tokio::{
    sync::mpsc,
    task::JoinSet,
    time::{Instant, sleep, sleep_until},
};
use tracing::{info, warn};

use super::{
    QueueEvent,
    message::{MessageHandler, REDELIVER_AFTER},
};
use crate::{client::Backoff, controller::Shared};

/// How long a poll waits for a message. It leaves room within the 20 s after which providers give a request up.
const LONG_POLL: Duration = Duration::from_secs(15);
/// The least time from one poll that finds nothing to the next, in case something on the way cuts the wait short.
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(200);
/// Messages that are handled at once. Beyond it, the others stay in the queue.
const MAX_IN_HAND: usize = 100;

/// The reader of one queue.
pub(in crate::controller) struct QueueReader {
    handler: Arc<MessageHandler>,
    /// Each of these ends with how its message's deletion went, if it came to that.
    in_hand: JoinSet<Option<Result<(), CloudError>>>,
    backoff: Backoff,
}

/// What is wrong with a queue. Each is the first error of its run, since later ones differ in their request id.
#[derive(Debug, Clone, Default, PartialEq)]
struct Problems {
    receiving: Option<CloudError>,
    deleting: Option<CloudError>,
}

impl QueueReader {
    pub(in crate::controller) fn new(
        shared: Arc<Shared>,
        queue: InterruptionQueue,
        events: mpsc::Sender<QueueEvent>,
    ) -> Self {
        let handler = Arc::new(MessageHandler { shared, queue, events });
        Self { handler, in_hand: JoinSet::new(), backoff: Backoff::default() }
    }

    /// Never ends. Dropping it leaves the messages in hand to be delivered again.
    pub(in crate::controller) async fn run(mut self) {
        let mut problems = Problems::default();
        let mut reported = None;
        loop {
            // Until the queue is known to work, a quick answer is worth more than a long wait.
            let is_known_to_work = reported.is_some() && !self.backoff.is_failing();
            let next_poll = Instant::now() + MIN_POLL_INTERVAL;
            let received = self.receive(if is_known_to_work { LONG_POLL } else { Duration::ZERO }).await;
            // One lost connection is not worth a change of status.
            let is_first_loss = is_known_to_work && received.as_ref().is_err_and(is_passing);
            if !is_first_loss {
                note(&mut problems.receiving, received.as_ref().err());
            }
            let is_empty = received.as_ref().is_ok_and(Vec::is_empty);
            let has_failed = received.is_err();
            self.handle(received.unwrap_or_default(), &mut problems).await;
            if reported.as_ref() != Some(&problems) {
                self.report(&problems).await;
                reported = Some(problems.clone());
            }
            if has_failed {
                sleep(self.backoff.next_delay()).await;
                continue;
            }
            self.backoff.reset();
            if is_empty && is_known_to_work {
                sleep_until(next_poll).await;
            }
        }
    }

    async fn receive(&self, wait: Duration) -> Result<Vec<QueueMessage>, CloudError> {
        let MessageHandler { shared, queue, .. } = &*self.handler;
        shared.providers.of(&queue.scope)?.receive(queue, Poll { wait, redeliver_after: REDELIVER_AFTER }).await
    }

    /// Gives each message a task, so that one which must wait holds up no other. Then collects those that have ended.
    async fn handle(&mut self, messages: Vec<QueueMessage>, problems: &mut Problems) {
        for message in messages {
            let handler = self.handler.clone();
            self.in_hand.spawn(async move { handler.handle(message).await });
        }
        loop {
            let is_full = self.in_hand.len() >= MAX_IN_HAND;
            let ended = if is_full { self.in_hand.join_next().await } else { self.in_hand.try_join_next() };
            let Some(ended) = ended else { return };
            if let Ok(Some(deletion)) = ended {
                note(&mut problems.deleting, deletion.as_ref().err().filter(|error| !is_passing(error)));
            }
        }
    }

    async fn report(&self, problems: &Problems) {
        let queue = self.handler.queue.clone();
        let problem = problems.receiving.as_ref().or(problems.deleting.as_ref()).map(ToString::to_string);
        match &problem {
            Some(error) => warn!(%queue, error, "an interruption queue does not work; retrying"),
            None => info!(%queue, "reading an interruption queue"),
        }
        let _ = self.handler.events.send(QueueEvent::Health { queue, problem }).await;
    }
}

fn note(problem: &mut Option<CloudError>, error: Option<&CloudError>) {
    if problem.as_ref().map(|known| known.kind) != error.map(|error| error.kind) {
        *problem = error.cloned();
    }
}

fn is_passing(error: &CloudError) -> bool {
    matches!(error.kind, CloudErrorKind::Unavailable | CloudErrorKind::Throttled(_))
}
