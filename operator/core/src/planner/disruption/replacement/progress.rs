//! Follows a replacement from its order until the new node is ready.

use jiff::{SignedDuration, Timestamp};

use super::{must_move, total_requests};
use crate::{
    model::{Node, Pod, after},
    node_group::{Group, MemberState},
    plan::{Inputs, pending_removals::Replacement},
    scheduler::admits,
    settings::Consolidation,
};

/// How far the API server's clock may be behind ours.
pub(crate) const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(10);
/// How long the increase may take to show in the group's target.
const ORDER_TIME: SignedDuration = SignedDuration::from_mins(2);
/// How long the old node's drain may take to start, beyond the time that the new node has to become usable.
const START_TIME: SignedDuration = SignedDuration::from_mins(5);

/// Whether a node has joined since the order that can take the pods of the old one.
pub(crate) fn has_arrived(replacement: &Replacement, old_node: &Node, inputs: &Inputs) -> bool {
    let Some(group) = inputs.node_groups.group(&replacement.group) else { return false };
    let all_have_come =
        group.target >= replacement.ready_nodes && group.upcoming == 0 && group.count(MemberState::Starting) == 0;
    if !all_have_come && group.count(MemberState::Ready) < replacement.ready_nodes {
        return false;
    }
    let pods = inputs.cluster.node_pods(&old_node.name).pods.iter().map(|pod| &**pod);
    let moving: Vec<&Pod> = pods.filter(|pod| must_move(pod, inputs)).collect();
    let requests = total_requests(&moving, inputs);
    for member in group.members.iter().filter(|member| member.state == MemberState::Ready) {
        let Some(node) = member.node.as_ref().and_then(|name| inputs.cluster.node(name)) else { continue };
        if after(node.created, CLOCK_SKEW) < replacement.ordered_at {
            continue;
        }
        let mut room = node.allocatable.clone();
        // The group may have been grown for pending pods as well. While more nodes are to come, one that those pods
        // have filled is not ours.
        if !all_have_come {
            room -= &inputs.cluster.node_pods(&node.name).requested;
        }
        if requests.fits_in(&room) && moving.iter().all(|pod| admits(node, &pod.class.constraints)) {
            return true;
        }
    }
    false
}

/// Whether the replacement is still wanted, and can still come about.
pub(crate) fn is_alive(replacement: &Replacement, old_node: &Node, old_group: &Group, inputs: &Inputs) -> bool {
    let Some(new_group) = inputs.node_groups.group(&replacement.group) else { return false };
    let is_wanted = old_group.scale_down.consolidation == Consolidation::Replace
        && new_group.policy.priority >= old_group.policy.priority;
    // The drains of several nodes that one replaces may have to take turns at a PodDisruptionBudget.
    let waits_since = replacement.last_progress.unwrap_or(replacement.ordered_at);
    if !is_wanted || inputs.now >= drain_deadline(waits_since, new_group) {
        return false;
    }
    let is_ordered =
        new_group.target >= replacement.ready_nodes || inputs.now < after(replacement.ordered_at, ORDER_TIME);
    (is_ordered && new_group.blocked.is_none()) || has_arrived(replacement, old_node, inputs)
}

/// When a drain should have begun, if a node of this group was ordered for it at that time.
pub(crate) fn drain_deadline(ordered_at: Timestamp, group: &Group) -> Timestamp {
    let ready_by = after(ordered_at, group.policy.scale_up.max_node_provision_time);
    after(ready_by, START_TIME)
}
