//! Stops buying in a group that spans zones when its last node went to a zone that the pods cannot use.
//!
//! The cloud picks the zone, and would most likely pick the same one again.

use super::{equivalence::PodEquivalenceGroup, options::spans_zones};
use crate::{
    model::{Node, Role},
    node_group::{Group, MemberState},
    plan::Inputs,
    planner::destinations::may_take_pods,
    scheduler::{FilterFailure, Simulation},
};

/// Rules out, for each pod group, the groups whose newest node came after the pods and is empty because of where it is.
pub(super) fn note_wrong_zones(inputs: &Inputs, simulation: &mut Simulation, pod_groups: &mut [PodEquivalenceGroup]) {
    if pod_groups.is_empty() {
        return;
    }
    for (index, group) in inputs.node_groups.indexed().filter(|(_, group)| spans_zones(group)) {
        let Some(newest) = newest_node_if_unused(inputs, group) else { continue };
        let Some(node) = simulation.find(&newest.name) else { continue };
        for pod_group in pod_groups.iter_mut().filter(|pod_group| pod_group.first_created < newest.created) {
            match simulation.check(&pod_group.class, node) {
                // These are faults of the node itself, which the account of purchases finds.
                Ok(()) | Err(FilterFailure::Taint(_) | FilterFailure::Insufficient { .. }) => {}
                Err(_) => pod_group.in_wrong_zone.push(index),
            }
        }
    }
}

/// The group's newest ready node, if it is open to pods and yet has no workload.
fn newest_node_if_unused<'a>(inputs: &Inputs<'a>, group: &Group) -> Option<&'a Node> {
    let ready = group.members.iter().filter(|member| member.state == MemberState::Ready);
    let nodes = ready.filter_map(|member| inputs.cluster.node(member.node.as_ref()?));
    let newest = nodes.max_by_key(|node| node.created)?;
    let is_empty = inputs.cluster.node_pods(&newest.name).pods.iter().all(|pod| pod.class.role != Role::Workload);
    (is_empty && may_take_pods(inputs.node_groups, newest)).then_some(newest)
}
