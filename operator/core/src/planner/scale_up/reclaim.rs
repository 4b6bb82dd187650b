//! Room that costs nothing and comes sooner than a new node: that of pods that are stopping, and that of nodes whose
//! drain can still be called off.

use std::{cmp::Reverse, collections::BTreeMap};

use jiff::SignedDuration;
use rustc_hash::FxHashSet;

use super::{
    equivalence::PodEquivalenceGroup,
    existing_nodes::{ExistingNodes, fill_node},
};
use crate::{
    model::{DRAINING_TAINT, Key, Name, Pod},
    node_group::MemberState,
    plan::{Inputs, ScaleUpPlan, UnremovableReason, Waiting, WaitsFor, marks::can_be_called_off},
    planner::stopping::{Gone, StoppingPods},
    scheduler::{NodeIx, Simulation},
};

/// How long a pod waits for a drain to be called off. The taint may prove impossible to lift.
const CALL_OFF_TIMEOUT: SignedDuration = SignedDuration::from_mins(2);

/// Moves the pods that can wait for such room from their pod groups into the plan, so that nothing is bought for them.
pub(super) fn before_buying(
    inputs: &Inputs,
    stopping: &StoppingPods,
    simulation: &mut Simulation,
    pod_groups: &mut Vec<PodEquivalenceGroup>,
    plan: &mut ScaleUpPlan,
) {
    if pod_groups.iter().all(|pod_group| pod_group.unplaced == 0) {
        return;
    }
    let draining = draining_nodes(inputs, simulation);
    if !stopping.any(Gone::Soon) && draining.is_empty() {
        return;
    }
    for pod_group in pod_groups.iter_mut() {
        // Only young pods may wait, and `take_youngest` takes them from the end.
        let placed = pod_group.placements.len();
        pod_group.pods[placed..].sort_by_key(|pod| pod.created);
    }
    stopping.without(Gone::Soon, simulation, |simulation| {
        if stopping.any(Gone::Soon) {
            wait_for_stopping_pods(inputs, stopping, simulation, pod_groups, plan);
        }
        for node in draining {
            wait_for_call_off(inputs, node, simulation, pod_groups, plan);
        }
    });
    pod_groups.retain(|pod_group| !pod_group.pods.is_empty());
}

/// The simulation must be without the stopping pods.
fn wait_for_stopping_pods(
    inputs: &Inputs,
    stopping: &StoppingPods,
    simulation: &mut Simulation,
    pod_groups: &mut [PodEquivalenceGroup],
    plan: &mut ScaleUpPlan,
) {
    let mut existing = ExistingNodes::new(inputs.node_groups);
    let mut by_node = BTreeMap::<Name, Vec<Key>>::new();
    for pod_group in pod_groups.iter_mut().filter(|pod_group| pod_group.unplaced > 0) {
        // Other pods may take the room each time that it comes free, so a pod's whole wait is limited too.
        let longest_wait = stopping.quickest_boot_for(&pod_group.class, inputs, simulation);
        let young = younger_than(longest_wait, pod_group, inputs);
        if young.is_empty() {
            continue;
        }
        let nodes = existing.fill(simulation, &young);
        for (pod, node) in take_youngest(pod_group, nodes.len()).into_iter().zip(nodes) {
            by_node.entry(simulation.node(node).name.clone()).or_default().push(pod);
        }
    }
    for (node, pods) in by_node {
        plan.waiting.push(Waiting { pods, until: WaitsFor::StoppingPods(node) });
    }
}

/// Calls off a node's drain if the node would take any pod that can wait for that.
fn wait_for_call_off(
    inputs: &Inputs,
    node: NodeIx,
    simulation: &mut Simulation,
    pod_groups: &mut [PodEquivalenceGroup],
    plan: &mut ScaleUpPlan,
) {
    let checkpoint = simulation.checkpoint();
    simulation.untaint(node, DRAINING_TAINT);
    let mut pods = Vec::new();
    for pod_group in pod_groups {
        let young = younger_than(CALL_OFF_TIMEOUT, pod_group, inputs);
        let placed = fill_node(node, &young, simulation);
        pods.extend(take_youngest(pod_group, placed));
    }
    let Some(first) = pods.first() else { return simulation.undo(checkpoint) };
    let name = &simulation.node(node).name;
    plan.called_off.push((name.clone(), UnremovableReason::PendingPod(first.clone())));
    plan.waiting.push(Waiting { pods, until: WaitsFor::DrainCalledOff(name.clone()) });
}

/// Keeps room for the pods that no node can be bought for, however long that room takes to come free. They stay in the
/// plan as unplaced.
pub(super) fn as_last_resort(
    inputs: &Inputs,
    stopping: &StoppingPods,
    simulation: &mut Simulation,
    pod_groups: &[PodEquivalenceGroup],
    plan: &mut ScaleUpPlan,
) {
    if plan.unplaced.is_empty() {
        return;
    }
    let draining = draining_nodes(inputs, simulation);
    if !stopping.any(Gone::Eventually) && draining.is_empty() {
        return;
    }
    let mut rejected = rejected_pods(pod_groups, plan);
    stopping.without(Gone::Eventually, simulation, |simulation| {
        if stopping.any(Gone::Eventually) {
            let mut existing = ExistingNodes::new(inputs.node_groups);
            for pods in &mut rejected {
                let placed = existing.fill(simulation, pods).len();
                *pods = &pods[placed..];
            }
        }
        for node in draining {
            let checkpoint = simulation.checkpoint();
            simulation.untaint(node, DRAINING_TAINT);
            let mut first_placed = None;
            for pods in &mut rejected {
                let placed = fill_node(node, pods, simulation);
                if placed > 0 && first_placed.is_none() {
                    first_placed = Some(pods[0].key.clone());
                }
                *pods = &pods[placed..];
            }
            match first_placed {
                Some(pod) => {
                    plan.called_off.push((simulation.node(node).name.clone(), UnremovableReason::PendingPod(pod)))
                }
                None => simulation.undo(checkpoint),
            }
        }
    });
}

/// For each pod group, the pods that no node is bought for. Those that only wait for a delay are left out.
fn rejected_pods<'p>(pod_groups: &'p [PodEquivalenceGroup], plan: &ScaleUpPlan) -> Vec<&'p [&'p Pod]> {
    let unplaced: FxHashSet<&Key> = plan.unplaced.iter().flat_map(|unplaced| &unplaced.pods).collect();
    let mut rejected = Vec::new();
    for pod_group in pod_groups.iter().filter(|pod_group| pod_group.unplaced > 0) {
        let pods = pod_group.unplaced_pods();
        if pods.first().is_some_and(|pod| unplaced.contains(&pod.key)) {
            rejected.push(pods);
        }
    }
    rejected
}

/// The nodes that would take pods again if their drain were called off. Those with the most room come first, so that
/// few drains are lost.
pub(super) fn draining_nodes(inputs: &Inputs, simulation: &Simulation) -> Vec<NodeIx> {
    let mut nodes = Vec::new();
    for node in inputs.cluster.nodes().filter(|node| can_be_called_off(node) && node.ready && !node.unschedulable) {
        if let Some((group, member)) = inputs.node_groups.member(&node.name)
            && member.state == MemberState::Ready
            // Such a group must lose nodes whatever is pending.
            && group.nodes_above_scheduled_maximum() == 0
            && let Some(simulated) = simulation.find(&node.name)
            // This plan may have called the drain off already.
            && simulation.node(simulated).taint(DRAINING_TAINT).is_some()
        {
            nodes.push(simulated);
        }
    }
    nodes.sort_by_key(|node| Reverse(simulation.free(*node).cpu));
    nodes
}

/// The unplaced pods that are younger than this, the youngest first. The pod group must have them oldest first.
fn younger_than<'a>(age: SignedDuration, pod_group: &PodEquivalenceGroup<'a>, inputs: &Inputs) -> Vec<&'a Pod> {
    let youngest_first = pod_group.unplaced_pods().iter().rev().copied();
    youngest_first.take_while(|pod| inputs.now.duration_since(pod.created) < age).collect()
}

/// Takes pods out of a pod group whose unplaced pods are sorted oldest first.
fn take_youngest(pod_group: &mut PodEquivalenceGroup, count: usize) -> Vec<Key> {
    pod_group.unplaced -= count as u32;
    let first = pod_group.pods.len() - count;
    pod_group.pods.drain(first..).map(|pod| pod.key.clone()).collect()
}
