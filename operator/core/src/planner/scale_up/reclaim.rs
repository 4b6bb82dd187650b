//! Room that costs nothing and comes sooner than a new node: that of pods that are stopping, and that of nodes whose
//! drain can still be called off.

use std::{cmp::Reverse, collections::BTreeMap};

use jiff::SignedDuration;
use rustc_hash::FxHashSet;

use super::{equivalence::PodEquivalenceGroup, existing_nodes::ExistingNodes};
use crate::{
    model::{Class, DRAINING_TAINT, Key, Name, Pod},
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
        let young = count_younger_than(longest_wait, pod_group, inputs);
        if young == 0 {
            continue;
        }
        let nodes = existing.fill(simulation, &pod_group.class, young);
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
        let young = count_younger_than(CALL_OFF_TIMEOUT, pod_group, inputs);
        let placed = place_up_to(young, &pod_group.class, node, simulation);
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
            for Rejected { class, pods } in &mut rejected {
                let placed = existing.fill(simulation, class, pods.len()).len();
                *pods = &pods[placed..];
            }
        }
        for node in draining {
            let checkpoint = simulation.checkpoint();
            simulation.untaint(node, DRAINING_TAINT);
            let mut first_placed = None;
            for Rejected { class, pods } in &mut rejected {
                let placed = place_up_to(pods.len(), class, node, simulation);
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

/// The pods of one pod group that no node is bought for and that have found no room yet.
struct Rejected<'p> {
    class: &'p Class,
    pods: &'p [&'p Pod],
}

/// Leaves out the pods that only wait for a delay.
fn rejected_pods<'p>(pod_groups: &'p [PodEquivalenceGroup], plan: &ScaleUpPlan) -> Vec<Rejected<'p>> {
    let unplaced: FxHashSet<&Key> = plan.unplaced.iter().flat_map(|unplaced| &unplaced.pods).collect();
    let mut rejected = Vec::new();
    for pod_group in pod_groups.iter().filter(|pod_group| pod_group.unplaced > 0) {
        let pods = pod_group.unplaced_pods();
        if pods.first().is_some_and(|pod| unplaced.contains(&pod.key)) {
            rejected.push(Rejected { class: &pod_group.class, pods });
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

/// Puts up to `max` pods of a class on a node, and returns how many it took.
fn place_up_to(max: usize, class: &Class, node: NodeIx, simulation: &mut Simulation) -> usize {
    let mut placed = 0;
    while placed < max && simulation.fits(class, node) {
        simulation.place(class, node);
        placed += 1;
    }
    placed
}

/// Counts among the unplaced pods, which must be sorted oldest first.
fn count_younger_than(age: SignedDuration, pod_group: &PodEquivalenceGroup, inputs: &Inputs) -> usize {
    let pods = pod_group.unplaced_pods();
    pods.len() - pods.partition_point(|pod| inputs.now.duration_since(pod.created) >= age)
}

/// Takes pods out of a pod group whose unplaced pods are sorted oldest first.
fn take_youngest(pod_group: &mut PodEquivalenceGroup, count: usize) -> Vec<Key> {
    pod_group.unplaced -= count as u32;
    let first = pod_group.pods.len() - count;
    pod_group.pods.drain(first..).map(|pod| pod.key.clone()).collect()
}
