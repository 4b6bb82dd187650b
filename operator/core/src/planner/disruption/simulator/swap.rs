//! Moves all the pods of old nodes onto new nodes that are to replace them.

use super::{PodToMove, RemovalSimulator};
use crate::{
    model::{Name, NodeTemplate, Pod, Resources},
    node_group::GroupIx,
    planner::price::worth,
    scheduler::{Checkpoint, NodeIx},
};

/// New nodes that are being tried. They stay in the simulation unless this is given to `cancel_swap`.
pub(crate) struct Swap {
    checkpoint: Checkpoint,
    new_nodes: Vec<NodeIx>,
}

impl RemovalSimulator<'_, '_, '_> {
    /// What a new node has free beside its DaemonSet pods.
    pub(crate) fn free_on_new(&mut self, template: &NodeTemplate) -> Resources {
        self.simulation.free_on_new(template)
    }

    pub(crate) fn begin_swap(&mut self, template: &NodeTemplate, nodes: u32) -> Swap {
        let checkpoint = self.simulation.checkpoint();
        let new_nodes = (0..nodes).map(|_| self.simulation.add_node(template)).collect();
        Swap { checkpoint, new_nodes }
    }

    /// Moves all of a node's pods onto the new nodes, or none. Says whether they fit.
    pub(crate) fn add_to_swap(&mut self, swap: &Swap, node: &Name, pods: &[&Pod]) -> bool {
        let Some(old) = self.simulation.find(node) else { return false };
        let checkpoint = self.simulation.checkpoint();
        let assumed = self.drain(node, old);
        for pod in self.pods_to_move(node, pods, assumed) {
            if !self.place_on_emptiest(&pod, &swap.new_nodes) {
                self.simulation.undo(checkpoint);
                return false;
            }
        }
        true
    }

    /// The same, but the pods that the new nodes leave over may take free room on the nodes that stay.
    pub(crate) fn add_to_swap_with_free_room(&mut self, swap: &Swap, node: &Name, pods: &[&Pod]) -> bool {
        self.vacate_onto(node, pods, &[], &swap.new_nodes).is_ok()
    }

    pub(crate) fn cancel_swap(&mut self, swap: Swap) {
        self.simulation.undo(swap.checkpoint);
    }

    /// Keeps the free room that an old node's pods need besides the nodes that are on their way in this group.
    pub(crate) fn keep_room_for_swap(&mut self, node: &Name, pods: &[&Pod], group: GroupIx) {
        let is_new = |index: &NodeIx| self.simulation.group(*index) == Some(group.0);
        let new_nodes: Vec<NodeIx> = self.simulation.nodes().filter(is_new).collect();
        if !new_nodes.is_empty() {
            // If that room has been taken already, the swap's time-out deals with it.
            self.vacate_onto(node, pods, &[], &new_nodes).ok();
        }
    }

    /// The scheduler spreads pods over new nodes, so a swap that only a tight packing would make possible is no use.
    pub(super) fn place_on_emptiest(&mut self, pod: &PodToMove, nodes: &[NodeIx]) -> bool {
        let mut emptiest: Option<(NodeIx, f64)> = None;
        for &node in nodes {
            let free = worth(self.simulation.free(node));
            if emptiest.is_none_or(|(_, most)| free > most) && self.simulation.fits(&pod.class, node) {
                emptiest = Some((node, free));
            }
        }
        let Some((node, _)) = emptiest else { return false };
        self.simulation.place(&pod.class, node);
        true
    }
}
