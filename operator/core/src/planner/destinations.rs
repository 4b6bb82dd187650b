//! Which nodes a plan may put pods on. Taints alone do not settle that, since a pod may tolerate them all.

use crate::{
    model::{DRAINING_TAINT, Node},
    node_group::{MemberState, NodeGroups},
};

/// Whether pending pods and headroom can count on a node.
pub(crate) fn may_take_pods(node_groups: &NodeGroups, node: &Node) -> bool {
    is_schedulable(node) && !matches!(state(node_groups, node), Some(MemberState::Stuck | MemberState::Leaving))
}

/// Whether running pods may be evicted on the strength of a node's room. That asks for more: a node of ours must be
/// usable now, so that no node is removed because of one that was just bought. And its zone must be sound.
pub(crate) fn may_take_evicted_pods(node_groups: &NodeGroups, node: &Node) -> bool {
    is_schedulable(node)
        && matches!(state(node_groups, node), None | Some(MemberState::Ready))
        && node_groups.trouble_at(node).is_none()
}

fn is_schedulable(node: &Node) -> bool {
    node.ready && !node.unschedulable && node.taint(DRAINING_TAINT).is_none()
}

fn state(node_groups: &NodeGroups, node: &Node) -> Option<MemberState> {
    node_groups.member(&node.name).map(|(_, member)| member.state)
}
