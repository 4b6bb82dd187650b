//! Reads the interruption queues, and puts each notice on its Node.
//!
//! ```text
//! queue ─► reader ─► which Node? ─► the loop
//!            └─► annotate the Node, then delete the message ─► the watch ─► the core
//! ```
//!
//! A notice is always in the queue or on its Node, so a restart loses none.

mod message;
mod reader;

use nodetide_core::{autoscaler::InstanceLookup, cloud::Scope, model::Name, settings::InterruptionQueue};
pub(super) use reader::QueueReader;
use tokio::sync::oneshot;

/// What a queue's reader tells the loop, or asks of it.
pub(super) enum QueueEvent {
    /// The queue works or, with a problem, does not.
    Health {
        queue: InterruptionQueue,
        problem: Option<String>,
    },
    Lookup(LookupRequest),
}

/// Asks what some instances are to us. Only the loop can tell, since it owns the view and the autoscaler.
pub(super) struct LookupRequest {
    pub scope: Scope,
    pub instances: Vec<Name>,
    /// Whether the cloud has begun to terminate them, so that a group that does not show it should be read again.
    pub are_terminating: bool,
    /// Takes one answer for each instance.
    pub answer: oneshot::Sender<Vec<InstanceLookup>>,
}
