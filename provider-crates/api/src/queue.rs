//! The messages of an interruption queue, in terms that fit every cloud.

use std::time::Duration;

use nodetide_core::model::{InterruptionNotice, Name};

/// The terms of one request for messages.
#[derive(Debug, Clone, Copy)]
pub struct Poll {
    /// How long to wait while the queue is empty. It must be well under the provider's time-out for a request.
    pub wait: Duration,
    /// How soon a message comes again if it is not deleted.
    pub redeliver_after: Duration,
}

/// A message that has been received.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct QueueMessage {
    /// What deletes it.
    pub receipt: String,
    /// What it says.
    pub content: MessageContent,
}

/// What a message says.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum MessageContent {
    /// It gives notice for one or more instances.
    Notices(Vec<InstanceNotice>),
    /// It is about another account or region than the queue's.
    Foreign,
    /// It tells of no interruption, as a test message or the start of an instance does.
    Irrelevant,
    /// It is not a message that the cloud sends.
    Unreadable,
}

/// A notice, and the instance that it is for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct InstanceNotice {
    /// The instance's `node_key`.
    pub instance: Name,
    /// The notice.
    pub notice: InterruptionNotice,
}
