//! What the planner and the actuator tell each other about the drains in progress. Neither imports the other.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{Removal, UnremovableReason};
use crate::model::{DisruptionReason, Name, Pod, Uid};

/// The drains in progress, by node.
pub(crate) type DrainsInProgress<'a> = BTreeMap<&'a Name, DrainInProgress<'a>>;

/// A drain as the planner sees it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct DrainInProgress<'a> {
    pub reason: DisruptionReason,
    /// Whether the node has workload pods to evict, and so counts against the drain budgets.
    pub evicts_workloads: bool,
    pub review: Review<'a>,
    /// The pods that passed the last review.
    pub approved_pods: &'a [Pod],
    /// Whether the actuator is about to undo the drain.
    pub is_called_off: bool,
}

/// A node is chosen by what the watch shows. Once it is tainted, the planner reviews it again with the pods that the
/// API server itself lists, and no pod is evicted before that.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Review<'a> {
    /// The node is still being tainted, or its pods listed.
    NotYetDue,
    /// The API server has listed these pods, and the drain waits for the planner.
    Due(&'a [Pod]),
    /// The drain may evict.
    Passed,
}

impl DrainInProgress<'_> {
    pub(crate) fn is_past_review(&self) -> bool {
        matches!(self.review, Review::Passed)
    }

    /// Whether this pod passed the last review.
    pub(crate) fn has_approved(&self, pod: &Pod) -> bool {
        self.approved_pods.iter().any(|approved| approved.uid == pod.uid)
    }
}

/// What a plan decides about the drains in progress.
#[derive(Debug, Default)]
pub(crate) struct DrainDecisions {
    /// The nodes that have passed their review.
    pub approved: Vec<Name>,
    /// The nodes that must stay after all. A node that is approved too is still called off.
    pub called_off: Vec<(Name, UnremovableReason)>,
    /// The pods that are not evicted in the order of their priority.
    pub eviction_order: FxHashMap<Uid, Turn>,
}

/// An exception to the order of priority in which a drain evicts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Turn {
    /// The pod goes now, because a pod of lower priority waits for it to be scheduled.
    Early,
    /// The pod waits until pods that are harder to place have been scheduled or, on an interrupted node, for room.
    Later,
}

/// What has become of a drain. The planner's timers and pauses follow from these.
#[derive(Debug)]
pub(crate) enum DrainEvent {
    /// A drain waits for its review, so the next plan is due now.
    AwaitsReview,
    /// The node is confirmed empty and may be terminated. This is repeated at every step until its instance is leaving.
    Drained(Removal),
    /// The node is gone, is being terminated, or is no longer ours.
    Ended(Name),
    /// The node has been put back in service.
    Undone { node: Name, undo: Undo },
}

/// Why a node is put back in service, in words for users.
#[derive(Debug)]
pub(crate) enum Undo {
    /// The reason for the drain no longer holds.
    Outdated(String),
    /// Something went wrong, so the node is left alone for a while.
    Failed(String),
    /// Pods have been moved in vain, so the node is left alone for longer each time.
    NoRoom(String),
}

impl Undo {
    pub(crate) fn message(&self) -> &str {
        let (Self::Outdated(message) | Self::Failed(message) | Self::NoRoom(message)) = self;
        message
    }
}
