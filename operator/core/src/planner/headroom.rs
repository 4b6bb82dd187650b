//! Finds room for each policy's headroom, in the same way for scale-up and scale-down so that they agree.

use std::{cmp::Reverse, collections::BTreeMap};

use super::destinations::may_take_pods;
use crate::{
    model::{Class, Effect, Name, Node},
    node_group::{Group, GroupIx, NodeGroups},
    plan::Inputs,
    scheduler::{NodeIx, Simulation},
    settings::Policy,
};

/// One entry of a policy's headroom, and the room that was found for it.
#[derive(Debug, Clone)]
pub(crate) struct Reserved {
    /// The policy that asks for it.
    pub(crate) policy: Name,
    /// The pod that stands for a replica.
    pub(crate) class: Class,
    /// The node of each replica that was placed.
    pub(crate) nodes: Vec<NodeIx>,
    /// How many replicas found no room.
    pub(crate) short: u32,
}

/// Places all headroom on its policies' usable nodes, planned ones included. Take a checkpoint first to undo it.
/// Scale-up buys for whatever this leaves short.
pub(crate) fn place_headroom(inputs: &Inputs, simulation: &mut Simulation) -> Vec<Reserved> {
    let mut all = Vec::new();
    for PolicyNodes { policy, mut nodes } in usable_nodes(inputs.node_groups, simulation) {
        // The fullest nodes come first, which leaves the emptiest free to be removed.
        nodes.sort_by_key(|&node| simulation.free(node).cpu);
        // The largest replicas come first, as they are the hardest to fit.
        let mut entries: Vec<_> = policy.headroom_at(inputs.now).collect();
        entries
            .sort_by_key(|entry| Reverse((entry.requests.extended.len(), entry.requests.cpu, entry.requests.memory)));
        for entry in entries {
            let mut reserved = Reserved {
                policy: policy.name.clone(),
                class: entry.class(),
                nodes: Vec::new(),
                short: entry.replicas,
            };
            for &node in &nodes {
                while reserved.short > 0 && entry.requests.fits_in(simulation.free(node)) {
                    simulation.place(&reserved.class, node);
                    reserved.nodes.push(node);
                    reserved.short -= 1;
                }
            }
            all.push(reserved);
        }
    }
    all
}

struct PolicyNodes<'a> {
    policy: &'a Policy,
    nodes: Vec<NodeIx>,
}

/// Each policy that has headroom, by name, with the nodes that could hold it.
fn usable_nodes<'a>(node_groups: &'a NodeGroups, simulation: &Simulation) -> Vec<PolicyNodes<'a>> {
    let mut by_name = BTreeMap::new();
    for group in node_groups.groups.iter().filter(|group| !group.policy.headroom.is_empty()) {
        by_name.insert(&group.policy.name, PolicyNodes { policy: &group.policy, nodes: Vec::new() });
    }
    if by_name.is_empty() {
        return Vec::new();
    }
    for node in simulation.nodes() {
        if let Some(group) = group_of(node_groups, simulation, node)
            && let Some(entry) = by_name.get_mut(&group.policy.name)
            && may_take_pods(node_groups, simulation.node(node))
            && !has_extra_taint(simulation.node(node), group)
        {
            entry.nodes.push(node);
        }
    }
    by_name.into_values().collect()
}

/// Whether a node has a taint that its group's template lacks. Room there is of no use to the group's pods.
pub(crate) fn has_extra_taint(node: &Node, group: &Group) -> bool {
    let usual = group.template.as_ref().map_or(&[][..], |template| &template.node.taints);
    node.taints.iter().any(|taint| taint.effect != Effect::PreferNoSchedule && !usual.contains(taint))
}

/// The group of a node, real or planned, if we manage it.
fn group_of<'a>(node_groups: &'a NodeGroups, simulation: &Simulation, node: NodeIx) -> Option<&'a Group> {
    match simulation.group(node) {
        Some(group) => Some(&node_groups[GroupIx(group)]),
        None => node_groups.member(&simulation.node(node).name).map(|(group, _)| group),
    }
}
