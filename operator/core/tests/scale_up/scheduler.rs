//! A model of how the default scheduler places pods: one at a time, each on the node that scores best.
//!
//! The scores are those that bear on plain pods: least allocated, balanced allocation, and the built-in soft spread of
//! a ReplicaSet over hosts and zones, which has twice the weight.

use std::{cmp::Reverse, collections::BTreeMap};

use nodetide_core::{
    model::{Class, Placement, Pod, ZONE_LABEL},
    scheduler::{NodeIx, Simulation},
};

use crate::world::World;

/// When the scheduler gets to the pod at this place. As with the real one, pods stray by a tenth of the queue or so,
/// and some of the first are tried before their nodes have joined, and so come last.
fn turn(place: usize, pods: usize, rng: &mut fastrand::Rng) -> usize {
    if place < pods / 10 && rng.u32(..4) == 0 { pods * 2 } else { place + rng.usize(..=pods / 8 + 4) }
}

impl World {
    /// Binds every pending pod that has a place.
    pub fn schedule(&mut self) {
        let mut rng = fastrand::Rng::with_seed(self.now.as_second() as u64);
        let mut simulation = Simulation::new(&self.cluster);
        let pending: Vec<_> = self.queue.iter().filter(|pod| self.cluster.pod(&pod.key) == Some(pod)).collect();
        let mut turns: Vec<_> =
            pending.iter().zip(0..).map(|(pod, place)| (turn(place, pending.len(), &mut rng), *pod)).collect();
        turns.sort_by_key(|(turn, pod)| (Reverse(pod.class.priority), *turn));
        let mut queue: Vec<_> = turns.into_iter().map(|(_, pod)| pod).collect();
        let mut bound = Vec::new();
        loop {
            let waiting = queue.len();
            queue.retain(|pod| {
                let Some(node) = self.best_node(&mut simulation, &pod.class, &mut rng) else { return true };
                simulation.place(&pod.class, node);
                bound.push(Pod { placement: Placement::Bound(simulation.node(node).name.clone()), ..Pod::clone(pod) });
                false
            });
            if queue.len() == waiting {
                break;
            }
        }
        for pod in bound {
            self.cluster.put_pod(pod);
        }
    }

    fn best_node(&self, simulation: &mut Simulation, class: &Class, rng: &mut fastrand::Rng) -> Option<NodeIx> {
        let all: Vec<_> = simulation.nodes().collect();
        let mut feasible: Vec<_> = all.iter().copied().filter(|&node| simulation.fits(class, node)).collect();
        rng.shuffle(&mut feasible);
        let zone = |node| simulation.node(node).labels.value(ZONE_LABEL);
        let siblings = |node| {
            let residents = self.cluster.node_pods(&simulation.node(node).name).pods.iter().map(|pod| &pod.class);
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
            let spread = (100.0 * (most + least - crowding) / most) as i64;
            (50.0 * (cpu + memory)) as i64 + (100.0 - 50.0 * (cpu - memory).abs()) as i64 + 2 * spread
        };
        feasible.into_iter().zip(crowding).max_by_key(score).map(|(node, _)| node)
    }

    /// Schedules, plans and boots until a plan buys nothing, and returns how many boots that took.
    pub fn settle(&mut self) -> u32 {
        for boots in 0..12 {
            self.schedule();
            if self.order().increases.is_empty() {
                return boots;
            }
            self.boot();
        }
        panic!("the groups keep growing: {:?}", self.sizes());
    }
}
