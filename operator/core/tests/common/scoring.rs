//! The node that the default scheduler would choose for a pod.
//!
//! The scores are least allocated, balanced allocation, the built-in soft spread of a ReplicaSet over hosts and zones,
//! which has twice the weight, and `PreferNoSchedule` taints, which have three times the weight.

use std::collections::BTreeMap;

use nodetide_core::{
    cluster::Cluster,
    model::{Class, ZONE_LABEL},
    scheduler::{NodeIx, Simulation},
};

pub fn best_node(
    cluster: &Cluster,
    simulation: &mut Simulation,
    class: &Class,
    rng: &mut fastrand::Rng,
) -> Option<NodeIx> {
    let all: Vec<_> = simulation.nodes().collect();
    let mut feasible: Vec<_> = all.iter().copied().filter(|&node| simulation.fits(class, node)).collect();
    rng.shuffle(&mut feasible);
    let zone = |node| simulation.node(node).labels.value(ZONE_LABEL);
    let siblings = |node| {
        let residents = cluster.node_pods(&simulation.node(node).name).pods.iter();
        let residents = residents.filter(|pod| pod.deleting.is_none()).map(|pod| &pod.class);
        residents.chain(simulation.placed(node)).filter(|other| *other == class).count() as f64
    };
    let mut in_zone: BTreeMap<_, f64> = feasible.iter().map(|&node| (zone(node), 0.0)).collect();
    for &node in &all {
        in_zone.entry(zone(node)).and_modify(|count| *count += siblings(node));
    }
    let weight = |domains: usize| (domains as f64 + 2.0).ln();
    let crowding = |&node: &NodeIx| {
        (siblings(node) * weight(feasible.len()) + 2.0 + in_zone[&zone(node)] * weight(in_zone.len()) + 4.0).round()
    };
    let crowding: Vec<_> = feasible.iter().map(crowding).collect();
    let (least, most) = (crowding.iter().copied().reduce(f64::min)?, crowding.iter().copied().reduce(f64::max)?);
    let score = |&(node, crowding): &(NodeIx, f64)| {
        let (free, size) = (simulation.free(node), &simulation.node(node).allocatable);
        let cpu = (free.cpu - class.requests.cpu) as f64 / size.cpu as f64;
        let memory = (free.memory - class.requests.memory) as f64 / size.memory as f64;
        // A pod with a spread of its own does not get the built-in one.
        let has_default_spread = class.constraints.spread.is_empty();
        let spread = if has_default_spread { (100.0 * (most + least - crowding) / most) as i64 } else { 0 };
        let untainted = if simulation.node(node).taints.is_empty() { 100 } else { 0 };
        (50.0 * (cpu + memory)) as i64 + (100.0 - 50.0 * (cpu - memory).abs()) as i64 + 2 * spread + 3 * untainted
    };
    feasible.into_iter().zip(crowding).max_by_key(score).map(|(node, _)| node)
}
