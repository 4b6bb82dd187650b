//! Makes up for the headroom that is short: first by calling off drains, then by buying.
//!
//! What is short is always what [`place_headroom`] says, because scale-down goes by that too.

use std::collections::BTreeMap;

use super::{
    eligibility,
    equivalence::{self, PodEquivalenceGroup},
    new_nodes::NewNodes,
    pack, reclaim, retries,
};
use crate::{
    model::{DRAINING_TAINT, Name},
    node_group::purchases::IncreaseCause,
    plan::{Inputs, ScaleUpPlan, UnremovableReason},
    planner::headroom::{Reserved, place_headroom},
    scheduler::Simulation,
};

/// How often one plan may buy. Only headroom of several shapes can still be short after the first time.
const MAX_ROUNDS: usize = 3;

/// Calls off the drains of nodes that would hold headroom which would otherwise be bought.
pub(super) fn call_off_drains(inputs: &Inputs, simulation: &mut Simulation, plan: &mut ScaleUpPlan) {
    if inputs.node_groups.groups.iter().all(|group| group.policy.headroom.is_empty()) {
        return;
    }
    let draining = reclaim::draining_nodes(inputs, simulation);
    if draining.is_empty() {
        return;
    }
    let mut short = by_policy(&short_entries(inputs, simulation));
    for node in draining {
        let name = simulation.node(node).name.clone();
        let Some((group, _)) = inputs.node_groups.member(&name) else { continue };
        let policy = &group.policy.name;
        if !short.contains_key(policy) {
            continue;
        }
        let checkpoint = simulation.checkpoint();
        simulation.untaint(node, DRAINING_TAINT);
        let short_with_node = by_policy(&short_entries(inputs, simulation));
        if short_with_node.get(policy).unwrap_or(&0) < &short[policy] {
            plan.called_off.push((name, UnremovableReason::Headroom(policy.clone())));
            short = short_with_node;
        } else {
            simulation.undo(checkpoint);
        }
    }
}

/// Buys until all headroom has room, and leaves the new nodes empty. Returns how many replicas each policy still lacks.
pub(super) fn buy(new_nodes: &mut NewNodes, simulation: &mut Simulation) -> Vec<(Name, u32)> {
    let mut short = short_entries(&new_nodes.inputs, simulation);
    for _ in 0..MAX_ROUNDS {
        if !buy_once(new_nodes, simulation, &short) {
            break;
        }
        short = short_entries(&new_nodes.inputs, simulation);
    }
    // A scheduled maximum is meant to beat headroom, so there nothing is amiss.
    let node_groups = new_nodes.inputs.node_groups;
    for group in node_groups.groups.iter().filter(|group| group.scheduled_maximum.is_some()) {
        short.retain(|entry| entry.policy != group.policy.name);
    }
    let totals = by_policy(&short).into_iter();
    totals.map(|(policy, replicas)| (policy, u32::try_from(replicas).unwrap_or(u32::MAX))).collect()
}

/// Says whether any replica got a node.
fn buy_once(new_nodes: &mut NewNodes, simulation: &mut Simulation, short: &[Reserved]) -> bool {
    let mut pod_groups: Vec<_> = short.iter().map(PodEquivalenceGroup::for_headroom).collect();
    equivalence::sort(&mut pod_groups);
    retries::note_restrictions(new_nodes, &mut pod_groups);
    let eligibility = eligibility::of_each(new_nodes, simulation, &pod_groups);
    pack::place(new_nodes, simulation, &mut pod_groups, &eligibility, IncreaseCause::Headroom);
    retries::place(new_nodes, simulation, &mut pod_groups, IncreaseCause::Headroom);
    for pod_group in &pod_groups {
        for &node in &pod_group.placements {
            simulation.unplace(&pod_group.class, node);
        }
    }
    pod_groups.iter().any(|pod_group| !pod_group.placements.is_empty())
}

/// The entries of headroom that do not fit in full. The simulation is left as it was.
fn short_entries(inputs: &Inputs, simulation: &mut Simulation) -> Vec<Reserved> {
    let checkpoint = simulation.checkpoint();
    let mut entries = place_headroom(inputs, simulation);
    simulation.undo(checkpoint);
    entries.retain(|entry| entry.short > 0);
    entries
}

/// How many replicas each policy is short of.
fn by_policy(entries: &[Reserved]) -> BTreeMap<Name, u64> {
    let mut totals = BTreeMap::new();
    for entry in entries {
        *totals.entry(entry.policy.clone()).or_default() += u64::from(entry.short);
    }
    totals
}
