//! Room that costs nothing and comes sooner than a new node: that of pods that are stopping, and that of nodes whose
//! drain can still be called off.

use std::{cmp::Reverse, collections::BTreeMap};

use jiff::SignedDuration;
use rustc_hash::FxHashSet;

use super::{
    equivalence::PodEquivalenceGroup,
    existing_nodes::ExistingNodes,
    stopping::{Gone, Stopping},
};
use crate::{
    model::{Class, DRAINING_TAINT, Key, Name, Pod},
    node_group::MemberState,
    plan::{Inputs, ScaleUpPlan, UnremovableReason, Waiting, WaitsFor, marks::can_be_called_off},
    planner::headroom::place_headroom,
    scheduler::{NodeIx, Simulation},
};

/// How long a pod waits for a drain to be called off. The taint may prove impossible to lift.
const CALL_OFF_TIME: SignedDuration = SignedDuration::from_mins(2);

/// Takes the pods that can wait for such room out of their demands, so that nothing is bought for them.
pub(super) fn before_buying(
    inputs: &Inputs,
    stopping: &Stopping,
    simulation: &mut Simulation,
    demands: &mut Vec<PodEquivalenceGroup>,
    plan: &mut ScaleUpPlan,
) {
    if demands.iter().all(|demand| demand.left == 0) {
        return;
    }
    let draining = draining(inputs, simulation);
    if !stopping.any(Gone::Soon) && draining.is_empty() {
        return;
    }
    for demand in demands.iter_mut() {
        // The youngest go last, from where they are taken.
        let placed = demand.homes.len();
        demand.pods[placed..].sort_by_key(|pod| pod.created);
    }
    stopping.without(Gone::Soon, simulation, |simulation| {
        if stopping.any(Gone::Soon) {
            wait_for_stopping_pods(inputs, stopping, simulation, demands, plan);
        }
        for node in draining {
            let wanted = demands.iter().map(|demand| (&demand.class, younger_than(CALL_OFF_TIME, demand, inputs)));
            let placed = fill_drained_node(node, wanted.collect(), simulation);
            let pods: Vec<Key> =
                demands.iter_mut().zip(placed).flat_map(|(demand, count)| take(demand, count)).collect();
            if let Some(pod) = pods.first() {
                let name = &simulation.node(node).name;
                plan.called_off.push((name.clone(), UnremovableReason::PendingPod(pod.clone())));
                plan.waiting.push(Waiting { pods, until: WaitsFor::DrainCalledOff(name.clone()) });
            }
        }
    });
    demands.retain(|demand| !demand.pods.is_empty());
}

fn wait_for_stopping_pods(
    inputs: &Inputs,
    stopping: &Stopping,
    simulation: &mut Simulation,
    demands: &mut [PodEquivalenceGroup],
    plan: &mut ScaleUpPlan,
) {
    let (mut rooms, mut by_node) = (ExistingNodes::new(inputs.node_groups), BTreeMap::<Name, Vec<Key>>::new());
    for demand in demands.iter_mut().filter(|demand| demand.left > 0) {
        // Other pods may take the room each time that it comes, so a pod's whole wait is limited too.
        let young = younger_than(stopping.boot_for(&demand.class, inputs, simulation), demand, inputs);
        if young == 0 {
            continue;
        }
        let homes = rooms.fill(simulation, &demand.class, young);
        for (pod, node) in take(demand, homes.len()).into_iter().zip(homes) {
            by_node.entry(simulation.node(node).name.clone()).or_default().push(pod);
        }
    }
    for (node, pods) in by_node {
        plan.waiting.push(Waiting { pods, until: WaitsFor::StoppingPods(node) });
    }
}

/// Calls off the drains whose nodes would hold headroom that would otherwise be bought.
pub(super) fn for_headroom(inputs: &Inputs, simulation: &mut Simulation, plan: &mut ScaleUpPlan) {
    if inputs.node_groups.groups.iter().all(|group| group.policy.headroom.is_empty()) {
        return;
    }
    let mut known = None;
    for node in draining(inputs, simulation) {
        let name = simulation.node(node).name.clone();
        let Some((group, _)) = inputs.node_groups.member(&name) else { continue };
        let (policy, before) = (&group.policy.name, known.get_or_insert_with(|| shortfall(inputs, simulation)));
        if !before.contains_key(policy) {
            continue;
        }
        let mark = simulation.checkpoint();
        simulation.untaint(node, DRAINING_TAINT);
        let after = shortfall(inputs, simulation);
        if after.get(policy) < before.get(policy) {
            plan.called_off.push((name, UnremovableReason::Headroom(policy.clone())));
            *before = after;
        } else {
            simulation.undo(mark);
        }
    }
}

/// For each policy that is short of headroom, how many replicas have no room.
fn shortfall(inputs: &Inputs, simulation: &mut Simulation) -> BTreeMap<Name, u64> {
    let (mark, mut short) = (simulation.checkpoint(), BTreeMap::new());
    for entry in place_headroom(inputs, simulation).into_iter().filter(|entry| entry.short > 0) {
        *short.entry(entry.policy).or_default() += u64::from(entry.short);
    }
    simulation.undo(mark);
    short
}

/// Keeps room for the pods that no node can be bought for, however long that room takes to come.
pub(super) fn as_last_resort(
    inputs: &Inputs,
    stopping: &Stopping,
    simulation: &mut Simulation,
    demands: &[PodEquivalenceGroup],
    plan: &mut ScaleUpPlan,
) {
    if plan.unplaced.is_empty() {
        return;
    }
    let draining = draining(inputs, simulation);
    if !stopping.any(Gone::Eventually) && draining.is_empty() {
        return;
    }
    let unplaced: FxHashSet<&Key> = plan.unplaced.iter().flat_map(|set| &set.pods).collect();
    let refused = demands.iter().filter(|demand| demand.left > 0).map(|demand| &demand.pods[demand.homes.len()..]);
    let mut refused: Vec<&[&Pod]> =
        refused.filter(|pods| pods.first().is_some_and(|pod| unplaced.contains(&pod.key))).collect();
    let classes: Vec<&Class> = refused.iter().map(|pods| &pods[0].class).collect();
    stopping.without(Gone::Eventually, simulation, |simulation| {
        if stopping.any(Gone::Eventually) {
            let mut rooms = ExistingNodes::new(inputs.node_groups);
            for (pods, class) in refused.iter_mut().zip(&classes) {
                *pods = &pods[rooms.fill(simulation, class, pods.len()).len()..];
            }
        }
        for node in draining {
            let wanted = classes.iter().zip(&refused).map(|(class, pods)| (*class, pods.len()));
            let placed = fill_drained_node(node, wanted.collect(), simulation);
            if let Some(first) = placed.iter().position(|count| *count > 0) {
                let kept = UnremovableReason::PendingPod(refused[first][0].key.clone());
                plan.called_off.push((simulation.node(node).name.clone(), kept));
            }
            for (pods, count) in refused.iter_mut().zip(placed) {
                *pods = &pods[count..];
            }
        }
    });
}

/// The nodes that would take pods again if their drain were called off. Those with the most room come first, so that
/// few drains are lost.
fn draining(inputs: &Inputs, simulation: &Simulation) -> Vec<NodeIx> {
    let mut nodes = Vec::new();
    for node in inputs.cluster.nodes().filter(|node| can_be_called_off(node) && node.ready && !node.unschedulable) {
        if inputs.node_groups.member(&node.name).is_some_and(|(_, member)| member.state == MemberState::Ready) {
            // This plan may have called it off already.
            nodes.extend(simulation.find(&node.name).filter(|at| simulation.node(*at).taint(DRAINING_TAINT).is_some()));
        }
    }
    nodes.sort_by_key(|node| Reverse(simulation.free(*node).cpu));
    nodes
}

/// Lifts a node's drain taint and puts up to so many pods of each class on it. Returns how many of each it took. If
/// that is none at all, the taint stays.
fn fill_drained_node(node: NodeIx, wanted: Vec<(&Class, usize)>, simulation: &mut Simulation) -> Vec<usize> {
    let (mark, mut placed) = (simulation.checkpoint(), vec![0; wanted.len()]);
    simulation.untaint(node, DRAINING_TAINT);
    for ((class, most), count) in wanted.into_iter().zip(&mut placed) {
        while *count < most && simulation.fits(class, node) {
            simulation.place(class, node);
            *count += 1;
        }
    }
    if placed.iter().all(|count| *count == 0) {
        simulation.undo(mark);
    }
    placed
}

/// How many of a demand's pods that have no place are younger than this.
fn younger_than(age: SignedDuration, demand: &PodEquivalenceGroup, inputs: &Inputs) -> usize {
    let homeless = &demand.pods[demand.homes.len()..];
    homeless.len() - homeless.partition_point(|pod| inputs.now.duration_since(pod.created) >= age)
}

/// Takes the last few pods out of a demand.
fn take(demand: &mut PodEquivalenceGroup, count: usize) -> Vec<Key> {
    demand.left -= count as u32;
    demand.pods.drain(demand.pods.len() - count..).map(|pod| pod.key.clone()).collect()
}
