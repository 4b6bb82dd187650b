//! Writes the increases into the plan, and what each pod that was given a node waits for.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use rustc_hash::FxHashMap;

use super::{
    equivalence::PodEquivalenceGroup,
    new_nodes::{NewNodes, PlannedNode},
};
use crate::{
    model::{Key, Node, Placement, Pod},
    plan::{Increase, Inputs, NoScaleUpReason, ScaleUpPlan, Unplaced, Waiting, WaitsFor},
    scheduler::{NodeIx, Simulation},
};

/// How long a pod may fit a node before we conclude that the scheduler sees things otherwise.
const SCHEDULER_TIMEOUT: SignedDuration = SignedDuration::from_mins(2);

pub(super) fn record(
    new_nodes: &NewNodes,
    simulation: &Simulation,
    pod_groups: &[PodEquivalenceGroup],
    plan: &mut ScaleUpPlan,
) {
    let mut on_new = FxHashMap::<PlannedNode, Vec<Key>>::default();
    let mut on_existing = BTreeMap::<NodeIx, Vec<Key>>::new();
    let mut refused = BTreeMap::<NodeIx, Vec<Key>>::new();
    for pod_group in pod_groups {
        for (number, (pod, &node)) in pod_group.pods.iter().zip(&pod_group.placements).enumerate() {
            let pods = if let Some(new_node) = new_nodes.added.get(&node) {
                on_new.entry(*new_node).or_default()
            } else if number < pod_group.fitting_now && is_overdue(&new_nodes.inputs, pod, simulation.node(node)) {
                refused.entry(node).or_default()
            } else {
                on_existing.entry(node).or_default()
            };
            pods.push(pod.key.clone());
        }
        if let Some(group) = pod_group.waits_for {
            on_new.entry(PlannedNode { group, is_bought: false }).or_default().extend(pod_group.unplaced_keys());
        }
    }

    for (node, pods) in refused {
        let reason = NoScaleUpReason::SchedulerRefuses(simulation.node(node).name.clone());
        plan.unplaced.push(Unplaced::whatever_the_group(pods, reason));
    }
    for (node, pods) in on_existing {
        plan.waiting.push(Waiting { pods, until: WaitsFor::Node(simulation.node(node).name.clone()) });
    }
    for (index, group) in new_nodes.inputs.node_groups.indexed() {
        if let Some(pods) = on_new.remove(&PlannedNode { group: index, is_bought: false }) {
            plan.waiting.push(Waiting { pods, until: WaitsFor::StartingNode(group.id.clone()) });
        }
        if let Some(cause) = new_nodes.sizes[index].cause {
            plan.increases.push(Increase {
                group: group.id.clone(),
                from: group.target,
                to: group.target + new_nodes.capacity.bought(index),
                cause,
                pods: on_new.remove(&PlannedNode { group: index, is_bought: true }).unwrap_or_default(),
            });
        }
    }
}

/// Whether the scheduler should long since have put a pod on a node that has room for it.
fn is_overdue(inputs: &Inputs, pod: &Pod, node: &Node) -> bool {
    let fits_since = pod.created.max(node.ready_changed);
    pod.placement == Placement::Unschedulable && inputs.now.duration_since(fits_since) > SCHEDULER_TIMEOUT
}
