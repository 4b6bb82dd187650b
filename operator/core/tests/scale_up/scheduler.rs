//! A model of how the default scheduler places pods: one at a time, each on the node that scores best.

use std::cmp::Reverse;

use nodetide_core::{
    model::{Placement, Pod},
    scheduler::Simulation,
};

use crate::{scoring::best_node, world::World};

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
                let Some(node) = best_node(&self.cluster, &mut simulation, &pod.class, &mut rng) else { return true };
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
