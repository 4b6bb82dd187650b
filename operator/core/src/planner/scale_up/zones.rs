//! Stops buying in a group that spans zones when its last node went to a zone that the pods cannot use.

use super::{equivalence::PodEquivalenceGroup, supply::Supply};
use crate::{
    model::Role,
    node_group::MemberState,
    planner::destinations::may_take_pods,
    scheduler::{FilterFailure, Simulation},
};

/// Rules out, for each demand, the groups whose newest node came after it and stands empty for being in the wrong
/// zone. The cloud picks the zone, and would most likely pick that one again.
pub(super) fn note_misses(supply: &Supply, simulation: &mut Simulation, demands: &mut [PodEquivalenceGroup]) {
    let (cluster, node_groups) = (supply.inputs.cluster, supply.inputs.node_groups);
    for (at, group) in node_groups.groups.iter().enumerate() {
        if demands.is_empty() || group.description.zone_labels.len() < 2 {
            continue;
        }
        let ready = group.members.iter().filter(|member| member.state == MemberState::Ready);
        let nodes = ready.filter_map(|member| cluster.node(member.node.as_ref()?));
        let Some(newest) = nodes.max_by_key(|node| node.created) else { continue };
        let Some(index) = simulation.find(&newest.name) else { continue };
        let is_empty = cluster.node_pods(&newest.name).pods.iter().all(|pod| pod.class.role != Role::Workload);
        if !is_empty || !may_take_pods(node_groups, simulation.node(index)) {
            continue;
        }
        for demand in demands.iter_mut().filter(|demand| demand.since < newest.created) {
            // What is wrong with the node itself is for the account of purchases to find.
            let is_located_badly =
                |misfit| !matches!(misfit, FilterFailure::Taint(_) | FilterFailure::Insufficient { .. });
            if simulation.check(&demand.class, index).is_err_and(is_located_badly) {
                demand.missed_zone.push(at);
            }
        }
    }
}
