//! What one drain can see and change in one step.

use jiff::Timestamp;
use rustc_hash::{FxHashMap, FxHashSet};

use super::releases::Releases;
use crate::{
    actuator::{calls::Effects, marks::MarkWriter},
    eviction::{RecentEvictions, bindings::Bindings, successors::Successor},
    model::{Attachment, DisruptionReason, Name, Node, Pod, Uid},
    node_group::{Group, Member},
    plan::{Halt, Inputs, drains::Turn, marks::Marks, pending_removals::DueTimer},
};

/// The calls that await a reply. They are kept apart from the drains, because a call can outlive the drain that made
/// it.
#[derive(Debug, Default)]
pub(super) struct DrainCalls {
    /// The nodes whose pods are being listed.
    pub pod_lists: FxHashSet<Name>,
    /// The pods that are being evicted, each with its node.
    pub evictions: FxHashMap<Uid, Name>,
}

/// All that a drain sees and touches in one step.
pub(super) struct DrainContext<'a> {
    pub inputs: &'a Inputs<'a>,
    pub node: &'a Node,
    pub group: &'a Group,
    pub member: &'a Member,
    /// Why nothing in the cluster may be removed, if that is so.
    pub halt: Option<Halt<'a>>,
    pub bindings: &'a Bindings<'a>,
    /// The node's VolumeAttachments.
    pub attachments: &'a [&'a Attachment],
    /// The successors that have no node yet, of all drains and rollouts.
    pub successors: &'a [Successor<'a>],
    /// The annotations that the planner wants on the node.
    pub annotations: Marks,
    /// Why the node must go even if it is needed, if it must.
    pub due: Option<&'a DueTimer>,
    pub eviction_order: &'a FxHashMap<Uid, Turn>,
    pub mark_writer: &'a mut MarkWriter,
    pub recent_evictions: &'a mut RecentEvictions,
    pub in_flight: &'a mut DrainCalls,
    pub releases: &'a mut Releases,
    pub effects: &'a mut Effects,
}

impl<'a> DrainContext<'a> {
    /// Whether this time has come. If it has not, asks for a step when it does.
    pub(super) fn is_due_or_wake_at(&mut self, time: Timestamp) -> bool {
        if self.inputs.now < time {
            self.effects.wake_by(time);
            return false;
        }
        true
    }

    /// Whether `forceAfter` has passed, so that neither a pod nor its PodDisruptionBudget holds the node.
    pub(super) fn is_forced(&self) -> bool {
        self.due.is_some_and(|due| due.is_forced(&self.group.policy, self.inputs.now))
    }

    /// Whether the cloud is about to take the node. Its drain then moves every pod that may go, and is never undone for
    /// the sake of one that may not.
    pub(super) fn is_interrupted(&self) -> bool {
        self.due.is_some_and(|due| due.reason == DisruptionReason::Interrupted)
    }

    /// The pods that the watch shows on the node.
    pub(super) fn watched_pods(&self) -> impl Iterator<Item = &'a Pod> + Clone + use<'a> {
        self.inputs.cluster.node_pods(&self.node.name).pods.iter().map(|pod| &**pod)
    }
}
