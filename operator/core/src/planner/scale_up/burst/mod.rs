//! Buys for a burst of pods of several sizes, by what the scheduler will make of the nodes.
//!
//! The scheduler spreads each workload over all nodes and follows no packing. For such pods the tightest set of nodes
//! is therefore often not enough, and nor are the nodes that are then bought for the pods left over. That is why this
//! exists beside the packer. With the real scheduler, the packer alone ends at about the same cost, but in about half
//! of all large bursts the last pods wait for one more boot.
//!
//! The pods and the groups that they have to themselves ([`candidates`]) are reduced to plain numbers ([`model`]). Sets
//! of nodes are tried on a model of the scheduler ([`scheduler`], [`trials`]), and the best one is bought ([`search`],
//! [`round`]). Whatever is passed over here is left to the packer.

mod candidates;
mod model;
mod round;
mod scheduler;
mod search;
mod trials;

pub(super) use self::candidates::is_plain;
use self::{
    candidates::Burst,
    model::{Model, NodeCounts, PodTypeIx},
    round::Round,
    scheduler::Scheduler,
    trials::Trials,
};
use super::{eligibility::Eligibility, equivalence::PodEquivalenceGroup, new_nodes::NewNodes, options::OptionIx};
use crate::{
    node_group::{GroupIx, purchases::IncreaseCause},
    scheduler::{NodeIx, Simulation},
    settings::Expander,
};

/// How much searching one plan may do, counted in nodes scored for a pod.
const MAX_EFFORT: u64 = 100_000_000;

/// Provides for the pod groups that the model covers. Afterwards none of those has unplaced pods.
pub(super) fn place(
    new_nodes: &mut NewNodes,
    simulation: &mut Simulation,
    pod_groups: &mut [PodEquivalenceGroup],
    eligibility: &[Eligibility],
) {
    if !price_decides(&new_nodes.inputs.config.expanders) {
        return;
    }
    let bursts = candidates::find(new_nodes, simulation, pod_groups, eligibility);
    let effort = MAX_EFFORT / bursts.len().max(1) as u64;
    for burst in bursts {
        let model = burst.model(new_nodes, pod_groups, eligibility);
        let queue = burst.queue(new_nodes.inputs.cluster, pod_groups);
        let mut trials = Trials::new(&model, &queue, effort);
        let Some(purchase) = search::choose(&mut trials, Round::of(&burst, new_nodes, pod_groups)) else { continue };
        if buy_all(&burst, &purchase, new_nodes) {
            place_pods(&burst, &model, &queue, new_nodes, simulation, pod_groups);
        }
    }
}

/// Whether the expanders ask, among groups of one priority, for the lowest price and then for the least waste. The
/// search can optimise for nothing else.
fn price_decides(chain: &[Expander]) -> bool {
    let chain = chain.strip_prefix(&[Expander::Priority]).unwrap_or(chain);
    matches!(chain, [Expander::Price] | [Expander::Price, Expander::LeastWaste, ..])
}

/// Buys each node from the smallest group of its family. If one cannot be had, as the cluster's limits may cause, then
/// none is bought and the result is false.
fn buy_all(burst: &Burst, purchase: &NodeCounts, new_nodes: &mut NewNodes) -> bool {
    let before = (new_nodes.sizes.clone(), new_nodes.capacity.clone());
    for (family, &nodes) in burst.families.iter().zip(&purchase.0) {
        for _ in 0..nodes {
            let size =
                |&group: &GroupIx| new_nodes.sizes[group].current.saturating_add(new_nodes.sizes[group].upcoming);
            let growing = new_nodes.groups_in(family).filter(|&group| new_nodes.can_buy(group));
            let Some(smallest) = growing.min_by_key(size) else {
                (new_nodes.sizes, new_nodes.capacity) = before;
                return false;
            };
            new_nodes.buy(smallest, IncreaseCause::Pods);
        }
    }
    true
}

/// Adds the burst's upcoming nodes to the simulation, and puts its pods where the scheduler is expected to.
fn place_pods(
    burst: &Burst,
    model: &Model,
    queue: &[PodTypeIx],
    new_nodes: &mut NewNodes,
    simulation: &mut Simulation,
    pod_groups: &mut [PodEquivalenceGroup],
) {
    let mut nodes: Vec<NodeIx> = Vec::new();
    let mut counts = model.no_nodes();
    // For each node type, the group of its first node.
    let mut first_groups = vec![None; burst.families.len()];
    for (node_type, family) in burst.families.iter().enumerate() {
        while let Some(option) = next_upcoming(new_nodes, family) {
            nodes.push(new_nodes.add_upcoming(simulation, option));
            counts.0[node_type] += 1;
            first_groups[node_type].get_or_insert(new_nodes.options[option].group);
        }
    }
    let mut scheduler = Scheduler::new(model);
    scheduler.start(&counts);
    scheduler.join(0..nodes.len());
    for &pod_type in queue {
        if let Some(node) = scheduler.place(pod_type) {
            pod_groups[burst.pod_groups[pod_type]].place(simulation, nodes[node]);
        }
    }
    // The pods that are left over are reported as waiting for the first group with a new node that suits them.
    for (&index, pod_type) in burst.pod_groups.iter().zip(&model.pod_types) {
        let mut suitable = first_groups.iter().zip(&pod_type.suits).filter(|(_, suits)| **suits);
        if let Some(group) = suitable.find_map(|(group, _)| *group) {
            pod_groups[index].defer(group);
        }
    }
}

/// The option that the family's next upcoming node is expected to be.
fn next_upcoming(new_nodes: &NewNodes, family: &[OptionIx]) -> Option<OptionIx> {
    family.iter().copied().find(|&option| new_nodes.size_of(option).upcoming > 0 && new_nodes.is_next_zone(option))
}
