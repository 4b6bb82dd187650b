//! Moves pods from where the planner has found room for them to where the scheduler would put them.
//!
//! The planner fills the busiest nodes, and the scheduler the emptiest. That can lift a quiet node above its threshold,
//! after which unpinning it saves nothing.

use std::{cmp::Reverse, collections::BTreeSet};

use crate::{
    model::Pod,
    scheduler::{NodeIx, Simulation, score::FreeShares},
};

/// How many nodes a pod tries. It bounds the work for a pod that most nodes refuse.
const MAX_TRIES: usize = 100;

/// Moves each pod to the emptiest of the `nodes` that takes it, if that is emptier than its own.
pub(super) fn spread(pods: &mut [(NodeIx, Pod)], nodes: &[NodeIx], simulation: &mut Simulation) {
    let mut emptiest_first: BTreeSet<_> = nodes.iter().map(|&node| rank(node, simulation)).collect();
    for (node, pod) in pods {
        let was_listed = emptiest_first.remove(&rank(*node, simulation));
        simulation.unplace(&pod.class, *node);
        let own_rank = rank(*node, simulation);
        if was_listed {
            emptiest_first.insert(own_rank);
        }
        let mut emptier = emptiest_first.range(..own_rank).take(MAX_TRIES).map(|(_, other)| *other);
        *node = emptier.find(|&other| simulation.fits(&pod.class, other)).unwrap_or(*node);

        let was_listed = emptiest_first.remove(&rank(*node, simulation));
        simulation.place(&pod.class, *node);
        if was_listed {
            emptiest_first.insert(rank(*node, simulation));
        }
    }
}

/// The scheduler's score in whole numbers, with the best first.
fn rank(node: NodeIx, simulation: &Simulation) -> (Reverse<i64>, NodeIx) {
    let (free, allocatable) = (simulation.free(node), &simulation.node(node).allocatable);
    let share = |free: i64, all: i64| free as f64 / all.max(1) as f64;
    let shares = FreeShares { cpu: share(free.cpu, allocatable.cpu), memory: share(free.memory, allocatable.memory) };
    (Reverse((shares.twice_least_allocated() * 1e6) as i64), node)
}
