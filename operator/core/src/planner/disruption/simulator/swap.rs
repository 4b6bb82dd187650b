//! Moves all the pods of old nodes onto one new node that is to replace them.

use super::RemovalSimulator;
use crate::{
    model::{Name, NodeTemplate, Pod, Resources},
    scheduler::{Checkpoint, NodeIx},
};

/// A new node that is being tried. It stays in the simulation unless it is given to `cancel_swap`.
pub(crate) struct Swap {
    checkpoint: Checkpoint,
    new_node: NodeIx,
}

impl RemovalSimulator<'_, '_, '_> {
    pub(crate) fn begin_swap(&mut self, template: &NodeTemplate) -> Swap {
        Swap { checkpoint: self.simulation.checkpoint(), new_node: self.simulation.add_node(template) }
    }

    /// What the new node has free, after its DaemonSet pods and the pods that it has taken.
    pub(crate) fn free_in(&self, swap: &Swap) -> &Resources {
        self.simulation.free(swap.new_node)
    }

    /// Moves all of a node's pods onto the new node, or none. Says whether they fit.
    pub(crate) fn add_to_swap(&mut self, swap: &Swap, node: &Name, pods: &[&Pod]) -> bool {
        let Some(old) = self.simulation.find(node) else { return false };
        let checkpoint = self.simulation.checkpoint();
        let assumed = self.drain(node, old);
        for pod in self.pods_to_move(node, pods, assumed) {
            if !self.simulation.fits(&pod.class, swap.new_node) {
                self.simulation.undo(checkpoint);
                return false;
            }
            self.simulation.place(&pod.class, swap.new_node);
        }
        true
    }

    pub(crate) fn cancel_swap(&mut self, swap: Swap) {
        self.simulation.undo(swap.checkpoint);
    }
}
