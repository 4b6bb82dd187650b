//! Counts on the room that stopping pods are about to free, so that a node neither buys nor loses its timer for them.

use super::{Move, RemovalSimulator};
use crate::{
    model::{Name, Pod},
    planner::stopping::{Gone, StoppingPods},
};

/// The most candidates in a pass that are tried a second time. Each try may visit every node that has stopping pods.
const MAX_TRIES: usize = 200;

impl<'a> RemovalSimulator<'a, '_, '_> {
    /// Moves all of a node's pods, or none, as if the stopping pods had gone. Returns a node where that mattered.
    pub(crate) fn vacate_after_stopping_pods(&mut self, node: &Name, pods: &[&Pod]) -> Option<Name> {
        if self.tries_after_stopping_pods == MAX_TRIES || self.inputs.cluster.stopping().next().is_none() {
            return None;
        }
        self.tries_after_stopping_pods += 1;
        let mut moving = self.begin_move(node, pods, false);
        let awaited = self.place_after_stopping_pods(&mut moving).filter(|_| moving.is_complete());
        if awaited.is_some() {
            self.commit(moving);
        } else {
            self.abort(moving);
        }
        awaited
    }

    /// Gives pods the room that stopping pods are about to free. Returns a node that took any.
    pub(crate) fn place_after_stopping_pods(&mut self, moving: &mut Move) -> Option<Name> {
        let find = || StoppingPods::new(&self.inputs, self.simulation).by_node(Gone::Soon);
        let mut awaited = None;
        for (&node, stopping) in &*self.stopping.get_or_insert_with(find) {
            if moving.is_complete() {
                break;
            }
            if !self.destinations.is_open(node) || (moving.avoids_rolled && self.rolled.contains(&node)) {
                continue;
            }
            let mut room = self.simulation.free(node).clone();
            for pod in stopping {
                room += &pod.class.requests;
            }
            if !moving.unplaced.iter().any(|pod| pod.class.requests.fits_in(&room)) {
                continue;
            }
            for pod in stopping {
                self.simulation.evict(pod, node);
            }
            let policy = self.headroom_policies.get(&node).copied();
            for pod in std::mem::take(&mut moving.unplaced) {
                if pod.kind.may_be_under(policy) && self.simulation.fits(&pod.class, node) {
                    self.simulation.place(&pod.class, node);
                    moving.placed.push((node, pod.kind));
                    awaited = Some(self.simulation.node(node).name.clone());
                } else {
                    moving.unplaced.push(pod);
                }
            }
            // No drain may begin on the strength of that room.
            for pod in stopping {
                self.simulation.restore(pod, node);
            }
            self.destinations.refresh(node, self.simulation);
        }
        awaited
    }
}
