//! The count of the messages from interruption queues.

use nodetide_core::model::InterruptionKind;
use prometheus_client::{
    metrics::{counter::Counter, family::Family},
    registry::Registry,
};

use super::Labels;

/// What became of a message. Where it names several instances, the last of these that applies to any is its outcome.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum MessageOutcome {
    /// It could not be understood.
    Unreadable,
    /// It tells of no interruption.
    Ignored,
    /// It is about no managed node.
    Foreign,
    /// It is about a time that is over.
    Stale,
    /// The node had the notice already.
    Repeated,
    /// The notice was put on the node.
    Recorded,
    /// It stays in the queue, because it is too early to tell whose instance it is about.
    Deferred,
    /// It stays in the queue, because the node could not be annotated.
    Failed,
}

#[derive(Debug)]
pub(super) struct QueueMessages(Family<Labels, Counter>);

impl QueueMessages {
    pub(super) fn new(registry: &mut Registry) -> Self {
        let family = Family::default();
        registry.register("nodetide_interruption_messages", "Messages from interruption queues", family.clone());
        let messages = Self(family);
        // Prometheus's `increase()` misses the first value of a series, and a warning is rare.
        messages.add(Some(InterruptionKind::SpotInterruption), MessageOutcome::Recorded, 0);
        messages
    }

    pub(super) fn add(&self, kind: Option<InterruptionKind>, outcome: MessageOutcome, count: u64) {
        let outcome = match outcome {
            MessageOutcome::Unreadable => "unreadable",
            MessageOutcome::Ignored => "ignored",
            MessageOutcome::Foreign => "foreign",
            MessageOutcome::Stale => "stale",
            MessageOutcome::Repeated => "repeated",
            MessageOutcome::Recorded => "recorded",
            MessageOutcome::Deferred => "deferred",
            MessageOutcome::Failed => "failed",
        };
        let kind = kind.map_or("Other", InterruptionKind::as_str);
        self.0.get_or_create(&vec![("kind", kind.to_owned()), ("outcome", outcome.to_owned())]).inc_by(count);
    }
}
